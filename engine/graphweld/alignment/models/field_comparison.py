"""Features from comparing values field by field, with Fellegi-Sunter match weights that are learned from the links."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from graphweld.alignment.models import fellegi_sunter, lookalikes
from graphweld.alignment.models.fellegi_sunter import LEVEL_PENALTY, MATCH_WEIGHT_SCALE, MISSING_LEVEL
from graphweld.alignment.models.field_dependence import FieldDependence
from graphweld.alignment.models.field_matching import FieldIndex, FieldPair, find_corresponding_fields
from graphweld.alignment.models.inputs import NAME_FIELD, NAME_FIELD_PAIR, EntityArrays, GraphArrays, ValueArrays
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

DEPTH_DISCOUNT = 0.6  # for each step: the value of a related entity is weaker evidence than an entity's own
MAX_SAMPLED_LINKS = 3000
MAX_RANDOM_PAIRS = 4000  # to estimate u-probabilities
RARE_VALUE_TIE_BREAK = 1e-3  # among equally similar values, the rarest counts
MIN_AGREEING_WEIGHT = 2  # in log-odds
SWAPPED_SIMILARITY = 0.85  # of two values that each record has in the other's field
MIN_REPEATED_FRACTION = 0.1  # of a field's values, for it to refer to other entities and not to name its own


class ComparisonResult(NamedTuple):
    """For each pair: the agreement level of its most similar values, and their entries in the value matrices."""

    levels: np.ndarray
    left_entries: np.ndarray
    right_entries: np.ndarray


class ValueContributions(NamedTuple):
    """The values that counted in one comparison, for the pairs that have both fields."""

    fields: FieldPair
    pair_indices: np.ndarray
    left_rows: np.ndarray  # indices into `GraphArrays.values`
    right_rows: np.ndarray
    weights: np.ndarray
    is_context: bool  # the values are those of related entities


# For each comparison: the sorted keys of the pairs that have both fields, and then the columns of their result.
ComparisonCache: TypeAlias = dict[FieldPair, tuple[np.ndarray, ...]]


@dataclass
class FieldComparison:
    """A left and a right field that hold the same attribute."""

    fields: FieldPair
    left_values: Matrix  # see `FieldIndex.build_value_matrix`
    right_values: Matrix
    sorted_numbers: np.ndarray  # the numbers and days in both fields
    presence_masks: EntityArrays  # the entities that have the field
    discount: float  # below 1 for the values of related entities
    holds_name_parts: bool  # such as given names, which a record may have swapped with its surname
    u_probabilities: np.ndarray = field(default_factory=fellegi_sunter.PRIOR_U_PROBABILITIES.copy)
    level_weights: np.ndarray = field(default_factory=fellegi_sunter.PRIOR_LEVEL_WEIGHTS.copy)

    def compute_match_weights(self, result: ComparisonResult) -> np.ndarray:
        """Return the log-odds that each row of `result` adds."""
        left_count, right_count = map(np.count_nonzero, self.presence_masks)
        term_frequencies = np.maximum(
            fellegi_sunter.compute_term_frequency(self.left_values.data[result.left_entries], left_count),
            fellegi_sunter.compute_term_frequency(self.right_values.data[result.right_entries], right_count),
        )
        return self.discount * fellegi_sunter.compute_match_weights(
            result.levels, term_frequencies, self.level_weights, self.u_probabilities, LEVEL_PENALTY
        )


class FieldFeatures:
    """Sums the match weights of corresponding fields. Call `match_fields`, and then `fit`, before the other methods."""

    def __init__(
        self,
        left: GraphArrays,
        right: GraphArrays,
        values: ValueArrays,
        similarity: ValueSimilarity,
        rng: np.random.Generator,
    ) -> None:
        self._left = FieldIndex(left, len(values.kind))
        self._right = FieldIndex(right, len(values.kind))
        self._values = values
        self._name_part_masks = left.name_part_mask, right.name_part_mask
        self._similarity = similarity
        self._rng = rng
        self._comparison_by_fields: dict[FieldPair, FieldComparison] = {}  # also those that are no longer active
        self._comparisons: list[FieldComparison] = []
        self._cache: ComparisonCache = {}

    def match_fields(self, links: Pairs) -> None:
        """Choose the pairs of fields to compare."""
        field_pairs = find_corresponding_fields(self._left, self._right, self._similarity, self._sample_links(links))
        for fields in field_pairs:
            if fields not in self._comparison_by_fields:
                self._comparison_by_fields[fields] = self._create_comparison(fields)
        self._comparisons = [self._comparison_by_fields[fields] for fields in field_pairs]

    def list_field_pairs(self) -> list[FieldPair]:
        """Return the pairs of fields that are compared, the strongest first."""
        return [comparison.fields for comparison in self._comparisons]

    def fit(self, links: Pairs, non_matches: Pairs) -> None:
        """Estimate the m-probabilities from `links`, and the dependence between fields from similar `non_matches`.

        `links` are weighted by their log-odds. One counts for a field only in so far as it would be found without it.
        """
        links = self._sample_links(links)
        for comparison in self._comparisons:
            pair_indices, result = self._compare_with_cache(comparison, links)
            log_odds = links.weight[pair_indices] - comparison.compute_match_weights(result).clip(0)
            comparison.level_weights = fellegi_sunter.estimate_level_weights(
                result.levels, expit(log_odds), comparison.u_probabilities
            )
        field_pairs = np.array([comparison.fields for comparison in self._comparisons]).reshape(-1, 2)
        self._dependence = FieldDependence(redundant_mask=(field_pairs[:, None] == field_pairs).any(axis=2))
        weights, levels, _ = self._score_fields(self._sample_links(non_matches))
        u_probabilities = np.array([comparison.u_probabilities for comparison in self._comparisons])
        for index, field_weights in enumerate(weights):
            self._dependence.fit_field(index, levels[:, field_weights > MIN_AGREEING_WEIGHT], u_probabilities)

    def compute_features(self, pairs: Pairs) -> tuple[dict[str, np.ndarray], ComparisonCache]:
        """Return the feature columns by name, and the results for `replace_cache`. This object is not modified."""
        weights, levels, cache = self._score_fields(pairs)
        weights = self._dependence.discount_weights(weights, levels) / MATCH_WEIGHT_SCALE
        name_mask = np.array([comparison.fields == NAME_FIELD_PAIR for comparison in self._comparisons], bool)
        context_mask = np.array([comparison.discount < 1 for comparison in self._comparisons], bool)
        direct_mask = ~name_mask & ~context_mask
        group_masks = np.array([direct_mask, context_mask], np.float32)
        direct_agreement, context_agreement = group_masks @ weights.clip(0)
        direct_disagreement, context_disagreement = group_masks @ -weights.clip(max=0)
        columns = {
            "value_agreement": direct_agreement,
            "value_disagreement": direct_disagreement,
            "context_agreement": context_agreement,
            "context_disagreement": context_disagreement,
            "name_match_weight": weights[name_mask].sum(axis=0),
        }
        return columns, cache

    def classify_identifying_fields(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Return the arguments of `LookalikeModel`: the `Agreement` codes of `pairs`, and the mask of the names."""
        agreements = []
        name_mask = []
        for comparison in self._comparisons:
            if comparison.discount == 1 and lookalikes.is_identifying(comparison.u_probabilities):
                pair_indices, result = self._compare_with_cache(comparison, pairs)
                agreements.append(np.zeros(pairs.size, np.int8))
                agreements[-1][pair_indices] = lookalikes.classify_levels(result.levels, comparison.u_probabilities)
                name_mask.append(comparison.fields == NAME_FIELD_PAIR or comparison.holds_name_parts)
        return np.array(agreements, np.int8).reshape(len(agreements), pairs.size), np.array(name_mask, bool)

    def find_references(self, pairs: Pairs) -> np.ndarray:
        """Mask the pairs that agree only in fields whose values repeat among the named entities of a source.

        Such fields describe something else, as the country of a person does, or the artist of a painting.
        """
        reference_mask, identity_mask = np.zeros((2, pairs.size), bool)
        for comparison in self._comparisons:
            sides = zip(
                comparison.fields,
                (self._left, self._right),
                (comparison.left_values, comparison.right_values),
                strict=True,
            )
            has_repeats = any(
                field_id != NAME_FIELD and index.has_names and (values.data > 1).mean() >= MIN_REPEATED_FRACTION
                for field_id, index, values in sides
            )
            pair_indices, result = self._compare_with_cache(comparison, pairs)
            agreeing_indices = pair_indices[result.levels >= lookalikes.MIN_PARTIAL_LEVEL]
            (reference_mask if has_repeats else identity_mask)[agreeing_indices] = True
        return reference_mask & ~identity_mask

    def _score_fields(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, ComparisonCache]:
        """Return the match weights and the levels, each of shape (comparison_count, pair_count), and the results."""
        weights = np.zeros((len(self._comparisons), pairs.size), np.float32)
        levels = np.full(weights.shape, MISSING_LEVEL, np.int8)
        cache: ComparisonCache = {}
        for index, comparison in enumerate(self._comparisons):
            pair_indices, result = self._compare_with_cache(comparison, pairs)
            cache[comparison.fields] = pairs.take(pair_indices).keys, *result
            weights[index, pair_indices] = comparison.compute_match_weights(result)
            levels[index, pair_indices] = result.levels
        return weights, levels, cache

    def replace_cache(self, batch_caches: list[ComparisonCache]) -> None:
        """Cache the results of consecutive batches of sorted pairs. `batch_caches` are emptied, to save memory."""
        self._cache = {}
        for fields in list(batch_caches[0]):
            batches = (cache.pop(fields) for cache in batch_caches)
            self._cache[fields] = tuple(map(np.concatenate, zip(*batches, strict=True)))

    def list_contributions(self, pairs: Pairs) -> Iterator[ValueContributions]:
        """Yield what each comparison adds to the features of `pairs`."""
        weights = self._dependence.discount_weights(*self._score_fields(pairs)[:2]) / MATCH_WEIGHT_SCALE
        for comparison, comparison_weights in zip(self._comparisons, weights, strict=True):
            pair_indices, result = self._compare_with_cache(comparison, pairs)
            left_field, right_field = comparison.fields
            left_value_ids = comparison.left_values.indices[result.left_entries]
            right_value_ids = comparison.right_values.indices[result.right_entries]
            yield ValueContributions(
                fields=comparison.fields,
                pair_indices=pair_indices,
                left_rows=self._left.find_rows(left_field, pairs.left[pair_indices], left_value_ids),
                right_rows=self._right.find_rows(right_field, pairs.right[pair_indices], right_value_ids),
                weights=comparison_weights[pair_indices],
                is_context=comparison.discount < 1,
            )

    def _sample_links(self, links: Pairs) -> Pairs:
        return links.take(self._rng.permutation(links.size)[:MAX_SAMPLED_LINKS])

    def _create_comparison(self, fields: FieldPair) -> FieldComparison:
        left_field, right_field = fields
        left_values = self._left.build_value_matrix(left_field)
        right_values = self._right.build_value_matrix(right_field)
        numbers = self._values.coordinates[np.concatenate([left_values.indices, right_values.indices]), 0]
        comparison = FieldComparison(
            fields=fields,
            left_values=left_values,
            right_values=right_values,
            sorted_numbers=np.sort(numbers[~np.isnan(numbers)]),
            presence_masks=(np.diff(left_values.indptr) > 0, np.diff(right_values.indptr) > 0),
            discount=DEPTH_DISCOUNT ** min(self._left.get_depth(left_field), self._right.get_depth(right_field)),
            holds_name_parts=bool(self._name_part_masks[0][left_field] and self._name_part_masks[1][right_field]),
        )
        comparison.u_probabilities = self._estimate_u_probabilities(comparison)
        return comparison

    def _estimate_u_probabilities(self, comparison: FieldComparison) -> np.ndarray:
        """Return the smoothed frequency of each level among random pairs of entities that have the fields."""
        left_ids, right_ids = map(np.flatnonzero, comparison.presence_masks)
        sample_size = min(MAX_RANDOM_PAIRS, len(left_ids) * len(right_ids))
        sample = Pairs.from_arrays(self._rng.choice(left_ids, sample_size), self._rng.choice(right_ids, sample_size))
        levels = self._compare_values(comparison, sample).levels
        return fellegi_sunter.estimate_u_probabilities(levels, max(len(left_ids), len(right_ids)))

    def _compare_values(self, comparison: FieldComparison, pairs: Pairs) -> ComparisonResult:
        if not pairs.size:
            return _create_missing_result(0)
        left = comparison.left_values
        right = comparison.right_values
        pair_indices, left_entries, right_entries = sparse.cross_row_entries(left, right, pairs.left, pairs.right)
        distinct_keys, inverse = np.unique(
            Pairs.from_arrays(left.indices[left_entries], right.indices[right_entries]).keys, return_inverse=True
        )
        value_pairs = Pairs.from_keys(distinct_keys)
        similarities = self._similarity.compare_values(value_pairs.left, value_pairs.right, comparison.sorted_numbers)
        similarities = similarities[inverse]
        if comparison.holds_name_parts:
            rows = np.flatnonzero(similarities < SWAPPED_SIMILARITY)
            for index, entity_ids, value_ids in (
                (self._right, pairs.right[pair_indices], left.indices[left_entries]),
                (self._left, pairs.left[pair_indices], right.indices[right_entries]),
            ):
                rows = rows[sparse.get_entries(index.direct_values, entity_ids[rows], value_ids[rows]) > 0]
            similarities[rows] = SWAPPED_SIMILARITY
        best = sparse.argmax_per_group(pair_indices, similarities + RARE_VALUE_TIE_BREAK / left.data[left_entries])
        result = _create_missing_result(pairs.size)
        compared_indices = pair_indices[best]
        result.levels[compared_indices] = fellegi_sunter.quantize_similarity(similarities[best])
        result.left_entries[compared_indices] = left_entries[best]
        result.right_entries[compared_indices] = right_entries[best]
        return result

    def _compare_with_cache(self, comparison: FieldComparison, pairs: Pairs) -> tuple[np.ndarray, ComparisonResult]:
        """Return the indices of the pairs that have both fields, and their result. Only uncached pairs are compared."""
        left_mask, right_mask = comparison.presence_masks
        pair_indices = np.flatnonzero(left_mask[pairs.left] & right_mask[pairs.right])
        pairs = pairs.take(pair_indices)
        if comparison.fields not in self._cache:
            return pair_indices, self._compare_values(comparison, pairs)
        cached_keys, *cached_result = self._cache[comparison.fields]
        is_cached, cache_indices = sparse.find_sorted_keys(cached_keys, pairs.keys)
        new_result = self._compare_values(comparison, pairs.take(~is_cached))
        result = _create_missing_result(pairs.size)
        for column, cached_column, new_column in zip(result, cached_result, new_result, strict=True):
            column[is_cached] = cached_column[cache_indices]
            column[~is_cached] = new_column
        return pair_indices, result


def _create_missing_result(pair_count: int) -> ComparisonResult:
    return ComparisonResult(
        np.full(pair_count, MISSING_LEVEL, np.int8), np.zeros(pair_count, np.int32), np.zeros(pair_count, np.int32)
    )
