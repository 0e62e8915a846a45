"""Formatting that the summaries of all tasks share."""

from graphweld.statements import Note, Severity


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format a count with its noun. `plural` defaults to the noun with an s.

    >>> format_count(1, "link"), format_count(1200, "entity", "entities")
    ('1 link', '1,200 entities')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def describe_review_count(review_count: int) -> list[Note]:
    """Return the note on a run's review candidates, or no note if there are none."""
    if not review_count:
        return []
    candidates = format_count(review_count, "review candidate")
    return [
        Note(f"{candidates} not asserted. --top-k lists candidates; a store keeps them for review.", Severity.REVIEW)
    ]
