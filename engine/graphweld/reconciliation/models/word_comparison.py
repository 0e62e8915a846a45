"""Compares names word by word: how much of each name the other explains, and whether their numbers and codes agree.

Two spellings of one name differ by omissions, abbreviations and typing errors. The names of two related entities
differ by a substitution, so that each has a word which the other does not explain.
"""

import re
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike
from rapidfuzz import process
from rapidfuzz.distance import OSA, LCSseq

from graphweld.alignment.models.code_features import MIN_CODE_LENGTH
from graphweld.alignment.models.value_similarity import MAX_ABBREVIATION_LENGTH
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.reconciliation.models.joins import join_sorted_keys

MAX_WORDS_PER_NAME = 32  # bounds the comparisons for one pair of names
NAME_COUNT_SMOOTHING = 1000  # so that a word is informative even in a tiny index
NATS_PER_CHARACTER = 1.7  # bounds the information of a short word, however rare it is in the index
MIN_TYPO_LENGTH = 4  # characters of the longer word
TWO_TYPO_LENGTH = 9  # characters of the shorter word
MIN_COMPOUND_PART_LENGTH = 3  # characters, for a word without digits
ABBREVIATION_SIMILARITY = 0.7
MIN_EXPLAINED_SIMILARITY = 0.6
CODE_VARIANT_FACTOR = 0.5  # for a code that differs by some letters, as for a colour or a region

_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"\d+(st|nd|rd|th)?|x{0,3}(i[vx]|v?i{2,3}|vi)")
_QUANTITY = re.compile(r"\d{1,4}[a-z]{1,4}")  # such as 500gb, which is no code


class WordTable(NamedTuple):
    """The words of some names. All arrays but `incidence` have the shape (word_count,)."""

    incidence: Matrix  # names × words
    strings: np.ndarray  # sorted
    lengths: np.ndarray
    hashes: np.ndarray
    digit_counts: np.ndarray
    number_mask: np.ndarray
    code_mask: np.ndarray  # such as a model number
    name_counts: np.ndarray  # the indexed names that have the word
    information: np.ndarray  # in nats


class WordAgreement(NamedTuple):
    """What one name of each pair has in common with the other. Each array has the shape (pair_count,)."""

    total_information: np.ndarray  # in nats
    explained_information: np.ndarray  # each word counts by its similarity
    unexplained_information: np.ndarray  # of the words below MIN_EXPLAINED_SIMILARITY
    unexplained_word_count: np.ndarray
    has_unexplained_number: np.ndarray
    has_unexplained_code: np.ndarray
    code_specificity: np.ndarray  # 1 / the name count of the rarest explained code, or 0

    @property
    def coverage(self) -> np.ndarray:
        return self.explained_information / self.total_information.clip(1e-9)


class _WordEntries(NamedTuple):
    """One row for each word of one name of each pair."""

    pair_indices: np.ndarray  # ascending
    word_ids: np.ndarray
    similarities: np.ndarray  # to the other name, from 0 to 1


def build_word_table(names: pl.Series, index: WordTable | None = None) -> WordTable:
    """Split normalized `names`. The frequencies of the words are those in `index`, or else those in `names`."""
    # For the few words of one query, plain Python is several times faster than polars.
    word_lists = [name.split()[:MAX_WORDS_PER_NAME] for name in names.to_list()]
    vocabulary = sorted(set(chain.from_iterable(word_lists)))
    id_by_word = {word: word_id for word_id, word in enumerate(vocabulary)}
    word_ids = np.fromiter(map(id_by_word.get, chain.from_iterable(word_lists)), np.int32)
    name_ids = np.repeat(np.arange(len(names)), np.fromiter(map(len, word_lists), int))
    incidence = sparse.build_incidence_matrix(name_ids, word_ids, (len(names), len(vocabulary)))

    def map_words(function: Callable[[str], object], dtype: DTypeLike) -> np.ndarray:
        return np.fromiter(map(function, vocabulary), dtype)

    strings = np.array(vocabulary, object)
    lengths = map_words(len, np.int32)
    digit_counts = map_words(lambda word: len(_DIGIT.findall(word)), np.int32)
    name_counts = sparse.count_per_column(incidence)
    if index is not None:
        indexed_mask, indexed_ids = sparse.find_sorted_keys(index.strings, strings)
        name_counts = np.zeros(len(strings), int)
        name_counts[indexed_mask] = index.name_counts[indexed_ids]
    indexed_count = len(names) if index is None else index.incidence.shape[0]
    return WordTable(
        incidence=incidence,
        strings=strings,
        lengths=lengths,
        hashes=map_words(hash, np.int64),
        digit_counts=digit_counts,
        number_mask=map_words(_NUMBER.fullmatch, bool),
        code_mask=(digit_counts > 0) & (lengths >= MIN_CODE_LENGTH) & ~map_words(_QUANTITY.fullmatch, bool),
        name_counts=name_counts,
        information=np.minimum(
            sparse.compute_idf(name_counts, indexed_count + NAME_COUNT_SMOOTHING), NATS_PER_CHARACTER * (lengths + 1)
        ),
    )


def compare_words(left: WordTable, right: WordTable, pairs: Pairs) -> tuple[WordAgreement, WordAgreement]:
    """Return the agreement of the left names with the right ones, and the reverse. `pairs` are rows of the tables."""
    left_entries = _list_words(left, pairs.left)
    right_entries = _list_words(right, pairs.right)
    left_keys = left.hashes[left_entries.word_ids] + left_entries.pair_indices
    right_keys = right.hashes[right_entries.word_ids] + right_entries.pair_indices
    _, left_rows, right_rows = np.intersect1d(left_keys, right_keys, assume_unique=True, return_indices=True)
    left_entries.similarities[left_rows] = 1
    right_entries.similarities[right_rows] = 1
    _match_unequal_words(left, right, left_entries, right_entries)
    return _summarize_words(left, left_entries, pairs.size), _summarize_words(right, right_entries, pairs.size)


def _list_words(table: WordTable, name_ids: np.ndarray) -> _WordEntries:
    pair_indices, entries = sparse.find_row_entries(table.incidence, name_ids)
    return _WordEntries(pair_indices, table.incidence.indices[entries], np.zeros(len(entries)))


def _match_unequal_words(
    left: WordTable, right: WordTable, left_entries: _WordEntries, right_entries: _WordEntries
) -> None:
    """Set the similarities of the words that have no equal word in the other name."""
    left_rows = np.flatnonzero(left_entries.similarities == 0)
    right_rows = np.flatnonzero(right_entries.similarities == 0)
    left_indices, right_indices = join_sorted_keys(
        right_entries.pair_indices[right_rows], left_entries.pair_indices[left_rows]
    )
    left_rows = left_rows[left_indices]
    right_rows = right_rows[right_indices]
    word_pairs = Pairs.from_arrays(left_entries.word_ids[left_rows], right_entries.word_ids[right_rows])
    similarities, part_mask = _compare_word_pairs(left, right, word_pairs)
    # A compound is explained by the sum of its parts, if they hold all its digits, and each part as far as it is.
    sides = (left, word_pairs.left, left_rows), (right, word_pairs.right, right_rows)
    for (compounds, compound_ids, rows), (parts, part_ids, _) in (sides, sides[::-1]):
        indices = np.flatnonzero(part_mask & (compounds.lengths[compound_ids] > parts.lengths[part_ids]))
        character_counts, digit_counts = (
            np.bincount(rows[indices], counts[part_ids[indices]])[rows[indices]]
            for counts in (parts.lengths, parts.digit_counts)
        )
        coverages = (character_counts / compounds.lengths[compound_ids[indices]]).clip(max=1)
        has_all_digits = digit_counts >= compounds.digit_counts[compound_ids[indices]]
        similarities[indices] = np.maximum(similarities[indices], coverages * has_all_digits)
    similar_mask = similarities > 0
    np.maximum.at(left_entries.similarities, left_rows[similar_mask], similarities[similar_mask])
    np.maximum.at(right_entries.similarities, right_rows[similar_mask], similarities[similar_mask])


def _compare_word_pairs(left: WordTable, right: WordTable, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Return the similarity of unequal words, and the mask of the pairs in which one word is a part of the other."""
    similarities = np.zeros(pairs.size)
    part_mask = np.zeros(pairs.size, bool)
    short_lengths = np.minimum(left.lengths[pairs.left], right.lengths[pairs.right])
    common_lengths = process.cpdist(left.strings[pairs.left], right.strings[pairs.right], scorer=LCSseq.similarity)
    max_edit_counts = (short_lengths >= MIN_TYPO_LENGTH - 1).astype(int) + (short_lengths >= TWO_TYPO_LENGTH)
    are_numbers = left.number_mask[pairs.left] & right.number_mask[pairs.right]
    are_numbers &= ~(left.code_mask[pairs.left] | right.code_mask[pairs.right])
    indices = np.flatnonzero((common_lengths >= short_lengths - max_edit_counts) & (short_lengths > 0) & ~are_numbers)

    pairs = pairs.take(indices)
    short_lengths = short_lengths[indices]
    long_lengths = np.maximum(left.lengths[pairs.left], right.lengths[pairs.right])
    left_strings = left.strings[pairs.left]
    right_strings = right.strings[pairs.right]
    is_left_short = left.lengths[pairs.left] == short_lengths
    short_strings = np.where(is_left_short, left_strings, right_strings).astype(np.dtypes.StringDType())
    long_strings = np.where(is_left_short, right_strings, left_strings).astype(np.dtypes.StringDType())
    has_digit = left.digit_counts[pairs.left] + right.digit_counts[pairs.right] > 0

    edit_counts = process.cpdist(left_strings, right_strings, scorer=OSA.distance)
    is_typo = (edit_counts <= max_edit_counts[indices]) & (long_lengths >= MIN_TYPO_LENGTH) & ~has_digit
    is_abbreviation = (common_lengths[indices] == short_lengths) & (short_lengths <= MAX_ABBREVIATION_LENGTH)
    is_abbreviation &= ~has_digit & (short_strings.astype("U1") == long_strings.astype("U1"))
    is_abbreviation &= ~(left.number_mask[pairs.left] | right.number_mask[pairs.right])
    similarities[indices] = np.maximum(
        is_typo * (1 - edit_counts / long_lengths), is_abbreviation * ABBREVIATION_SIMILARITY
    )
    part_mask[indices] = (np.strings.find(long_strings, short_strings) >= 0) & (
        has_digit | (short_lengths >= MIN_COMPOUND_PART_LENGTH)
    )
    return similarities, part_mask


def _summarize_words(table: WordTable, entries: _WordEntries, pair_count: int) -> WordAgreement:
    pair_indices, word_ids, similarities = entries
    information = table.information[word_ids]
    explained_mask = similarities >= MIN_EXPLAINED_SIMILARITY
    code_mask = table.code_mask[word_ids]
    code_rows = np.flatnonzero(code_mask & explained_mask)
    code_specificity = np.zeros(pair_count)
    specificities = np.where(similarities[code_rows] == 1, 1, CODE_VARIANT_FACTOR)
    specificities /= table.name_counts[word_ids[code_rows]].clip(1)
    np.maximum.at(code_specificity, pair_indices[code_rows], specificities)
    return WordAgreement(
        total_information=np.bincount(pair_indices, information, pair_count),
        explained_information=np.bincount(pair_indices, information * similarities, pair_count),
        unexplained_information=np.bincount(pair_indices, information * ~explained_mask, pair_count),
        unexplained_word_count=np.bincount(pair_indices, ~explained_mask, pair_count),
        has_unexplained_number=np.bincount(pair_indices, table.number_mask[word_ids] & ~explained_mask, pair_count) > 0,
        has_unexplained_code=np.bincount(pair_indices, code_mask & ~explained_mask, pair_count) > 0,
        code_specificity=code_specificity,
    )
