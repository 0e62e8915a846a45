"""The triples that subclasses, subproperties and inverse properties entail.

These are the rules cax-sco, prp-spo1, prp-inv1 and prp-inv2 of OWL 2 RL, applied to a fixed point. Terms and triples
are strings in N-Triples syntax, as in `merged`.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from graphweld.rdf.vocabulary import DIFFERENT_FROM, EQUIVALENCE_PREDICATES, OWL, RDF_TYPE, RDFS, SKOS

TYPE = f"<{RDF_TYPE}>"
SUBCLASS_OF = f"<{RDFS}subClassOf>"
SUBPROPERTY_OF = f"<{RDFS}subPropertyOf>"
INVERSE_OF = f"<{OWL}inverseOf>"
AXIOM_PREDICATES = (SUBCLASS_OF, SUBPROPERTY_OF, INVERSE_OF)
SKOS_PREDICATES = tuple(f"<{SKOS}{name}>" for name in ("broader", "narrower", "broadMatch", "narrowMatch"))
INTERPRETED_TERMS = frozenset({TYPE, *AXIOM_PREDICATES, *SKOS_PREDICATES})

# S25, S41 and S43 of the SKOS Reference. None of these properties is transitive.
_SKOS_AXIOMS = (
    f"<{SKOS}broader> {INVERSE_OF} <{SKOS}narrower>",
    f"<{SKOS}broadMatch> {INVERSE_OF} <{SKOS}narrowMatch>",
    f"<{SKOS}broadMatch> {SUBPROPERTY_OF} <{SKOS}broader>",
    f"<{SKOS}narrowMatch> {SUBPROPERTY_OF} <{SKOS}narrower>",
)
# Axioms about these are ignored, so that an entailed triple never changes the clusters or the hierarchy.
_UNENTAILED_PREDICATES = frozenset(
    {*AXIOM_PREDICATES, *(f"<{iri}>" for iri in (*EQUIVALENCE_PREDICATES, DIFFERENT_FROM))}
)


class _DirectedProperty(NamedTuple):
    term: str
    is_inverted: bool


_Node = TypeVar("_Node", str, _DirectedProperty)


class Hierarchy:
    """The class and property hierarchy of `axioms`, which are triples for which `is_axiom` holds.

    An axiom that is not in `confidences` is certain. The closure of a term is computed when a triple first uses it, so
    the time is proportional to the number of entailed triples, also with cycles and deep chains.

    >>> hierarchy = Hierarchy([f"<Novel> {SUBCLASS_OF} <Book>", f"<wrote> {INVERSE_OF} <author>"])
    >>> sorted(hierarchy.entail_triples(["<Austen> <wrote> <Emma>"]))
    ['<Emma> <author> <Austen>']
    """

    def __init__(self, axioms: Iterable[str], confidences: Mapping[str, float] = {}) -> None:
        self._superclasses: dict[str, list[tuple[str, float]]] = defaultdict(list)
        self._superproperties: dict[str, list[tuple[_DirectedProperty, float]]] = defaultdict(list)
        self._class_closures: dict[str, dict[str, float]] = {}
        self._property_closures: dict[tuple[str, bool], dict[_DirectedProperty, float]] = {}
        for axiom in (*_SKOS_AXIOMS, *axioms):
            subject, predicate, object_ = axiom.split(" ")
            confidence = confidences.get(axiom, 1.0)
            if predicate == SUBCLASS_OF:
                self._superclasses[subject].append((object_, confidence))
            elif _UNENTAILED_PREDICATES.isdisjoint((subject, object_)):
                self._superproperties[subject].append((_DirectedProperty(object_, predicate == INVERSE_OF), confidence))
                if predicate == INVERSE_OF:
                    self._superproperties[object_].append((_DirectedProperty(subject, True), confidence))
        self._superproperties.pop(TYPE, None)  # a type entails only other types

    def entail_triples(self, premises: Iterable[str]) -> set[str]:
        """Return the triples that `premises` entail, which may include some of `premises`."""
        return {triple for _, triple, _ in self.iter_entailments(premises)}

    def iter_entailments(self, premises: Iterable[str]) -> Iterator[tuple[str, str, float]]:
        """Yield (premise, entailed triple, the highest product of the confidences of the axioms between them)."""
        for premise in premises:
            subject, predicate, object_ = premise.split(" ", 2)
            if predicate == TYPE:
                yield from self._iter_supertypes(premise, subject, object_, 1.0)
            elif predicate in self._superproperties:
                closure = self._get_property_closure(predicate, is_resource(object_))
                for (entailed_predicate, is_inverted), confidence in closure.items():
                    start, end = (object_, subject) if is_inverted else (subject, object_)
                    yield premise, f"{start} {entailed_predicate} {end}", confidence
                    if entailed_predicate == TYPE:
                        yield from self._iter_supertypes(premise, start, end, confidence)

    def has_inverse(self, predicate: str) -> bool:
        """Return whether a triple of `predicate` entails one whose subject is its object."""
        return predicate in self._superproperties and any(
            entailed.is_inverted for entailed in self._get_property_closure(predicate, True)
        )

    def _iter_supertypes(
        self, premise: str, entity: str, class_: str, type_confidence: float
    ) -> Iterator[tuple[str, str, float]]:
        if class_ not in self._superclasses:
            return
        if class_ not in self._class_closures:
            self._class_closures[class_] = _find_reachable_nodes(class_, lambda term: self._superclasses.get(term, ()))
        for superclass, confidence in self._class_closures[class_].items():
            yield premise, f"{entity} {TYPE} {superclass}", type_confidence * confidence

    def _get_property_closure(self, predicate: str, is_invertible: bool) -> dict[_DirectedProperty, float]:
        """Return the properties that `predicate` entails. Without `is_invertible`, inverse axioms are not applied."""

        def iter_edges(node: _DirectedProperty) -> Iterator[tuple[_DirectedProperty, float]]:
            for (term, is_inverted), confidence in self._superproperties.get(node.term, ()):
                if is_invertible or not is_inverted:
                    yield _DirectedProperty(term, is_inverted != node.is_inverted), confidence

        key = (predicate, is_invertible)
        if key not in self._property_closures:
            self._property_closures[key] = _find_reachable_nodes(_DirectedProperty(predicate, False), iter_edges)
        return self._property_closures[key]


def is_axiom(triple: str) -> bool:
    """Return whether `triple` relates two IRIs by one of `AXIOM_PREDICATES`."""
    subject, predicate, object_ = triple.split(" ", 2)
    return predicate in AXIOM_PREDICATES and is_iri(subject) and is_iri(object_)


def is_iri(term: str) -> bool:
    """Return False for a literal, a blank node and a triple term."""
    return term[0] == "<" and term[1] != "<"


def is_resource(term: str) -> bool:
    """Return whether `term` can be the subject of a triple."""
    return term[0] == "_" or is_iri(term)


def _find_reachable_nodes(
    start: _Node, get_edges: Callable[[_Node], Iterable[tuple[_Node, float]]]
) -> dict[_Node, float]:
    """Return the highest product of edge weights from `start` to each other reachable node, by Dijkstra's algorithm."""
    products: dict[_Node, float] = {}
    heap = [(-1.0, start)]
    while heap:
        negated_product, node = heapq.heappop(heap)
        if node not in products:
            products[node] = -negated_product
            for target, weight in get_edges(node):
                heapq.heappush(heap, (negated_product * weight, target))
    del products[start]
    return products
