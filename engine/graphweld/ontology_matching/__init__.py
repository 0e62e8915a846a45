"""The `match` task: correspondences between classes, properties and concepts."""
