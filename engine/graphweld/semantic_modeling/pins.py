"""Resolves the option `pins`, which restricts the semantic types of some columns."""

from collections.abc import Iterable, Mapping

from graphweld.conversion.rml.batches import create_unknown_column_error
from graphweld.errors import OptionError
from graphweld.features.term_resolver import TermResolver
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import PREFIXES
from graphweld.semantic_modeling.alignment_graph import AlignmentGraph
from graphweld.semantic_modeling.semantic_model import IRI_PROPERTY, UNMODELLED, NodeProperty


def resolve_pins(
    pins: Mapping[str, str | None], column_names: list[str], table_label: str, graph: AlignmentGraph
) -> dict[int, list[NodeProperty]]:
    """Return the allowed semantic types of each pinned column, by column index.

    A pinned class that `graph` lacks is added to it. Raises InputError for an unknown column, class or property.
    """
    for name in pins:
        if name not in column_names:
            raise create_unknown_column_error(table_label, name, column_names)
    return {column_names.index(name): _resolve_pin(pin, graph) for name, pin in pins.items()}


def _resolve_pin(pin: str | None, graph: AlignmentGraph) -> list[NodeProperty]:
    """Resolve `none`, `any`, `Class.property`, or a class and a property with a space between them."""
    if pin is None or pin.strip().lower() == "none":
        return [UNMODELLED]
    example_types = [example.semantic_type for example in graph.examples if example.semantic_type != UNMODELLED]
    if pin.strip().lower() == "any":
        return example_types or [UNMODELLED]

    terms = pin.split() if " " in pin.strip() else pin.rsplit(".", 1)
    if len(terms) != 2:
        raise OptionError("pins", "Class.property, two IRIs with a space between, any, or none", pin)
    class_name, property_name = terms
    class_iris = _resolve_term(class_name, {*graph.node_classes, *graph.schema.superclasses}, "class", graph)
    known_properties = {IRI_PROPERTY, *(semantic_type.property_iri for semantic_type in example_types)}
    property_iris = _resolve_term(property_name, known_properties, "property", graph)
    matching_types = [
        NodeProperty(node, property_iri)
        for node, property_iri in example_types
        if property_iri in property_iris and graph.node_classes[node] in class_iris and not graph.is_object_node(node)
    ]
    if matching_types:
        return matching_types
    return [NodeProperty(graph.ensure_default_node(parse_iri(class_iris[0])), parse_iri(property_iris[0]))]


def _resolve_term(name: str, known_iris: Iterable[str], kind: str, graph: AlignmentGraph) -> list[str]:
    """Return the IRIs that `name` may mean. A full IRI, or one with a standard prefix, need not be in `known_iris`."""
    iri = name.strip("<>")
    prefix, _, suffix = iri.partition(":")
    if prefix in PREFIXES:
        return [PREFIXES[prefix] + suffix]
    if prefix == "urn" or suffix.startswith("//"):
        return [iri]
    return TermResolver(sorted(known_iris), kind, get_label=graph.schema.get_label).resolve_all(name)
