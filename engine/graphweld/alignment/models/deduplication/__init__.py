"""Deduplication of one source, as agglomerative clustering with Fellegi-Sunter match weights."""
