import pytest

from graphweld import InputError
from graphweld.features.term_resolver import TermResolver

IRIS = ["http://a.org/Person", "http://a.org/person", "http://a.org/Book", "http://b.org/terms#Book", "urn:x:Town"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Person", 0), ("person", 1), ("foaf:Person", 0), ("<http://b.org/terms#Book>", 3), ("urn:x:Town", 4)],
)
def test_name_resolves_to_its_index(name, expected):
    assert TermResolver(IRIS, "class").resolve_index(name) == expected


def test_resolve_all_ignores_letter_case():
    assert TermResolver(IRIS, "class").resolve_all("BOOK") == IRIS[2:4]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Book", "may mean http://a.org/Book or http://b.org/terms#Book"),
        ("Bok", "no class Bok. The nearest are: Book"),
        ("http://c.org/Book", "no class http://c.org/Book"),
    ],
)
def test_ambiguous_or_unknown_name_is_rejected(name, message):
    with pytest.raises(InputError, match=message):
        TermResolver(IRIS, "class").resolve_index(name)
