"""The conversions, explanations and evaluation of a Result."""

import pickle

import pytest
import rdflib

from graphweld import Result, Statement, evaluate, read_result
from graphweld.evidence import Evidence, GraphPattern, Reason
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.results.evaluation import Scores
from graphweld.statements import Status
from tests.support import EX, LIBRARY_NS, make_seed_pairs

IRI_A, IRI_B, IRI_C, IRI_D = (EX + name for name in "abcd")


def test_result_round_trips_through_a_dataframe(example_links):
    frame = example_links.to_dataframe()
    assert frame.shape == (14, 6)
    assert list(read_result(frame)) == list(example_links)


def test_result_round_trips_through_pickle(example_links):
    assert list(pickle.loads(pickle.dumps(example_links))) == list(example_links)


def test_result_round_trips_through_rdflib(example_links):
    assert set(example_links.to_rdflib().predicates()) == {rdflib.OWL.sameAs}
    assert sorted(read_result(example_links.to_rdflib(provenance=True))) == sorted(example_links)


def test_result_displays_its_summary_and_a_preview(example_links):
    assert "14 links between library" in repr(example_links)
    assert "and 4 more" in example_links._repr_html_()


def test_explain_shows_the_compared_values(example_links):
    assert "Verne, Jules" in str(example_links.explain(LIBRARY_NS + "p2"))


def test_explain_escapes_html_and_control_characters():
    explanation = Result([Statement(IRI_A, SAME_AS, IRI_B, 1, "=cmd() <script>\x1b[2J")]).explain(IRI_A)
    assert "<script>" not in explanation._repr_html_()
    assert "\x1b" not in str(explanation)


@pytest.mark.parametrize("convert_evidence", [lambda evidence: evidence, str], ids=["structured", "serialized"])
def test_explain_builds_a_query_for_each_graph_pattern(convert_evidence):
    pattern = GraphPattern(f"?subject <{EX}p> ?object .")
    evidence = Evidence.from_reasons([Reason("name", 1.0, "text"), Reason("path", 2.0, pattern)])
    explanation = Result([Statement(IRI_A, SAME_AS, IRI_B, 0.9, convert_evidence(evidence))]).explain(IRI_A)
    assert explanation.queries == [
        f"SELECT * WHERE {{ VALUES (?subject ?object) {{ (<{IRI_A}> <{IRI_B}>) }} {pattern} }}"
    ]


def test_evaluate_counts_the_links_outside_the_gold_standard():
    links = make_seed_pairs(range(40))
    scores = evaluate(links, links[:10])
    assert scores.precision == 1
    assert scores.unjudged == 30
    assert scores.min_precision == 0.25
    assert evaluate(links, links[:10], complete=True).precision == 0.25


def test_evaluate_matches_a_manual_calculation():
    statements = [
        Statement(IRI_B, SAME_AS, IRI_A, 0.9),
        Statement(IRI_C, SAME_AS, EX + "x", 0.7),
        Statement(IRI_C, SAME_AS, IRI_D, 0.2, status=Status.CANDIDATE),
        Statement(EX + "y", SAME_AS, EX + "z", 0.9),
    ]
    gold_pairs = [(IRI_A, IRI_B), (IRI_C, IRI_D)]
    expected = Scores(
        precision=0.5,
        recall=0.5,
        f1=0.5,
        calibration_error=0.4,
        hits_at_1=0.5,
        hits_at_3=1,
        hits_at_10=1,
        mrr=0.75,
        right=1,
        wrong=1,
        missed=1,
        unjudged=1,
    )
    assert evaluate(statements, gold_pairs) == pytest.approx(expected)
    assert evaluate(statements, gold_pairs, complete=True).precision == pytest.approx(1 / 3)
