"""Extracts the entities of some graphs with their names, classes and values, for looking up single records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyoxigraph as ox

from graphweld.features.iri_labels import derive_labels_from_iris
from graphweld.features.literals import parse_literals
from graphweld.features.sparql_frames import encode_ids, run_feature_query, strip_angle_brackets
from graphweld.features.text import encode_symbols, normalize_texts
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.rdf.vocabulary import BUILT_IN_IRI_PATTERN, LABEL_PROPERTY_NAMES, RDF, RDFS, get_local_name
from graphweld.reconciliation.models.record_lookup import ReferenceRecords
from graphweld.runtime.parallel import run_in_threads

MAX_NAME_LENGTH = 300  # characters
_EMPTY_GRAPH = RDF + "nil"  # queried in place of no graph, for a result with the right columns
_METACLASS_PATTERN = BUILT_IN_IRI_PATTERN + r"(\w*Class|\w*Property|Ontology)$"


@dataclass
class EntityCatalogue:
    """Entities, classes and properties share one numbering. A term id is an index into `iris`."""

    iris: pl.Series
    labels: pl.Series  # each term's preferred name, or else the last segment of its IRI
    stated_types: Matrix  # terms × terms, without superclasses
    entity_mask: np.ndarray  # the terms that are no class, property or blank node
    # `values` also has the column text: the literal, or the object's label. `names` also has text, and is_stated, which
    # is False for a name that is derived from the IRI.
    records: ReferenceRecords


def normalize_names(texts: pl.Series) -> pl.Series:
    """Convert to the lower-case ASCII words that are compared, keeping C++ apart from C#."""
    return normalize_texts(encode_symbols(texts))


def normalize_values(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the column `normalized` and those of `parse_literals` to rows of `path` and `text`."""
    rows = parse_literals(rows)
    return rows.with_columns(normalized=normalize_names(rows["canonical_form"]))


def extract_catalogue(
    store: ox.Store, graph_iris: Sequence[str], includes_blank_nodes: bool = False
) -> EntityCatalogue:
    """Read the union of the graphs `graph_iris`. A blank node is a term without a name, and with an empty label."""

    def run_query(name: str) -> pl.DataFrame:
        return pl.concat(run_feature_query(store, graph_iri, name) for graph_iri in graph_iris or [_EMPTY_GRAPH])

    triples, ranked_names = run_in_threads([lambda: run_query("values"), lambda: run_query("names")])
    if includes_blank_nodes:
        triples = pl.concat([triples.drop("language"), run_query("blank-node-values")])
    terms = pl.concat([triples["subject"], triples["predicate"], triples["object"]]).drop_nulls().unique().sort()
    iris = pl.select(strip_angle_brackets(pl.lit(terms))).to_series()
    triples = triples.select(
        "text",
        path="predicate",
        term=encode_ids(triples["subject"], terms),
        property=encode_ids(triples["predicate"], terms),
        object=encode_ids(triples["object"], terms),
    )

    term_table = iris.to_frame("iri").with_columns(term=pl.int_range(pl.len(), dtype=pl.Int32))
    blank_mask = terms.str.starts_with("_:")
    names = _collect_names(triples, ranked_names, terms, term_table.filter(~blank_mask))
    preferred_names = term_table.join(names.unique("term", keep="first"), "term", "left", maintain_order="left")
    labels = preferred_names["text"].fill_null(iris.str.extract(r"([^/#]*)[/#]*$"))
    labels = pl.select(pl.when(blank_mask).then(pl.lit("")).otherwise(labels)).to_series()

    stated_types = _build_adjacency_matrix(triples, RDF + "type", len(terms))
    superclasses = _build_adjacency_matrix(triples, RDFS + "subClassOf", len(terms))
    schema_mask = _find_schema_terms(iris, triples, stated_types, superclasses)
    entity_mask = ~schema_mask & ~blank_mask.to_numpy()
    names = names.filter(entity_mask[names["term"].to_numpy()])

    object_labels = pl.lit(labels).gather("object")
    triples = triples.with_columns(text=pl.when(pl.col("object").is_null()).then("text").otherwise(object_labels))
    values = normalize_values(triples).drop("path", "canonical_form")
    values = values.with_columns(value_count=pl.len().over("property", "normalized"))
    records = ReferenceRecords(
        names=index_names(names),
        values=values.sort("term", "property", "text"),
        types=sparse.replace_data(stated_types @ sparse.compute_reachability(superclasses), 1),
    )
    return EntityCatalogue(iris, labels, stated_types, entity_mask, records)


def index_names(names: pl.DataFrame) -> pl.DataFrame:
    """Convert rows of term, text and is_stated to `ReferenceRecords.names`."""
    names = names.with_columns(normalized=normalize_names(names["text"].str.head(MAX_NAME_LENGTH)))
    names = names.filter(pl.col("normalized") != "").sort("term", "normalized", "text", "is_stated")
    return names.unique(["term", "normalized"], keep="last", maintain_order=True)


def _collect_names(
    triples: pl.DataFrame, ranked_names: pl.DataFrame, terms: pl.Series, term_table: pl.DataFrame
) -> pl.DataFrame:
    """Return rows of term, text and is_stated, with each term's preferred name first.

    Names come from the standard label properties, from properties with the same local names (such as a table's
    columns), or else from the IRI.
    """
    label_paths = [
        path for path in triples["path"].unique() if get_local_name(path[1:-1]).lower() in LABEL_PROPERTY_NAMES
    ]
    further_names = triples.filter(pl.col("path").is_in(label_paths), pl.col("object").is_null())
    ranked_names = ranked_names.sort("rank", "text")
    stated_names = pl.concat(
        [
            ranked_names.select(term=encode_ids(ranked_names["subject"], terms), text="text"),
            further_names.sort("text").select("term", "text"),
        ]
    ).join(term_table, "term", "semi", maintain_order="left")
    iri_names = term_table.select("term", text=derive_labels_from_iris(term_table["iri"]))
    iri_names = iri_names.join(stated_names, "term", "anti").drop_nulls()
    names = pl.concat([stated_names.with_columns(is_stated=True), iri_names.with_columns(is_stated=False)])
    return names.with_columns(pl.col("text").str.head(MAX_NAME_LENGTH))


def _build_adjacency_matrix(triples: pl.DataFrame, predicate: str, term_count: int) -> Matrix:
    edges = triples.filter(path=f"<{predicate}>").drop_nulls("object")
    return sparse.build_incidence_matrix(edges["term"].to_numpy(), edges["object"].to_numpy(), (term_count, term_count))


def _find_schema_terms(iris: pl.Series, triples: pl.DataFrame, types: Matrix, superclasses: Matrix) -> np.ndarray:
    """Mask the terms that are used or declared as classes, properties or ontologies."""
    schema_mask = sparse.count_per_column(types + superclasses + superclasses.T.tocsr()) > 0
    schema_mask[triples["property"].unique()] = True
    return schema_mask | (types @ iris.str.contains(_METACLASS_PATTERN).to_numpy() > 0)
