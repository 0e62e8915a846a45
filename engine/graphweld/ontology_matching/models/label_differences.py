"""Features of the words in which two labels differ: whether they contradict, narrow or invert the other label."""

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models import word_contrasts, word_omissions
from graphweld.ontology_matching.models.label_similarity import AGENT_NOUN_SUFFIXES, LabelComparison, LabelSimilarity
from graphweld.ontology_matching.models.problem import MatchingProblem

# Modifiers that select the default kind of a thing, which another ontology names without them.
NEUTRAL_MODIFIERS = frozenset({"regular", "ordinary", "generic", "plain", "normal", "standard", "basic", "general"})
RELATED_TERM_RESTRICTION = 0.5  # of a modifier that names a related term
PROPERTY_RESTRICTION = 0.5  # the modifier of a property, as in "list price", often names only its usual kind


class LabelDifferences:
    """Interprets the `unmatched_words` of a `LabelComparison`."""

    def __init__(self, problem: MatchingProblem, label_similarity: LabelSimilarity) -> None:
        self._problem = problem
        self._label_similarity = label_similarity
        vocabulary = problem.labels.vocabulary
        self._designator_mask = word_contrasts.find_designators(vocabulary)
        if problem.labels.is_cross_lingual:  # a letter may be an article or a preposition of another language
            self._designator_mask &= self._mark_words({word for word in vocabulary if word[0].isdigit()})
        left_counts, right_counts = (sparse.count_per_column(labels.words) for labels in problem.labels.labels)
        self._theme_mask = word_omissions.find_theme_words(problem) & (left_counts > 0) & (right_counts > 0)
        self._neutral_mask = self._mark_words(NEUTRAL_MODIFIERS) | self._theme_mask
        self._related_words = [
            terms.related @ labels.build_term_incidence(len(terms)) @ labels.words
            for terms, labels in zip(problem.ontologies, problem.labels.labels, strict=True)
        ]
        self._agent_noun_mask = np.array([word.endswith(AGENT_NOUN_SUFFIXES) for word in vocabulary], bool)

    def compute_features(self, pairs: Pairs, comparison: LabelComparison) -> dict[str, np.ndarray]:
        """Return the features by name, each of shape (pair_count,)."""
        left_words, right_words = comparison.unmatched_words
        opposites = (left_words @ self._label_similarity.opposite_words).multiply(right_words).tocsr()
        left_designators, right_designators = (
            words @ self._designator_mask > 0 for words in comparison.unmatched_words
        )
        restriction = comparison.adds_phrase_mask.astype(float)
        for side, words in enumerate(comparison.unmatched_words):
            restriction = np.maximum(restriction, self._compute_restriction(words, side, pairs))
        if self._problem.labels.is_cross_lingual:  # an unmatched word is mostly one that the encoder did not translate
            restriction = np.zeros(pairs.size)
        has_left_words, has_right_words = (np.diff(words.indptr) > 0 for words in comparison.unmatched_words)
        class_mask = ~self._problem.ontologies[0].is_property[pairs.left]
        omissions = word_omissions.find_omissions(pairs, comparison)
        left_slots, right_slots = (words @ self._label_similarity.slots for words in comparison.unmatched_words)
        left, right = self._problem.ontologies
        has_subclasses = sparse.count_per_column(left.parents)[pairs.left] > 0
        has_subclasses &= sparse.count_per_column(right.parents)[pairs.right] > 0
        adds_only_theme = (omissions.words @ ~self._theme_mask == 0) & (has_left_words != has_right_words)
        return {
            "theme_modifier": comparison.narrower_mask & adds_only_theme & has_subclasses & class_mask,
            "recurrent_omission": word_omissions.score_recurrent_omissions(self._problem, omissions) * class_mask,
            "replaced_words": has_left_words & has_right_words & (not self._problem.labels.is_cross_lingual),
            "contrasting_words": sparse.sum_rows(left_slots.multiply(right_slots).tocsr()) > 0,
            "opposite_words": sparse.sum_rows(opposites) > 0,
            "different_designators": left_designators & right_designators,
            "inverse_label": self.find_inverse_labels(pairs, comparison),
            "restricting_modifier": comparison.narrower_mask
            * restriction
            * np.where(class_mask, 1, PROPERTY_RESTRICTION),
            "added_head": (has_left_words != has_right_words) * class_mask * ~comparison.narrower_mask * restriction,
        }

    def find_inverse_labels(self, pairs: Pairs, comparison: LabelComparison) -> np.ndarray:
        """Mark the pairs of properties such as hasPart and partOf, or reviews and reviewedBy, but not reviewer."""
        unmatched_words = (comparison.unmatched_words[0] + comparison.unmatched_words[1]).tocsr()
        has_agent_noun = np.zeros(pairs.size, bool)
        labelled_mask = comparison.label_pairs.left >= 0
        for labels, label_ids in zip(self._problem.labels.labels, comparison.label_pairs[:2], strict=True):
            has_agent_noun[labelled_mask] |= self._agent_noun_mask[labels.head_word[label_ids[labelled_mask]]]
        has_of, has_by = (unmatched_words @ self._mark_words({word}) > 0 for word in ("of", "by"))
        is_property = self._problem.ontologies[0].is_property[pairs.left]
        return is_property & (sparse.sum_rows(unmatched_words) == 1) & (has_of | (has_by & ~has_agent_noun))

    def _compute_restriction(self, words: Matrix, side: int, pairs: Pairs) -> np.ndarray:
        """Return how far the most restrictive of the `words` of each pair's term on `side` narrows it, from 0 to 1."""
        rows = sparse.get_row_indices(words)
        context_words = self._label_similarity.context_words[1 - side]
        implied_mask = sparse.get_entries(context_words, pairs[1 - side][rows], words.indices) > 0
        restrictions = (~implied_mask & ~self._neutral_mask[words.indices]) * (
            1 - self._label_similarity.optionality[words.indices]
        )
        # The name of a whole, as in "ovary follicle", often only says where the part always is.
        related_words = self._related_words[side] @ self._label_similarity.word_similarities
        names_whole_mask = sparse.get_entries(related_words, pairs[side][rows], words.indices) > 0
        restrictions[names_whole_mask] *= RELATED_TERM_RESTRICTION
        return sparse.sum_rows(sparse.top_k_per_row(sparse.replace_data(words, restrictions), 1))

    def _mark_words(self, words: frozenset[str] | set[str]) -> np.ndarray:
        return np.array([word in words for word in self._problem.labels.vocabulary], bool)
