"""Reads the options `queries` and `valid` of `complete`."""

import io
from collections.abc import Sequence
from typing import Any

import polars as pl
import pyoxigraph as ox

from graphweld.completion.features import BLANK_NODE_PREFIX, FACT_SCHEMA, TRIPLE_COLUMNS, read_facts
from graphweld.errors import InputError
from graphweld.rdf import parsing
from graphweld.rdf.names import NAME_NAMESPACE
from graphweld.rdf.owlready import has_attribute
from graphweld.rdf.vocabulary import RESERVED_NAMESPACE, SAME_AS, get_local_name
from graphweld.results import delimited
from graphweld.runtime import files
from graphweld.store.quads import has_any_quad, iter_mentions
from graphweld.tasks.job import Job
from graphweld.tasks.predictor import UNKNOWN_TERM


def read_triples(source: Any, *, allow_unknown: bool) -> pl.DataFrame:
    """Read rows of FACT_SCHEMA from a list of triples, a pandas DataFrame, a table file or RDF.

    With `allow_unknown`, the subject or the object may be ? or None, and a table keeps its order and its duplicates.
    """
    description = "the queries" if allow_unknown else "the valid facts"
    source_name = source if files.is_path(source) else description
    if isinstance(source, list | tuple):
        table_text = _serialize_triples(source, source_name)
    elif has_attribute(source, "to_csv"):
        table_text = source.to_csv(index=False)
    elif files.is_path(source) and files.get_extension(source) not in parsing.RDF_FORMATS:
        table_text = files.read_text(source)
    else:
        return _read_rdf_facts(source, source_name)

    statements = delimited.parse_statement_table(table_text, source_name, allow_unknown).statements
    if any(statement.predicate == SAME_AS for statement in statements):
        raise InputError(f"{source_name}: each row needs a predicate. For owl:sameAs, use align.")
    facts = pl.DataFrame(
        [(*statement.triple, statement.confidence) for statement in statements], FACT_SCHEMA, orient="row"
    )
    return facts if allow_unknown else facts.unique(TRIPLE_COLUMNS, keep="first").sort(*TRIPLE_COLUMNS)


def check_query_names(job: Job[Any]) -> None:
    """Raise InputError if the queries or the valid facts use names, and the source has none of those."""
    graph = ox.NamedNode(job.sources[0].graph)
    for option_name in ("queries", "valid"):
        facts = job.task_inputs.get(option_name)
        if facts is None:
            continue
        terms = pl.concat(facts.select(TRIPLE_COLUMNS)).unique(maintain_order=True)
        name_iris = terms.filter(terms.str.starts_with(NAME_NAMESPACE))
        if len(name_iris) and not any(
            has_any_quad(iter_mentions(job.store, ox.NamedNode(iri), graph)) for iri in name_iris
        ):
            raise InputError(
                f"`{option_name}` has names such as {get_local_name(name_iris[0])!r}, and {job.sources[0].name} has "
                "none of them. Names need a source of head, relation and tail columns; for any other, give IRIs."
            )


def _serialize_triples(triples: Sequence[Any], source_name: object) -> str:
    """Write `triples` as TSV, so that they are validated like the rows of a file."""
    rows: list[Sequence[Any]] = [TRIPLE_COLUMNS]
    for triple in triples:
        if not isinstance(triple, list | tuple) or len(triple) != len(TRIPLE_COLUMNS):
            raise InputError(f"Expected (subject, predicate, object) for each of {source_name}; got {triple!r:.200}.")
        rows.append([UNKNOWN_TERM if term is None else term for term in triple])
    buffer = io.BytesIO()
    delimited.write_rows(buffer, rows, "\t")
    return buffer.getvalue().decode()


def _read_rdf_facts(source: Any, source_name: object) -> pl.DataFrame:
    """Return the sorted facts of all the graphs of an RDF document, except for those with a blank node."""
    store = ox.Store()
    graph = ox.NamedNode(RESERVED_NAMESPACE + "given")
    quads = parsing.read_rdf(source).iter_quads()
    store.bulk_extend(ox.Quad(subject, predicate, object_, graph) for subject, predicate, object_, _ in quads)
    has_blank_node = pl.any_horizontal(pl.col("subject", "object").str.starts_with(BLANK_NODE_PREFIX))
    return read_facts(store, graph.value, source_name).filter(~has_blank_node).sort(*TRIPLE_COLUMNS)
