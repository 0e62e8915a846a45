"""Selects the media type of a response from the request's Accept header."""

from functools import lru_cache

import mimeparse
import pyoxigraph as ox

from graphweld.server.http_errors import HTTPError

# Both are in the order of preference, so the first media type is the default.
RESULT_FORMAT_BY_MEDIA_TYPE = {
    "application/sparql-results+json": ox.QueryResultsFormat.JSON,
    "application/sparql-results+xml": ox.QueryResultsFormat.XML,
    "text/tab-separated-values": ox.QueryResultsFormat.TSV,
    "text/csv": ox.QueryResultsFormat.CSV,
    "application/json": ox.QueryResultsFormat.JSON,
    "application/xml": ox.QueryResultsFormat.XML,
}
RDF_FORMAT_BY_MEDIA_TYPE = {
    "text/turtle": ox.RdfFormat.TURTLE,
    "application/n-triples": ox.RdfFormat.N_TRIPLES,
    "application/rdf+xml": ox.RdfFormat.RDF_XML,
    "application/ld+json": ox.RdfFormat.JSON_LD,
    "application/n-quads": ox.RdfFormat.N_QUADS,
    "application/trig": ox.RdfFormat.TRIG,
    "application/json": ox.RdfFormat.JSON_LD,
    "application/xml": ox.RdfFormat.RDF_XML,
    "application/x-turtle": ox.RdfFormat.TURTLE,
    "text/n3": ox.RdfFormat.TURTLE,
    "text/plain": ox.RdfFormat.N_TRIPLES,
}
RESULT_MEDIA_TYPES = tuple(RESULT_FORMAT_BY_MEDIA_TYPE)
RDF_MEDIA_TYPES = tuple(RDF_FORMAT_BY_MEDIA_TYPE)

_PRIMARY_MEDIA_TYPE_COUNT = 4


@lru_cache(256)
def select_media_type(accept_header: str, media_types: tuple[str, ...]) -> str:
    """Return the best match among `media_types`, and the earliest in a tie. Raises HTTPError if there is none.

    >>> select_media_type("text/csv;q=0.2, application/xml", RESULT_MEDIA_TYPES)
    'application/xml'
    """
    if not accept_header.strip():
        return media_types[0]
    try:
        media_type = mimeparse.best_match(media_types[::-1], accept_header.lower())  # it prefers the last in a tie
    except ValueError as error:
        raise HTTPError(400, "The Accept header is malformed.") from error
    if not media_type:
        raise HTTPError(406, f"The Accept header must allow one of {format_primary_media_types(media_types)}.")
    return media_type


def format_primary_media_types(media_types: tuple[str, ...]) -> str:
    """List the preferred media types for an error message, without the aliases that follow them."""
    return ", ".join(media_types[:_PRIMARY_MEDIA_TYPE_COUNT])
