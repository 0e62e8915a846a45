"""A worker's handlers for the SPARQL Protocol and the Graph Store Protocol."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.rdf import parsing
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import CANONICAL_IRIS_GRAPH, MERGED_GRAPH
from graphweld.results.query_results import write_query_result
from graphweld.server.content_negotiation import (
    RDF_FORMAT_BY_MEDIA_TYPE,
    RDF_MEDIA_TYPES,
    RESULT_FORMAT_BY_MEDIA_TYPE,
    RESULT_MEDIA_TYPES,
    select_media_type,
)
from graphweld.server.entity_handlers import get_golden_view
from graphweld.server.http_errors import HTTPError
from graphweld.server.response_bodies import buffer_response_body
from graphweld.server.worker_context import WorkerContext
from graphweld.server.worker_requests import (
    EditReply,
    ProtocolDataset,
    QueryRequest,
    RdfPayload,
    ReadGraphRequest,
    ResponseBody,
    UpdateRequest,
    WriteGraphRequest,
)
from graphweld.store import export, staleness, updates
from graphweld.store.database import Database
from graphweld.store.edits import StoreEditor
from graphweld.store.sparql import QueryDataset


def handle_query(context: WorkerContext, request: QueryRequest) -> ResponseBody:
    snapshot = context.snapshot
    stored_runs, evaluator = (
        get_golden_view(context) if request.uses_golden_view else (snapshot.stored_runs, context.function_evaluator)
    )
    default_graph = snapshot.database.get_merged_graph() if request.uses_merged_view else None
    notices: list[str] = []
    try:
        result = evaluator.execute_query(
            stored_runs,
            request.query,
            base_iri=request.base_iri,
            dataset=_parse_dataset(request.dataset),
            default_graph=default_graph,
            report_staleness=notices.append,
        )
        if isinstance(result, ox.QueryTriples):
            body = _serialize_triples(context, result, request.accept_header)
        else:
            body = _serialize_solutions(context, result, request)
    except RuntimeError as error:  # Oxigraph's evaluation error, which a lazy result raises during serialization
        raise InputError(f"The query: {error}.") from error
    return body._replace(warning=next(iter(notices), None))


def handle_update(context: WorkerContext, request: UpdateRequest) -> EditReply:
    with StoreEditor(context.snapshot.database, context.directory) as editor:
        try:
            updates.execute_update(editor, request.update, request.base_iri, _parse_dataset(request.dataset))
        except RuntimeError as error:
            raise InputError(f"The update: {error}.") from error
        return EditReply(editor.build_change())


def handle_read_graph(context: WorkerContext, request: ReadGraphRequest) -> ResponseBody:
    database = context.snapshot.database
    _check_graph_exists(database, request.graph_iri)
    if request.omits_triples:
        graphs = []
    elif request.graph_iri is None:
        graphs = database.get_default_graphs()
    else:
        graphs = [ox.NamedNode(request.graph_iri)]
    quads = chain.from_iterable(database.store.quads_for_pattern(None, None, None, graph) for graph in graphs)
    body = _serialize_triples(context, (quad.triple for quad in quads), request.accept_header)
    if request.graph_iri in (MERGED_GRAPH, CANONICAL_IRIS_GRAPH):
        return body._replace(warning=staleness.describe_staleness(database.store))
    return body


def handle_write_graph(context: WorkerContext, request: WriteGraphRequest) -> EditReply:
    database = context.snapshot.database
    if request.http_method == "DELETE":
        _check_graph_exists(database, request.graph_iri)
    creates_graph = not _has_graph(database, request.graph_iri)
    with StoreEditor(database, context.directory) as editor:
        if request.http_method != "POST":
            editor.clear(request.graph_iri, keep_graph=request.http_method == "PUT")
        for payload in request.payloads:
            editor.insert(_parse_payload(payload, request.graph_iri or request.base_iri), request.graph_iri)
        return EditReply(editor.build_change(), creates_graph)


def _has_graph(database: Database, graph_iri: str | None) -> bool:
    return graph_iri is None or ox.NamedNode(parse_iri(graph_iri)) in database.get_named_graphs()


def _check_graph_exists(database: Database, graph_iri: str | None) -> None:
    if not _has_graph(database, graph_iri):
        raise HTTPError(404, f"There is no graph <{graph_iri}>.")


def _parse_dataset(dataset: ProtocolDataset) -> QueryDataset | None:
    default_graphs = [ox.NamedNode(parse_iri(iri)) for iri in dataset.default_graph_iris]
    named_graphs = [ox.NamedNode(parse_iri(iri)) for iri in dataset.named_graph_iris]
    return QueryDataset(default_graphs, named_graphs) if default_graphs or named_graphs else None


def _parse_payload(payload: RdfPayload, base_iri: str) -> Iterable[ox.Triple]:
    document = parsing.read_request_body(payload.content, RDF_FORMAT_BY_MEDIA_TYPE[payload.media_type], base_iri)
    quads = list(document.iter_quads())
    if any(not isinstance(quad.graph_name, ox.DefaultGraph) for quad in quads):
        raise InputError("The request has named graphs. Send each one in a request of its own.")
    return (quad.triple for quad in quads)


def _serialize_triples(context: WorkerContext, triples: Iterable[ox.Triple], accept_header: str) -> ResponseBody:
    media_type = select_media_type(accept_header, RDF_MEDIA_TYPES)
    rdf_format = RDF_FORMAT_BY_MEDIA_TYPE[media_type]
    return buffer_response_body(media_type, context.directory, lambda file: export.write_rdf(triples, file, rdf_format))


def _serialize_solutions(context: WorkerContext, result: Any, request: QueryRequest) -> ResponseBody:
    """Serialize the result of a SELECT or an ASK query."""
    media_type = select_media_type(request.accept_header, RESULT_MEDIA_TYPES)

    def write_result(file: Any) -> None:
        if request.escapes_formulas and media_type == "text/csv":
            write_query_result(result, file, "csv")
        else:
            result.serialize(file, RESULT_FORMAT_BY_MEDIA_TYPE[media_type])

    return buffer_response_body(media_type, context.directory, write_result)
