"""Answers the query triples that the SPARQL functions collect, from the store or from a model."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product

import pyoxigraph as ox

from graphweld.pipeline.execution import MERGED_INPUT_KEY
from graphweld.pipeline.merged_input import canonicalize_triple
from graphweld.pipeline.registry import TASKS
from graphweld.pipeline.stored_runs import StoredRuns
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, RDF_TYPE, SAME_AS
from graphweld.statements import Status, Triple, round_confidence
from graphweld.store import merged, provenance, runs
from graphweld.store.provenance import Run, Source
from graphweld.store.sources import mentions_iri
from graphweld.tasks.predictor import UNKNOWN_TERM, Predictor, QueryAnswer

ModelKey = tuple[str, tuple[Source, ...]]  # a task's name and its sources


class QueryAnswerer:
    """Prefers decisions and stored statements, then the model of the latest applicable run, then the default model."""

    def __init__(self, stored_runs: StoredRuns, get_predictor: Callable[[Run], Predictor]) -> None:
        self._stored_runs = stored_runs
        self._get_predictor = get_predictor
        self._database = stored_runs.database
        self._store = self._database.store
        self._sources = provenance.read_sources(self._store)
        self._runs_latest_first = stored_runs.list_runs()[::-1]
        self._decisions = {
            equivalent: is_accepted
            for triple, is_accepted in runs.read_decisions(self._database).items()
            for equivalent in runs.list_equivalent_triples(triple)
        }
        self._sources_by_iri: dict[str, list[Source]] = {}
        self._link_confidences: dict[str, float] = {}

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        """Return the most probable answer to each query that has one."""
        answers: dict[Triple, QueryAnswer] = {}
        queries_by_model: dict[ModelKey, list[Triple]] = defaultdict(list)
        for query in queries:
            if stored_answer := self._find_stored_answer(query):
                answers[query] = stored_answer
            else:
                for model_key in self._list_applicable_models(query):
                    queries_by_model[model_key].append(query)
        for model_key, model_queries in queries_by_model.items():
            run = self._select_run(*model_key)
            canonical_terms = self._canonical_terms if MERGED_INPUT_KEY in run.settings else {}
            canonical_queries = [canonicalize_triple(query, canonical_terms) for query in model_queries]
            model_answers = self._get_predictor(run).answer_queries(canonical_queries)
            for query, canonical_query in zip(model_queries, canonical_queries, strict=True):
                answer = model_answers.get(canonical_query)
                if answer and (query not in answers or answer.probability > answers[query].probability):
                    answers[query] = answer
        return answers

    def _find_containing_sources(self, iri: str) -> list[Source]:
        if iri not in self._sources_by_iri:
            self._sources_by_iri[iri] = [item for item in self._sources if mentions_iri(self._database, item, iri)]
        return self._sources_by_iri[iri]

    def _find_stored_answer(self, query: Triple) -> QueryAnswer | None:
        subject, predicate, object_ = query
        if query in self._decisions or (predicate in EQUIVALENCE_PREDICATES and subject == object_):
            return QueryAnswer(object_, float(self._decisions.get(query, True)))
        answers = [
            QueryAnswer(stored_predicate if predicate == UNKNOWN_TERM else stored_object, confidence)
            for (_, stored_predicate, stored_object), confidence in self._list_stored_triples(query)
            if object_ in (UNKNOWN_TERM, stored_object) and _matches_predicate(predicate, stored_predicate)
        ]
        if UNKNOWN_TERM not in query:
            for source in self._find_containing_sources(subject):
                if ox.Quad(*map(ox.NamedNode, (*query, source.graph))) in self._store:
                    answers.append(QueryAnswer(object_, 1.0))
        if not answers and predicate == SAME_AS and object_ != UNKNOWN_TERM:
            return self._find_cluster_answer(subject, object_)
        return max(answers, key=lambda answer: answer.probability, default=None)

    def _find_cluster_answer(self, subject: str, object_: str) -> QueryAnswer | None:
        """Answer for two members of a cluster of the merged view, which may be linked only to its representative."""
        canonical_subject, _, canonical_object = canonicalize_triple((subject, SAME_AS, object_), self._canonical_terms)
        if canonical_subject != canonical_object:
            return None
        probability = self._get_link_confidence(subject) * self._get_link_confidence(object_)
        return QueryAnswer(object_, round_confidence(probability)) if probability else None

    def _get_link_confidence(self, iri: str) -> float:
        """Return the confidence of the best stored link of `iri`, or 0 if it has none."""
        if iri not in self._link_confidences:
            best_match = self._find_stored_answer((iri, SAME_AS, UNKNOWN_TERM))
            self._link_confidences[iri] = best_match.probability if best_match else 0
        return self._link_confidences[iri]

    @cached_property
    def _canonical_terms(self) -> dict[str, str]:
        return merged.read_canonical_iris(self._store)

    def _list_stored_triples(self, query: Triple) -> Iterator[tuple[Triple, float]]:
        """Yield the accepted and inferred triples about the query's subject, each with its confidence.

        A review candidate has a probability, but is never the answer for an unknown term.
        """
        subject = query[0]
        for triple, is_accepted in self._decisions.items():
            if is_accepted and triple[0] == subject:
                yield triple, 1.0
        current_activities = {run.activity for run in self._runs_latest_first if not run.stale}
        for activity, statement in provenance.read_statements_about(self._store, subject):
            if activity in current_activities and (UNKNOWN_TERM not in query or statement.status == Status.ASSERTED):
                for triple in runs.list_equivalent_triples(statement.triple):
                    if triple[0] == subject and triple not in self._decisions:
                        yield triple, statement.confidence

    def _list_applicable_models(self, query: Triple) -> list[ModelKey]:
        subject, predicate, object_ = query
        subject_sources = self._find_containing_sources(subject)
        if predicate not in EQUIVALENCE_PREDICATES:
            task_name = {RDF_TYPE: "type", UNKNOWN_TERM: "relate"}.get(predicate, "complete")
            return [(task_name, (source,)) for source in subject_sources]
        node = ox.NamedNode(subject)
        schema_patterns = (None, node, None), (None, ox.NamedNode(RDF_TYPE), node)
        is_schema_term = predicate != SAME_AS or any(
            next(self._store.quads_for_pattern(*pattern), None) for pattern in schema_patterns
        )
        object_sources = self._sources if object_ == UNKNOWN_TERM else self._find_containing_sources(object_)
        all_pairs = list(product(subject_sources, object_sources))
        source_pairs = [(left, right) for left, right in all_pairs if left != right]
        if not source_pairs and not is_schema_term:
            source_pairs = all_pairs  # deduplication within one source
        task_name = "match" if is_schema_term else "align"
        return [(task_name, tuple(source for source in self._sources if source in pair)) for pair in source_pairs]

    def _select_run(self, task_name: str, sources: tuple[Source, ...]) -> Run:
        """Return the latest run of the task that covers these sources, or else an unstored one with the defaults."""
        task = TASKS[task_name]
        source_names = {source.name for source in sources}
        for run in self._runs_latest_first:
            if MERGED_INPUT_KEY in run.settings or (task.is_pairwise and len(sources) > 1):
                is_applicable = source_names <= set(run.inputs)
            else:
                is_applicable = source_names == set(run.inputs if task.is_pairwise else run.inputs[:1])
            if run.task == task_name and is_applicable and self._stored_runs.get_input_sources(run):
                return run
        options = task.create_step_options({})
        now = provenance.get_current_time()
        return Run(
            id=f"{task_name}-default-{provenance.compute_fingerprint(sorted(source_names))}",
            task=task_name,
            method=options.method,
            inputs=tuple(source.name for source in sources),
            settings=options.to_settings(),
            started=now,
            ended=now,
        )


def _matches_predicate(queried: str, stored: str) -> bool:
    """The equivalence predicates are interchangeable."""
    if queried in EQUIVALENCE_PREDICATES:
        return stored in EQUIVALENCE_PREDICATES
    return queried in (UNKNOWN_TERM, stored)
