"""Selects the candidate relations of query pairs, fits a classifier to them, and builds the ranked statements."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graphweld.errors import OptionError, ResourceLimitError
from graphweld.evidence import Evidence
from graphweld.features.term_resolver import TermResolver
from graphweld.rdf.vocabulary import NONE_OF_THESE, RDF_TYPE
from graphweld.relation_prediction import explanation
from graphweld.relation_prediction.features import RelationGraph
from graphweld.relation_prediction.models.examples import sample_examples
from graphweld.relation_prediction.models.problem import RelationProblem
from graphweld.relation_prediction.models.relation_classifier import RelationCandidates, RelationClassifier
from graphweld.relation_prediction.models.typed_graph import EntityPairs
from graphweld.relation_prediction.options import RelateOptions
from graphweld.statements import MAX_INFERRED_CONFIDENCE, Statement, Status, round_confidence
from graphweld.tasks.job import Job

logger = logging.getLogger(__name__)

MAX_LEARNED_RELATIONS = 500
MIN_SUFFICIENT_EXAMPLES = 10  # the summary names a candidate relation with fewer triples
NONE_TIE_BREAK = 1e-9  # ranks "none of these" after the relations without examples, which have the same probability


@dataclass
class RelationRanking:
    """The ranked statements of some query pairs, and the facts that the summary reports."""

    statements: list[Statement] = field(default_factory=list)  # by pair, then by descending confidence
    stated_pair_count: int = 0
    rare_relations: list[str] = field(default_factory=list)  # IRIs
    reached_limits: dict[str, int] = field(default_factory=dict)  # see `RelationClassifier.get_reached_limits`
    has_embedding: bool = False

    def list_best_statements(self) -> list[Statement]:
        """Return the first statement of each pair."""
        statement_by_pair: dict[tuple[str, str], Statement] = {}
        for statement in self.statements:
            statement_by_pair.setdefault((statement.subject, statement.object), statement)
        return list(statement_by_pair.values())


class _RelationPrediction(NamedTuple):
    query_index: int
    relation_iri: str
    probability: float
    evidence: Evidence
    is_assertable: bool


class RelationRanker:
    """Ranks the relations that could connect entity pairs. It does not read `job.store`.

    `classifier` is unfitted; a copy of it is fitted to each batch of pairs. `among` names the candidate relations. If
    it is empty, they are selected by the classes of each pair. Raises InputError if a name is unknown or ambiguous.
    """

    def __init__(
        self, job: Job[RelateOptions], graph: RelationGraph, classifier: RelationClassifier[Any], among: Sequence[str]
    ) -> None:
        self._options = job.options
        self._decisions = job.decisions
        self._report_progress = job.report_progress
        self._graph = graph
        self._classifier = classifier
        self._relation_iris: list[str] = graph.vocabulary.relations.to_list()
        resolver = TermResolver(self._relation_iris, "relation")
        self._requested_ids = sorted({resolver.resolve_index(name) for name in among})
        if any(self._relation_iris[relation_id] == RDF_TYPE for relation_id in self._requested_ids):
            raise OptionError(
                "among", "relations between entities", list(among), "To predict rdf:type, use the task type."
            )

    def rank_relations(self, pairs: pl.DataFrame, top_k: int) -> RelationRanking:
        """List the `top_k` most probable relations of each of the distinct `pairs`, and any above the threshold.

        A pair with stated or accepted candidate relations gets those, and no prediction.
        """
        queries = self._graph.encode_pairs(pairs)
        iri_pairs = pairs.rows()
        allowed_mask, stated_mask = self._select_candidates(pairs, queries)
        statements_by_pair = [
            [
                Statement(subject, self._relation_iris[index], object_, 1.0, explanation.STATED, Status.CANDIDATE)
                for index in np.flatnonzero(stated_row)
            ]
            for (subject, object_), stated_row in zip(iri_pairs, stated_mask, strict=True)
        ]
        unstated_indices = np.flatnonzero(~stated_mask.any(1))
        ranking = RelationRanking(stated_pair_count=queries.size - len(unstated_indices))
        predictions = self._predict_relations(
            queries.take(unstated_indices), allowed_mask[unstated_indices], top_k, ranking
        )
        for prediction in predictions:
            pair_index = unstated_indices[prediction.query_index]
            subject, object_ = iri_pairs[pair_index]
            confidence = round_confidence(min(prediction.probability, MAX_INFERRED_CONFIDENCE))
            status = self._options.get_status(prediction.probability) if prediction.is_assertable else Status.CANDIDATE
            statements_by_pair[pair_index].append(
                Statement(subject, prediction.relation_iri, object_, confidence, prediction.evidence, status)
            )
        ranking.statements = [statement for statements in statements_by_pair for statement in statements]
        return ranking

    def _select_candidates(self, pairs: pl.DataFrame, queries: EntityPairs) -> tuple[np.ndarray, np.ndarray]:
        """Return two (pair_count, relation_count) masks: the allowed relations, and the stated or accepted ones."""
        graph = self._graph.typed_graph
        relation_ids = np.arange(len(self._relation_iris))
        if self._requested_ids:
            requested_mask = np.isin(relation_ids, self._requested_ids)
            allowed_mask = np.tile(requested_mask, (queries.size, 1))
        else:
            requested_mask = np.ones(len(relation_ids), bool)
            allowed_mask = self._graph.find_compatible_relations(queries)
        edges = graph.index.edges
        has_self_loops = np.isin(2 * relation_ids, edges.relation[edges.head == edges.tail])
        allowed_mask[(pairs["subject"] == pairs["object"]).to_numpy()] &= has_self_loops
        stated_mask = graph.find_connecting_relations(queries)[:, ::2].toarray() > 0

        index_by_pair = {pair: index for index, pair in enumerate(pairs.iter_rows())}
        id_by_relation = {iri: relation_id for relation_id, iri in enumerate(self._relation_iris)}
        for (subject, predicate, object_), is_accepted in self._decisions.items():
            if (subject, object_) in index_by_pair and predicate in id_by_relation:
                cell = index_by_pair[subject, object_], id_by_relation[predicate]
                allowed_mask[cell] &= is_accepted
                stated_mask[cell] = is_accepted
        return allowed_mask, stated_mask & requested_mask

    def _predict_relations(
        self, queries: EntityPairs, allowed_mask: np.ndarray, top_k: int, ranking: RelationRanking
    ) -> list[_RelationPrediction]:
        """Predict the relations of `queries`, and record the classifier's diagnostics in `ranking`.

        The classes are the candidate relations with triples, "none of these", and the candidates without triples.
        """
        graph = self._graph.typed_graph
        triple_counts = graph.count_triples_per_relation()
        is_candidate = allowed_mask.any(0)
        ranking.rare_relations = self._get_iris(
            np.flatnonzero(is_candidate & (triple_counts < MIN_SUFFICIENT_EXAMPLES))
        )
        learned_ids = np.flatnonzero(is_candidate & (triple_counts > 0))
        unseen_ids = np.flatnonzero(is_candidate & (triple_counts == 0))
        class_iris = [*self._get_iris(learned_ids), NONE_OF_THESE, *self._get_iris(unseen_ids)]
        class_mask = np.column_stack(
            [allowed_mask[:, learned_ids], np.ones(queries.size, bool), allowed_mask[:, unseen_ids]]
        )
        none_index = len(learned_ids)

        if len(learned_ids):
            classifier, formatter = self._fit_classifier(queries, learned_ids, class_mask[:, : none_index + 1])
            ranking.reached_limits = classifier.get_reached_limits()
            ranking.has_embedding = classifier.has_embedding
            all_candidates = classifier.generate_candidates(None, top_k=none_index + 1)
            posteriors = np.zeros((queries.size, none_index + 1))
            posteriors[all_candidates.query_indices, all_candidates.class_indices] = classifier.score(all_candidates)
        else:
            posteriors = np.ones((queries.size, 1))
        candidates, probabilities = _rank_classes(posteriors, class_mask, top_k, self._options.threshold)

        is_none = candidates.class_indices == none_index
        evidence = [explanation.NO_LEARNED_RELATION if none else explanation.NO_EXAMPLES for none in is_none]
        if len(learned_ids):
            scored_indices = np.flatnonzero(candidates.class_indices <= none_index)
            scored_candidates = candidates.take(scored_indices)
            scored_evidence = formatter.format_evidence(
                queries.take(scored_candidates.query_indices), classifier.explain(scored_candidates), class_iris
            )
            for candidate_index, candidate_evidence in zip(scored_indices, scored_evidence, strict=True):
                evidence[candidate_index] = candidate_evidence

        assertable_mask = graph.has_known_entity(queries)[candidates.query_indices] & ~is_none
        columns = (
            candidates.query_indices.tolist(),
            [class_iris[class_index] for class_index in candidates.class_indices],
            probabilities.tolist(),
            evidence,
            assertable_mask.tolist(),
        )
        return [_RelationPrediction(*fields) for fields in zip(*columns, strict=True)]

    def _fit_classifier(
        self, queries: EntityPairs, relation_ids: np.ndarray, allowed_mask: np.ndarray
    ) -> tuple[RelationClassifier[Any], explanation.RelationEvidenceFormatter]:
        """Return a classifier that is fitted to `queries`, and the formatter for its features."""
        if len(relation_ids) > MAX_LEARNED_RELATIONS:
            raise ResourceLimitError(
                f"{len(relation_ids):,} relations could connect these pairs, and the limit is "
                f"{MAX_LEARNED_RELATIONS}. Choose some with `among`."
            )
        self._report_progress("Learning the relations")
        classifier = copy.copy(self._classifier)
        graph = self._graph.typed_graph
        rng = np.random.default_rng(classifier.seed)
        examples = sample_examples(graph, relation_ids, rng, classifier.hyperparameters.sampling)
        logger.debug("Learning %d relations from %d examples", len(relation_ids), examples.size)
        all_pairs = examples.pairs.concatenate(queries)
        literals = self._graph.encode_literals(np.append(all_pairs.head, all_pairs.tail))
        classifier.fit(RelationProblem(graph, literals.features, relation_ids, examples, queries, allowed_mask))
        return classifier, explanation.RelationEvidenceFormatter(self._graph, literals)

    def _get_iris(self, relation_ids: np.ndarray) -> list[str]:
        return [self._relation_iris[relation_id] for relation_id in relation_ids]


def _rank_classes(
    posteriors: np.ndarray, class_mask: np.ndarray, top_k: int, threshold: float
) -> tuple[RelationCandidates, np.ndarray]:
    """Select each query's `top_k` allowed classes and any above `threshold`, and return them with their probabilities.

    The last column of `posteriors` is "none of these". The further columns of `class_mask` are relations without
    examples, which cannot be distinguished from it, and so share its probability equally with it.
    """
    none_index = posteriors.shape[1] - 1
    none_shares = class_mask[:, none_index:] / class_mask[:, none_index:].sum(1, keepdims=True)
    probabilities = np.column_stack([posteriors[:, :none_index], posteriors[:, none_index:] * none_shares])
    probabilities = np.where(class_mask, probabilities, -1)
    positions = np.arange(class_mask.shape[1])
    ranked_classes = np.argsort(NONE_TIE_BREAK * (positions == none_index) - probabilities, axis=1, kind="stable")
    ranked_probabilities = np.take_along_axis(probabilities, ranked_classes, 1)
    listed_mask = (ranked_probabilities >= 0) & ((positions < top_k) | (ranked_probabilities > threshold))
    query_indices, _ = np.nonzero(listed_mask)
    return RelationCandidates(query_indices, ranked_classes[listed_mask]), ranked_probabilities[listed_mask]
