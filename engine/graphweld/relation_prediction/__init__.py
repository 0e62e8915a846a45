"""The `relate` task: relation classification for entity pairs."""
