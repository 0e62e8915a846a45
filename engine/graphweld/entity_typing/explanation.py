"""Turns pairs of an entity and a class into rdf:type statements with evidence."""

from typing import Any

import numpy as np
import polars as pl

from graphweld.entity_typing.inputs import RDF_TYPE, TypingInputs
from graphweld.entity_typing.models.typer import NAME_RELATION, EntityTyper, TypeCandidates
from graphweld.evidence import Evidence, Origin, Reason
from graphweld.features.ontology import Ontology
from graphweld.linkage.explanation import MIN_REPORTED_LOG_ODDS
from graphweld.ml import sparse
from graphweld.rdf.vocabulary import get_local_name
from graphweld.statements import Statement, Status, round_confidence

MAX_REPORTED_RELATIONS = 4  # in the evidence of one statement
MAX_REPORTED_KNOWN_PROBABILITY = 0.75  # below this, the evidence says that the entity is unlike the typed ones


class TypeFormatter:
    """`class_iris` are those of the taxonomy's classes."""

    def __init__(self, inputs: TypingInputs, class_iris: pl.Series, typer: EntityTyper[Any]) -> None:
        self._inputs = inputs
        self._class_iris = class_iris
        self._typer = typer

    def build_statements(self, candidates: TypeCandidates, status: Status) -> list[Statement]:
        """Return a statement for each candidate, by descending confidence."""
        rows = zip(
            self._inputs.graph.nodes.gather(candidates.entity_ids).str.strip_chars("<>"),
            self._class_iris.gather(candidates.class_ids),
            candidates.probabilities.tolist(),
            self._build_evidence(candidates),
            strict=True,
        )
        statements = [
            Statement(entity_iri, RDF_TYPE, class_iri, round_confidence(probability), evidence, status)
            for entity_iri, class_iri, probability, evidence in rows
        ]
        return sorted(statements, key=lambda statement: -statement.confidence)

    def build_determined_statement(self, entity_id: int, class_id: int) -> Statement | None:
        """Return the statement for a pair that the sources or a decision determine, or None if the model must."""
        problem = self._inputs.problem
        known_classes = problem.known_classes[[entity_id]]
        if known_classes[0, class_id]:
            confidence = 1.0
            signal = "stated, or implied by a stated class"
        elif problem.rejected_classes[entity_id, class_id]:
            confidence = 0.0
            signal = Origin.REJECTED
        elif problem.taxonomy.find_disjoint_classes(known_classes)[0, class_id]:
            confidence = 0.0
            signal = "disjoint with a stated class"
        else:
            return None
        entity_iri = self._inputs.graph.nodes[entity_id].strip("<>")
        evidence = Evidence.from_reasons([Reason(signal)])
        return Statement(entity_iri, RDF_TYPE, self._class_iris[class_id], confidence, evidence, Status.CANDIDATE)

    def _build_evidence(self, candidates: TypeCandidates) -> list[Evidence]:
        """List the relations with the largest contributions, at least one, and the remaining log-odds as the prior."""
        attribution = self._typer.explain(candidates)
        magnitudes = np.abs(attribution.contributions)
        top_indices = sparse.top_k_per_group(attribution.candidate_indices, magnitudes, MAX_REPORTED_RELATIONS).indices
        relation_ids = attribution.relation_ids[top_indices].tolist()
        description_by_relation = {
            relation_id: self._describe_relation(relation_id) for relation_id in set(relation_ids)
        }

        reasons_by_candidate: list[list[Reason]] = [[] for _ in range(candidates.size)]
        for candidate_index, relation_id, contribution in zip(
            attribution.candidate_indices[top_indices].tolist(),
            relation_ids,
            attribution.contributions[top_indices].tolist(),
            strict=True,
        ):
            reasons = reasons_by_candidate[candidate_index]
            if abs(contribution) >= MIN_REPORTED_LOG_ODDS or not reasons:
                signal, detail = description_by_relation[relation_id]
                reasons.append(Reason(signal, contribution, detail))
        known_probabilities = self._typer.get_known_probabilities(candidates.entity_ids).ravel()
        for candidate_index in np.flatnonzero(known_probabilities < MAX_REPORTED_KNOWN_PROBABILITY).tolist():
            detail = f"{1 - known_probabilities[candidate_index]:.0%} likely to be of a class that has no typed entity"
            reasons_by_candidate[candidate_index].append(Reason("unlike the typed entities", detail=detail))
        return [
            Evidence.from_reasons([*reasons, Reason("prior", log_odds - sum(reason.weight or 0 for reason in reasons))])
            for reasons, log_odds in zip(reasons_by_candidate, attribution.log_odds.tolist(), strict=True)
        ]

    def _describe_relation(self, relation_id: int) -> tuple[str, str]:
        """Return the signal and the detail of a reason."""
        signal = format_relation(self._inputs.graph, relation_id)
        analogue_id = self._typer.analogous_relations.get(relation_id)
        if analogue_id is None:
            return signal, ""
        return signal, f"like {format_relation(self._inputs.reference, analogue_id)}"


def format_relation(ontology: Ontology, relation_id: int) -> str:
    """Return a relation's evidence label, such as "subject of author" or "class Book"."""
    if relation_id == NAME_RELATION:
        return "name"
    membership_offset = 2 * len(ontology.iris)
    if relation_id >= membership_offset:
        return f"class {get_local_name(ontology.iris[relation_id - membership_offset])}"
    property_id, is_inverse = divmod(relation_id, 2)
    return f"{'object' if is_inverse else 'subject'} of {get_local_name(ontology.iris[property_id])}"
