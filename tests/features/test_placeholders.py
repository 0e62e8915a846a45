"""Which literals stand for a missing value."""

import polars as pl
import pytest

from graphweld.features.placeholders import find_placeholders
from tests.support import generate_people

SURNAMES = [person["name"].split()[1] for person in generate_people(50)]


def list_placeholders(texts):
    return sorted(find_placeholders(pl.DataFrame({"path": "column", "text": texts}))["text"])


@pytest.mark.parametrize(
    "text",
    [
        *("N/A", "n/a", "#N/A", "N.A.", "Not Available", "(none)", "<NULL>", "[Unknown]", "\\N", "?", "--"),
        *("0000-00-00", "0000-00-00 00:00:00", "00/00/0000", "000-000-0000", "999-99-9999", "9999-12-31"),
        *("NULL", "unknown", "NaN", "000000"),
    ],
)
def test_single_placeholder_is_found_among_names(text):
    assert list_placeholders([*SURNAMES, text]) == [text]


@pytest.mark.parametrize("text", ["Null", "Unknown", "None", "Nan"])
def test_ambiguous_word_is_a_placeholder_only_if_it_repeats(text):
    assert list_placeholders([*SURNAMES, text]) == []
    assert list_placeholders(SURNAMES + [text] * 5) == [text]


def test_ambiguous_word_is_a_placeholder_among_dates():
    assert list_placeholders(["1999-01-02", "2001-03-04", "Unknown"]) == ["Unknown"]


def test_repeated_code_is_real_only_among_codes():
    assert list_placeholders(["ZA", "BW", "DE"] + ["NA"] * 20) == []
    assert list_placeholders(SURNAMES + ["NA"] * 20) == ["NA"]


def test_zeros_and_longer_texts_are_values():
    assert list_placeholders(["0", "0.00", "00:00:00", "999", "Unknown Pleasures", "None But the Brave"] * 9) == []


def test_each_column_is_judged_separately():
    rows = [("title", text) for text in [*SURNAMES, "Unknown"]] + [("director", "Unknown")] * 5
    values = pl.DataFrame(rows, ["path", "text"], orient="row")
    assert find_placeholders(values).rows() == [("director", "Unknown")]
