"""Links the cells of a column to entities. It scores names as `RecordLookup` does, and learns the rest by EM.

A mention is one cell of one row. Mentions with the same text are one cell, whose candidates are retrieved and compared
once. Mentions that also agree in all context columns are one record, and get the same probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.contract import EventCallback, Model, ProgressEvent, ignore_event
from graphweld.ml.sparse import Matrix
from graphweld.ml.value_kind import ValueKind
from graphweld.reconciliation.models.column_priors import index_classes
from graphweld.reconciliation.models.context_comparison import compare_column, replace_synonyms
from graphweld.reconciliation.models.context_fields import find_context_paths
from graphweld.reconciliation.models.joins import join_sorted_keys
from graphweld.reconciliation.models.link_estimation import (
    EstimationHyperparameters,
    LinkAttribution,
    LinkEstimator,
    RecordComparison,
    ScoredRecords,
)
from graphweld.reconciliation.models.name_index import NameAgreement
from graphweld.reconciliation.models.neighbourhood import Neighbourhood, split_path
from graphweld.reconciliation.models.record_lookup import (
    RecordCandidates,
    RecordLookup,
    RecordLookupHyperparameters,
    RecordQueries,
    ReferenceRecords,
    build_value_similarity,
    compute_choice_log_odds,
)
from graphweld.runtime.parallel import split_range


@dataclass(frozen=True, kw_only=True)
class ColumnLinkerHyperparameters:
    lookup: RecordLookupHyperparameters = field(
        default_factory=lambda: RecordLookupHyperparameters(max_block_size=2000)
    )
    estimation: EstimationHyperparameters = field(default_factory=EstimationHyperparameters)
    # Cells whose words are compared at once, which bounds the memory.
    cell_batch_size: int = 2000
    # No context makes up for a name below these log-odds, so such a candidate is kept only as a competitor.
    min_name_log_odds: float = -6
    # The sample that decides which columns are context: its mentions, its pairs, and their least name log-odds.
    max_sampled_mentions: int = 400
    max_sampled_pairs: int = 5000
    min_sampled_log_odds: float = -3
    # A shorter number is often equal to another by chance.
    min_distinctive_number_length: int = 4
    # A value of the context retrieves the entities that have it, if they are few and its property is nearly a key.
    max_rare_value_count: int = 3
    min_distinct_fraction: float = 0.8
    # A name that is the only probable one of its cell at these log-odds teaches synonyms among the context's values.
    min_certain_name_log_odds: float = 2


class LinkProblem(NamedTuple):
    """A value id is a row of `values`."""

    reference: ReferenceRecords  # only the terms with a name are retrieved
    steps: pl.DataFrame  # see `Neighbourhood`
    values: pl.DataFrame  # the distinct values of `steps` and `mention_values`, with the VALUE_COLUMNS
    cells: pl.Series  # distinct and normalized
    mention_cells: np.ndarray  # (mention_count,): indices into `cells`
    mention_values: pl.DataFrame  # mention, column, value: the rest of each mention's row; sorted
    decisions: Pairs  # of a mention and a term: 1 if accepted, 0 if rejected


class ColumnLinker(Model[LinkProblem, None, Pairs, LinkAttribution]):
    """Its candidates are pairs of a record and a term. `fit` sets the attributes."""

    paths_by_column: dict[int, list[str]]  # of the context columns
    mention_records: np.ndarray  # (mention_count,)
    record_mentions: np.ndarray  # (record_count,): the first mention of each
    scored: ScoredRecords

    def __init__(
        self,
        build_trigram_matrix: Callable[[pl.Series], Matrix],
        hyperparameters: ColumnLinkerHyperparameters | None = None,
        *,
        seed: int = 0,
        report_event: EventCallback = ignore_event,
    ) -> None:
        self.hyperparameters = hyperparameters or ColumnLinkerHyperparameters()
        self._build_trigram_matrix = build_trigram_matrix
        self._seed = seed
        self._report_event = report_event

    def fit(self, data: LinkProblem) -> Self:
        self._problem = data
        self._lookup = RecordLookup(self._build_trigram_matrix, self.hyperparameters.lookup).fit(data.reference)
        self._classes = index_classes(data.reference)
        self._decided_cell_pairs = data.decisions._replace(left=data.mention_cells[data.decisions.left])
        candidates = self._compare_cells(self._decided_cell_pairs)
        self._general_decision_mask = self._find_general_decisions(candidates)
        self.paths_by_column = self._find_context(candidates) if len(data.mention_values) else {}
        self._group_records()
        self._required_pairs = self._decided_cell_pairs.concatenate(self._search_context())
        if not np.isin(self._required_pairs.keys, candidates.pairs.keys).all():
            candidates = self._compare_cells(self._required_pairs)
        self.scored = self._estimate_links(self._compare_records(candidates))
        return self

    def generate_candidates(self, queries: None, top_k: int) -> Pairs:
        """Return the fitted candidates, or more if `top_k` exceeds those that each cell is sure to have."""
        if top_k <= self.hyperparameters.estimation.competitor_count:
            return self.scored.pairs
        return self._expand_to_records(self._compare_cells(self._required_pairs, top_k))[0]

    def score(self, candidates: Pairs) -> np.ndarray:
        pairs = self.score_jointly(candidates).pairs
        return pairs.weight[np.searchsorted(pairs.keys, candidates.keys)]

    def explain(self, candidates: Pairs) -> LinkAttribution:
        pairs, attribution = self.score_jointly(candidates)
        return attribution.take(np.searchsorted(pairs.keys, candidates.keys))

    def score_jointly(self, pairs: Pairs) -> ScoredRecords:
        """Score `pairs` together with the fitted candidates, with which they compete."""
        if sparse.find_sorted_keys(self.scored.pairs.keys, pairs.keys)[0].all():
            return self.scored
        cell_pairs = pairs._replace(left=self._record_cells[pairs.left]).concatenate(self._required_pairs)
        return self._estimate_links(self._compare_records(self._compare_cells(cell_pairs)))

    def _compare_cells(self, required_pairs: Pairs, top_k: int = 0) -> RecordCandidates:
        """Return the candidates of each cell: `required_pairs`, the plausible ones, and at least the `top_k` best."""
        config = self.hyperparameters
        cells = self._problem.cells
        top_k = max(top_k, config.estimation.competitor_count)
        batches = []
        for batch in split_range(len(cells), len(cells) // config.cell_batch_size):
            self._report_event(ProgressEvent("Comparing names", batch.start, len(cells)))
            required = required_pairs.take((required_pairs.left >= batch.start) & (required_pairs.left < batch.stop))
            required = required._replace(left=required.left - batch.start)
            candidates = self._lookup.compare_candidates(RecordQueries(cells[batch]), top_k, required)
            kept_mask = (candidates.name_log_odds > config.min_name_log_odds) | np.isin(
                candidates.pairs.keys, required.keys
            )
            kept_mask[sparse.top_k_per_group(candidates.pairs.left, candidates.name_log_odds, top_k).indices] = True
            candidates.pairs.left[:] += batch.start
            batches.append(candidates.take(kept_mask))
        return RecordCandidates.concatenate(batches)

    def _find_general_decisions(self, candidates: RecordCandidates) -> np.ndarray:
        """Mask the decisions that also apply to other rows.

        That excludes an accepted entity with a dissimilar name if another has the cell's very name. Such a decision
        corrects a wrong cell, or was made before the cell changed.
        """
        decided = self._decided_cell_pairs
        equal_cells = candidates.pairs.left[candidates.name_agreements == NameAgreement.EQUAL]
        name_log_odds = candidates.name_log_odds[np.searchsorted(candidates.pairs.keys, decided.keys)]
        is_dissimilar = name_log_odds <= self.hyperparameters.min_name_log_odds
        return ~((decided.weight == 1) & is_dissimilar & np.isin(decided.left, equal_cells))

    def _find_context(self, candidates: RecordCandidates) -> dict[int, list[str]]:
        """Decide on a sample of the mentions, which has as many different cells as possible."""
        config = self.hyperparameters
        problem = self._problem
        self._report_event(ProgressEvent("Comparing the other columns"))
        plausible = candidates.pairs._replace(weight=candidates.name_log_odds)
        best_log_odds = np.full(len(problem.cells), -np.inf)
        np.maximum.at(best_log_odds, plausible.left, plausible.weight)
        best_log_odds = best_log_odds[plausible.left]
        total_log_odds = np.log(np.bincount(plausible.left, np.exp(plausible.weight))[plausible.left])
        plausible = plausible.take(
            (total_log_odds > config.min_sampled_log_odds)
            & (plausible.weight > best_log_odds + config.min_sampled_log_odds)
        )
        pair_counts = np.bincount(plausible.left, minlength=len(problem.cells))
        mentions = pl.DataFrame({"cell": problem.mention_cells}).with_row_index("mention")
        mentions = mentions[np.random.default_rng(self._seed).permutation(len(mentions))]
        mentions = mentions.filter(pair_counts[mentions["cell"].to_numpy()] > 0)
        mentions = mentions.sort(pl.int_range(pl.len()).over("cell"), maintain_order=True)
        mention_ids, cell_ids = mentions.head(config.max_sampled_mentions).to_numpy().T
        affordable_count = np.searchsorted(np.cumsum(pair_counts[cell_ids]), config.max_sampled_pairs) + 1
        mention_indices, pair_indices = join_sorted_keys(plausible.left, cell_ids[:affordable_count])
        sample = plausible.take(pair_indices)._replace(left=mention_ids[mention_indices].astype(np.int32))

        self._neighbourhood = Neighbourhood(problem.steps)
        self._similarity = build_value_similarity(problem.values, self._build_trigram_matrix)
        is_number = problem.values["kind"] == ValueKind.NUMBER.value
        is_long = problem.values["normalized"].str.len_bytes() >= config.min_distinctive_number_length
        return find_context_paths(
            problem.mention_values.filter(pl.col("mention").is_in(sample.left)),
            self._neighbourhood.collect_values(np.unique(sample.right)),
            sample,
            self._similarity,
            (~is_number | is_long).to_numpy(),
        )

    def _group_records(self) -> None:
        problem = self._problem
        values = problem.mention_values.with_row_index("value_row")
        values = values.filter(pl.col("column").is_in(list(self.paths_by_column)))
        context_hashes = np.zeros(len(problem.mention_cells), np.uint64)
        np.add.at(context_hashes, values["mention"].to_numpy(), values.select("column", "value").hash_rows().to_numpy())
        mentions = pl.DataFrame({"cell": problem.mention_cells, "context": context_hashes}).with_row_index("mention")
        first_mentions = mentions.select(pl.first("mention").over("cell", "context")).to_series().to_numpy()
        self.record_mentions, self.mention_records = np.unique(first_mentions, return_inverse=True)
        self._record_cells = problem.mention_cells[self.record_mentions]
        values = values.filter(pl.col("mention").is_in(self.record_mentions))
        mention_ids = values["mention"].to_numpy()
        self._record_values = values.with_columns(
            record=self.mention_records[mention_ids], cell=problem.mention_cells[mention_ids]
        )

    def _search_context(self) -> Pairs:
        """Return pairs of a cell and an entity that itself has a rare value of the cell's context, such as a code."""
        fields = [
            (column, *steps)
            for column, paths in self.paths_by_column.items()
            for steps in map(split_path, paths)
            if len(steps) == 1
        ]
        steps = self._problem.steps.join(
            pl.DataFrame(fields, {"column": pl.Int32, "step": pl.Int32}, orient="row"), "step"
        )
        steps = steps.filter(
            pl.len().over("column", "step", "value") <= self.hyperparameters.max_rare_value_count,
            pl.col("start").is_in(self._problem.reference.names["term"].implode()),
            (pl.col("value").n_unique() >= self.hyperparameters.min_distinct_fraction * pl.len()).over("step"),
        )
        matches = self._record_values.join(steps, ["column", "value"])
        return Pairs.from_arrays(matches["cell"], matches["start"])

    def _expand_to_records(self, candidates: RecordCandidates) -> tuple[Pairs, np.ndarray]:
        record_ids, cell_indices = join_sorted_keys(candidates.pairs.left, self._record_cells)
        return Pairs.from_arrays(record_ids, candidates.pairs.right[cell_indices]), cell_indices

    def _compare_records(self, candidates: RecordCandidates) -> RecordComparison:
        pairs, cell_indices = self._expand_to_records(candidates)
        name_log_odds = compute_choice_log_odds(candidates.pairs.left, candidates.name_log_odds)
        links = candidates.pairs.take(name_log_odds > self.hyperparameters.min_certain_name_log_odds)
        certain_links = pl.DataFrame({"cell": links.left, "term": links.right})
        numbers = self._problem.values["x"].to_numpy()
        agreements = []
        for column, paths in self.paths_by_column.items():
            entity_values = self._neighbourhood.collect_values(np.unique(candidates.pairs.right), paths)
            path_ranks = pl.col("path").replace_strict(paths, range(len(paths)), return_dtype=pl.Int32)
            entity_values = entity_values.with_columns(path_rank=path_ranks)
            record_values = replace_synonyms(self._record_values.filter(column=column), entity_values, certain_links)
            agreements.append(compare_column(pairs, record_values, entity_values, self._similarity, numbers))
        return RecordComparison(pairs, candidates, cell_indices, agreements)

    def _estimate_links(self, comparison: RecordComparison) -> ScoredRecords:
        self._report_event(ProgressEvent("Linking"))
        decisions = self._problem.decisions.take(self._general_decision_mask)
        estimator = LinkEstimator(comparison, self._record_cells, self._classes, self.hyperparameters.estimation)
        return estimator.estimate_links(decisions._replace(left=self.mention_records[decisions.left]))
