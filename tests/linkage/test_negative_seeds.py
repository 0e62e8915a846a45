"""Seeds that deny a link."""

import pytest

from graphweld import Engine, align, match, read_result
from graphweld.evidence import Origin
from graphweld.pipeline.seeds import read_seeds
from tests.support import EX, LIBRARY, SHOP, format_records, generate_people, get_asserted_pairs, make_diagonal_pairs

NEGATIVE_SEED = (EX + "b0", "owl:differentFrom", EX + "a0")
SSSOM_HEADER = f"#curie_map:\n#  ex: {EX}\nsubject_id\tpredicate_id\tobject_id\t"
CONTENT_BY_FILE_NAME = {
    "seeds.ttl": ":a0 owl:differentFrom :b0 . :a1 owl:sameAs :b1 .",
    "predicate.csv": f"{EX}a0,owl:differentFrom,{EX}b0\n{EX}a1,owl:sameAs,{EX}b1\n",
    "status.csv": f"subject,object,status\n{EX}a0,{EX}b0,Rejected\n{EX}a1,{EX}b1,asserted\n",
    "modifier.sssom.tsv": SSSOM_HEADER + "predicate_modifier\nex:a0\tskos:exactMatch\tex:b0\tNot\n"
    "ex:a1\towl:sameAs\tex:b1\t\nex:a2\tskos:broadMatch\tex:b2\tNot\n",
    "reviewed.sssom.tsv": SSSOM_HEADER
    + "reviewer_agreement\nex:a0\towl:sameAs\tex:b0\t-1.0\nex:a1\towl:sameAs\tex:b1\t1\n",
}


@pytest.fixture
def source_paths(write_file):
    return [write_file(f"{prefix}.ttl", format_records(prefix, generate_people(20))) for prefix in "ab"]


@pytest.mark.parametrize("file_name", CONTENT_BY_FILE_NAME)
def test_each_format_gives_negative_seeds(file_name, write_file):
    actual = read_seeds(write_file(file_name, CONTENT_BY_FILE_NAME[file_name]))
    assert actual == ([(EX + "a1", EX + "b1")], [(EX + "a0", EX + "b0")])


def test_result_omits_denied_rows(write_file):
    actual = read_result(write_file("status.csv", CONTENT_BY_FILE_NAME["status.csv"]))
    assert get_asserted_pairs(actual) == {("a1", "b1")}


def test_align_counts_and_honours_negative_seeds(source_paths):
    result = align(*source_paths, seeds=[NEGATIVE_SEED, (EX + "a0", "owl:differentFrom", EX + "unknown")])
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(1, 20))
    assert "2 negative seeds, 1 naming an entity that the sources lack" in result.summary


def test_store_keeps_negative_seeds_and_a_decision_overrides_them(source_paths):
    with Engine() as engine:
        engine.align(*source_paths, seeds=[NEGATIVE_SEED])
        assert engine.explain(EX + "a0", EX + "b0").statement.origin is Origin.NEGATIVE_SEED
        engine.accept(EX + "a0", EX + "b0")
        assert ("a0", "b0") in get_asserted_pairs(engine.align(*source_paths, seeds=[NEGATIVE_SEED]))


def test_integrate_honours_negative_seeds(source_paths):
    with Engine() as engine:
        engine.integrate(*source_paths, steps="align")
        result = engine.integrate(*source_paths, steps="align", seeds=[NEGATIVE_SEED])
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(1, 20))


def test_match_honours_negative_seeds():
    denied = match(LIBRARY, SHOP, encoder="none")[0]
    result = match(LIBRARY, SHOP, encoder="none", seeds=[(denied.subject, "owl:differentFrom", denied.object)])
    assert result.explain(denied.subject, denied.object).statement.origin is Origin.NEGATIVE_SEED
