"""Feature extraction that several tasks share: SPARQL results as data frames and arrays."""
