"""Matches the rows of two versions of a table by their content. A row that could be another record stays unmatched.

Cells are frames with the columns row, column and value. Equal rows are joined by a hash. The others are blocked on
their rare values, and only the best few candidates of each are compared in full, so the time is nearly linear.
"""

from collections import defaultdict

import polars as pl

from graphweld.store.record_comparison import WeightedValue, measure_agreement

MIN_AGREEMENT = 0.65  # about twice as much must agree as disagree, since no key supports the match
MAX_BLOCK_SIZE = 10  # a value that more changed rows share yields no candidates
MIN_RELATIVE_SCORE = 0.5  # of a candidate, to the best candidate of each of its rows
_TOLERANCE = 1e-9


def match_rows(
    old_cells: pl.DataFrame, old_rows: pl.Series, new_cells: pl.DataFrame, new_rows: pl.Series, is_exact: bool = False
) -> pl.DataFrame:
    """Return a one-to-one matching of `old_rows` and `new_rows`, in the columns old_row and new_row.

    Of equal rows, those that come first in `old_rows` are matched first. `old_cells` may have further rows, which
    count towards the frequencies of values. With `is_exact`, only equal rows are matched.
    """
    old_contents = _hash_contents(old_cells)
    old = _list_contents(old_contents, old_rows)
    new = _list_contents(_hash_contents(new_cells), new_rows)
    equal_pairs = _pair_occurrences(old, new)
    old = old.filter(~pl.col("row").is_in(equal_pairs["old_row"].implode()))
    new = new.filter(~pl.col("row").is_in(equal_pairs["new_row"].implode()))
    if is_exact or old.is_empty() or new.is_empty():
        return equal_pairs

    # Equal rows count once, and one of them represents all.
    distinct_cells = old_cells.join(old_contents.unique("content"), on="row", how="semi")
    changed_old_cells = _select_representatives(old_cells, old)
    frequencies = (
        distinct_cells.join(changed_old_cells, on=["column", "value"], how="semi").group_by("column", "value").len()
    )
    changed_old_cells = changed_old_cells.join(frequencies, on=["column", "value"], maintain_order="left")
    changed_new_cells = _select_representatives(new_cells, new)
    candidates = _block_candidates(changed_old_cells, changed_new_cells, old_contents["content"].n_unique())
    content_pairs = _select_mutual_best(_score_candidates(candidates, changed_old_cells, changed_new_cells))
    new = new.join(content_pairs, left_on="content", right_on="new_content", maintain_order="left")
    return pl.concat([equal_pairs, _pair_occurrences(old, new.select("row", content="old_content"))])


def _hash_contents(cells: pl.DataFrame) -> pl.DataFrame:
    """The hash does not depend on the order of the cells. It is never stored."""
    return cells.group_by("row").agg(content=pl.struct("column", "value").hash().bitwise_xor())


def _list_contents(contents: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    listed = rows.cast(pl.Int64).to_frame("row").join(contents, on="row", how="left", maintain_order="left")
    return listed.with_columns(pl.col("content").fill_null(0))


def _pair_occurrences(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Pair the n-th old row that has some content with the n-th new one."""
    occurrence = pl.col("row").cum_count().over("content")
    old = old.select("content", old_row="row", occurrence=occurrence)
    new = new.select("content", new_row="row", occurrence=occurrence)
    return old.join(new, on=["content", "occurrence"]).select("old_row", "new_row")


def _select_representatives(cells: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return (content, column, value) for the distinct contents of `rows`."""
    return cells.join(rows.unique("content"), on="row", maintain_order="left").drop("row")


def _block_candidates(old_cells: pl.DataFrame, new_cells: pl.DataFrame, row_count: int) -> pl.DataFrame:
    """Return the pairs whose shared values would, if they were independent, identify one of `row_count` rows.

    The column of a value is ignored, as it may have been renamed.
    """

    def select_rare_values(cells: pl.DataFrame) -> pl.DataFrame:
        cells = cells.with_columns(pl.col("value").str.strip_chars().str.to_lowercase())
        cells = cells.unique(["content", "value"], keep="first", maintain_order=True)
        return cells.filter(pl.len().over("value") <= MAX_BLOCK_SIZE)

    shared_values = select_rare_values(old_cells).join(select_rare_values(new_cells), on="value")
    candidates = shared_values.group_by(old_content="content", new_content="content_right").agg(
        score=(1 / pl.col("len")).sum(), log_probability=(pl.col("len") / row_count).log().sum()
    )
    score = pl.col("score")
    best_score = pl.max_horizontal(score.max().over("old_content"), score.max().over("new_content"))
    is_identifying = pl.col("log_probability") + pl.lit(row_count).log() <= _TOLERANCE
    return candidates.filter(is_identifying, score >= MIN_RELATIVE_SCORE * best_score - _TOLERANCE)


def _score_candidates(candidates: pl.DataFrame, old_cells: pl.DataFrame, new_cells: pl.DataFrame) -> pl.DataFrame:
    old_values = defaultdict(list)
    old_cells = old_cells.join(candidates, left_on="content", right_on="old_content", how="semi")
    for content, column, value, frequency in old_cells.select("content", "column", "value", "len").iter_rows():
        old_values[content].append(WeightedValue(column, value, 1 / frequency))
    new_values: dict[int, dict[str, list[str]]] = defaultdict(dict)
    new_cells = new_cells.join(candidates, left_on="content", right_on="new_content", how="semi")
    for content, column, value in new_cells.select("content", "column", "value").iter_rows():
        new_values[content].setdefault(column, []).append(value)
    pairs = candidates.select("old_content", "new_content")
    agreements = [measure_agreement(sorted(old_values[old]), new_values[new]) for old, new in pairs.iter_rows()]
    return pairs.with_columns(agreement=pl.Series(agreements, dtype=pl.Float64))


def _select_mutual_best(pairs: pl.DataFrame) -> pl.DataFrame:
    """Keep a pair if both of its rows agree less with every other candidate."""
    rank = pl.col("agreement").round(6).rank("max", descending=True)
    is_best = (rank.over("old_content") == 1) & (rank.over("new_content") == 1)
    return pairs.filter(is_best, pl.col("agreement") >= MIN_AGREEMENT)
