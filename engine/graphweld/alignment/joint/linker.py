"""Clusters the entities of several sources by hierarchical merging.

The sources are aligned in pairs. The clusters of each pair then form one pooled source, and those are aligned in pairs
again, as in a merge sort. So k sources need k - 1 alignments, and a record takes part in at most ⌈log₂ k⌉ of them.
Finally the pool of all sources is deduplicated.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.context import AlignmentContext, SourceFeatures, build_context
from graphweld.alignment.joint.clusters import EntityClusters
from graphweld.alignment.joint.groups import SourceGroup, join_groups
from graphweld.alignment.joint.pooling import PoolPart, pool_graphs
from graphweld.alignment.models.aligner import Aligner
from graphweld.alignment.models.deduplication.pool_deduplicator import PoolDeduplicator
from graphweld.alignment.options import AlignOptions
from graphweld.alignment.task import fit_alignment
from graphweld.linkage.constraints import collect_constraints
from graphweld.linkage.models.pairs import PairConstraints
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.runtime.parallel import run_in_threads
from graphweld.tasks.job import Job, Outcome
from graphweld.tasks.predictor import Predictor


class Stage(NamedTuple):
    """One alignment of two groups of sources, or the deduplication of one."""

    source_indices: tuple[tuple[int, ...], ...]  # of each group
    cluster_ids: np.ndarray  # of all entities, before this stage
    predictor: Predictor  # over the representatives of those clusters
    outcome: Outcome


class JointLinker:
    """`create_aligner` builds the model for two groups. `fit` sets `clusters` and `stages`."""

    def __init__(
        self, job: Job[AlignOptions], features: SourceFeatures, create_aligner: Callable[[AlignmentContext], Aligner]
    ) -> None:
        self._job = job
        self._features = features
        self._create_aligner = create_aligner
        self._constraints = self._collect_constraints()
        self.clusters = self.create_clusters()
        self.stages: list[Stage] = []

    def create_clusters(self) -> EntityClusters:
        """Return the entities of all sources as singletons."""
        graphs = self._features.graphs
        accepted_pairs = [
            (subject, object_) for (subject, _, object_), is_accepted in self._job.decisions.items() if is_accepted
        ]
        stated = pl.concat(graph.identity_statements for graph in graphs).filter(same=True).select("subject", "object")
        iris = pl.concat([graph.iris for graph in graphs]).unique().sort()
        return EntityClusters(iris, self._constraints, [*accepted_pairs, *stated.rows(), *self._job.seeds])

    def fit(self) -> None:
        groups = [SourceGroup.from_source(index, graph) for index, graph in enumerate(self._features.graphs)]
        while len(groups) > 1:
            group_pairs = zip(groups[::2], groups[1::2], strict=False)
            results = run_in_threads(partial(self._align_groups, pair) for pair in group_pairs)
            for stage, _ in results:
                self._add_stage(stage)
            groups = [group for _, group in results] + groups[2 * len(results) :]
        self._add_stage(self._deduplicate_group(groups[0]))

    def _add_stage(self, stage: Stage) -> None:
        self.stages.append(stage)
        self.clusters.add_cluster_statements(stage.outcome.statements, stage.cluster_ids)

    def _align_groups(self, groups: Sequence[SourceGroup]) -> tuple[Stage, SourceGroup]:
        groups = [group.pool_clusters(self.clusters.find_representatives) for group in groups]
        context = self._build_context(groups)
        aligner = self._create_aligner(context)
        return self._create_stage(groups, fit_alignment(context, aligner)), join_groups(groups, aligner)

    def _deduplicate_group(self, group: SourceGroup) -> Stage:
        group = group.pool_clusters(self.clusters.find_representatives)
        context = self._build_context([group])
        representatives = pl.concat(
            self.clusters.find_representatives(graph.iris.filter(graph.described_mask)).unique()
            for graph in self._features.graphs
        )
        linked_mask = context.left.iris.is_in(representatives.filter(representatives.is_duplicated()).implode())
        options = self._job.options
        deduplicator = PoolDeduplicator(
            linked_mask.to_numpy(),
            threshold=options.threshold,
            seed=options.seed,
            report_event=self._job.report_event,
        )
        return self._create_stage([group], fit_alignment(context, deduplicator))

    def _create_stage(self, groups: Sequence[SourceGroup], predictor: Predictor) -> Stage:
        source_indices = tuple(group.source_indices for group in groups)
        return Stage(source_indices, self.clusters.cluster_ids, predictor, predictor.predict())

    def _build_context(self, groups: Sequence[SourceGroup]) -> AlignmentContext:
        """Restate the job for one or two pooled groups, with each entity replaced by its representative."""
        job = self._job
        clusters = self.clusters
        link_decisions = {triple: is_accepted for triple, is_accepted in job.decisions.items() if triple[1] == SAME_AS}
        decided_pairs = clusters.find_representative_pairs((subject, object_) for subject, _, object_ in link_decisions)
        sources = [
            replace(
                job.sources[group.source_indices[0]],
                name=" + ".join(job.sources[index].name for index in group.source_indices),
            )
            for group in groups
        ]
        stage_job = replace(
            job,
            sources=sources,
            seeds=clusters.find_representative_pairs(job.seeds),
            negative_seeds=clusters.find_representative_pairs(job.negative_seeds),
            decisions={
                (subject, SAME_AS, object_): is_accepted
                for (subject, object_), is_accepted in zip(decided_pairs, link_decisions.values(), strict=True)
                if subject != object_
            },
        )
        rule_builder = self._features.rule_builder.pool_sources(
            [group.source_indices for group in groups], clusters.find_representatives
        )
        graphs = [group.graphs[0] for group in groups]
        return build_context(stage_job, self._features._replace(graphs=graphs, rule_builder=rule_builder), True)

    def _collect_constraints(self) -> PairConstraints:
        """Return the cannot-link pairs among the entities of all sources, which no chain of links may join."""
        job = self._job
        graphs = self._features.graphs
        rule_builder = self._features.rule_builder.pool_sources([range(len(graphs))], lambda iris: iris)
        has_statements = any(len(graph.identity_statements) or len(graph.distinct_groups) for graph in graphs)
        if not (job.decisions or job.negative_seeds or has_statements or rule_builder.has_rules):
            return PairConstraints()
        union = pool_graphs([PoolPart(graph, graph.iris, graph.fields) for graph in graphs])
        rules = rule_builder.build_rules([union])
        return collect_constraints(replace(job, seeds=[]), union, union, {SAME_AS}, rules=rules).pairs
