"""The values of single properties, in the canonical forms that rules compare."""

from collections.abc import Collection

import polars as pl

from graphweld.alignment import property_paths
from graphweld.alignment.features import EntityGraph
from graphweld.features.literals import parse_literals
from graphweld.features.placeholders import find_placeholders
from graphweld.features.sparql_frames import encode_ids, strip_angle_brackets
from graphweld.features.text import encode_symbols, normalize_texts
from graphweld.ml.value_kind import ValueKind

_DATE_PREFIX_LENGTHS = 4, 8, 15  # of a canonical form: the year, the day, and the time of day
_TEXT = pl.col("text")


def select_property_triples(
    query_results: dict[str, pl.DataFrame], properties: Collection[str], includes_nested: bool = False
) -> pl.DataFrame:
    """Return the rows (subject, path, text, is_iri) of `properties`. `path` is the property's IRI.

    With `includes_nested`, the literals of a blank node belong to the entity that refers to it.
    """
    is_selected = pl.col("predicate").is_in([f"<{iri}>" for iri in properties])
    edges = query_results["relations"]
    literals = query_results["literals"].filter(is_selected)
    if includes_nested and literals["subject"].str.starts_with("_:").any():
        _, nested = property_paths.flatten_blank_nodes(
            edges.select(start="subject", path="predicate", end="object"),
            literals.select(start="subject", path="predicate", end="text"),
        )
        literals = nested.select(subject="start", predicate=pl.col("path").str.split(" ").list.last(), text="end")
    references = edges.filter(is_selected, pl.col("object").str.contains("^<[^<]"))
    return pl.concat(
        table.select(strip_angle_brackets(pl.col("subject")), path=strip_angle_brackets(pl.col("predicate")), **columns)
        for table, columns in (
            (literals, {"text": _TEXT, "is_iri": pl.lit(False)}),
            (references, {"text": strip_angle_brackets(pl.col("object")), "is_iri": pl.lit(True)}),
        )
    )


def parse_property_values(triples: pl.DataFrame, graph: EntityGraph) -> pl.DataFrame:
    """Return the rows (entity, path, text, is_iri, kind, canonical_form) of `triples`, without placeholders."""
    local_name = _TEXT.str.extract(r"([^/#:]*)[/#]*$")
    values = triples.with_columns(
        entity=encode_ids(triples["subject"], graph.iris), word=pl.when("is_iri").then(local_name).otherwise(_TEXT)
    )
    placeholders = find_placeholders(values.select("path", text="word")).rename({"text": "word"})
    values = values.join(placeholders, on=["path", "word"], how="anti").filter(pl.col("word") != "")
    return parse_literals(values.select("entity", "path", "text", "is_iri").drop_nulls()).drop("x", "y")


def add_comparison_values(values: pl.DataFrame) -> pl.DataFrame:
    """Add the columns `value`, which ignores a text's case, accents and punctuation, and `precision`.

    A date gets one row for each precision that it has, so that 1999 does not contradict 1999-04-01.
    """
    canonical_form = pl.col("canonical_form")
    normalized = normalize_texts(encode_symbols(values["canonical_form"])).str.replace_all(" ", "", literal=True)
    is_text = (pl.col("kind") == ValueKind.TEXT.value) & ~pl.col("is_iri")
    values = values.with_columns(value=pl.when(is_text).then(normalized).otherwise(canonical_form), precision=0)
    is_date = pl.col("kind") == ValueKind.DATE.value
    dates = (
        values.filter(is_date, canonical_form.str.len_bytes() >= length).with_columns(
            value=canonical_form.str.head(length), precision=precision
        )
        for precision, length in enumerate(_DATE_PREFIX_LENGTHS)
    )
    return pl.concat([values.filter(~is_date), *dates])


def quote_values() -> pl.Expr:
    """Format the column `text` for evidence."""
    return pl.when("is_iri").then(_TEXT).otherwise('"' + _TEXT + '"')
