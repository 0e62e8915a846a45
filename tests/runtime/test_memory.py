"""A job that cannot fit in memory is refused before it starts."""

import gzip

import pytest

import graphweld
from graphweld import Engine
from graphweld.errors import ResourceLimitError
from graphweld.runtime import memory
from graphweld.tasks import job
from tests.support import EX, GOLD, LIBRARY, SHOP, generate_graph_pair

MIB = 2**20


@pytest.fixture
def set_available_bytes(monkeypatch):
    monkeypatch.setattr(memory, "MAX_UNCHECKED_BYTES", 0)
    return lambda byte_count: monkeypatch.setattr(memory, "get_available_bytes", lambda: byte_count)


@pytest.fixture
def graph_path(write_file):
    return write_file("graph.ttl", generate_graph_pair(1000)[0])


@pytest.fixture
def loaded_engine(graph_path, tmp_path):
    with Engine(tmp_path / "store") as engine:
        engine.load(graph_path)
        yield engine


def test_task_is_refused_before_its_files_are_loaded(write_file, run_cli, monkeypatch, tmp_path):
    path = write_file("large.nt", "".join(f"<{EX}a{index}> <{EX}p> <{EX}b> .\n" for index in range(100_000)))
    monkeypatch.setenv("GRAPHWELD_MEMORY", "0.01")
    _, stderr = run_cli("type", path, status=1)
    assert "type on 100,000 triples needs at least 0.12 GiB" in stderr
    assert "--store keeps 0.04 GiB" in stderr
    assert "Split the sources" in run_cli("align", path, "--store", tmp_path / "store", status=1)[1]
    assert Engine(tmp_path / "store").sources() == []
    monkeypatch.setenv("GRAPHWELD_MEMORY", "plenty")
    assert "GRAPHWELD_MEMORY must be a number" in run_cli("type", path, status=1)[1]
    monkeypatch.delenv("GRAPHWELD_MEMORY")
    assert "No " in run_cli("type", path, "--encoder=none")[1]


def test_task_on_a_stored_source_is_refused(loaded_engine, set_available_bytes):
    set_available_bytes(MIB)
    with pytest.raises(ResourceLimitError, match=r"align on 3,\d+ triples needs"):
        loaded_engine.align("graph")


def test_load_into_memory_is_refused(graph_path, set_available_bytes):
    set_available_bytes(MIB)
    with pytest.raises(ResourceLimitError, match=r"Holding .*graph\.ttl needs .* `store`"):
        Engine().load(graph_path)


def test_reading_a_large_file_is_refused(loaded_engine, write_file, set_available_bytes):
    set_available_bytes(MIB)
    for file_name, content in (("big.ttl", b" " * MIB), ("big.ttl.gz", gzip.compress(b" " * MIB))):
        with pytest.raises(ResourceLimitError, match=r"Reading .*big\.ttl.* Split the file"):
            loaded_engine.load(write_file(file_name, content))


def test_embedding_is_refused(loaded_engine, set_available_bytes):
    set_available_bytes(5 * MIB)
    with pytest.raises(ResourceLimitError, match=r"An embedding of [\d,]+ entities .*method\W+paths"):
        loaded_engine.complete("graph")


def test_single_task_store_is_released_without_changing_the_result(monkeypatch, example_links):
    monkeypatch.setattr(job, "MIN_RELEASED_TRIPLES", 0)
    result = graphweld.align(LIBRARY, SHOP)
    assert list(result) == list(example_links)
    assert result.explain(result[0].subject, result[1].object).statement.confidence < 0.1


def test_engine_store_is_not_released(monkeypatch):
    monkeypatch.setattr(job, "MIN_RELEASED_TRIPLES", 0)
    with Engine(keep_runs=False) as engine:
        assert engine.align(LIBRARY, SHOP).evaluate(GOLD).f1 == 1
        assert len(engine.sources()) == 2
