"""Serializes the ontologies and worlds of owlready2, which is not a dependency: only a caller can have imported it."""

import io
import sys
from typing import Any

from graphweld.errors import InputError


def is_owlready_source(source: object) -> bool:
    owlready2 = sys.modules.get("owlready2")
    return owlready2 is not None and isinstance(source, owlready2.Ontology | owlready2.World)


def serialize_owlready_source(source: Any) -> bytes:
    """Return the triples of an Ontology, without those of its imports, or of all ontologies of a World, as Turtle.

    Raises InputError for an Ontology that has no content because it was never loaded, which could fetch it.
    """
    buffer = io.BytesIO()
    source.save(buffer, format="ntriples")
    lines = buffer.getvalue().replace(b"\r", rb"\r").splitlines(keepends=True)  # owlready2 escapes no carriage return
    if not _is_world(source) and not source.loaded and len(lines) <= 1:  # the one triple declares the ontology
        raise InputError(f"The owlready2 ontology {source.base_iri} is empty. Call its method load() first.")
    return b"".join(sorted(lines, key=lambda line: (not line.startswith(b"VERSION"), line)))


def list_owlready_prefixes(source: Any) -> dict[str, str]:
    """Return the base IRI of each ontology by its name."""
    ontologies = source.ontologies.values() if _is_world(source) else [source]
    return {ontology.name: ontology.base_iri for ontology in ontologies}


def _is_world(source: object) -> bool:
    return isinstance(source, sys.modules["owlready2"].World)


def has_attribute(source: object, name: str) -> bool:
    """Like `hasattr`, for recognizing a data frame. An Ontology has every attribute, so it has none here."""
    return not is_owlready_source(source) and hasattr(source, name)
