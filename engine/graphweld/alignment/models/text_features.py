"""TF-IDF features of an entity's names and of all its other text, and a dictionary that is learned from the links."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from graphweld.alignment.models.code_features import CodeFeatures
from graphweld.alignment.models.inputs import NAME_FIELD, GraphArrays, MatrixPair, ValueArrays
from graphweld.alignment.models.value_similarity import has_conflicting_numbers
from graphweld.linkage.models.blocking import MAX_VISITED_POSTINGS
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.runtime.parallel import run_in_threads

MIN_DICTIONARY_LINK_PROBABILITY = 0.7
MIN_DICTIONARY_REFIT_CHANGE = 0.05  # of the link count; after a smaller change the dictionary would be nearly the same
MIN_TOKEN_ASSOCIATION = 0.1  # of a dictionary entry
MAX_TRANSLATIONS_PER_WORD = 4
MAX_TRIGRAMS_PER_WORD = 20  # mapping words to trigrams learns how a script is transliterated
TRANSLATION_NORM_EPSILON = 0.05  # a name whose words are mostly unknown stays a short vector
MAX_SINGLY_COMPARED_NAMES = 4  # of one entity
HUBNESS_RANK = 4  # hubness is the similarity to the neighbour of this rank
SHORT_NAME_WORD_COUNT = 7  # a longer name has numbers that are mere details, so their conflict counts less
HALF_WEIGHT_WORD_COUNT = 10  # each token of a longer value counts less; at this length, half


class TextFeatures:
    """Cosine similarities of bags of words and of character trigrams. `compute_features` requires `fit`."""

    def __init__(self, left: GraphArrays, right: GraphArrays, values: ValueArrays) -> None:
        length_weights = compute_length_weights(values)
        # If one graph keeps its names in a custom property, they are part of its text. Then so must the other's be.
        named_fractions = [_compute_named_fraction(graph) for graph in (left, right)]
        text_includes_names = min(named_fractions) < max(named_fractions) / 2
        text_includes_names |= bool(left.name_field_mask.any() or right.name_field_mask.any())

        def count_tokens(graph: GraphArrays, is_name_bag: bool, value_tokens: Matrix) -> Matrix:
            name_mask = graph.values[:, 1] == NAME_FIELD
            row_mask = name_mask if is_name_bag else ~name_mask | text_includes_names
            entity_ids, _, value_ids, depths = graph.values[row_mask].T
            weights = length_weights[value_ids] / 2.0**depths
            return sparse.build_matrix(entity_ids, value_ids, weights, (len(graph), len(length_weights))) @ value_tokens

        def build_vectors(is_name_bag: bool, value_tokens: Matrix) -> MatrixPair:
            return _apply_tfidf(*(count_tokens(graph, is_name_bag, value_tokens) for graph in (left, right)))

        self._name_trigrams, self._name_words, self._text_trigrams, self._text_words = run_in_threads(
            partial(build_vectors, is_name_bag, value_tokens)
            for is_name_bag in (True, False)
            for value_tokens in (values.trigrams, values.words)
        )
        self._name_ids = tuple(_list_names(graph, len(length_weights)) for graph in (left, right))
        self._single_name_vectors = (
            []
            if all(map(_has_single_names, self._name_ids))
            else [
                sparse.normalize_rows(sparse.scale_columns(tokens, _compute_idf(*bags)))
                for tokens, bags in ((values.trigrams, self._name_trigrams), (values.words, self._name_words))
            ]
        )
        self._name_numbers = tuple(
            sparse.replace_data(sparse.keep_columns(words, values.numeric_word_mask), 1) for words in self._name_words
        )
        left_words, right_words = (names + text for names, text in zip(self._name_words, self._text_words, strict=True))
        self._codes = CodeFeatures((left_words, right_words), values)
        self._word_sets = [sparse.replace_data(words, 1) for words in (left_words, right_words)]
        self._name_shares = [sparse.replace_data(words, words.data**2) for words in self._name_words]
        self._text_hubness = _compute_hubness(*self._text_words), _compute_hubness(*reversed(self._text_words))
        self._name_hubness = _compute_hubness(*self._name_words), _compute_hubness(*reversed(self._name_words))
        self._both_have_names = min(named_fractions) > 0
        self._fitted_link_count: int | None = None

    def fit(self, links: Pairs) -> None:
        """Learn to translate and transliterate names, in both directions."""
        links = links.take(links.weight > MIN_DICTIONARY_LINK_PROBABILITY)
        fitted_count = self._fitted_link_count
        if fitted_count is not None and abs(links.size - fitted_count) <= MIN_DICTIONARY_REFIT_CHANGE * fitted_count:
            return
        self._fitted_link_count = links.size
        left_words, right_words = self._name_words
        left_trigrams, right_trigrams = self._name_trigrams
        reversed_links = links.swap_sides()
        left_transliterated, right_transliterated, left_translated, right_translated = run_in_threads(
            [
                partial(_translate_rows, left_words, right_trigrams, links, MAX_TRIGRAMS_PER_WORD),
                partial(_translate_rows, right_words, left_trigrams, reversed_links, MAX_TRIGRAMS_PER_WORD),
                partial(_translate_rows, left_words, right_words, links, MAX_TRANSLATIONS_PER_WORD),
                partial(_translate_rows, right_words, left_words, reversed_links, MAX_TRANSLATIONS_PER_WORD),
            ]
        )
        self._translations = [(left_translated, right_words), (left_words, right_translated)]
        self._transliterations = [(left_transliterated, right_trigrams), (left_trigrams, right_transliterated)]

    def select_blocking_vectors(self, left_ids: np.ndarray, right_ids: np.ndarray) -> Iterator[MatrixPair]:
        """Yield vectors of these entities whose dot products are large for probable pairs."""
        spaces = self._translations[0], self._transliterations[0], self._name_trigrams, self._text_words
        return _select_rows(spaces, left_ids, right_ids)

    def select_tfidf_vectors(self, left_ids: np.ndarray, right_ids: np.ndarray) -> Iterator[MatrixPair]:
        """Yield all vectors of these entities that do not depend on the dictionary."""
        spaces = self._name_trigrams, self._name_words, self._text_trigrams, self._text_words
        return _select_rows(spaces, left_ids, right_ids)

    def compute_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return the feature columns by name, or none if neither graph has text."""
        if not any(vectors.nnz for vectors in (*self._name_trigrams, *self._text_trigrams)):
            return {}

        def compute_mean_product(*spaces: MatrixPair) -> np.ndarray:
            products = [sparse.compute_row_dot_products(left, right, pairs.left, pairs.right) for left, right in spaces]
            return np.mean(products, axis=0)

        def count_tokens(space: MatrixPair) -> tuple[np.ndarray, np.ndarray]:
            return np.diff(space[0].indptr)[pairs.left], np.diff(space[1].indptr)[pairs.right]

        trigram_cosine = compute_mean_product(self._name_trigrams)
        word_cosine = compute_mean_product(self._name_words)
        if self._single_name_vectors:
            self._raise_to_best_names(pairs, [trigram_cosine, word_cosine])
        translation_cosine = compute_mean_product(*self._translations)
        transliteration_cosine = compute_mean_product(*self._transliterations)
        shared_number_count = compute_mean_product(self._name_numbers)
        number_conflict = has_conflicting_numbers(shared_number_count, *count_tokens(self._name_numbers))
        number_conflict = number_conflict * (
            SHORT_NAME_WORD_COUNT / np.minimum(*count_tokens(self._name_words)).clip(SHORT_NAME_WORD_COUNT)
        )
        code_features = self._codes.compute_features(pairs)
        containments = [
            compute_mean_product((self._name_shares[0], self._word_sets[1])),
            compute_mean_product((self._word_sets[0], self._name_shares[1])),
        ]
        return {
            "name_trigram_cosine": trigram_cosine,
            "name_word_cosine": word_cosine,
            "name_cosine_cubed": np.maximum(trigram_cosine, transliteration_cosine) ** 3,
            "name_hubness": (self._name_hubness[0][pairs.left] + self._name_hubness[1][pairs.right]) / 2,
            "translation_cosine": translation_cosine,
            "translation_cosine_sqrt": np.sqrt(translation_cosine),
            "transliteration_cosine": transliteration_cosine,
            "number_conflict": number_conflict * (1 - code_features["code_match"]),
            "text_trigram_cosine": compute_mean_product(self._text_trigrams),
            "text_word_cosine": compute_mean_product(self._text_words),
            "text_hubness": (self._text_hubness[0][pairs.left] + self._text_hubness[1][pairs.right]) / 2,
            "name_missing": (np.minimum(*count_tokens(self._name_trigrams)) == 0) & self._both_have_names,
            "name_containment": np.maximum(*containments) ** 2,
            "name_residue": trigram_cosine * np.sqrt((1 - np.maximum(*containments)).clip(0)),
        } | code_features

    def _raise_to_best_names(self, pairs: Pairs, cosines: list[np.ndarray]) -> None:
        """Raise `cosines` in place to those of each pair's most similar names, which its further names would dilute."""
        left_names, right_names = self._name_ids
        rows = np.flatnonzero(np.diff(left_names.indptr)[pairs.left] * np.diff(right_names.indptr)[pairs.right] > 1)
        indices, left_entries, right_entries = sparse.cross_row_entries(
            left_names, right_names, pairs.left[rows], pairs.right[rows]
        )
        name_ids = left_names.indices[left_entries], right_names.indices[right_entries]
        for column, vectors in zip(cosines, self._single_name_vectors, strict=True):
            np.maximum.at(column, rows[indices], sparse.compute_row_dot_products(vectors, vectors, *name_ids))


def compute_length_weights(values: ValueArrays) -> np.ndarray:
    """Return the weight of each token of each value, which is lower in a longer value."""
    return 1 / (1 + np.diff(values.words.indptr) / HALF_WEIGHT_WORD_COUNT)


def _compute_named_fraction(graph: GraphArrays) -> float:
    return np.unique(graph.values[graph.values[:, 1] == NAME_FIELD, 0]).size / (len(graph) + 1)


def _list_names(graph: GraphArrays, value_count: int) -> Matrix:
    """Return entities × the values that are their names."""
    entity_ids, _, value_ids, _ = graph.values[graph.values[:, 1] == NAME_FIELD].T
    names = sparse.build_incidence_matrix(entity_ids, value_ids, (len(graph), value_count))
    return names if _has_single_names(names) else sparse.top_k_per_row(names, MAX_SINGLY_COMPARED_NAMES)


def _has_single_names(names: Matrix) -> bool:
    return bool((np.diff(names.indptr) <= 1).all())


def _select_rows(spaces: Iterable[MatrixPair], left_ids: np.ndarray, right_ids: np.ndarray) -> Iterator[MatrixPair]:
    return ((left[left_ids], right[right_ids]) for left, right in spaces if left.nnz and right.nnz)


def _compute_hubness(queries: Matrix, targets: Matrix) -> np.ndarray:
    """Return each query's similarity to its HUBNESS_RANK-th nearest distinct target, or 0 if it has fewer.

    A text that many entities share identifies none of them.
    """
    targets = targets[np.unique(targets @ np.sqrt(np.arange(2, targets.shape[1] + 2)), return_index=True)[1]]
    nearest = sparse.top_k_products(queries, targets.T.tocsr(), HUBNESS_RANK, MAX_VISITED_POSTINGS)
    full_rows = np.flatnonzero(np.diff(nearest.indptr) == HUBNESS_RANK)
    last_targets = nearest.indices[nearest.indptr[full_rows + 1] - 1]
    hubness = np.zeros(queries.shape[0], np.float32)
    hubness[full_rows] = sparse.compute_row_dot_products(queries, targets, full_rows, last_targets)
    return hubness


def _compute_idf(left_counts: Matrix, right_counts: Matrix) -> np.ndarray:
    document_count = np.count_nonzero(np.diff(left_counts.indptr)) + np.count_nonzero(np.diff(right_counts.indptr))
    document_frequencies = sparse.count_per_column(left_counts) + sparse.count_per_column(right_counts)
    return sparse.compute_idf(document_frequencies, int(document_count) + 10)


def _apply_tfidf(left_counts: Matrix, right_counts: Matrix) -> MatrixPair:
    """Return unit TF-IDF rows, with document frequencies over both graphs."""
    idf = _compute_idf(left_counts, right_counts)
    return (
        sparse.normalize_rows(sparse.scale_columns(left_counts, idf)),
        sparse.normalize_rows(sparse.scale_columns(right_counts, idf)),
    )


def _translate_rows(source: Matrix, target: Matrix, links: Pairs, top_k: int) -> Matrix:
    """Express all rows of `source` in the tokens of `target`, with up to `top_k` translations for each token.

    Tokens are associated by their co-occurrence in `links`, which pair a row of `source` with a row of `target`.
    """
    linked_source = sparse.replace_data(source[links.left], 1)
    linked_target = target[links.right]
    source_counts = sparse.count_per_column(linked_source)
    target_counts = sparse.count_per_column(linked_target)
    target_weights = (target_counts > 1) / np.sqrt(target_counts.clip(1))
    dictionary = sparse.top_k_products(
        sparse.keep_columns(linked_source, source_counts > 1).T.tocsr(),
        sparse.replace_data(linked_target, target_weights[linked_target.indices]),
        top_k,
    )
    # One is subtracted so that no link is evidence for itself.
    cooccurrence_counts = (dictionary.data / target_weights[dictionary.indices] - 1).clip(0)
    association = cooccurrence_counts / np.sqrt(
        source_counts[sparse.get_row_indices(dictionary)] * target_counts[dictionary.indices]
    )
    dictionary = sparse.replace_data(dictionary, association**1.5)
    translated = source @ sparse.filter_entries(dictionary, association > MIN_TOKEN_ASSOCIATION)
    return sparse.normalize_rows(translated, epsilon=TRANSLATION_NORM_EPSILON)
