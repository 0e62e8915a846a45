"""The requests that the server sends to its workers, and their replies.

A worker only reads. What a request would write comes back in its reply, for the server to commit. This module imports
no numerical library, since the server process needs it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from graphweld.pipeline.run_writers import RunBatch
from graphweld.store.database import Change

JsonObject: TypeAlias = dict[str, Any]
ReplyT = TypeVar("ReplyT")


class WorkerRequest(Generic[ReplyT]):
    """Base class. `worker.HANDLER_BY_REQUEST_TYPE` has a function for each subclass, which returns a `ReplyT`."""


class ResponseBody(NamedTuple):
    """A complete response body: its bytes or, for a large one, a temporary file that the receiver deletes."""

    media_type: str
    content: bytes | Path
    warning: str | None = None  # one line of ASCII, which is sent in a header


# SPARQL and the Graph Store Protocol. A `graph_iri` of None is the default graph.


class ProtocolDataset(NamedTuple):
    """The RDF dataset that the protocol's parameters specify. Without any IRI, the operation's own dataset applies."""

    default_graph_iris: list[str]
    named_graph_iris: list[str]


class RdfPayload(NamedTuple):
    media_type: str  # a key of `content_negotiation.RDF_FORMAT_BY_MEDIA_TYPE`
    content: bytes


class EditReply(NamedTuple):
    change: Change
    creates_graph: bool = False


@dataclass(frozen=True)
class QueryRequest(WorkerRequest[ResponseBody]):
    query: str
    accept_header: str
    base_iri: str
    dataset: ProtocolDataset
    uses_merged_view: bool
    escapes_formulas: bool  # in CSV, so that a spreadsheet reads every cell as text
    uses_golden_view: bool = False  # the merged view has only the surviving values


@dataclass(frozen=True)
class UpdateRequest(WorkerRequest[EditReply]):
    update: str
    base_iri: str
    dataset: ProtocolDataset


@dataclass(frozen=True)
class ReadGraphRequest(WorkerRequest[ResponseBody]):
    graph_iri: str | None
    accept_header: str
    omits_triples: bool  # for HEAD


@dataclass(frozen=True)
class WriteGraphRequest(WorkerRequest[EditReply]):
    graph_iri: str | None
    http_method: str  # PUT, POST or DELETE
    payloads: list[RdfPayload]
    base_iri: str  # for a payload of the default graph


# The Reconciliation API


@dataclass(frozen=True)
class ReconcileRequest(WorkerRequest[list[list[JsonObject]]]):
    queries: list[JsonObject]  # as `ReconciliationService.reconcile` takes them


@dataclass(frozen=True)
class SuggestRequest(WorkerRequest[list[JsonObject]]):
    kind: str  # entity, type or property
    prefix: str = ""
    cursor: int = 0


@dataclass(frozen=True)
class ProposePropertiesRequest(WorkerRequest[list[JsonObject]]):
    type_name: str  # an IRI or a name
    limit: int


@dataclass(frozen=True)
class DataExtensionRequest(WorkerRequest[JsonObject]):
    entity_iris: list[str]
    property_limits: list[tuple[str, int]]  # each property with its maximum number of values, or 0 for all


# Tasks


class TaskReply(NamedTuple):
    batches: list[RunBatch]
    run_id: str
    summary: str


@dataclass(frozen=True)
class TaskRequest(WorkerRequest[TaskReply]):
    task_name: str
    source_names: list[str]
    options: JsonObject
    result_path: Path  # where the worker writes the result as TSV


@dataclass(frozen=True)
class MappingExportRequest(WorkerRequest[ResponseBody]):
    run_id: str | None
    format_name: str  # sssom or alignment


# The web page


@dataclass(frozen=True)
class OverviewRequest(WorkerRequest[JsonObject]):
    pass


@dataclass(frozen=True)
class EntityRequest(WorkerRequest[JsonObject]):
    iri: str
    includes_linked_entities: bool = True


@dataclass(frozen=True)
class ReviewQueueRequest(WorkerRequest[list[JsonObject]]):
    limit: int
    task_name: str | None


@dataclass(frozen=True)
class ReviewSampleRequest(WorkerRequest[JsonObject]):
    size: int
    run_id: str | None
    task_name: str | None


@dataclass(frozen=True)
class ReportRequest(WorkerRequest[ResponseBody]):
    pass
