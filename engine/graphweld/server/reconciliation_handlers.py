"""A worker's handlers for the Reconciliation API."""

from graphweld.server.worker_context import WorkerContext
from graphweld.server.worker_requests import (
    DataExtensionRequest,
    JsonObject,
    ProposePropertiesRequest,
    ReconcileRequest,
    SuggestRequest,
)


def handle_reconcile(context: WorkerContext, request: ReconcileRequest) -> list[list[JsonObject]]:
    return context.get_reconciliation_service().reconcile_queries(request.queries)


def handle_suggest(context: WorkerContext, request: SuggestRequest) -> list[JsonObject]:
    return context.get_reconciliation_service().suggest_terms(request.kind, request.prefix, request.cursor)


def handle_propose_properties(context: WorkerContext, request: ProposePropertiesRequest) -> list[JsonObject]:
    return context.get_reconciliation_service().propose_properties(request.type_name, request.limit)


def handle_data_extension(context: WorkerContext, request: DataExtensionRequest) -> JsonObject:
    return context.get_reconciliation_service().extend_entities(request.entity_iris, request.property_limits)
