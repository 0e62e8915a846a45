"""Extracts the classes and properties that ontologies declare, and that graphs use."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
import pyoxigraph as ox

from graphweld.features.sparql_frames import run_feature_query, strip_angle_brackets
from graphweld.rdf import parsing
from graphweld.rdf.vocabulary import BUILT_IN_IRI_PATTERN, OWL, RDF, RDFS, RESERVED_NAMESPACE, XSD, get_local_name
from graphweld.semantic_modeling.columns import SAMPLED_ROW_COUNT, ColumnSample
from graphweld.semantic_modeling.options import ModelOptions
from graphweld.tasks.job import Job

_ONTOLOGY_GRAPH = RESERVED_NAMESPACE + "ontology"
_BUILT_IN_NAMESPACES = OWL, RDF, RDFS
_NUMERIC_DATATYPE = re.compile(
    r"(?i)[#/](date|datetime|time|gyear\w*|\w*integer|int|long|decimal|double|float|number)$"
)
_DATATYPE_PREFIXES = XSD, RDFS + "Literal", RDF + "langString", RDF + "PlainLiteral"
_SCHEMA_ORG_DATATYPES = "Text", "URL", "Number", "Integer", "Float", "Date", "DateTime", "Time", "Boolean"


class RelationSignature(NamedTuple):
    """An object property between two classes, as IRIs."""

    domain: str
    property_iri: str
    range: str


@dataclass
class DomainSchema:
    """The class hierarchy, and the datatype and object properties of each class."""

    labels: dict[str, str] = field(default_factory=dict)  # only of terms with opaque IRIs
    superclasses: dict[str, list[str]] = field(default_factory=dict)  # the direct ones
    attributes: dict[tuple[str, str], ColumnSample] = field(default_factory=dict)  # by class and property
    triple_counts: dict[RelationSignature, int] = field(default_factory=dict)  # 0 if the relation is only declared

    def get_label(self, iri: str) -> str:
        """Return the label of an opaque IRI, or else its local name, in which percent-escapes stay encoded."""
        return self.labels.get(iri) or get_local_name(iri.replace("%", "%25"))

    def compute_ancestor_distances(self, class_iri: str) -> dict[str, int]:
        """Return a class and its transitive superclasses in breadth-first order, each with its distance."""
        distances = {class_iri: 0}
        queue = [class_iri]
        for subclass in queue:
            for superclass in self.superclasses.get(subclass, ()):
                if superclass not in distances:
                    distances[superclass] = distances[subclass] + 1
                    queue.append(superclass)
        return distances


def extract_schema(job: Job[ModelOptions]) -> DomainSchema:
    """Combine the files of `job.options.ontology` with the axioms and the instances of `job.sources`."""
    ontology_store = ox.Store()
    graph_name = ox.NamedNode(_ONTOLOGY_GRAPH)
    for document in map(parsing.read_rdf, job.options.ontology):
        ontology_store.bulk_extend(
            ox.Quad(subject, predicate, object_, graph_name) for subject, predicate, object_, _ in document.iter_quads()
        )
    graphs = [(ontology_store, _ONTOLOGY_GRAPH), *((job.store, source.graph) for source in job.sources)]

    schema = DomainSchema()
    for store, graph in graphs:
        schema.labels |= _read_opaque_labels(store, graph)
    axioms = _read_axioms(graphs)
    schema.superclasses = dict(axioms["superclass"])
    for property_iri, domains in axioms["domain"].items():
        _add_declared_property(schema, property_iri, domains, axioms["range"].get(property_iri, []))
    for store, graph in graphs:
        _add_observed_properties(schema, store, graph)
    return schema


def _read_opaque_labels(store: ox.Store, graph: str) -> dict[str, str]:
    """Read the labels of the terms whose local name has no word in it, or ends in a long number."""
    iri = pl.col("term")
    is_opaque = ~iri.str.contains("[A-Za-z]{3}[^/#]*$") | iri.str.contains(r"_\d{5,}$")
    labels = run_feature_query(store, graph, "term-labels").select(strip_angle_brackets(iri), "text")
    return dict(labels.sort(pl.all()).filter(is_opaque).iter_rows())


def _read_axioms(graphs: Sequence[tuple[ox.Store, str]]) -> dict[str, dict[str, list[str]]]:
    """Return the objects of the axioms, by kind and subject. Indicative domains and ranges count as strict ones."""
    axioms: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for store, graph in graphs:
        rows = run_feature_query(store, graph, "schema-axioms").select(
            pl.col("text").str.strip_prefix("usual "), strip_angle_brackets(pl.col("term", "other"))
        )
        for kind, subject, object_ in rows.sort(pl.all()).iter_rows():
            axioms[kind][subject].append(object_)
    return axioms


def _add_declared_property(schema: DomainSchema, property_iri: str, domains: list[str], ranges: list[str]) -> None:
    """Add a property as an attribute if it may have literal values, and as a relation to each class in its range."""
    is_attribute = not ranges or any(map(_is_datatype, ranges))
    expects_numbers = True if ranges and all(map(_NUMERIC_DATATYPE.search, ranges)) else None
    range_classes = [iri for iri in ranges if not _is_datatype(iri) and not iri.startswith(_BUILT_IN_NAMESPACES)]
    for domain in domains:
        if domain.startswith(_BUILT_IN_NAMESPACES):
            continue
        if is_attribute:
            schema.attributes[domain, property_iri] = ColumnSample(
                schema.get_label(property_iri), context=schema.get_label(domain), expects_numbers=expects_numbers
            )
        for range_class in range_classes:
            schema.triple_counts[RelationSignature(domain, property_iri, range_class)] = 0


def _add_observed_properties(schema: DomainSchema, store: ox.Store, graph: str) -> None:
    """Add a sample of the values of each class's attributes, and count the triples between classes."""
    is_built_in = strip_angle_brackets(pl.col("class")).str.contains(BUILT_IN_IRI_PATTERN)
    types = run_feature_query(store, graph, "types").filter(~is_built_in)
    if types.is_empty():
        return
    samples = (
        run_feature_query(store, graph, "literals")
        .join(types, "subject")
        .sort(pl.col("text").hash(), "text")  # a deterministic shuffle
        .group_by(strip_angle_brackets(pl.col("class", "predicate")))
        .agg(pl.col("text").head(SAMPLED_ROW_COUNT))
        .sort("class", "predicate")
    )
    for class_iri, property_iri, values in samples.iter_rows():
        schema.attributes[class_iri, property_iri] = ColumnSample.from_cells(
            schema.get_label(property_iri), pl.Series(values), schema.get_label(class_iri)
        )
    counts = (
        run_feature_query(store, graph, "relations")
        .join(types, "subject")
        .join(types, left_on="object", right_on="subject")
        .group_by(strip_angle_brackets(pl.col("class", "predicate", "class_right")))
        .len()
    )
    for domain, property_iri, range_class, triple_count in sorted(counts.rows()):
        signature = RelationSignature(domain, property_iri, range_class)
        schema.triple_counts[signature] = schema.triple_counts.get(signature, 0) + triple_count


def _is_datatype(iri: str) -> bool:
    return iri.startswith(_DATATYPE_PREFIXES) or iri.partition("//schema.org/")[2] in _SCHEMA_ORG_DATATYPES
