"""Reads the OWL declarations that bind `align`. One that either source makes applies to both."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
import pyoxigraph as ox

from graphweld.features.sparql_frames import run_feature_query, strip_angle_brackets
from graphweld.rdf.vocabulary import OWL, get_local_name

FUNCTIONAL = "owl:FunctionalProperty"
_INVERSE_FUNCTIONAL = "owl:InverseFunctionalProperty"


class KeyDeclaration(NamedTuple):
    """Entities with an equal value in each of `properties` are the same."""

    label: str
    properties: list[list[str]]  # each declared property with its subproperties
    classes: list[str]  # the key's class with its subclasses; empty if it applies to all entities


@dataclass
class Declarations:
    """All terms are IRIs, in sorted order. Equivalent terms count as subclasses or subproperties of each other."""

    functional_properties: dict[str, list[str]]  # each with its subproperties
    keys: list[KeyDeclaration]
    disjoint_groups: list[dict[str, list[str]]]  # classes that are pairwise disjoint, each with its subclasses

    def compute_hash(self) -> int:
        return zlib.crc32(repr(self).encode())

    def list_properties(self) -> set[str]:
        groups = [*self.functional_properties.values(), *(group for key in self.keys for group in key.properties)]
        return {iri for group in groups for iri in group}


def read_declarations(store: ox.Store, graph_iris: list[str]) -> Declarations:
    def run_query(name: str) -> pl.DataFrame:
        rows = pl.concat(run_feature_query(store, graph_iri, name) for graph_iri in graph_iris)
        return rows.select(strip_angle_brackets(pl.all())).unique()

    key_rows = run_query("keys")
    disjoint_rows = run_query("schema-disjoint")
    if key_rows.is_empty() and disjoint_rows.is_empty():
        return Declarations({}, [], [])
    hierarchy = _TermHierarchy(run_query("schema-axioms"))

    keys = [
        KeyDeclaration(f"{_INVERSE_FUNCTIONAL} {get_local_name(iri)}", [hierarchy.list_descendants(iri)], [])
        for iri in key_rows.filter(text=_INVERSE_FUNCTIONAL)["property"].sort()
    ]
    class_keys = key_rows.drop_nulls("list").group_by("class", "list").agg(pl.col("property").sort()).drop("list")
    for class_iri, properties in sorted(class_keys.unique().rows()):
        label = f"owl:hasKey of {get_local_name(class_iri)}: {', '.join(map(get_local_name, properties))}"
        classes = [] if class_iri == OWL + "Thing" else hierarchy.list_descendants(class_iri)
        keys.append(KeyDeclaration(label, list(map(hierarchy.list_descendants, properties)), classes))
    groups = disjoint_rows.group_by("group", "partner").agg(pl.col("member").sort())["member"].unique().to_list()
    return Declarations(
        functional_properties=hierarchy.map_descendants(key_rows.filter(text=FUNCTIONAL)["property"].sort()),
        keys=keys,
        disjoint_groups=[hierarchy.map_descendants(members) for members in sorted(groups) if len(members) > 1],
    )


class _TermHierarchy:
    """`axioms` is the result of the query schema-axioms."""

    def __init__(self, axioms: pl.DataFrame) -> None:
        self._children: dict[str, set[str]] = defaultdict(set)
        self._descendants: dict[str, list[str]] = {}
        axioms = axioms.filter(pl.col("text").is_in(["superclass", "superproperty", "equivalent"]))
        for term, other, relation in axioms.select("term", "other", "text").iter_rows():
            self._children[other].add(term)
            if relation == "equivalent":
                self._children[term].add(other)

    def list_descendants(self, iri: str) -> list[str]:
        """Return `iri` and all terms below it, sorted."""
        if iri not in self._descendants:
            self._descendants[iri] = sorted(collect_descendants({iri}, self._children))
        return self._descendants[iri]

    def map_descendants(self, iris: Iterable[str]) -> dict[str, list[str]]:
        return {iri: self.list_descendants(iri) for iri in iris}


def collect_descendants(roots: set[str], children_by_term: dict[str, set[str]]) -> set[str]:
    """Return `roots` and all terms below them. The hierarchy may have cycles."""
    descendants: set[str] = set()
    frontier = roots
    while frontier:
        descendants |= frontier
        frontier = {child for term in frontier for child in children_by_term.get(term, ())} - descendants
    return descendants
