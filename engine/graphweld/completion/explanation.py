"""Formats the evidence for a fact: the stated rules, the paths that predict it, its peers and its embedding score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphweld.completion.features import Vocabulary
from graphweld.completion.models import random_walks
from graphweld.completion.models.candidate_features import FeatureExtractor
from graphweld.completion.models.candidates import CandidateTriples, TripleSupport
from graphweld.completion.models.completer import Completer
from graphweld.completion.models.exclusion import ConflictCause
from graphweld.completion.models.grounding import WeightedRule
from graphweld.completion.models.triple_index import Triples
from graphweld.evidence import Evidence, Origin, Reason
from graphweld.statements import Triple

MAX_DETAILED_STATEMENTS = 2000  # only the most probable statements get the reasons that need another walk or features
MAX_PATHS_PER_STATEMENT = 3
MIN_REPORTED_PEER_PROPORTION = 0.05
MIN_REPORTED_EMBEDDING_PROBABILITY = 0.005

NO_EVIDENCE = Evidence.from_reasons([])
NO_SPECIFIC_EVIDENCE = Evidence.from_reasons([Reason("nothing in particular")])
STATED_EVIDENCE = Evidence.from_reasons([Reason("stated")])
REJECTED_EVIDENCE = Evidence.from_reasons([Reason(Origin.REJECTED)])
ANSWER_FREQUENCY_EVIDENCE = Evidence.from_reasons([Reason("how common the answer is")])
UNKNOWN_ENTITY_EVIDENCE = Evidence.from_reasons([Reason("an entity that the graph lacks")])
UNLIKELY_REASON = Reason("unlikely", detail="the rest of the graph speaks against it")

_TEXT_BY_CONFLICT_CAUSE: dict[int, str] = {
    ConflictCause.STATED_FALSE: "it is stated to be false",
    ConflictCause.DISJOINT_DOMAINS: "it implies a class that is disjoint with another of the entity",
    ConflictCause.SECOND_VALUE: "nearly all entities have only one such value",
    ConflictCause.SAME_PAIR: "hardly any pair of entities has both facts",
    ConflictCause.SAME_ENTITY: "no entity has both kinds of fact",
    ConflictCause.SELF_LOOP: "hardly any entity has this relation to itself",
}


class GroundPath(NamedTuple):
    """One grounding of a mined rule that predicts a triple."""

    rule_index: int
    entity_ids: list[int]  # from the triple's head to its tail


class FactEvidenceFormatter:
    """Explains triples by `stated_rules` and, if there is one, by `model`.

    In each method, `stated_rule_indices` gives the stated rule that changed each triple's probability most, or -1.
    """

    def __init__(self, vocabulary: Vocabulary, model: Completer | None, stated_rules: Sequence[WeightedRule]) -> None:
        self._vocabulary = vocabulary
        self._model = model
        self._stated_rules = stated_rules
        self._path_formatter = _PathRuleFormatter(vocabulary, model.extractor) if model else None

    def find_paths(self, triples: Triples) -> list[list[GroundPath]]:
        """Return the paths of each triple, by descending confidence of their rules."""
        formatter = self._path_formatter
        return [formatter.find_paths(triple_ids) if formatter else [] for triple_ids in triples.stack_ids()]

    def explain_triples(
        self, triples: Triples, stated_rule_indices: np.ndarray, path_lists: list[list[GroundPath]]
    ) -> list[Evidence]:
        """Explain complete triples. Each gets its paths, and the first MAX_DETAILED_STATEMENTS also their support."""
        reason_lists = [self._describe_stated_rule(rule_index) for rule_index in stated_rule_indices.tolist()]
        if not (self._model and self._path_formatter):
            return list(map(Evidence.from_reasons, reason_lists))
        support = self._model.explain(CandidateTriples.from_triples(triples.take(slice(MAX_DETAILED_STATEMENTS))))
        for index, (reasons, paths) in enumerate(zip(reason_lists, path_lists, strict=True)):
            reasons += map(self._path_formatter.describe_path, paths)
            if index < support.size:
                reasons += self._describe_support(support, index)
        return [Evidence.from_reasons(reasons) if reasons else NO_SPECIFIC_EVIDENCE for reasons in reason_lists]

    def explain_answers(
        self, answers: CandidateTriples, stated_rule_indices: np.ndarray, ranked_mask: np.ndarray
    ) -> list[Evidence]:
        """Explain answers to queries. `ranked_mask` marks those that come from the model.

        The first MAX_DETAILED_STATEMENTS get their paths. The others name their best path rule, without a walk.
        """
        evidence = []
        for index, triple_ids in enumerate(answers.triples.stack_ids()):
            reasons = self._describe_stated_rule(stated_rule_indices[index])
            if self._path_formatter and ranked_mask[index]:
                paths = self._path_formatter.find_paths(triple_ids) if index < MAX_DETAILED_STATEMENTS else []
                path_reasons = list(map(self._path_formatter.describe_path, paths))
                reasons += path_reasons or self._path_formatter.describe_rule(answers.support.rule_indices[index])
                reasons += self._describe_support(answers.support, index)
            evidence.append(Evidence.from_reasons(reasons))
        return evidence

    def describe_conflict(self, cause: int, conflicting_triples: Sequence[Triple]) -> Reason:
        """Describe a violation, with the other facts in it. `cause` is a stated rule's index, or a `ConflictCause`."""
        detail = self._stated_rules[cause].text if cause >= 0 else _TEXT_BY_CONFLICT_CAUSE[cause]
        if conflicting_triples:
            facts = (" ".join(map(self._vocabulary.get_label, triple)) for triple in conflicting_triples)
            detail += f", and yet {'; '.join(facts)}"
        return Reason("conflict", detail=detail)

    def _describe_stated_rule(self, rule_index: int) -> list[Reason]:
        return [Reason("stated rule", detail=self._stated_rules[rule_index].text)] if rule_index >= 0 else []

    def _describe_support(self, support: TripleSupport, index: int) -> list[Reason]:
        assert self._model
        reasons = []
        peer_proportion = support.peer_proportions[index]
        if peer_proportion >= MIN_REPORTED_PEER_PROPORTION:
            reasons.append(Reason("peers", detail=f"{peer_proportion:.0%} of some like entities have it"))
        base_probability = support.base_probabilities[index]
        if self._model.extractor.embedding and base_probability >= MIN_REPORTED_EMBEDDING_PROBABILITY:
            reasons.append(Reason("embedding", detail=f"{base_probability:.0%} of its vote"))
        return reasons


class _PathRuleFormatter:
    """Formats mined rules and their groundings with the labels of the entities and relations."""

    def __init__(self, vocabulary: Vocabulary, extractor: FeatureExtractor) -> None:
        self._vocabulary = vocabulary
        self._graph = extractor.graph
        self._rules = extractor.rules
        self._relation_labels = [vocabulary.get_label(iri) for iri in vocabulary.relations]
        max_rule_count = int(np.diff(self._rules.offsets).max(initial=0))
        self._buffers = random_walks.allocate_walk_buffers(self._graph.entity_count, max_rule_count)

    def describe_rule(self, rule_index: int) -> list[Reason]:
        """Describe a rule by its relations alone. The index -1 gives no reason."""
        if rule_index < 0:
            return []
        steps = " ".join(
            self._format_step(relation) for relation in self._rules.paths[rule_index].tolist() if relation >= 0
        )
        return [self._create_reason("rule", steps, rule_index)]

    def find_paths(self, triple_ids: np.ndarray) -> list[GroundPath]:
        """Return one grounding of each of the most confident rules that predict the triple (head, relation, tail)."""
        paths = []
        for rule_index in self._find_applicable_rules(triple_ids)[:MAX_PATHS_PER_STATEMENT].tolist():
            nodes = random_walks.find_path_grounding(self._graph.csr_arrays, self._rules.paths[rule_index], triple_ids)
            if len(nodes):
                paths.append(GroundPath(rule_index, nodes.tolist()))
        return paths

    def describe_path(self, path: GroundPath) -> Reason:
        tokens = [self._get_entity_label(path.entity_ids[0])]
        for relation, entity_id in zip(self._rules.paths[path.rule_index], path.entity_ids[1:], strict=False):
            tokens += [self._format_step(relation), self._get_entity_label(entity_id)]
        return self._create_reason("path", " ".join(tokens), path.rule_index)

    def _find_applicable_rules(self, triple_ids: np.ndarray) -> np.ndarray:
        """Return the indices of the rules whose walk reaches the triple's tail, by descending confidence."""
        _, relation, tail = triple_ids
        rule_start = self._rules.offsets[relation]
        paths = self._rules.paths[rule_start : self._rules.offsets[relation + 1]]
        random_walks.walk_paths(self._graph.csr_arrays, paths, triple_ids, self._buffers)
        end_offsets = self._buffers.end_offsets[: len(paths) + 1]
        end_indices = np.flatnonzero(self._buffers.end_nodes[: end_offsets[-1]] == tail)
        rule_indices = rule_start + np.searchsorted(end_offsets, end_indices, "right") - 1
        return rule_indices[np.argsort(-self._rules.confidences[rule_indices], kind="stable")]

    def _create_reason(self, signal: str, path_text: str, rule_index: int) -> Reason:
        return Reason(signal, detail=f"{path_text}, right in {self._rules.confidences[rule_index]:.0%}")

    def _get_entity_label(self, entity_id: int) -> str:
        return self._vocabulary.get_label(self._vocabulary.entities[entity_id])

    def _format_step(self, directed_relation: int) -> str:
        label = self._relation_labels[directed_relation // 2]
        return f"<-{label}-" if directed_relation % 2 else f"-{label}->"
