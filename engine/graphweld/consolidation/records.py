"""Reads the records of a source, with their values exactly as they are stored."""

import json
from typing import NamedTuple
from weakref import WeakKeyDictionary

import polars as pl
import pyoxigraph as ox

from graphweld.features.sparql_frames import strip_angle_brackets
from graphweld.rdf.vocabulary import BUILT_IN_IRI_PATTERN, OWL, RDF, RDF_TYPE, RDFS
from graphweld.store.database import Database
from graphweld.store.provenance import Source

MAX_NESTING_DEPTH = 64  # of blank nodes; each item of an rdf:List is one level
PATH_SEPARATOR = " "

_TYPE_TERM = f"<{RDF_TYPE}>"
_LIST_TERMS = [f"<{RDF}first>", f"<{RDF}rest>"]
_INDIVIDUAL_CLASSES = [OWL + "Thing", OWL + "NamedIndividual", RDFS + "Resource"]
_HIERARCHY_TERMS = [f"<{RDFS}{name}>" for name in ("subClassOf", "subPropertyOf", "domain", "range")]


class SourceRecords(NamedTuple):
    """The entities that a source describes. Classes and properties are not among them.

    `values` has a row for each value of an entity, with these columns:

    - `entity`: its IRI.
    - `property`: an IRI or, for a value below blank nodes, several that PATH_SEPARATOR joins.
    - `text`: the lexical form or the IRI, `is_iri`, and `language`, which is empty if there is none.
    - `subject`, `predicate` and `object`: the triple that states the value, in N-Triples syntax.
    """

    entities: pl.Series
    values: pl.DataFrame


# Ids, tables and conflicts are computed from the same sources, often by one command.
_RECORD_CACHE: WeakKeyDictionary[Database, dict[str, tuple[Source, SourceRecords]]] = WeakKeyDictionary()


def read_source_records(database: Database, source: Source) -> SourceRecords:
    """Return the records of the stored version of `source`. They are cached for as long as `database` lives."""
    cache = _RECORD_CACHE.setdefault(database, {})
    if source.graph not in cache or cache[source.graph][0] != source:
        cache[source.graph] = source, _extract_records(_read_triples(database.store, source.graph), source)
    return cache[source.graph][1]


def _read_triples(store: ox.Store, graph: str) -> pl.DataFrame:
    """Split the graph's N-Triples into terms. That is faster than a query, and keeps white space in literals."""
    data = store.dump(format=ox.RdfFormat.N_TRIPLES, from_graph=ox.NamedNode(graph)) or b""
    # Control characters are escaped in N-Triples, so each line is one cell.
    lines = pl.read_csv(b"line\n" + data, separator="\0", quote_char=None, infer_schema=False)["line"].str.strip_suffix(
        " ."
    )
    return lines.str.splitn(" ", 3).struct.rename_fields(["subject", "predicate", "object"]).struct.unnest()


def _extract_records(triples: pl.DataFrame, source: Source) -> SourceRecords:
    triples = triples.filter(~pl.col("object").str.starts_with("<<"))  # a triple term is no cell
    is_blank = pl.col("subject").str.starts_with("_:")
    rows = triples.filter(~is_blank, ~pl.col("subject").is_in(_list_schema_terms(triples).implode())).with_columns(
        entity=strip_angle_brackets(pl.col("subject")), property=strip_angle_brackets(pl.col("predicate"))
    )
    entities = rows["entity"].unique()
    if len(source.tables) == 1:  # the class of the only table says no more than the source's name
        rows = rows.filter(pl.col("object") != f"<{source.tables[0].class_iri}>")
    return SourceRecords(entities, decode_objects(_flatten_blank_nodes(rows, triples)))


def _list_schema_terms(triples: pl.DataFrame) -> pl.Series:
    """Return the terms that are used or declared as classes, properties or ontologies."""
    types = triples.filter(pl.col("predicate") == _TYPE_TERM)
    class_iri = strip_angle_brackets(pl.col("object"))
    declarations = types.filter(class_iri.str.contains(BUILT_IN_IRI_PATTERN), ~class_iri.is_in(_INDIVIDUAL_CLASSES))
    hierarchy = triples.filter(pl.col("predicate").is_in(_HIERARCHY_TERMS))
    terms = triples["predicate"], types["object"], declarations["subject"], hierarchy["subject"], hierarchy["object"]
    return pl.concat([column.unique() for column in terms])


def _flatten_blank_nodes(rows: pl.DataFrame, triples: pl.DataFrame) -> pl.DataFrame:
    """Replace each blank node that has one parent with its values. Shared ones would multiply, and are omitted."""
    has_blank_object = pl.col("object").str.starts_with("_:")
    nested_nodes = triples.filter(has_blank_object).filter(pl.col("object").is_unique()).select(subject="object")
    nested_triples = triples.join(nested_nodes, on="subject").filter(
        pl.col("predicate") != _TYPE_TERM, pl.col("object") != f"<{RDF}nil>"
    )
    extended_path = pl.concat_str("property", strip_angle_brackets(pl.col("predicate")), separator=PATH_SEPARATOR)
    path = pl.when(pl.col("predicate").is_in(_LIST_TERMS)).then("property").otherwise(extended_path)
    levels = [rows]
    while len(levels) <= MAX_NESTING_DEPTH and len(parents := levels[-1].filter(has_blank_object)):
        children = nested_triples.join(parents.select("entity", "property", subject="object"), on="subject")
        levels.append(children.with_columns(property=path))
    return pl.concat(levels).filter(~has_blank_object)


def decode_objects(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `text`, `is_iri` and `language` for the term in `object`. Rows with blank text are dropped."""
    term = pl.col("object")
    is_iri = term.str.starts_with("<")
    # A literal ends with its last quotation mark, since neither a language tag nor a datatype IRI can hold one.
    suffix = pl.when(term.str.ends_with('"') | is_iri).then(pl.lit("")).otherwise(term.str.split('"').list.last())
    rows = rows.with_columns(is_iri=is_iri, suffix=suffix).with_columns(
        text=term.str.slice(1, term.str.len_chars() - pl.col("suffix").str.len_chars() - 2),
        language=pl.col("suffix").str.extract("^@(.*)").fill_null(""),
    )
    is_escaped = pl.col("text").str.contains("\\", literal=True)
    escaped_rows = rows.filter(is_escaped)
    # The escape sequences that Oxigraph writes are also those of JSON.
    texts = pl.Series([json.loads(f'"{text}"', strict=False) for text in escaped_rows["text"]], dtype=pl.String)
    rows = pl.concat([rows.filter(~is_escaped), escaped_rows.with_columns(text=texts)])
    return rows.filter(pl.col("text").str.contains(r"\S")).drop("suffix")
