"""The `model` task: proposes a semantic model for a table."""

from typing import Any

import polars as pl

from graphweld.conversion import key_inference
from graphweld.errors import InputError, ResourceLimitError
from graphweld.semantic_modeling import type_ranking
from graphweld.semantic_modeling.alignment_graph import AlignmentGraph
from graphweld.semantic_modeling.column_labeling import ColumnLabeler, LabelingProblem
from graphweld.semantic_modeling.columns import sample_columns
from graphweld.semantic_modeling.features import extract_schema
from graphweld.semantic_modeling.known_models import read_known_models
from graphweld.semantic_modeling.options import ModelOptions
from graphweld.semantic_modeling.pins import resolve_pins
from graphweld.semantic_modeling.proposal import Proposal
from graphweld.semantic_modeling.steiner_tree import build_semantic_model
from graphweld.tables import reading
from graphweld.tables.table import Table
from graphweld.tasks.job import Job

MAX_COLUMNS = 500


def propose_semantic_model(job: Job[ModelOptions], source: Any) -> Proposal:
    """Model the table `source`, from the ontologies and known models of `job.options` and from `job.sources`."""
    table = reading.get_single_table(reading.read_tables(source), source)
    columns = sample_columns(table)
    column_names = list(columns)
    if not 0 < len(columns) <= MAX_COLUMNS:
        error_class = ResourceLimitError if columns else InputError
        raise error_class(f"{table.label} has {len(columns):,} columns. A model takes 1 to {MAX_COLUMNS}.")

    schema = extract_schema(job)
    graph = AlignmentGraph(schema, read_known_models(job.options.known) if job.options.known else [], table.name)
    pins = job.options.pins or {}
    if not graph.examples and not pins:
        raise InputError(
            "There are no semantic types to choose from. Give an `ontology` whose properties have domains, "
            "`known` models, or a store with data."
        )
    pinned_types = resolve_pins(pins, column_names, table.label, graph)

    labeler = ColumnLabeler().fit(LabelingProblem(list(columns.values()), graph, pinned_types))
    ranked_types = type_ranking.rank_types(labeler, column_names)
    model, alternatives = build_semantic_model(type_ranking.select_types(ranked_types, pins), graph, labeler.topic_node)
    proposal = Proposal(
        model,
        source,
        is_nested=table.tree is not None,
        types={name: type_ranking.list_reported_types(name, ranked_types[name], model, graph) for name in column_names},
        relations=alternatives,
        key=_find_key_column(table, column_names),
        label=schema.get_label,
        notes=[*table.notes, *labeler.plugin_errors],
    )
    if job.sources and any(len(probabilities) > 1 for probabilities in alternatives.values()):
        from graphweld.semantic_modeling.link_selection import select_link_properties

        select_link_properties(job, proposal, table)
    return proposal


def _find_key_column(table: Table, column_names: list[str]) -> str | None:
    """Return the column that identifies the rows of a flat table, by the rule of the direct mapping."""
    key_names = [name for name in column_names if key_inference.KEY_COLUMN_PATTERN.search(name)]
    if not table.iter_batches or not key_names:
        return None
    return key_inference.find_key_column(pl.concat(frame[key_names] for frame in table.iter_batches()).get_columns())
