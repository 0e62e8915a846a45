"""The cases of the relation classifiers, for `tests/ml/test_contract.py`."""

import numpy as np

from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse
from graphweld.relation_prediction.models.boundary_classifier import (
    BoundaryClassifier,
    BoundaryClassifierHyperparameters,
)
from graphweld.relation_prediction.models.examples import SamplingHyperparameters, sample_examples
from graphweld.relation_prediction.models.problem import RelationProblem
from graphweld.relation_prediction.models.profile_classifier import ProfileClassifier, ProfileClassifierHyperparameters
from graphweld.relation_prediction.models.typed_graph import EntityPairs, LiteralFeatures, TypedGraph
from tests.ml.model_case import ModelCase

PAIR_COUNT = 80
QUERY_COUNT = 10


def create_relation_problem():
    """Each pair has relation 0 or 1, except the queries. Relation 2 or 3, from its head to a hub, determines which."""
    heads = np.arange(PAIR_COUNT)
    tails = heads + PAIR_COUNT
    hub = 2 * PAIR_COUNT
    entity_count = hub + 2  # with the unknown entity
    labels = heads % 2
    target_triples = Triples.from_arrays(heads, 2 * labels, tails).take(slice(QUERY_COUNT, None))
    triples = target_triples.concatenate(Triples.from_arrays(heads, 2 * (labels + 2), hub))
    no_types = sparse.build_incidence_matrix([], [], (entity_count, entity_count))
    graph = TypedGraph(TripleIndex(triples, entity_count, 4), no_types)

    no_values = sparse.build_incidence_matrix([], [], (entity_count, 0))
    literals = LiteralFeatures(no_values, no_values, np.zeros((entity_count, 0)), np.zeros(0, int), np.zeros(0, bool))
    relation_ids = np.array([0, 1])
    examples = sample_examples(graph, relation_ids, np.random.default_rng(0), SamplingHyperparameters())
    queries = EntityPairs.from_arrays(heads[:QUERY_COUNT], tails[:QUERY_COUNT])
    return RelationProblem(graph, literals, relation_ids, examples, queries, np.ones((QUERY_COUNT, 3), bool))


MODEL_CASES = {
    "relation_profile": ModelCase(
        lambda: ProfileClassifier(ProfileClassifierHyperparameters()), create_relation_problem
    ),
    "relation_boundary": ModelCase(
        lambda: BoundaryClassifier(BoundaryClassifierHyperparameters()), create_relation_problem
    ),
}
