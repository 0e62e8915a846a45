"""An ontology as arrays: the input of the models of `match` and `type`.

A term is a class, a concept or a property. Its id is its row in these arrays.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix


class TermKind(IntEnum):
    """The kind of a term. The kinds of property come last, which `TermArrays.is_property` relies on."""

    CLASS = 0
    CONCEPT = 1
    OBJECT_PROPERTY = 2
    DATATYPE_PROPERTY = 3
    PROPERTY = 4  # has both IRIs and literals as values, or values of an unknown kind


class TextRank(IntEnum):
    """The role of a term's text, as queries/schema-texts.rq numbers it. Those below DEFINITION name the term itself."""

    LABEL = 0
    EXACT_SYNONYM = 1
    UNSCOPED_SYNONYM = 2
    DEFINITION = 3
    RELATED_SYNONYM = 4
    BROAD_SYNONYM = 5
    NARROW_SYNONYM = 6


@dataclass
class TermArrays:
    """The axioms of one ontology.

    Each array has the shape (term_count,), and each matrix (term_count, term_count) unless its comment gives another.
    """

    kind: np.ndarray  # TermKind codes
    native_mask: np.ndarray  # False for a term that is only reused from another vocabulary
    deprecated_mask: np.ndarray
    used_mask: np.ndarray  # whether the source has an instance or a fact of the term
    open_domain_mask: np.ndarray  # whether a property also applies to classes that its domain and range do not list
    datatype_bits: np.ndarray  # a bit mask, with one bit for each family of datatypes in a property's range
    axiom_hashes: np.ndarray  # a hash of the term's axioms that mention no other term
    parents: Matrix  # from a term to its superterms; equivalent terms are parents of each other
    # From a property to its stated domain, and to the classes with a restriction on it. If there are neither, to the
    # classes whose instances use it.
    domain: Matrix
    range: Matrix  # from a property to its stated range, or else to the classes of its restrictions or of its values
    # (2 * term_count, term_count), by directed relation: row 2p is the stated domain of property p, 2p + 1 its range.
    domains_and_ranges: Matrix
    inverse: Matrix  # between inverse properties
    related: Matrix  # from a class to the classes in its restrictions, and between related concepts
    disjoint: Matrix  # (group_count, term_count): the members of a group are pairwise disjoint

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def is_property(self) -> np.ndarray:
        """A Boolean mask of shape (term_count,)."""
        return self.kind >= TermKind.OBJECT_PROPERTY

    @property
    def retired_mask(self) -> np.ndarray:
        """Marks the deprecated terms that the source's data does not use."""
        return self.deprecated_mask & ~self.used_mask

    @cached_property
    def ancestors(self) -> Matrix:
        """The reflexive transitive closure of `parents`."""
        return sparse.compute_reachability(self.parents)

    @cached_property
    def strict_ancestors(self) -> Matrix:
        """`ancestors` without its diagonal. Equivalent terms remain ancestors of each other."""
        off_diagonal_mask = self.ancestors.indices != sparse.get_row_indices(self.ancestors)
        return sparse.filter_entries(self.ancestors, off_diagonal_mask)


@dataclass
class LabelPhrases:
    """The coordinated phrases of each label, one per row: "Sofas & Garden Chairs" has two, and most labels have one."""

    label_ids: np.ndarray  # ascending
    words: Matrix  # (phrase_count, word_count) incidence matrix
    head_word: np.ndarray


@dataclass
class TermLabels:
    """The labels of one ontology, one per row, sorted by term and with each term's preferred label first.

    Word ids index `OntologyLabels.vocabulary`, which both ontologies share.
    """

    term_ids: np.ndarray  # the id of the labelled term
    weight: np.ndarray  # 1 for a main label, less for a synonym
    words: Matrix  # (label_count, word_count) incidence matrix
    head_word: np.ndarray  # the id of the word that the other words modify
    canonical_form_id: np.ndarray  # equal for labels with the same words in the same order
    text: list[str]  # as written, with spaces between the words
    acronym_mask: np.ndarray  # whether the label is a synonym that only abbreviates the term
    phrases: LabelPhrases

    def build_term_incidence(self, term_count: int) -> Matrix:
        """Build the incidence matrix of shape (term_count, label_count)."""
        label_count = len(self.term_ids)
        return sparse.build_incidence_matrix(self.term_ids, np.arange(label_count), (term_count, label_count))


@dataclass
class OntologyLabels:
    """The labels and definitions of two ontologies. Each tuple holds the left and then the right ontology's."""

    labels: tuple[TermLabels, TermLabels]
    vocabulary: list[str]  # the words of all labels, in lower-case ASCII
    original_words: list[str]  # the same words in their original script
    trigrams: Matrix  # (word_count, trigram_count): the character trigrams of each word
    definitions: tuple[Matrix, Matrix]  # (term_count, definition_word_count): the words of each term's comments
    # (left_term_count, right_term_count) by the scope of a synonym that is a label of the other term. With
    # BROAD_SYNONYM the right term is the broader one, whichever term has the synonym, and with NARROW_SYNONYM the left.
    scoped_synonym_matches: dict[TextRank, Matrix]
    is_cross_lingual: bool  # whether most labels of the two ontologies are in different languages
