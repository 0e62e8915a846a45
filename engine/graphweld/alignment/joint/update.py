"""Updates the stored links of an integration when few entities have changed.

The clusters of the changed entities are dissolved. Their members are linked again within a small subproblem, which also
holds the clusters that are most similar to them, and a sample of the others to learn the weights from.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import polars as pl

from graphweld.alignment.features import EntityGraph, compute_entity_hashes
from graphweld.alignment.incremental import MAX_DRIFT, MIN_ENTITY_COUNT
from graphweld.alignment.joint.clusters import EntityClusters
from graphweld.alignment.joint.linker import JointLinker
from graphweld.alignment.joint.pooling import select_entities
from graphweld.alignment.options import AlignOptions
from graphweld.features.sparql_frames import encode_ids
from graphweld.features.text import normalize_texts
from graphweld.linkage.models.blocking import MAX_VISITED_POSTINGS
from graphweld.linkage.models.pairs import PairConstraints
from graphweld.ml import sparse
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import Statement, Status
from graphweld.store.provenance import compute_fingerprint
from graphweld.tasks.job import Job, RunIdentity

logger = logging.getLogger(__name__)

SIMILAR_CLUSTER_COUNT = 3  # for each changed entity, besides its own cluster
SAMPLED_CLUSTER_COUNT = 200
MAX_NEIGHBOUR_COUNT = 20  # the neighbours of an entity with more edges are not added to the subproblem
MAX_SUBPROBLEM_FRACTION = 0.6  # of the entities; a full run is hardly slower than a larger subproblem
MIN_VALUE_FRACTION = 0.5  # of a source's entities; with fewer that have values, links rest on the whole structure

# The keys of the cached .npz file, which are a stored format.
_IRI_HASHES_KEY = "iri hashes"
_CONTENT_HASHES_KEY = "content hashes"
_DRIFT_KEY = "drift"
_STATEMENTS_KEY = "statements"


@dataclass(frozen=True)
class LinkUpdate:
    graphs: list[EntityGraph]  # the subproblem
    relinked_iris: frozenset[str]  # of the entities whose previous statements are void
    changed_count: int
    previous_statements: list[Statement]

    def merge_statements(self, linker: JointLinker) -> list[Statement]:
        """Return the statements of `linker`, which is fitted to `graphs`, on the relinked entities, and the others."""
        retained = [item for item in self.previous_statements if not self._is_relinked(item)]
        fitted = [*linker.clusters.links, *linker.clusters.list_review_candidates()]
        clusters = linker.create_clusters()
        iris = set(clusters.iris)
        clusters.add_statements(
            [item for item in retained if item.status == Status.ASSERTED and {item.subject, item.object} <= iris]
        )
        retained_link_count = len(clusters.links)
        clusters.add_statements(list(filter(self._is_relinked, fitted)))
        return [*retained, *clusters.links[retained_link_count:], *clusters.list_review_candidates()]

    def _is_relinked(self, statement: Statement) -> bool:
        return statement.subject in self.relinked_iris or statement.object in self.relinked_iris


class UpdateCache:
    """Stores a content hash of each entity with a run, and compares those of the previous run."""

    def __init__(self, job: Job[AlignOptions], run_identity: RunIdentity, graphs: list[EntityGraph]) -> None:
        self._job = job
        self._run_identity = run_identity
        self._graphs = graphs
        self._iris = pl.concat([graph.iris for graph in graphs]).unique().sort()
        self._entity_ids = [encode_ids(graph.iris, self._iris).to_numpy() for graph in graphs]
        self._content_hashes = self._compute_content_hashes()
        # A change to any of these can affect every entity.
        self._input_fingerprint = compute_fingerprint(
            version("graphweld"),
            [sorted(graph.subclass_pairs) for graph in graphs],
            [sorted(graph.distinct_groups["member"]) for graph in graphs],
        )
        self._drift = 0.0

    def plan_update(self) -> LinkUpdate | None:
        """Return None if there is no previous run, or if too many entities have changed since the last full run."""
        previous_run = self._run_identity.previous_run
        digest = previous_run and f"{self._input_fingerprint} {previous_run.started}"
        arrays = digest and self._job.model_store.read_cached(self._run_identity.id, digest)
        if not arrays:
            return None
        previous_ids = encode_ids(self._iris.hash(), pl.Series(arrays[_IRI_HASHES_KEY])).fill_null(-1).to_numpy()
        changed_mask = (previous_ids < 0) | (arrays[_CONTENT_HASHES_KEY][previous_ids] != self._content_hashes)
        removed_count = len(arrays[_IRI_HASHES_KEY]) - np.count_nonzero(previous_ids >= 0)
        changed_count = int(np.count_nonzero(changed_mask) + removed_count)
        drift = float(arrays[_DRIFT_KEY]) + changed_count / len(self._iris)
        if drift > MAX_DRIFT or any(changed_mask[ids].mean() > 0.5 for ids in self._entity_ids if len(ids)):
            logger.debug("Linking from scratch: the drift is %s", drift)
            return None

        statements = _decode_statements(arrays[_STATEMENTS_KEY])
        iris = set(self._iris)
        removed_iris = {iri for item in statements for iri in (item.subject, item.object) if iri not in iris}
        clusters = EntityClusters(
            pl.concat([self._iris, pl.Series(list(removed_iris), dtype=pl.String)]), PairConstraints()
        )
        clusters.add_statements(statements)
        cluster_ids = clusters.cluster_ids
        relinked_mask = np.isin(
            cluster_ids, cluster_ids[np.pad(changed_mask, (0, len(removed_iris)), constant_values=1)]
        )
        cluster_ids = cluster_ids[: len(self._iris)]
        selected_mask = self._select_subproblem(cluster_ids, relinked_mask[: len(self._iris)], changed_mask)
        if selected_mask.mean() > MAX_SUBPROBLEM_FRACTION:
            return None
        self._drift = drift
        graphs = [
            select_entities(graph, selected_mask[ids])
            for graph, ids in zip(self._graphs, self._entity_ids, strict=True)
        ]
        return LinkUpdate(graphs, frozenset(clusters.iris.filter(relinked_mask)), changed_count, statements)

    def save_state(self, statements: Sequence[Statement]) -> None:
        """The store has `statements` too, but reading them from there takes many times longer."""
        arrays = {
            _IRI_HASHES_KEY: self._iris.hash().to_numpy(),
            _CONTENT_HASHES_KEY: self._content_hashes,
            _DRIFT_KEY: np.array(self._drift),
            _STATEMENTS_KEY: np.frombuffer(json.dumps(statements).encode(), np.uint8),
        }
        digest = f"{self._input_fingerprint} {self._run_identity.started}"
        self._job.model_store.write_cached(self._run_identity.id, digest, arrays)

    def _compute_content_hashes(self) -> np.ndarray:
        """Hash each entity's triples, and the seeds, identity statements and decisions that involve it."""
        job = self._job
        hashes = np.zeros(len(self._iris), np.uint64)
        rows = [
            (subject, object_, str(answer))
            for (subject, predicate, object_), answer in job.decisions.items()
            if predicate == SAME_AS
        ]
        rows += [(*pair, "seed") for pair in job.seeds] + [(*pair, "negative seed") for pair in job.negative_seeds]
        for graph, entity_ids in zip(self._graphs, self._entity_ids, strict=True):
            hashes[entity_ids] += compute_entity_hashes(graph)
            rows += graph.identity_statements.cast(pl.String).rows()
        constraints = pl.DataFrame(rows, dict.fromkeys(("subject", "object", "kind"), pl.String), orient="row")
        for column in ("subject", "object"):
            ends = pl.DataFrame([encode_ids(constraints[column], self._iris), constraints.hash_rows().alias("hash")])
            np.add.at(hashes, *(series.to_numpy() for series in ends.drop_nulls()))
        return hashes

    def _select_subproblem(
        self, cluster_ids: np.ndarray, relinked_mask: np.ndarray, changed_mask: np.ndarray
    ) -> np.ndarray:
        """Mask the entities of the relinked clusters, of similar and of adjacent ones, and of a sample."""
        rng = np.random.default_rng(self._job.options.seed)
        distinct_ids = np.unique(cluster_ids)
        selected_ids = np.concatenate(
            [cluster_ids[relinked_mask], self._find_similar_clusters(cluster_ids, changed_mask)]
        )
        edges = np.concatenate(
            [
                ids[graph.edges.select("head", "tail").to_numpy()]
                for graph, ids in zip(self._graphs, self._entity_ids, strict=True)
            ]
        )
        edges = np.concatenate([edges, edges[:, ::-1]])
        degrees = np.bincount(edges[:, 0], minlength=len(cluster_ids))
        edges = cluster_ids[edges[degrees[edges[:, 0]] <= MAX_NEIGHBOUR_COUNT]]
        adjacent_ids = edges[np.isin(edges[:, 0], selected_ids), 1]
        sampled_ids = rng.permutation(distinct_ids)[:SAMPLED_CLUSTER_COUNT]
        return np.isin(cluster_ids, np.concatenate([selected_ids, adjacent_ids, sampled_ids]))

    def _find_similar_clusters(self, cluster_ids: np.ndarray, changed_mask: np.ndarray) -> np.ndarray:
        """Return the clusters whose words have the highest TF-IDF cosine with those of a changed entity."""
        tables = []
        for graph, entity_ids in zip(self._graphs, self._entity_ids, strict=True):
            values = graph.values.filter(depth=0)
            words = normalize_texts(graph.literals["canonical_form"]).str.split(" ")
            tables.append(pl.DataFrame({"entity": entity_ids[values["entity"]], "word": words[values["literal"]]}))
        rows = pl.concat(tables).explode("word")
        word_ids = encode_ids(rows["word"], rows["word"].unique(maintain_order=True)).to_numpy()
        shape = len(cluster_ids), word_ids.max(initial=0) + 1
        entity_ids = rows["entity"].to_numpy()
        entity_words = sparse.build_incidence_matrix(entity_ids, word_ids, shape)
        cluster_words = sparse.build_incidence_matrix(cluster_ids[entity_ids], word_ids, shape)
        idf = sparse.compute_idf(sparse.count_per_column(cluster_words), len(cluster_ids))
        queries, items = (
            sparse.normalize_rows(sparse.scale_columns(matrix, idf))
            for matrix in (entity_words[np.flatnonzero(changed_mask)], cluster_words)
        )
        return sparse.top_k_products(queries, items.T.tocsr(), SIMILAR_CLUSTER_COUNT + 1, MAX_VISITED_POSTINGS).indices


def _decode_statements(array: np.ndarray) -> list[Statement]:
    return [Statement._make([*fields, Status(status)]) for *fields, status in json.loads(array.tobytes())]


def open_update_cache(job: Job[AlignOptions], graphs: Sequence[EntityGraph]) -> UpdateCache | None:
    """Return None if the job's run is not stored, or if its sources are small or have few values."""
    has_values = all(graph.values["entity"].n_unique() >= MIN_VALUE_FRACTION * len(graph.iris) for graph in graphs)
    if job.run_identity and has_values and sum(len(graph.iris) for graph in graphs) >= MIN_ENTITY_COUNT:
        return UpdateCache(job, job.run_identity, list(graphs))
    return None
