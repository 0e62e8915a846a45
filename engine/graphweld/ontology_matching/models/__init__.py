"""The ontology matchers and their features."""
