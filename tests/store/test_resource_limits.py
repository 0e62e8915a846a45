"""Commands under limits of disk space, file size, memory and CPU time."""

import gzip
import io
import resource
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

from graphweld import Engine
from tests.store.support import OLD_OUTPUT, STORE_AND_OUTPUT_ARGUMENTS, read_workspace_state
from tests.support import format_records, generate_people


def run_with_limits(arguments, limit_by_resource, working_directory=None):
    """Run the CLI in a subprocess with the given `resource` limits, and return the completed process."""

    def set_limits():
        for limited_resource, limit in limit_by_resource.items():
            resource.setrlimit(limited_resource, (limit, limit))

    command = [sys.executable, "-m", "graphweld", *map(str, arguments)]
    return subprocess.run(command, preexec_fn=set_limits, cwd=working_directory, stderr=subprocess.PIPE, text=True)


def test_change_larger_than_free_disk_space_is_not_started(workspace, initial_workspace, monkeypatch, run_cli):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    _, stderr = run_cli("align", "library", "shop", "--store", workspace / "store", status=1)
    assert "MiB of disk" in stderr
    assert not (workspace / "store" / "journal").exists()
    assert read_workspace_state(workspace) == read_workspace_state(initial_workspace)


@pytest.mark.parametrize("max_file_bytes", [20_000, 150_000, 600_000])
def test_file_size_limit_leaves_store_usable(max_file_bytes, workspace, write_file):
    """Depending on the limit, the write that fails is one of the load, of the journal or of the database."""
    people = generate_people(500)
    graph_paths = [write_file(f"{prefix}.ttl", format_records(prefix, people)) for prefix in "ab"]
    arguments = ["align", *graph_paths, *STORE_AND_OUTPUT_ARGUMENTS]
    process = run_with_limits(arguments, {resource.RLIMIT_FSIZE: max_file_bytes}, workspace)
    assert process.returncode == 1
    assert "too large" in process.stderr
    assert "store" in process.stderr
    assert "Traceback" not in process.stderr
    with Engine(workspace / "store") as engine:
        assert [source.triples for source in engine.sources()[4:]] in ([], [2000], [2000, 2000])
        assert [len(engine.result(run)) for run in engine.runs()] in ([13], [13, 500])
        assert len(engine.align(*graph_paths)) == 500
    assert (workspace / "out.tsv").read_text() == OLD_OUTPUT


def create_padded_workbook():
    """Return an empty .xlsx file whose sheet ends with 300 MiB of spaces."""
    from openpyxl import Workbook

    original_file = io.BytesIO()
    padded_file = io.BytesIO()
    Workbook().save(original_file)
    with zipfile.ZipFile(original_file) as original, zipfile.ZipFile(padded_file, "w", zipfile.ZIP_DEFLATED) as padded:
        for name in original.namelist():
            with padded.open(name, "w") as member:
                member.write(original.read(name))
                if name.endswith("sheet1.xml"):
                    member.writelines([b" " * 2**20] * 300)
    return padded_file.getvalue()


# The entity e12 expands to 10 ** 12 copies of e0.
NESTED_ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
XML_PROLOG = f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e0 "ha">{NESTED_ENTITIES}]>'
RDF_XML_BODY = (
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:value="&e12;"/></rdf:RDF>'
)
OVERSIZED_INPUT_FACTORIES = {
    "graph.ttl.gz": lambda: gzip.compress(b" " * 2**24) * 600,
    "table.csv.gz": lambda: gzip.compress(b"a,b\n" * 2**22) * 600,
    "table.xlsx": create_padded_workbook,
    "graph.rdf": lambda: XML_PROLOG + RDF_XML_BODY,
    "table.xml": lambda: XML_PROLOG + "<a><b>&e12;</b><b>1</b></a>",
    "nested.xml": lambda: "<a>" * 10**6 + "</a>" * 10**6,
    "nested.json": lambda: '{"a":' * 10**6 + "1" + "}" * 10**6,
}


@pytest.mark.parametrize("file_name", OVERSIZED_INPUT_FACTORIES)
def test_load_rejects_excessive_expansion_or_nesting_within_limits(file_name, tmp_path, write_file):
    path = write_file(file_name, OVERSIZED_INPUT_FACTORIES[file_name]())
    limits = {resource.RLIMIT_DATA: 2**31, resource.RLIMIT_CPU: 20}
    process = run_with_limits(["load", "-q", tmp_path / "store", path], limits)
    assert process.returncode == 1
    assert file_name in process.stderr
    assert "Nothing was loaded" in process.stderr
    assert any(cause in process.stderr for cause in ("expands", "amplification", "depth", "deep"))
