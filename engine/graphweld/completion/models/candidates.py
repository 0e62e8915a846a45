"""The batches that a `Completer` takes and returns."""

from typing import NamedTuple

import numpy as np

from graphweld.completion.models.feature_columns import Feature
from graphweld.completion.models.triple_index import Triples


class TripleSupport(NamedTuple):
    """The interpretable features that support each triple of a batch."""

    rule_indices: np.ndarray  # of the most confident path rule that predicts the triple, or -1
    peer_proportions: np.ndarray  # the highest proportion of a peer group of the head that has this tail
    base_probabilities: np.ndarray  # the softmax of the base score, which is the embedding's if there is one

    @classmethod
    def from_features(cls, features: np.ndarray) -> "TripleSupport":
        """Read the support from an array whose last axis holds the features."""
        return cls(
            features[..., Feature.BEST_RULE_NUMBER].astype(int) - 1,
            features[..., Feature.MAX_PEER_PROPORTION],
            np.exp(features[..., Feature.BASE_LOG_PROBABILITY]),
        )

    @property
    def size(self) -> int:
        return len(self.rule_indices)

    def take(self, index: np.ndarray | slice) -> "TripleSupport":
        return TripleSupport(*(column[index] for column in self))

    def concatenate(self, *batches: "TripleSupport") -> "TripleSupport":
        return TripleSupport(*map(np.concatenate, zip(self, *batches, strict=True)))


class CandidateTriples(NamedTuple):
    """Triples that answer queries, each oriented like its query."""

    triples: Triples
    query_indices: np.ndarray
    answer_probabilities: np.ndarray  # given that the query has an answer that the graph lacks
    support: TripleSupport

    @classmethod
    def from_triples(cls, triples: Triples) -> "CandidateTriples":
        """Wrap triples that no ranker has seen: each is its own query, and has its confidence and no support."""
        zeros = np.zeros(triples.size, np.float32)
        support = TripleSupport(np.full(triples.size, -1), zeros, zeros)
        return cls(triples, np.arange(triples.size), triples.confidence.astype(float), support)

    @property
    def size(self) -> int:
        return self.triples.size

    def take(self, index: np.ndarray | slice) -> "CandidateTriples":
        return CandidateTriples(
            self.triples.take(index),
            self.query_indices[index],
            self.answer_probabilities[index],
            self.support.take(index),
        )

    def concatenate(self, batch: "CandidateTriples") -> "CandidateTriples":
        """Append `batch`, whose `query_indices` must refer to the same queries."""
        return CandidateTriples(
            self.triples.concatenate(batch.triples),
            np.append(self.query_indices, batch.query_indices),
            np.append(self.answer_probabilities, batch.answer_probabilities),
            self.support.concatenate(batch.support),
        )
