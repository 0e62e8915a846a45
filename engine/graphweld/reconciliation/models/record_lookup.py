"""Finds the entity that a single record refers to, by its name and its values.

A single record provides no training data, so the weights are fixed. `ColumnLinker` adapts them to a whole column.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import expit

from graphweld.alignment.models import fellegi_sunter
from graphweld.alignment.models.feature_priors import PRIOR_WEIGHTS
from graphweld.alignment.models.fellegi_sunter import MATCH_WEIGHT_SCALE
from graphweld.alignment.models.inputs import ValueArrays
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models.assignment import compute_link_marginals
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.contract import Model
from graphweld.ml.sparse import Matrix
from graphweld.reconciliation.models.joins import join_sorted_keys
from graphweld.reconciliation.models.name_index import NameAgreement, NameIndex, NameTable, compute_ambiguity_log_odds
from graphweld.statements import MAX_INFERRED_CONFIDENCE

NO_OBJECT = -1  # in the column `object` of a query's values: the value is a literal
NO_NAME = -1  # in `RecordCandidates.name_rows`: the record or the entity has no name
CACHED_TYPE_INDEX_COUNT = 8
VALUE_COLUMNS = ["normalized", "kind", "x", "y"]  # all that a comparison of values reads
VALUE_WEIGHT = PRIOR_WEIGHTS["value_agreement"] / MATCH_WEIGHT_SCALE  # the log-odds of a unit of match weight


@dataclass(frozen=True, kw_only=True)
class RecordLookupHyperparameters:
    # The index entries that the search for one name may visit. More raise recall for common trigrams, and latency.
    max_visited_postings: int = 30_000
    # Names to retrieve, even if fewer candidates are requested: competing candidates lower each other's probability.
    min_name_count: int = 10
    # The most entities that one name or one value retrieves.
    max_block_size: int = 200
    # If the query has values, up to this many names are compared if they reach this fraction of the best similarity.
    max_name_count: int = 200
    min_relative_similarity: float = 0.9
    # Bound the comparisons for one candidate.
    max_names_per_entity: int = 200
    max_values_per_property: int = 8
    # In place of the name's log-odds. A record without a name is decided by its values, and an entity without one
    # needs strong values.
    nameless_record_log_odds: float = 1.0
    nameless_entity_log_odds: float = -7.0


class ReferenceRecords(NamedTuple):
    """The entities to search. Entities, classes and properties are numbered together, as terms."""

    names: pl.DataFrame  # term, normalized; sorted, and of entities only
    # term, property, object (a term or null), normalized, kind, x, y, and value_count (the rows with the same property
    # and normalized text); sorted by term and property
    values: pl.DataFrame
    types: Matrix  # terms × terms, with superclasses


class RecordQueries(NamedTuple):
    """Records to look up among the entities of the same classes."""

    names: pl.Series  # normalized; empty for a record without a name
    values: pl.DataFrame | None = None  # record, property, object (a term or NO_OBJECT), normalized, kind, x, y
    class_ids: tuple[int, ...] = ()  # empty for no restriction
    requires_all_classes: bool = False


class RecordAttribution(NamedTuple):
    """The log-odds that the name and the values of each candidate contribute."""

    name_log_odds: np.ndarray
    value_log_odds: np.ndarray

    @property
    def size(self) -> int:
        return len(self.name_log_odds)


@dataclass(frozen=True)
class RecordCandidates:
    """Pairs of a record (left) and an entity's term id (right), with their features."""

    pairs: Pairs
    name_log_odds: np.ndarray
    name_rows: np.ndarray  # of the entity's best name in `ReferenceRecords.names`, or NO_NAME
    name_agreements: np.ndarray  # NameAgreement
    value_log_odds: np.ndarray

    @property
    def size(self) -> int:
        return self.pairs.size

    @classmethod
    def concatenate(cls, batches: list[Self]) -> Self:
        arrays = (np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls)[1:])
        return cls(Pairs.from_arrays().concatenate(*(batch.pairs for batch in batches)), *arrays)

    def take(self, index: Any) -> Self:
        return replace(
            self,
            pairs=self.pairs.take(index),
            name_log_odds=self.name_log_odds[index],
            name_rows=self.name_rows[index],
            name_agreements=self.name_agreements[index],
            value_log_odds=self.value_log_odds[index],
        )


class _TypeIndex(NamedTuple):
    """The name index of the entities with certain classes."""

    entity_mask: np.ndarray  # (term_count,)
    name_ids: np.ndarray  # of their distinct names
    postings: Matrix  # trigrams × `name_ids`
    entities: Matrix  # all distinct names × terms


class RecordLookup(Model[ReferenceRecords, RecordQueries, RecordCandidates, RecordAttribution]):
    """`build_trigram_matrix` maps normalized texts to texts × trigrams, with the same columns on every call."""

    def __init__(
        self,
        build_trigram_matrix: Callable[[pl.Series], Matrix],
        hyperparameters: RecordLookupHyperparameters | None = None,
    ) -> None:
        self.hyperparameters = hyperparameters or RecordLookupHyperparameters()
        self._build_trigram_matrix = build_trigram_matrix

    def fit(self, data: ReferenceRecords) -> Self:
        """Index the names, and the values that few entities share."""
        names, values, types = data
        distinct_names = names["normalized"].unique().sort()
        self._name_index = NameIndex(distinct_names, self._build_trigram_matrix)
        self._name_ids = names["normalized"].rank("dense").to_numpy().astype(np.int32) - 1
        self._name_terms = names["term"].to_numpy()
        self._instances = types.T.tocsr()
        self._get_type_index = lru_cache(CACHED_TYPE_INDEX_COUNT)(self._build_type_index)

        self._values = values.rechunk()
        self._term_property_keys = Pairs.from_arrays(values["term"], values["property"]).keys
        self._property_counts = np.bincount(values["property"].to_numpy(), minlength=types.shape[0])
        rare_values = values.filter(pl.col("value_count") <= self.hyperparameters.max_block_size)
        rare_values = rare_values.select("term", key=_hash_value()).sort("key")
        self._rare_value_hashes = rare_values["key"].to_numpy()
        self._rare_value_terms = rare_values["term"].to_numpy()
        return self

    def generate_candidates(self, queries: RecordQueries, top_k: int) -> RecordCandidates:
        """Retrieve entities with a similar name or an equal rare value, and compare them. The pairs are sorted."""
        return self.compare_candidates(queries, top_k, Pairs.from_arrays())

    def compare_candidates(self, queries: RecordQueries, top_k: int, required_pairs: Pairs) -> RecordCandidates:
        """Like `generate_candidates`, but include `required_pairs`, whatever the classes of their entities."""
        type_index = self._get_type_index(queries.class_ids, queries.requires_all_classes)
        query_names = self._name_index.encode_queries(queries.names)
        pairs = self._search_names(query_names, type_index, top_k, has_values=queries.values is not None)
        if queries.values is not None:
            value_pairs = self._search_values(queries.values)
            pairs = pairs.concatenate(value_pairs.take(type_index.entity_mask[value_pairs.right]))
        candidates = self._compare_names(
            Pairs.from_keys(sparse.sort_unique(pairs.concatenate(required_pairs).keys)), query_names
        )
        if queries.values is None:
            return candidates
        return replace(candidates, value_log_odds=self._compare_values(candidates.pairs, queries.values))

    def score(self, candidates: RecordCandidates) -> np.ndarray:
        """Return probabilities. The candidates of one record compete, but several records may match one entity."""
        log_odds = compute_choice_log_odds(candidates.pairs.left, candidates.name_log_odds + candidates.value_log_odds)
        return expit(log_odds).clip(max=MAX_INFERRED_CONFIDENCE)

    def explain(self, candidates: RecordCandidates) -> RecordAttribution:
        return RecordAttribution(candidates.name_log_odds, candidates.value_log_odds)

    def _build_type_index(self, class_ids: tuple[int, ...], requires_all_classes: bool) -> _TypeIndex:
        class_counts = sparse.count_per_column(self._instances[list(class_ids)])
        entity_mask = class_counts >= (len(class_ids) if requires_all_classes else min(len(class_ids), 1))
        rows = np.flatnonzero(entity_mask[self._name_terms])
        vectors = self._name_index.names.texts.trigram_vectors
        shape = vectors.shape[0], len(entity_mask)
        entities = sparse.build_incidence_matrix(self._name_ids[rows], self._name_terms[rows], shape)
        name_ids = np.flatnonzero(np.diff(entities.indptr))
        return _TypeIndex(entity_mask, name_ids, vectors[name_ids].T.tocsr(), entities)

    def _search_names(self, query_names: NameTable, type_index: _TypeIndex, top_k: int, has_values: bool) -> Pairs:
        config = self.hyperparameters
        min_count = max(top_k, config.min_name_count)
        max_count = max(top_k, config.max_name_count) if has_values else min_count
        nearest = sparse.top_k_products(
            query_names.texts.trigram_vectors, type_index.postings, max_count, config.max_visited_postings
        )
        record_ids = sparse.get_row_indices(nearest)
        best_entries = nearest.indptr[record_ids]
        is_near_best = nearest.data > config.min_relative_similarity * nearest.data[best_entries]
        entry_mask = (np.arange(nearest.nnz) - best_entries < min_count) | is_near_best
        name_ids = type_index.name_ids[nearest.indices[entry_mask]]
        offsets = type_index.entities.indptr
        # A name that is far from the best needs no more entities than can be listed.
        max_entity_counts = np.where(is_near_best[entry_mask], max(config.max_block_size, min_count), min_count)
        entity_counts = np.minimum(offsets[name_ids + 1] - offsets[name_ids], max_entity_counts)
        name_indices, entries = sparse.expand_ranges(offsets[name_ids], entity_counts)
        return Pairs.from_arrays(record_ids[entry_mask][name_indices], type_index.entities.indices[entries])

    def _search_values(self, query_values: pl.DataFrame) -> Pairs:
        hashes = query_values.select(_hash_value()).to_series().to_numpy()
        query_rows, index_rows = join_sorted_keys(self._rare_value_hashes, hashes, self.hyperparameters.max_block_size)
        return Pairs.from_arrays(query_values["record"].to_numpy()[query_rows], self._rare_value_terms[index_rows])

    def _compare_names(self, pairs: Pairs, query_names: NameTable) -> RecordCandidates:
        """Score each pair by its entity's best name. Each distinct name is compared once with each query."""
        config = self.hyperparameters
        has_name = query_names.texts.lengths[pairs.left] > 0
        pair_indices, name_rows = join_sorted_keys(
            self._name_terms, np.where(has_name, pairs.right, -1), config.max_names_per_entity
        )
        name_keys = Pairs.from_arrays(pairs.left[pair_indices], self._name_ids[name_rows]).keys
        distinct_keys, key_indices = np.unique(name_keys, return_inverse=True)
        name_pairs = Pairs.from_keys(distinct_keys)
        scores = self._name_index.score_names(query_names, name_pairs)
        best = sparse.argmax_per_group(pair_indices, scores.log_odds[key_indices])
        used_indices, inverse, homonym_counts = np.unique(key_indices[best], return_inverse=True, return_counts=True)
        log_odds = scores.log_odds[used_indices] + compute_ambiguity_log_odds(
            name_pairs.left[used_indices], scores.similarities[used_indices], scores.agreements[used_indices]
        )
        log_odds -= np.log(homonym_counts)  # homonyms share the odds of their name

        candidates = RecordCandidates(
            pairs=pairs,
            name_log_odds=np.where(has_name, config.nameless_entity_log_odds, config.nameless_record_log_odds),
            name_rows=np.full(pairs.size, NO_NAME),
            name_agreements=np.full(pairs.size, NameAgreement.PARTIAL),
            value_log_odds=np.zeros(pairs.size),
        )
        named_indices = pair_indices[best]
        candidates.name_log_odds[named_indices] = log_odds[inverse]
        candidates.name_rows[named_indices] = name_rows[best]
        candidates.name_agreements[named_indices] = scores.agreements[key_indices[best]]
        return candidates

    def _compare_values(self, pairs: Pairs, query_values: pl.DataFrame) -> np.ndarray:
        """Return the log-odds of each pair's values: the sum, over properties, of the best match weight."""
        query_values = query_values.sort("record")
        pair_indices, query_rows = join_sorted_keys(query_values["record"].to_numpy(), pairs.left, len(query_values))
        keys = Pairs.from_arrays(pairs.right[pair_indices], query_values["property"].to_numpy()[query_rows]).keys
        key_indices, stored_rows = join_sorted_keys(
            self._term_property_keys, keys, self.hyperparameters.max_values_per_property
        )
        if not len(key_indices):
            return np.zeros(pairs.size)
        pair_indices = pair_indices[key_indices]
        stored_values = self._values[stored_rows]
        similarities = self._compute_value_similarity(query_values, query_rows[key_indices], stored_values)
        property_ids = stored_values["property"].to_numpy()
        term_frequencies = fellegi_sunter.compute_term_frequency(
            stored_values["value_count"].to_numpy(), self._property_counts[property_ids]
        )
        weights = fellegi_sunter.compute_match_weights(
            fellegi_sunter.quantize_similarity(similarities), term_frequencies
        )
        _, group_ids = np.unique(Pairs.from_arrays(pair_indices, property_ids).keys, return_inverse=True)
        best = sparse.argmax_per_group(group_ids, weights)
        total_weights = np.bincount(pair_indices[best], weights[best], pairs.size)
        return total_weights * VALUE_WEIGHT

    def _compute_value_similarity(
        self, query_values: pl.DataFrame, query_rows: np.ndarray, stored_values: pl.DataFrame
    ) -> np.ndarray:
        """Compare each of `query_rows` with the same row of `stored_values`. An entity matches only itself."""
        table = pl.concat([query_values.select(VALUE_COLUMNS), stored_values.select(VALUE_COLUMNS)])
        sorted_numbers = table["x"].drop_nans().sort().to_numpy()
        stored_rows = len(query_values) + np.arange(len(stored_values))
        similarity = build_value_similarity(table, self._build_trigram_matrix)
        similarities = similarity.compare_values(query_rows, stored_rows, sorted_numbers)
        similarities[(query_values["normalized"].gather(query_rows) == stored_values["normalized"]).to_numpy()] = 1
        query_objects = query_values["object"].to_numpy()[query_rows]
        stored_objects = stored_values["object"].fill_null(NO_OBJECT).to_numpy()
        return np.where(query_objects == NO_OBJECT, similarities, query_objects == stored_objects)


def compute_choice_log_odds(record_ids: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Return the marginal log-odds of candidates, if each record has one of its candidates or no match.

    `log_odds` are against "no match", for each candidate in isolation.
    """
    pairs = Pairs(record_ids, np.arange(len(record_ids), dtype=np.int32), log_odds)
    return compute_link_marginals(pairs, LinkPrior(), LinkPrior()).log_odds


def build_value_similarity(
    values: pl.DataFrame, build_trigram_matrix: Callable[[pl.Series], Matrix]
) -> ValueSimilarity:
    """Return the aligner's similarity over the rows of `values`, which has the VALUE_COLUMNS."""
    no_words = np.zeros(0, bool)
    arrays = ValueArrays(
        normalized=values["normalized"],
        kind=values["kind"].to_numpy(),
        coordinates=values.select("x", "y").to_numpy(),
        trigrams=build_trigram_matrix(values["normalized"]),
        words=None,  # ValueSimilarity does not use words
        numeric_word_mask=no_words,
        code_word_mask=no_words,
        vocabulary=pl.Series(dtype=pl.String),
    )
    return ValueSimilarity(arrays)


def _hash_value() -> pl.Expr:
    return pl.struct(pl.col("property").cast(pl.Int32), "normalized").hash()
