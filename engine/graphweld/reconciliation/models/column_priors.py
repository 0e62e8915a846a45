"""What the cells of one column tell about each other: how they are spelled, and which entities they refer to.

All `pairs` here are those of a distinct cell and a term, weighted by their probability. Each estimate leaves out the
pair's own cell, so that no link is evidence for itself.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.reconciliation.models.name_index import NameAgreement
from graphweld.reconciliation.models.record_lookup import ReferenceRecords

AGREEMENT_PSEUDO_COUNT = 2  # cells of each kind of agreement, and cells without a match
MAX_AGREEMENT_LOG_ODDS = 1.5
ANY_CLASS_PSEUDO_COUNT = 1.5  # cells that may refer to an entity of any class
MIN_CLASS_LOG_ODDS = -6
CLASS_EM_STEP_COUNT = 4
MIN_VARIANT_RATE = 0.03
MAX_AVAILABILITY = 8  # the factor on the odds of the last entities without a cell
# By NameAgreement, the exponent of the variant rate: a second spelling is more plausible, the closer it is.
VARIANT_RATE_EXPONENTS = np.array([0, 0.5, 1])


class ClassIndex(NamedTuple):
    incidence: Matrix  # terms × classes
    fractions: np.ndarray  # of the entities that have each class
    entity_count: int


def index_classes(reference: ReferenceRecords) -> ClassIndex:
    """Count the entities with a name. One without a class has its properties in place of classes."""
    names, values, types = reference
    terms, properties = values.select("term", "property").to_numpy().T
    untyped_mask = np.diff(types.indptr)[terms] == 0
    incidence = types + sparse.build_incidence_matrix(terms[untyped_mask], properties[untyped_mask], types.shape)
    entity_ids = names["term"].unique().to_numpy()
    entity_count = max(len(entity_ids), 1)
    return ClassIndex(incidence, sparse.count_per_column(incidence[entity_ids]).clip(1) / entity_count, entity_count)


def compute_agreement_log_odds(pairs: Pairs, agreements: np.ndarray, cell_count: int) -> np.ndarray:
    """Compare how many cells have a match with each pair's kind of name agreement, and how many have no match."""
    shape = cell_count, len(NameAgreement)
    cell_counts = np.bincount(pairs.left * shape[1] + agreements, pairs.weight, np.prod(shape)).reshape(shape)
    unmatched_counts = (1 - cell_counts.sum(axis=1)).clip(0)
    match_counts = (cell_counts.sum(axis=0) - cell_counts)[pairs.left, agreements]
    no_match_counts = (unmatched_counts.sum() - unmatched_counts)[pairs.left]
    log_odds = np.log((match_counts + AGREEMENT_PSEUDO_COUNT) / (no_match_counts + AGREEMENT_PSEUDO_COUNT))
    return log_odds.clip(max=MAX_AGREEMENT_LOG_ODDS)


def compute_class_log_odds(pairs: Pairs, classes: ClassIndex) -> np.ndarray:
    """Return how much less the classes of each pair's entity fit the column than those of a typical link do.

    The column is a mixture: a cell draws a class, or "any class", and then one of its entities.
    """
    pair_indices, entries = sparse.find_row_entries(classes.incidence, pairs.right)
    class_ids = classes.incidence.indices[entries]
    cell_class_ids = np.unique(Pairs.from_arrays(pairs.left[pair_indices], class_ids).keys, return_inverse=True)[1]
    densities = np.ones(len(class_ids))
    any_class_densities = np.ones(pairs.size)
    for _ in range(CLASS_EM_STEP_COUNT):
        scales = pairs.weight / (np.bincount(pair_indices, densities, pairs.size) + any_class_densities)
        counts = densities * scales[pair_indices]
        other_counts = np.bincount(class_ids, counts)[class_ids] - np.bincount(cell_class_ids, counts)[cell_class_ids]
        densities = other_counts.clip(0) / classes.fractions[class_ids]
        any_counts = any_class_densities * scales
        any_class_densities = any_counts.sum() - np.bincount(pairs.left, any_counts)[pairs.left]
        any_class_densities += ANY_CLASS_PSEUDO_COUNT
    log_densities = np.log(np.bincount(pair_indices, densities, pairs.size) + any_class_densities)
    typical_log_density = pairs.weight @ log_densities / max(pairs.weight.sum(), 1e-9)
    return (log_densities - typical_log_density).clip(MIN_CLASS_LOG_ODDS, 0)


def compute_variant_log_odds(
    pairs: Pairs, previous_log_odds: np.ndarray, agreements: np.ndarray, entity_count: int
) -> np.ndarray:
    """Lower the log-odds of an entity that a different cell refers to, as far as the column avoids second spellings.

    The entities without a cell gain what the others lose. This is one sweep of belief propagation, and
    `previous_log_odds` is the result of the last.
    """
    variant_rate, linked_fraction = _estimate_variant_rate(pairs, entity_count)
    odds = np.exp(logit(pairs.weight.clip(1e-9, 1 - 1e-6)) - previous_log_odds)
    competing_odds = (np.bincount(pairs.right, odds)[pairs.right] - odds).clip(0)
    rates = variant_rate ** VARIANT_RATE_EXPONENTS[agreements]
    availability = min(1 / (1 - (1 - variant_rate) * linked_fraction), MAX_AVAILABILITY)
    return np.log((availability + rates * competing_odds) / (1 + competing_odds))


def _estimate_variant_rate(pairs: Pairs, entity_count: int) -> tuple[float, float]:
    """Compare the second spellings with their number if each cell chose its entity independently.

    Also returns the fraction of the entities that are linked.
    """
    link_counts = np.bincount(pairs.right, pairs.weight)
    variant_count = (link_counts - 1).clip(0).sum()
    link_count = link_counts.sum()
    expected_count = link_count + entity_count * np.expm1(-link_count / entity_count)
    variant_rate = np.clip((variant_count + 1) / (expected_count + 1), MIN_VARIANT_RATE, 1)
    return variant_rate, min((link_count - variant_count) / entity_count, 1)
