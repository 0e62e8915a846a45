"""Reads the time of a record's last change, for the rule `newest`."""

import re
from datetime import date

import polars as pl

from graphweld.features.literals import parse_literals
from graphweld.ml.value_kind import ValueKind

_FIRST_YEAR_OF_LAST_CENTURY = 69  # for a year of two digits, as in POSIX
_MIN_UNIX_SECONDS = 1e8  # 1973
_MIN_UNIX_MILLISECONDS = 1e11
_EXCEL_DAY_RANGE = 10_000, 100_000  # 1927 to 2173
_SECONDS_PER_DAY = 86_400

_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_TIME = re.compile(
    r"(?:(?<=\d)t|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?(?: [a-z]{3,4})?$"
)
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]+(?:\d\d?|[^\W\d]+)[-/. ]+|[^\W\d]+\.? \d\d?,? )(\d\d)$")
# Patterns of a date without a day, and their replacements.
_INCOMPLETE_DATES = (
    (re.compile(r"^(\d{4})$"), r"\1-01-01"),
    (re.compile(r"^(\d{4})[-/](\d\d?)$"), r"\1-\2-01"),
    (re.compile(r"^(\d\d?)[-/](\d{4})$"), r"\2-\1-01"),
    (re.compile(r"^([^\W\d]+)[-., ]+(\d{4})$"), r"1 \1 \2"),
    (re.compile(r"^(\d{4})(\d\d)(\d\d)$"), r"\1-\2-\3"),
)


def parse_dates(values: pl.DataFrame) -> pl.DataFrame:
    """Add `time` to `values` (path, text): an ordinal day in UTC with its fraction, or null if `text` is no date.

    >>> texts = ["2024-03-01T14:00+02:00", "Fri, 1 Mar 24 12:00 PM", "1709294400", "soon"]
    >>> parse_dates(pl.DataFrame({"path": 0, "text": texts}))["time"].to_list()
    [738946.5, 738946.5, 738946.5, None]
    """
    distinct_values = values.select("path", original="text").unique()
    schema = {"text": pl.String, "day_fraction": pl.Float64}
    parts = pl.DataFrame(list(map(_split_time, distinct_values["original"])), schema, orient="row")
    parsed = parse_literals(
        distinct_values.hstack(parts).with_columns(pl.col("path").cast(pl.String), original_path="path")
    )

    number = pl.col("x")
    unix_epoch = date(1970, 1, 1).toordinal()
    time = (
        pl.when(pl.col("kind") == ValueKind.DATE.value)
        .then(number + pl.col("day_fraction"))
        .when(pl.col("kind") != ValueKind.NUMBER.value)
        .then(None)
        .when(number >= _MIN_UNIX_MILLISECONDS)
        .then(unix_epoch + number / 1000 / _SECONDS_PER_DAY)
        .when(number >= _MIN_UNIX_SECONDS)
        .then(unix_epoch + number / _SECONDS_PER_DAY)
        .when(number.is_between(*_EXCEL_DAY_RANGE))
        .then(date(1899, 12, 30).toordinal() + number)
    )
    times = parsed.select(path="original_path", text="original", time=time)
    return values.join(times, on=["path", "text"], how="left", maintain_order="left")


def _split_time(text: str) -> tuple[str, float]:
    """Return the date of `text` in a form that `parse_literals` reads, and its time in UTC as a fraction of a day."""
    text = _WEEKDAY.sub("", text.strip().lower())
    seconds = 0.0
    if match := _TIME.search(text):
        text = text[: match.start()]
        hour = int(match["hour"]) % 12 + 12 * (match["half"] == "p") if match["half"] else int(match["hour"])
        offset_minutes = 60 * int(match["offset_hours"] or 0) + int(match["offset_minutes"] or 0)
        minutes = 60 * hour + int(match["minute"]) + (offset_minutes if match["sign"] == "-" else -offset_minutes)
        seconds = 60 * minutes + float(match["second"] or 0)
    if match := _SHORT_YEAR.match(text):
        text = f"{match[1]}{19 if int(match[2]) >= _FIRST_YEAR_OF_LAST_CENTURY else 20}{match[2]}"
    for pattern, replacement in _INCOMPLETE_DATES:
        text = pattern.sub(replacement, text)
    return text, seconds / _SECONDS_PER_DAY
