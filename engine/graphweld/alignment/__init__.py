"""The `align` task: entity alignment, record linkage and deduplication."""
