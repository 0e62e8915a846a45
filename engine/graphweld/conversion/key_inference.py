"""Finds the column that identifies a table's rows."""

import re
from collections.abc import Sequence

import polars as pl

# Matches column names such as "Customer No", "orderId" and "id_person".
KEY_COLUMN_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|key|code|no|nr|number|ur[il]|iri|uuid|sku|isbn))\W*$|[a-z]I[dD]$|^(?i:id)[\W_]"
)
# The fraction of rows that may have an empty or a repeated key, in a column whose name says that it identifies this
# table's rows, and in a first column whose name could also be that of a foreign key.
MAX_DEFECT_RATE = 0.25
MAX_AMBIGUOUS_DEFECT_RATE = 0.02
MIN_ROWS_FOR_ONE_DEFECT = 10  # from this size, one defect is tolerated in either case

_PRIMARY_KEY_NAME = re.compile(r"(record|row|unique)?(id|key|uuid|ur[il]|iri)")
_KEY_WORD = re.compile(r"^(id)|(id|key|code|no|nr|number|uuid|sku|isbn)$")


def find_key_column(columns: list[pl.Series]) -> str | None:
    """Return the name of the first column that is named like a key, and has a distinct, non-empty value in each row."""
    candidates = (column for column in columns if KEY_COLUMN_PATTERN.search(column.name))
    return next((column.name for column in candidates if not count_defects(column)), None)


def infer_key_column(columns: Sequence[pl.Series], table_name: str, foreign_key_names: Sequence[str]) -> str | None:
    """Like `find_key_column`, but tolerate some empty and repeated values in a column that is clearly the key.

    >>> ids, parent_ids = pl.Series("id", ["1", "2", "3", "3"]), pl.Series("customer_id", ["1", "2", "3", "3"])
    >>> infer_key_column([parent_ids, ids], "orders", []), infer_key_column([parent_ids], "orders", [])
    ('id', None)
    """
    fallback_name = None
    for index, column in enumerate(columns):
        if not KEY_COLUMN_PATTERN.search(column.name):
            continue
        defect_count = count_defects(column)
        if not defect_count:
            return column.name
        if column.name in foreign_key_names:
            continue
        if _is_primary_key_name(column.name, table_name, is_first=index == 0):
            if defect_count <= MAX_DEFECT_RATE * len(column):
                return column.name
        elif index == 0 and len(column) >= MIN_ROWS_FOR_ONE_DEFECT:
            is_nearly_unique = defect_count <= max(1, MAX_AMBIGUOUS_DEFECT_RATE * len(column))
            fallback_name = column.name if is_nearly_unique else None
    return fallback_name


def mask_empty_values(column: pl.Series) -> pl.Series:
    """Return `column` with null for each value that is only whitespace."""
    values = column.alias("value")  # polars would interpret a name such as ^id$ as a pattern
    return values.to_frame().select(pl.when(pl.col("value").str.strip_chars() != "").then("value")).to_series()


def count_defects(column: pl.Series) -> int:
    """Count the rows whose value is empty, or repeats that of an earlier row."""
    return len(column) - mask_empty_values(column).drop_nulls().n_unique()


def _is_primary_key_name(column_name: str, table_name: str, is_first: bool) -> bool:
    """Match `id` anywhere, `customer_id` in the table `customers`, and a bare `code` in the first column."""
    compact_name = re.sub(r"[\W_]", "", column_name).casefold()
    entity_name = _KEY_WORD.sub("", compact_name)
    if _PRIMARY_KEY_NAME.fullmatch(compact_name) or (is_first and not entity_name):
        return True
    table_stem = re.sub(r"[\W_\d]", "", table_name).casefold()
    return bool(entity_name) and table_stem in (entity_name, f"{entity_name}s", f"{entity_name}es")
