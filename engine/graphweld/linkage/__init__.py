"""Pair scoring that alignment, ontology matching and reconciliation share."""
