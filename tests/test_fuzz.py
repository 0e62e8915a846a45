"""Mutation fuzzing of Graphweld's own parsers. Each must return a valid result or raise InputError."""

import io
import re
import shutil
from contextlib import suppress

import pytest
import rdflib
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import graphweld
from graphweld import InputError
from graphweld.conversion.karma import evaluator
from tests.support import ROOT

SPECIAL_TOKENS = [
    *"\"'<>{}[]()&!?#,;:.=*%\\\t\n\r\0 é\u2028",
    *("", "-1", "1e999", "nan", "9" * 5000, "->", "[]", "{}", "null", "_:b"),
]
INDEX_STRATEGY = st.integers(0, 10**6)
MUTATIONS_STRATEGY = st.lists(
    st.tuples(INDEX_STRATEGY, INDEX_STRATEGY, st.sampled_from(["special", "delete", "copy_token", "copy_line"])),
    min_size=1,
    max_size=3,
)
TRANSFORM_CODE = """words = getValue("a").lower().replace("-", " ").split(" ")
key = ""
for index in range(len(words)):
    if words[index].find("b") >= 0 and not index % 2:
        key = key + words[index][1:3].strip() * 2
return "x/%s" % key if key else words[-1]
"""
allow_function_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def mutate_text(text, mutations):
    """Replace whole tokens or lines, so that much of the result still passes the outer syntax."""
    for target_index, replacement_index, operation in mutations:
        pieces = text.splitlines(keepends=True) if operation == "copy_line" else re.findall(r"\w[\w:]*|\s+|\W", text)
        if not pieces:
            break
        if operation == "special":
            replacement = SPECIAL_TOKENS[replacement_index % len(SPECIAL_TOKENS)]
        elif operation == "delete":
            replacement = ""
        else:
            replacement = pieces[replacement_index % len(pieces)]
        pieces[target_index % len(pieces)] = replacement
        text = "".join(pieces)
    return text


def mutate_file(path, mutations):
    path.write_text(mutate_text(path.read_text(encoding="utf-8"), mutations), encoding="utf-8")


@pytest.mark.parametrize(
    ("file_name", "format_name"),
    [("a.tsv", None), ("a.csv", None), ("a.sssom.tsv", None), ("a.rdf", "alignment"), ("a.ttl", None)],
)
@allow_function_fixtures
@given(MUTATIONS_STRATEGY)
def test_read_result_handles_mutated_files(file_name, format_name, example_links, tmp_path, mutations):
    path = tmp_path / file_name
    graphweld.Result(example_links[:2]).save(path, format_name)
    mutate_file(path, mutations)
    with suppress(InputError):
        result = graphweld.read_result(path)
        assert all(0 <= statement.confidence <= 1 for statement in result)
        result.save(io.BytesIO(), "nt")


@pytest.fixture(scope="module")
def family_graph():
    """An engine, and its source with a small family tree."""
    engine = graphweld.Engine(progress=False)
    lines = (
        f"<a:{parent}> <a:#child> <a:{child}> . <a:{child}> <a:#sibling> <a:x> ."
        for parent, child in ("ab", "ac", "bd")
    )
    return engine, engine.load(rdflib.Graph().parse(data="\n".join(lines), format="turtle"))


@allow_function_fixtures
@given(MUTATIONS_STRATEGY)
def test_complete_handles_mutated_rules(family_graph, tmp_path, mutations):
    engine, source = family_graph
    rules_path = shutil.copyfile(ROOT / "examples/families.rules", tmp_path / "a.rules")
    mutate_file(rules_path, mutations)
    with suppress(InputError):
        result = engine.complete(source, rules=rules_path, method="rules")
        assert all(0 <= statement.confidence <= 1 for statement in result)


@pytest.mark.parametrize("file_name", ["books.ttl", "books-r2rml.ttl", "books-karma.ttl"])
@allow_function_fixtures
@given(MUTATIONS_STRATEGY)
def test_convert_handles_mutated_mappings(file_name, tmp_path, mutations):
    directory = shutil.copytree(ROOT / "mappings", tmp_path / "mappings", dirs_exist_ok=True)
    mutate_file(directory / file_name, mutations)
    table = None if file_name == "books.ttl" else directory / "books.csv"
    with suppress(InputError):
        assert graphweld.convert(table, mapping=directory / file_name, output=io.BytesIO()).triples >= 0


@given(MUTATIONS_STRATEGY)
def test_interpreter_handles_mutated_transforms(mutations):
    functions = {"getValue": lambda column_name: "Ab-cd eb"}
    with suppress(SyntaxError, evaluator.KarmaRejectionError, *evaluator.CELL_ERRORS):
        body = evaluator.parse_transform(mutate_text(TRANSFORM_CODE, mutations), functions)
        assert len(str(evaluator.run_transform(body, functions))) < 10**7
