"""Decides how two terms are related if they are not equivalent: narrower, broader, inverse or not at all."""

from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays, TermKind, TextRank
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.evidence_features import MatchFeature, find_property_kind_mismatches
from graphweld.ontology_matching.models.label_containment import LabelContainment
from graphweld.ontology_matching.models.label_differences import LabelDifferences
from graphweld.ontology_matching.models.label_paths import LabelPaths
from graphweld.ontology_matching.models.label_similarity import LEVEL_TOLERANCE, SHARED_STEM_SIMILARITY
from graphweld.ontology_matching.models.matcher import PRIOR_GROUP, OntologyMatcher
from graphweld.ontology_matching.models.pair_products import multiply_rows


class Relation(IntEnum):
    """How a left term relates to a right term. For a subsumption, the value is the side of the narrower term."""

    NARROWER = 0
    BROADER = 1
    INVERSE = 2


RELATION_FEATURES = {
    "intercept": MatchFeature(PRIOR_GROUP, -5.0),
    "retired_term": MatchFeature("deprecation", -20.0),
    # Subsumption.
    "class_label_containment": MatchFeature("name", 6.5),
    # A first name is a part of a name and not a kind of it, so the label of a property needs further evidence.
    "property_label_containment": MatchFeature("name", 4.3),
    # The encoder's neighbours are as often siblings, so they support a containment, and alone only propose one.
    "similar_remaining_words": MatchFeature("name", 3.0),
    "similar_words_only": MatchFeature("name", 4.0),
    # Equal labels give no direction, unless the broader term has another equivalent.
    "mutual_label_containment": MatchFeature("name", -4.0),
    "broad_synonym": MatchFeature("synonym scope", 8.0),
    "narrow_synonym": MatchFeature("synonym scope", -8.0),
    "below_equivalent": MatchFeature("hierarchy", 1.5),
    # Of the many descendants of a general term, one is probably a closer match, or the label is meant more narrowly.
    "generality": MatchFeature("hierarchy", -0.7),
    "ancestor_conflict": MatchFeature("hierarchy", -2.0),
    "opposite_parents": MatchFeature("hierarchy", -5.0),
    "branch_conflict": MatchFeature("hierarchy", -3.0),
    # A label that an ontology repeats, such as "Accessories", means something else below each of its parents.
    "unshared_qualifier": MatchFeature("hierarchy", -5.0),
    # In a directory with many such labels, any label may depend on its parent.
    "unverified_parent": MatchFeature("hierarchy", -2.0),
    "covered_range": MatchFeature("range", 1.5),
    "property_kind_mismatch": MatchFeature("range", -6.0),
    "strict_containment": MatchFeature("containment", 9.0),
    "counterexamples": MatchFeature("containment", -7.0),
    "scaled_values": MatchFeature("scale", -20.0),
    # Inversion.
    "reversed_facts": MatchFeature("instances", 9.0),
    "inverse_label": MatchFeature("name", 5.5),
    "swapped_domain_and_range": MatchFeature("domain", 2.5),
}
DIRECTORY_REPEAT_PROPORTION = 0.1  # of the terms with a repeated label, for `unverified_parent` to count in full
RELATION_GROUPS = tuple(dict.fromkeys(feature.group for feature in RELATION_FEATURES.values()))


class ScoredRelations(NamedTuple):
    """Parallel arrays, with one relation in each row."""

    pairs: Pairs  # weighted by the probability of the relation
    relations: np.ndarray  # Relation codes
    group_log_odds: np.ndarray  # (pair_count, len(RELATION_GROUPS)): given that no equivalence excludes the relation

    def take(self, index: np.ndarray) -> "ScoredRelations":
        return ScoredRelations(self.pairs.take(index), self.relations[index], self.group_log_odds[index])


class RelationScorer:
    """Builds on a fitted `matcher`. `links` are its candidates, weighted by the probabilities of their equivalence.

    A term with an equivalent gets no broader term: the equivalent's own ontology already says which those are.
    """

    def __init__(self, matcher: OntologyMatcher, links: Pairs, disabled_groups: Collection[str] = ()) -> None:
        self._matcher = matcher
        self._problem = problem = matcher.problem
        self._disabled_groups = disabled_groups
        word_similarities = matcher.label_similarity.word_similarities
        self._containment = LabelContainment(problem, word_similarities, SHARED_STEM_SIMILARITY + LEVEL_TOLERANCE)
        self._loose_containment = LabelContainment(problem, word_similarities, 0)
        self._differences = LabelDifferences(problem, matcher.label_similarity)
        self._paths = LabelPaths(problem, matcher.label_similarity.opposite_words)
        must_link = problem.constraints.must_link
        links = links.take((links.weight > 0.01) & ~np.isin(links.keys, must_link.keys)).concatenate(must_link)
        shape = len(problem.ontologies[0]), len(problem.ontologies[1])
        link_matrix = sparse.build_matrix(links.left, links.right, links.weight, shape)
        self._links = link_matrix, link_matrix.T.tocsr()  # from the terms of each side
        self._link_probabilities = [sparse.sum_rows(matrix).clip(max=1) for matrix in self._links]

    def generate_candidate_keys(self) -> np.ndarray:
        """Return the keys of the matcher's candidates, of scoped synonyms, and of labels that contain others."""
        synonym_matches = self._problem.labels.scoped_synonym_matches.values()
        return np.concatenate(
            [
                self._matcher.fitted_candidates.keys,
                *(Pairs.from_arrays(*matches.nonzero()).keys for matches in synonym_matches),
                self._containment.generate_candidates(0).keys,
                self._containment.generate_candidates(1).swap_sides().keys,
            ]
        )

    def score_relations(self, pairs: Pairs) -> ScoredRelations:
        """Score each Relation for each of `pairs`, whose terms are both properties or both not."""
        weights = np.array(
            [
                [
                    feature.weight * (feature.group == group and group not in self._disabled_groups)
                    for group in RELATION_GROUPS
                ]
                for feature in RELATION_FEATURES.values()
            ]
        )
        left, right = self._problem.ontologies
        left_linked = self._link_probabilities[0][pairs.left]
        right_linked = self._link_probabilities[1][pairs.right]
        equivalence_probabilities = sparse.get_entries(self._links[0], pairs.left, pairs.right)
        containments = [
            self._containment.compute_containment(0, pairs),
            self._containment.compute_containment(1, pairs.swap_sides()),
        ]
        shared_columns = {
            "intercept": np.ones(pairs.size),
            "retired_term": left.retired_mask[pairs.left] | right.retired_mask[pairs.right],
        }
        blocks = []
        probabilities = []
        for columns, exclusion_probabilities in (
            (self._compute_subsumption_features(0, pairs, containments), left_linked),
            (self._compute_subsumption_features(1, pairs, containments), right_linked),
            (
                self._compute_inversion_features(pairs),
                np.maximum(equivalence_probabilities, left_linked * right_linked),
            ),
        ):
            columns = dict.fromkeys(RELATION_FEATURES, np.zeros(pairs.size)) | shared_columns | columns
            blocks.append(np.stack([columns[name] for name in RELATION_FEATURES], axis=1, dtype=np.float64) @ weights)
            probabilities.append(expit(blocks[-1].sum(axis=1)) * (1 - exclusion_probabilities))
        return ScoredRelations(
            pairs.concatenate(pairs, pairs)._replace(weight=np.concatenate(probabilities)),
            np.repeat(np.arange(len(Relation)), pairs.size),
            np.concatenate(blocks),
        )

    def _compute_subsumption_features(
        self, side: int, pairs: Pairs, containments: list[np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Return the features of "the term of `side` is the narrower one"."""
        narrower = self._problem.ontologies[side]
        broader = self._problem.ontologies[1 - side]
        oriented = pairs.swap_sides() if side else pairs
        property_mask = narrower.is_property[oriented.left]
        containment = containments[side]
        loose_containment = self._loose_containment.compute_containment(side, oriented)
        linked_elsewhere = self._link_probabilities[1 - side][oriented.right]
        linked_elsewhere = linked_elsewhere - sparse.get_entries(self._links[side], oriented.left, oriented.right)
        broad_mask, narrow_mask = (
            sparse.get_entries(self._problem.labels.scoped_synonym_matches[scope], pairs.left, pairs.right) > 0
            for scope in (TextRank.BROAD_SYNONYM, TextRank.NARROW_SYNONYM)
        )
        range_matches = narrower.range @ narrower.ancestors @ self._links[side] @ broader.ancestors
        columns = {
            "class_label_containment": np.sqrt(containment) * ~property_mask,
            "similar_remaining_words": (loose_containment - containment) * (containment > 0),
            "similar_words_only": loose_containment * (containment == 0),
            "property_label_containment": containment * property_mask,
            "mutual_label_containment": (containments[1 - side] >= containment) * containment * (1 - linked_elsewhere),
            "broad_synonym": narrow_mask if side else broad_mask,
            "narrow_synonym": broad_mask if side else narrow_mask,
            "covered_range": multiply_rows(range_matches, broader.range, oriented).clip(max=1),
            "property_kind_mismatch": find_property_kind_mismatches(
                narrower.kind[oriented.left], broader.kind[oriented.right]
            ),
        }
        if instances := self._problem.instance_features:
            overlap = instances.compare_extensions(pairs)
            overlap = overlap.swap_sides() if side else overlap
            columns["strict_containment"] = instances.compute_subsumption(side, pairs, overlap)
            error_rate = overlap.left_only_counts / (overlap.shared_counts + overlap.left_only_counts + 2)
            columns["counterexamples"] = (error_rate - 0.15).clip(0)
            columns["scaled_values"] = np.isin(pairs.keys, instances.scale_factors.keys)
        columns |= self._compute_hierarchy_features(side, oriented)
        # That doubt concerns labels, and not the evidence of synonym scopes or instances.
        columns["generality"] *= ~columns["broad_synonym"] * (1 - columns.get("strict_containment", 0))
        return columns

    def _compute_hierarchy_features(self, side: int, oriented: Pairs) -> dict[str, np.ndarray]:
        """`oriented` pairs a narrower term of `side` with a broader one."""
        narrower = self._problem.ontologies[side]
        broader = self._problem.ontologies[1 - side]
        ancestor_matches = (narrower.strict_ancestors @ self._links[side]).tocsr()
        implied_ancestors = (ancestor_matches @ broader.ancestors).tocsr()
        implied_ancestors = sparse.replace_data(implied_ancestors, implied_ancestors.data.clip(max=1))

        # The linked ancestors of the broader term that the narrower term is not below, and the reverse.
        linked_ancestors = sparse.scale_columns(broader.strict_ancestors, self._link_probabilities[1 - side])
        conflicts = sparse.sum_rows(linked_ancestors)[oriented.right]
        conflicts = (conflicts - multiply_rows(implied_ancestors, linked_ancestors, oriented)).clip(0, 1)
        relatives = (broader.ancestors + broader.strict_ancestors.T).tocsr()
        reverse_conflicts = sparse.sum_rows(ancestor_matches)[oriented.left]
        reverse_conflicts = (reverse_conflicts - multiply_rows(ancestor_matches, relatives, oriented)).clip(0, 1)

        below_equivalent = sparse.get_entries(implied_ancestors, oriented.left, oriented.right)
        descendant_counts = sparse.count_per_column(broader.strict_ancestors)[oriented.right]
        parent_counts = sparse.sum_rows(broader.parents)[oriented.right]
        shared_parents = np.maximum(
            multiply_rows(implied_ancestors, broader.parents, oriented),
            self._paths.compute_parent_coverage(1 - side, oriented.swap_sides()),
        )
        repeated_mask = self._paths.repeated_masks[1 - side]
        repetition_weight = min(repeated_mask.sum() / max(len(broader), 1) / DIRECTORY_REPEAT_PROPORTION, 1)
        return {
            "below_equivalent": below_equivalent,
            "opposite_parents": self._paths.find_opposite_parents(1 - side, oriented.swap_sides()),
            "generality": np.log1p(descendant_counts),
            "ancestor_conflict": conflicts,
            "branch_conflict": np.minimum(conflicts, reverse_conflicts),
            "unshared_qualifier": repeated_mask[oriented.right] * (1 - shared_parents).clip(0),
            "unverified_parent": repetition_weight * (parent_counts.clip(max=1) - shared_parents).clip(0),
        }

    def _compute_inversion_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        left, right = self._problem.ontologies
        indices = np.flatnonzero(_may_have_inverse(left)[pairs.left] & _may_have_inverse(right)[pairs.right])
        properties = pairs.take(indices)

        def compare_classes(left_classes: Matrix, right_classes: Matrix) -> np.ndarray:
            return multiply_rows(left_classes @ self._links[0], right_classes, properties).clip(max=1)

        swapped = compare_classes(left.domain, right.range) * compare_classes(left.range, right.domain)
        unswapped = np.maximum(compare_classes(left.domain, right.domain), compare_classes(left.range, right.range))
        comparison = self._matcher.label_similarity.compare_terms(properties)
        columns = {
            "inverse_label": self._differences.find_inverse_labels(properties, comparison),
            "swapped_domain_and_range": swapped - unswapped * (1 - swapped),
        }
        if instances := self._problem.instance_features:
            columns["reversed_facts"] = instances.compute_inversion(properties)
        return {name: np.bincount(indices, values, pairs.size) for name, values in columns.items()}


def _may_have_inverse(terms: TermArrays) -> np.ndarray:
    return terms.is_property & (terms.kind != TermKind.DATATYPE_PROPERTY)
