"""Reads what all methods of `type` start from: the ontologies, the candidate classes and the known types."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.entity_typing.models.typer import TypingProblem
from graphweld.entity_typing.options import TypeOptions
from graphweld.features.ontology import Ontology, extract_ontology
from graphweld.features.sparql_frames import encode_ids
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermKind
from graphweld.ml.sparse import Matrix
from graphweld.ml.taxonomy import Taxonomy
from graphweld.rdf.vocabulary import RDF
from graphweld.runtime.parallel import run_in_threads
from graphweld.statements import Triple
from graphweld.tasks.job import Job

RDF_TYPE = RDF + "type"
MAX_SMALL_REFERENCE_TERMS = 5000  # in a larger reference, a label alone does not make a class a candidate


class TypingInputs(NamedTuple):
    graph: Ontology  # its nodes are the entities of `problem`
    reference: Ontology  # it supplies the classes; without the option `reference`, it is `graph`
    problem: TypingProblem

    @property
    def class_iris(self) -> pl.Series:
        """The IRIs of the taxonomy's classes."""
        return self.reference.iris.gather(self.problem.taxonomy.term_ids)

    @property
    def has_separate_reference(self) -> bool:
        return self.graph is not self.reference


def read_typing_inputs(job: Job[TypeOptions]) -> TypingInputs:
    ontologies = run_in_threads(partial(extract_ontology, job.store, source.graph) for source in job.sources)
    graph = ontologies[0]
    reference = ontologies[-1]
    taxonomy = _build_taxonomy(graph, reference)
    stated_types = _encode_stated_types(graph, graph, reference) + _encode_stated_types(reference, graph, reference)
    accepted = [triple for triple, is_accepted in job.decisions.items() if is_accepted]
    rejected = [triple for triple, is_accepted in job.decisions.items() if not is_accepted]
    accepted_classes = _encode_type_triples(accepted, graph, reference) @ taxonomy.term_to_classes
    known_classes = sparse.replace_data(stated_types @ taxonomy.term_to_classes + accepted_classes, 1)
    rejected_classes = _encode_type_triples(rejected, graph, reference)[:, taxonomy.term_ids] @ taxonomy.ancestors.T
    return TypingInputs(graph, reference, TypingProblem(taxonomy, known_classes, rejected_classes))


def _build_taxonomy(graph: Ontology, reference: Ontology) -> Taxonomy:
    """Select the classes that can have evidence: instances, a domain or range, or in a separate reference a label."""
    terms = reference.terms
    candidate_mask = sparse.count_per_column(reference.types) + sparse.count_per_column(terms.domains_and_ranges) > 0
    if graph is not reference and len(terms) <= MAX_SMALL_REFERENCE_TERMS:
        candidate_mask |= terms.kind == TermKind.CLASS
    return Taxonomy(terms, np.flatnonzero(candidate_mask & ~terms.is_property))


def _encode_stated_types(source: Ontology, graph: Ontology, reference: Ontology) -> Matrix:
    """Return the types that `source` states, as the nodes of `graph` × the terms of `reference`."""
    node_ids = encode_ids(source.nodes, graph.nodes).fill_null(-1).to_numpy()[sparse.get_row_indices(source.types)]
    term_ids = encode_ids(source.iris, reference.iris).fill_null(-1).to_numpy()[source.types.indices]
    return _build_type_matrix(node_ids, term_ids, graph, reference)


def _encode_type_triples(triples: list[Triple], graph: Ontology, reference: Ontology) -> Matrix:
    """Return the rdf:type triples among `triples`, as the nodes of `graph` × the terms of `reference`."""
    rows = [(f"<{subject}>", class_iri) for subject, predicate, class_iri in triples if predicate == RDF_TYPE]
    nodes, class_iris = pl.DataFrame(rows, {"node": pl.String, "class": pl.String}, orient="row").get_columns()
    node_ids = encode_ids(nodes, graph.nodes).fill_null(-1).to_numpy()
    term_ids = encode_ids(class_iris, reference.iris).fill_null(-1).to_numpy()
    return _build_type_matrix(node_ids, term_ids, graph, reference)


def _build_type_matrix(node_ids: np.ndarray, term_ids: np.ndarray, graph: Ontology, reference: Ontology) -> Matrix:
    """Build an incidence matrix, without the pairs in which either id is -1."""
    resolved_mask = (node_ids >= 0) & (term_ids >= 0)
    shape = len(graph.nodes), len(reference.iris)
    return sparse.build_incidence_matrix(node_ids[resolved_mask], term_ids[resolved_mask], shape)
