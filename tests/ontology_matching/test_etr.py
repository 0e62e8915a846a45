"""The components of ETR, on an ontology that is small enough to compute the expected values manually.

Painter is a subclass of Artist (award), which is a subclass of Person (name). Place (name) is a separate root.
"""

from math import exp, log2

import numpy as np
import pytest

import graphweld
from graphweld.errors import ResourceLimitError
from graphweld.features.ontology import extract_ontology
from graphweld.ontology_matching import fca_context, wordnet
from graphweld.ontology_matching.models import specificity
from tests.support import EX

ARTISTS_TURTLE = """
:Artist rdfs:subClassOf :Person . :Painter rdfs:subClassOf :Artist .
:name rdfs:domain [ owl:unionOf (:Person :Place) ] . :award rdfs:domain :Artist .
:ann a :Artist ; :name "Ann" . :bob a :Artist ; :name "Bob" ; :award :prize .
"""
ARTIST, PAINTER, PERSON, PLACE, AWARD, NAME = range(6)  # the term ids
SYNSET_LINE_BYTES = 60


@pytest.fixture
def parse_ontology(write_file):
    def parse_turtle(turtle):
        engine = graphweld.Engine()
        return extract_ontology(engine._database.store, engine.load(write_file("o.ttl", turtle)).graph)

    return parse_turtle


def parse_table(text, separator):
    return [line.replace(EX, "").split(separator) for line in text.splitlines()]


def compute_context_and_specificities(ontology):
    class_relations = specificity.build_class_context(ontology.terms).present
    return class_relations, specificity.compute_specificities(ontology.terms, class_relations, ontology.types.sum(0))


def write_wordnet(directory, hypernym_by_word):
    offset_by_word = {word: f"{SYNSET_LINE_BYTES * index:08}" for index, word in enumerate(hypernym_by_word)}
    data_lines = []
    index_lines = []
    for word, hypernym in hypernym_by_word.items():
        pointers = f"001 @ {offset_by_word[hypernym]} n 0000" if hypernym else "000"
        data_lines.append(f"{offset_by_word[word]} 03 n 01 {word} 0 {pointers} |".ljust(SYNSET_LINE_BYTES - 1) + "\n")
        index_lines.append(f"{word} n 1 1 @ 1 0 {offset_by_word[word]}\n")
    (directory / "data.noun").write_text("".join(data_lines))
    (directory / "index.noun").write_text("".join(index_lines))


def test_class_context_inherits_properties(run_cli, write_file):
    stdout, _ = run_cli("context", write_file("o.ttl", ARTISTS_TURTLE))
    assert parse_table(stdout, "\t") == [
        ["class", "award", "name"],
        ["Artist", "1", "1"],
        ["Painter", "1", "1"],
        ["Person", "0", "1"],
        ["Place", "-1", "1"],
    ]


def test_entity_context_distinguishes_directions(run_cli, write_file, tmp_path):
    output_path = tmp_path / "out.csv"
    run_cli("context", write_file("o.ttl", ARTISTS_TURTLE), "--of", "entities", "-o", output_path)
    assert parse_table(output_path.read_text(), ",") == [
        ["entity", "award", "^award", "name"],
        ["ann", "0", "-1", "1"],
        ["bob", "1", "-1", "1"],
        ["prize", "-1", "1", "-1"],
    ]


def test_context_rejects_too_many_cells(write_file, tmp_path, monkeypatch):
    monkeypatch.setattr(fca_context, "MAX_CELL_COUNT", 7)
    with pytest.raises(ResourceLimitError, match="4 rows and 2 columns"):
        graphweld.Engine().context(write_file("o.ttl", ARTISTS_TURTLE), tmp_path / "out.csv")


def test_specificities_follow_their_definitions(parse_ontology):
    _, actual = compute_context_and_specificities(parse_ontology(ARTISTS_TURTLE))
    # Two of four classes have an award, from layer 2 of 3. With two instances and one per class, they weigh 4 of 6.
    award_entropy = -(2 / 3) * log2(2 / 3) - (1 / 3) * log2(1 / 3)
    assert actual[:, 2 * AWARD] == pytest.approx([exp(-0.5), 2 / 3, award_entropy])
    assert actual[:, 2 * NAME] == pytest.approx([exp(-1.5), 1 / 3, 0], abs=1e-6)
    assert not actual[:, 2 * NAME + 1].any()


def test_similarities_follow_their_definition(parse_ontology):
    class_relations, specificities = compute_context_and_specificities(parse_ontology(ARTISTS_TURTLE))
    property_ids = np.array([AWARD, NAME])
    alignment = specificity.build_relation_alignment(property_ids, property_ids, (6, 6))
    vectors = specificity.build_similarity_vectors(class_relations, class_relations, [specificities] * 2, alignment)
    for kind_specificities, (left_vectors, right_vectors) in zip(specificities, vectors, strict=True):
        actual = (left_vectors @ right_vectors.T).toarray()
        award_specificity = kind_specificities[2 * AWARD]
        name_specificity = kind_specificities[2 * NAME]
        assert actual[ARTIST, PAINTER] == pytest.approx((award_specificity + name_specificity) / 2)
        assert actual[ARTIST, PLACE] == pytest.approx((name_specificity / 2 + name_specificity / 1) / 2)
        assert actual[PLACE, ARTIST] == actual[ARTIST, PLACE]
        assert not actual[AWARD].any()  # a property has no properties


def test_layers_handle_cycles_and_multiple_parents(parse_ontology):
    ontology = parse_ontology(
        ":A rdfs:subClassOf :B . :B rdfs:subClassOf :A . :C rdfs:subClassOf :A . :D rdfs:subClassOf :C, :B ."
    )
    assert specificity.compute_layers(ontology.terms).tolist() == [1, 1, 2, 2]


def test_wu_palmer_similarity_uses_the_deepest_common_ancestor(tmp_path, monkeypatch):
    write_wordnet(tmp_path, {"entity": None, "animal": "entity", "dog": "animal", "cat": "animal", "stone": "entity"})
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    compare_words = wordnet.load_wu_palmer_similarity()
    actual = [compare_words("dog", word) for word in ("dog", "cat", "stone", "unknown")]
    assert actual == [1, 4 / 6, 2 / 5, 0]


def test_wu_palmer_similarity_is_unavailable_without_wordnet(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path / "missing"))
    assert wordnet.load_wu_palmer_similarity() is None


def test_disabled_groups_are_absent_from_the_evidence(write_file):
    paths = [write_file(f"{name}.ttl", f"@prefix : <{EX}{name}#> . {ARTISTS_TURTLE}") for name in "ab"]
    disabled_groups = ["wordnet", *specificity.SPECIFICITY_KINDS]
    result = graphweld.match(*paths, method="etr", encoder="none", without=disabled_groups, top_k=3)
    assert len(result.asserted) == 6
    assert {reason.signal for statement in result for reason in statement.reasons} == {"strings", "prior", "rivals"}
