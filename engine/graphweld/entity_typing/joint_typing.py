"""Combines, in `integrate`, the types that each source supports alone with those that the merged view supports.

In the merged view, an entity whose counterpart has a class counts as typed. That class may be in another vocabulary,
or wrong, so it must not take the place of the class that the entity's own source supports.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.entity_typing.inputs import TypingInputs
from graphweld.entity_typing.options import TypeOptions
from graphweld.evidence import Evidence, Reason
from graphweld.features.sparql_frames import encode_ids, strip_angle_brackets
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ml.taxonomy import Taxonomy
from graphweld.statements import Statement, Status, round_confidence
from graphweld.tasks.merged_job import MergedJob, discount_statement

MAX_EFFECTIVE_RATIO = 0.9  # a likelihood ratio closer to 1 is ignored

_DISJOINT_REASON = Reason("conflict", detail="disjoint with another class of the merged entity")


class SourceTypes(NamedTuple):
    inputs: TypingInputs
    statements: list[Statement]  # asserted ones and review candidates


def combine_types(job: MergedJob[TypeOptions], merged: SourceTypes, sources: list[SourceTypes]) -> list[Statement]:
    """Return consistent statements, the asserted first. Those of a single source keep its IRIs, and need no link.

    The merged view types the entities that no source could, and adds subclasses of the others' classes.
    """
    index = _MergedIndex(job, merged.inputs)
    taxonomy = merged.inputs.problem.taxonomy
    stated_classes = [index.map_known_classes(source.inputs) for source in sources]
    statements = []
    for source, source_classes in zip(sources, stated_classes, strict=True):
        other_classes = sparse.replace_data(sum(stated_classes, -source_classes), 1)
        entity_ids, class_ids = index.encode_statements(source.statements)
        ratios = _compute_likelihood_ratios(taxonomy, source_classes, other_classes, entity_ids, class_ids)
        statements += [
            _weigh_counterpart(job, statement, ratio)
            for statement, ratio, entity_id, class_id in zip(
                source.statements, ratios, entity_ids, class_ids, strict=True
            )
            if entity_id >= 0 and class_id >= 0
        ]

    source_assertions = index.build_assertion_matrix(statements)
    entity_ids, class_ids = index.encode_statements(merged.statements)
    open_mask = np.diff(source_assertions.indptr)[entity_ids] == 0
    open_mask |= (
        sparse.get_entries((source_assertions @ taxonomy.strict_ancestors.T).tocsr(), entity_ids, class_ids) > 0
    )
    statements += [
        discount_statement(statement, job.clusters.find_cluster_links(statement.subject), job.options)
        for statement, is_open in zip(merged.statements, open_mask.tolist(), strict=True)
        if is_open
    ]
    return _select_consistent(index, merged.inputs, [item for item in statements if item.status != Status.CANDIDATE])


class _MergedIndex:
    """Maps the IRIs of any source to the ids of the merged view's entities and classes, or to -1."""

    def __init__(self, job: MergedJob[TypeOptions], merged: TypingInputs) -> None:
        self._canonical_iris = job.clusters.canonical_iris
        self._entity_iris = _get_entity_iris(merged)
        self._class_iris = merged.class_iris
        self._shape = merged.problem.known_classes.shape

    def encode_statements(self, statements: list[Statement]) -> tuple[np.ndarray, np.ndarray]:
        subjects = pl.Series([statement.subject for statement in statements], dtype=pl.String)
        objects = pl.Series([statement.object for statement in statements], dtype=pl.String)
        return self._encode_iris(subjects, self._entity_iris), self._encode_iris(objects, self._class_iris)

    def build_assertion_matrix(self, statements: list[Statement]) -> Matrix:
        asserted = [statement for statement in statements if statement.status == Status.ASSERTED]
        return self._build_matrix(*self.encode_statements(asserted))

    def map_known_classes(self, source: TypingInputs) -> Matrix:
        known_classes = source.problem.known_classes
        return self._build_matrix(
            self._encode_iris(_get_entity_iris(source), self._entity_iris)[sparse.get_row_indices(known_classes)],
            self._encode_iris(source.class_iris, self._class_iris)[known_classes.indices],
        )

    def _encode_iris(self, iris: pl.Series, vocabulary: pl.Series) -> np.ndarray:
        canonical_iris = iris.replace(self._canonical_iris) if self._canonical_iris else iris
        return encode_ids(canonical_iris, vocabulary).fill_null(-1).to_numpy().astype(np.int64)

    def _build_matrix(self, entity_ids: np.ndarray, class_ids: np.ndarray) -> Matrix:
        known_mask = (entity_ids >= 0) & (class_ids >= 0)
        return sparse.build_incidence_matrix(entity_ids[known_mask], class_ids[known_mask], self._shape)


def _get_entity_iris(inputs: TypingInputs) -> pl.Series:
    return pl.select(strip_angle_brackets(pl.lit(inputs.graph.nodes))).to_series()


def _compute_likelihood_ratios(
    taxonomy: Taxonomy, source_classes: Matrix, other_classes: Matrix, entity_ids: np.ndarray, class_ids: np.ndarray
) -> np.ndarray:
    """Return, for each pair of an entity and a class, how far its counterparts' classes count against it, up to 1.

    That is P(their class | member) / P(their class | no member), among the entities that are typed on both sides. It is
    near 1 for a class that says nothing, such as a general one, or one of an independent classification.
    """
    counterpart_classes = taxonomy.select_most_specific(other_classes)
    example_ids = np.flatnonzero((np.diff(source_classes.indptr) > 0) & (np.diff(other_classes.indptr) > 0))
    source_examples = source_classes[example_ids]
    counterpart_examples = counterpart_classes[example_ids]
    rows, entry_indices = sparse.find_row_entries(counterpart_classes, entity_ids.clip(0))
    other_ids = counterpart_classes.indices[entry_indices]
    joint_counts = sparse.get_entries((source_examples.T @ counterpart_examples).tocsr(), class_ids[rows], other_ids)
    member_counts = sparse.count_per_column(source_examples)[class_ids[rows]]
    other_counts = sparse.count_per_column(counterpart_examples)[other_ids]
    base_rates = (other_counts + 0.5) / (len(example_ids) + 1)  # each estimate is smoothed by one such example
    member_rates = (joint_counts + base_rates) / (member_counts + 1)
    non_member_rates = (other_counts - joint_counts + base_rates) / (len(example_ids) - member_counts + 1)
    best_ratios = np.zeros(len(entity_ids))
    np.maximum.at(best_ratios, rows, np.where(other_counts > 0, member_rates / non_member_rates, 1))
    return np.where(best_ratios > 0, best_ratios.clip(max=1), 1)


def _weigh_counterpart(job: MergedJob[TypeOptions], statement: Statement, likelihood_ratio: float) -> Statement:
    """Multiply the statement's odds by `likelihood_ratio`, as far as the links to its counterparts are true."""
    if likelihood_ratio > MAX_EFFECTIVE_RATIO:
        return statement
    links = job.clusters.find_cluster_links(job.clusters.get_canonical_iri(statement.subject))
    link_confidence = min((link.confidence for link in links), default=1)
    factor = 1 - link_confidence * (1 - likelihood_ratio)
    odds = factor * statement.confidence / (1 - statement.confidence)
    confidence = round_confidence(odds / (1 + odds))
    reason = Reason("link", float(np.log(factor)), "the linked entity has another class")
    evidence = Evidence.from_reasons([*statement.reasons, reason])
    status = job.options.get_status(confidence) if statement.status == Status.ASSERTED else statement.status
    return statement._replace(confidence=confidence, evidence=evidence, status=status)


def _select_consistent(index: _MergedIndex, merged: TypingInputs, statements: list[Statement]) -> list[Statement]:
    """Drop the repeated, known and rejected types, and leave those that disjointness excludes for review."""
    problem = merged.problem
    statements = _sort_statements(statements)
    entity_ids, class_ids = index.encode_statements(statements)
    _, indices = np.unique(entity_ids * len(problem.taxonomy) + class_ids, return_index=True)
    decided_classes = (problem.known_classes + problem.rejected_classes).tocsr()
    indices = indices[sparse.get_entries(decided_classes, entity_ids[indices], class_ids[indices]) == 0]
    entity_ids = entity_ids[indices]
    class_ids = class_ids[indices]
    statements = [statements[statement_index] for statement_index in indices.tolist()]

    confidences = [item.confidence if item.status == Status.ASSERTED else 0 for item in statements]
    asserted = sparse.build_matrix(entity_ids, class_ids, confidences, problem.known_classes.shape)
    asserted = problem.taxonomy.select_consistent(
        sparse.filter_entries(asserted, asserted.data > 0), problem.known_classes
    )
    consistent_mask = sparse.get_entries(asserted.tocsr(), entity_ids, class_ids) > 0
    for statement_index in np.flatnonzero(~consistent_mask & (np.array(confidences) > 0)).tolist():
        statement = statements[statement_index]
        evidence = Evidence.from_reasons([*statement.reasons, _DISJOINT_REASON])
        statements[statement_index] = statement._replace(evidence=evidence, status=Status.REVIEW)
    return _sort_statements(statements)


def _sort_statements(statements: list[Statement]) -> list[Statement]:
    return sorted(statements, key=lambda statement: (statement.status != Status.ASSERTED, -statement.confidence))
