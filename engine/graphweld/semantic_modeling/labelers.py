"""The built-in labelers, each of which measures one kind of similarity between columns and examples."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from graphweld.semantic_modeling.columns import ColumnSample, split_words

MAX_SHAPE_VALUES = 40  # of one column
MAX_SHAPE_LENGTH = 60  # characters of one value
SHAPE_NGRAM_LENGTH = 4

# Applied in order: lowercase runs, uppercase runs, digits, and then sequences of words.
_SHAPE_SUBSTITUTIONS = [
    (re.compile(r"[^\W\d_A-Z]+"), "a"),
    (re.compile(r"[A-Z]+"), "A"),
    (re.compile(r"\d"), "9"),
    (re.compile(r"( ?A?a)+"), "a"),
]
# From common column headers to the terms that vocabularies use. Stop words map to the empty string.
_SYNONYMS = {
    "first name": "given name",
    "forename": "given name",
    "last name": "family name",
    "surname": "family name",
    "zip code": "postal code",
    "zip": "postal code",
    "postcode": "postal code",
    "e mail": "email",
    "phone": "telephone",
    "dob": "birth date",
    "birthday": "birth date",
    "city": "locality",
    "town": "locality",
    "of": "",
    "has": "",
}
_SYNONYM_PATTERN = re.compile(rf"\b({'|'.join(_SYNONYMS)})\b")
_VALUE_TOKEN_PATTERN = re.compile(r"[^\W\d_]+|\b\d\d?\b")
_LEADING_NUMBER_PATTERN = re.compile(r"(?m)^-?\d{1,15}(?:\.\d+)?")
_QUANTILES = np.linspace(0.05, 0.95, 10)


class Labeler(Protocol):
    """An entry point of `graphweld.labelers`. A plugin may rely on the `name` and the `values` of each sample."""

    def __call__(self, columns: Sequence[ColumnSample], examples: Sequence[ColumnSample], /) -> ArrayLike:
        """Return similarities in [0, 1], of shape (column_count, example_count)."""


def compare_headers(columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
    """Compare the character trigrams of the names."""
    return _compute_tfidf_cosines(columns, examples, lambda sample: _list_trigrams(sample.name))


def compare_context(columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
    """Compare the trigrams of a header with its table's name to those of a property with its class."""
    return _compute_tfidf_cosines(
        columns, examples, lambda sample: set(_list_trigrams(f"{sample.context} {sample.name}"))
    )


def compare_words(columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
    """Compare the words, and the numbers of one or two digits, in the values."""
    cosines = _compute_tfidf_cosines(
        columns, examples, lambda sample: _VALUE_TOKEN_PATTERN.findall(sample.text.lower())
    )
    return np.sqrt(cosines)


def compare_shapes(columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
    """Compare the sequences of character classes in the values, such as 9999-99-99."""
    return _compute_tfidf_cosines(columns, examples, _list_shape_ngrams)


def compare_sizes(columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
    """Compare the lengths of the values, their proportion of digits, and how often they repeat."""
    return _compute_laplacian_kernel(columns, examples, _compute_size_statistics, statistic_count=4)


def compare_numbers(columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
    """Compare the distributions of the numbers with which most of the values begin."""
    return _compute_laplacian_kernel(columns, examples, _compute_number_quantiles, len(_QUANTILES))


def _compute_tfidf_cosines(
    columns: Sequence[ColumnSample],
    examples: Sequence[ColumnSample],
    tokenize: Callable[[ColumnSample], Iterable[str]],
) -> np.ndarray:
    """Return the cosines of TF-IDF vectors. A sample that is among both arguments counts as one document."""
    documents = {id(sample): sample for sample in (*examples, *columns)}
    token_bags = [Counter(tokenize(sample)) for sample in documents.values()]
    id_by_token: dict[str, int] = {}
    token_ids = np.array(
        [id_by_token.setdefault(token, len(id_by_token)) for bag in token_bags for token in bag], np.int32
    )
    term_frequencies = np.array([count for bag in token_bags for count in bag.values()], np.float32)
    idf = np.log((len(token_bags) + 1) / np.bincount(token_ids))
    row_offsets = np.cumsum([0, *map(len, token_bags)])
    vectors = sp.csr_array(
        (np.sqrt(term_frequencies) * idf[token_ids], token_ids, row_offsets),
        shape=(len(token_bags), len(id_by_token) + 1),
    )
    vectors = sp.diags_array(1 / np.sqrt(vectors.multiply(vectors).sum(1)).clip(1e-9)) @ vectors
    row_by_document = {document_id: row for row, document_id in enumerate(documents)}
    column_vectors = vectors[[row_by_document[id(sample)] for sample in columns]]
    example_vectors = vectors[[row_by_document[id(sample)] for sample in examples]]
    return (column_vectors @ example_vectors.T).toarray()


def _compute_laplacian_kernel(
    columns: Sequence[ColumnSample],
    examples: Sequence[ColumnSample],
    compute_statistics: Callable[[ColumnSample], np.ndarray | None],
    statistic_count: int,
) -> np.ndarray:
    """Return exp(-mean absolute difference) of the samples' statistics, or 0 where either sample has none."""

    def stack_statistics(samples: Sequence[ColumnSample]) -> np.ndarray:
        missing = np.full(statistic_count, np.nan)
        return np.array([missing if row is None else row for row in map(compute_statistics, samples)])

    column_statistics = stack_statistics(columns)
    example_statistics = stack_statistics(examples)
    distances = sum(
        np.abs(column_statistics[:, index, None] - example_statistics[:, index]) for index in range(statistic_count)
    )
    return np.nan_to_num(np.exp(-distances / statistic_count))


def _list_trigrams(name: str) -> list[str]:
    normalized = _SYNONYM_PATTERN.sub(lambda match: _SYNONYMS[match[0]], " ".join(split_words(name)))
    return [f" {word} "[start : start + 3] for word in normalized.split() for start in range(len(word))]


def _list_shape_ngrams(sample: ColumnSample) -> list[str]:
    shape = "\n".join(value[:MAX_SHAPE_LENGTH] for value in sample.values[:MAX_SHAPE_VALUES])
    for pattern, symbol in _SHAPE_SUBSTITUTIONS:
        shape = pattern.sub(symbol, shape)
    padded = f"\n{shape}\n"
    return [padded[start : start + SHAPE_NGRAM_LENGTH] for start in range(len(padded) - SHAPE_NGRAM_LENGTH + 1)]


def _compute_size_statistics(sample: ColumnSample) -> np.ndarray | None:
    """Return four statistics, each multiplied by its weight in the distance."""
    if not sample.text:
        return None
    log_lengths = np.log1p([len(value) for value in sample.values])
    digit_ratio = len(re.findall(r"\d", sample.text)) / len(sample.text)
    return np.array([2 * log_lengths.mean(), 2 * log_lengths.std(), 4 * digit_ratio, 2 * sample.distinct_ratio])


def _compute_number_quantiles(sample: ColumnSample) -> np.ndarray | None:
    """Return the quantiles on a signed logarithmic scale, if more than half of the values begin with a number."""
    numbers = np.array(_LEADING_NUMBER_PATTERN.findall(sample.text), float)
    if len(numbers) <= len(sample.values) / 2:
        return None
    return 3 * np.arcsinh(np.quantile(numbers, _QUANTILES))
