"""The parser for mapping documents in R2RML, RML-Core, legacy RML and Karma's dialect of R2RML.

The vocabularies are unified by ignoring their namespaces: properties and classes are compared by local name.
"""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import pyoxigraph as ox

from graphweld.conversion.rml.definitions import (
    IRI_TERM_TYPES,
    LANGUAGE_TAG_PATTERN,
    JoinCondition,
    LogicalSource,
    PredicateObjectMap,
    RmlMapping,
    TermMap,
    TriplesMap,
)
from graphweld.errors import InputError, ParseError
from graphweld.rdf import parsing
from graphweld.rdf.vocabulary import GW, RDF, XSD

RML_NAMESPACE = "http://w3id.org/rml/"
_R2RML = "http://www.w3.org/ns/r2rml#"
_LEGACY_RML = "http://semweb.mmlab.be/ns/rml#"
_LEGACY_QL = "http://semweb.mmlab.be/ns/ql#"
_KARMA = "http://isi.edu/integration/karma/dev#"
_MAPPING_NAMESPACES = (RML_NAMESPACE, _R2RML, _LEGACY_RML, _LEGACY_QL, GW, _KARMA)
_CSVW_URL = "http://www.w3.org/ns/csvw#url"

_TRIPLES_MAP_PROPERTIES = ("logicalSource", "logicalTable", "subjectMap", "predicateObjectMap")
# A term map's position is the name of its shortcut property: subject for subjectMap, and so on.
_JOIN_POSITIONS = ("child", "parent")
_TERM_TYPES_BY_POSITION = {
    "subject": ("BlankNode", *IRI_TERM_TYPES),
    "predicate": IRI_TERM_TYPES,
    "datatype": IRI_TERM_TYPES,
    "graph": ("DefaultGraph", *IRI_TERM_TYPES),
}
_OBJECT_TERM_TYPES = ("Literal", "BlankNode", *IRI_TERM_TYPES)
# Marks gw:unlessEmpty until all triples maps are parsed, and `_resolve_blank_node_scopes` can replace it.
_UNRESOLVED_REFERENCES = ("",)
# Constant text, followed by a reference in braces or by the end of the template.
_TEMPLATE_SEGMENT = re.compile(r"((?:[^{}\\]|\\[{}\\])*+)(?:\{((?:[^{}\\]|\\[{}\\])++)\}|\Z)")


def read_mapping(source: Any) -> RmlMapping:
    """Parse a mapping from any RDF source. Raises ParseError, which names the invalid triples map."""
    return _MappingParser(parsing.read_rdf(source)).parse_mapping()


def parse_template(template: str) -> tuple[str, ...]:
    r"""Split a string template into the `parts` of a TermMap, and unescape them.

    >>> parse_template(r"a\{{b}")
    ('a{', 'b', '')
    """
    parts = []
    offset = 0
    while match := _TEMPLATE_SEGMENT.match(template, offset):
        text, reference = match.groups()
        parts.append(_unescape_template_part(text))
        if reference is None:
            return tuple(parts)
        parts.append(_unescape_template_part(reference))
        offset = match.end()
    raise InputError(
        f"the template {template!r} has an empty or unmatched brace, or a stray backslash. Escape it as \\{{ or \\\\"
    )


class _MappingParser:
    """Parses one document. Its helpers raise InputError with a clause, to which `parse_mapping` adds the context."""

    def __init__(self, document: parsing.RdfDocument) -> None:
        self._label = document.label
        self._is_legacy = False
        self._properties_by_node: dict[Any, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self._blank_node_maps: dict[Any, TermMap] = {}
        with document.translate_parse_errors():
            is_lenient = _KARMA.encode() in document.data  # Karma's models may contain invalid IRIs
            quads = ox.parse(document.data, document.format, base_iri=document.base_iri, lenient=is_lenient)
            for subject, predicate, object_, _ in quads:
                self._is_legacy |= predicate.value.startswith(_LEGACY_RML)
                objects = self._get_objects(subject, _strip_mapping_namespace(predicate.value))
                if object_ not in objects:
                    objects.append(object_)
        self._declared_base = quads.base_iri if quads.base_iri != document.base_iri else None
        karma_headers = (
            node
            for node, properties in self._properties_by_node.items()
            if "hasWorksheetHistory" in properties or "sourceName" in properties
        )
        self._karma_header = next(karma_headers, None)
        self._is_karma = self._karma_header is not None

    def parse_mapping(self) -> RmlMapping:
        triples_map_nodes = [
            node
            for node, properties in self._properties_by_node.items()
            if any(properties.get(name) for name in _TRIPLES_MAP_PROPERTIES)
        ]
        if not triples_map_nodes:
            raise ParseError(self._label, None, "it contains no triples map of R2RML or RML")
        mapping = RmlMapping(self._label, {}, self._declared_base)
        for node in triples_map_nodes:
            try:
                mapping.triples_maps[node.value] = self._parse_triples_map(node)
            except InputError as error:
                raise ParseError(self._label, None, f"in the triples map {node}, {error}") from error
        _check_parent_maps(mapping)
        mapping.has_transforms = any(properties.get("transform") for properties in self._properties_by_node.values())
        if self._is_karma:
            mapping.worksheet_history = self._get_karma_setting("hasWorksheetHistory", None) or "[]"
            mapping.base = self._get_karma_setting("hasBaseURI", self._declared_base)
        _resolve_blank_node_scopes(mapping)
        return mapping

    def _get_objects(self, node: Any, property_name: str) -> list[Any]:
        return self._properties_by_node[node][property_name]

    def _get_single_object(self, node: Any, *property_names: str, required: bool = False) -> Any:
        """Return the one value that `node` has for any of the properties, or None."""
        objects = [object_ for name in property_names for object_ in self._get_objects(node, name)]
        if len(objects) > 1 or (required and not objects):
            raise InputError(f"expected one {' or '.join(property_names)}, but found {len(objects)}")
        return objects[0] if objects else None

    def _get_text(self, node: Any, *property_names: str) -> str:
        object_ = self._get_single_object(node, *property_names)
        return "" if object_ is None else object_.value

    def _get_karma_setting(self, property_name: str, default: Any) -> Any:
        objects = self._get_objects(self._karma_header, property_name)
        return objects[0].value if objects else default

    def _parse_triples_map(self, node: Any) -> TriplesMap:
        subject = self._parse_single_term_map(node, "subject")
        subject_node = self._get_single_object(node, "subjectMap")
        subject_graphs = self._parse_term_maps(subject_node, "graph")
        predicate_object_maps = [
            PredicateObjectMap(TermMap.from_constant(RDF + "type"), self._parse_class(term), graphs=subject_graphs)
            for term in self._get_objects(subject_node, "class")
        ]
        for predicate_object_node in self._get_objects(node, "predicateObjectMap"):
            predicate_object_maps += self._parse_predicate_object_maps(predicate_object_node, subject_graphs)
        source_node = self._get_single_object(node, "logicalSource", "logicalTable", required=True)
        logical_source = self._parse_logical_source(source_node)
        return TriplesMap(logical_source, subject, predicate_object_maps, self._get_text(node, "baseIRI") or None)

    def _parse_class(self, term: Any) -> TermMap:
        """Parse a value of rr:class. Karma also allows a template, to take the class from a column."""
        if isinstance(term, ox.NamedNode):
            return TermMap.from_constant(term.value)
        if not self._is_karma:
            raise InputError(f"the class {term} is not an IRI")
        return TermMap("KarmaIRI", self._split_template(term.value), is_template=True)

    def _parse_predicate_object_maps(self, node: Any, subject_graphs: list[TermMap]) -> list[PredicateObjectMap]:
        """Return one map for each combination of a predicate and an object of `node`."""
        object_maps = self._parse_term_maps(node, "object")
        parent_joins = []
        for object_node in self._get_objects(node, "objectMap"):
            if parent_name := self._get_text(object_node, "parentTriplesMap"):
                parent_joins.append((parent_name, self._parse_join_conditions(object_node)))
        predicate_maps = self._parse_term_maps(node, "predicate")
        graphs = subject_graphs + self._parse_term_maps(node, "graph")
        if not predicate_maps or not (object_maps or parent_joins):
            raise InputError("a predicate-object map needs a predicate and an object")
        combinations = []
        for predicate_map in predicate_maps:
            for object_map in object_maps:
                combinations.append(PredicateObjectMap(predicate_map, object_map, graphs=graphs))
            for parent_name, join_conditions in parent_joins:
                combinations.append(PredicateObjectMap(predicate_map, None, parent_name, join_conditions, graphs))
        return combinations

    def _parse_join_conditions(self, object_node: Any) -> list[JoinCondition]:
        return [
            JoinCondition(self._parse_single_term_map(node, "child"), self._parse_single_term_map(node, "parent"))
            for node in self._get_objects(object_node, "joinCondition")
        ]

    def _parse_logical_source(self, node: Any) -> LogicalSource:
        source = self._get_single_object(node, "source")
        path = source.value if isinstance(source, ox.Literal) else self._get_text(source, "path", _CSVW_URL)
        formulation = _strip_mapping_namespace(self._get_text(node, "referenceFormulation"))
        iterator = self._get_text(node, "iterator")
        table = self._get_text(node, "tableName")
        query = self._get_text(node, "sqlQuery", "query")
        if iterator and formulation == "SQL2008Table":
            table = iterator
            query = ""
        elif iterator and formulation.startswith("SQL2008"):
            table = ""
            query = iterator
        if self._is_karma:
            return LogicalSource(self._get_karma_setting("sourceName", table), "Karma", is_legacy=True)
        if table or query:
            return LogicalSource(table=table, query=query)
        if not path:
            raise InputError("its logical source names no file, table or query. Logical views are not supported")
        null_values = tuple(term.value for term in self._get_objects(source, "null"))
        return LogicalSource(path, formulation, iterator, null_values=null_values, is_legacy=self._is_legacy)

    def _parse_single_term_map(self, node: Any, position: str) -> TermMap:
        self._get_single_object(node, position, position + "Map", required=True)
        term_maps = self._parse_term_maps(node, position)
        if not term_maps:
            raise _create_missing_expression_error(position)
        return term_maps[0]

    def _parse_term_maps(self, node: Any, position: str) -> list[TermMap]:
        """Parse the shortcuts and the term maps of `node` at `position`, except referencing object maps."""
        shortcuts = self._get_objects(node, position)
        if position in _JOIN_POSITIONS:
            term_maps = [TermMap.from_reference(term.value) for term in shortcuts]
        elif position == "datatype" and self._is_karma:  # Karma writes a datatype as a string, such as "xsd:int"
            term_maps = [TermMap.from_constant(re.sub("^xsd:", XSD, term.value)) for term in shortcuts if term.value]
        else:
            term_maps = [_create_constant_map(term) for term in shortcuts]
        for map_node in self._get_objects(node, position + "Map"):
            if not self._get_objects(map_node, "parentTriplesMap"):
                term_maps.append(self._parse_term_map(map_node, position))
        for term_map in term_maps:
            _check_term_map(term_map, position)
        return term_maps

    def _parse_term_map(self, node: Any, position: str) -> TermMap:
        term_type = _strip_mapping_namespace(self._get_text(node, "termType"))
        expression = self._get_single_object(node, "constant", "reference", "column", "template")
        if self._get_objects(node, "functionExecution"):
            raise InputError("functions (FNML) are not supported. Use gw:transform to name a transform plugin")
        datatype = next(iter(self._parse_term_maps(node, "datatype")), None)
        language = next(iter(self._parse_term_maps(node, "language")), None)
        if datatype and language:
            raise InputError("a literal cannot have both a datatype and a language")

        if self._get_objects(node, "constant"):
            constant = _create_constant_map(expression)
            allowed_types = IRI_TERM_TYPES if constant.term_type == "IRI" else (constant.term_type,)
            if term_type and term_type not in allowed_types:
                raise InputError(f"the constant {expression} does not have the term type {term_type}")
            return replace(constant, datatype=datatype or constant.datatype, language=language or constant.language)
        if expression is None:
            if term_type != "BlankNode":
                raise _create_missing_expression_error(position)
            return self._parse_blank_node_map(node)

        is_template = bool(self._get_objects(node, "template"))
        if not term_type:
            is_literal_object = position == "object" and (not is_template or datatype or language)
            term_type = "Literal" if is_literal_object or position in ("language", *_JOIN_POSITIONS) else "IRI"
        if term_type == "IRI" and self._is_karma:
            term_type = "KarmaIRI"
        parts = self._split_template(expression.value) if is_template else ("", expression.value, "")
        return TermMap(term_type, parts, is_template, datatype, language, self._get_text(node, "transform"))

    def _parse_blank_node_map(self, node: Any) -> TermMap:
        """Parse a term map without an expression. Every use of the same `node` generates the same blank nodes."""
        omits_empty_nodes = self._get_text(node, "unlessEmpty") == "true"
        term_map = TermMap(
            "BlankNode",
            blank_node_label=str(len(self._blank_node_maps)),
            required_references=_UNRESOLVED_REFERENCES if omits_empty_nodes else (),
        )
        return self._blank_node_maps.setdefault(node, term_map)

    def _split_template(self, template: str) -> tuple[str, ...]:
        if self._is_karma:  # its templates have no escape sequences
            return tuple(re.split(r"\{(.+?)\}", template))
        return parse_template(template)


def _strip_mapping_namespace(iri: str) -> str:
    return next((iri.removeprefix(namespace) for namespace in _MAPPING_NAMESPACES if iri.startswith(namespace)), iri)


def _unescape_template_part(part: str) -> str:
    return re.sub(r"\\(.)", r"\1", part)


def _create_constant_map(term: Any) -> TermMap:
    if isinstance(term, ox.Literal):
        if term.language:
            return TermMap("Literal", (term.value,), language=TermMap.from_constant(term.language, "Literal"))
        if term.datatype.value == XSD + "string":
            return TermMap.from_constant(term.value, "Literal")
        return TermMap("Literal", (term.value,), datatype=TermMap.from_constant(term.datatype.value))
    if _strip_mapping_namespace(term.value) == "defaultGraph":
        return TermMap("DefaultGraph")
    return TermMap.from_constant(term.value, "IRI" if isinstance(term, ox.NamedNode) else "BlankNode")


def _create_missing_expression_error(position: str) -> InputError:
    return InputError(f"a {position} map needs a constant, a reference or a template")


def _check_term_map(term_map: TermMap, position: str) -> None:
    if term_map.term_type not in _TERM_TYPES_BY_POSITION.get(position, _OBJECT_TERM_TYPES):
        raise InputError(f"a {position} cannot be a {term_map.term_type}")
    if term_map.term_type != "Literal" and (term_map.datatype or term_map.language):
        raise InputError("only a literal has a datatype or a language")
    if position == "language" and not term_map.references:
        language_tag = "".join(term_map.parts)
        if not re.match(LANGUAGE_TAG_PATTERN, language_tag):
            raise InputError(f"{language_tag!r} is not a language tag, such as en or pt-BR")


def _check_parent_maps(mapping: RmlMapping) -> None:
    """Raise ParseError unless each parent exists, and has either the child's logical source or a join condition."""
    for name, triples_map in mapping.triples_maps.items():
        for predicate_object_map in triples_map.predicate_object_maps:
            parent_name = predicate_object_map.parent_name
            if not parent_name:
                continue
            if parent_name not in mapping.triples_maps:
                raise ParseError(mapping.label, None, f"<{name}> refers to <{parent_name}>, which is not a triples map")
            has_same_source = mapping.triples_maps[parent_name].logical_source == triples_map.logical_source
            if not has_same_source and not predicate_object_map.join_conditions:
                cause = f"<{name}> and <{parent_name}> have different sources, and no join condition"
                raise ParseError(mapping.label, None, cause)


def _resolve_blank_node_scopes(mapping: RmlMapping) -> None:
    """Give each subject map without an expression the references that determine where it generates a blank node."""
    for name, triples_map in mapping.triples_maps.items():
        subject = triples_map.subject
        if subject.parts:
            continue
        if subject.required_references:
            subject = replace(subject, required_references=mapping.collect_references(name, transitive=True))
        triples_map.subject = replace(subject, scope_references=mapping.collect_references(name, transitive=False))
