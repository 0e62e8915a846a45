"""The records of sources, runs, statements and decisions, and their representation in RDF 1.1 with PROV-O.

The predicates and classes used here are part of the store format. `ontologies/graphweld.ttl` defines them.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import pyoxigraph as ox

from graphweld.rdf.vocabulary import (
    ACTIVITY_NAMESPACE,
    GW,
    PREFIXES,
    PROV,
    PROVENANCE_GRAPH,
    RDF,
    RDF_TYPE,
    RDFS,
    RESERVED_NAMESPACE,
    XSD,
    get_local_name,
    get_run_graph_iri,
    get_source_graph_iri,
)
from graphweld.statements import Note, Severity, Statement, Status, Triple
from graphweld.store.quads import format_line_end, list_type_properties, serialize_properties

# The key of `Run.settings` that lists the ids of a run's steps. Only the run that defines the merged view has it.
STEP_RUNS_KEY = "steps"
REIFICATION_PREDICATES = (RDF + "subject", RDF + "predicate", RDF + "object")

GENERATED_AT = PROV + "generatedAtTime"
SUSPENDED = GW + "suspended"
# Holds what is neither queried nor exported: the paths of files, and the records that decisions are about.
PRIVATE_GRAPH = RESERVED_NAMESPACE + "private"

_PROVENANCE_NODE = ox.NamedNode(PROVENANCE_GRAPH)


@dataclass(frozen=True)
class TableSchema:
    """A table of a source, as the direct mapping converted it. The field names are part of the store format."""

    name: str
    class_iri: str  # the class of its rows
    key_columns: list[str]  # the names of the columns that identify a row; empty if the table has no key
    columns: dict[str, str]  # the property IRI of each column name, in file order
    part: str = ""  # the name of the sheet or the database's table; empty if the file is one table or one document
    namespace: str = ""  # of its columns and its class
    row_namespace: str = ""  # of its rows; longer than `namespace` for a list within a document
    digest: str = ""  # of what was read, before the rows had IRIs


@dataclass(frozen=True)
class Source:
    """A graph that a user loaded."""

    name: str
    location: str | None  # the IRI of the file or endpoint; None for a Python object
    digest: str  # the SHA-256 of the content
    triples: int
    loaded: datetime
    notes: tuple[str, ...] = field(default=(), compare=False)  # what was repaired or omitted while reading
    edited: datetime | None = None  # when a SPARQL update last changed it
    graph: str = ""  # derived from `name`, unless an update created the source
    tables: tuple[TableSchema, ...] = field(default=(), compare=False, repr=False)  # empty for RDF
    base: str | None = None  # the IRI that, with `name`, starts the IRIs of its rows and resolves its relative IRIs
    prefixes: dict[str, str] = field(default_factory=dict, compare=False, repr=False)  # those that its file declares

    def __post_init__(self) -> None:
        object.__setattr__(self, "graph", self.graph or get_source_graph_iri(self.name))

    @property
    def version(self) -> str:
        """A string that changes whenever the triples do."""
        return self.digest + (self.edited.isoformat() if self.edited else "")


@dataclass(frozen=True)
class Run:
    """One execution of a task. Its `id` depends only on the task, the sources and the identity parameters."""

    id: str
    task: str
    method: str
    inputs: tuple[str, ...]  # the names of the sources
    settings: dict[str, Any]
    started: datetime
    ended: datetime
    summary: tuple[Note, ...] = ()
    asserted: int = 0  # the number of asserted statements
    stale: bool = False  # whether a source has changed since the run read it
    used: tuple[str, ...] = field(default=(), compare=False)  # the graph IRIs of the sources

    @property
    def graph(self) -> str:
        """The IRI of the graph with the asserted triples."""
        return get_run_graph_iri(self.id)

    @property
    def activity(self) -> str:
        """The IRI of the run's prov:Activity."""
        return ACTIVITY_NAMESPACE + self.id


def get_current_time() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


def compute_fingerprint(*values: object) -> str:
    """Hash JSON-serializable `values` to 16 hexadecimal digits. Stored ids depend on this function."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def get_file_name(location: str | None) -> str | None:
    """Return the name of the file at a `Source.location`, or None if that is not a file.

    >>> get_file_name("file:///data/my%20shop.xlsx#Orders"), get_file_name("postgresql://host/shop")
    ('my shop.xlsx', None)
    """
    return get_local_name(location.partition("#")[0]) if location and location.startswith("file:") else None


def get_statement_iri(run_id: str | None, triple: Triple) -> str:
    """Return the IRI of the node that reifies `triple` as a statement of the run `run_id`."""
    digest = hashlib.blake2b(f"{run_id} {' '.join(triple)}".encode(), digest_size=10).hexdigest()
    return f"{RESERVED_NAMESPACE}statement:{digest}"


# Serialization. Each function returns N-Quads, and a `graph` of None denotes the default graph.


def serialize_source(source: Source) -> str:
    """Describe `source` in the provenance graph, and the path of its file in the private graph."""
    location = source.location and ox.NamedNode(source.location)
    file_name = get_file_name(source.location)
    description = serialize_properties(
        source.graph,
        PROVENANCE_GRAPH,
        *list_type_properties(GW + "Source", GW + "Graph", PROV + "Entity"),
        (RDFS + "label", source.name),
        (GW + "fileName", file_name) if file_name else (PROV + "hadPrimarySource", location),
        (PROV + "generatedAtTime", source.loaded),
        (GW + "changedAt", source.edited or source.loaded),
        (GW + "editedAt", source.edited),
        (GW + "digest", source.digest),
        (GW + "triples", source.triples),
        (GW + "tables", tuple(map(asdict, source.tables)) or None),
        (GW + "base", source.base),
        (GW + "prefixes", source.prefixes or None),
    )
    if file_name:
        description += serialize_properties(source.graph, PRIVATE_GRAPH, (PROV + "hadPrimarySource", location))
    return description


def serialize_member_graph(member_graph: str, change_time: datetime) -> str:
    """Declare `member_graph`, which belongs to no source or run, as a member of the default graph."""
    return serialize_properties(
        member_graph, PROVENANCE_GRAPH, *list_type_properties(GW + "Graph"), (GW + "changedAt", change_time)
    )


def serialize_run(run: Run, graph: str | None) -> str:
    """Describe the activity of `run` and the graph that it generated."""
    source_graphs = run.used or map(get_source_graph_iri, run.inputs)
    activity_description = serialize_properties(
        run.activity,
        graph,
        *list_type_properties(GW + "Run", PROV + "Activity"),
        (RDFS + "label", run.id),
        (GW + "task", run.task),
        (GW + "method", run.method),
        (GW + "inputs", run.inputs),
        *((PROV + "used", ox.NamedNode(source_graph)) for source_graph in source_graphs),
        (GW + "settings", run.settings),
        (GW + "summary", run.summary),
        (GW + "severities", tuple(note.severity for note in run.summary)),
        (GW + "asserted", run.asserted),
        (GW + "stale", run.stale),
        (PROV + "startedAtTime", run.started),
        (PROV + "endedAtTime", run.ended),
    )
    graph_description = serialize_properties(
        run.graph,
        graph,
        *list_type_properties(GW + "Graph", PROV + "Entity"),
        (PROV + "wasGeneratedBy", ox.NamedNode(run.activity)),
        (GW + "changedAt", run.ended),
    )
    return activity_description + graph_description


def serialize_asserted_triples(statements: Iterable[Statement], graph: str | None) -> Iterator[str]:
    """Yield the triple of each asserted statement."""
    line_end = format_line_end(graph)
    return (
        f"<{statement.subject}> <{statement.predicate}> <{statement.object}>{line_end}"
        for statement in statements
        if statement.status == Status.ASSERTED
    )


def serialize_statements(statements: Iterable[Statement], run: Run | None, graph: str | None) -> Iterator[str]:
    """Yield the reification of each statement. `serialize_properties` would be too slow for millions of them."""
    line_end = format_line_end(graph)
    run_id = run.id if run else None
    for subject, predicate, object_, confidence, evidence, status in statements:
        node = f"<{get_statement_iri(run_id, (subject, predicate, object_))}>"
        reification = (
            f"{node} <{RDF_TYPE}> <{GW}Guess>{line_end}"
            f"{node} <{RDF}subject> <{subject}>{line_end}"
            f"{node} <{RDF}predicate> <{predicate}>{line_end}"
            f"{node} <{RDF}object> <{object_}>{line_end}"
            f'{node} <{GW}confidence> "{confidence!r}"^^<{XSD}double>{line_end}'
            f'{node} <{GW}status> "{status}"{line_end}'
            f"{node} <{GW}evidence> {ox.Literal(evidence)}{line_end}"
        )
        if run:
            reification += f"{node} <{PROV}wasGeneratedBy> <{run.activity}>{line_end}"
        yield reification


def serialize_decision(decision_iri: str, triple: Triple, is_accepted: bool, decision_time: datetime) -> str:
    """Describe a person's decision on `triple` in the provenance graph."""
    return serialize_properties(
        decision_iri,
        PROVENANCE_GRAPH,
        *list_type_properties(GW + "Decision", PROV + "Entity"),
        *zip(REIFICATION_PREDICATES, map(ox.NamedNode, triple), strict=True),
        (GW + "accepted", is_accepted),
        (PROV + "generatedAtTime", decision_time),
    )


# Deserialization


def select_rows(store: ox.Store, variables: str, pattern: str, graph: str | None = PROVENANCE_GRAPH) -> list[list[Any]]:
    """Run `SELECT variables { pattern }` on `graph`. Each value is an IRI or a lexical form, or None if unbound."""
    solutions: Any = store.query(
        f"SELECT {variables} {{ {pattern} }}",
        prefixes=PREFIXES,
        default_graph=ox.NamedNode(graph) if graph else ox.DefaultGraph(),
    )
    return [[None if term is None else term.value for term in solution] for solution in solutions]


def read_sources(store: ox.Store) -> list[Source]:
    """Return the sources in the order in which they were loaded."""
    rows = select_rows(
        store,
        "?source ?name ?location ?digest ?triples ?loaded ?edited ?tables ?base ?prefixes",
        """?source a gw:Source; rdfs:label ?name; gw:digest ?digest; gw:triples ?triples; prov:generatedAtTime ?loaded
        OPTIONAL { ?source prov:hadPrimarySource ?location } OPTIONAL { ?source gw:editedAt ?edited }
        OPTIONAL { ?source gw:tables ?tables } OPTIONAL { ?source gw:base ?base }
        OPTIONAL { ?source gw:prefixes ?prefixes }""",
    )
    file_locations = dict(select_rows(store, "?source ?file", "?source prov:hadPrimarySource ?file", PRIVATE_GRAPH))
    sources = (
        Source(
            name=name,
            location=file_locations.get(graph, location),
            digest=digest,
            triples=int(triple_count),
            loaded=datetime.fromisoformat(loaded),
            edited=datetime.fromisoformat(edited) if edited else None,
            graph=graph,
            tables=parse_table_schemas(tables or "[]"),
            base=base,
            prefixes=json.loads(prefixes or "{}"),
        )
        for graph, name, location, digest, triple_count, loaded, edited, tables, base, prefixes in rows
    )
    return sorted(sources, key=lambda source: source.loaded)


def parse_table_schemas(tables_json: str) -> tuple[TableSchema, ...]:
    """Deserialize the value of gw:tables."""
    return tuple(TableSchema(**fields) for fields in json.loads(tables_json))


def read_runs(store: ox.Store) -> list[Run]:
    """Return the runs in the order in which they ended. `Run.used` is not read."""
    rows = select_rows(
        store,
        "?id ?task ?method ?inputs ?settings ?started ?ended ?summary ?asserted ?stale ?severities",
        """?run a gw:Run; rdfs:label ?id; gw:task ?task; gw:method ?method; gw:inputs ?inputs; gw:settings ?settings;
        prov:startedAtTime ?started; prov:endedAtTime ?ended; gw:summary ?summary;
        gw:asserted ?asserted; gw:stale ?stale OPTIONAL { ?run gw:severities ?severities }""",
    )
    runs = (
        Run(
            id=run_id,
            task=task,
            method=method,
            inputs=tuple(json.loads(inputs)),
            settings=json.loads(settings),
            started=datetime.fromisoformat(started),
            ended=datetime.fromisoformat(ended),
            summary=_parse_summary(summary, severities),
            asserted=int(asserted_count),
            stale=stale == "true",
        )
        for run_id, task, method, inputs, settings, started, ended, summary, asserted_count, stale, severities in rows
    )
    return sorted(runs, key=lambda run: run.ended)


def _parse_summary(lines_json: str, severities_json: str | None) -> tuple[Note, ...]:
    """Deserialize a summary. Notes that were stored without severities have the default one."""
    lines = json.loads(lines_json)
    if severities_json is None:
        return tuple(map(Note, lines))
    return tuple(map(Note, lines, map(Severity, json.loads(severities_json))))


def read_decisions(store: ox.Store) -> dict[Triple, bool]:
    """Return whether each decided triple was accepted, sorted by triple. Suspended decisions are omitted."""
    quads = store.quads_for_pattern(None, ox.NamedNode(GW + "accepted"), None, _PROVENANCE_NODE)
    decisions = (
        (get_reified_triple(properties), properties[GW + "accepted"] == "true")
        for properties in (read_properties(store, quad.subject) for quad in quads)
        if SUSPENDED not in properties
    )
    return dict(sorted(decisions))


def list_reified_iris(store: ox.Store) -> list[str]:
    """Return the IRIs in the statements of runs and in decisions."""
    return [iri for (iri,) in select_rows(store, "DISTINCT ?iri", "?node rdf:subject|rdf:predicate|rdf:object ?iri")]


def read_reified_statements(store: ox.Store, nodes: Iterable[Any]) -> Iterator[tuple[str, Statement]]:
    """Yield (activity IRI, statement) for each of the provenance `nodes` that reifies an inferred statement."""
    for node in nodes:
        properties = read_properties(store, node)
        if GW + "status" in properties:
            statement = Statement(
                *get_reified_triple(properties),
                confidence=float(properties[GW + "confidence"]),
                evidence=properties[GW + "evidence"],
                status=Status(properties[GW + "status"]),
            )
            yield properties[PROV + "wasGeneratedBy"], statement


def read_statements_about(
    store: ox.Store, iri: str, positions: Iterable[str] = ("subject", "object"), max_count: int | None = None
) -> list[tuple[str, Statement]]:
    """Return (activity IRI, statement) for the statements of all runs that have `iri` in one of `positions`.

    `max_count` limits the nodes that are read per position. The order is unspecified.
    """
    nodes = set()
    for position in positions:
        quads = store.quads_for_pattern(None, ox.NamedNode(RDF + position), ox.NamedNode(iri), _PROVENANCE_NODE)
        nodes.update([quad.subject for quad in islice(quads, max_count)])
    return list(read_reified_statements(store, nodes))


def read_run_statements(store: ox.Store, run: Run) -> list[Statement]:
    """Return the statements that `run` stored, by descending confidence. Later decisions are not applied."""
    return read_statements(store, PROVENANCE_GRAPH, f"?node prov:wasGeneratedBy <{run.activity}> .")


def read_statements(store: ox.Store, graph: str | None, node_pattern: str = "") -> list[Statement]:
    """Return the statements reified in `graph`, by descending confidence. `node_pattern` restricts ?node."""
    rows = select_rows(
        store,
        "?s ?p ?o ?confidence ?evidence ?status",
        f"""{node_pattern} ?node rdf:subject ?s; rdf:predicate ?p; rdf:object ?o;
        gw:confidence ?confidence; gw:evidence ?evidence; gw:status ?status""",
        graph,
    )
    return sort_by_confidence(
        Statement(subject, predicate, object_, float(confidence), evidence, Status(status))
        for subject, predicate, object_, confidence, evidence, status in rows
    )


def sort_by_confidence(statements: Iterable[Statement]) -> list[Statement]:
    """Sort by descending confidence, and then by triple."""
    return sorted(statements, key=lambda statement: (-statement.confidence, statement))


def read_properties(store: ox.Store, node: Any, graph: str = PROVENANCE_GRAPH) -> dict[str, str]:
    """Return the values of `node` by predicate, from the index: a query's joins would scan every run's statements."""
    quads: Any = store.quads_for_pattern(node, None, None, ox.NamedNode(graph))
    return {quad.predicate.value: quad.object.value for quad in quads}


def get_reified_triple(properties: dict[str, str]) -> Triple:
    """Return the triple that a node reifies, from the result of `read_properties`."""
    return properties[RDF + "subject"], properties[RDF + "predicate"], properties[RDF + "object"]
