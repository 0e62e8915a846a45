"""Ranks stored statements for review by their expected error, which is the error probability times the impact."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyoxigraph as ox

from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, PROVENANCE_GRAPH
from graphweld.statements import Statement, Status
from graphweld.store import confidences, merged, provenance, runs
from graphweld.store.provenance import Run
from graphweld.store.quads import dump_triples, has_any_quad, iter_mentions

MIN_ERROR_PROBABILITY = 0.02  # a statement that is less likely to be wrong is not worth reviewing
CONTRADICTED_ERROR_PROBABILITY = 0.5  # of an asserted link that the merged view omits
MAX_COUNTED_DEGREE = 200  # bounds the time to estimate the impact of a link
# The shortlist of a run holds the statements with the highest error probability, whose impact is then computed.
MIN_SHORTLIST_SIZE = 100
SHORTLIST_SIZE_PER_ITEM = 2
SHORTLIST_SIZE_PER_DECISION = 3  # a decision removes its statement and the competing candidates from the shortlist

_CONTRADICTED_MESSAGE = "It contradicts links of higher confidence or a decision, so the merged view leaves it out."
_MESSAGE_BY_STATUS = {
    Status.ASSERTED: "It is asserted, but uncertain.",
    Status.REVIEW: "It is a review candidate, and not asserted.",
}


class ReviewItem(NamedTuple):
    """A statement for a person to accept or reject."""

    statement: Statement
    run: str  # the id of the run that inferred it
    why: str  # a sentence that explains why it is in the queue


class ReviewState:
    """The stored confidences of `selected_runs`, and the decisions that have settled some of their statements."""

    def __init__(self, store: ox.Store, selected_runs: Sequence[Run]) -> None:
        stored_decisions = provenance.read_decisions(store)
        self.store = store
        self.runs = selected_runs
        self.sources = provenance.read_sources(store)
        self.confidences = confidences.read_confidences(store, selected_runs)
        self.decision_count = len(stored_decisions)
        self.decisions = runs.expand_decisions(stored_decisions)
        self._settled_keys = {
            (activity, *key)
            for (subject, predicate, object_), is_accepted in stored_decisions.items()
            if is_accepted and predicate in EQUIVALENCE_PREDICATES
            for activity, link in _read_pair_statements(store, subject, object_)
            for key in self._list_settlement_keys(link)
        }

    def is_open(self, run: Run, statement: Statement) -> bool:
        """Return False if `statement` is decided, or is a review candidate that competes with an accepted link."""
        if statement.triple in self.decisions:
            return False
        if statement.status == Status.ASSERTED or not self._settled_keys:
            return True
        return self._settled_keys.isdisjoint((run.activity, *key) for key in self._list_settlement_keys(statement))

    def _list_settlement_keys(self, statement: Statement) -> list[tuple[str, str, tuple[str, ...]]]:
        """Return the competition keys, each with the sources of the other end: a link settles only one source."""
        other_ends = {"subject": statement.object, "object": statement.subject}
        return [
            (position, iri, self._list_containing_sources(other_ends[position]))
            for position, iri in _list_competition_keys(statement)
        ]

    def _list_containing_sources(self, iri: str) -> tuple[str, ...]:
        node = ox.NamedNode(iri)
        return tuple(
            source.name
            for source in self.sources
            if has_any_quad(iter_mentions(self.store, node, ox.NamedNode(source.graph)))
        )


def rank_by_expected_error(state: ReviewState, limit: int) -> list[ReviewItem]:
    """Return open statements by descending priority: at least `limit`, if so many are worth reviewing.

    Of the candidates that compete for one entity, all but the first are deferred, since one decision may settle them.
    """
    ranker = _ReviewRanker(state, limit)
    prioritized_items = [entry for run in state.runs for entry in ranker.prioritize_statements(run)]
    prioritized_items.sort(key=lambda entry: (-entry.priority, entry.item))
    return list(defer_competing_items(entry.item for entry in prioritized_items))


class _PrioritizedItem(NamedTuple):
    priority: float
    item: ReviewItem


class _ReviewRanker:
    """Selects and prioritizes the statements of each run, with the state of the store that all runs share."""

    def __init__(self, state: ReviewState, limit: int) -> None:
        store = state.store
        merger = merged.Merger.from_store(store)
        self._store = store
        self._state = state
        self._shortlist_size = max(MIN_SHORTLIST_SIZE, SHORTLIST_SIZE_PER_ITEM * limit)
        self._shortlist_size += SHORTLIST_SIZE_PER_DECISION * state.decision_count
        self._source_graphs = [ox.NamedNode(source.graph) for source in state.sources]
        self._merged_result_graphs = merger.result_graphs if merger else []
        self._canonical_terms = merged.read_canonical_iris(store)
        self._changed_records = merged.read_changed_records(store)

    def prioritize_statements(self, run: Run) -> Iterator[_PrioritizedItem]:
        contradicted_links = set(self._find_contradicted_links(run))
        for statement in contradicted_links.union(self._read_shortlist(run)):
            if not self._state.is_open(run, statement):
                continue
            if statement in contradicted_links:
                error_probability = CONTRADICTED_ERROR_PROBABILITY
                message = _CONTRADICTED_MESSAGE
            else:
                error_probability = _get_error_probability(statement.confidence, statement.status == Status.ASSERTED)
                message = _MESSAGE_BY_STATUS[statement.status]
            priority = error_probability * self._estimate_impact(statement)
            yield _PrioritizedItem(priority, ReviewItem(statement, run.id, message))

    def _read_shortlist(self, run: Run) -> Iterator[Statement]:
        uncertain_nodes = (
            (error_probability, node)
            for node, confidence, is_asserted in self._state.confidences[run.id]
            if (error_probability := _get_error_probability(confidence, is_asserted)) >= MIN_ERROR_PROBABILITY
        )
        shortlist = heapq.nlargest(self._shortlist_size, uncertain_nodes)
        return confidences.read_statements(self._store, (node for _, node in shortlist))

    def _find_contradicted_links(self, run: Run) -> Iterator[Statement]:
        """Yield the identity links that `run` asserts between unchanged terms that the view has not merged."""
        if run.graph not in self._merged_result_graphs or not self._has_identity_links(run):
            return
        get_canonical_term = self._canonical_terms.get
        for triple in dump_triples(self._store, run.graph):
            subject, predicate, object_ = triple.split(" ")
            is_merged = get_canonical_term(subject, subject) == get_canonical_term(object_, object_)
            is_stale = (run.graph, subject) in self._changed_records or (run.graph, object_) in self._changed_records
            if not (is_merged or is_stale) and predicate in merged.EQUIVALENCE_TERMS:
                links = _read_pair_statements(self._store, subject[1:-1], object_[1:-1])
                yield from (link for activity, link in links if activity == run.activity)

    def _has_identity_links(self, run: Run) -> bool:
        """Probe the index, so that the graph of a run without identity links is never scanned."""
        graph = ox.NamedNode(run.graph)
        return any(
            has_any_quad(self._store.quads_for_pattern(None, predicate, None, graph))
            for predicate in merged.EQUIVALENCE_NODES
        )

    def _estimate_impact(self, statement: Statement) -> float:
        """Return 1 for a fact, which is one triple, and more for an identity link.

        A link moves all the triples of its end with the lower degree, and is evidence for the links of its neighbours.
        """
        if statement.predicate not in EQUIVALENCE_PREDICATES:
            return 1
        degree = min(self._count_mentions(statement.subject), self._count_mentions(statement.object))
        return 2 + math.log2(1 + degree) / 2

    def _count_mentions(self, iri: str) -> int:
        node = ox.NamedNode(iri)
        quads = (quad for graph in self._source_graphs for quad in iter_mentions(self._store, node, graph))
        return sum(1 for _ in islice(quads, MAX_COUNTED_DEGREE))


def _read_pair_statements(store: ox.Store, left_iri: str, right_iri: str) -> list[tuple[str, Statement]]:
    """Return (activity IRI, statement) for the statements between two IRIs, in either direction.

    Only those of the IRI with fewer statements are read, since the other may represent a large cluster.
    """
    left_mentions, right_mentions = (
        store.quads_for_pattern(None, None, ox.NamedNode(iri), ox.NamedNode(PROVENANCE_GRAPH))
        for iri in (left_iri, right_iri)
    )
    has_more_left_mentions = any(next(right_mentions, None) is None for _ in left_mentions)
    return [
        (activity, statement)
        for activity, statement in provenance.read_statements_about(
            store, right_iri if has_more_left_mentions else left_iri
        )
        if {statement.subject, statement.object} == {left_iri, right_iri}
    ]


def _get_error_probability(confidence: float, is_asserted: bool) -> float:
    """Return the probability that a statement is asserted and false, or true and not asserted."""
    return 1 - confidence if is_asserted else confidence


def _list_competition_keys(statement: Statement) -> list[tuple[str, str]]:
    """Return (position, IRI) keys. Two statements of one run compete if they share a key."""
    keys = [("subject", statement.subject)]
    if statement.predicate in EQUIVALENCE_PREDICATES:
        keys.append(("object", statement.object))
    return keys


def defer_competing_items(items: Iterable[ReviewItem]) -> Iterator[ReviewItem]:
    """Yield `items` in their order, except that those which compete with one already yielded come last."""
    used_keys: set[tuple[str, tuple[str, str]]] = set()
    deferred_items = []
    for item in items:
        keys = {(item.run, key) for key in _list_competition_keys(item.statement)}
        if used_keys.isdisjoint(keys):
            used_keys |= keys
            yield item
        else:
            deferred_items.append(item)
    yield from deferred_items
