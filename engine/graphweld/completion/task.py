"""The driver of `complete`, which answers queries, proposes new facts, or reports probable errors."""

import polars as pl

from graphweld.completion.error_report import report_suspect_facts
from graphweld.completion.model_cache import MIN_TRAINING_TRIPLES, ModelCache
from graphweld.completion.models.completer import CompleterArchitecture
from graphweld.completion.options import CompleteOptions
from graphweld.completion.prediction import PredictionContext, propose_facts
from graphweld.completion.queries import check_query_names
from graphweld.completion.query_answering import answer_query_table, score_entity_pair, score_triples
from graphweld.completion.rule_parser import parse_rules
from graphweld.statements import Note, Statement, Status, Triple
from graphweld.tasks.job import Job, Outcome
from graphweld.tasks.merged_job import MergedJob
from graphweld.tasks.predictor import UNKNOWN_TERM, Predictor, QueryAnswer
from graphweld.tasks.summary import describe_review_count, format_count

DEFAULT_ANSWERS_PER_QUERY = 10


def fit_completion_predictor(job: Job[CompleteOptions], architecture: CompleterArchitecture) -> Predictor:
    """Load the source's stored model of `architecture`, or train one, and combine it with the stated rules."""
    check_query_names(job)
    cache = ModelCache(job, architecture)
    source_model = cache.load_or_train()
    rules = list(source_model.axioms.rules)
    if job.options.rules:
        file_name, text = job.options.rules
        rules += parse_rules(text, file_name, source_model.vocabulary)
    context = PredictionContext(job, source_model, rules)
    return CompletionPredictor(job, context, cache, uses_device=architecture.embedding_name is not None)


class CompletionPredictor(Predictor):
    def __init__(
        self, job: Job[CompleteOptions], context: PredictionContext, cache: ModelCache, uses_device: bool
    ) -> None:
        self._job = job
        self._source_name = job.sources[0].name
        self._context = context
        self._cache = cache
        self._uses_device = uses_device

    def predict(self) -> Outcome:
        queries = self._job.task_inputs.get("queries")
        if queries is not None:
            outcome = self._answer_query_table(queries)
        elif self._job.options.check:
            outcome = self._check_facts()
        else:
            outcome = self._propose_facts()
        self._cache.save_new_components()
        return outcome

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        return score_entity_pair(self._context, first_iri, second_iri)

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        statements = score_triples(self._context, queries)
        return {statement.triple: QueryAnswer(statement.object, statement.confidence) for statement in statements}

    def _answer_query_table(self, queries: pl.DataFrame) -> Outcome:
        self._job.report_progress("Answering")
        top_k = self._job.options.top_k or DEFAULT_ANSWERS_PER_QUERY
        answers, query_numbers = answer_query_table(self._context, queries, top_k)
        statement_by_triple = {answer.triple: answer for answer in answers if answer.status != Status.CANDIDATE}
        query_count = format_count(len(queries), "query", "queries")
        headline = Note(f"{format_count(len(answers), 'answer')} to {query_count} on {self._source_name}.")
        notes = [headline, *self._describe_unknown_terms(queries)]
        return self._build_outcome(list(statement_by_triple.values()), notes, answers, query_numbers)

    def _check_facts(self) -> Outcome:
        self._job.report_progress("Checking the facts")
        suspects = report_suspect_facts(self._context)
        suspect_count = format_count(len(suspects), "fact") if suspects else "No facts"
        headline = Note(f"{suspect_count} of {self._source_name} in conflict or probably wrong. Nothing was changed.")
        return self._build_outcome([], [headline], suspects)

    def _propose_facts(self) -> Outcome:
        self._job.report_progress("Looking for new facts")
        options = self._job.options
        proposals = propose_facts(self._context, self._job if isinstance(self._job, MergedJob) else None)
        statements = [proposal for proposal in proposals if proposal.status != Status.CANDIDATE]
        asserted_count = sum(statement.status == Status.ASSERTED for statement in statements)
        if asserted_count:
            fact_count = self._context.graph.triples.size
            headline = f"{format_count(asserted_count, 'new fact')} for {self._source_name}, which has {fact_count:,}."
        else:
            headline = f"No new facts for {self._source_name}: none has a confidence above {options.threshold}."
        notes = [Note(headline), *describe_review_count(len(statements) - asserted_count)]
        ranking = proposals[: max(asserted_count, options.top_k)] if options.top_k else None
        return self._build_outcome(statements, notes, ranking)

    def _build_outcome(
        self,
        statements: list[Statement],
        notes: list[Note],
        ranking: list[Statement] | None,
        query_numbers: list[int] | None = None,
    ) -> Outcome:
        summary = [*notes, *self._describe_missing_model(), *self._cache.notes]
        return Outcome(statements, summary, ranking=ranking, queries=query_numbers, device_used=self._uses_device)

    def _describe_missing_model(self) -> list[Note]:
        if self._context.model:
            return []
        fact_count = format_count(self._context.graph.triples.size, "fact")
        return [
            Note(
                f"It has {fact_count} between entities, and learning needs {MIN_TRAINING_TRIPLES}. "
                "Only its ontology's rules, and those of --rules, were applied."
            )
        ]

    def _describe_unknown_terms(self, queries: pl.DataFrame) -> list[Note]:
        vocabulary = self._context.vocabulary
        answerable = vocabulary.filter_known_relations(queries)
        terms = pl.col("subject", "object")
        has_unknown_entity = pl.any_horizontal((terms != UNKNOWN_TERM) & ~terms.is_in(vocabulary.entities.implode()))
        count_by_problem = {
            "an entity that the graph lacks: answered from how common each answer is": len(
                answerable.filter(has_unknown_entity)
            ),
            "a relation that the graph lacks: not answered": len(queries) - len(answerable),
        }
        return [
            Note(f"{format_count(count, 'query', 'queries')} with {problem}.")
            for problem, count in count_by_problem.items()
            if count
        ]
