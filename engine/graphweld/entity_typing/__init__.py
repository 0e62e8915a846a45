"""The `type` task: class prediction for entities."""
