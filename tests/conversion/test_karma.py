"""Karma's worksheet commands, and the interpreter for its transforms."""

import json

import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld import ParseError, ResourceLimitError
from graphweld.conversion.karma import evaluator
from tests.conversion.support import MAPPING_PREFIXES
from tests.support import convert_to_bytes

NESTED_RECORDS = [{"a": "x, y", "t": [{"k": "m", "v": 1, "w": "p"}, {"k": "n", "v": 2, "w": "p"}]}]


def create_command(name, **parameters):
    """Return an entry of a worksheet history. A parameter that is a tuple is a column path."""

    def encode_parameter(value):
        return [{"columnName": column_name} for column_name in value] if isinstance(value, tuple) else value

    return {
        "commandName": f"{name}Command",
        "inputParameters": [{"name": key, "value": encode_parameter(value)} for key, value in parameters.items()],
    }


def create_transform(code, sibling_path=("a",), default=""):
    """Return a command that computes the column `new`, in the table of the column at `sibling_path`."""
    return create_command(
        "SubmitPythonTransformation",
        hNodeId=sibling_path,
        newColumnName="new",
        transformationCode=code,
        errorDefaultValue=default,
    )


@pytest.fixture
def replay_command(write_file):
    """A function that applies a command to JSON records, and returns the sorted values at a column path."""

    def convert_records(records, command, column_path):
        history = ox.Literal(json.dumps([command]))
        column = ox.Literal(json.dumps(column_path))
        model = f"""{MAPPING_PREFIXES} [] <http://isi.edu/integration/karma/dev#hasWorksheetHistory> {history} .
            :m rr:logicalTable [ rr:tableName "t" ] ; rr:subjectMap [ rr:termType rr:BlankNode ] ;
            rr:predicateObjectMap [ rr:predicate :p ; rr:objectMap [ rr:column {column} ] ] ."""
        nquads = convert_to_bytes(write_file("t.json", json.dumps(records)), write_file("model.ttl", model))
        return sorted(quad.object.value for quad in ox.parse(nquads, ox.RdfFormat.N_QUADS))

    return convert_records


def test_split_creates_a_nested_table(replay_command):
    command = create_command("SplitValues", hNodeId=("a",), delimiter=",", newColName="b")
    assert replay_command(NESTED_RECORDS, command, ["b", "Values"]) == ["x", "y"]


def test_unfold_pivots_a_nested_table(replay_command):
    command = create_command("Unfold", keyhNodeId=("t", "k"), valuehNodeId=("t", "v"))
    assert replay_command(NESTED_RECORDS, command, ["Unfold: t", "n", "Values"]) == ["2"]


def test_transform_reads_the_columns_of_ancestor_rows(replay_command):
    command = create_transform("return getValue('a')[0] + getValue('v')", ("t", "k"))
    assert replay_command(NESTED_RECORDS, command, ["t", "new"]) == ["x1", "x2"]


def test_transform_divides_as_python2_and_gives_the_default_on_failure(replay_command):
    command = create_transform("return int(getValue('a')) / 2", default="?")
    assert replay_command([{"a": "1"}, {"a": "x"}], command, ["new"]) == ["0", "?"]


def test_transform_does_not_evaluate_a_cell(replay_command):
    cell = "__import__('os').getcwd()"
    assert replay_command([{"a": cell}], create_transform("return getValue('a')"), ["new"]) == [cell]


@pytest.mark.parametrize(
    ("code", "expected_error", "expected_cause"),
    [
        ("import os", ParseError, "syntax Import"),
        ("return open('x')", ParseError, "function open"),
        ("return eval(getValue('a'))", ParseError, "function eval"),
        ("return ''.__class__", ParseError, "attribute __class__"),
        ("return '{0.real}'.format(1)", ParseError, "attribute format"),
        ("return 9 ** 9", ParseError, "syntax Pow"),
        ("while True: pass", ResourceLimitError, "steps"),
        ("return 'a' * 10000000000", ResourceLimitError, "too large"),
        ("return '%9999999999d' % 1", ResourceLimitError, "too large"),
        ("return list(range(10000000000))", ResourceLimitError, "too large"),
        ("s = 'ab'\nwhile True: s = s.replace('a', s)", ResourceLimitError, "too large"),
        ("n = 9\nwhile True: n = n * n", ResourceLimitError, "too large"),
        ("a = []\na.append(a)\nreturn a", ResourceLimitError, "too large"),
    ],
)
def test_transform_rejects_unsupported_or_unbounded_code(replay_command, code, expected_error, expected_cause):
    with pytest.raises(expected_error, match=f"transform of new .*{expected_cause}"):
        replay_command([{"a": "1"}], create_transform(code), ["new"])


def test_transform_limits_its_total_output(replay_command):
    with pytest.raises(ResourceLimitError, match=r"transform of new .*too much text"):
        replay_command([{"a": "1"}] * 3, create_transform("return 'x' * 500000"), ["new"])


EXPRESSION_TEMPLATES = [
    *("({} + {})", "({} == {})", "({} < {} <= {})", "({} and {} or {})", "({} if {} else {})", "({})[{}:{}]"),
    *("({})[{}]", "len({})", "[{}, {}]", "({} in {})", "({}).split({})", "({}).replace({}, {})", "({}).find({})"),
    *("(not {})", "str({})"),
]
EXPRESSION_STRATEGY = st.recursive(
    st.sampled_from(["'a b'", "' '", "''", "0", "1", "(-1)", "None"]),
    lambda operand: st.builds(str.format, st.sampled_from(EXPRESSION_TEMPLATES), operand, operand, operand),
    max_leaves=9,
)


def interpret_expression(expression):
    return evaluator.run_transform(evaluator.parse_transform(f"return {expression}", ()), {})


def capture_outcome(evaluate, expression):
    try:
        return evaluate(expression)
    except (*evaluator.CELL_ERRORS, AttributeError):
        return "error"


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@given(st.lists(EXPRESSION_STRATEGY, min_size=8, max_size=8))
def test_interpreter_agrees_with_python(expressions):
    for expression in expressions:
        assert capture_outcome(interpret_expression, expression) == capture_outcome(eval, expression)
