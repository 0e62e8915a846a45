import io

import graphweld
from graphweld.cli.review_prompt import prompt_for_decisions


def test_review_lists_the_queue_outside_a_terminal(store_copy, run_cli, write_file):
    listed = graphweld.read_result(write_file("queue.tsv", run_cli("review", store_copy, "--limit", 3)[0]))
    with graphweld.Engine(store_copy) as engine:
        assert list(listed) == [item.statement for item in engine.review(3)]
        assert {item.run.partition("-")[0] for item in engine.review(task="align")} == {"align"}


def test_prompt_records_undoes_and_skips(store_copy, monkeypatch):
    with graphweld.Engine(store_copy) as engine:
        items = engine.review(3)
        statements = [item.statement for item in items]
        monkeypatch.setattr("sys.stdin", io.StringIO("r\nu\na\nwhat\ns\nr\n"))
        prompt_for_decisions(engine, items)
        actual = [engine.explain(statement.subject, statement.object).statement.confidence for statement in statements]
        assert actual == [1, statements[1].confidence, 0]
        assert {item.statement for item in engine.review()} & set(statements) == {statements[1]}


def test_sample_lists_its_questions_outside_a_terminal(store_copy, run_cli, write_file):
    stdout, stderr = run_cli("review", store_copy, "--sample", 5)
    with graphweld.Engine(store_copy) as engine:
        sample = engine.review_sample(5)
    listed = graphweld.read_result(write_file("sample.tsv", stdout))
    assert list(listed) == [item.statement for item in sample.questions]
    assert stderr.strip() == sample.summary


def test_sample_prompts_and_prints_the_precision_in_a_terminal(store_copy, run_cli, monkeypatch):
    monkeypatch.setattr("graphweld.cli.review_commands._is_interactive", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO("a\nr\na\na\n"))
    assert "Measured precision: 0.750 (3 of 4)" in run_cli("review", store_copy, "--sample", 4)[0]


def test_sample_errors_name_the_flags(integrated_store, run_cli):
    assert "--sample must be an integer" in run_cli("review", integrated_store, "--sample", 0, status=1)[1]
    assert "--run needs --sample" in run_cli("review", integrated_store, "--run", "any", status=1)[1]
