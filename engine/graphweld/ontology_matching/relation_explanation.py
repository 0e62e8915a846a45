"""Turns scored subsumptions and inversions into statements with a predicate and evidence."""

import numpy as np
from scipy.special import logit

from graphweld.evidence import Evidence, Reason
from graphweld.features.ontology import Ontology
from graphweld.linkage.explanation import MIN_REPORTED_LOG_ODDS
from graphweld.ml.ontology_arrays import TermKind
from graphweld.ontology_matching.explanation import format_best_labels, format_extension_details
from graphweld.ontology_matching.models.matcher import PRIOR_GROUP, OntologyMatcher
from graphweld.ontology_matching.models.relation_scorer import RELATION_GROUPS, Relation, ScoredRelations
from graphweld.ontology_matching.relation_constraints import KnownRelations
from graphweld.rdf.vocabulary import OWL, RDFS, SKOS
from graphweld.statements import Statement, Triple, round_confidence
from graphweld.tasks.job import assign_statuses


class RelationFormatter:
    def __init__(
        self, ontologies: tuple[Ontology, Ontology], matcher: OntologyMatcher, known_relations: KnownRelations
    ) -> None:
        self._left, self._right = ontologies
        self._matcher = matcher
        self._known_relations = known_relations

    def build_statements(self, scored: ScoredRelations, asserted_mask: np.ndarray | None = None) -> list[Statement]:
        """`asserted_mask` is False for a review candidate. Without it, all statements are CANDIDATE."""
        pairs = scored.pairs
        details = {"name": format_best_labels(self._matcher, pairs), **format_extension_details(self._matcher, pairs)}
        statements = []
        for row, status in enumerate(assign_statuses(pairs.size, asserted_mask)):
            relation = Relation(scored.relations[row])
            probability = float(pairs.weight[row])
            if origin := self._known_relations.get((pairs.take(slice(row, row + 1)).keys[0], relation)):
                reasons = [Reason(origin)]
            else:
                row_details = {group: texts[row] for group, texts in details.items()}
                reasons = _list_reasons(scored.group_log_odds[row].tolist(), row_details, probability)
            triple = self._build_triple(int(pairs.left[row]), relation, int(pairs.right[row]))
            statements.append(Statement(*triple, round_confidence(probability), Evidence.from_reasons(reasons), status))
        return statements

    def _build_triple(self, left_id: int, relation: Relation, right_id: int) -> Triple:
        """The subject is the left term, except that RDFS's predicates need the narrower one."""
        left_iri = self._left.iris[left_id]
        right_iri = self._right.iris[right_id]
        kinds = {self._left.terms.kind[left_id], self._right.terms.kind[right_id]}
        if relation == Relation.INVERSE:
            return left_iri, OWL + "inverseOf", right_iri
        if TermKind.CONCEPT in kinds:
            return left_iri, SKOS + ("broadMatch" if relation == Relation.NARROWER else "narrowMatch"), right_iri
        predicate = RDFS + ("subClassOf" if TermKind.CLASS in kinds else "subPropertyOf")
        return (left_iri, predicate, right_iri) if relation == Relation.NARROWER else (right_iri, predicate, left_iri)


def _list_reasons(group_log_odds: list[float], details: dict[str, str], probability: float) -> list[Reason]:
    """Return the feature groups by magnitude, the prior, and what the competing equivalences subtract."""
    weight_by_group = dict(zip(RELATION_GROUPS, group_log_odds, strict=True))
    prior_weight = weight_by_group.pop(PRIOR_GROUP)
    reasons = [
        Reason(group, weight, details.get(group, ""))
        for group, weight in sorted(weight_by_group.items(), key=lambda item: -abs(item[1]))
        if abs(weight) >= MIN_REPORTED_LOG_ODDS
    ]
    reasons.append(Reason(PRIOR_GROUP, prior_weight))
    if (competition_log_odds := float(logit(probability)) - sum(group_log_odds)) <= -MIN_REPORTED_LOG_ODDS:
        reasons.append(Reason("rivals", competition_log_odds, "a possible equivalence"))
    return reasons
