"""Comparison keys, which the spellings of one value share."""

import polars as pl

from graphweld.features.literals import parse_literals
from graphweld.features.text import encode_symbols, normalize_texts
from graphweld.ml.value_kind import ValueKind

CONVENTION_SAMPLE_SIZE = 300  # values of a column, which show the order of its dates and its decimal separator
_DIGIT_GROUPS_PATTERN = r"^[+(]?(?:\d[ ()./-]*){7,}$"  # as in a phone number


def add_comparison_keys(values: pl.DataFrame, all_values: pl.DataFrame) -> pl.DataFrame:
    """Add `key` to `values` (path, text, is_iri), which are among `all_values`. `path` identifies a source's column.

    A key ignores letter case, accents, punctuation, word order and the notation of numbers and dates, but not a sign.

    >>> values = pl.DataFrame({"path": 0, "text": ["Verne, Jules", "jules verne", "A+", "A-"], "is_iri": False})
    >>> add_comparison_keys(values, values)["key"].to_list()
    ['jules verne', 'jules verne', 'ap', 'am']
    """
    literals = values.filter(~pl.col("is_iri")).select("path", "text").unique()
    numeric_values = all_values.filter(~pl.col("is_iri"), pl.col("text").str.contains(r"\d[-/.,]\d"))
    sample = numeric_values.select("path", "text").unique().sort("text").group_by("path").agg(_sample_texts())
    parsed = pl.concat([literals, sample.explode("text")]).unique().with_columns(original="text")
    parsed = parse_literals(parsed.with_columns(pl.col("text").str.strip_chars(), pl.col("path").cast(pl.String)))
    parsed = parsed.with_columns(pl.col("path").cast(values["path"].dtype), text="original")
    parsed = parsed.join(literals, on=["path", "text"], how="semi")

    canonical_form = pl.col("canonical_form")
    normalized_texts = normalize_texts(encode_symbols(parsed["canonical_form"])).to_list()
    words = pl.Series(
        [" ".join(sorted(text.split())) for text in normalized_texts], dtype=pl.String
    )  # `list.sort` is slower
    key = (
        pl.when(pl.col("kind") != ValueKind.TEXT.value)
        .then(canonical_form)
        .when(canonical_form.str.contains(_DIGIT_GROUPS_PATTERN))
        .then(canonical_form.str.replace_all(r"\D", ""))
        .when(pl.col("words") != "")
        .then("words")
        .otherwise(canonical_form)
    )
    keys = parsed.with_columns(words=words).select("path", "text", key=key, is_iri=False)
    values = values.join(keys, on=["path", "text", "is_iri"], how="left", maintain_order="left")
    return values.with_columns(pl.col("key").fill_null(pl.col("text")))


def _sample_texts() -> pl.Expr:
    """Select evenly spaced texts of a group, so that the sample does not depend on the order of the store."""
    stride = pl.len() // CONVENTION_SAMPLE_SIZE + 1
    return pl.col("text").filter(pl.int_range(pl.len()) % stride == 0)
