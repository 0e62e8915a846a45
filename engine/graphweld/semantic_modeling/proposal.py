"""The result of `model`: a proposed semantic model, with confidences and alternatives."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from graphweld.runtime import display, files
from graphweld.semantic_modeling import rml_export, visualization
from graphweld.semantic_modeling.semantic_model import IRI_PROPERTY, ClassLink, SemanticModel

MAX_SHOWN_ALTERNATIVES = 3
MIN_SHOWN_CONFIDENCE = 0.02  # of an alternative
_INDENT = "  "


class SemanticType(NamedTuple):
    """A class and a property, as IRIs, or both None for omitting the column.

    The property `gw:iri` means that the column contains the IRI of the entity.
    """

    cls: str | None
    property: str | None
    confidence: float


class _TableRow(NamedTuple):
    model: str
    column: str = ""
    confidence: str = ""
    alternatives: str = ""


@dataclass(repr=False)
class Proposal:
    """A semantic model of the table `source`. It prints as a tree, and is saved as RML."""

    model: SemanticModel
    source: Any
    is_nested: bool  # the table is JSON or XML
    types: dict[str, list[SemanticType]] = field(default_factory=dict)  # by column; the selected type is first
    relations: dict[ClassLink, dict[str, float]] = field(default_factory=dict)  # the probability of each property
    key: str | None = None  # the column that identifies a row
    label: Callable[[str], str] = str  # returns the label of an IRI
    notes: list[str] = field(default_factory=list)

    def to_rml(self, directory: files.PathLike = ".") -> str:
        """Return the mapping as Turtle. It refers to the table by its path relative to `directory`."""
        omitted_columns = self._list_omitted_columns()
        logical_source = rml_export.format_logical_source(self.source, self.is_nested, directory)
        return rml_export.format_mapping(self.model, self._list_node_names(), logical_source, self.key, omitted_columns)

    def save(self, target: files.PathLike | IO[bytes]) -> None:
        """Write the mapping as Turtle. It refers to the table by its path relative to `target`."""
        with files.open_output(target) as file:
            file.write(self.to_rml(Path(target).parent if files.is_path(target) else ".").encode())

    def to_svg(self) -> str:
        """Draw the model as a tree from left to right, with the columns as its leaves."""
        edge_label_by_column = {
            name: f"{self._format_property(property_iri)} {self.types[name][0].confidence:.0%}"
            for name, (_, property_iri) in self.model.types.items()
        }
        return visualization.draw_semantic_model(self.model, self._list_node_names(), self.label, edge_label_by_column)

    def save_svg(self, target: files.PathLike | IO[bytes]) -> None:
        with files.open_output(target) as file:
            file.write(self.to_svg().encode())

    def __repr__(self) -> str:
        return display.format_text_table(_TableRow._fields, self._iter_table_rows())

    def _repr_html_(self) -> str:
        return self.to_svg()

    def _iter_table_rows(self) -> Iterator[_TableRow]:
        node_names = self._list_node_names()
        visited_nodes = set()

        def iter_subtree_rows(node: int, indent: str) -> Iterator[_TableRow]:
            visited_nodes.add(node)
            for column_name, property_iri in self.model.get_column_properties(node).items():
                yield self._format_column_row(indent + self._format_property(property_iri), column_name)
            for link in self.model.list_outgoing_links(node):
                yield self._format_link_row(
                    f"{indent}{self.label(link.property_iri)} -> {node_names[link.target]}", link
                )
                if link.target not in visited_nodes:
                    yield from iter_subtree_rows(link.target, indent + _INDENT)

        for root in self.model.list_roots():
            yield _TableRow(node_names[root])
            yield from iter_subtree_rows(root, _INDENT)
        for column_name in self._list_omitted_columns():
            yield self._format_column_row("(left out)", column_name)

    def _format_column_row(self, heading: str, column_name: str) -> _TableRow:
        selected, *alternatives = self.types[column_name]
        formatted_alternatives = ", ".join(
            f"{self._format_type(alternative)} {alternative.confidence:.2f}"
            for alternative in alternatives[:MAX_SHOWN_ALTERNATIVES]
            if alternative.confidence >= MIN_SHOWN_CONFIDENCE
        )
        return _TableRow(heading, column_name, f"{selected.confidence:.2f}", formatted_alternatives)

    def _format_link_row(self, heading: str, link: ClassLink) -> _TableRow:
        probabilities = self.relations[link]
        ranked_iris = sorted(probabilities, key=lambda iri: -probabilities[iri])
        formatted_alternatives = ", ".join(
            f"{self.label(iri)} {probabilities[iri]:.2f}"
            for iri in ranked_iris[: MAX_SHOWN_ALTERNATIVES + 1]
            if iri != link.property_iri and probabilities[iri] >= MIN_SHOWN_CONFIDENCE
        )
        return _TableRow(heading, "", f"{probabilities[link.property_iri]:.2f}", formatted_alternatives)

    def _format_type(self, semantic_type: SemanticType) -> str:
        if not semantic_type.cls or not semantic_type.property:
            return "none"
        return f"{self.label(semantic_type.cls)}.{self._format_property(semantic_type.property)}"

    def _format_property(self, iri: str) -> str:
        return "its IRI" if iri == IRI_PROPERTY else self.label(iri)

    def _list_node_names(self) -> list[str]:
        """Name each node after its class, with a number if several nodes would have the same name."""
        class_names = [re.sub(r"\W+", "_", self.label(class_iri)) for class_iri in self.model.classes]
        occurrence_counts = Counter[str]()
        node_names = []
        for name in class_names:
            occurrence_counts[name] += 1
            node_names.append(f"{name}_{occurrence_counts[name]}" if class_names.count(name) > 1 else name)
        return node_names

    def _list_omitted_columns(self) -> list[str]:
        return [column_name for column_name in self.types if column_name not in self.model.types]
