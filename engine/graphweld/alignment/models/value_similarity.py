"""Similarity measures for texts, numbers, dates and coordinates."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import OSA, LCSseq

from graphweld.alignment.models.inputs import ValueArrays
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ml.value_kind import ValueKind

MAX_EDIT_DISTANCE_LENGTH = 40  # longer texts are compared by their trigrams alone
MAX_SERIAL_EDIT_DISTANCES = 2000  # for fewer pairs, threads cost more than they save
MAX_UNEQUAL_SIMILARITY = 0.97  # below the level of an exact match

TYPO_SIMILARITY = 0.82  # at least, of two texts that are one edit apart
MIN_TYPO_SIMILARITY = 0.5  # before that adjustment, which is therefore for texts of four characters or more
TWO_TYPO_LENGTH = 12  # characters, from which two edits count the same
NUMBER_CONFLICT_SIMILARITY = 0.49  # at most, of names such as "Disc 1" and "Disc 2"
MAX_NAME_LENGTH = 120  # characters
_NUMBER_PATTERN = r"\b(\d+|x{0,3}(i[vx]|v?i{2,3}|vi))\b"

ABBREVIATION_SIMILARITY = 0.85
MIN_ACRONYM_LENGTH = 3
MAX_ABBREVIATION_LENGTH = 4  # of one word

MAX_RANK_SIMILARITY = 0.9
RANK_DECADES = 3  # two numbers with 10**-3 of a field's numbers between them would have the similarity 1
MIN_TYPO_LENGTH = 5  # in a shorter number, a different digit is not taken for a typing error

EARTH_RADIUS_KM = 6371
SAME_LOCATION_KM = 0.02
DISTANCE_DECADES = 4  # the similarity is 0 at 10**4 times SAME_LOCATION_KM, which is 200 km

NUMBER_RELATIVE_TOLERANCE = 0.02
DATE_TOLERANCE_DAYS = 3
COORDINATE_TOLERANCE_DEGREES = 0.05


class TextTable(NamedTuple):
    """Texts in the forms that `compute_text_similarity` compares, one row each."""

    trigram_vectors: Matrix  # unit TF-IDF rows
    strings: np.ndarray  # for the edit distance
    lengths: np.ndarray


class _TextHashes(NamedTuple):
    without_spaces: np.ndarray
    initials: np.ndarray
    unordered_initials: np.ndarray


def compute_text_similarity(
    left: TextTable, right: TextTable, left_rows: np.ndarray, right_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the trigram cosine of each pair of rows, and its maximum with the edit similarity of short texts.

    The edit similarity is that of optimal string alignment, squared because unrelated texts share some letters.
    """
    cosines = sparse.compute_row_dot_products(left.trigram_vectors, right.trigram_vectors, left_rows, right_rows)
    short_mask = np.maximum(left.lengths[left_rows], right.lengths[right_rows]) <= MAX_EDIT_DISTANCE_LENGTH
    if left is right:
        short_mask &= left_rows != right_rows
    short_indices = np.flatnonzero(short_mask)
    edit_similarities = process.cpdist(
        left.strings[left_rows[short_indices]],
        right.strings[right_rows[short_indices]],
        scorer=OSA.normalized_similarity,
        workers=-1 if len(short_indices) > MAX_SERIAL_EDIT_DISTANCES else 1,
    )
    similarities = cosines.copy()
    similarities[short_indices] = np.maximum(cosines[short_indices], edit_similarities**2)
    return cosines, similarities


def has_conflicting_numbers(shared_counts: np.ndarray, left_counts: np.ndarray, right_counts: np.ndarray) -> np.ndarray:
    """Mask the pairs of names that each contain a number that the other lacks, given counts of distinct numbers."""
    return shared_counts < np.minimum(left_counts, right_counts)


class ValueSimilarity:
    """Compares values by their kind: 1 if they are equal, and near 0 if they are unrelated.

    Each method takes two parallel arrays of value ids.
    """

    def __init__(self, values: ValueArrays) -> None:
        self._values = values
        idf = sparse.compute_idf(sparse.count_per_column(values.trigrams), len(values.kind) + 20)
        self._trigram_vectors = sparse.normalize_rows(sparse.scale_columns(values.trigrams, idf))
        self._lengths = values.normalized.str.len_bytes().to_numpy()

    def compute_trigram_cosine(self, left_ids: np.ndarray, right_ids: np.ndarray) -> np.ndarray:
        return sparse.compute_row_dot_products(self._trigram_vectors, self._trigram_vectors, left_ids, right_ids)

    def is_within_tolerance(self, left_ids: np.ndarray, right_ids: np.ndarray) -> np.ndarray:
        """Mask the numbers, dates and coordinates that nearly agree. This needs no distribution of the field."""
        kinds = self._values.kind
        x, y = self._values.coordinates.T
        number_tolerance = NUMBER_RELATIVE_TOLERANCE * np.abs(x[left_ids])
        tolerance_by_kind = [0, number_tolerance, DATE_TOLERANCE_DAYS, COORDINATE_TOLERANCE_DEGREES]
        differences = np.fmax(np.abs(x[left_ids] - x[right_ids]), np.abs(y[left_ids] - y[right_ids]))
        return (kinds[left_ids] == kinds[right_ids]) & (differences <= np.choose(kinds[left_ids], tolerance_by_kind))

    def compare_values(self, left_ids: np.ndarray, right_ids: np.ndarray, sorted_numbers: np.ndarray) -> np.ndarray:
        """Return similarities in [0, 1]. `sorted_numbers` are all numbers and days of the fields being compared."""
        texts, hashes = self._text_forms
        left_kinds = self._values.kind[left_ids]
        right_kinds = self._values.kind[right_ids]
        same_kind_mask = left_kinds == right_kinds
        _, similarities = compute_text_similarity(texts, texts, left_ids, right_ids)

        text_mask = same_kind_mask & (left_kinds == ValueKind.TEXT)
        abbreviations = self._find_abbreviations(
            left_ids, right_ids, text_mask & (similarities < ABBREVIATION_SIMILARITY)
        )
        similarities[abbreviations] = ABBREVIATION_SIMILARITY

        similar_indices = np.flatnonzero((similarities > MIN_TYPO_SIMILARITY) & (left_ids != right_ids))
        similarities[similar_indices] = self._adjust_similar_texts(
            left_ids[similar_indices], right_ids[similar_indices], similarities[similar_indices]
        )

        scalars = np.flatnonzero(same_kind_mask & ((left_kinds == ValueKind.NUMBER) | (left_kinds == ValueKind.DATE)))
        coordinates = self._values.coordinates
        rank_similarities = _compute_rank_similarity(
            coordinates[left_ids[scalars], 0], coordinates[right_ids[scalars], 0], sorted_numbers
        )
        typo_similarities = similarities[scalars] * (self._lengths[left_ids[scalars]] >= MIN_TYPO_LENGTH)
        similarities[scalars] = np.maximum(rank_similarities, typo_similarities)

        locations = np.flatnonzero(same_kind_mask & (left_kinds == ValueKind.COORDINATES))
        distances_km = _compute_haversine_km(coordinates[left_ids[locations]], coordinates[right_ids[locations]])
        similarities[locations] = 1 - np.log10(1 + distances_km / SAME_LOCATION_KM) / DISTANCE_DECADES

        similarities = similarities.clip(0, MAX_UNEQUAL_SIMILARITY)
        any_text_mask = (left_kinds == ValueKind.TEXT) | (right_kinds == ValueKind.TEXT)
        same_letters_mask = hashes.without_spaces[left_ids] == hashes.without_spaces[right_ids]
        similarities[(left_ids == right_ids) | (same_letters_mask & any_text_mask)] = 1
        return similarities

    def _adjust_similar_texts(
        self, left_ids: np.ndarray, right_ids: np.ndarray, similarities: np.ndarray
    ) -> np.ndarray:
        """Raise the similarity of misspellings, and lower that of names with different numbers."""
        strings = self._text_forms[0].strings
        distances = process.cpdist(strings[left_ids], strings[right_ids], scorer=OSA.distance, score_cutoff=2)
        is_typo = distances <= 1 + (np.minimum(self._lengths[left_ids], self._lengths[right_ids]) >= TWO_TYPO_LENGTH)
        similarities = np.where(is_typo, similarities.clip(TYPO_SIMILARITY), similarities)
        numbers = self._numbers_in_names
        number_counts = np.diff(numbers.indptr)
        shared_counts = sparse.compute_row_dot_products(numbers, numbers, left_ids, right_ids)
        has_conflict = has_conflicting_numbers(shared_counts, number_counts[left_ids], number_counts[right_ids])
        return np.where(has_conflict, similarities.clip(max=NUMBER_CONFLICT_SIMILARITY), similarities)

    @cached_property
    def _numbers_in_names(self) -> Matrix:
        """Values × numbers, for the short values that have other words too."""
        normalized = self._values.normalized
        is_name = normalized.str.contains("[a-z]{2}") & (normalized.str.len_bytes() <= MAX_NAME_LENGTH)
        numbers = pl.DataFrame({"text": normalized}).with_row_index("row").filter(is_name)
        numbers = (
            numbers.select("row", number=pl.col("text").str.extract_all(_NUMBER_PATTERN)).explode("number").drop_nulls()
        )
        number_ids = numbers["number"].rank("dense").to_numpy()
        return sparse.build_incidence_matrix(numbers["row"].to_numpy(), number_ids, (len(normalized), len(numbers) + 1))

    def _find_abbreviations(self, left_ids: np.ndarray, right_ids: np.ndarray, pair_mask: np.ndarray) -> np.ndarray:
        """Mask those pairs in `pair_mask` of which one text is the other's acronym, or abbreviates its words."""
        _, hashes = self._text_forms
        pair_mask = pair_mask & (np.minimum(self._lengths[left_ids], self._lengths[right_ids]) >= MIN_ACRONYM_LENGTH)
        abbreviation_mask = pair_mask & (
            (hashes.without_spaces[left_ids] == hashes.initials[right_ids])
            | (hashes.without_spaces[right_ids] == hashes.initials[left_ids])
        )
        same_initials_mask = hashes.unordered_initials[left_ids] == hashes.unordered_initials[right_ids]
        indices = np.flatnonzero(pair_mask & same_initials_mask & ~abbreviation_mask)
        indices = indices[self.compute_trigram_cosine(left_ids[indices], right_ids[indices]) > 0]  # one word is equal
        left_texts = self._values.normalized.gather(left_ids[indices])
        right_texts = self._values.normalized.gather(right_ids[indices])
        abbreviation_mask[indices] = list(map(_has_abbreviated_words, left_texts, right_texts))
        return abbreviation_mask

    @cached_property
    def _text_forms(self) -> tuple[TextTable, _TextHashes]:
        normalized = self._values.normalized
        without_spaces = normalized.str.replace_all(" ", "", literal=True)
        # All texts are processed as one buffer of bytes, with a newline after each.
        characters = np.frombuffer((normalized + "\n").str.join().item().encode(), np.uint8)
        initial_characters = characters[(np.roll(characters, 1) <= ord(" ")) | (characters == ord("\n"))]
        initials = pl.Series(initial_characters.tobytes().decode().split("\n")[:-1], dtype=pl.String)
        text_ends = np.flatnonzero(initial_characters == ord("\n"))
        cumulative_hashes = np.cumsum(pl.Series(initial_characters).hash().to_numpy())
        # Spreadsheets drop the leading zeros of a code such as 00501.
        is_text = pl.Series(self._values.kind == ValueKind.TEXT)
        unpadded = without_spaces.str.replace(r"^0+(\d+)$", "$1")
        hashes = _TextHashes(
            without_spaces=unpadded.zip_with(is_text, without_spaces).hash().to_numpy(),
            initials=initials.hash().to_numpy(),
            unordered_initials=np.diff(cumulative_hashes[text_ends], prepend=np.uint64(0)),
        )
        return TextTable(self._trigram_vectors, without_spaces.to_numpy(), self._lengths), hashes


def _has_abbreviated_words(left_text: str, right_text: str) -> bool:
    """Tell whether the sorted words pair off so that one pair is equal and the rest are equal or abbreviated.

    >>> _has_abbreviated_words("j smith rd", "smith john road")
    True
    """
    word_pairs = [
        sorted(words, key=len) for words in zip(sorted(left_text.split()), sorted(right_text.split()), strict=False)
    ]
    return any(short == full for short, full in word_pairs) and all(
        short == full
        or (short.isalpha() and len(short) <= MAX_ABBREVIATION_LENGTH and LCSseq.similarity(short, full) == len(short))
        for short, full in word_pairs
    )


def _compute_rank_similarity(left: np.ndarray, right: np.ndarray, sorted_numbers: np.ndarray) -> np.ndarray:
    """Return a similarity that is higher, the fewer of `sorted_numbers` lie between two numbers."""
    upper_ranks = np.searchsorted(sorted_numbers, np.maximum(left, right), "right")
    lower_ranks = np.searchsorted(sorted_numbers, np.minimum(left, right))
    fraction_between = (upper_ranks - lower_ranks + 1) / (len(sorted_numbers) + 1)
    return (-np.log10(fraction_between) / RANK_DECADES).clip(max=MAX_RANK_SIMILARITY)


def _compute_haversine_km(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the great-circle distances between rows of latitude and longitude, in degrees."""
    left_latitude, left_longitude = np.radians(left).T
    right_latitude, right_longitude = np.radians(right).T
    haversine = (
        np.sin((left_latitude - right_latitude) / 2) ** 2
        + np.cos(left_latitude) * np.cos(right_latitude) * np.sin((left_longitude - right_longitude) / 2) ** 2
    )
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(max=1)))
