"""A worker's handlers for the web page: the overview, an entity, the review queue and the report."""

import io
from collections import Counter
from typing import Any

import pyoxigraph as ox

from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, PROV, PROVENANCE_GRAPH, abbreviate_iri
from graphweld.server.http_errors import HTTPError
from graphweld.server.worker_context import OpenSnapshot, WorkerContext
from graphweld.server.worker_requests import (
    EntityRequest,
    JsonObject,
    OverviewRequest,
    ReportRequest,
    ResponseBody,
    ReviewQueueRequest,
    ReviewSampleRequest,
)
from graphweld.statements import Statement
from graphweld.store import confidences, merged, provenance, runs, staleness
from graphweld.store.provenance import Run, Source
from graphweld.store.review import ReviewItem

MAX_STATEMENTS_PER_IRI = 100


def handle_overview(context: WorkerContext, request: OverviewRequest) -> JsonObject:
    database = context.snapshot.database
    engine = context.snapshot.engine
    review_counts = _count_review_candidates(database.store)
    return {
        "name": database.path and database.path.name,
        "merged": merged.has_merged_view(database.store),
        "warning": staleness.describe_staleness(database.store),
        "decisions": len(runs.read_decisions(database)),
        "sources": [_serialize_source(source) for source in engine.sources()],
        "runs": [_serialize_run(run, review_counts[ox.NamedNode(run.activity)]) for run in engine.runs()],
    }


def handle_entity(context: WorkerContext, request: EntityRequest) -> JsonObject:
    describer = context.snapshot.entity_describer
    iri = parse_iri(request.iri)
    description = describer.describe_entity(iri, request.includes_linked_entities)
    if not any(member["from"] for member in description["members"]):
        raise HTTPError(404, f"No source mentions <{iri}>.")
    member_iris = {member["iri"] for member in description["members"]}
    return description | {
        "statements": _list_statements(context.snapshot, member_iris),
        "uses": describer.sample_property_usage(iri),
        "warning": staleness.describe_staleness(context.snapshot.database.store)
        if request.includes_linked_entities
        else None,
    }


def handle_review_queue(context: WorkerContext, request: ReviewQueueRequest) -> list[JsonObject]:
    items = context.snapshot.engine.review(request.limit, task=request.task_name)
    return _serialize_review_items(context.snapshot, items)


def handle_review_sample(context: WorkerContext, request: ReviewSampleRequest) -> JsonObject:
    sample = context.snapshot.engine.review_sample(request.size, run=request.run_id, task=request.task_name)
    return sample._asdict() | {"questions": _serialize_review_items(context.snapshot, sample.questions)}


def handle_report(context: WorkerContext, request: ReportRequest) -> ResponseBody:
    file = io.BytesIO()
    context.snapshot.engine.report(file)
    return ResponseBody("text/html", file.getvalue())


def _count_review_candidates(store: ox.Store) -> Counter[Any]:
    """Count the review candidates of each run, by the node of its activity."""
    generated_by = ox.NamedNode(PROV + "wasGeneratedBy")
    provenance_graph = ox.NamedNode(PROVENANCE_GRAPH)
    return Counter(
        quad.object
        for node in confidences.find_review_nodes(store)
        for quad in store.quads_for_pattern(node, generated_by, None, provenance_graph)
    )


def _list_statements(snapshot: OpenSnapshot, iris: set[str]) -> list[JsonObject]:
    """Return the decisions on `iris` and the undecided predictions about them, by descending confidence."""
    decisions = runs.read_decided_statements(snapshot.database)
    decided_triples = {triple for decision in decisions for triple in runs.list_equivalent_triples(decision.triple)}
    predictions = {
        statement
        for iri in iris
        for _, statement in provenance.read_statements_about(
            snapshot.database.store, iri, max_count=MAX_STATEMENTS_PER_IRI
        )
        if statement.triple not in decided_triples
    }
    statements = [*predictions, *(decision for decision in decisions if iris & {decision.subject, decision.object})]
    statements.sort(key=lambda statement: (-statement.confidence, statement))
    return [
        _serialize_statement(snapshot, statement) | {"decided": statement.triple in decided_triples}
        for statement in statements
    ]


def _serialize_review_items(snapshot: OpenSnapshot, items: list[ReviewItem]) -> list[JsonObject]:
    return [_serialize_statement(snapshot, item.statement) | {"run": item.run, "why": item.why} for item in items]


def _serialize_statement(snapshot: OpenSnapshot, statement: Statement) -> JsonObject:
    describe_term = snapshot.entity_describer.describe_term
    return {
        "subject": describe_term(statement.subject),
        "predicate": describe_term(statement.predicate) | {"short": abbreviate_iri(statement.predicate)},
        "object": describe_term(statement.object),
        "confidence": statement.confidence,
        "status": statement.status,
        "link": statement.predicate in EQUIVALENCE_PREDICATES,
        "reasons": [
            {"signal": reason.signal, "weight": reason.weight, "detail": reason.detail} for reason in statement.reasons
        ],
    }


def _serialize_source(source: Source) -> JsonObject:
    modified_time = source.edited or source.loaded
    return {"name": source.name, "graph": source.graph, "triples": source.triples, "changed": modified_time.isoformat()}


def _serialize_run(run: Run, review_count: int) -> JsonObject:
    return {
        "id": run.id,
        "task": run.task,
        "method": run.method,
        "inputs": run.inputs,
        "ended": run.ended.isoformat(),
        "summary": run.summary,
        "asserted": run.asserted,
        "stale": run.stale,
        "close": review_count,
    }
