"""Four knowledge graph embeddings in one form: score(head, relation, tail) = query(head, relation) · tail + bias(tail).

The query functions take batches of vectors, and a `backend` that is torch in training and numpy afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class EmbeddingHyperparameters:
    """The training settings that all four embeddings share."""

    learning_rate: float = 0.15  # of Adagrad, which lowers it for each parameter as its gradients accumulate
    min_batch_size: int = 32  # below this, a step's overhead dominates
    max_batch_size: int = 1024  # bounds the score matrix of a step
    min_steps_per_epoch: int = 32  # a small graph gets smaller batches, and so enough updates
    negative_count: int = 2048  # shared by a batch; a graph with no more entities uses them all
    step_budget: int = 2700  # bounds the training time; it is rounded to whole epochs
    min_epochs: int = 3  # so that a large graph still shows each triple several times
    max_epochs: int = 30  # so that a small graph does not spend the whole budget
    min_validation_interval: int = 120  # steps; a validation scores every entity
    max_validation_queries: int = 1500  # trades the precision of the MRR against the time of a validation
    epoch_multiplier: int = 1  # scales the epochs and the validation interval, to trade time for accuracy
    # The N3 weight is n3_scale / mean degree, within bounds: a vector with fewer triples needs more regularization.
    n3_scale: float = 0.35
    min_n3_weight: float = 0.014
    max_n3_weight: float = 0.1


def _compute_complex_query(backend: Any, heads: Any, relations: Any) -> Any:
    """ComplEx (Trouillon et al., 2016): Re(Σ head · relation · conj(tail)), with the real parts stored first."""
    rank = heads.shape[1] // 2
    head_real = heads[:, :rank]
    head_imaginary = heads[:, rank:]
    relation_real = relations[:, :rank]
    relation_imaginary = relations[:, rank:]
    real = head_real * relation_real - head_imaginary * relation_imaginary
    imaginary = head_real * relation_imaginary + head_imaginary * relation_real
    return backend.concatenate([real, imaginary], 1)


def _compute_rescal_query(backend: Any, heads: Any, relations: Any) -> Any:
    """RESCAL (Nickel et al., 2011): headᵀ R tail, with the matrix R stored flat."""
    batch_size, dimension = heads.shape
    return (heads[:, None] @ relations.reshape(batch_size, dimension, dimension))[:, 0]


def _compute_transe_query(backend: Any, heads: Any, relations: Any) -> Any:
    """TransE (Bordes et al., 2013): -|head + relation - tail|² / 2, up to a term that is the same for all tails."""
    return heads + relations


def _compute_hole_query(backend: Any, heads: Any, relations: Any) -> Any:
    """HolE (Nickel et al., 2016): relation · (head ⋆ tail), where ⋆ is circular correlation."""
    return backend.fft.irfft(backend.fft.rfft(heads) * backend.fft.rfft(relations)) / heads.shape[1] ** 0.5


class ScoringFunction(NamedTuple):
    compute_query: Callable[[Any, Any, Any], Any]
    entity_dimension: int
    relation_dimension: int
    relative_n3_weight: float  # 1 for ComplEx
    initial_scale: float  # the standard deviation of the initial values
    is_distance_based: bool = False

    def compute_bias(self, tails: Any) -> Any:
        """Return the term of the score that depends on the tail alone."""
        return -0.5 * (tails * tails).sum(-1) if self.is_distance_based else 0 * tails[..., 0]


SCORING_FUNCTIONS = {
    "complex": ScoringFunction(_compute_complex_query, 512, 512, relative_n3_weight=1.0, initial_scale=1e-2),
    "rescal": ScoringFunction(_compute_rescal_query, 48, 48 * 48, relative_n3_weight=0.3, initial_scale=0.1),
    "transe": ScoringFunction(
        _compute_transe_query, 128, 128, relative_n3_weight=0.3, initial_scale=0.1, is_distance_based=True
    ),
    "hole": ScoringFunction(_compute_hole_query, 128, 128, relative_n3_weight=0.3, initial_scale=0.1),
}


class Embedding:
    """Trained vectors, which are scored in numpy. `name` is a key of SCORING_FUNCTIONS, and relations are directed."""

    def __init__(self, name: str, entity_vectors: np.ndarray, relation_vectors: np.ndarray) -> None:
        self.entity_vectors = entity_vectors
        self.relation_vectors = relation_vectors
        self._scoring_function = SCORING_FUNCTIONS[name]
        self._biases = self._scoring_function.compute_bias(entity_vectors).astype(np.float32)

    def score(self, heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Score the triples that three parallel arrays of ids give."""
        query_vectors = self._compute_queries(heads, relations)
        return np.einsum("nd,nd->n", query_vectors, self.entity_vectors[tails]) + self._biases[tails]

    def score_all_tails(self, heads: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Score every entity as the tail of each query: (query_count, entity_count)."""
        scores = self._compute_queries(heads, relations) @ self.entity_vectors.T
        return scores + self._biases if self._scoring_function.is_distance_based else scores

    def _compute_queries(self, heads: np.ndarray, relations: np.ndarray) -> np.ndarray:
        compute_query = self._scoring_function.compute_query
        return compute_query(np, self.entity_vectors[heads], self.relation_vectors[relations]).astype(np.float32)
