"""The namespaces and IRIs that Graphweld interprets. `ontologies/graphweld.ttl` defines the `gw:` terms.

Every IRI in `RESERVED_NAMESPACE` is part of the store format.
"""

from urllib.parse import quote, unquote

RESERVED_NAMESPACE = "urn:graphweld:"
GW = RESERVED_NAMESPACE + "vocabulary#"
ACTIVITY_NAMESPACE = RESERVED_NAMESPACE + "activity:"
RUN_GRAPH_NAMESPACE = RESERVED_NAMESPACE + "run:"
SOURCE_GRAPH_NAMESPACE = RESERVED_NAMESPACE + "source:"

PROVENANCE_GRAPH = RESERVED_NAMESPACE + "provenance"
ACCEPTED_GRAPH = RESERVED_NAMESPACE + "accepted"
DEFAULT_SOURCE_GRAPH = RESERVED_NAMESPACE + "default"  # receives what an update inserts into the default graph
MERGED_GRAPH = RESERVED_NAMESPACE + "merged"
CANONICAL_IRIS_GRAPH = MERGED_GRAPH + ":names"  # maps each merged IRI to its canonical IRI
NONE_OF_THESE = GW + "noneOfThese"

OBO = "http://purl.obolibrary.org/obo/"
OWL = "http://www.w3.org/2002/07/owl#"
PROV = "http://www.w3.org/ns/prov#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
XSD = "http://www.w3.org/2001/XMLSchema#"
BUILT_IN_IRI_PATTERN = f"^({OWL}|{RDF}|{RDFS})"  # matches the terms of OWL, RDF and RDFS themselves
SAME_AS = OWL + "sameAs"
DIFFERENT_FROM = OWL + "differentFrom"
RDF_TYPE = RDF + "type"

# These prefixes are predeclared in every query, and declared in Turtle and TriG output.
PREFIXES = {"gw": GW, "owl": OWL, "prov": PROV, "rdf": RDF, "rdfs": RDFS, "skos": SKOS, "xsd": XSD}

# The lower-case local names of label properties, in order of preference.
LABEL_PROPERTY_NAMES = ("preflabel", "label", "name", "title", "fn")

# These predicates are symmetric, so a statement and its reverse are the same statement.
EQUIVALENCE_PREDICATES = frozenset({SAME_AS, OWL + "equivalentClass", OWL + "equivalentProperty", SKOS + "exactMatch"})


def get_source_graph_iri(source_name: str) -> str:
    """Return the IRI of the graph that holds a source.

    >>> get_source_graph_iri("my shop")
    'urn:graphweld:source:my%20shop'
    """
    return SOURCE_GRAPH_NAMESPACE + quote(source_name, safe="")


def get_run_graph_iri(run_id: str) -> str:
    """Return the IRI of the graph that holds the triples that a run asserts."""
    return RUN_GRAPH_NAMESPACE + run_id


def get_local_name(iri: str) -> str:
    """Return the percent-decoded text after the last `#` or `/` of `iri`, for display.

    >>> get_local_name("http://example.org/city/New%20York/")
    'New York'
    """
    return unquote(iri.rstrip("/#").rpartition("#")[2].rpartition("/")[2])


def abbreviate_iri(iri: str) -> str:
    """Return `iri` as a prefixed name if its namespace is in `PREFIXES`, and unchanged otherwise.

    >>> abbreviate_iri(SAME_AS)
    'owl:sameAs'
    """
    for prefix, namespace in PREFIXES.items():
        if iri.startswith(namespace):
            return f"{prefix}:{iri.removeprefix(namespace)}"
    return iri
