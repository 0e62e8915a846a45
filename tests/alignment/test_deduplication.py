"""`align` within one source."""

import contextlib
import math
import random
import sqlite3

import pytest

from graphweld import align
from tests.alignment.records import (
    add_typo,
    assign_ids,
    generate_contacts,
    generate_date,
    get_clustered_ids,
    get_linked_ids,
)
from tests.support import EX, format_records, generate_people


@pytest.fixture
def cluster_records(write_table):
    """Deduplicate records, and return the clusters of their indices, and the result."""

    def find_clusters(records, **options):
        records, ids = assign_ids(records, 0)
        index_by_id = {record_id: index for index, record_id in enumerate(ids)}
        result = align(write_table("table", records), **options)
        return {frozenset(map(index_by_id.get, members)) for members in get_clustered_ids(result)}, result

    return find_clusters


@pytest.mark.parametrize("size", [2, 5, 6, 50, 10_000])
def test_a_cluster_of_any_size_is_found_with_linear_output(size, cluster_records):
    rng = random.Random(0)
    person, *others = generate_people(101)
    copies = [person | {"name": add_typo(person["name"], rng)} if index % 4 == 3 else person for index in range(size)]
    actual, result = cluster_records(copies + others)
    assert actual == {frozenset(range(size))}
    assert len(result.asserted) == (math.comb(size, 2) if size <= 5 else size - 1)


def test_a_table_of_identical_rows_is_one_cluster(cluster_records):
    assert cluster_records(generate_people(1) * 50)[0] == {frozenset(range(50))}


def test_identical_rows_with_only_common_values_are_not_duplicates(cluster_records):
    people = generate_people(300)
    assert not cluster_records(people + [{"town": people[0]["town"]}] * 3)[0]


def test_a_cluster_supplies_the_values_that_a_record_lacks(cluster_records):
    people = generate_contacts(100)
    halves = [
        {column: person[column] for column in columns}
        for columns in (("first_name", "surname", "born"), ("street", "town", "phone"))
        for person in people[:40]
    ]
    actual, _ = cluster_records(people + halves)
    assert actual == {frozenset([index, 100 + index, 140 + index]) for index in range(40)}


@pytest.mark.parametrize("duplicate_count", [0, 8, 60])
@pytest.mark.parametrize("has_known_header", [True, False])
def test_relatives_are_not_duplicates(duplicate_count, has_known_header, cluster_records):
    rng = random.Random(0)
    people = generate_contacts(250)
    relatives = [
        person | {"first_name": other["first_name"], "born": generate_date(rng)}
        for person, other in zip(people[100:150], people[200:], strict=True)
        if person["first_name"] != other["first_name"]
    ]
    duplicates = [person | {"street": add_typo(person["street"], rng)} for person in people[:duplicate_count]]
    records = people[:200] + duplicates + relatives
    if not has_known_header:
        records = [dict(zip("abcdef", record.values(), strict=True)) for record in records]
    assert cluster_records(records)[0] == {frozenset([index, 200 + index]) for index in range(duplicate_count)}


def test_a_timestamp_that_always_differs_is_no_evidence(cluster_records):
    rng = random.Random(0)
    people = generate_contacts(150)
    records = [
        person | {"created": generate_date(rng), "updated": generate_date(rng)} for person in people + people[:30]
    ]
    assert cluster_records(records)[0] == {frozenset([index, 150 + index]) for index in range(30)}


def test_the_invoices_of_one_customer_are_not_duplicates(tmp_path):
    rng = random.Random(0)
    customers = generate_contacts(50)
    customers += [customer | {"surname": add_typo(customer["surname"], rng)} for customer in customers[:5]]
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.sqlite")) as database, database:
        database.execute(
            "CREATE TABLE customer (id INTEGER PRIMARY KEY, first_name, surname, born, street, town, phone)"
        )
        database.execute(
            "CREATE TABLE invoice (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customer (id), "
            "billing_street, billing_town, billing_phone, day, total)"
        )
        for number, customer in enumerate(customers):
            database.execute("INSERT INTO customer VALUES (?, ?, ?, ?, ?, ?, ?)", [number, *customer.values()])
            address = customer["street"], customer["town"], customer["phone"]
            invoices = [(number, *address, generate_date(rng), rng.choice([0.99, 1.98, 3.96, 5.94])) for _ in range(7)]
            database.executemany("INSERT INTO invoice VALUES (NULL, ?, ?, ?, ?, ?, ?)", invoices)
    result = align(tmp_path / "shop.sqlite")
    assert get_linked_ids(result) == {(str(number), str(50 + number)) for number in range(5)}


def test_one_to_one_cardinality_gives_only_pairs(cluster_records):
    people = generate_people(100)
    actual, _ = cluster_records(people + people[:10] * 2, cardinality="one-to-one")
    assert sorted(map(len, actual)) == [2] * 10


def test_a_field_that_must_agree_splits_a_large_cluster(cluster_records):
    person, *others = generate_people(101)
    copies = [person | {"branch": f"branch {'ab'[index % 2]}"} for index in range(400)]
    actual, _ = cluster_records(copies + others, must_agree=["branch"])
    assert actual == {frozenset(range(0, 400, 2)), frozenset(range(1, 400, 2))}


def test_reason_weights_sum_to_the_log_odds(cluster_records):
    people = generate_contacts(100)
    partial_copies = [{"surname": person["surname"], "born": person["born"]} for person in people[:20]]
    _, result = cluster_records(people + people[:20] + partial_copies)
    uncertain_links = [link for link in result if link.confidence < 0.999]
    assert uncertain_links
    for link in uncertain_links:
        actual = 1 / (1 + math.exp(-sum(reason.weight for reason in link.reasons)))
        assert actual == pytest.approx(link.confidence, abs=0.01)


def test_repeated_names_in_a_single_column_are_duplicates(cluster_records):
    names = [{"name": person["name"]} for person in generate_people(500)]
    assert cluster_records(names + names[:10])[0] == {frozenset([index, 500 + index]) for index in range(10)}


@pytest.mark.parametrize(
    "document",
    ["", ':a :name "Ada" .', ":a :knows :b . :c :knows :b .", ':a :name "Ada" . :b :age 3 .', ":a a :Person ."],
)
@pytest.mark.parametrize("top_k", [None, 2])
def test_degenerate_graphs_have_no_duplicates(document, top_k, align_turtle):
    assert not align_turtle(document, top_k=top_k).asserted


def test_stated_links_are_certain_and_join_clusters(align_turtle):
    people = generate_people(50)
    result = align_turtle(format_records("a", people + people[:1]) + ":a50 owl:sameAs :a1 .")
    assert result.clusters() == [[f"{EX}a0", f"{EX}a1", f"{EX}a50"]]
    assert result.explain(f"{EX}a1", f"{EX}a50").statement.confidence == 1


def test_top_k_and_explain_score_pairs_outside_the_clusters(align_turtle):
    people = generate_people(50)
    result = align_turtle(format_records("a", people + people[:1]), top_k=1)
    best_candidates = {statement.subject: statement.object for statement in result}
    assert best_candidates[f"{EX}a0"] == f"{EX}a50"
    assert best_candidates[f"{EX}a50"] == f"{EX}a0"
    assert result.explain(f"{EX}a50", f"{EX}a7").statement.confidence < 0.01


def test_small_table_links_people_who_have_moved(write_table):
    people = generate_people(30)
    moved_people = [
        person | {"town": f"Elsewhere{letter * 3}"} for person, letter in zip(people, "abcdef", strict=False)
    ]
    records, ids = assign_ids(people + moved_people, 0)
    expected = {frozenset({ids[index], ids[30 + index]}) for index in range(6)}
    assert get_clustered_ids(align(write_table("people", records))) == expected
