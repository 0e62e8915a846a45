"""Ten questions to the merged view of DBpedia and Wikidata, with the precision and recall of their answers.

The expected answers are those of the same query on a reference graph: both sources, merged by the gold links and by
`DBPEDIA_PROPERTY_BY_WIKIDATA_ID`. An entity in an answer is identified by its gold link, whichever IRI it has.
"""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyoxigraph as ox

import graphweld
from harness import print_header, print_row, read_cases, read_columns, read_lines

TASK_NAME = "dbpedia-wikidata"
PREFIXES = {
    "dbo": "http://dbpedia.org/ontology/",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "wd": "http://www.wikidata.org/entity/",
}
# Model-labelled from the meanings of the properties. The duration P2047 is in minutes, so it is not dbo:runtime.
DBPEDIA_PROPERTY_BY_WIKIDATA_ID = {
    "P19": "birthPlace",
    "P57": "director",
    "P86": "musicComposer",
    "P161": "starring",
    "P569": "birthDate",
    "P570": "deathDate",
}
QUERY_BY_QUESTION = {
    "When was each person born?": "SELECT ?person ?date { ?person dbo:birthDate ?date }",
    "When did each person die, in Wikidata's terms?": "SELECT ?person ?date { ?person wd:P570 ?date }",
    "Where was each person born?": "SELECT ?person ?place { ?person dbo:birthPlace ?place }",
    "Who acts in each film?": "SELECT ?film ?actor { ?film dbo:starring ?actor }",
    "Who composed each work, in Wikidata's terms?": "SELECT ?work ?composer { ?work wd:P86 ?composer }",
    "When was each film's director born?": "SELECT ?film ?date { ?film dbo:director/dbo:birthDate ?date }",
    "Which directors act in their own film?": "SELECT ?film ?person { ?film dbo:director ?person; wd:P161 ?person }",
    "Which name has each VIAF id?": "SELECT ?viaf ?name { ?entity wd:P214 ?viaf; foaf:name ?name }",
    "Which budget has each AllMovie id?": "SELECT ?id ?budget { ?film wd:P1562 ?id; dbo:budget ?budget }",
    "How many seconds does each work run?": "SELECT ?work ?seconds { ?work dbo:runtime ?seconds }",
}

Answer = tuple[str, ...]


def build_reference_graph(sources: Iterable[str], left_by_right: Mapping[str, str]) -> ox.Store:
    """Return the union of `sources` with the left IRI of each entity, and both names of each matched property."""
    property_pairs = [
        (f"<{PREFIXES['wd']}{wikidata_id}>", f"<{PREFIXES['dbo']}{name}>")
        for wikidata_id, name in DBPEDIA_PROPERTY_BY_WIKIDATA_ID.items()
    ]
    pair_by_property = {term: pair for pair in property_pairs for term in pair}
    lines = []
    for source in sources:
        for quad in ox.parse("".join(read_lines(source)), ox.RdfFormat.N_TRIPLES):
            subject, predicate, object_ = (left_by_right.get(term, term) for term in map(str, quad.triple))
            lines += [f"{subject} {term} {object_} .\n" for term in pair_by_property.get(predicate, [predicate])]
    store = ox.Store()
    store.bulk_load("".join(lines), ox.RdfFormat.N_TRIPLES)
    return store


def collect_answers(rows: Iterable, left_by_right: Mapping[str, str]) -> set[Answer]:
    return {tuple(left_by_right.get(term, term) for term in map(str, row)) for row in rows}


def score_answers(actual: set[Answer], expected: set[Answer]) -> tuple[float, float, float]:
    """Return the precision, the recall, and the proportion of the first column's values with a correct answer."""
    correct = actual & expected
    coverage = len({answer[0] for answer in correct}) / len({answer[0] for answer in expected})
    return len(correct) / max(len(actual), 1), len(correct) / len(expected), coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="docs/benchmarks.md describes it")
    parser.add_argument("--steps", default="match,align,type,complete", help="the steps of integrate")
    parser.add_argument("--store", type=Path, help="keep the integration in this directory")
    arguments = parser.parse_args()
    (case,) = read_cases(arguments.data_directory / "link", TASK_NAME)[TASK_NAME]
    left_by_right = {f"<{right}>": f"<{left}>" for left, right in read_columns(case.gold_path, "subject", "object")}
    reference_graph = build_reference_graph(case.sources, left_by_right)
    prologue = "".join(f"PREFIX {prefix}: <{namespace}> " for prefix, namespace in PREFIXES.items())

    with graphweld.Engine(arguments.store, progress=False) as engine:
        engine.integrate(*case.sources, steps=arguments.steps.split(","))
        print_header("Question", "Answers", "Precision", "Recall", "Coverage")
        for question, query in QUERY_BY_QUESTION.items():
            expected = collect_answers(reference_graph.query(prologue + query), left_by_right)
            actual = collect_answers(engine.query(prologue + query, merged=True), left_by_right)
            print_row(question, len(expected), *score_answers(actual, expected))


if __name__ == "__main__":
    main()
