"""Builds the `LinkRules` of `align`, from the sources' declarations and the option `must_agree`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.declarations import FUNCTIONAL, Declarations
from graphweld.alignment.features import EntityGraph
from graphweld.alignment.key_links import find_key_links
from graphweld.alignment.mentions import get_original_iris
from graphweld.alignment.property_values import (
    add_comparison_values,
    parse_property_values,
    quote_values,
    select_property_triples,
)
from graphweld.evidence import Origin
from graphweld.features.property_names import PropertySelection
from graphweld.linkage.rules import ExclusionRule, LinkRules, RuleValues
from graphweld.rdf.vocabulary import get_local_name
from graphweld.tasks.summary import format_count

_FIELD_SCHEMA = {"label": pl.String, "field": pl.String, "path": pl.String}
_CLASS_SCHEMA = dict.fromkeys(("field", "value", "text", "class"), pl.String)


class RuleTriples(NamedTuple):
    """The triples of one source that rules compare, from `select_property_triples`."""

    declared: pl.DataFrame
    must_agree: pl.DataFrame


class RuleBuilder:
    """`must_agree` holds the properties of each field that must agree. Sides are indices of the job's sources."""

    def __init__(self, declarations: Declarations, must_agree: Sequence[PropertySelection]) -> None:
        self._declarations = declarations
        self._must_agree = must_agree
        self._triples: list[RuleTriples] = []

    def add_source(self, query_results: dict[str, pl.DataFrame], ignored_properties: Sequence[str]) -> None:
        """Keep what the rules need of the next source. An ignored property can still be required to agree."""
        declared_properties = self._declarations.list_properties().difference(ignored_properties)
        side = len(self._triples)
        required_properties = [iri for field in self._must_agree for iri in field.iris_by_source[side]]
        self._triples.append(
            RuleTriples(
                select_property_triples(query_results, declared_properties),
                select_property_triples(query_results, required_properties, includes_nested=True),
            )
        )

    @property
    def has_rules(self) -> bool:
        """Whether `build_rules` may return any rule."""
        has_declared_values = any(len(triples.declared) for triples in self._triples)
        return bool(self._must_agree or has_declared_values or self._declarations.disjoint_groups)

    def pool_sources(
        self, groups: Sequence[Sequence[int]], rename_entities: Callable[[pl.Series], pl.Series]
    ) -> "RuleBuilder":
        """Return a builder with a side for each of `groups` of this one's sides, and with renamed subjects."""
        must_agree = [
            PropertySelection(
                [sorted({iri for side in group for iri in field.iris_by_source[side]}) for group in groups]
            )
            for field in self._must_agree
        ]
        builder = RuleBuilder(self._declarations, must_agree)
        for group in groups:
            tables = map(pl.concat, zip(*(self._triples[side] for side in group), strict=True))
            renamed_tables = (table.with_columns(subject=rename_entities(table["subject"])) for table in tables)
            builder._triples.append(RuleTriples(*renamed_tables))
        return builder

    def build_rules(self, graphs: list[EntityGraph]) -> LinkRules:
        rules = LinkRules()
        if self._must_agree:
            sides = [self._collect_required_values(side, graph) for side, graph in enumerate(graphs)]
            _add_exclusion(rules, Origin.DISAGREEMENT, sides)
            rules.descriptions.append(f"{format_count(len(self._must_agree), 'field')} that must agree")
        if any(len(triples.declared) for triples in self._triples):
            values = [
                parse_property_values(triples.declared, graph)
                for triples, graph in zip(self._triples, graphs, strict=True)
            ]
            self._add_functional_properties(rules, graphs, values)
            rules.key_links, rules.notes = find_key_links(self._declarations.keys, graphs, values)
        if self._declarations.disjoint_groups:
            self._add_disjoint_classes(rules, graphs)
        return rules

    def _collect_required_values(self, side: int, graph: EntityGraph) -> RuleValues:
        """An object agrees by its IRI or by its label, which the other source may have as a literal."""
        triples = self._triples[side].must_agree
        labels = pl.DataFrame({"text": get_original_iris(graph), "label": graph.labels}).drop_nulls()
        object_labels = triples.filter("is_iri").join(labels, on="text")
        triples = pl.concat([triples, object_labels.select("subject", "path", text="label", is_iri=False)])
        rows = [
            (field.format_label(), str(index), iri)
            for index, field in enumerate(self._must_agree)
            for iri in field.iris_by_source[side]
        ]
        fields = pl.DataFrame(rows, _FIELD_SCHEMA, orient="row")
        return _build_field_values(parse_property_values(triples, graph), fields, graph)

    def _add_functional_properties(
        self, rules: LinkRules, graphs: list[EntityGraph], values: list[pl.DataFrame]
    ) -> None:
        """Two IRIs may name one entity, so objects conflict only if a source states that they are different."""
        rows = [
            (f"{FUNCTIONAL} {get_local_name(iri)}", iri, subproperty)
            for iri, subproperties in self._declarations.functional_properties.items()
            for subproperty in subproperties
        ]
        fields = pl.DataFrame(rows, _FIELD_SCHEMA, orient="row")
        sides = [
            _build_field_values(table.filter(~pl.col("is_iri")), fields, graph)
            for table, graph in zip(values, graphs, strict=True)
        ]
        used_labels = _add_exclusion(rules, Origin.DECLARED_DIFFERENT, sides)

        groups = _list_distinct_groups(graphs)
        references = [
            table.filter("is_iri").join(groups, on="text", how="semi").join(fields, on="path") for table in values
        ]
        for iri, label in references[0].select("field", "label").unique().sort("field").iter_rows():
            sides = [
                _share_rows(
                    table.filter(field=iri).select("entity", item="text"),
                    groups.select(item="text", field="group", value="text", label=pl.lit(label), text="text"),
                    graph,
                )
                for table, graph in zip(references, graphs, strict=True)
            ]
            used_labels |= _add_exclusion(rules, Origin.DECLARED_DIFFERENT, sides)
        if used_labels:
            rules.descriptions.append(format_count(len(used_labels), "functional property", "functional properties"))

    def _add_disjoint_classes(self, rules: LinkRules, graphs: list[EntityGraph]) -> None:
        """Each group of disjoint classes is a field, whose values are the members that an entity is an instance of."""
        used_classes = {iri for graph in graphs for iri in graph.classes}
        rows = []
        group_count = 0
        for group_index, group in enumerate(self._declarations.disjoint_groups):
            used_subclasses = {iri: used_classes.intersection(subclasses) for iri, subclasses in group.items()}
            if sum(map(bool, used_subclasses.values())) > 1:
                group_count += 1
                for iri, subclasses in used_subclasses.items():
                    rows += [(str(group_index), iri, get_local_name(iri), subclass) for subclass in subclasses]
        memberships = pl.DataFrame(rows, _CLASS_SCHEMA, orient="row").rename({"class": "item"})
        memberships = memberships.with_columns(label=pl.lit("disjoint classes"))
        sides = [
            _share_rows(graph.types.select("entity", item=graph.classes[graph.types["class"]]), memberships, graph)
            for graph in graphs
        ]
        if _add_exclusion(rules, Origin.DECLARED_DIFFERENT, sides):
            rules.descriptions.append(format_count(group_count, "disjointness axiom"))


def _add_exclusion(rules: LinkRules, origin: Origin, sides: list[RuleValues]) -> set[str]:
    """Add a rule if some field has values on both sides. Returns the labels of those fields."""
    shared_rows = sides[0].table.join(sides[-1].table, on="field", how="semi")
    if len(shared_rows):
        rules.exclusions.append(ExclusionRule(origin, sides[0], sides[-1]))
    return set(shared_rows["label"].unique())


def _build_field_values(values: pl.DataFrame, fields: pl.DataFrame, graph: EntityGraph) -> RuleValues:
    """`fields` assigns each property (path) to a field with a label."""
    table = add_comparison_values(values.join(fields, on="path")).select(
        "value", "label", row="entity", field=pl.concat_str("field", "precision", separator=" "), text=quote_values()
    )
    return RuleValues(table, np.arange(len(graph.iris)))


def _share_rows(entity_items: pl.DataFrame, item_values: pl.DataFrame, graph: EntityGraph) -> RuleValues:
    """Give each entity the values of its items, such as its classes. Entities with the same items share a row."""
    entity_items = entity_items.join(item_values, on="item", how="semi")
    item_sets = entity_items.group_by("entity").agg(pl.col("item").sort())
    item_sets = item_sets.with_columns(row=pl.col("item").list.join(" ").rank("dense"))
    row_by_entity = np.zeros(len(graph.iris), np.int32)  # ranks start at 1, so row 0 is empty
    row_by_entity[item_sets["entity"].to_numpy()] = item_sets["row"].to_numpy()
    row_items = item_sets.unique("row").select("row", "item").explode("item")
    return RuleValues(row_items.join(item_values, on="item"), row_by_entity)


def _list_distinct_groups(graphs: list[EntityGraph]) -> pl.DataFrame:
    """Return the rows (group, text) of the IRIs that owl:AllDifferent or owl:differentFrom distinguishes."""
    tables = []
    for graph in graphs:
        tables.append(graph.distinct_groups.select("group", text="member"))
        pairs = graph.identity_statements.filter(same=False)
        group = pl.concat_str("subject", "object", separator=" ")
        tables += [pairs.select(group=group, text=end) for end in ("subject", "object")]
    return pl.concat(tables).unique()
