"""One plugin of each kind. `pip install examples/plugin` makes Graphweld find them."""

import configparser
import json
from collections.abc import Iterator, Sequence
from typing import IO, Any

from graphweld import Result, Statement
from graphweld.statements import Status
from graphweld.tasks.job import Job, Outcome

SAME_AS = "http://www.w3.org/2002/07/owl#sameAs"


def read_ini(path: str) -> Iterator[dict[str, str]]:
    """Each section is a record."""
    parser = configparser.ConfigParser(interpolation=None)
    with open(path, encoding="utf-8") as file:
        parser.read_file(file)
    for name in parser.sections():
        yield {"id": name, **parser[name]}


def initials(text: str) -> str:
    return "".join(word[0].upper() for word in text.split())


def emails(columns: Sequence[Any], examples: Sequence[Any]) -> list[list[bool]]:
    """Two columns are alike if both hold e-mail addresses."""
    ours, theirs = ([bool(c.values) and all("@" in v for v in c.values) for c in part] for part in (columns, examples))
    return [[a and b for b in theirs] for a in ours]


def align_labels(job: Job, **settings: Any) -> Outcome:
    """Links the entities that have the very same rdfs:label."""
    label = "<http://www.w3.org/2000/01/rdf-schema#label>"
    rows: Any = job.store.query(
        f"SELECT DISTINCT ?a ?b {{ GRAPH <{job.sources[0].graph}> {{ ?a {label} ?name }} "
        f"GRAPH <{job.sources[-1].graph}> {{ ?b {label} ?name }} FILTER (isIRI(?a) && isIRI(?b) && ?a != ?b) }}"
    )
    links = [Statement(a.value, SAME_AS, b.value, 0.9, "the same label", job.options.status(0.9)) for a, b in rows]

    def judge(a: str, b: str) -> Statement:
        return Statement(a, SAME_AS, b, 0.0, "no label in common", Status.CANDIDATE)

    return Outcome(links, [f"Links: {len(links)}."], judge)


def write_dot(result: Result, file: IO[bytes]) -> None:
    edges = "".join(f"  {json.dumps(s.subject)} -> {json.dumps(s.object)};\n" for s in result.asserted)
    file.write(f"digraph {{\n{edges}}}\n".encode())
