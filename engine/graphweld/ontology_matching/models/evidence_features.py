"""The pair features of the default matcher, with their groups and default weights."""

from typing import NamedTuple

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermKind
from graphweld.ontology_matching.models.cross_lingual import CrossLingualSimilarity
from graphweld.ontology_matching.models.instance_features import INSTANCE_FEATURE_NAMES
from graphweld.ontology_matching.models.label_differences import LabelDifferences
from graphweld.ontology_matching.models.label_paths import LabelPaths
from graphweld.ontology_matching.models.label_similarity import LabelComparison, LabelSimilarity
from graphweld.ontology_matching.models.matcher import PRIOR_GROUP
from graphweld.ontology_matching.models.problem import MatchingProblem
from graphweld.ontology_matching.models.structure_features import StructureFeatures

TYPICAL_LABEL_OVERLAP = 0.25  # the proportion of shared labels at which the feature `label_overlap` is 0
MIN_SHARED_LABEL_SIMILARITY = 0.9  # above it, a label counts as shared
MIN_DOMAIN_MISMATCH = 0.9  # a higher `uncovered_domain` discredits a pair with equal labels


class MatchFeature(NamedTuple):
    group: str  # the public label in evidence and in `without`
    weight: float  # in log-odds; most features range from 0 to 1


FEATURES = {
    "intercept": MatchFeature(PRIOR_GROUP, -6.5),
    # The more labels two ontologies share, the more probable any correspondence is.
    "label_overlap": MatchFeature(PRIOR_GROUP, 0.5),
    "label_similarity": MatchFeature("name", 8.0),
    "same_class_label": MatchFeature("name", 1.0),
    # Multiplied by the overlap, because unrelated ontologies also share a property such as "name" or "date".
    "same_property_label": MatchFeature("name", 2.0),
    # One ontology's Author is often the other's PaperAuthor, unless that ontology has a BookAuthor too.
    "narrower_label": MatchFeature("name", 3.0),
    "narrower_label_siblings": MatchFeature("name", -3.0),
    # A modifier that neither the ontologies' subject nor the other term's neighbours imply makes a subclass.
    "restricting_modifier": MatchFeature("name", -8.0),
    # A further head word names another thing: a cheese knife is no cheese.
    "added_head": MatchFeature("name", -5.5),
    # "Conference event" and "Event" are the roots of two branches, whose other labels only seem to compete.
    "theme_modifier": MatchFeature("name", 1.5),
    # One ontology adds a word by convention, and has no shorter label: "facial VII nerve", "optic II nerve".
    "recurrent_omission": MatchFeature("name", 4.5),
    # Each label has a word that the other lacks, so the terms are more often siblings than synonyms.
    "replaced_words": MatchFeature("name", -0.4),
    # Two such words also distinguish two terms of one ontology, as "artery" and "vein" do.
    "contrasting_words": MatchFeature("name", -1.0),
    "opposite_words": MatchFeature("contrast", -10.0),
    "different_designators": MatchFeature("contrast", -10.0),
    "inverse_label": MatchFeature("contrast", -4.0),
    "inexact_synonym": MatchFeature("synonym scope", -7.0),
    "shared_reference": MatchFeature("cross-reference", 9.0),
    "label_hubness": MatchFeature("name", -0.7),
    "exact_match_elsewhere": MatchFeature("name", -1.0),
    "cross_lingual_similarity": MatchFeature("translation", 8.0),
    "definition_similarity": MatchFeature("comment", 4.0),
    # Where both terms have a definition, its similarity must make up for a difference between the labels.
    "defined_with_different_labels": MatchFeature("comment", -2.0),
    "deprecation_mismatch": MatchFeature("deprecation", -2.0),
    "retired_term": MatchFeature("deprecation", -20.0),
    "property_kind_mismatch": MatchFeature("range", -1.0),
    "datatype_mismatch": MatchFeature("range", -1.0),
    "matched_parents": MatchFeature("hierarchy", 1.0),
    "matched_children": MatchFeature("hierarchy", 1.5),
    "matched_ancestors": MatchFeature("hierarchy", 1.5),
    "ancestor_conflict_either_side": MatchFeature("hierarchy", -0.5),
    "ancestor_conflict_both_sides": MatchFeature("hierarchy", -1.0),
    # Both ontologies have both parents, and file the label under different ones: it is a homonym.
    "different_parents": MatchFeature("hierarchy", -7.0),
    # A label that an ontology repeats, such as "Accessories", means something else below each of its parents.
    "unshared_qualifier": MatchFeature("hierarchy", -1.5),
    "opposite_parents": MatchFeature("hierarchy", -5.0),
    "matched_outgoing_properties": MatchFeature("properties", 1.0),
    "matched_incoming_properties": MatchFeature("properties", 0.5),
    "matched_related_targets": MatchFeature("related terms", 1.5),
    "matched_related_sources": MatchFeature("related terms", 0.5),
    "matched_inverses": MatchFeature("related terms", 0.5),
    "covered_domain": MatchFeature("domain", 0.5),
    "uncovered_domain": MatchFeature("domain", -3.0),
    "conflicting_domain": MatchFeature("domain", -1.0),
    "covered_range": MatchFeature("range", 1.5),
    "uncovered_range": MatchFeature("range", -1.5),
    "conflicting_range": MatchFeature("range", -0.5),
    "structural_signature": MatchFeature("shape", 2.0),
    "shared_instances": MatchFeature("instances", 8.0),
    "instance_mismatch": MatchFeature("instances", -3.0),
    "shared_facts": MatchFeature("instances", 11.0),
    "reversed_facts": MatchFeature("instances", -10.0),
    "strict_containment": MatchFeature("containment", -14.0),
    "shared_values": MatchFeature("values", 4.0),
    "scaled_values": MatchFeature("scale", -20.0),
}


class EvidenceFeatures:
    """Computes FEATURES for pairs of one problem. The matcher updates `label_similarity` and `structure` each round."""

    def __init__(self, problem: MatchingProblem) -> None:
        self._problem = problem
        self.label_similarity = LabelSimilarity(problem.ontologies, problem.labels, problem.word_vectors)
        self._differences = LabelDifferences(problem, self.label_similarity)
        self._paths = LabelPaths(problem, self.label_similarity.opposite_words)
        self.structure = StructureFeatures(*problem.ontologies)
        self.cross_lingual: CrossLingualSimilarity | None = None
        if problem.label_vectors:
            self.cross_lingual = CrossLingualSimilarity(
                problem.ontologies, problem.labels.labels, problem.label_vectors
            )

    def compute_matrix(self, pairs: Pairs, comparison: LabelComparison) -> np.ndarray:
        """Return the features, of shape (pair_count, len(FEATURES)). `comparison` is that of the labels of `pairs`."""
        left, right = self._problem.ontologies
        columns = self.structure.compute_features(pairs)
        if self._problem.instance_features:
            columns |= self._problem.instance_features.compute_features(pairs)
        else:
            columns |= dict.fromkeys(INSTANCE_FEATURE_NAMES, np.zeros(pairs.size))
        columns |= self._compute_text_features(pairs, comparison, columns["uncovered_domain"] > MIN_DOMAIN_MISMATCH)
        columns |= self._differences.compute_features(pairs, comparison)
        columns |= self._compute_stated_features(pairs, comparison)
        columns |= self._condition_on_labels(pairs, comparison, columns)
        columns["intercept"] = np.ones(pairs.size)
        columns["property_kind_mismatch"] = find_property_kind_mismatches(
            left.kind[pairs.left], right.kind[pairs.right]
        )
        return np.stack([columns[name] for name in FEATURES], axis=1, dtype=np.float64)

    def _compute_stated_features(self, pairs: Pairs, comparison: LabelComparison) -> dict[str, np.ndarray]:
        """Return the features of the sources' annotations: synonym scopes, cross-references and deprecation."""
        left, right = self._problem.ontologies
        scope_matches = self._problem.labels.scoped_synonym_matches.values()
        scope_counts = np.sum(
            [sparse.get_entries(matches, pairs.left, pairs.right) for matches in scope_matches], axis=0
        )
        return {
            "inexact_synonym": (scope_counts > 0) & ~comparison.same_words_mask,
            "shared_reference": np.isin(pairs.keys, self._problem.cross_references.keys),
            "deprecation_mismatch": left.deprecated_mask[pairs.left] != right.deprecated_mask[pairs.right],
            "retired_term": left.retired_mask[pairs.left] | right.retired_mask[pairs.right],
        }

    def _condition_on_labels(
        self, pairs: Pairs, comparison: LabelComparison, columns: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Return the features that depend on both the labels and the structure or the instances in `columns`."""
        same_words_mask = comparison.same_words_mask
        unshared_qualifier = np.zeros(pairs.size)
        opposite_parents = np.zeros(pairs.size, bool)
        for side, oriented in enumerate((pairs, pairs.swap_sides())):
            repeated_mask = self._paths.repeated_masks[side][oriented.left]
            shared_parents = np.maximum(columns["matched_parents"], self._paths.compute_parent_coverage(side, oriented))
            unshared_qualifier = np.maximum(unshared_qualifier, repeated_mask * (1 - shared_parents))
            opposite_parents |= repeated_mask & self._paths.find_opposite_parents(side, oriented)
        shared_instances = columns["shared_instances"]
        if instances := self._problem.instance_features:
            # A superclass shares all linked instances too, if the other source holds only the subclass.
            size_differences = np.abs(instances.compare_linked_proportions(pairs))
            shared_instances = shared_instances * (
                1 - columns["restricting_modifier"] * (2 * size_differences).clip(max=1)
            )
        # The data outranks a contrast: the tables sales_2023 and sales_2024 hold one class.
        contrast_weights = 1 - np.maximum(shared_instances, columns["shared_facts"])
        return {
            "shared_instances": shared_instances,
            "opposite_words": columns["opposite_words"] * contrast_weights,
            "different_designators": columns["different_designators"] * contrast_weights,
            # Under one label, a smaller extension is more probably incomplete than narrower.
            "strict_containment": columns["strict_containment"] * ~same_words_mask,
            # Homonyms are short.
            "different_parents": columns["different_parents"] * same_words_mask / comparison.word_counts.clip(1) ** 3,
            # A property's label is no coincidence if the domains match, however few other labels are shared.
            "same_property_label": np.maximum(
                columns["same_property_label"], columns["same_property_label"] * (1 - columns["covered_domain"] / 2)
            ),
            "unshared_qualifier": unshared_qualifier,
            "opposite_parents": opposite_parents,
            # A subclass shares the ancestors too, so they are weaker evidence beside a narrower label.
            "narrower_label": columns["narrower_label"] * (1 - columns["matched_ancestors"] / 3),
        }

    def _compute_text_features(
        self, pairs: Pairs, comparison: LabelComparison, domain_mismatch_mask: np.ndarray
    ) -> dict[str, np.ndarray]:
        word_overlap = comparison.label_pairs.weight
        same_words_mask = comparison.same_words_mask
        property_mask = self._problem.ontologies[0].is_property[pairs.left]
        label_similarity = (7 * word_overlap + word_overlap**3) / 8

        left_definitions, right_definitions = self._problem.labels.definitions
        if self.cross_lingual:
            cross_lingual_gain = (self.cross_lingual.compute_similarity(pairs) - label_similarity).clip(0)
            label_overlap = np.zeros(pairs.size)
            defined_mask = np.zeros(pairs.size, bool)
        else:
            cross_lingual_gain = np.zeros(pairs.size)
            label_overlap = self._compute_label_overlap(pairs, word_overlap, property_mask)
            defined_mask = np.diff(left_definitions.indptr)[pairs.left] > 0
            defined_mask &= np.diff(right_definitions.indptr)[pairs.right] > 0

        inexact_class_mask = ~same_words_mask & ~property_mask & (cross_lingual_gain == 0)
        outranked_mask = _find_outranked_pairs(pairs, comparison, domain_mismatch_mask)
        return {
            "label_overlap": label_overlap,
            "label_similarity": label_similarity,
            "same_class_label": same_words_mask & ~property_mask,
            "same_property_label": label_overlap * same_words_mask * property_mask,
            "narrower_label": comparison.narrower_mask & ~property_mask,
            "narrower_label_siblings": np.log1p(comparison.sibling_counts) * ~property_mask,
            "label_hubness": _compute_hubness(pairs, word_overlap)
            * inexact_class_mask
            * (5 * word_overlap).clip(max=1),
            "exact_match_elsewhere": outranked_mask * np.where(property_mask, 3, 1),
            "cross_lingual_similarity": cross_lingual_gain - property_mask * (cross_lingual_gain > 0) / 8,
            "definition_similarity": sparse.compute_row_dot_products(
                left_definitions, right_definitions, pairs.left, pairs.right
            ),
            "defined_with_different_labels": word_overlap * (defined_mask & ~same_words_mask),
        }

    def _compute_label_overlap(self, pairs: Pairs, word_overlap: np.ndarray, property_mask: np.ndarray) -> np.ndarray:
        """Return the log ratio of the proportion of shared labels to the typical one, among classes or properties."""
        label_overlap = np.zeros(pairs.size)
        for is_property in (False, True):
            kind_mask = property_mask == is_property
            term_counts = [
                float((terms.native_mask & (terms.is_property == is_property)).sum())
                for terms in self._problem.ontologies
            ]
            shared_count = len(np.unique(pairs.left[kind_mask & (word_overlap > MIN_SHARED_LABEL_SIMILARITY)]))
            smoothed_proportion = (shared_count + 2) / (np.sqrt(np.prod(term_counts)) + 6)
            label_overlap[kind_mask] = np.log(smoothed_proportion / TYPICAL_LABEL_OVERLAP).clip(-2, 1)
        return label_overlap


def find_property_kind_mismatches(left_kinds: np.ndarray, right_kinds: np.ndarray) -> np.ndarray:
    """Return the mask of the pairs of an object property and a datatype property. The arguments hold `TermKind`s."""
    has_object_property = np.minimum(left_kinds, right_kinds) == TermKind.OBJECT_PROPERTY
    return has_object_property & (np.maximum(left_kinds, right_kinds) == TermKind.DATATYPE_PROPERTY)


def _compute_hubness(pairs: Pairs, word_overlap: np.ndarray) -> np.ndarray:
    """Return the log of the number of about equally similar candidates, summed over a pair's two terms."""
    softmax_weights = np.exp(8 * word_overlap)
    left_hubness, right_hubness = (
        np.log(np.bincount(term_ids, softmax_weights)[term_ids] / softmax_weights)
        for term_ids in (pairs.left, pairs.right)
    )
    return left_hubness + right_hubness


def _find_outranked_pairs(pairs: Pairs, comparison: LabelComparison, ignored_mask: np.ndarray) -> np.ndarray:
    """Return the mask of the pairs with a term that has a more exact label match outside `ignored_mask`."""
    exactness = comparison.same_words_mask * (1 + comparison.identical_mask)  # 1: the same words; 2: in the same order
    outranked_masks = [
        np.isin(term_ids, term_ids[(exactness == level) & ~ignored_mask]) & (exactness < level)
        for term_ids in (pairs.left, pairs.right)
        for level in (1, 2)
    ]
    return np.any(outranked_masks, axis=0)
