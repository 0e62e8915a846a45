"""Finds the links between sources that a fact of the merged view rests on."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, TypeAlias

import polars as pl

from graphweld.completion.explanation import GroundPath
from graphweld.completion.features import TRIPLE_COLUMNS, Vocabulary, build_fact_frame, read_facts
from graphweld.completion.models.completer import Completer
from graphweld.completion.models.triple_index import Triples
from graphweld.statements import Triple
from graphweld.tasks.merged_job import EntityClusters, EntityLink, MergedJob

MAX_VARIANTS_PER_FACT = 8  # bounds the search where many duplicates state one fact

_Step: TypeAlias = tuple[Triple, bool]  # a fact of the merged view, and whether the path follows it backwards


def find_supporting_links(
    job: MergedJob[Any],
    vocabulary: Vocabulary,
    model: Completer | None,
    triples: Triples,
    path_lists: list[list[GroundPath]],
) -> list[set[EntityLink]]:
    """Return, for each of `triples`, the links that its most credible path needs.

    A path needs a link wherever it passes from one member of a cluster to another. A triple without a path may rest on
    any fact of its two entities, and so on their whole clusters.
    """
    clusters = job.clusters
    entity_iris = vocabulary.entities.to_list()
    relation_iris = vocabulary.relations.to_list()

    def list_steps(path: GroundPath) -> list[_Step]:
        assert model
        relations = model.extractor.rules.paths[path.rule_index].tolist()
        steps = []
        for relation, (start, end) in zip(relations, pairwise(path.entity_ids), strict=False):
            subject, object_ = (end, start) if relation % 2 else (start, end)
            steps.append(
                ((entity_iris[subject], relation_iris[relation // 2], entity_iris[object_]), relation % 2 == 1)
            )
        return steps

    steps_by_triple = [list(map(list_steps, paths)) for paths in path_lists]
    variants = _read_variants(job, {fact for paths in steps_by_triple for steps in paths for fact, _ in steps})
    link_sets = []
    for (head, _, tail), paths, path_steps in zip(
        vocabulary.decode_triples(triples), path_lists, steps_by_triple, strict=True
    ):
        if model and paths:
            candidates = [_trace_path(clusters, variants, head, tail, steps) for steps in path_steps]
            rule_confidences = model.extractor.rules.confidences[[path.rule_index for path in paths]]
            link_sets.append(candidates[(rule_confidences * list(map(_compute_confidence, candidates))).argmax()])
        else:
            link_sets.append(clusters.find_cluster_links(head) | clusters.find_cluster_links(tail))
    return link_sets


def _read_variants(job: MergedJob[Any], facts: set[Triple]) -> dict[Triple, list[tuple[str, str]]]:
    """Return the subjects and objects with which the sources state each of the merged `facts`."""
    variants: dict[Triple, list[tuple[str, str]]] = defaultdict(list)
    if not facts or not job.clusters.canonical_iris:
        return variants
    assert job.original_job
    store = job.original_job.store
    stated = pl.concat(read_facts(store, source.graph, source.name) for source in job.original_job.sources)
    stated = stated.select(
        pl.col(*TRIPLE_COLUMNS).replace(job.clusters.canonical_iris), stated_subject="subject", stated_object="object"
    )
    stated = stated.join(build_fact_frame(facts), TRIPLE_COLUMNS, "semi").unique().sort(pl.all())
    for subject, predicate, object_, stated_subject, stated_object in stated.iter_rows():
        variants[subject, predicate, object_].append((stated_subject, stated_object))
    return variants


def _trace_path(
    clusters: EntityClusters, variants: dict[Triple, list[tuple[str, str]]], head: str, tail: str, steps: list[_Step]
) -> set[EntityLink]:
    """Choose a stated variant of each step so that the links between them are most probable, by Viterbi's algorithm."""
    links_by_member: dict[str, set[EntityLink]] = {head: set()}

    def reach_member(member: str) -> set[EntityLink]:
        extended = (links | clusters.find_joining_links(last, member) for last, links in links_by_member.items())
        return max(extended, key=_compute_confidence)

    for fact, is_backward in steps:
        subject, _, object_ = fact
        next_links: dict[str, set[EntityLink]] = {}
        for ends in variants.get(fact, [(subject, object_)])[:MAX_VARIANTS_PER_FACT]:
            start, end = reversed(ends) if is_backward else ends
            links = reach_member(start)
            next_links[end] = max(links, next_links.get(end, links), key=_compute_confidence)
        links_by_member = next_links
    return reach_member(tail)


def _compute_confidence(links: Iterable[EntityLink]) -> float:
    return math.prod(link.confidence for link in links)
