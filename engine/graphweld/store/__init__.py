"""Persistence in Oxigraph: sources, runs, decisions, their provenance, and the views derived from them."""
