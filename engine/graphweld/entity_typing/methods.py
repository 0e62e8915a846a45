"""The built-in methods of `type`."""

from typing import Any

import numpy as np

from graphweld.entity_typing import features, term_matching
from graphweld.entity_typing.inputs import TypingInputs
from graphweld.entity_typing.models.entailment import EntailmentData, EntailmentTyper
from graphweld.entity_typing.models.etr import EtrTyper, EtrTyperData
from graphweld.entity_typing.models.hierarchical_classifier import HierarchicalTyper, HierarchicalTyperData
from graphweld.entity_typing.models.transfer import TransferData, TransferTyper
from graphweld.entity_typing.options import TypeOptions
from graphweld.entity_typing.task import FittedTyper, fit_typer
from graphweld.features.node_features import build_relation_incidence
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ontology_matching.features import ProblemBuilder
from graphweld.ontology_matching.methods import OPTIONAL_ETR_GROUPS, check_disabled_groups
from graphweld.ontology_matching.models.specificity import build_relation_alignment
from graphweld.statements import Note
from graphweld.tasks.job import Job
from graphweld.tasks.predictor import Predictor


def fit_evidence(job: Job[TypeOptions], **_: Any) -> Predictor:
    """Type by the graph's own typed entities, domains and ranges, or by transfer from a reference."""
    check_disabled_groups(job.options.without, features.OPTIONAL_FEATURE_GROUPS)
    return fit_typer(job, _fit_evidence_model)


def fit_etr(job: Job[TypeOptions], **_: Any) -> Predictor:
    """Type by the method of "Recognizing Entity Types via Properties"."""
    check_disabled_groups(job.options.without, OPTIONAL_ETR_GROUPS)
    return fit_typer(job, _fit_etr_model)


def _fit_evidence_model(job: Job[TypeOptions], inputs: TypingInputs, builder: ProblemBuilder) -> FittedTyper:
    if inputs.has_separate_reference:
        return FittedTyper(TransferTyper(job.options.seed).fit(_build_transfer_data(job, inputs, builder)))
    graph = inputs.graph
    graph_data = EntailmentData(inputs.problem, graph.terms, features.build_relations_and_memberships(graph))
    if not inputs.problem.typed_mask.any():
        return FittedTyper(EntailmentTyper().fit(graph_data))
    names = features.read_node_names(job.store, job.sources[0].graph, graph)
    entity_features = features.build_entity_features(graph, names, job.options.without)
    del names
    return FittedTyper(HierarchicalTyper(job.options.seed).fit(HierarchicalTyperData(graph_data, entity_features)))


def _build_transfer_data(job: Job[TypeOptions], inputs: TypingInputs, builder: ProblemBuilder) -> TransferData:
    graph, reference, problem = inputs
    return TransferData(
        problem=problem,
        graph_terms=graph.terms,
        graph_relations=features.build_relations_and_memberships(graph),
        reference_terms=reference.terms,
        reference_relations=build_relation_incidence(reference),
        reference_classes=sparse.replace_data(reference.types @ problem.taxonomy.term_to_classes, 1),
        similar_terms=term_matching.find_similar_terms(job, inputs, builder),
    )


def _fit_etr_model(job: Job[TypeOptions], inputs: TypingInputs, builder: ProblemBuilder) -> FittedTyper:
    graph, reference, problem = inputs
    if not len(problem.taxonomy):  # ETR needs a class; without one, every model gives the same empty result
        return _fit_evidence_model(job, inputs, builder)
    notes: list[Note] = []
    if inputs.has_separate_reference:
        links, notes = term_matching.match_terms_with_etr(job, inputs, builder)
    else:
        property_ids = np.flatnonzero(graph.terms.is_property)
        links = Pairs.from_arrays(property_ids, property_ids)
    data = EtrTyperData(
        problem=problem,
        graph_relations=build_relation_incidence(graph),
        relation_alignment=build_relation_alignment(links.left, links.right, (len(graph.iris), len(reference.iris))),
        reference_terms=reference.terms,
        reference_relations=build_relation_incidence(reference),
        reference_types=reference.types,
    )
    options = job.options
    return FittedTyper(EtrTyper(options.classifier, options.without, options.seed).fit(data), notes)
