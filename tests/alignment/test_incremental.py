"""After a few changes to a large source, `align` updates its stored run."""

import numpy as np
import pytest

from graphweld import Engine
from tests.support import (
    EX,
    count_matches,
    format_records,
    generate_graph_pair,
    generate_people,
    get_asserted_pairs,
    make_diagonal_pairs,
)

LEFT_COUNT = 2600
PEOPLE = generate_people(LEFT_COUNT + 400)
INCREMENTAL_NOTE = "Updated the stored run incrementally"


@pytest.fixture
def sources(write_file):
    left = write_file("a.ttl", format_records("a", PEOPLE[:LEFT_COUNT]))
    right = write_file("b.ttl", format_records("b", PEOPLE))
    return left, right


def query_stored_links(engine):
    rows = engine.query("SELECT ?left ?right { ?left owl:sameAs ?right }")
    return sorted((row["left"].value, row["right"].value) for row in rows)


def list_iri_pairs(result):
    return sorted((statement.subject, statement.object) for statement in result)


def test_update_handles_added_changed_and_removed_records(engine, sources, write_file):
    initial = engine.align(*sources)
    records = PEOPLE[: LEFT_COUNT + 5]
    records[0] = {}
    records[1] = PEOPLE[LEFT_COUNT + 9]
    records[2] = records[2] | {"phone": "0123"}
    write_file("a.ttl", format_records("a", records))

    updated = engine.align(*sources)
    assert INCREMENTAL_NOTE in updated.summary
    assert get_asserted_pairs(updated) == make_diagonal_pairs(range(2, LEFT_COUNT + 5)) | {("a1", f"b{LEFT_COUNT + 9}")}
    expected_changes = {f"{EX}a{index}" for index in (1, 2, *range(LEFT_COUNT, LEFT_COUNT + 5))}
    assert {statement.subject for statement in set(updated) - set(initial)} == expected_changes
    assert sorted(engine.result()) == sorted(updated)
    assert query_stored_links(engine) == list_iri_pairs(updated)
    assert count_matches(engine, "GRAPH ?g { ?s a gw:Guess }") == len(updated) + len(updated.review)
    assert [(run.stale, run.asserted) for run in engine.runs()] == [(False, len(updated))]
    assert updated.explain(EX + "a7", EX + "b8").statement.confidence < 0.01

    repeated = engine.align(*sources)
    assert INCREMENTAL_NOTE not in repeated.summary
    assert get_asserted_pairs(repeated) == get_asserted_pairs(updated)


def test_update_moves_a_link_to_a_better_record_and_keeps_decisions(tmp_path, sources, write_file):
    records = [{"name": PEOPLE[0]["name"], "town": PEOPLE[0]["town"]}, *PEOPLE[1:LEFT_COUNT]]
    write_file("a.ttl", format_records("a", records))
    with Engine(tmp_path / "store") as engine:
        assert ("a0", "b0") in get_asserted_pairs(engine.align(*sources, cardinality="one-to-one"))
        engine.reject(EX + "a5", EX + "b5")
    write_file("a.ttl", format_records("a", [*records, PEOPLE[0]]))
    with Engine(tmp_path / "store") as engine:
        updated = engine.align(*sources, cardinality="one-to-one")
        assert INCREMENTAL_NOTE in updated.summary
        expected = make_diagonal_pairs(set(range(1, LEFT_COUNT)) - {5}) | {(f"a{LEFT_COUNT}", "b0")}
        assert get_asserted_pairs(updated) == expected
        assert query_stored_links(engine) == list_iri_pairs(updated)
        engine.undo()
    assert not list((tmp_path / "store" / "models").iterdir())


def test_cached_state_keeps_its_stored_keys(tmp_path, sources):
    with Engine(tmp_path / "store") as engine:
        engine.align(*sources)
    (path,) = (tmp_path / "store" / "models").iterdir()
    expected = {"left", "right", "chance", "weights", "appetites", "calibration", "drift"}
    expected |= {"ids 0", "ids 1", "marks 0", "marks 1"}
    with np.load(path) as arrays:
        assert set(arrays) >= expected


def test_second_deduplication_adds_a_new_duplicate_to_its_cluster(write_file):
    records = generate_people(5000)
    records += records[:300]
    with Engine() as engine:
        initial = engine.align(write_file("a.ttl", format_records("a", records)))
        updated = engine.align(write_file("a.ttl", format_records("a", [*records, records[0], records[999]])))
    added_links = {("a0", "a5300"), ("a5000", "a5300"), ("a5301", "a999")}
    assert get_asserted_pairs(updated) > get_asserted_pairs(initial)
    assert get_asserted_pairs(updated) - get_asserted_pairs(initial) == added_links


def test_accumulated_changes_or_other_options_cause_a_full_run(sources, write_file):
    with Engine() as engine:
        engine.align(*sources)
        for added_count, options, is_incremental in (
            (80, {}, True),
            (160, {}, False),
            (161, {"threshold": 0.9}, False),
        ):
            write_file("a.ttl", format_records("a", PEOPLE[: LEFT_COUNT + added_count]))
            result = engine.align(*sources, **options)
            assert (INCREMENTAL_NOTE in result.summary) == is_incremental
            assert get_asserted_pairs(result) == make_diagonal_pairs(range(LEFT_COUNT + added_count))


def test_first_links_added_to_a_source_cause_a_full_run(write_file):
    left, right = generate_graph_pair(2600)
    stated_links = "".join(f":a{index} owl:sameAs :b{index} . " for index in range(120))
    with Engine() as engine:
        assert not engine.align(write_file("a.ttl", left), write_file("b.ttl", right))
        result = engine.align(write_file("a.ttl", left + stated_links), "b")
    assert INCREMENTAL_NOTE not in result.summary
    assert len(result) > 2000


def test_reloading_a_slightly_changed_file_equals_a_first_load(engine, write_file):
    unchanged_triples = format_records("a", PEOPLE[:50]) + ':a1 :count "01"^^xsd:int; :address [ :town "Ulm" ] . '
    shared_triple = ':a2 :note "in both" . '
    engine.load(write_file("other.ttl", shared_triple + ':a3 :note "later in both" .'))
    engine.load(write_file("a.ttl", unchanged_triples + shared_triple))
    source = engine.load(write_file("a.ttl", unchanged_triples + ':a3 :note "later in both", "new" .'))
    assert source.triples == 205
    assert count_matches(engine, f"GRAPH <{source.graph}> {{ ?s ?p ?o }}") == 205
    assert count_matches(engine) == 206
    assert count_matches(engine, f"?s <{EX}note> ?o") == 3
