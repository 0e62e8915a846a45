"""Scores `graphweld model` on the museum collections of Vu, Knoblock and Pujara: three folds of 14 known sources."""

import json
import shutil
import tempfile
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

import graphweld
from graphweld.semantic_modeling.proposal import Proposal
from graphweld.semantic_modeling.semantic_model import IRI_PROPERTY, ClassLink, NodeProperty, SemanticModel
from graphweld.tables import nested, reading
from harness import GRAPHWELD, compute_f1, create_parser, measure_command, print_header, print_row, time_call

KNOWN_INDICES_BY_FOLD = range(14), range(7, 21), range(14, 28)
HILL_CLIMBING_PASSES = 3


class EvaluatedSource(NamedTuple):
    table_path: Path
    gold_model: SemanticModel
    column_names: list[str]
    ontology_paths: list[Path]
    known_directory: Path


def read_gold_model(path: Path, column_paths: dict[str, tuple[str, ...]]) -> SemanticModel:
    """Read Karma's JSON, which names a nested column by its whole path or by a suffix of that.

    Lists of plain values are all called `values`, and are matched by their order.
    """
    graph = json.loads(path.read_text(encoding="utf-8"))["graph"]
    model = SemanticModel()
    node_or_column_by_id = {}
    for node in graph["nodes"]:
        if name := node.get("columnName", "").replace("|", "."):
            matching_columns = (column for column in sorted(column_paths, key=len) if f".{column}".endswith(f".{name}"))
            node_or_column_by_id[node["id"]] = next(matching_columns, name)
        else:
            node_or_column_by_id[node["id"]] = model.add_node(node["label"]["uri"])
    list_nodes = sorted(
        (node for node in graph["nodes"] if node.get("columnName") == "values"), key=lambda node: node["hNodeId"]
    )
    list_columns = (column for column, column_path in column_paths.items() if column_path[-1] == "values")
    node_or_column_by_id |= zip((node["id"] for node in list_nodes), list_columns, strict=False)
    for link in graph["links"]:
        source_id, _, target_id = link["id"].split("---")
        source = node_or_column_by_id[source_id]
        target = node_or_column_by_id[target_id]
        property_iri = IRI_PROPERTY if link["label"]["uri"].endswith("classLink") else link["label"]["uri"]
        if isinstance(target, str):
            model.types[target] = NodeProperty(source, property_iri)
        else:
            model.links.append(ClassLink(source, property_iri, target))
    return model


def list_edges(model: SemanticModel, node_mapping: dict[int, int]) -> set:
    column_edges = {(node_mapping[node], iri, column) for column, (node, iri) in model.types.items()}
    return column_edges | {(node_mapping[source], iri, node_mapping[target]) for source, iri, target in model.links}


def compute_edge_f1(predicted: SemanticModel, gold: SemanticModel) -> float:
    """Compare links and columns, under the mapping of each class's nodes that hill climbing finds best."""
    gold_edges = list_edges(gold, {node: node for node in range(len(gold.classes))})
    node_mapping = {node: -1 - node for node in range(len(predicted.classes))}  # negative: without a gold node
    for class_iri in sorted(set(predicted.classes)) * HILL_CLIMBING_PASSES:
        predicted_nodes = [node for node, iri in enumerate(predicted.classes) if iri == class_iri]
        gold_nodes = [node for node, iri in enumerate(gold.classes) if iri == class_iri]
        gold_nodes += [-1 - node for node in predicted_nodes[len(gold_nodes) :]]
        mappings = (
            node_mapping | dict(zip(predicted_nodes, assigned_nodes, strict=True))
            for assigned_nodes in permutations(gold_nodes, len(predicted_nodes))
        )
        node_mapping = max(mappings, key=lambda mapping: len(list_edges(predicted, mapping) & gold_edges))
    return compute_f1(list_edges(predicted, node_mapping), gold_edges)


def compute_typing_mrr(proposal: Proposal, gold: SemanticModel) -> float:
    reciprocal_ranks = []
    for column, (node, property_iri) in gold.types.items():
        ranked_types = [semantic_type[:2] for semantic_type in proposal.types.get(column, ())]
        expected = gold.classes[node], property_iri
        reciprocal_ranks.append(1 / (ranked_types.index(expected) + 1) if expected in ranked_types else 0)
    return float(np.mean(reciprocal_ranks))


def prepare_fold(dataset_directory: Path, known_indices: range) -> list[EvaluatedSource]:
    """Write the gold models of the known sources as mappings, and return the other sources."""
    known_directory = dataset_directory / f"known-{known_indices[0]}"
    known_directory.mkdir()
    ontology_paths = sorted(dataset_directory.glob("ontologies/*"))
    test_sources = []
    for index, table_path in enumerate(sorted(dataset_directory.glob("sources/*"))):
        column_paths = nested.NestedTable(nested.read_nested_rows(reading.read_tables(table_path)[0])).columns
        gold_model = read_gold_model(dataset_directory / f"models-json/{table_path.stem}-model.json", column_paths)
        if index in known_indices:
            table_copy = shutil.copy(table_path, known_directory)
            proposal = Proposal(gold_model, table_copy, is_nested=True, label=lambda iri: iri[-20:])
            proposal.save(known_directory / f"{table_path.stem}.ttl")
        else:
            test_sources.append(
                EvaluatedSource(table_path, gold_model, list(column_paths), ontology_paths, known_directory)
            )
    return test_sources


def score_source(source: EvaluatedSource, pins_modelled_columns: bool) -> tuple[float, float, float]:
    """Return the typing MRR, the edge F1 and the seconds."""
    pins = {}
    if pins_modelled_columns:
        pins = {column: "any" if column in source.gold_model.types else None for column in source.column_names}
    proposal, seconds = time_call(
        graphweld.model, source.table_path, pins=pins, ontology=source.ontology_paths, known=source.known_directory
    )
    return compute_typing_mrr(proposal, source.gold_model), compute_edge_f1(proposal.model, source.gold_model), seconds


def time_command(source: EvaluatedSource) -> float:
    flags = "--ontology", *source.ontology_paths, "--known", source.known_directory, "-q"
    return measure_command(*GRAPHWELD, "model", source.table_path, *flags).seconds


def benchmark_dataset(dataset_directory: Path) -> None:
    folds = [prepare_fold(dataset_directory, known_indices) for known_indices in KNOWN_INDICES_BY_FOLD]
    command_seconds = list(map(time_command, folds[0]))
    for label, pins_modelled_columns in {"Modelled": True, "All": False}.items():
        scores = np.array([[score_source(source, pins_modelled_columns) for source in fold] for fold in folds])
        mrr, f1, api_seconds = scores.mean(axis=(0, 1))
        fold_f1_scores = ", ".join(f"{fold_f1:.3f}" for _, fold_f1, _ in scores.mean(axis=1))
        times = (f"{seconds:.1f}" for seconds in (api_seconds, np.mean(command_seconds), max(command_seconds)))
        print_row(dataset_directory.name.upper(), label, mrr, f1, fold_f1_scores, *times)


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    print_header(
        "Ontology", "Columns", "Typing MRR", "Edge F1", "Each fold", "API (s)", "Command (s)", "Slowest command (s)"
    )
    with tempfile.TemporaryDirectory() as directory:
        shutil.unpack_archive(arguments.data_directory / "other/museum-28/museum-28.tar.xz", directory, filter="data")
        for ontology_name in ("edm", "crm"):
            if ontology_name.startswith(arguments.prefix):
                benchmark_dataset(Path(directory, ontology_name))


if __name__ == "__main__":
    main()
