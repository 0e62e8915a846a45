"""Decides which stored source a file is a new version of, and names a new source.

A source's name is part of its rows' IRIs, so this is what keeps decisions in effect when a file is moved or renamed.
"""

import os
import re
from collections.abc import Callable, Collection, Sequence
from itertools import count, islice
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pyoxigraph as ox

from graphweld.rdf.parsing import RdfDocument
from graphweld.runtime import files
from graphweld.store import provenance
from graphweld.store.decisions import read_stored_decisions
from graphweld.store.provenance import Source
from graphweld.store.quads import iter_graph_quads

OBJECT_SOURCE_NAME = "graph"  # of a source that is a Python object
MIN_OVERLAP = 0.5  # a new version has more than this fraction of the stored rows or triples
# Added to the overlap, to choose between several sources.
SAME_NAME_BONUS = 0.25
MISSING_FILE_BONUS = 0.3
SAMPLED_TRIPLE_COUNT = 500

_SURROGATE = re.compile("[\ud800-\udfff]")  # represents a byte of a file name that is not valid Unicode

# Takes a stored source and whether rows must be equal, and returns the fraction of the source that a file has.
OverlapFunction = Callable[[Source, bool], float]


class Predecessor(NamedTuple):
    """A stored source whose content a file at another location mostly has."""

    source: Source
    is_certain: bool  # otherwise the file may be meant as a further source


def get_name_stem(location: str | None, label: str) -> str:
    """Return the host of an endpoint, the stem of a file, or "graph" for a Python object."""
    if not location:
        return OBJECT_SOURCE_NAME
    if location.startswith("http") and (host := urlsplit(location).hostname):
        return host
    return _SURROGATE.sub("_", files.get_uncompressed_name(label).stem)


def choose_new_name(stem: str, taken_names: Collection[str]) -> str:
    """Return `stem`, with a number if it is taken.

    >>> choose_new_name("data", ["data", "data-2"])
    'data-3'
    """
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken_names)


def find_predecessor(
    store: ox.Store, location: str | None, candidates: Sequence[Source], measure_overlap: OverlapFunction
) -> Predecessor | None:
    """Return the one of `candidates` that the file at `location`, or a data frame, most probably continues.

    Shared content alone is not enough, since users load similar files in order to compare them. The stored file must
    also be gone, have the same name, or have a similar name and decisions that would otherwise lose their effect.
    """
    decided_graphs = {
        snapshot.graph for decision in read_stored_decisions(store) for snapshot in decision.snapshots if snapshot
    }
    file_name = provenance.get_file_name(location)
    similar_graphs = [
        source.graph
        for source in provenance.read_sources(store)
        if _are_similar_names(provenance.get_file_name(source.location), file_name)
    ]
    ranked = []
    for source in candidates:
        has_decisions = source.graph in decided_graphs
        stored_file_name = provenance.get_file_name(source.location)
        bonus = 0.0
        if file_name and stored_file_name:
            bonus += SAME_NAME_BONUS if stored_file_name == file_name else 0
            bonus += 0 if _has_file(source) else MISSING_FILE_BONUS
            is_certain = bonus > 0
            is_certain |= has_decisions and similar_graphs == [source.graph]  # several are parts, not versions
        elif location or source.location:
            continue
        else:  # a data frame from store format 1 has no digest to be recognized by
            is_certain = has_decisions or not all(table.digest for table in source.tables)
        if is_certain or has_decisions:
            exact_overlap = measure_overlap(source, True)
            overlap = measure_overlap(source, False) if has_decisions and exact_overlap < 1 else exact_overlap
            if overlap > MIN_OVERLAP:
                rank = is_certain, exact_overlap + bonus, overlap
                ranked.append((rank, Predecessor(source, is_certain)))
    return max(ranked, key=lambda item: item[0])[1] if ranked else None


def measure_triple_overlap(store: ox.Store, source: Source, document: RdfDocument) -> float:
    """Estimate the number of triples that `source` and `document` share, relative to the larger of the two."""
    quads = islice(iter_graph_quads(store, source.graph), SAMPLED_TRIPLE_COUNT)
    sample = {quad.triple for quad in quads if not any(isinstance(term, ox.BlankNode) for term in quad)}
    shared_triples = set()
    triple_count = 0
    for quad in document.parse_quads():
        triple_count += 1
        if quad.triple in sample:
            shared_triples.add(quad.triple)
    if not shared_triples:
        return 0
    return len(shared_triples) / len(sample) * source.triples / max(source.triples, triple_count)


def _has_file(source: Source) -> bool:
    path = urlsplit(source.location or "").path
    return os.path.exists(url2pathname(path))


def _are_similar_names(first: str | None, second: str | None) -> bool:
    """Return whether, without digits and punctuation, one file's stem starts with the other's.

    >>> _are_similar_names("crm-2025-01.csv", "CRM 2025-02 (final).xlsx"), _are_similar_names("crm.csv", "erp.csv")
    (True, False)
    """
    if not (first and second):
        return False
    stems = (re.sub(r"[\W\d_]", "", files.get_uncompressed_name(name).stem).casefold() for name in (first, second))
    shorter, longer = sorted(stems, key=len)
    return longer.startswith(shorter) if shorter else not longer
