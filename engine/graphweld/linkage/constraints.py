"""Must-link pairs, cannot-link pairs and seeds: from the sources, rules, the user's seeds and review decisions."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from graphweld.errors import InputError
from graphweld.evidence import Origin, Reason
from graphweld.features.sparql_frames import encode_ids
from graphweld.linkage.models.pairs import PairConstraints, Pairs
from graphweld.linkage.rules import ExclusionRule, LinkRules
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.results.relations import NO_TERM_FOUND
from graphweld.statements import Note, find_connected_components
from graphweld.tasks.job import Job
from graphweld.tasks.summary import format_count

IriPair: TypeAlias = tuple[str, str]

MAX_IMPLIED_PAIRS = 25  # per connected component of owl:sameAs; a larger one probably contains a wrong link
_NEGATIVE_ORIGINS = Origin.STATED_DIFFERENT, Origin.NEGATIVE_SEED, Origin.REJECTED


class LinkableSource(Protocol):
    """One side of a linkage problem: the entities of a graph, or the terms of an ontology.

    Where a function takes a `left` and a `right` source, passing the same object twice means deduplication.
    """

    @property
    def iris(self) -> pl.Series:
        """The distinct IRIs. An entity's id is its index here."""

    @property
    def linkable_mask(self) -> np.ndarray:
        """Whether each entity may be linked."""

    @property
    def identity_statements(self) -> pl.DataFrame:
        """The columns subject and object (IRIs), and same: whether they are stated to be equal or to be different."""

    @property
    def distinct_groups(self) -> pl.DataFrame:
        """The columns group and member (an IRI). The members of a group are stated to be pairwise different."""


@dataclass
class LinkConstraints:
    """What is known about two sources before they are linked."""

    pairs: PairConstraints  # the input of a model
    origins: dict[int, Origin]  # by pair key
    same_iri_index: np.ndarray  # for each left entity, the id of the right entity with the same IRI, or -1
    shared_iri_count: int  # the number of linkable entities whose IRI is in both sources; 0 in deduplication
    unknown_seeds: list[IriPair]  # the seeds that do not join a left and a right entity
    unknown_negative_seeds: list[IriPair]
    rules: LinkRules
    explain_cannot_link: Callable[[Pairs], list[Reason]]  # takes one pair that `pairs.find_cannot_link` marks

    def get_keys(self, *origins: Origin) -> np.ndarray:
        """Return the sorted keys of the pairs that have one of `origins`."""
        return _select_keys(self.origins, *origins)


def encode_iri_pairs(
    left: LinkableSource, right: LinkableSource, iri_pairs: Iterable[IriPair]
) -> tuple[Pairs, np.ndarray]:
    """Convert pairs of IRIs, each in either order, to pairs of entity ids.

    Returns the pairs that join a left and a right entity, and a mask over `iri_pairs` that marks those. In
    deduplication, the lower id of a pair is its left one.
    """
    table = pl.DataFrame(list(iri_pairs), {"first": pl.String, "second": pl.String}, orient="row")
    left_ids = _find_entity_ids(table["first"], left)
    right_ids = _find_entity_ids(table["second"], right)
    forward_mask = (left_ids >= 0) & (right_ids >= 0)
    left_ids = np.where(forward_mask, left_ids, _find_entity_ids(table["second"], left))
    right_ids = np.where(forward_mask, right_ids, _find_entity_ids(table["first"], right))
    known_mask = (left_ids >= 0) & (right_ids >= 0)
    if left is right:
        left_ids, right_ids = np.sort([left_ids, right_ids], axis=0)
    return Pairs.from_arrays(left_ids[known_mask], right_ids[known_mask]), known_mask


def collect_constraints(
    job: Job[Any],
    left: LinkableSource,
    right: LinkableSource,
    link_predicates: Container[str],
    label_property_pairs: Iterable[IriPair] = (),
    rules: LinkRules | None = None,
) -> LinkConstraints:
    """Combine the job's seeds, its decisions on `link_predicates`, the sources' identity statements and `rules`.

    In descending order of precedence: a decision; a negative seed or a field that must agree; a source's statement; a
    declaration that forbids a link; a key; a seed. `label_property_pairs` are pairs of properties that both hold
    labels; they count as seeds. Raises InputError if there are seeds, but none joins a left and a right entity.
    """
    rules = rules or LinkRules()
    seeds, known_seed_mask = encode_iri_pairs(left, right, job.seeds)
    if job.seeds and not known_seed_mask.any():
        example_iris = [iri for source in (left, right) for iri in source.iris[:1]]
        raise InputError(
            f"None of the {format_count(len(job.seeds), 'seed')} joins entities of the sources. The first is "
            f"{' and '.join(job.seeds[0])}, and the sources have IRIs such as {' and '.join(example_iris) or 'none'}."
        )

    statements = pl.concat([left.identity_statements, right.identity_statements])
    stated_same = statements.filter(same=True).select("subject", "object").rows()
    stated_different = statements.filter(same=False).select("subject", "object").rows()
    origins = dict.fromkeys(seeds.keys.tolist(), Origin.SEED)
    for origin, iri_pairs in (  # in ascending order of precedence
        (Origin.LABEL_PROPERTIES, label_property_pairs),
        (Origin.IMPLIED, _find_implied_pairs(left, right, stated_same)),
        (Origin.STATED, stated_same),
        (Origin.STATED_DIFFERENT, stated_different),
        (Origin.NEGATIVE_SEED, job.negative_seeds),
        (Origin.ACCEPTED, _list_decided_pairs(job, link_predicates, accepted=True)),
        (Origin.REJECTED, _list_decided_pairs(job, link_predicates, accepted=False)),
    ):
        pairs, _ = encode_iri_pairs(left, right, iri_pairs)
        origins |= dict.fromkeys(pairs.keys.tolist(), origin)

    same_iri_index = _find_entity_ids(left.iris, right)
    if left is right:
        same_iri_pairs = Pairs.from_arrays()
    else:
        same_iri_pairs = Pairs.from_arrays(np.flatnonzero(same_iri_index >= 0), same_iri_index[same_iri_index >= 0])
    # SSSOM's NoTermFound refers to the other source, which deduplication lacks.
    no_match_seeds = [pair for pair in job.negative_seeds if NO_TERM_FOUND in pair and left is not right]
    unmatched_iris = pl.Series([iri for pair in no_match_seeds for iri in pair], dtype=pl.String)
    cannot_link_index = _CannotLinkIndex(left, right, origins, same_iri_index, rules.exclusions, unmatched_iris)
    key_pairs = Pairs.from_keys(np.fromiter(rules.key_links, np.int64, len(rules.key_links)))
    binding_mask = ~cannot_link_index.find_cannot_link(key_pairs) & (same_iri_index[key_pairs.left] != key_pairs.right)
    certain_keys = _select_keys(origins, Origin.STATED, Origin.ACCEPTED)
    if left is right:
        binding_mask &= ~np.isin(key_pairs.keys, certain_keys)
    else:  # an entity whose counterpart is certain gets no other one by a key
        certain_pairs = Pairs.from_keys(certain_keys)
        binding_mask &= ~np.isin(key_pairs.left, certain_pairs.left) & ~np.isin(key_pairs.right, certain_pairs.right)
    origins |= dict.fromkeys(key_pairs.keys[binding_mask].tolist(), Origin.KEY)

    _, known_negative_mask = encode_iri_pairs(left, right, job.negative_seeds)
    known_negative_mask |= np.array([NO_TERM_FOUND in pair and left is not right for pair in job.negative_seeds], bool)
    must_link_keys = _select_keys(origins, Origin.STATED, Origin.ACCEPTED, Origin.KEY)
    seed_keys = _select_keys(origins, Origin.SEED, Origin.LABEL_PROPERTIES, Origin.IMPLIED, Origin.STATED)
    answered_keys = _select_keys(origins, Origin.ACCEPTED, Origin.REJECTED)
    return LinkConstraints(
        pairs=PairConstraints(
            must_link=Pairs.from_keys(must_link_keys).concatenate(same_iri_pairs),
            seeds=Pairs.from_keys(seed_keys),
            answers=Pairs.from_keys(answered_keys, np.isin(answered_keys, must_link_keys)),
            find_cannot_link=cannot_link_index.find_cannot_link,
            constraint_ids=cannot_link_index.group_interchangeable_entities() if left is right else None,
        ),
        origins=origins,
        same_iri_index=same_iri_index,
        shared_iri_count=int(left.linkable_mask[same_iri_pairs.left].sum()),
        unknown_seeds=list(compress(job.seeds, ~known_seed_mask)),
        unknown_negative_seeds=list(compress(job.negative_seeds, ~known_negative_mask)),
        rules=rules,
        explain_cannot_link=cannot_link_index.explain_cannot_link,
    )


def summarize_constraints(
    job: Job[Any], constraints: LinkConstraints, asserted_keys: np.ndarray, link_noun: str
) -> list[Note]:
    """Report how many seeds were overruled or unknown, and which other constraints were used.

    `asserted_keys` are the sorted keys of the asserted pairs. `link_noun` names a link that a source states, such as
    "owl:sameAs link".
    """
    notes = []
    if job.seeds:
        notes.append(_summarize_seeds(len(job.seeds), constraints, asserted_keys))
    if job.negative_seeds:
        seed_count = format_count(len(job.negative_seeds), "negative seed")
        notes.append(Note(f"{seed_count}{_describe_unknown_seeds(constraints.unknown_negative_seeds)}."))
    used_constraints = []
    if constraints.shared_iri_count:
        used_constraints.append(format_count(constraints.shared_iri_count, "shared IRI"))
    if stated_count := len(constraints.get_keys(Origin.STATED, Origin.IMPLIED)):
        used_constraints.append(f"{format_count(stated_count, link_noun)} in the sources")
    if key_link_count := len(constraints.get_keys(Origin.KEY)):
        used_constraints.append(f"{format_count(key_link_count, 'link')} from declared keys")
    used_constraints += constraints.rules.descriptions
    if decision_count := len(constraints.get_keys(Origin.ACCEPTED, Origin.REJECTED)):
        used_constraints.append(format_count(decision_count, "decision"))
    if used_constraints:
        notes.append(Note(f"Used {', '.join(used_constraints)}."))
    return [*notes, *constraints.rules.notes]


def _summarize_seeds(seed_count: int, constraints: LinkConstraints, asserted_keys: np.ndarray) -> Note:
    asserted_mask, _ = sparse.find_sorted_keys(asserted_keys, constraints.get_keys(Origin.SEED))
    overruled_count = int((~asserted_mask).sum())
    text = f"{format_count(seed_count, 'seed')}: {overruled_count:,} overruled by the evidence"
    return Note(f"{text}{_describe_unknown_seeds(constraints.unknown_seeds)}.")


def _describe_unknown_seeds(unknown_seeds: list[IriPair]) -> str:
    if not unknown_seeds:
        return ""
    return f", {len(unknown_seeds):,} naming an entity that the sources lack (first: {' and '.join(unknown_seeds[0])})"


def _find_entity_ids(iris: pl.Series, source: LinkableSource) -> np.ndarray:
    """Return the id in `source` of each of `iris`, or -1."""
    if iris.is_empty():  # the lookup would index all IRIs of the source
        return np.zeros(0, np.int32)
    return encode_ids(iris, source.iris).fill_null(-1).to_numpy()


def _select_keys(origin_by_key: Mapping[int, Origin], *origins: Origin) -> np.ndarray:
    return np.array(sorted(key for key, origin in origin_by_key.items() if origin in origins), np.int64)


def _list_decided_pairs(job: Job[Any], link_predicates: Container[str], accepted: bool) -> list[IriPair]:
    return [
        (subject_iri, object_iri)
        for (subject_iri, predicate, object_iri), is_accepted in job.decisions.items()
        if is_accepted == accepted and predicate in link_predicates
    ]


def _find_implied_pairs(left: LinkableSource, right: LinkableSource, stated_same: list[IriPair]) -> list[IriPair]:
    """Return the pairs in the transitive closure of `stated_same`, such as two that link to one Wikidata item."""
    components = pl.DataFrame({"iri": find_connected_components(stated_same)}, {"iri": pl.List(pl.String)})
    memberships = components.with_row_index("component").explode("iri")

    def group_by_component(source: LinkableSource) -> dict[int, list[str]]:
        iris_by_component = defaultdict(list)
        for component, iri in memberships.filter(pl.col("iri").is_in(source.iris.implode())).iter_rows():
            iris_by_component[component].append(iri)
        return iris_by_component

    right_iris_by_component = group_by_component(right)
    implied_pairs: list[IriPair] = []
    for component, left_iris in group_by_component(left).items():
        right_iris = right_iris_by_component.get(component, [])
        if len(left_iris) * len(right_iris) <= MAX_IMPLIED_PAIRS:
            implied_pairs += [
                (left_iri, right_iri) for left_iri, right_iri in product(left_iris, right_iris) if left_iri != right_iri
            ]
    return implied_pairs


class _CannotLinkIndex:
    """Looks up the pairs that are known to differ, without enumerating all pairs of a large owl:AllDifferent."""

    def __init__(
        self,
        left: LinkableSource,
        right: LinkableSource,
        origins: Mapping[int, Origin],
        same_iri_index: np.ndarray,
        exclusions: Sequence[ExclusionRule],
        unmatched_iris: pl.Series,
    ) -> None:
        self._unmatched_ids = [_find_entity_ids(unmatched_iris, source) for source in (left, right)]
        self._origins = origins
        self._exclusions = exclusions
        self._different_keys = _add_mirrored_keys(_select_keys(origins, *_NEGATIVE_ORIGINS), same_iri_index, right)
        self._stated_keys = _select_keys(origins, Origin.STATED)
        self._accepted_keys = _select_keys(origins, Origin.ACCEPTED)
        self._same_iri_index = same_iri_index
        self._is_deduplication = left is right
        memberships = pl.concat([left.distinct_groups, right.distinct_groups])
        self._left_groups = _build_group_incidence(left, memberships)
        self._right_groups = _build_group_incidence(right, memberships)

    def find_cannot_link(self, pairs: Pairs) -> np.ndarray:
        """Return a mask of the `pairs` that are known to differ. An accepted pair is never among them."""
        keys = pairs.unordered_keys if self._is_deduplication else pairs.keys
        different_mask, _ = sparse.find_sorted_keys(self._different_keys, keys)
        accepted_mask, _ = sparse.find_sorted_keys(self._accepted_keys, keys)
        shared_group_counts = sparse.compute_row_dot_products(
            self._left_groups, self._right_groups, pairs.left, pairs.right
        )
        excluded_mask = (shared_group_counts > 0) | self._find_unmatched(pairs)
        for rule in self._exclusions:
            excluded_mask |= self._find_violations(rule, pairs, keys)
        return (different_mask | (excluded_mask & (self._same_iri_index[pairs.left] != pairs.right))) & ~accepted_mask

    def group_interchangeable_entities(self) -> np.ndarray | None:
        """Return `PairConstraints.constraint_ids`."""
        if not (len(self._different_keys) or self._left_groups.nnz or self._exclusions):
            return None
        named_pairs = Pairs.from_keys(np.concatenate([self._different_keys, self._stated_keys, self._accepted_keys]))
        is_named = np.diff(self._left_groups.indptr) > 0
        is_named[np.concatenate([named_pairs.left, named_pairs.right])] = True
        columns = [np.cumsum(is_named) * is_named, *(rule.hash_left_entities() for rule in self._exclusions)]
        return pl.DataFrame(columns, orient="col").hash_rows().rank("dense").to_numpy()

    def explain_cannot_link(self, pair: Pairs) -> list[Reason]:
        """Return why the one pair in `pair` is forbidden. In deduplication, its lower id must be the left one."""
        reasons = [
            rule.explain_violation(pair) for rule in self._exclusions if self._find_violations(rule, pair, pair.keys)[0]
        ]
        origin = self._origins.get(int(pair.keys[0]))
        if origin in _NEGATIVE_ORIGINS:
            reasons.insert(0, Reason(origin))
        return reasons or [Reason(Origin.NEGATIVE_SEED if self._find_unmatched(pair)[0] else Origin.STATED_DIFFERENT)]

    def _find_unmatched(self, pairs: Pairs) -> np.ndarray:
        """Mask the pairs with an entity that a negative seed denies any match, unless a seed or a source links them."""
        unmatched_mask = np.isin(pairs.left, self._unmatched_ids[0]) | np.isin(pairs.right, self._unmatched_ids[1])
        unmatched_mask[unmatched_mask] = [key not in self._origins for key in pairs.keys[unmatched_mask].tolist()]
        return unmatched_mask

    def _find_violations(self, rule: ExclusionRule, pairs: Pairs, keys: np.ndarray) -> np.ndarray:
        violation_mask = rule.find_violations(pairs)
        if rule.origin is Origin.DECLARED_DIFFERENT and len(self._stated_keys):
            violation_mask &= ~sparse.find_sorted_keys(self._stated_keys, keys)[0]
        return violation_mask


def _add_mirrored_keys(keys: np.ndarray, same_iri_index: np.ndarray, right: LinkableSource) -> np.ndarray:
    """Add the pair (y, x) for each pair (x, y) whose IRIs are both in both sources. Returns sorted keys."""
    shared_left_ids = np.flatnonzero(same_iri_index >= 0)
    left_id_by_right_id = np.full(len(right.iris), -1)
    left_id_by_right_id[same_iri_index[shared_left_ids]] = shared_left_ids
    pairs = Pairs.from_keys(keys)
    mirrored = Pairs.from_arrays(left_id_by_right_id[pairs.right], same_iri_index[pairs.left])
    return np.union1d(keys, mirrored.take((mirrored.left >= 0) & (mirrored.right >= 0)).keys)


def _build_group_incidence(source: LinkableSource, memberships: pl.DataFrame) -> Matrix:
    """Build the matrix of shape (entity_count, group_count) for the members that are entities of `source`."""
    group_ids = memberships["group"].rank("dense").to_numpy().astype(np.int32)
    entity_ids = _find_entity_ids(memberships["member"], source)
    known_mask = entity_ids >= 0
    shape = (len(source.iris), group_ids.max(initial=0) + 1)
    return sparse.build_incidence_matrix(entity_ids[known_mask], group_ids[known_mask], shape)
