"""Writing and reading the file formats of results."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld import InputError, ParseError, Result, Statement, read_result
from graphweld.evidence import Evidence, Reason
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.results import delimited
from graphweld.results.formats import MAPPING_FORMATS
from graphweld.statements import Status
from tests.support import EX

IRI_A = EX + "a"
IRI_B = EX + "b"
EXTENSIONS = ["tsv", "csv", "tsv.gz", "sssom.tsv", "alignment.rdf", "ttl", "nt", "nq", "trig", "rdf", "jsonld"]
IRI_STRATEGY = st.text("abé北/#,;%20'", max_size=5).map(lambda text: EX + text.replace("%", "%25"))
STATEMENT_STRATEGY = st.builds(
    Statement,
    IRI_STRATEGY.filter(lambda iri: iri.count("#") < 2),
    st.just(SAME_AS),
    st.sampled_from([IRI_A, "urn:x:1"]),
    st.floats(0, 1),
    st.text(max_size=20).map(lambda text: Evidence.from_reasons([Reason("name", 1.5, f'"{text}"')])),
    st.sampled_from(Status),
)
TABLE_TOKENS = [*'\t\n\r,;"#<>: \0', "subject\tobject\n", "subject_id,object_id\n", "sep=", "urn:a", "1"]


@pytest.mark.parametrize("extension", EXTENSIONS)
@given(statements=st.lists(STATEMENT_STRATEGY, max_size=4, unique_by=lambda statement: statement.triple))
def test_save_and_read_round_trip(extension, statements, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / f"links.{extension}"
    Result(statements).save(path)
    has_status = not extension.startswith(MAPPING_FORMATS)
    expected = statements if has_status else Result(statements).asserted
    assert sorted(read_result(path)) == sorted(expected)


def test_save_and_read_round_trip_through_a_workbook(example_links, tmp_path):
    example_links.save(tmp_path / "links.xlsx")
    assert list(read_result(tmp_path / "links.xlsx")) == list(example_links)


@given(st.lists(st.sampled_from(TABLE_TOKENS)).map("".join))
def test_parse_statement_table_returns_iris_or_names_the_file(text):
    try:
        statements = delimited.parse_statement_table(text, "x.tsv").statements
    except InputError as error:
        assert str(error).startswith("x.tsv")
    else:
        assert all(":" in statement.subject for statement in statements)


@pytest.mark.parametrize(
    "content",
    [
        f"{IRI_A}\t{IRI_B}\n",
        f"Known pairs\n\nSubject;OBJECT\r\n<{IRI_A}>; <{IRI_B}>\r\n;\r\n",
        f"sep=,\nobject,note,subject\n{IRI_B},x,{IRI_A}\n",
        f"sep=;\n{IRI_A};{IRI_B}\n",
        f"subject\tobject\n{IRI_A}\t{IRI_B}".encode("utf-16"),
        f"subject\tobject\n{IRI_A}\t{IRI_B}".encode("utf-8-sig"),
    ],
)
def test_read_result_accepts_each_file_variant(content, write_file):
    statements = read_result(write_file("seeds.csv", content))
    assert [statement.triple for statement in statements] == [(IRI_A, SAME_AS, IRI_B)]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("left,right\n1,2", "expected a header"),
        (f"subject,object\n{IRI_A},{IRI_B}\n{IRI_A},", "line 3: the object is missing"),
        (f"subject,object\n{IRI_A},b c", "line 2: 'b c' is not an IRI"),
        (f"subject,object,confidence\n{IRI_A},{IRI_B},7", "line 2: the confidence '7'"),
    ],
)
def test_read_result_rejects_invalid_tables(content, expected_message, write_file):
    with pytest.raises(ParseError, match=f"x.csv.*{expected_message}"):
        read_result(write_file("x.csv", content))


def test_save_escapes_formulas_in_csv():
    file = io.BytesIO()
    Result([Statement(IRI_A, SAME_AS, IRI_B, 1, "=cmd() <script>\x1b[2J")]).save(file, "csv")
    (record,) = csv.DictReader(file.getvalue().decode().splitlines())
    assert record["evidence"].startswith("'=")


def test_save_keeps_the_old_file_on_failure(write_file):
    path = write_file("links.nt", "old")
    with pytest.raises(SyntaxError):
        Result([Statement("no iri", SAME_AS, IRI_B, 1)]).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


def test_save_query_keeps_strings_as_text_for_spreadsheets(engine, write_file, tmp_path):
    engine.load(write_file("g.ttl", ':a :p "=1+1", -5, "007" .'))
    for file_name in ("out.csv", "out.xlsx"):
        engine.save_query("SELECT ?o { ?s ?p ?o } ORDER BY STR(?o)", tmp_path / file_name)
    assert (tmp_path / "out.csv").read_text().split() == ["o", "-5", "007", "'=1+1"]
    _, *cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(-5, "n"), ("007", "s"), ("=1+1", "s")]
