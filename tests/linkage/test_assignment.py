"""Belief propagation against the enumeration of all sets of links."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld.linkage.models.assignment import compute_link_marginals
from graphweld.linkage.models.messages import LinkPrior, compute_row_messages
from graphweld.linkage.models.pairs import Pairs

random_generators = st.integers(0, 10**6).map(np.random.default_rng)


def generate_tree_pairs(rng):
    return Pairs.from_arrays([0, 0, 1, 1, 2], [0, 1, 1, 2, 1], rng.normal(0, 3, 5))


def enumerate_marginals(pairs, left_prior, right_prior):
    total_weight = 0
    pair_weights = np.zeros(pairs.size)
    for link_mask in map(np.array, itertools.product([False, True], repeat=pairs.size)):
        links = pairs.take(link_mask)
        weight = np.exp(links.weight.sum())
        for entity_ids, prior in ((links.left, left_prior), (links.right, right_prior)):
            linked_count = len(set(entity_ids))
            weight *= prior.first_link_odds**linked_count * prior.extra_link_odds ** (links.size - linked_count)
        total_weight += weight
        pair_weights += weight * link_mask
    return pair_weights / total_weight


@given(random_generators)
def test_one_to_one_marginals_are_exact_on_a_tree(rng):
    pairs = generate_tree_pairs(rng)
    expected = enumerate_marginals(pairs, LinkPrior(1, 0), LinkPrior(1, 0))
    assert compute_link_marginals(pairs, LinkPrior(), LinkPrior()).probability == pytest.approx(expected)


@given(random_generators)
def test_many_to_many_marginals_are_exact_on_a_tree(rng):
    pairs = generate_tree_pairs(rng)
    priors = [LinkPrior(rng.uniform(0.5, 5), rng.uniform(0, 1)) for _ in range(2)]
    assert compute_link_marginals(pairs, *priors).probability == pytest.approx(enumerate_marginals(pairs, *priors))


@given(random_generators, st.sampled_from([0, 0.1, 1]))
def test_row_messages_give_the_exact_marginals_of_one_entity(rng, extra_link_odds):
    pairs = Pairs.from_arrays([0] * 4, range(4), rng.normal(0, 3, 4))
    prior = LinkPrior(rng.uniform(0.5, 5), extra_link_odds)
    odds = np.exp(pairs.weight.astype(float))[None]
    marginal_odds = (odds * compute_row_messages(odds, prior))[0]
    expected = enumerate_marginals(pairs, prior, LinkPrior())
    assert marginal_odds / (1 + marginal_odds) == pytest.approx(expected, rel=1e-5)


def test_marginals_of_no_pairs_are_empty():
    assert compute_link_marginals(Pairs.from_arrays(), LinkPrior(), LinkPrior()).probability.shape == (0,)
