"""Cluster ids across runs and decisions, and `changes`."""

import io
import random
from collections import defaultdict

import pytest

from graphweld import Engine
from graphweld.store.database import Database
from tests.consolidation.support import LinkedStore
from tests.support import generate_people, generate_word

ANN = "Ann Lee,Oslo,555-0101"
BEN = "Ben Cole,Rome,555-0202"
CY = "Cy Drew,Bern,555-0303"
DEE = "Dee Fox,Linz,555-0404"


def format_table(row_by_key):
    return "\n".join(["id,name,city,phone", *(f"{key},{row}" for key, row in row_by_key.items())])


@pytest.fixture
def linked_store(disk_store):
    disk_store.load_tables(a=format_table({1: ANN, 2: BEN, 3: CY}), b=format_table({1: ANN, 2: BEN, 3: CY}))
    disk_store.write_links("a/1 b/1", "a/2 b/2")
    return disk_store


def test_first_run_has_only_new_clusters_and_a_repetition_has_no_changes(linked_store):
    ids = linked_store.get_ids()
    assert linked_store.list_changes() == [("new", cluster_id, None) for cluster_id in sorted(set(ids.values()))]
    linked_store.write_links("a/1 b/1", "a/2 b/2", sources=["b", "a"])
    assert linked_store.get_ids() == ids
    assert linked_store.list_changes() == []


def test_changes_lists_new_merged_split_and_removed_clusters(linked_store):
    old = linked_store.get_ids()
    linked_store.load_tables(a=format_table({4: DEE, 3: CY, 2: BEN}), b=format_table({2: BEN, 3: CY}))
    linked_store.write_links("a/3 b/3")
    new = linked_store.get_ids()
    assert (new["a/2"], new["a/3"], new["b/3"]) == (old["a/2"], old["a/3"], old["a/3"])
    assert linked_store.list_changes() == [
        ("new", new["a/4"], None),
        ("merged", old["a/3"], old["b/3"]),
        ("split", new["b/2"], old["a/2"]),
        ("removed", None, old["a/1"]),
    ]


def test_id_outlasts_the_record_that_it_was_made_from(linked_store):
    expected = linked_store.get_ids()["a/1"]
    linked_store.load_tables(a=format_table({2: BEN, 3: CY}))
    linked_store.write_links("a/2 b/2")
    linked_store.load_tables(a=format_table({0: ANN, 2: BEN, 3: CY}))
    linked_store.write_links("a/0 b/1", "a/2 b/2")
    assert linked_store.get_ids()["a/0"] == expected
    assert linked_store.list_changes() == []


def test_edited_record_keeps_its_id_and_a_reused_key_does_not(linked_store):
    old = linked_store.get_ids()
    linked_store.load_tables(a=format_table({1: DEE, 2: BEN, 3: "Cy Drewe,Graz,555-0303"}))
    linked_store.write_links("a/2 b/2")
    new = linked_store.get_ids()
    assert (new["a/3"], new["b/1"]) == (old["a/3"], old["a/1"])
    assert new["a/1"] not in old.values()


def test_ids_follow_the_records_when_keys_are_renumbered_and_sources_renamed(linked_store):
    old = linked_store.get_ids()
    linked_store.load_tables(a=format_table({1: CY, 2: ANN, 3: BEN}), c=format_table({1: ANN, 2: BEN, 3: CY}))
    linked_store.write_links("a/2 c/1", "a/3 c/2", sources=["a", "c"])
    new = linked_store.get_ids()
    assert [new[record] for record in ("a/2", "a/3", "a/1", "c/3")] == [
        old[record] for record in ("a/1", "a/2", "a/3", "b/3")
    ]


def test_id_from_a_decision_is_that_of_the_next_run_and_a_retraction_restores_the_old(linked_store):
    old = linked_store.get_ids()
    pair = linked_store.get_iri("a/1"), linked_store.get_iri("b/1")
    linked_store.engine.reject(*pair)
    decided = linked_store.get_ids()
    assert decided == old | {"b/1": decided["b/1"]}
    linked_store.write_links("a/1 b/1", "a/2 b/2")
    assert linked_store.get_ids() == decided
    assert linked_store.list_changes() == [("split", decided["b/1"], old["a/1"])]
    linked_store.engine.retract(*pair)
    assert linked_store.get_ids() == old


def test_deleted_record_passes_its_id_on_as_the_decisions_since_the_last_run_say(linked_store):
    linked_store.engine.reject(linked_store.get_iri("a/1"), linked_store.get_iri("b/1"))
    linked_store.engine.accept(linked_store.get_iri("a/3"), linked_store.get_iri("b/3"))
    decided = linked_store.get_ids()
    linked_store.load_tables(a=format_table({2: BEN}))
    linked_store.write_links("a/2 b/2")
    assert linked_store.get_ids() == {record: decided[record] for record in ("a/2", "b/1", "b/2", "b/3")}
    assert [change[:2] for change in linked_store.list_changes()] == [
        ("merged", decided["a/3"]),
        ("split", decided["b/1"]),
    ]


def test_integration_continues_the_ids_of_align(store):
    store.load_tables(a=format_table({1: ANN}), b=format_table({1: ANN, 2: BEN}), c=format_table({1: BEN}))
    store.write_links("a/1 b/1", sources=["a", "b"], is_merged=False)
    old = store.get_ids()
    store.write_links("a/1 b/1", "b/2 c/1", sources=["c", "b", "a"])
    assert store.get_ids() == old | {"c/1": old["b/2"]}


def test_ids_are_one_small_change_with_their_run_and_are_not_exported(linked_store, monkeypatch):
    linked_store.load_tables(a=format_table({1: ANN, 2: BEN, 3: CY, 4: DEE}))
    changes = []
    commit = Database.commit
    monkeypatch.setattr(Database, "commit", lambda self, change: (changes.append(change), commit(self, change)))
    linked_store.write_links("a/1 b/1", "a/2 b/2")
    (change,) = changes
    assert b"".join(change.added_quad_blocks).count(b"#clusterMember>") == 1
    file = io.BytesIO()
    linked_store.engine.export(file, "nq")
    assert b"clusterMember" not in file.getvalue()


@pytest.mark.parametrize("seed", range(2))
def test_ids_stay_with_their_people_through_random_weeks(tmp_path, seed):
    """The links are incomplete, so clusters merge and split. No id ever passes to another person."""
    rng = random.Random(seed)
    store = LinkedStore(Engine(progress=False), tmp_path)
    people = generate_people(25, seed)
    person_by_key = {name: {} for name in "ab"}
    person_by_id = {}
    previous_ids = {}
    for _ in range(6):
        for name, rows in person_by_key.items():
            for key in rng.sample(range(20), 6):  # a key is deleted, inserted, or reused for another person
                unused_people = sorted(set(range(len(people))) - set(rows.values()))
                rows.pop(key, None)
                if rng.random() < 0.8:
                    rows[key] = rng.choice(unused_people)
            rng.choice(people)["town"] = generate_word(rng)
            lines = {
                key: "{name},{town},{phone}".format(**people[rows[key]]) for key in rng.sample(list(rows), len(rows))
            }
            store.load_tables(**{name: format_table(lines)})
        person_by_record = {
            f"{name}/{key}": person for name, rows in person_by_key.items() for key, person in rows.items()
        }
        records_by_person = defaultdict(list)
        for record, person in person_by_record.items():
            records_by_person[person].append(record)
        store.write_links(*(" ".join(records) for records in records_by_person.values() if rng.random() < 0.7))

        ids = {(record, person_by_record[record]): cluster_id for record, cluster_id in store.get_ids().items()}
        for (_, person), cluster_id in ids.items():
            assert person_by_id.setdefault(cluster_id, person) == person
        changes = store.list_changes()
        explained_pairs = {(old_id, new_id) for _, new_id, old_id in changes}
        moved_pairs = {
            (previous_ids[item], ids[item])
            for item in ids.keys() & previous_ids.keys()
            if previous_ids[item] != ids[item]
        }
        assert moved_pairs <= explained_pairs
        assert set(ids.values()) - set(previous_ids.values()) <= {new_id for _, new_id in explained_pairs}
        assert set(previous_ids.values()) - set(ids.values()) <= {old_id for old_id, _ in explained_pairs}
        previous_ids = ids
