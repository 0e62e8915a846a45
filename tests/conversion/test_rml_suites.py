"""The published conformance suites of R2RML and RML, and Karma's own test cases."""

import csv
import io
import re
import sqlite3
from contextlib import closing

import pyoxigraph as ox
import pytest

import graphweld
from tests.support import canonicalize_quads, convert_to_bytes

# These legacy cases expect a row with an invalid IRI to be dropped, which section 11 of R2RML calls a data error.
SKIP_INVALID_CASES = re.compile("RMLTC00(19|20)b-(CSV|JSON|XML)")
# These legacy cases are errors, as the newer suites confirm, but their metadata does not say so.
UNMARKED_ERROR_CASES = ("RMLTC0002g", "RMLTC0007h")
R2RML_CASE_QUERY = """PREFIX test: <http://purl.org/NET/rdb2rdf-test#> SELECT * {
    ?case <http://purl.org/dc/terms/identifier> ?name; test:database/test:sqlScriptFile ?script;
        test:mappingDocument ?mapping
    OPTIONAL { ?case test:hasExpectedOutput true; test:output ?output } }"""


def find_discrepancy(table, mapping_path, expected_path, **options):
    """Run a case, and return its unexpected error or differing quads. Without `expected_path`, it must be rejected."""
    try:
        actual = canonicalize_quads(convert_to_bytes(table, mapping_path, **options))
    except graphweld.InputError as error:
        return None if expected_path is None else str(error)
    if expected_path is None:
        return "not rejected"
    return sorted(actual ^ canonicalize_quads(expected_path.read_bytes()))


def assert_no_discrepancies(discrepancy_by_case, expected_case_count):
    assert len(discrepancy_by_case) == expected_case_count
    assert {name: discrepancy for name, discrepancy in discrepancy_by_case.items() if discrepancy} == {}


@pytest.mark.parametrize(("suite_name", "expected_case_count"), [("rml-core-tests", 76), ("rml-tests-legacy", 118)])
def test_convert_passes_the_rml_suite(unpack_dataset, suite_name, expected_case_count):
    suite_directory = unpack_dataset(suite_name)
    is_legacy = "legacy" in suite_name
    with open(suite_directory / "metadata.csv", encoding="utf-8") as file:
        metadata_by_case = {row.get("ID") or row["RML id"]: row for row in csv.DictReader(file)}
    discrepancy_by_case = {}
    for case_directory in sorted(suite_directory.glob("RMLTC*")):
        name = case_directory.name
        metadata = metadata_by_case.get(name, {})
        skip_invalid = is_legacy and bool(SKIP_INVALID_CASES.match(name))
        is_marked_error = (metadata.get("error") or metadata.get("error expected?")) == "true" and not skip_invalid
        is_unmarked_error = is_legacy and name.startswith(UNMARKED_ERROR_CASES)
        expected_path = None if is_marked_error or is_unmarked_error else case_directory / "output.nq"
        discrepancy_by_case[name] = find_discrepancy(
            None,
            case_directory / "mapping.ttl",
            expected_path,
            base=metadata.get("base_iri"),
            skip_invalid=skip_invalid,
        )
    assert_no_discrepancies(discrepancy_by_case, expected_case_count)


def check_r2rml_suite(suite_directory, create_database):
    """`create_database` runs the SQL script at a path, and returns the path or URL of the database."""
    manifest = ox.Store()
    manifest.load(path=suite_directory / "manifest.ttl", base_iri="http://example.org/")
    discrepancy_by_case = {}
    for case in manifest.query(R2RML_CASE_QUERY):
        case_directory = suite_directory / case["name"].value
        database = create_database(suite_directory / "databases" / case["script"].value)
        mapping_path = case_directory / case["mapping"].value
        expected_path = case_directory / case["output"].value if case["output"] else None
        discrepancy_by_case[case_directory.name] = find_discrepancy(database, mapping_path, expected_path)
    assert_no_discrepancies(discrepancy_by_case, 62)


def test_convert_passes_the_r2rml_suite_on_sqlite(unpack_dataset, tmp_path):
    def create_database(script_path):
        database_path = tmp_path / f"{script_path.stem}.sqlite"
        with closing(sqlite3.connect(database_path)) as connection:
            connection.executescript(re.sub("(?i) cascade", "", script_path.read_text(encoding="utf-8")))
        return database_path

    check_r2rml_suite(unpack_dataset("r2rml-tests"), create_database)


def test_convert_passes_the_r2rml_suite_on_postgresql(unpack_dataset, postgres_url):
    import psycopg

    def create_database(script_path):
        postgresql_script_path = script_path.with_stem(f"{script_path.stem}-postgresql")
        if postgresql_script_path.exists():
            script_path = postgresql_script_path
        with psycopg.connect(postgres_url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            connection.execute(script_path.read_text(encoding="utf-8"))
        return postgres_url

    check_r2rml_suite(unpack_dataset("r2rml-tests"), create_database)


def iter_karma_cases(suite_directory):
    """Yield the paths of each case's table, model and expected RDF."""
    for model_path in sorted(suite_directory.glob("model/*-model.ttl")):
        name = model_path.name.removesuffix("-model.ttl")
        yield suite_directory / f"csv/{name}.csv", model_path, suite_directory / f"standardrdf/{name}-rdf.ttl"
    for expected_path in sorted(suite_directory.glob("*/*.ttl")):
        model_path = expected_path.with_stem(f"{expected_path.stem}-model")
        if model_path.exists() and expected_path.parent.name != "augmentdata":
            table_paths = (expected_path.with_suffix(".json"), *expected_path.parent.glob("*.json"))
            yield next(path for path in table_paths if path.exists()), model_path, expected_path


def test_convert_reproduces_the_rdf_of_karma_models(data_directory):
    base = "http://example.org/"
    discrepancy_by_case = {}
    for table_path, model_path, expected_path in iter_karma_cases(data_directory / "other/karma-golden"):
        expected = canonicalize_quads(expected_path.read_bytes(), base, ox.RdfFormat.TURTLE)
        actual = canonicalize_quads(convert_to_bytes(table_path, model_path, base=base))
        discrepancy_by_case[model_path.name] = sorted(actual ^ expected)
    assert_no_discrepancies(discrepancy_by_case, 23)


def test_convert_rejects_a_karma_command_that_queries_a_server(data_directory):
    case_directory = data_directory / "other/karma-golden/augmentdata"
    with pytest.raises(graphweld.InputError, match="command AugmentData is not supported"):
        convert_to_bytes(case_directory / "schedule.json", case_directory / "augmentdata-model.ttl")


def test_convert_runs_the_museum_models_with_well_formed_sources(unpack_dataset):
    dataset_directory = unpack_dataset("museum-29-karma")
    converted_count = 0
    rejected_source_ids = set()
    for model_path in sorted(dataset_directory.glob("*/models-r2rml/*")):
        source_id = model_path.name[:3]
        for table_path in dataset_directory.glob(f"sources/{source_id}*"):
            try:
                result = graphweld.convert(table_path, mapping=model_path, output=io.BytesIO())
            except graphweld.InputError:
                rejected_source_ids.add(source_id)
            else:
                assert result.triples > 20, model_path.name
                assert not any("has nothing for" in note for note in result.notes), model_path.name
                converted_count += 1
    assert converted_count == 44
    assert rejected_source_ids == {"s03", "s04", "s13", "s21", "s29"}
