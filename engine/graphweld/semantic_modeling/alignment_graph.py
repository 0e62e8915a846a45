"""The alignment graph (Taheriyan et al., 2016): the known models and the schema, merged into one graph of classes.

A class may have several nodes, so that a date of birth and a date of death are different semantic types.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from graphweld.rdf.vocabulary import RDFS
from graphweld.semantic_modeling.columns import ColumnSample, split_words
from graphweld.semantic_modeling.features import DomainSchema
from graphweld.semantic_modeling.known_models import KnownModel
from graphweld.semantic_modeling.semantic_model import UNMODELLED, ClassLink, NodeProperty, SemanticModel

FROM_SCHEMA = -1  # the `model_index` of an example that belongs to no known model

# The costs of links. One that all the known models have costs about 1.
OBSERVED_LINK_COST = 4.0  # a graph has triples for the link
DECLARED_LINK_COST = 6.0  # only an ontology has it
OBJECT_NODE_LINK_COST = 2.0  # to the node that represents the object of the link's property
INHERITED_DOMAIN_COST = 0.3  # for each subclass step below the declared domain
INHERITED_RANGE_FACTOR = 4  # a step below the declared range costs this many times as much

_NAME_PROPERTY_LABELS = "name", "title", "label", "pref label"


class TypeExample(NamedTuple):
    """A column or a schema property that has a known semantic type."""

    sample: ColumnSample
    semantic_type: NodeProperty
    model_index: int = FROM_SCHEMA


class AlignmentGraph:
    """Class nodes, weighted links between them, and examples of their semantic types.

    The first `known_node_count` nodes come from known models. Every class has one default node. An object node
    represents the object of one property, for a column that is named after the property, such as "author". The topic
    node is that of the class that the table is about.
    """

    def __init__(self, schema: DomainSchema, known_models: Iterable[KnownModel], table_name: str) -> None:
        self.schema = schema
        self.get_ancestor_distances = cache(schema.compute_ancestor_distances)
        self.node_classes: list[str] = []
        self.examples: list[TypeExample] = []
        self.default_node_by_class: dict[str, int] = {}
        self.property_by_object_node: dict[int, str] = {}
        self.domains_by_property: dict[str, set[str]] = defaultdict(set)
        # How often each link, node and root occurs in the known models.
        self.link_counts = Counter[ClassLink]()
        self.node_counts = Counter[int]()
        self.root_counts = Counter[int]()
        self._name_property_by_class = {
            class_iri: property_iri
            for class_iri, property_iri in schema.attributes
            if " ".join(split_words(schema.get_label(property_iri))) in _NAME_PROPERTY_LABELS
        }

        largest_first = sorted(known_models, key=lambda known_model: -len(known_model.model.classes))
        for model_index, known_model in enumerate(largest_first):
            self._merge_known_model(model_index, known_model)
        self.known_node_count = len(self.node_classes)
        for node, _ in self.node_counts.most_common():
            self.default_node_by_class.setdefault(self.node_classes[node], node)
        self._add_schema()
        self.topic_node = self._add_topic(table_name)

    def ensure_default_node(self, class_iri: str) -> int:
        """Return the default node of a class, which is added if the class has none."""
        if class_iri not in self.default_node_by_class:
            self.default_node_by_class[class_iri] = self._add_node(class_iri)
        return self.default_node_by_class[class_iri]

    def get_node_ancestors(self, node: int) -> dict[str, int]:
        """Return the class of `node` and its superclasses, each with its distance."""
        return self.get_ancestor_distances(self.node_classes[node])

    def is_object_node(self, node: int) -> bool:
        return node in self.property_by_object_node

    def list_domain_nodes(self, object_node: int) -> list[int]:
        """Return the default nodes of the domains of an object node's property."""
        domains = self.domains_by_property[self.property_by_object_node[object_node]]
        return sorted(self.default_node_by_class[domain] for domain in domains)

    def iter_link_costs(self, terminals: Iterable[int]) -> Iterator[tuple[ClassLink, float]]:
        """Yield each link with its cost, possibly more than once. Only `terminals` inherit from their superclasses."""
        for link, link_count in self.link_counts.items():
            max_count = min(self.node_counts[link.source], self.node_counts[link.target])
            yield link, 1 + math.log(max_count / link_count) + 0.5 / link_count

        inheritance_costs: dict[str, dict[int, float]] = defaultdict(dict)  # by superclass, then by terminal
        object_nodes_by_property = defaultdict(list)
        for node in terminals:
            for class_iri, distance in self.get_node_ancestors(node).items():
                inheritance_costs[class_iri][node] = INHERITED_DOMAIN_COST * distance
            if self.is_object_node(node):
                object_nodes_by_property[self.property_by_object_node[node]].append(node)

        for (domain, property_iri, range_class), triple_count in self.schema.triple_counts.items():
            base_cost = OBSERVED_LINK_COST + 1 / math.log2(triple_count + 1) if triple_count else DECLARED_LINK_COST
            source_costs = {self.default_node_by_class[domain]: 0.0} | inheritance_costs[domain]
            target_costs = {self.default_node_by_class[range_class]: 0.0}
            for node, cost in inheritance_costs[range_class].items():
                if not self.is_object_node(node):
                    target_costs[node] = INHERITED_RANGE_FACTOR * cost
            for node in object_nodes_by_property[property_iri]:
                target_costs[node] = OBJECT_NODE_LINK_COST - base_cost
            for source, source_cost in source_costs.items():
                for target, target_cost in target_costs.items():
                    if source != target:
                        yield ClassLink(source, property_iri, target), base_cost + source_cost + target_cost

    def _add_node(self, class_iri: str) -> int:
        self.node_classes.append(class_iri)
        return len(self.node_classes) - 1

    def _add_schema(self) -> None:
        """Add the default nodes and the object nodes of the schema, with an example for each property."""
        schema = self.schema
        for (class_iri, property_iri), sample in schema.attributes.items():
            self.examples.append(TypeExample(sample, NodeProperty(self.ensure_default_node(class_iri), property_iri)))
        for domain, property_iri, range_class in schema.triple_counts:
            self.ensure_default_node(domain)
            self.ensure_default_node(range_class)
            self.domains_by_property[property_iri].add(domain)

        property_ranges = dict.fromkeys((signature.property_iri, signature.range) for signature in schema.triple_counts)
        for property_iri, range_class in property_ranges:
            node = self._add_node(range_class)
            self.property_by_object_node[node] = property_iri
            # Such a column has the header of the property, and the names of its objects as values.
            name_property = self._find_name_property(range_class)
            names = schema.attributes.get((range_class, name_property), ColumnSample(""))
            sample = ColumnSample(
                schema.get_label(property_iri),
                names.values,
                names.distinct_ratio,
                context=schema.get_label(range_class),
                expects_numbers=False,
            )
            self.examples.append(TypeExample(sample, NodeProperty(node, name_property)))

    def _add_topic(self, table_name: str) -> int | None:
        """Return the node of the class whose label ends `table_name`, if any.

        Unless a known model has that node, its name property gets an example for each of _NAME_PROPERTY_LABELS.
        """
        table_words = _split_singular_words(table_name)
        for class_iri in sorted({*self.schema.superclasses, *self.node_classes}, key=lambda iri: (-len(iri), iri)):
            class_words = _split_singular_words(self.schema.get_label(class_iri))
            if class_words and class_words == table_words[-len(class_words) :]:
                node = self.ensure_default_node(class_iri)
                if node >= self.known_node_count:
                    semantic_type = NodeProperty(node, self._find_name_property(class_iri))
                    for header in _NAME_PROPERTY_LABELS:
                        self.examples.append(TypeExample(ColumnSample(header, context=table_name), semantic_type))
                return node
        return None

    def _find_name_property(self, class_iri: str) -> str:
        for ancestor in self.get_ancestor_distances(class_iri):
            if ancestor in self._name_property_by_class:
                return self._name_property_by_class[ancestor]
        return RDFS + "label"

    def _merge_known_model(self, model_index: int, known_model: KnownModel) -> None:
        """Map each node of a known model, from its roots downwards, to a matching node or to a new one."""
        model, columns = known_model
        header_words_by_node: dict[int, set[str]] = defaultdict(set)
        for example in self.examples:
            header_words_by_node[example.semantic_type.node].update(split_words(example.sample.name))
        node_mapping: dict[int, int] = {}
        for model_node in _list_nodes_top_down(model):
            node = self._find_matching_node(model, model_node, node_mapping, header_words_by_node)
            node_mapping[model_node] = self._add_node(model.classes[model_node]) if node is None else node

        self.node_counts.update(node_mapping.values())
        self.root_counts.update(node_mapping[root] for root in model.list_roots())
        self.link_counts.update(
            ClassLink(node_mapping[link.source], link.property_iri, node_mapping[link.target]) for link in model.links
        )
        for reference, sample in columns.items():
            semantic_type = UNMODELLED
            if reference in model.types:
                model_node, property_iri = model.types[reference]
                semantic_type = NodeProperty(node_mapping[model_node], property_iri)
            self.examples.append(TypeExample(sample, semantic_type, model_index))

    def _find_matching_node(
        self,
        model: SemanticModel,
        model_node: int,
        node_mapping: dict[int, int],
        header_words_by_node: dict[int, set[str]],
    ) -> int | None:
        """Find the best unmapped node of the same class that has the same parent, is a root, or has similar links."""
        class_iri = model.classes[model_node]
        incoming_links = {
            (node_mapping[link.source], link.property_iri)
            for link in model.links
            if link.target == model_node and link.source in node_mapping
        }
        outgoing_links = {
            (link.property_iri, model.classes[link.target]) for link in model.list_outgoing_links(model_node)
        }
        header_words = {word for name in model.get_column_properties(model_node) for word in split_words(name)}
        class_nodes = [node for node, node_class in enumerate(self.node_classes) if node_class == class_iri]
        min_shared_links = 1 if len(class_nodes) == 1 else 2

        priorities = {}
        for node in class_nodes:
            if node in node_mapping.values():
                continue
            has_same_parent = any(ClassLink(parent, iri, node) in self.link_counts for parent, iri in incoming_links)
            node_links = {
                (link.property_iri, self.node_classes[link.target]) for link in self.link_counts if link.source == node
            }
            shared_link_count = len(outgoing_links & node_links)
            if has_same_parent or not incoming_links or self.root_counts[node] or shared_link_count >= min_shared_links:
                shared_word_count = len(header_words & header_words_by_node[node])
                priorities[node] = has_same_parent, shared_link_count, shared_word_count, self.node_counts[node]
        return max(priorities, key=priorities.__getitem__, default=None)


def _list_nodes_top_down(model: SemanticModel) -> list[int]:
    """Return the nodes in breadth-first order from the roots, and then those that no root reaches."""
    queue = model.list_roots()
    for node in queue:
        queue += [link.target for link in model.list_outgoing_links(node) if link.target not in queue]
    return queue + [node for node in range(len(model.classes)) if node not in queue]


def _split_singular_words(name: str) -> list[str]:
    return [word.removesuffix("s") for word in split_words(name)]
