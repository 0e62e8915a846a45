"""Collects a user's edits of the sources into one `Change`, and rejects edits of any other graph.

`source_graphs` defines main graphs and part graphs. In this module, a `graph` of None denotes the default graph.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import pyoxigraph as ox

from graphweld.errors import InputError, ProtectedError, ResourceLimitError
from graphweld.rdf.vocabulary import (
    DEFAULT_SOURCE_GRAPH,
    RESERVED_NAMESPACE,
    SOURCE_GRAPH_NAMESPACE,
    get_source_graph_iri,
)
from graphweld.store import default_graph, provenance, provenance_updates
from graphweld.store.database import MAX_INCREMENTAL_TRIPLES, Change, Database
from graphweld.store.provenance import Source
from graphweld.store.quads import iter_graph_quads, serialize_lines
from graphweld.store.source_graphs import is_generated_part

MAX_EDITED_TRIPLES = 2_000_000  # per editor, which holds them in memory


@dataclass
class _Delta:
    """Pending edits. The graphs of `cleared_graphs` are emptied first, and `presence_by_graph` is applied after that.

    `presence_by_graph[graph][triple]` is True for an insertion and False for a deletion.
    """

    cleared_graphs: set[str] = field(default_factory=set)
    presence_by_graph: dict[str, dict[ox.Triple, bool]] = field(default_factory=lambda: defaultdict(dict))

    def clear_graph(self, graph: str) -> None:
        self.cleared_graphs.add(graph)
        self.presence_by_graph.pop(graph, None)


class StoreEditor:
    """A context manager that buffers edits. `database` is never modified: the caller commits `build_change()`.

    An edit that reads its own writes needs a working copy of the store, which is created in `scratch_directory`.
    """

    def __init__(self, database: Database, scratch_directory: Path) -> None:
        self._database = database
        self._scratch_directory = scratch_directory
        self._working_copy: Database | None = None
        self._exit_stack = ExitStack()
        self._total_delta = _Delta()
        self._unapplied_delta = _Delta()  # the edits that the working copy does not have yet
        self._edited_triple_count = 0
        self._source_name_by_graph = {source.graph: source.name for source in provenance.read_sources(database.store)}
        self._main_graph_by_part: dict[str, str] = dict(
            provenance.select_rows(database.store, "?part ?main", "?part gw:partOf ?main")
        )
        member_graphs = [graph.value for graph in default_graph.get_member_graphs(database.store)]
        self._result_graphs = [graph for graph in member_graphs if graph not in self._source_name_by_graph]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def list_source_graphs(self) -> list[str]:
        """Return the main graphs of the sources, with the edits so far."""
        return list(self._source_name_by_graph)

    def contains_graph(self, graph: str) -> bool:
        """Return whether `graph` exists, with the edits so far."""
        if graph in self._source_name_by_graph or graph in self._main_graph_by_part:
            return True
        if graph in self._total_delta.cleared_graphs:
            return False
        return self._database.store.contains_named_graph(ox.NamedNode(graph))

    def insert(self, triples: Iterable[ox.Triple], graph: str | None) -> None:
        """Insert `triples`, creating `graph` if necessary. A part graph's triples also go to its main graph."""
        graph = graph or DEFAULT_SOURCE_GRAPH
        self._ensure_editable(graph)
        target_graphs = [graph]
        if graph in self._main_graph_by_part:
            target_graphs.append(self._main_graph_by_part[graph])
        for target_graph in target_graphs:  # so that the graph is created even if `triples` is empty
            self._total_delta.presence_by_graph.setdefault(target_graph, {})
            self._unapplied_delta.presence_by_graph.setdefault(target_graph, {})
        for triple in triples:
            for target_graph in target_graphs:
                self._set_presence(target_graph, triple, True)

    def delete(self, triples: Iterable[ox.Triple], graph: str | None) -> None:
        """Delete `triples` from `graph` and its part graphs, or for the default graph from every source.

        A triple that is deleted from a part graph also leaves the main graph, unless another part graph has it.
        """
        if graph is None:
            self._delete_from_all_sources(triples)
            return
        if not self.contains_graph(graph):
            return
        self._ensure_editable(graph)
        target_graphs = [graph, *(part for part in self._list_parts(graph) if not is_generated_part(part))]
        main_graph = self._main_graph_by_part.get(graph)
        for triple in triples:
            was_present = self._delete_triple(triple, target_graphs)
            if not (was_present and main_graph):
                continue
            if not any(self._contains_triple(part, triple) for part in self._list_parts(main_graph)):
                self._set_presence(main_graph, triple, False)

    def clear(self, graph: str | None, keep_graph: bool = True) -> None:
        """Delete all triples of `graph`, and drop its part graphs. Unless `keep` is true, `graph` is dropped too.

        Clearing the default graph deletes only the triples that were inserted into it.
        """
        graph = graph or DEFAULT_SOURCE_GRAPH
        if not self.contains_graph(graph):
            return
        self._ensure_editable(graph)
        if graph in self._main_graph_by_part:
            self.delete(self.read_triples(graph), graph)
        part_graphs = self._list_parts(graph)
        for cleared_graph in (graph, *part_graphs):
            self._total_delta.clear_graph(cleared_graph)
            self._unapplied_delta.clear_graph(cleared_graph)
        for dropped_graph in part_graphs if keep_graph else (graph, *part_graphs):
            self._main_graph_by_part.pop(dropped_graph, None)
            self._source_name_by_graph.pop(dropped_graph, None)

    def read_triples(self, graph: str | None) -> list[ox.Triple]:
        """Return the triples of `graph`, with the edits so far."""
        database = self.get_edited_database()
        graphs = [graph] if graph else [partition.value for partition in database.get_default_graphs()]
        return [quad.triple for graph_iri in graphs for quad in iter_graph_quads(database.store, graph_iri)]

    def get_edited_database(self) -> Database:
        """Return a database, for reading only, that has the edits so far. The first edit makes it a working copy."""
        if self._unapplied_delta.cleared_graphs or self._unapplied_delta.presence_by_graph:
            if self._working_copy is None:
                directory = self._exit_stack.enter_context(tempfile.TemporaryDirectory(dir=self._scratch_directory))
                self._working_copy = self._database.create_working_copy(Path(directory))
                self._exit_stack.callback(self._working_copy.close)
            change = self._convert_delta(self._unapplied_delta, self._working_copy.store)
            self._working_copy.commit(replace(change, modifies_sources=False))  # only the final state counts
            self._unapplied_delta = _Delta()
        return self._working_copy or self._database

    def build_change(self) -> Change:
        """Return the change that applies all the edits to the original database."""
        return self._convert_delta(self._total_delta, self._database.store)

    def _list_parts(self, main_graph: str) -> list[str]:
        return [part for part, owner in self._main_graph_by_part.items() if owner == main_graph]

    def _ensure_editable(self, graph: str) -> None:
        """Register `graph` as a source if it is new. Raises ProtectedError if it is reserved for Graphweld."""
        if graph in self._source_name_by_graph or (graph in self._main_graph_by_part and not is_generated_part(graph)):
            return
        source_name = graph
        if graph.startswith(RESERVED_NAMESPACE) and graph != DEFAULT_SOURCE_GRAPH:
            source_name = unquote(graph.removeprefix(SOURCE_GRAPH_NAMESPACE))
            if get_source_graph_iri(source_name) != graph or not source_name.strip():
                raise ProtectedError(
                    f"<{graph}> belongs to Graphweld. Only sources can be changed; the store was not modified."
                )
        if source_name in self._source_name_by_graph.values():
            raise InputError(f"The store has a source {source_name} already, in a graph other than <{graph}>.")
        self._source_name_by_graph[graph] = source_name

    def _contains_triple(self, graph: str, triple: ox.Triple) -> bool:
        is_present = self._total_delta.presence_by_graph.get(graph, {}).get(triple)
        if is_present is not None:
            return is_present
        return graph not in self._total_delta.cleared_graphs and _create_quad(triple, graph) in self._database.store

    def _set_presence(self, graph: str, triple: ox.Triple, is_present: bool) -> None:
        self._edited_triple_count += 1
        if self._edited_triple_count > MAX_EDITED_TRIPLES:
            raise ResourceLimitError(
                f"One request may change at most {MAX_EDITED_TRIPLES:,} triples. Split it, or use graphweld load."
            )
        self._total_delta.presence_by_graph[graph][triple] = is_present
        self._unapplied_delta.presence_by_graph[graph][triple] = is_present

    def _delete_triple(self, triple: ox.Triple, graphs: list[str]) -> bool:
        """Delete `triple` from each of `graphs`, and return whether any of them contained it."""
        containing_graphs = [graph for graph in graphs if self._contains_triple(graph, triple)]
        for graph in containing_graphs:
            self._set_presence(graph, triple, False)
        return bool(containing_graphs)

    def _delete_from_all_sources(self, triples: Iterable[ox.Triple]) -> None:
        editable_parts = [part for part in self._main_graph_by_part if not is_generated_part(part)]
        target_graphs = [*self._source_name_by_graph, *editable_parts]
        for triple in triples:
            if any(_create_quad(triple, graph) in self._database.store for graph in self._result_graphs):
                raise ProtectedError(
                    f"{triple} is asserted by a run or a person. Reject it instead; the store was not modified."
                )
            self._delete_triple(triple, target_graphs)

    def _convert_delta(self, delta: _Delta, store: ox.Store) -> Change:
        """Return the change that applies `delta` to `store`, with the provenance of the edited sources."""
        added_quads, removed_quads, size_changes = _find_effective_edits(delta, store)
        change = Change(
            dropped_graphs=sorted(delta.cleared_graphs),
            removed_quads=serialize_lines(removed_quads),
            added_quad_blocks=[serialize_lines(added_quads).encode()],
            modifies_sources=True,
        )
        if not delta.cleared_graphs and len(added_quads) + len(removed_quads) <= MAX_INCREMENTAL_TRIPLES:
            change.changed_triples = serialize_lines(quad.triple for quad in (*added_quads, *removed_quads))

        edit_time = provenance.get_current_time()
        stored_sources = {source.graph: source for source in provenance.read_sources(store)}
        new_source_graphs = delta.presence_by_graph.keys() & (self._source_name_by_graph.keys() - stored_sources.keys())
        for graph in sorted({*delta.cleared_graphs, *size_changes, *new_source_graphs}):
            if graph in self._main_graph_by_part:
                change.sparql_updates.append(f"CREATE SILENT GRAPH <{graph}>")
                continue
            change.sparql_updates.append(provenance_updates.delete_description(graph))
            change.sparql_updates.append(provenance_updates.mark_runs_stale(graph))
            if graph in self._source_name_by_graph:
                source = stored_sources.get(graph) or Source(
                    self._source_name_by_graph[graph],
                    location=None,
                    digest="",
                    triples=0,
                    loaded=edit_time,
                    graph=graph,
                )
                retained_count = 0 if graph in delta.cleared_graphs else source.triples
                source = replace(source, triples=retained_count + size_changes[graph], edited=edit_time)
                change.sparql_updates.append(f"CREATE SILENT GRAPH <{graph}>")
                change.added_quad_blocks.append(provenance.serialize_source(source).encode())
        return change


def _find_effective_edits(delta: _Delta, store: ox.Store) -> tuple[list[ox.Quad], list[ox.Quad], Counter[str]]:
    """Return the quads that `delta` adds to `store`, those that it removes, and the net size change of their graphs."""
    added_quads = []
    removed_quads = []
    size_changes: Counter[str] = Counter()
    for graph, presence_by_triple in delta.presence_by_graph.items():
        is_cleared = graph in delta.cleared_graphs
        for triple, is_present in presence_by_triple.items():
            quad = _create_quad(triple, graph)
            was_present = not is_cleared and quad in store
            if is_present and not was_present:
                added_quads.append(quad)
                size_changes[graph] += 1
            elif was_present and not is_present:
                removed_quads.append(quad)
                size_changes[graph] -= 1
    return added_quads, removed_quads, size_changes


def _create_quad(triple: ox.Triple, graph: str) -> ox.Quad:
    return ox.Quad(triple.subject, triple.predicate, triple.object, ox.NamedNode(graph))
