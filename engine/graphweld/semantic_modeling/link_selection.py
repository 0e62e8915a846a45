"""Chooses among the properties that fit a link, by running `relate` on the rows whose entities the store contains."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from graphweld.conversion.rml.batches import DATATYPE_COLUMN, TEXT_COLUMN, Batch, NestedBatch
from graphweld.features.sparql_frames import run_feature_query, strip_angle_brackets
from graphweld.relation_prediction.features import extract_relation_graph
from graphweld.relation_prediction.models.profile_classifier import ProfileClassifier, ProfileClassifierHyperparameters
from graphweld.relation_prediction.options import RelateOptions
from graphweld.relation_prediction.prediction import RelationRanker
from graphweld.semantic_modeling.options import ModelOptions
from graphweld.semantic_modeling.proposal import Proposal
from graphweld.semantic_modeling.semantic_model import IRI_PROPERTY, ClassLink, SemanticModel
from graphweld.statements import Statement
from graphweld.store.provenance import Source
from graphweld.tables import nested
from graphweld.tables.table import Table
from graphweld.tasks.job import Job
from graphweld.tasks.summary import format_count

MAX_LINKED_ROWS = 2000  # whose entities are looked up in the store


def select_link_properties(job: Job[ModelOptions], proposal: Proposal, table: Table) -> None:
    """Update the links, `relations` and `notes` of `proposal`.

    Each entity pair votes for each property with its confidence. The proposal's own probabilities count as one pair.
    """
    batch = NestedBatch(table.label, nested.NestedTable(nested.read_nested_rows(table, MAX_LINKED_ROWS)))
    votes_by_link: dict[ClassLink, dict[str, float]] = {
        link: defaultdict(float) for link, probabilities in proposal.relations.items() if len(probabilities) > 1
    }
    for source in job.sources:
        for link, statement in _predict_link_statements(job, source, proposal, list(votes_by_link), batch):
            votes_by_link[link][statement.predicate] += statement.confidence

    for link, votes in votes_by_link.items():
        if not votes:
            continue
        weights = {iri: probability + votes[iri] for iri, probability in proposal.relations.pop(link).items()}
        selected_link = link._replace(property_iri=max(weights, key=weights.__getitem__))
        proposal.model.links[proposal.model.links.index(link)] = selected_link
        total_weight = sum(weights.values())
        proposal.relations[selected_link] = {iri: weight / total_weight for iri, weight in weights.items()}
        pairs = format_count(round(sum(votes.values())), "pair")
        property_label = proposal.label(selected_link.property_iri)
        proposal.notes.append(f"relate chose {property_label} from {pairs} that the store knows")


def _predict_link_statements(
    job: Job[Any], source: Source, proposal: Proposal, links: list[ClassLink], batch: Batch
) -> Iterator[tuple[ClassLink, Statement]]:
    """For each of `links`, yield every ranked statement about the entity pairs that `source` has for it."""
    options = RelateOptions(device="cpu")
    relate_job = replace(job, options=options)
    classifier = ProfileClassifier(ProfileClassifierHyperparameters(), options.seed, options.device)
    literals = run_feature_query(job.store, source.graph, "literals").select(
        strip_angle_brackets(pl.col("subject", "predicate")), pl.col(TEXT_COLUMN).str.to_lowercase()
    )
    graph = None  # extracted only if some link has entity pairs
    for link in links:
        subjects = _resolve_entities(proposal.model, link.source, batch, literals)
        objects = _resolve_entities(proposal.model, link.target, batch, literals)
        if subjects is None or objects is None:
            continue
        pairs = batch.join_frames([subjects.rename({TEXT_COLUMN: "subject"}), objects.rename({TEXT_COLUMN: "object"})])
        if pairs.is_empty():
            continue
        graph = graph or extract_relation_graph(job, source)
        if candidate_iris := [iri for iri in proposal.relations[link] if iri in graph.vocabulary.relations]:
            ranker = RelationRanker(relate_job, graph, classifier, candidate_iris)
            distinct_pairs = pairs.select("subject", "object").unique(maintain_order=True)
            for statement in ranker.rank_relations(distinct_pairs, top_k=len(candidate_iris) + 1).statements:
                yield link, statement


def _resolve_entities(model: SemanticModel, node: int, batch: Batch, literals: pl.DataFrame) -> pl.DataFrame | None:
    """Return the IRI of the node's entity in each row where it can be identified, or None if the node has no column.

    A cell identifies an entity if it is an IRI, or a value that exactly one subject of `literals` has for the column's
    property. The column that identifies the most entities is used.
    """
    frames = []
    for column_name, property_iri in model.get_column_properties(node).items():
        cells = batch.get_values(column_name).drop(DATATYPE_COLUMN).drop_nulls()
        if property_iri != IRI_PROPERTY:
            unique_values = (
                literals.filter(predicate=property_iri)
                .unique(["subject", TEXT_COLUMN])
                .filter(pl.col(TEXT_COLUMN).is_unique())
            )
            cells = (
                cells.with_columns(pl.col(TEXT_COLUMN).str.strip_chars().str.to_lowercase())
                .join(unique_values, TEXT_COLUMN, maintain_order="left")
                .with_columns(pl.col("subject").alias(TEXT_COLUMN))
                .drop("subject", "predicate")
            )
        frames.append(cells)
    return max(frames, key=len, default=None)
