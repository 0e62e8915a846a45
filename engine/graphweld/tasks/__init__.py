"""The contract between the runner and a task's methods."""
