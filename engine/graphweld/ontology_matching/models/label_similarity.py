"""The similarity of two terms' labels: an IDF-weighted overlap of their words, in which similar words count in part."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA, Prefix

from graphweld.linkage.models.blocking import find_nearest_neighbours
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import OntologyLabels, TermArrays, TermLabels
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models import word_contrasts
from graphweld.ontology_matching.models.word_contrasts import WordPair

# The levels of similarity between two words. `LabelSimilarity.compare_terms` depends on their order.
TYPO_SIMILARITY = 0.95  # one edit apart; such words count as the same
MAX_SUBSTITUTION_SIMILARITY = 0.93  # one word was observed as a replacement for the other
SHARED_STEM_SIMILARITY = 0.9
MAX_EMBEDDING_SIMILARITY = 0.85  # by the encoder alone
AGENT_NOUN_SIMILARITY = 0.8  # a shared stem, but only one word is an agent noun: a reviewer is not a review
LEVEL_TOLERANCE = 0.01  # for comparing a float32 similarity with a level

AGENT_NOUN_SUFFIXES = "er", "or", "ee", "ist", "ant"
NOUN_SUFFIXES = "us", "um", "is", "a", "x"
ADJECTIVE_SUFFIXES = "ic", "al", "eal", "geal", "ar"
MIN_SYNONYM_COSINE = 0.6  # words with a lower cosine only share a topic
EMBEDDING_NEIGHBOUR_COUNT = 6
SPELLING_NEIGHBOUR_COUNT = 12
MAX_SPELLING_POSTINGS = 5000  # the entries of the trigram index that the search for one word may visit
MIN_TRIGRAM_COSINE = 0.3
MAX_SUBSTITUTE_COUNT = 4  # of two words together; with more, one observation does not establish a substitution
MAX_EXACT_MATCHES_PER_TERM = 10
SHARED_ACRONYM_FACTOR = 0.5  # on the overlap of two acronyms, beyond the weights of their labels

# The factor on the cost of a missing word if a parent, domain, range or related term has that word.
CLASS_CONTEXT_DISCOUNT = 0.5
PROPERTY_CONTEXT_DISCOUNT = 0.1


class LabelComparison(NamedTuple):
    """The comparison of the two most similar labels of each pair of terms. Each array has the shape (pair_count,)."""

    label_pairs: Pairs  # the label indices, or -1 if a term has no label; `weight` is the word overlap, from 0 to 1
    word_counts: np.ndarray  # of the shorter label
    same_words_mask: np.ndarray
    identical_mask: np.ndarray  # the same words in the same order
    narrower_mask: np.ndarray  # one label only adds modifiers or coordinated phrases to the other
    adds_phrase_mask: np.ndarray  # the latter
    sibling_counts: np.ndarray  # with `narrower_mask`, the number of other terms whose labels do that too
    unmatched_words: tuple[Matrix, Matrix]  # (pair_count, word_count): those of each label without a counterpart


class _Substitution(NamedTuple):
    """Two words that are the only difference between two labels."""

    words: WordPair
    context: frozenset[int]  # the words that both labels have


class _WordCoverage(NamedTuple):
    """How far the words of one side's labels occur in those of the other side, for each pair of labels."""

    matched_weights: np.ndarray
    missing_weights: np.ndarray
    equal_mask: np.ndarray  # every word occurs, apart from typos
    contained_mask: np.ndarray  # every word occurs, or has a learned substitute
    unmatched_words: Matrix  # the words of which not even the stem occurs


class LabelSimilarity:
    """Compares the labels of two ontologies. `word_vectors` are the encoder's vectors of `labels.vocabulary`."""

    def __init__(
        self, ontologies: tuple[TermArrays, TermArrays], labels: OntologyLabels, word_vectors: np.ndarray | None = None
    ) -> None:
        self._labels = labels.labels
        self._trigrams = labels.trigrams
        self._left_property_mask = ontologies[0].is_property
        self._term_labels: list[Matrix] = []  # terms × labels
        self.context_words: list[Matrix] = []  # terms × the words of their adjacent terms
        self._same_head_counts: list[np.ndarray] = []
        self._word_sets: list[list[frozenset[int]]] = []
        document_frequencies = np.zeros(len(labels.vocabulary), np.int64)
        for terms, side_labels in zip(ontologies, labels.labels, strict=True):
            term_labels = side_labels.build_term_incidence(len(terms))
            term_words = sparse.replace_data(term_labels @ side_labels.words, 1)
            document_frequencies += sparse.count_per_column(term_words)
            self._term_labels.append(term_labels)
            self.context_words.append((terms.parents + terms.domain + terms.range + terms.related) @ term_words)
            self._same_head_counts.append(_count_terms_with_same_head(terms, side_labels))
            word_ids_by_label = np.split(side_labels.words.indices, side_labels.words.indptr[1:-1])
            self._word_sets.append([frozenset(word_ids.tolist()) for word_ids in word_ids_by_label])

        smoothed_term_count = len(ontologies[0]) + len(ontologies[1]) + 20
        self._word_weights = np.sqrt(sparse.compute_idf(document_frequencies + 1, smoothed_term_count))
        self.opposite_words = word_contrasts.build_opposite_matrix(labels.vocabulary)
        self._designator_mask = word_contrasts.find_designators(labels.vocabulary)
        acronyms = word_contrasts.find_acronyms([*self._labels[0].text, *self._labels[1].text])
        self._acronym_mask = np.array([word in acronyms for word in labels.vocabulary], bool)
        similarities = _find_similar_words(labels, word_vectors, self._acronym_mask)
        self.slots = word_contrasts.build_slot_matrix(ontologies, labels.labels)
        self._initial_similarities = dict(compress(similarities.items(), ~self._find_contrasts(similarities)))
        self.optionality = np.zeros(len(labels.vocabulary))  # from 0 to 1: how often labels omit a word
        self._synonym_substitutions = list(self._find_synonym_substitutions())
        self.learn_substitutions(Pairs.from_arrays(), Pairs.from_arrays())

    def learn_substitutions(self, links: Pairs, tentative_links: Pairs) -> None:
        """Learn which words replace each other, from the synonyms of each term and from pairs of matched terms.

        A substitution that only `tentative_links` show must occur in two contexts. Each call replaces the last.
        """
        confirmed = [*self._synonym_substitutions, *self._find_substitutions(0, 1, links)]
        contexts_by_words: dict[WordPair, set[frozenset[int]]] = defaultdict(set)
        for words, context in (*confirmed, *self._find_substitutions(0, 1, tentative_links)):
            contexts_by_words[words].add(context)
        confirmed_contexts = dict(confirmed)
        substitute_counts = Counter(word for words in confirmed_contexts for word in words)

        def is_unambiguous(words: WordPair) -> bool:
            """Return whether the words are whole labels, or have few other substitutes."""
            substitute_count = substitute_counts[words[0]] + substitute_counts[words[1]]
            return not confirmed_contexts[words] or substitute_count <= MAX_SUBSTITUTE_COUNT

        similarities = dict(self._initial_similarities)
        synonymous_words = dict(self._synonym_substitutions)
        contrast_mask = self._find_contrasts(contexts_by_words)
        for (words, contexts), is_contrast in zip(contexts_by_words.items(), contrast_mask, strict=True):
            # That "type 1" is also called "type A" says nothing about other labels.
            if self._designator_mask[list(words)].all() or (is_contrast and words not in synonymous_words):
                continue
            if words not in synonymous_words and self._acronym_mask[list(words)].any():
                continue  # an acronym abbreviates several words, so it replaces no single one
            if len(contexts) > 1 or (words in confirmed_contexts and is_unambiguous(words)):
                similarity = min(MAX_SUBSTITUTION_SIMILARITY, 1 - 0.25 / len(contexts) ** 0.5)
                similarities[words] = max(similarities.get(words, 0), similarity)
        rows, columns = np.array(list(similarities), np.int32).reshape(-1, 2).T
        word_count = len(self._word_weights)
        matrix = sparse.build_matrix(rows, columns, list(similarities.values()), (word_count, word_count))
        self.word_similarities = sparse.remove_entries(matrix.maximum(matrix.T).tocsr(), self.opposite_words)

    def build_blocking_vectors(self) -> list[tuple[Matrix, Matrix]]:
        """Return the left and the right terms as vectors of words, expanded by similar words, and of trigrams."""
        word_vectors = []
        trigram_vectors = []
        for term_labels, labels in zip(self._term_labels, self._labels, strict=True):
            term_words = term_labels @ sparse.normalize_rows(sparse.scale_columns(labels.words, self._word_weights))
            word_vectors.append(sparse.normalize_rows(term_words))
            trigram_vectors.append(sparse.normalize_rows(term_words @ self._trigrams))
        expanded_left_vectors = sparse.normalize_rows(word_vectors[0] @ self.word_similarities)
        return [(expanded_left_vectors, word_vectors[1]), (trigram_vectors[0], trigram_vectors[1])]

    def compare_terms(self, pairs: Pairs) -> LabelComparison:
        """Compare every label of each pair's left term with every label of its right term, and keep the best."""
        left_labels, right_labels = self._labels
        pair_indices, left_ids, right_ids = sparse.cross_row_entries(
            self._term_labels[0], self._term_labels[1], pairs.left, pairs.right
        )
        term_pairs = pairs.take(pair_indices)
        left_coverage = self._compute_word_coverage(0, left_ids, right_ids, term_pairs)
        right_coverage = self._compute_word_coverage(1, right_ids, left_ids, term_pairs)
        matched = left_coverage.matched_weights + right_coverage.matched_weights
        missing = left_coverage.missing_weights + right_coverage.missing_weights
        overlaps = matched / (matched + missing) * left_labels.weight[left_ids] * right_labels.weight[right_ids]
        both_acronyms_mask = left_labels.acronym_mask[left_ids] & right_labels.acronym_mask[right_ids]
        overlaps[both_acronyms_mask] *= SHARED_ACRONYM_FACTOR

        # Ties go to the preferred labels, which have the lower indices.
        best_indices = sparse.argmax_per_group(pair_indices, overlaps - 1e-9 * (left_ids + right_ids))
        best_labels = Pairs(left_ids, right_ids, overlaps).take(best_indices)
        same_words_mask = (left_coverage.equal_mask & right_coverage.equal_mask)[best_indices]
        same_words_mask &= ~both_acronyms_mask[best_indices]
        identical_mask = (
            left_labels.canonical_form_id[best_labels.left] == right_labels.canonical_form_id[best_labels.right]
        )
        narrower_mask, adds_phrase_mask, sibling_counts = self._find_narrower_labels(
            term_pairs.take(best_indices),
            best_labels,
            left_coverage.contained_mask[best_indices],
            right_coverage.contained_mask[best_indices],
        )

        def scatter_to_pairs(values: np.ndarray, fill_value: int = 0) -> np.ndarray:
            column = np.full(pairs.size, fill_value, values.dtype)
            column[pair_indices[best_indices]] = values
            return column

        best_rows = sparse.build_incidence_matrix(pair_indices[best_indices], best_indices, (pairs.size, len(overlaps)))
        return LabelComparison(
            label_pairs=Pairs(
                scatter_to_pairs(best_labels.left, -1),
                scatter_to_pairs(best_labels.right, -1),
                scatter_to_pairs(best_labels.weight),
            ),
            word_counts=scatter_to_pairs(
                np.minimum(
                    np.diff(left_labels.words.indptr)[best_labels.left],
                    np.diff(right_labels.words.indptr)[best_labels.right],
                )
            ),
            same_words_mask=scatter_to_pairs(same_words_mask),
            identical_mask=scatter_to_pairs(identical_mask),
            narrower_mask=scatter_to_pairs(narrower_mask),
            adds_phrase_mask=scatter_to_pairs(adds_phrase_mask),
            sibling_counts=scatter_to_pairs(sibling_counts),
            unmatched_words=(best_rows @ left_coverage.unmatched_words, best_rows @ right_coverage.unmatched_words),
        )

    def _compute_word_coverage(
        self, source_side: int, source_label_ids: np.ndarray, target_label_ids: np.ndarray, term_pairs: Pairs
    ) -> _WordCoverage:
        """Look the words of each source label up in its target label. `term_pairs` holds the terms of both labels."""
        source_words = self._labels[source_side].words
        target_words = self._labels[1 - source_side].words
        rows, entry_indices = sparse.find_row_entries(source_words, source_label_ids)
        word_ids = source_words.indices[entry_indices]
        similarities = sparse.get_entries(target_words, target_label_ids[rows], word_ids)
        similarity_sums = sparse.get_entries(target_words @ self.word_similarities, target_label_ids[rows], word_ids)
        # An absent word takes its most similar target word, unless that is in the source label too.
        inexact_indices = np.flatnonzero((similarity_sums > 0) & (similarities == 0))
        groups, target_entries = sparse.find_row_entries(target_words, target_label_ids[rows[inexact_indices]])
        indices = inexact_indices[groups]
        target_word_ids = target_words.indices[target_entries]
        is_free = sparse.get_entries(source_words, source_label_ids[rows[indices]], target_word_ids) == 0
        np.maximum.at(
            similarities,
            indices,
            is_free * sparse.get_entries(self.word_similarities, word_ids[indices], target_word_ids),
        )

        left_context_counts = sparse.get_entries(self.context_words[0], term_pairs.left[rows], word_ids)
        right_context_counts = sparse.get_entries(self.context_words[1], term_pairs.right[rows], word_ids)
        implied_mask = (left_context_counts + right_context_counts > 0) & (similarities < AGENT_NOUN_SIMILARITY)
        property_mask = self._left_property_mask[term_pairs.left]
        discounts = np.where(property_mask, PROPERTY_CONTEXT_DISCOUNT, CLASS_CONTEXT_DISCOUNT)
        costs = np.where(implied_mask, discounts[rows], 1) * (1 - similarities) * (1 - self.optionality[word_ids])

        def sum_over_words(values: np.ndarray) -> np.ndarray:
            return np.bincount(rows, values, term_pairs.size).astype(np.float64, copy=False)

        unmatched_mask = similarities < SHARED_STEM_SIMILARITY - LEVEL_TOLERANCE
        shape = term_pairs.size, source_words.shape[1]
        return _WordCoverage(
            matched_weights=sum_over_words(self._word_weights[word_ids] * similarities),
            missing_weights=sum_over_words(self._word_weights[word_ids] * costs),
            equal_mask=sum_over_words(similarities <= MAX_SUBSTITUTION_SIMILARITY + LEVEL_TOLERANCE) == 0,
            contained_mask=sum_over_words(similarities <= SHARED_STEM_SIMILARITY + LEVEL_TOLERANCE) == 0,
            unmatched_words=sparse.build_incidence_matrix(rows[unmatched_mask], word_ids[unmatched_mask], shape),
        )

    def _find_narrower_labels(
        self, term_pairs: Pairs, label_pairs: Pairs, left_contained_mask: np.ndarray, right_contained_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the `narrower_mask`, the `adds_phrase_mask` and the `sibling_counts` of `LabelComparison`."""
        left_heads = self._labels[0].head_word[label_pairs.left]
        right_heads = self._labels[1].head_word[label_pairs.right]
        head_similarities = sparse.get_entries(self.word_similarities, left_heads, right_heads)
        same_head_mask = head_similarities > SHARED_STEM_SIMILARITY + LEVEL_TOLERANCE
        left_phrase_counts, right_phrase_counts = (np.bincount(labels.phrases.label_ids) for labels in self._labels)
        phrase_count_differences = right_phrase_counts[label_pairs.right] - left_phrase_counts[label_pairs.left]
        adds_phrase_mask = np.where(left_contained_mask, phrase_count_differences > 0, phrase_count_differences < 0)
        narrower_mask = (left_contained_mask != right_contained_mask) & (same_head_mask | adds_phrase_mask)

        broader_term_keys = np.where(left_contained_mask, term_pairs.left * 2, term_pairs.right * 2 + 1)
        competitor_counts = np.bincount(broader_term_keys, narrower_mask)[broader_term_keys] - 1
        same_head_counts = np.where(
            left_contained_mask,
            self._same_head_counts[1][label_pairs.right],
            self._same_head_counts[0][label_pairs.left],
        )
        return (
            narrower_mask,
            narrower_mask & adds_phrase_mask,
            narrower_mask * np.minimum(same_head_counts, competitor_counts),
        )

    def _find_contrasts(self, word_pairs: Iterable[WordPair]) -> np.ndarray:
        """Mark the pairs of words that are the only difference between two terms of one ontology."""
        first_ids, second_ids = np.array(list(word_pairs), np.int32).reshape(-1, 2).T
        shared_slot_counts = sparse.compute_row_dot_products(self.slots, self.slots, first_ids, second_ids)
        return (shared_slot_counts > 0) & (first_ids != second_ids)

    def _find_synonym_substitutions(self) -> Iterator[_Substitution]:
        for side, term_labels in enumerate(self._term_labels):
            terms_with_synonyms = np.flatnonzero(np.diff(term_labels.indptr) > 1)
            yield from self._find_substitutions(side, side, Pairs.from_arrays(terms_with_synonyms, terms_with_synonyms))

    def _find_substitutions(self, first_side: int, second_side: int, term_pairs: Pairs) -> Iterator[_Substitution]:
        """Yield the substitutions between the labels of `term_pairs`, whose terms belong to the two given sides."""
        _, first_label_ids, second_label_ids = sparse.cross_row_entries(
            self._term_labels[first_side], self._term_labels[second_side], term_pairs.left, term_pairs.right
        )
        for first_id, second_id in zip(first_label_ids.tolist(), second_label_ids.tolist(), strict=True):
            first_words = self._word_sets[first_side][first_id]
            second_words = self._word_sets[second_side][second_id]
            is_acronym = (
                self._labels[first_side].acronym_mask[first_id] or self._labels[second_side].acronym_mask[second_id]
            )
            if (
                not is_acronym
                and len(first_words) == len(second_words)
                and len(difference := first_words ^ second_words) == 2
            ):
                yield _Substitution((min(difference), max(difference)), first_words & second_words)


def find_exact_label_matches(ontologies: tuple[TermArrays, TermArrays], labels: tuple[TermLabels, TermLabels]) -> Pairs:
    """Return the pairs of terms that share a normalized label, up to MAX_EXACT_MATCHES_PER_TERM for a left term."""
    form_count = max(int(side_labels.canonical_form_id.max(initial=0)) for side_labels in labels) + 1
    left_forms, right_forms = (
        sparse.build_incidence_matrix(side_labels.term_ids, side_labels.canonical_form_id, (len(terms), form_count))
        for terms, side_labels in zip(ontologies, labels, strict=True)
    )
    max_postings = 100 * MAX_EXACT_MATCHES_PER_TERM
    matches = sparse.top_k_products(left_forms, right_forms.T.tocsr(), MAX_EXACT_MATCHES_PER_TERM, max_postings)
    return Pairs.from_arrays(sparse.get_row_indices(matches), matches.indices)


def _compute_spelling_similarity(first_word: str, second_word: str) -> float:
    """Return the level of similarity for a typo or a shared stem, or else 0.

    >>> _compute_spelling_similarity("sponsor", "sponzor"), _compute_spelling_similarity("cerebrum", "cerebral")
    (0.95, 0.9)
    >>> _compute_spelling_similarity("ileum", "ilium")
    0.0
    """
    min_length, max_length = sorted((len(first_word), len(second_word)))
    if min_length < 4 or not (first_word + second_word).isalpha():
        return 0.0
    stem_length = Prefix.similarity(first_word, second_word)
    if max_length >= 7 and 0 < stem_length < min_length - 2 and OSA.distance(first_word, second_word) == 1:
        return TYPO_SIMILARITY
    if stem_length >= 3 and (_is_adjective_of(first_word, second_word) or _is_adjective_of(second_word, first_word)):
        return SHARED_STEM_SIMILARITY
    shorter_suffix_length = min_length - stem_length
    longer_suffix_length = max_length - stem_length
    if stem_length < 4 or shorter_suffix_length >= stem_length // 2 or longer_suffix_length > min(stem_length - 2, 5):
        return 0.0
    if first_word.endswith(AGENT_NOUN_SUFFIXES) != second_word.endswith(AGENT_NOUN_SUFFIXES):
        return AGENT_NOUN_SIMILARITY
    return SHARED_STEM_SIMILARITY


def _is_adjective_of(adjective: str, noun: str) -> bool:
    """Recognize the adjective of a Latin or Greek noun.

    >>> _is_adjective_of("laryngeal", "larynx"), _is_adjective_of("thymic", "thymus")
    (True, True)
    """
    noun_stems = [noun.removesuffix(suffix) for suffix in NOUN_SUFFIXES if noun.endswith(suffix)]
    return any(adjective == stem + suffix for stem in noun_stems for suffix in ADJECTIVE_SUFFIXES)


def _find_similar_words(
    labels: OntologyLabels, word_vectors: np.ndarray | None, acronym_mask: np.ndarray
) -> dict[WordPair, float]:
    """Return the nonzero similarities of words. The spelling takes precedence over the encoder."""
    words = labels.vocabulary
    similarities = {}
    if word_vectors is not None:
        neighbours = find_nearest_neighbours(word_vectors, word_vectors, EMBEDDING_NEIGHBOUR_COUNT)
        # The encoder's vector of an acronym is near those of all other acronyms.
        encodable_mask = np.array([len(word) > 2 and word.isalpha() for word in words], bool) & ~acronym_mask
        for first_id, second_id, cosine in zip(*(column.tolist() for column in neighbours), strict=True):
            if cosine > MIN_SYNONYM_COSINE and encodable_mask[first_id] and encodable_mask[second_id]:
                similarity = 0.3 + 2 * (cosine - MIN_SYNONYM_COSINE)
                similarities[first_id, second_id] = min(MAX_EMBEDDING_SIMILARITY, similarity)

    trigrams = sparse.normalize_rows(labels.trigrams)
    cosines = sparse.top_k_products(trigrams, trigrams.T.tocsr(), SPELLING_NEIGHBOUR_COUNT, MAX_SPELLING_POSTINGS)
    cosines = sparse.filter_entries(cosines, cosines.data > MIN_TRIGRAM_COSINE)
    for first_id, second_id in zip(sparse.get_row_indices(cosines).tolist(), cosines.indices.tolist(), strict=True):
        if similarity := _compute_spelling_similarity(words[first_id], words[second_id]):
            similarities[first_id, second_id] = similarity
    return similarities | {(word_id, word_id): 1.0 for word_id in range(len(words))}


def _count_terms_with_same_head(terms: TermArrays, labels: TermLabels) -> np.ndarray:
    """Return, for each label, the number of terms with its head word, apart from its term and their descendants."""
    head_keys = (
        2 * labels.head_word + terms.is_property[labels.term_ids]
    )  # classes and properties are counted separately
    term_heads = sparse.build_incidence_matrix(labels.term_ids, head_keys, (len(terms), 2 * labels.words.shape[1]))
    descendant_counts = sparse.get_entries(terms.ancestors.T.tocsr() @ term_heads, labels.term_ids, head_keys)
    return sparse.count_per_column(term_heads)[head_keys] - descendant_counts
