"""Draws the boundary graph of a statement as SVG, and highlights a match of its strongest supporting pattern."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphweld.completion.models.triple_index import Triples
from graphweld.evidence import GraphPattern
from graphweld.rdf.vocabulary import RDF_TYPE
from graphweld.relation_prediction.features import RelationGraph
from graphweld.relation_prediction.models import boundary_graph
from graphweld.relation_prediction.models.typed_graph import EntityPairs
from graphweld.relation_prediction.pattern_formatting import (
    OBJECT_VARIABLE,
    SUBJECT_VARIABLE,
    TriplePattern,
    parse_triple_patterns,
)
from graphweld.relation_prediction.queries import build_pair_frame
from graphweld.runtime import svg
from graphweld.statements import Statement

# A larger graph would be unreadable.
MAX_DRAWN_DEPTH = 2
MAX_DRAWN_DEGREE = 4
MAX_EDGE_VISITS = 20_000  # in the search for one pattern's match
PARALLEL_EDGE_SPACING = 28  # pixels

# The node ids of anchors that are not in the graph. They differ, so that two unknown anchors are two nodes.
_UNKNOWN_SUBJECT_NODE = -1
_UNKNOWN_OBJECT_NODE = -2


class _DrawnEdge(NamedTuple):
    source: int
    predicate_iri: str
    target: int


def draw_boundary_graph(graph: RelationGraph, statement: Statement, max_depth: int) -> str:
    """Return an SVG document. The statement itself is a dashed arrow."""
    pair = graph.encode_pairs(build_pair_frame([(statement.subject, statement.object)]))
    unknown_id = graph.typed_graph.unknown_entity_id
    subject_node = _UNKNOWN_SUBJECT_NODE if pair.head[0] == unknown_id else int(pair.head[0])
    object_node = _UNKNOWN_OBJECT_NODE if pair.tail[0] == unknown_id else int(pair.tail[0])
    edges = _list_boundary_edges(graph, pair, min(max_depth, MAX_DRAWN_DEPTH))
    caption, matched_edges = _match_strongest_pattern(graph, statement, pair)

    layers = _assign_layers(edges, matched_edges, subject_node, object_node)
    width = svg.COLUMN_WIDTH * max(len(layers), 3)
    height = svg.ROW_HEIGHT * (max(map(len, layers)) + 4)
    positions = {
        node: (svg.COLUMN_WIDTH * (layer_index + 0.5), height / 2 + svg.ROW_HEIGHT * (row + 0.5 - len(layer) / 2))
        for layer_index, layer in enumerate(layers)
        for row, node in enumerate(layer)
    }

    elements = list(_draw_edges(graph, edges, matched_edges, positions))
    # The statement's arrow bends around the layer between the anchors.
    inner_layer_size = max(
        (len(right) for left, right in pairwise(layers) if subject_node in left and object_node not in right), default=0
    )
    elements.append(
        svg.draw_arrow(
            positions[subject_node],
            positions[object_node],
            f"{graph.get_relation_label(statement.predicate)}? {statement.confidence:.0%}",
            svg.BLUE,
            -svg.ROW_HEIGHT * (inner_layer_size + 1),
            'stroke-dasharray="6 4" stroke-width="2"',
        )
    )
    iri_by_anchor = {subject_node: statement.subject, object_node: statement.object}
    elements += _draw_nodes(graph, iri_by_anchor, _collect_nodes(matched_edges), positions)
    elements.append(svg.draw_text(width / 2, height - 16, caption, svg.RED, 15, 150))
    return svg.render_document(width, height, elements)


def _list_boundary_edges(graph: RelationGraph, pair: EntityPairs, max_depth: int) -> list[_DrawnEdge]:
    """Return the edges of the pair's boundary graph, except those to classes."""
    boundary = boundary_graph.extract_boundary_graphs(graph.typed_graph, pair, max_depth, MAX_DRAWN_DEGREE)
    type_edge_label = boundary_graph.get_type_edge_label(graph.typed_graph)
    entity_ids = boundary.entity_ids.tolist()
    return [
        _DrawnEdge(entity_ids[source], graph.vocabulary.relations[edge_label // 2], entity_ids[target])
        for source, edge_label, target in boundary.edges.tolist()
        if edge_label != type_edge_label
    ]


def _match_strongest_pattern(
    graph: RelationGraph, statement: Statement, pair: EntityPairs
) -> tuple[str, list[_DrawnEdge]]:
    """Return the label and the edges of the matching pattern with the largest positive weight, if there is one."""
    bindings = {SUBJECT_VARIABLE: int(pair.head[0]), OBJECT_VARIABLE: int(pair.tail[0])}
    for reason in sorted(statement.reasons, key=lambda reason: -(reason.weight or 0)):
        if isinstance(reason.detail, GraphPattern) and (reason.weight or 0) > 0:
            edges = _PatternMatcher(graph).find_match(parse_triple_patterns(reason.detail), bindings)
            if edges:
                return reason.signal, edges
    return "", []


class _PatternMatcher:
    """A backtracking search for one injective match, which fails after MAX_EDGE_VISITS edges."""

    def __init__(self, graph: RelationGraph) -> None:
        self._graph = graph
        self._remaining_visits = MAX_EDGE_VISITS

    def find_match(self, patterns: list[TriplePattern], bindings: dict[str, int]) -> list[_DrawnEdge] | None:
        """Return an edge for each of `patterns`, or None. Each must share a term with `bindings` or an earlier one."""
        if not patterns:
            return []
        pattern = patterns[0]
        vocabulary = self._graph.vocabulary
        for term in (pattern.subject, pattern.object):
            if term.startswith("<") and (entity_id := vocabulary.entities.index_of(term[1:-1])) is not None:
                bindings = bindings | {term: entity_id}
        is_inverse = pattern.subject not in bindings or pattern.subject.startswith("<")
        source_term = pattern.object if is_inverse else pattern.subject
        target_term = pattern.subject if is_inverse else pattern.object
        if source_term not in bindings:
            return None

        neighbours = self._find_neighbours(bindings[source_term], pattern.predicate_iri, is_inverse)
        is_target_bound = target_term in bindings
        if is_target_bound:
            neighbours = neighbours[neighbours == bindings[target_term]]
        for neighbour in neighbours[:MAX_EDGE_VISITS].tolist():
            self._remaining_visits -= 1
            if self._remaining_visits <= 0:
                break
            if is_target_bound or (target_term.startswith("?") and neighbour not in bindings.values()):
                extended = bindings | {target_term: neighbour}
                if (remaining_edges := self.find_match(patterns[1:], extended)) is not None:
                    edge = _DrawnEdge(extended[pattern.subject], pattern.predicate_iri, extended[pattern.object])
                    return [edge, *remaining_edges]
        return None

    def _find_neighbours(self, entity_id: int, predicate_iri: str, is_inverse: bool) -> np.ndarray:
        typed_graph = self._graph.typed_graph
        relation_id = self._graph.vocabulary.relations.index_of(predicate_iri)
        if relation_id is None:
            return np.zeros(0, int)
        query = Triples.from_arrays([entity_id], 2 * relation_id + is_inverse)
        if predicate_iri == RDF_TYPE:
            return typed_graph.types[query.head].indices
        _, neighbours = typed_graph.index.find_tails(query)
        return neighbours


def _collect_nodes(edges: list[_DrawnEdge]) -> set[int]:
    return {node for edge in edges for node in (edge.source, edge.target)}


def _assign_layers(
    edges: list[_DrawnEdge], matched_edges: list[_DrawnEdge], subject_node: int, object_node: int
) -> list[list[int]]:
    """Group the nodes from left to right: the subject's neighbourhood, the nodes between the anchors, the object's."""
    neighbours_by_node = defaultdict(list)
    for edge in (*matched_edges, *edges):
        neighbours_by_node[edge.source].append(edge.target)
        neighbours_by_node[edge.target].append(edge.source)
    inner_nodes = set(neighbours_by_node[subject_node]) & set(neighbours_by_node[object_node])
    matched_nodes = _collect_nodes(matched_edges)
    if matched_nodes >= {subject_node, object_node}:
        inner_nodes |= matched_nodes

    # The anchors are at -1 and 1, and a breadth-first search continues outwards from them.
    x_by_node = {node: 0.0 if node in neighbours_by_node[subject_node] else 0.5 for node in sorted(inner_nodes)}
    x_by_node[subject_node] = -1
    x_by_node[object_node] = 1
    queue = [subject_node, object_node]
    for node in queue:
        for neighbour in neighbours_by_node[node]:
            if neighbour not in x_by_node:
                x_by_node[neighbour] = x_by_node[node] + (1 if x_by_node[node] > 0 else -1)
                queue.append(neighbour)
    return [[node for node, x in x_by_node.items() if x == layer_x] for layer_x in sorted(set(x_by_node.values()))]


def _draw_edges(
    graph: RelationGraph,
    edges: list[_DrawnEdge],
    matched_edges: list[_DrawnEdge],
    positions: dict[int, tuple[float, float]],
) -> Iterator[str]:
    """Draw the matched edges last, so that they are on top. Parallel edges bend to alternate sides."""
    parallel_counts = Counter[frozenset[int]]()
    for edge in [edge for edge in edges if edge not in matched_edges] + matched_edges:
        if edge.source not in positions or edge.target not in positions:
            continue
        endpoints = frozenset((edge.source, edge.target))
        parallel_counts[endpoints] += 1
        bend = PARALLEL_EDGE_SPACING * (parallel_counts[endpoints] // 2) * (-1) ** parallel_counts[endpoints]
        colour = svg.RED if edge in matched_edges else svg.GREY
        attributes = 'stroke-width="2.5" class="pattern"' if edge in matched_edges else ""
        label = graph.vocabulary.get_label(edge.predicate_iri)
        yield svg.draw_arrow(positions[edge.source], positions[edge.target], label, colour, bend, attributes)


def _draw_nodes(
    graph: RelationGraph,
    iri_by_anchor: dict[int, str],
    matched_nodes: set[int],
    positions: dict[int, tuple[float, float]],
) -> Iterator[str]:
    vocabulary = graph.vocabulary
    class_ids = boundary_graph.compute_node_labels(graph.typed_graph) - boundary_graph.CLASS_LABEL_OFFSET
    for node, position in positions.items():
        if node in iri_by_anchor:
            iri = iri_by_anchor[node]
            colour = svg.BLUE
        else:
            iri = vocabulary.entities[node]
            colour = svg.RED if node in matched_nodes else svg.GREY
        is_typed = node >= 0 and class_ids[node] >= 0
        class_label = vocabulary.get_label(vocabulary.entities[int(class_ids[node])]) if is_typed else ""
        yield svg.draw_box(position, vocabulary.get_label(iri), colour, class_label)
