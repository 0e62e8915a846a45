"""Connects the nodes of the columns' semantic types with an approximately minimal Steiner tree."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from graphweld.semantic_modeling.alignment_graph import AlignmentGraph
from graphweld.semantic_modeling.columns import split_words
from graphweld.semantic_modeling.semantic_model import IRI_PROPERTY, ClassLink, NodeProperty, SemanticModel

SECOND_PARENT_COST_FACTOR = 3.0  # for a link to a node that already has an incoming link
MAX_PATH_COST = 20.0  # a terminal that costs more to reach stays disconnected
# The tree is grown from several start nodes: the terminals with the most columns, and frequent roots of known models.
MAX_TERMINAL_STARTS = 3
MAX_ROOT_STARTS = 2

LinkAlternatives: TypeAlias = dict[ClassLink, dict[str, float]]  # the probability of each property that fits a link
_LinkCosts: TypeAlias = dict[tuple[int, int], dict[str, float]]  # by source and target, then by property IRI


class _Arc(NamedTuple):
    """One direction in which the search may traverse a link."""

    neighbour: int
    link: ClassLink
    cost: float


class _SteinerTree(NamedTuple):
    cost: float
    links: list[ClassLink]


def build_semantic_model(
    column_types: dict[str, NodeProperty], graph: AlignmentGraph, topic_node: int | None
) -> tuple[SemanticModel, LinkAlternatives]:
    """Connect `column_types`, which refer to the nodes of `graph`. The result has its own numbering of nodes."""
    column_types = _merge_schema_nodes(column_types, graph, topic_node)
    column_counts = Counter(semantic_type.node for semantic_type in column_types.values())
    link_costs: _LinkCosts = defaultdict(dict)
    for link, cost in graph.iter_link_costs(column_counts):
        cost_by_property = link_costs[link.source, link.target]
        cost_by_property[link.property_iri] = min(cost, cost_by_property.get(link.property_iri, cost))
    arcs_by_node = _build_arcs(link_costs, graph)
    trees = [_grow_tree(start, set(column_counts), arcs_by_node) for start in _select_start_nodes(column_counts, graph)]
    links = min(trees, key=lambda tree: tree.cost).links if trees else []

    model = SemanticModel()
    model_node_by_node = {
        node: model.add_node(graph.node_classes[node])
        for node in dict.fromkeys([*_list_endpoints(links), *column_counts])
    }
    alternatives: LinkAlternatives = {}
    for link in links:
        model_link = ClassLink(model_node_by_node[link.source], link.property_iri, model_node_by_node[link.target])
        model.links.append(model_link)
        odds = {iri: math.exp(-cost) for iri, cost in link_costs[link.source, link.target].items()}
        total_odds = sum(odds.values())
        alternatives[model_link] = {iri: property_odds / total_odds for iri, property_odds in odds.items()}
    for name, (node, property_iri) in column_types.items():
        is_only_property = _collect_properties(column_types, node) == {property_iri}
        _attach_column(
            model, alternatives, name, NodeProperty(model_node_by_node[node], property_iri), is_only_property
        )
    return model, alternatives


def _merge_schema_nodes(
    column_types: dict[str, NodeProperty], graph: AlignmentGraph, topic_node: int | None
) -> dict[str, NodeProperty]:
    """Move the columns of each default node that no known model has to a node of the same class or of a subclass.

    The columns of the two nodes must have no property in common.
    """
    column_counts = Counter(semantic_type.node for semantic_type in column_types.values())
    # The topic, and the only domain of an object node's property, can receive columns even if they have none yet.
    for node in list(filter(graph.is_object_node, column_counts)):
        domain_nodes = graph.list_domain_nodes(node)
        if len(domain_nodes) == 1:
            column_counts.setdefault(domain_nodes[0], 0)
    if topic_node is not None:
        column_counts.setdefault(topic_node, 0)

    def can_merge(node: int, target: int) -> bool:
        if target == node or graph.node_classes[node] not in graph.get_node_ancestors(target):
            return False
        if _collect_properties(column_types, node) & _collect_properties(column_types, target):
            return False
        if graph.is_object_node(target):
            return node != topic_node and _describes_object(column_types, node, target, graph)
        return True

    def get_priority(target: int) -> tuple[bool, bool, int]:
        return target == topic_node, not graph.is_object_node(target), column_counts[target]

    for node in sorted(column_counts, key=lambda node: len(graph.get_node_ancestors(node))):
        if node < graph.known_node_count or graph.is_object_node(node):
            continue
        if targets := [target for target in column_counts if can_merge(node, target)]:
            best_target = max(targets, key=get_priority)
            column_types = {
                name: semantic_type._replace(node=best_target) if semantic_type.node == node else semantic_type
                for name, semantic_type in column_types.items()
            }
            column_counts[best_target] += column_counts.pop(node)
    return column_types


def _describes_object(
    column_types: dict[str, NodeProperty], node: int, object_node: int, graph: AlignmentGraph
) -> bool:
    """Return whether headers of both nodes name the object node's property, as "author's birthday" and "author" do."""

    def collect_header_words(header_node: int) -> set[str]:
        names = (name for name, semantic_type in column_types.items() if semantic_type.node == header_node)
        return {word for name in names for word in split_words(name)}

    property_words = split_words(graph.schema.get_label(graph.property_by_object_node[object_node]))
    return not (collect_header_words(node) & collect_header_words(object_node)).isdisjoint(property_words)


def _collect_properties(column_types: dict[str, NodeProperty], node: int) -> set[str]:
    return {semantic_type.property_iri for semantic_type in column_types.values() if semantic_type.node == node}


def _build_arcs(link_costs: _LinkCosts, graph: AlignmentGraph) -> dict[int, list[_Arc]]:
    """Return the adjacency lists of the cheapest link from each source to each target."""
    arcs_by_node = defaultdict(list)
    for (source, target), cost_by_property in link_costs.items():
        link = ClassLink(source, min(cost_by_property, key=cost_by_property.__getitem__), target)
        cost = cost_by_property[link.property_iri]
        arcs_by_node[source].append(_Arc(target, link, cost))
        if not graph.is_object_node(source):  # an object node is reached only through its own property
            arcs_by_node[target].append(_Arc(source, link, cost))
    return arcs_by_node


def _select_start_nodes(column_counts: Counter[int], graph: AlignmentGraph) -> list[int]:
    start_nodes = [node for node, _ in column_counts.most_common() if not graph.is_object_node(node)]
    start_nodes = start_nodes[:MAX_TERMINAL_STARTS]
    start_nodes += [node for node, _ in graph.root_counts.most_common(MAX_ROOT_STARTS) if node in column_counts]
    if column_counts and not start_nodes:  # every terminal is an object node
        return [min(graph.list_domain_nodes(next(iter(column_counts))))]
    return start_nodes


def _grow_tree(start_node: int, terminals: set[int], arcs_by_node: dict[int, list[_Arc]]) -> _SteinerTree:
    """Repeatedly attach the nearest terminal: the shortest path heuristic of Takahashi and Matsuyama (1980)."""
    tree_nodes = {start_node}
    links: list[ClassLink] = []
    total_cost = 0.0
    while remaining_terminals := terminals - tree_nodes:
        cost, terminal, path = _find_nearest_terminal(tree_nodes, links, remaining_terminals, arcs_by_node)
        tree_nodes |= {terminal, *_list_endpoints(path)}
        links += path
        total_cost += cost
    return _SteinerTree(total_cost, links)


def _find_nearest_terminal(
    tree_nodes: set[int], tree_links: list[ClassLink], terminals: set[int], arcs_by_node: dict[int, list[_Arc]]
) -> tuple[float, int, tuple[ClassLink, ...]]:
    """Run Dijkstra's algorithm from `tree_nodes`, and return the cost, the terminal and the path to it.

    If no terminal is within MAX_PATH_COST, the first one is returned with that cost and an empty path.
    """
    nodes_with_parent = {link.target for link in tree_links}
    queue: list[tuple[float, int, tuple[ClassLink, ...]]] = [(0.0, node, ()) for node in sorted(tree_nodes)]
    visited_nodes = set()
    while queue:
        cost, node, path = heapq.heappop(queue)
        if cost >= MAX_PATH_COST:
            break
        if node in terminals:
            return cost, node, path
        if node in visited_nodes:
            continue
        visited_nodes.add(node)
        has_parent = node in nodes_with_parent or (len(path) > 0 and path[-1].target == node)
        for neighbour, link, link_cost in arcs_by_node[node]:
            if neighbour not in visited_nodes and neighbour not in tree_nodes:
                factor = SECOND_PARENT_COST_FACTOR if has_parent and link.target == node else 1
                heapq.heappush(queue, (cost + link_cost * factor, neighbour, (*path, link)))
    return MAX_PATH_COST, min(terminals), ()


def _list_endpoints(links: Iterable[ClassLink]) -> list[int]:
    return [node for link in links for node in (link.source, link.target)]


def _attach_column(
    model: SemanticModel, alternatives: LinkAlternatives, name: str, semantic_type: NodeProperty, is_only_property: bool
) -> None:
    """Give a column its semantic type, on a copy of the node if the column denotes a second entity.

    That is so for a second IRI of one node, and for a second value of a leaf's only property, such as a second image.
    """
    node, property_iri = semantic_type
    incoming_link = next((link for link in model.links if link.target == node), None)
    is_leaf = incoming_link is not None and not model.list_outgoing_links(node)
    if semantic_type in model.types.values() and (property_iri == IRI_PROPERTY or (is_leaf and is_only_property)):
        node = model.add_node(model.classes[node])
        if incoming_link is not None:
            copied_link = incoming_link._replace(target=node)
            model.links.append(copied_link)
            alternatives[copied_link] = alternatives[incoming_link]
    model.types[name] = NodeProperty(node, property_iri)
