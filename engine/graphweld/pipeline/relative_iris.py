"""Keeps the location of an RDF file out of the IRIs that its relative IRIs resolve to."""

from dataclasses import replace
from html import escape

from graphweld.rdf.parsing import RdfDocument
from graphweld.store.provenance import Source
from graphweld.store.row_iris import extend_namespace


def has_file_base(document: RdfDocument) -> bool:
    """The output of `convert` has a fragment in its location, and no relative IRIs."""
    return (document.base_iri or "").startswith("file:") and "#" not in (document.base_iri or "")


def resolve_relative_iris(document: RdfDocument, source: Source) -> RdfDocument:
    """Return `document` with the namespace of `source` as its base IRI, in place of the location of its file."""
    if not (source.base and document.base_iri and has_file_base(document)):
        return document
    namespace = extend_namespace(source.base, source.name)
    data = document.data
    if document.xml_root is not None:  # the repair of a missing XML namespace has inserted the location
        data = data.replace(f"{document.base_iri}#".encode(), f"{escape(namespace)}#".encode())
    prefixes = {
        prefix: namespace + iri.removeprefix(document.base_iri) if iri.partition("#")[0] == document.base_iri else iri
        for prefix, iri in document.prefixes.items()
    }
    prefixes = {prefix: iri for prefix, iri in prefixes.items() if not iri.startswith("file:")}
    return replace(document, data=data, base_iri=namespace, prefixes=prefixes)
