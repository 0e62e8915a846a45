"""The `complete` task: link prediction, fact discovery and error detection."""
