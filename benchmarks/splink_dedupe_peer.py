"""Splink on the duplicates of one table with an `id` column. No setup reads the gold standard.

Usage: splink_dedupe_peer.py TASK TABLE.csv.gz LINKS.tsv. A task without a setup of its own gets a generic one.
"""

import sys
from collections.abc import Callable
from typing import Any

import pandas as pd
import splink.comparison_library as cl
from splink import DuckDBAPI, block_on

from splink_training import SplinkSetup, predict_links

GENERIC_BLOCKING_COLUMN_COUNT = 3
PreparedTask = tuple[pd.DataFrame, SplinkSetup]


def normalize_text(column: pd.Series) -> pd.Series:
    """Keep lower-case letters and digits, with single spaces. An empty value becomes null."""
    text = column.str.lower().str.replace("[^a-z0-9]+", " ", regex=True).str.strip()
    return text.mask(text == "")


def list_words(column: pd.Series) -> pd.Series:
    """Return the distinct words of at least three letters, or null if there are none."""
    return column.fillna("").str.findall("[a-z]{3,}").map(lambda words: sorted(set(words)) or None)


def compare_exactly(column: str) -> Any:
    return cl.ExactMatch(column).configure(term_frequency_adjustments=True)


def list_rules(*column_groups: str) -> list[Any]:
    """Return a blocking rule for each group of expressions, which are separated by spaces."""
    return [block_on(*group.split()) for group in column_groups]


def prepare_synthetic_people(table: pd.DataFrame) -> PreparedTask:
    """The comparisons of Splink's tutorial, which uses this table."""
    comparisons = [
        cl.NameComparison("first_name"),
        cl.NameComparison("surname"),
        cl.DateOfBirthComparison("dob", input_is_string=True),
        compare_exactly("city"),
        cl.EmailComparison("email"),
    ]
    return table, SplinkSetup(
        comparisons,
        prediction_rules=list_rules("first_name", "surname", "dob", "email"),
        training_rules=list_rules("first_name surname", "dob"),
        deterministic_rules=list_rules("first_name surname", "email"),
    )


def prepare_historical_people(table: pd.DataFrame) -> PreparedTask:
    """After Splink's example on this table."""
    comparisons = [
        cl.NameComparison("first_name"),
        cl.NameComparison("surname"),
        cl.DateOfBirthComparison("dob", input_is_string=True),
        cl.PostcodeComparison("postcode_fake"),
        compare_exactly("birth_place"),
        compare_exactly("occupation"),
    ]
    return table, SplinkSetup(
        comparisons,
        prediction_rules=list_rules(
            "substr(first_name,1,3) substr(surname,1,4)",
            "surname dob",
            "first_name dob",
            "postcode_fake first_name",
            "postcode_fake surname",
            "dob birth_place",
            "substr(postcode_fake,1,3) dob",
            "substr(postcode_fake,1,3) first_name",
            "substr(postcode_fake,1,3) surname",
            "substr(first_name,1,2) substr(surname,1,2) substr(dob,1,4)",
        ),
        training_rules=list_rules("first_name surname", "dob"),
        deterministic_rules=list_rules(
            "first_name surname dob", "substr(first_name,1,2) surname substr(postcode_fake,1,2)", "dob postcode_fake"
        ),
    )


def prepare_citations(table: pd.DataFrame) -> PreparedTask:
    table = table.assign(
        title=normalize_text(table["title"]),
        author=normalize_text(table["author"]),
        venue=normalize_text(table["venue"]),
        year=table["year"].str.extract(r"(\d{4})", expand=False),
        first_page=table["pages"].str.extract(r"(\d+)", expand=False),
    )
    comparisons = [
        cl.JaroWinklerAtThresholds("title", [0.95, 0.88]),
        cl.JaroWinklerAtThresholds("author", [0.9, 0.8]),
        cl.JaroWinklerAtThresholds("venue", [0.9, 0.8]),
        cl.ExactMatch("year"),
        cl.ExactMatch("first_page"),
    ]
    return table, SplinkSetup(
        comparisons,
        prediction_rules=list_rules("substr(title,1,10)", "author", "first_page"),
        training_rules=list_rules("substr(title,1,10)", "author"),
        deterministic_rules=list_rules("title year"),
    )


def prepare_discs(table: pd.DataFrame) -> PreparedTask:
    table = table.assign(
        artist=normalize_text(table["artist"]), title=normalize_text(table["title"]), words=list_words(table["tracks"])
    )
    track_overlap = "len(list_intersect(words_l, words_r)) / greatest(len(words_l), len(words_r))"
    track_levels = [
        {"sql_condition": "words_l IS NULL OR words_r IS NULL", "is_null_level": True},
        *({"sql_condition": f"{track_overlap} >= {threshold}"} for threshold in (0.8, 0.5)),
        {"sql_condition": "ELSE"},
    ]
    comparisons = [
        cl.JaroWinklerAtThresholds("artist", [0.9]).configure(term_frequency_adjustments=True),
        cl.JaroWinklerAtThresholds("title", [0.9]).configure(term_frequency_adjustments=True),
        cl.CustomComparison(track_levels, "words"),
        compare_exactly("year"),
    ]
    return table, SplinkSetup(
        comparisons,
        prediction_rules=list_rules("substr(title,1,8)", "artist substr(title,1,1)", "substr(tracks,1,20)"),
        training_rules=list_rules("artist title", "substr(tracks,1,40)"),
        deterministic_rules=list_rules("artist title"),
    )


def prepare_generic_table(table: pd.DataFrame) -> PreparedTask:
    """Compare every column as text, and block on those with the most distinct values."""
    columns = list(table.drop(columns="unique_id").nunique().sort_values(ascending=False).index)
    table = table.assign(**{column: normalize_text(table[column]) for column in columns})
    comparisons = [cl.JaroWinklerAtThresholds(column).configure(term_frequency_adjustments=True) for column in columns]
    rules = [block_on(column) for column in columns[:GENERIC_BLOCKING_COLUMN_COUNT]]
    return table, SplinkSetup(comparisons, rules, rules, deterministic_rules=[block_on(*columns[:2])])


PREPARER_BY_TASK: dict[str, Callable[[pd.DataFrame], PreparedTask]] = {
    "cddb": prepare_discs,
    "cora": prepare_citations,
    "fake-1000": prepare_synthetic_people,
    "historical-50k": prepare_historical_people,
}


def main(task: str, table_path: str, links_path: str) -> None:
    raw_table = pd.read_csv(table_path, dtype=str).rename(columns={"id": "unique_id"})
    table, setup = PREPARER_BY_TASK.get(task, prepare_generic_table)(raw_table)
    predict_links([DuckDBAPI().register(table)], setup).to_csv(links_path, sep="\t", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
