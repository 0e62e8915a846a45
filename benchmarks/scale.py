"""Times every job on generated inputs of several sizes: as a command, through the API and through the endpoint."""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import convert
import generate
import graphweld
from harness import GRAPHWELD, Measurement, measure_command, print_header, print_row, read_columns, time_call
from serve import Client, start_server

QUERY = "PREFIX : <http://left.example/terms/> SELECT * { ?work :author ?a . ?a rdfs:label ?name; :livesIn ?town }"
ONTOLOGY = Path(__file__).parent.parent / "examples" / "publishing.ttl"
JOBS = "load", "export", "query", "align", "match", "type", "complete", "relate", "model", "convert", "integrate"
INTERFACES = "command", "api", "endpoint"
SOURCES_BY_TASK = {
    "align": ["left.nt", "right.nt"],
    "integrate": ["left.nt", "right.nt"],
    "match": ["left-ontology.ttl", "right-ontology.ttl"],
    "type": ["untyped.nt"],
    "complete": ["left.nt"],
    "relate": ["left.nt"],
}
OPTIONS_BY_TASK = {task: {"encoder": "none"} for task in ("match", "type", "integrate")}
SERVER_LIMITS = "--timeout=600", "--max-request=1024", "--memory=8192"
POLL_INTERVAL_SECONDS = 0.1


def write_inputs(directory: Path, entity_count: int) -> None:
    """Write the two graphs, one that lacks a fifth of its types, pairs to relate, two ontologies and a table."""
    generate.write_dataset(directory, entity_count)
    rng = random.Random(0)
    lines = (directory / "left.nt").read_text().splitlines(keepends=True)
    kept_lines = (line for line in lines if generate.RDF_TYPE not in line or rng.random() > 0.2)
    (directory / "untyped.nt").write_text("".join(kept_lines))
    edges = [line.split() for line in lines if "/id/" in line.split()[2]]
    pairs = "".join(f"{head[1:-1]}\t{tail[1:-1]}\n" for head, _, tail, _ in rng.sample(edges, entity_count // 20))
    (directory / "pairs.tsv").write_text("subject\tobject\n" + pairs)
    classes = [
        (rng.randrange(index // 4 + 1), [int(entity_count ** rng.random()) for _ in range(3)])
        for index in range(entity_count // 7)
    ]
    for name in SOURCES_BY_TASK["match"]:
        with open(directory / name, "w") as file:
            file.write(f"@prefix : <http://{name}.example/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .")
            for class_id, (parent_id, word_ranks) in enumerate(classes, 1):
                words = (generate.generate_word(rank, generate.TEXT_WORDS) for rank in word_ranks)
                label = " ".join(word for word in words if rng.random() > 0.05)
                file.write(f':c{class_id} a rdfs:Class; rdfs:label "{label}"; rdfs:subClassOf :c{parent_id} .\n')
    convert.write_tables(directory, 10 * entity_count)
    convert.write_mapping(directory, convert.JOIN_MAPPING)


def measure_job_command(job: str, directory: Path) -> Measurement:
    store = directory / "store"
    output_path = directory / ("out.tsv" if job in SOURCES_BY_TASK and job != "integrate" else "out.ttl")
    arguments = {
        "load": [tempfile.mkdtemp(dir=directory), directory / "left.nt"],
        "export": [store, "--graph", "left", "-o", output_path],
        "query": [store, QUERY, "-o", directory / "out.json"],
        "relate": ["--pairs", directory / "pairs.tsv"],
        "model": [directory / "people.csv", "--ontology", ONTOLOGY, "-o", output_path],
        "convert": ["--mapping", directory / "map.ttl", "-o", directory / "out.nt"],
    }.get(job, [])
    if job in SOURCES_BY_TASK:
        arguments += [directory / name for name in SOURCES_BY_TASK[job]]
        arguments += [f"--{name}={value}" for name, value in OPTIONS_BY_TASK.get(job, {}).items()]
        arguments += ["-o", output_path]
    return measure_command(*GRAPHWELD, job, "-q", *arguments)


def get_task_options(task: str, directory: Path) -> dict:
    if task == "relate":
        return {"pairs": read_columns(directory / "pairs.tsv", "subject", "object")}
    return OPTIONS_BY_TASK.get(task, {})


def prepare_api_call(job: str, directory: Path) -> Callable[[], object]:
    """Load the job's sources, which is not timed, and return the call."""
    engine = graphweld.Engine(progress=False, keep_runs=job == "integrate")
    if job in SOURCES_BY_TASK:
        sources = [engine.load(directory / name) for name in SOURCES_BY_TASK[job]]
        return partial(getattr(engine, job), *sources, **get_task_options(job, directory))
    if job in ("export", "query"):
        engine.load(directory / "left.nt")
    return {
        "load": partial(engine.load, directory / "left.nt"),
        "export": partial(engine.export, directory / "out.ttl", graph="left"),
        "query": partial(engine.query, QUERY),
        "model": partial(engine.model, directory / "people.csv", ontology=ONTOLOGY),
        "convert": partial(engine.convert, mapping=directory / "map.ttl", output=directory / "out.nt"),
    }[job]


def run_http_task(client: Client, task: str, directory: Path) -> None:
    source_names = [Path(name).stem for name in SOURCES_BY_TASK[task]]
    request = {"task": task, "sources": source_names, **get_task_options(task, directory)}
    status = json.loads(client.post("/tasks", json.dumps(request), "application/json"))
    while status["state"] != "done":
        if status["state"] == "failed":
            raise RuntimeError(status["error"])
        time.sleep(POLL_INTERVAL_SECONDS)
        status = json.loads(client.get(f"/tasks/{status['id']}"))


def prepare_http_call(job: str, directory: Path, port: int) -> Callable[[], object] | None:
    """Return None for a job that the endpoint does not offer."""
    client = Client(port)
    if job in SOURCES_BY_TASK:
        return partial(run_http_task, client, job, directory)
    return {
        "load": partial(client.post, "/store?graph=urn:new", (directory / "right.nt").read_text(), "text/turtle"),
        "export": partial(client.get, "/store?graph=urn:graphweld:source:left"),
        "query": partial(client.send_query, QUERY),
    }.get(job)


def measure_job(job: str, directory: Path, port: int, interfaces: list[str]) -> list[str]:
    """Return the cells of one row: the command's seconds and GiB, and the seconds of the API and the endpoint."""
    cells = [""] * 4
    if "command" in interfaces:
        seconds, peak_gib = measure_job_command(job, directory)
        cells[:2] = f"{seconds:.1f}", f"{peak_gib:.2f}"
    if "api" in interfaces:
        cells[2] = f"{time_call(prepare_api_call(job, directory))[1]:.1f}"
    if "endpoint" in interfaces and (http_call := prepare_http_call(job, directory, port)):
        cells[3] = f"{time_call(http_call)[1]:.1f}"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 15_000, 150_000], help="entities in each graph")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    arguments = parser.parse_args()
    stored_files = {"left.nt"}
    if "endpoint" in arguments.interfaces:
        stored_files |= {name for job in arguments.jobs for name in SOURCES_BY_TASK.get(job, ())}
    print_header("Job", "Entities", "Command (s)", "GiB", "API (s)", "Endpoint (s)")
    for entity_count in arguments.sizes:
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            write_inputs(directory, entity_count)
            store = directory / "store"
            measure_command(*GRAPHWELD, "load", "-q", store, *(directory / name for name in sorted(stored_files)))
            with start_server(*GRAPHWELD, "serve", store, "--port=PORT", *SERVER_LIMITS) as port:
                for job in arguments.jobs:
                    print_row(job, f"{entity_count:,}", *measure_job(job, directory, port, arguments.interfaces))


if __name__ == "__main__":
    main()
