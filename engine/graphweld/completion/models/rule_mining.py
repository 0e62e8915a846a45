"""Mines path rules, with their confidences and weights in the Path Ranking Algorithm (PRA; Lao and Cohen, 2010)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphweld.completion.models.random_walks import (
    MAX_PATH_LENGTH,
    allocate_walk_buffers,
    decode_path,
    find_connecting_paths,
    mark_known_answers,
    walk_paths,
)
from graphweld.completion.models.triple_index import TripleIndex
from graphweld.ml.sparse import KernelArray, compile_kernel
from graphweld.runtime.parallel import parallel_map

SHORT_PATH_LENGTH = 3
MAX_RELATIONS_FOR_LONG_PATHS = 6000  # directed ones; with more, the code of a long path could overflow int64

UTILITY_EXPONENT = 0.7  # a correct prediction counts as 1 / prediction_count ** UTILITY_EXPONENT
PRA_EPOCH_COUNT = 2
PRA_LEARNING_RATE = 0.7
PRA_L2_STRENGTH = 1e-3
PRA_INITIAL_ACCUMULATOR = 0.1  # of Adagrad
PRA_MAX_SCORE = 40  # keeps the exponential within float32


@dataclass(frozen=True)
class RuleMiningHyperparameters:
    """The counts are per directed relation."""

    max_evaluated_paths: int = 250  # each one costs a walk from every sampled triple
    max_rules: int = 100  # each one costs a walk for every query
    max_sample_size: int = 2000  # triples; bounds the time for a large relation
    short_path_sample_factor: int = 5  # times the square root of the relation's size
    long_path_sample_factor: int = 20  # a sparse graph needs more triples to show a path twice
    short_path_priority: int = 10  # paths of up to two steps are few, and cheap to evaluate
    confidence_pseudocount: int = 5  # wrong predictions added to every rule, so that low support gives low confidence
    max_sparse_degree: int = 8  # below this mean degree, short paths connect too little, and long ones are affordable
    initial_weight_factor: int = 3  # PRA starts from this multiple of the confidence, because it takes few epochs


class PathRules(NamedTuple):
    """Rules of the form path(head, tail) → relation(head, tail).

    The rules of the directed relation r are the rows offsets[r]:offsets[r + 1], sorted by path.
    """

    offsets: np.ndarray
    paths: np.ndarray  # (rule_count, MAX_PATH_LENGTH)
    confidences: np.ndarray  # how often a prediction that is not already known is the masked answer
    pra_weights: np.ndarray  # in PRA's logistic model, on the fourth root of the walk's probability

    @classmethod
    def create_empty(cls, directed_relation_count: int) -> "PathRules":
        return cls(
            np.zeros(directed_relation_count + 1, np.int64),
            np.zeros((0, MAX_PATH_LENGTH), np.int32),
            np.zeros(0, np.float32),
            np.zeros(0, np.float32),
        )


def mine_rules(graph: TripleIndex, hyperparameters: RuleMiningHyperparameters, seed: int) -> PathRules:
    """Mine the rules of each directed relation from a random sample of its edges, in parallel."""
    edges = graph.edges.stack_ids()[np.random.default_rng(seed).permutation(graph.edges.size)]
    edges = edges[np.argsort(edges[:, 1], kind="stable")]
    edges_by_relation = np.split(edges, np.searchsorted(edges[:, 1], np.arange(1, graph.directed_relation_count)))
    is_sparse = len(edges) < hyperparameters.max_sparse_degree * graph.entity_count
    if is_sparse and graph.directed_relation_count < MAX_RELATIONS_FOR_LONG_PATHS:
        max_length = MAX_PATH_LENGTH
    else:
        max_length = SHORT_PATH_LENGTH
    rules_by_relation = parallel_map(_mine_relation_rules, edges_by_relation, graph, max_length, hyperparameters)
    paths, confidences, pra_weights = zip(*rules_by_relation, strict=True)
    offsets = np.cumsum([0, *map(len, paths)])
    return PathRules(offsets, np.concatenate(paths), np.concatenate(confidences), np.concatenate(pra_weights))


def _mine_relation_rules(
    shuffled_edges: np.ndarray, graph: TripleIndex, max_length: int, hyperparameters: RuleMiningHyperparameters
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the paths, confidences and PRA weights of one directed relation."""
    if max_length == SHORT_PATH_LENGTH:
        sample_factor = hyperparameters.short_path_sample_factor
    else:
        sample_factor = hyperparameters.long_path_sample_factor
    sample = shuffled_edges[: min(int(np.sqrt(len(shuffled_edges)) * sample_factor), hyperparameters.max_sample_size)]
    paths = _find_frequent_paths(sample, graph, max_length, hyperparameters)
    hit_counts, prediction_counts, utilities = _evaluate_paths(graph.csr_arrays, sample, paths)
    rule_count = min(hyperparameters.max_rules, int((utilities > 0).sum()))
    selected = np.sort(np.argsort(-utilities, kind="stable")[:rule_count])
    confidences = (hit_counts / (prediction_counts + hyperparameters.confidence_pseudocount)).astype(np.float32)
    pra_weights = hyperparameters.initial_weight_factor * confidences[selected]
    _fit_pra_weights(graph.csr_arrays, sample, paths[selected], pra_weights)
    return paths[selected], confidences[selected], pra_weights


def _find_frequent_paths(
    triples: np.ndarray, graph: TripleIndex, max_length: int, hyperparameters: RuleMiningHyperparameters
) -> np.ndarray:
    """Return, sorted, the paths that connect the ends of the most `triples`, and of at least two."""
    base = graph.directed_relation_count + 1
    connections = find_connecting_paths(graph.csr_arrays, triples, base, max_length)
    codes, supports = np.unique(connections[:, 1], return_counts=True)
    frequent_mask = supports > 1
    priorities = supports * np.where(codes < base**2, hyperparameters.short_path_priority, 1) * frequent_mask
    path_count = min(hyperparameters.max_evaluated_paths, int(frequent_mask.sum()))
    selected_codes = codes[np.argsort(-priorities, kind="stable")[:path_count]]
    paths = np.full((path_count, MAX_PATH_LENGTH), -1, np.int32)
    for path, code in zip(paths, selected_codes.tolist(), strict=True):
        relations = decode_path(code, base)
        path[: len(relations)] = relations
    return paths[np.lexsort(paths.T[::-1])]


@compile_kernel
def _evaluate_paths(graph: KernelArray, triples: KernelArray, paths: KernelArray) -> KernelArray:
    """Predict the tail of each masked triple with each path.

    Returns, for each path, the number of correct predictions, the number of all predictions, and a utility in which a
    correct prediction counts less the more competing predictions it has.
    """
    node_count = len(graph[0])
    buffers = allocate_walk_buffers(node_count, len(paths))
    _, _, _, end_offsets, end_nodes, _ = buffers
    known_mask = np.zeros(node_count, np.bool_)
    hit_counts = np.zeros(len(paths))
    prediction_counts = np.zeros(len(paths))
    utilities = np.zeros(len(paths))
    for triple in triples:
        walk_paths(graph, paths, triple, buffers)
        mark_known_answers(graph, triple, known_mask, True)
        for path_index in range(len(paths)):
            hit_count = 0
            prediction_count = 0
            for end_index in range(end_offsets[path_index], end_offsets[path_index + 1]):
                hit_count += end_nodes[end_index] == triple[2]
                prediction_count += not known_mask[end_nodes[end_index]]
            hit_counts[path_index] += hit_count
            prediction_counts[path_index] += prediction_count
            utilities[path_index] += hit_count / max(prediction_count, 1) ** UTILITY_EXPONENT
        mark_known_answers(graph, triple, known_mask, False)
    return hit_counts, prediction_counts, utilities


@compile_kernel
def _fit_pra_weights(graph: KernelArray, triples: KernelArray, paths: KernelArray, weights: KernelArray) -> None:
    """Update `weights` in place: softmax regression over all entities, by Adagrad with an L2 penalty.

    An entity that no path reaches has the score 0.
    """
    node_count = len(graph[0])
    buffers = allocate_walk_buffers(node_count, len(paths))
    _, _, _, end_offsets, end_nodes, path_features = buffers
    known_mask = np.zeros(node_count, np.bool_)
    squared_gradient_sums = np.full(len(paths), PRA_INITIAL_ACCUMULATOR)
    scores = np.zeros(node_count, np.float32)
    exp_scores = np.zeros(node_count, np.float32)  # 0 for the nodes that are not in `reached_nodes`
    reached_nodes = np.zeros(node_count, np.int32)
    for step in range(PRA_EPOCH_COUNT * len(triples)):
        triple = triples[step % len(triples)]
        walk_paths(graph, paths, triple, buffers)
        mark_known_answers(graph, triple, known_mask, True)
        reached_count = 0
        for path_index in range(len(paths)):
            for end_index in range(end_offsets[path_index], end_offsets[path_index + 1]):
                node = end_nodes[end_index]
                path_features[end_index] = np.sqrt(np.sqrt(path_features[end_index]))
                if not known_mask[node]:
                    if exp_scores[node] == 0:
                        reached_nodes[reached_count] = node
                        reached_count += 1
                        exp_scores[node] = 1
                        scores[node] = 0
                    scores[node] += weights[path_index] * path_features[end_index]
        normalizer = float(node_count - reached_count)
        for node in reached_nodes[:reached_count]:
            exp_scores[node] = np.exp(min(scores[node], PRA_MAX_SCORE))
            normalizer += exp_scores[node]
        for path_index in range(len(paths)):
            has_predictions = end_offsets[path_index + 1] > end_offsets[path_index]
            gradient = -PRA_L2_STRENGTH * weights[path_index] * has_predictions
            for end_index in range(end_offsets[path_index], end_offsets[path_index + 1]):
                node = end_nodes[end_index]
                gradient += path_features[end_index] * ((node == triple[2]) - exp_scores[node] / normalizer)
            squared_gradient_sums[path_index] += gradient * gradient
            weights[path_index] += PRA_LEARNING_RATE * gradient / np.sqrt(squared_gradient_sums[path_index])
        for node in reached_nodes[:reached_count]:
            exp_scores[node] = 0
        mark_known_answers(graph, triple, known_mask, False)
