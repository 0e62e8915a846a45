"""The features of a query's name against the similar names in an index, and their weights."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.models.value_similarity import TextTable, compute_text_similarity
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.reconciliation.models.word_comparison import WordTable, build_word_table, compare_words

BACKGROUND_RANK = 3  # the candidate of this rank shows how similar a name of another entity can be
SHARED_INFORMATION_SCALE = 10  # nats
SUBSTITUTION_SCALE = 3  # nats
CONFLICTING_CODE_FACTOR = 0.6  # a shared code beside conflicting ones may be that of a series
# Characters. One edit turns a short name into another name by chance, and a long one hardly ever.
SPELLING_VARIANT_LENGTH_RANGE = 4, 12

# In log-odds against "no match". Each feature ranges from 0 to 1.
NAME_WEIGHTS = {
    "similarity": 6,  # of the characters
    "containment": 2,  # how much of one name the other explains, in the better direction
    "query_coverage": 1,  # how much of the query the name explains
    "shared_information": 5,
    "spelling_variant": 3,  # unequal names whose words all correspond
    "short_and_unequal": -2.5,  # as in Iran and Iraq, or York and New York
    "substitution": -3.5,  # each name has a word that the other lacks
    "single_substitution": -1.5,  # and they agree otherwise, as the names of a series do
    "number_conflict": -3,
    "swapped_numbers": -6,  # as in 1.2 and 2.1, whose words are the same
    "missing_number": -0.5,  # as in Rocky and Rocky II
    "code_match": 4,
    "code_conflict": -2,
    "intercept": -7,
}
# For an unequal name: the weight of the background similarity, and that of a competitor with an equal name.
BACKGROUND_WEIGHT = -3.5
EQUAL_COMPETITOR_WEIGHT = -2


class NameAgreement(IntEnum):
    EQUAL = 0  # except for spaces and the order of the words
    SPELLING_VARIANT = 1  # all words correspond
    PARTIAL = 2


class NameTable(NamedTuple):
    texts: TextTable
    words: WordTable
    digit_hashes: np.ndarray  # of all digits of each name, in their order


class NameScores(NamedTuple):
    """One row for each pair of names."""

    log_odds: np.ndarray
    similarities: np.ndarray
    agreements: np.ndarray  # NameAgreement


class NameIndex:
    """Distinct, non-empty, normalized `names`. `build_trigram_matrix` returns the same columns on every call."""

    def __init__(self, names: pl.Series, build_trigram_matrix: Callable[[pl.Series], Matrix]) -> None:
        self._build_trigram_matrix = build_trigram_matrix
        trigrams = build_trigram_matrix(names)
        self._trigram_idf = sparse.compute_idf(sparse.count_per_column(trigrams), len(names) + 10)
        self.names = self._build_name_table(names, trigrams, build_word_table(names))

    def encode_queries(self, names: pl.Series) -> NameTable:
        words = build_word_table(names, self.names.words)
        return self._build_name_table(names, self._build_trigram_matrix(names), words)

    def score_names(self, queries: NameTable, pairs: Pairs) -> NameScores:
        """Score each of `pairs`, of a query and a name, in isolation."""
        cosines, similarities = compute_text_similarity(queries.texts, self.names.texts, pairs.left, pairs.right)
        query, name = compare_words(queries.words, self.names.words, pairs)
        equal_mask = queries.texts.strings[pairs.left] == self.names.texts.strings[pairs.right]
        has_same_words = np.minimum(query.coverage, name.coverage) == 1
        has_swapped_numbers = has_same_words & (
            queries.digit_hashes[pairs.left] != self.names.digit_hashes[pairs.right]
        )
        equal_mask |= has_same_words & ~has_swapped_numbers
        similarities = np.where(equal_mask, 1, (cosines + similarities) / 2)
        shared_information = np.maximum(query.explained_information, name.explained_information)
        saturated_information = -np.expm1(-shared_information / SHARED_INFORMATION_SCALE)
        substituted_information = np.minimum(query.unexplained_information, name.unexplained_information)
        has_addition = query.unexplained_word_count + name.unexplained_word_count + has_swapped_numbers > 0
        is_single_substitution = query.unexplained_word_count * name.unexplained_word_count == 1
        has_number_conflict = query.has_unexplained_number & name.has_unexplained_number
        lengths = np.minimum(queries.texts.lengths[pairs.left], self.names.texts.lengths[pairs.right])
        code_match = np.maximum(query.code_specificity, name.code_specificity)
        has_code_conflict = query.has_unexplained_code & name.has_unexplained_code
        code_match *= np.where(has_number_conflict | has_code_conflict, CONFLICTING_CODE_FACTOR, 1)
        # A specific code identifies the entity, however the names differ otherwise.
        difference_factor = (1 - code_match) * ~equal_mask
        columns = {
            "similarity": similarities,
            "containment": np.maximum(query.coverage, name.coverage).clip(equal_mask),
            "query_coverage": query.coverage.clip(equal_mask),
            "shared_information": saturated_information,
            "spelling_variant": np.interp(lengths, SPELLING_VARIANT_LENGTH_RANGE, (0, 1)) * ~has_addition * ~equal_mask,
            "short_and_unequal": (1 - saturated_information) * difference_factor,
            "substitution": -np.expm1(-substituted_information / SUBSTITUTION_SCALE) * difference_factor,
            "single_substitution": is_single_substitution * difference_factor,
            "number_conflict": has_number_conflict * difference_factor,
            "swapped_numbers": has_swapped_numbers * difference_factor,
            "missing_number": (query.has_unexplained_number ^ name.has_unexplained_number) * difference_factor,
            "code_match": code_match,
            "code_conflict": has_code_conflict * difference_factor,
            "intercept": np.ones(pairs.size),
        }
        log_odds = np.sum([weight * columns[feature] for feature, weight in NAME_WEIGHTS.items()], axis=0)
        agreements = np.where(has_addition, NameAgreement.PARTIAL, NameAgreement.SPELLING_VARIANT)
        return NameScores(log_odds, similarities, np.where(equal_mask, NameAgreement.EQUAL, agreements))

    def _build_name_table(self, names: pl.Series, trigrams: Matrix, words: WordTable) -> NameTable:
        vectors = sparse.normalize_rows(sparse.scale_columns(trigrams, self._trigram_idf))
        # Spaces count only in a short number, where they stand for a decimal separator.
        strings = names.zip_with(names.str.contains("^[0-9 ]{1,6}$"), names.str.replace_all(" ", "", literal=True))
        texts = TextTable(vectors, strings.to_numpy(), names.str.len_chars().to_numpy())
        return NameTable(texts, words, names.str.replace_all("[^0-9]+", "").hash().to_numpy())


def compute_ambiguity_log_odds(query_ids: np.ndarray, similarities: np.ndarray, agreements: np.ndarray) -> np.ndarray:
    """Return what the other candidate names of its query subtract from each name's log-odds.

    Where several names are about as similar, so would be that of an entity which the index lacks.
    """
    top = sparse.top_k_per_group(query_ids, similarities, BACKGROUND_RANK)
    full_rows = np.flatnonzero(np.diff(top.indptr) == BACKGROUND_RANK)
    background_similarities = np.zeros(top.shape[0])
    background_similarities[full_rows] = similarities[top.indices[top.indptr[full_rows + 1] - 1]]
    equal_mask = agreements == NameAgreement.EQUAL
    has_equal_name = np.bincount(query_ids, equal_mask, top.shape[0]) > 0
    log_odds = BACKGROUND_WEIGHT * background_similarities + EQUAL_COMPETITOR_WEIGHT * has_equal_name
    return log_odds[query_ids] * ~equal_mask
