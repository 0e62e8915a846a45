"""Turns a model's predictions into statements, subject to the stated rules and to the user's decisions."""

from typing import NamedTuple

import numpy as np

from graphweld.completion.explanation import FactEvidenceFormatter
from graphweld.completion.features import build_fact_frame, read_decided_facts
from graphweld.completion.link_tracing import find_supporting_links
from graphweld.completion.model_cache import SourceModel
from graphweld.completion.models import inference
from graphweld.completion.models.exclusion import NO_COMPETITOR, ConflictFinder, Conflicts
from graphweld.completion.models.fact_discovery import FactDiscoverer
from graphweld.completion.models.grounding import WeightedRule
from graphweld.completion.models.triple_index import Triples
from graphweld.completion.options import CompleteOptions
from graphweld.evidence import Evidence, Reason
from graphweld.features.term_resolver import TermResolver
from graphweld.rdf.vocabulary import RDF_TYPE
from graphweld.statements import MAX_INFERRED_CONFIDENCE, Statement, Status, round_confidence
from graphweld.tasks.job import Job
from graphweld.tasks.merged_job import MergedJob, discount_statement
from graphweld.tasks.options import MIN_REVIEW_CONFIDENCE

MIN_WINNING_MARGIN = 0.02  # of two facts that exclude each other, neither is asserted if they are closer


class Objection(NamedTuple):
    """The strongest conflict of a new triple."""

    reason: Reason
    prevents_assertion: bool


class CompletionScope(NamedTuple):
    """What the options `relations` and `entity` select."""

    relation_mask: np.ndarray  # over directed relations; by default, all except rdf:type
    entity_id: int | None

    def match_entity(self, triples: Triples) -> np.ndarray:
        """Return a mask of the triples that involve the entity, or of all triples if there is none."""
        if self.entity_id is None:
            return np.ones(triples.size, bool)
        return (triples.head == self.entity_id) | (triples.tail == self.entity_id)


class PredictionContext:
    """What proposing facts, answering queries and checking facts share. It does not read the store.

    `model` is None for a graph that is too small to learn from. `rules` are the ontology's and the user's.
    """

    def __init__(self, job: Job[CompleteOptions], source_model: SourceModel, rules: list[WeightedRule]) -> None:
        self.options = job.options
        self.vocabulary = source_model.vocabulary
        self.graph = source_model.graph
        self.model = source_model.completer
        self.rules = rules
        self.formatter = FactEvidenceFormatter(self.vocabulary, self.model, rules)
        rejected_triples = self.vocabulary.encode_known_triples(read_decided_facts(job, accepted=False))
        self.rejected = self.graph.build_index_for(rejected_triples)
        self.derived_triples = inference.derive_triples(self.graph, rules)
        type_index = self.vocabulary.relations.index_of(RDF_TYPE)
        type_relation = -1 if type_index is None else 2 * type_index
        self.conflict_finder = ConflictFinder(
            self.graph, source_model.false_triples, source_model.axioms.disjoint_roles, type_relation
        )

    def resolve_scope(self) -> CompletionScope:
        """Resolve the names in the options. Raises InputError for one that is unknown or ambiguous."""
        relations = self.vocabulary.relations
        if self.options.relations:
            relation_ids = list(map(TermResolver(relations, "relation").resolve_index, self.options.relations))
            relation_mask = np.isin(np.arange(len(relations)), relation_ids)
        else:
            relation_mask = (relations != RDF_TYPE).to_numpy()
        entity_id = None
        if self.options.entity is not None:
            entity_id = TermResolver(self.vocabulary.entities, "entity").resolve_index(self.options.entity)
        return CompletionScope(np.repeat(relation_mask, 2), entity_id)

    def apply_rules(self, predictions: Triples) -> inference.AdjustedProbabilities:
        """Adjust the confidences of new triples, in either orientation, to the stated rules."""
        adjusted = inference.apply_rules(self.graph, self.rules, predictions.orient_forward(), self.derived_triples)
        return adjusted._replace(probabilities=adjusted.probabilities.clip(max=MAX_INFERRED_CONFIDENCE))

    def find_conflicts(self, triples: Triples) -> Conflicts:
        """Find the conflicts of distinct new `triples`, oriented forward, with each other and with the graph."""
        entailed_mask = np.isin(self.graph.compute_keys(triples), self.graph.compute_keys(self.derived_triples))
        return self.conflict_finder.find_conflicts(triples, self.rules, entailed_mask)

    def find_objections(self, triples: Triples, relevant_mask: np.ndarray) -> dict[int, Objection]:
        """Return the objection to each of the relevant `triples` that conflicts with another or with the graph.

        The triples are new, and may be repeated and in either orientation. Those that no objection prevents from being
        asserted are consistent.
        """
        indices = np.flatnonzero(relevant_mask)
        indices = indices[np.argsort(-triples.confidence[indices], kind="stable")]
        forward = triples.take(indices).orient_forward()
        _, first_indices, target_indices = np.unique(
            self.graph.compute_keys(forward), return_index=True, return_inverse=True
        )
        targets = forward.take(first_indices)
        conflicts, competitor_probabilities = self.conflict_finder.select_strongest_competitors(
            targets.confidence, self.find_conflicts(targets)
        )
        is_prevented = competitor_probabilities > targets.confidence[conflicts.target_indices] - MIN_WINNING_MARGIN
        is_prevented |= (conflicts.competitor_indices < self.graph.triples.size) & (competitor_probabilities > 0.5)
        competitors = self.vocabulary.decode_triples(
            self.graph.triples.concatenate(targets).take(conflicts.competitor_indices)
        )
        objection_by_target = {
            target_index: Objection(
                self.formatter.describe_conflict(cause, [] if competitor_index == NO_COMPETITOR else [competitor]),
                prevents_assertion,
            )
            for target_index, competitor_index, cause, competitor, prevents_assertion in zip(
                *(column.tolist() for column in conflicts), competitors, is_prevented.tolist(), strict=True
            )
        }
        return {
            index: objection_by_target[target_index]
            for index, target_index in zip(indices.tolist(), target_indices.tolist(), strict=True)
            if target_index in objection_by_target
        }


def apply_objection(statement: Statement, objection: Objection | None) -> Statement:
    """Add the conflict to the evidence, and leave a statement that may not be asserted for review."""
    if objection is None:
        return statement
    is_demoted = objection.prevents_assertion and statement.status == Status.ASSERTED
    evidence = Evidence.from_reasons([*statement.reasons, objection.reason])
    return statement._replace(evidence=evidence, status=Status.REVIEW if is_demoted else statement.status)


def propose_facts(context: PredictionContext, merged_job: MergedJob[CompleteOptions] | None) -> list[Statement]:
    """Return new facts, by status and descending confidence: all that will be stored, or `top_k` if more.

    With `merged_job`, a fact carries the uncertainty of its links, and is omitted if the view entails it.
    """
    options = context.options
    scope = context.resolve_scope()
    triples = _collect_proposals(context, scope)
    conditioned = context.conflict_finder.condition_probabilities(triples.confidence, context.find_conflicts(triples))
    probabilities, rule_indices = context.apply_rules(triples._replace(confidence=conditioned))

    reportable_mask = (
        context.vocabulary.match_iri_ends(triples) & scope.relation_mask[triples.relation] & scope.match_entity(triples)
    )
    if merged_job:
        entailed = context.vocabulary.encode_known_triples(build_fact_frame(merged_job.entailed_triples))
        reportable_mask &= ~context.graph.build_index_for(entailed).contains(triples)
    order = np.argsort(-probabilities, kind="stable")
    order = order[reportable_mask[order]]
    stored_count = int((probabilities[order] >= min(MIN_REVIEW_CONFIDENCE, options.threshold)).sum())
    order = order[: max(stored_count, options.top_k or 0)]

    selected = triples.take(order)
    path_lists = context.formatter.find_paths(selected)
    rows = zip(
        context.vocabulary.decode_triples(selected),
        probabilities[order].tolist(),
        context.formatter.explain_triples(selected, rule_indices[order], path_lists),
        strict=True,
    )
    statements = [
        Statement(*triple, round_confidence(probability), evidence, options.get_status(probability))
        for triple, probability, evidence in rows
    ]
    if merged_job:
        link_sets = find_supporting_links(merged_job, context.vocabulary, context.model, selected, path_lists)
        statements = [discount_statement(*pair, options) for pair in zip(statements, link_sets, strict=True)]
        probabilities[order] = [statement.confidence for statement in statements]

    relevant_mask = probabilities >= min(MIN_REVIEW_CONFIDENCE, options.threshold)
    relevant_mask[order] = True
    objections = context.find_objections(triples._replace(confidence=probabilities), relevant_mask)
    statements = list(map(apply_objection, statements, map(objections.get, order.tolist())))
    return sorted(statements, key=lambda statement: (statement.status != Status.ASSERTED, -statement.confidence))


def _collect_proposals(context: PredictionContext, scope: CompletionScope) -> Triples:
    """Return the distinct triples that the model or the stated rules propose, except for the rejected ones."""
    triples = Triples.from_arrays()
    if context.model:
        discoverer = FactDiscoverer(context.model)
        head_ids = None if scope.entity_id is None else np.array([scope.entity_id])
        triples = discoverer.discover_triples(scope.relation_mask, head_ids)
        if context.options.relations:  # a fact of another relation is not reported, but may exclude one that is
            competitor_head_ids = np.unique(triples.head[triples.confidence >= MIN_REVIEW_CONFIDENCE])
            if len(competitor_head_ids):
                triples = triples.concatenate(discoverer.discover_triples(~scope.relation_mask, competitor_head_ids))
    derived = context.derived_triples
    duplicate_mask = np.isin(context.graph.compute_keys(derived), context.graph.compute_keys(triples))
    triples = triples.concatenate(derived.take(~duplicate_mask))
    return triples.take(~context.rejected.contains(triples))
