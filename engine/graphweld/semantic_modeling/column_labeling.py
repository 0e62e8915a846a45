"""Semantic labeling: the probability of each semantic type of the alignment graph, for each column of a table."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from graphweld import plugins
from graphweld.ml.contract import Model
from graphweld.ml.newton import GaussianPrior
from graphweld.semantic_modeling.alignment_graph import FROM_SCHEMA, AlignmentGraph
from graphweld.semantic_modeling.columns import ColumnSample
from graphweld.semantic_modeling.labelers import Labeler
from graphweld.semantic_modeling.labeling_numerics import compute_type_marginals, fit_labeler_weights
from graphweld.semantic_modeling.semantic_model import UNMODELLED, NodeProperty

logger = logging.getLogger(__name__)

UNMODELLED_INDEX = 0  # of UNMODELLED in `ColumnLabeler.semantic_types`
EXAMPLE_LOG_ODDS_BOUNDS = -30, 60  # keep products of odds finite
MIN_PINNED_ODDS = 1e-6  # so that a pinned type is possible even if it has no similar example
# The proportions of digits below which a column is text, and above which it is numeric.
MAX_TEXT_DIGIT_RATIO = 0.1
MIN_NUMERIC_DIGIT_RATIO = 0.5


@dataclass(frozen=True)
class ColumnLabelerHyperparameters:
    """Weights, scores, bonuses and penalties are in log-odds."""

    # The weights of the built-in labelers without known models, and the prior mean with them.
    prior_weights: Mapping[str, float] = field(
        default_factory=lambda: {
            "header": 9.0,
            "context": 3.0,
            "words": 6.0,
            "shapes": 4.5,
            "sizes": 3.5,
            "numbers": 1.0,
        }
    )
    plugin_prior_weight: float = 4.0  # of any other labeler: about that of an average built-in one
    prior_precision: float = 0.5  # a higher value needs more known columns to move the weights
    max_training_columns: int = 600  # bounds the size of the similarity array
    shortlist_size: int = 40  # examples for each training column; bounds the time of a Newton step

    unmodelled_score: float = 7.0  # an example must score higher to outweigh omitting the column
    missing_values_bonus: float = 2.5  # replaces the similarity of values, for an example that has none
    min_header_similarity: float = 0.6  # to such an example, since nothing else supports it; more for short headers
    mismatch_penalty: float = 5.0  # for an example of the wrong datatype, or a schema example with few values
    min_schema_values: int = 10  # fewer values, such as those of an enumeration, resemble too many columns
    unseen_type_penalty: float = 4.0  # for a schema example, once there are enough known columns to rely on
    half_penalty_column_count: int = 50  # the number of known columns at which half of that penalty applies

    repeated_type_odds: float = 0.02  # for a second column of one semantic type, which is rare but possible
    topic_bonus: float = 2.0  # for the table's topic class, its superclasses and the objects of its properties
    coherence_weight: float = 1.5  # favours nodes that other columns use, and so smaller models
    coherence_rounds: int = 2  # each costs one belief propagation
    min_propagated_support: float = 0.05  # a less used node does not support its superclasses, which saves time


class LabelingProblem(NamedTuple):
    columns: Sequence[ColumnSample]
    graph: AlignmentGraph
    pinned_types: Mapping[int, Sequence[NodeProperty]]  # by column index: the only types that the column may have


class LabelCandidates(NamedTuple):
    """Pairs of a column and an index into `ColumnLabeler.semantic_types`."""

    column_indices: np.ndarray
    type_indices: np.ndarray

    @property
    def size(self) -> int:
        return len(self.column_indices)

    def take(self, index: np.ndarray | slice) -> "LabelCandidates":
        return LabelCandidates(self.column_indices[index], self.type_indices[index])


class LabelerAttribution(NamedTuple):
    """What each labeler adds to the log-odds of a candidate's most similar example; 0 if its type has no example."""

    labeler_names: list[str]
    contributions: np.ndarray  # (candidate_count, labeler_count)

    @property
    def size(self) -> int:
        return len(self.contributions)


class ColumnLabeler(Model[LabelingProblem, None, LabelCandidates, LabelerAttribution]):
    """A transductive model: the columns compete for semantic types, and favour the same nodes.

    `fit` sets `semantic_types`; `topic_node`, which is the graph's or else inferred from the columns; and
    `plugin_errors`, the messages of the labelers that failed and were ignored.
    """

    def __init__(self, hyperparameters: ColumnLabelerHyperparameters | None = None) -> None:
        self.hyperparameters = hyperparameters or ColumnLabelerHyperparameters()

    def fit(self, data: LabelingProblem) -> Self:
        columns, graph, pinned_types = data
        example_types = [example.semantic_type for example in graph.examples]
        all_pinned_types = [semantic_type for types in pinned_types.values() for semantic_type in types]
        self.semantic_types = list(dict.fromkeys([UNMODELLED, *example_types, *all_pinned_types]))
        index_by_type = {semantic_type: index for index, semantic_type in enumerate(self.semantic_types)}
        self._example_type_indices = np.array([index_by_type[semantic_type] for semantic_type in example_types], int)
        self._labeler_names = plugins.list_plugin_names("labelers")
        self.plugin_errors: list[str] = []

        odds = np.zeros((len(columns), len(self.semantic_types)))
        odds[:, UNMODELLED_INDEX] = 1
        if graph.examples:
            np.add.at(odds.T, self._example_type_indices, self._fit_example_odds(columns, graph).T)
        for column_index, types in pinned_types.items():
            allowed_mask = np.zeros(len(self.semantic_types), bool)
            allowed_mask[[index_by_type[semantic_type] for semantic_type in types]] = True
            odds[column_index] = (odds[column_index] + MIN_PINNED_ODDS) * allowed_mask
        self._probabilities = self._infer_probabilities(odds, graph)
        return self

    def generate_candidates(self, queries: None, top_k: int) -> LabelCandidates:
        """Return the `top_k` most probable types of each column, by column and then by descending probability."""
        ranked_types = np.argsort(-self._probabilities, axis=1, kind="stable")[:, :top_k]
        column_count, candidates_per_column = ranked_types.shape
        return LabelCandidates(np.repeat(np.arange(column_count), candidates_per_column), ranked_types.ravel())

    def score(self, candidates: LabelCandidates) -> np.ndarray:
        return self._probabilities[candidates.column_indices, candidates.type_indices]

    def explain(self, candidates: LabelCandidates) -> LabelerAttribution:
        contributions = np.zeros((candidates.size, len(self._labeler_names)))
        for row, (column_index, type_index) in enumerate(zip(*candidates, strict=True)):
            example_indices = np.flatnonzero(self._example_type_indices == type_index)
            if len(example_indices):
                weighted_similarities = self._similarities[column_index, example_indices] * self._weights
                contributions[row] = weighted_similarities[weighted_similarities.sum(1).argmax()]
        return LabelerAttribution(self._labeler_names, contributions)

    def _fit_example_odds(self, columns: Sequence[ColumnSample], graph: AlignmentGraph) -> np.ndarray:
        """Learn the labelers' weights, and return the (column_count, example_count) odds against omitting a column.

        The training task is to label each known column with the examples of the other known models.
        """
        hyperparameters = self.hyperparameters
        samples = [example.sample for example in graph.examples]
        model_indices = np.array([example.model_index for example in graph.examples])
        is_from_schema = model_indices == FROM_SCHEMA
        value_counts = np.array([len(sample.values) for sample in samples])
        known_indices = np.flatnonzero(~is_from_schema)
        training_indices = known_indices[:: len(known_indices) // hyperparameters.max_training_columns + 1]
        training_columns = [samples[index] for index in training_indices]
        similarities = self._compute_similarities([*columns, *training_columns], samples)
        self._similarities, training_similarities = np.split(similarities, [len(columns)])

        offsets = self._compute_example_offsets(value_counts, is_from_schema, len(training_indices))
        excluded_mask = (model_indices[training_indices, None] == model_indices) | is_from_schema
        prior_weights = [
            hyperparameters.prior_weights.get(name, hyperparameters.plugin_prior_weight) for name in self._labeler_names
        ]
        self._weights = fit_labeler_weights(
            training_similarities,
            np.where(excluded_mask, -np.inf, offsets),
            self._example_type_indices[training_indices, None] == self._example_type_indices,
            GaussianPrior(np.array(prior_weights), hyperparameters.prior_precision),
            hyperparameters.shortlist_size,
        )
        logger.debug("The labelers %s have the weights %s", self._labeler_names, self._weights)

        log_odds = self._similarities @ self._weights + offsets - hyperparameters.unmodelled_score
        log_odds -= hyperparameters.mismatch_penalty * _find_datatype_mismatches(columns, samples)
        # A header of up to three characters easily resembles a property by chance, and needs a closer match.
        min_similarities = np.clip(
            [1.5 - len(column.name) / 4 for column in columns], hyperparameters.min_header_similarity, 0.99
        )
        has_similar_header = self._similarities[:, :, self._labeler_names.index("header")] >= min_similarities[:, None]
        return np.exp(log_odds.clip(*EXAMPLE_LOG_ODDS_BOUNDS)) * (has_similar_header | (value_counts > 0))

    def _compute_similarities(self, columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
        """Return an array of shape (column_count, example_count, labeler_count). A broken labeler gives zeros."""
        similarities = np.zeros((len(columns), len(examples), len(self._labeler_names)), np.float32)
        for labeler_index, name in enumerate(self._labeler_names):
            try:
                labeler: Labeler = plugins.load_plugin("labelers", name)
                similarities[:, :, labeler_index] = np.nan_to_num(np.array(labeler(columns, examples), float)).clip(
                    0, 1
                )
            except plugins.PluginError as error:
                self.plugin_errors.append(str(error))
        return similarities

    def _compute_example_offsets(
        self, value_counts: np.ndarray, is_from_schema: np.ndarray, training_column_count: int
    ) -> np.ndarray:
        """Return the part of each example's log-odds that does not depend on the column."""
        hyperparameters = self.hyperparameters
        # The odds of a type's examples are summed. With this term, they grow only as the root of their number.
        offsets = -0.5 * np.log(np.bincount(self._example_type_indices)[self._example_type_indices])
        offsets += hyperparameters.missing_values_bonus * (value_counts == 0)
        has_few_values = (value_counts > 0) & (value_counts < hyperparameters.min_schema_values)
        offsets -= hyperparameters.mismatch_penalty * (is_from_schema & has_few_values)
        coverage = training_column_count / (training_column_count + hyperparameters.half_penalty_column_count)
        offsets -= hyperparameters.unseen_type_penalty * coverage * is_from_schema
        return offsets

    def _infer_probabilities(self, odds: np.ndarray, graph: AlignmentGraph) -> np.ndarray:
        """Turn the independent (column_count, type_count) `odds` into marginals, and set `topic_node`."""
        hyperparameters = self.hyperparameters
        repeated_type_odds = hyperparameters.repeated_type_odds
        type_nodes = np.array([semantic_type.node for semantic_type in self.semantic_types])
        self.topic_node = graph.topic_node
        if self.topic_node is None and not graph.known_node_count and len(self.semantic_types) > 1:
            # The topic is then the class with the largest expected number of columns.
            columns_per_type = compute_type_marginals(odds, repeated_type_odds).sum(0)
            columns_per_node = np.bincount(type_nodes[1:], columns_per_type[1:], len(graph.node_classes))
            self.topic_node = max(graph.default_node_by_class.values(), key=lambda node: columns_per_node[node])
        if self.topic_node is not None:
            is_topical = np.isin(type_nodes, _list_topical_nodes(graph, self.topic_node))
            odds = odds * np.exp(hyperparameters.topic_bonus * is_topical)

        probabilities = compute_type_marginals(odds, repeated_type_odds)
        for _ in range(hyperparameters.coherence_rounds):
            coherence = _compute_coherence(probabilities, type_nodes, graph, hyperparameters.min_propagated_support)
            coherent_odds = odds * np.exp(hyperparameters.coherence_weight * coherence)
            probabilities = compute_type_marginals(coherent_odds, repeated_type_odds)
        return probabilities


def _find_datatype_mismatches(columns: Sequence[ColumnSample], examples: Sequence[ColumnSample]) -> np.ndarray:
    """Mark the pairs of a text column and a numeric property, and of a numeric column and a name property."""
    digit_ratios = np.array(
        [sum(map(str.isdigit, column.text)) / len(column.text) if column.text else np.nan for column in columns]
    )[:, None]
    expects_numbers = np.array([not example.values and example.expects_numbers is True for example in examples])
    expects_text = np.array([not example.values and example.expects_numbers is False for example in examples])
    is_text = digit_ratios < MAX_TEXT_DIGIT_RATIO
    is_numeric = digit_ratios > MIN_NUMERIC_DIGIT_RATIO
    return (is_text & expects_numbers) | (is_numeric & expects_text)


def _list_topical_nodes(graph: AlignmentGraph, topic_node: int) -> list[int]:
    """Return the default nodes of the topic's class and superclasses, and the object nodes of their properties."""
    ancestors = graph.get_node_ancestors(topic_node)
    class_nodes = [node for class_iri, node in graph.default_node_by_class.items() if class_iri in ancestors]
    object_nodes = [
        node
        for node, property_iri in graph.property_by_object_node.items()
        if not graph.domains_by_property[property_iri].isdisjoint(ancestors)
    ]
    return class_nodes + object_nodes


def _compute_coherence(
    probabilities: np.ndarray, type_nodes: np.ndarray, graph: AlignmentGraph, min_propagated_support: float
) -> np.ndarray:
    """Return how much the other columns use the node of each type, with the shape (column_count, type_count).

    Using a node also supports the default nodes of its superclasses, unless both come from known models, and the
    object nodes of its properties.
    """
    node_count = len(graph.node_classes)
    direct_support = np.zeros((len(probabilities), node_count + 1))  # the last column is the node -1 of UNMODELLED
    np.add.at(direct_support.T, type_nodes, probabilities.T)
    support = direct_support.copy()
    for node in np.flatnonzero(direct_support[:, :-1].sum(0) > min_propagated_support).tolist():
        for class_iri in graph.get_node_ancestors(node):
            ancestor_node = graph.default_node_by_class.get(class_iri, node)
            if ancestor_node != node and max(ancestor_node, node) >= graph.known_node_count:
                support[:, ancestor_node] += direct_support[:, node]
    for node in graph.property_by_object_node:
        support[:, node] += support[:, graph.list_domain_nodes(node)].max(1)

    leave_one_out_support = (support.sum(0) - support).clip(0)
    is_known_node = np.arange(node_count + 1) < graph.known_node_count
    coherence = np.where(is_known_node, leave_one_out_support.clip(max=1), np.log1p(leave_one_out_support))
    coherence[:, -1] = 0
    return coherence[:, type_nodes]
