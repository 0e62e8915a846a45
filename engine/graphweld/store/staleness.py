"""Whether the merged view rests on runs whose sources have changed, and which linked records have changed."""

import warnings
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyoxigraph as ox

from graphweld.rdf.vocabulary import PROVENANCE_GRAPH, SAME_AS
from graphweld.store import merged, provenance, provenance_updates
from graphweld.store.change import Change
from graphweld.store.provenance import Run
from graphweld.store.quads import dump_triples, format_line_end, parse_node, serialize_lines

_SAME_AS_NODE = ox.NamedNode(SAME_AS)


class StaleViewWarning(UserWarning):
    """An answer comes from the merged view, and a source has changed since the runs that linked it."""


def describe_staleness(store: ox.Store) -> str | None:
    """Return the notice that has to accompany an answer from the merged view or its clusters, or None if it is current.

    The notice is one line of ASCII, without any text from a source. The view is not built.
    """
    integration_run, input_runs = merged.read_input_runs(store)
    if integration_run is None:
        return None
    integration_ids = {integration_run.id, *integration_run.settings[provenance.STEP_RUNS_KEY]}
    stale_runs = [run for run in input_runs if run.stale and (run.asserted or run.id in integration_ids)]
    if not stale_runs:
        return None
    remedies = ["Run integrate again."] if any(run.id in integration_ids for run in stale_runs) else []
    if separate_ids := [run.id for run in stale_runs if run.id not in integration_ids]:
        remedies.append(f"Repeat or undo the runs that were started separately: {', '.join(separate_ids)}.")
    cause = "a source has changed since its links were inferred, so new and changed records may not be merged"
    return f"The merged view is stale: {cause}. {' '.join(remedies)}"


def warn_if_stale(store: ox.Store) -> None:
    """Issue a StaleViewWarning if `describe_staleness` has a notice."""
    if notice := describe_staleness(store):
        issue_warning(notice)


def issue_warning(notice: str) -> None:
    """Issue a StaleViewWarning. Unlike with `warnings.warn`, the default filter does not suppress a repetition."""
    warnings.warn_explicit(notice, StaleViewWarning, "graphweld", 0)


def serialize_changed_records(store: ox.Store, change: Change) -> bytes:
    """Return the N-Quads that mark, for each run of the merged view, the records that it links and `change` alters.

    A record is altered if it loses a value other than a blank node, whose label differs in each load. The marks are
    part of a run's description, so they are removed when the run is replaced.
    """
    if not change.modifies_sources:
        return b""
    _, input_runs = merged.read_input_runs(store)
    run_by_graph = {run.graph: run for run in input_runs}
    marks = set()
    for source in provenance.read_sources(store) if input_runs else ():
        if provenance_updates.mark_runs_stale(source.graph) not in change.sparql_updates:
            continue
        for record in _find_altered_subjects(store, change, source.graph):
            for graph in _iter_linking_graphs(store, parse_node(record)):
                if (run := run_by_graph.get(graph)) and source.name in run.inputs:
                    marks.add(f"<{run.activity}> {merged.CHANGED_RECORD} {record}")
    return serialize_lines(marks, PROVENANCE_GRAPH).encode()


def list_changed_record_triples(store: ox.Store, run: Run) -> list[str]:
    """Return the marks of `run` from `serialize_changed_records`, as triples in N-Triples syntax."""
    quads = store.quads_for_pattern(
        ox.NamedNode(run.activity), merged.CHANGED_RECORD, None, ox.NamedNode(PROVENANCE_GRAPH)
    )
    return [str(quad.triple) for quad in quads]


def _find_altered_subjects(store: ox.Store, change: Change, graph: str) -> set[str]:
    """Return the IRIs, in N-Triples syntax, that are the subject of a triple that `change` removes from `graph`."""
    added_triples = _select_graph_triples(b"".join(change.added_quad_blocks).decode(), graph)
    if graph in change.dropped_graphs:
        removed_triples = set(dump_triples(store, graph))
    else:
        removed_triples = _select_graph_triples(change.removed_quads, graph)
    # The store keeps a literal by its value, so two different lines may be one triple.
    added_store = ox.Store()
    added_store.bulk_extend(_parse_triples(added_triples - removed_triples))
    return {
        str(quad.subject)
        for quad in _parse_triples(removed_triples - added_triples)
        if isinstance(quad.subject, ox.NamedNode)
        and not isinstance(quad.object, ox.BlankNode)
        and quad not in added_store
    }


def _select_graph_triples(n_quads: str, graph: str) -> set[str]:
    line_end = format_line_end(graph).rstrip("\n")
    return {line.removesuffix(line_end) for line in n_quads.split("\n") if line.endswith(line_end)}


def _parse_triples(triples: set[str]) -> Iterator[ox.Quad]:
    return ox.parse(serialize_lines(triples), ox.RdfFormat.N_TRIPLES, lenient=True)


def _iter_linking_graphs(store: ox.Store, node: ox.NamedNode) -> Iterator[str]:
    quads: Any = chain(
        store.quads_for_pattern(node, _SAME_AS_NODE, None), store.quads_for_pattern(None, _SAME_AS_NODE, node)
    )
    return (quad.graph_name.value for quad in quads)
