"""Terms that look alike and are not equivalent, and the vocabularies that say so."""

import pytest

from tests.ontology_matching.support import format_hierarchy, get_matched_names, make_name

SIBLINGS = ["granite", "basalt", "marble", "slate", "quartz", "flint"]


@pytest.fixture
def match_siblings(match_turtle):
    """Matches two flat hierarchies that share SIBLINGS, and returns the matches of the further labels."""

    def run_match(left_labels, right_labels, left_axioms="", right_axioms=""):
        left = format_hierarchy({"root": SIBLINGS + left_labels}) + left_axioms
        right = format_hierarchy({"root": SIBLINGS + right_labels}) + right_axioms
        matched_names = get_matched_names(match_turtle(left, right))
        shared_names = {(name, name) for name in ["root", *SIBLINGS]}
        assert shared_names <= matched_names
        return matched_names - shared_names

    return run_match


@pytest.mark.parametrize(
    ("left_label", "right_label"),
    [
        ("small cell lung carcinoma", "non-small cell lung carcinoma"),
        ("alcoholic fatty liver disease", "nonalcoholic fatty liver disease"),
        ("saturated fatty acid", "unsaturated fatty acid"),
        ("migraine with aura", "migraine without aura"),
        ("primary hyperparathyroidism", "primary hypoparathyroidism"),
        ("glycogen storage disease type II", "glycogen storage disease type 3"),
        ("hepatitis A virus infection", "hepatitis C virus infection"),
        ("protein S deficiency", "protein C deficiency"),
        ("left coronary artery branch", "right coronary artery branch"),
        ("spinal muscular atrophy", "spinal muscular atrophy type 1"),
        ("heart failure", "congestive heart failure"),
        ("vehicle", "electric vehicle"),
        ("benches", "benches and stools"),
        ("cheese", "cheese knife"),
        ("breast cancer", "breast cancer screening"),
        ("tendril", "seed"),
    ],
)
def test_near_miss_is_not_equivalent(match_siblings, left_label, right_label):
    assert not match_siblings([left_label], [right_label])


def test_variants_of_a_negation_or_designator_match(match_siblings):
    pairs = [
        ("non-ferrous metal", "nonferrous metals"),
        ("collagen type IV", "type 4 collagen"),
        ("Crohn's disease", "Crohn disease"),
    ]
    actual = match_siblings(*map(list, zip(*pairs, strict=True)))
    assert actual == {(make_name(left), make_name(right)) for left, right in pairs}


def test_shared_acronym_is_no_match(match_siblings):
    actual = match_siblings(
        ["pulmonary embolism", "deoxyribonucleic acid"],
        ["physical education", "DNA"],
        'x:pulmonary_embolism skos:altLabel "PE" . x:deoxyribonucleic_acid skos:altLabel "DNA" .',
        'x:physical_education skos:altLabel "PE" .',
    )
    assert actual == {("deoxyribonucleic_acid", "DNA")}


def test_only_an_exact_synonym_matches_where_scopes_are_used(match_siblings):
    actual = match_siblings(
        ["fjord", "hill", "marsh", "cave"],
        ["inlet", "drumlin", "swamp", "grotto"],
        'x:fjord obo:hasBroadSynonym "inlet" . x:hill obo:hasNarrowSynonym "drumlin" . '
        'x:marsh obo:hasRelatedSynonym "swamp" . x:cave obo:hasExactSynonym "grotto" .',
    )
    assert actual == {("cave", "grotto")}


def test_deprecated_term_matches_only_while_data_uses_it(match_siblings):
    axioms = "x:shale owl:deprecated true . x:chalk owl:deprecated true . x:sample1 a x:chalk ."
    assert match_siblings(["shale", "chalk"], ["shale", "chalk"], axioms) == {("chalk", "chalk")}


@pytest.mark.parametrize(
    "axiom",
    [
        "a:shale skos:broadMatch b:shale .",
        "a:shale skos:narrowMatch b:shale .",
        "a:shale skos:relatedMatch b:shale .",
        "a:shale rdfs:subClassOf b:shale .",
        "a:shale owl:differentFrom b:shale .",
        "[] owl:sourceIndividual a:shale ; owl:assertionProperty skos:exactMatch ; owl:targetIndividual b:shale .",
        "[] owl:annotatedSource a:shale ; owl:annotatedProperty skos:exactMatch ; owl:annotatedTarget b:shale ; "
        '<https://w3id.org/sssom/predicate_modifier> "Not" .',
    ],
)
def test_stated_mapping_excludes_equivalence(match_siblings, axiom):
    assert not match_siblings(["shale"], ["shale"], axiom)


def test_only_a_unique_cross_reference_matches(match_siblings):
    actual = match_siblings(
        ["halite", "pyrite", "galena", "talc"],
        ["salt", "gold", "lead", "soap"],
        'x:halite obo:hasDbXref "MIN:17" . x:pyrite obo:hasDbXref "MIN:1" . x:galena obo:hasDbXref "MIN:1" . '
        'x:talc obo:hasDbXref "PMID:5" .',
        'x:salt obo:hasDbXref "min:17" . x:gold obo:hasDbXref "MIN:1" . x:soap obo:hasDbXref "PMID:5" .',
    )
    assert actual == {("halite", "salt")}


def test_hierarchy_overrules_an_equal_label(match_turtle):
    left = {"thing": ["animal", "hardware"], "animal": ["cat", "dog", "mouse"], "hardware": ["keyboard", "screen"]}
    right = {"thing": ["animal", "hardware"], "animal": ["cat", "dog"], "hardware": ["keyboard", "screen", "mouse"]}
    actual = get_matched_names(match_turtle(format_hierarchy(left), format_hierarchy(right)))
    assert actual == {(name, name) for name in ("thing", "animal", "hardware", "cat", "dog", "keyboard", "screen")}


def test_units_in_labels_exclude_equivalence(match_turtle):
    left = "x:totalRunningTimeInSeconds a owl:DatatypeProperty . x:title a owl:DatatypeProperty ."
    right = "x:totalRunningTimeInMinutes a owl:DatatypeProperty . x:title a owl:DatatypeProperty ."
    assert get_matched_names(match_turtle(left, right)) == {("title", "title")}


@pytest.mark.parametrize(("pair_count", "expected_count"), [(1, 0), (8, 8)])
def test_designator_is_ignored_only_if_its_omission_recurs(match_turtle, pair_count, expected_count):
    names = ["harbour", "airport", "market", "castle", "forest", "museum", "stadium", "garden"][:pair_count]
    left_lines = [f"{name} {number} line" for number, name in enumerate(names, 1)]
    subclasses = [f"night bus {number}" for number in range(1, 41)]  # here, the number does make a subclass
    left = format_hierarchy({"route": left_lines, "night bus": subclasses})
    right = format_hierarchy({"route": [f"{name} line" for name in names], "night bus": []})
    matches = get_matched_names(match_turtle(left, right)) - {("route", "route"), ("night_bus", "night_bus")}
    assert len(matches) == expected_count
    assert all(left_name.split("_")[0] == right_name.split("_")[0] for left_name, right_name in matches)


def test_acronym_is_not_learned_as_a_substitute_of_a_word(match_turtle):
    left = format_hierarchy({"person": ["festival chair", "festival member"]})
    right = format_hierarchy({"person": ["HR chair", "HR member"]})
    assert get_matched_names(match_turtle(left, right)) == {("person", "person")}
