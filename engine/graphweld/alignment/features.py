"""Extracts one source as tables of integer-encoded entities, edges, types and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import pyoxigraph as ox

from graphweld.alignment import property_paths
from graphweld.features.iri_labels import derive_labels_from_iris
from graphweld.features.literals import parse_literals
from graphweld.features.placeholders import find_placeholders
from graphweld.features.sparql_frames import encode_ids, run_feature_query, strip_angle_brackets
from graphweld.rdf.vocabulary import OWL, RDF, RDFS
from graphweld.store.row_iris import encode_segment

_QUERY_NAMES = "relations", "literals", "types", "names", "identity", "all-different"
_METACLASSES = [
    *(f"<{OWL}{name}>" for name in ("Class", "ObjectProperty", "DatatypeProperty", "AnnotationProperty", "Ontology")),
    *(f"<{OWL}FunctionalProperty>", f"<{OWL}InverseFunctionalProperty>"),
    *(f"<{RDFS}Class>", f"<{RDFS}Datatype>", f"<{RDF}Property>"),
]
_SUBCLASS_OF = f"<{RDFS}subClassOf>"
_SCHEMA_RELATIONS = [
    _SUBCLASS_OF,
    f"<{RDFS}subPropertyOf>",
    *(f"<{OWL}{name}>" for name in ("equivalentClass", "equivalentProperty", "disjointWith")),
]
_UNINFORMATIVE_CLASSES = [f"<{OWL}Thing>", f"<{OWL}NamedIndividual>", f"<{RDFS}Resource>"]


@dataclass
class EntityGraph:
    """One source. Entities are numbered in the order of their IRIs, so the order of its triples does not matter.

    The comments list each table's columns. An id is an index into the series or the table with the plural name.
    """

    iris: pl.Series
    linkable_mask: np.ndarray  # False for classes and properties
    described_mask: np.ndarray  # False for an entity that has no literal and no outgoing edge
    labels: pl.Series  # each entity's preferred name, or null
    edges: pl.DataFrame  # head, relation, tail
    relations: pl.Series  # property paths
    types: pl.DataFrame  # entity, class
    classes: pl.Series
    subclass_pairs: list[tuple[str, str]]  # the IRIs of a subclass and its superclass
    values: pl.DataFrame  # entity, field, depth, literal
    literals: pl.DataFrame  # text, and the columns of `parse_literals`: each path's distinct values, sorted by text
    fields: pl.Series  # property paths; the first is empty, and stands for names
    identity_statements: pl.DataFrame  # subject, object, same: from owl:sameAs and owl:differentFrom
    distinct_groups: pl.DataFrame  # group, member: from owl:AllDifferent
    blank_record_count: int  # blank nodes that have values and no incoming edge
    declaration_hash: int = 0  # of the declarations of all sources, any of which may affect any entity


class _ValueTables(NamedTuple):
    values: pl.DataFrame
    literals: pl.DataFrame
    fields: pl.Series


def run_entity_queries(store: ox.Store, graph_iri: str) -> dict[str, pl.DataFrame]:
    """Return the query results that `build_entity_graph` needs."""
    return {name: run_feature_query(store, graph_iri, name) for name in _QUERY_NAMES}


def build_entity_graph(
    query_results: dict[str, pl.DataFrame], label_properties: Sequence[str] = (), ignored_properties: Sequence[str] = ()
) -> EntityGraph:
    """Build a graph, and empty `query_results` to free their memory early.

    `label_properties` are the IRIs of further properties whose values are names. The triples of
    `ignored_properties` are left out.
    """
    is_ignored = pl.col("predicate").is_in([f"<{iri}>" for iri in ignored_properties])
    ignored_values = query_results["literals"].filter(is_ignored).select("subject", "text")
    if ignored_properties:
        query_results |= {name: query_results[name].filter(~is_ignored) for name in ("relations", "literals", "names")}
    edges = query_results.pop("relations").select(start="subject", path="predicate", end="object")
    edges = edges.filter(~pl.col("end").str.starts_with("<<"))  # RDF 1.2 triple terms
    values = query_results.pop("literals").select(start="subject", path="predicate", end="text")
    types = query_results.pop("types")

    terms = pl.concat([edges["start"], edges["end"], values["start"], types["subject"]]).unique()
    terms = terms.filter(terms.str.starts_with("<") & (terms != f"<{RDF}nil>")).sort()
    iris = _strip_brackets(terms)
    linkable_mask = ~terms.is_in(_list_schema_terms(edges, values, types).implode()).to_numpy()
    subclass_pairs = edges.filter(path=_SUBCLASS_OF).select(strip_angle_brackets(pl.col("start", "end"))).rows()
    blank_record_count = _count_blank_records(edges, values)
    described_mask = terms.is_in(pl.concat([edges["start"], values["start"]]).unique().implode()).to_numpy()

    placeholders = find_placeholders(values.select("path", text="end"))
    values = values.join(placeholders, left_on=["path", "end"], right_on=["path", "text"], how="anti")
    names = query_results.pop("names").join(placeholders.rename({"path": "predicate"}), ["predicate", "text"], "anti")
    stated_names = _collect_stated_names(names, values, label_properties, terms)
    iri_names = pl.DataFrame({"end": derive_labels_from_iris(iris)})
    iri_names = iri_names.select(start=pl.int_range(pl.len(), dtype=pl.Int32), end="end")
    if ignored_properties:  # a row's IRI ends with its key, which may be ignored
        rows = ignored_values.iter_rows() if iri_names["end"].count() else ()
        ignored_keys = [term for term, text in rows if term.endswith(f"/{encode_segment(text)}>")]
        iri_names = iri_names.filter(~terms.is_in(ignored_keys))
    iri_names = iri_names.drop_nulls().join(stated_names, on="start", how="anti")
    preferred_names = pl.concat([stated_names, iri_names]).unique("start", keep="first")
    labels = pl.repeat(None, len(terms), dtype=pl.String, eager=True)
    labels = labels.scatter(preferred_names["start"], preferred_names["end"])

    edges, values = property_paths.flatten_blank_nodes(edges, values)
    relations = edges["path"].unique().sort()
    edges = edges.with_columns(encode_ids(edges["start"], terms), encode_ids(edges["end"], terms)).drop_nulls()
    values = values.with_columns(encode_ids(values["start"], terms)).drop_nulls()
    values, literals, fields = _build_value_tables(edges, values, stated_names, iri_names, len(terms))
    types = types.filter(~pl.col("class").is_in(_UNINFORMATIVE_CLASSES))
    classes = types["class"].unique().sort()
    types = types.select(encode_ids(types["subject"], terms).alias("entity"), encode_ids(types["class"], classes))
    return EntityGraph(
        iris=iris,
        linkable_mask=linkable_mask,
        described_mask=described_mask,
        labels=labels,
        edges=edges.select(head="start", relation=encode_ids(edges["path"], relations), tail="end").sort(pl.all()),
        relations=relations,
        types=types.drop_nulls(),
        classes=_strip_brackets(classes),
        subclass_pairs=subclass_pairs,
        values=values,
        literals=literals,
        fields=fields,
        identity_statements=query_results.pop("identity").select(
            strip_angle_brackets(pl.col("subject", "object")), same=pl.col("same") == "1"
        ),
        distinct_groups=query_results.pop("all-different").with_columns(strip_angle_brackets(pl.col("member"))),
        blank_record_count=blank_record_count,
    )


def compute_entity_hashes(graph: EntityGraph) -> np.ndarray:
    """Return a uint64 for each entity that changes when its own values, classes, edges or declarations change."""
    iri_hashes, relation_hashes, field_hashes, class_hashes, literal_hashes = (
        series.hash().to_numpy()
        for series in (graph.iris, graph.relations, graph.fields, graph.classes, graph.literals["text"])
    )
    heads, relations, tails = graph.edges.to_numpy().T
    value_entities, fields, literals = graph.values.filter(depth=0).select("entity", "field", "literal").to_numpy().T
    typed_entities, classes = graph.types.to_numpy().T
    entity_hashes = graph.linkable_mask.astype(np.uint64) + np.uint64(graph.declaration_hash)
    for entity_ids, triple_hashes in (
        (heads, relation_hashes[relations] + iri_hashes[tails]),
        (tails, relation_hashes[relations] - iri_hashes[heads]),
        (value_entities, field_hashes[fields] + literal_hashes[literals]),
        (typed_entities, class_hashes[classes]),
    ):
        np.add.at(entity_hashes, entity_ids, pl.Series(triple_hashes).hash().to_numpy())
    return entity_hashes


def normalize_term_names(paths: pl.Series) -> pl.Series:
    """Drop namespaces, case and separators: two sources mostly mean the same by birthDate and birth_date.

    >>> normalize_term_names(pl.Series(["<http://a.org/birthDate>", "<http://b.org/ns#birth_date>"])).to_list()
    ['birthdate', 'birthdate']
    """
    return paths.str.replace_all(r"<?[^ ^]*[/#]([^ >])", "$1").str.replace_all("[<>_-]", "").str.to_lowercase()


def _strip_brackets(terms: pl.Series) -> pl.Series:
    return pl.select(strip_angle_brackets(pl.lit(terms))).to_series()


def _list_schema_terms(edges: pl.DataFrame, values: pl.DataFrame, types: pl.DataFrame) -> pl.Series:
    """Return the terms that are declared or used as classes or properties."""
    hierarchy = edges.filter(pl.col("path").is_in(_SCHEMA_RELATIONS))
    declared_terms = types.filter(pl.col("class").is_in(_METACLASSES))["subject"]
    used_terms = types["class"], hierarchy["start"], hierarchy["end"], edges["path"], values["path"]
    return pl.concat([declared_terms, *used_terms]).unique()


def _count_blank_records(edges: pl.DataFrame, values: pl.DataFrame) -> int:
    blank_values = values.filter(pl.col("start").str.starts_with("_:"))
    return blank_values.join(edges.select(start="end"), on="start", how="anti")["start"].n_unique()


def _collect_stated_names(
    ranked_names: pl.DataFrame, values: pl.DataFrame, label_properties: Sequence[str], terms: pl.Series
) -> pl.DataFrame:
    """Return rows of an entity id (start) and a name (end), with each entity's preferred name first."""
    further_names = values.filter(
        pl.col("path").is_in([f"<{iri}>" for iri in label_properties]), pl.col("start").str.starts_with("<")
    )
    names = pl.concat(
        [
            ranked_names.sort("rank", "text").select(start="subject", end="text"),
            further_names.select("start", "end").sort("end"),
        ]
    )
    return names.with_columns(encode_ids(names["start"], terms)).drop_nulls()


def _build_value_tables(
    edges: pl.DataFrame, values: pl.DataFrame, stated_names: pl.DataFrame, iri_names: pl.DataFrame, entity_count: int
) -> _ValueTables:
    """Build three tables of `EntityGraph`. Texts are encoded as ids first, because most occur in many values."""
    texts = pl.concat([values["end"], stated_names["end"], iri_names["end"]]).unique().sort()
    values, stated_names, iri_names = (
        table.with_columns(encode_ids(table["end"], texts)) for table in (values, stated_names, iri_names)
    )
    edges, values = (table.with_columns(pl.col("path").cast(pl.Categorical)) for table in (edges, values))
    values = property_paths.collect_reachable_values(edges, values, iri_names, entity_count)
    # A label counts once, as a name.
    values = values.join(stated_names.with_columns(depth=0), on=["start", "end", "depth"], how="anti")
    names = pl.concat([stated_names, iri_names]).unique()
    values = pl.concat([names.select("start", path=pl.lit("", pl.Categorical), end="end", depth=0), values])

    literals = values.select("path", "end").unique()
    literals = literals.with_columns(
        categorical_path="path", path=pl.col("path").cast(pl.String), text=texts[literals["end"]]
    )
    literals = parse_literals(literals).sort("end", "path")
    # Paths with the same normalized name are one field, such as dc:title and dct:title in a merged file.
    paths = pl.concat([pl.Series([""]), literals["path"]]).unique().sort()
    named_paths = pl.DataFrame({"path": paths, "name": normalize_term_names(paths)})
    canonical_paths = named_paths.select(pl.first("path").over("name"))["path"]
    fields = canonical_paths.unique().sort()
    field_ids = encode_ids(canonical_paths, fields).gather(encode_ids(literals["path"], paths))
    literal_ids = literals.select("end", path="categorical_path", field=field_ids).with_row_index("literal")
    values = values.join(literal_ids, on=["path", "end"]).select(
        pl.col("start").alias("entity"), "field", "depth", "literal"
    )
    return _ValueTables(values, literals.select("text", "kind", "canonical_form", "x", "y"), fields)
