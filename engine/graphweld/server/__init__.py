"""The server: SPARQL, reconciliation, tasks and the web page."""
