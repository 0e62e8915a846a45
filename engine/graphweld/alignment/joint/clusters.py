"""The clusters of the entities of all sources, and the statements that link their members."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, product

import numpy as np
import polars as pl

from graphweld.alignment.models.deduplication.clustering import Clustering
from graphweld.alignment.models.hyperparameters import DeduplicatorHyperparameters
from graphweld.evidence import Evidence, Origin, Reason
from graphweld.features.sparql_frames import encode_ids
from graphweld.linkage.constraints import IriPair
from graphweld.linkage.models.pairs import PairConstraints, Pairs
from graphweld.statements import Statement, Status, round_confidence

CLUSTER_LABEL = "cluster"
MAX_COMPLETE_SIZE = DeduplicatorHyperparameters.max_complete_cluster_size
_GIVEN_ORIGINS = Origin.ACCEPTED, Origin.SEED, Origin.STATED


class EntityClusters:
    """A partition of `iris` that only grows coarser, and never joins a cannot-link pair of `constraints`.

    A cluster is represented by its first member in `iris`. `given_pairs` are those that a person or a source links.
    """

    def __init__(self, iris: pl.Series, constraints: PairConstraints, given_pairs: Iterable[IriPair] = ()) -> None:
        self.iris = iris
        self.links: list[Statement] = []
        self._iri_list = iris.to_list()
        self._id_by_iri = {iri: entity_id for entity_id, iri in enumerate(self._iri_list)}
        self._clustering = Clustering(len(iris), constraints.find_cannot_link, constraints.constraint_ids)
        self._given_pairs = list(given_pairs)
        self._review_candidates: list[Statement] = []
        # For each entity: the highest confidence of a link that it was part of, or 0 while it is alone.
        self._membership_confidences = np.zeros(len(iris))

    @property
    def cluster_ids(self) -> np.ndarray:
        return self._clustering.cluster_ids

    def find_representatives(self, iris: pl.Series, cluster_ids: np.ndarray | None = None) -> pl.Series:
        """Return the representative of each of `iris`, or an unknown IRI itself. `cluster_ids` are earlier ones."""
        representatives = self.iris[self.cluster_ids if cluster_ids is None else cluster_ids]
        return representatives.gather(encode_ids(iris, self.iris)).fill_null(iris)

    def find_representative_pairs(self, pairs: Iterable[IriPair]) -> list[IriPair]:
        table = pl.DataFrame(list(pairs), {"first": pl.String, "second": pl.String}, orient="row")
        return list(zip(*map(self.find_representatives, table), strict=True))

    def encode_statements(self, statements: Sequence[Statement]) -> Pairs:
        """Return the entity ids of `statements`, weighted by the confidences."""
        return Pairs.from_arrays(
            [self._id_by_iri[statement.subject] for statement in statements],
            [self._id_by_iri[statement.object] for statement in statements],
            [statement.confidence for statement in statements],
        )

    def add_statements(self, statements: Sequence[Statement]) -> None:
        """Add statements between entities. An asserted one that would join a cannot-link pair is dropped."""
        self.links += self._merge_clusters(statements)

    def add_cluster_statements(self, statements: Sequence[Statement], representatives: np.ndarray) -> None:
        """Add statements between the representatives of the clusters that `representatives` held as `cluster_ids`.

        A link between two small clusters is stated for each pair of their members.
        """
        members_by_iri = defaultdict(list)
        for iri, representative_id in zip(self._iri_list, representatives.tolist(), strict=True):
            members_by_iri[self._iri_list[representative_id]].append(iri)
        representative_by_iri = dict(zip(self._iri_list, self.iris[representatives], strict=True))
        given_pair_by_ends = {
            (representative_by_iri.get(pair[0]), representative_by_iri.get(pair[1])): pair
            for given_pair in reversed(self._given_pairs)
            for pair in (given_pair, given_pair[::-1])
        }
        # If it is unsure whether a cluster's members are one entity, each is at least as likely as not the linked one.
        bounds = np.where(self._membership_confidences > 0, (1 + self._membership_confidences) / 2, 1)
        bound_by_iri = dict(zip(self._iri_list, map(round_confidence, bounds.tolist()), strict=True))

        for link in self._merge_clusters(statements):
            subjects = members_by_iri[link.subject]
            objects = members_by_iri[link.object]
            if link.origin in _GIVEN_ORIGINS:  # only the given pair, so that retracting it removes the link
                subject, object_ = given_pair_by_ends.get((link.subject, link.object), (link.subject, link.object))
                self.links.append(link._replace(subject=subject, object=object_))
            elif len(subjects) + len(objects) == 2:
                self.links.append(link)
            else:
                detail = f"compared as clusters of {len(subjects):,} and {len(objects):,} records"
                evidence = Evidence.from_reasons([*link.reasons, Reason(CLUSTER_LABEL, None, detail)])
                is_small = len(subjects) + len(objects) <= MAX_COMPLETE_SIZE
                for subject, object_ in product(subjects, objects) if is_small else [(link.subject, link.object)]:
                    confidence = min(link.confidence, bound_by_iri[subject], bound_by_iri[object_])
                    self.links.append(Statement(subject, link.predicate, object_, confidence, evidence))

    def list_review_candidates(self) -> list[Statement]:
        """Return the most probable unasserted statement between each two clusters that may still be merged."""
        candidates = sorted(self._review_candidates, key=lambda statement: -statement.confidence)
        pairs = self._clustering.find_cluster_pairs(self.encode_statements(candidates))
        open_mask = np.zeros(pairs.size, bool)
        open_mask[np.unique(pairs.unordered_keys, return_index=True)[1]] = True
        open_mask &= (pairs.left != pairs.right) & ~self._clustering.find_forbidden_merges(pairs)
        return list(compress(candidates, open_mask))

    def get_cluster_confidence(self, first_iri: str, second_iri: str) -> float | None:
        """Return the confidence that two entities are the same if they are in one cluster, and otherwise None."""
        ids = [self._id_by_iri[iri] for iri in (first_iri, second_iri) if iri in self._id_by_iri]
        if len(set(ids)) < 2 or self.cluster_ids[ids[0]] != self.cluster_ids[ids[1]]:
            return None
        return round_confidence(self._clustering.compute_link_log_odds(Pairs.from_arrays(ids[:1], ids[1:]))[0])

    def _merge_clusters(self, statements: Sequence[Statement]) -> list[Statement]:
        """Return the asserted `statements` that the constraints allow."""
        links = [statement for statement in statements if statement.status == Status.ASSERTED]
        self._review_candidates += [statement for statement in statements if statement.status == Status.REVIEW]
        pairs = self.encode_statements(links)
        self._clustering.merge_clusters(pairs)  # it only orders the weights, so probabilities serve as log-odds
        cluster_pairs = self._clustering.find_cluster_pairs(pairs)
        merged_mask = cluster_pairs.left == cluster_pairs.right
        pairs = pairs.take(merged_mask)
        np.maximum.at(self._membership_confidences, np.concatenate([pairs.left, pairs.right]), np.tile(pairs.weight, 2))
        return list(compress(links, merged_mask))
