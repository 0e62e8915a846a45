"""The changes that record, retract, suspend and resume the decisions of people.

A decision keeps a snapshot of the two records that the person saw. While one of them is gone, or its IRI holds
another record, the decision is suspended: it is listed, and has no effect.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.evidence import Origin
from graphweld.rdf.vocabulary import ACCEPTED_GRAPH, EQUIVALENCE_PREDICATES, GW, PROVENANCE_GRAPH, RESERVED_NAMESPACE
from graphweld.statements import Statement, Status, Triple
from graphweld.store import provenance, provenance_updates
from graphweld.store.change import Change
from graphweld.store.provenance import PRIVATE_GRAPH, Run, Source
from graphweld.store.quads import serialize_iri_triple, serialize_properties
from graphweld.store.records import RecordReader, RecordSnapshot, RecordStatus
from graphweld.store.row_iris import is_row_iri
from graphweld.store.source_graphs import INFERRED_GRAPH_SUFFIX

_SNAPSHOT_PREDICATES = (GW + "subjectRecord", GW + "objectRecord")
_REASON_BY_STATUS = {
    RecordStatus.GONE: "a record is gone",
    RecordStatus.REPLACED: "an IRI now holds another record",
    RecordStatus.UNVERIFIED: "its table changed in store format 1, so it is unknown which row was meant",
}


class Decision(NamedTuple):
    """A person's decision on a statement."""

    subject: str
    predicate: str
    object: str
    is_accepted: bool
    time: datetime
    is_suspended: bool
    reason: str  # why it is suspended; otherwise empty
    subject_label: str  # some values of the record that the decision is about
    object_label: str


class StoredDecision(NamedTuple):
    """A decision as the store has it. A snapshot is None if no source had the IRI, which store format 1 allowed."""

    triple: Triple
    is_accepted: bool
    time: datetime
    status: RecordStatus
    snapshots: tuple[RecordSnapshot | None, ...]  # of the subject and the object

    @property
    def record_iris(self) -> tuple[str, str]:
        return self.triple[0], self.triple[2]

    @property
    def is_suspended(self) -> bool:
        return self.status is not RecordStatus.SAME


def list_equivalent_triples(triple: Triple) -> list[Triple]:
    """Return `triple` and, for an equivalence predicate, its reverse, in sorted order."""
    subject, predicate, object_ = triple
    if predicate in EQUIVALENCE_PREDICATES:
        return sorted({triple, (object_, predicate, subject)})
    return [triple]


def get_decision_iri(triple: Triple) -> str:
    """Return the IRI of the node that describes the decision on `triple`, or on its reverse."""
    return f"{RESERVED_NAMESPACE}decision:{provenance.compute_fingerprint(list_equivalent_triples(triple)[0])}"


def read_stored_decisions(store: ox.Store) -> list[StoredDecision]:
    """Return the active and the suspended decisions, oldest first."""
    quads = store.quads_for_pattern(None, ox.NamedNode(GW + "accepted"), None, ox.NamedNode(PROVENANCE_GRAPH))
    return sorted((_read_decision(store, quad.subject) for quad in quads), key=lambda item: (item.time, item.triple))


def list_decisions(store: ox.Store) -> list[Decision]:
    """Return the active and the suspended decisions for a user, oldest first."""
    decisions = []
    for stored in read_stored_decisions(store):
        subject_label, object_label = (snapshot.format_label() if snapshot else "" for snapshot in stored.snapshots)
        decisions.append(
            Decision(
                *stored.triple,
                is_accepted=stored.is_accepted,
                time=stored.time,
                is_suspended=stored.is_suspended,
                reason=_REASON_BY_STATUS.get(stored.status, ""),
                subject_label=subject_label,
                object_label=object_label,
            )
        )
    return decisions


def count_suspended_decisions(store: ox.Store, source: Source) -> int:
    """Count the suspended decisions that are about a record of `source`."""
    quads = store.quads_for_pattern(None, ox.NamedNode(provenance.SUSPENDED), None, ox.NamedNode(PROVENANCE_GRAPH))
    return sum(
        any(snapshot and snapshot.graph == source.graph for snapshot in decision.snapshots)
        or any(is_row_iri(iri, table.row_namespace) for iri in decision.record_iris for table in source.tables)
        for decision in (_read_decision(store, quad.subject) for quad in quads)
    )


def iter_record_snapshots(store: ox.Store, graph: str) -> Iterator[tuple[str, RecordSnapshot]]:
    """Yield the IRI and the snapshot of each record of the source `graph` that a decision is about."""
    for decision in read_stored_decisions(store):
        for iri, snapshot in zip(decision.record_iris, decision.snapshots, strict=True):
            if snapshot and snapshot.graph == graph:
                yield iri, snapshot


def build_decision_change(store: ox.Store, triple: Triple, is_accepted: bool | None) -> Change:
    """Record a decision on `triple` in place of an earlier one, or retract that if `is_accepted` is None."""
    builder = DecisionChangeBuilder(store)
    if is_accepted is None:
        builder.retract_decision(triple)
        return builder.build_change()
    reader = RecordReader(store)
    snapshots = tuple(map(reader.take_snapshot, (triple[0], triple[2])))
    decision = StoredDecision(triple, is_accepted, provenance.get_current_time(), RecordStatus.SAME, snapshots)
    builder.activate_decision(decision)
    return builder.build_change()


def build_status_change(store: ox.Store, changed_triples: Iterable[ox.Triple] | None) -> Change | None:
    """Suspend and resume decisions after a change to the sources. Returns None if all of them are up to date.

    If `changed_triples` is given, no other triple of a source may have changed.
    """
    decisions = read_stored_decisions(store)
    if decisions and changed_triples is not None:
        changed_terms: set[Any] = {term for triple in changed_triples for term in triple}
        if not any(isinstance(term, ox.BlankNode) for term in changed_terms):  # it may belong to any record
            decisions = [item for item in decisions if changed_terms & set(map(ox.NamedNode, item.record_iris))]
    if not decisions:
        return None
    reader = RecordReader(store)
    builder = DecisionChangeBuilder(store)
    for decision in decisions:
        current = _check_decision(reader, decision)
        if current.is_suspended == decision.is_suspended:
            if current != decision:
                builder.describe_decision(current)
        elif current.is_suspended:
            builder.suspend_decision(current)
        else:
            builder.activate_decision(current)
    return None if builder.is_empty else builder.build_change()


def serialize_decision(decision: StoredDecision) -> str:
    """Describe `decision`. Its snapshots go to the private graph, so that no export holds deleted values."""
    iri = get_decision_iri(decision.triple)
    snapshot_texts = (snapshot and snapshot.to_json() for snapshot in decision.snapshots)
    return (
        provenance.serialize_decision(iri, decision.triple, decision.is_accepted, decision.time)
        + serialize_properties(iri, PROVENANCE_GRAPH, (provenance.SUSPENDED, _format_status(decision)))
        + serialize_properties(iri, PRIVATE_GRAPH, *zip(_SNAPSHOT_PREDICATES, snapshot_texts, strict=True))
    )


def _format_status(decision: StoredDecision) -> str | None:
    return decision.status.value if decision.is_suspended else None


def _read_decision(store: ox.Store, node: Any) -> StoredDecision:
    properties = provenance.read_properties(store, node)
    private_properties = provenance.read_properties(store, node, PRIVATE_GRAPH)
    snapshot_texts = map(private_properties.get, _SNAPSHOT_PREDICATES)
    return StoredDecision(
        provenance.get_reified_triple(properties),
        is_accepted=properties[GW + "accepted"] == "true",
        time=datetime.fromisoformat(properties[provenance.GENERATED_AT]),
        status=RecordStatus(properties.get(provenance.SUSPENDED, RecordStatus.SAME)),
        snapshots=tuple(RecordSnapshot.from_json(text) if text else None for text in snapshot_texts),
    )


def _check_decision(reader: RecordReader, decision: StoredDecision) -> StoredDecision:
    """Return `decision` with its current status, and with the edits of its records in their snapshots."""
    if decision.status is RecordStatus.UNVERIFIED:
        return decision
    status = RecordStatus.SAME
    snapshots = []
    for iri, snapshot in zip(decision.record_iris, decision.snapshots, strict=True):
        if snapshot:
            record_status = reader.check_snapshot(iri, snapshot)
            if record_status is RecordStatus.SAME:
                snapshot = reader.update_snapshot(iri, snapshot)
            else:
                status = record_status
        snapshots.append(snapshot)
    return decision._replace(status=status, snapshots=tuple(snapshots))


class DecisionChangeBuilder:
    """Collects the effects of decisions on distinct triples into one change."""

    def __init__(self, store: ox.Store) -> None:
        self._store = store
        self._run_by_activity = {run.activity: run for run in provenance.read_runs(store)}
        self._obsolete_iris: list[str] = []  # whose descriptions are deleted
        self._changed_graphs: set[str] = set()
        self._changed_triples: list[Triple] = []
        self._removed_lines: list[str] = []
        self._added_lines: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not self._obsolete_iris

    def describe_decision(self, decision: StoredDecision) -> None:
        self._obsolete_iris.append(get_decision_iri(decision.triple))
        self._added_lines.append(serialize_decision(decision))

    def activate_decision(self, decision: StoredDecision) -> None:
        self.describe_decision(decision)
        for triple in list_equivalent_triples(decision.triple):
            target_graphs = set()
            if decision.is_accepted:
                target_graphs = self._find_inferring_graphs(triple)
                target_graphs |= {run.graph for run, item in self._iter_statements(triple) if _is_asserted(item)}
                target_graphs |= {ACCEPTED_GRAPH} if triple == decision.triple else set()
            self._move_triple(triple, target_graphs)

    def retract_decision(self, decided_triple: Triple) -> None:
        """Let the runs determine again what is asserted. A statement that only repeated the decision is deleted."""
        self._obsolete_iris.append(get_decision_iri(decided_triple))
        for triple in list_equivalent_triples(decided_triple):
            target_graphs = self._find_inferring_graphs(triple)
            for run, statement in self._iter_statements(triple):
                if statement.origin is Origin.ACCEPTED:
                    target_graphs.discard(run.graph)
                    self._obsolete_iris.append(provenance.get_statement_iri(run.id, triple))
                elif _is_asserted(statement):
                    target_graphs.add(run.graph)
            self._move_triple(triple, target_graphs)

    def suspend_decision(self, decision: StoredDecision) -> None:
        """Delete the runs' statements of the triple too, since they are about the records that are gone."""
        self.describe_decision(decision)
        for triple in list_equivalent_triples(decision.triple):
            for run, _ in self._iter_statements(triple):
                self._obsolete_iris.append(provenance.get_statement_iri(run.id, triple))
            self._move_triple(triple, set())

    def build_change(self) -> Change:
        change_time = provenance.get_current_time()
        updates = [provenance_updates.set_change_time(graph, change_time) for graph in sorted(self._changed_graphs)]
        obsolete_iris = list(self._obsolete_iris)
        added_lines = list(self._added_lines)
        if self._changed_triples:  # a rejection changes the merged view, even if it changes no graph
            obsolete_iris.append(ACCEPTED_GRAPH)
            added_lines.append(provenance.serialize_member_graph(ACCEPTED_GRAPH, change_time))
        return Change(
            sparql_updates=[*updates, *map(provenance_updates.delete_description, obsolete_iris)],
            removed_quads="".join(self._removed_lines),
            added_quad_blocks=["".join(added_lines).encode()],
            changed_triples="".join(map(serialize_iri_triple, self._changed_triples)),
        )

    def _iter_statements(self, triple: Triple) -> Iterator[tuple[Run, Statement]]:
        for activity, statement in provenance.read_statements_about(self._store, triple[0], ["subject"]):
            if statement.triple == triple:
                yield self._run_by_activity[activity], statement

    def _find_inferring_graphs(self, triple: Triple) -> set[str]:
        """Return the graphs of runs and of imported inferred statements that have `triple`."""
        run_graphs = {run.graph for run in self._run_by_activity.values()}
        subject, predicate, object_ = map(ox.NamedNode, triple)
        graphs = {graph.value for _, _, _, graph in self._store.quads_for_pattern(subject, predicate, object_)}
        return {graph for graph in graphs if graph in run_graphs or graph.endswith(INFERRED_GRAPH_SUFFIX)}

    def _move_triple(self, triple: Triple, target_graphs: set[str]) -> None:
        """Leave `triple` in exactly `target_graphs`, of all the graphs that are not sources."""
        current_graphs = self._find_inferring_graphs(triple)
        self._removed_lines += [
            serialize_iri_triple(triple, graph) for graph in (current_graphs | {ACCEPTED_GRAPH}) - target_graphs
        ]
        self._added_lines += [serialize_iri_triple(triple, graph) for graph in target_graphs - current_graphs]
        self._changed_graphs |= (current_graphs ^ target_graphs) - {ACCEPTED_GRAPH}
        self._changed_triples.append(triple)


def _is_asserted(statement: Statement) -> bool:
    return statement.status == Status.ASSERTED
