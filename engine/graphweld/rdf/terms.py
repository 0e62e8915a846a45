"""Validation of the RDF terms that users supply as text."""

import pyoxigraph as ox

from graphweld.errors import InputError


def parse_iri(text: str) -> str:
    """Return the absolute IRI in `text`, without surrounding whitespace and angle brackets.

    Raises InputError if `text` is not an absolute IRI.

    >>> parse_iri(" <http://example.org/a> ")
    'http://example.org/a'
    """
    try:
        return ox.NamedNode(str(text).strip().removeprefix("<").removesuffix(">")).value
    except ValueError as error:
        raise InputError(f"{text!r} is not an IRI: {error}.") from error
