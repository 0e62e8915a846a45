"""The aligner and its pair features."""
