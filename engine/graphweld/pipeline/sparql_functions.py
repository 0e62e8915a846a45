"""The models as SPARQL functions.

A model answers a batch of queries in about the time of one. So a SPARQL query first runs with functions that only
record their arguments, then the models answer those, and this repeats until no call is pending.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import pyoxigraph as ox

from graphweld.errors import InputError, ResourceLimitError
from graphweld.pipeline.function_queries import QueryAnswerer
from graphweld.pipeline.stored_runs import StoredRuns
from graphweld.rdf.vocabulary import GW, RDF_TYPE, SAME_AS
from graphweld.statements import Triple
from graphweld.store import provenance, runs, sparql
from graphweld.store.provenance import Run
from graphweld.tasks.predictor import UNKNOWN_TERM, Predictor, QueryAnswer
from graphweld.tasks.summary import format_count

# Each function as a triple template, with None for an argument. It returns the unknown term, or else the probability.
FUNCTIONS: dict[str, tuple[str | None, ...]] = {
    "similarity": (None, SAME_AS, None),
    "bestMatch": (None, SAME_AS, UNKNOWN_TERM),
    "likelyType": (None, RDF_TYPE, UNKNOWN_TERM),
    "probability": (None, None, None),
    "likelyRelation": (None, UNKNOWN_TERM, None),
}
MAX_ROUNDS = 12
MAX_PENDING_CALLS = 1_000_000
MAX_CACHED_PREDICTORS = 6


def may_call_functions(query: str) -> bool:
    """Whether the text of `query` may contain a call of one of FUNCTIONS."""
    return bool(re.search(rf"[:#]({'|'.join(FUNCTIONS)})>?\s*[(#]", query))


class FunctionEvaluator:
    """Runs queries with the functions, and caches the predictors that it fits, also across snapshots of a store.

    `fitting_context` is entered while a model is fitted. The server uses it to suspend a query's timeout.
    """

    def __init__(self, fitting_context: Callable[[], AbstractContextManager[Any]] = nullcontext) -> None:
        self._fitting_context = fitting_context
        self._predictors: dict[str, Predictor] = {}

    def execute_query(self, stored_runs: StoredRuns, query: str, **query_options: Any) -> Any:
        """Return Oxigraph's lazy result. `query_options` are those of `sparql.execute_query`."""
        execute = partial(sparql.execute_query, stored_runs.database, query, **query_options)
        if not may_call_functions(query):
            return execute()
        calls = _CallRecorder()
        functions = {ox.NamedNode(GW + name): partial(calls.call_function, name) for name in FUNCTIONS}
        for _ in range(MAX_ROUNDS):
            calls.consume_result(execute(custom_functions=functions, report_staleness=lambda notice: None))
            if not calls.pending:
                return execute(custom_functions=functions)
            answerer = QueryAnswerer(stored_runs, partial(self._get_predictor, stored_runs))
            calls.resolve_pending(answerer.answer_queries(sorted(calls.pending)))
        raise InputError(
            f"The arguments of the query's functions keep changing after {MAX_ROUNDS} rounds. Do not randomize them."
        )

    def _get_predictor(self, stored_runs: StoredRuns, run: Run) -> Predictor:
        source_versions = [source.version for source in stored_runs.get_input_sources(run)]
        decisions = list(runs.read_decisions(stored_runs.database).items())
        key = provenance.compute_fingerprint(run.id, run.settings, source_versions, decisions)
        if key not in self._predictors:
            while len(self._predictors) >= MAX_CACHED_PREDICTORS:
                del self._predictors[next(iter(self._predictors))]
            with self._fitting_context():
                self._predictors[key] = stored_runs.refit_predictor(run)
        return self._predictors[key]


class _CallRecorder:
    """The function calls of one SPARQL query: the values that are known, and the query triples that are `pending`."""

    def __init__(self) -> None:
        self.pending: set[Triple] = set()
        self._values: dict[Triple, ox.NamedNode | ox.Literal | None] = {}
        self._error: InputError | None = None  # Oxigraph would turn an exception in a function into an unbound value

    def call_function(self, name: str, *arguments: Any) -> ox.NamedNode | ox.Literal | None:
        template = FUNCTIONS[name]
        if len(arguments) != template.count(None):
            expected = format_count(template.count(None), "argument")
            self._error = InputError(f"gw:{name} takes {expected}; got {len(arguments)}.")
        elif len(self.pending) >= MAX_PENDING_CALLS:
            self._error = ResourceLimitError(
                f"A query may make at most {MAX_PENDING_CALLS:,} distinct calls of the model functions. Restrict it."
            )
        elif all(isinstance(argument, ox.NamedNode) for argument in arguments):
            remaining_arguments = iter(arguments)
            subject, predicate, object_ = (term or next(remaining_arguments).value for term in template)
            query = subject, predicate, object_
            if query in self._values:
                return self._values[query]
            self.pending.add(query)
        return None

    def consume_result(self, result: Any) -> None:
        """Iterate over a lazy result, so that its functions are called. Raises the error of an invalid call."""
        if not isinstance(result, ox.QueryBoolean):
            for _ in result:
                if self._error:
                    break
        if self._error:
            raise self._error

    def resolve_pending(self, answers: dict[Triple, QueryAnswer]) -> None:
        for query in self.pending:
            if (answer := answers.get(query)) is None:
                self._values[query] = None
            elif UNKNOWN_TERM in query:
                self._values[query] = ox.NamedNode(answer.iri)
            else:
                self._values[query] = ox.Literal(answer.probability)
        self.pending.clear()
