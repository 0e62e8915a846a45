"""Looks entities up by name: `link` for the cells of a column, and the Reconciliation API for single records."""
