"""Expands the identifiers of an OBO document to IRIs, as in section 5.9 of the OBO 1.4 specification."""

import re
from urllib.parse import quote

from graphweld.rdf.obo_syntax import Frame
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import OBO, OWL, RDF, RDFS, SKOS, XSD

OBO_IN_OWL = "http://www.geneontology.org/formats/oboInOwl#"

# Published ontologies use these without an idspace clause.
_PREDECLARED_NAMESPACES = {
    "owl": OWL,
    "rdf": RDF,
    "rdfs": RDFS,
    "skos": SKOS,
    "xsd": XSD,
    "oboInOwl": OBO_IN_OWL,
    "dc": "http://purl.org/dc/elements/1.1/",
    "dcterms": "http://purl.org/dc/terms/",
    "foaf": "http://xmlns.com/foaf/0.1/",
}
_PREFERRED_RELATION_PREFIXES = ("BFO", "RO")
_URL = re.compile(r"[A-Za-z][\w+.-]*://|urn:")
_CANONICAL_ID = re.compile(r"[A-Za-z_]+:\d+")
# The ASCII characters that an IRI cannot hold, and a percent sign that starts no escape.
_INVALID_IRI_CHARACTER = re.compile(r'[\x00-\x20\x7f"<>\[\\\]^`{|}]|%(?![0-9A-Fa-f]{2})')


class IdentifierExpander:
    """Holds a document's ID spaces, and the relations whose shorthand name stands for another identifier."""

    def __init__(self, ontology_id: str) -> None:
        self.prefixes: dict[str, str] = {}  # the namespace of each ID space that is declared or has been used
        self._declared_namespaces = dict(_PREDECLARED_NAMESPACES)
        self._id_by_shorthand: dict[str, str] = {}
        self._iri_by_id: dict[str, str] = {}
        is_abbreviated = not _URL.match(ontology_id)
        ontology_stem = OBO + ontology_id.removesuffix(".owl") if is_abbreviated else ontology_id
        self._ontology_id = f"{ontology_stem}.owl" if is_abbreviated else ontology_stem
        self._unprefixed_namespace = ontology_stem.partition("#")[0] + "#"

    @property
    def ontology_iri(self) -> str:
        return self.expand_id(self._ontology_id)

    def declare_idspace(self, prefix: str, namespace: str) -> None:
        self._declared_namespaces[prefix] = parse_iri(namespace)
        self.prefixes[prefix] = self._declared_namespaces[prefix]

    def declare_relation(self, relation_id: str, typedef: Frame) -> None:
        """Make an unprefixed `relation_id`, such as part_of, a shorthand for the best xref of its `typedef`."""
        xrefs = (clause.text.partition(" ")[0] for clause in typedef.list_clauses("xref"))
        candidates = [xref for xref in xrefs if _CANONICAL_ID.fullmatch(xref)]

        def rank_xref(xref: str) -> tuple[bool, bool]:
            prefix = xref.partition(":")[0]
            return prefix not in _PREFERRED_RELATION_PREFIXES, prefix not in self._declared_namespaces

        if candidates and ":" not in relation_id:
            self._id_by_shorthand[relation_id] = min(candidates, key=rank_xref)

    def is_shorthand(self, identifier: str) -> bool:
        return identifier in self._id_by_shorthand

    def expand_id(self, identifier: str) -> str:
        """Return the IRI of `identifier`. Raises InputError if that is not a valid IRI.

        >>> expander = IdentifierExpander("go")
        >>> expander.expand_id("GO:0005634"), expander.expand_id("part_of")
        ('http://purl.obolibrary.org/obo/GO_0005634', 'http://purl.obolibrary.org/obo/go#part_of')
        """
        if identifier not in self._iri_by_id:
            self._iri_by_id[identifier] = _encode_iri(
                self._build_iri(self._id_by_shorthand.get(identifier, identifier))
            )
        return self._iri_by_id[identifier]

    def _build_iri(self, identifier: str) -> str:
        if _URL.match(identifier):
            return identifier
        prefix, colon, local_id = identifier.replace("#", "%23").partition(":")
        if not colon:
            return self._unprefixed_namespace + prefix
        if prefix in self._declared_namespaces:
            return self._declared_namespaces[prefix] + local_id
        namespace = self.prefixes.setdefault(prefix, _encode_iri(f"{OBO}{prefix}_"))
        # Without the #, an underscore in the local id would make the prefix ambiguous.
        return f"{namespace}#{local_id}" if "_" in local_id else namespace + local_id


def _encode_iri(text: str) -> str:
    return parse_iri(_INVALID_IRI_CHARACTER.sub(lambda match: quote(match[0]), text))
