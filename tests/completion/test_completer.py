import numpy as np
import pytest
import torch

from graphweld.completion.models.error_detection import ErrorDetector
from graphweld.completion.models.fact_discovery import FactDiscoverer
from tests.completion.model_cases import MODEL_CASES

TRIPLE_COLUMNS = {"start", "role", "end", "truth"}
CLASSIFIER_COLUMNS = {"line", "trees"}
NETWORK_COLUMNS = {"first", "second", "field", "last", "scale", "shift", "bias", "direct", "mean", "spread"}


def fit_case(name):
    case = MODEL_CASES[name]
    data = case.create_data()
    return case.create_model().fit(data), case.create_queries(data)


@pytest.mark.parametrize("name", MODEL_CASES)
def test_restored_model_ranks_the_same_answers(name):
    model, queries = fit_case(name)
    expected = model.generate_candidates(queries, 3)
    actual = MODEL_CASES[name].create_model().from_state(model.get_state()).generate_candidates(queries, 3)
    np.testing.assert_array_equal(actual.triples.tail, expected.triples.tail)
    np.testing.assert_array_equal(actual.answer_probabilities, expected.answer_probabilities)


def test_state_has_the_keys_of_store_format_1():
    model, queries = fit_case("completer-fusion")
    model.score(model.generate_candidates(queries, 3))
    FactDiscoverer(model).discover_triples(np.ones(2, bool))
    ErrorDetector(model).score_known_triples(model.graph.triples)
    columns_by_group = {
        **dict.fromkeys(["facts", "taught", "hidden", "false"], TRIPLE_COLUMNS),
        **dict.fromkeys(["embedding", "first embedding"], frozenset({"entities", "roles"})),
        **dict.fromkeys(["judge", "doubt 0", "doubt 1"], CLASSIFIER_COLUMNS),
        "rules": {"first", "paths", "confidence", "weight"},
        "ranker": CLASSIFIER_COLUMNS | NETWORK_COLUMNS | {"blend"},
        "proposal odds": {"weights", "label_frequency", "missing_ratio"},
    }
    expected = {f"{group}/{column}" for group, columns in columns_by_group.items() for column in columns}
    assert set(model.get_state()) == expected


def test_listwise_network_respects_the_openmp_thread_limit(monkeypatch):
    """The network is fitted on first use, so possibly in a process that has trained no embedding."""
    model, queries = fit_case("completer-fusion")
    original_thread_count = torch.get_num_threads()
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")
    torch.set_num_threads(2)
    try:
        model.generate_candidates(queries, 3)
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(original_thread_count)
