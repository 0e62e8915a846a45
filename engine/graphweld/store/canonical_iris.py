"""Clusters pairwise identity links under cannot-link constraints, and chooses a canonical IRI for each cluster."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from graphweld.statements import find_connected_components

CERTAIN_ORIGIN = ""  # the `IdentityLink.origin` of a link that a source states or a person has accepted


class IdentityLink(NamedTuple):
    """A claim that the terms `left` and `right` denote the same entity."""

    left: str
    right: str
    origin: str  # identifies the run that inferred the link, or is CERTAIN_ORIGIN
    is_clustered: bool = False  # whether its run clusters all records, with no assumption of one-to-one links

    @property
    def precedence(self) -> int:
        """0 for a certain link, 1 for a clustered one, and 2 for any other."""
        return 0 if self.origin == CERTAIN_ORIGIN else 1 if self.is_clustered else 2


def find_clusters(
    links: Iterable[IdentityLink],
    cannot_link_pairs: Iterable[tuple[str, str]],
    get_source_indices: Callable[[str], Sequence[int]],
    get_confidence: Callable[[IdentityLink], float],
) -> list[list[str]]:
    """Partition the terms of `links` by Kruskal's algorithm with constraints, in O(n log n) for n links.

    Links are applied by precedence, and then by descending confidence. A link is skipped if it would join a
    cannot-link pair. An inferred link is also skipped if it would join two terms of one source that the links of no
    single origin connect, so that a certain link displaces its competitors. That does not apply to a clustered link if
    its connected component has known duplicates, which show that competing links can both be true.

    `get_source_indices` returns the sources that contain a term. `get_confidence` is called only for the links of a
    connected component with a conflict.

    >>> confidences = {
    ...     IdentityLink("a1", "b", "ab"): 0.9, IdentityLink("b", "c", "bc"): 0.8, IdentityLink("a2", "c", "ac"): 0.6
    ... }
    >>> sorted(map(sorted, find_clusters(confidences, [], lambda term: ["abc".index(term[0])], confidences.get)))
    [['a1', 'b', 'c'], ['a2']]
    """
    links_by_left_term: dict[str, list[IdentityLink]] = defaultdict(list)
    for link in links:
        links_by_left_term[link.left].append(link)
    excluded_terms: dict[str, set[str]] = defaultdict(set)
    for left, right in cannot_link_pairs:
        if left != right:
            excluded_terms[left].add(right)
            excluded_terms[right].add(left)

    def get_link_rank(link: IdentityLink) -> tuple[int, float, IdentityLink]:
        return link.precedence, -math.inf if link.origin == CERTAIN_ORIGIN else -get_confidence(link), link

    clusters = []
    pairs = ((link.left, link.right) for term_links in links_by_left_term.values() for link in term_links)
    for component in find_connected_components(pairs):
        component_links = [link for term in component for link in links_by_left_term.get(term, ())]
        if len({link.origin for link in component_links}) == 1 and excluded_terms.keys().isdisjoint(component):
            clusters.append(component)
            continue
        component_links.sort(key=lambda link: link.precedence)
        component_clusters = _cluster_greedily(component_links, excluded_terms, get_source_indices)
        if len(component_clusters) > 1:  # a link was skipped, so the order matters
            component_links.sort(key=get_link_rank)
            component_clusters = _cluster_greedily(component_links, excluded_terms, get_source_indices)
        clusters += component_clusters
    return clusters


def assign_canonical_iris(clusters: Iterable[Collection[str]], get_priority: Callable[[str], float]) -> dict[str, str]:
    """Map each non-canonical term to the member of its cluster with the lowest priority value, or else the least one.

    >>> assign_canonical_iris([["a", "b", "c"], ["d"]], lambda term: term == "a")
    {'a': 'b', 'c': 'b'}
    """
    canonical_terms: dict[str, str] = {}
    for cluster in clusters:
        members = sorted(cluster)
        if len(members) > 1:
            canonical_term = min(members, key=get_priority)
            canonical_terms.update(dict.fromkeys(members, canonical_term))
            del canonical_terms[canonical_term]
    return canonical_terms


def group_by_canonical_iri(canonical_terms: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the members of each cluster by its canonical term, which is the first member.

    >>> group_by_canonical_iri({"b": "a", "c": "a"})
    {'a': ['a', 'b', 'c']}
    """
    clusters: dict[str, list[str]] = {}
    for term, canonical_term in canonical_terms.items():
        clusters.setdefault(canonical_term, [canonical_term]).append(term)
    return clusters


# The connected components that contain a term, one per origin. Terms that share one are known duplicates.
_Signature = frozenset[tuple[str, int]]


@dataclass(eq=False)
class _Cluster:
    """A set of terms, with the summary of its constraints that makes a test independent of its size."""

    members: set[str]
    excluded_terms: set[str]
    signatures_by_source: dict[int, set[_Signature]]

    def has_cannot_link(self, other: "_Cluster") -> bool:
        return not self.excluded_terms.isdisjoint(other.members)

    def has_source_conflict(self, other: "_Cluster") -> bool:
        """Return whether a member of each cluster is from one source, and the two are not known duplicates."""
        return any(
            signature.isdisjoint(other_signature)
            for source_index, signatures in other.signatures_by_source.items()
            for signature, other_signature in product(self.signatures_by_source.get(source_index, ()), signatures)
        )

    def absorb_cluster(self, other: "_Cluster") -> None:
        self.members |= other.members
        self.excluded_terms |= other.excluded_terms
        for source_index, signatures in other.signatures_by_source.items():
            self.signatures_by_source.setdefault(source_index, set()).update(signatures)


def _compute_signatures(links: Iterable[IdentityLink]) -> dict[str, _Signature]:
    pairs_by_origin = defaultdict(list)
    for link in links:
        pairs_by_origin[link.origin].append((link.left, link.right))
    components_by_term = defaultdict(list)
    for origin, pairs in pairs_by_origin.items():
        for component_index, component in enumerate(find_connected_components(pairs)):
            for term in component:
                components_by_term[term].append((origin, component_index))
    return {term: frozenset(components) for term, components in components_by_term.items()}


def _cluster_greedily(
    links: Sequence[IdentityLink],
    excluded_terms: Mapping[str, set[str]],
    get_source_indices: Callable[[str], Sequence[int]],
) -> list[list[str]]:
    """Merge clusters along `links`, in their order, with union by size."""
    signatures = _compute_signatures(links)
    source_counts = Counter(
        (component, index)
        for term, signature in signatures.items()
        for component, index in product(signature, get_source_indices(term))
    )
    has_duplicates = max(source_counts.values(), default=0) > 1
    cluster_by_term = {
        term: _Cluster(
            {term}, set(excluded_terms.get(term, ())), {index: {signature} for index in get_source_indices(term)}
        )
        for term, signature in signatures.items()
    }
    for link in links:
        larger = cluster_by_term[link.left]
        smaller = cluster_by_term[link.right]
        if len(larger.members) < len(smaller.members):
            larger, smaller = smaller, larger
        if larger is smaller or larger.has_cannot_link(smaller):
            continue
        may_join_duplicates = link.origin == CERTAIN_ORIGIN or (link.is_clustered and has_duplicates)
        if may_join_duplicates or not larger.has_source_conflict(smaller):
            larger.absorb_cluster(smaller)
            cluster_by_term.update(dict.fromkeys(smaller.members, larger))
    return [list(cluster.members) for cluster in dict.fromkeys(cluster_by_term.values())]
