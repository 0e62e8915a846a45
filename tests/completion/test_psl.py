import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from graphweld.completion.models import grounding, psl
from graphweld.completion.models.grounding import Atom, Grounder, WeightedRule
from graphweld.completion.models.triple_index import Triples
from graphweld.errors import ResourceLimitError

TRANSITIVITY = WeightedRule("p is transitive", 3.0, (Atom(0, "?a", "?b"), Atom(0, "?b", "?c")), Atom(0, "?a", "?c"))


@given(st.integers(0, 10**6))
def test_admm_reaches_the_optimum_of_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    atom_count = rng.integers(1, 6)
    rule_count = rng.integers(1, 10)
    coefficients = rng.integers(-1, 2, (rule_count, atom_count)).astype(np.float32)
    constants = rng.uniform(-1, 1, rule_count)
    weights = rng.uniform(0.1, 5, rule_count)
    squared_mask = rng.random(rule_count) < 0.5
    program = psl.GroundProgram(sp.csr_array(coefficients), constants, np.arange(rule_count), squared_mask)

    # The variables are the truth values and then a slack for each hinge, which makes the problem smooth.
    def compute_slack_surplus(variables):
        return variables[atom_count:] - coefficients @ variables[:atom_count] - constants

    reference = minimize(
        lambda variables: weights @ variables[atom_count:] ** (1 + squared_mask),
        np.append(np.zeros(atom_count), constants.clip(0)),
        bounds=[(0, 1)] * atom_count + [(0, None)] * rule_count,
        constraints={"type": "ineq", "fun": compute_slack_surplus},
        method="SLSQP",
        options={"ftol": 1e-10, "maxiter": 500},
    )
    truth_values = psl.infer_truth_values(program, weights, tolerance=1e-7)
    assert truth_values.min() >= 0
    assert truth_values.max() <= 1
    assert weights @ program.compute_distances(truth_values) == pytest.approx(reference.fun, abs=2e-3)


def test_grounding_follows_lukasiewicz_logic():
    observed = Triples.from_arrays([0, 1], 0, [1, 2], [0.9, 0.7])
    (program,) = Grounder(observed, Triples.from_arrays([0], 0, [2])).ground_rules([TRANSITIVITY])
    assert program.compute_distances(np.array([0.1])) == pytest.approx([(0.9 + 0.7 - 1 - 0.1) ** 2])
    # 3 (0.6 - y)² + y² has its minimum at y = 0.45.
    negative_prior = psl.ground_evidence_rule(np.zeros(1), 1, negated=True)
    actual = psl.infer_truth_values(psl.concatenate_programs([program, negative_prior]), np.array([3.0, 1.0]))
    assert actual == pytest.approx([0.45], abs=1e-3)


def test_grounding_rejects_a_rule_with_too_many_groundings(monkeypatch):
    monkeypatch.setattr(grounding, "MAX_GROUNDINGS", 3)
    observed = Triples.from_arrays([0, 1, 2, 2], 0, [2, 2, 3, 4])
    with pytest.raises(ResourceLimitError, match="p is transitive has more than 3 groundings: 4"):
        Grounder(observed, Triples.from_arrays()).derive_heads(TRANSITIVITY)


def test_learning_gives_the_reliable_rule_more_weight():
    rng = np.random.default_rng(0)
    labels = (rng.random(300) < 0.3).astype(float)
    reliable_evidence = np.abs(labels - 0.2 * rng.random(300))
    random_evidence = rng.random(300)
    programs = [
        psl.ground_evidence_rule(evidence, rule_index, negated=negated)
        for rule_index, evidence in enumerate((reliable_evidence, random_evidence))
        for negated in (False, True)
    ]
    reliable_weight, random_weight = psl.learn_weights(psl.concatenate_programs(programs), labels, np.ones(2))
    assert reliable_weight > 4 * random_weight
