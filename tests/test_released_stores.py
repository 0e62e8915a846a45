"""Stores that released versions wrote open completely. The archives in `tests/data` must never be regenerated."""

import json
import shutil

import pytest

from graphweld import Engine
from tests.support import EX, LIBRARY_NS, ROOT, SHOP_NS, count_matches

FAMILIES_NS = EX + "families/"


def unpack_store(archive_name, directory):
    shutil.unpack_archive(ROOT / "tests/data" / archive_name, directory, filter="data")
    return directory / "store"


@pytest.fixture
def store_0_3(tmp_path):
    """The example sources with runs of every task, two decisions and two models."""
    return unpack_store("store-0.3.0.tar.xz", tmp_path)


@pytest.fixture
def expected(store_0_3):
    """What version 0.3.0 read from that store."""
    return json.loads(store_0_3.with_name("expected.json").read_text())


def test_first_store_format_opens_with_its_model(tmp_path):
    store = unpack_store("store-format-1.tar.xz", tmp_path)
    for read_only in (True, False):
        with Engine(store, read_only=read_only) as engine:
            assert [(run.task, len(engine.result(run))) for run in engine.runs()] == [("align", 13), ("complete", 16)]
            assert count_matches(engine) == 340
    with Engine(store) as engine:
        engine.retract(LIBRARY_NS + "p2", SHOP_NS + "102")
        assert count_matches(engine) == 341
        stored_triples = {statement.triple for statement in engine.result(engine.runs()[1])}
        result = engine.complete("families", method="paths")
        assert "Used the stored model" in result.summary
        assert stored_triples <= {statement.triple for statement in result}
        assert count_matches(engine) == 341 - len(stored_triples) + len(result)


def test_runs_and_decisions_are_read(store_0_3, expected):
    with Engine(store_0_3, read_only=True) as engine:
        assert {run.id: len(engine.result(run)) for run in engine.runs()} == expected["statement_counts"]
        assert count_matches(engine) == expected["triple_count"]
        assert len(engine.query("SELECT * { ?s ?p ?o }", merged=True)) == expected["merged_triple_count"]
        assert engine.explain(LIBRARY_NS + "b6", SHOP_NS + "206").statement.confidence == 0
        assert engine.explain(LIBRARY_NS + "p8", SHOP_NS + "108").statement.confidence == 1


def test_stored_settings_refit_their_models(store_0_3, tmp_path):
    with Engine(store_0_3, read_only=True) as engine:
        assert engine.explain(LIBRARY_NS + "b1", SHOP_NS + "208").statement.confidence < 0.1
        engine.explain(FAMILIES_NS + "NedCedar", FAMILIES_NS + "Dell").save_svg(tmp_path / "why.svg")
    assert "<path" in (tmp_path / "why.svg").read_text()


@pytest.mark.parametrize("method", ["fusion", "transe"])
def test_stored_models_give_the_same_answers(store_0_3, expected, method):
    query = FAMILIES_NS + "SiaAsh", FAMILIES_NS + "livesIn", "?"
    with Engine(store_0_3) as engine:
        result = engine.complete("families", queries=[query], top_k=3, method=method)
    assert "Used the stored model" in result.summary
    actual = {statement.object: statement.confidence for statement in result}
    assert actual == pytest.approx(dict(expected["answers"][method]), abs=1e-3)


def test_repeated_runs_replace_the_stored_ones(store_0_3, expected):
    with Engine(store_0_3) as engine:
        engine.integrate("library", "shop", "stock", encoder="none")
        engine.align("library", "shop", classes="Person")
        engine.relate("families", pairs=ROOT / "examples/pairs.tsv")
        new_runs = [run for run in engine.runs() if run.id not in expected["statement_counts"]]
        assert [(run.task, len(run.inputs)) for run in new_runs] == [("align", 3)]  # in place of one for each pair
        assert len(engine.runs()) == len(expected["statement_counts"]) - 2
