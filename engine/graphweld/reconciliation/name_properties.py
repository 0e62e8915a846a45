"""Chooses the properties in which `link` looks cells up, beside the standard names.

A reference table may keep its names in a column with any title, and a cell may hold a code. But a property that holds
the cells does not always name its subject: a book is not its `author`.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process

MIN_HIT_FRACTION = 0.05  # of the distinct cells: those that only this property has
MIN_DISTINCT_FRACTION = 0.5  # of a property's values
MIN_CODE_FRACTION = 0.9  # of the values of a property of codes, both to look like one and to be distinct
MIN_NAME_SIMILARITY = 70  # percent: the mean similarity of a further name to the entity's stated name
MAX_COMPARED_NAMES = 1000
_CODE_PATTERN = r"^(\S*\d\S*|[\p{Lu}_-]{1,8}|[a-z]{2,3}|\S+@\S+|\w+://\S+|[\d\p{Lu} ()+./-]*\d[\d\p{Lu} ()+./-]*)$"


class NameProperties(NamedTuple):
    selected: list[int]
    declined: list[int]  # these hold many cells, but seem to describe their entities and not to name them


def choose_name_properties(cells: pl.Series, names: pl.DataFrame, literals: pl.DataFrame) -> NameProperties:
    """`cells` are distinct and normalized. `names` and `literals` are rows of `ReferenceRecords`, of eligible terms."""
    stated_names = names.filter("is_stated").unique("term", keep="first").select("term", name="normalized")
    literals = literals.join(stated_names, "term", "left", maintain_order="left")
    hits = literals.filter(pl.col("normalized").is_in(cells.implode())).select("property", "normalized").unique()
    hits = hits.join(names, "normalized", "anti")
    choice = NameProperties([], [])
    while not hits.is_empty():
        property_id, hit_count = hits.group_by("property").len().sort("len", -pl.col("property")).row(-1)
        if hit_count < MIN_HIT_FRACTION * len(cells):
            break
        if _names_its_subjects(literals.filter(property=property_id)):
            choice.selected.append(property_id)
            hits = hits.join(hits.filter(property=property_id), "normalized", "anti")
        else:
            choice.declined.append(property_id)
            hits = hits.filter(pl.col("property") != property_id)
    if not choice.selected and 2 * len(stated_names) < literals["term"].n_unique():
        choice.selected.extend(_find_most_similar_property(cells, literals.filter(pl.col("name").is_null())))
    return choice


def _names_its_subjects(values: pl.DataFrame) -> bool:
    """Whether the values of one property are mostly distinct, and are the only names, codes or similar to the names."""
    distinct_fraction = values["normalized"].n_unique() / len(values)
    named_values = values.drop_nulls("name")
    if distinct_fraction < MIN_DISTINCT_FRACTION:
        return False
    if 2 * len(named_values) < len(values):
        return True
    code_fraction = values["text"].str.contains(_CODE_PATTERN).sum() / len(values)
    if min(code_fraction, distinct_fraction) >= MIN_CODE_FRACTION:
        return True
    sample = named_values.gather_every(len(named_values) // MAX_COMPARED_NAMES + 1)
    similarities = process.cpdist(
        sample["normalized"].to_list(), sample["name"].to_list(), scorer=fuzz.token_sort_ratio
    )
    return bool(np.mean(similarities) >= MIN_NAME_SIMILARITY)


def _find_most_similar_property(cells: pl.Series, literals: pl.DataFrame) -> list[int]:
    """Return the property with mostly distinct values whose vocabulary is closest to that of `cells`, if any is."""
    word = pl.col("normalized")
    cell_words = cells.str.split(" ").explode().unique()
    literals = literals.filter((word.n_unique() >= MIN_DISTINCT_FRACTION * pl.len()).over("property"))
    words = literals.select("property", word.str.split(" ")).explode("normalized").unique()
    shared_count = word.is_in(cell_words.implode()).sum()
    scores = words.group_by("property").agg(jaccard=shared_count / (pl.len() + len(cell_words) - shared_count))
    return scores.filter(pl.col("jaccard") > 0).sort(-pl.col("jaccard"), "property")["property"].head(1).to_list()
