"""The `model` task: semantic models of tables."""
