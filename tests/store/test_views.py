"""The incrementally maintained default graph and merged view, compared with a recomputation of each."""

from itertools import product
from typing import NamedTuple

import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st

from graphweld import Engine
from graphweld.rdf.vocabulary import MERGED_GRAPH, SAME_AS
from graphweld.statements import Statement, Status
from graphweld.store import merged, merged_refresh, provenance, runs
from graphweld.store.quads import dump_triples
from tests.store.integration import create_record, expand_name
from tests.store.support import apply_update, assert_default_graph_is_consistent
from tests.support import EX

SOURCE_NAMES = ("a", "b", "c")
ENTITIES = [f":{source}{index}" for source in SOURCE_NAMES for index in range(2)]
PROPERTIES = [":p", ":q", ":r"]
CLASSES = [":C", ":D", ":E"]


class Decision(NamedTuple):
    is_accepted: bool | None
    triple: tuple[str, str, str]


class Update(NamedTuple):
    operation: str
    source_name: str
    triple: tuple[str, str, str]


def generate_triples(subjects, predicates, objects):
    return st.sampled_from(list(product(subjects, predicates, objects)))


LINKS = generate_triples(ENTITIES + PROPERTIES, ["owl:sameAs"], ENTITIES + PROPERTIES)
AXIOMS = st.one_of(
    generate_triples(CLASSES, ["rdfs:subClassOf", "rdfs:subClassOf", "owl:equivalentClass"], CLASSES),
    generate_triples(PROPERTIES, ["rdfs:subPropertyOf", "owl:inverseOf", "owl:equivalentProperty"], PROPERTIES),
    generate_triples(PROPERTIES, ["rdfs:subPropertyOf", "owl:inverseOf"], ["rdf:type", "skos:broader"]),
)
FACTS = st.one_of(
    generate_triples(ENTITIES, [*PROPERTIES, "skos:broadMatch", "owl:differentFrom"], [*ENTITIES, ":C"]),
    generate_triples(ENTITIES, ["rdf:type"], CLASSES),
)
TRIPLES = LINKS | AXIOMS | FACTS
CONFIDENCES = st.dictionaries(TRIPLES, st.sampled_from([0.6, 0.7, 0.8, 0.9]), max_size=10)
DECISIONS = st.builds(Decision, st.sampled_from([True, False, None]), TRIPLES)
UPDATES = st.one_of(
    st.builds(Update, st.sampled_from(["INSERT", "INSERT", "DELETE"]), st.sampled_from(SOURCE_NAMES), TRIPLES),
    st.sampled_from([Update("DELETE", name, (f":{name}0", ":p", f":{name}1")) for name in SOURCE_NAMES]),
)


def create_records(confidences):
    """Return two runs that share the statements, of which one is a step, and the run that defines the merged view."""
    statements = [Statement(*map(expand_name, triple), confidence) for triple, confidence in confidences.items()]
    step_statements = [statement for statement in statements if statement.confidence in (0.6, 0.8)]
    return [
        create_record("step", step_statements, SOURCE_NAMES),
        create_record("other", list(set(statements) - set(step_statements)), SOURCE_NAMES),
        create_record("integration", [], SOURCE_NAMES, step_ids=["step"]),
    ]


def create_integrated_engine(confidences):
    engine = Engine()
    for name, class_ in zip(SOURCE_NAMES, CLASSES, strict=True):
        triples = f':{name}0 a {class_}; :p :{name}1; :r "text" . :{name}1 :q []'
        apply_update(engine, f"INSERT DATA {{ GRAPH <urn:graphweld:source:{name}> {{ {triples} }} }}")
    runs.write_runs(engine._database, create_records(confidences))
    return engine


def assert_views_are_consistent(engine):
    assert_default_graph_is_consistent(engine)
    store = engine._database.store
    merger = merged.Merger.from_store(store)
    expected_terms = merger.compute_canonical_iris()
    assert merger.compute_input_fingerprint() in store
    assert merged.read_canonical_iris(store) == expected_terms
    assert set(dump_triples(store, MERGED_GRAPH)) == merged_refresh.compute_view(merger, expected_terms)
    for (subject, predicate, object_), is_accepted in provenance.read_decisions(store).items():
        if predicate == SAME_AS and not is_accepted and subject != object_:
            left_term = f"<{subject}>"
            right_term = f"<{object_}>"
            assert expected_terms.get(left_term, left_term) != expected_terms.get(right_term, right_term)


@settings(max_examples=80)
@given(CONFIDENCES, st.lists(DECISIONS | UPDATES | TRIPLES, min_size=4, max_size=10))
def test_views_match_recomputation_after_every_change(confidences, changes):
    """A change that is a bare triple repeats the runs, with that statement added or removed."""
    engine = create_integrated_engine(confidences)
    assert_views_are_consistent(engine)
    for change in changes:
        if isinstance(change, Decision):
            runs.record_decision(engine._database, tuple(map(expand_name, change.triple)), change.is_accepted)
        elif isinstance(change, Update):
            graph = f"<urn:graphweld:source:{change.source_name}>"
            apply_update(engine, f"{change.operation} DATA {{ GRAPH {graph} {{ {' '.join(change.triple)} }} }}")
        else:
            if confidences.pop(change, None) is None:
                confidences[change] = 0.8
            runs.write_runs(engine._database, create_records(confidences))
        assert_views_are_consistent(engine)


def test_canonical_iris_are_read_without_building_the_view():
    engine = create_integrated_engine({(":a0", "owl:sameAs", ":b0"): 0.9})
    store = engine._database.store
    assert merged.read_canonical_iris(store) == {f"<{EX}b0>": f"<{EX}a0>"}
    assert not merged.has_merged_view(store)


def test_review_reports_contradicted_link_of_any_task():
    engine = create_integrated_engine({(":a0", "owl:sameAs", ":b0"): 0.8, (":a1", "owl:sameAs", ":b0"): 0.9})
    item = engine.review()[0]
    assert item.statement.triple == (EX + "a1", SAME_AS, EX + "b0")
    assert "contradicts" in item.why


def test_accepted_link_settles_only_the_candidates_from_the_same_source():
    engine = create_integrated_engine({})
    candidates = [Statement(EX + "a0", SAME_AS, EX + name, 0.4, status=Status.REVIEW) for name in ("b0", "b1", "c0")]
    runs.write_runs(engine._database, [create_record("step", candidates, SOURCE_NAMES)])
    engine.accept(EX + "a0", EX + "b0")
    assert [item.statement.object for item in engine.review()] == [EX + "c0"]


@given(st.lists(st.tuples(st.sampled_from(SOURCE_NAMES), st.sets(st.integers(0, 5))), max_size=6))
def test_default_graph_has_each_triple_once_after_any_loads(loads):
    engine = Engine()
    values_by_source = {}
    for source_name, values in loads:
        turtle = "".join(f"<{EX}s> <{EX}p> {value} ." for value in values)
        engine.load(rdflib.Graph().parse(data=turtle, format="ttl"), name=source_name)
        values_by_source[source_name] = values
        actual = sorted(int(row[0].value) for row in engine.query("SELECT ?o { ?s ?p ?o }"))
        assert actual == sorted(set().union(*values_by_source.values()))
