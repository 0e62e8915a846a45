"""The SPARQL updates that modify the provenance graph. Each is idempotent, as a journaled change has to be."""

from datetime import datetime

from graphweld.rdf.vocabulary import GW, PROV, PROVENANCE_GRAPH
from graphweld.store.provenance import PRIVATE_GRAPH
from graphweld.store.quads import encode_term

_DESCRIPTION_GRAPHS = (PROVENANCE_GRAPH, PRIVATE_GRAPH)


def delete_description(iri: str) -> str:
    """Return an update that deletes the provenance triples and the private triples whose subject is `iri`."""
    return ";".join(f"DELETE WHERE {{ GRAPH <{graph}> {{ <{iri}> ?p ?o }} }}" for graph in _DESCRIPTION_GRAPHS)


def delete_generated_descriptions(activity: str) -> str:
    """Return an update that deletes the descriptions of the statements and the graph that `activity` generated."""
    return f"DELETE WHERE {{ GRAPH <{PROVENANCE_GRAPH}> {{ ?node <{PROV}wasGeneratedBy> <{activity}>; ?p ?o }} }}"


def delete_part_descriptions(source_graph: str) -> str:
    """Return an update that deletes the descriptions of the graphs that are gw:partOf `source_graph`."""
    return f"WITH <{PROVENANCE_GRAPH}> DELETE {{ ?part ?p ?o }} WHERE {{ ?part <{GW}partOf> <{source_graph}>; ?p ?o }}"


def mark_runs_stale(source_graph: str) -> str:
    """Return an update that marks the runs that used `source_graph` as stale."""
    return f"""WITH <{PROVENANCE_GRAPH}> DELETE {{ ?run <{GW}stale> false }} INSERT {{ ?run <{GW}stale> true }}
        WHERE {{ ?run <{PROV}used> <{source_graph}> }}"""


def set_change_time(graph: str, change_time: datetime) -> str:
    """Return an update that sets the gw:changedAt of `graph`, unless that is the graph of a source."""
    return f"""DELETE {{ GRAPH <{PROVENANCE_GRAPH}> {{ ?g <{GW}changedAt> ?before }} }}
        INSERT {{ GRAPH <{PROVENANCE_GRAPH}> {{ ?g <{GW}changedAt> {encode_term(change_time)} }} }}
        WHERE {{ VALUES ?g {{ <{graph}> }} GRAPH <{PROVENANCE_GRAPH}> {{ ?g <{GW}changedAt> ?before
            FILTER NOT EXISTS {{ ?g a <{GW}Source> }} }} }}"""
