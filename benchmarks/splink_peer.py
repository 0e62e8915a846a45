"""Splink on two flat graphs, by the steps of its tutorial: block, compare, estimate u, run EM twice, predict.

Usage: splink_peer.py abt-buy|dblp-acm LEFT.nt.gz RIGHT.nt.gz ALL.tsv BEST.tsv
"""

import gzip
import sys
from collections import defaultdict

import pandas as pd
import pyoxigraph as ox
import splink.comparison_library as cl
from splink import DuckDBAPI, block_on

from splink_training import SplinkSetup, predict_links


def read_records(path: str) -> pd.DataFrame:
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    with gzip.open(path) as file:
        for subject, predicate, literal, _ in ox.parse(file.read(), ox.RdfFormat.N_TRIPLES):
            rows[subject.value][predicate.value.rpartition("/")[2]] = literal.value.lower()
    return pd.DataFrame.from_dict(rows, orient="index").reset_index(names="unique_id")


def clean_papers(table: pd.DataFrame) -> pd.DataFrame:
    names = (
        table["authors"]
        .str.split(", ")
        .map(lambda authors: sorted(name.split()[-1] for name in authors if name.strip()))
    )
    return table.assign(surnames=names, first=names.str[0], start=table["title"].str[:10]).drop(columns="authors")


def find_model_code(words: list[str]) -> str | None:
    return max((word for word in words if not word.isalpha() and len(word) > 3), key=len, default=None)


def clean_products(table: pd.DataFrame) -> pd.DataFrame:
    words = table["name"].str.replace("[-/]", "", regex=True).str.split()
    code = words.map(find_model_code)
    price = pd.to_numeric(table["price"], errors="coerce")
    return table.assign(words=words, brand=words.str[0], code=code, price=price).drop(columns="description")


# For each task: its cleaning, its comparisons, the columns to block on, and a column on which equal records match
SETUPS = {
    "dblp-acm": (
        clean_papers,
        [
            cl.JaroWinklerAtThresholds("title", [0.95, 0.88, 0.8]),
            cl.ArrayIntersectAtSizes("surnames", [3, 2, 1]),
            cl.ExactMatch("year").configure(term_frequency_adjustments=True),
        ],
        ["start", "first"],
        "title",
    ),
    "abt-buy": (
        clean_products,
        [
            cl.ArrayIntersectAtSizes("words", [7, 5, 4, 3, 2]),
            cl.LevenshteinAtThresholds("code", [1, 2]),
            cl.ExactMatch("price"),
        ],
        ["brand", "code"],
        "code",
    ),
}


def main(task: str, left_path: str, right_path: str, all_links_path: str, best_links_path: str) -> None:
    clean_table, comparisons, blocking_columns, key_column = SETUPS[task]
    database = DuckDBAPI()
    tables = [
        database.register(clean_table(read_records(path)), dataset_display_name=name)
        for name, path in zip("ab", (left_path, right_path), strict=True)
    ]
    rules = [block_on(column) for column in blocking_columns]
    links = predict_links(tables, SplinkSetup(comparisons, rules, rules, [block_on(key_column)]))
    links.to_csv(all_links_path, sep="\t", index=False)
    links.drop_duplicates("subject").drop_duplicates("object").to_csv(best_links_path, sep="\t", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
