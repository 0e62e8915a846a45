"""Parses literals as numbers, dates, coordinates or text, from their lexical form alone."""

import math
import re
from datetime import date
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.ml.value_kind import ValueKind

_MONTH_NAMES = [
    "january janvier januar enero gennaio", "february février februar febrero febbraio", "march mars märz marzo",
    "april avril abril aprile", "may mai mayo maggio", "june juin juni junio giugno", "july juillet juli julio luglio",
    "august août agosto", "september septembre septiembre settembre", "october octobre oktober octubre ottobre",
    "november novembre noviembre", "december décembre dezember diciembre dicembre",
]  # fmt: skip
_MONTH_BY_NAME = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
}
del _MONTH_BY_NAME["jui"]  # ambiguous: juin or juillet

_OPTIONAL_TIME = r"(?:[t ,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)?)?\s*(?:z|[+-]\d\d:?\d\d)?"
_YEAR_FIRST_DATE = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})" + _OPTIONAL_TIME)
_YEAR_LAST_DATE = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4})" + _OPTIONAL_TIME)
_COMPACT_DATE = re.compile(r"(1[5-9]\d\d|20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_DAY_MONTH_NAME_DATE = re.compile(
    r"(\d{1,2})(?:st|nd|rd|th|er|\.)?[ /-]*(?:of |de )?([^\W\d]+)[., /-]*(?:de )?(\d{4})" + _OPTIONAL_TIME
)
_MONTH_NAME_DAY_DATE = re.compile(r"([^\W\d]+)[. ]+(\d{1,2})(?:st|nd|rd|th)?[, ]+(\d{4})" + _OPTIONAL_TIME)
_NUMBER = re.compile(
    r"(?:[$€£¥]|usd|eur|gbp)? ?([+-]?(?:\d[\d.,'\xa0\u202f]*|\.\d+)(?:e[+-]?\d{1,2})?) ?(?:[$€£¥%]|usd|eur|gbp)?"
)
_GROUPED_NUMBER_BY_SEPARATOR = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
_WKT_POINT = re.compile(r"(?:<[^>]*> *)?point ?\( *(-?\d+(?:\.\d+)?) +(-?\d+(?:\.\d+)?) *\)")
_LATITUDE_LONGITUDE = re.compile(r"(?:geo:)?\(?(-?\d{1,2}\.\d+)[,; ]+(-?\d{1,3}\.\d+)\)?")
# Rules out most codes and texts before the slow patterns are tried.
_PARSABLE_START = r"(?i)^([^\p{L}/]|\p{L}+[. ]+\d\d?(st|nd|rd|th)?[, ]+\d{4}|usd|eur|gbp|point|geo:)"

_MAX_PARSED_LENGTH = 100  # characters; a longer literal is text
_MIN_COMPACT_DATE_PROPORTION = 0.7  # of a property's values, for one such as 19990101 to be a date and not a number
_PARSED_SCHEMA = {
    "path": pl.String,
    "text": pl.String,
    "kind": pl.Int8,
    "canonical_form": pl.String,
    "x": pl.Float64,
    "y": pl.Float64,
}


class _ParsedLiteral(NamedTuple):
    kind: ValueKind
    canonical_form: str
    x: float
    y: float = math.nan


def parse_literals(values: pl.DataFrame) -> pl.DataFrame:
    """Parse the column `text`, whose property is in the column `path`, and add these columns.

    - `kind`: a `ValueKind`.
    - `canonical_form`: the canonical form, which equal values share. For text it is the text itself.
    - `x` and `y`: a number or a date's ordinal day in `x`, or latitude and longitude; otherwise NaN.

    An ambiguous literal, such as 01/02/2003 or 1.234, follows the convention of its property's other values.
    """
    text = pl.col("text")
    candidates = values.filter(text.str.len_chars() <= _MAX_PARSED_LENGTH, text.str.contains("[0-9]"))

    def count_matches(pattern: str) -> pl.Expr:
        return text.str.contains(pattern).sum().over("path")

    month_first_count = count_matches(r"^\d\d?[-/.](1[3-9]|[23]\d)[-/.]\d{4}")
    day_first_count = count_matches(r"^(1[3-9]|[23]\d)[-/.]\d\d?[-/.]\d{4}")
    compact_date_count = count_matches(f"^{_COMPACT_DATE.pattern}$")
    candidates = candidates.select("path", "text").unique()
    candidates = candidates.with_columns(
        is_month_first=month_first_count > day_first_count,
        has_decimal_comma=count_matches(r"\d,(\d{1,2}|\d{4,})\b") > count_matches(r"\d\.(\d{1,2}|\d{4,})\b"),
        has_compact_dates=compact_date_count > _MIN_COMPACT_DATE_PROPORTION * pl.len().over("path"),
    )
    common_values = _parse_common_forms(candidates)
    candidates = candidates.filter(text.str.contains(_PARSABLE_START)).join(
        common_values, on=["path", "text"], how="anti"
    )
    parse_cached = cache(_parse_literal)
    parsed_rows = [
        (path, lexical_form, *parsed)
        for path, lexical_form, *conventions in candidates.iter_rows()
        if (parsed := parse_cached(lexical_form.lower(), *conventions))
    ]
    parsed_values = pl.concat([common_values, pl.DataFrame(parsed_rows, _PARSED_SCHEMA, orient="row")])
    return values.join(parsed_values, on=["path", "text"], how="left").with_columns(
        pl.col("kind").fill_null(ValueKind.TEXT.value),
        pl.col("canonical_form").fill_null(text),
        pl.col("x", "y").fill_null(np.nan),
    )


def _parse_common_forms(candidates: pl.DataFrame) -> pl.DataFrame:
    """Parse the plain integers and ISO dates column-wise, with the results of `_parse_literal`."""
    text = pl.col("text")
    may_be_date = pl.col("has_compact_dates") & (text.str.len_bytes() == 8)
    integers = candidates.filter(text.str.contains("^[1-9][0-9]{0,14}$") & ~may_be_date).select(
        "path", "text", kind=ValueKind.NUMBER.value, canonical_form=text, x=text.cast(pl.Float64), y=math.nan
    )
    dates = candidates.filter(text.str.contains("^[12][0-9]{3}-[0-9]{2}-[0-9]{2}$")).select(
        "path",
        "text",
        kind=ValueKind.DATE.value,
        canonical_form=text.str.replace_all("-", "", literal=True),
        x=text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64) + date(1970, 1, 1).toordinal(),
        y=math.nan,
    )
    return pl.concat([table.drop_nulls().cast(pl.Schema(_PARSED_SCHEMA)) for table in (integers, dates)])


def _parse_literal(
    text: str, is_month_first: bool, has_decimal_comma: bool, has_compact_dates: bool
) -> _ParsedLiteral | None:
    """Return None for text. `text` is in lower case."""
    if has_compact_dates and (match := _COMPACT_DATE.fullmatch(text)):
        return _parse_date(*match.groups())
    if match := _YEAR_FIRST_DATE.fullmatch(text):
        return _parse_date(*match.groups())
    if match := _YEAR_LAST_DATE.fullmatch(text):
        first, second, year, *time = match.groups()
        if int(second) > 12 or (is_month_first and int(first) <= 12):
            return _parse_date(year, first, second, *time)
        return _parse_date(year, second, first, *time)
    if match := _NUMBER.fullmatch(text):
        return _parse_number(re.sub("['\xa0\u202f]", "", match[1]), has_decimal_comma)
    if (match := _DAY_MONTH_NAME_DATE.fullmatch(text)) and match[2] in _MONTH_BY_NAME:
        day, month_name, year, *time = match.groups()
        return _parse_date(year, _MONTH_BY_NAME[month_name], day, *time)
    if (match := _MONTH_NAME_DAY_DATE.fullmatch(text)) and match[1] in _MONTH_BY_NAME:
        month_name, day, year, *time = match.groups()
        return _parse_date(year, _MONTH_BY_NAME[month_name], day, *time)
    if match := _WKT_POINT.fullmatch(text):
        return _parse_coordinates(latitude=float(match[2]), longitude=float(match[1]))
    if match := _LATITUDE_LONGITUDE.fullmatch(text):
        return _parse_coordinates(latitude=float(match[1]), longitude=float(match[2]))
    return None


def _parse_date(*components: str | int | None) -> _ParsedLiteral | None:
    """`components` are the year, month and day, and optionally the hour, minute and second."""
    year, month, day, hour, minute, second = (int(component or 0) for component in (*components, 0, 0, 0)[:6])
    try:
        ordinal_day = date(year, month, day).toordinal()
    except ValueError:
        return None
    seconds_of_day = 3600 * hour + 60 * minute + second
    time_suffix = f" {hour:02}{minute:02}{second:02}" if seconds_of_day else ""
    return _ParsedLiteral(
        ValueKind.DATE, f"{year:04}{month:02}{day:02}{time_suffix}", ordinal_day + seconds_of_day / 86400
    )


def _parse_number(text: str, has_decimal_comma: bool) -> _ParsedLiteral | None:
    if re.fullmatch(r"0\d+|\d{16,}", text):  # a code, whose leading zeros and last digits are significant
        return None
    thousands_separator = "." if has_decimal_comma else ","
    decimal_separator = "," if has_decimal_comma else "."
    if _GROUPED_NUMBER_BY_SEPARATOR[thousands_separator].fullmatch(text):
        text = text.replace(thousands_separator, "")
    elif _GROUPED_NUMBER_BY_SEPARATOR[decimal_separator].fullmatch(text) and (
        thousands_separator in text or text.count(decimal_separator) > 1
    ):  # unambiguously in the opposite convention
        text = text.replace(decimal_separator, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return _ParsedLiteral(ValueKind.NUMBER, f"{value:.15g}", value)


def _parse_coordinates(latitude: float, longitude: float) -> _ParsedLiteral | None:
    if abs(latitude) > 90 or abs(longitude) > 180:
        return None
    return _ParsedLiteral(ValueKind.COORDINATES, f"{latitude:.5f} {longitude:.5f}", latitude, longitude)
