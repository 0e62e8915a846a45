"""Rankers, which turn the features of a query's candidates into log-odds. Each is fitted to held-out triples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np
from scipy.special import logsumexp

from graphweld.completion.models import psl
from graphweld.completion.models.boosted_classifier import EARLY_STOPPING_FRACTION, BoostedClassifier
from graphweld.completion.models.candidate_features import EMPTY_SLOT_SCORE, CandidateTable
from graphweld.completion.models.feature_columns import Feature
from graphweld.completion.models.grounding import Grounder, create_functionality_constraint
from graphweld.completion.models.listwise_ranker import ListwiseNetwork
from graphweld.completion.models.triple_index import TripleIndex
from graphweld.ml.contract import ModelState
from graphweld.ml.logistic import fit_logistic_regression

# The keys of the stored states, beside those of BoostedClassifier and ListwiseNetwork
_BLEND_WEIGHTS_KEY = "blend"
_CALIBRATION_KEY = "line"
_RULE_WEIGHTS_KEY = "weights"

MAX_LOG_SCORE = 50  # in absolute value
_RULE_CONFIDENCES = Feature.BEST_RULE_CONFIDENCE, Feature.SECOND_RULE_CONFIDENCE, Feature.THIRD_RULE_CONFIDENCE


@dataclass(frozen=True)
class RankerHyperparameters:
    hard_negative_rank: int = 12  # a false candidate that any one score ranks this high is always a training example
    easy_negative_fraction: float = 0.25  # the rest are sampled and reweighted, which saves most of the training time
    blend_prior_precision: float = 20  # around the plain mean, because only the early-stopping queries fit the blend
    calibration_rounds: int = 3  # the optimum can be far from the identity, so each round moves the prior to its result
    min_calibration_slope: float = 1e-3  # calibration must preserve the ranking
    psl_candidate_count: int = 15  # per query; the time of the joint inference grows with its square


class Ranker(ABC):
    """A ranker for the candidates of queries on `graph`."""

    max_training_queries: ClassVar[int]

    def __init__(self, graph: TripleIndex, seed: int, hyperparameters: RankerHyperparameters) -> None:
        self.hyperparameters = hyperparameters
        self._graph = graph
        self._seed = seed

    @abstractmethod
    def fit(self, table: CandidateTable, labels: np.ndarray) -> Self:
        """Learn from the Boolean `labels`, of shape (query_count, slot_count)."""

    @abstractmethod
    def predict_log_odds(self, table: CandidateTable) -> np.ndarray:
        """Return an array of shape (query_count, slot_count), whose value in an empty slot is arbitrary."""

    @abstractmethod
    def get_state(self) -> ModelState:
        """Return all that `fit` has learned. The keys are a file format."""

    @abstractmethod
    def from_state(self, state: ModelState) -> Self:
        """Take `state` in place of `fit`."""


RankerFactory: TypeAlias = Callable[[TripleIndex, int, RankerHyperparameters], Ranker]
ScoreFunction: TypeAlias = Callable[[CandidateTable], np.ndarray]  # gives a log score for each slot


def _get_early_stopping_mask(table: CandidateTable) -> np.ndarray:
    return np.arange(table.queries.size) % round(1 / EARLY_STOPPING_FRACTION) == 1


class TreeRanker(Ranker):
    """Pointwise ranking by a `BoostedClassifier`."""

    max_training_queries = 20_000

    def fit(self, table: CandidateTable, labels: np.ndarray) -> Self:
        """Learn from the true candidates, the hard negatives and a sample of the easy negatives."""
        hard_rank = self.hyperparameters.hard_negative_rank
        easy_fraction = self.hyperparameters.easy_negative_fraction
        hard_mask = labels | (table.get_feature(Feature.BASE_RANK) < hard_rank)
        for feature in (Feature.PRA_SCORE, Feature.SQUARED_PEER_PROPORTIONS):
            values = table.get_feature(feature)
            hard_mask |= values > np.sort(values, axis=1)[:, [-hard_rank]]
        sampled_mask = np.random.default_rng(self._seed).random(labels.shape) < easy_fraction
        example_mask = table.candidate_mask & (hard_mask | sampled_mask)
        sample_weights = np.where(hard_mask, 1, 1 / easy_fraction)[example_mask]
        early_stopping_mask = _get_early_stopping_mask(table)[np.nonzero(example_mask)[0]]
        self._classifier = BoostedClassifier(self._seed).fit(
            table.features[example_mask], labels[example_mask], sample_weights, early_stopping_mask
        )
        return self

    def predict_log_odds(self, table: CandidateTable) -> np.ndarray:
        candidate_mask = table.candidate_mask
        log_odds = np.zeros(candidate_mask.shape)
        log_odds[candidate_mask] = self._classifier.predict_log_odds(table.features[candidate_mask])
        return log_odds

    def get_state(self) -> ModelState:
        return self._classifier.get_state()

    def from_state(self, state: ModelState) -> Self:
        self._classifier = BoostedClassifier(self._seed).from_state(state)
        return self


class FusionRanker(Ranker):
    """A linear blend of the pointwise `TreeRanker` and the `ListwiseNetwork`, whose errors differ."""

    max_training_queries = TreeRanker.max_training_queries

    def __init__(self, graph: TripleIndex, seed: int, hyperparameters: RankerHyperparameters) -> None:
        super().__init__(graph, seed, hyperparameters)
        self._trees = TreeRanker(graph, seed, hyperparameters)
        self._network = ListwiseNetwork(graph.directed_relation_count, seed)

    def fit(self, table: CandidateTable, labels: np.ndarray) -> Self:
        self._trees.fit(table, labels)
        early_stopping_mask = _get_early_stopping_mask(table)
        training_mask = ~early_stopping_mask
        if labels[training_mask].any():  # a query without a true candidate adds nothing to the listwise loss
            training_mask &= labels.any(1)
        self._network.fit(table, labels, np.flatnonzero(training_mask))

        blend_table = table.take(early_stopping_mask)
        blend_labels = labels[early_stopping_mask][blend_table.candidate_mask]
        self._blend_weights = fit_logistic_regression(
            self._compute_blend_features(blend_table),
            blend_labels,
            np.ones(len(blend_labels)),
            np.array([0.5, 0.5, 0]),
            self.hyperparameters.blend_prior_precision,
        )
        return self

    def predict_log_odds(self, table: CandidateTable) -> np.ndarray:
        log_odds = np.zeros(table.candidate_ids.shape)
        log_odds[table.candidate_mask] = self._compute_blend_features(table) @ self._blend_weights
        return log_odds

    def get_state(self) -> ModelState:
        return self._trees.get_state() | self._network.get_state() | {_BLEND_WEIGHTS_KEY: self._blend_weights}

    def from_state(self, state: ModelState) -> Self:
        self._trees.from_state(state)
        self._network.from_state(state)
        self._blend_weights = state[_BLEND_WEIGHTS_KEY]
        return self

    def _compute_blend_features(self, table: CandidateTable) -> np.ndarray:
        """Return a row for each candidate: the trees' log-odds, the network's score shifted to their level, and 1."""
        candidate_mask = table.candidate_mask
        tree_scores = np.where(candidate_mask, self._trees.predict_log_odds(table), EMPTY_SLOT_SCORE)
        network_scores = self._network.score(table)
        network_scores += logsumexp(tree_scores, 1, keepdims=True) - logsumexp(network_scores, 1, keepdims=True)
        intercept = np.ones(candidate_mask.sum())
        return np.stack([tree_scores[candidate_mask], network_scores[candidate_mask], intercept], axis=1)


def compute_embedding_scores(table: CandidateTable) -> np.ndarray:
    """Return the embedding's log probability of each candidate."""
    return table.get_feature(Feature.BASE_LOG_PROBABILITY).clip(-MAX_LOG_SCORE)


def compute_rule_scores(table: CandidateTable) -> np.ndarray:
    """Return the log confidence of the best rule. The second rule, and then the answer's frequency, break ties."""
    best = table.get_feature(Feature.BEST_RULE_CONFIDENCE)
    second = table.get_feature(Feature.SECOND_RULE_CONFIDENCE)
    log_frequencies = np.log1p(table.get_feature(Feature.CANDIDATE_FREQUENCY))
    return np.log(best + second / 50 + log_frequencies / 1e5 + 1e-6)


def compute_pra_scores(table: CandidateTable) -> np.ndarray:
    """Return the log-softmax of the PRA scores. The answer's frequency breaks ties."""
    unlisted_mass = 100  # stands for the entities that are not candidates, each with the score 0
    scores = table.get_feature(Feature.PRA_SCORE) + np.log1p(table.get_feature(Feature.CANDIDATE_FREQUENCY)) / 1e3
    scores = np.where(table.candidate_mask, scores, -MAX_LOG_SCORE).clip(-MAX_LOG_SCORE, MAX_LOG_SCORE)
    return scores - np.log(np.exp(scores).sum(1, keepdims=True) + unlisted_mass)


class CalibratedRanker(Ranker):
    """Converts one log score to log-odds by Platt scaling."""

    max_training_queries = 2000  # it has few parameters

    @abstractmethod
    def _compute_scores(self, table: CandidateTable) -> np.ndarray:
        """Return the uncalibrated log score of each slot."""

    def fit(self, table: CandidateTable, labels: np.ndarray) -> Self:
        scores = self._compute_scores(table)[table.candidate_mask]
        candidate_labels = labels[table.candidate_mask]
        ones = np.ones(len(scores))
        features = np.stack([scores, ones], axis=1)
        weights = np.array([1.0, 0.0])
        for _ in range(self.hyperparameters.calibration_rounds):
            weights = fit_logistic_regression(features, candidate_labels, ones, weights, 1.0)
        slope, intercept = weights
        self._calibration = np.array([max(slope, self.hyperparameters.min_calibration_slope), intercept])
        return self

    def predict_log_odds(self, table: CandidateTable) -> np.ndarray:
        slope, intercept = self._calibration
        return slope * self._compute_scores(table) + intercept

    def get_state(self) -> ModelState:
        return {_CALIBRATION_KEY: self._calibration}

    def from_state(self, state: ModelState) -> Self:
        self._calibration = state[_CALIBRATION_KEY]
        return self


class SingleScoreRanker(CalibratedRanker):
    """Ranks by `score_function` alone."""

    def __init__(
        self, graph: TripleIndex, seed: int, hyperparameters: RankerHyperparameters, score_function: ScoreFunction
    ) -> None:
        super().__init__(graph, seed, hyperparameters)
        self._score_function = score_function

    def _compute_scores(self, table: CandidateTable) -> np.ndarray:
        return self._score_function(table)


class PslRanker(CalibratedRanker):
    """Combines evidence by probabilistic soft logic, as ELPKG does.

    The sources of evidence are `score_functions` and the three best rules. Each has two PSL rules: evidence implies the
    triple, and its absence implies the negation. One last rule makes the answers of a functional relation exclusive.
    """

    def __init__(
        self,
        graph: TripleIndex,
        seed: int,
        hyperparameters: RankerHyperparameters,
        score_functions: Sequence[ScoreFunction] = (),
    ) -> None:
        super().__init__(graph, seed, hyperparameters)
        self._score_functions = score_functions

    def fit(self, table: CandidateTable, labels: np.ndarray) -> Self:
        evidence = self._compute_evidence(table)
        program, target_cells = self._build_program(table, evidence)
        initial_weights = np.ones(2 * len(evidence) + 1)
        self._rule_weights = psl.learn_weights(program, labels[target_cells].astype(float), initial_weights)
        return super().fit(table, labels)

    def get_state(self) -> ModelState:
        return {_RULE_WEIGHTS_KEY: self._rule_weights} | super().get_state()

    def from_state(self, state: ModelState) -> Self:
        self._rule_weights = state[_RULE_WEIGHTS_KEY]
        return super().from_state(state)

    def _compute_scores(self, table: CandidateTable) -> np.ndarray:
        evidence = self._compute_evidence(table)
        program, target_cells = self._build_program(table, evidence)
        truth_values = np.zeros(table.candidate_ids.shape)
        truth_values[target_cells] = psl.infer_truth_values(program, self._rule_weights)
        truth_values += 1e-3 * evidence.mean(0) + 1e-9  # orders the candidates that are not targets
        return np.log(truth_values)

    def _compute_evidence(self, table: CandidateTable) -> np.ndarray:
        """Return truth values of shape (source_count, query_count, slot_count)."""
        probabilities = [np.exp(score_function(table)) for score_function in self._score_functions]
        return np.stack([*probabilities, *map(table.get_feature, _RULE_CONFIDENCES)]) * table.candidate_mask

    def _build_program(
        self, table: CandidateTable, evidence: np.ndarray
    ) -> tuple[psl.GroundProgram, tuple[np.ndarray, np.ndarray]]:
        """Return the program over each query's best candidates, and the (row, slot) in `table` of each target atom."""
        best_slots = np.argsort(-evidence.sum(0), axis=1, kind="stable")[:, : self.hyperparameters.psl_candidate_count]
        rows = np.repeat(np.arange(len(best_slots)), best_slots.shape[1])
        slots = best_slots.ravel()
        filled_mask = table.candidate_ids[rows, slots] >= 0
        target_cells = rows[filled_mask], slots[filled_mask]

        programs: list[psl.GroundProgram] = []
        for negated in (False, True):
            for source_evidence in evidence:
                programs.append(psl.ground_evidence_rule(source_evidence[target_cells], len(programs), negated=negated))
        constraint_index = len(programs)
        for program in self._ground_functionality_constraints(table, target_cells):
            programs.append(program._replace(rule_indices=np.full_like(program.rule_indices, constraint_index)))
        return psl.concatenate_programs(programs), target_cells

    def _ground_functionality_constraints(
        self, table: CandidateTable, target_cells: tuple[np.ndarray, np.ndarray]
    ) -> list[psl.GroundProgram]:
        queries = table.queries
        targets = table.to_triples().take(np.ravel_multi_index(target_cells, table.candidate_ids.shape))
        query_indices, answer_ids = self._graph.find_tails(queries)
        observed = queries.take(query_indices)._replace(tail=answer_ids)
        relations = np.unique(queries.relation[self._graph.functional_mask[queries.relation]]).tolist()
        constraints = [create_functionality_constraint(relation, text="", weight=1) for relation in relations]
        return Grounder(observed.orient_forward(), targets.orient_forward()).ground_rules(constraints)
