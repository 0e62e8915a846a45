"""Batch answers to identity queries, which implement `Predictor.answer_queries` for `align` and `match`."""

from collections.abc import Callable

import numpy as np
import polars as pl

from graphweld.linkage.constraints import LinkableSource, LinkConstraints, encode_iri_pairs
from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.statements import Triple, round_confidence
from graphweld.tasks.predictor import UNKNOWN_TERM, QueryAnswer


def answer_pair_queries(
    sources: tuple[LinkableSource, LinkableSource],
    constraints: LinkConstraints,
    score_candidates: Callable[[np.ndarray], ScoredPairs],
    score_all_entities: Callable[[], ScoredPairs],
    queries: list[Triple],
) -> dict[Triple, QueryAnswer]:
    """Score each query with two IRIs, and find the best counterpart for each whose object is UNKNOWN_TERM.

    Predicates are ignored, and a query that cannot be answered is omitted. `score_candidates` takes pair keys, and
    returns a superset of the admissible ones among them. `score_all_entities` returns candidates for every entity.
    Each is called at most once.
    """
    left, right = sources
    pair_queries = [query for query in queries if query[2] != UNKNOWN_TERM]
    counterpart_queries = [query for query in queries if query[2] == UNKNOWN_TERM]
    answers = _score_pair_queries(left, right, score_candidates, pair_queries)
    if counterpart_queries:
        candidates = score_all_entities().pairs
        candidates = candidates.take(constraints.same_iri_index[candidates.left] != candidates.right)
        # An IRI that is in both sources is answered as a left entity.
        answer_by_subject = _find_best_counterparts(candidates.swap_sides(), right.iris, left.iris)
        answer_by_subject |= _find_best_counterparts(candidates, left.iris, right.iris)
        for query in counterpart_queries:
            subject_iri, _, _ = query
            if subject_iri in answer_by_subject:
                answers[query] = answer_by_subject[subject_iri]
    return answers


def _score_pair_queries(
    left: LinkableSource,
    right: LinkableSource,
    score_candidates: Callable[[np.ndarray], ScoredPairs],
    queries: list[Triple],
) -> dict[Triple, QueryAnswer]:
    """A pair that `score_candidates` does not return, such as a cannot-link pair, has the probability 0."""
    iri_pairs = [(subject_iri, object_iri) for subject_iri, _, object_iri in queries]
    pairs, known_mask = encode_iri_pairs(left, right, iri_pairs)
    if not pairs.size:
        return {}
    scored_pairs = score_candidates(pairs.keys).pairs
    scored_mask, scored_indices = sparse.find_sorted_keys(scored_pairs.keys, pairs.keys)
    probabilities = np.zeros(pairs.size)
    probabilities[scored_mask] = scored_pairs.weight[scored_indices]
    known_queries = [query for query, is_known in zip(queries, known_mask, strict=True) if is_known]
    return {
        query: QueryAnswer(iri=query[2], probability=round_confidence(probability))
        for query, probability in zip(known_queries, probabilities.tolist(), strict=True)
    }


def _find_best_counterparts(candidates: Pairs, left_iris: pl.Series, right_iris: pl.Series) -> dict[str, QueryAnswer]:
    """Map the IRI of each left entity in `candidates` to its most probable right entity."""
    best_pairs = candidates.take(sparse.argmax_per_group(candidates.left, candidates.weight))
    answers = map(QueryAnswer, right_iris.gather(best_pairs.right), best_pairs.weight.tolist())
    return dict(zip(left_iris.gather(best_pairs.left), answers, strict=True))
