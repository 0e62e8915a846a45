"""The merged view: the integrated sources and the results on them, with one canonical IRI per entity and term.

In this module a term is a string in N-Triples syntax, such as `<http://example.org/a>`, and a triple is three terms
that are separated by spaces. `merged_refresh` adds the entailed triples, and keeps the stored view current.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import pyoxigraph as ox

from graphweld.rdf.vocabulary import (
    ACCEPTED_GRAPH,
    ACTIVITY_NAMESPACE,
    CANONICAL_IRIS_GRAPH,
    DIFFERENT_FROM,
    EQUIVALENCE_PREDICATES,
    GW,
    MERGED_GRAPH,
    PROVENANCE_GRAPH,
    RUN_GRAPH_NAMESPACE,
    SAME_AS,
    get_run_graph_iri,
)
from graphweld.store import confidences, provenance
from graphweld.store.canonical_iris import CERTAIN_ORIGIN, IdentityLink, assign_canonical_iris, find_clusters
from graphweld.store.default_graph import INDEX_GRAPH, get_member_graphs
from graphweld.store.entailment import AXIOM_PREDICATES, INTERPRETED_TERMS, INVERSE_OF, SKOS_PREDICATES, is_iri
from graphweld.store.quads import dump_triples, has_any_quad, parse_node, select_iri_pairs
from graphweld.store.source_index import SourceIndex

# Like the `get` of a dictionary: from a term and a default to the canonical term.
CanonicalTermGetter = Callable[[str, str], str]

MERGED_INTO = ox.NamedNode(GW + "mergedInto")
CHANGED_RECORD = ox.NamedNode(GW + "changedRecord")  # from a run to a record that has changed since it was linked
EQUIVALENCE_NODES = [ox.NamedNode(predicate) for predicate in sorted(EQUIVALENCE_PREDICATES)]
EQUIVALENCE_TERMS = frozenset(map(str, EQUIVALENCE_NODES))
MERGED_NODE = ox.NamedNode(MERGED_GRAPH)
INPUT_FINGERPRINT = ox.NamedNode(GW + "digest")  # in INDEX_GRAPH: of the inputs that the stored view reflects

_CANONICAL_IRIS_NODE = ox.NamedNode(CANONICAL_IRIS_GRAPH)
# An inferred triple of one of these is omitted if its subject and its object have been merged.
_HIERARCHY_TERMS = frozenset({*AXIOM_PREDICATES, *SKOS_PREDICATES}) - {INVERSE_OF}


class _StoredLink(NamedTuple):
    subject: str
    object: str
    graph: str


class Merger:
    """Computes the merged view of `source_graphs` under the links of `result_graphs` and the accepted links.

    The earliest of `source_graphs` that contains a member of a cluster provides its canonical IRI. `clustering_graphs`
    are the result graphs whose owl:sameAs links cluster all records, those of one source included. Lookups are cached,
    so an instance is valid only until a source or a decision changes.
    """

    def __init__(
        self,
        store: ox.Store,
        source_graphs: Sequence[str],
        result_graphs: Sequence[str] = (),
        clustering_graphs: Collection[str] = (),
    ) -> None:
        self.source_graphs = list(source_graphs)
        self.result_graphs = [*result_graphs, ACCEPTED_GRAPH]
        self.clustering_graphs = frozenset(clustering_graphs)
        self._store = store
        self._input_graphs = {*self.source_graphs, *self.result_graphs}

    @classmethod
    def from_store(cls, store: ox.Store) -> Self | None:
        """Return the merger for the sources of the run that has steps, or None if the store has no such run."""
        integration_run, input_runs = read_input_runs(store)
        if integration_run is None:
            return None
        graph_by_source_name = {source.name: source.graph for source in provenance.read_sources(store)}
        source_graphs = [graph_by_source_name[name] for name in integration_run.inputs if name in graph_by_source_name]
        step_ids = integration_run.settings[provenance.STEP_RUNS_KEY]
        clustering_graphs = [
            run.graph for run in input_runs if run.id in step_ids and set(run.inputs) == set(integration_run.inputs)
        ]
        return cls(store, source_graphs, [run.graph for run in input_runs], clustering_graphs)

    def compute_input_fingerprint(self) -> ox.Quad:
        """Return the quad that the store has if its view reflects the current version of every input graph."""
        change_times = {graph.value: time.value for graph, time in get_member_graphs(self._store).items()}
        input_versions = [(graph, change_times.get(graph)) for graph in self.source_graphs + self.result_graphs]
        fingerprint = ox.Literal(provenance.compute_fingerprint(input_versions))
        return ox.Quad(MERGED_NODE, INPUT_FINGERPRINT, fingerprint, INDEX_GRAPH)

    def find_linked_terms(self, terms: set[str]) -> set[str]:
        """Return the closure of `terms` under identity links, by breadth-first search."""
        linked_terms = set(terms)
        frontier = terms
        while frontier:
            links = (link for predicate in EQUIVALENCE_PREDICATES for link in self._iter_links(predicate, frontier))
            frontier = {term for link in links for term in (link.subject, link.object)} - linked_terms
            linked_terms |= frontier
        return linked_terms

    def compute_canonical_iris(
        self, terms: set[str] | None = None, extra_links: Mapping[IdentityLink, float] = {}
    ) -> dict[str, str]:
        """Map each non-canonical term to its canonical term.

        `terms` restricts the computation, and must be closed under `find_linked_terms`. `extra_links` are links that
        are not in the store, with their confidences.
        """
        source_index = SourceIndex(self._store, self.source_graphs, scans_subjects=terms is None)
        stored_links = self._read_identity_links(terms, source_index)

        def get_confidence(link: IdentityLink) -> float:
            if link in extra_links:
                return extra_links[link]
            predicate, (subject, object_, _) = stored_links[link]
            triple = (subject[1:-1], predicate, object_[1:-1])
            return confidences.read_confidence(self._store, link.origin.removeprefix(RUN_GRAPH_NAMESPACE), triple)

        def get_priority(term: str) -> int:
            if term in INTERPRETED_TERMS:
                return -1
            return min(source_index.find_containing_sources(term), default=len(self.source_graphs))

        cannot_link_pairs = [(link.subject, link.object) for link in self._iter_links(DIFFERENT_FROM, terms)]
        cannot_link_pairs += [
            (subject, object_)
            for subject, predicate, object_ in self._rejected_triples
            if predicate in EQUIVALENCE_TERMS
        ]
        clusters = find_clusters(
            stored_links.keys() | extra_links.keys(),
            cannot_link_pairs,
            source_index.find_containing_sources,
            get_confidence,
        )
        return assign_canonical_iris((list(filter(is_iri, cluster)) for cluster in clusters), get_priority)

    def merge_triples(self, get_canonical_term: CanonicalTermGetter, subjects: Iterable[str] | None = None) -> set[str]:
        """Return the input triples with canonical terms: all, or only those of the original `subjects`."""
        triples_by_graph: dict[str, list[str]] = defaultdict(list)
        if subjects is None:
            triples_by_graph.update((graph, dump_triples(self._store, graph)) for graph in self._input_graphs)
        for subject in subjects or ():
            for quad in self.iter_input_quads(parse_node(subject), None, None):
                triples_by_graph[quad.graph_name.value].append(str(quad.triple))
        merged_triples: set[str] = set()
        for graph, triples in triples_by_graph.items():
            merged_triples.update(rewrite_triples(triples, get_canonical_term, is_inferred=graph in self.result_graphs))
        return merged_triples

    def iter_input_quads(self, subject: Any, predicate: Any, object_: Any) -> Iterator[Any]:
        """Yield the quads of the source and result graphs that match a pattern."""
        quads: Any = self._store.quads_for_pattern(subject, predicate, object_)
        return (quad for quad in quads if quad.graph_name.value in self._input_graphs)

    def list_rejected_facts(self, get_canonical_term: CanonicalTermGetter) -> set[str]:
        """Return the rejected triples other than identity links, with canonical terms."""
        return set(rewrite_triples(map(" ".join, self._rejected_triples), get_canonical_term, is_inferred=True))

    @cached_property
    def _rejected_triples(self) -> list[list[str]]:
        decisions = provenance.read_decisions(self._store)
        return [[f"<{iri}>" for iri in triple] for triple, is_accepted in decisions.items() if not is_accepted]

    def _read_identity_links(
        self, terms: set[str] | None, source_index: SourceIndex
    ) -> dict[IdentityLink, tuple[str, _StoredLink]]:
        """Return the links that may merge their terms, each with its predicate and its stored form.

        In the links of a run, a record that has changed since is replaced with a blank node. So the record leaves its
        cluster, and the records that were connected through it stay together.
        """
        placeholders = {key: f"_:{provenance.compute_fingerprint(key)}" for key in read_changed_records(self._store)}
        certain_graphs = {*self.source_graphs, ACCEPTED_GRAPH}
        links = {}
        for predicate in sorted(EQUIVALENCE_PREDICATES):
            for link in self._iter_links(predicate, terms):
                subject, object_, graph = link
                if graph not in certain_graphs:
                    is_clustered = predicate == SAME_AS and graph in self.clustering_graphs
                    left = placeholders.get((graph, subject), subject)
                    right = placeholders.get((graph, object_), object_)
                    links[IdentityLink(left, right, graph, is_clustered)] = (predicate, link)
                # A source's link to an external IRI, which no source describes, merges nothing.
                elif graph == ACCEPTED_GRAPH or all(map(source_index.is_described, (subject, object_))):
                    links[IdentityLink(subject, object_, CERTAIN_ORIGIN)] = (predicate, link)
        return links

    def _iter_links(self, predicate: str, terms: Iterable[str] | None) -> Iterator[_StoredLink]:
        """Yield the triples of `predicate` between two IRIs: all of them, or those with one of `terms` at an end."""
        predicate_node = ox.NamedNode(predicate)
        if not has_any_quad(self._store.quads_for_pattern(None, predicate_node, None)):
            return
        if terms is None:
            for graph in self._input_graphs:
                for subject, object_ in select_iri_pairs(self._store, predicate_node, graph):
                    yield _StoredLink(subject, object_, graph)
            return
        for node in map(parse_node, terms):
            for pattern in ((node, predicate_node, None), (None, predicate_node, node)):
                for subject, _, object_, graph in self.iter_input_quads(*pattern):
                    if isinstance(subject, ox.NamedNode) and isinstance(object_, ox.NamedNode):
                        yield _StoredLink(str(subject), str(object_), graph.value)


def read_input_runs(store: ox.Store) -> tuple[provenance.Run | None, list[provenance.Run]]:
    """Return the run that has steps, and all the runs on its sources, itself included; or None and no runs."""
    runs = provenance.read_runs(store)
    integration_run = next((run for run in runs if provenance.STEP_RUNS_KEY in run.settings), None)
    return integration_run, [run for run in runs if integration_run and set(run.inputs) <= set(integration_run.inputs)]


def rewrite_triples(
    triples: Iterable[str], get_canonical_term: CanonicalTermGetter, is_inferred: bool = False
) -> Iterator[str]:
    """Yield `triples` with canonical terms.

    An identity link is omitted if it is inferred or reflexive, and a subsumption if it is inferred and reflexive.
    """
    for triple in triples:
        subject, predicate, object_ = triple.split(" ", 2)
        subject = get_canonical_term(subject, subject)
        object_ = get_canonical_term(object_, object_)
        if predicate in EQUIVALENCE_TERMS and (is_inferred or subject == object_):
            continue
        if not (is_inferred and subject == object_ and predicate in _HIERARCHY_TERMS):
            yield f"{subject} {get_canonical_term(predicate, predicate)} {object_}"


def read_changed_records(store: ox.Store) -> set[tuple[str, str]]:
    """Return (run graph, term) for each record that has changed since that run linked it."""
    return {
        (get_run_graph_iri(activity[1:-1].removeprefix(ACTIVITY_NAMESPACE)), term)
        for activity, term in select_iri_pairs(store, CHANGED_RECORD, PROVENANCE_GRAPH)
    }


def read_axioms(store: ox.Store) -> set[str]:
    """Return the triples of the stored view that define its `entailment.Hierarchy`."""
    return {
        f"{subject} {predicate} {object_}"
        for predicate in AXIOM_PREDICATES
        for subject, object_ in select_iri_pairs(store, predicate, MERGED_GRAPH)
    }


def has_merged_view(store: ox.Store) -> bool:
    """Return whether the store held a merged view at its last refresh."""
    return store.contains_named_graph(MERGED_NODE)


def read_canonical_iris(store: ox.Store) -> dict[str, str]:
    """Return the current mapping from each non-canonical term to its canonical term, which is empty without a view.

    A store in memory builds its view lazily. Until it has, the mapping is computed, and the view is not built.
    """
    merger = Merger.from_store(store)
    if merger is None:
        return {}
    if merger.compute_input_fingerprint() in store:
        return dict(select_iri_pairs(store, MERGED_INTO, CANONICAL_IRIS_GRAPH))
    return merger.compute_canonical_iris()


def read_canonical_term(store: ox.Store, term: str) -> str:
    """Return the term that represents `term` in the stored view. Only IRIs are ever replaced."""
    if not is_iri(term):
        return term
    quads = store.quads_for_pattern(parse_node(term), MERGED_INTO, None, _CANONICAL_IRIS_NODE)
    return next((str(quad.object) for quad in quads), term)


def read_cluster(store: ox.Store, term: str) -> list[str]:
    """Return the members of the stored cluster of `term`: the canonical term, and then the others in sorted order."""
    canonical_term = read_canonical_term(store, term)
    quads = store.quads_for_pattern(None, MERGED_INTO, parse_node(canonical_term), _CANONICAL_IRIS_NODE)
    return [canonical_term, *sorted(str(quad.subject) for quad in quads)]
