"""Negative examples for the triple classifiers."""

import numpy as np

from graphweld.completion.models.triple_index import TripleIndex, Triples


def corrupt_triples(triples: Triples, graph: TripleIndex, rng: np.random.Generator) -> Triples:
    """Replace the head or the tail of each triple, and set its confidence to 0.

    Half of the replacements come from a random edge of the same relation, and the others are uniform. The result is
    oriented forward, is in another order, and may include true triples.
    """
    head_mask = rng.random(triples.size) < 0.5
    triples = triples.take(~head_mask).concatenate(triples.take(head_mask).invert())
    edge_order = np.argsort(graph.edges.relation, kind="stable")
    sorted_relations = graph.edges.relation[edge_order]
    starts = np.searchsorted(sorted_relations, triples.relation)
    stops = np.searchsorted(sorted_relations, triples.relation + 1)
    positions = (starts + rng.random(triples.size) * (stops - starts)).astype(int).clip(max=len(edge_order) - 1)
    same_relation_tails = graph.edges.tail[edge_order[positions]]
    same_relation_mask = rng.random(triples.size) < 0.5
    tails = np.where(same_relation_mask, same_relation_tails, rng.integers(graph.entity_count, size=triples.size))
    return Triples.from_arrays(triples.head, triples.relation, tails, 0).orient_forward()
