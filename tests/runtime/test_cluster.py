"""Tasks on a real Ray cluster of two nodes on this machine. Their results must equal the local ones."""

import os
import sys
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

import graphweld
from graphweld import GraphweldError, InputError
from graphweld.runtime import parallel
from tests.support import (
    EX,
    LIBRARY,
    PREFIXES,
    ROOT,
    SHOP,
    convert_to_bytes,
    format_records,
    generate_graph_pair,
    generate_people,
    make_seed_pairs,
)

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # to stay on loopback
ray = pytest.importorskip("ray")

SELF_JOIN_MAPPING = """
    @prefix rr: <http://www.w3.org/ns/r2rml#> .
    @prefix rml: <http://semweb.mmlab.be/ns/rml#> .
    :m rml:logicalSource [ rml:source "t.csv" ];
        rr:subjectMap [ rr:template "http://example.org/{id}" ];
        rr:predicateObjectMap [ rr:predicate :page; rr:objectMap [ rml:reference "page"; rr:termType rr:IRI ] ], [
            rr:predicate :manager;
            rr:objectMap [ rr:parentTriplesMap :m; rr:joinCondition [ rr:child "manager"; rr:parent "id" ] ]
        ] ."""


@pytest.fixture(scope="module")
def cluster():
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=1, object_store_memory=2**28, include_dashboard=False, node_ip_address="127.0.0.1")
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def cluster_address(cluster):
    """The cluster's address. The connection stays open between tests, so that the workers start only once."""
    ray.init(cluster.address, ignore_reinit_error=True, logging_level="error", log_to_driver=False)
    return cluster.address


@pytest.fixture(scope="module")
def graph_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("graphs")
    records = generate_people(5000)[:2500]
    for name, edges in zip("ab", generate_graph_pair(5000), strict=True):
        (directory / f"{name}.ttl").write_text(PREFIXES + edges + format_records(name, records))
    return directory / "a.ttl", directory / "b.ttl"


@contextmanager
def observe_busy_workers(cluster, kill_count=0):
    """Yield a list that collects the first workers seen to process a partition. The first `kill_count` are killed."""
    raylets = [psutil.Process(node.all_processes["raylet"][0].process.pid) for node in cluster.list_all_nodes()]
    task_name = parallel._process_remote_partition.__name__  # Ray puts it in the title of a busy worker's process
    busy_workers = []
    stop_event = threading.Event()

    def poll_workers():
        while not stop_event.wait(0.02) and len(busy_workers) <= 2 * kill_count:
            with suppress(psutil.Error):
                for process in (child for raylet in raylets for child in raylet.children()):
                    if process not in busy_workers and task_name in " ".join(process.cmdline()):
                        busy_workers.append(process)
                        if len(busy_workers) <= kill_count:
                            process.kill()

    thread = threading.Thread(target=poll_workers)
    thread.start()
    try:
        yield busy_workers
    finally:
        stop_event.set()
        thread.join()


def test_align_command_gives_local_result_although_a_worker_is_killed(cluster, graph_paths, run_cli):
    expected, _ = run_cli("align", *graph_paths)
    with observe_busy_workers(cluster, kill_count=1) as busy_workers:
        actual, _ = run_cli("align", *graph_paths, "--cluster", cluster.address)
    assert actual.split("\n") == expected.split("\n")
    assert expected.count("\n") > 4900
    assert len(busy_workers) >= 3
    assert not ray.is_initialized()


def test_complete_gives_local_result(cluster, cluster_address, write_file):
    queries = [(f"{EX}a{index}", f"{EX}a-relation-1", "?") for index in range(150)]
    options = {"method": "paths", "queries": queries, "top_k": 3}
    graph_path = write_file("graph.ttl", generate_graph_pair(150)[0])
    with observe_busy_workers(cluster) as busy_workers:
        actual = list(graphweld.complete(graph_path, cluster=cluster_address, **options))
    assert busy_workers
    assert len(actual) == 450
    assert actual == list(graphweld.complete(graph_path, **options))


def test_relate_gives_local_result(cluster, cluster_address, write_file):
    pairs = [(subject, f"{EX}a7") for subject, _ in make_seed_pairs(range(20))]
    options = {"method": "boundary", "pairs": pairs, "top_k": 1}
    graph_path = write_file("graph.ttl", generate_graph_pair(150)[0])
    with observe_busy_workers(cluster) as busy_workers:
        actual = list(graphweld.relate(graph_path, cluster=cluster_address, **options))
    assert busy_workers
    assert actual
    assert actual == list(graphweld.relate(graph_path, **options))


def test_convert_gives_local_result_and_errors(cluster, cluster_address, write_file):
    invalid_row_index = 20_000
    rows = (f"{index},{index // 9},{EX}{'a b' if index == invalid_row_index else index}\n" for index in range(30_000))
    table_path = write_file("t.csv", "id,manager,page\n" + "".join(rows))
    mapping_path = write_file("mapping.ttl", SELF_JOIN_MAPPING)
    with observe_busy_workers(cluster) as busy_workers:
        actual = convert_to_bytes(table_path, mapping_path, skip_invalid=True, cluster=cluster_address)
    assert busy_workers
    assert actual.count(b"\n") == 59_999
    assert actual.split() == convert_to_bytes(table_path, mapping_path, skip_invalid=True).split()
    with pytest.raises(InputError, match=r"t\.csv: in record 20001"):
        convert_to_bytes(table_path, mapping_path, cluster=cluster_address)


def test_partition_that_exhausts_its_retries_is_an_error(cluster_address, monkeypatch):
    monkeypatch.setattr(parallel, "MAX_RETRIES", 0)
    expected_error = pytest.raises(GraphweldError, match="The cluster could not process a partition")
    with parallel.use_cluster(cluster_address), expected_error:
        list(parallel.parallel_map(lambda partition: os._exit(1) if partition else 0, [0, 1]))


def test_both_nodes_work_and_one_may_be_removed(cluster, cluster_address):
    def get_node_id(partition):
        time.sleep(0.2)
        return partition, ray.get_runtime_context().get_node_id()

    processed_partitions = []
    node_ids = set()
    with parallel.use_cluster(cluster_address):
        for partition, node_id in parallel.parallel_map(get_node_id, range(60)):
            processed_partitions.append(partition)
            node_ids.add(node_id)
            if len(node_ids) == 2 and cluster.worker_nodes:
                cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=True)
    assert processed_partitions == list(range(60))
    assert len(node_ids) == 2


@pytest.mark.parametrize("address", ["127.0.0.1:0", "no port"])
def test_unreachable_cluster_is_reported(address, run_cli):
    ray.shutdown()
    _, stderr = run_cli("align", LIBRARY, SHOP, "--cluster", address, status=1)
    assert f"No Ray cluster answers at {address}" in stderr


def test_missing_ray_names_the_extra_to_install(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    _, stderr = run_cli("convert", "--mapping", ROOT / "mappings/books.ttl", "--cluster=auto", status=1)
    assert "graphweld[cluster]" in stderr
