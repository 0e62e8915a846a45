"""The ontology matchers, for tests/ml/test_contract.py."""

import graphweld
from graphweld.features.ontology import extract_ontology
from graphweld.ontology_matching.label_features import extract_labels
from graphweld.ontology_matching.models.etr import EtrMatcher
from graphweld.ontology_matching.models.evidence_matcher import EvidenceMatcher
from graphweld.ontology_matching.models.problem import MatchingProblem
from tests.ml.model_case import ModelCase
from tests.support import LIBRARY, SHOP


def create_matching_problem():
    with graphweld.Engine() as engine:
        left, right = (extract_ontology(engine._database.store, engine.load(path).graph) for path in (LIBRARY, SHOP))
    return MatchingProblem((left.terms, right.terms), extract_labels(left, right))


MODEL_CASES = {
    "evidence_matcher": ModelCase(EvidenceMatcher, create_matching_problem),
    "etr_matcher": ModelCase(lambda: EtrMatcher("trees"), create_matching_problem),
}
