"""Maps the IRIs that store format 1 derived from the location of a file to those of format 2.

In format 1 a table's namespace was `LOCATION#` or `LOCATION#TABLE/`, with `urn:frame:HASH` as the location of a data
frame. It was followed by `COLUMN`, `class/NAME`, `ref/COLUMN`, or for a row by the path of its list within a document
and `KEY_COLUMNS/KEY` or `row/NUMBER`. An RDF file's relative IRIs were resolved against its location.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyoxigraph as ox

from graphweld.rdf.vocabulary import RDF_TYPE, get_local_name
from graphweld.runtime import files
from graphweld.store import provenance, row_iris
from graphweld.store.provenance import Source, TableSchema
from graphweld.store.records import read_literal_quads
from graphweld.store.row_iris import (
    CELL_SEPARATOR,
    DEFAULT_BASE,
    KEY_SEPARATOR,
    NAME_SEPARATOR,
    create_hashed_iri,
    encode_segment,
    extend_namespace,
)
from graphweld.store.sources import list_iris

_CLASS_PATTERN = re.compile(r"(?P<namespace>(?P<location>[^#]+)#(?:(?P<part>[^/]+)/)?)class/(?P<name>[^/]+)")
_NUMBERED_ROW_SEGMENT = "row"
_ABSOLUTE_IRI_EXTENSIONS = ("nt", "nq")  # these formats have no relative IRIs


class UpgradedSource(NamedTuple):
    source: Source
    new_iris: dict[str, str]


def upgrade_source(store: ox.Store, source: Source, referenced_iris: Iterable[str]) -> UpgradedSource:
    """Return the description of `source` in format 2, and the new IRIs of its terms.

    `referenced_iris` occur in runs or decisions. They are mapped too, as they may be rows that the source has lost.
    """
    if source.base:  # an interrupted migration has upgraded it
        return UpgradedSource(source, {})
    location = (source.location or "").partition("#")[0]
    source_namespace = extend_namespace(DEFAULT_BASE, source.name)
    class_matches = [
        match
        for (class_iri,) in provenance.select_rows(store, "DISTINCT ?class", "[] a ?class", source.graph)
        if (match := _CLASS_PATTERN.fullmatch(class_iri))
        and (match["location"] == location if location else match["location"].startswith("urn:frame:"))
    ]
    if class_matches:
        old_iris = list_iris(store, source, f"{class_matches[0]['location']}#", referenced_iris)
        mapper = _TableIriMapper(store, source, source_namespace, old_iris)
        tables = tuple(mapper.map_table(match) for match in sorted(class_matches, key=lambda match: match[0]))
        return UpgradedSource(replace(source, base=DEFAULT_BASE, tables=tables), mapper.new_iris)
    if not location.startswith("file:") or source.location != location:  # `convert` resolves no relative IRIs
        return UpgradedSource(source, {})
    if files.get_extension(location) in _ABSOLUTE_IRI_EXTENSIONS:
        return UpgradedSource(replace(source, base=DEFAULT_BASE), {})
    directory = location.rpartition("/")[0] + "/"
    new_iris = {
        iri: source_namespace + iri.removeprefix(location if iri.partition("#")[0] == location else directory)
        for iri in list_iris(store, source, directory)
    }
    return UpgradedSource(replace(source, base=DEFAULT_BASE), new_iris)


class _TableIriMapper:
    def __init__(self, store: ox.Store, source: Source, source_namespace: str, old_iris: list[str]) -> None:
        self.new_iris: dict[str, str] = {}
        self._store = store
        self._source = source
        self._graph = ox.NamedNode(source.graph)
        self._source_namespace = source_namespace
        self._old_iris = old_iris

    def map_table(self, class_match: re.Match[str]) -> TableSchema:
        """Add the new IRIs of the table with this class to `new_iris`."""
        old_namespace = class_match["namespace"]
        part = unquote(class_match["part"] or "")
        namespace = extend_namespace(self._source_namespace, part) if part else self._source_namespace
        type_quads: Any = self._store.quads_for_pattern(
            None, ox.NamedNode(RDF_TYPE), ox.NamedNode(class_match[0]), self._graph
        )
        # SPARQL updates may have added rows with IRIs of any shape.
        row_names = [quad.subject.value for quad in type_quads]
        prefixes = Counter(iri.rpartition("/")[0] for iri in row_names if iri.startswith(old_namespace))
        old_prefix = max(sorted(prefixes), key=prefixes.__getitem__, default="")
        *path, key_segment = old_prefix.removeprefix(old_namespace).split("/")

        name = unquote(class_match["name"]) if part or path else self._source.name
        self.new_iris[class_match[0]] = row_iris.get_class_iri(namespace, name)
        pattern = f"[] a <{class_match[0]}>; ?property ?value FILTER isLiteral(?value)"
        rows = provenance.select_rows(self._store, "DISTINCT ?property", pattern, self._source.graph)
        column_names = sorted(get_local_name(iri) for (iri,) in rows if iri.startswith(old_namespace))
        is_numbered = key_segment == _NUMBERED_ROW_SEGMENT
        key_columns = [] if is_numbered else unquote(key_segment).split(KEY_SEPARATOR)
        key_columns = key_columns if set(key_columns) <= set(column_names) else []

        self._map_terms(old_namespace, namespace)
        row_namespace = extend_namespace(namespace, *map(unquote, path))
        self._map_rows(old_namespace + "".join(f"{segment}/" for segment in path), row_namespace)
        columns = {name: row_iris.get_column_iri(namespace, name) for name in [*key_columns, *column_names]}
        return TableSchema(name, self.new_iris[class_match[0]], key_columns, columns, part, namespace, row_namespace)

    def _iter_suffixes(self, prefix: str) -> Iterable[tuple[str, list[str]]]:
        return ((iri, iri.removeprefix(prefix).split("/")) for iri in self._old_iris if iri.startswith(prefix))

    def _map_terms(self, old_namespace: str, namespace: str) -> None:
        for iri, segments in self._iter_suffixes(old_namespace):
            if len(segments) == 1:
                self.new_iris[iri] = row_iris.get_column_iri(namespace, unquote(segments[0]))
            elif len(segments) == 2 and segments[0] == "ref" and self._is_predicate(iri):
                self.new_iris[iri] = row_iris.get_link_iri(namespace, [unquote(segments[1])])

    def _is_predicate(self, iri: str) -> bool:
        return any(True for _ in self._store.quads_for_pattern(None, ox.NamedNode(iri), None, self._graph))

    def _map_rows(self, old_row_namespace: str, row_namespace: str) -> None:
        """A numbered row gets the IRI that a first load of the same file gives it."""
        rows = [
            (iri, *segments)
            for iri, segments in self._iter_suffixes(old_row_namespace)
            if len(segments) == 2 and iri not in self.new_iris and segments[0] != "class"
        ]
        taken_iris: set[str] = set()
        occurrence_counts = Counter[str]()
        for iri, key_segment, key in sorted(rows, key=lambda row: (len(row[2]), row)):
            encoded_key = KEY_SEPARATOR.join(encode_segment(unquote(part)) for part in key.split(KEY_SEPARATOR))
            new_iri = f"{row_namespace}{row_iris.KEYED_ROW_SEGMENT}{encoded_key}"
            if key_segment == _NUMBERED_ROW_SEGMENT or not key or new_iri in taken_iris:
                quads = read_literal_quads(self._store, ox.NamedNode(iri), self._graph)
                cells = {get_local_name(quad.predicate.value) + NAME_SEPARATOR + quad.object.value for quad in quads}
                content = CELL_SEPARATOR.join(sorted(cells))
                new_iri = create_hashed_iri(row_namespace, content, None, occurrence_counts[content], taken_iris)
                occurrence_counts[content] += 1
            taken_iris.add(new_iri)
            self.new_iris[iri] = new_iri
