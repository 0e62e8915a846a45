"""Exports the three-valued formal context (FCA) of a source as a table."""

from typing import IO

import numpy as np
import pyoxigraph as ox

from graphweld.errors import ResourceLimitError, check_choice
from graphweld.features.node_features import build_relation_incidence, find_typable_nodes
from graphweld.features.ontology import Ontology, extract_ontology
from graphweld.ml import sparse
from graphweld.ontology_matching.models import specificity
from graphweld.results.delimited import write_rows
from graphweld.runtime import files
from graphweld.store.provenance import Source

MAX_CELL_COUNT = 10**9
CELLS_PER_BATCH = 10**6


def write_fca_context(store: ox.Store, source: Source, of: str, target: files.PathLike | IO[bytes]) -> None:
    """Write a row for each class or entity (`of`), and a column for each direction of a property in use.

    The format is CSV if `target` is a path with that extension, and otherwise TSV. Raises ResourceLimitError for more
    than MAX_CELL_COUNT cells.
    """
    check_choice("of", of, ("classes", "entities"))
    ontology = extract_ontology(store, source.graph)
    if of == "classes":
        first_header = "class"
        context = specificity.build_class_context(ontology.terms)
        row_iris = ontology.iris
        row_ids = np.flatnonzero(~ontology.terms.is_property)
    else:
        first_header = "entity"
        context = specificity.build_entity_context(ontology.terms, build_relation_incidence(ontology), ontology.types)
        row_iris = ontology.nodes.str.strip_chars("<>")
        row_ids = find_typable_nodes(ontology)
    relation_ids = np.flatnonzero(sparse.count_per_column(context.present + context.undefined))
    cell_count = len(row_ids) * len(relation_ids)
    if cell_count > MAX_CELL_COUNT:
        raise ResourceLimitError(
            f"The context of {source.name} would have {len(row_ids):,} rows and {len(relation_ids):,} columns. "
            f"The limit is {MAX_CELL_COUNT:,} cells. Export a smaller source."
        )

    separator = "," if files.is_path(target) and files.get_extension(target) == "csv" else "\t"
    header = [first_header, *(_format_column_name(ontology, relation_id) for relation_id in relation_ids.tolist())]
    values_plus_one = (2 * context.present + context.undefined)[:, relation_ids]  # sparse, since most values are -1
    with files.open_output(target) as file:
        write_rows(file, [header], separator)
        for batch in np.array_split(row_ids, 1 + cell_count // CELLS_PER_BATCH):
            rows = (values_plus_one[batch].toarray().astype(int) - 1).tolist()
            write_rows(file, ([iri, *row] for iri, row in zip(row_iris.gather(batch), rows, strict=True)), separator)


def _format_column_name(ontology: Ontology, relation_id: int) -> str:
    """Return the property's IRI, after ^ for the inverse direction."""
    property_id, is_inverse = divmod(relation_id, 2)
    iri = ontology.iris[property_id]
    return f"^{iri}" if is_inverse else iri
