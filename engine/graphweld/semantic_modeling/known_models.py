"""Reads the semantic models of other tables, which serve as training data, from their R2RML or RML mappings."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from graphweld.conversion.rml.batches import TEXT_COLUMN, Batch
from graphweld.conversion.rml.conversion import SourceResolver
from graphweld.conversion.rml.definitions import IRI_TERM_TYPES, TriplesMap
from graphweld.conversion.rml.mapping import read_mapping
from graphweld.errors import InputError, OptionError
from graphweld.rdf.vocabulary import RDF_TYPE
from graphweld.runtime import files
from graphweld.semantic_modeling.columns import ColumnSample, sample_columns
from graphweld.semantic_modeling.semantic_model import IRI_PROPERTY, ClassLink, NodeProperty, SemanticModel

_TABULAR_FORMULATIONS = "Columns", "CSV"
_MAPPING_MARKERS = b"ogicalSource", b"ogicalTable"  # of the class or the property, whose first letters differ in case


class KnownModel(NamedTuple):
    model: SemanticModel
    columns: dict[str, ColumnSample]  # by reference, with those that the model omits


def read_known_models(directory: files.PathLike) -> list[KnownModel]:
    """Read each Turtle mapping in `directory`, with the values of its table if that exists.

    Raises InputError if `directory` is not a directory, or contains no mapping.
    """
    if not Path(directory).is_dir():
        raise OptionError("known", "a directory of known models", str(directory))
    paths = sorted(path for path in Path(directory).iterdir() if files.get_extension(path) == "ttl")
    known_models = [_read_known_model(path) for path in paths if _is_mapping(path)]
    if not known_models:
        raise InputError(f"The `known` directory {directory} contains no R2RML or RML mapping with the extension .ttl.")
    return known_models


def _is_mapping(path: Path) -> bool:
    content = files.read_bytes(path)
    return any(marker in content for marker in _MAPPING_MARKERS)


def _read_known_model(path: Path) -> KnownModel:
    """Convert each triples map with a constant class to a node."""
    mapping = read_mapping(path)
    model = SemanticModel()
    node_by_map_name = {}
    for map_name, triples_map in mapping.triples_maps.items():
        if (class_iri := _find_constant_class(triples_map)) is not None:
            node_by_map_name[map_name] = model.add_node(class_iri)

    resolver = SourceResolver(mapping, None)
    columns: dict[str, ColumnSample] = {}
    for logical_source in dict.fromkeys(triples_map.logical_source for triples_map in mapping.triples_maps.values()):
        batch = None
        try:
            table = resolver.get_table(logical_source)
            if logical_source.formulation in _TABULAR_FORMULATIONS:
                columns |= sample_columns(table)
            else:
                batch = next(resolver.iter_batches(logical_source))
        except InputError:
            # Without its table, a mapping still contributes the names of its columns.
            if logical_source.path and (path.parent / logical_source.path).exists():
                raise
        for map_name, node in node_by_map_name.items():
            triples_map = mapping.triples_maps[map_name]
            if triples_map.logical_source != logical_source:
                continue
            for reference, property_iri in _iter_column_properties(triples_map):
                model.types[reference] = NodeProperty(node, property_iri)
                if reference not in columns:
                    columns[reference] = _sample_reference(reference, batch, path.stem)
            model.links += [
                ClassLink(node, rule.predicate.parts[0], node_by_map_name[rule.parent_name])
                for rule in triples_map.predicate_object_maps
                if rule.parent_name in node_by_map_name
            ]
    return KnownModel(model, columns)


def _find_constant_class(triples_map: TriplesMap) -> str | None:
    for rule in triples_map.predicate_object_maps:
        if rule.predicate.parts == (RDF_TYPE,) and rule.object and not rule.object.references:
            return rule.object.parts[0]
    return None


def _iter_column_properties(triples_map: TriplesMap) -> Iterator[tuple[str, str]]:
    """Yield the reference and the property IRI of each term map that reads exactly one column."""
    for rule in triples_map.predicate_object_maps:
        if rule.object and not rule.predicate.references and len(rule.object.references) == 1:
            yield rule.object.references[0], rule.predicate.parts[0]
    subject = triples_map.subject
    has_constant_text = any(subject.parts[::2])  # the parts alternate between constant text and references
    if subject.term_type in IRI_TERM_TYPES and not has_constant_text and len(subject.references) == 1:
        yield subject.references[0], IRI_PROPERTY


def _sample_reference(reference: str, batch: Batch | None, context: str) -> ColumnSample:
    """Sample a column that is named by the last step of a dotted path, or of Karma's JSON array of steps."""
    name = reference.removesuffix(',"values"]').rpartition('","')[2].rpartition(".")[2]
    cells = batch.get_values(reference)[TEXT_COLUMN] if batch else pl.Series(dtype=pl.String)
    return ColumnSample.from_cells(name, cells, context)
