"""Turns a classifier's scores into posterior probabilities.

The scores are calibrated on held-out examples. They are then combined with the edges that connect each pair, with an
embedding where that is worthwhile, and with class priors that are estimated from all the query pairs.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax

from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse
from graphweld.relation_prediction.models.examples import LabeledPairs
from graphweld.relation_prediction.models.problem import RelationProblem, UncalibratedScores
from graphweld.relation_prediction.models.typed_graph import EntityPairs

logger = logging.getLogger(__name__)

MAX_LBFGS_ITERATIONS = 60
EM_ITERATION_COUNT = 100


@dataclass(frozen=True)
class CalibrationHyperparameters:
    prior_slope: float = 0.5  # below 1, so that a slope that few examples determine stays underconfident
    none_prior: float = 0.1  # the expected proportion of query pairs with none of the relations
    prior_pseudo_count: int = 10  # the graph's class proportions weigh as much as this many query pairs
    # The proportion of a class's variance that the classifier must explain for half of its estimated prior shift to
    # be applied. A lower value adapts more readily, and amplifies more bias.
    half_shift_explained_variance: float = 0.1
    allows_embedding: bool = True
    min_embedding_triples: int = 1000  # a smaller graph has too little data for an embedding
    max_embedding_triples: int = 100_000  # a larger graph takes too long to embed
    min_embedding_error_rate: float = 0.15  # with fewer held-out errors, an embedding is not worth its training time
    embedding_step_count: int = 200  # brief, because the embedding only supplements the classifier
    embedding_fold_count: int = 7  # one fold is withheld from the embedding, to fit the weight of its scores


class RelationPosteriors(NamedTuple):
    """The class probabilities of the query pairs, and the additive terms of their logits."""

    probabilities: np.ndarray  # (query_count, class_count)
    slope: float  # the factor on the classifier's scores
    embedding_logits: np.ndarray  # (query_count, class_count); zero without an embedding
    edge_logits: np.ndarray  # (query_count, class_count), from the edges that connect each pair
    log_prior: np.ndarray  # (class_count,), from the frequency of each relation in the graph
    log_prior_shift: np.ndarray  # (class_count,): what the query pairs add to `log_prior`


def compute_posteriors(
    problem: RelationProblem,
    scores: UncalibratedScores,
    hyperparameters: CalibrationHyperparameters,
    device: str,
    seed: int,
) -> RelationPosteriors:
    """Compute the posteriors of `problem.queries`. `device` and `seed` apply to the embedding."""
    label_counts = np.bincount(problem.examples.labels, minlength=problem.class_count)
    training_log_prior = np.log((label_counts + 0.5) / (problem.examples.size + problem.class_count / 2))
    held_out = problem.examples.take(scores.held_out_indices)

    # Subtracting the prior of the training sample turns log-posteriors into log-likelihoods.
    held_out_logits = scores.held_out_scores - training_log_prior
    prior_slopes = np.array([hyperparameters.prior_slope])
    (slope,), biases = _fit_softmax_blend(held_out_logits[None], held_out.labels, prior_slopes, training_log_prior)
    held_out_logits = slope * held_out_logits + biases
    query_logits = slope * (scores.query_scores - training_log_prior) + biases
    held_out_posterior_logits = held_out_logits + training_log_prior

    edge_logits = _compute_edge_logits(problem, held_out, held_out_posterior_logits, prior_slopes)
    embedding_logits = np.zeros_like(query_logits)
    if _is_embedding_worthwhile(problem, held_out.labels, held_out_posterior_logits, hyperparameters):
        blend_mask = held_out.pairs.assign_folds(hyperparameters.embedding_fold_count) == 0
        blend_examples = held_out.take(blend_mask)
        masked_pairs = blend_examples.pairs.concatenate(problem.queries)
        score_pairs = _fit_embedding(problem, masked_pairs, hyperparameters.embedding_step_count, device, seed)
        components = np.stack([held_out_logits[blend_mask], score_pairs(blend_examples.pairs)])
        (classifier_weight, embedding_weight), biases = _fit_softmax_blend(
            components, blend_examples.labels, np.array([1.0, 0.0]), training_log_prior
        )
        logger.debug("Blending the classifier and the embedding with %.3f, %.3f", classifier_weight, embedding_weight)
        slope = slope * classifier_weight
        query_logits = classifier_weight * query_logits
        embedding_logits = embedding_weight * score_pairs(problem.queries) + biases

    triple_counts = problem.graph.count_triples_per_relation()[problem.relation_ids]
    none_prior = hyperparameters.none_prior
    graph_prior = np.append((1 - none_prior) * triple_counts / triple_counts.sum(), none_prior)
    known_mask = problem.graph.has_known_entity(problem.queries)
    log_likelihoods = np.where(
        problem.allowed_mask, (query_logits + edge_logits + embedding_logits) * known_mask[:, None], -np.inf
    )
    query_prior = _estimate_query_prior(
        log_likelihoods[known_mask], graph_prior, held_out_posterior_logits, held_out.labels, hyperparameters
    )
    return RelationPosteriors(
        probabilities=softmax(log_likelihoods + np.log(query_prior), axis=1),
        slope=slope,
        embedding_logits=embedding_logits,
        edge_logits=edge_logits,
        log_prior=np.log(graph_prior),
        log_prior_shift=np.log(query_prior / graph_prior),
    )


def _fit_softmax_blend(
    components: np.ndarray, labels: np.ndarray, prior_weights: np.ndarray, offset: np.ndarray, fits_biases: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Fit softmax(weights · components + biases + offset) to `labels`, and return the weights and the biases.

    `components` has the shape (component_count, example_count, class_count). The weights are non-negative, and are
    regularized towards `prior_weights`. The biases are regularized towards 0.
    """
    component_count = len(components)
    class_count = offset.shape[-1]
    example_indices = np.arange(len(labels))
    prior_mean = np.append(prior_weights, np.zeros(class_count))

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(parameters[:component_count], components, 1) + parameters[component_count:] + offset
        log_probabilities = log_softmax(logits, axis=1)
        residuals = np.exp(log_probabilities)
        residuals[example_indices, labels] -= 1
        gradient = np.append(np.tensordot(components, residuals), residuals.sum(0) * fits_biases)
        deviation = parameters - prior_mean
        return deviation @ deviation - log_probabilities[example_indices, labels].sum(), gradient + 2 * deviation

    solution = minimize(
        compute_loss_and_gradient,
        prior_mean,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * component_count + [(None, None)] * class_count,
        options={"maxiter": MAX_LBFGS_ITERATIONS},
    ).x
    return solution[:component_count], solution[component_count:]


def _compute_edge_logits(
    problem: RelationProblem, held_out: LabeledPairs, held_out_logits: np.ndarray, prior_weights: np.ndarray
) -> np.ndarray:
    """Score the edges that connect each query pair, which are masked in the classifier's features.

    A directed relation's weight for a class is the log-ratio of their observed to their expected co-occurrences.
    """
    example_edges = problem.graph.find_connecting_relations(held_out.pairs)
    target_relations = np.append(2 * problem.relation_ids, -1)[held_out.labels][sparse.get_row_indices(example_edges)]
    example_edges = sparse.filter_entries(example_edges, example_edges.indices != target_relations)
    observed_counts = example_edges.T @ np.eye(problem.class_count)[held_out.labels]
    expected_counts = example_edges.T @ softmax(held_out_logits, axis=1)
    log_ratios = np.log((observed_counts + 1) / (expected_counts + 1))
    (weight,), _ = _fit_softmax_blend(
        (example_edges @ log_ratios)[None], held_out.labels, prior_weights, held_out_logits, fits_biases=False
    )
    return weight * (problem.graph.find_connecting_relations(problem.queries) @ log_ratios)


def _is_embedding_worthwhile(
    problem: RelationProblem, labels: np.ndarray, logits: np.ndarray, hyperparameters: CalibrationHyperparameters
) -> bool:
    """Decide from the graph's size, and from the error rate on the held-out positive examples."""
    positive_mask = labels < len(problem.relation_ids)
    error_mask = logits[positive_mask, :-1].argmax(1) != labels[positive_mask]
    triple_count = problem.graph.index.triples.size
    return (
        hyperparameters.allows_embedding
        and error_mask.sum() > hyperparameters.min_embedding_error_rate * len(error_mask)
        and hyperparameters.min_embedding_triples <= triple_count <= hyperparameters.max_embedding_triples
    )


def _fit_embedding(
    problem: RelationProblem, masked_pairs: EntityPairs, step_count: int, device: str, seed: int
) -> Callable[[EntityPairs], np.ndarray]:
    """Train ComplEx without the edges that connect `masked_pairs`.

    The returned function gives scores of shape (pair_count, class_count). They are 0 for "none of these", and for a
    pair with an entity that has no training triple.
    """
    from graphweld.completion.models.embedding_trainer import EmbeddingTrainer

    graph = problem.graph
    entity_count = graph.index.entity_count
    triples = graph.index.edges.take(graph.index.edges.relation % 2 == 0)
    masked_index = TripleIndex(Triples.from_arrays(masked_pairs.head, 0, masked_pairs.tail), entity_count, 1)
    is_masked_forward = masked_index.contains(Triples.from_arrays(triples.head, 0, triples.tail))
    is_masked_backward = masked_index.contains(Triples.from_arrays(triples.head, 1, triples.tail))
    training_index = TripleIndex(
        triples.take(~(is_masked_forward | is_masked_backward)), entity_count, graph.relation_count
    )
    trainer = EmbeddingTrainer("complex", training_index, device, seed)
    for epoch in range(math.ceil(step_count / trainer.steps_per_epoch)):
        trainer.train_epoch(training_index.edges, epoch)
    embedding = trainer.copy_embedding()
    has_triples = np.diff(training_index.csr_arrays[0]) > 0

    def score_pairs(pairs: EntityPairs) -> np.ndarray:
        scores = np.zeros((pairs.size, problem.class_count))
        for class_index, relation_id in enumerate(problem.relation_ids):
            forward = Triples.from_arrays(pairs.head, 2 * relation_id, pairs.tail)
            backward = forward.invert()
            forward_scores = embedding.score(forward.head, forward.relation, forward.tail)
            scores[:, class_index] = forward_scores + embedding.score(backward.head, backward.relation, backward.tail)
        return scores * (has_triples[pairs.head] & has_triples[pairs.tail])[:, None] / 2

    return score_pairs


def _estimate_query_prior(
    log_likelihoods: np.ndarray,
    graph_prior: np.ndarray,
    held_out_logits: np.ndarray,
    held_out_labels: np.ndarray,
    hyperparameters: CalibrationHyperparameters,
) -> np.ndarray:
    """Estimate the class proportions among the query pairs, by the EM algorithm of Saerens et al. (2002).

    Where the classifier hardly separates two classes, a slight bias would determine their proportions. Each shift from
    `graph_prior` is therefore shrunk according to the separability of its class on the held-out examples.
    """
    pseudo_count = hyperparameters.prior_pseudo_count
    none_prior = hyperparameters.none_prior
    half_shift_variance = hyperparameters.half_shift_explained_variance
    likelihoods = softmax(log_likelihoods, axis=1)
    proportions = graph_prior
    for _ in range(EM_ITERATION_COUNT):
        expected_counts = proportions * ((1 / (likelihoods @ proportions)) @ likelihoods)
        proportions = (expected_counts + pseudo_count * graph_prior) / (len(likelihoods) + pseudo_count)

    positive_logits = held_out_logits[held_out_labels < len(graph_prior) - 1, :-1]
    relation_separability = _compute_separability(softmax(positive_logits, axis=1), half_shift_variance)
    relation_shifts = np.log(proportions[:-1] / (1 - proportions[-1]) / (graph_prior[:-1] / (1 - none_prior)))
    relation_proportions = softmax(np.log(graph_prior[:-1]) + relation_shifts * relation_separability)

    none_separability = _compute_separability(softmax(held_out_logits, axis=1), half_shift_variance)[-1]
    none_proportion = expit(logit(none_prior) + (logit(proportions[-1]) - logit(none_prior)) * none_separability)
    return np.append(relation_proportions * (1 - none_proportion), none_proportion)


def _compute_separability(posteriors: np.ndarray, half_shift_variance: float) -> np.ndarray:
    """Return a factor in [0, 1) for each class, which rises with the variance that calibrated `posteriors` explain."""
    if not len(posteriors):
        return np.zeros(posteriors.shape[1])
    class_means = posteriors.mean(0)
    explained_variance = posteriors.var(0) / (class_means * (1 - class_means)).clip(1e-9)
    return explained_variance**2 / (explained_variance**2 + half_shift_variance**2)
