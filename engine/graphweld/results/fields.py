"""Parsers for the fields of a statement that several file formats share.

They raise InputError with a clause, which the caller wraps in a ParseError that has the file and the line.
"""

from collections.abc import Mapping
from contextlib import suppress

from graphweld.errors import InputError
from graphweld.rdf.names import RELATION_NAMESPACE, encode_name
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import PREFIXES
from graphweld.results.relations import DirectedPredicate, find_named_relation
from graphweld.statements import Status


class IriExpander:
    """Expands CURIEs with the built-in prefixes and a file's `curie_map`.

    If the file has a `curie_map`, even an empty one, an undeclared prefix is an error. Otherwise it is an IRI scheme.
    """

    def __init__(self, curie_map: Mapping[str, str] | None = None) -> None:
        self._namespace_by_prefix = {**PREFIXES, **(curie_map or {})}
        self._requires_declared_prefix = curie_map is not None

    def expand_iri(self, text: str) -> str:
        """Return the IRI that `text`, an IRI or a CURIE, denotes."""
        prefix, colon, local_name = text.partition(":")
        if not local_name.startswith("//"):
            if colon and prefix in self._namespace_by_prefix:
                return parse_iri(self._namespace_by_prefix[prefix] + local_name)
            if self._requires_declared_prefix and prefix != "urn":
                raise InputError(
                    f"the prefix of {text} is not in the curie_map, of the file or of a .sssom.yml file beside it"
                )
        return parse_iri(text)


def parse_predicate(text: str, expander: IriExpander | None = None) -> DirectedPredicate:
    """Parse an IRI, a CURIE, a relation of the Alignment format, or else the name of a relation.

    >>> parse_predicate("<") == parse_predicate("rdfs:subClassOf"), parse_predicate("knows").predicate
    (True, 'urn:name:relation/knows')
    """
    if ":" in text:
        return DirectedPredicate((expander or IriExpander()).expand_iri(text))
    return find_named_relation(text) or DirectedPredicate(encode_name(text, RELATION_NAMESPACE))


def parse_confidence(text: str | None) -> float:
    """Parse a probability, which may be a percentage or have a decimal comma. The default is 1.

    >>> parse_confidence("0,5"), parse_confidence("25%"), parse_confidence(None)
    (0.5, 0.25, 1.0)
    """
    number = (text or "").strip().replace(",", ".") or "1"
    with suppress(ValueError):
        confidence = float(number.removesuffix("%"))
        if number.endswith("%"):
            confidence /= 100
        if 0 <= confidence <= 1:
            return confidence
    raise InputError(f"the confidence {text!r} is not a number from 0 to 1")


def parse_status(text: str | None) -> Status:
    """Parse a status in any letter case. The default is `asserted`."""
    try:
        return Status((text or Status.ASSERTED).strip().lower())
    except ValueError as error:
        raise InputError(f"the status {text!r} is not one of {', '.join(Status)}") from error
