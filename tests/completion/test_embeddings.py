import numpy as np
import pytest
import torch

from graphweld.completion.models.embedding_trainer import EmbeddingTrainer
from graphweld.completion.models.embeddings import SCORING_FUNCTIONS
from graphweld.completion.models.triple_index import TripleIndex
from graphweld.store.model_store import ModelStore, TrainingCheckpoint
from tests.completion.graphs import GROUP_SIZE, GROUPED_ENTITY_COUNT, generate_group_triples

TRAINING_TRIPLES, HELD_OUT = generate_group_triples()
GRAPH = TripleIndex(TRAINING_TRIPLES, GROUPED_ENTITY_COUNT, 1)


@pytest.mark.parametrize("name", SCORING_FUNCTIONS)
def test_every_embedding_learns_the_groups(name):
    trainer = EmbeddingTrainer(name, GRAPH, "cpu", 0)
    for epoch in range(4):
        trainer.train_epoch(GRAPH.edges, epoch)
    embedding = trainer.copy_embedding()
    scores = embedding.score_all_tails(HELD_OUT.head, HELD_OUT.relation)
    triple_scores = embedding.score(HELD_OUT.head, HELD_OUT.relation, HELD_OUT.tail)
    assert scores[np.arange(HELD_OUT.size), HELD_OUT.tail] == pytest.approx(triple_scores, abs=1e-3)
    scores[GRAPH.find_tails(HELD_OUT)] = -np.inf
    assert (scores.argmax(1) // GROUP_SIZE == HELD_OUT.head // GROUP_SIZE).mean() > 0.9


@pytest.mark.parametrize(
    ("backend", "convert_array"), [(np, np.asarray), (torch, torch.tensor)], ids=["numpy", "torch"]
)
def test_scoring_functions_match_their_definitions(backend, convert_array):
    head, relation, tail = np.random.default_rng(0).normal(size=(3, 4))
    complex_head, complex_relation, complex_tail = (vector[:2] + 1j * vector[2:] for vector in (head, relation, tail))
    correlation = [head @ np.roll(tail, -shift) for shift in range(4)]
    matrix = np.arange(16.0).reshape(4, 4)
    translated = head + relation
    cases = [
        ("complex", relation, (complex_head * complex_relation * complex_tail.conj()).sum().real),
        ("hole", relation, relation @ correlation / 2),
        ("rescal", matrix.ravel(), head @ matrix @ tail),
        ("transe", relation, ((translated**2).sum() - ((translated - tail) ** 2).sum()) / 2),
    ]
    for name, relation_vector, expected in cases:
        scoring_function = SCORING_FUNCTIONS[name]
        heads, relations, tails = (convert_array(vector[None]) for vector in (head, relation_vector, tail))
        queries = scoring_function.compute_query(backend, heads, relations)
        actual = (queries * tails).sum() + scoring_function.compute_bias(tails)
        assert actual.item() == pytest.approx(expected), name


def test_interrupted_training_resumes_to_the_same_embedding(tmp_path):
    def train_entity_vectors(store_directory, report_event):
        store_directory.mkdir(exist_ok=True)
        trainer = EmbeddingTrainer("complex", GRAPH, "cpu", 0)
        trainer.fit(HELD_OUT, TrainingCheckpoint(ModelStore(store_directory), "model", ""), report_event)
        return trainer.copy_embedding().entity_vectors

    def raise_interrupt(event):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_entity_vectors(tmp_path / "interrupted", raise_interrupt)
    resumed_events = []
    uninterrupted_events = []
    actual = train_entity_vectors(tmp_path / "interrupted", resumed_events.append)
    expected = train_entity_vectors(tmp_path / "uninterrupted", uninterrupted_events.append)
    np.testing.assert_array_equal(actual, expected)
    assert resumed_events == uninterrupted_events[1:]
