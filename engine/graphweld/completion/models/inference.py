"""Applies stated rules, the ontology's and the user's, to predicted and known triples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphweld.completion.models import psl
from graphweld.completion.models.grounding import Grounder, WeightedRule
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse

FORWARD_CHAINING_STEPS = 3
MIN_TARGET_PROBABILITY = 0.02  # a less probable prediction is left out of the inference
MIN_ADJUSTMENT = 0.005  # a smaller change of a probability is discarded
PREDICTION_WEIGHT = 1.0  # of the rules that tie a triple to the model's probability


class AdjustedProbabilities(NamedTuple):
    probabilities: np.ndarray
    rule_indices: np.ndarray  # of the rule that changed each probability most, or -1


class ConstraintViolation(NamedTuple):
    rule_index: int
    triple_indices: list[int]  # of known triples that cannot all be true


def derive_triples(graph: TripleIndex, rules: Sequence[WeightedRule]) -> Triples:
    """Return the new triples that forward chaining reaches, with the confidence 0, for `apply_rules` to raise."""
    derived = Triples.from_arrays()
    for _ in range(FORWARD_CHAINING_STEPS):
        grounder = Grounder(graph.triples, derived)
        heads = Triples.from_arrays().concatenate(*(grounder.derive_heads(rule) for rule in rules if rule.head))
        heads = heads.take((heads.confidence > 0) & ~graph.contains(heads))
        _, first_indices = np.unique(graph.compute_keys(heads), return_index=True)
        derived = heads.take(first_indices)
    return derived._replace(confidence=np.zeros_like(derived.confidence))


def apply_rules(
    graph: TripleIndex, rules: Sequence[WeightedRule], predictions: Triples, derived: Triples
) -> AdjustedProbabilities:
    """Adjust the confidences of `predictions`, which are new and oriented forward, jointly by PSL inference.

    A prediction that is among the `derived` triples takes part however improbable it is.
    """
    keys = graph.compute_keys(predictions)
    probabilities = predictions.confidence.astype(float)
    rule_indices = np.full(predictions.size, -1)
    relevant_mask = (probabilities >= MIN_TARGET_PROBABILITY) | np.isin(keys, graph.compute_keys(derived))
    rows = np.flatnonzero(relevant_mask & (predictions.head >= 0) & (predictions.tail >= 0))
    if not rules or not len(rows):
        return AdjustedProbabilities(probabilities, rule_indices)

    _, first_indices, target_indices = np.unique(keys[rows], return_index=True, return_inverse=True)
    targets = predictions.take(rows[first_indices])
    rule_program = psl.concatenate_programs(Grounder(graph.triples, targets).ground_rules(rules))
    evidence_programs = [
        psl.ground_evidence_rule(targets.confidence, len(rules), negated=negated) for negated in (False, True)
    ]
    weights = np.array([*(rule.weight for rule in rules), PREDICTION_WEIGHT])
    truth_values = psl.infer_truth_values(psl.concatenate_programs([rule_program, *evidence_programs]), weights)
    costliest_rules = _find_costliest_rules(rule_program, weights, targets.confidence)

    changed_mask = (np.abs(truth_values - targets.confidence) > MIN_ADJUSTMENT)[target_indices]
    probabilities[rows[changed_mask]] = truth_values[target_indices[changed_mask]]
    rule_indices[rows[changed_mask]] = costliest_rules[target_indices[changed_mask]]
    return AdjustedProbabilities(probabilities, rule_indices)


def _find_costliest_rules(program: psl.GroundProgram, weights: np.ndarray, truth_values: np.ndarray) -> np.ndarray:
    """Return, for each target atom, the rule of the ground rule that costs most at `truth_values`, or -1."""
    costs = weights[program.rule_indices] * program.compute_distances(truth_values)
    entry_rows = sparse.get_row_indices(program.coefficients)
    entry_targets = program.coefficients.indices
    costliest_entries = sparse.argmax_per_group(entry_targets, costs[entry_rows])
    rule_indices = np.full(len(truth_values), -1)
    rule_indices[entry_targets[costliest_entries]] = program.rule_indices[entry_rows[costliest_entries]]
    return rule_indices


def find_violations(graph: TripleIndex, rules: Sequence[WeightedRule]) -> list[ConstraintViolation]:
    """Return each set of known triples that violates a rule without a head."""
    grounder = Grounder(graph.triples, Triples.from_arrays())
    violations = []
    for rule_index, rule in enumerate(rules):
        if rule.head:
            continue
        groundings = np.unique(np.sort(grounder.find_groundings(rule), axis=1), axis=0)
        violated_mask = graph.triples.confidence[groundings].sum(1) > len(rule.body) - 1
        violations += [ConstraintViolation(rule_index, indices) for indices in groundings[violated_mask].tolist()]
    return violations
