"""The relations that a mapping can state: their predicates, and their symbols and names in the Alignment format."""

import re
from enum import Enum
from typing import NamedTuple

from graphweld.rdf.vocabulary import DIFFERENT_FROM, EQUIVALENCE_PREDICATES, OWL, RDF_TYPE, RDFS, SAME_AS, SKOS
from graphweld.statements import Triple

SSSOM = "https://w3id.org/sssom/"
NO_TERM_FOUND = SSSOM + "NoTermFound"  # stands for every term of the other source, in a negated mapping
SUBCLASS_OF = RDFS + "subClassOf"


class MappingRelation(Enum):
    """What a predicate says about its subject and its object. The value is the relation in the Alignment format."""

    EQUIVALENT = "="
    NARROWER = "<"
    BROADER = ">"
    INCOMPATIBLE = "%"
    INVERSE = OWL + "inverseOf"


RELATION_BY_PREDICATE = {
    **dict.fromkeys(sorted(EQUIVALENCE_PREDICATES), MappingRelation.EQUIVALENT),
    SUBCLASS_OF: MappingRelation.NARROWER,
    RDFS + "subPropertyOf": MappingRelation.NARROWER,
    SKOS + "broadMatch": MappingRelation.NARROWER,
    SKOS + "narrowMatch": MappingRelation.BROADER,
    SSSOM + "superClassOf": MappingRelation.BROADER,
    DIFFERENT_FROM: MappingRelation.INCOMPATIBLE,
    OWL + "disjointWith": MappingRelation.INCOMPATIBLE,
    OWL + "propertyDisjointWith": MappingRelation.INCOMPATIBLE,
    OWL + "inverseOf": MappingRelation.INVERSE,
}
SUBSUMPTIONS = (MappingRelation.NARROWER, MappingRelation.BROADER)
# The predicate that stands for a relation wherever the kind of the terms is unknown or irrelevant.
_CANONICAL_PREDICATES = {
    MappingRelation.EQUIVALENT: SAME_AS,
    MappingRelation.NARROWER: SUBCLASS_OF,
    MappingRelation.BROADER: SUBCLASS_OF,
    MappingRelation.INCOMPATIBLE: DIFFERENT_FROM,
    MappingRelation.INVERSE: OWL + "inverseOf",
}


class DirectedPredicate(NamedTuple):
    """A predicate, and whether its subject is the second of two entities."""

    predicate: str
    is_reversed: bool = False

    def create_triple(self, first_iri: str, second_iri: str) -> Triple:
        return (second_iri, self.predicate, first_iri) if self.is_reversed else (first_iri, self.predicate, second_iri)


# In lower case: the symbols and labels of the Alignment API, and the names of its classes without "Relation".
_PREDICATE_BY_RELATION_NAME = {
    name: predicate
    for predicate, names in {
        DirectedPredicate(SAME_AS): "= ≡ equiv equivalence equivalent classmapping",
        DirectedPredicate(SUBCLASS_OF): "< <= &lt; ≤ ⊑ subsumed subsumedby",
        DirectedPredicate(SUBCLASS_OF, is_reversed=True): "> >= &gt; ≥ ⊒ subsume subsumes",
        DirectedPredicate(DIFFERENT_FROM): "% >< != ≠ ⊥ incompat disjoint disjointfrom",
        DirectedPredicate(RDF_TYPE): "instanceof",
        DirectedPredicate(RDF_TYPE, is_reversed=True): "hasinstance",
    }.items()
    for name in names.split()
}
# Other tools write a predicate's local name, such as equivalentClass.
_PREDICATE_BY_RELATION_NAME |= {
    re.split("[#/]", predicate)[-1].lower(): DirectedPredicate(predicate) for predicate in RELATION_BY_PREDICATE
}


def find_named_relation(name: str) -> DirectedPredicate | None:
    """Look up a relation's symbol, label or class name, which may follow a package or a namespace.

    >>> find_named_relation("fr.inrialpes.exmo.align.impl.rel.SubsumeRelation").is_reversed
    True
    """
    local_name = re.split("[.#/:]", name.strip())[-1]
    return _PREDICATE_BY_RELATION_NAME.get(local_name.lower().removesuffix("relation"))


def canonicalize_triple(triple: Triple) -> Triple:
    """Give a mapping the canonical predicate of its relation, with the narrower term first. Others are unchanged.

    >>> canonicalize_triple(("b", SKOS + "narrowMatch", "a")) == canonicalize_triple(("a", SKOS + "broadMatch", "b"))
    True
    """
    subject, predicate, object_ = triple
    relation = RELATION_BY_PREDICATE.get(predicate)
    if relation is None:
        return triple
    canonical_predicate = DirectedPredicate(_CANONICAL_PREDICATES[relation], relation is MappingRelation.BROADER)
    return canonical_predicate.create_triple(subject, object_)


def compute_mapping_key(triple: Triple) -> Triple:
    """Return a triple that is equal for all triples that state the same, in whichever direction."""
    subject, predicate, object_ = canonicalize_triple(triple)
    if is_symmetric_mapping(predicate) and object_ < subject:
        return object_, predicate, subject
    return subject, predicate, object_


def is_symmetric_mapping(predicate: str) -> bool:
    return predicate in RELATION_BY_PREDICATE and RELATION_BY_PREDICATE[predicate] not in SUBSUMPTIONS
