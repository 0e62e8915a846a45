"""`align` between two tables: surrogate keys, repeats, lookalikes and partial overlap."""

import random
import re

import pytest

from graphweld import Engine, align
from tests.alignment.records import (
    add_typo,
    assign_ids,
    generate_contacts,
    generate_date,
    generate_papers,
    get_linked_ids,
)
from tests.support import TABLE_NS, format_records, generate_people, get_asserted_pairs, make_diagonal_pairs


@pytest.fixture
def link_records(write_table):
    """Align two lists of records, and return the linked pairs of their indices, and the result."""

    def link(left_records, right_records, **options):
        left_records, left_ids = assign_ids(left_records, "left")
        right_records, right_ids = assign_ids(right_records, "right")
        result = align(write_table("left", left_records), write_table("right", right_records, seed=1), **options)
        return {(left_ids.index(left), right_ids.index(right)) for left, right in get_linked_ids(result)}, result

    return link


def make_index_pairs(indices):
    return {(index, index) for index in indices}


def select_columns(records, *columns):
    return [{column: record[column] for column in columns} for record in records]


def number_records(records):
    return [{"id": number} | record for number, record in enumerate(records, 1)]


def test_equal_serial_ids_link_nothing(write_table):
    people = select_columns(generate_people(360), "name")
    left = write_table("left", number_records(people[:200]))
    right = write_table("right", number_records(people[160:]))
    assert get_linked_ids(align(left, right)) == {(str(161 + index), str(1 + index)) for index in range(40)}


def test_a_serial_id_that_the_sources_share_links_rows_without_other_values(write_table):
    people = number_records(select_columns(generate_people(150), "name", "town"))
    anonymized = [person | {"name": ""} if person["id"] % 5 == 0 else person for person in people]
    actual = get_linked_ids(align(write_table("left", people), write_table("right", anonymized)))
    assert actual == make_index_pairs(map(str, range(1, 151)))


def test_summary_names_the_ignored_keys_and_seeds_admit_them(write_table):
    left = write_table("left", number_records(select_columns(generate_people(60), "name")))
    right = write_table("right", number_records(select_columns(generate_people(60), "town")))
    result = align(left, right)
    assert not result.asserted
    assert "Ignored as surrogate keys: id of left and id of right" in result.summary
    seeds = [(f"{TABLE_NS}{left.stem}/row/{number}", f"{TABLE_NS}{right.stem}/row/{number}") for number in (1, 2, 3)]
    assert get_linked_ids(align(left, right, seeds=seeds)) == make_index_pairs(map(str, range(1, 61)))


def test_relatives_in_two_tables_are_not_linked(link_records):
    rng = random.Random(0)
    people = generate_contacts(200)
    relatives = [
        person | {"first_name": other["first_name"], "born": generate_date(rng)}
        for person, other in zip(people[100:150], people[150:], strict=True)
    ]
    actual, _ = link_records(people[:150], people[:100] + relatives)
    assert actual == make_index_pairs(range(100))


def test_people_who_moved_are_linked(link_records):
    people = generate_contacts(150)
    addresses = select_columns(generate_contacts(50, seed=1), "street", "town", "phone")
    moved = [person | address for person, address in zip(people[100:], addresses, strict=True)]
    actual, _ = link_records(people, people[:100] + moved)
    assert actual == make_index_pairs(range(150))


def test_different_actors_of_one_episode_are_not_linked(align_turtle):
    episodes = select_columns(generate_people(80, seed=1), "name", "born")
    actors = select_columns(generate_people(100), "name")
    documents = []
    for prefix, cast in (("a", actors[:80]), ("b", actors[:60] + actors[80:])):
        credits = "".join(f":{prefix}{100 + index} :actor :{prefix}{index} ." for index in range(80))
        documents.append(format_records(prefix, cast) + format_records(prefix, episodes, 100) + credits)
    result = align_turtle(*documents)
    assert get_asserted_pairs(result) == make_diagonal_pairs([*range(60), *range(100, 180)])


def test_a_row_is_not_the_entity_that_its_cell_names(link_records):
    countries = select_columns(generate_people(60, seed=1), "name")
    rng = random.Random(0)
    people = [{"name": person["name"], "country": rng.choice(countries)["name"]} for person in generate_people(50)]
    assert not link_records(people, countries)[0]
    markets = [{"country": country["name"], "offices": rng.randint(1, 9)} for country in countries]
    assert link_records(markets, countries)[0] == make_index_pairs(range(60))


def test_works_by_one_artist_are_not_linked(link_records):
    rng = random.Random(0)
    artists = [person | {"artist": person["name"]} for person in generate_people(150)]
    titles = select_columns(generate_people(300, seed=1), "name")
    works = [rng.choice(artists) | title for title in titles]
    untitled_works = select_columns(works[150:], "artist", "born", "town", "phone")
    assert not link_records(works[:150], works[150:])[0]
    actual, result = link_records(works[:150], untitled_works)
    assert not actual
    assert result.review
    assert "works by one artist" in result.summary


def test_swapped_name_columns_are_linked(link_records):
    people = select_columns(generate_contacts(200), "first_name", "surname", "town")
    swapped = [person | {"first_name": person["surname"], "surname": person["first_name"]} for person in people[:15]]
    actual, _ = link_records(people[:170], swapped + people[15:140] + people[170:])
    assert actual == make_index_pairs(range(140))


def test_initials_are_linked_to_full_names(link_records):
    people = select_columns(generate_people(150), "name", "town")
    abbreviated = [person | {"name": re.sub(r"(?<=^.)\w+", ".", person["name"])} for person in people]
    assert link_records(people, abbreviated)[0] == make_index_pairs(range(150))


@pytest.mark.parametrize("cardinality", ["auto", "many-to-one"])
def test_any_number_of_repeats_is_linked(cardinality, link_records):
    customers = select_columns(generate_people(80), "name", "phone")
    buyer_indices = [0] * 300 + list(range(1, 60))
    actual, _ = link_records([customers[index] for index in buyer_indices], customers, cardinality=cardinality)
    assert actual == set(enumerate(buyer_indices))


def test_misspelled_repeats_are_linked_without_a_cardinality(link_records):
    rng = random.Random(0)
    people = select_columns(generate_people(100), "name", "born", "town")
    repeats = [person | {"name": add_typo(person["name"], rng)} for person in people[:15]]
    actual, _ = link_records(people, people + repeats)
    assert actual == make_index_pairs(range(100)) | {(index, 100 + index) for index in range(15)}


def test_a_model_number_with_a_suffix_decides_between_like_products(link_records):
    rng = random.Random(0)
    codes = [f"kx{number}" for number in rng.sample(range(100, 1000), 90)]
    families = [person["name"] for person in generate_people(30)]
    left = [{"name": f"{families[index // 3]} {code}"} for index, code in enumerate(codes)]
    right = [{"name": f"{record['name']}us"} for record in left]
    assert link_records(left, right)[0] == make_index_pairs(range(90))


class TestLowOverlap:
    """Each side has half of the papers, so many revisions are in the other source than their originals."""

    SHARED_COUNT = 30

    @pytest.fixture
    def tables(self):
        papers = generate_papers(2400)
        shared = generate_papers(30 * self.SHARED_COUNT, seed=1)[::30]
        return shared + papers[::2], shared + papers[1::2]

    def assert_true_overlap(self, summary, left_count):
        actual = float(re.search(r"Estimated overlap: ([\d.]+)% of left", summary)[1])
        assert actual == pytest.approx(100 * self.SHARED_COUNT / left_count, abs=1)

    def test_confidences_predict_the_precision(self, tables, link_records):
        actual, result = link_records(*tables)
        correct_count = len(actual & make_index_pairs(range(self.SHARED_COUNT)))
        mean_confidence = sum(link.confidence for link in result.asserted) / len(actual)
        assert correct_count >= 0.9 * self.SHARED_COUNT
        assert correct_count / len(actual) == pytest.approx(mean_confidence, abs=0.1)

    def test_summary_has_the_overlap_and_a_precision_range(self, tables, link_records):
        summary = link_records(*tables)[1].summary
        self.assert_true_overlap(summary, len(tables[0]))
        mean, lower, upper = map(
            float, re.search(r"links: (\S+), probably between (\S+) and (\d.\d\d)", summary).groups()
        )
        assert lower <= mean <= upper

    def test_seeds_do_not_raise_the_estimated_overlap(self, tables, write_table):
        (left, left_ids), (right, right_ids) = assign_ids(tables[0], "left"), assign_ids(tables[1], "right")
        paths = write_table("left", left), write_table("right", right)
        expected = list(zip(left_ids, right_ids, strict=True))[: self.SHARED_COUNT]
        seeds = [(f"{TABLE_NS}{paths[0].stem}/row/{a}", f"{TABLE_NS}{paths[1].stem}/row/{b}") for a, b in expected[:10]]
        self.assert_true_overlap(align(*paths, seeds=seeds).summary, len(left))

    def test_lookalikes_alone_are_not_asserted(self, tables, link_records):
        actual, _ = link_records(*(records[self.SHARED_COUNT :] for records in tables))
        assert not actual


@pytest.mark.parametrize("source_count", [1, 2])
def test_rejections_lower_the_confidence_of_similar_pairs(source_count, write_table):
    people = select_columns(generate_people(200), "name", "born", "town")
    variants = [person | {"town": f"{person['town']} North"} for person in people[100:160]]
    left, left_ids = assign_ids(people, "left")
    right, _ = assign_ids(people[:100] + variants, "right")
    tables = [left + right] if source_count == 1 else [left, right]
    paths = [write_table(f"table{index}", records) for index, records in enumerate(tables)]

    def list_variant_links(result):
        return [link for link in result.asserted if {link.subject[-12:], link.object[-12:]} & set(left_ids[100:])]

    with Engine() as engine:
        before = list_variant_links(engine.align(*paths))
        for link in before[:15]:
            engine.reject(link.subject, link.object)
        after = list_variant_links(engine.align(*paths))
    assert len(before) == 60
    assert sum(link.confidence for link in after) < 0.8 * sum(link.confidence for link in before[15:])
