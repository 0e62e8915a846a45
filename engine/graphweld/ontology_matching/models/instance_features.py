"""Instance-based matching: compares the extensions of terms, which are their instances or their facts."""

from typing import NamedTuple

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.fact_partitions import score_partitions
from graphweld.ontology_matching.models.pair_products import multiply_rows
from graphweld.ontology_matching.models.scale_factors import find_scale_factors

INSTANCE_FEATURE_NAMES = (
    "shared_instances",
    "instance_mismatch",
    "shared_facts",
    "reversed_facts",
    "strict_containment",
    "shared_values",
    "scaled_values",
)
# The proportion of its items that only the broader term must have. Sources omit values more often than they mistype.
MIN_FACT_SURPLUS = 0.18
MIN_INSTANCE_SURPLUS = 0.06
MAX_ERROR_RATE = 0.25  # the proportion of counterexamples at which a containment is no evidence
MAX_PART_ERROR_RATE = 0.16  # the same, for a part of a partition
# A rare property's literals often repeat those of a frequent one, as identifiers repeat names. These proportions of the
# broader property's facts are those at which the evidence of a subsumption starts, and at which it is full.
LITERAL_COVERAGE_RANGE = 0.01, 0.025
PART_INVERSION_COUNT = 5  # the shared facts that halve the doubt about an inverse of a part of a partition
HALF_WEIGHT_INSTANCE_COUNT = 5  # with this many linked instances, a mismatch has half its full weight
MAX_TERMS_PER_ITEM = 200  # a value or an instance that more terms of a source have proposes no candidate


class InstanceArrays(NamedTuple):
    """The instance data of one source. Equal literals have the same value id in both sources."""

    types: Matrix  # nodes × terms: 1 for a stated class, and 0.5 for a superclass
    strict_ancestors: Matrix  # terms × terms
    edges: np.ndarray  # rows of (subject node, property, object node)
    values: np.ndarray  # rows of (subject node, property, value id)
    numbers: np.ndarray  # for each row of `values`, the literal as a number, or NaN


class ExtensionOverlap(NamedTuple):
    """Counts of the instances or facts of each pair's terms. Each array has the shape (pair_count,)."""

    shared_counts: np.ndarray
    # The counterexamples to "left is narrower than right": items of the left term that the right source describes
    # otherwise. An item about which it is silent is none.
    left_only_counts: np.ndarray
    right_only_counts: np.ndarray
    property_mask: np.ndarray

    def swap_sides(self) -> "ExtensionOverlap":
        return ExtensionOverlap(self.shared_counts, self.right_only_counts, self.left_only_counts, self.property_mask)

    def compute_error_rate(self, pseudo_count: np.ndarray | float = 0) -> np.ndarray:
        """Return the proportion of counterexamples among the left term's items, with `pseudo_count` further ones."""
        error_counts = self.left_only_counts + pseudo_count
        return error_counts / (self.shared_counts + error_counts).clip(1)

    def compute_strict_containment(self) -> np.ndarray:
        """Return the evidence, from 0 to 1, that the left extension is a proper subset of the right one.

        Noise and missing links give counterexamples in both directions, so those of the left term are discounted twice.

        >>> counts = np.array([[40, 40], [0, 9], [40, 12]])
        >>> ExtensionOverlap(*counts, np.ones(2, bool)).compute_strict_containment().round(1).tolist()
        [0.9, 0.0]
        """
        shared, _, right_only, property_mask = self
        error_rate = self.compute_error_rate()
        surplus = right_only / (shared + right_only + 2) - 2 * error_rate
        surplus -= np.where(property_mask, MIN_FACT_SURPLUS, MIN_INSTANCE_SURPLUS)
        return _score_error_rate(error_rate) * _rescale_interval(surplus, 0, 0.12) * shared / (shared + 3)

    def compute_agreement(self) -> np.ndarray:
        """Return the Dice coefficient of the comparable items, shrunk towards 0 where there are few."""
        return self.shared_counts / (self.shared_counts + (self.left_only_counts + self.right_only_counts) / 2 + 2)


class _LinkedFacts(NamedTuple):
    """The facts of one source that have a linked subject. Subjects and linked objects are numbered by their link."""

    property_ids: np.ndarray
    subject_ids: np.ndarray
    object_ids: np.ndarray  # the values come after the links; -1 for a node without a link

    @property
    def keys(self) -> np.ndarray:
        return self.subject_ids << 32 | self.object_ids

    def take(self, mask: np.ndarray) -> "_LinkedFacts":
        return _LinkedFacts._make(column[mask] for column in self)


class _Extensions:
    """The extensions of one source's terms, on its `linked_nodes`."""

    def __init__(self, data: InstanceArrays, linked_nodes: np.ndarray) -> None:
        node_count, self.term_count = data.types.shape
        self.link_count = len(linked_nodes)
        self.strict_ancestors = data.strict_ancestors
        types = data.types[linked_nodes]
        self.weighted_instances = types.T.tocsr()  # terms × links
        self.instances = sparse.replace_data(self.weighted_instances, 1)
        self.linked_proportions = sparse.sum_rows(self.instances) / sparse.count_per_column(data.types).clip(1)
        depths = 1 + sparse.sum_rows(data.strict_ancestors)
        deepest_types = sparse.top_k_per_row(sparse.replace_data(types, depths[types.indices]), 1)
        self.deepest_types = sparse.replace_data(deepest_types, 1)  # links × terms

        link_index_by_node = np.full(node_count, -1, np.int64)
        link_index_by_node[linked_nodes] = np.arange(self.link_count)
        subjects, property_ids, _ = np.concatenate([data.edges, data.values]).T
        object_ids = np.concatenate([link_index_by_node[data.edges[:, 2]], self.link_count + data.values[:, 2]])
        facts = _LinkedFacts(property_ids, link_index_by_node[subjects], object_ids)
        self.fact_counts = self.count_per_subject(facts.take(facts.subject_ids >= 0))
        self.subjects = sparse.replace_data(self.fact_counts, 1)
        self.facts = facts.take((facts.subject_ids >= 0) & (object_ids >= 0))  # those that can be compared

        value_facts = facts.take(np.arange(len(subjects)) >= len(data.edges))
        self.literal_mask = 2 * np.bincount(value_facts.property_ids, minlength=self.term_count) > np.bincount(
            property_ids, minlength=self.term_count
        )
        number_mask = (value_facts.subject_ids >= 0) & np.isfinite(data.numbers) & (data.numbers != 0)
        numeric_facts = value_facts.take(number_mask)
        _, first_indices = np.unique(numeric_facts.property_ids << 32 | numeric_facts.subject_ids, return_index=True)
        self.numbers = sparse.build_matrix(  # terms × links: one number of each subject
            numeric_facts.property_ids[first_indices],
            numeric_facts.subject_ids[first_indices],
            data.numbers[number_mask][first_indices],
            self.subjects.shape,
        )

    def count_per_subject(self, facts: _LinkedFacts) -> Matrix:
        """Return the number of `facts` for each property and subject, of shape (term_count, link_count)."""
        return sparse.build_matrix(facts.property_ids, facts.subject_ids, 1, (self.term_count, self.link_count))


class _ComparableItems:
    """The instances and facts of the terms of `source` for which `target` shows whether a term has them."""

    def __init__(self, source: _Extensions, target: _Extensions) -> None:
        self._source = source
        self._target = target
        self._type_counts = (source.instances @ target.deepest_types).tocsr()  # source terms × target terms
        restated_facts = source.count_per_subject(source.facts.take(np.isin(source.facts.keys, target.facts.keys)))
        self._restated_counts = sparse.sum_rows(restated_facts)
        self._other_facts = source.count_per_subject(source.facts) - restated_facts

    def count_items(self, pairs: Pairs, shared_counts: np.ndarray) -> np.ndarray:
        """`pairs` holds a term of `source` and one of `target`."""
        source = self._source
        target = self._target
        # An instance counts if it has a class there, unless that class only generalizes the target term.
        instance_counts = sparse.sum_rows(self._type_counts)[pairs.left]
        instance_counts = instance_counts - multiply_rows(self._type_counts, target.strict_ancestors, pairs)
        # A fact counts if its subject has the target property, or if the target source states it with another one.
        fact_counts = self._restated_counts[pairs.left] + multiply_rows(self._other_facts, target.subjects, pairs)
        # Objects without a link cannot be compared, but a greater number of them can.
        surplus_counts = multiply_rows(source.fact_counts, target.subjects, pairs)
        surplus_counts -= multiply_rows(source.subjects, target.fact_counts, pairs)
        return np.maximum(instance_counts + fact_counts, shared_counts + surplus_counts.clip(0))


class InstanceFeatures:
    """`links` pairs the nodes that are the same in both sources.

    Instances and facts are compared on the linked nodes only, because any other node may be absent from one source.
    `scale_factors` holds the sorted pairs of properties whose numbers differ by a constant factor, weighted by the
    ratio of the right number to the left one.
    """

    def __init__(self, left: InstanceArrays, right: InstanceArrays, links: Pairs) -> None:
        self._sides = (_Extensions(left, links.left), _Extensions(right, links.right))
        self._comparable_items = (_ComparableItems(*self._sides), _ComparableItems(*self._sides[::-1]))
        left_facts, right_facts = (side.facts for side in self._sides)
        self._facts = self._build_item_matrices(left_facts, left_facts.keys, right_facts, right_facts.keys)
        left_edges, right_edges = (facts.take(facts.object_ids < links.size) for facts in (left_facts, right_facts))
        reversed_keys = right_edges.object_ids << 32 | right_edges.subject_ids
        self._reversed_facts = self._build_item_matrices(left_edges, left_edges.keys, right_edges, reversed_keys)
        self._object_counts = self._build_item_matrices(
            left_facts, left_facts.object_ids, right_facts, right_facts.object_ids
        )

        left_values, right_values = (_LinkedFacts(*data.values[:, [1, 0, 2]].T) for data in (left, right))
        values = self._build_item_matrices(left_values, left_values.object_ids, right_values, right_values.object_ids)
        # A value that occurs with many properties identifies none of them.
        property_counts = (sparse.count_per_column(values[0]) + sparse.count_per_column(values[1])).clip(2)
        values = [sparse.scale_columns(sparse.replace_data(matrix, 1), 2 / property_counts) for matrix in values]
        self._facts, self._reversed_facts = (
            [sparse.replace_data(counts, 1) for counts in matrices] for matrices in (self._facts, self._reversed_facts)
        )
        instances = [side.weighted_instances for side in self._sides]
        self._vectors = [
            [sparse.normalize_rows(matrix, epsilon=1) for matrix in matrices]
            for matrices in (instances, self._facts, self._reversed_facts, values)
        ]
        self.scale_factors = find_scale_factors(self._sides[0].numbers, self._sides[1].numbers)
        self._partitions = self._find_partitions()

    def generate_candidate_keys(self, top_k: int) -> np.ndarray:
        """Return the pair keys of each term's `top_k` terms by each kind of overlap, at any size of the extensions."""
        keys = [self.scale_factors.keys]
        for vectors in self._vectors:
            for query_side in (0, 1):
                targets = vectors[1 - query_side]
                targets = sparse.keep_columns(targets, sparse.count_per_column(targets) <= MAX_TERMS_PER_ITEM)
                cosines = sparse.top_k_products(vectors[query_side], targets.T.tocsr(), top_k)
                pairs = Pairs.from_arrays(sparse.get_row_indices(cosines), cosines.indices)
                keys.append((pairs.swap_sides() if query_side else pairs).keys)
        return np.concatenate(keys)

    def compute_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return the features INSTANCE_FEATURE_NAMES, each of shape (pair_count,)."""
        instance_cosines, fact_cosines, reversed_cosines, value_cosines = (
            multiply_rows(left, right, pairs) for left, right in self._vectors
        )
        support = np.minimum(
            *(sparse.sum_rows(side.instances)[ids] for side, ids in zip(self._sides, pairs[:2], strict=True))
        )
        overlap = self.compare_extensions(pairs)
        containment = np.maximum(
            overlap.compute_strict_containment(), overlap.swap_sides().compute_strict_containment()
        )
        for narrower_side in (0, 1):
            containment = np.maximum(containment, self._get_partition_evidence(narrower_side, pairs))
        return {
            # Cubed, because a class also shares most of its instances with its largest subclass.
            "shared_instances": instance_cosines**3,
            "instance_mismatch": (1 - 2 * instance_cosines).clip(0) * support / (support + HALF_WEIGHT_INSTANCE_COUNT),
            "shared_facts": self._compute_fact_similarity(pairs, overlap, fact_cosines),
            # A symmetric property agrees in both directions.
            "reversed_facts": (reversed_cosines - 2 * fact_cosines).clip(0),
            "strict_containment": containment,
            "shared_values": value_cosines,
            "scaled_values": np.isin(pairs.keys, self.scale_factors.keys),
        }

    def compare_extensions(self, pairs: Pairs) -> ExtensionOverlap:
        """Compare the instances of each pair of classes, and the facts of each pair of properties."""
        left, right = self._sides
        shared_counts = multiply_rows(left.instances, right.instances, pairs) + multiply_rows(
            self._facts[0], self._facts[1], pairs
        )
        return ExtensionOverlap(
            shared_counts,
            self._comparable_items[0].count_items(pairs, shared_counts) - shared_counts,
            self._comparable_items[1].count_items(pairs.swap_sides(), shared_counts) - shared_counts,
            sparse.sum_rows(left.subjects)[pairs.left] > 0,
        )

    def compute_subsumption(self, narrower_side: int, pairs: Pairs, overlap: ExtensionOverlap) -> np.ndarray:
        """Return the evidence, from 0 to 1, that the term of `narrower_side` is narrower.

        `overlap` has that term on its left. This needs more support than an objection to an equivalence does: the more
        properties a source has, the more of them are contained in another one by chance.
        """
        narrower = self._sides[narrower_side]
        property_count = np.count_nonzero(np.diff(narrower.subjects.indptr))
        error_rate = overlap.compute_error_rate(overlap.property_mask * np.log1p(property_count) / 3)
        support = _score_error_rate(error_rate) / _score_error_rate(overlap.compute_error_rate()).clip(1e-9)
        coverage = 1 - overlap.swap_sides().compute_error_rate()
        support *= np.where(
            narrower.literal_mask[pairs[narrower_side]], _rescale_interval(coverage, *LITERAL_COVERAGE_RANGE), 1
        )
        return np.maximum(
            overlap.compute_strict_containment() * support, self._get_partition_evidence(narrower_side, pairs)
        )

    def compute_inversion(self, pairs: Pairs) -> np.ndarray:
        """Return the evidence, from -1 to 1, that each left property is the inverse of the right one."""
        overlap = self._compare_reversed_facts(pairs)
        containment = overlap.compute_strict_containment() + overlap.swap_sides().compute_strict_containment()
        counterexample_counts = np.maximum(overlap.left_only_counts, overlap.right_only_counts)
        error_rates = counterexample_counts / (overlap.shared_counts + counterexample_counts + 2)
        forward_agreement = self.compare_extensions(pairs).compute_agreement()  # high too for a symmetric property
        _, _, (left_vectors, right_vectors), _ = self._vectors
        similarity = np.sqrt(overlap.compute_agreement() * multiply_rows(left_vectors, right_vectors, pairs))
        # With few facts, `child` seems to be the inverse of `father`, which is known to be only a part of `parent`.
        for partitions, term_ids in zip(self._partitions, pairs[:2], strict=True):
            is_part = sparse.count_per_column(partitions)[term_ids] > 0
            containment += is_part * PART_INVERSION_COUNT / (overlap.shared_counts + PART_INVERSION_COUNT)
        return (similarity - containment - forward_agreement - (error_rates - 0.15).clip(0)).clip(-1)

    def _find_partitions(self) -> list[Matrix]:
        """Return the result of `score_partitions` for the parts of each side."""
        shared_counts = (self._facts[0] @ self._facts[1].T).tocsr()
        pairs = Pairs.from_arrays(sparse.get_row_indices(shared_counts), shared_counts.indices, shared_counts.data)
        overlap = self.compare_extensions(pairs)
        partitions = []
        for side, (parts, part_overlap) in enumerate(((pairs.swap_sides(), overlap), (pairs, overlap.swap_sides()))):
            parts = parts.take(part_overlap.compute_error_rate() < MAX_PART_ERROR_RATE)
            scores = score_partitions(parts, self._facts[side], self._facts[1 - side])
            partitions.append(sparse.filter_entries(scores, scores.data > 0))
        return partitions

    def _get_partition_evidence(self, narrower_side: int, pairs: Pairs) -> np.ndarray:
        return sparse.get_entries(self._partitions[narrower_side], pairs[1 - narrower_side], pairs[narrower_side])

    def _compare_reversed_facts(self, pairs: Pairs) -> ExtensionOverlap:
        """Compare the facts of each left property with those of the inverse of the right property."""
        left, right = self._sides
        shared_counts = multiply_rows(self._reversed_facts[0], self._reversed_facts[1], pairs)
        comparable_counts = []
        for source, target, side_pairs in ((left, right, pairs), (right, left, pairs.swap_sides())):
            # A fact is comparable if the other property has a fact for its object, or a fact that leads to its subject.
            edges = source.facts.take(source.facts.object_ids < source.link_count)
            target_edges = target.facts.take(target.facts.object_ids < source.link_count)
            target_objects = target.count_per_subject(target_edges._replace(subject_ids=target_edges.object_ids))
            counts_per_object = source.count_per_subject(edges._replace(subject_ids=edges.object_ids))
            comparable_counts.append(
                np.maximum(
                    multiply_rows(counts_per_object, target.subjects, side_pairs),
                    multiply_rows(source.count_per_subject(edges), sparse.replace_data(target_objects, 1), side_pairs),
                )
            )
        left_counts, right_counts = comparable_counts
        return ExtensionOverlap(
            shared_counts, left_counts - shared_counts, right_counts - shared_counts, np.ones(pairs.size, bool)
        )

    def compare_linked_proportions(self, pairs: Pairs) -> np.ndarray:
        """Return the proportion of the left class's instances that have a link, minus that of the right class."""
        return self._sides[0].linked_proportions[pairs.left] - self._sides[1].linked_proportions[pairs.right]

    def _compute_fact_similarity(self, pairs: Pairs, overlap: ExtensionOverlap, cosines: np.ndarray) -> np.ndarray:
        """Blend the cosine of the facts with their agreement, which a source's missing facts do not reduce.

        Two properties that nearly always have one value agree by chance, which is discounted as in Cohen's kappa.
        """
        left_counts, right_counts = self._object_counts
        fact_pair_counts = sparse.sum_rows(left_counts)[pairs.left] * sparse.sum_rows(right_counts)[pairs.right]
        coincidence_counts = multiply_rows(left_counts, right_counts, pairs) - overlap.shared_counts
        chance_agreement = (coincidence_counts / fact_pair_counts.clip(1)).clip(0, 0.999)
        agreement = overlap.compute_agreement()
        kappa = (agreement - chance_agreement).clip(0) / (1 - chance_agreement)
        return np.maximum(cosines, np.cbrt(cosines * agreement**2)) * kappa / agreement.clip(1e-9)

    def _build_item_matrices(
        self, left: _LinkedFacts, left_item_keys: np.ndarray, right: _LinkedFacts, right_item_keys: np.ndarray
    ) -> list[Matrix]:
        """Return each side's counts of shape (term_count, item_count), with the same columns."""
        distinct_keys, columns = np.unique(np.concatenate([left_item_keys, right_item_keys]), return_inverse=True)
        columns_by_side = np.split(columns, [len(left_item_keys)])
        return [
            sparse.build_matrix(facts.property_ids, side_columns, 1, (side.term_count, len(distinct_keys)))
            for side, facts, side_columns in zip(self._sides, (left, right), columns_by_side, strict=True)
        ]


def _score_error_rate(error_rate: np.ndarray) -> np.ndarray:
    return _rescale_interval(error_rate, MAX_ERROR_RATE, 0.1)


def _rescale_interval(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 1, and clip the result to that interval."""
    return ((values - low) / (high - low)).clip(0, 1)
