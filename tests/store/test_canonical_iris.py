"""The clusters of the merged view, where links contradict each other or a decision."""

import random
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld.statements import find_connected_components
from graphweld.store.canonical_iris import CERTAIN_ORIGIN, IdentityLink, assign_canonical_iris, find_clusters

CLUSTERING_ORIGIN = "*"


def get_source_indices(term):
    return ["abc".index(term[0])]


def create_link(left, right, origin):
    return IdentityLink(left, right, CERTAIN_ORIGIN if origin == "-" else origin, origin == CLUSTERING_ORIGIN)


def list_clusters(links, cannot_link_pairs=()):
    """Return the clusters of several terms. The confidences of `links` descend."""
    confidences = {link: -index for index, link in enumerate(links)}
    clusters = find_clusters(links, cannot_link_pairs, get_source_indices, confidences.get)
    return sorted(" ".join(sorted(cluster)) for cluster in clusters if len(cluster) > 1)


@pytest.mark.parametrize(
    ("link_specification", "cannot_link", "expected"),
    [
        ("a1 b1 x, a2 b1 x", [], ["a1 a2 b1"]),  # one run has found duplicates
        ("a1 b1 x, b1 a2 x, a2 b2 x, b2 a3 x, a3 c1 y", [], ["a1 a2 a3 b1 b2 c1"]),
        ("a1 b1 x, b1 c1 y, a2 c1 z", [], ["a1 b1 c1"]),
        ("a1 b1 x, b1 c1 y, a1 c1 z", [("a1", "c1")], ["a1 b1"]),
        ("a1 b1 x, a1 b2 -", [], ["a1 b2"]),
        ("a1 b1 -, b1 c1 -, c1 a2 -", [], ["a1 a2 b1 c1"]),
        ("a1 b1 *, a1 c1 *, a2 b2 *, a1 b2 -", [], ["a1 b2 c1"]),  # a correction, where no source has duplicates
        ("a1 b1 *, a2 b2 *, a1 a2 -", [], ["a1 a2 b1 b2"]),
        ("a1 b1 *, a1 a3 *, a2 b2 *, a1 b2 -", [], ["a1 a2 a3 b1 b2"]),
        ("a1 b2 x, a1 b1 *, a2 b2 *", [], ["a1 b1", "a2 b2"]),
        ("a1 a2 *, a1 b1 *, a1 b2 *, a1 c1 *", [("a2", "b2")], ["a1 a2 b1 c1"]),
        ("a1 a2 *, a1 b1 *, a2 b1 *, a1 c1 *", [("a1", "b1")], ["a1 a2 c1"]),
    ],
)
def test_clusters_are_consistent(link_specification, cannot_link, expected):
    """Each link is two entities and a run, or - for a certain one. The first letter of an entity is its source."""
    links = [create_link(*link.split()) for link in link_specification.split(", ")]
    assert list_clusters(links, cannot_link) == expected


def test_earliest_source_provides_the_canonical_iri():
    actual = assign_canonical_iris([["c1", "b2", "b1"], ["a1"]], lambda term: get_source_indices(term)[0])
    assert actual == {"b2": "b1", "c1": "b1"}


TERMS = st.sampled_from([f"{source}{index}" for source in "abc" for index in range(3)])
LINKS = st.lists(st.builds(create_link, TERMS, TERMS, st.sampled_from("xy-*")), unique=True, max_size=10)


def cluster_pairwise(links, cannot_link_pairs):
    """The rule of `find_clusters`, which tests every pair of members."""
    duplicate_pairs = {
        frozenset(pair)
        for origin in {link.origin for link in links}
        for component in find_connected_components(link[:2] for link in links if link.origin == origin)
        for pair in combinations(component, 2)
    }
    has_duplicates = {
        term: any(pair <= set(component) and len({member[0] for member in pair}) == 1 for pair in duplicate_pairs)
        for component in find_connected_components(link[:2] for link in links)
        for term in component
    }
    clusters = {term: {term} for link in links for term in link[:2]}
    for link in sorted(links, key=lambda link: (link.precedence, link if link.origin == CERTAIN_ORIGIN else ("~",))):
        pairs = [(left, right) for left in clusters[link.left] for right in clusters[link.right] if left != right]
        if any({left, right} in map(set, cannot_link_pairs) for left, right in pairs):
            continue
        is_exclusive = link.precedence == 2 or (link.precedence == 1 and not has_duplicates[link.left])
        if is_exclusive and any(x[0] == y[0] and frozenset((x, y)) not in duplicate_pairs for x, y in pairs):
            continue
        members = clusters[link.left] | clusters[link.right]
        clusters |= dict.fromkeys(members, members)
    return sorted({" ".join(sorted(cluster)) for cluster in clusters.values() if len(cluster) > 1})


@given(LINKS, st.lists(st.tuples(TERMS, TERMS), max_size=3))
def test_clusters_equal_those_of_pairwise_tests(links, cannot_link_pairs):
    assert list_clusters(links, cannot_link_pairs) == cluster_pairwise(links, cannot_link_pairs)


@pytest.mark.parametrize("origin", ["x", CLUSTERING_ORIGIN])
def test_rejection_removes_one_member_of_a_large_cluster(origin):
    """A test of every pair of members would not finish."""
    members = [f"{'abc'[index % 3]}{index}" for index in range(1, 30_000)]
    random.Random(0).shuffle(members)
    links = [create_link("a0", member, origin) for member in members]
    assert list_clusters(links, [(members[5], members[9])]) == [" ".join(sorted({"a0", *members} - {members[9]}))]
