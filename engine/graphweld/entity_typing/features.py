"""The sparse features of each node for entity typing. `models.typer` defines the numbering of relations."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyoxigraph as ox
import scipy.sparse as sp

from graphweld.entity_typing.models.typer import NAME_RELATION, EntityFeatures
from graphweld.features import text
from graphweld.features.iri_labels import derive_labels_from_iris
from graphweld.features.node_features import build_relation_incidence, list_directed_edges
from graphweld.features.ontology import Ontology
from graphweld.features.sparql_frames import encode_ids, run_feature_query, strip_angle_brackets
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.runtime.parallel import run_in_threads

OPTIONAL_FEATURE_GROUPS = "name", "neighbours", "values"  # the values of `without`
MAX_FACTS_PER_RELATION = 12  # of one node
MAX_FEATURES_PER_BLOCK = 200_000  # the most frequent are kept
MAX_WORDS_PER_TEXT = 12
MAX_WORD_SHAPE_LENGTH = 12

_IS_SAMPLED_FACT = pl.int_range(pl.len()).over("node", "relation") < MAX_FACTS_PER_RELATION


class _Occurrences(NamedTuple):
    """Parallel arrays: each node has the item, such as a neighbour or a token, through the relation."""

    node_ids: np.ndarray
    relation_ids: np.ndarray
    item_ids: np.ndarray


def build_relations_and_memberships(ontology: Ontology) -> Matrix:
    """Return nodes × relations: those of the node's properties, and membership in its classes and their ancestors."""
    return sp.hstack([build_relation_incidence(ontology), _build_memberships(ontology)], format="csr")


def read_node_names(store: ox.Store, graph_iri: str, ontology: Ontology) -> pl.Series:
    """Return each node's preferred label, or else a name derived from its IRI, or else an empty string."""
    nodes = ontology.nodes.to_frame("subject")
    labels = run_feature_query(store, graph_iri, "names").sort("rank", "text").unique("subject", keep="first")
    iri_indices = ontology.nodes.str.starts_with("<").arg_true()
    iris = nodes.select(strip_angle_brackets(pl.col("subject"))).to_series().gather(iri_indices)
    no_names = pl.repeat(None, len(nodes), dtype=pl.String, eager=True)
    derived_names = no_names.scatter(iri_indices, derive_labels_from_iris(iris))
    names = nodes.join(labels, on="subject", how="left", maintain_order="left")["text"]
    return names.fill_null(derived_names).fill_null("")


def build_entity_features(ontology: Ontology, names: pl.Series, disabled_groups: Collection[str]) -> EntityFeatures:
    """Describe each node by its relations and its name, and for each relation by its values and its neighbours.

    A neighbour is described by its name, its classes, its relations and its identity.
    """
    node_relations = build_relation_incidence(ontology)
    name_tokens = _build_token_matrix(names)
    edges = pl.DataFrame(dict(zip(("node", "relation", "neighbour"), list_directed_edges(ontology), strict=True)))
    # A self-loop would leak the node's own class into its features.
    edges = edges.filter(pl.col("node") != pl.col("neighbour")).sort(pl.all())
    build_block = partial(_build_feature_block, len(ontology.nodes))

    builders: list[Callable[[], EntityFeatures]] = []
    if "neighbours" not in disabled_groups:
        neighbours = _Occurrences(*edges.filter(_IS_SAMPLED_FACT).to_numpy().T)
        builders += [
            lambda: build_block(_expand_items(neighbours, name_tokens)),
            lambda: build_block(_expand_items(neighbours, _build_memberships(ontology))),
            lambda: build_block(_expand_items(neighbours, node_relations)),
            lambda: build_block(neighbours),
        ]
    if "name" not in disabled_groups:
        builders.append(lambda: build_block(_list_name_tokens(name_tokens)))
    if "values" not in disabled_groups:
        builders.append(lambda: build_block(_list_value_tokens(ontology)))
    builders.append(lambda: build_block(_list_relations(node_relations)))
    builders.append(lambda: build_block(_list_degree_buckets(edges)))
    blocks = run_in_threads(builders)
    return EntityFeatures(
        sp.hstack([block.matrix for block in blocks], format="csr"),
        np.concatenate([block.relation_ids for block in blocks]),
    )


def _build_memberships(ontology: Ontology) -> Matrix:
    return sparse.replace_data(ontology.types @ ontology.terms.ancestors, 1)


def _build_feature_block(node_count: int, occurrences: _Occurrences) -> EntityFeatures:
    """Make a feature of each pair of a relation and an item that several nodes have, from the root of its count."""
    keys = occurrences.relation_ids.astype(np.int64) << 32 | occurrences.item_ids
    feature_keys, columns = np.unique(keys, return_inverse=True)
    counts = sparse.build_matrix(occurrences.node_ids, columns, 1, (node_count, len(feature_keys)))
    document_frequencies = sparse.count_per_column(counts)
    feature_count = min((document_frequencies > 1).sum(), MAX_FEATURES_PER_BLOCK)
    kept_columns = np.sort(np.argsort(-document_frequencies, kind="stable")[:feature_count])
    counts = counts[:, kept_columns]
    matrix = sparse.normalize_rows(sparse.replace_data(counts, np.sqrt(counts.data)), epsilon=1)
    return EntityFeatures(matrix, feature_keys[kept_columns] >> 32)


def _expand_items(occurrences: _Occurrences, item_attributes: Matrix) -> _Occurrences:
    """Replace each item with its attributes, which are the columns of its row in `item_attributes`."""
    rows, entry_indices = sparse.find_row_entries(item_attributes, occurrences.item_ids)
    attribute_ids = item_attributes.indices[entry_indices]
    return _Occurrences(occurrences.node_ids[rows], occurrences.relation_ids[rows], attribute_ids)


def _list_name_tokens(name_tokens: Matrix) -> _Occurrences:
    relation_ids = np.full(name_tokens.nnz, NAME_RELATION)
    return _Occurrences(sparse.get_row_indices(name_tokens), relation_ids, name_tokens.indices)


def _list_value_tokens(ontology: Ontology) -> _Occurrences:
    facts = ontology.facts.drop_nulls("value").with_columns(relation=2 * pl.col("term")).filter(_IS_SAMPLED_FACT)
    distinct_values = facts["value"].unique().sort()
    value_ids = encode_ids(facts["value"], distinct_values).to_numpy()
    values = _Occurrences(facts["node"].to_numpy(), facts["relation"].to_numpy(), value_ids)
    return _expand_items(values, _build_token_matrix(distinct_values))


def _list_relations(node_relations: Matrix) -> _Occurrences:
    """List each relation of each node, with a constant item."""
    item_ids = np.zeros(node_relations.nnz, int)
    return _Occurrences(sparse.get_row_indices(node_relations), node_relations.indices, item_ids)


def _list_degree_buckets(edges: pl.DataFrame) -> _Occurrences:
    """List each relation of each node, with the binary logarithm of its number of neighbours as the item."""
    node_ids, relation_ids, degrees = edges.group_by("node", "relation").len().sort(pl.all()).to_numpy().T
    return _Occurrences(node_ids, relation_ids, np.log2(degrees).astype(int))


def _build_token_matrix(texts: pl.Series) -> Matrix:
    """Return the incidence matrix texts × tokens."""
    tokens = _tokenize_texts(texts)
    vocabulary = tokens["token"].unique().sort()
    token_ids = encode_ids(tokens["token"], vocabulary).to_numpy()
    return sparse.build_incidence_matrix(tokens["text_index"].to_numpy(), token_ids, (len(texts), len(vocabulary)))


def _tokenize_texts(texts: pl.Series) -> pl.DataFrame:
    """Return the columns text_index and token.

    The tokens are the words, the first and the last word, the suffix, the word shape, and any text in parentheses.
    """
    words = text.normalize_texts(texts).str.replace_all(r"\d", "0").str.split(" ").list.head(MAX_WORDS_PER_TEXT)
    word_shapes = (
        texts.str.replace_all(r"\p{Lu}[\p{L}\p{M}]*", "A")
        .str.replace_all(r"\p{Ll}+", "a")
        .str.replace_all(r"\d+", "0")
        .str.head(MAX_WORD_SHAPE_LENGTH)
    )
    table = pl.DataFrame({"words": words, "text": texts, "word_shape": word_shapes})
    table = table.with_row_index("text_index").filter(pl.col("text") != "")
    last_word = pl.col("words").list.last()
    tokens = pl.concat_list(
        "words",
        "^" + pl.col("words").list.first(),
        last_word + "$",
        "~" + last_word.str.tail(3),
        "=" + pl.col("word_shape"),
        pl.col("text").str.extract(r"(\(.*\))"),
    )
    return table.select("text_index", token=tokens).explode("token").drop_nulls()
