"""Turns scored pairs of terms into statements with a predicate and evidence."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import logit

from graphweld.evidence import Evidence, Reason
from graphweld.features.ontology import Ontology
from graphweld.linkage.constraints import LinkConstraints
from graphweld.linkage.explanation import MIN_REPORTED_LOG_ODDS, format_runners_up
from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.linkage.models.selection import find_runners_up
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays, TermKind, TermLabels
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.evidence_features import find_property_kind_mismatches
from graphweld.ontology_matching.models.matcher import PRIOR_GROUP, OntologyMatcher
from graphweld.ontology_matching.summary import format_factor
from graphweld.rdf.vocabulary import OWL, RDFS, SKOS, get_local_name
from graphweld.statements import MAX_INFERRED_CONFIDENCE, Statement, Status, round_confidence
from graphweld.tasks.job import assign_statuses

MAX_LISTED_TERMS = 3  # in the detail of one reason
INADMISSIBLE_PAIR_SIGNAL = "a class never matches a property, and a borrowed term matches only itself"

# The feature groups whose detail is the two labels, and those whose detail is the matched neighbours.
_LABEL_GROUPS = "name", "contrast", "translation", "strings", "embedding"
_ADJACENCY_BY_GROUP: dict[str, Callable[[TermArrays], Matrix]] = {
    "hierarchy": lambda terms: terms.strict_ancestors + terms.parents.T,
    "properties": lambda terms: (terms.domain + terms.range).T,
    "related terms": lambda terms: terms.related + terms.related.T + terms.inverse,
}


class CorrespondenceFormatter:
    """`unsatisfiable_class_by_key` gives, for each pair that the repair dropped, the IRI of the affected class."""

    def __init__(
        self,
        ontologies: tuple[Ontology, Ontology],
        matcher: OntologyMatcher,
        link_constraints: LinkConstraints,
        unsatisfiable_class_by_key: Mapping[int, str],
    ) -> None:
        self._left, self._right = ontologies
        self._matcher = matcher
        self._constraints = link_constraints
        self._unsatisfiable_class_by_key = unsatisfiable_class_by_key
        left_labels, right_labels = matcher.problem.labels.labels
        self._left_display_names = _list_display_names(self._left, left_labels)
        self._right_display_names = _list_display_names(self._right, right_labels)

    def build_statements(
        self, scored: ScoredPairs, indices: np.ndarray, asserted_mask: np.ndarray | None = None
    ) -> list[Statement]:
        """Return the statements of the pairs at `indices`, by descending confidence.

        `asserted_mask` is parallel to `indices`, and False for a review candidate. Without it, all are CANDIDATE.
        """
        pairs = scored.pairs.take(indices)
        rows = zip(
            self._left.iris.gather(pairs.left),
            self._select_predicates(pairs),
            self._right.iris.gather(pairs.right),
            map(round_confidence, pairs.weight.tolist()),
            self._build_evidence(scored, indices),
            assign_statuses(pairs.size, asserted_mask),
            strict=True,
        )
        return sorted(map(Statement._make, rows), key=lambda statement: -statement.confidence)

    def build_inadmissible_statement(self, first_iri: str, second_iri: str, pair: Pairs) -> Statement:
        """Return the statement, with the confidence 0, for the one pair in `pair`, which the matcher cannot score."""
        reasons = [Reason(INADMISSIBLE_PAIR_SIGNAL)]
        if self._constraints.pairs.find_cannot_link(pair)[0]:
            reasons = self._constraints.explain_cannot_link(pair)
        evidence = Evidence.from_reasons(reasons)
        return Statement(first_iri, self._select_predicates(pair)[0], second_iri, 0.0, evidence, Status.CANDIDATE)

    def _select_predicates(self, pairs: Pairs) -> list[str]:
        """Return OWL's equivalence for each pair, or skos:exactMatch where OWL has none.

        It has none for concepts, for the properties of RDFS and SKOS, or between an object and a datatype property.
        """
        left_kinds = self._left.terms.kind[pairs.left]
        right_kinds = self._right.terms.kind[pairs.right]
        skos_mask = (left_kinds == TermKind.CONCEPT) | (right_kinds == TermKind.CONCEPT)
        skos_mask |= find_property_kind_mismatches(left_kinds, right_kinds)
        for iris in (self._left.iris.gather(pairs.left), self._right.iris.gather(pairs.right)):
            skos_mask |= iris.str.contains(f"^({RDFS}|{SKOS})").to_numpy()
        owl_predicates = np.where(left_kinds == TermKind.CLASS, OWL + "equivalentClass", OWL + "equivalentProperty")
        return np.where(skos_mask, SKOS + "exactMatch", owl_predicates).tolist()

    def _build_evidence(self, scored: ScoredPairs, indices: np.ndarray) -> list[Evidence]:
        """Return the evidence of the pairs at `indices`: feature groups by magnitude, the prior, and competitors."""
        if not len(indices):
            return []
        pairs = scored.pairs.take(indices)
        details_by_group = self._format_details(pairs, links=scored.pairs.take(scored.pairs.weight > 0.5))
        runner_up_indices = find_runners_up(scored, indices)
        runners_up = format_runners_up(self._left.iris, self._right.iris, pairs, runner_up_indices, scored.pairs)
        competition_log_odds = (scored.marginals.left_messages + scored.marginals.right_messages)[indices]
        tempered_mask = (pairs.weight > 0.5) & (pairs.weight < MAX_INFERRED_CONFIDENCE)
        calibrated_log_odds = logit(np.where(tempered_mask, pairs.weight, 0.5))
        calibration_log_odds = (tempered_mask * (calibrated_log_odds - scored.marginals.log_odds[indices])).tolist()
        group_log_odds = scored.features[indices].tolist()

        evidence = []
        for row, key in enumerate(pairs.keys.tolist()):
            weight_by_group = dict(zip(self._matcher.feature_groups, group_log_odds[row], strict=True))
            prior_weight = weight_by_group.pop(PRIOR_GROUP)
            reasons = self._list_constraint_reasons(key)
            for group, weight in sorted(weight_by_group.items(), key=lambda item: -abs(item[1])):
                if abs(weight) >= MIN_REPORTED_LOG_ODDS:
                    detail = details_by_group[group][row] if group in details_by_group else ""
                    reasons.append(Reason(group, weight, detail))
            # Positive messages come from the link priors, and negative ones from competing pairs.
            reasons.append(Reason(PRIOR_GROUP, prior_weight + max(competition_log_odds[row], 0)))
            reasons.append(Reason("rivals", min(competition_log_odds[row], 0), runners_up[row]))
            if calibration_log_odds[row] <= -MIN_REPORTED_LOG_ODDS:
                reasons.append(Reason("calibration", calibration_log_odds[row]))
            evidence.append(Evidence.from_reasons(reasons))
        return evidence

    def _list_constraint_reasons(self, key: int) -> list[Reason]:
        reasons = []
        if origin := self._constraints.origins.get(key):
            reasons.append(Reason(origin))
        if class_iri := self._unsatisfiable_class_by_key.get(key):
            reasons.append(Reason("dropped", None, f"with likelier matches, {class_iri} is unsatisfiable"))
        return reasons

    def _format_details(self, pairs: Pairs, links: Pairs) -> dict[str, list[str]]:
        """Return each pair's detail by feature group. `links` are the probable correspondences."""
        left = self._left.terms
        right = self._right.terms
        details = dict.fromkeys(_LABEL_GROUPS, format_best_labels(self._matcher, pairs))
        details |= format_extension_details(self._matcher, pairs)
        details["domain"] = self._format_class_lists(left.domain, right.domain, pairs)
        details["range"] = self._format_class_lists(left.range, right.range, pairs)
        link_matrix = sparse.build_incidence_matrix(links.left, links.right, (len(left), len(right)))
        for group, build_adjacency in _ADJACENCY_BY_GROUP.items():
            left_neighbour_matches = build_adjacency(left).tocsr()[pairs.left] @ link_matrix
            shared_neighbours = left_neighbour_matches.multiply(build_adjacency(right).tocsr()[pairs.right]).tocsr()
            term_lists = _format_term_lists(shared_neighbours, np.arange(pairs.size), self._right_display_names)
            details[group] = [f"both have {term_list}" if term_list else "" for term_list in term_lists]
        return details

    def _format_class_lists(self, left_classes: Matrix, right_classes: Matrix, pairs: Pairs) -> list[str]:
        left_lists = _format_term_lists(left_classes, pairs.left, self._left_display_names)
        right_lists = _format_term_lists(right_classes, pairs.right, self._right_display_names)
        return list(map(_format_comparison, left_lists, right_lists))


def format_best_labels(matcher: OntologyMatcher, pairs: Pairs) -> list[str]:
    """Show the two most similar labels of each pair."""
    left_texts, right_texts = (labels.text for labels in matcher.problem.labels.labels)
    label_pairs = matcher.label_similarity.compare_terms(pairs).label_pairs
    return [
        _format_comparison(f'"{left_texts[left_id]}"', f'"{right_texts[right_id]}"') if left_id >= 0 else ""
        for left_id, right_id in zip(label_pairs.left.tolist(), label_pairs.right.tolist(), strict=True)
    ]


def format_extension_details(matcher: OntologyMatcher, pairs: Pairs) -> dict[str, list[str]]:
    """Return each pair's detail for the groups containment and scale."""
    instances = matcher.problem.instance_features
    if instances is None:
        return {}
    factor_by_key = dict(zip(instances.scale_factors.keys.tolist(), instances.scale_factors.weight, strict=True))
    return {
        "containment": [
            f"{shared:,.0f} in both, {left_only:,.0f} only in the first source, {right_only:,.0f} only in the second"
            for shared, left_only, right_only, _ in zip(*instances.compare_extensions(pairs), strict=True)
        ],
        "scale": [
            f"the second source's values are {format_factor(factor_by_key[key])} times the first's"
            if key in factor_by_key
            else ""
            for key in pairs.keys.tolist()
        ],
    }


def _list_display_names(ontology: Ontology, labels: TermLabels) -> list[str]:
    """Return each term's preferred label, or else its local name."""
    preferred_labels: dict[int, str] = {}
    for term_id, label in zip(labels.term_ids.tolist(), labels.text, strict=True):
        preferred_labels.setdefault(term_id, label)
    return [preferred_labels.get(term_id) or get_local_name(iri) for term_id, iri in enumerate(ontology.iris)]


def _format_term_lists(adjacency: Matrix, rows: np.ndarray, display_names: list[str]) -> list[str]:
    """List the first terms in each of the `rows` of `adjacency`."""
    term_lists = []
    for row in rows:
        term_ids = sorted(adjacency.indices[adjacency.indptr[row] : adjacency.indptr[row + 1]].tolist())
        names = [display_names[term_id] for term_id in term_ids[:MAX_LISTED_TERMS]]
        if len(term_ids) > MAX_LISTED_TERMS:
            names.append("…")
        term_lists.append(", ".join(names))
    return term_lists


def _format_comparison(left_text: str, right_text: str) -> str:
    """Show both texts, or one if they are equal or the other is empty."""
    if left_text and right_text and left_text != right_text:
        return f"{left_text} ~ {right_text}"
    return left_text or right_text
