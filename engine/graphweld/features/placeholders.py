"""Detects placeholders: literals such as N/A or 0000-00-00 that stand for a missing value."""

import polars as pl

_MAX_PLACEHOLDER_BYTES = 32
# Both patterns match a whole text in lower case. These words are also surnames, titles or codes.
_AMBIGUOUS_WORDS = (
    r"unknown|unk|null|none|nil|na|nan|missing|undefined|unspecified|unavailable|blank|empty|tb[acd]|x{3,}"
    r"|unbekannt|inconnue?|desconocid[oa]|sconosciut[oa]|onbekend"
)
_AMBIGUOUS_PATTERN = rf"^({_AMBIGUOUS_WORDS}|0{{5,}}|9{{6,}})\.?$"
_CERTAIN_PATTERN = (
    r"^([^\p{L}\p{N}]+"
    r"|[(\[<#]?(n ?/ ?a|n\. ?a\.?|n/[dk]|not[ _](available|applicable|known|specified|provided|given|stated|set)"
    r"|no[ _](data|value))[)\]>.]?"
    rf"|[-_(\[<*]+ ?({_AMBIGUOUS_WORDS}) ?[-_)\]>*]+"
    r"|\\n|#(null|value|ref|num|div/0)!|#name\?"
    r"|\(?0+\)?[-/. ]0+[-/. ]0{2,}([t ][0:.]+z?)?|9{3,}[- ]9{2,}[- ]9{2,}|(9999-12-31|0001-01-01)([t ][\d:.]+z?)?)$"
)
# An ambiguous word is a real value only if it is as rare as one, and if its column has other values of its shape.
MAX_REAL_VALUE_COUNT = 2
MAX_REAL_VALUE_PROPORTION = 0.001  # applies where it allows more than MAX_REAL_VALUE_COUNT
MIN_SAME_SHAPE_PROPORTION = 0.2
# In a column of codes that all have its shape and length, as with Namibia's NA, it may be frequent.
MAX_CODE_LENGTH = 3
MIN_CODE_PROPORTION = 0.9


def find_placeholders(values: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct rows of `values` (path, text) that are placeholders. `path` identifies a value's column.

    >>> texts = ["Null", "Smith", "Jones", "n/a", "unknown"]
    >>> sorted(find_placeholders(pl.DataFrame({"path": "surname", "text": texts}))["text"])
    ['n/a', 'unknown']
    """
    text = pl.col("text")
    lowercase = text.str.to_lowercase()
    short_values = values.select("path", "text").filter(text.str.len_bytes() <= _MAX_PLACEHOLDER_BYTES)
    certain = short_values.filter(lowercase.str.contains(_CERTAIN_PATTERN)).unique()
    ambiguous = short_values.filter(lowercase.str.contains(_AMBIGUOUS_PATTERN))
    if ambiguous.is_empty():
        return certain

    other_values = values.select("path", "text").join(ambiguous, on="path", how="semi")
    other_values = other_values.join(pl.concat([certain, ambiguous.unique()]), on=["path", "text"], how="anti")
    form = {"shape": _classify_shape(text), "length": text.str.len_chars()}
    form_counts = other_values.with_columns(**form).group_by("path", *form).len("same_form_count")
    shape_counts = form_counts.group_by("path", "shape").agg(same_shape_count=pl.sum("same_form_count"))
    other_counts = form_counts.group_by("path").agg(other_count=pl.sum("same_form_count"))
    words = (
        ambiguous.group_by("path", "text")
        .len("count")
        .with_columns(**form)
        .join(form_counts, on=["path", "shape", "length"], how="left")
        .join(shape_counts, on=["path", "shape"], how="left")
        .join(other_counts, on="path", how="left")
        .fill_null(0)
    )
    other_count = pl.col("other_count")
    is_rare = pl.col("count") <= (MAX_REAL_VALUE_PROPORTION * other_count).clip(MAX_REAL_VALUE_COUNT)
    has_common_shape = pl.col("same_shape_count") > MIN_SAME_SHAPE_PROPORTION * other_count
    is_code = (pl.col("length") <= MAX_CODE_LENGTH) & (pl.col("same_form_count") > MIN_CODE_PROPORTION * other_count)
    return pl.concat([certain, words.filter(~(is_code | (is_rare & has_common_shape))).select("path", "text")])


def _classify_shape(text: pl.Expr) -> pl.Expr:
    """Return the index of the first pattern that `text` matches, or null."""
    patterns = r"^[^\p{L}]*$", r"[\d@]", r"^[^\p{Ll}]*$", r"^[^\p{Lu}]*$", r"\p{Lu}$", r"^\p{Lu}"
    return pl.coalesce(pl.when(text.str.contains(pattern)).then(index) for index, pattern in enumerate(patterns))
