from statistics import fmean

import numpy as np
import pytest
from scipy.special import expit

from graphweld.evidence import Origin
from graphweld.pipeline.calibration_questions import MIN_LINK_COUNT, TARGET_DECISION_COUNT
from graphweld.rdf.vocabulary import RDF_TYPE
from tests.pipeline.support import create_engine_with_run, decide_items, make_links, store_run

LINKS = make_links(expit(np.linspace(-1.3, 9.2, 400)).round(4).tolist())


def is_calibration_question(item):
    return "calibrates" in item.why


def list_calibration_confidences(items):
    return [item.statement.confidence for item in items if is_calibration_question(item)]


def test_queue_alternates_and_covers_the_range_of_confidences():
    items = create_engine_with_run(LINKS).review(30)
    assert list(map(is_calibration_question, items)) == [False, True] * 15
    assert len({item.statement for item in items}) == 30
    assert all(0.35 < item.statement.confidence < 0.65 for item in items[::2])
    assert min(list_calibration_confidences(items)) < 0.3
    assert max(list_calibration_confidences(items[:10])) > 0.999


def test_queue_is_deterministic_and_extends_a_shorter_one():
    assert create_engine_with_run(LINKS).review(9) == create_engine_with_run(LINKS[::-1]).review(40)[:9]


def test_single_questions_alternate_too():
    engine = create_engine_with_run(LINKS)
    items = []
    for _ in range(4):
        items += engine.review(1)
        decide_items(engine, items[-1:], lambda link: True)
    assert list(map(is_calibration_question, items)) == [False, True, False, True]


@pytest.mark.parametrize(("min_true_confidence", "lower", "upper"), [(0.5, 0.2, 0.9), (0.999, 0.99, 1)])
def test_questions_move_to_where_the_decisions_change(min_true_confidence, lower, upper):
    engine = create_engine_with_run(LINKS)
    decide_items(engine, engine.review(10), lambda link: link.confidence > min_true_confidence)
    assert lower < fmean(list_calibration_confidences(engine.review(10))) < upper


def test_confident_run_is_questioned_until_it_has_enough_decisions():
    links = make_links([0.9999] * 100)
    engine = create_engine_with_run(links)
    items = engine.review(100)
    assert len(items) == TARGET_DECISION_COUNT
    decide_items(engine, items[:10], lambda link: False)
    rejected_links = {item.statement for item in items[:10]}
    store_run(engine, [link for link in links if link not in rejected_links])
    assert len(engine.review(100)) == TARGET_DECISION_COUNT - 10


def test_calibration_questions_become_rarer_after_enough_decisions():
    engine = create_engine_with_run(LINKS)
    decide_items(engine, engine.review(TARGET_DECISION_COUNT), lambda link: link.confidence > 0.5)
    assert len(list_calibration_confidences(engine.review(24))) == 4


@pytest.mark.parametrize(
    "statements",
    [
        make_links([0.999] * (MIN_LINK_COUNT - 1)),
        [link._replace(evidence=Origin.SEED) for link in make_links([0.999] * 50)],
        [link._replace(predicate=RDF_TYPE) for link in make_links([0.999] * 50)],
    ],
    ids=["few links", "seeds", "types"],
)
def test_only_inferred_links_of_a_large_run_calibrate(statements):
    assert create_engine_with_run(statements).review() == []
