"""Translates an OBO document to OWL in N-Triples, as in section 5 of the OBO 1.4 specification.

A variable that ends in `_term` holds N-Triples syntax. Blank nodes are numbered, so equal files give equal bytes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import pyoxigraph as ox

from graphweld.errors import InputError, ParseError
from graphweld.rdf.obo_identifiers import OBO_IN_OWL, IdentifierExpander
from graphweld.rdf.obo_syntax import Clause, Frame, parse_frames
from graphweld.rdf.vocabulary import OBO, OWL, RDF, RDF_TYPE, RDFS, XSD

_Properties: TypeAlias = Sequence[tuple[str, str]]  # each a predicate IRI and an object term

_CLASS_BY_FRAME_TYPE = {"term": OWL + "Class", "typedef": OWL + "ObjectProperty", "instance": OWL + "NamedIndividual"}
_XREF = OBO_IN_OWL + "hasDbXref"
# Tags whose value is free text. Any tag that this module does not name is one too, with a property in oboInOwl.
_PREDICATE_BY_TEXT_TAG = {
    "name": RDFS + "label",
    "comment": RDFS + "comment",
    "remark": RDFS + "comment",
    "namespace": OBO_IN_OWL + "hasOBONamespace",
    "alt_id": OBO_IN_OWL + "hasAlternativeId",
    "format-version": OBO_IN_OWL + "hasOBOFormatVersion",
    "data-version": OWL + "versionInfo",
}
_PREDICATE_BY_QUOTED_TAG = {
    "def": OBO + "IAO_0000115",
    "expand_expression_to": OBO + "IAO_0000424",
    "expand_assertion_to": OBO + "IAO_0000425",
}
# Tags whose value is one identifier: in any frame, and by frame type.
_PREDICATE_BY_REFERENCE_TAG = {
    "subset": OBO_IN_OWL + "inSubset",
    "replaced_by": OBO + "IAO_0100001",
    "consider": OBO_IN_OWL + "consider",
    "use_term": OBO_IN_OWL + "consider",
}
_PREDICATE_BY_AXIOM_TAG = {
    ("term", "equivalent_to"): OWL + "equivalentClass",
    ("term", "disjoint_from"): OWL + "disjointWith",
    ("typedef", "is_a"): RDFS + "subPropertyOf",
    ("typedef", "intersection_of"): RDFS + "subPropertyOf",
    ("typedef", "equivalent_to"): OWL + "equivalentProperty",
    ("typedef", "disjoint_from"): OWL + "propertyDisjointWith",
    ("typedef", "inverse_of"): OWL + "inverseOf",
    ("typedef", "domain"): RDFS + "domain",
    ("typedef", "range"): RDFS + "range",
    ("instance", "instance_of"): RDF_TYPE,
}
_TRUE_TERM = f'"true"^^<{XSD}boolean>'
# Boolean tags, with the predicate and the object that they state if they are true.
_PROPERTY_BY_FLAG_TAG = {
    "is_obsolete": (OWL + "deprecated", _TRUE_TERM),
    "is_anti_symmetric": (OBO + "IAO_0000427", _TRUE_TERM),
    "is_transitive": (RDF_TYPE, f"<{OWL}TransitiveProperty>"),
    "is_symmetric": (RDF_TYPE, f"<{OWL}SymmetricProperty>"),
    "is_asymmetric": (RDF_TYPE, f"<{OWL}AsymmetricProperty>"),
    "is_reflexive": (RDF_TYPE, f"<{OWL}ReflexiveProperty>"),
    "is_functional": (RDF_TYPE, f"<{OWL}FunctionalProperty>"),
    "is_inverse_functional": (RDF_TYPE, f"<{OWL}InverseFunctionalProperty>"),
}
_SYNONYM_SCOPES = ("EXACT", "BROAD", "NARROW", "RELATED")
_SYNONYM_TAGS = {"synonym", *(f"{scope.lower()}_synonym" for scope in _SYNONYM_SCOPES)}  # the latter are from OBO 1.0
_XREF_TAGS = {"xref", "xref_analog", "xref_unknown", "xref_unk"}
_CHAIN_TAGS = {"holds_over_chain", "equivalent_to_chain", "transitive_over"}
_OPERATOR_BY_DEFINITION_TAG = {"intersection_of": OWL + "intersectionOf", "union_of": OWL + "unionOf"}
_SUPERPROPERTY_BY_HEADER_TAG = {
    "subsetdef": OBO_IN_OWL + "SubsetProperty",
    "synonymtypedef": OBO_IN_OWL + "SynonymTypeProperty",
}
_PREDICATE_BY_CARDINALITY_QUALIFIER = {
    "cardinality": OWL + "qualifiedCardinality",
    "minCardinality": OWL + "minQualifiedCardinality",
    "maxCardinality": OWL + "maxQualifiedCardinality",
}
_LOGICAL_QUALIFIERS = {*_PREDICATE_BY_CARDINALITY_QUALIFIER, "all_only", "all_some", "gci_relation", "gci_filler"}


class OboTranslation(NamedTuple):
    ntriples: bytes
    prefixes: dict[str, str]  # the namespace of each ID space
    notes: list[str]  # what was omitted


def translate_obo(text: str, source_label: object, default_ontology_id: str) -> OboTranslation:
    """Translate a document. Imports become triples, and are not followed. Raises ParseError with the line.

    `default_ontology_id` gives unprefixed identifiers a namespace if the header has no `ontology` clause.
    """
    header, *stanzas = parse_frames(text, source_label)
    if not (header.clauses or stanzas):
        raise ParseError(source_label, None, "it is empty")
    translator = _Translator(header, default_ontology_id)
    try:
        return translator.translate_stanzas(stanzas)
    except InputError as error:
        raise ParseError(source_label, translator.line_number, str(error)) from error


class _Translator:
    """Collects the triples of one document. `line_number` is that of the clause or stanza that is being translated."""

    def __init__(self, header: Frame, default_ontology_id: str) -> None:
        self.line_number = header.line_number
        self._header = header
        self._expander = IdentifierExpander(header.find_text("ontology") or default_ontology_id)
        self._lines: list[str] = []
        self._blank_node_count = 0
        self._omission_counts: Counter[str] = Counter()
        self._annotation_predicates = {RDFS + "label", RDFS + "comment", _XREF}
        self._annotation_relations: set[str] = set()  # their relationships hold between the classes themselves
        self._scope_by_synonym_type: dict[str, str] = {}
        self._default_namespace = header.find_text("default-namespace")

    def translate_stanzas(self, stanzas: list[Frame]) -> OboTranslation:
        for clause in self._iter_clauses(self._header.list_clauses("idspace")):
            words, strings, _ = clause.split_tokens()
            self._expander.declare_idspace(*_take_arguments(clause, words + strings, "prefix", "IRI"))
        relation_ids = []
        for typedef in (stanza for stanza in stanzas if stanza.type == "typedef"):
            relation_id = self._get_id(typedef)
            relation_ids.append(relation_id)
            self._expander.declare_relation(relation_id, typedef)
            if "true" in (typedef.find_text("is_metadata_tag"), typedef.find_text("is_class_level")):
                self._annotation_relations.add(relation_id)
        self._translate_header()
        for stanza in stanzas:
            if stanza.type in _CLASS_BY_FRAME_TYPE:
                self._translate_stanza(stanza)
            else:
                self._omission_counts[f"stanzas of the unknown type [{stanza.type}]"] += 1
        for predicate in sorted(self._annotation_predicates - set(map(self._expander.expand_id, relation_ids))):
            if not predicate.startswith((RDF, RDFS, OWL)):
                self._add_triple(f"<{predicate}>", RDF_TYPE, f"<{OWL}AnnotationProperty>")
        notes = [f"left out {description} ({count}×)" for description, count in self._omission_counts.items()]
        return OboTranslation("".join(self._lines).encode(), self._expander.prefixes, notes)

    def _iter_clauses(self, clauses: list[Clause]) -> Iterator[Clause]:
        for clause in clauses:
            self.line_number = clause.line_number
            yield clause

    def _get_id(self, stanza: Frame) -> str:
        id_clauses = stanza.list_clauses("id")
        self.line_number = id_clauses[:2][-1].line_number if id_clauses else stanza.line_number
        if len(id_clauses) > 1:
            raise InputError("this is the second id of one stanza. Start each stanza with a line such as [Term]")
        if not (id_clauses and id_clauses[0].value):
            raise InputError("this stanza has no id")
        return id_clauses[0].text

    # Frames

    def _translate_header(self) -> None:
        ontology_term = f"<{self._expander.ontology_iri}>"
        self._add_triple(ontology_term, RDF_TYPE, f"<{OWL}Ontology>")
        for clause in self._iter_clauses(self._header.clauses):
            if clause.tag == "id":
                raise InputError("this id is outside a stanza. Put a line such as [Term] above it")
            if clause.tag == "import":
                is_url = "://" in clause.text
                imported_id = clause.text if is_url else clause.text.removesuffix(".obo")
                self._add_triple(ontology_term, OWL + "imports", f"<{IdentifierExpander(imported_id).ontology_iri}>")
            elif clause.tag in _SUPERPROPERTY_BY_HEADER_TAG:
                self._translate_declaration(clause)
            elif clause.tag == "owl-axioms":
                self._omission_counts["the header's owl-axioms, which the OWL release has"] += 1
            elif clause.tag not in ("ontology", "idspace"):
                self._translate_annotation(ontology_term, clause)

    def _translate_declaration(self, clause: Clause) -> None:
        """Translate a subsetdef or a synonymtypedef."""
        words, strings, _ = clause.split_tokens()
        (identifier,) = _take_arguments(clause, words, "identifier")
        subject_term = self._format_id(identifier)
        self._add_triple(subject_term, RDF_TYPE, f"<{OWL}AnnotationProperty>")
        self._add_triple(subject_term, RDFS + "subPropertyOf", f"<{_SUPERPROPERTY_BY_HEADER_TAG[clause.tag]}>")
        self._annotation_predicates.add(_SUPERPROPERTY_BY_HEADER_TAG[clause.tag])
        for description in strings:
            self._add_triple(subject_term, RDFS + "comment", _format_literal(description))
        if words[-1] in _SYNONYM_SCOPES:
            self._scope_by_synonym_type[identifier] = words[-1]

    def _translate_stanza(self, stanza: Frame) -> None:
        identifier = self._get_id(stanza)
        subject_term = self._format_id(identifier)
        is_metadata = stanza.type == "typedef" and stanza.find_text("is_metadata_tag") == "true"
        class_iri = OWL + "AnnotationProperty" if is_metadata else _CLASS_BY_FRAME_TYPE[stanza.type]
        self._add_triple(subject_term, RDF_TYPE, f"<{class_iri}>")
        self._add_annotation(subject_term, OBO_IN_OWL + "id", _format_literal(identifier))
        if self._expander.is_shorthand(identifier):
            self._add_annotation(subject_term, OBO_IN_OWL + "shorthand", _format_literal(identifier))
        if self._default_namespace and stanza.find_text("namespace") is None:
            self._add_annotation(
                subject_term, _PREDICATE_BY_TEXT_TAG["namespace"], _format_literal(self._default_namespace)
            )
        operand_terms_by_tag: dict[str, list[str]] = {}
        for clause in self._iter_clauses(stanza.clauses):
            if stanza.type == "term" and clause.tag in _OPERATOR_BY_DEFINITION_TAG:
                operand_terms_by_tag.setdefault(clause.tag, []).append(self._add_class_expression(clause))
            elif clause.tag != "id" and not self._translate_axiom(subject_term, stanza.type, clause):
                self._translate_annotation(subject_term, clause)
        for tag, operand_terms in operand_terms_by_tag.items():
            expression_term = self._add_boolean_class(_OPERATOR_BY_DEFINITION_TAG[tag], operand_terms)
            if len(operand_terms) > 1:
                self._add_triple(subject_term, OWL + "equivalentClass", expression_term)
            elif tag == "intersection_of":  # a definition needs two operands, so this one is incomplete
                self._add_triple(subject_term, RDFS + "subClassOf", expression_term)
            else:
                self._add_triple(expression_term, RDFS + "subClassOf", subject_term)

    # Clauses

    def _translate_axiom(self, subject_term: str, frame_type: str, clause: Clause) -> bool:
        """Translate a clause that has logical meaning in a frame of `frame_type`. Returns False for any other."""
        tag = clause.tag
        if tag == "relationship":
            relation_id, target_id = _take_arguments(clause, clause.split_tokens().words, "relation", "target")
            if frame_type == "term" and relation_id not in self._annotation_relations:
                self._add_subclass_axiom(subject_term, clause)
            else:
                self._add_axiom(subject_term, self._expander.expand_id(relation_id), self._format_id(target_id), clause)
        elif (frame_type, tag) == ("term", "is_a"):
            self._add_subclass_axiom(subject_term, clause)
        elif predicate := _PREDICATE_BY_AXIOM_TAG.get((frame_type, tag)):
            self._add_axiom(subject_term, predicate, self._format_target(clause), clause)
        elif (frame_type, tag) == ("typedef", "union_of"):
            self._add_axiom(self._format_target(clause), RDFS + "subPropertyOf", subject_term, clause)
        elif frame_type == "typedef" and tag in _CHAIN_TAGS:
            if tag == "transitive_over":
                chain_terms = [subject_term, self._format_target(clause)]
            else:
                relation_ids = _take_arguments(clause, clause.split_tokens().words, "relation", "second relation")
                chain_terms = list(map(self._format_id, relation_ids))
            self._add_axiom(subject_term, OWL + "propertyChainAxiom", self._add_list(chain_terms), clause)
        else:
            return False
        return True

    def _translate_annotation(self, subject_term: str, clause: Clause) -> None:
        tag = clause.tag
        if tag in _PROPERTY_BY_FLAG_TAG:
            if clause.text.lower() not in ("true", "false"):
                raise InputError(f"{tag} must be true or false; got {clause.text[:80]!r}")
            if clause.text.lower() == "true":
                self._add_axiom(subject_term, *_PROPERTY_BY_FLAG_TAG[tag], clause)
        elif tag in _PREDICATE_BY_REFERENCE_TAG:
            self._add_annotation(subject_term, _PREDICATE_BY_REFERENCE_TAG[tag], self._format_target(clause), clause)
        elif tag in _PREDICATE_BY_QUOTED_TAG or tag in _SYNONYM_TAGS:
            self._translate_quoted_text(subject_term, clause)
        elif tag in _XREF_TAGS:
            xref, _, description = clause.text.partition(' "')
            annotations = [(RDFS + "label", _format_literal(description.removesuffix('"')))] if description else []
            self._add_annotation(subject_term, _XREF, _format_literal(xref.strip()), clause, annotations)
        elif tag == "property_value":
            self._translate_property_value(subject_term, clause)
        elif clause.value:
            predicate = _PREDICATE_BY_TEXT_TAG.get(tag) or self._expander.expand_id(f"oboInOwl:{tag}")
            self._add_annotation(subject_term, predicate, _format_literal(clause.text), clause)

    def _translate_quoted_text(self, subject_term: str, clause: Clause) -> None:
        """Translate a definition or a synonym."""
        words, strings, xrefs = clause.split_tokens()
        if len(strings) != 1 or not clause.value.startswith('"'):
            raise InputError(
                f'{clause.tag} needs one text in double quotes, with \\" for a quote; got {clause.value[:80]!r}'
            )
        annotations = [(_XREF, _format_literal(xref)) for xref in xrefs]
        predicate = _PREDICATE_BY_QUOTED_TAG.get(clause.tag)
        if predicate is None:
            synonym_types = [word for word in words if word.upper() not in _SYNONYM_SCOPES]
            scopes = [
                *(word for word in (*words, clause.tag.removesuffix("_synonym")) if word.upper() in _SYNONYM_SCOPES),
                *filter(None, map(self._scope_by_synonym_type.get, synonym_types)),
                "RELATED",
            ]
            predicate = f"{OBO_IN_OWL}has{scopes[0].title()}Synonym"
            annotations += [(OBO_IN_OWL + "hasSynonymType", self._format_id(name)) for name in synonym_types]
        self._add_annotation(subject_term, predicate, _format_literal(strings[0]), clause, annotations)

    def _translate_property_value(self, subject_term: str, clause: Clause) -> None:
        words, strings, _ = clause.split_tokens()
        property_id, value = _take_arguments(clause, [*words[:1], *strings, *words[1:]], "property", "value")
        datatype_ids = words[1:] if strings else words[2:]
        predicate = self._expander.expand_id(property_id.removesuffix(":"))
        if strings or datatype_ids:
            datatype = self._expander.expand_id(datatype_ids[0]) if datatype_ids else XSD + "string"
            object_term = str(ox.Literal(value, datatype=ox.NamedNode(datatype)))
        else:
            object_term = self._format_id(value)
        self._add_annotation(subject_term, predicate, object_term, clause)

    def _add_subclass_axiom(self, subject_term: str, clause: Clause) -> None:
        qualifiers = dict(clause.qualifiers)
        if "gci_relation" in qualifiers and "gci_filler" in qualifiers:  # the axiom holds only for a subclass
            filler = (OWL + "someValuesFrom", self._format_id(qualifiers["gci_filler"]))
            condition_term = self._add_restriction(qualifiers["gci_relation"], filler)
            subject_term = self._add_boolean_class(OWL + "intersectionOf", [subject_term, condition_term])
        superclass_term = self._format_target(clause) if clause.tag == "is_a" else self._add_class_expression(clause)
        self._add_axiom(subject_term, RDFS + "subClassOf", superclass_term, clause)

    def _add_class_expression(self, clause: Clause) -> str:
        """Return the term of a class, or of a relation and a class with the clause's qualifiers."""
        words = clause.split_tokens().words
        if len(words) < 2:
            return self._format_target(clause)
        relation_id = words[0]
        class_term = self._format_id(words[1])
        qualifiers = dict(clause.qualifiers)
        restrictions: list[_Properties] = []
        for name, predicate in _PREDICATE_BY_CARDINALITY_QUALIFIER.items():
            if name in qualifiers:
                if not (qualifiers[name].isascii() and qualifiers[name].isdigit()):
                    raise InputError(f"{name} must be a non-negative integer; got {qualifiers[name][:80]!r}")
                count_term = f'"{qualifiers[name]}"^^<{XSD}nonNegativeInteger>'
                restrictions.append([(predicate, count_term), (OWL + "onClass", class_term)])
        if not restrictions:
            is_universal = qualifiers.get("all_only") == "true"
            if is_universal:
                restrictions.append([(OWL + "allValuesFrom", class_term)])
            if not is_universal or qualifiers.get("all_some") == "true":
                restrictions.append([(OWL + "someValuesFrom", class_term)])
        restriction_terms = [self._add_restriction(relation_id, *properties) for properties in restrictions]
        return self._add_boolean_class(OWL + "intersectionOf", restriction_terms)

    def _format_target(self, clause: Clause) -> str:
        return self._format_id(*_take_arguments(clause, clause.split_tokens().words, "identifier"))

    def _format_id(self, identifier: str) -> str:
        return f"<{self._expander.expand_id(identifier)}>"

    # Triples

    def _add_annotation(
        self,
        subject_term: str,
        predicate: str,
        object_term: str,
        clause: Clause | None = None,
        annotations: _Properties = (),
    ) -> None:
        """Like `_add_axiom`, and declare `predicate` as an annotation property, so that it is no term to match."""
        self._annotation_predicates.add(predicate)
        self._add_axiom(subject_term, predicate, object_term, clause, annotations)

    def _add_axiom(
        self, subject_term: str, predicate: str, object_term: str, clause: Clause | None, annotations: _Properties = ()
    ) -> None:
        """Add a triple, and an owl:Axiom for `annotations` and the qualifiers of `clause`, if there are any."""
        self._add_triple(subject_term, predicate, object_term)
        annotations = list(annotations)
        for name, text in clause.qualifiers if clause else ():
            if name not in _LOGICAL_QUALIFIERS:
                qualifier_id = name if ":" in name else f"oboInOwl:{name}"
                qualifier_predicate = _PREDICATE_BY_TEXT_TAG.get(name) or self._expander.expand_id(qualifier_id)
                annotations.append((qualifier_predicate, _format_literal(text)))
        if annotations:
            self._annotation_predicates.update(annotation_predicate for annotation_predicate, _ in annotations)
            self._add_blank_node(
                (RDF_TYPE, f"<{OWL}Axiom>"),
                (OWL + "annotatedSource", subject_term),
                (OWL + "annotatedProperty", f"<{predicate}>"),
                (OWL + "annotatedTarget", object_term),
                *annotations,
            )

    def _add_restriction(self, relation_id: str, *properties: tuple[str, str]) -> str:
        relation_property = (OWL + "onProperty", self._format_id(relation_id))
        return self._add_blank_node((RDF_TYPE, f"<{OWL}Restriction>"), relation_property, *properties)

    def _add_boolean_class(self, operator: str, operand_terms: list[str]) -> str:
        """Return the term of an intersection or a union. That of one operand is the operand."""
        if len(operand_terms) == 1:
            return operand_terms[0]
        return self._add_blank_node((RDF_TYPE, f"<{OWL}Class>"), (operator, self._add_list(operand_terms)))

    def _add_list(self, item_terms: list[str]) -> str:
        list_term = f"<{RDF}nil>"
        for item_term in reversed(item_terms):
            list_term = self._add_blank_node((RDF + "first", item_term), (RDF + "rest", list_term))
        return list_term

    def _add_blank_node(self, *properties: tuple[str, str]) -> str:
        self._blank_node_count += 1
        node_term = f"_:b{self._blank_node_count}"
        for predicate, object_term in properties:
            self._add_triple(node_term, predicate, object_term)
        return node_term

    def _add_triple(self, subject_term: str, predicate: str, object_term: str) -> None:
        self._lines.append(f"{subject_term} <{predicate}> {object_term} .\n")


def _take_arguments(clause: Clause, values: list[str], *names: str) -> list[str]:
    """Return one of `values` for each of `names`. Raises InputError if there are too few."""
    if len(values) < len(names):
        raise InputError(f"the {names[len(values)]} of {clause.tag} is missing; got {clause.value[:80]!r}")
    return values[: len(names)]


def _format_literal(text: str) -> str:
    return str(ox.Literal(text))
