"""The relation classifiers and their features."""
