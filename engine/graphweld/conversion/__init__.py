"""The `convert` task: RML, R2RML, Karma models and the direct mapping."""
