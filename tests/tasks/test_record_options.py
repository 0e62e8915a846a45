"""The options `key`, `ignore`, `must_agree` and `config`."""

import json

import polars as pl
import pytest

from graphweld import Engine, InputError, ParseError, align
from graphweld.alignment.options import AlignOptions
from graphweld.evidence import Origin
from graphweld.rdf.vocabulary import SAME_AS, get_local_name
from graphweld.server.http_errors import HTTPError
from graphweld.server.task_schema import parse_task_submission
from tests.support import EX, TABLE_NS, format_records, generate_people, get_asserted_pairs, make_diagonal_pairs

PEOPLE = generate_people(20)
CHANGED_PEOPLE = [PEOPLE[0] | {"born": "1850-01-01"}, PEOPLE[1] | {"born": None}, *PEOPLE[2:]]


@pytest.fixture
def table_paths(write_file):
    """Two tables of the same people. The first has another birth date in `shop`, and the second none."""
    shop = pl.DataFrame(CHANGED_PEOPLE).rename({"born": "birth date"})
    return [write_file("crm.csv", pl.DataFrame(PEOPLE).write_csv()), write_file("shop.csv", shop.write_csv())]


def list_left_keys(result):
    return {get_local_name(statement.subject) for statement in result.asserted if statement.predicate == SAME_AS}


def list_phones(start):
    return {person["phone"] for person in PEOPLE[start:]}


def test_key_ends_the_row_iris(table_paths):
    actual = {(link.subject, link.object) for link in align(*table_paths, key="Phone")}
    assert actual == {(f"{TABLE_NS}crm/row/{phone}", f"{TABLE_NS}shop/row/{phone}") for phone in list_phones(0)}


@pytest.mark.parametrize("source", ["crm", "1"])
def test_key_of_one_source_replaces_the_general_key(source, table_paths):
    links = align(*table_paths, key=["phone", f"{source}:born"])
    actual = {(get_local_name(link.subject), get_local_name(link.object)) for link in links}
    assert actual == {(person["born"], person["phone"]) for person in PEOPLE}


def test_key_applies_to_nested_tables_and_frames(write_file):
    result = align(write_file("people.json", json.dumps({"people": PEOPLE})), pl.DataFrame(PEOPLE), key="phone")
    assert [get_local_name(link.subject) for link in result] == [get_local_name(link.object) for link in result]
    assert list_left_keys(result) == {person["phone"] for person in PEOPLE}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "phon"}, "`key`: phon is no column .* nearest are: phone"),
        ({"ignore": "twon"}, "`ignore`: twon is no column or property of crm or shop. The nearest are: town"),
        ({"ignore": "shop:born"}, "shop:born is no column or property of shop"),
        ({"ignore": "shops:town"}, "shops:town is no column"),
        ({"must_agree": "born"}, "only crm has born. Write LEFT=RIGHT"),
        ({"must_agree": "born=birth_date"}, "birth_date is no column .* nearest are: birth date"),
    ],
)
def test_invalid_name_is_an_error(options, message, table_paths):
    with pytest.raises(InputError, match=message):
        align(*table_paths, **options)


def test_unknown_key_loads_no_source(table_paths):
    with Engine() as engine:
        with pytest.raises(InputError):
            engine.align(*table_paths, key="phon")
        assert not engine.sources()


def test_key_of_a_stored_source_must_be_the_stored_one(table_paths):
    with Engine() as engine:
        expected = engine.align(*table_paths, key="phone")
        assert list(engine.align("crm", "shop", key="phone")) == list(expected)
        with pytest.raises(InputError, match="give the table's file"):
            engine.align("crm", "shop", key="name")


@pytest.mark.parametrize("name", ["phone", EX + "phone", f"<{EX}phone>"])
def test_ignoring_a_property_equals_removing_it(name, write_file):
    def align_people(people, **options):
        return list(align(*(write_file(f"{side}.ttl", format_records(side, people)) for side in "ab"), **options))

    assert align_people(PEOPLE, ignore=name) == align_people([person | {"phone": None} for person in PEOPLE])


def test_ignored_key_is_no_evidence_through_the_iri(table_paths):
    evidence = " ".join(link.evidence for link in align(*table_paths, key="name", ignore="name"))
    assert PEOPLE[5]["phone"] in evidence
    assert PEOPLE[5]["name"] not in evidence


@pytest.mark.parametrize("name", ["born=birth date", "shop:birth date = crm:born"])
def test_must_agree_forbids_only_different_values(name, table_paths):
    with Engine() as engine:
        link = next(link for link in engine.align(*table_paths, key="phone") if PEOPLE[0]["phone"] in link.subject)
        result = engine.align(*table_paths, must_agree=name)
        reason = engine.explain(link.subject, link.object).reasons[0]
    assert list_left_keys(result) == list_phones(1)
    assert "1 field that must agree" in result.summary
    assert reason == (Origin.DISAGREEMENT, None, f'born = birth date ("{PEOPLE[0]["born"]}" against "1850-01-01")')


def test_must_agree_compares_nested_values_and_labels_of_objects(write_file):
    left = format_records("a", PEOPLE) + ':a0 :home [ :land "Peru" ] . :a1 :home [ :land "Peru", "Chile" ] .'
    right = format_records("b", PEOPLE) + ':b0 :land :c1 . :b1 :land :c1 . :c1 rdfs:label "CHILE" .'
    result = align(write_file("a.ttl", left), write_file("b.ttl", right), must_agree="land")
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(1, 20))


def test_must_agree_binds_in_deduplication(write_file):
    path = write_file("a.ttl", format_records("a", PEOPLE) + format_records("b", CHANGED_PEOPLE[:5]))
    assert get_asserted_pairs(align(path, must_agree="born")) == make_diagonal_pairs(range(1, 5))


def test_integrate_applies_each_name_to_the_sources_that_have_it(table_paths, write_file):
    third_path = write_file("club.csv", pl.DataFrame(PEOPLE).drop("born").with_columns(note=1).write_csv())
    with Engine() as engine:
        engine.integrate(third_path, *table_paths, steps="align")
        result = engine.integrate(
            third_path, *table_paths, steps="align", key="phone", ignore="note", must_agree="2:born=birth date"
        )
    assert list_left_keys(result) == list_phones(0)
    assert len(result.asserted) == 3 * len(PEOPLE) - 2  # one record is left out of its cluster of three


def test_config_is_merged_into_the_options(write_file):
    path = write_file("a.toml", 'key = "id"\nmust-agree = ["born"]\n[sources.crm]\nignore = "notes"\n')
    expected = AlignOptions(key="id", must_agree="born", ignore=["crm:notes", "town"])
    assert AlignOptions(config=path, ignore="town") == expected
    assert AlignOptions(config=path, key="sku").key == ("sku",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('key = "id"\nignore = notes\n', "a.toml, line 2: invalid TOML"),
        ('ignor = "notes"', "a.toml: there is no setting ignor. The nearest are: ignore"),
        ("[sources.crm]\nkey = 7", "sources.crm.key must be a string or a list of strings; got 7"),
        ('sources = "crm"', "sources must hold one table for each source"),
    ],
)
def test_invalid_config_is_an_error(content, message, write_file):
    with pytest.raises(ParseError, match=message):
        AlignOptions(config=write_file("a.toml", content))


@pytest.mark.parametrize("task_name", ["align", "integrate"])
def test_http_config_is_an_object_and_never_a_path(task_name):
    body = {"task": task_name, "sources": ["a", "b"], "must_agree": ["born"]}
    assert parse_task_submission(body | {"config": {"ignore": "town"}}).options["config"] == {"ignore": "town"}
    with pytest.raises(HTTPError, match="cannot name a file"):
        parse_task_submission(body | {"config": "a.toml"})
