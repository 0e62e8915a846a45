"""The provenance vocabulary, installed as `graphweld.ontologies`."""
