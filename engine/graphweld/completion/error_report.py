"""Reports the known facts that violate a stated rule or are probably wrong."""

from collections import defaultdict

import numpy as np

from graphweld.completion.explanation import UNLIKELY_REASON
from graphweld.completion.models import inference
from graphweld.completion.models.error_detection import ErrorDetector, compute_prior_probabilities
from graphweld.completion.prediction import PredictionContext
from graphweld.evidence import Evidence, Reason
from graphweld.statements import Statement, Status, round_confidence

MAX_REASONS_PER_FACT = 4


def report_suspect_facts(context: PredictionContext) -> list[Statement]:
    """Return the facts that violate a constraint or fall below the threshold, the least probable first."""
    graph = context.graph
    triples = graph.triples
    scope = context.resolve_scope()
    relation_mask = scope.relation_mask[triples.relation]
    reportable_mask = scope.match_entity(triples) & context.vocabulary.match_iri_ends(triples)
    if context.options.relations:  # otherwise the violations of rdf:type are reported too, although it is not scored
        reportable_mask &= relation_mask

    probabilities = compute_prior_probabilities(triples).astype(float)
    reasons_by_index: dict[int, list[Reason]] = defaultdict(list)
    if context.model:
        scored = ErrorDetector(context.model).score_known_triples(triples.take(reportable_mask & relation_mask))
        keys = graph.compute_keys(triples)
        key_order = np.argsort(keys)
        scored_indices = key_order[np.searchsorted(keys[key_order], graph.compute_keys(scored))]
        probabilities[scored_indices] = scored.confidence
        for index in scored_indices[scored.confidence < context.options.threshold].tolist():
            reasons_by_index[index].append(UNLIKELY_REASON)

    iri_triples = context.vocabulary.decode_triples(triples)
    posteriors = probabilities.copy()
    for rule_index, indices in inference.find_violations(graph, context.rules):
        posteriors[indices] = np.minimum(posteriors[indices], _condition_on_one_error(probabilities[indices]))
        for index in indices:
            conflicting = [iri_triples[member_index] for member_index in indices if member_index != index]
            reasons_by_index[index].append(context.formatter.describe_conflict(rule_index, conflicting))

    return [
        Statement(
            *iri_triples[index],
            round_confidence(posteriors[index]),
            Evidence.from_reasons(reasons_by_index[index][:MAX_REASONS_PER_FACT]),
            Status.CANDIDATE,
        )
        for index in sorted(reasons_by_index, key=lambda index: (posteriors[index], index))
        if reportable_mask[index]
    ]


def _condition_on_one_error(probabilities: np.ndarray) -> np.ndarray:
    """Return the probabilities of independent facts, given that exactly one of them is false.

    >>> _condition_on_one_error(np.array([0.9, 0.5])).round(2).tolist()
    [0.9, 0.1]
    """
    error_odds = (1 - probabilities) / probabilities.clip(1e-6)
    return 1 - error_odds / error_odds.sum()
