import json
import re
import subprocess
import sys

import pytest
import rdflib

import graphweld
from tests.support import GOLD, LIBRARY, LIBRARY_NS, ROOT, SHOP, SHOP_NS, make_seed_pairs

SELECT_LINKS = "SELECT ?o { ?s owl:sameAs ?o }"


@pytest.fixture
def aligned_store(run_cli, tmp_path):
    run_cli("load", tmp_path / "store", LIBRARY, SHOP)
    run_cli("align", "library", "shop", "--store", tmp_path / "store")
    return tmp_path / "store"


def test_result_goes_to_stdout_and_summary_to_stderr(run_cli):
    stdout, stderr = run_cli("align", LIBRARY, SHOP)
    assert stdout.startswith("subject\tpredicate\tobject\tconfidence")
    assert len(stdout.splitlines()) == 15
    assert any(line.startswith("14 links") for line in stderr.splitlines())


def test_explain_and_evaluate_accept_a_file_and_a_store(run_cli, aligned_store, tmp_path):
    run_cli("result", aligned_store, "-o", tmp_path / "links.ttl")
    for location in (aligned_store, tmp_path / "links.ttl"):
        assert "f1\t1.0000" in run_cli("evaluate", location, GOLD)[0]
        assert "Jules Verne" in run_cli("explain", location, LIBRARY_NS + "p2", SHOP_NS + "102")[0]
    assert "Not asserted" in run_cli("explain", aligned_store, LIBRARY_NS + "b1", SHOP_NS + "208")[0]


def test_evaluate_reports_the_links_outside_the_gold_standard(run_cli, tmp_path):
    paths = tmp_path / "links.tsv", tmp_path / "gold.tsv"
    for path, link_count in zip(paths, (40, 10), strict=True):
        graphweld.read_result(make_seed_pairs(range(link_count))).save(path)
    stdout, stderr = run_cli("evaluate", *paths)
    assert "unjudged\t30" in stdout
    assert re.search(r"30 of 40 .* 0\.2500; --complete", stderr)
    stdout, stderr = run_cli("evaluate", *paths, "--complete")
    assert "precision\t0.2500" in stdout
    assert stderr == ""


def test_query_supports_every_form_and_format(run_cli, aligned_store):
    def run_query(*arguments):
        return run_cli("query", aligned_store, *arguments)[0]

    assert len(json.loads(run_query(SELECT_LINKS, "--format", "json"))["results"]["bindings"]) == 14
    for format_name, expected_start in {"tsv": "?o\n", "csv": "o\r\n", "xml": "<?xml", "table": " o"}.items():
        assert run_query(SELECT_LINKS, "--format", format_name).startswith(expected_start)
    assert run_query("ASK { ?s owl:sameAs ?o }").strip() == "true"
    assert len(rdflib.Graph().parse(data=run_query("CONSTRUCT WHERE { ?s owl:sameAs ?o }"))) == 14
    assert SHOP_NS + "202" in run_query(f"DESCRIBE <{LIBRARY_NS}b2>")
    assert run_query("CONSTRUCT WHERE { ?s owl:sameAs ?o }", "--format", "table").split()[0] == "subject"


def test_reject_export_and_undo_act_on_a_run(run_cli, aligned_store):
    assert "library\t72" in run_cli("sources", aligned_store)[0]
    run_id = run_cli("runs", aligned_store)[0].splitlines()[1].split("\t")[0]
    run_cli("reject", aligned_store, LIBRARY_NS + "p1", SHOP_NS + "101")
    exported, _ = run_cli("export", aligned_store, "--graph", run_id, "--no-provenance", "--format", "nt")
    assert len(exported.splitlines()) == 13
    run_cli("undo", aligned_store, run_id)
    assert "no runs" in run_cli("undo", aligned_store, status=1)[1]


def test_errors_are_one_line_and_write_nothing(run_cli, tmp_path, write_file):
    source = write_file("a.ttl", ":a :p 1 .")
    for arguments, expected in [
        (("align", "missing.ttl", SHOP), "missing.ttl: No such file"),
        (("align", source, SHOP, "-o", source), "one of the inputs"),
        (("align", LIBRARY, SHOP, "--seeds", source, "-o", source), "one of the inputs"),
        (("match", LIBRARY, SHOP, "--train", LIBRARY, SHOP, source, "-o", source), "one of the inputs"),
        (("align", source, SHOP, "-o", tmp_path / "x.doc"), ".sssom.tsv"),
        (("align", source, "--top-k", 0), "--top-k must be an integer from 1 to 1000; got 0"),
        (("align", source, "--seed", -1), "Known pairs go in --seeds"),
        (("model", source, "--pin", "title"), "--pin must be of the form COLUMN=TYPE"),
        (("query", tmp_path / "typo", "ASK {}"), "no store at"),
        (("undo", tmp_path / "typo"), "no store at"),
    ]:
        (line,) = run_cli(*arguments, status=1)[1].splitlines()
        assert expected in line
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("arguments", [("--debug", "align", "missing.ttl"), ("align", "missing.ttl", "--debug")])
def test_debug_prints_the_traceback_with_its_cause(run_cli, arguments):
    _, stderr = run_cli(*arguments, status=1)
    assert "Traceback" in stderr
    assert "FileNotFoundError" in stderr
    assert stderr.splitlines()[-1].startswith("graphweld: missing.ttl: No such file")


def test_debug_logs_the_steps_of_that_command_only(run_cli):
    assert "DEBUG graphweld.pipeline.execution: Fitting align" in run_cli("align", LIBRARY, "--debug")[1]
    assert "DEBUG" not in run_cli("align", LIBRARY)[1]


@pytest.mark.parametrize(
    "url_template",
    [
        "postgresql://user:{}@127.0.0.1:1/shop",
        "postgresql://user:{}%zz@127.0.0.1:1/shop",
        "http://user:{}/x@127.0.0.1:1/sparql",
    ],
)
def test_debug_output_holds_no_password(run_cli, tmp_path, url_template):
    password = "correct-horse"
    _, stderr = run_cli("load", tmp_path / "store", url_template.format(password), "--debug", status=1)
    assert "Traceback" in stderr
    assert password not in stderr


@pytest.mark.parametrize(
    ("arguments", "heavy_modules"),
    [
        (["--help"], {"numpy", "pyoxigraph", "rich"}),
        (["align", str(LIBRARY), str(SHOP)], {"torch", "rdflib", "pandas"}),
        (["model", ROOT / "examples/books.csv", "--ontology", ROOT / "examples/publishing.ttl"], {"numba", "torch"}),
    ],
)
def test_command_imports_only_what_it_needs(arguments, heavy_modules):
    command = [sys.executable, "-X", "importtime", "-m", "graphweld", *arguments]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "graphweld.cli" in imported_modules
    assert imported_modules & heavy_modules == set()
