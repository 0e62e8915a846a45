"""Keeps the stored merged view up to date, by recomputing it or by incremental view maintenance.

Terms and triples are strings in N-Triples syntax, as in `merged`.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyoxigraph as ox

from graphweld.rdf.vocabulary import CANONICAL_IRIS_GRAPH, GW, MERGED_GRAPH
from graphweld.store import merged
from graphweld.store.canonical_iris import group_by_canonical_iri
from graphweld.store.default_graph import INDEX_GRAPH
from graphweld.store.entailment import INVERSE_OF, SUBCLASS_OF, TYPE, Hierarchy, is_axiom, is_resource
from graphweld.store.merged import MERGED_INTO, MERGED_NODE, Merger
from graphweld.store.provenance import compute_fingerprint
from graphweld.store.quads import add_quads, dump_triples, parse_node, read_subject_triples, serialize_lines

logger = logging.getLogger(__name__)

# In INDEX_GRAPH: the fingerprint of what a patch cannot change. A view that an earlier version stored has none.
_DEFINITION_FINGERPRINT = ox.NamedNode(GW + "definition")


def refresh_merged_view(store: ox.Store, changed_triples: Sequence[ox.Triple] | None = None) -> None:
    """Bring the merged view up to date. If `changed_triples` is given, no other triple of an input may have changed.

    This can be interrupted and repeated: the fingerprints are removed first and written last, and a view without them
    is recomputed.
    """
    merger = Merger.from_store(store)
    stored_fingerprints = set(store.quads_for_pattern(MERGED_NODE, None, None, INDEX_GRAPH))
    if merger is None:
        _remove_quads(store, stored_fingerprints)
        for graph in (MERGED_NODE, ox.NamedNode(CANONICAL_IRIS_GRAPH)):
            if store.contains_named_graph(graph):
                store.remove_graph(graph)
        return
    definition = ox.Literal(compute_fingerprint(merger.source_graphs, sorted(merger.clustering_graphs)))
    definition_fingerprint = ox.Quad(MERGED_NODE, _DEFINITION_FINGERPRINT, definition, INDEX_GRAPH)
    fingerprints = {merger.compute_input_fingerprint(), definition_fingerprint}
    if fingerprints == stored_fingerprints:
        return
    _remove_quads(store, stored_fingerprints)
    if changed_triples is not None and definition_fingerprint in stored_fingerprints:
        _ViewPatch(store, merger, changed_triples).write_changes()
    else:
        _recompute_view(store, merger)
    store.extend(fingerprints)


def compute_view(merger: Merger, canonical_terms: Mapping[str, str]) -> set[str]:
    """Return all the triples of the merged view: the input triples with canonical terms, and what they entail."""
    triples = merger.merge_triples(canonical_terms.get)
    entailed_triples = Hierarchy(filter(is_axiom, triples)).entail_triples(triples)
    triples |= entailed_triples - merger.list_rejected_facts(canonical_terms.get)
    return triples


def _recompute_view(store: ox.Store, merger: Merger) -> None:
    logger.debug("Recomputing the merged view of %d sources", len(merger.source_graphs))
    canonical_terms = merger.compute_canonical_iris()
    store.add_graph(MERGED_NODE)
    _replace_triples(store, MERGED_GRAPH, set(dump_triples(store, MERGED_GRAPH)), compute_view(merger, canonical_terms))
    _replace_triples(
        store, CANONICAL_IRIS_GRAPH, set(dump_triples(store, CANONICAL_IRIS_GRAPH)), _format_mapping(canonical_terms)
    )


class _ViewPatch:
    """Recomputes only the clusters that are linked to `changed_triples`, and rewrites only the affected subjects.

    A premise is an input triple with canonical terms. Each entailed triple follows from one premise, and has that
    premise's subject or object as its subject.
    """

    def __init__(self, store: ox.Store, merger: Merger, changed_triples: Sequence[ox.Triple]) -> None:
        self._store = store
        self._merger = merger
        self._changed_subjects = {str(triple.subject) for triple in changed_triples}
        changed_terms = {str(term) for triple in changed_triples for term in triple if isinstance(term, ox.NamedNode)}
        self._reclustered_terms = merger.find_linked_terms(changed_terms)
        self._new_mapping = merger.compute_canonical_iris(self._reclustered_terms)
        self._new_clusters = group_by_canonical_iri(self._new_mapping)
        self._canonical_terms = {term: self._new_mapping.get(term, term) for term in self._reclustered_terms}

    def write_changes(self) -> None:
        """Rewrite the subjects whose premises have changed, and those that depend on them by an axiom."""
        rejected_facts = self._merger.list_rejected_facts(self._get_canonical_term)
        subjects = self._find_subjects_of_changed_premises() | {fact.partition(" ")[0] for fact in rejected_facts}
        logger.debug("Patching %d subjects of the merged view", len(subjects))
        old_triples = set(read_subject_triples(self._store, subjects, MERGED_GRAPH))
        premises = self._read_premises(subjects)

        old_axioms = merged.read_axioms(self._store)
        differing_triples = old_triples ^ premises
        changed_axioms = set(filter(is_axiom, differing_triples))
        old_hierarchy = Hierarchy(old_axioms)
        hierarchy = Hierarchy(old_axioms ^ changed_axioms) if changed_axioms else old_hierarchy
        dependent_subjects = self._find_subjects_under_axioms(changed_axioms, rejected_facts)
        for triple in differing_triples:
            _, predicate, object_ = triple.split(" ", 2)
            if old_hierarchy.has_inverse(predicate) or hierarchy.has_inverse(predicate):
                dependent_subjects.add(object_)
        dependent_subjects = set(filter(is_resource, dependent_subjects - subjects))
        old_triples.update(read_subject_triples(self._store, dependent_subjects, MERGED_GRAPH))
        premises |= self._read_premises(dependent_subjects)
        subjects |= dependent_subjects

        entailed_triples = hierarchy.entail_triples([*premises, *self._iter_inverse_premises(subjects, hierarchy)])
        new_triples = premises | {
            triple for triple in entailed_triples - rejected_facts if triple.partition(" ")[0] in subjects
        }
        _replace_triples(self._store, MERGED_GRAPH, old_triples, new_triples)
        old_mapping = set(read_subject_triples(self._store, self._reclustered_terms, CANONICAL_IRIS_GRAPH))
        _replace_triples(self._store, CANONICAL_IRIS_GRAPH, old_mapping, _format_mapping(self._new_mapping))

    def _get_canonical_term(self, term: str, _default: str = "") -> str:
        """Return the term that represents `term` after the change."""
        if term not in self._canonical_terms:
            self._canonical_terms[term] = merged.read_canonical_term(self._store, term)
        return self._canonical_terms[term]

    def _iter_members(self, view_terms: Iterable[str]) -> Iterator[str]:
        """Yield the terms that one of `view_terms` represents after the change."""
        for term in view_terms:
            if self._get_canonical_term(term) != term:
                continue
            if term in self._reclustered_terms:
                yield from self._new_clusters.get(term, [term])
            else:
                yield from merged.read_cluster(self._store, term)

    def _read_premises(self, view_subjects: Iterable[str]) -> set[str]:
        return self._merger.merge_triples(self._get_canonical_term, self._iter_members(view_subjects))

    def _iter_inverse_premises(self, view_objects: Iterable[str], hierarchy: Hierarchy) -> Iterator[str]:
        """Yield the premises that have one of `view_objects` as their object, and whose predicate has an inverse."""
        for member in self._iter_members(view_objects):
            for quad in self._merger.iter_input_quads(None, None, parse_node(member)):
                if hierarchy.has_inverse(self._get_canonical_term(str(quad.predicate))):
                    is_inferred = quad.graph_name.value in self._merger.result_graphs
                    yield from merged.rewrite_triples([str(quad.triple)], self._get_canonical_term, is_inferred)

    def _find_subjects_of_changed_premises(self) -> set[str]:
        """Return the canonical terms, before and after the change, of the subjects of changed or renamed triples."""
        subjects = set(self._changed_subjects)
        for term in self._reclustered_terms:
            if self._get_canonical_term(term) != merged.read_canonical_term(self._store, term):
                node = parse_node(term)
                subjects.add(term)
                for pattern in ((None, node, None), (None, None, node)):
                    subjects.update(str(quad.subject) for quad in self._merger.iter_input_quads(*pattern))
        old_subjects = {merged.read_canonical_term(self._store, subject) for subject in subjects}
        return old_subjects | set(map(self._get_canonical_term, subjects))

    def _find_subjects_under_axioms(self, axioms: Iterable[str], rejected_facts: set[str]) -> set[str]:
        """Return the terms of the stored view's triples to which `axioms` apply. They may include literals."""
        classes = set()
        properties: set[str] = set()
        for axiom in axioms:
            subject, predicate, object_ = axiom.split(" ")
            if predicate == SUBCLASS_OF:
                classes.add(subject)
            else:
                properties.update((subject, object_) if predicate == INVERSE_OF else (subject,))
        terms: set[str] = set()
        for node in map(parse_node, classes):
            quads = self._store.quads_for_pattern(None, parse_node(TYPE), node, MERGED_NODE)
            terms.update(str(quad.subject) for quad in quads)
        for node in map(parse_node, properties):
            for quad in self._store.quads_for_pattern(None, node, None, MERGED_NODE):
                terms.update(str(term) for term in (quad.subject, quad.object) if not isinstance(term, ox.Triple))
        if properties:  # a rejected fact is not in the view, but may be a step towards other entailed triples
            terms.update(fact.rpartition(" ")[2] for fact in rejected_facts)
        return terms


def _format_mapping(canonical_terms: Mapping[str, str]) -> set[str]:
    """Return the triples of CANONICAL_IRIS_GRAPH for `canonical_terms`."""
    return {f"{term} {MERGED_INTO} {canonical_term}" for term, canonical_term in canonical_terms.items()}


def _replace_triples(store: ox.Store, graph: str, old_triples: set[str], new_triples: set[str]) -> None:
    """Replace `old_triples` of `graph` with `new_triples`, writing only the difference."""
    _remove_quads(store, _parse_triples(old_triples - new_triples, graph))
    added_triples = new_triples - old_triples
    add_quads(store, _parse_triples(added_triples, graph), len(added_triples))


def _remove_quads(store: ox.Store, quads: Iterable[ox.Quad]) -> None:
    for quad in quads:
        store.remove(quad)


def _parse_triples(triples: Iterable[str], graph: str) -> Iterator[ox.Quad]:
    return ox.parse(serialize_lines(triples, graph), ox.RdfFormat.N_QUADS, lenient=True)
