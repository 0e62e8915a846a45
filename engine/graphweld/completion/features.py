"""Reads a source's facts between nodes, with their confidences, and encodes their IRIs as integer ids."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl
import pyoxigraph as ox

from graphweld.completion.models.triple_index import Triples
from graphweld.errors import InputError
from graphweld.features.sparql_frames import encode_ids, run_feature_query, strip_angle_brackets
from graphweld.rdf.vocabulary import BUILT_IN_IRI_PATTERN, EQUIVALENCE_PREDICATES, RDF_TYPE, get_local_name
from graphweld.runtime.parallel import run_in_threads
from graphweld.statements import Triple
from graphweld.tasks.job import Job

TRIPLE_COLUMNS = "subject", "predicate", "object"
FACT_SCHEMA = {"subject": pl.String, "predicate": pl.String, "object": pl.String, "confidence": pl.Float64}
BLANK_NODE_PREFIX = "_:"
_TRIPLE_TERM_PREFIX = "<<"
_NO_TERMS = pl.Series(dtype=pl.String)


def read_facts(store: ox.Store, graph: str, source_name: object) -> pl.DataFrame:
    """Return the distinct facts of `graph` as rows of FACT_SCHEMA, with IRIs without angle brackets.

    Class memberships are facts; axioms and literals are not. `name` identifies the source in error messages.
    """
    relations, types = run_in_threads(
        partial(run_feature_query, store, graph, query_name) for query_name in ("relations", "types")
    )
    types = types.select("subject", predicate=pl.lit(RDF_TYPE), object="class")
    facts = pl.concat([relations, types]).with_columns(confidence=1.0)
    annotated_facts = _read_annotated_facts(store, graph, source_name)
    if len(annotated_facts):
        facts = pl.concat([annotated_facts, facts.join(annotated_facts, TRIPLE_COLUMNS, "anti")])
    facts = facts.filter(~pl.col("object").str.starts_with(_TRIPLE_TERM_PREFIX))
    facts = facts.with_columns(strip_angle_brackets(pl.col(*TRIPLE_COLUMNS)))
    class_or_property = pl.when(pl.col("predicate") == RDF_TYPE).then("object").otherwise("predicate")
    return facts.filter(~class_or_property.str.contains(BUILT_IN_IRI_PATTERN))


def _read_annotated_facts(store: ox.Store, graph: str, source_name: object) -> pl.DataFrame:
    """Return the facts that have a gw:confidence, with its mean. Raises InputError for one outside [0, 1]."""
    annotations = run_feature_query(store, graph, "fact-confidences")
    annotations = annotations.with_columns(confidence=pl.col("text").cast(pl.Float64, strict=False))
    invalid = annotations.filter(~pl.col("confidence").is_between(0, 1).fill_null(False))
    if len(invalid):
        *triple, text = invalid.select(*TRIPLE_COLUMNS, "text").row(0)
        raise InputError(f"{source_name}: the confidence {text!r} of {' '.join(triple)} is not a number from 0 to 1.")
    return annotations.group_by(*TRIPLE_COLUMNS).agg(pl.col("confidence").mean())


def read_decided_facts(job: Job, accepted: bool) -> pl.DataFrame:
    """Return the facts that a person has accepted or, if `accepted` is False, rejected. Equivalences are omitted."""
    return build_fact_frame(
        (subject, predicate, object_)
        for (subject, predicate, object_), decision in job.decisions.items()
        if decision == accepted and predicate not in EQUIVALENCE_PREDICATES
    )


def build_fact_frame(triples: Iterable[Triple]) -> pl.DataFrame:
    """Return `triples` as rows of FACT_SCHEMA, with the confidence 1."""
    return pl.DataFrame([(*triple, 1.0) for triple in triples], FACT_SCHEMA, orient="row")


@dataclass
class Vocabulary:
    """The sorted IRIs of the entities and of the relations, whose indices are their ids, and labels by IRI."""

    entities: pl.Series
    relations: pl.Series
    labels: dict[str, str]

    @classmethod
    def from_facts(
        cls,
        rows: pl.DataFrame,
        store: ox.Store,
        graph: str,
        entities: pl.Series = _NO_TERMS,
        relations: pl.Series = _NO_TERMS,
    ) -> "Vocabulary":
        """Collect the terms in `rows`, and further `entities` and `relations`. Labels come from `graph`."""
        labels = run_feature_query(store, graph, "names").sort("rank", "text").unique("subject", keep="first")
        return cls(
            pl.concat([rows["subject"], rows["object"], entities]).unique().sort(),
            pl.concat([rows["predicate"], relations]).unique().sort(),
            dict(labels.select(strip_angle_brackets(pl.col("subject")), "text").iter_rows()),
        )

    @cached_property
    def has_iri_mask(self) -> np.ndarray:
        """Whether each entity has an IRI, and so is not a blank node."""
        return ~self.entities.str.starts_with(BLANK_NODE_PREFIX).to_numpy()

    def match_iri_ends(self, triples: Triples) -> np.ndarray:
        """Return a mask of the triples without a blank node."""
        return self.has_iri_mask[triples.head] & self.has_iri_mask[triples.tail]

    def filter_known_relations(self, facts: pl.DataFrame) -> pl.DataFrame:
        return facts.filter(pl.col("predicate").is_in(self.relations.implode()))

    def encode_triples(self, facts: pl.DataFrame) -> Triples:
        """Encode rows of FACT_SCHEMA, oriented forward. An unknown entity or relation gets a negative id."""

        def encode_column(column: str, terms: pl.Series) -> np.ndarray:
            return encode_ids(facts[column], terms).fill_null(-1).to_numpy()

        return Triples.from_arrays(
            encode_column("subject", self.entities),
            2 * encode_column("predicate", self.relations),
            encode_column("object", self.entities),
            facts["confidence"].to_numpy(),
        )

    def encode_known_triples(self, facts: pl.DataFrame) -> Triples:
        """Like `encode_triples`, but omit the rows that have an unknown term."""
        triples = self.encode_triples(facts)
        return triples.take((triples.head >= 0) & (triples.relation >= 0) & (triples.tail >= 0))

    def decode_triples(self, triples: Triples) -> list[Triple]:
        """Return the IRIs of each triple, oriented forward. The rows share strings, as there may be millions."""
        entity_iris = self.entities.to_list()
        relation_iris = self.relations.to_list()
        forward = triples.orient_forward()
        rows = zip(forward.head.tolist(), forward.relation.tolist(), forward.tail.tolist(), strict=True)
        return [(entity_iris[head], relation_iris[relation // 2], entity_iris[tail]) for head, relation, tail in rows]

    def get_label(self, iri: str) -> str:
        """Return the term's label or, if it has none, its local name."""
        return self.labels.get(iri) or ("a blank node" if iri.startswith(BLANK_NODE_PREFIX) else get_local_name(iri))
