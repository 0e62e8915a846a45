"""Translates the axioms by which two facts exclude each other, for every relation that implies their properties."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations_with_replacement, product

import numpy as np
import polars as pl

from graphweld.completion.features import Vocabulary
from graphweld.completion.models.grounding import Atom
from graphweld.features.sparql_frames import encode_ids, strip_angle_brackets
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix


class PropertyHierarchy:
    """Which directed relations of a vocabulary imply each property, which need not occur in any fact.

    `axioms` and `declarations` are the results of the queries `schema-axioms` and `schema-declarations`.
    """

    def __init__(self, axioms: pl.DataFrame, declarations: pl.DataFrame, vocabulary: Vocabulary) -> None:
        symmetric = declarations.filter(text="symmetric").select("term", text=pl.lit("inverse"), other="term")
        links = pl.concat([axioms.select(symmetric.columns), symmetric])
        links = links.with_columns(strip_angle_brackets(pl.col("term", "other")))
        mutual = links.filter(pl.col("text").is_in(["inverse", "equivalent"]))
        reversed_links = mutual.select(term="other", text="text", other="term")
        links = pl.concat([links.filter(text="superproperty"), mutual, reversed_links])
        self._iris = pl.concat([vocabulary.relations, links["term"], links["other"]]).unique(maintain_order=True)
        premises = 2 * encode_ids(links["term"], self._iris).to_numpy()
        conclusions = 2 * encode_ids(links["other"], self._iris).to_numpy() + (links["text"] == "inverse").to_numpy()
        implications = sparse.build_incidence_matrix(
            np.append(premises, premises ^ 1), np.append(conclusions, conclusions ^ 1), (2 * len(self._iris),) * 2
        )
        self._implied = sparse.compute_reachability(implications)[: 2 * len(vocabulary.relations)]
        self._implying = self._implied.T.tocsr()

    def list_implying_relations(self, iri: str) -> list[int]:
        """Return the directed relations whose facts are also facts of the property `iri`, from subject to object."""
        index = self._iris.index_of(iri)
        return [] if index is None else sorted(self._implying[[2 * index]].indices.tolist())

    def map_relations(self, term_iris: pl.Series) -> Matrix:
        """Return the directed relations × the directed properties that they imply, numbered by `term_iris`."""
        term_ids = encode_ids(self._iris, term_iris).fill_null(-1).to_numpy()[self._implied.indices // 2]
        known_mask = term_ids >= 0
        return sparse.build_incidence_matrix(
            sparse.get_row_indices(self._implied)[known_mask],
            (2 * term_ids + self._implied.indices % 2)[known_mask],
            (self._implied.shape[0], 2 * len(term_iris)),
        )


def translate_property_constraints(
    constraints: pl.DataFrame, hierarchy: PropertyHierarchy, vocabulary: Vocabulary
) -> dict[tuple[Atom, ...], str]:
    """Return each body that must not hold, with the text of its axiom. `constraints` is from `property-constraints`."""
    texts_by_body = defaultdict(list)
    rows = constraints.select(strip_angle_brackets(pl.col("term", "other")), "text").sort(pl.all())
    for iri, other_iri, axiom_kind in rows.iter_rows():
        relations = hierarchy.list_implying_relations(iri)
        if axiom_kind == "disjoint":
            text = f"{vocabulary.get_label(iri)} and {vocabulary.get_label(other_iri)} are disjoint"
            bodies = _list_disjointness_bodies(relations, hierarchy.list_implying_relations(other_iri))
        else:
            text = f"{vocabulary.get_label(iri)} is {axiom_kind}"
            bodies = _list_characteristic_bodies(axiom_kind, relations)
        for body in bodies:
            texts_by_body[body].append(text)
    return {body: texts[0] for body, texts in texts_by_body.items()}


def _list_disjointness_bodies(left_relations: list[int], right_relations: list[int]) -> Iterator[tuple[Atom, ...]]:
    for pair, tail in product(product(left_relations, right_relations), ("?b", "?a")):
        yield tuple(Atom.from_directed_relation(relation, "?a", tail) for relation in sorted(pair))


def _list_characteristic_bodies(axiom_kind: str, relations: list[int]) -> Iterator[tuple[Atom, ...]]:
    create_atom = Atom.from_directed_relation
    if axiom_kind in ("irreflexive", "asymmetric"):
        yield from ((create_atom(relation, "?a", "?a"),) for relation in relations)
    for left, right in combinations_with_replacement(relations, 2):
        if axiom_kind == "asymmetric":
            yield create_atom(left, "?a", "?b"), create_atom(right, "?b", "?a")
        elif axiom_kind != "irreflexive":
            direction = int(axiom_kind == "inverse functional")
            for tail in ("?c", "?a"):  # different variables are different entities, so a self-loop needs its own body
                yield create_atom(left ^ direction, "?a", "?b"), create_atom(right ^ direction, "?a", tail)
            if left != right:
                yield create_atom(left ^ direction, "?a", "?a"), create_atom(right ^ direction, "?a", "?b")
