"""Runs each task with a hook before every write, to inject a fault or to copy the directory there."""

import itertools
import shutil
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import pytest

from graphweld.cli.main import main
from tests.store.support import OUTPUT_NAMES, STORE_AND_OUTPUT_ARGUMENTS, WorkspaceState, read_workspace_state
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
COMMANDS = {
    "align": ["align", "library", "shop", "--threshold=0.999", *STORE_AND_OUTPUT_ARGUMENTS],
    "match": ["match", "library", "shop", "--encoder=none", *STORE_AND_OUTPUT_ARGUMENTS],
    "type": ["type", "library", "--encoder=none", *STORE_AND_OUTPUT_ARGUMENTS],
    "complete": ["complete", "families", "--method=rules", *STORE_AND_OUTPUT_ARGUMENTS],
    "relate": ["relate", "families", "--pairs", EXAMPLES / "pairs.tsv", *STORE_AND_OUTPUT_ARGUMENTS],
    "integrate": ["integrate", "library", "stock", "--steps=align", "--store=store", "-o", "out.nt"],
    "convert": ["convert", "--mapping", ROOT / "mappings" / "books.ttl", "--store=store"],
    "model": ["model", EXAMPLES / "books.csv", "--ontology", EXAMPLES / "publishing.ttl", "-o", "out.ttl"],
    "export": ["export", "store", "-o", "out.nt"],
}
# The qualified names of the C functions that write.
FILE_WRITES = {"fsync", "replace", "unlink", "BufferedWriter.write", "BufferedWriter.writelines"}
STORE_WRITES = {f"Store.{name}" for name in ("bulk_load", "bulk_extend", "extend", "update", "remove_graph", "flush")}


class Fault(NamedTuple):
    """An exception to inject, and how the CLI is expected to report it."""

    create_exception: Any
    exit_status: int
    message: str


class ReferenceRun(NamedTuple):
    """A run of `command` without a fault."""

    command: list[Any]
    old_state: WorkspaceState
    new_state: WorkspaceState
    copies_before_writes: list[Any]  # of the workspace, one per write; each is what a kill would leave


def run_with_write_hook(command, workspace, before_write):
    """Run the CLI in `workspace`, and return its exit status. Consecutive calls of one file function are one write."""
    previous_name = None

    def profile_call(frame, event, function):
        nonlocal previous_name
        if event != "c_call":
            return
        name = function.__qualname__
        if name in STORE_WRITES or (name in FILE_WRITES and name != previous_name):
            previous_name = name
            before_write()

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace)
        sys.setprofile(profile_call)
        try:
            return main([*map(str, command), "-q"])
        finally:
            sys.setprofile(None)


class FaultInjector:
    """A write hook that raises at the write `write_index`. The exception also removes the profile function."""

    def __init__(self, fault, write_index):
        self.has_raised = False
        self._fault = fault
        self._remaining_write_count = write_index

    def __call__(self):
        if self._remaining_write_count == 0:
            self.has_raised = True
            raise self._fault.create_exception()
        self._remaining_write_count -= 1


def copy_workspace(workspace, tmp_path_factory):
    """Copy `workspace`, retrying until RocksDB's background threads have not added or deleted a file meanwhile."""
    while True:
        paths_before = sorted(workspace.rglob("*"))
        with suppress(shutil.Error):
            copy = shutil.copytree(workspace, tmp_path_factory.mktemp("copy") / "workspace")
            if sorted(workspace.rglob("*")) == paths_before:
                return copy


def assert_old_or_new_state(workspace, reference, write_index):
    actual = read_workspace_state(workspace)
    expected_states = [reference.old_state, reference.new_state]
    assert actual.store in [state.store for state in expected_states], f"write {write_index}"
    for name in OUTPUT_NAMES:
        expected_counts = [state.output_line_counts[name] for state in expected_states]
        assert actual.output_line_counts[name] in expected_counts, f"{name}, write {write_index}"


def record_reference_run(command, initial_workspace, tmp_path_factory):
    workspace = copy_workspace(initial_workspace, tmp_path_factory)
    copies = []

    def copy_before_write():
        copies.append(copy_workspace(workspace, tmp_path_factory))

    assert run_with_write_hook(command, workspace, copy_before_write) == 0
    assert len(copies) >= 3
    old_state = read_workspace_state(initial_workspace)
    new_state = read_workspace_state(workspace)
    assert new_state != old_state
    return ReferenceRun(command, old_state, new_state, copies)


def check_fault_at_every_write(fault, reference, initial_workspace, tmp_path_factory, capfd):
    """Repeat the command of `reference`, with `fault` at each write in turn, and check the report and the state."""
    # The reference run does not give the number of writes: as the first run, it may also have written numba's cache.
    for write_index in itertools.count():
        workspace = copy_workspace(initial_workspace, tmp_path_factory)
        injector = FaultInjector(fault, write_index)
        exit_status = run_with_write_hook(reference.command, workspace, injector)
        if not injector.has_raised:
            break
        assert exit_status == fault.exit_status, f"write {write_index}"
        assert fault.message in capfd.readouterr().err, f"write {write_index}"
        assert_old_or_new_state(workspace, reference, write_index)
    assert exit_status == 0
    assert write_index >= 3
