"""Suggestions for a misspelled name, in error messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

MAX_COMPARED_NAMES = 10_000  # bounds the time that an error takes on a large graph
SUGGESTION_COUNT = 3


def suggest_similar_names(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence, without its full stop, that lists the `known_names` most similar to `name`.

    >>> suggest_similar_names("titel", ["year", "title"])
    'The nearest are: title, year'
    """
    compared_names = set(islice(known_names, MAX_COMPARED_NAMES))
    return f"The nearest are: {', '.join(get_close_matches(name, compared_names, SUGGESTION_COUNT, 0)) or 'none'}"
