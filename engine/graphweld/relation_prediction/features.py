"""Extracts the triples, classes, literals and schema of a source for `relate`."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graphweld.completion.features import TRIPLE_COLUMNS, Vocabulary, read_decided_facts, read_facts
from graphweld.completion.models.triple_index import TripleIndex
from graphweld.features.literals import parse_literals
from graphweld.features.sparql_frames import encode_ids, run_feature_query, strip_angle_brackets
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ml.value_kind import ValueKind
from graphweld.rdf.vocabulary import NONE_OF_THESE, OWL, RDF_TYPE, RDFS, XSD
from graphweld.relation_prediction.models.typed_graph import EntityPairs, LiteralFeatures, TypedGraph
from graphweld.runtime.parallel import run_in_threads
from graphweld.store.provenance import Source
from graphweld.tasks.job import Job

MAX_TOKENIZED_LENGTH = 100  # characters; a longer literal gives no token features
MAX_NUMERIC_PROPERTIES = 12  # the most frequent ones; the number of difference features is quadratic in this
MAX_TOKEN_COLUMNS = 2**30  # keeps the column indices of `LiteralFeatures.tokens` within int32


class EncodedLiterals(NamedTuple):
    """Literal features, and the vocabularies that decode their ids."""

    features: LiteralFeatures
    property_iris: pl.Series
    tokens: pl.Series


@dataclass
class RelationGraph:
    """An encoded source. Its entities include the classes, and its relations those that are only declared."""

    vocabulary: Vocabulary
    typed_graph: TypedGraph
    literal_rows: pl.DataFrame  # path (the property's IRI), text, entity (an id)
    class_ancestors: Matrix  # (entity_count, entity_count): each class, its superclasses and its equivalents
    declared_domains: Matrix  # (directed_relation_count, entity_count); the domain of an inverse is the range

    def get_relation_label(self, iri: str) -> str:
        """Return the label of a relation, or of NONE_OF_THESE."""
        return "none of these" if iri == NONE_OF_THESE else self.vocabulary.get_label(iri)

    def encode_pairs(self, pairs: pl.DataFrame) -> EntityPairs:
        """Encode the columns subject and object. An IRI that is not in the graph gets the unknown-entity id."""
        unknown_id = self.typed_graph.unknown_entity_id
        head_ids = encode_ids(pairs["subject"], self.vocabulary.entities).fill_null(unknown_id)
        tail_ids = encode_ids(pairs["object"], self.vocabulary.entities).fill_null(unknown_id)
        return EntityPairs.from_arrays(head_ids.to_numpy(), tail_ids.to_numpy())

    def find_compatible_relations(self, pairs: EntityPairs) -> np.ndarray:
        """Return a (pair_count, relation_count) mask of the relations whose domain and range admit each pair.

        An entity is admitted if it has no class, or a class that is observed or declared in that position.
        """
        types = self.typed_graph.types
        ancestors = self.class_ancestors
        observed_domains = self.typed_graph.index.tail_counts.T @ types
        is_undeclared = np.diff(self.declared_domains.indptr) == 0
        admitted_classes = (
            sparse.scale_rows((observed_domains @ ancestors).tocsr(), is_undeclared)
            + observed_domains
            + self.declared_domains @ (ancestors + ancestors.T)
        )
        is_unconstrained = is_undeclared & (sparse.sum_rows(observed_domains.tocsr()) == 0)
        is_untyped = np.diff(types.indptr) == 0
        compatible_mask = np.ones((pairs.size, len(self.vocabulary.relations)), bool)
        for direction, entity_ids in enumerate((pairs.head, pairs.tail)):
            has_admitted_class = (types[entity_ids] @ admitted_classes[direction::2].T).toarray() > 0
            compatible_mask &= has_admitted_class | is_unconstrained[direction::2] | is_untyped[entity_ids, None]
        return compatible_mask & (self.vocabulary.relations != RDF_TYPE).to_numpy()

    def encode_literals(self, entity_ids: np.ndarray) -> EncodedLiterals:
        """Encode the literals of `entity_ids`, which may contain duplicates."""
        entity_count = self.typed_graph.index.entity_count
        rows = parse_literals(self.literal_rows.filter(pl.col("entity").is_in(np.unique(entity_ids))))
        property_iris = rows["path"].unique().sort()
        rows = rows.with_columns(encode_ids(rows["path"], property_iris))
        property_matrix = sparse.build_incidence_matrix(
            rows["entity"].to_numpy(), rows["path"].to_numpy(), (entity_count, len(property_iris))
        )
        token_matrix, tokens = _encode_tokens(rows, entity_count, len(property_iris))
        numbers, numeric_property_ids, is_date = _encode_numbers(rows, entity_count)
        features = LiteralFeatures(property_matrix, token_matrix, numbers, numeric_property_ids, is_date)
        return EncodedLiterals(features, property_iris, tokens)


def extract_relation_graph(job: Job[Any], source: Source) -> RelationGraph:
    """Encode `source`, together with the triples that `job.decisions` accepts."""
    facts, literals, axioms = run_in_threads(
        [
            partial(read_facts, job.store, source.graph, source.name),
            partial(run_feature_query, job.store, source.graph, "literals"),
            partial(run_feature_query, job.store, source.graph, "schema-axioms"),
        ]
    )
    facts = facts.filter(pl.col("confidence") > 0)
    literals = literals.select(
        strip_angle_brackets(pl.col("subject")), "text", path=strip_angle_brackets(pl.col("predicate"))
    )
    # An axiom's text is its kind. Domains and ranges that are only indicative count like the strict ones.
    axioms = axioms.select(strip_angle_brackets(pl.col("term", "other")), pl.col("text").str.strip_prefix("usual "))
    signatures = _select_relation_signatures(axioms, literals["path"])
    further_entities = pl.concat([literals["subject"], axioms["term"], axioms["other"]])
    vocabulary = Vocabulary.from_facts(facts, job.store, source.graph, further_entities, signatures["term"])

    accepted_facts = read_decided_facts(job, True)
    if len(accepted_facts):
        facts = pl.concat([facts, accepted_facts.join(facts, TRIPLE_COLUMNS, "anti")])
    entity_count = len(vocabulary.entities) + 1  # with the unknown entity
    return RelationGraph(
        vocabulary=vocabulary,
        typed_graph=_build_typed_graph(facts, vocabulary, entity_count),
        literal_rows=literals.select("path", "text", entity=encode_ids(literals["subject"], vocabulary.entities)),
        class_ancestors=_compute_class_ancestors(axioms, vocabulary, entity_count),
        declared_domains=_encode_declared_domains(signatures, vocabulary, entity_count),
    )


def _select_relation_signatures(axioms: pl.DataFrame, literal_properties: pl.Series) -> pl.DataFrame:
    """Return the domain and range axioms, except those of properties that are declared or observed with literals."""
    signatures = axioms.filter(pl.col("text").is_in(["domain", "range"]))
    is_datatype = pl.col("other").str.starts_with(XSD) | (pl.col("other") == RDFS + "Literal")
    datatype_properties = pl.concat([signatures.filter(is_datatype)["term"], literal_properties.unique()])
    return signatures.filter(~pl.col("term").is_in(datatype_properties.implode()))


def _build_typed_graph(facts: pl.DataFrame, vocabulary: Vocabulary, entity_count: int) -> TypedGraph:
    triples = vocabulary.encode_known_triples(facts)
    is_type = (vocabulary.relations == RDF_TYPE).to_numpy()[triples.relation // 2]
    types = sparse.build_incidence_matrix(triples.head[is_type], triples.tail[is_type], (entity_count, entity_count))
    return TypedGraph(TripleIndex(triples.take(~is_type), entity_count, len(vocabulary.relations)), types)


def _compute_class_ancestors(axioms: pl.DataFrame, vocabulary: Vocabulary, entity_count: int) -> Matrix:
    hierarchy = axioms.filter(pl.col("text").is_in(["superclass", "equivalent"]))
    child_ids = encode_ids(hierarchy["term"], vocabulary.entities).to_numpy()
    parent_ids = encode_ids(hierarchy["other"], vocabulary.entities).to_numpy()
    parents = sparse.build_incidence_matrix(child_ids, parent_ids, (entity_count, entity_count))
    return sparse.compute_reachability(parents)


def _encode_declared_domains(signatures: pl.DataFrame, vocabulary: Vocabulary, entity_count: int) -> Matrix:
    signatures = signatures.filter(~pl.col("other").is_in([OWL + "Thing", RDFS + "Resource"]))
    relation_ids = encode_ids(signatures["term"], vocabulary.relations).to_numpy()
    directed_relations = 2 * relation_ids + (signatures["text"] == "range").to_numpy()
    class_ids = encode_ids(signatures["other"], vocabulary.entities).to_numpy()
    return sparse.build_incidence_matrix(directed_relations, class_ids, (2 * len(vocabulary.relations), entity_count))


def _encode_tokens(rows: pl.DataFrame, entity_count: int, property_count: int) -> tuple[Matrix, pl.Series]:
    """Return `LiteralFeatures.tokens`, and its vocabulary: the tokens that occur at least twice, by frequency."""
    occurrences = (
        rows.filter(pl.col("text").str.len_chars() <= MAX_TOKENIZED_LENGTH, kind=ValueKind.TEXT.value)
        .select("entity", "path", token=pl.col("text").str.to_lowercase().str.extract_all(r"\w\w+"))
        .explode("token")
        .drop_nulls()
    )
    token_counts = occurrences["token"].value_counts().filter(pl.col("count") > 1)
    max_token_count = MAX_TOKEN_COLUMNS // max(property_count, 1)
    tokens = token_counts.sort("count", "token", descending=True)["token"][:max_token_count]
    occurrences = occurrences.with_columns(encode_ids(occurrences["token"], tokens)).drop_nulls()
    column_indices = (occurrences["token"] * property_count + occurrences["path"]).to_numpy()
    shape = entity_count, len(tokens) * property_count
    return sparse.build_incidence_matrix(occurrences["entity"].to_numpy(), column_indices, shape), tokens


def _encode_numbers(rows: pl.DataFrame, entity_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the last three fields of `LiteralFeatures`.

    A property holds either numbers or dates, whichever is more frequent. Of several values, the smallest is used.
    """
    numeric_rows = rows.filter(pl.col("kind").is_in([ValueKind.NUMBER.value, ValueKind.DATE.value]))
    properties = (
        numeric_rows.group_by("path", "kind")
        .len()
        .sort("len", "path", "kind", descending=True)
        .unique("path", keep="first", maintain_order=True)
        .head(MAX_NUMERIC_PROPERTIES)
        .with_row_index("column")
    )
    cells = numeric_rows.join(properties, ["path", "kind"]).group_by("entity", "column").agg(number=pl.col("x").min())
    numbers = np.full((entity_count, len(properties)), np.nan)
    numbers[cells["entity"].to_numpy(), cells["column"].to_numpy()] = cells["number"].to_numpy()
    is_date = (properties["kind"] == ValueKind.DATE.value).to_numpy()
    return numbers, properties["path"].to_numpy().astype(np.int64), is_date
