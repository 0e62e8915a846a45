"""`type` and `complete` as steps of `integrate`, under given links and matches."""

import pytest

from graphweld import Engine
from graphweld.pipeline import merged_input
from graphweld.pipeline.execution import execute_job
from graphweld.pipeline.registry import TASKS
from graphweld.rdf.vocabulary import OWL, RDF_TYPE, RDFS, SAME_AS
from graphweld.statements import Statement, Status
from graphweld.tasks.merged_job import EntityClusters, EntityLink
from tests.support import EX


@pytest.fixture
def load_steps(write_file):
    """Load Turtle texts as sources. The returned function runs a step on them, and maps triples to statements."""

    def load_sources(*texts):
        engine = Engine(progress=False)
        sources = [engine.load(write_file(f"source{index}.ttl", text)) for index, text in enumerate(texts)]

        def run_step(task_name, upstream_statements):
            task = TASKS[task_name]
            job = engine._runner.create_job(sources, task.create_step_options({"encoder": "none"}), lambda _: None)
            job.upstream_statements = {"upstream": upstream_statements}
            record, _, _ = execute_job(task, job, is_merged=True)
            return {tuple(iri.removeprefix(EX) for iri in item.triple): item for item in record.statements}

        return run_step

    return load_sources


def create_link(left, right, confidence, predicate=SAME_AS):
    return Statement(EX + left, predicate, EX + right, confidence)


def generate_animals(prefix, classes=("Bird", "Fish"), untyped_count=0):
    """Return 40 animals, of which the even ones fly and the odd ones swim. The first `untyped_count` have no class."""
    lines = []
    for index in range(40):
        lines.append(f":{prefix}{index} :{prefix}{'Swims' if index % 2 else 'Flies'} {index} .")
        if index >= untyped_count:
            lines.append(f":{prefix}{index} a :{classes[index % 2]} .")
    return "\n".join(lines)


def list_signals(statement):
    return [reason.signal for reason in statement.reasons]


def test_entity_gets_the_class_of_its_source_although_its_counterpart_has_one_in_another_vocabulary(load_steps):
    run_step = load_steps(generate_animals("b", ("Pet", "Pet")), generate_animals("a", untyped_count=2))
    actual = run_step("type", [create_link(f"b{index}", f"a{index}", 0.6) for index in range(40)])
    assert set(actual) == {("a0", RDF_TYPE, "Bird"), ("a1", RDF_TYPE, "Fish")}
    assert actual["a0", RDF_TYPE, "Bird"].confidence > 0.8
    assert "link" not in list_signals(actual["a0", RDF_TYPE, "Bird"])


def test_counterpart_counts_against_a_class_as_far_as_the_link_is_certain(load_steps):
    run_step = load_steps(generate_animals("a", untyped_count=4), generate_animals("b"))
    links = [create_link(f"a{index}", f"b{index}", 0.99) for index in range(3, 40)]
    actual = run_step("type", [*links, create_link("a0", "b1", 0.99), create_link("a1", "b0", 0.55)])
    assert ("a3", RDF_TYPE, "Fish") not in actual, "the counterpart states it"
    assert "link" in list_signals(actual["a0", RDF_TYPE, "Bird"])
    confidences = [actual[entity, RDF_TYPE, name].confidence for entity, name in (("a0", "Bird"), ("a1", "Fish"))]
    assert confidences[0] < confidences[1]


def test_class_that_is_disjoint_with_that_of_the_counterpart_is_left_for_review(load_steps):
    run_step = load_steps(generate_animals("a", untyped_count=1), ":b0 a :Rock . :Rock owl:disjointWith :Bird .")
    actual = run_step("type", [create_link("a0", "b0", 0.9)])
    assert actual["a0", RDF_TYPE, "Bird"].status == Status.REVIEW


@pytest.mark.parametrize(("link_confidence", "expected_status"), [(0.9, Status.ASSERTED), (0.501, Status.REVIEW)])
def test_type_that_rests_on_a_link_carries_its_uncertainty(load_steps, link_confidence, expected_status):
    """Only its counterpart's facts say that x is a bird."""
    run_step = load_steps(generate_animals("a") + ':x :nickname "Tweety" .', ":y :aFlies 3 .")
    triple = "x", RDF_TYPE, "Bird"
    certain = run_step("type", [create_link("x", "y", 1.0)])[triple]
    actual = run_step("type", [create_link("x", "y", link_confidence)])[triple]
    assert actual.confidence == pytest.approx(certain.confidence * link_confidence, abs=1e-3)
    assert actual.status == expected_status
    assert actual.reasons[-1].detail == f"x = y, with confidence {link_confidence}"
    assert "link" not in list_signals(certain)


def generate_employment():
    """The first source lacks the employers of p0 and p1, and only the second says who employs p0."""
    left = "".join(f":p{index} :worksFor :c{index % 20} . " for index in range(2, 120))
    left += "".join(f":c{index % 20} :employs :p{index} . " for index in range(1, 120))
    return left + ":p0 :age 3 . :p0 a :Person . ", ":c0 :employs :q0 . :q0 :age 3 . :q1 :age 4 ."


def test_fact_carries_the_uncertainty_of_only_those_links_that_its_path_crosses(load_steps):
    run_step = load_steps(*generate_employment())
    certain = run_step("complete", [create_link("p0", "q0", 1.0), create_link("p1", "q1", 1.0)])
    actual = run_step("complete", [create_link("p0", "q0", 0.8), create_link("p1", "q1", 0.8)])
    linked_fact = "p0", "worksFor", "c0"
    assert actual[linked_fact].confidence == pytest.approx(0.8 * certain[linked_fact].confidence, abs=1e-3)
    assert actual[linked_fact].reasons[-1].detail == "p0 = q0, with confidence 0.8"
    assert actual["p1", "worksFor", "c1"] == certain["p1", "worksFor", "c1"]


def test_facts_that_the_view_entails_are_not_proposed(load_steps):
    run_step = load_steps(*generate_employment())
    assert ("p1", "worksFor", "c1") in run_step("complete", [])
    actual = run_step("complete", [create_link("employs", "worksFor", 0.7, OWL + "inverseOf")])
    assert [statement for statement in actual.values() if statement.status == Status.ASSERTED] == []


def test_second_step_reuses_the_merged_sources_and_sees_the_new_types(load_steps, monkeypatch):
    merge_calls = []
    merge_sources = merged_input._merge_sources
    monkeypatch.setattr(merged_input, "_merge_sources", lambda *args: merge_calls.append(1) or merge_sources(*args))
    run_step = load_steps(
        generate_animals("a", untyped_count=1) + ":a0 :near :z . :a2 :near :z . :near a owl:SymmetricProperty .",
        ":near rdfs:range :Fish . :Bird owl:disjointWith :Fish . :b0 :age 1 .",
    )
    links = [create_link("a0", "b0", 0.9), create_link("Bird", "Animal", 0.9, RDFS + "subClassOf")]
    run_step("type", links)
    with_type = run_step("complete", [*links, Statement(EX + "a0", RDF_TYPE, EX + "Bird", 0.9)])
    assert len(merge_calls) == 1
    assert ("z", "near", "a0") not in with_type or with_type["z", "near", "a0"].status != Status.ASSERTED
    assert run_step("complete", links)["z", "near", "a0"].status == Status.ASSERTED


def test_members_are_joined_by_the_weakest_link_of_their_widest_path():
    links = [
        EntityLink(0.9, "a", "b"),
        EntityLink(0.6, "b", "c"),
        EntityLink(0.99, "c", "d"),
        EntityLink(0.55, "a", "d"),
    ]
    clusters = EntityClusters(dict.fromkeys("bcde", "a"), links)
    assert clusters.find_joining_links("a", "b") == {links[0]}
    assert clusters.find_joining_links("a", "d") == {links[1]}
    assert clusters.find_joining_links("d", "d") == set()
    assert clusters.find_joining_links("a", "e") == set(), "no inferred link is needed, so a source states it"
    assert clusters.find_cluster_links("a") == {links[1]}
