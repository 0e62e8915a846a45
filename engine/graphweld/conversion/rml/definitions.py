"""The constructs of an R2RML or RML mapping, independent of the vocabulary in which it was written."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

# KarmaIRI is internal: an IRI of a Karma model, whose values are sanitized as Karma does it.
IRI_TERM_TYPES = ("IRI", "URI", "UnsafeIRI", "UnsafeURI", "KarmaIRI")
LANGUAGE_TAG_PATTERN = r"^([A-Za-z]{2,3}|[xXiI]-[A-Za-z0-9]{1,8})(-[A-Za-z0-9]{1,8})*$"


@dataclass(frozen=True)
class TermMap:
    """A rule that generates an RDF term from a row.

    `parts` alternate between constant text and references, and start and end with text. They are empty for the default
    graph, and for a blank node that is generated per row. Only such a blank node has the last three fields.
    """

    term_type: str  # the term type: one of IRI_TERM_TYPES, BlankNode, Literal or DefaultGraph
    parts: tuple[str, ...] = ()
    is_template: bool = False
    datatype: "TermMap | None" = None
    language: "TermMap | None" = None
    transform: str = ""  # the name of a transform plugin
    blank_node_label: str = ""  # distinguishes its nodes from those of other term maps
    scope_references: tuple[str, ...] = ()  # in nested data, there is one node for each row of these references
    required_references: tuple[str, ...] = ()  # if there are any, a node needs a value of at least one of them

    @classmethod
    def from_constant(cls, text: str, kind: str = "IRI") -> Self:
        return cls(kind, (text,))

    @classmethod
    def from_reference(cls, reference: str) -> Self:
        return cls("Literal", ("", reference, ""))

    @property
    def references(self) -> tuple[str, ...]:
        return self.parts[1::2]


@dataclass(frozen=True)
class LogicalSource:
    """A file at `path`, or else a `table` or a `query` of a database."""

    path: str = ""
    formulation: str = ""  # the local name of the reference formulation, or Karma
    iterator: str = ""
    table: str = ""
    query: str = ""
    null_values: tuple[str, ...] = ()
    is_legacy: bool = False  # legacy RML or Karma, in which references give no datatypes, not even for JSON numbers


class JoinCondition(NamedTuple):
    child: TermMap
    parent: TermMap


@dataclass
class PredicateObjectMap:
    """One predicate with either an `object` or the name of a `parent` triples map.

    With a parent, the objects are its subjects in the rows that satisfy `join_conditions`, or else in the same row.
    """

    predicate: TermMap
    object: TermMap | None = None
    parent_name: str = ""
    join_conditions: list[JoinCondition] = field(default_factory=list)
    graphs: list[TermMap] = field(default_factory=list)


@dataclass
class TriplesMap:
    """The rules for one subject in each row of a logical source. Classes are among the `predicate_object_maps`."""

    logical_source: LogicalSource
    subject: TermMap
    predicate_object_maps: list[PredicateObjectMap]
    base: str | None = None  # overrides the mapping's base IRI


@dataclass
class RmlMapping:
    """A mapping document: its triples maps by name."""

    label: str  # identifies the mapping in messages
    triples_maps: dict[str, TriplesMap]
    base: str | None = None
    worksheet_history: str | None = None  # the JSON commands of a Karma model
    has_transforms: bool = False

    @property
    def logical_sources(self) -> list[LogicalSource]:
        """The distinct logical sources, in order of first use."""
        return list(dict.fromkeys(triples_map.logical_source for triples_map in self.triples_maps.values()))

    @property
    def has_named_graphs(self) -> bool:
        return any(
            graph_map.term_type != "DefaultGraph"
            for triples_map in self.triples_maps.values()
            for predicate_object_map in triples_map.predicate_object_maps
            for graph_map in predicate_object_map.graphs
        )

    def list_triples_maps(self, logical_source: LogicalSource) -> list[TriplesMap]:
        """Return the triples maps that read `logical_source`."""
        return [
            triples_map for triples_map in self.triples_maps.values() if triples_map.logical_source == logical_source
        ]

    def collect_references(self, map_name: str, *, transitive: bool) -> tuple[str, ...]:
        """Return the references in the subject and objects of a triples map.

        If `transitive` is set or it has none, add those of all maps that it reaches without a join condition.
        """
        references: list[str] = []
        queue = [map_name]
        for current_name in queue:
            triples_map = self.triples_maps[current_name]
            references += triples_map.subject.references
            for predicate_object_map in triples_map.predicate_object_maps:
                parent_name = predicate_object_map.parent_name
                if predicate_object_map.object:
                    references += predicate_object_map.object.references
                if parent_name and not predicate_object_map.join_conditions and parent_name not in queue:
                    queue.append(parent_name)
            if references and not transitive and current_name == map_name:
                break
        return tuple(dict.fromkeys(references))
