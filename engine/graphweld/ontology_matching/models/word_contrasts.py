"""Words that exclude each other: negations, opposites, units and designators. The lists are those of English."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays, TermLabels
from graphweld.ml.sparse import Matrix

WordPair: TypeAlias = tuple[int, int]  # indices into the vocabulary

NEGATING_PREFIXES = "non", "un", "in", "im", "il", "ir", "dis", "anti", "a", "an"
MIN_STEM_LENGTH = 4
STEM_SUFFIXES = "", "al", "ic", "ed", "ing"  # "non-governmental" negates "government"
# Two words are opposites if they differ only in the prefixes of one group.
_OPPOSITE_PREFIX_GROUPS = (
    "hyper hypo", "pre post", "intra inter extra", "endo exo ecto", "micro macro", "over under", "sub super supra",
    "in ex", "im ex", "in out", "up down", "ab ad", "mono di tri poly multi", "homo hetero",
)  # fmt: skip
# The alternatives of a group exclude each other. A slash joins the spellings of one alternative.
_EXCLUSIVE_WORD_GROUPS = (
    "left right", "upper lower", "top bottom", "front back/rear", "inner/internal outer/external", "high low",
    "min/minimum max/maximum mean/average/avg", "start/begin/beginning end", "input output",
    "source/origin target/destination", "open close/closed", "1 last",  # the lemma of "first" is 1
    "previous next", "before after", "north south east west", "latitude/lat longitude/lon/lng", "width height depth",
    "male/man/men/boy female/woman/women/girl", "father mother", "husband wife", "son daughter", "brother sister",
    "parent child", "birth death", "arrival departure", "sender recipient/receiver", "buyer seller", "credit debit",
    "gross net", "positive negative", "major minor", "primary secondary tertiary", "public private", "acute chronic",
    "benign malignant", "anterior posterior", "superior inferior", "proximal distal", "accepted rejected",
    "millisecond/ms sec/second/2 minute/min hour/hr day week month year",  # "second" is read as 2
    "mm/millimetre/millimeter cm/centimetre/centimeter m/metre/meter km/kilometre/kilometer inch ft/feet mile/mi",
    "mg/milligram g/gram kg/kilogram tonne oz/ounce lb/lbs/pound", "celsius fahrenheit kelvin", "usd eur gbp jpy chf",
)  # fmt: skip
_ACRONYM = re.compile(r"\b[A-Z]{2,}\b")
_GREEK_LETTERS = frozenset({"alpha", "beta", "gamma", "delta", "epsilon", "kappa", "lambda", "sigma", "omega"})


def is_designator(word: str) -> bool:
    """Return whether `word` is a number or a letter, as the last words of "type 2" and "vitamin D" are."""
    return len(word) == 1 or word[0].isdigit() or word in _GREEK_LETTERS


def find_designators(vocabulary: list[str]) -> np.ndarray:
    return np.array(list(map(is_designator, vocabulary)), bool)


def find_acronyms(texts: list[str]) -> set[str]:
    """Return, in lower case, the upper-case words of those `texts` that also have lower-case letters.

    >>> find_acronyms(["PC member", "PAPER"])
    {'pc'}
    """
    return {acronym.lower() for text in texts if not text.isupper() for acronym in _ACRONYM.findall(text)}


def build_opposite_matrix(vocabulary: list[str]) -> Matrix:
    """Return the symmetric incidence matrix of the words that exclude each other by their spelling or by the lists.

    >>> build_opposite_matrix(["ferrous", "nonferrous", "metal"]).toarray()[0].tolist()
    [0.0, 1.0, 0.0]
    """
    word_ids = {word: word_id for word_id, word in enumerate(vocabulary)}
    pairs = [
        (word_ids[first], word_ids[second])
        for first, second in _generate_opposites(vocabulary)
        if first in word_ids and second in word_ids
    ]
    rows, columns = np.array(pairs, np.int32).reshape(-1, 2).T
    return sparse.build_incidence_matrix(np.r_[rows, columns], np.r_[columns, rows], (len(vocabulary),) * 2)


def _generate_opposites(vocabulary: list[str]) -> Iterator[tuple[str, str]]:
    for group in _EXCLUSIVE_WORD_GROUPS:
        for first, second in combinations(group.split(), 2):
            yield from product(first.split("/"), second.split("/"))
    prefix_pairs = [(prefix, "") for prefix in NEGATING_PREFIXES]
    prefix_pairs += [pair for group in _OPPOSITE_PREFIX_GROUPS for pair in combinations(group.split(), 2)]
    for prefix, opposite_prefix in prefix_pairs:
        for word in vocabulary:
            if word.startswith(prefix) and (prefix == "non" or len(word) >= len(prefix) + MIN_STEM_LENGTH):
                opposite = opposite_prefix + word.removeprefix(prefix)
                for suffix in STEM_SUFFIXES if prefix == "non" else [""]:
                    yield word, opposite + suffix
                    yield word, opposite.removesuffix(suffix)


def build_slot_matrix(ontologies: tuple[TermArrays, TermArrays], labels: tuple[TermLabels, TermLabels]) -> Matrix:
    """Return words × slots. A slot is a preferred label without one word, such as "… iliac artery".

    Two words that fill one slot tell two terms of one ontology apart, so they are not synonyms.
    """
    word_ids_by_slot = defaultdict(set)
    for side, (terms, side_labels) in enumerate(zip(ontologies, labels, strict=True)):
        words = side_labels.words
        # Stated equivalents are mutual parents, and are named by synonyms.
        has_equivalent = sparse.sum_rows(terms.parents.multiply(terms.parents.T).tocsr()) > 0
        is_eligible = terms.native_mask & ~has_equivalent & ~terms.deprecated_mask
        property_flags = terms.is_property.tolist()
        for term_id, label_id in zip(*np.unique(side_labels.term_ids, return_index=True), strict=True):
            if is_eligible[term_id]:
                word_ids = frozenset(words.indices[words.indptr[label_id] : words.indptr[label_id + 1]].tolist())
                for word_id in word_ids:
                    word_ids_by_slot[side, property_flags[term_id], word_ids - {word_id}].add(word_id)
    slots = [word_ids for word_ids in word_ids_by_slot.values() if len(word_ids) > 1]
    rows = np.array([word_id for word_ids in slots for word_id in word_ids], np.int32)
    columns = np.repeat(np.arange(len(slots)), np.array([len(word_ids) for word_ids in slots], np.int64))
    return sparse.build_incidence_matrix(rows, columns, (labels[0].words.shape[1], len(slots)))
