"""The profile of an entity pair: sparse features, each of which is a small graph pattern.

The two entities are called anchors. No feature depends on an edge between them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from graphweld.completion.models import random_walks
from graphweld.completion.models.triple_index import Triples
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.relation_prediction.models.typed_graph import (
    OBJECT_SIDE,
    SUBJECT_SIDE,
    EntityPairs,
    LiteralFeatures,
    TypedGraph,
)
from graphweld.runtime.parallel import run_in_threads

BIN_COUNT = 8  # quantile bins of a number; part of the encoding of feature keys
PATH_BATCH_SIZE = 1000  # pairs; bounds the buffer of the path search
SAMPLING_PHASE_COUNT = 1000  # distinct offsets at which a systematic sample may start


@dataclass(frozen=True)
class ProfileFeatureHyperparameters:
    max_neighbours_per_relation: int = 6  # of an anchor; bounds the number of features of a hub
    max_expanded_neighbours: int = 8  # of an anchor, whose own relations give the two-hop features
    max_path_length: int = 3  # between the anchors; the number of paths is exponential in it
    min_expected_relation_frequency: float = 0.1  # lacking a relation is informative only if many examples have it
    joint_feature_scale: float = 2.0  # features of both anchors are rarer and more informative than those of one
    max_features_per_block: int = 20_000  # of one kind and side; bounds the size of the networks


class FeatureKind(IntEnum):
    """What a feature tests. The comments give its key, for R directed relations and P literal properties."""

    HAS_RELATION = 0  # directed relation
    RELATION_COUNT = 1  # directed relation
    LACKS_RELATION = 2  # directed relation
    CLASS = 3  # entity id of the class
    NEIGHBOUR = 4  # entity id * R + directed relation
    TWO_HOP = 5  # first directed relation * R + second directed relation
    CONNECTING_PATH = 6  # the code from `random_walks.find_connecting_paths`
    HAS_PROPERTY = 7  # property
    TOKEN = 8  # token * P + property
    SHARED_TOKEN = 9  # subject's property * P + object's property
    NUMBER_BIN = 10  # property * BIN_COUNT + bin
    DIFFERENCE_BIN = 11  # (subject's property * P + object's property) * BIN_COUNT + bin


# An entity may have many features of these kinds. They are normalized, so that together they weigh as much as one.
_NORMALIZED_KINDS = {FeatureKind.CLASS, FeatureKind.NEIGHBOUR, FeatureKind.TWO_HOP, FeatureKind.TOKEN}
_JOINT_KINDS = {FeatureKind.CONNECTING_PATH, FeatureKind.SHARED_TOKEN, FeatureKind.DIFFERENCE_BIN}


class ProfileFeature(NamedTuple):
    kind: int  # a FeatureKind
    side: int  # SUBJECT_SIDE or OBJECT_SIDE; the former for a feature of both anchors
    key: int


class PairProfiles(NamedTuple):
    matrix: Matrix  # (pair_count, feature_count)
    feature_keys: np.ndarray  # (feature_count, 3): the fields of each column's `ProfileFeature`


class _FeatureEntries(NamedTuple):
    """The occurrences of the features of one kind, in coordinate format."""

    kind: FeatureKind
    pair_indices: np.ndarray
    keys: np.ndarray
    counts: np.ndarray | int = 1


def compute_profiles(
    graph: TypedGraph,
    literals: LiteralFeatures,
    pairs: EntityPairs,
    example_count: int,
    hyperparameters: ProfileFeatureHyperparameters,
) -> PairProfiles:
    """Compute the features of `pairs`, of which the first `example_count` are the training examples.

    Only features that occur in at least two examples get a column.
    """

    def build_blocks(side: int, entries_by_kind: Iterable[_FeatureEntries]) -> list[PairProfiles]:
        return [_build_block(entries, side, pairs.size, example_count, hyperparameters) for entries in entries_by_kind]

    # The generators are lazy, so each is evaluated in its own thread.
    joint_entries = chain(
        _iter_path_features(graph, pairs, hyperparameters.max_path_length),
        _iter_joint_literal_features(literals, pairs, example_count),
    )
    jobs = [partial(build_blocks, SUBJECT_SIDE, joint_entries)]
    for side, anchors in (
        (SUBJECT_SIDE, EntityPairs.from_arrays(pairs.head, pairs.head_masked_neighbour)),
        (OBJECT_SIDE, EntityPairs.from_arrays(pairs.tail, pairs.tail_masked_neighbour)),
    ):
        anchor_entries = _iter_anchor_features(graph, literals, anchors, example_count, hyperparameters)
        jobs.append(partial(build_blocks, side, anchor_entries))
    blocks = list(chain.from_iterable(run_in_threads(jobs)))
    return PairProfiles(
        sp.hstack([block.matrix for block in blocks], format="csr"),
        np.concatenate([block.feature_keys for block in blocks]),
    )


def _build_block(
    entries: _FeatureEntries,
    side: int,
    pair_count: int,
    example_count: int,
    hyperparameters: ProfileFeatureHyperparameters,
) -> PairProfiles:
    """Select the most frequent features of one kind and side, and scale their counts."""
    distinct_keys, column_indices = np.unique(entries.keys, return_inverse=True)
    matrix = sparse.build_matrix(entries.pair_indices, column_indices, entries.counts, (pair_count, len(distinct_keys)))
    frequencies = sparse.count_per_column(matrix[:example_count])
    feature_count = min(hyperparameters.max_features_per_block, int(np.count_nonzero(frequencies > 1)))
    selected_columns = np.sort(np.argsort(-frequencies, kind="stable")[:feature_count])
    matrix = matrix[:, selected_columns]
    if entries.kind == FeatureKind.RELATION_COUNT:
        matrix.data = np.log(matrix.data) / 2
    else:
        matrix.data = np.log2(1 + matrix.data)
    if entries.kind in _NORMALIZED_KINDS:
        matrix = sparse.normalize_rows(matrix, 1)
    elif entries.kind in _JOINT_KINDS:
        matrix = matrix * hyperparameters.joint_feature_scale
    fields = [np.full(feature_count, entries.kind), np.full(feature_count, side), distinct_keys[selected_columns]]
    return PairProfiles(matrix, np.stack(fields, axis=1))


def _iter_anchor_features(
    graph: TypedGraph,
    literals: LiteralFeatures,
    anchors: EntityPairs,
    example_count: int,
    hyperparameters: ProfileFeatureHyperparameters,
) -> Iterator[_FeatureEntries]:
    """Yield the features of `anchors.head`, without its edges to `anchors.tail`."""
    degrees = graph.index.tail_counts[anchors.head] - graph.find_connecting_relations(anchors)
    pair_indices = sparse.get_row_indices(degrees)
    yield _FeatureEntries(FeatureKind.HAS_RELATION, pair_indices, degrees.indices)
    is_repeated = degrees.data > 1
    yield _FeatureEntries(
        FeatureKind.RELATION_COUNT, pair_indices[is_repeated], degrees.indices[is_repeated], degrees.data[is_repeated]
    )
    min_frequency = hyperparameters.min_expected_relation_frequency * example_count
    expected_relations = np.flatnonzero(sparse.count_per_column(degrees[:example_count]) >= min_frequency)
    pair_indices, missing_indices = np.nonzero(degrees[:, expected_relations].toarray() == 0)
    yield _FeatureEntries(FeatureKind.LACKS_RELATION, pair_indices, expected_relations[missing_indices])

    for kind, incidence in (
        (FeatureKind.CLASS, graph.types),
        (FeatureKind.HAS_PROPERTY, literals.properties),
        (FeatureKind.TOKEN, literals.tokens),
    ):
        pair_indices, entry_indices = sparse.find_row_entries(incidence, anchors.head)
        yield _FeatureEntries(kind, pair_indices, incidence.indices[entry_indices])
    for column_index, property_id in enumerate(literals.numeric_property_ids):
        pair_indices, bins = _assign_quantile_bins(literals.numbers[anchors.head, column_index], example_count)
        yield _FeatureEntries(FeatureKind.NUMBER_BIN, pair_indices, property_id * BIN_COUNT + bins)

    yield from _iter_neighbour_features(graph, anchors, degrees, hyperparameters)


def _iter_neighbour_features(
    graph: TypedGraph, anchors: EntityPairs, degrees: Matrix, hyperparameters: ProfileFeatureHyperparameters
) -> Iterator[_FeatureEntries]:
    """Yield a sample of the neighbours of `anchors.head`, and the relations of a sample of those.

    `degrees` (pair_count, directed_relation_count) counts the unmasked edges. A sample must not leak the masked edges,
    so it is drawn as if they were absent, and starts at an offset that differs from pair to pair.
    """
    index = graph.index
    phases = anchors.assign_folds(SAMPLING_PHASE_COUNT) / SAMPLING_PHASE_COUNT
    # A group is the contiguous range of edges with one anchor and one directed relation.
    pair_by_group = sparse.get_row_indices(degrees)
    groups = Triples.from_arrays(anchors.head[pair_by_group], degrees.indices)
    first_edges = index.find_edge_indices(groups._replace(tail=np.zeros_like(groups.tail)))
    masked_edges = index.find_edge_indices(groups._replace(tail=anchors.tail[pair_by_group]))
    has_masked_edge = degrees.data < index.count_tails(groups)
    group_indices, edge_indices = _sample_ranges(
        first_edges, degrees.data.astype(np.int64), hyperparameters.max_neighbours_per_relation, phases[pair_by_group]
    )
    follows_masked_edge = has_masked_edge[group_indices] & (edge_indices >= masked_edges[group_indices])
    edges = index.edges.take(edge_indices + follows_masked_edge)
    pair_indices = pair_by_group[group_indices]
    neighbour_keys = edges.tail.astype(np.int64) * index.directed_relation_count + edges.relation
    yield _FeatureEntries(FeatureKind.NEIGHBOUR, pair_indices, neighbour_keys)

    pair_offsets = np.searchsorted(pair_indices, np.arange(anchors.size + 1))
    pair_indices, edge_indices = _sample_ranges(
        pair_offsets[:-1], np.diff(pair_offsets), hyperparameters.max_expanded_neighbours, phases
    )
    sample_indices, entry_indices = sparse.find_row_entries(index.tail_counts, edges.tail[edge_indices])
    first_relations = edges.relation[edge_indices][sample_indices].astype(np.int64)
    second_relations = index.tail_counts.indices[entry_indices]
    # The inverse of the first hop does not count as a second hop.
    has_second_hop = index.tail_counts.data[entry_indices] > (second_relations == first_relations ^ 1)
    two_hop_keys = first_relations * index.directed_relation_count + second_relations
    yield _FeatureEntries(
        FeatureKind.TWO_HOP, pair_indices[sample_indices[has_second_hop]], two_hop_keys[has_second_hop]
    )


def _iter_path_features(graph: TypedGraph, pairs: EntityPairs, max_length: int) -> Iterator[_FeatureEntries]:
    """Yield the relation paths from each head to its tail, with their counts."""
    masked_triples = np.stack([pairs.head, np.full_like(pairs.head, random_walks.ALL_RELATIONS), pairs.tail], axis=1)
    code_base = graph.index.directed_relation_count + 1
    batches = []
    for start in range(0, pairs.size, PATH_BATCH_SIZE):
        paths = random_walks.find_connecting_paths(
            graph.index.csr_arrays, masked_triples[start : start + PATH_BATCH_SIZE], code_base, max_length
        )
        batches.append(paths + np.array([start, 0, 0]))
    pair_indices, path_codes, path_counts = np.concatenate(batches).T
    yield _FeatureEntries(FeatureKind.CONNECTING_PATH, pair_indices, path_codes, path_counts)


def _iter_joint_literal_features(
    literals: LiteralFeatures, pairs: EntityPairs, example_count: int
) -> Iterator[_FeatureEntries]:
    """Yield the tokens that both anchors have, and the differences between their numbers or dates."""
    yield _find_shared_tokens(literals, pairs)
    property_count = literals.properties.shape[1]
    property_ids = literals.numeric_property_ids
    for head_column, tail_column in product(range(len(property_ids)), repeat=2):
        if head_column == tail_column or (literals.is_date[head_column] and literals.is_date[tail_column]):
            differences = literals.numbers[pairs.tail, tail_column] - literals.numbers[pairs.head, head_column]
            pair_indices, bins = _assign_quantile_bins(differences, example_count)
            property_pair = property_ids[head_column] * property_count + property_ids[tail_column]
            yield _FeatureEntries(FeatureKind.DIFFERENCE_BIN, pair_indices, property_pair * BIN_COUNT + bins)


def _find_shared_tokens(literals: LiteralFeatures, pairs: EntityPairs) -> _FeatureEntries:
    tokens = literals.tokens
    property_count = literals.properties.shape[1]
    head_pair_indices, head_entries = sparse.find_row_entries(tokens, pairs.head)
    tail_pair_indices, tail_entries = sparse.find_row_entries(tokens, pairs.tail)
    head_columns = tokens.indices[head_entries]
    tail_columns = tokens.indices[tail_entries]
    # The columns of one token are contiguous, so a range search finds it under any property of the tail.
    tail_keys = tail_pair_indices * tokens.shape[1] + tail_columns
    first_keys = head_pair_indices * tokens.shape[1] + head_columns - head_columns % max(property_count, 1)
    starts = np.searchsorted(tail_keys, first_keys)
    stops = np.searchsorted(tail_keys, first_keys + property_count)
    head_matches, tail_matches = sparse.expand_ranges(starts, stops - starts)
    head_properties = head_columns[head_matches].astype(np.int64) % property_count
    tail_properties = tail_columns[tail_matches] % property_count
    keys = head_properties * property_count + tail_properties
    return _FeatureEntries(FeatureKind.SHARED_TOKEN, head_pair_indices[head_matches], keys)


def _sample_ranges(
    starts: np.ndarray, sizes: np.ndarray, max_sample_size: int, phases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a systematic sample from each range(start, start + size). `phases` are offsets in [0, 1) of a stride.

    Returns the index of the range, and the sampled value, for each element of the samples.
    """
    sample_sizes = sizes.clip(max=max_sample_size)
    range_indices, steps = sparse.expand_ranges(np.zeros_like(sample_sizes), sample_sizes)
    offsets = (steps + phases[range_indices]) * sizes[range_indices] / sample_sizes[range_indices]
    return range_indices, starts[range_indices] + offsets.astype(np.int64)


def _assign_quantile_bins(numbers: np.ndarray, example_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the finite `numbers`, and their bins among the first `example_count` numbers."""
    finite_indices = np.flatnonzero(np.isfinite(numbers))
    example_numbers = np.sort(numbers[finite_indices[finite_indices < example_count]])
    ranks = np.searchsorted(example_numbers, numbers[finite_indices])
    return finite_indices, ranks * BIN_COUNT // (len(example_numbers) + 1)
