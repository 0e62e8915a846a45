"""Runs tasks: source loading, the task registry, the runner, `integrate` and the SPARQL functions."""
