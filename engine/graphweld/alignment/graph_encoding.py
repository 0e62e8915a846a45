"""Encodes one or two entity graphs as the aligner's arrays, over a shared table of values and term names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.features import EntityGraph, normalize_term_names
from graphweld.alignment.models.inputs import GraphArrays, ValueArrays
from graphweld.alignment.name_fields import find_name_fields, find_name_part_fields
from graphweld.features.sparql_frames import encode_ids
from graphweld.features.text import build_trigram_matrix, build_word_matrix, encode_symbols, normalize_texts
from graphweld.ml.sparse import Matrix, build_incidence_matrix, compute_reachability, replace_data

_VALUE_KEY = ["canonical_form", "kind"]  # literals that agree in these columns are the same value


class EncodedGraphs(NamedTuple):
    left: GraphArrays
    right: GraphArrays  # the same object as `left` if there is one graph
    values: ValueArrays
    lexical_forms: tuple[pl.Series, pl.Series]  # the source's text of each row of `left.values` and `right.values`


def encode_graphs(graphs: Sequence[EntityGraph], equivalent_terms: Sequence[tuple[str, str]] = ()) -> EncodedGraphs:
    """Encode `graphs`. Each pair of class or property IRIs in `equivalent_terms` is treated as having one name."""
    replacements = {f"<{alias}>": f"<{iri}>" for iri, alias in equivalent_terms}

    def normalize_names(paths: pl.Series) -> pl.Series:
        return normalize_term_names(paths.str.replace_many(replacements) if replacements else paths)

    distinct_values = _collect_distinct_values(graphs)
    normalized = distinct_values["normalized"]
    values = ValueArrays(
        normalized,
        distinct_values["kind"].to_numpy(),
        distinct_values.select("x", "y").to_numpy(),
        build_trigram_matrix(normalized),
        *build_word_matrix(distinct_values["canonical_form"], normalized),
    )
    terms = [series for graph in graphs for series in (graph.relations, graph.fields, "<" + graph.classes + ">")]
    vocabulary = normalize_names(pl.concat(terms)).unique().sort()
    subclass_pairs = graphs[0].subclass_pairs + graphs[-1].subclass_pairs

    graph_arrays = []
    lexical_forms = []
    for graph in graphs:
        value_rows = _encode_values(graph, distinct_values)
        lexical_forms.append(graph.literals["text"].gather(value_rows["literal"]))
        graph_arrays.append(
            GraphArrays(
                linkable_mask=graph.linkable_mask,
                edges=graph.edges.to_numpy().astype(np.int32),
                types=_infer_types(graph, subclass_pairs),
                values=value_rows.select(pl.col("entity", "field", "value", "depth").cast(pl.Int32)).to_numpy(),
                shared_relation_ids=encode_ids(normalize_names(graph.relations), vocabulary).to_numpy(),
                shared_field_ids=encode_ids(normalize_names(graph.fields), vocabulary).to_numpy(),
                shared_class_ids=encode_ids(normalize_names("<" + graph.classes + ">"), vocabulary).to_numpy(),
                name_field_mask=find_name_fields(graph.fields),
                name_part_mask=find_name_part_fields(graph.fields),
            )
        )
    return EncodedGraphs(graph_arrays[0], graph_arrays[-1], values, (lexical_forms[0], lexical_forms[-1]))


def _collect_distinct_values(graphs: Sequence[EntityGraph]) -> pl.DataFrame:
    """Return the values that have any letter or digit, with their id (value) and their normalized text."""
    values = pl.concat([graph.literals.select(*_VALUE_KEY, "x", "y") for graph in graphs]).sort(*_VALUE_KEY, "x", "y")
    values = values.unique(_VALUE_KEY, keep="first", maintain_order=True)
    values = values.with_columns(normalized=normalize_texts(encode_symbols(values["canonical_form"])))
    return values.filter(pl.col("normalized") != "").with_row_index("value")


def _encode_values(graph: EntityGraph, distinct_values: pl.DataFrame) -> pl.DataFrame:
    """Return `graph.values` with value ids, sorted, and with one row for each field, entity and value."""
    value_ids = graph.literals.join(
        distinct_values.select("value", *_VALUE_KEY), on=_VALUE_KEY, how="left", maintain_order="left"
    )["value"]
    rows = graph.values.with_columns(value_ids.gather(graph.values["literal"])).drop_nulls()
    rows = rows.sort("field", "entity", "value", "literal", "depth")
    key_columns = pl.col("field", "entity", "value")
    return rows.filter(pl.any_horizontal(key_columns.ne_missing(key_columns.shift())))


def _infer_types(graph: EntityGraph, subclass_pairs: list[tuple[str, str]]) -> Matrix:
    """Return entities × the graph's classes, including those that follow from `subclass_pairs`."""
    hierarchy = pl.DataFrame(subclass_pairs, {"subclass": pl.String, "superclass": pl.String}, orient="row")
    classes = pl.concat([graph.classes, hierarchy["subclass"], hierarchy["superclass"]]).unique(maintain_order=True)
    parents = build_incidence_matrix(
        encode_ids(hierarchy["subclass"], classes).to_numpy(),
        encode_ids(hierarchy["superclass"], classes).to_numpy(),
        (len(classes), len(classes)),
    )
    stated_types = build_incidence_matrix(
        graph.types["entity"].to_numpy(), graph.types["class"].to_numpy(), (len(graph.iris), len(classes))
    )
    return replace_data((stated_types @ compute_reachability(parents))[:, : len(graph.classes)], 1)
