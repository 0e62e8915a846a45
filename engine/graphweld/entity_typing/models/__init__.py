"""The entity classifiers."""
