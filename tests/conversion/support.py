"""Constants that the tests of mappings share."""

MAPPING_PREFIXES = "@prefix rml: <http://w3id.org/rml/> . @prefix rr: <http://www.w3.org/ns/r2rml#> . "
