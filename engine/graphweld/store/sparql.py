"""Executes a user's read-only SPARQL query on a store."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.errors import InputError, ParseError
from graphweld.rdf.vocabulary import MERGED_GRAPH, PREFIXES
from graphweld.store import merged, staleness
from graphweld.store.database import Database
from graphweld.store.query_rewriting import MergedViewQuery
from graphweld.store.sparql_validation import (
    QUERY_KEYWORDS,
    check_complexity,
    check_syntax,
    convert_syntax_error,
    may_access_network,
    tokenize_sparql,
)

_UPDATE_KEYWORDS = {"INSERT", "DELETE", "LOAD", "CLEAR", "DROP", "CREATE", "COPY", "MOVE", "ADD", "WITH"}
_FORM_KEYWORDS = QUERY_KEYWORDS | _UPDATE_KEYWORDS


class QueryDataset(NamedTuple):
    """The RDF dataset of a query. If `named_graphs` is None, all named graphs of the store are visible."""

    default_graphs: list[ox.NamedNode]
    named_graphs: list[ox.NamedNode] | None


def execute_query(
    database: Database,
    query: str,
    *,
    base_iri: str | None = None,
    dataset: QueryDataset | None = None,
    default_graph: str | None = None,
    custom_functions: Mapping[ox.NamedNode, Callable[..., Any]] = {},
    report_staleness: Callable[[str], None] = staleness.issue_warning,
) -> Any:
    """Return Oxigraph's lazy result.

    The default graph is that of `dataset`, or else of the query's FROM clauses, or else `default_graph`, or else
    the store's default graph. Raises InputError for a syntax error, an update, SERVICE, or a query beyond the limits.

    A query on the merged view may use the IRIs of any source. If that view is stale, `report_staleness` gets a notice.
    """
    tokens = tokenize_sparql(query)
    check_complexity(tokens)
    form_index = next((index for index, token in enumerate(tokens) if token.upper() in _FORM_KEYWORDS), None)
    if form_index is not None and tokens[form_index].upper() in _UPDATE_KEYWORDS:
        raise InputError(
            "This is a SPARQL update, and a query only reads. Send it to a server, or edit the file and load it again."
        )
    has_dataset_clause = any(token.upper() == "FROM" for token in tokens)
    if has_dataset_clause or may_access_network(query):
        check_syntax(query, base_iri)
    if has_dataset_clause and not dataset:
        dataset = _parse_dataset_clauses(tokens, " ".join(tokens[:form_index]), base_iri)

    store, default_graphs, named_graphs = _prepare_dataset(database, dataset, default_graph)
    if merged.has_merged_view(database.store):
        default_iris = [graph.value for graph in dataset.default_graphs] if dataset else [default_graph]
        view_query = MergedViewQuery(query, base_iri, set(default_iris) == {MERGED_GRAPH})
        if view_query.reads_view:
            check_syntax(query, base_iri)  # so that the position of an error refers to the original text
            query = view_query.rewrite_iris(partial(merged.read_canonical_term, database.store))
        if (view_query.reads_view or MERGED_GRAPH in default_iris) and (
            notice := staleness.describe_staleness(database.store)
        ):
            report_staleness(notice)
    try:
        return store.query(
            query,
            base_iri=base_iri,
            prefixes=PREFIXES,
            default_graph=default_graphs,
            named_graphs=named_graphs,
            custom_functions=dict(custom_functions),
        )
    except SyntaxError as error:
        raise convert_syntax_error(error, "The query") from error
    except RuntimeError as error:
        raise ParseError("The query", None, str(error)) from error


def resolve_iris(iri_tokens: list[str], prologue: str, base_iri: str | None) -> list[ox.NamedNode]:
    """Expand prefixed names and relative IRIs under the declarations in `prologue`. Duplicates are removed."""
    query = f"{prologue} SELECT DISTINCT ?g {{ VALUES ?g {{ {' '.join(iri_tokens)} }} }}"
    check_syntax(query, base_iri)
    solutions: Any = ox.Store().query(query, base_iri=base_iri, prefixes=PREFIXES)
    return [iri for (iri,) in solutions]


def _parse_dataset_clauses(tokens: list[str], prologue: str, base_iri: str | None) -> QueryDataset:
    """Return the dataset that the FROM and FROM NAMED clauses of a syntactically valid query describe."""
    default_tokens = []
    named_tokens = []
    for index, token in enumerate(tokens):
        if token.upper() != "FROM":
            continue
        if tokens[index + 1].upper() == "NAMED":
            named_tokens.append(tokens[index + 2])
        else:
            default_tokens.append(tokens[index + 1])
    return QueryDataset(
        resolve_iris(default_tokens, prologue, base_iri), resolve_iris(named_tokens, prologue, base_iri)
    )


def _prepare_dataset(
    database: Database, dataset: QueryDataset | None, default_graph: str | None
) -> tuple[ox.Store, list[Any], list[Any]]:
    """Return the store on which to run a query, its default graphs and its named graphs."""
    store_default_graphs = database.get_default_graphs()  # in memory, this also refreshes the views
    if dataset is None:
        default_graphs = [ox.NamedNode(default_graph)] if default_graph else store_default_graphs
        return database.store, default_graphs, database.get_named_graphs()

    default_graphs = list(dict.fromkeys(dataset.default_graphs))
    named_graphs = database.get_named_graphs() if dataset.named_graphs is None else dataset.named_graphs
    if len(default_graphs) <= 1:
        return database.store, default_graphs, named_graphs
    # Oxigraph would match a triple once per default graph that contains it, so their union is materialized.
    union_store = ox.Store()
    for graph in default_graphs:
        _copy_graph(database.store, graph, union_store, ox.DefaultGraph())
    for graph in named_graphs:
        _copy_graph(database.store, graph, union_store, graph)
    return union_store, [ox.DefaultGraph()], named_graphs


def _copy_graph(
    store: ox.Store, graph: ox.NamedNode, target_store: ox.Store, target_graph: ox.NamedNode | ox.DefaultGraph
) -> None:
    quads = store.quads_for_pattern(None, None, None, graph)
    target_store.bulk_extend(
        ox.Quad(subject, predicate, object_, target_graph) for subject, predicate, object_, _ in quads
    )
