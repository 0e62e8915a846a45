"""The Alignment format of the OAEI. It is read as plain XML, because real files are often not valid RDF/XML."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urljoin
from xml.sax.saxutils import escape, quoteattr

from graphweld.errors import InputError, ParseError
from graphweld.evidence import replace_control_characters
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import DIFFERENT_FROM, GW, RDF, SAME_AS, XSD, get_source_graph_iri
from graphweld.results.fields import IriExpander, parse_confidence, parse_status
from graphweld.results.mapping_context import MappingContext, StatementFile
from graphweld.results.relations import (
    RELATION_BY_PREDICATE,
    SUBSUMPTIONS,
    DirectedPredicate,
    MappingRelation,
    canonicalize_triple,
    find_named_relation,
)
from graphweld.statements import Statement, Triple
from graphweld.store.provenance import Run

ALIGNMENT_NAMESPACE = "http://knowledgeweb.semanticweb.org/heterogeneity/alignment#"
_RESOURCE_XPATH = "(*[local-name()=$tag]//@*[local-name()='resource' or local-name()='about'])"


def serialize_alignment(mappings: Sequence[Statement], context: MappingContext, run: Run | None) -> str:
    """Serialize each asserted statement as a Cell, with additional elements for its predicate and its evidence.

    The format cannot negate a relation, so the negations of `context` are extension elements, which other tools skip.
    """
    source_names = (run.inputs[0], run.inputs[-1]) if run else ()
    ontologies = "".join(
        f"<onto{number}><Ontology rdf:about={quoteattr(get_source_graph_iri(name))}/></onto{number}>\n"
        for number, name in enumerate(source_names, 1)
    )
    negations = "".join(f"<gw:negated>{escape(' '.join(item.triple))}</gw:negated>\n" for item in context.negations)
    cells = "".join(_serialize_cell(item, item.subject in context.second_source_subjects) for item in mappings)
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<rdf:RDF xmlns="{ALIGNMENT_NAMESPACE}" xmlns:rdf="{RDF}" xmlns:gw="{GW}">\n'
        f"<Alignment>\n<xml>yes</xml>\n<level>0</level>\n<type>**</type>\n{negations}{ontologies}{cells}</Alignment>\n"
        "</rdf:RDF>\n"
    )


def _serialize_cell(statement: Statement, is_subject_second: bool) -> str:
    """entity1 must belong to the first ontology, so a subsumption from the second one is reversed."""
    relation = RELATION_BY_PREDICATE.get(statement.predicate)
    entities = [statement.subject, statement.object]
    if is_subject_second and relation in SUBSUMPTIONS:
        entities.reverse()
        relation = MappingRelation.BROADER if relation is MappingRelation.NARROWER else MappingRelation.NARROWER
    return (
        "<map><Cell>\n"
        f" <entity1 rdf:resource={quoteattr(entities[0])}/>\n"
        f" <entity2 rdf:resource={quoteattr(entities[1])}/>\n"
        f" <relation>{escape(relation.value if relation else statement.predicate)}</relation>\n"
        f' <measure rdf:datatype="{XSD}float">{statement.confidence}</measure>\n'
        f" <rdf:predicate rdf:resource={quoteattr(statement.predicate)}/>\n"
        f" <gw:evidence>{escape(replace_control_characters(statement.evidence))}</gw:evidence>\n"
        "</Cell></map>\n"
    )


def read_alignment(root: Any, source_label: object) -> StatementFile:
    """Read the cells below an lxml element. Raises ParseError with the line of an invalid cell.

    An incompatibility is a negated equivalence. A cell whose relation is neither known nor an IRI is skipped.
    """
    statements = []
    negations = []
    for element in root.iter("{*}Cell", f"{{{GW}}}negated"):
        try:
            if element.tag.endswith("negated"):
                negations.append(_read_negation(element))
            elif statement := _read_cell(element):
                if statement.predicate == DIFFERENT_FROM and element.find("{*}predicate") is None:
                    negations.append(statement._replace(predicate=SAME_AS))
                else:
                    statements.append(statement)
        except InputError as error:
            raise ParseError(source_label, element.sourceline, str(error)) from error
    return StatementFile(statements, MappingContext(negations=negations))


def _read_negation(element: Any) -> Statement:
    iris = list(map(parse_iri, (element.text or "").split()))
    if len(iris) != 3:
        raise InputError(f"expected a subject, a predicate and an object, but got {len(iris)} IRIs")
    return Statement(iris[0], iris[1], iris[2], 1.0)


def _read_cell(cell: Any) -> Statement | None:
    triple = _read_triple(cell)
    if triple is None:
        return None
    confidence = parse_confidence(_read_value(cell, "measure"))
    status = parse_status(_read_value(cell, "status"))
    return Statement(*triple, confidence, cell.findtext("{*}evidence") or "", status)


def _read_triple(cell: Any) -> Triple | None:
    """The element rdf:predicate only refines the relation, so it is ignored if a person has changed that."""
    first_entity = _read_resource(cell, "entity1")
    second_entity = _read_resource(cell, "entity2")
    relation_text = _read_value(cell, "relation") or "="
    predicate = _read_resource(cell, "predicate") if cell.find("{*}predicate") is not None else None
    relation = DirectedPredicate(relation_text) if relation_text == predicate else _parse_relation(relation_text)
    if relation is None:
        return None
    triple = relation.create_triple(first_entity, second_entity)
    if predicate:
        for refined_triple in (first_entity, predicate, second_entity), (second_entity, predicate, first_entity):
            if canonicalize_triple(refined_triple) == canonicalize_triple(triple):
                return refined_triple
    return triple


def _parse_relation(text: str) -> DirectedPredicate | None:
    """Parse a relation's symbol or class name, or an IRI, which may end in such a name."""
    iri = IriExpander().expand_iri(text) if ":" in text else None
    if iri in RELATION_BY_PREDICATE:
        return DirectedPredicate(iri)
    return find_named_relation(text) or (DirectedPredicate(iri) if iri else None)


def _read_value(cell: Any, name: str) -> str | None:
    """Return a property of `cell` in any form that RDF/XML allows: an element's text or resource, or an attribute."""
    xpath = "*[local-name()=$name]/@*[local-name()='resource'] | *[local-name()=$name]/text() | @*[local-name()=$name]"
    return next(filter(None, map(str.strip, cell.xpath(xpath, name=name))), None)


def _read_resource(cell: Any, tag: str) -> str:
    """Return the one IRI in the child element `tag`, resolved against xml:base."""
    iris = cell.xpath(_RESOURCE_XPATH, tag=tag)
    if not iris:
        raise InputError(f"this cell's {tag} is missing")
    if len(iris) > 1:
        raise InputError(f"this cell's {tag} is an expression, not one entity")
    iri = iris[0]
    return parse_iri(urljoin(cell.base, iri) if cell.base and ":" not in iri else iri)
