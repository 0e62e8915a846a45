"""Relates the terms of a graph to those of a separate reference, with the components of `match`."""

import numpy as np

from graphweld.entity_typing.inputs import TypingInputs
from graphweld.entity_typing.options import TypeOptions
from graphweld.linkage.constraints import collect_constraints
from graphweld.linkage.models.blocking import find_nearest_neighbours
from graphweld.linkage.models.pairs import Pairs
from graphweld.ontology_matching.features import ProblemBuilder
from graphweld.ontology_matching.methods import create_etr_matcher
from graphweld.ontology_matching.models.cross_lingual import embed_terms
from graphweld.ontology_matching.models.label_similarity import LabelSimilarity, find_exact_label_matches
from graphweld.ontology_matching.models.problem import MatchingProblem
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES
from graphweld.statements import Note
from graphweld.tasks.job import Job

SIMILAR_TERM_COUNT = 3  # the properties, and the classes, of the reference for each term of the graph
INEXACT_LABEL_FACTOR = 0.9  # ranks a word overlap below an exact label match


def find_similar_terms(job: Job[TypeOptions], inputs: TypingInputs, builder: ProblemBuilder) -> Pairs:
    """Return pairs of a graph's term and a reference's, weighted by the similarity of their labels.

    A known equivalence has the weight 1, and replaces all other pairs of the graph's term.
    """
    problem = _build_problem(job, inputs, builder, always_encode=True)
    exact_matches = find_exact_label_matches(problem.ontologies, problem.labels.labels)
    if problem.label_vectors:
        pairs = _find_terms_by_embedding(problem, problem.label_vectors)
    else:
        pairs = _find_terms_by_spelling(problem)
    pairs = pairs.take(~np.isin(pairs.keys, exact_matches.keys)).concatenate(exact_matches)
    known_links = problem.constraints.must_link.concatenate(problem.constraints.seeds)
    open_mask = ~np.isin(pairs.left, known_links.left) & ~problem.constraints.find_cannot_link(pairs)
    return pairs.take(open_mask).concatenate(known_links)


def match_terms_with_etr(
    job: Job[TypeOptions], inputs: TypingInputs, builder: ProblemBuilder
) -> tuple[Pairs, list[Note]]:
    """Return the correspondences that the ETR matcher finds or is given, and its notes for the summary."""
    options = job.options
    problem = _build_problem(job, inputs, builder, always_encode="embedding" not in options.without)
    matcher, notes = create_etr_matcher(options.classifier, options.without, options.seed)
    candidates = matcher.fit(problem).fitted_candidates
    links = candidates.take(matcher.score(candidates) > 0.5)
    return links.concatenate(problem.constraints.must_link), notes


def _build_problem(
    job: Job[TypeOptions], inputs: TypingInputs, builder: ProblemBuilder, always_encode: bool
) -> MatchingProblem:
    problem = builder.build_problem(inputs.graph, inputs.reference, always_encode)
    problem.constraints = collect_constraints(job, inputs.graph, inputs.reference, EQUIVALENCE_PREDICATES).pairs
    return problem


def _find_terms_by_spelling(problem: MatchingProblem) -> Pairs:
    label_similarity = LabelSimilarity(problem.ontologies, problem.labels)
    keys = problem.generate_candidate_keys(label_similarity.build_blocking_vectors(), SIMILAR_TERM_COUNT)
    pairs = Pairs.from_keys(np.unique(keys))
    return pairs._replace(weight=label_similarity.compare_terms(pairs).label_pairs.weight * INEXACT_LABEL_FACTOR)


def _find_terms_by_embedding(problem: MatchingProblem, label_vectors: list[np.ndarray]) -> Pairs:
    """Pair each of the graph's terms with its nearest properties and its nearest classes in the reference."""
    graph_vectors, reference_vectors = map(embed_terms, problem.ontologies, problem.labels.labels, label_vectors)
    property_mask = problem.ontologies[1].is_property
    pairs = Pairs.from_arrays()
    for reference_ids in (np.flatnonzero(property_mask), np.flatnonzero(~property_mask)):
        nearest = find_nearest_neighbours(graph_vectors, reference_vectors[reference_ids], SIMILAR_TERM_COUNT)
        pairs = pairs.concatenate(Pairs.from_arrays(nearest.left, reference_ids[nearest.right], nearest.weight))
    return pairs
