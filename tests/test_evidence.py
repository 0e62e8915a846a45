import pickle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import graphweld
from graphweld.evidence import Evidence, GraphPattern, Origin, Reason, parse_reasons
from graphweld.statements import Statement
from tests.support import generate_people

# Fragments that resemble the separators of the serialization.
SIGNALS = st.lists(st.sampled_from(["a", "Price", ":", ": ", " ", "+1.0", " -2.5", "~"]), min_size=1).map("".join)
WEIGHTS = st.none() | st.integers(-999, 999).map(lambda tenths: tenths / 10)
DETAILS = st.lists(st.sampled_from(["a", ":", ": ", " ", " +1.0", '"'])).map("".join)


@given(st.lists(st.builds(Reason, SIGNALS, WEIGHTS, DETAILS), max_size=4))
@example([Reason("value of Price: EUR", 4.2, '"1.50"')])
@example([Reason("value of Price:", 4.2, "a"), Reason("rate +1.0")])
def test_serialization_round_trips(reasons):
    actual = parse_reasons(str(Evidence.from_reasons(reasons)))
    assert [(signal.rstrip(), *rest) for signal, *rest in actual] == [
        (signal.rstrip(), *rest) for signal, *rest in reasons
    ]


def test_bar_in_a_signal_does_not_start_another_reason():
    serialized = str(Evidence.from_reasons([Reason("a | b", 1.0, "c | d")]))
    assert parse_reasons(serialized) == [Reason("a ¦ b", 1.0, "c ¦ d")]


def test_statement_keeps_the_exact_reasons_also_when_pickled():
    expected = [Reason("name", 1.2345, "a|b")]
    statement = Statement("urn:a", "urn:p", "urn:b", 0.9, Evidence.from_reasons(expected))
    assert statement.reasons == expected
    assert pickle.loads(pickle.dumps(statement)).reasons == expected


@pytest.mark.parametrize("origin", Origin)
def test_origin_survives_serialization(origin):
    serialized = str(Evidence.from_reasons([Reason(origin), Reason("name", 1.0)]))
    assert Statement("urn:a", "urn:p", "urn:b", 1.0, serialized).origin is origin


def test_origin_label_in_a_detail_is_no_origin():
    serialized = str(Evidence.from_reasons([Reason("name", 1.0, Origin.ACCEPTED.value)]))
    assert Statement("urn:a", "urn:p", "urn:b", 1.0, serialized).origin is None


def test_graph_pattern_survives_serialization():
    reasons = [Reason("path", 1.0, GraphPattern("?subject <urn:p> ?object .")), Reason("name", 1.0, "Rome.")]
    assert [type(reason.detail) for reason in parse_reasons(str(Evidence.from_reasons(reasons)))] == [GraphPattern, str]


def test_column_name_with_a_colon_keeps_its_weight_in_a_saved_result(write_file, tmp_path):
    table = "name,Phone: home\n" + "".join(f"{person['name']},{person['phone']}\n" for person in generate_people(40))
    graphweld.align(write_file("left.csv", table), write_file("right.csv", table)).save(tmp_path / "links.tsv")
    weights = {reason.signal: reason.weight for reason in graphweld.read_result(tmp_path / "links.tsv")[0].reasons}
    assert weights["value of Phone: home"] > 0
