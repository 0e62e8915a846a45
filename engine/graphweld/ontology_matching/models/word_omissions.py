"""Learns the words that one ontology's labels add by convention, such as "tissue" in "muscle tissue"."""

from typing import NamedTuple

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models import word_contrasts
from graphweld.ontology_matching.models.label_similarity import LabelComparison
from graphweld.ontology_matching.models.problem import MatchingProblem

MIN_BASE_WORD_COUNT = 2  # a label of one word is often a true superclass, as Device is of MedicalDevice
UNEXPLAINED_COUNT = 2  # omissions of a word that are expected by chance
MAX_OPTIONALITY = 0.8
MIN_THEME_TERM_COUNT = 3  # a theme word occurs in this many terms of an ontology
MIN_THEME_PROPORTION = 0.04  # and in this proportion of them


class Omissions(NamedTuple):
    """The pairs of labels that differ in one word, which only one label has. Each mask has the shape (pair_count,)."""

    words: Matrix  # (pair_count, word_count): the words without a counterpart, of all pairs
    preempted_mask: np.ndarray  # either term has another counterpart with the same words
    unique_mask: np.ndarray  # neither term has another counterpart that is as near


def find_omissions(pairs: Pairs, comparison: LabelComparison) -> Omissions:
    extra_words = (comparison.unmatched_words[0] + comparison.unmatched_words[1]).tocsr()
    omission_mask = (np.diff(extra_words.indptr) == 1) & (comparison.word_counts >= MIN_BASE_WORD_COUNT)
    exact_mask = (np.diff(extra_words.indptr) == 0) & (comparison.word_counts > 0)
    has_exact_match = np.zeros(pairs.size, bool)
    for term_ids in (pairs.left, pairs.right):
        has_exact_match |= np.isin(term_ids, term_ids[exact_mask])
    unique_mask = omission_mask & ~has_exact_match
    competitor_counts = [np.bincount(term_ids, unique_mask)[term_ids] for term_ids in (pairs.left, pairs.right)]
    unique_mask &= np.maximum(*competitor_counts) == 1
    return Omissions(extra_words, omission_mask & has_exact_match, unique_mask)


def estimate_optionality(problem: MatchingProblem, pairs: Pairs, comparison: LabelComparison) -> np.ndarray:
    """Return, for each word, how often it is omitted without a change of meaning, from 0 to MAX_OPTIONALITY.

    A unique omission counts for the word, and a preempted one against it. Two languages have too few equal words to
    show omissions, so their theme words are optional instead.
    """
    omissions = find_omissions(pairs, comparison)
    surplus_counts = (_count_omissions(problem, omissions.words[omissions.unique_mask]) - UNEXPLAINED_COUNT).clip(0)
    opposing_counts = _count_omissions(problem, omissions.words[omissions.preempted_mask])
    optionality = surplus_counts / (surplus_counts + 0.25 * opposing_counts + 1)
    if problem.labels.is_cross_lingual:
        optionality[find_theme_words(problem)] = 1
    return optionality.clip(max=MAX_OPTIONALITY)


def score_recurrent_omissions(problem: MatchingProblem, omissions: Omissions) -> np.ndarray:
    """Return, for each pair with a unique omission, how far other such pairs omit the same word, from 0 to 1."""
    surplus_counts = (_count_omissions(problem, omissions.words[omissions.unique_mask]) - UNEXPLAINED_COUNT).clip(0)
    return omissions.unique_mask * (omissions.words @ (surplus_counts / (surplus_counts + 1)))


def find_theme_words(problem: MatchingProblem) -> np.ndarray:
    """Mark the words, such as "conference", that occur in many terms of one ontology and name a term of either."""
    is_frequent = np.zeros(len(problem.labels.vocabulary), bool)
    is_label = is_frequent.copy()
    for terms, labels in zip(problem.ontologies, problem.labels.labels, strict=True):
        term_counts = sparse.count_per_column(labels.build_term_incidence(len(terms)) @ labels.words)
        is_frequent |= term_counts >= max(MIN_THEME_TERM_COUNT, MIN_THEME_PROPORTION * len(terms))
        is_label[labels.head_word[np.diff(labels.words.indptr) == 1]] = True
    return is_frequent & is_label


def _count_omissions(problem: MatchingProblem, omitted_words: Matrix) -> np.ndarray:
    """Return, for each word, the number of rows of `omitted_words` that have it. All designators count as one word."""
    word_count = len(problem.labels.vocabulary)
    group_ids = np.where(word_contrasts.find_designators(problem.labels.vocabulary), word_count, np.arange(word_count))
    return np.bincount(group_ids, sparse.count_per_column(omitted_words), word_count + 1)[group_ids]
