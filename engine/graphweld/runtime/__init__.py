"""Files, parallelism, memory limits, progress and rendering."""
