"""The instances of an ontology, and the directed relations that they take part in.

For the property with the term id p, the directed relation 2p leads from its subjects, and 2p + 1 from its objects.
"""

from typing import NamedTuple

import numpy as np

from graphweld.features.ontology import Ontology
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix


class DirectedEdges(NamedTuple):
    """Each fact between two nodes, once in each direction."""

    node_ids: np.ndarray
    relation_ids: np.ndarray
    neighbour_ids: np.ndarray


def find_typable_nodes(ontology: Ontology) -> np.ndarray:
    """Return the ids of the nodes that have an IRI and are not classes, properties or concepts."""
    has_iri = ontology.nodes.str.starts_with("<") & ~ontology.nodes.str.starts_with("<http://www.w3.org/")
    is_term = ontology.nodes.is_in(("<" + ontology.iris + ">").implode())
    return (has_iri & ~is_term).arg_true().to_numpy().astype(np.int64)


def build_relation_incidence(ontology: Ontology) -> Matrix:
    """Return the incidence matrix of nodes × directed relations, which includes the properties with literal values."""
    edges = list_directed_edges(ontology)
    literal_facts = ontology.facts.drop_nulls("value")
    return sparse.build_incidence_matrix(
        np.concatenate([edges.node_ids, literal_facts["node"].to_numpy()]),
        np.concatenate([edges.relation_ids, 2 * literal_facts["term"].to_numpy()]),
        (len(ontology.nodes), 2 * len(ontology.iris)),
    )


def list_directed_edges(ontology: Ontology) -> DirectedEdges:
    facts = ontology.facts.drop_nulls("end").select("node", "term", "end")
    subject_ids, property_ids, object_ids = facts.to_numpy().astype(np.int64).T
    return DirectedEdges(
        np.concatenate([subject_ids, object_ids]),
        np.concatenate([2 * property_ids, 2 * property_ids + 1]),
        np.concatenate([object_ids, subject_ids]),
    )
