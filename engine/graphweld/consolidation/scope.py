"""Which sources and links make the clusters: those of the merged view, or those of one run of `align`."""

from collections.abc import Sequence
from typing import NamedTuple

from graphweld.errors import InputError
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, SAME_AS
from graphweld.statements import Status
from graphweld.store import merged, provenance
from graphweld.store.canonical_iris import IdentityLink
from graphweld.store.database import Database
from graphweld.store.provenance import STEP_RUNS_KEY, Run, Source
from graphweld.store.runs import RunRecord

_MERGED_VIEW_KEY = "merged"  # part of the store format


class ClusterScope(NamedTuple):
    """The clusters of `run`, which is an integration or a run of `align`."""

    run: Run
    sources: list[Source]  # in the order of precedence
    linking_runs: list[Run]  # the runs whose asserted equivalences apply
    pending_records: Sequence[RunRecord] = ()  # those runs that are not in the store yet

    @property
    def is_merged_view(self) -> bool:
        return STEP_RUNS_KEY in self.run.settings

    @property
    def key(self) -> str:
        """The name under which the cluster ids are stored. That of the merged view outlasts a change of sources."""
        return _MERGED_VIEW_KEY if self.is_merged_view else self.run.id


def select_clustering_run(runs: Sequence[Run]) -> Run | None:
    """Return the integration among `runs`, or else the last run of `align`."""
    integrations = [run for run in runs if STEP_RUNS_KEY in run.settings]
    candidates = integrations or [run for run in runs if run.task == "align"]
    return candidates[-1] if candidates else None


def find_scope(
    database: Database,
    run: Run | None = None,
    pending_records: Sequence[RunRecord] = (),
    replaced_runs: Sequence[Run] = (),
) -> ClusterScope:
    """Return the scope of `run`, by default that of `select_clustering_run`. Raises InputError if it has no clusters.

    The scope is that which the store will have once `pending_records` are written and `replaced_runs` are removed.
    """
    pending_runs = [record.run for record in pending_records]
    obsolete_ids = {obsolete_run.id for obsolete_run in (*pending_runs, *replaced_runs)}
    runs = [stored for stored in provenance.read_runs(database.store) if stored.id not in obsolete_ids] + pending_runs
    if run and not select_clustering_run([run]):
        raise InputError(f"`run` must be a run of align or integrate; got {run.id}.")
    run = run or select_clustering_run(runs)
    if run is None:
        raise InputError("The store has no merged view and no links. Run integrate or align with it as `store`.")

    source_by_name = {source.name: source for source in provenance.read_sources(database.store)}
    sources = [source_by_name[name] for name in run.inputs if name in source_by_name]
    if not sources:
        raise InputError(f"The sources of the run {run.id} are no longer in the store: {', '.join(run.inputs)}.")
    linking_runs = [
        other
        for other in runs
        if set(other.inputs) <= set(run.inputs)
        and (STEP_RUNS_KEY in run.settings or other.id == run.id or other.task == "match")
    ]
    return ClusterScope(run, sources, linking_runs, pending_records)


def compute_canonical_terms(database: Database, scope: ClusterScope) -> dict[str, str]:
    """Map each non-canonical entity and property to its canonical one, in N-Triples syntax, with decisions applied."""
    if scope.is_merged_view and not scope.pending_records:
        return merged.read_canonical_iris(database.store)
    # The links of these runs may join two records of one source.
    clustering_ids = scope.run.settings.get(STEP_RUNS_KEY, [scope.run.id])
    clustering_graphs = [
        run.graph for run in scope.linking_runs if run.id in clustering_ids and set(run.inputs) == set(scope.run.inputs)
    ]
    pending_links = {
        IdentityLink(
            f"<{subject}>", f"<{object_}>", graph, predicate == SAME_AS and graph in clustering_graphs
        ): confidence
        for graph, statements in ((record.run.graph, record.statements) for record in scope.pending_records)
        for subject, predicate, object_, confidence, _, status in statements
        if status == Status.ASSERTED and predicate in EQUIVALENCE_PREDICATES
    }
    pending_ids = {record.run.id for record in scope.pending_records}
    result_graphs = [run.graph for run in scope.linking_runs if run.id not in pending_ids]
    merger = merged.Merger(database.store, [source.graph for source in scope.sources], result_graphs, clustering_graphs)
    return merger.compute_canonical_iris(extra_links=pending_links)
