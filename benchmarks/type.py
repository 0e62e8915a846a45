"""Scores and times `graphweld type`, by default and with ETR, and on classes that have no typed entity.

The prefix `unseen` selects the latter.
"""

import json
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import graphweld
from harness import (
    GRAPHWELD,
    Case,
    Pair,
    Triple,
    compute_f1,
    create_parser,
    measure_command,
    print_header,
    print_row,
    read_cases,
    read_columns,
    read_triples,
    time_call,
)

RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
SHARED_PROPERTIES = "urn:example:identifier", "urn:example:modified"
VARIANTS = {"default": {}, "etr": {"method": "etr"}, "etr, neural": {"method": "etr", "classifier": "neural"}} | {
    f"etr, no {name}": {"method": "etr", "without": name} for name in ("horizontal", "vertical", "informational")
}


def add_superclasses(typings: set[Pair], parents_by_class: dict[str, set[str]]) -> set[Pair]:
    """Close (entity, class) pairs under the hierarchy, without its root."""
    while added := {(entity, parent) for entity, child in typings for parent in parents_by_class[child]} - typings:
        typings = typings | added
    return {(entity, class_iri) for entity, class_iri in typings if not class_iri.endswith("Thing")}


def read_parents(case: Case) -> dict[str, set[str]]:
    parents_by_class = defaultdict(set)
    for child, parent in read_columns(case.directory / "hierarchy.tsv", "subject", "object"):
        parents_by_class[child].add(parent)
    return parents_by_class


def score_types(result: graphweld.Result, case: Case) -> tuple[float, float]:
    """Return the micro and the macro F1 over the test entities' classes, superclasses included."""
    parents_by_class = read_parents(case)
    expected = set(read_columns(case.gold_path, "subject", "object"))
    test_entities, gold_classes = map(set, zip(*expected, strict=True))
    predicted = {(statement.subject, statement.object) for statement in result if statement.subject in test_entities}
    predicted = add_superclasses(predicted, parents_by_class)
    if json.loads((case.directory / "task.json").read_text()).get("gold_classes_only"):
        predicted = {(entity, class_iri) for entity, class_iri in predicted if class_iri in gold_classes}
    else:
        expected = add_superclasses(expected, parents_by_class)
    correct_counts, predicted_counts, expected_counts = (
        Counter(class_iri for _, class_iri in typings) for typings in (predicted & expected, predicted, expected)
    )
    class_f1_scores = [
        2 * correct_counts[class_iri] / (predicted_counts[class_iri] + expected_count)
        for class_iri, expected_count in expected_counts.items()
    ]
    return compute_f1(predicted, expected), sum(class_f1_scores) / len(class_f1_scores)


def write_graph(path: Path, triples: list[Triple], shared_properties: tuple[str, ...]) -> Path:
    """Write N-Triples, with one constant value of each of `shared_properties` for every entity that has a fact."""
    entities = {iri for triple in triples if not triple[1].startswith("http://www.w3.org/") for iri in triple[::2]}
    lines = [f"<{'> <'.join(triple)}> .\n" for triple in triples]
    lines += [f'<{entity}> <{iri}> "0" .\n' for entity in sorted(entities) for iri in shared_properties]
    path.write_text("".join(lines), encoding="utf-8")
    return path


def benchmark_unseen_classes(case: Case, temporary_directory: Path) -> None:
    """Split the top-level classes into random thirds, and remove all classes of the members of one third at a time.

    A member that also has another top-level class is no example of an unseen kind, so the first figure leaves it out.
    The second run gives all entities two properties, as most graphs have some that say nothing about the class.
    """
    triples = read_triples(case.arguments[1])
    parents_by_class = read_parents(case)
    typings = {(entity, class_iri) for entity, predicate, class_iri in triples if predicate == RDF_TYPE}
    typings = add_superclasses(typings | set(read_columns(case.gold_path, "subject", "object")), parents_by_class)
    top_typings = {pair for pair in typings if all(iri.endswith("Thing") for iri in parents_by_class[pair[1]])}
    top_classes = sorted({class_iri for _, class_iri in top_typings})
    random.Random(0).shuffle(top_classes)
    print_header("Largest held-out class", "Shared properties", "Members", "Wrong class", "… among all members")
    for third in range(3):
        held_out = set(top_classes[third::3])
        class_sizes = Counter(class_iri for _, class_iri in top_typings if class_iri in held_out)
        members = {entity for entity, class_iri in top_typings if class_iri in held_out}
        pure_members = members - {entity for entity, class_iri in top_typings if class_iri not in held_out}
        remaining = [triple for triple in triples if triple[1] != RDF_TYPE or triple[0] not in members]
        for shared_properties in ((), SHARED_PROPERTIES):
            result = graphweld.type(write_graph(temporary_directory / "graph.nt", remaining, shared_properties))
            mistyped = {item.subject for item in result if (item.subject, item.object) not in typings}
            error_rates = (len(group & mistyped) / len(group) for group in (pure_members, members))
            largest_class = max(sorted(class_sizes), key=class_sizes.get).rpartition("/")[2]
            print_row(largest_class, len(shared_properties), len(pure_members), *error_rates)


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    if "unseen".startswith(arguments.prefix):
        (case,) = read_cases(arguments.data_directory / "type")["dbpedia77k"]
        with tempfile.TemporaryDirectory() as temporary_directory:
            benchmark_unseen_classes(case, Path(temporary_directory))
    print_header("Task", "Method", "F1", "Macro F1", "API (s)", "Command (s)", "GiB")
    for task_name, (case,) in read_cases(arguments.data_directory / "type", arguments.prefix).items():
        with tempfile.TemporaryDirectory() as output_directory:
            measurement = measure_command(*GRAPHWELD, *case.arguments, "-q", "-o", Path(output_directory, "out.tsv"))
        reference = case.get_flag_value("--reference")
        for variant, options in VARIANTS.items():
            with graphweld.Engine(progress=False, keep_runs=False) as engine:
                result, api_seconds = time_call(engine.type, case.arguments[1], reference=reference, **options)
            command_costs = ("", "") if options else (f"{value:.1f}" for value in measurement)
            print_row(task_name, variant, *score_types(result, case), f"{api_seconds:.1f}", *command_costs)


if __name__ == "__main__":
    main()
