"""Samples the training examples of a relation classifier from the graph's own triples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphweld.completion.models.triple_index import Triples
from graphweld.ml import sparse
from graphweld.relation_prediction.models.typed_graph import EntityPairs, TypedGraph


@dataclass(frozen=True)
class SamplingHyperparameters:
    max_examples_per_relation: int = 4000  # trades accuracy on frequent relations against training time
    max_positive_examples: int = 24_000  # over all relations, which bounds the time where there are many
    # The proportion of examples in which one entity is replaced by the unknown entity, so that the classifier learns
    # to predict from the other entity alone.
    entity_dropout: float = 0.03


class LabeledPairs(NamedTuple):
    """Entity pairs with class labels: indices into the learned relations, or their count for "none of these"."""

    pairs: EntityPairs
    labels: np.ndarray

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, index: np.ndarray | slice) -> "LabeledPairs":
        return LabeledPairs(self.pairs.take(index), self.labels[index])


def sample_examples(
    graph: TypedGraph, relation_ids: np.ndarray, rng: np.random.Generator, hyperparameters: SamplingHyperparameters
) -> LabeledPairs:
    """Sample positive examples of each of `relation_ids`, which must all have triples, and then negative examples."""
    edges = graph.index.edges
    none_label = len(relation_ids)
    max_per_relation = min(
        hyperparameters.max_examples_per_relation, hyperparameters.max_positive_examples // len(relation_ids)
    )
    label_by_relation = np.full(graph.relation_count, none_label)
    label_by_relation[relation_ids] = np.arange(len(relation_ids))

    edge_indices = rng.permutation(np.flatnonzero(edges.relation % 2 == 0))
    edge_indices = edge_indices[np.argsort(label_by_relation[edges.relation[edge_indices] // 2], kind="stable")]
    edge_labels = label_by_relation[edges.relation[edge_indices] // 2]
    ranks_within_label = np.arange(len(edge_labels)) - np.searchsorted(edge_labels, edge_labels)
    positive_mask = (ranks_within_label < max_per_relation) & (edge_labels < none_label)
    positives = edges.take(edge_indices[positive_mask])
    remaining_triples = edges.take(edge_indices[edge_labels == none_label])

    sample_size = min(positives.size, max(max_per_relation, positives.size // 4)) // 2 + 1
    corrupted_pairs = _sample_corrupted_pairs(graph, positives, sample_size, rng)
    other_relation_pairs = _select_other_relation_pairs(
        graph, relation_ids, positives, remaining_triples, sample_size // 3
    )
    pairs = EntityPairs.from_arrays(positives.head, positives.tail).concatenate(corrupted_pairs, other_relation_pairs)

    dropout_draws = rng.random(pairs.size)
    pairs.head[dropout_draws < hyperparameters.entity_dropout / 2] = graph.unknown_entity_id
    pairs.tail[dropout_draws > 1 - hyperparameters.entity_dropout / 2] = graph.unknown_entity_id
    labels = np.append(edge_labels[positive_mask], np.full(pairs.size - positives.size, none_label))
    return LabeledPairs(pairs, labels)


def _sample_corrupted_pairs(
    graph: TypedGraph, positives: Triples, sample_size: int, rng: np.random.Generator
) -> EntityPairs:
    """Pair heads of `positives` with `sample_size` tails of other positives, and with half as many random entities.

    Pairs that an edge connects are dropped.
    """
    head_donors = positives.take(rng.integers(positives.size, size=sample_size))
    tail_donors = positives.take(rng.integers(positives.size, size=sample_size))
    # Each entity's original triple stays masked, as in a positive example. Otherwise it would leak the label.
    swapped_pairs = EntityPairs(head_donors.head, tail_donors.tail, head_donors.tail, tail_donors.head)
    random_pairs = EntityPairs.from_arrays(head_donors.head, rng.choice(graph.index.edges.tail, sample_size))
    pairs = swapped_pairs.concatenate(random_pairs.take(slice(sample_size // 2)))
    return pairs.take(sparse.sum_rows(graph.find_connecting_relations(pairs)) == 0)


def _select_other_relation_pairs(
    graph: TypedGraph, relation_ids: np.ndarray, positives: Triples, remaining_triples: Triples, max_per_group: int
) -> EntityPairs:
    """Select pairs that only relations outside `relation_ids` connect.

    One group shares a head or a tail with `positives`, and a second group does not.
    """
    overlap_mask = np.isin(remaining_triples.head, positives.head) | np.isin(remaining_triples.tail, positives.tail)
    indices = np.concatenate([np.flatnonzero(mask)[:max_per_group] for mask in (overlap_mask, ~overlap_mask)])
    pairs = EntityPairs.from_arrays(remaining_triples.head[indices], remaining_triples.tail[indices])
    return pairs.take(sparse.sum_rows(graph.find_connecting_relations(pairs)[:, 2 * relation_ids]) == 0)
