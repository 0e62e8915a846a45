"""Answers open queries, which have one unknown term, and scores complete triples."""

import numpy as np
import polars as pl

from graphweld.completion import explanation
from graphweld.completion.features import TRIPLE_COLUMNS, build_fact_frame
from graphweld.completion.models.candidates import CandidateTriples
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.completion.prediction import PredictionContext, apply_objection
from graphweld.errors import InputError
from graphweld.ml import sparse
from graphweld.statements import Statement, Status, Triple, round_confidence
from graphweld.tasks.predictor import UNKNOWN_TERM

MAX_SPARE_ANSWERS = 20  # are ranked beyond top_k, to replace those that are rejected or are blank nodes
MIN_EXPLAINED_PROBABILITY = 0.01  # a less probable answer is listed without evidence
FREQUENCY_PSEUDOCOUNT = 2  # added to a relation's size, so that a tiny relation gives no certain answer


def answer_query_table(
    context: PredictionContext, queries: pl.DataFrame, top_k: int
) -> tuple[list[Statement], list[int]]:
    """Return the answers in the order of `queries`, and the 1-based number of the query of each.

    A query with an unknown relation has no answer.
    """
    queries = context.vocabulary.filter_known_relations(queries.with_row_index("query_number", 1))
    is_open = (pl.col("subject") == UNKNOWN_TERM) | (pl.col("object") == UNKNOWN_TERM)
    open_queries = queries.filter(is_open)
    complete_queries = queries.filter(~is_open)
    answers, query_indices = _answer_open_queries(context, open_queries, top_k)
    answers += _score_fact_frame(context, complete_queries, with_evidence=True)
    query_numbers = np.concatenate(
        [open_queries["query_number"].to_numpy()[query_indices], complete_queries["query_number"].to_numpy()]
    )
    order = np.argsort(query_numbers, kind="stable")
    return [answers[index] for index in order.tolist()], query_numbers[order].tolist()


def score_triples(context: PredictionContext, triples: list[Triple]) -> list[Statement]:
    """Score those of `triples` that have a known relation, without the model's evidence."""
    facts = context.vocabulary.filter_known_relations(build_fact_frame(triples))
    return _score_fact_frame(context, facts, with_evidence=False)


def score_entity_pair(context: PredictionContext, first_iri: str, second_iri: str) -> Statement:
    """Return the most probable fact between two entities, in either direction.

    Only relations that one of the two already has in that position are tried, if there are any.
    """
    facts = build_fact_frame(
        (subject, relation, object_)
        for subject, object_ in ((first_iri, second_iri), (second_iri, first_iri))
        for relation in context.vocabulary.relations
    )
    triples = context.vocabulary.encode_triples(facts)
    if not triples.size or triples.head[0] < 0 or triples.tail[0] < 0:
        raise InputError(f"{first_iri} and {second_iri} are not both in facts of the completed source.")
    plausible_mask = context.graph.count_tails(triples) + context.graph.count_tails(triples.invert()) > 0
    if plausible_mask.any():
        facts = facts.filter(plausible_mask)
    return max(_score_fact_frame(context, facts, with_evidence=True), key=lambda statement: statement.confidence)


def _answer_open_queries(
    context: PredictionContext, query_frame: pl.DataFrame, top_k: int
) -> tuple[list[Statement], np.ndarray]:
    """Return the `top_k` best answers to each query, and the row in `query_frame` of each answer."""
    vocabulary = context.vocabulary
    inverse_mask = (query_frame["subject"] == UNKNOWN_TERM).to_numpy()
    encoded = vocabulary.encode_triples(query_frame)
    queries = Triples.from_arrays(np.where(inverse_mask, encoded.tail, encoded.head), encoded.relation + inverse_mask)

    candidate_count = top_k
    if context.rejected.triples.size or not vocabulary.has_iri_mask.all():
        candidate_count += min(top_k, MAX_SPARE_ANSWERS)
    candidates = _generate_answers(context, queries, min(candidate_count, context.graph.entity_count))
    ranked_count = candidates.size
    candidates = _add_derived_answers(context, queries, candidates)
    triples = candidates.triples._replace(confidence=candidates.answer_probabilities.astype(np.float32))
    probabilities, rule_indices = context.apply_rules(triples)
    reportable_mask = vocabulary.has_iri_mask[triples.tail] & ~context.rejected.contains(triples)
    selected = _select_top_answers(candidates.query_indices, probabilities, reportable_mask, top_k)

    explained = selected[(probabilities[selected] >= MIN_EXPLAINED_PROBABILITY) & (triples.head[selected] >= 0)]
    explained = explained[np.argsort(-probabilities[explained], kind="stable")]
    answer_evidence = context.formatter.explain_answers(
        candidates.take(explained), rule_indices[explained], ranked_mask=explained < ranked_count
    )
    evidence_by_index = dict(zip(explained.tolist(), answer_evidence, strict=True))

    # A conflict changes an answer's status, but not its rank, since the query says that some answer is missing.
    asserted_mask = np.zeros(triples.size, bool)
    asserted_mask[selected] = (probabilities[selected] > context.options.threshold) & (triples.head[selected] >= 0)
    objections = context.find_objections(triples._replace(confidence=probabilities), asserted_mask)

    entity_iris = vocabulary.entities.to_list()
    query_rows = query_frame.select(TRIPLE_COLUMNS).rows()
    query_indices = candidates.query_indices[selected]
    columns = selected, query_indices, triples.head[selected], triples.tail[selected], probabilities[selected]
    statements = []
    for index, query_index, head_id, answer_id, probability in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        triple = _fill_unknown_term(query_rows[query_index], entity_iris[answer_id])
        evidence: str
        if head_id < 0:
            evidence = explanation.ANSWER_FREQUENCY_EVIDENCE
            status = Status.CANDIDATE
        else:
            evidence = evidence_by_index.get(index, explanation.NO_EVIDENCE)
            status = context.options.get_status(probability)
        statement = Statement(*triple, round_confidence(probability), evidence, status)
        statements.append(apply_objection(statement, objections.get(index)))
    return statements, query_indices


def _fill_unknown_term(query: Triple, answer_iri: str) -> Triple:
    subject, predicate, object_ = query
    return (answer_iri, predicate, object_) if subject == UNKNOWN_TERM else (subject, predicate, answer_iri)


def _generate_answers(context: PredictionContext, queries: Triples, top_k: int) -> CandidateTriples:
    """Return the model's answers, followed by the most frequent answers for each query whose head is unknown."""
    known_rows = np.flatnonzero(queries.head >= 0)
    unknown_rows = np.flatnonzero(queries.head < 0)
    candidates = CandidateTriples.from_triples(Triples.from_arrays())
    if context.model and len(known_rows):
        candidates = context.model.generate_candidates(queries.take(known_rows), top_k)
        candidates = candidates._replace(query_indices=known_rows[candidates.query_indices])
    if len(unknown_rows):
        counts = context.graph.answer_frequencies[queries.relation[unknown_rows]]
        proportions = sparse.scale_rows(counts, 1 / (sparse.sum_rows(counts) + FREQUENCY_PSEUDOCOUNT))
        best = sparse.top_k_per_row(proportions, top_k)
        query_indices = unknown_rows[sparse.get_row_indices(best)]
        candidates = candidates.concatenate(_build_candidates(queries, query_indices, best.indices, best.data))
    return candidates


def _add_derived_answers(
    context: PredictionContext, queries: Triples, candidates: CandidateTriples
) -> CandidateTriples:
    """Append, with the probability 0, the further answers that the stated rules derive."""
    query_indices, answer_ids = context.graph.build_index_for(context.derived_triples).find_tails(queries)
    if not len(query_indices):
        return candidates
    entity_count = context.graph.entity_count
    candidate_keys = candidates.query_indices * entity_count + candidates.triples.tail
    new_mask = ~np.isin(query_indices * entity_count + answer_ids, candidate_keys)
    return candidates.concatenate(_build_candidates(queries, query_indices[new_mask], answer_ids[new_mask], 0))


def _build_candidates(
    queries: Triples, query_indices: np.ndarray, answer_ids: np.ndarray, probabilities: np.ndarray | float
) -> CandidateTriples:
    triples = Triples.from_arrays(
        queries.head[query_indices], queries.relation[query_indices], answer_ids, probabilities
    )
    return CandidateTriples.from_triples(triples)._replace(query_indices=query_indices)


def _select_top_answers(
    query_indices: np.ndarray, probabilities: np.ndarray, reportable_mask: np.ndarray, top_k: int
) -> np.ndarray:
    """Return the indices of the `top_k` best reportable answers to each query, by query and descending probability."""
    order = np.lexsort((-probabilities, query_indices))
    order = order[reportable_mask[order]]
    ranks = np.arange(len(order)) - np.searchsorted(query_indices[order], query_indices[order])
    return order[ranks < top_k]


def _score_fact_frame(context: PredictionContext, facts: pl.DataFrame, with_evidence: bool) -> list[Statement]:
    """Return a statement for each row of `facts`, whose relations must be known.

    None is asserted, because its probability assumes prior odds of 1: that the user had a reason to ask.
    """
    triples = context.vocabulary.encode_triples(facts)
    stated_mask = context.graph.contains(triples)
    rejected_mask = context.rejected.contains(triples)
    new_mask = (triples.head >= 0) & (triples.tail >= 0) & ~stated_mask & ~rejected_mask
    new_triples = triples.take(new_mask)

    probabilities = _estimate_from_frequency(context.graph, triples)
    if context.model and new_triples.size:
        probabilities[new_mask] = context.model.score(CandidateTriples.from_triples(new_triples))
    adjusted = context.apply_rules(new_triples._replace(confidence=probabilities[new_mask]))
    probabilities[new_mask] = adjusted.probabilities
    probabilities[stated_mask] = context.graph.get_confidences(triples.take(stated_mask))

    if with_evidence:
        path_lists = context.formatter.find_paths(new_triples)
        new_evidence = context.formatter.explain_triples(new_triples, adjusted.rule_indices, path_lists)
    else:
        new_evidence = [explanation.NO_EVIDENCE] * new_triples.size
    evidence_by_index = dict(zip(np.flatnonzero(new_mask).tolist(), new_evidence, strict=True))
    evidence_by_index |= dict.fromkeys(np.flatnonzero(stated_mask).tolist(), explanation.STATED_EVIDENCE)
    evidence_by_index |= dict.fromkeys(np.flatnonzero(rejected_mask).tolist(), explanation.REJECTED_EVIDENCE)
    statements = []
    for index, (subject, predicate, object_) in enumerate(facts.select(TRIPLE_COLUMNS).rows()):
        evidence = evidence_by_index.get(index, explanation.UNKNOWN_ENTITY_EVIDENCE)
        confidence = round_confidence(probabilities[index])
        statements.append(Statement(subject, predicate, object_, confidence, evidence, Status.CANDIDATE))
    return statements


def _estimate_from_frequency(graph: TripleIndex, triples: Triples) -> np.ndarray:
    """For a triple with one unknown entity, return the other one's relative frequency in its position; otherwise 0."""
    probabilities = np.zeros(triples.size)
    for oriented in (triples, triples.invert()):
        unknown_tail_mask = (oriented.head >= 0) & (oriented.tail < 0)
        queries = oriented.take(unknown_tail_mask)
        relation_sizes = graph.relation_sizes[queries.relation]
        probabilities[unknown_tail_mask] = graph.count_tails(queries) / (relation_sizes + FREQUENCY_PSEUDOCOUNT)
    return probabilities
