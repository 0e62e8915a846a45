"""Translates the axioms of a source's ontology into weighted rules, and into pairs of disjoint roles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
import pyoxigraph as ox
import scipy.sparse as sp

from graphweld.completion.features import Vocabulary
from graphweld.completion.models.grounding import Atom, WeightedRule
from graphweld.completion.property_constraints import PropertyHierarchy, translate_property_constraints
from graphweld.features.ontology import Ontology, extract_ontology
from graphweld.features.sparql_frames import encode_ids, run_feature_query, strip_angle_brackets
from graphweld.ml import sparse
from graphweld.ml.taxonomy import Taxonomy
from graphweld.rdf.vocabulary import RDF_TYPE

AXIOM_WEIGHT = 100.0  # against 1 for a model's probability


class OntologyAxioms(NamedTuple):
    rules: list[WeightedRule]  # in a deterministic order
    disjoint_roles: sparse.Matrix  # symmetric; `models.exclusion` defines the numbering of roles


def extract_ontology_axioms(store: ox.Store, graph: str, vocabulary: Vocabulary) -> OntologyAxioms:
    """Translate the axioms in `graph` that bear on the relations and classes of `vocabulary`."""
    relation_ids = {iri: relation_id for relation_id, iri in enumerate(vocabulary.relations)}
    declarations = run_feature_query(store, graph, "schema-declarations")
    axioms = run_feature_query(store, graph, "schema-axioms")
    hierarchy = PropertyHierarchy(axioms, declarations, vocabulary)
    constraints = run_feature_query(store, graph, "property-constraints")
    text_by_body = translate_property_constraints(constraints, hierarchy, vocabulary)
    rules = [
        *(WeightedRule(text, AXIOM_WEIGHT, body) for body, text in text_by_body.items()),
        *_translate_characteristics(declarations, vocabulary, relation_ids),
        *_translate_property_axioms(axioms, vocabulary, relation_ids),
    ]
    role_count = 2 * len(vocabulary.relations) + len(vocabulary.entities)
    if run_feature_query(store, graph, "schema-disjoint").is_empty():
        return OntologyAxioms(rules, sp.csr_array((role_count, role_count), dtype=np.float32))
    translator = _DisjointnessTranslator(extract_ontology(store, graph), vocabulary, relation_ids)
    rules += translator.translate_class_pairs()
    rules += translator.translate_domains_and_ranges()
    return OntologyAxioms(rules, translator.find_disjoint_roles(hierarchy))


def _translate_characteristics(
    declarations: pl.DataFrame, vocabulary: Vocabulary, relation_ids: dict[str, int]
) -> Iterator[WeightedRule]:
    """Translate symmetric and transitive properties."""
    rows = declarations.select(strip_angle_brackets(pl.col("term")), "text").sort(pl.all())
    for iri, characteristic in rows.iter_rows():
        if iri not in relation_ids:
            continue
        relation = relation_ids[iri]
        text = f"{vocabulary.get_label(iri)} is {characteristic}"
        atom = Atom(relation, "?a", "?b")
        if characteristic == "symmetric":
            yield WeightedRule(text, AXIOM_WEIGHT, (atom,), Atom(relation, "?b", "?a"))
        elif characteristic == "transitive":
            yield WeightedRule(text, AXIOM_WEIGHT, (atom, Atom(relation, "?b", "?c")), Atom(relation, "?a", "?c"))


def _translate_property_axioms(
    axioms: pl.DataFrame, vocabulary: Vocabulary, relation_ids: dict[str, int]
) -> Iterator[WeightedRule]:
    """Translate owl:inverseOf and rdfs:subPropertyOf."""
    rows = axioms.filter(pl.col("text").is_in(["inverse", "superproperty"]))
    rows = rows.select(strip_angle_brackets(pl.col("term", "other")), "text").sort(pl.all())
    for left_iri, right_iri, axiom_kind in rows.iter_rows():
        if left_iri not in relation_ids or right_iri not in relation_ids:
            continue
        left = relation_ids[left_iri]
        right = relation_ids[right_iri]
        if axiom_kind == "inverse":
            text = f"{vocabulary.get_label(left_iri)} is the inverse of {vocabulary.get_label(right_iri)}"
            yield WeightedRule(text, AXIOM_WEIGHT, (Atom(left, "?a", "?b"),), Atom(right, "?b", "?a"))
            yield WeightedRule(text, AXIOM_WEIGHT, (Atom(right, "?a", "?b"),), Atom(left, "?b", "?a"))
        else:
            text = f"{vocabulary.get_label(left_iri)} implies {vocabulary.get_label(right_iri)}"
            yield WeightedRule(text, AXIOM_WEIGHT, (Atom(left, "?a", "?b"),), Atom(right, "?a", "?b"))


class _DisjointnessTranslator:
    """Derives constraints from stated and inherited disjointness, for the classes that have instances."""

    def __init__(self, ontology: Ontology, vocabulary: Vocabulary, relation_ids: dict[str, int]) -> None:
        self._ontology = ontology
        self._vocabulary = vocabulary
        self._relation_ids = relation_ids
        taxonomy = Taxonomy(ontology.terms, np.flatnonzero(~ontology.terms.is_property))
        self._class_term_ids = taxonomy.term_ids
        self._class_iris = ontology.iris.gather(taxonomy.term_ids).to_list()
        self._disjointness = taxonomy.find_disjoint_classes(taxonomy.term_to_classes)  # (term_count, class_count)
        self._excluded_classes = self._find_excluded_classes()
        self._type_atom_by_class = {}
        instance_counts = sparse.count_per_column(ontology.types)[taxonomy.term_ids]
        for class_index in np.flatnonzero(instance_counts).tolist():
            entity_id = vocabulary.entities.index_of(self._class_iris[class_index])
            if entity_id is not None and RDF_TYPE in relation_ids:
                self._type_atom_by_class[class_index] = Atom(relation_ids[RDF_TYPE], "?a", entity_id)

    def translate_class_pairs(self) -> Iterator[WeightedRule]:
        """No entity has two disjoint classes."""
        type_atoms = self._type_atom_by_class
        for left, right in _iter_cells(self._disjointness[self._class_term_ids]):
            if left < right and left in type_atoms and right in type_atoms:
                text = f"{self._get_class_label(left)} and {self._get_class_label(right)} are disjoint"
                yield WeightedRule(text, AXIOM_WEIGHT, (type_atoms[left], type_atoms[right]))

    def translate_domains_and_ranges(self) -> Iterator[WeightedRule]:
        """No subject has a class that is disjoint with every class of its property's domain; likewise for the range."""
        for row, class_index in _iter_cells(self._excluded_classes):
            term_id, is_range = divmod(row, 2)
            if class_index not in self._type_atom_by_class:
                continue
            iri = self._ontology.iris[term_id]
            if iri in self._relation_ids:
                position = "range" if is_range else "domain"
                text = (
                    f"the {position} of {self._vocabulary.get_label(iri)} excludes {self._get_class_label(class_index)}"
                )
                property_atom = Atom.from_directed_relation(2 * self._relation_ids[iri] + is_range, "?a", "?b")
                yield WeightedRule(text, AXIOM_WEIGHT, (property_atom, self._type_atom_by_class[class_index]))

    def find_disjoint_roles(self, hierarchy: PropertyHierarchy) -> sparse.Matrix:
        """Pair each directed relation with the relations and classes that its own or inherited domain excludes."""
        alternatives = self._list_closed_domains()[:, self._class_term_ids]
        excluded_counts = (alternatives @ self._excluded_classes.T).tocsr()
        alternative_counts = sparse.sum_rows(alternatives)[sparse.get_row_indices(excluded_counts)]
        disjoint_properties = sparse.filter_entries(excluded_counts, excluded_counts.data == alternative_counts)
        entity_ids = encode_ids(pl.Series(self._class_iris, dtype=pl.String), self._vocabulary.entities)
        shape = len(entity_ids), len(self._vocabulary.entities)
        class_entities = sparse.build_incidence_matrix(
            entity_ids.is_not_null().arg_true().to_numpy(), entity_ids.drop_nulls().to_numpy(), shape
        )
        implied = hierarchy.map_relations(self._ontology.iris)
        excluded_memberships = implied @ self._excluded_classes @ class_entities
        blocks = [[implied @ disjoint_properties @ implied.T, excluded_memberships], [excluded_memberships.T, None]]
        return sp.block_array(blocks, format="csr")

    def _list_closed_domains(self) -> sparse.Matrix:
        """Return directed properties × the alternatives of their domain, without the lists that are not exhaustive."""
        domains = self._ontology.terms.domains_and_ranges
        open_mask = self._ontology.terms.open_domain_mask[sparse.get_row_indices(domains) // 2]
        return sparse.filter_entries(domains, ~open_mask)

    def _find_excluded_classes(self) -> sparse.Matrix:
        """Return directed properties × the classes that are disjoint with every alternative of their domain."""
        domains = self._list_closed_domains()
        disjoint_counts = domains @ self._disjointness
        declared_counts = sparse.sum_rows(domains)[sparse.get_row_indices(disjoint_counts)]
        return sparse.replace_data(sparse.filter_entries(disjoint_counts, disjoint_counts.data == declared_counts), 1)

    def _get_class_label(self, class_index: int) -> str:
        return self._vocabulary.get_label(self._class_iris[class_index])


def _iter_cells(matrix: sparse.Matrix) -> Iterator[tuple[int, int]]:
    """Iterate over the (row, column) of each stored entry."""
    return zip(sparse.get_row_indices(matrix).tolist(), matrix.indices.tolist(), strict=True)
