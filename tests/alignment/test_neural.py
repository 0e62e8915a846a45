"""The neural methods and the high effort of `align`, through the public API."""

import pytest
import torch

from graphweld import Engine, InputError, align
from tests.support import (
    EX,
    GOLD,
    LIBRARY,
    SHOP,
    format_records,
    generate_graph_pair,
    generate_people,
    get_asserted_pairs,
    make_diagonal_pairs,
    make_seed_pairs,
)

NEURAL_METHODS = "drg-esgcn", "ntn"
EVIDENCE_LABEL_BY_COMPONENT = {"matching": "neighbourhood matching", "tensor": "tensor network"}


@pytest.fixture
def write_sources(write_file):
    return lambda *documents: list(map(write_file, ("a.ttl", "b.ttl"), documents))


@pytest.fixture
def graph_paths(write_sources):
    return write_sources(*generate_graph_pair(300))


def get_iri_pairs(result):
    return {(statement.subject, statement.object) for statement in result}


@pytest.mark.parametrize("method", NEURAL_METHODS)
def test_neural_method_aligns_by_structure_and_reuses_its_checkpoint(method, graph_paths, tmp_path):
    messages = []
    seeds = make_seed_pairs(range(100))
    expected = make_diagonal_pairs(range(300))
    with Engine(tmp_path / "store", progress=messages.append) as engine:
        result = engine.align(*graph_paths, seeds=seeds, method=method, top_k=3)
        actual = get_asserted_pairs(result)
        assert len(actual & expected) > 270
        assert len(actual - expected) < 10
        assert any(message.startswith("Training the embedding: epoch") for message in messages)
        strongest_reason = result.explain(EX + "a200", EX + "b200").reasons[0]
        assert strongest_reason.signal == "embedding"
        assert "in common" in strongest_reason.detail

        messages.clear()
        assert engine.explain(EX + "a200", EX + "b7").statement.confidence < 0.01
        repeated = engine.align(*graph_paths, seeds=seeds, method=method)
        assert get_asserted_pairs(repeated) == actual
        assert "stored checkpoint" in repeated.summary
        assert not any(message.startswith("Training") for message in messages)


@pytest.mark.parametrize("method", NEURAL_METHODS)
def test_neural_method_reports_its_pseudo_seeds(method, write_sources, run_cli):
    left, right = generate_graph_pair(200)
    people = generate_people(80)
    paths = write_sources(left + format_records("a", people), right + format_records("b", people))
    stdout, stderr = run_cli("align", *paths, "--method", method, "--encoder", "none")
    assert "With no seeds, it started from the default aligner's" in stderr
    assert stdout.count("one of the default aligner's surest pairs") > 70


@pytest.mark.parametrize("options", [{"method": "drg-esgcn"}, {"effort": "high"}])
def test_name_embeddings_link_translations(options, encoder_directory, write_sources):
    english = ["dog", "cat", "house", "tree", "water", "horse", "bread", "moon"]
    german = ["Hund", "Katze", "Haus", "Baum", "Wasser", "Pferd", "Brot", "Mond"]
    paths = write_sources(
        format_records("a", [{"name": name} for name in english]),
        format_records("b", [{"name": name} for name in german]),
    )
    result = align(*paths, seeds=make_seed_pairs(range(6)), top_k=1, **options)
    assert get_iri_pairs(result) == set(make_seed_pairs(range(8)))


@pytest.mark.parametrize(
    ("method", "without"),
    [
        ("drg-esgcn", ["dual-graph", "screening", "sampling", "names"]),
        ("drg-esgcn", ["highway", "matching", "bootstrapping"]),
        ("ntn", ["tensor", "swapping", "bootstrapping"]),
    ],
)
def test_without_disables_components(method, without, graph_paths):
    result = align(*graph_paths, seeds=make_seed_pairs(range(150)), method=method, without=without, top_k=1)
    assert len(get_iri_pairs(result) & set(make_seed_pairs(range(150, 300)))) > 100
    disabled_labels = {label for component, label in EVIDENCE_LABEL_BY_COMPONENT.items() if component in without}
    assert not disabled_labels & {reason.signal for statement in result for reason in statement.reasons}


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"method": "ntn"}, "no pairs to learn from"),
        ({"method": "ntn", "without": "highway"}, "`without` must be one of"),
        ({"without": "highway"}, "Only the methods"),
        ({"effort": "most"}, "`effort` must be one of"),
    ],
)
def test_align_rejects_unusable_options(options, expected_message, graph_paths):
    with pytest.raises(InputError, match=expected_message):
        align(*graph_paths, **options)


def test_neural_method_rejects_a_single_source(graph_paths):
    with pytest.raises(InputError, match="needs two sources"):
        align(graph_paths[0], method="ntn")


def test_ntn_rejects_sources_without_edges(write_sources):
    paths = write_sources(*(format_records(prefix, generate_people(20)) for prefix in "ab"))
    with pytest.raises(InputError, match="needs relations"):
        align(*paths, method="ntn")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("option", ["--method=ntn", "--method=drg-esgcn", "--effort=high"])
def test_cuda_without_a_gpu_is_an_error(option, run_cli):
    _, stderr = run_cli("align", LIBRARY, SHOP, option, "--device=cuda", status=1)
    assert "finds no GPU" in stderr


@pytest.mark.parametrize("options", [{"method": "ntn"}, {"method": "drg-esgcn"}, {"effort": "high"}])
def test_each_method_aligns_the_example(options):
    assert align(LIBRARY, SHOP, encoder="none", **options).evaluate(GOLD).f1 > 0.9


def test_high_effort_adds_a_graph_embedding(write_sources):
    paths = write_sources(*generate_graph_pair(2500, keep=0.7))
    seeds = make_seed_pairs(range(750))
    gold = make_seed_pairs(range(2500))
    normal_result = align(*paths, seeds=seeds, effort="normal")
    high_result = align(*paths, seeds=seeds, effort="high")
    assert high_result.evaluate(gold).f1 >= normal_result.evaluate(gold).f1 - 0.003
    assert any("embedding +" in statement.evidence for statement in high_result)
    assert not any("embedding" in statement.evidence for statement in normal_result)
