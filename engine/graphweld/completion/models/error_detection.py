"""Estimates how probable it is that each known triple is true."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

from graphweld.completion.models.boosted_classifier import BoostedClassifier, sample_early_stopping_mask
from graphweld.completion.models.completer import Completer
from graphweld.completion.models.completer_state import Component
from graphweld.completion.models.feature_columns import Feature
from graphweld.completion.models.negative_sampling import corrupt_triples
from graphweld.completion.models.triple_index import Triples
from graphweld.ml.contract import ModelState

PRIOR_ERROR_RATE = 0.02  # the assumed proportion of a graph's triples that are wrong
SCORING_BATCH_SIZE = 10_000

# These would reveal that a triple is in the graph: the embedding was trained on it, and the degrees count it.
_LEAKING_FEATURES = {
    Feature.BASE_LOG_PROBABILITY,
    Feature.BASE_LOG_PROBABILITY_MARGIN,
    Feature.BASE_SCORE,
    Feature.BASE_RANK,
    Feature.MAX_NEIGHBOUR_BASE_SCORE,
    Feature.INVERSE_SCORE,
    Feature.INVERSE_SCORE_MARGIN,
    Feature.KNOWN_ANSWER_COSINE,
    Feature.KNOWN_ANSWER_COSINE_MARGIN,
    Feature.HEAD_COSINE,
    Feature.CANDIDATE_DEGREE,
    Feature.HEAD_DEGREE,
}
_USABLE_COLUMN_MASK = np.tile([feature not in _LEAKING_FEATURES for feature in Feature], 2)
_CLASSIFIER_BY_FOLD = Component.EVEN_FOLD_ERROR_CLASSIFIER, Component.ODD_FOLD_ERROR_CLASSIFIER


@dataclass(frozen=True)
class ErrorDetectionHyperparameters:
    """Both bound the time of the feature extraction in a large graph."""

    max_scored_triples: int = 5000
    max_training_triples: int = 5000


def compute_prior_probabilities(triples: Triples) -> np.ndarray:
    """Return the probability that each known triple is true, before any evidence."""
    return np.minimum(triples.confidence, 1 - PRIOR_ERROR_RATE)


class ErrorDetector:
    """Classifies the triples of a fitted `model` by two-fold cross-fitting, each one masked from the rules."""

    def __init__(self, model: Completer, hyperparameters: ErrorDetectionHyperparameters | None = None) -> None:
        self.hyperparameters = hyperparameters or ErrorDetectionHyperparameters()
        self._model = model

    def score_known_triples(self, triples: Triples) -> Triples:
        """Return the most suspicious of `triples`, with the probability that they are true as their confidence."""
        if triples.size > self.hyperparameters.max_scored_triples:
            triples = self._select_suspicious_triples(triples)
        features = self._extract_features(triples)
        fold_ids = _assign_folds(triples)
        log_odds = np.zeros(triples.size)
        for fold_id, component in enumerate(_CLASSIFIER_BY_FOLD):
            state = self._model.get_or_fit_component(component, partial(self._fit_classifier, fold_id))
            classifier = BoostedClassifier(self._model.seed).from_state(state)
            log_odds[fold_ids == fold_id] = classifier.predict_log_odds(features[fold_ids == fold_id])
        return triples._replace(confidence=expit(log_odds + logit(compute_prior_probabilities(triples))))

    def _select_suspicious_triples(self, triples: Triples) -> Triples:
        """Return the triples whose cheap score is lowest, relative to the mean of their relation.

        The embedding was trained on all of them, so it serves only for this selection.
        """
        graph = self._model.graph
        if embedding := self._model.extractor.embedding:
            batch_scores = []
            for batch_indices in np.array_split(np.arange(triples.size), 1 + triples.size // SCORING_BATCH_SIZE):
                heads, relations, tails, _ = triples.take(batch_indices)
                batch_scores.append(
                    embedding.score(heads, relations, tails) + embedding.score(tails, relations ^ 1, heads)
                )
            scores = np.concatenate(batch_scores)
        else:
            scores = np.log(graph.count_tails(triples) * graph.count_tails(triples.invert()))
        relation_means = np.bincount(triples.relation, scores) / np.bincount(triples.relation).clip(1)
        order = np.argsort(scores - relation_means[triples.relation], kind="stable")
        return triples.take(np.sort(order[: self.hyperparameters.max_scored_triples]))

    def _fit_classifier(self, fold_id: int) -> ModelState:
        """Fit the classifier for one fold on the other fold, so that a wrong triple is not its own positive example."""
        graph = self._model.graph
        rng = np.random.default_rng(self._model.seed)
        positives = graph.triples.take(rng.permutation(graph.triples.size)[: self.hyperparameters.max_training_triples])
        fold_ids = _assign_folds(positives)
        if len(np.unique(fold_ids)) > 1:
            positives = positives.take(fold_ids != fold_id)
        negatives = corrupt_triples(positives, graph, rng)
        negatives = negatives.take(~self._model.extractor.excluded.contains(negatives))
        examples = positives._replace(confidence=np.ones(positives.size)).concatenate(negatives)
        early_stopping_mask = sample_early_stopping_mask(examples.size, rng)
        classifier = BoostedClassifier(self._model.seed).fit(
            self._extract_features(examples), examples.confidence, np.ones(examples.size), early_stopping_mask
        )
        return classifier.get_state()

    def _extract_features(self, triples: Triples) -> np.ndarray:
        return self._model.extractor.extract_triple_features(triples)[:, _USABLE_COLUMN_MASK]


def _assign_folds(triples: Triples) -> np.ndarray:
    return (triples.head + triples.tail) % 2
