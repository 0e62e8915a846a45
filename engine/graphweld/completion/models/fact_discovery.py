"""Finds the most probable new triples of a whole graph, without scoring every possible triple."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from graphweld.completion.models.candidate_features import FeatureExtractor
from graphweld.completion.models.completer import Completer
from graphweld.completion.models.completer_state import Component
from graphweld.completion.models.proposal_calibration import CalibrationHyperparameters, ProposalCalibration
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse
from graphweld.ml.contract import ModelState
from graphweld.ml.sparse import Matrix

MIN_RULE_ERROR = 0.02  # keeps the log-odds of a rule's confidence finite


@dataclass(frozen=True)
class DiscoveryHyperparameters:
    max_queries: int = 20_000  # bounds the time for a large graph
    max_calibration_queries: int = 10_000  # the calibration has few weights
    relations_per_entity: int = 24  # the directed relations that are considered for each entity of a whole graph
    relations_for_one_entity: int = 999  # one entity can afford practically all
    min_cooccurrence: float = 0.05  # a rarer co-occurrence of two relations is dropped, to keep the product sparse
    cooccurrence_exponent: int = 4  # so that one strong co-occurrence outweighs many weak ones
    answers_per_query: int = 5  # trades the recall of many-valued relations against the number of proposals
    min_answer_probability: float = 0.01  # a less probable answer could not become a useful proposal
    prior_intercept: float = -3  # most queries have no missing answer
    # Each relation has its own intercept, which is halved at this size. In a small relation, an intercept would take a
    # few missing facts for errors of the model.
    half_scale_relation_size: int = 100
    calibration: CalibrationHyperparameters = field(default_factory=CalibrationHyperparameters)


class FactDiscoverer:
    """Poses the queries that most probably have a missing answer to a fitted `model`, and calibrates the answers."""

    def __init__(self, model: Completer, hyperparameters: DiscoveryHyperparameters | None = None) -> None:
        self.hyperparameters = hyperparameters or DiscoveryHyperparameters()
        self._model = model

    def discover_triples(self, relation_mask: np.ndarray, head_ids: np.ndarray | None = None) -> Triples:
        """Return distinct new triples, oriented forward, with their probability as their confidence.

        `relation_mask` selects directed relations, and `head_ids` restricts the queries to those heads.
        """
        graph = self._model.graph
        state = self._model.get_or_fit_component(Component.DISCOVERY_CALIBRATION, self._fit_calibration)
        queries = self._select_queries(graph, relation_mask, head_ids)
        triples, features = self._generate_proposals(queries, self._model.extractor)
        probabilities = ProposalCalibration(**state).predict(features, self.hyperparameters.calibration)

        # A triple that was proposed from both of its ends gets the mean probability.
        triples = triples.orient_forward()
        _, first_indices, group_ids = np.unique(graph.compute_keys(triples), return_index=True, return_inverse=True)
        mean_probabilities = np.bincount(group_ids, probabilities) / np.bincount(group_ids)
        return _enforce_functionality(triples.take(first_indices)._replace(confidence=mean_probabilities), graph)

    def _select_queries(
        self, graph: TripleIndex, relation_mask: np.ndarray, head_ids: np.ndarray | None = None
    ) -> Triples:
        """Return the queries that most probably have an answer that `graph` lacks."""
        config = self.hyperparameters
        incidence = sparse.replace_data(graph.tail_counts, 1)
        # Of the heads of the row's relation, the proportion that are also heads of the column's relation
        cooccurrence = sparse.scale_rows(
            (incidence.T @ incidence).tocsr(), 1 / (sparse.count_per_column(incidence) + 1.0)
        )
        cooccurrence = sparse.filter_entries(
            cooccurrence, (cooccurrence.data >= config.min_cooccurrence) & relation_mask[cooccurrence.indices]
        )
        if head_ids is None:
            head_ids = np.arange(graph.entity_count)
        relations_per_head = config.relations_for_one_entity if len(head_ids) == 1 else config.relations_per_entity
        affinities = sparse.top_k_products(
            incidence[head_ids],
            sparse.replace_data(cooccurrence, cooccurrence.data**config.cooccurrence_exponent),
            min(graph.directed_relation_count, relations_per_head),
        )
        queries = Triples.from_arrays(head_ids[sparse.get_row_indices(affinities)], affinities.indices)
        answer_counts = graph.count_tails(queries)
        priorities = np.where(
            answer_counts > 0,
            np.sqrt(answer_counts) * (1 - graph.functionality[queries.relation]),
            affinities.data.clip(max=1) ** 0.5,
        )
        best_indices = np.argsort(-priorities, kind="stable")[: config.max_queries]
        return queries.take(np.sort(best_indices[priorities[best_indices] > 0]))

    def _generate_proposals(self, queries: Triples, extractor: FeatureExtractor) -> tuple[Triples, Matrix]:
        """Return the best answers to `queries`, with features that also indicate whether any answer is missing.

        The order of the feature columns is part of the stored calibration.
        """
        graph = extractor.graph
        answers = self._model.rank_answers(queries, self.hyperparameters.answers_per_query, extractor)
        answers = answers.take(answers.answer_probabilities > self.hyperparameters.min_answer_probability)
        probabilities = answers.answer_probabilities
        rule_confidences = np.append(extractor.rules.confidences, 0)[answers.support.rule_indices]  # -1 selects the 0
        columns = [
            np.ones(answers.size),
            np.log(probabilities / (1 - probabilities).clip(1e-4)),
            answers.support.peer_proportions,
            rule_confidences,
            logit(rule_confidences.clip(MIN_RULE_ERROR, 1 - MIN_RULE_ERROR)),
        ]
        for triples in (answers.triples, answers.triples.invert()):
            answer_counts = graph.count_tails(triples)
            functionality = (answer_counts > 0) * graph.functionality[triples.relation]
            columns += [np.log1p(answer_counts), answer_counts == 0, functionality]
        shape = answers.size, graph.directed_relation_count
        sizes = self._model.graph.relation_sizes[answers.triples.relation]
        scales = sizes / (sizes + self.hyperparameters.half_scale_relation_size)
        relations = sparse.build_matrix(np.arange(answers.size), answers.triples.relation, scales, shape)
        return answers.triples, sp.hstack([sp.csr_array(np.stack(columns, axis=1)), relations], format="csr")

    def _fit_calibration(self) -> ModelState:
        """Propose on the training graph, and learn which proposals are held-out triples."""
        config = self.hyperparameters
        extractor = self._model.training_extractor
        queries = self._select_queries(extractor.graph, np.ones(extractor.graph.directed_relation_count, bool))
        sample = np.random.default_rng(self._model.seed).permutation(queries.size)[: config.max_calibration_queries]
        triples, features = self._generate_proposals(queries.take(np.sort(sample)), extractor)
        labels = self._model.index_held_out_triples().contains(triples)

        weights = np.zeros(features.shape[1])
        weights[0] = config.prior_intercept
        weights[1] = 1  # on the ranker's log-odds
        return ProposalCalibration.fit(features, labels, weights, config.calibration).to_state()


def _enforce_functionality(proposals: Triples, graph: TripleIndex) -> Triples:
    """For a functional relation, keep only the best proposal of each head, and none if the head has a tail already."""
    retained_mask = np.ones(proposals.size, bool)
    for triples in (proposals, proposals.invert()):
        functional_mask = graph.functional_mask[triples.relation]
        eligible = np.flatnonzero(retained_mask & functional_mask & (graph.count_tails(triples) == 0))
        query_keys = (
            triples.head[eligible].astype(np.int64) * graph.directed_relation_count + triples.relation[eligible]
        )
        _, group_ids = np.unique(query_keys, return_inverse=True)
        retained_mask &= ~functional_mask
        retained_mask[eligible[sparse.argmax_per_group(group_ids, proposals.confidence[eligible])]] = True
    return proposals.take(retained_mask)
