"""Follows short property paths, so that an entity has the same values however a source nests them.

Every table has the columns `start`, `path` and `end`. `end` is a node in a table of edges, and a text in a table of
values. A path is its predicates, separated by spaces, with `^` before one that is followed backwards.
"""

import polars as pl

from graphweld.rdf.vocabulary import RDF

MAX_BLANK_DEPTH = 4
MAX_LIST_LENGTH = 64
MAX_BLANK_DEGREE = 64  # a blank node with more triples is a container, and says little about any one member
MAX_BLANK_FRONTIER = 4 * MAX_BLANK_DEGREE  # blank nodes that one entity reaches in one step

MAX_ENTITY_DEPTH = 3
MAX_FAN_OUT = 3  # of one relation from one entity; more objects are a collection, not a description
MIN_PATH_SUPPORT = 0.005  # of the entities; a rarer path through other entities is left to the neighbour features
# The values of each entity, nearest first. In a source that would exceed VALUE_BUDGET, each entity gets fewer.
MAX_VALUES_PER_ENTITY = 48
MIN_VALUES_PER_ENTITY = 4
VALUE_BUDGET = 6_000_000

_START = pl.col("start")
_PATH = pl.col("path")
_END = pl.col("end")
_RDF_FIRST = f"<{RDF}first>"
_RDF_REST = f"<{RDF}rest>"


def flatten_blank_nodes(edges: pl.DataFrame, values: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the edges and the values of IRIs only. A path through blank nodes becomes one edge or value."""
    edges, values = _flatten_lists(edges, values)
    edge_tables = [edges.filter(~_is_blank(_START) & ~_is_blank(_END))]
    value_tables = [values.filter(~_is_blank(_START))]
    blank_edges = edges.filter(_is_blank(_START))
    blank_values = values.filter(_is_blank(_START))
    degrees = pl.concat([blank_edges["start"], blank_values["start"]]).value_counts()
    has_low_degree = _START.is_in(degrees.filter(pl.col("count") <= MAX_BLANK_DEGREE)["start"].implode())
    blank_edges = blank_edges.filter(has_low_degree)
    blank_values = blank_values.filter(has_low_degree)

    # A blank node without incoming edges is an n-ary relation among its objects, so it is reached backwards.
    root_edges = blank_edges.join(edges.select(start="end"), on="start", how="anti").filter(~_is_blank(_END))
    inverse_edges = root_edges.select(start=_END, path="^" + _PATH, end=_START)
    inverse_edges = inverse_edges.filter(pl.len().over("start", "path") <= MAX_FAN_OUT)
    frontier = pl.concat([edges.filter(~_is_blank(_START) & _is_blank(_END)), inverse_edges])
    visited = frontier.select("start", "end")
    for _ in range(MAX_BLANK_DEPTH):
        if frontier.is_empty():
            break
        value_tables.append(_extend_paths(frontier, blank_values).drop("via"))
        frontier = _extend_paths(frontier, blank_edges).drop("via").filter(_START != _END)
        edge_tables.append(frontier.filter(~_is_blank(_END)))
        frontier = frontier.filter(_is_blank(_END)).join(visited, on=["start", "end"], how="anti")
        frontier = frontier.group_by("start", "end").agg(_PATH.min()).select("start", "path", "end")
        frontier = frontier.filter(pl.len().over("start") <= MAX_BLANK_FRONTIER)
        visited = pl.concat([visited, frontier.select("start", "end")])
    return pl.concat(edge_tables).unique(), pl.concat(value_tables).unique()


def collect_reachable_values(
    edges: pl.DataFrame, values: pl.DataFrame, iri_names: pl.DataFrame, entity_count: int
) -> pl.DataFrame:
    """Return the values of each entity and of those that it refers to, with their `depth` in edges.

    Entities and texts are ids here, and paths are categorical. `iri_names` (start, end) are the names derived from
    IRIs. They count as values of the referring record, whose counterpart may have a literal in place of the IRI.
    """
    value_tables = [values.with_columns(depth=0)]
    if values.is_empty():
        return value_tables[0]
    steps = edges.filter(pl.len().over("start", "path") <= MAX_FAN_OUT, _START != _END)
    frontier = steps.with_columns(via=_START)
    max_value_count = min(max(VALUE_BUDGET // max(entity_count, 1), MIN_VALUES_PER_ENTITY), MAX_VALUES_PER_ENTITY)
    is_frequent_path = pl.len().over("path") >= MIN_PATH_SUPPORT * entity_count
    for depth in range(1, MAX_ENTITY_DEPTH + 1):
        frontier = frontier.filter(is_frequent_path)
        frontier = frontier.filter(pl.len().over("start") <= MAX_VALUES_PER_ENTITY)
        reached_values = _extend_paths(frontier, values).select("start", "path", "end")
        if depth == 1:
            references = frontier.join(values, on="start", how="semi")
            references = references.join(iri_names.select(end="start", name="end"), on="end")
            reached_values = pl.concat([reached_values, references.select(_START, _PATH, end="name")])
        value_tables.append(reached_values.filter(is_frequent_path).with_columns(depth=depth))
        is_budget_spent = sum(map(len, value_tables)) > max(VALUE_BUDGET, max_value_count * entity_count) / 2
        if depth == MAX_ENTITY_DEPTH or is_budget_spent:
            break
        frontier = _extend_paths(frontier.rename({"via": "previous"}), steps)
        frontier = frontier.filter(_END != _START, pl.col("previous") != _END).drop("previous")
    return _keep_nearest_values(pl.concat(value_tables).unique(), max_value_count)


def _keep_nearest_values(values: pl.DataFrame, max_value_count: int) -> pl.DataFrame:
    """Keep all of an entity's own values, and fill up to `max_value_count` by depth and then by path frequency."""
    path_ranks = values["path"].value_counts().sort("count", _PATH.cast(pl.String), descending=[True, False])
    path_ranks = path_ranks.drop("count").with_row_index("path_rank")
    values = values.join(path_ranks, on="path").sort("start", "depth", "path_rank", "end")
    row_index = pl.int_range(pl.len())
    index_in_entity = row_index - pl.when(_START.is_first_distinct()).then(row_index).forward_fill()
    return values.filter((pl.col("depth") == 0) | (index_in_entity < max_value_count)).drop("path_rank")


def _is_blank(term: pl.Expr) -> pl.Expr:
    return term.str.starts_with("_:")


def _extend_paths(paths: pl.DataFrame, steps: pl.DataFrame) -> pl.DataFrame:
    """Continue each of `paths` by each of `steps` that starts at its end. The column `via` is the node in between."""
    joined = paths.join(steps.select(end="start", step="path", step_end="end"), on="end")
    # The strings are concatenated once for each distinct combination, not for each row.
    extended_path = pl.concat_str(_PATH, "step", separator=" ").cast(paths.schema["path"])
    combinations = joined.select("path", "step").unique().with_columns(extended_path=extended_path)
    joined = joined.join(combinations, on=["path", "step"])
    return joined.with_columns(path="extended_path", via=_END, end="step_end").drop("step", "step_end", "extended_path")


def _flatten_lists(edges: pl.DataFrame, values: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Make the members of each RDF list direct objects of the property that refers to the list."""
    rest_edges = edges.filter(_PATH == _RDF_REST)
    if rest_edges.is_empty():
        return edges, values
    edges = edges.filter(_PATH != _RDF_REST)
    ends_in_list_node = _END.is_in(rest_edges["start"].implode())
    list_nodes = [edges.filter(ends_in_list_node)]
    while len(list_nodes) < MAX_LIST_LENGTH and len(list_nodes[-1]):
        successors = list_nodes[-1].join(rest_edges.select(end="start", rest="end"), on="end")
        list_nodes.append(successors.select(_START, _PATH, end="rest").unique())

    def attach_members(table: pl.DataFrame) -> pl.DataFrame:
        first_triples = table.filter(_PATH == _RDF_FIRST).select(end="start", member="end")
        members = pl.concat(list_nodes).join(first_triples, on="end")
        return pl.concat([table.filter(_PATH != _RDF_FIRST), members.select(_START, _PATH, end="member")])

    return attach_members(edges).filter(~ends_in_list_node), attach_members(values)
