"""A batch of runs is stored as its difference from the stored runs, and the merged view is patched."""

import logging

import pytest

from tests.store.integration import insert_sources, select_values, write_integration


@pytest.mark.filterwarnings("ignore::graphweld.StaleViewWarning")
def test_reload_and_batch_of_runs_patch_the_view(engine, write_file, caplog):
    records = [f':b{index} :code "{index}" .' for index in range(100)]
    links = [f":a{index} owl:sameAs :b{index}" for index in range(100)]
    insert_sources(engine, a=" ".join(f':a{index} :name "{index}" .' for index in range(101)))
    engine.load(write_file("b.ttl", "".join(records)))
    write_integration(engine, *links)
    query = "SELECT ?x { ?x :name ?value; :code ?value }"
    assert len(select_values(engine, query)) == 100

    with caplog.at_level(logging.DEBUG, "graphweld.store.merged_refresh"):
        engine.load(write_file("b.ttl", "".join([':b0 :code "100" .', *records[1:]])))
        write_integration(engine, ":a100 owl:sameAs :b0", *links[1:])
        assert select_values(engine, query) == sorted(f"a{index}" for index in range(1, 101))
    assert caplog.messages == [f"Patching {subject_count} subjects of the merged view" for subject_count in (2, 4)]
    assert len(engine.result("step")) == 100
    assert [run.stale for run in engine.runs()] == [False, False]
