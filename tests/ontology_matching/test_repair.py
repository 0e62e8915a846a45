"""The asserted correspondences make no class unsatisfiable."""

from hypothesis import given, settings
from hypothesis import strategies as st

import graphweld
from tests.ontology_matching.support import LEFT_NS, RIGHT_NS, declare_classes, get_matched_names
from tests.support import PREFIXES

SUBCLASS_OF = "rdfs:subClassOf"
DISJOINT_WITH = "owl:disjointWith"
CLASS_NAMES = ["Apple", "Bridge", "Cloud", "Desert", "Engine", "Forest"]
CLASS_NAME_STRATEGY = st.sampled_from(CLASS_NAMES)
AXIOMS_STRATEGY = st.lists(
    st.tuples(CLASS_NAME_STRATEGY, st.sampled_from([SUBCLASS_OF, SUBCLASS_OF, DISJOINT_WITH]), CLASS_NAME_STRATEGY),
    max_size=7,
)


def compute_unsatisfiable_classes(axioms, equivalences):
    """The oracle: take the transitive closure of subsumption, and return the classes below two disjoint ones."""
    subsumptions = {(first, second) for first, predicate, second in axioms if predicate == SUBCLASS_OF}
    subsumptions |= {*equivalences, *((second, first) for first, second in equivalences)}
    classes = {name for first, _, second in axioms for name in (first, second)}
    classes |= {name for pair in equivalences for name in pair}
    subsumptions |= {(name, name) for name in classes}
    for middle in classes:  # Warshall's algorithm
        subclasses = [name for name in classes if (name, middle) in subsumptions]
        superclasses = [name for name in classes if (middle, name) in subsumptions]
        subsumptions |= {(subclass, superclass) for subclass in subclasses for superclass in superclasses}
    return {
        name
        for first, predicate, second in axioms
        if predicate == DISJOINT_WITH and first != second
        for name in classes
        if (name, first) in subsumptions and (name, second) in subsumptions
    }


def test_repair_drops_the_least_probable_match_of_a_contradiction(match_turtle):
    left_axioms = "x:Mammal owl:disjointWith x:Fish . x:KillerWhale rdfs:subClassOf x:Mammal ."
    right_axioms = "x:KillerWhale rdfs:subClassOf x:Fish ."
    result = match_turtle(declare_classes("Animal Fish") + left_axioms, declare_classes("Animal Mammal") + right_axioms)
    contradictory_pairs = {(name, name) for name in ("Mammal", "Fish", "KillerWhale")}
    assert len(get_matched_names(result) & contradictory_pairs) == 2
    assert "Dropped 1 match" in result.summary
    assert any("unsatisfiable" in statement.evidence for statement in result.review)


@settings(max_examples=25)
@given(AXIOMS_STRATEGY, AXIOMS_STRATEGY)
def test_matches_make_no_class_unsatisfiable(tmp_path_factory, left_axioms, right_axioms):
    paths = []
    all_axioms = []
    for namespace, axioms in ((LEFT_NS, left_axioms), (RIGHT_NS, right_axioms)):
        turtle = "".join(f"x:{first} {predicate} x:{second} . " for first, predicate, second in axioms)
        path = tmp_path_factory.mktemp("ontology") / "ontology.ttl"
        path.write_text(f"{PREFIXES} @prefix x: <{namespace}> . {declare_classes(' '.join(CLASS_NAMES))} {turtle}")
        paths.append(path)
        all_axioms += [(namespace + first, predicate, namespace + second) for first, predicate, second in axioms]
    matches = [(statement.subject, statement.object) for statement in graphweld.match(*paths, encoder="none")]
    expected = compute_unsatisfiable_classes(all_axioms, [])
    actual = compute_unsatisfiable_classes(all_axioms, [pair for pair in matches if expected.isdisjoint(pair)])
    assert actual == expected
