"""RDF input and vocabulary: file parsing, the SPARQL endpoint client, and the IRIs that Graphweld uses."""
