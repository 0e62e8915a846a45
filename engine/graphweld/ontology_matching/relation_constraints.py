"""The subsumptions, inversions and cross-references that the sources state, and a person's decisions on them."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np
import polars as pl

from graphweld.evidence import Origin
from graphweld.features.ontology import Ontology
from graphweld.features.sparql_frames import encode_ids
from graphweld.linkage.constraints import LinkConstraints
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.relation_scorer import Relation
from graphweld.results.relations import RELATION_BY_PREDICATE
from graphweld.statements import Triple

KnownRelations: TypeAlias = dict[tuple[int, Relation], Origin]  # by pair key and relation

NEGATIVE_ORIGINS = Origin.STATED_DIFFERENT, Origin.REJECTED
_RELATION_BY_PREDICATE = {
    predicate: Relation[relation.name]
    for predicate, relation in RELATION_BY_PREDICATE.items()
    if relation.name in Relation.__members__
}
_CONVERSE = {
    Relation.NARROWER: Relation.BROADER,
    Relation.BROADER: Relation.NARROWER,
    Relation.INVERSE: Relation.INVERSE,
}
_OBO_IRI = r"^http://purl\.obolibrary\.org/obo/([A-Za-z]+)_"
_CITATION = r"^(pmid|pmcid|doi|isbn|issn|orcid|goc):"  # the source of a term, and no identifier of it


def collect_known_relations(
    ontologies: tuple[Ontology, Ontology], decisions: Mapping[Triple, bool], link_constraints: LinkConstraints
) -> KnownRelations:
    """Return the relations that hold, and with NEGATIVE_ORIGINS those that do not. A decision overrides a source."""
    left, right = ontologies
    known_relations: KnownRelations = {}
    for side in (0, 1):
        for pairs, relation, origin in _iter_stated_relations(ontologies[side], ontologies[1 - side]):
            keys = (pairs.swap_sides() if side else pairs).keys
            keys = keys[~np.isin(keys, link_constraints.pairs.must_link.keys)]
            known_relations |= {(key, _CONVERSE[relation] if side else relation): origin for key in keys.tolist()}
    # Terms that are stated to be narrower than each other are left to the matcher of equivalences.
    known_relations = {
        (key, relation): origin
        for (key, relation), origin in known_relations.items()
        if relation == Relation.INVERSE
        or origin in NEGATIVE_ORIGINS
        or (key, _CONVERSE[relation]) not in known_relations
    }

    left_ids, right_ids = ({iri: index for index, iri in enumerate(side.iris.to_list())} for side in (left, right))
    for (subject, predicate, object_), is_accepted in decisions.items():
        if (decided := _RELATION_BY_PREDICATE.get(predicate)) is not None:
            for left_iri, relation, right_iri in ((subject, decided, object_), (object_, _CONVERSE[decided], subject)):
                if left_iri in left_ids and right_iri in right_ids:
                    [key] = Pairs.from_arrays([left_ids[left_iri]], [right_ids[right_iri]]).keys.tolist()
                    known_relations[key, relation] = Origin.ACCEPTED if is_accepted else Origin.REJECTED
    return known_relations


def exclude_related_pairs(link_constraints: LinkConstraints, known_relations: KnownRelations) -> None:
    """Make the pairs that are known to have another relation cannot-link pairs, unless they are must-link pairs."""
    constraints = link_constraints.pairs
    related_keys = [key for (key, _), origin in known_relations.items() if origin not in NEGATIVE_ORIGINS]
    excluded_keys = np.setdiff1d(np.array(related_keys, np.int64), constraints.must_link.keys)
    find_cannot_link = constraints.find_cannot_link
    constraints.find_cannot_link = lambda pairs: find_cannot_link(pairs) | np.isin(pairs.keys, excluded_keys)


def _iter_stated_relations(source: Ontology, target: Ontology) -> Iterator[tuple[Pairs, Relation, Origin]]:
    """Yield pairs of a term that only `source` defines and a term of `target`."""
    target_ids = encode_ids(source.iris, target.iris).fill_null(-1).to_numpy()
    exclusive_mask = target_ids < 0
    exclusive_mask[~exclusive_mask] = ~target.terms.native_mask[target_ids[~exclusive_mask]]

    def select_axioms(adjacency: Matrix) -> Pairs:
        pairs = Pairs.from_arrays(sparse.get_row_indices(adjacency), target_ids[adjacency.indices])
        return pairs.take(exclusive_mask[pairs.left] & (pairs.right >= 0))

    def encode_pairs(source_iris: pl.Series, target_iris: pl.Series) -> Pairs:
        ids = pl.DataFrame([encode_ids(source_iris, source.iris), encode_ids(target_iris, target.iris)]).drop_nulls()
        return Pairs.from_arrays(*ids.get_columns())

    parents = source.terms.parents
    yield select_axioms(sparse.remove_entries(parents, parents.T.tocsr())), Relation.NARROWER, Origin.STATED
    yield select_axioms(sparse.remove_entries(parents.T.tocsr(), parents)), Relation.BROADER, Origin.STATED
    yield select_axioms(source.terms.inverse), Relation.INVERSE, Origin.STATED

    mappings = pl.concat([source.mappings, target.mappings])
    disjoint = mappings.filter(text="disjoint")
    for relation in (Relation.NARROWER, Relation.BROADER):
        yield encode_pairs(disjoint["term"], disjoint["other"]), relation, Origin.STATED_DIFFERENT
    narrower = mappings.filter(text="narrower")
    via_equivalent = narrower.join(target.identity_statements.filter(same=True), left_on="other", right_on="object")
    yield encode_pairs(via_equivalent["term"], via_equivalent["subject"]), Relation.NARROWER, Origin.IMPLIED
    yield encode_pairs(narrower["term"], narrower["other"]), Relation.NARROWER, Origin.STATED


def match_cross_references(left: Ontology, right: Ontology) -> pl.DataFrame:
    """Return `left` and `right` (term ids) and `code` for the terms that refer to one code, or one to the other.

    A code that several terms of one source have is left out: it names a broader term, or a publication.
    """
    sides = []
    for ontology in (left, right):
        references = ontology.mappings.filter(text="reference")
        references = references.select(term=encode_ids(references["term"], ontology.iris), code="other").drop_nulls()
        term_codes = ontology.iris.to_frame("code").select(term=pl.int_range(pl.len(), dtype=pl.Int32), code="code")
        codes = pl.concat([references.with_columns(is_reference=True), term_codes.with_columns(is_reference=False)])
        codes = codes.with_columns(key=pl.col("code").str.replace(_OBO_IRI, "$1:").str.strip_chars().str.to_lowercase())
        codes = codes.filter(pl.col("key").str.contains(":"), ~pl.col("key").str.contains(_CITATION))
        sides.append(codes.filter(pl.col("term").n_unique().over("key") == 1))
    matches = sides[0].join(sides[1], on="key").filter(pl.col("is_reference") | pl.col("is_reference_right"))
    matches = matches.select(left="term", right="term_right", code="code").sort(pl.all())
    return matches.unique(["left", "right"], keep="first", maintain_order=True)
