"""Finds an identifier that two sources share in different notations, such as tt0111161 and 111161.

Unrelated serial numbers look the same. So the numbers must agree on anchors: the pairs of entities that share another
value, which no other entity has.
"""

from dataclasses import replace

import polars as pl

from graphweld.alignment.features import EntityGraph
from graphweld.alignment.models.inputs import NAME_FIELD
from graphweld.ml.value_kind import ValueKind

MIN_ANCHOR_COUNT = 10
MIN_ANCHOR_AGREEMENT = 0.9
_IDENTIFIER_PATTERN = r"^(?<prefix>(?:\p{L}[\p{L}_:# -]{0,15})?)0*(?<number>[0-9]{1,15})$"


def unify_identifiers(left: EntityGraph, right: EntityGraph) -> list[EntityGraph]:
    """Return both graphs, with each such identifier's number as its canonical form."""
    graphs = [left, right]
    left_ids, right_ids = map(_list_identifiers, graphs)
    if len({*left_ids["prefix"].unique(), *right_ids["prefix"].unique()}) < 2 or not (len(left_ids) and len(right_ids)):
        return graphs
    anchors = _list_unique_values(left, left_ids).join(_list_unique_values(right, right_ids), on="canonical_form")
    compared = anchors.select("entity", "entity_right").unique().join(left_ids, on="entity")
    compared = compared.join(right_ids, left_on="entity_right", right_on="entity")
    field_pairs = (
        compared.filter(pl.col("prefix") != pl.col("prefix_right"))
        .group_by("field", "field_right")
        .agg(anchor_count=pl.len(), agreement=(pl.col("number") == pl.col("number_right")).mean())
        .filter(pl.col("anchor_count") >= MIN_ANCHOR_COUNT, pl.col("agreement") >= MIN_ANCHOR_AGREEMENT)
    )
    if field_pairs.is_empty():
        return graphs
    return [
        _replace_canonical_forms(graph, identifiers.join(field_pairs.select(field=column), on="field", how="semi"))
        for graph, identifiers, column in ((left, left_ids, "field"), (right, right_ids, "field_right"))
    ]


def _list_identifiers(graph: EntityGraph) -> pl.DataFrame:
    """Return (entity, field, literal, prefix, number) for the fields of distinct numbers with one constant prefix."""
    values = graph.values.filter(pl.col("field") != NAME_FIELD, depth=0).drop("depth")
    texts = graph.literals["text"]
    first_values = values.group_by("field").agg(pl.min("literal"))  # rules out most fields cheaply
    candidate_fields = first_values.filter(texts.gather(first_values["literal"]).str.contains(_IDENTIFIER_PATTERN))
    values = values.join(candidate_fields, on="field", how="semi")
    values = values.with_columns(parts=texts.gather(values["literal"]).str.extract_groups(_IDENTIFIER_PATTERN))
    is_identifier = (pl.col("prefix").n_unique() == 1) & (pl.col("number").n_unique() == pl.len())
    return values.unnest("parts").filter((is_identifier & (pl.col("entity").n_unique() == pl.len())).over("field"))


def _list_unique_values(graph: EntityGraph, identifiers: pl.DataFrame) -> pl.DataFrame:
    """Return (entity, canonical_form) for the values that only one entity has, other than `identifiers`."""
    values = graph.values.filter(depth=0).join(identifiers, on="field", how="anti")
    values = values.select("entity", graph.literals["canonical_form"].gather(values["literal"])).unique()
    return values.filter(pl.col("canonical_form").is_unique())


def _replace_canonical_forms(graph: EntityGraph, identifiers: pl.DataFrame) -> EntityGraph:
    literal_ids = pl.int_range(len(graph.literals), eager=True)
    number = pl.lit(literal_ids.replace_strict(identifiers["literal"], identifiers["number"], default=None))
    literals = graph.literals.with_columns(
        kind=pl.when(number.is_null()).then("kind").otherwise(pl.lit(ValueKind.NUMBER.value, pl.Int8)),
        canonical_form=pl.coalesce(number, "canonical_form"),
        x=pl.coalesce(number.cast(pl.Float64), "x"),
    )
    return replace(graph, literals=literals)
