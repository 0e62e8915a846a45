"""The feature queries, installed as `graphweld.queries`."""
