from statistics import fmean

import pytest

from graphweld import Engine, InputError
from graphweld.rdf.vocabulary import SAME_AS
from tests.pipeline.support import create_engine_with_run, decide_items, make_links, store_run

LINKS = make_links([0.99] * 80 + [0.6] * 20 + [0.3] * 10)


def is_true(link):
    return link.confidence > 0.9


def answer_sample(engine, size):
    decide_items(engine, engine.review_sample(size).questions, is_true)
    return engine.review_sample(size)


def test_unanswered_sample_has_only_the_prediction():
    sample = create_engine_with_run(LINKS).review_sample(30)
    assert sample.population == 100
    assert sample.precision is None
    assert sample.interval == (0, 1)
    assert sample.predicted_precision == pytest.approx(0.912)
    assert "Unanswered: 30" in sample.summary


def test_sample_is_reproducible_and_extends_a_smaller_one():
    expected = create_engine_with_run(LINKS).review_sample(10).questions
    assert create_engine_with_run(LINKS[::-1]).review_sample(30).questions[:10] == expected


def test_sample_of_all_links_measures_the_precision_exactly():
    sample = answer_sample(create_engine_with_run(LINKS), 1000)
    assert sample.size == 100
    assert sample.precision == pytest.approx(0.8)
    assert sample.interval == (0.8, 0.8)


def test_decisions_after_a_skipped_question_do_not_count():
    engine = create_engine_with_run(LINKS)
    questions = engine.review_sample(10).questions
    decide_items(engine, questions[:3] + questions[4:], is_true)
    sample = engine.review_sample(10)
    assert sample.answered == 3
    assert sample.questions == [questions[3]]


def test_decision_counts_in_either_direction():
    engine = create_engine_with_run(LINKS)
    link = engine.review_sample(1).questions[0].statement
    engine.reject(link.object, link.subject)
    assert engine.review_sample(1).precision == 0


def test_decisions_from_the_queue_do_not_change_the_measurement():
    engine = create_engine_with_run(LINKS)
    decide_items(engine, engine.review(40), is_true)
    assert answer_sample(engine, 30) == answer_sample(create_engine_with_run(LINKS), 30)


def test_run_without_the_rejected_links_gets_an_independent_sample():
    engine = create_engine_with_run(LINKS)
    sampled_links = {item.statement for item in engine.review_sample(30).questions}
    answer_sample(engine, 30)
    store_run(engine, [link for link in LINKS if is_true(link) or link not in sampled_links])
    assert engine.review_sample(30).answered < 5


def test_sample_is_uniform():
    engine = create_engine_with_run(LINKS)
    proportions = []
    for omitted_index in range(60):  # each population has its own order
        store_run(engine, LINKS[:omitted_index] + LINKS[omitted_index + 1 :])
        proportions.append(fmean(is_true(item.statement) for item in engine.review_sample(30).questions))
    assert fmean(proportions) == pytest.approx(79 / 99, abs=0.025)


def test_integration_is_sampled_by_task(integrated_store):
    with Engine(integrated_store, read_only=True) as engine:
        sample = engine.review_sample(1000)
        assert {item.statement.predicate for item in sample.questions} == {SAME_AS}
        assert sample.population == sum(run.asserted for run in engine.runs() if run.task == "align")
        assert {item.run.partition("-")[0] for item in engine.review_sample(5, task="match").questions} == {"match"}


@pytest.mark.parametrize(
    ("confidences", "arguments", "expected_message"),
    [
        ([0.3], {}, "align-1 asserted nothing"),
        ([0.9], {"size": 0}, "`size` must be an integer of at least 1; got 0"),
        ([0.9], {"run": "align-2"}, "no run align-2"),
        ([0.9], {"task": "type"}, "The store has no result of type"),
        ([0.9], {"run": "align-1", "task": "type"}, "The run align-1 has no result of type"),
    ],
)
def test_sample_rejects_invalid_arguments(confidences, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_engine_with_run(make_links(confidences)).review_sample(**{"size": 10} | arguments)
