"""The entity typers, for tests/ml/test_contract.py. All are fitted to one graph, which is also their reference."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import graphweld
from graphweld.entity_typing.features import build_entity_features, build_relations_and_memberships
from graphweld.entity_typing.models.entailment import EntailmentData, EntailmentTyper
from graphweld.entity_typing.models.etr import EtrTyper, EtrTyperData
from graphweld.entity_typing.models.hierarchical_classifier import HierarchicalTyper, HierarchicalTyperData
from graphweld.entity_typing.models.transfer import TransferData, TransferTyper
from graphweld.entity_typing.models.typer import TypeQueries, TypingProblem
from graphweld.features.node_features import build_relation_incidence
from graphweld.features.ontology import extract_ontology
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.taxonomy import Taxonomy
from graphweld.ontology_matching.models.specificity import build_relation_alignment
from tests.entity_typing.support import UNTYPED_PEOPLE, generate_league
from tests.ml.model_case import ModelCase
from tests.support import PREFIXES

DOMAIN_AXIOMS = ":bornIn rdfs:domain :Person . :playsFor rdfs:domain :Player . "


def load_league():
    """Return the graph and its typing problem."""
    with tempfile.TemporaryDirectory() as directory, graphweld.Engine() as engine:
        path = Path(directory) / "league.ttl"
        path.write_text(PREFIXES + generate_league(40) + UNTYPED_PEOPLE + DOMAIN_AXIOMS)
        graph = extract_ontology(engine._database.store, engine.load(path).graph)
    taxonomy = Taxonomy(graph.terms, np.flatnonzero(~graph.terms.is_property))
    known_classes = sparse.replace_data(graph.types @ taxonomy.term_to_classes, 1)
    no_classes = sparse.filter_entries(known_classes, np.zeros(known_classes.nnz, bool))
    return graph, TypingProblem(taxonomy, known_classes, no_classes)


def create_entailment_data():
    graph, problem = load_league()
    return EntailmentData(problem, graph.terms, build_relations_and_memberships(graph))


def create_hierarchical_data():
    graph, problem = load_league()
    empty_names = pl.Series([""] * len(graph.nodes))
    graph_data = EntailmentData(problem, graph.terms, build_relations_and_memberships(graph))
    return HierarchicalTyperData(graph_data, build_entity_features(graph, empty_names, ()))


def create_transfer_data():
    graph, problem = load_league()
    term_ids = np.arange(len(graph.iris))
    return TransferData(
        problem=problem,
        graph_terms=graph.terms,
        graph_relations=build_relations_and_memberships(graph),
        reference_terms=graph.terms,
        reference_relations=build_relation_incidence(graph),
        reference_classes=problem.known_classes,
        similar_terms=Pairs.from_arrays(term_ids, term_ids),
    )


def create_etr_data():
    graph, problem = load_league()
    property_ids = np.flatnonzero(graph.terms.is_property)
    alignment = build_relation_alignment(property_ids, property_ids, (len(graph.iris), len(graph.iris)))
    relations = build_relation_incidence(graph)
    return EtrTyperData(problem, relations, alignment, graph.terms, relations, graph.types)


def query_untyped_entities(data):
    return TypeQueries(np.flatnonzero(~data.problem.typed_mask))


MODEL_CASES = {
    "entailment_typer": ModelCase(EntailmentTyper, create_entailment_data, query_untyped_entities),
    "hierarchical_typer": ModelCase(
        HierarchicalTyper, create_hierarchical_data, lambda data: query_untyped_entities(data.graph)
    ),
    "transfer_typer": ModelCase(TransferTyper, create_transfer_data, query_untyped_entities),
    "etr_typer": ModelCase(lambda: EtrTyper("trees"), create_etr_data, query_untyped_entities),
}
