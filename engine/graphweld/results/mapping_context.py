"""What the mapping formats hold beside the statements: prefixes, labels, negations and the side of each term."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.rdf.vocabulary import LABEL_PROPERTY_NAMES, RDFS, SAME_AS, SKOS, get_local_name
from graphweld.results.relations import RELATION_BY_PREDICATE, SUBSUMPTIONS, compute_mapping_key
from graphweld.statements import Statement, Status
from graphweld.store import runs, sources
from graphweld.store.database import Database
from graphweld.store.provenance import Source

# The triples of a source in which its own label properties are looked for. Finding all would take a full scan.
_PREDICATE_SAMPLE_SIZE = 5000
_STANDARD_LABEL_PREDICATES = (
    SKOS + "prefLabel",
    RDFS + "label",
    "http://xmlns.com/foaf/0.1/name",
    "http://schema.org/name",
    "https://schema.org/name",
)


@dataclass
class MappingContext:
    """It is read while the store is open, so that a result can be saved after the store is closed."""

    prefixes: list[tuple[str, str]] = field(default_factory=list)  # (prefix, namespace), in order of preference
    negations: list[Statement] = field(default_factory=list)  # mappings that are known to be false
    labels: dict[str, str] = field(default_factory=dict)  # by IRI, from a file
    # From a store: CSV of IRI, rank and label, which is only parsed if a format needs it. The lowest rank is preferred.
    label_tables: list[bytes] = field(default_factory=list, repr=False)
    second_source_subjects: set[str] = field(default_factory=set)  # of subsumptions; the first source lacks them

    def find_labels(self, iris: Collection[str]) -> dict[str, str]:
        """Return the preferred label of each of `iris` that has one."""
        ranked_labels = [
            (int(rank), label, iri)
            for table in self.label_tables
            for iri, rank, label in islice(csv.reader(io.StringIO(table.decode(), newline="")), 1, None)
            if iri in iris and label.strip()
        ]
        return self.labels | {iri: label for _, label, iri in sorted(ranked_labels, reverse=True)}

    def bind_statements(self, database: Database, inputs: Sequence[Source], statements: Sequence[Statement]) -> None:
        """Keep the negations of the kinds in `statements`, and record the side of each subsumption's subject.

        The two kinds are links of entities and mappings of terms. `database` is only read if there are subsumptions.
        """
        if statements:
            kinds = {item.predicate == SAME_AS for item in statements if item.predicate in RELATION_BY_PREDICATE}
            self.negations = [negation for negation in self.negations if (negation.predicate == SAME_AS) in kinds]
        self.second_source_subjects = {
            statement.subject
            for statement in statements
            if RELATION_BY_PREDICATE.get(statement.predicate) in SUBSUMPTIONS
            and len(inputs) > 1
            and not sources.mentions_iri(database, inputs[0], statement.subject)
        }


class StatementFile(NamedTuple):
    """What a reader returns."""

    statements: list[Statement]
    context: MappingContext

    def remove_negated(self) -> "StatementFile":
        """Drop the statements that the file also negates, as it does if a reviewer overrules a matcher."""
        negated_keys = {compute_mapping_key(negation.triple) for negation in self.context.negations}
        if not negated_keys:
            return self
        statements = [item for item in self.statements if compute_mapping_key(item.triple) not in negated_keys]
        return StatementFile(statements, self.context)


def read_mapping_context(database: Database, inputs: Sequence[Source]) -> MappingContext:
    """Read the prefixes and labels of `inputs`, and the mappings between their terms that a person has rejected."""

    def is_mentioned(iri: str) -> bool:
        return any(sources.mentions_iri(database, source, iri) for source in inputs)

    rejections = [
        statement
        for statement in runs.read_decided_statements(database)
        if statement.status != Status.ASSERTED
        and statement.predicate in RELATION_BY_PREDICATE
        and is_mentioned(statement.subject)
        and is_mentioned(statement.object)
    ]
    return MappingContext(
        prefixes=[pair for source in inputs for pair in _list_source_prefixes(source)],
        negations=rejections,
        label_tables=[_read_label_table(database.store, source) for source in inputs],
    )


def _list_source_prefixes(source: Source) -> Iterable[tuple[str, str]]:
    """List the named prefixes, and then the default namespace under the name of the source."""
    for prefix in sorted(source.prefixes, key=lambda prefix: (not prefix, prefix)):
        yield prefix or source.name, source.prefixes[prefix]


def _read_label_table(store: ox.Store, source: Source) -> bytes:
    """Return an item of `MappingContext.label_tables`. Among the labels of one property, English ranks first."""
    graph_node = ox.NamedNode(source.graph)
    sample = islice(store.quads_for_pattern(None, None, None, graph_node), _PREDICATE_SAMPLE_SIZE)
    predicates = {*_STANDARD_LABEL_PREDICATES, *(quad.predicate.value for quad in sample)}
    predicates.update(iri for table in source.tables for iri in table.columns.values())
    patterns = [
        f"{{ ?iri <{predicate}> ?label BIND ({2 * LABEL_PROPERTY_NAMES.index(name)} AS ?base) }}"
        for predicate in sorted(predicates)
        if (name := get_local_name(predicate).lower()) in LABEL_PROPERTY_NAMES
    ]
    solutions: Any = store.query(
        f"""SELECT ?iri ?rank ?label {{
            {" UNION ".join(patterns)}
            FILTER (isLiteral(?label))
            BIND (IF(LANG(?label) = "" || LANGMATCHES(LANG(?label), "en"), ?base, ?base + 1) AS ?rank)
        }}""",
        default_graph=graph_node,
    )
    return solutions.serialize(format=ox.QueryResultsFormat.CSV)
