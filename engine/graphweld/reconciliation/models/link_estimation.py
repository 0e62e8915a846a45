"""From a column's compared candidates to probabilities, by EM over the context's weights and the column's priors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from graphweld.alignment.models.calibration import Calibration
from graphweld.linkage.models.assignment import MIN_SEED_LOG_ODDS, SEED_LOG_ODDS_BONUS
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.reconciliation.models import column_priors
from graphweld.reconciliation.models.column_priors import ClassIndex
from graphweld.reconciliation.models.context_comparison import ColumnAgreement
from graphweld.reconciliation.models.context_weights import ContextWeights
from graphweld.reconciliation.models.record_lookup import RecordCandidates, compute_choice_log_odds
from graphweld.statements import MAX_INFERRED_CONFIDENCE


@dataclass(frozen=True, kw_only=True)
class EstimationHyperparameters:
    round_count: int = 8
    # The most similar names of each cell. Those that are not its link give the u-probabilities of the context.
    competitor_count: int = 3
    # If a value contradicts a link, the name counts for no more than this, since it may be that of an absent homonym.
    max_contradicted_name_log_odds: float = 2.5
    # The name log-odds of an entity that a person accepted for the same cell in another row: those of an equal name.
    accepted_name_log_odds: float = 4.5


class LinkAttribution(NamedTuple):
    """The parts of `log_odds`, and what was compared. Each array has the shape (size,)."""

    log_odds: np.ndarray
    name_log_odds: np.ndarray
    context_log_odds: list[np.ndarray]  # for each context column
    homonym_log_odds: np.ndarray  # what a contradicting value takes from the name
    class_log_odds: np.ndarray
    variant_log_odds: np.ndarray  # whether a different cell refers to the entity
    decision_log_odds: np.ndarray  # from the decisions on the same cell
    prior_log_odds: np.ndarray
    competition_log_odds: np.ndarray
    name_rows: np.ndarray  # see `RecordCandidates`
    agreements: list[ColumnAgreement]

    @property
    def size(self) -> int:
        return len(self.log_odds)

    def take(self, indices: np.ndarray) -> "LinkAttribution":
        arrays = {name: array[indices] for name, array in self._asdict().items() if isinstance(array, np.ndarray)}
        return self._replace(
            context_log_odds=[log_odds[indices] for log_odds in self.context_log_odds],
            agreements=[agreement.take(indices) for agreement in self.agreements],
            **arrays,
        )


class ScoredRecords(NamedTuple):
    pairs: Pairs  # of a record and a term; sorted, and weighted by their probability
    attribution: LinkAttribution


class RecordComparison(NamedTuple):
    """The pairs of a record and a term, with their features."""

    pairs: Pairs  # sorted
    cell_candidates: RecordCandidates
    cell_indices: np.ndarray  # of each pair in `cell_candidates`
    agreements: list[ColumnAgreement]


class _Priors(NamedTuple):
    """The log-odds of `column_priors`, for each pair of a cell and a term."""

    agreement_log_odds: np.ndarray
    class_log_odds: np.ndarray
    variant_log_odds: np.ndarray


class LinkEstimator:
    """`record_cells` holds the cell of each record."""

    def __init__(
        self,
        comparison: RecordComparison,
        record_cells: np.ndarray,
        classes: ClassIndex,
        hyperparameters: EstimationHyperparameters,
    ) -> None:
        self._pairs, self._candidates, self._cell_indices, self._agreements = comparison
        self._record_cells = record_cells
        self._classes = classes
        self._config = hyperparameters
        record_ids = self._pairs.left
        self._name_log_odds = self._candidates.name_log_odds[self._cell_indices]
        competitors = sparse.top_k_per_group(record_ids, self._name_log_odds, hyperparameters.competitor_count)
        self._context = ContextWeights(
            self._agreements,
            self._pairs._replace(weight=expit(compute_choice_log_odds(record_ids, self._name_log_odds))),
            competitor_mask=np.bincount(competitors.indices, minlength=len(record_ids)) > 0,
        )

    def estimate_links(self, decisions: Pairs) -> ScoredRecords:
        """`decisions` are among the compared pairs, and may repeat. Their weight is 1 if accepted, else 0."""
        pairs = self._pairs
        decided_indices = np.searchsorted(pairs.keys, decisions.keys)
        votes = np.bincount(decided_indices, 2 * decisions.weight - 1, pairs.size)
        labels = np.where(votes == 0, np.nan, votes > 0)
        alias_mask = np.isin(self._cell_indices, self._cell_indices[labels == 1])
        alias_log_odds = (self._config.accepted_name_log_odds - self._name_log_odds).clip(0) * alias_mask

        priors = _Priors(*np.zeros((3, self._candidates.size)))
        attribution = self._attribute_log_odds(priors, labels, alias_log_odds)
        for _ in range(self._config.round_count):
            probabilities = expit(attribution.log_odds)
            self._context.fit(probabilities)
            priors = self._estimate_priors(probabilities, priors)
            attribution = self._attribute_log_odds(priors, labels, alias_log_odds)
        if decisions.size:
            attribution = _calibrate_to_labels(attribution, pairs.left, labels)
        probabilities = expit(attribution.log_odds)
        probabilities /= np.bincount(pairs.left, probabilities).clip(1)[pairs.left]  # calibration may exceed 1
        return ScoredRecords(pairs._replace(weight=probabilities.clip(max=MAX_INFERRED_CONFIDENCE)), attribution)

    def _attribute_log_odds(self, priors: _Priors, labels: np.ndarray, alias_log_odds: np.ndarray) -> LinkAttribution:
        """Do one E-step."""
        prior_log_odds, class_log_odds, variant_log_odds = (log_odds[self._cell_indices] for log_odds in priors)
        context_log_odds = self._context.compute_weights()
        support_log_odds = self._name_log_odds + prior_log_odds + variant_log_odds.clip(0)
        excess_log_odds = (support_log_odds - self._config.max_contradicted_name_log_odds).clip(0)
        homonym_log_odds = -excess_log_odds * self._context.find_contradictions(context_log_odds)
        model_log_odds = self._name_log_odds + context_log_odds.sum(axis=0) + homonym_log_odds
        model_log_odds += prior_log_odds + class_log_odds + variant_log_odds
        pair_log_odds = _apply_labels(model_log_odds + alias_log_odds, labels)
        log_odds = compute_choice_log_odds(self._pairs.left, pair_log_odds)
        return LinkAttribution(
            log_odds=log_odds,
            name_log_odds=self._name_log_odds,
            context_log_odds=list(context_log_odds),
            homonym_log_odds=homonym_log_odds,
            class_log_odds=class_log_odds,
            variant_log_odds=variant_log_odds,
            decision_log_odds=pair_log_odds - model_log_odds,
            prior_log_odds=prior_log_odds,
            competition_log_odds=log_odds - pair_log_odds,
            name_rows=self._candidates.name_rows[self._cell_indices],
            agreements=self._agreements,
        )

    def _estimate_priors(self, probabilities: np.ndarray, previous: _Priors) -> _Priors:
        """Each cell counts once, however many records it has."""
        record_counts = np.bincount(self._record_cells)
        pairs = self._candidates.pairs
        pairs = pairs._replace(
            weight=np.bincount(self._cell_indices, probabilities, pairs.size) / record_counts[pairs.left]
        )
        agreements = self._candidates.name_agreements
        return _Priors(
            column_priors.compute_agreement_log_odds(pairs, agreements, len(record_counts)),
            column_priors.compute_class_log_odds(pairs, self._classes),
            column_priors.compute_variant_log_odds(
                pairs, previous.variant_log_odds, agreements, self._classes.entity_count
            ),
        )


def _apply_labels(log_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A decision on one row is to the equal rows what a seed is to the aligner. An undecided pair's label is NaN."""
    accepted_log_odds = log_odds.clip(MIN_SEED_LOG_ODDS) + SEED_LOG_ODDS_BONUS
    rejected_log_odds = log_odds.clip(max=-MIN_SEED_LOG_ODDS) - SEED_LOG_ODDS_BONUS
    return np.select([labels == 1, labels == 0], [accepted_log_odds, rejected_log_odds], log_odds)


def _calibrate_to_labels(attribution: LinkAttribution, record_ids: np.ndarray, labels: np.ndarray) -> LinkAttribution:
    """Apply the aligner's correction by review decisions to the records without a decision."""
    model_log_odds = attribution.log_odds - attribution.competition_log_odds - attribution.decision_log_odds
    log_odds = compute_choice_log_odds(record_ids, model_log_odds)
    constant_feature = np.zeros((len(log_odds), 1))
    calibration = Calibration().with_answers(log_odds, constant_feature, labels)
    correction = calibration.map_log_odds(log_odds, constant_feature) - log_odds
    correction[np.isin(record_ids, record_ids[attribution.decision_log_odds != 0])] = 0
    return attribution._replace(
        log_odds=attribution.log_odds + correction, prior_log_odds=attribution.prior_log_odds + correction
    )
