"""The base class of the relation classifiers, which calibrates, ranks and explains the scores of a subclass."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from graphweld.ml.contract import Model
from graphweld.relation_prediction.models.calibration import CalibrationHyperparameters, compute_posteriors
from graphweld.relation_prediction.models.examples import SamplingHyperparameters
from graphweld.relation_prediction.models.gspan import SubgraphPattern
from graphweld.relation_prediction.models.pair_features import ProfileFeature
from graphweld.relation_prediction.models.problem import RelationProblem, UncalibratedScores

NO_COMPETITOR = -1
MAX_ATTRIBUTED_PATTERNS = 10  # for one candidate; more than are reported, because some merge when they are formatted

WeightedPattern: TypeAlias = tuple[SubgraphPattern | ProfileFeature, float]


@dataclass(frozen=True)
class RelationClassifierHyperparameters:
    sampling: SamplingHyperparameters = field(default_factory=SamplingHyperparameters)
    calibration: CalibrationHyperparameters = field(default_factory=CalibrationHyperparameters)


class RelationCandidates(NamedTuple):
    """Pairs of a query and a class of the fitted `RelationProblem`."""

    query_indices: np.ndarray
    class_indices: np.ndarray

    @property
    def size(self) -> int:
        return len(self.query_indices)

    def take(self, index: np.ndarray | slice) -> "RelationCandidates":
        return RelationCandidates(self.query_indices[index], self.class_indices[index])


class RelationAttribution(NamedTuple):
    """For each candidate, the terms of its log-odds against its competitor, the most probable other class.

    If the query allows no other class, the competitor is NO_COMPETITOR and the terms are 0.
    """

    competitor_indices: np.ndarray
    patterns: list[list[WeightedPattern]]  # with uncalibrated weights, which `pattern_scale` converts to log-odds
    pattern_scale: float
    edge_log_odds: np.ndarray
    embedding_log_odds: np.ndarray
    prior_log_odds: np.ndarray
    prior_shift_log_odds: np.ndarray

    @property
    def size(self) -> int:
        return len(self.competitor_indices)


HyperparametersT = TypeVar("HyperparametersT", bound=RelationClassifierHyperparameters)


class RelationClassifier(
    Model[RelationProblem, None, RelationCandidates, RelationAttribution], Generic[HyperparametersT]
):
    """A transductive classifier of entity pairs: the queries determine the class priors, so `fit` receives them."""

    def __init__(self, hyperparameters: HyperparametersT, seed: int = 0, device: str = "cpu") -> None:
        self.hyperparameters = hyperparameters
        self.seed = seed
        self.device = device

    def fit(self, data: RelationProblem) -> Self:
        scores = self._fit_scores(data)
        self._allowed_mask = data.allowed_mask
        self._posteriors = compute_posteriors(data, scores, self.hyperparameters.calibration, self.device, self.seed)
        return self

    def generate_candidates(self, queries: None, top_k: int) -> RelationCandidates:
        """Return the `top_k` most probable allowed classes of each query pair."""
        probabilities = np.where(self._allowed_mask, self._posteriors.probabilities, -1)
        ranked_classes = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k]
        query_indices, ranks = np.nonzero(np.take_along_axis(self._allowed_mask, ranked_classes, 1))
        return RelationCandidates(query_indices, ranked_classes[query_indices, ranks])

    def score(self, candidates: RelationCandidates) -> np.ndarray:
        return self._posteriors.probabilities[candidates.query_indices, candidates.class_indices]

    def explain(self, candidates: RelationCandidates) -> RelationAttribution:
        posteriors = self._posteriors
        query_indices, class_indices = candidates
        competing_probabilities = np.where(self._allowed_mask, posteriors.probabilities, -1)[query_indices]
        competing_probabilities[np.arange(candidates.size), class_indices] = -1
        has_competitor = competing_probabilities.max(1) >= 0
        competitors = np.where(has_competitor, competing_probabilities.argmax(1), class_indices)

        patterns: list[list[WeightedPattern]] = [[] for _ in range(candidates.size)]
        contested_indices = np.flatnonzero(has_competitor)
        attributed_patterns = self._attribute_patterns(candidates.take(has_competitor), competitors[has_competitor])
        for candidate_index, weighted_patterns in zip(contested_indices, attributed_patterns, strict=True):
            patterns[candidate_index] = weighted_patterns

        def compute_margins(logits: np.ndarray) -> np.ndarray:
            logits = np.broadcast_to(logits, self._allowed_mask.shape)
            return logits[query_indices, class_indices] - logits[query_indices, competitors]

        return RelationAttribution(
            competitor_indices=np.where(has_competitor, competitors, NO_COMPETITOR),
            patterns=patterns,
            pattern_scale=posteriors.slope,
            edge_log_odds=compute_margins(posteriors.edge_logits),
            embedding_log_odds=compute_margins(posteriors.embedding_logits),
            prior_log_odds=compute_margins(posteriors.log_prior),
            prior_shift_log_odds=compute_margins(posteriors.log_prior_shift),
        )

    @property
    def has_embedding(self) -> bool:
        """Whether an embedding, which is trained on `device`, contributes to the probabilities."""
        return bool(self._posteriors.embedding_logits.any())

    def get_reached_limits(self) -> dict[str, int]:
        """Return the value of each field of `MiningLimits` that truncated a search during `fit`, by name."""
        return {}

    @abstractmethod
    def _fit_scores(self, problem: RelationProblem) -> UncalibratedScores:
        """Train on `problem.examples`, and score the held-out examples and the queries."""

    @abstractmethod
    def _attribute_patterns(
        self, candidates: RelationCandidates, competitor_indices: np.ndarray
    ) -> list[list[WeightedPattern]]:
        """Return each candidate's most influential patterns. A negative weight favours the competitor."""
