"""Draws a semantic model as SVG."""

from collections.abc import Callable
from itertools import count

from graphweld.runtime import svg
from graphweld.semantic_modeling.semantic_model import SemanticModel


def draw_semantic_model(
    model: SemanticModel, node_names: list[str], get_label: Callable[[str], str], edge_label_by_column: dict[str, str]
) -> str:
    """Draw a tree from left to right, with the columns as its leaves. `get_label` labels the links' properties."""
    positions = _compute_tree_layout(model)
    elements = [
        svg.draw_arrow(positions[source], positions[target], get_label(property_iri), svg.BLUE)
        for source, property_iri, target in model.links
    ]
    for column_name, (node, _) in model.types.items():
        elements.append(
            svg.draw_arrow(positions[node], positions[column_name], edge_label_by_column[column_name], svg.GREY)
        )
    for vertex, position in positions.items():
        if isinstance(vertex, int):
            elements.append(svg.draw_box(position, node_names[vertex], svg.BLUE))
        else:
            elements.append(svg.draw_box(position, vertex, svg.GREY))
    width = max((x for x, _ in positions.values()), default=0) + svg.COLUMN_WIDTH / 2
    height = max((y for _, y in positions.values()), default=0) + svg.ROW_HEIGHT
    return svg.render_document(width, height, elements)


def _compute_tree_layout(model: SemanticModel) -> dict[int | str, tuple[float, float]]:
    """Return the centre of each node and column name. Each leaf has a row, and a node is centred on its children."""
    positions: dict[int | str, tuple[float, float]] = {}
    leaf_rows = count(1)

    def position_subtree(node: int, depth: int) -> float:
        """Position `node` and its unvisited descendants, and return its y coordinate."""
        positions[node] = 0, 0  # marks it as visited
        child_ys: list[float] = []
        for column_name in model.get_column_properties(node):
            child_ys.append(svg.ROW_HEIGHT * next(leaf_rows))
            positions[column_name] = svg.COLUMN_WIDTH * (depth + 1.5), child_ys[-1]
        for link in model.list_outgoing_links(node):
            if link.target not in positions:
                child_ys.append(position_subtree(link.target, depth + 1))
        y = (min(child_ys) + max(child_ys)) / 2 if child_ys else svg.ROW_HEIGHT * next(leaf_rows)
        positions[node] = svg.COLUMN_WIDTH * (depth + 0.5), y
        return y

    for root in model.list_roots():
        position_subtree(root, 0)
    return positions
