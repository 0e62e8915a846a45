"""Serializes a semantic model as an RML mapping in Turtle."""

import json
import os
import re
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from graphweld.conversion.rml.mapping import RML_NAMESPACE
from graphweld.evidence import replace_control_characters
from graphweld.rdf.vocabulary import GW
from graphweld.runtime import files
from graphweld.runtime.locations import is_url, split_location
from graphweld.semantic_modeling.semantic_model import IRI_PROPERTY, SemanticModel
from graphweld.tables import reading

PLACEHOLDER_TABLE_PATH = "table.csv"  # for a table that is not a file
_PROLOGUE = (
    f"@prefix rml: <{RML_NAMESPACE}> .\n@prefix gw: <{GW}> .\n"
    "@base <http://example.org/> .  # of the IRIs that are made"
)


def format_logical_source(source: Any, is_nested: bool, mapping_directory: files.PathLike) -> str:
    """Describe the table `source` as <#source>, by its URL or by its path relative to `mapping_directory`."""
    location, part = split_location(source) if files.is_path(source) else (PLACEHOLDER_TABLE_PATH, None)
    if is_url(location):
        path = reading.get_location_iri(location)
    else:
        path = Path(os.path.relpath(location, mapping_directory)).as_posix()
    if part:
        path += f"#{part}"
    formulation = "gw:Columns" if is_nested else "rml:CSV"
    return (
        "<#source> a rml:LogicalSource ;\n"
        f"    rml:referenceFormulation {formulation} ;\n"
        "    rml:source [ a rml:RelativePathSource ; rml:root rml:MappingDirectory ; "
        f"rml:path {_quote_string(path)} ] ."
    )


def format_mapping(
    model: SemanticModel,
    node_names: list[str],
    logical_source: str,
    key_column: str | None,
    omitted_columns: list[str],
) -> str:
    """Format one triples map for each node. `key_column` identifies the entities of the root with the most columns."""
    main_node = max(model.list_roots(), key=lambda root: len(model.get_column_properties(root)), default=None)
    blocks = [_PROLOGUE, logical_source]
    for node in range(len(model.classes)):
        blocks.append(_format_triples_map(model, node, node_names, key_column if node == main_node else None))
    if omitted_columns:
        quoted_names = ", ".join(json.dumps(name, ensure_ascii=False) for name in omitted_columns)
        blocks.append(replace_control_characters(f"# Left out: {quoted_names}"))
    return "\n\n".join(blocks) + "\n"


def _format_triples_map(model: SemanticModel, node: int, node_names: list[str], key_column: str | None) -> str:
    column_properties = model.get_column_properties(node)
    iri_column = next((name for name, iri in column_properties.items() if iri == IRI_PROPERTY), None)
    if iri_column:
        subject_map = f"rml:reference {_quote_string(iri_column)}"
    elif key_column:
        escaped_key = re.sub(r"[{}\\]", r"\\\g<0>", key_column)
        template = f"{node_names[node]}/{{{escaped_key}}}"
        subject_map = f"rml:template {_quote_string(template)}"
    else:
        subject_map = "rml:termType rml:BlankNode ; gw:unlessEmpty true"

    lines = [
        f"<#{node_names[node]}> a rml:TriplesMap",
        "rml:logicalSource <#source>",
        f"rml:subjectMap [ rml:class <{model.classes[node]}> ; {subject_map} ]",
    ]
    for column_name, property_iri in column_properties.items():
        if property_iri != IRI_PROPERTY:
            lines.append(_format_predicate_object_map(property_iri, f"rml:reference {_quote_string(column_name)}"))
    for link in model.list_outgoing_links(node):
        object_map = f"rml:parentTriplesMap <#{node_names[link.target]}>"
        lines.append(_format_predicate_object_map(link.property_iri, object_map))
    return " ;\n    ".join(lines) + " ."


def _format_predicate_object_map(property_iri: str, object_map: str) -> str:
    return f"rml:predicateObjectMap [ rml:predicate <{property_iri}> ; rml:objectMap [ {object_map} ] ]"


def _quote_string(text: str) -> str:
    return str(ox.Literal(text))
