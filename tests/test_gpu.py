"""On a GPU, the torch models give the CPU's results, are deterministic, and share checkpoints with the CPU."""

from functools import partial

import numpy as np
import pytest
import torch

import graphweld
from graphweld.alignment.models.neural.drg_esgcn import DualGraphNetwork
from graphweld.alignment.models.neural.hyperparameters import DualGraphHyperparameters
from graphweld.alignment.models.neural.ntn import TensorNetwork
from graphweld.alignment.models.neural.sparse_operator import SparseOperator
from graphweld.alignment.models.neural.transe import TransE
from graphweld.completion.models.embedding_trainer import EmbeddingTrainer
from graphweld.completion.models.embeddings import SCORING_FUNCTIONS
from graphweld.ml import sparse
from graphweld.ml.contract import ignore_event
from graphweld.store.model_store import ModelStore, TrainingCheckpoint
from tests import support
from tests.alignment.test_neural_models import (
    ENTITY_COUNT,
    SEEDS,
    fit_model,
    generate_graph_pair,
    predict_test_entities,
)
from tests.completion.graphs import MISSING_FACTS, STATED_FACTS, expand_iris, format_turtle
from tests.completion.test_embeddings import GRAPH, HELD_OUT

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

MAX_RELATIVE_ERROR = 0.01  # an estimate, not yet measured: training amplifies the devices' rounding differences


def run_embedding(name, device, store_directory=None, report_event=ignore_event):
    trainer = EmbeddingTrainer(name, GRAPH, device, 0)
    trainer.fit(HELD_OUT, TrainingCheckpoint(ModelStore(store_directory), "model", ""), report_event)
    return [trainer.copy_embedding().score_all_tails(HELD_OUT.head, HELD_OUT.relation)]


def run_ntn(device, store_directory=None, report_event=ignore_event):
    model = TensorNetwork(*generate_graph_pair(), (), device, 0)
    return predict_test_entities(fit_model(model, store_directory, report_event))


def run_drg_esgcn(device, store_directory=None, report_event=ignore_event, has_names=False, **hyperparameters):
    name_vectors = None
    if has_names:
        rng = np.random.default_rng(0)
        name_vectors = np.tile(rng.standard_normal((ENTITY_COUNT, 32), np.float32), (2, 1))
        name_vectors += rng.standard_normal(name_vectors.shape, np.float32)
    config = DualGraphHyperparameters(**hyperparameters)
    model = DualGraphNetwork(*generate_graph_pair(), name_vectors, (), device, 0, config)
    return predict_test_entities(fit_model(model, store_directory, report_event))


def run_alignment_transe(device):
    """Train as the high effort of `align` does: for a fixed number of epochs, without checkpoints."""
    model = TransE(*generate_graph_pair(), (), device, 0)
    model.initialize_training(SEEDS)
    for epoch in range(4):
        model.train_epoch(epoch)
    return model.get_embeddings()


# Each function trains a model on a device, and returns arrays of scores.
RESUMABLE_MODELS = {
    **{name: partial(run_embedding, name) for name in SCORING_FUNCTIONS},
    "ntn": run_ntn,
    "drg-esgcn": run_drg_esgcn,
}
MODELS = RESUMABLE_MODELS | {
    "drg-esgcn-with-names": partial(run_drg_esgcn, has_names=True),
    "drg-esgcn-in-parts": partial(run_drg_esgcn, max_subgraph_size=450),
    "alignment-transe": run_alignment_transe,
}


@pytest.fixture(autouse=True)
def disable_bfloat16(monkeypatch):
    """Keep the CPU's matrix products in float32, so that the tolerance does not depend on the processor."""
    monkeypatch.setattr(torch, "set_float32_matmul_precision", lambda precision: None)


def assert_scores_close(actual, expected):
    for actual_scores, expected_scores in zip(actual, expected, strict=True):
        assert np.linalg.norm(actual_scores - expected_scores) <= MAX_RELATIVE_ERROR * np.linalg.norm(expected_scores)


def count_gpu_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.mark.parametrize("name", MODELS)
def test_model_gives_the_cpu_scores(name):
    assert_scores_close(MODELS[name]("cuda"), MODELS[name]("cpu"))


@pytest.mark.parametrize("name", MODELS)
def test_training_is_deterministic(name):
    for actual, expected in zip(MODELS[name]("cuda"), MODELS[name]("cuda"), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("first_device", "second_device"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("name", RESUMABLE_MODELS)
def test_training_resumes_on_the_other_device(name, first_device, second_device, tmp_path):
    def raise_interrupt(event):
        raise KeyboardInterrupt

    run_model = RESUMABLE_MODELS[name]
    uninterrupted_events = []
    expected = run_model(first_device, None, uninterrupted_events.append)
    with pytest.raises(KeyboardInterrupt):
        run_model(first_device, tmp_path, raise_interrupt)
    resumed_events = []
    assert_scores_close(run_model(second_device, tmp_path, resumed_events.append), expected)
    assert [event.step for event in resumed_events] == [event.step for event in uninterrupted_events[1:]]


@pytest.mark.parametrize("entry_count", [0, 20, 50_000], ids=["empty", "empty rows", "long rows"])
def test_sparse_product_and_gradients_are_deterministic_and_equal_the_cpu_values(entry_count):
    rng = np.random.default_rng(0)
    shape = 30, 5000
    matrix = sparse.build_incidence_matrix(*(rng.integers(bound, size=entry_count) for bound in shape), shape)
    inputs = rng.random(matrix.nnz, np.float32), rng.random((shape[1], 64), np.float32)

    def compute_product_and_gradients(device):
        values, dense = (torch.tensor(array, device=device, requires_grad=True) for array in inputs)
        product = SparseOperator(matrix, device).multiply_dense(dense, values)
        return [product, *torch.autograd.grad(product.square().sum(), (values, dense))]

    actual = compute_product_and_gradients("cuda")
    torch.testing.assert_close(actual, compute_product_and_gradients("cuda"), rtol=0, atol=0)
    torch.testing.assert_close(actual, compute_product_and_gradients("cpu"), rtol=1e-4, atol=0, check_device=False)


@pytest.mark.parametrize("options", [{"method": "ntn"}, {"method": "drg-esgcn"}, {"effort": "high"}], ids=str)
def test_align_asserts_the_cpu_links(options, write_file):
    paths = list(map(write_file, ("a.ttl", "b.ttl"), support.generate_graph_pair(600)))
    align = partial(graphweld.align, *paths, seeds=support.make_seed_pairs(range(200)), encoder="none", **options)
    allocation_count = count_gpu_allocations()
    expected = support.get_asserted_pairs(align(device="cpu"))
    assert count_gpu_allocations() == allocation_count
    actual = support.get_asserted_pairs(align(device="cuda"))
    assert count_gpu_allocations() > allocation_count
    assert len(actual ^ expected) < 0.02 * len(expected)


def test_complete_uses_the_gpu_by_default_and_gives_the_cpu_answers(write_file):
    path = write_file("families.ttl", format_turtle(STATED_FACTS))
    queries = expand_iris(*sorted({(head, relation, "?") for head, relation, _ in MISSING_FACTS}))
    complete = partial(graphweld.complete, path, queries=queries, top_k=1)
    allocation_count = count_gpu_allocations()
    expected = {answer.triple for answer in complete(device="cpu")}
    assert count_gpu_allocations() == allocation_count
    actual = {answer.triple for answer in complete()}
    assert count_gpu_allocations() > allocation_count
    assert len(actual & expected) > 0.9 * len(expected)
