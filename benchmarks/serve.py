"""Times `graphweld serve` beside Oxigraph's own server, under concurrent clients, and for reconciliation.

The prefix selects among the parts `latency`, `load` and `reconcile`.
"""

import http.client
import json
import os
import random
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlencode

from harness import (
    GRAPHWELD,
    Triple,
    create_parser,
    print_header,
    print_row,
    read_columns,
    read_lines,
    read_triples,
    time_call,
)

TOKEN = "benchmark"
YAGO_PREFIX = "PREFIX : <http://yago-knowledge.org/resource/> "
CLIENT_COUNT = 16
LOAD_TEST_SECONDS = 60
RECONCILIATION_BATCH_SIZE = 10  # as OpenRefine sends them
# For each table: the column to query by, and those to send as properties.
RECONCILED_TABLES = {"dblp-acm": ("title", ("year", "authors")), "abt-buy": ("name", ())}


class Client:
    """One persistent connection. Any status but success raises RuntimeError."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def get(self, path: str) -> bytes:
        self._connection.request("GET", path, headers={"Accept": "application/n-triples, */*; q=0.1"})
        return self._read_response()

    def post(self, path: str, body: str, media_type: str) -> bytes:
        headers = {
            "Content-Type": media_type,
            "Accept": "application/sparql-results+json",
            "Authorization": f"Bearer {TOKEN}",
        }
        self._connection.request("POST", path, body.encode(), headers)
        return self._read_response()

    def _read_response(self) -> bytes:
        response = self._connection.getresponse()
        body = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{response.status}: {body[:200]!r}")
        return body

    def send_query(self, query: str, path: str = "/sparql") -> bytes:
        return self.post(path, query, "application/sparql-query")

    def reconcile_queries(self, queries: list[dict], batch_size: int) -> list[list[dict]]:
        """Return the candidates of each query."""
        candidates = []
        for start in range(0, len(queries), batch_size):
            form = urlencode({"queries": json.dumps(dict(enumerate(queries[start : start + batch_size])))})
            response = json.loads(self.post("/reconcile", form, "application/x-www-form-urlencoded"))
            candidates += [answer["result"] for answer in response.values()]
        return candidates


@contextmanager
def start_server(*command: object) -> Iterator[int]:
    """Run `command` with PORT replaced by a free port, and yield that once it accepts connections."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [str(argument).replace("PORT", str(port)) for argument in command]
    with subprocess.Popen(arguments, env=os.environ | {"GRAPHWELD_TOKEN": TOKEN}, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def count_rows(response: bytes) -> int:
    return len(json.loads(response)["results"]["bindings"])


def benchmark_latency(graphweld_port: int, oxigraph_port: int, facts: list[Triple]) -> None:
    """The two servers alternate, and each goes first half of the time."""
    rng = random.Random(0)
    birthplaces = [tail for _, relation, tail in facts if relation.endswith("wasBornIn")]
    queries_by_kind = {
        "Point": [f"SELECT * {{ <{head}> ?p ?o }}" for head, *_ in rng.sample(facts, 500)],
        "Join": [
            f"{YAGO_PREFIX}SELECT * {{ ?a :wasBornIn <{birthplace}>; :playsFor ?club . ?club a ?class }}"
            for birthplace in rng.sample(birthplaces, 200)
        ],
        "Large result": ["SELECT * { ?s ?p ?o } LIMIT 200000"] * 8,
    }
    print_header("Query", "Mean rows", "Graphweld (ms)", "Oxigraph (ms)")
    for kind, queries in queries_by_kind.items():
        servers = [(Client(graphweld_port), "/sparql", []), (Client(oxigraph_port), "/query", [])]
        row_counts = []
        for index, query in enumerate(queries):
            for client, path, latencies in reversed(servers) if index % 2 else servers:
                response, seconds = time_call(client.send_query, query, path)
                latencies.append(1000 * seconds)
                row_counts.append(count_rows(response))
            assert row_counts[-1] == row_counts[-2]
        medians = (f"{statistics.median(latencies):.1f}" for *_, latencies in servers)
        print_row(kind, round(statistics.mean(row_counts)), *medians)


def benchmark_concurrent_clients(port: int, facts: list[Triple]) -> None:
    """Each client repeatedly writes to the large source, reads that triple back, and sends three other queries."""
    deadline = time.monotonic() + LOAD_TEST_SECONDS
    write_latencies = []
    read_latencies = []

    def run_client(client_index: int) -> int:
        client = Client(port)
        rng = random.Random(client_index)
        write_count = 0
        while time.monotonic() < deadline:
            triple = f"<urn:client:{client_index}> <urn:wrote> {write_count}"
            update = f"INSERT DATA {{ GRAPH <urn:graphweld:source:graph> {{ {triple} }} }}"
            write_latencies.append(time_call(client.post, "/sparql", update, "application/sparql-update")[1])
            write_count += 1
            for pattern in (triple, *(f"<{rng.choice(facts)[0]}> ?p ?o" for _ in range(3))):
                response, seconds = time_call(client.send_query, f"ASK {{ {pattern} }}")
                assert json.loads(response)["boolean"]
                read_latencies.append(seconds)
        return write_count

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        write_count = sum(pool.map(run_client, range(CLIENT_COUNT)))
    stored_count = count_rows(Client(port).send_query("SELECT * { ?s <urn:wrote> ?o }"))
    medians = (round(1000 * statistics.median(latencies)) for latencies in (write_latencies, read_latencies))
    print_header("Clients", "Writes", "Lost", "Reads", "Median write (ms)", "Median read (ms)")
    print_row(CLIENT_COUNT, write_count, write_count - stored_count, len(read_latencies), *medians)


def measure_reconciliation(port: int, name: str, queries: list[dict], expected_iris: list[str]) -> None:
    client = Client(port)
    _, first_query_seconds = time_call(client.reconcile_queries, queries[:1], 1)
    query_rates = []
    for batch_size in (1, RECONCILIATION_BATCH_SIZE):
        candidate_lists, seconds = time_call(client.reconcile_queries, queries, batch_size)
        query_rates.append(round(len(queries) / seconds))
    best_candidates = [
        (candidates[0]["id"] == expected_iri, candidates[0]["match"])
        for candidates, expected_iri in zip(candidate_lists, expected_iris, strict=True)
        if candidates
    ]
    hits_at_1 = sum(is_correct for is_correct, _ in best_candidates) / len(queries)
    match_correctness = [is_correct for is_correct, is_match in best_candidates if is_match]
    match_rate = len(match_correctness) / len(queries)
    print_row(
        name, f"{first_query_seconds:.1f}", *query_rates, hits_at_1, match_rate, statistics.mean(match_correctness)
    )


def delete_random_character(text: str, rng: random.Random) -> str:
    index = rng.randrange(len(text))
    return text[:index] + text[index + 1 :]


def benchmark_name_reconciliation(port: int, facts: list[Triple]) -> None:
    rng = random.Random(0)
    entity_count = len({iri for head, _, tail in facts for iri in (head, tail)})
    birth_facts = rng.sample([fact for fact in facts if fact[1].endswith("wasBornIn")], 1000)
    labelled_facts = [[unquote(iri.rpartition("/")[2]).replace("_", " ") for iri in fact] for fact in birth_facts]
    expected_iris = [person for person, *_ in birth_facts]
    queries = [{"query": delete_random_character(name, rng)} for name, *_ in labelled_facts]
    measure_reconciliation(port, f"Mistyped names, {entity_count:,} entities", queries, expected_iris)
    for query, (_, relation, birthplace) in zip(queries, labelled_facts, strict=True):
        query["properties"] = [{"pid": relation, "v": birthplace}]
    measure_reconciliation(port, "… with the birthplace", queries, expected_iris)


def benchmark_table_reconciliation(task_directory: Path, store: Path) -> None:
    query_column, property_columns = RECONCILED_TABLES[task_directory.name]
    subprocess.run([*GRAPHWELD, "load", "-q", store, task_directory / "right.nt.gz"], check=True)
    triples = (line.split(" ", 2) for line in read_lines(task_directory / "left.nt.gz"))
    cells = {(subject[1:-1], predicate[:-1].rpartition("/")[2]): text[1:-4] for subject, predicate, text in triples}
    left_iris, expected_iris = zip(*read_columns(task_directory / "gold.tsv", "subject", "object"), strict=True)
    queries = [
        {
            "query": cells[iri, query_column],
            "properties": [{"pid": name, "v": cells[iri, name]} for name in property_columns if (iri, name) in cells],
        }
        for iri in left_iris
    ]
    with start_server(*GRAPHWELD, "serve", store, "--port", "PORT") as port:
        measure_reconciliation(port, task_directory.name, queries, list(expected_iris))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--oxigraph", default="oxigraph", metavar="PROGRAM", help="from pip install oxigraph")
    arguments = parser.parse_args()
    parts = [part for part in ("latency", "load", "reconcile") if part.startswith(arguments.prefix)]
    facts = read_triples(arguments.data_directory / "relate/yago/graph.nt.gz")
    facts += read_triples(arguments.data_directory / "align/dbp15k-zh-en/right.nt.gz")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        graph_path = directory / "graph.nt"
        graph_path.write_text("".join(f"<{'> <'.join(fact)}> .\n" for fact in facts), encoding="utf-8")
        subprocess.run([*GRAPHWELD, "load", directory / "graphweld", graph_path], check=True)
        with start_server(*GRAPHWELD, "serve", directory / "graphweld", "--port", "PORT") as port:
            if "latency" in parts:
                location = "-l", directory / "oxigraph"
                subprocess.run(
                    [arguments.oxigraph, "load", *location, "-f", graph_path], check=True, capture_output=True
                )
                with start_server(arguments.oxigraph, "serve", *location, "-b", "127.0.0.1:PORT") as oxigraph_port:
                    benchmark_latency(port, oxigraph_port, facts)
            if "load" in parts:
                benchmark_concurrent_clients(port, facts)
            if "reconcile" not in parts:
                return
            rate_titles = "Singly (/s)", f"By {RECONCILIATION_BATCH_SIZE} (/s)"
            print_header(
                "Reconciling", "First query (s)", *rate_titles, "Hits@1", "Matched", "Precision of the matches"
            )
            benchmark_name_reconciliation(port, facts)
        for task_name in RECONCILED_TABLES:
            benchmark_table_reconciliation(arguments.data_directory / "align" / task_name, directory / task_name)


if __name__ == "__main__":
    main()
