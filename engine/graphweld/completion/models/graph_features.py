"""Compiled kernels for the features that come from the graph's structure: rules, co-occurrences and degrees.

`graph` is `TripleIndex.csr_arrays`. A `query` is an array (head, relation, tail), whose tail is -1 or a masked answer.
An edge's attribute is its pair (relation, tail). `feature_columns` defines the features.
"""

from typing import NamedTuple

import numpy as np

from graphweld.completion.models.feature_columns import Feature
from graphweld.completion.models.random_walks import WalkBuffers, allocate_walk_buffers, mark_known_answers, walk_paths
from graphweld.completion.models.rule_mining import PathRules
from graphweld.completion.models.triple_index import find_edge_range
from graphweld.ml.sparse import KernelArray, compile_kernel

EXTRA_CANDIDATE_COUNT = 20  # from the rules, and as many again from the peer groups

# Longer lists are sampled at an even stride, which bounds the time for a hub.
MAX_HEAD_EDGES = 60
MAX_KNOWN_ANSWERS = 60
MAX_CANDIDATE_EDGES = 120
MAX_ANSWER_EDGES = 300
MAX_PEERS = 120
MAX_ANSWERS_PER_PEER = 40
MAX_COMMON_NEIGHBOUR_DEGREE = 300  # a neighbour with more edges is skipped

PROPORTION_PSEUDOCOUNT = 3  # added to a group's size, so that a small group gives a low proportion
NO_NEIGHBOUR_SCORE = -100

# The leading features are accumulated for every entity that a query reaches. One further column flags those entities.
_ACCUMULATED_FEATURE_COUNT = int(Feature.DIRECT_EDGE_COUNT) + 1
_IS_REACHED = _ACCUMULATED_FEATURE_COUNT


class EdgeAttributes(NamedTuple):
    ids: KernelArray  # the attribute id of each edge
    frequencies: KernelArray  # the number of edges with each attribute id


@compile_kernel
def _register_node(node: int, accumulator: KernelArray, reached_nodes: KernelArray, reached_count: int) -> int:
    """Append `node` to `reached_nodes` unless it is there already, and return the new count."""
    if accumulator[node, _IS_REACHED]:
        return reached_count
    accumulator[node, _IS_REACHED] = 1
    reached_nodes[reached_count] = node
    return reached_count + 1


@compile_kernel
def _accumulate_rule_features(
    buffers: WalkBuffers, rules: PathRules, relation: int, accumulator: KernelArray, reached_nodes: KernelArray
) -> int:
    """Accumulate the walks of the rules of `relation`, which are in `buffers`. Returns the number of reached nodes."""
    _, _, _, end_offsets, end_nodes, end_probabilities = buffers
    rule_offsets, paths, confidences, pra_weights = rules
    reached_count = 0
    for rule_index in range(rule_offsets[relation], rule_offsets[relation + 1]):
        path_index = rule_index - rule_offsets[relation]
        confidence = confidences[rule_index]
        length = (paths[rule_index] >= 0).sum()
        noisy_or_term = -np.log1p(-confidence)
        for end_index in range(end_offsets[path_index], end_offsets[path_index + 1]):
            node = end_nodes[end_index]
            probability = end_probabilities[end_index]
            reached_count = _register_node(node, accumulator, reached_nodes, reached_count)
            best = accumulator[node, Feature.BEST_RULE_CONFIDENCE]
            second = accumulator[node, Feature.SECOND_RULE_CONFIDENCE]
            third = accumulator[node, Feature.THIRD_RULE_CONFIDENCE]
            if confidence > best:
                accumulator[node, Feature.BEST_RULE_NUMBER] = rule_index + 1
                accumulator[node, Feature.BEST_RULE_LENGTH] = length
            accumulator[node, Feature.BEST_RULE_CONFIDENCE] = max(best, confidence)
            accumulator[node, Feature.SECOND_RULE_CONFIDENCE] = max(second, min(confidence, best))
            accumulator[node, Feature.THIRD_RULE_CONFIDENCE] = max(third, min(confidence, second))
            accumulator[node, Feature.RULE_NOISY_OR] += noisy_or_term
            accumulator[node, Feature.RULE_COUNT] += 1
            accumulator[node, Feature.RULE_WALK_PROBABILITY] += confidence * probability
            accumulator[node, Feature.PRA_SCORE] += pra_weights[rule_index] * np.sqrt(np.sqrt(probability))
    return reached_count


@compile_kernel
def _accumulate_neighbour_features(
    graph: KernelArray,
    query: KernelArray,
    accumulator: KernelArray,
    reached_nodes: KernelArray,
    reached_count: int,
    vote_counts: KernelArray,
    voted_nodes: KernelArray,
) -> int:
    """Accumulate direct edges, common neighbours and the answers of peer groups. Returns the new `reached_count`.

    `vote_counts` and `voted_nodes` are scratch memory. `vote_counts` is all zero before and after the call.
    """
    edge_offsets, relations, tails, _ = graph
    head, relation, masked_tail = query
    head_degree = edge_offsets[head + 1] - edge_offsets[head]
    for edge in range(edge_offsets[head], edge_offsets[head + 1]):
        if relations[edge] != relation or tails[edge] != masked_tail:
            reached_count = _register_node(tails[edge], accumulator, reached_nodes, reached_count)
            accumulator[tails[edge], Feature.DIRECT_EDGE_COUNT] += 1
    for edge in range(edge_offsets[head], edge_offsets[head + 1], head_degree // MAX_HEAD_EDGES + 1):
        neighbour = tails[edge]
        if relations[edge] == relation and neighbour == masked_tail:
            continue
        neighbour_degree = edge_offsets[neighbour + 1] - edge_offsets[neighbour]
        if neighbour_degree <= MAX_COMMON_NEIGHBOUR_DEGREE:
            for second_edge in range(edge_offsets[neighbour], edge_offsets[neighbour + 1]):
                node = tails[second_edge]
                reached_count = _register_node(node, accumulator, reached_nodes, reached_count)
                accumulator[node, Feature.COMMON_NEIGHBOUR_SCORE] += 1 / np.sqrt(neighbour_degree * head_degree)
        peer_count, voted_count = _count_peer_votes(graph, query, edge, vote_counts, voted_nodes)
        for node in voted_nodes[:voted_count]:
            reached_count = _register_node(node, accumulator, reached_nodes, reached_count)
            proportion = vote_counts[node] / (peer_count + PROPORTION_PSEUDOCOUNT)
            max_proportion = accumulator[node, Feature.MAX_PEER_PROPORTION]
            accumulator[node, Feature.MAX_PEER_PROPORTION] = max(max_proportion, proportion)
            accumulator[node, Feature.SQUARED_PEER_PROPORTIONS] += proportion * proportion
            accumulator[node, Feature.MEAN_PEER_PROPORTION] += proportion / min(head_degree, MAX_HEAD_EDGES)
            vote_counts[node] = 0
    return reached_count


@compile_kernel
def _count_peer_votes(
    graph: KernelArray, query: KernelArray, head_edge: int, vote_counts: KernelArray, voted_nodes: KernelArray
) -> tuple[int, int]:
    """Count the answers to the query's relation among the peer group of `head_edge`.

    Returns the number of peers that have an answer, and the number of distinct answers in `voted_nodes`.
    """
    edge_offsets, relations, tails, _ = graph
    peer_start, peer_stop = find_edge_range(edge_offsets, relations, tails[head_edge], relations[head_edge] ^ 1)
    peer_count = 0
    voted_count = 0
    for peer_edge in range(peer_start, peer_stop, (peer_stop - peer_start) // MAX_PEERS + 1):
        peer = tails[peer_edge]
        start, stop = find_edge_range(edge_offsets, relations, peer, query[1])
        if peer != query[0] and stop > start:
            peer_count += 1
            for answer_edge in range(start, stop, (stop - start) // MAX_ANSWERS_PER_PEER + 1):
                answer = tails[answer_edge]
                voted_nodes[voted_count] = answer
                voted_count += vote_counts[answer] == 0
                vote_counts[answer] += 1
    return peer_count, voted_count


@compile_kernel
def _add_extra_candidates(
    candidate_ids: KernelArray,
    offset: int,
    reached_nodes: KernelArray,
    priorities: KernelArray,
    excluded_mask: KernelArray,
) -> None:
    """Fill EXTRA_CANDIDATE_COUNT slots from `offset` with the reached nodes of the highest positive priority.

    The candidates before `offset` are added to `excluded_mask`, whose spare last item absorbs the id -1.
    """
    for node in candidate_ids[:offset]:
        excluded_mask[node] = True
    top_priorities = np.zeros(EXTRA_CANDIDATE_COUNT, np.float32)
    for node in reached_nodes:
        priority = priorities[node]
        rank = EXTRA_CANDIDATE_COUNT - 1
        if priority > top_priorities[rank] and not excluded_mask[node]:
            while rank and top_priorities[rank - 1] < priority:
                top_priorities[rank] = top_priorities[rank - 1]
                candidate_ids[offset + rank] = candidate_ids[offset + rank - 1]
                rank -= 1
            top_priorities[rank] = priority
            candidate_ids[offset + rank] = node


@compile_kernel
def _count_answer_attributes(
    graph: KernelArray, query: KernelArray, attribute_ids: KernelArray, attribute_counts: KernelArray, increment: int
) -> int:
    """Add `increment` to the count of each attribute of a sample of the known answers, and return the sample's size."""
    edge_offsets, relations, tails, _ = graph
    head, relation, masked_tail = query
    start, stop = find_edge_range(edge_offsets, relations, head, relation)
    sample_size = 0
    for answer_edge in range(start, stop, (stop - start) // MAX_KNOWN_ANSWERS + 1):
        answer = tails[answer_edge]
        if answer != masked_tail:
            sample_size += 1
            stride = (edge_offsets[answer + 1] - edge_offsets[answer]) // MAX_ANSWER_EDGES + 1
            for edge in range(edge_offsets[answer], edge_offsets[answer + 1], stride):
                if tails[edge] != head or relations[edge] != relation ^ 1:
                    attribute_counts[attribute_ids[edge]] += increment
    return sample_size


@compile_kernel
def _summarize_edges(graph: KernelArray, node: int, relation: int, masked_tail: int) -> tuple[int, float]:
    """Return the number and the mean confidence (-1 if there are none) of the edges of `node` with `relation`.

    The mean is that of a sample, and the edge to `masked_tail` is excluded if the sample holds it.
    """
    edge_offsets, relations, tails, confidences = graph
    start, stop = find_edge_range(edge_offsets, relations, node, relation)
    edge_count = stop - start
    confidence_sum = 0.0
    sample_size = 0
    for edge in range(start, stop, edge_count // MAX_KNOWN_ANSWERS + 1):
        if tails[edge] != masked_tail:
            confidence_sum += confidences[edge]
            sample_size += 1
        else:
            edge_count -= 1
    return edge_count, confidence_sum / sample_size if sample_size else -1.0


@compile_kernel
def _fill_candidate_features(
    graph: KernelArray,
    query: KernelArray,
    attributes: EdgeAttributes,
    attribute_counts: KernelArray,
    base_scores: KernelArray,
    candidate_ids: KernelArray,
    features: KernelArray,
) -> None:
    """Compute the features that are read from each candidate's own edges, into `features` (slot_count, feature_count).

    `attribute_counts` is scratch memory that is all zero before and after the call.
    """
    edge_offsets, _, tails, _ = graph
    attribute_ids, attribute_frequencies = attributes
    head, relation, masked_tail = query
    sample_size = _count_answer_attributes(graph, query, attribute_ids, attribute_counts, 1)
    answer_count, answer_confidence = _summarize_edges(graph, head, relation, masked_tail)
    for slot, node in enumerate(candidate_ids):
        if node < 0:
            continue
        row = features[slot]
        degree = edge_offsets[node + 1] - edge_offsets[node]
        row[Feature.MAX_NEIGHBOUR_BASE_SCORE] = NO_NEIGHBOUR_SCORE
        for edge in range(edge_offsets[node], edge_offsets[node + 1], degree // MAX_CANDIDATE_EDGES + 1):
            if tails[edge] != head:
                neighbour_score = base_scores[tails[edge]]
                row[Feature.MAX_NEIGHBOUR_BASE_SCORE] = max(row[Feature.MAX_NEIGHBOUR_BASE_SCORE], neighbour_score)
            shared_count = attribute_counts[attribute_ids[edge]]
            if shared_count:
                group_size = attribute_frequencies[attribute_ids[edge]] + PROPORTION_PSEUDOCOUNT
                overlap = min(shared_count * answer_count / sample_size / group_size, 1.0)
                row[Feature.MAX_ANSWER_OVERLAP] = max(row[Feature.MAX_ANSWER_OVERLAP], overlap)
                row[Feature.SQUARED_ANSWER_OVERLAPS] += overlap * overlap
                row[Feature.MEAN_ANSWER_OVERLAP] += shared_count / sample_size / min(degree, MAX_CANDIDATE_EDGES)
        frequency, mean_confidence = _summarize_edges(graph, node, relation ^ 1, head)
        row[Feature.CANDIDATE_DEGREE] = degree
        row[Feature.CANDIDATE_FREQUENCY] = frequency
        row[Feature.HEAD_DEGREE] = edge_offsets[head + 1] - edge_offsets[head]
        row[Feature.KNOWN_ANSWER_COUNT] = answer_count
        row[Feature.IS_SELF_LOOP] = node == head
        row[Feature.CANDIDATE_MEAN_CONFIDENCE] = mean_confidence
        row[Feature.KNOWN_ANSWER_MEAN_CONFIDENCE] = answer_confidence
    _count_answer_attributes(graph, query, attribute_ids, attribute_counts, -1)


@compile_kernel
def compute_graph_features(
    graph: KernelArray,
    attributes: EdgeAttributes,
    rules: PathRules,
    queries: KernelArray,
    base_scores: KernelArray,
    candidate_ids: KernelArray,
    features: KernelArray,
) -> None:
    """Add the extra candidates of each query, and compute the features up to MAX_NEIGHBOUR_BASE_SCORE, in place.

    `base_scores` has the shape (query_count, entity_count). `candidate_ids` (query_count, slot_count) must have -1 in
    its last 2 * EXTRA_CANDIDATE_COUNT slots, and `features` (query_count, slot_count, feature_count) must be all zero.
    """
    node_count = len(graph[0])
    buffers = allocate_walk_buffers(node_count, np.diff(rules.offsets).max())
    accumulator = np.zeros((node_count, _ACCUMULATED_FEATURE_COUNT + 1), np.float32)
    rule_priorities = accumulator[:, Feature.RULE_NOISY_OR]
    peer_priorities = accumulator[:, Feature.SQUARED_PEER_PROPORTIONS]
    reached_nodes = np.zeros(node_count, np.int32)
    vote_counts = np.zeros(node_count, np.int32)
    voted_nodes = np.zeros(node_count, np.int32)
    excluded_mask = np.zeros(node_count, np.bool_)
    attribute_counts = np.zeros(len(attributes.frequencies), np.int32)
    peer_offset = candidate_ids.shape[1] - EXTRA_CANDIDATE_COUNT
    rule_offset = peer_offset - EXTRA_CANDIDATE_COUNT
    for query_index in range(len(queries)):
        query = queries[query_index]
        relation = query[1]
        candidates = candidate_ids[query_index]
        walk_paths(graph, rules.paths[rules.offsets[relation] : rules.offsets[relation + 1]], query, buffers)
        reached_count = _accumulate_rule_features(buffers, rules, relation, accumulator, reached_nodes)
        reached_count = _accumulate_neighbour_features(
            graph, query, accumulator, reached_nodes, reached_count, vote_counts, voted_nodes
        )

        mark_known_answers(graph, query, excluded_mask, True)
        _add_extra_candidates(candidates, rule_offset, reached_nodes[:reached_count], rule_priorities, excluded_mask)
        _add_extra_candidates(candidates, peer_offset, reached_nodes[:reached_count], peer_priorities, excluded_mask)
        mark_known_answers(graph, query, excluded_mask, False)

        for slot, node in enumerate(candidates):
            excluded_mask[node] = False
            if node >= 0:
                for column in range(_ACCUMULATED_FEATURE_COUNT):
                    features[query_index, slot, column] = accumulator[node, column]
        _fill_candidate_features(
            graph, query, attributes, attribute_counts, base_scores[query_index], candidates, features[query_index]
        )
        for node in reached_nodes[:reached_count]:
            accumulator[node] = 0
