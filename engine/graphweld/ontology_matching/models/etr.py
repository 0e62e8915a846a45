"""The matcher of "Recognizing Entity Types via Properties" (ETR): a classifier over label and property similarities."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import LCSseq, Levenshtein

from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import classifiers, sparse
from graphweld.ml.ontology_arrays import TermLabels
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models import specificity
from graphweld.ontology_matching.models.label_similarity import LabelSimilarity, find_exact_label_matches
from graphweld.ontology_matching.models.matcher import PRIOR_GROUP, OntologyMatcher
from graphweld.ontology_matching.models.problem import MatchingProblem, find_mutual_best_pairs

WordSimilarity: TypeAlias = Callable[[str, str], float]


class EtrColumn(IntEnum):
    """The columns of the feature matrix. The label similarities come first."""

    TRIGRAM_DICE = 0
    LONGEST_COMMON_SUBSEQUENCE = 1
    LEVENSHTEIN = 2
    WU_PALMER = 3
    EMBEDDING_COSINE = 4
    HORIZONTAL = 5
    VERTICAL = 6
    INFORMATIONAL = 7
    IS_PROPERTY = 8


LABEL_COLUMN_COUNT = int(EtrColumn.HORIZONTAL)
# The keys are the public labels in evidence and in `without`.
COLUMNS_BY_GROUP = {
    "strings": [EtrColumn.TRIGRAM_DICE, EtrColumn.LONGEST_COMMON_SUBSEQUENCE, EtrColumn.LEVENSHTEIN],
    "wordnet": [EtrColumn.WU_PALMER],
    "embedding": [EtrColumn.EMBEDDING_COSINE],
    "horizontal": [EtrColumn.HORIZONTAL],
    "vertical": [EtrColumn.VERTICAL],
    "informational": [EtrColumn.INFORMATIONAL],
}


@dataclass(frozen=True)
class EtrMatcherHyperparameters:
    # Candidates for each term: more raise the recall of blocking, and the time to compute the features.
    label_candidate_count: int = 10
    # Likewise by the shared properties, which only supplement the labels.
    property_candidate_count: int = 5
    # The mean label similarity from which a mutual best pair is a positive example. Lower gives more, noisier ones.
    min_pseudo_label_similarity: float = 0.85
    # Synthetic examples at each of three levels of label similarity. Small ontologies give too few examples to learn
    # even that equal labels match and dissimilar ones do not; many would outweigh the real examples.
    synthetic_example_count: int = 5


class EtrFeatures:
    """The candidates and features of one problem. The property similarities are 0 before `align_properties`."""

    def __init__(
        self, problem: MatchingProblem, wu_palmer: WordSimilarity | None, hyperparameters: EtrMatcherHyperparameters
    ) -> None:
        self.problem = problem
        self.label_similarity = LabelSimilarity(problem.ontologies, problem.labels)
        self._wu_palmer = wu_palmer
        self._hyperparameters = hyperparameters
        self._class_relations = [specificity.build_class_context(terms).present for terms in problem.ontologies]
        instance_counts = problem.instance_counts or [np.zeros(len(terms)) for terms in problem.ontologies]
        self._specificities = tuple(
            map(specificity.compute_specificities, problem.ontologies, self._class_relations, instance_counts)
        )
        self._similarity_vectors: list[tuple[Matrix, Matrix]] = []
        label_vectors = self.label_similarity.build_blocking_vectors()
        self.candidates = problem.select_admissible_pairs(
            problem.generate_candidate_keys(label_vectors, hyperparameters.label_candidate_count),
            find_exact_label_matches(problem.ontologies, problem.labels.labels).keys,
        )

    def align_properties(self, scored_pairs: Pairs) -> None:
        """Derive the property similarities, and further candidates, from the probable pairs of properties."""
        problem = self.problem
        left, right = problem.ontologies
        links = scored_pairs.take((scored_pairs.weight > 0.5) & left.is_property[scored_pairs.left])
        links = links.concatenate(problem.constraints.must_link)
        relation_alignment = specificity.build_relation_alignment(links.left, links.right, (len(left), len(right)))
        self._similarity_vectors = specificity.build_similarity_vectors(
            self._class_relations[0], self._class_relations[1], self._specificities, relation_alignment
        )
        keys = problem.generate_candidate_keys(self._similarity_vectors, self._hyperparameters.property_candidate_count)
        self.candidates = problem.select_admissible_pairs(self.candidates.keys, keys)

    def compute_matrix(self, pairs: Pairs) -> np.ndarray:
        """Return the features, of shape (pair_count, len(EtrColumn))."""
        features = np.zeros((pairs.size, len(EtrColumn)))
        label_pairs = self.label_similarity.compare_terms(pairs).label_pairs
        labelled_indices = np.flatnonzero(label_pairs.left >= 0)
        features[labelled_indices, :LABEL_COLUMN_COUNT] = self._compare_labels(label_pairs.take(labelled_indices))
        for column, (left_vectors, right_vectors) in enumerate(self._similarity_vectors, EtrColumn.HORIZONTAL):
            features[:, column] = sparse.compute_row_dot_products(left_vectors, right_vectors, pairs.left, pairs.right)
        features[:, EtrColumn.IS_PROPERTY] = self.problem.ontologies[0].is_property[pairs.left]
        return features

    def _compare_labels(self, label_pairs: Pairs) -> np.ndarray:
        """Return the label similarities, of shape (label_pairs.size, LABEL_COLUMN_COUNT)."""
        labels = self.problem.labels
        similarities = np.zeros((label_pairs.size, LABEL_COLUMN_COUNT))
        similarities[:, EtrColumn.TRIGRAM_DICE] = self._compute_trigram_dice(label_pairs)

        left_words = _list_words(labels.labels[0], label_pairs.left, labels.vocabulary)
        right_words = _list_words(labels.labels[1], label_pairs.right, labels.vocabulary)
        left_texts = [" ".join(words) for words in left_words]
        right_texts = [" ".join(words) for words in right_words]
        for column, metric in ((EtrColumn.LONGEST_COMMON_SUBSEQUENCE, LCSseq), (EtrColumn.LEVENSHTEIN, Levenshtein)):
            similarities[:, column] = process.cpdist(left_texts, right_texts, scorer=metric.normalized_similarity)
        if self._wu_palmer:
            similarities[:, EtrColumn.WU_PALMER] = [
                _average_best_similarities(left, right, self._wu_palmer)
                for left, right in zip(left_words, right_words, strict=True)
            ]
        if vectors := self.problem.label_vectors:
            cosines = np.einsum("nd,nd->n", vectors[0][label_pairs.left], vectors[1][label_pairs.right])
            similarities[:, EtrColumn.EMBEDDING_COSINE] = cosines
        return similarities

    def _compute_trigram_dice(self, label_pairs: Pairs) -> np.ndarray:
        labels = self.problem.labels
        left, right = (sparse.replace_data(side_labels.words @ labels.trigrams, 1) for side_labels in labels.labels)
        shared_counts = sparse.compute_row_dot_products(left, right, label_pairs.left, label_pairs.right)
        return 2 * shared_counts / (np.diff(left.indptr)[label_pairs.left] + np.diff(right.indptr)[label_pairs.right])


class EtrMatcher(OntologyMatcher):
    """Matches the properties by their labels first, and then all terms by their labels and matched properties.

    The classifier learns from the known links and the training examples. Without training examples, it also learns from
    the mutual best pairs with nearly equal labels. `wu_palmer` compares two words, if WordNet is available.
    """

    feature_groups = (PRIOR_GROUP, *COLUMNS_BY_GROUP)

    def __init__(
        self,
        classifier_name: str,
        disabled_groups: Collection[str] = (),
        wu_palmer: WordSimilarity | None = None,
        seed: int = 0,
        hyperparameters: EtrMatcherHyperparameters | None = None,
    ) -> None:
        self.classifier_name = classifier_name
        self.disabled_groups = disabled_groups
        self.wu_palmer = wu_palmer
        self.seed = seed
        self.hyperparameters = hyperparameters or EtrMatcherHyperparameters()

    def _fit_and_score(self) -> ScoredPairs:
        self._features = EtrFeatures(self.problem, self.wu_palmer, self.hyperparameters)
        self.label_similarity = self._features.label_similarity
        training_features = [
            EtrFeatures(example.problem, self.wu_palmer, self.hyperparameters)
            for example in self.problem.training_examples
        ]
        self._fit_classifier(training_features)
        for features in (self._features, *training_features):
            features.align_properties(self._score_pairs(features, features.candidates).pairs)
        self._fit_classifier(training_features)
        return self._score_jointly(self._features.candidates)

    def _score_jointly(self, pairs: Pairs) -> ScoredPairs:
        return self._score_pairs(self._features, pairs)

    def _score_pairs(self, features: EtrFeatures, pairs: Pairs) -> ScoredPairs:
        """Score by the classifier. A group's contribution is the loss in log-odds when its columns are set to 0."""
        matrix = features.compute_matrix(pairs)
        self._clear_disabled_columns(matrix)
        log_odds = self._classify(matrix)
        contributions = [
            log_odds - self._classify(matrix * ~np.isin(np.arange(len(EtrColumn)), columns))
            for columns in COLUMNS_BY_GROUP.values()
        ]
        group_log_odds = np.stack([log_odds - sum(contributions), *contributions], axis=1)
        return features.problem.assign_probabilities(pairs, group_log_odds, [LinkPrior()] * 2)

    def _fit_classifier(self, training_features: list[EtrFeatures]) -> None:
        """`training_features` is parallel to `problem.training_examples`."""
        blocks = [
            (features.compute_matrix(features.candidates), np.isin(features.candidates.keys, reference_pairs.keys))
            for features, (_, reference_pairs) in zip(training_features, self.problem.training_examples, strict=True)
        ]
        pairs = self._features.candidates
        matrix = self._features.compute_matrix(pairs)
        constraints = self.problem.constraints
        positive_mask = np.isin(pairs.keys, constraints.must_link.concatenate(constraints.seeds).keys)
        if not training_features:
            positive_mask[self._select_pseudo_positives(pairs, matrix, positive_mask)] = True
        # A pair is a negative example only if it competes with a positive one.
        example_mask = _find_pairs_sharing_terms(pairs, positive_mask)
        blocks.append(self._build_synthetic_examples(matrix))
        blocks.append((matrix[example_mask], positive_mask[example_mask]))

        examples, targets = map(np.concatenate, zip(*blocks, strict=True))
        self._clear_disabled_columns(examples)
        self._classify = classifiers.fit_classifier(self.classifier_name, examples, targets, seed=self.seed)

    def _select_pseudo_positives(self, pairs: Pairs, matrix: np.ndarray, known_mask: np.ndarray) -> np.ndarray:
        """Return the indices of the mutual best pairs with nearly equal labels that compete with no known link."""
        similarities = matrix[:, :LABEL_COLUMN_COUNT]
        available_mask = similarities.any(0)
        mean_similarities = similarities[:, available_mask].sum(1) / max(available_mask.sum(), 1)
        similar_mask = mean_similarities >= self.hyperparameters.min_pseudo_label_similarity
        similar_mask |= matrix[:, EtrColumn.LEVENSHTEIN] == 1
        eligible_mask = similar_mask & ~_find_pairs_sharing_terms(pairs, known_mask)
        mutual_best_indices = find_mutual_best_pairs(pairs, mean_similarities)
        return mutual_best_indices[eligible_mask[mutual_best_indices]]

    def _build_synthetic_examples(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return rows in which the label columns that `matrix` uses are all 0, 0.5 or 1, and which are positive."""
        levels = np.repeat([0, 0.5, 1], self.hyperparameters.synthetic_example_count)
        label_column_mask = matrix.any(0) & (np.arange(len(EtrColumn)) < LABEL_COLUMN_COUNT)
        return levels[:, None] * label_column_mask, levels == 1

    def _clear_disabled_columns(self, matrix: np.ndarray) -> None:
        for group in self.disabled_groups:
            matrix[:, COLUMNS_BY_GROUP[group]] = 0


def _find_pairs_sharing_terms(pairs: Pairs, selected_mask: np.ndarray) -> np.ndarray:
    """Return the mask of the pairs that have a term in common with a selected pair, those included."""
    return np.isin(pairs.left, pairs.left[selected_mask]) | np.isin(pairs.right, pairs.right[selected_mask])


def _list_words(labels: TermLabels, label_ids: np.ndarray, vocabulary: list[str]) -> list[list[str]]:
    word_ids = labels.words.indices
    offsets = labels.words.indptr
    return [[vocabulary[word_id] for word_id in word_ids[offsets[row] : offsets[row + 1]]] for row in label_ids]


def _average_best_similarities(left_words: list[str], right_words: list[str], compare: WordSimilarity) -> float:
    """Return the mean, over the words of both labels, of each word's highest similarity to the other label's words."""
    best_similarities = [
        max(compare(source_word, target_word) for target_word in target_words)
        for source_words, target_words in ((left_words, right_words), (right_words, left_words))
        for source_word in source_words
    ]
    return float(np.mean(best_similarities))
