"""Real signals. After SIGKILL before any step of a change, the store must have the old state or the new one.

test_faults.py covers every task, and simulates a kill by copying the directory at each write.
"""

import itertools
import shutil
import signal
import subprocess
import sys
import time

import pytest

from graphweld import Engine
from tests.store.support import OUTPUT_NAMES, STORE_AND_OUTPUT_ARGUMENTS, read_workspace_state
from tests.support import (
    LIBRARY,
    LIBRARY_NS,
    SHOP,
    SHOP_NS,
    count_matches,
    format_records,
    generate_graph_pair,
    generate_people,
)

# Arguments: the store, the index of the write before which the process kills itself, and an expression to evaluate.
SELF_KILLING_SCRIPT = """
import itertools, os, signal, sys
from graphweld import Engine

WRITES = {"fsync", "replace", "unlink"}
WRITES |= {"Store." + name for name in "bulk_load bulk_extend extend update remove_graph add remove flush".split()}
store_directory, kill_index, expression = sys.argv[1:]
write_indices = itertools.count()

def profile_call(frame, event, function):
    if event == "c_call" and function.__qualname__ in WRITES and next(write_indices) == int(kill_index):
        os.kill(os.getpid(), signal.SIGKILL)

engine = Engine(store_directory)
sys.setprofile(profile_call)
eval(expression)
"""


def read_store_state(store_directory):
    with Engine(store_directory, read_only=True) as engine:
        return {
            "sources": [(source.name, source.digest) for source in engine.sources()],
            "runs": [(run.asserted, run.stale, len(engine.result(run))) for run in engine.runs()],
            "merged_view_size": count_matches(engine, "GRAPH <urn:graphweld:merged> { ?s ?p ?o }"),
            "default_graph_size": count_matches(engine),
            "quad_count": count_matches(engine, "GRAPH ?g { ?s ?p ?o }"),
        }


@pytest.mark.parametrize(
    ("expression", "has_merged_view"),
    [
        pytest.param(f"engine.load({str(SHOP)!r}, name='new')", False, id="load"),
        pytest.param(f"engine.load({str(LIBRARY)!r}, name='shop')", False, id="reload"),
        pytest.param("engine.align('library', 'shop', threshold=1)", False, id="run"),
        pytest.param(f"engine.reject('{LIBRARY_NS}p1', '{SHOP_NS}101')", True, id="decision"),
        pytest.param("engine.undo()", True, id="undo"),
    ],
)
def test_sigkill_at_every_write_leaves_old_or_new_state(expression, has_merged_view, tmp_path):
    initial_store = tmp_path / "initial"
    with Engine(initial_store) as engine:
        engine.align(LIBRARY, SHOP)
        if has_merged_view:
            engine.integrate("library", "shop", steps="align")

    states = []
    for kill_index in itertools.count():
        store_directory = shutil.copytree(initial_store, tmp_path / str(kill_index))
        process = subprocess.run(
            [sys.executable, "-c", SELF_KILLING_SCRIPT, store_directory, str(kill_index), expression]
        )
        assert process.returncode in (0, -signal.SIGKILL)
        states.append(read_store_state(store_directory))
        if process.returncode == 0:
            break
    assert len(states) > 8
    distinct_consecutive_states = [state for state, _ in itertools.groupby(states)]
    assert distinct_consecutive_states == [read_store_state(initial_store), states[-1]]


def test_sigkill_during_bulk_load_loads_all_or_nothing(tmp_path, write_file):
    path = write_file("large.ttl", format_records("a", generate_people(25_000)))
    for delay_seconds in (0.15, 0.3, 0.45, 0.6, 0.8, 1.1):
        store_directory = tmp_path / f"store-{delay_seconds}"
        process = subprocess.Popen([sys.executable, "-m", "graphweld", "load", "-q", store_directory, path])
        time.sleep(delay_seconds)
        process.kill()
        process.wait()
        with Engine(store_directory) as engine:
            source_count = len(engine.sources())
            label_count = count_matches(engine, "GRAPH ?g { ?s rdfs:label ?o }")
        assert (source_count, label_count) in [(0, 0), (1, 25_001)]  # the source itself has a label too


def test_sigint_stops_long_task_and_stores_no_run(workspace, initial_workspace, write_file):
    graph_path = write_file("graph.ttl", generate_graph_pair(5000)[0])
    command = [sys.executable, "-m", "graphweld", "complete", graph_path, *STORE_AND_OUTPUT_ARGUMENTS]
    process = subprocess.Popen(command, cwd=workspace, stderr=subprocess.PIPE, text=True)
    assert any(line.startswith(("Mining", "Training")) for line in process.stderr)  # the source is stored by then
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=30)
    assert stderr.endswith("graphweld: interrupted.\n")
    assert process.returncode == 130
    actual = read_workspace_state(workspace)
    assert actual.store.source_count == 5
    assert actual.store.runs == read_workspace_state(initial_workspace).store.runs
    assert actual.output_line_counts == dict.fromkeys(OUTPUT_NAMES, 1)
