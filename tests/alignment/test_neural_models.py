"""The components of the neural aligners on small arrays, and resumed training."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

from graphweld.alignment.models.inputs import GraphArrays
from graphweld.alignment.models.neural.drg_esgcn import DualGraphNetwork
from graphweld.alignment.models.neural.dual_graph import PrimalGraph
from graphweld.alignment.models.neural.graph_encoder import DualGraphEncoder
from graphweld.alignment.models.neural.hyperparameters import DualGraphHyperparameters
from graphweld.alignment.models.neural.ntn import TensorNetwork
from graphweld.alignment.models.neural.sparse_operator import SparseOperator
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.contract import ignore_event
from graphweld.store.model_store import ModelStore, TrainingCheckpoint

ENTITY_COUNT = 300
SEED_COUNT = 120
SEEDS = Pairs.from_arrays(range(SEED_COUNT), range(SEED_COUNT))
TEST_IDS = np.arange(SEED_COUNT, ENTITY_COUNT)
MODEL_FACTORIES = {
    "drg-esgcn": lambda device: DualGraphNetwork(*generate_graph_pair(), None, (), device, 0),
    "ntn": lambda device: TensorNetwork(*generate_graph_pair(), (), device, 0),
}


class Predictions(NamedTuple):
    cosines: np.ndarray  # between the left and the right test entities
    rescoring: np.ndarray  # of one correct and one incorrect pair for each test entity


def build_graph(edges, entity_count, values=()):
    edges = np.array(edges, np.int32).reshape(-1, 3)
    no_ids = np.zeros(0, np.int32)
    return GraphArrays(
        np.ones(entity_count, bool),
        edges,
        sparse.build_matrix(no_ids, no_ids, 1, (entity_count, 0)),
        np.array(values, np.int32).reshape(-1, 4),
        np.arange(edges[:, 1].max(initial=0) + 1),
        no_ids,
        no_ids,
        np.zeros(0, bool),
        np.zeros(0, bool),
    )


def generate_graph_pair():
    """Return two graphs that each have 90% of the same random edges. Entities with equal ids correspond."""
    rng = np.random.default_rng(0)
    edges = np.column_stack([rng.integers(bound, size=4 * ENTITY_COUNT) for bound in (ENTITY_COUNT, 6, ENTITY_COUNT)])
    return [build_graph(edges[rng.random(len(edges)) < 0.9], ENTITY_COUNT) for _ in range(2)]


def fit_model(model, store_directory=None, report_event=ignore_event):
    model.fit(SEEDS, lambda stage: TrainingCheckpoint(ModelStore(store_directory), stage, ""), report_event)
    return model


def predict_test_entities(model):
    left_vectors, right_vectors = model.compute_embeddings(SEEDS)
    pairs = Pairs.from_arrays(np.repeat(TEST_IDS, 2), np.column_stack([TEST_IDS, np.roll(TEST_IDS, 1)]).ravel())
    return Predictions(left_vectors[TEST_IDS] @ right_vectors[TEST_IDS].T, model.rescore_pairs(pairs))


def compute_hits_at_1(cosines):
    return (cosines.argmax(axis=1) == np.arange(len(cosines))).mean()


def test_dual_graph_has_the_weights_of_the_paper():
    """In the paper's example three people have a career, and two of them serve as president. It rounds 2/3 to 0.6."""
    left = build_graph([(0, 0, 3), (1, 0, 4), (2, 0, 3), (0, 1, 5), (2, 1, 5)], 6)
    right = build_graph([(0, 0, 1)], 2)
    actual = PrimalGraph.from_graphs(left, right).build_dual_graph().toarray()
    assert np.allclose(actual, [[2, 2 / 3, 0], [2 / 3, 2, 0], [0, 0, 2]])


@pytest.mark.parametrize(
    ("values", "keeps_all_edges"),  # a value is (entity, field, value), and field 0 holds names
    [
        pytest.param([(0, 0, 0), (1, 0, 0), (0, 1, 5), (0, 2, 6), (1, 1, 5)], False, id="subset of values"),
        pytest.param([(0, 0, 0), (1, 0, 0), (0, 1, 5), (1, 1, 7)], True, id="different values"),
        pytest.param([(0, 0, 0), (1, 0, 1), (0, 1, 5), (1, 1, 5)], True, id="different names"),
        pytest.param([(0, 0, 0), (1, 0, 0)], False, id="no values, same relations"),
        pytest.param([(1, 0, 0), (2, 0, 0)], True, id="no values, different relations"),
    ],
)
def test_screening_removes_only_edges_between_duplicates(values, keeps_all_edges):
    left = build_graph([(0, 0, 1), (1, 0, 2), (2, 1, 3)], 4, [(*value, 0) for value in values])
    right = build_graph([], 1)
    screened = PrimalGraph.from_graphs(left, right).screen_neighbours(left, right)
    assert (len(screened.edges) == 3) == keeps_all_edges


def test_sparse_product_has_the_gradients_of_the_dense_product():
    rng = np.random.default_rng(0)
    matrix = sparse.build_incidence_matrix(rng.integers(7, size=20), rng.integers(5, size=20), (7, 5))
    operator = SparseOperator(matrix, "cpu")
    values = torch.rand(operator.values.shape, requires_grad=True)
    dense = torch.rand((5, 3), requires_grad=True)

    def compute_gradients(product):
        return torch.autograd.grad(product.square().sum(), (values, dense))

    expected = compute_gradients(torch.zeros(7, 5).index_put((operator.rows, operator.columns), values) @ dense)
    actual = compute_gradients(operator.multiply_dense(dense, values))
    for actual_gradient, expected_gradient in zip(actual, expected, strict=True):
        assert torch.allclose(actual_gradient, expected_gradient)


def test_tensor_network_score_is_symmetric():
    model = fit_model(MODEL_FACTORIES["ntn"]("cpu"))
    pairs = Pairs.from_arrays([1, 1, 2], [3, 4, 5])
    expected = model.rescore_pairs(pairs)
    assert expected.any()

    left_projections = model._left_projections
    model._left_projections = model._right_projections
    model._right_projections = left_projections
    assert np.allclose(expected, model.rescore_pairs(pairs.swap_sides()), atol=1e-6)


@pytest.mark.parametrize("method", MODEL_FACTORIES)
def test_resumed_training_equals_uninterrupted_training(method, tmp_path):
    def raise_interrupt(event):
        raise KeyboardInterrupt

    create_model = MODEL_FACTORIES[method]
    uninterrupted_events = []
    expected = predict_test_entities(fit_model(create_model("cpu"), report_event=uninterrupted_events.append))
    assert compute_hits_at_1(expected.cosines) > 0.8

    with pytest.raises(KeyboardInterrupt):
        fit_model(create_model("cpu"), tmp_path, raise_interrupt)
    resumed_events = []
    actual = predict_test_entities(fit_model(create_model("cpu"), tmp_path, resumed_events.append))
    assert resumed_events == uninterrupted_events[1:]
    assert np.allclose(expected.cosines, actual.cosines, atol=1e-4)
    assert np.allclose(expected.rescoring, actual.rescoring, atol=1e-4)


def test_graph_above_max_subgraph_size_is_embedded_in_parts(monkeypatch):
    subgraph_sizes = []
    encode_entities = DualGraphEncoder.encode_entities

    def record_subgraph_size(encoder, subgraph, anchors):
        subgraph_sizes.append(len(subgraph.entity_ids))
        return encode_entities(encoder, subgraph, anchors)

    monkeypatch.setattr(DualGraphEncoder, "encode_entities", record_subgraph_size)
    hyperparameters = DualGraphHyperparameters(max_subgraph_size=450)
    model = fit_model(DualGraphNetwork(*generate_graph_pair(), None, (), "cpu", 0, hyperparameters))
    assert compute_hits_at_1(predict_test_entities(model).cosines) > 0.7
    assert max(subgraph_sizes) == 450
