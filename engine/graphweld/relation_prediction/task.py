"""The `relate` task: predicts which relation holds between the two entities of each query pair."""

from typing import Any

from graphweld.relation_prediction.features import RelationGraph, extract_relation_graph
from graphweld.relation_prediction.models.relation_classifier import RelationClassifier
from graphweld.relation_prediction.options import RelateOptions
from graphweld.relation_prediction.prediction import RelationRanker
from graphweld.relation_prediction.queries import build_pair_frame
from graphweld.relation_prediction.summary import summarize_ranking
from graphweld.relation_prediction.visualization import draw_boundary_graph
from graphweld.statements import Statement, Status, Triple
from graphweld.tasks.job import Job, Outcome
from graphweld.tasks.predictor import UNKNOWN_TERM, Predictor, QueryAnswer


def create_relation_predictor(job: Job[RelateOptions], classifier: RelationClassifier[Any]) -> Predictor:
    """Extract the graph of the job's source, and return a predictor that applies the unfitted `classifier` to it."""
    job.report_progress("Extracting features")
    graph = extract_relation_graph(job, job.sources[0])
    return RelationPredictor(job, graph, RelationRanker(job, graph, classifier, job.options.among))


class RelationPredictor(Predictor):
    """The classifiers are transductive, so each call that scores pairs fits one to those pairs."""

    supports_drawing = True

    def __init__(self, job: Job[RelateOptions], graph: RelationGraph, ranker: RelationRanker) -> None:
        self._job = job
        self._graph = graph
        self._ranker = ranker

    def predict(self) -> Outcome:
        pairs = self._job.task_inputs["queries"]
        ranking = self._ranker.rank_relations(pairs, self._job.options.top_k or 1)
        statements = [statement for statement in ranking.statements if statement.status != Status.CANDIDATE]
        statements.sort(key=lambda statement: -statement.confidence)
        summary = summarize_ranking(ranking, statements, pairs, self._graph, self._job.sources[0].name)
        return Outcome(statements, summary, ranking=ranking.statements, device_used=ranking.has_embedding)

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        ranking = self._ranker.rank_relations(build_pair_frame([(first_iri, second_iri)]), top_k=1)
        return ranking.statements[0]._replace(status=Status.CANDIDATE)

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        pairs = build_pair_frame((subject, object_) for subject, _, object_ in queries)
        return {
            (statement.subject, UNKNOWN_TERM, statement.object): QueryAnswer(statement.predicate, statement.confidence)
            for statement in self._ranker.rank_relations(pairs, top_k=1).list_best_statements()
        }

    def draw_statement(self, statement: Statement) -> str:
        return draw_boundary_graph(self._graph, statement, self._job.options.depth)
