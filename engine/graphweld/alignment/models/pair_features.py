"""Combines the text, field, neighbour and class features into one feature matrix and one blocking step."""

from collections.abc import Iterable
from functools import partial
from itertools import chain

import numpy as np

from graphweld.alignment.models.class_features import ClassFeatures
from graphweld.alignment.models.feature_priors import FEATURE_PRIORS, compute_prior_weights
from graphweld.alignment.models.feature_set import FeatureSet, TrainingPairs
from graphweld.alignment.models.field_comparison import ComparisonCache, FieldFeatures, ValueContributions
from graphweld.alignment.models.inputs import EntityArrays, GraphArrays, MatrixPair, ValueArrays
from graphweld.alignment.models.lookalikes import PRIOR_LINK_COUNT, Agreement, LookalikeModel
from graphweld.alignment.models.neighbour_features import NeighbourFeatures, scale_neighbour_count
from graphweld.alignment.models.text_features import TextFeatures
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models import blocking
from graphweld.linkage.models.pairs import Pairs
from graphweld.runtime.parallel import parallel_map, run_in_threads, split_range

MAX_ROUND_COUNT = 20
BATCH_SIZE = 2**16  # pairs; larger where there are many entities, since each batch has a setup cost per entity
MAX_SERIAL_PAIR_COUNT = 1000  # more pairs are split into at least two batches
MIN_FIELD_MATCHING_LINKS = 30  # with fewer links, soft links are also used to match fields
MIN_NAME_AGREEMENT = 0.2  # of the links
SIMILAR_NAME_THRESHOLDS = {"name_containment": 0.8, "translation_cosine": 0.75, "transliteration_cosine": 0.75}
MIN_RICH_NEIGHBOUR_COUNT = 2.5  # in expectation
MAX_UNRELATED_NAME_COSINE = 0.3
# If references are most of the links, the sources describe different kinds of things, and they are left for review.
MIN_REFERENCE_FRACTION = 0.7
MAX_REFERENCE_PROBABILITY = 0.3

_COLUMN_BY_FEATURE = {feature: column for column, feature in enumerate(FEATURE_PRIORS)}


class PairFeatures(FeatureSet):
    """The features of the default aligner."""

    def __init__(self, left: GraphArrays, right: GraphArrays, values: ValueArrays, rng: np.random.Generator) -> None:
        self._values = values
        self._rng = rng
        self._similarity = ValueSimilarity(values)
        run_in_threads([partial(super().__init__, left, right), partial(self.replace_values, left, right)])
        self.feature_priors = FEATURE_PRIORS
        self.prior_weights = compute_prior_weights(self.entity_counts)
        self.max_round_count = MAX_ROUND_COUNT
        self._lookalikes: LookalikeModel | None = None

    def replace_values(self, left: GraphArrays, right: GraphArrays) -> None:
        self.texts = TextFeatures(left, right, self._values)
        self.fields = FieldFeatures(left, right, self._values, self._similarity, self._rng)

    def fit(self, training: TrainingPairs, matches_fields: bool, /) -> None:
        soft_links = training.soft_links
        links = soft_links.take(soft_links.weight > 0.5)

        def fit_attribute_features() -> None:
            self.texts.fit(links)
            self.classes.fit(links)
            if matches_fields:
                self.fields.match_fields(links if links.size >= MIN_FIELD_MATCHING_LINKS else soft_links)
            self.fields.fit(training.matches, training.non_matches)

        run_in_threads([fit_attribute_features, partial(self.neighbours.fit, soft_links)])

    def generate_candidates(self, availability: EntityArrays, top_k: int, uses_all_indexes: bool, /) -> np.ndarray:
        """With `uses_all_indexes`, a second search over all TF-IDF vectors adds as many candidates again."""
        left_ids, right_ids = map(np.flatnonzero, availability)
        indexes: list[Iterable[MatrixPair]] = [
            chain(
                self.neighbours.build_blocking_vectors(left_ids, right_ids),
                self.texts.select_blocking_vectors(left_ids, right_ids),
            )
        ]
        if uses_all_indexes:
            indexes.append(self.texts.select_tfidf_vectors(left_ids, right_ids))
        return np.concatenate(
            [blocking.generate_candidate_keys(vectors, availability, top_k, self.query_masks) for vectors in indexes]
        )

    def fit_lookalikes(self, links: Pairs, features: np.ndarray, labelled_mask: np.ndarray) -> bool:
        agreements, name_mask = self._classify_agreements(links, features)
        # Names that hardly ever agree follow different conventions, so their mismatch means nothing.
        agreeing_counts = (agreements >= Agreement.PARTIAL) @ links.weight + PRIOR_LINK_COUNT
        name_mask &= agreeing_counts >= MIN_NAME_AGREEMENT * (agreements != Agreement.MISSING) @ links.weight
        model = LookalikeModel(name_mask, is_deduplication=False)
        model.fit(agreements, links.weight, labelled_mask | _has_rich_context(features))
        self._lookalikes = model if model.has_bounds else None
        reference_mask = self._find_references(links, features)
        is_confirmed = (reference_mask & labelled_mask).any()
        self.has_only_references = (
            reference_mask @ links.weight > MIN_REFERENCE_FRACTION * links.weight.sum() and not is_confirmed
        )
        return model.has_bounds or self.has_only_references

    def compute_max_probabilities(self, pairs: Pairs, features: np.ndarray) -> np.ndarray:
        bounds = np.ones(pairs.size)
        if self._lookalikes:
            bounds = self._lookalikes.compute_max_probabilities(self._classify_agreements(pairs, features)[0])
        if self.has_only_references:
            np.minimum(bounds, MAX_REFERENCE_PROBABILITY, out=bounds, where=self._find_references(pairs, features))
        return np.where(_has_rich_context(features), 1, bounds)

    def _find_references(self, pairs: Pairs, features: np.ndarray) -> np.ndarray:
        """Mask the pairs that `FieldFeatures.find_references` finds, and no name or neighbour supports."""
        is_unsupported = features[:, _COLUMN_BY_FEATURE["name_trigram_cosine"]] < MAX_UNRELATED_NAME_COSINE
        is_unsupported &= features[:, _COLUMN_BY_FEATURE["shared_neighbour_count"]] < scale_neighbour_count(0.5)
        is_unsupported[is_unsupported] = self.fields.find_references(pairs.take(is_unsupported))
        return is_unsupported

    def _classify_agreements(self, pairs: Pairs, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Classify the identifying fields. Names also agree in part if one contains or translates the other."""
        agreements, name_mask = self.fields.classify_identifying_fields(pairs)
        is_similar = np.any(
            [features[:, _COLUMN_BY_FEATURE[name]] > threshold for name, threshold in SIMILAR_NAME_THRESHOLDS.items()],
            axis=0,
        )
        agreements[name_mask[:, None] & is_similar & (agreements == Agreement.MISMATCH)] = Agreement.PARTIAL
        return agreements, name_mask

    def list_field_pairs(self) -> list[tuple[int, int]]:
        return self.fields.list_field_pairs()

    def list_value_contributions(self, pairs: Pairs) -> Iterable[ValueContributions]:
        return self.fields.list_contributions(pairs)

    def compute_features(self, pairs: Pairs) -> np.ndarray:
        batch_size = max(BATCH_SIZE, sum(self.entity_counts) // 8)
        batch_count = 2 * (pairs.size // (2 * batch_size))
        if pairs.size > MAX_SERIAL_PAIR_COUNT:
            batch_count += 2
        batches = split_range(pairs.size, batch_count)
        extractors = self.fields, self.neighbours, self.texts, self.classes
        results = parallel_map(_compute_batch_features, [pairs.take(batch) for batch in batches], *extractors)
        transposed_matrix = np.zeros((len(FEATURE_PRIORS), pairs.size), np.float32)
        batch_caches = []
        for batch, (columns, batch_cache) in zip(batches, results, strict=True):
            for feature_index, feature in enumerate(FEATURE_PRIORS):
                if feature in columns:
                    transposed_matrix[feature_index, batch] = columns[feature]
            batch_caches.append(batch_cache)
        self.fields.replace_cache(batch_caches)
        return transposed_matrix.T


def _has_rich_context(features: np.ndarray) -> np.ndarray:
    """Mask the pairs that share so many linked neighbours that no single one, such as an episode, explains them."""
    return features[:, _COLUMN_BY_FEATURE["shared_neighbour_count"]] > scale_neighbour_count(MIN_RICH_NEIGHBOUR_COUNT)


def _compute_batch_features(
    pairs: Pairs, fields: FieldFeatures, neighbours: NeighbourFeatures, texts: TextFeatures, classes: ClassFeatures
) -> tuple[dict[str, np.ndarray], ComparisonCache]:
    """Return the feature columns by name, without those that are all 0, and the field comparisons to cache."""
    columns, cache = fields.compute_features(pairs)
    columns |= neighbours.compute_features(pairs) | texts.compute_features(pairs) | classes.compute_features(pairs)
    columns["intercept"] = np.ones(pairs.size)
    return {name: column.astype(np.float32, copy=False) for name, column in columns.items() if column.any()}, cache
