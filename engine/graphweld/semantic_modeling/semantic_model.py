"""The semantic model of a table: a graph of class nodes, and a semantic type for each modelled column."""

from dataclasses import dataclass, field
from typing import NamedTuple

from graphweld.rdf.vocabulary import GW

IRI_PROPERTY = GW + "iri"  # a pseudo-property: the column contains the IRI of the node's entity


class ClassLink(NamedTuple):
    """An object property from one class node to another."""

    source: int
    property_iri: str
    target: int


class NodeProperty(NamedTuple):
    """A semantic type within one graph: a class node, and the property of it whose values a column contains."""

    node: int
    property_iri: str


UNMODELLED = NodeProperty(-1, "")  # the semantic type of a column that the model omits


@dataclass
class SemanticModel:
    """A node is an index into `classes`, and represents one entity in each row of the table."""

    classes: list[str] = field(default_factory=list)  # the class IRI of each node
    links: list[ClassLink] = field(default_factory=list)
    types: dict[str, NodeProperty] = field(default_factory=dict)  # by column name

    def add_node(self, class_iri: str) -> int:
        self.classes.append(class_iri)
        return len(self.classes) - 1

    def list_roots(self) -> list[int]:
        """Return the nodes without an incoming link."""
        targets = {target for _, _, target in self.links}
        return [node for node in range(len(self.classes)) if node not in targets]

    def list_outgoing_links(self, node: int) -> list[ClassLink]:
        return [ClassLink(source, iri, target) for source, iri, target in self.links if source == node]

    def get_column_properties(self, node: int) -> dict[str, str]:
        """Return the property IRI of each column of `node`, by column name."""
        return {name: iri for name, (column_node, iri) in self.types.items() if column_node == node}
