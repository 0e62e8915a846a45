"""The accuracy of `link` and of reconciliation, and what the command, the API and the endpoint cost in CPU time.

Each task takes a name column of the left source of an `align` task, and looks its cells up in the right source.
"""

import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyoxigraph as ox

import graphweld
from graphweld.rdf.vocabulary import get_local_name
from graphweld.reconciliation.service import MIN_MATCH_PROBABILITY, ReconciliationService
from graphweld.results.evaluation import compute_calibration_error
from graphweld.store.database import Database
from harness import GRAPHWELD, create_parser, print_header, print_row, read_columns, read_lines
from serve import RECONCILIATION_BATCH_SIZE, Client, start_server

PARTS = "reconcile", "link", "time"
# For each task: the column to link, and those that reconciliation gets as properties.
COLUMNS_BY_TASK = {
    **dict.fromkeys(["align/abt-buy", "overlap/abt-buy-30", "overlap/abt-buy-10", "overlap/abt-buy-02"], ("name", ())),
    "link/walmart-amazon": ("title", ("brand", "modelno")),
    "link/imdb-dbpedia": ("title", ()),
    **dict.fromkeys(
        ["align/dblp-acm", "overlap/dblp-acm-30", "overlap/dblp-acm-10", "overlap/dblp-acm-02"],
        ("title", ("year", "authors")),
    ),
    "align/restaurants": ("name", ("phone_number",)),
    "link/tmdb-tvdb": ("title", ("releaseDate",)),
    **dict.fromkeys(["link/dbpedia-wikidata", "overlap/dbpedia-wikidata-30"], ("name", ())),
}
TIMED_TASK = "align/abt-buy"


class Prediction(NamedTuple):
    row_key: str
    entity_key: str
    confidence: float


class CellTask:
    """A table with the key column `id`, a source to link it to, and the gold pairs of the rows that have a cell."""

    def __init__(self, data_directory: Path, name: str) -> None:
        directory = data_directory / name
        settings = json.loads((directory / "task.json").read_text())
        _, table_path, self.graph_path = (directory / argument for argument in settings["runs"][0]["args"][:3])
        self.name = name
        self.column, self.property_columns = COLUMNS_BY_TASK[name]
        self.table = read_table(table_path).drop_nulls(self.column)
        row_keys = set(self.table["id"])
        all_pairs = {tuple(map(get_key, pair)) for pair in read_columns(directory / "gold.tsv", "subject", "object")}
        self.pairs = {pair for pair in all_pairs if pair[0] in row_keys}
        # A link is evaluated if the gold standard has its row or its entity, or says that one of them has no match.
        self._evaluated_keys = {row_key for row_key, _ in self.pairs}
        self._evaluated_entity_keys = {entity_key for _, entity_key in all_pairs}
        if (directory / "unmatched.tsv").exists():
            unmatched_keys = {get_key(iri) for (iri,) in read_columns(directory / "unmatched.tsv", "entity")}
            self._evaluated_keys |= unmatched_keys & row_keys
            self._evaluated_entity_keys |= unmatched_keys
        if settings.get("partial_gold"):
            self._evaluated_entity_keys.clear()
        elif settings["score"] == "rows":
            self._evaluated_keys = row_keys

    def print_accuracy(self, variant: str, predictions: Iterable[Prediction]) -> None:
        """`predictions` has the most probable entity of each row."""
        labelled = [
            (confidence, (row_key, entity_key) in self.pairs)
            for row_key, entity_key, confidence in predictions
            if confidence > 0.5 and (row_key in self._evaluated_keys or entity_key in self._evaluated_entity_keys)
        ]
        linkable_count = len({row_key for row_key, _ in self.pairs})
        figures = []
        for threshold in (0.5, MIN_MATCH_PROBABILITY):
            labels = [label for confidence, label in labelled if confidence > threshold]
            figures += [sum(labels) / max(len(labels), 1), sum(labels) / linkable_count]
        overlap = linkable_count / len(self._evaluated_keys)
        print_row(self.name, variant, f"{overlap:.0%}", *figures, compute_calibration_error(labelled))


def get_key(iri: str) -> str:
    return iri.rpartition("/")[2]


def read_table(path: Path) -> pl.DataFrame:
    """Read CSV, or else N-Triples as a row for each subject, with the first literal of each property."""
    if ".csv" in path.suffixes:
        return pl.read_csv(path, infer_schema=False)
    row_by_key: dict[str, dict[str, str]] = {}
    for quad in ox.parse("".join(read_lines(path)), ox.RdfFormat.N_TRIPLES):
        if isinstance(quad.object, ox.Literal):
            key = get_key(quad.subject.value)
            row_by_key.setdefault(key, {"id": key}).setdefault(get_local_name(quad.predicate.value), quad.object.value)
    return pl.DataFrame(list(row_by_key.values()), infer_schema_length=None)


def reconcile_rows(service: ReconciliationService, task: CellTask, columns: Iterable[str]) -> Iterator[Prediction]:
    rows = task.table.to_dicts()
    queries = [
        {
            "name": row[task.column],
            "types": [],
            "requires_all_types": False,
            "values": [(column, row[column]) for column in columns if row[column]],
            "limit": 1,
        }
        for row in rows
    ]
    for row, candidates in zip(rows, service.reconcile_queries(queries), strict=True):
        yield from (Prediction(row["id"], get_key(best["id"]), best["score"] / 100) for best in candidates)


def benchmark_reconciliation(task: CellTask) -> None:
    with tempfile.TemporaryDirectory() as store:
        with graphweld.Engine(store, progress=False) as engine:
            engine.load(task.graph_path)
        service = ReconciliationService(Database(store, read_only=True))
    task.print_accuracy("reconcile the name", reconcile_rows(service, task, ()))
    if task.property_columns:
        task.print_accuracy("… with properties", reconcile_rows(service, task, task.property_columns))


def benchmark_link(task: CellTask) -> None:
    with graphweld.Engine(progress=False, keep_runs=False) as engine:
        graph = engine.load(task.graph_path)
        for variant, table in (("link the name", task.table.select("id", task.column)), ("… with its row", task.table)):
            links = engine.link(table, graph, column=task.column).asserted
            task.print_accuracy(
                variant, (Prediction(get_key(link.subject), get_key(link.object), link.confidence) for link in links)
            )


def get_cpu_seconds(scope: int) -> float:
    usage = resource.getrusage(scope)
    return usage.ru_utime + usage.ru_stime


def measure_cpu_seconds(task: CellTask, directory: Path) -> None:
    """The endpoint is timed after its first query, which builds the index."""
    table_path = directory / "table.csv"
    task.table.write_csv(table_path)
    print_header("Interface", "Cells", "CPU-seconds")
    start = get_cpu_seconds(resource.RUSAGE_CHILDREN)
    command = "link", table_path, task.graph_path, "--column", task.column, "-q", "-o", directory / "links.tsv"
    subprocess.run([*GRAPHWELD, *command], check=True)
    print_row("Command", len(task.table), get_cpu_seconds(resource.RUSAGE_CHILDREN) - start)
    graphweld.link(table_path, task.graph_path, column=task.column)  # imports the libraries
    start = time.process_time()
    graphweld.link(table_path, task.graph_path, column=task.column)
    print_row("API, second call", len(task.table), time.process_time() - start)

    subprocess.run([*GRAPHWELD, "load", "-q", directory / "store", task.graph_path], check=True)
    queries = [{"query": cell} for cell in task.table[task.column]]
    with start_server(*GRAPHWELD, "serve", directory / "store", "--port", "PORT") as port:
        client = Client(port)
        client.reconcile_queries(queries[:1], 1)
        for batch_size in (1, RECONCILIATION_BATCH_SIZE):
            start = get_descendant_cpu_seconds(os.getpid())
            client.reconcile_queries(queries, batch_size)
            seconds = get_descendant_cpu_seconds(os.getpid()) - start
            print_row(f"/reconcile, in batches of {batch_size}", len(queries), seconds)


def get_descendant_cpu_seconds(process_id: int) -> float:
    """Return the CPU time of the running descendants of a process, from Linux's /proc."""
    seconds = 0.0
    for children_path in Path(f"/proc/{process_id}/task").glob("*/children"):
        for child_id in children_path.read_text().split():
            user_ticks, system_ticks = Path(f"/proc/{child_id}/stat").read_text().rpartition(")")[2].split()[11:13]
            seconds += (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
            seconds += get_descendant_cpu_seconds(int(child_id))
    return seconds


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="default: all")
    arguments = parser.parse_args()
    parts = arguments.part or PARTS
    print_header(
        *("Task", "Variant", "Overlap", "Precision above 0.5", "Recall", "Precision above 0.9", "Recall"),
        "Calibration error",
    )
    for name in COLUMNS_BY_TASK:
        if get_key(name).startswith(arguments.prefix):
            task = CellTask(arguments.data_directory, name)
            if "reconcile" in parts:
                benchmark_reconciliation(task)
            if "link" in parts:
                benchmark_link(task)
    if "time" in parts:
        with tempfile.TemporaryDirectory() as directory:
            measure_cpu_seconds(CellTask(arguments.data_directory, TIMED_TASK), Path(directory))


if __name__ == "__main__":
    main()
