"""Plugins of other packages, through the command: `examples/plugin`, a broken package, and a `Predictor`."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

from tests.support import EX, LIBRARY, ROOT, SHOP

BROKEN_ENTRY_POINTS = """[graphweld.labelers]
missing = no_such_module:score
[graphweld.readers]
csv = json:loads
odd = json:loads
"""
ECHO_MODULE = '''
import json

from graphweld import Statement
from graphweld.tasks.job import Outcome
from graphweld.tasks.predictor import Predictor


class EchoPredictor(Predictor):
    """Reports the keywords that its method received."""

    def __init__(self, keywords):
        self.keywords = keywords

    def predict(self):
        return Outcome([], [json.dumps(self.keywords)])

    def score_pair(self, first_iri, second_iri):
        return Statement(first_iri, "urn:echo", second_iri, 0.25, "refitted")


def fit_echo(job, **keywords):
    return EchoPredictor(keywords)
'''
# The keywords that a method of each task may rely on.
EXPECTED_KEYWORDS = {
    "align": {"classes": [], "cardinality": "auto"},
    "match": {"encoder": "auto", "classifier": "trees", "without": []},
    "type": {"encoder": "auto", "classifier": "trees", "without": []},
    "complete": {"relations": [], "entity": None, "check": False, "rules": None},
    "relate": {"among": [], "classifier": "trees", "depth": 2, "degree": 10},
}


def write_distribution(site_directory, name, entry_points_text):
    metadata_directory = site_directory / f"{name}-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(entry_points_text)


@pytest.fixture(scope="module")
def run_with_plugins(tmp_path_factory):
    """A function that runs the command with the plugins installed, and returns its stdout and stderr as one string."""
    directory = tmp_path_factory.mktemp("plugins")
    source_directory = shutil.copytree(ROOT / "examples/plugin", directory / "source")
    site_directory = directory / "site"
    pip_install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site_directory]
    subprocess.run([*pip_install, source_directory], check=True)
    write_distribution(site_directory, "broken", BROKEN_ENTRY_POINTS)
    (site_directory / "echo_method.py").write_text(ECHO_MODULE)
    echo_entry_points = "".join(f"{task}.echo = echo_method:fit_echo\n" for task in EXPECTED_KEYWORDS)
    write_distribution(site_directory, "echo", "[graphweld.methods]\n" + echo_entry_points)

    def run_command(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(site_directory)}
        command = [sys.executable, "-m", "graphweld", *arguments]
        process = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert process.returncode == status, process.stderr
        return process.stdout + process.stderr

    return run_command


def test_each_built_in_method_has_its_own_function():
    methods = [entry for entry in entry_points(group="graphweld.methods") if entry.module.startswith("graphweld.")]
    assert len(methods) >= 19
    assert len({entry.load() for entry in methods}) == len(methods)


def test_plugins_are_listed_with_their_state(run_with_plugins):
    rows = {tuple(line.split("\t")) for line in run_with_plugins("plugins").splitlines()}
    assert ("reader", "csv", "graphweld", "ok") in rows
    assert ("method", "align.labels", "graphweld-example", "ok") in rows
    assert ("labeler", "missing", "broken", "broken: ModuleNotFoundError: No module named 'no_such_module'") in rows
    assert ("reader", "csv", "broken", "hidden by another of its name") in rows


def test_convert_uses_a_reader_and_a_transform(run_with_plugins, write_file):
    mapping = write_file(
        "map.ttl",
        """@prefix rml: <http://w3id.org/rml/> . :m rml:logicalSource [ rml:source [ rml:path "people.ini" ] ] ;
        rml:subjectMap [ rml:template "http://example.org/{id}" ] ; rml:predicateObjectMap [ rml:predicate :short ;
        rml:objectMap [ rml:reference "name" ; <urn:graphweld:vocabulary#transform> "initials" ] ] .""",
    )
    write_file("people.ini", "[a]\nname = mary shelley\n")
    assert f'<{EX}a> <{EX}short> "MS" .' in run_with_plugins("convert", "--mapping", mapping)


def test_align_uses_a_method_and_an_exporter(run_with_plugins, write_file):
    left, right = (write_file(f"{name}.ttl", f':{name} rdfs:label "x" .') for name in "ab")
    assert f'"{EX}a" -> "{EX}b";' in run_with_plugins("align", left, right, "--method", "labels", "--format", "dot")


def test_unknown_method_lists_the_installed_ones(run_with_plugins):
    message = run_with_plugins("align", LIBRARY, SHOP, "--method", "other", status=1)
    assert "--method must be one of drg-esgcn, ntn, sparse, " in message
    assert "labels" in message


@pytest.mark.parametrize(("method", "expected"), [("labels", "no label in common"), ("echo", "refitted")])
def test_explain_refits_a_plugin_method(method, expected, run_with_plugins, write_file, tmp_path):
    left, right = (write_file(f"{name}.ttl", f':{name} rdfs:label "{name}" .') for name in "ab")
    run_with_plugins("align", left, right, "--method", method, "--store", tmp_path / "store")
    assert expected in run_with_plugins("explain", tmp_path / "store", EX + "a", EX + "b")


@pytest.mark.parametrize("task", EXPECTED_KEYWORDS)
def test_methods_receive_the_released_keywords(task, run_with_plugins):
    further_arguments = {"match": [SHOP], "relate": ["--pairs", ROOT / "examples/pairs.tsv"]}.get(task, [])
    output = run_with_plugins(task, LIBRARY, *further_arguments, "--method", "echo")
    assert json.loads(output.splitlines()[-1]) == EXPECTED_KEYWORDS[task]


def test_model_uses_a_labeler_and_reports_a_broken_one(run_with_plugins, write_file):
    graph = write_file("g.ttl", ':a a :Person ; :mailbox "ada@one.org" ; :nick "zed" .')
    output = run_with_plugins("model", write_file("t.csv", "q,r\nbo@two.net,1\ncy@six.de,2\n"), "--ontology", graph)
    assert ["mailbox", "q"] in [line.split()[:2] for line in output.splitlines()]
    assert "labeler missing of broken is broken" in output


def test_failing_reader_is_named_in_the_error(run_with_plugins, write_file):
    message = run_with_plugins("align", write_file("t.odd", "x"), status=1)
    assert "reader odd of broken is broken: JSONDecodeError" in message
