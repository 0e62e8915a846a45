from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld.features.literals import parse_literals
from graphweld.ml.value_kind import ValueKind


def parse_column(*texts):
    """Return the kind and the canonical form of each value of one property."""
    parsed = parse_literals(pl.DataFrame({"path": "p", "text": texts}))
    by_text = {text: (kind, form) for text, kind, form in parsed.select("text", "kind", "canonical_form").iter_rows()}
    return [by_text[text] for text in texts]


@given(st.dates(date(1000, 1, 1), date(2999, 12, 31)))
def test_date_formats_have_one_canonical_form(day):
    texts = [f"{day:%Y-%m-%d}", f"{day:%d.%m.%Y}", f"{day.day} {day:%B %Y}", f"{day:%b} {day.day}, {day.year}"]
    assert set(parse_column(*texts)) == {(ValueKind.DATE, f"{day:%Y%m%d}")}


@pytest.mark.parametrize(
    ("text", "sibling", "expected"),
    [
        ("01/02/2003", "25/12/2003", (ValueKind.DATE, "20030201")),
        ("01/02/2003", "12/25/2003", (ValueKind.DATE, "20030102")),
        ("1.234", "0.5", (ValueKind.NUMBER, "1.234")),
        ("1.234", "0,5", (ValueKind.NUMBER, "1234")),
        ("007", "12", (ValueKind.TEXT, "007")),
        ("POINT(2.35 48.85)", "a", (ValueKind.COORDINATES, "48.85000 2.35000")),
    ],
)
def test_value_follows_the_convention_of_its_property(text, sibling, expected):
    assert parse_column(text, sibling)[0] == expected


@given(st.integers(1, 10**15 - 1) | st.dates())
def test_column_wise_parsing_agrees_with_the_general_parser(value):
    plain_text = str(value)
    decorated_text = f"{plain_text}z" if isinstance(value, date) else f"{plain_text}.0"
    parsed = parse_literals(pl.DataFrame({"path": ["a", "a"], "text": [plain_text, decorated_text]}))
    expected, actual = parsed.select("kind", "canonical_form", "x").rows()
    assert actual == expected
