"""The driver and the predictor of `match`, which relates the classes, properties and concepts of two sources."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from graphweld.errors import InputError
from graphweld.features.ontology import Ontology, extract_ontology
from graphweld.linkage import constraints, pair_queries
from graphweld.linkage.constraints import LinkConstraints
from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.linkage.models.selection import select_top_k
from graphweld.ml import sparse
from graphweld.ontology_matching import features, relation_constraints
from graphweld.ontology_matching.explanation import CorrespondenceFormatter
from graphweld.ontology_matching.models.matcher import OntologyMatcher
from graphweld.ontology_matching.models.problem import SolvedProblem
from graphweld.ontology_matching.models.relation_scorer import RelationScorer
from graphweld.ontology_matching.options import MatchOptions
from graphweld.ontology_matching.relation_constraints import KnownRelations
from graphweld.ontology_matching.relation_explanation import RelationFormatter
from graphweld.ontology_matching.relation_selection import RelationSelector
from graphweld.ontology_matching.selection import select_coherent_alignment
from graphweld.ontology_matching.summary import summarize_matches, summarize_scale_factors
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES
from graphweld.runtime.parallel import run_in_threads
from graphweld.statements import Note, Statement, Status, Triple
from graphweld.tasks.job import Job, Outcome
from graphweld.tasks.options import MIN_REVIEW_CONFIDENCE
from graphweld.tasks.predictor import Predictor, QueryAnswer
from graphweld.tasks.summary import format_count

logger = logging.getLogger(__name__)

QUERY_CANDIDATE_COUNT = 3  # further candidates for each term, when a query asks for its best match


def fit_matcher(
    job: Job[MatchOptions],
    matcher: OntologyMatcher,
    *,
    use_instances: bool = False,
    always_encode: bool = False,
    method_notes: Sequence[Note] = (),
) -> "MatchPredictor":
    """Extract the job's two ontologies, and fit `matcher` to them.

    `use_instances` adds instance features, and `always_encode` adds label embeddings within one language too.
    """
    if len(job.sources) < 2:
        raise InputError(f"Both sources are {job.sources[0].name}. `left` and `right` must be different ontologies.")

    job.report_progress("Extracting features")
    left, right = run_in_threads(partial(_read_ontology, job, source.graph) for source in job.sources)
    link_constraints = constraints.collect_constraints(
        job, left, right, EQUIVALENCE_PREDICATES, _pair_label_properties(left, right)
    )
    known_relations = relation_constraints.collect_known_relations((left, right), job.decisions, link_constraints)
    relation_constraints.exclude_related_pairs(link_constraints, known_relations)
    builder = features.ProblemBuilder(job, job.options.encoder)
    notes = list(method_notes)
    instance_features = None
    if use_instances and not left.nodes.is_empty() and not right.nodes.is_empty():
        instance_links = features.link_instances(job, left, right)
        instance_features = features.build_instance_features(left, right, instance_links)
        if instance_links.size:
            notes.append(Note(f"Used {format_count(instance_links.size, 'instance')} found in both sources."))
        notes += summarize_scale_factors((left, right), instance_features.scale_factors)
    problem = builder.build_problem(left, right, always_encode)
    problem.constraints = link_constraints.pairs
    problem.instance_features = instance_features
    cross_references = relation_constraints.match_cross_references(left, right)
    problem.cross_references = Pairs.from_arrays(cross_references["left"], cross_references["right"])
    if job.training_alignments:
        job.report_progress("Learning from the reference alignments")
        problem.training_examples = _build_training_examples(job, builder, always_encode)

    job.report_progress("Matching")
    matcher.fit(problem)
    logger.debug("Scored %d pairs of %d × %d terms", matcher.fitted_candidates.size, len(left.iris), len(right.iris))
    return MatchPredictor(
        job, (left, right), link_constraints, known_relations, matcher, [*notes, *builder.list_notes()]
    )


class MatchPredictor(Predictor):
    """Turns the scores of a fitted matcher into a coherent alignment. `notes` end the summary."""

    def __init__(
        self,
        job: Job[MatchOptions],
        ontologies: tuple[Ontology, Ontology],
        link_constraints: LinkConstraints,
        known_relations: KnownRelations,
        matcher: OntologyMatcher,
        notes: Sequence[str],
    ) -> None:
        self._job = job
        self._ontologies = ontologies
        self._constraints = link_constraints
        self._known_relations = known_relations
        self._matcher = matcher
        self._notes = notes
        candidates = matcher.fitted_candidates
        self._alignment = select_coherent_alignment(
            ontologies,
            candidates._replace(weight=matcher.score(candidates)),
            link_constraints.pairs.must_link,
            job.options.threshold,
        )
        self._formatter = CorrespondenceFormatter(
            ontologies, matcher, link_constraints, self._alignment.unsatisfiable_class_by_key
        )

    @cached_property
    def _relation_selector(self) -> RelationSelector:
        links = self._score_candidates(self._matcher.fitted_candidates).pairs
        scorer = RelationScorer(self._matcher, links, self._job.options.without)
        return RelationSelector(self._matcher, scorer, self._known_relations)

    @cached_property
    def _relation_formatter(self) -> RelationFormatter:
        return RelationFormatter(self._ontologies, self._matcher, self._known_relations)

    def predict(self) -> Outcome:
        scored = self._score_candidates(self._matcher.fitted_candidates)
        asserted_mask = self._alignment.asserted_mask
        stored_mask = asserted_mask | (scored.pairs.weight >= MIN_REVIEW_CONFIDENCE)
        stored_mask &= self._find_reportable_pairs(scored.pairs)
        statements = self._formatter.build_statements(scored, np.flatnonzero(stored_mask), asserted_mask[stored_mask])
        if self._job.options.relations == "all":
            selected = self._relation_selector.select_relations(
                scored.pairs.take(asserted_mask), self._job.options.threshold
            )
            statements = _keep_best_per_pair(statements + self._relation_formatter.build_statements(*selected))

        dropped_count = len(self._alignment.unsatisfiable_class_by_key)
        asserted_keys = scored.pairs.keys[asserted_mask]
        summary = [
            *summarize_matches(self._job.sources, self._ontologies, statements, dropped_count),
            *constraints.summarize_constraints(self._job, self._constraints, asserted_keys, "stated equivalence"),
            *self._notes,
        ]
        outcome = Outcome(statements, summary)
        if top_k := self._job.options.top_k:
            scored = self._score_top_candidates(top_k)
            top_indices = select_top_k(scored, self._find_reportable_pairs(scored.pairs), top_k)
            outcome.set_ranking(self._formatter.build_statements(scored, top_indices), top_k)
        return outcome

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        pair, resolved_mask = constraints.encode_iri_pairs(*self._ontologies, [(first_iri, second_iri)])
        if not resolved_mask[0]:
            raise InputError(
                f"Cannot compare {first_iri} with {second_iri}: expected one term of each of the matched sources."
            )
        scored = self._score_keys(pair.keys)
        admissible_mask, indices = sparse.find_sorted_keys(scored.pairs.keys, pair.keys)
        if admissible_mask[0]:
            statements = self._formatter.build_statements(scored, indices)
        else:
            statements = [self._formatter.build_inadmissible_statement(first_iri, second_iri, pair)]
        if self._job.options.relations == "all":
            relations = self._relation_selector.score_best_relations(pair.keys)
            statements += self._relation_formatter.build_statements(
                relations.take(relations.pairs.weight >= MIN_REVIEW_CONFIDENCE)
            )
        return max(statements, key=lambda statement: statement.confidence)

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        score_all_terms = partial(self._score_top_candidates, QUERY_CANDIDATE_COUNT)
        return pair_queries.answer_pair_queries(
            self._ontologies, self._constraints, self._score_keys, score_all_terms, queries
        )

    def _score_keys(self, keys: np.ndarray) -> ScoredPairs:
        return self._score_candidates(self._matcher.extend_candidates(keys))

    def _score_top_candidates(self, top_k: int) -> ScoredPairs:
        return self._score_candidates(self._matcher.generate_candidates(None, top_k))

    def _score_candidates(self, candidates: Pairs) -> ScoredPairs:
        pairs = self._alignment.penalize_dropped_pairs(candidates._replace(weight=self._matcher.score(candidates)))
        attribution = self._matcher.explain(candidates)
        return ScoredPairs(pairs, attribution.group_log_odds, attribution.marginals)

    def _find_reportable_pairs(self, pairs: Pairs) -> np.ndarray:
        """Return the mask of the pairs of two different IRIs."""
        return self._constraints.same_iri_index[pairs.left] != pairs.right


def _keep_best_per_pair(statements: list[Statement]) -> list[Statement]:
    """Keep the asserted or else the most probable statement between two terms. Sorts by descending confidence."""
    statement_by_pair: dict[frozenset[str], Statement] = {}
    for statement in sorted(statements, key=lambda item: (item.status != Status.ASSERTED, -item.confidence)):
        if statement.subject != statement.object:
            statement_by_pair.setdefault(frozenset((statement.subject, statement.object)), statement)
    return sorted(statement_by_pair.values(), key=lambda statement: -statement.confidence)


def _read_ontology(job: Job[MatchOptions], graph: str) -> Ontology:
    """`integrate` matches its first source with every other one, so that source's ontology is cached."""
    key = Ontology, graph
    ontology = job.feature_cache.get(key) or extract_ontology(job.store, graph, job.upstream_statements is not None)
    if graph == job.sources[0].graph:
        job.feature_cache[key] = ontology
    return ontology


def _pair_label_properties(left: Ontology, right: Ontology) -> list[tuple[str, str]]:
    """Pair the properties that label each source's instances, unless either source also uses the other's."""
    if (
        left.label_property
        and right.label_property
        and left.label_property not in right.iris
        and right.label_property not in left.iris
    ):
        return [(left.label_property, right.label_property)]
    return []


def _build_training_examples(
    job: Job[MatchOptions], builder: features.ProblemBuilder, always_encode: bool
) -> list[SolvedProblem]:
    examples = []
    for left_source, right_source, iri_pairs in job.training_alignments:
        left = extract_ontology(job.store, left_source.graph)
        right = extract_ontology(job.store, right_source.graph)
        reference_pairs, resolved_mask = constraints.encode_iri_pairs(left, right, iri_pairs)
        if not resolved_mask.any():
            raise InputError(
                f"No pair of the reference alignment joins terms of {left_source.name} and {right_source.name}. "
                "Each item of `train` must be two ontologies and their alignment."
            )
        examples.append(SolvedProblem(builder.build_problem(left, right, always_encode), reference_pairs))
    return examples
