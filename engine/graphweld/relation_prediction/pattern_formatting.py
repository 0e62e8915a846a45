"""Formats a classifier's pattern as a label and as SPARQL over ?subject and ?object, and parses that SPARQL back."""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import cache
from itertools import combinations
from typing import NamedTuple

from graphweld.completion.models.random_walks import decode_path
from graphweld.completion.models.triple_index import find_edge_range
from graphweld.evidence import GraphPattern
from graphweld.rdf.vocabulary import RDF_TYPE
from graphweld.relation_prediction.features import EncodedLiterals, RelationGraph
from graphweld.relation_prediction.models import boundary_graph
from graphweld.relation_prediction.models.gspan import SubgraphPattern
from graphweld.relation_prediction.models.pair_features import BIN_COUNT, FeatureKind, ProfileFeature
from graphweld.tasks.summary import format_count

SUBJECT_VARIABLE = "?subject"
OBJECT_VARIABLE = "?object"
ANCHOR_VARIABLES = SUBJECT_VARIABLE, OBJECT_VARIABLE  # by side, and by anchor label
DAYS_PER_YEAR = 365.25
MAX_DIFFERENCE_IN_DAYS = 730  # a larger difference between dates is given in years

_NEGATION = "FILTER NOT EXISTS"
_TRIPLE_PATTERN = re.compile(r"(\?\w+|<[^>]*>) (a|<[^>]*>) (\?\w+|<[^>]*>) \.")


class FormattedPattern(NamedTuple):
    label: str
    sparql: str


class TriplePattern(NamedTuple):
    subject: str  # ?variable or <IRI>
    predicate_iri: str
    object: str  # ?variable or <IRI>


def parse_triple_patterns(pattern: GraphPattern) -> list[TriplePattern]:
    """Deserialize the triples that the SPARQL of `PatternFormatter` requires. A negated pattern requires none.

    A statement that was read from a store has its patterns only in this form.

    >>> parse_triple_patterns(GraphPattern("?subject <urn:p> ?x1 . FILTER (?subject != ?x1)"))
    [TriplePattern(subject='?subject', predicate_iri='urn:p', object='?x1')]
    """
    if pattern.startswith(_NEGATION):
        return []
    return [
        TriplePattern(subject, RDF_TYPE if predicate == "a" else predicate[1:-1], object_)
        for subject, predicate, object_ in _TRIPLE_PATTERN.findall(pattern)
    ]


class PatternFormatter:
    """Decodes the ids in patterns with the vocabularies of `graph` and `literals`."""

    def __init__(self, graph: RelationGraph, literals: EncodedLiterals) -> None:
        self._graph = graph
        self._literals = literals
        self._get_label = cache(graph.vocabulary.get_label)
        self._relation_iris = graph.vocabulary.relations.to_list()
        self._property_iris = literals.property_iris.to_list()

    def format_pattern(
        self, pattern: SubgraphPattern | ProfileFeature, anchor_ids: tuple[int, int]
    ) -> FormattedPattern:
        """Format a pattern that holds for the subject and the object `anchor_ids`, whose values the label may quote."""
        if isinstance(pattern, SubgraphPattern):
            return self._format_subgraph(pattern)
        return self._format_feature(pattern, anchor_ids)

    def _format_feature(self, feature: ProfileFeature, anchor_ids: tuple[int, int]) -> FormattedPattern:
        kind, side, key = feature
        index = self._graph.typed_graph.index
        anchor = ANCHOR_VARIABLES[side]
        match kind:
            case FeatureKind.HAS_RELATION | FeatureKind.RELATION_COUNT:
                edge_offsets, relations, tails, _ = index.csr_arrays
                start, stop = find_edge_range(edge_offsets, relations, anchor_ids[side], key)
                neighbour_count = stop - start
                if anchor_ids[1 - side] in tails[start:stop]:
                    neighbour_count -= 1
                return self._format_path(anchor, [key], "?x", format_count(neighbour_count, "other"))
            case FeatureKind.LACKS_RELATION:
                label, sparql = self._format_path(anchor, [key], "?x", "nothing else")
                opposite_anchor = ANCHOR_VARIABLES[1 - side]
                return FormattedPattern(label, f"{_NEGATION} {{ {sparql} FILTER (?x != {opposite_anchor}) }}")
            case FeatureKind.CLASS:
                label, term = self._format_entity(key)
                return FormattedPattern(f"{anchor.removeprefix('?')} is a {label}", f"{anchor} a {term} .")
            case FeatureKind.NEIGHBOUR:
                neighbour_id, directed_relation = divmod(key, index.directed_relation_count)
                label, term = self._format_entity(neighbour_id)
                return self._format_path(anchor, [directed_relation], term, label)
            case FeatureKind.TWO_HOP:
                return self._format_path(anchor, divmod(key, index.directed_relation_count), "?x2")
            case FeatureKind.CONNECTING_PATH:
                path = decode_path(key, index.directed_relation_count + 1)
                return self._format_path(SUBJECT_VARIABLE, path, OBJECT_VARIABLE)
            case FeatureKind.SHARED_TOKEN | FeatureKind.DIFFERENCE_BIN:
                return self._format_literal_comparison(feature, anchor_ids)
            case _:
                return self._format_anchor_literal(feature, anchor_ids[side])

    def _format_anchor_literal(self, feature: ProfileFeature, entity_id: int) -> FormattedPattern:
        """Format a feature of the kind HAS_PROPERTY, TOKEN or NUMBER_BIN."""
        key = feature.key // BIN_COUNT if feature.kind == FeatureKind.NUMBER_BIN else feature.key
        token_id, property_id = divmod(key, len(self._property_iris))
        anchor = ANCHOR_VARIABLES[feature.side]
        property_iri = self._property_iris[property_id]
        attribute = f"{anchor.removeprefix('?')}'s {self._get_label(property_iri)}"
        sparql = f"{anchor} <{property_iri}> ?value ."
        if feature.kind == FeatureKind.HAS_PROPERTY:
            return FormattedPattern(f"{attribute} is given", sparql)
        if feature.kind == FeatureKind.TOKEN:
            token = self._literals.tokens[token_id]
            token_filter = f"FILTER CONTAINS(LCASE(STR(?value)), {json.dumps(token, ensure_ascii=False)})"
            return FormattedPattern(f"{attribute} has the word {token}", f"{sparql} {token_filter}")
        number, is_date = self._get_number(entity_id, property_id)
        value = date.fromordinal(int(number)) if is_date else format(number, "g")
        return FormattedPattern(f"{attribute} is {value}", sparql)

    def _format_literal_comparison(self, feature: ProfileFeature, anchor_ids: tuple[int, int]) -> FormattedPattern:
        """Format a feature of the kind SHARED_TOKEN or DIFFERENCE_BIN."""
        key = feature.key // BIN_COUNT if feature.kind == FeatureKind.DIFFERENCE_BIN else feature.key
        subject_property_id, object_property_id = divmod(key, len(self._property_iris))
        subject_property = self._property_iris[subject_property_id]
        object_property = self._property_iris[object_property_id]
        subject_attribute = f"subject's {self._get_label(subject_property)}"
        object_attribute = f"object's {self._get_label(object_property)}"
        sparql = f"?subject <{subject_property}> ?value . ?object <{object_property}> ?other ."
        if feature.kind == FeatureKind.SHARED_TOKEN:
            return FormattedPattern(f"{subject_attribute} shares a word with {object_attribute}", sparql)
        subject_id, object_id = anchor_ids
        subject_number, is_date = self._get_number(subject_id, subject_property_id)
        object_number, _ = self._get_number(object_id, object_property_id)
        difference = _format_difference(object_number - subject_number, is_date)
        return FormattedPattern(f"{object_attribute} is {difference} {subject_attribute}", sparql)

    def _format_subgraph(self, pattern: SubgraphPattern) -> FormattedPattern:
        type_edge_label = boundary_graph.get_type_edge_label(self._graph.typed_graph)
        variables = []
        names = []
        class_by_node = {}
        for node, node_label in enumerate(pattern.node_labels):
            variable = ANCHOR_VARIABLES[node_label] if node_label in boundary_graph.ANCHOR_LABELS else f"?x{node}"
            name = variable.removeprefix("?")
            if node_label >= boundary_graph.CLASS_LABEL_OFFSET:
                class_by_node[node] = self._format_entity(node_label - boundary_graph.CLASS_LABEL_OFFSET)
                name += f" ({class_by_node[node].label})"
            variables.append(variable)
            names.append(name)

        phrases = []
        clauses = []
        entity_variables = {*variables, *ANCHOR_VARIABLES}
        for source, edge_label, target, _ in pattern.edges:
            if edge_label == type_edge_label:  # the target is the class itself, and not an instance of it
                class_label, class_term = class_by_node.pop(target)
                phrases.append(f"{names[source]} is a {class_label}")
                clauses.append(f"{variables[source]} a {class_term} .")
                entity_variables.remove(variables[target])
            else:
                phrases.append(f"{names[source]} {self._format_arrow(edge_label)} {names[target]}")
                clauses.append(self._format_triple(variables[source], edge_label, variables[target]))
        clauses += [f"{variables[node]} a {class_term} ." for node, (_, class_term) in class_by_node.items()]
        # A subgraph match is injective, and a SPARQL solution need not be.
        inequalities = [
            f"{first} != {second}"
            for first, second in combinations(sorted(entity_variables), 2)
            if second not in ANCHOR_VARIABLES
        ]
        if inequalities:
            clauses.append(f"FILTER ({' && '.join(inequalities)})")
        return FormattedPattern(", ".join(phrases), " ".join(clauses))

    def _format_path(
        self, start_term: str, directed_relations: Sequence[int], end_term: str, end_label: str = ""
    ) -> FormattedPattern:
        terms = [start_term, *(f"?x{position}" for position in range(1, len(directed_relations))), end_term]
        names = [term.removeprefix("?") for term in terms]
        names[-1] = end_label or names[-1]
        label = names[0]
        for directed_relation, name in zip(directed_relations, names[1:], strict=True):
            label += f" {self._format_arrow(directed_relation)} {name}"
        return FormattedPattern(label, " ".join(map(self._format_triple, terms, directed_relations, terms[1:])))

    def _format_entity(self, entity_id: int) -> FormattedPattern:
        iri = self._graph.vocabulary.entities[entity_id]
        return FormattedPattern(self._get_label(iri), "[]" if iri.startswith("_:") else f"<{iri}>")

    def _format_arrow(self, directed_relation: int) -> str:
        relation_id, is_inverse = divmod(directed_relation, 2)
        label = self._get_label(self._relation_iris[relation_id])
        return f"<-{label}-" if is_inverse else f"-{label}->"

    def _format_triple(self, source_term: str, directed_relation: int, target_term: str) -> str:
        relation_id, is_inverse = divmod(directed_relation, 2)
        if is_inverse:
            return f"{target_term} <{self._relation_iris[relation_id]}> {source_term} ."
        return f"{source_term} <{self._relation_iris[relation_id]}> {target_term} ."

    def _get_number(self, entity_id: int, property_id: int) -> tuple[float, bool]:
        """Return an entity's value of a numeric property, and whether it is the ordinal of a date."""
        features = self._literals.features
        column_index = features.numeric_property_ids.tolist().index(property_id)
        return features.numbers[entity_id, column_index], features.is_date[column_index]


def _format_difference(difference: float, is_date: bool) -> str:
    """Format a difference between two numbers, or between two dates in days.

    >>> _format_difference(-2.5, False), _format_difference(3653, True)
    ('2.5 below', '10 years after')
    """
    magnitude = abs(difference)
    if not is_date:
        return f"{magnitude:g} {'above' if difference >= 0 else 'below'}"
    duration = f"{magnitude / DAYS_PER_YEAR:.0f} years" if magnitude > MAX_DIFFERENCE_IN_DAYS else f"{magnitude:g} days"
    return f"{duration} {'after' if difference >= 0 else 'before'}"
