"""What a task or a store adds to SSSOM and the Alignment format, and tasks on files of head, relation and tail."""

import pytest
import rdflib

from graphweld import Engine, InputError, align, integrate, match
from graphweld.evidence import Origin
from graphweld.rdf.vocabulary import OBO, SKOS
from graphweld.results.mapping_context import read_mapping_context
from graphweld.results.relations import NO_TERM_FOUND, SUBCLASS_OF
from graphweld.statements import Statement
from graphweld.tasks import job
from tests.results.test_mappings import parse_sssom, serialize_result
from tests.server.client import ServerProcess
from tests.support import (
    EX,
    LIBRARY,
    STOCK,
    format_records,
    generate_people,
    get_asserted_pairs,
    make_diagonal_pairs,
)

ANIMALS = ["lion", "tiger", "zebra"]
EXPECTED_MAPPINGS = [(f"ZOO:{index}", name, f"fauna:t{index}", name.title()) for index, name in enumerate(ANIMALS)]


@pytest.fixture
def ontology_paths(write_file):
    stanzas = "".join(f"[Term]\nid: ZOO:{index}\nname: {name}\n" for index, name in enumerate(ANIMALS))
    classes = "".join(
        f'fauna:t{index} a owl:Class; rdfs:label "{name.title()}"@en, "A{index}"@de .'
        for index, name in enumerate(ANIMALS)
    )
    return write_file("zoo.obo", stanzas), write_file("b.ttl", f"@prefix fauna: <{EX}id#> . {classes}")


def list_mappings(text):
    _, rows = parse_sssom(text)
    columns = ("subject_id", "subject_label", "object_id", "object_label")
    return sorted(tuple(row[column] for column in columns) for row in rows if not row.get("predicate_modifier"))


def test_sssom_has_the_prefixes_and_labels_of_the_sources(ontology_paths):
    text = serialize_result(match(*ontology_paths, encoder="none"), "sssom")
    assert list_mappings(text) == EXPECTED_MAPPINGS
    assert parse_sssom(text)[0]["curie_map"]["ZOO"] == OBO + "ZOO_"


def test_sssom_of_an_integration_has_prefixes_and_labels(ontology_paths):
    result = integrate(*ontology_paths, steps="match", encoder="none")
    assert list_mappings(serialize_result(result, "sssom")) == EXPECTED_MAPPINGS


def test_sssom_has_labels_after_the_store_is_released(monkeypatch):
    monkeypatch.setattr(job, "MIN_RELEASED_TRIPLES", 0)
    mappings = list_mappings(serialize_result(align(LIBRARY, STOCK), "sssom"))
    assert mappings
    assert all(all(mapping) for mapping in mappings)


def test_store_writes_decisions_without_the_source_files(ontology_paths, tmp_path, run_cli):
    with Engine(tmp_path / "store") as engine:
        engine.match(*ontology_paths, encoder="none")
        engine.reject(OBO + "ZOO_0", EX + "id#t0")
        engine.accept(OBO + "ZOO_1", EX + "id#t1")
    for path in ontology_paths:
        path.unlink()
    text, _ = run_cli("result", tmp_path / "store", "--format", "sssom")
    assert list_mappings(text) == EXPECTED_MAPPINGS[1:]
    actual = {
        row["subject_id"]: (row["predicate_modifier"], row["mapping_justification"]) for row in parse_sssom(text)[1]
    }
    assert actual == {
        "ZOO:0": ("Not", "semapv:ManualMappingCuration"),
        "ZOO:1": ("", "semapv:ManualMappingCuration"),
        "ZOO:2": ("", "semapv:CompositeMatching"),
    }
    _, message = run_cli("result", tmp_path / "store", "--review", "--format", "sssom", status=1)
    assert "holds only asserted statements" in message


def test_server_writes_the_mapping_formats(ontology_paths, tmp_path):
    with Engine(tmp_path / "store") as engine:
        source_names = [engine.load(path).name for path in ontology_paths]
    with ServerProcess(tmp_path / "store") as server:
        task = server.run_task({"task": "match", "sources": source_names, "encoder": "none"})
        path = f"/tasks/{task['id']}/result"
        assert list_mappings(server.send_get(path, format="sssom").text) == EXPECTED_MAPPINGS
        assert server.send_get(path, format="alignment").text.count("<Cell>") == len(ANIMALS)
        assert server.send_get(path, format="pdf").status == 400


@pytest.mark.parametrize("rdflib_format", ["turtle", "xml", "json-ld", None])
def test_each_rdf_syntax_gives_its_prefixes(rdflib_format, write_file):
    graph = rdflib.Graph().parse(data=f"@prefix zoo: <{EX}> . zoo:a zoo:b zoo:c .")
    source = write_file("a.owl", graph.serialize(format=rdflib_format, auto_compact=True)) if rdflib_format else graph
    with Engine() as engine:
        engine.load(source)
        assert engine.sources()[0].prefixes["zoo"] == EX


def test_context_finds_the_subsumptions_from_the_second_source(ontology_paths):
    statements = [
        Statement(EX + "id#t0", SUBCLASS_OF, OBO + "ZOO_1", 1),
        Statement(OBO + "ZOO_0", SUBCLASS_OF, EX + "id#t1", 1),
    ]
    with Engine() as engine:
        inputs = [engine.load(path) for path in ontology_paths]
        context = read_mapping_context(engine._database, inputs)
        context.bind_statements(engine._database, inputs, statements)
    assert context.second_source_subjects == {EX + "id#t0"}


def test_no_term_found_forbids_every_link_of_its_entity(write_file):
    paths = [write_file(f"{prefix}.ttl", format_records(prefix, generate_people(20))) for prefix in "ab"]
    rows = [("a0", NO_TERM_FOUND), ("b1", NO_TERM_FOUND)]
    seeds_path = write_file("seeds.csv", "".join(f"{EX}{name},{SKOS}exactMatch,{iri}\n" for name, iri in rows))
    result = align(*paths, seeds=seeds_path)
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(2, 20))
    assert result.explain(EX + "a0", EX + "b0").statement.origin is Origin.NEGATIVE_SEED


def test_complete_takes_the_names_of_a_triple_file(write_file):
    path = write_file("train.txt", "Alien: Covenant\tfollows\t/m/0x\n/m/0x\tfollows\tAlien 3\n")
    rules = write_file("a.rules", "follows(?a, ?b) & follows(?b, ?c) -> follows(?a, ?c)")
    with Engine() as engine:
        assert engine.load(path).triples == 2
        for options in (
            {"entity": "Alien: Covenant", "relations": "follows"},
            {"queries": [("?", "follows", "Alien 3")]},
        ):
            result = engine.complete("train", rules=rules, **options)
            assert result.evaluate([("Alien: Covenant", "follows", "Alien 3")]).recall == 1
        with pytest.raises(InputError, match="`queries` has names such as 'Emma', and library has none"):
            engine.complete(LIBRARY, queries=[("Emma", "author", "?")])
