"""The decisions that a registry of cluster ids does not reflect, because they are younger than its run."""

import json
from typing import NamedTuple

import pyoxigraph as ox

from graphweld.rdf.vocabulary import SAME_AS
from graphweld.store.decisions import read_stored_decisions

Pair = tuple[str, str]


class RecentDecisions(NamedTuple):
    joined_pairs: list[Pair]  # accepted
    separated_pairs: list[Pair]  # rejected, or no longer accepted


def serialize_link_decisions(store: ox.Store) -> str:
    """Return JSON for `find_recent_decisions`. It is part of the store format."""
    return json.dumps(sorted(_read_link_decisions(store)))


def find_recent_decisions(store: ox.Store, earlier_decisions_json: str) -> RecentDecisions:
    earlier_decisions = set(map(tuple, json.loads(earlier_decisions_json)))
    decisions = _read_link_decisions(store)
    added = sorted(decisions - earlier_decisions)
    removed = sorted(earlier_decisions - decisions)
    return RecentDecisions(
        [(left, right) for left, right, is_accepted in added if is_accepted],
        [(left, right) for left, right, is_accepted in added if not is_accepted]
        + [(left, right) for left, right, is_accepted in removed if is_accepted],
    )


def _read_link_decisions(store: ox.Store) -> set[tuple[str, str, bool]]:
    """Suspended decisions count, since they had their effect until one of their records went away."""
    return {
        (min(subject, object_), max(subject, object_), is_accepted)
        for (subject, predicate, object_), is_accepted, *_ in read_stored_decisions(store)
        if predicate == SAME_AS
    }
