"""Evaluation of statements against a gold standard."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from graphweld.errors import InputError
from graphweld.rdf.vocabulary import DIFFERENT_FROM, SAME_AS
from graphweld.results.relations import (
    NO_TERM_FOUND,
    RELATION_BY_PREDICATE,
    canonicalize_triple,
    compute_mapping_key,
    is_symmetric_mapping,
)
from graphweld.statements import Statement, Status, Triple

_CALIBRATION_BIN_COUNT = 10


class Scores(NamedTuple):
    """Evaluation metrics. Hits@k and MRR rank all listed statements; the others consider only the asserted ones."""

    precision: float
    recall: float
    f1: float
    calibration_error: float  # the expected calibration error, over ten confidence bins of equal width
    hits_at_1: float
    hits_at_3: float
    hits_at_10: float
    mrr: float
    right: int  # true positives
    wrong: int  # false positives
    missed: int  # false negatives
    unjudged: int  # asserted statements about entities that a partial gold standard does not cover

    @property
    def min_precision(self) -> float:
        """The precision if every unjudged statement is wrong, as it is if the gold standard is complete."""
        return self.right / max(self.right + self.wrong + self.unjudged, 1)


class CalibrationBin(NamedTuple):
    """The statements in one of ten confidence bins of equal width."""

    statement_count: int
    mean_confidence: float
    precision: float


class _GoldStandard:
    """The asserted triples of a gold standard, with canonical predicates, and each mapping in one direction only."""

    def __init__(self, statements: Sequence[Statement], negations: Sequence[Statement]) -> None:
        triples = {canonicalize_triple(item.triple) for item in statements if item.status == Status.ASSERTED}
        negated_triples = {canonicalize_triple(negation.triple) for negation in negations}
        negated_triples |= {
            (first, SAME_AS, second) for first, predicate, second in triples if predicate == DIFFERENT_FROM
        }
        self.triples = {
            (subject, predicate, object_)
            for subject, predicate, object_ in triples
            if predicate != DIFFERENT_FROM
            and not (is_symmetric_mapping(predicate) and object_ < subject and (object_, predicate, subject) in triples)
        }
        mappings = [triple for triple in self.triples if triple[1] in RELATION_BY_PREDICATE]
        self._negated_keys = set(map(compute_mapping_key, negated_triples))
        self._mapping_predicates = {predicate for _, predicate, _ in mappings}
        self._mapped_pairs = {frozenset((subject, object_)) for subject, _, object_ in mappings}
        self._subjects = {subject for subject, _, _ in self.triples}
        self._entities = self._subjects | {object_ for _, _, object_ in mappings}

    def orient_triple(self, triple: Triple) -> Triple:
        """Give a symmetric mapping the direction of the gold standard, so that both directions compare equal."""
        subject, predicate, object_ = triple
        if not is_symmetric_mapping(predicate) or triple in self.triples:
            return triple
        inverse = (object_, predicate, subject)
        # A gold subject comes first. If both ends are gold subjects, or neither is, the smaller IRI does.
        if inverse in self.triples or (object_ in self._subjects, subject) > (subject in self._subjects, object_):
            return inverse
        return triple

    def covers_triple(self, triple: Triple) -> bool:
        """Return whether the gold standard negates a triple, or mentions its subject or either end of a mapping.

        A gold standard without any mapping of some relation covers that relation only for the pairs that it lists.
        """
        subject, predicate, object_ = triple
        if self._negated_keys:
            denials = (triple, (subject, predicate, NO_TERM_FOUND), (NO_TERM_FOUND, predicate, object_))
            if not self._negated_keys.isdisjoint(map(compute_mapping_key, denials)):
                return True
        if predicate not in RELATION_BY_PREDICATE:
            return subject in self._entities
        if predicate in self._mapping_predicates:
            return subject in self._entities or object_ in self._entities
        return frozenset((subject, object_)) in self._mapped_pairs


def compute_scores(
    statements: Sequence[Statement],
    gold_statements: Sequence[Statement],
    is_gold_complete: bool,
    gold_negations: Sequence[Statement] = (),
) -> Scores:
    """Evaluate `statements`. Unless `is_gold_complete`, those that the gold standard does not cover are ignored.

    Predicates of one relation compare equal, because gold standards seldom distinguish between them. Raises InputError
    if the gold standard has no asserted statement.
    """
    gold = _GoldStandard(gold_statements, gold_negations)
    gold_count = len(gold.triples)
    if not gold_count:
        raise InputError("The gold standard holds no statements.")

    statement_by_triple: dict[Triple, Statement] = {}
    for statement in statements:
        triple = gold.orient_triple(canonicalize_triple(statement.triple))
        if triple[1] == DIFFERENT_FROM:
            continue
        if triple not in statement_by_triple or statement_by_triple[triple].status != Status.ASSERTED:
            statement_by_triple[triple] = statement
    asserted_triples = [
        triple for triple, statement in statement_by_triple.items() if statement.status == Status.ASSERTED
    ]
    evaluated_confidences = {
        triple: statement_by_triple[triple].confidence
        for triple in asserted_triples
        if is_gold_complete or gold.covers_triple(triple)
    }
    evaluated_count = len(evaluated_confidences)
    true_positive_count = len(gold.triples & evaluated_confidences.keys())
    ranks = _compute_filtered_ranks(statement_by_triple, gold.triples)

    def compute_hits(k: int) -> float:
        return sum(rank <= k for rank in ranks) / gold_count

    return Scores(
        precision=true_positive_count / max(evaluated_count, 1),
        recall=true_positive_count / gold_count,
        f1=2 * true_positive_count / (evaluated_count + gold_count),
        calibration_error=compute_calibration_error(
            (confidence, triple in gold.triples) for triple, confidence in evaluated_confidences.items()
        ),
        hits_at_1=compute_hits(1),
        hits_at_3=compute_hits(3),
        hits_at_10=compute_hits(10),
        mrr=sum(1 / rank for rank in ranks) / gold_count,
        right=true_positive_count,
        wrong=evaluated_count - true_positive_count,
        missed=gold_count - true_positive_count,
        unjudged=len(asserted_triples) - evaluated_count,
    )


def compute_calibration_bins(labelled_confidences: Iterable[tuple[float, bool]]) -> dict[float, CalibrationBin]:
    """Bin pairs of a confidence and whether its statement is true. Returns the non-empty bins by their lower edge.

    >>> compute_calibration_bins([(0.9, True), (1.0, False)])
    {0.9: CalibrationBin(statement_count=2, mean_confidence=0.95, precision=0.5)}
    """
    pairs_by_edge = defaultdict(list)
    for confidence, is_true in labelled_confidences:
        bin_index = min(int(confidence * _CALIBRATION_BIN_COUNT), _CALIBRATION_BIN_COUNT - 1)
        pairs_by_edge[bin_index / _CALIBRATION_BIN_COUNT].append((confidence, is_true))
    return {
        edge: CalibrationBin(len(pairs), *map(fmean, zip(*pairs, strict=True)))
        for edge, pairs in sorted(pairs_by_edge.items())
    }


def compute_calibration_error(labelled_confidences: Iterable[tuple[float, bool]]) -> float:
    """Return the expected calibration error of the pairs that `compute_calibration_bins` takes, or 0 without any."""
    bins = compute_calibration_bins(labelled_confidences).values()
    total_gap = sum(count * abs(mean_confidence - precision) for count, mean_confidence, precision in bins)
    return total_gap / max(sum(entry.statement_count for entry in bins), 1)


def _compute_filtered_ranks(statement_by_triple: Mapping[Triple, Statement], gold_triples: set[Triple]) -> list[int]:
    """Rank each listed gold triple among the triples of its subject, not counting the other gold triples.

    A mapping competes only with the mappings of its own relation.
    """
    ranks = []
    false_count_by_query = Counter[tuple[str, str | None]]()
    for triple in sorted(statement_by_triple, key=lambda triple: -statement_by_triple[triple].confidence):
        subject, predicate, _ = triple
        query = subject, predicate if predicate in RELATION_BY_PREDICATE else None
        if triple in gold_triples:
            ranks.append(false_count_by_query[query] + 1)
        else:
            false_count_by_query[query] += 1
    return ranks
