"""The method plugins of `complete`. Each chooses an embedding, whether path rules are mined, and a ranker."""

from functools import partial
from typing import Any

from graphweld.completion.models import rankers
from graphweld.completion.models.completer import CompleterArchitecture
from graphweld.completion.options import CompleteOptions
from graphweld.completion.task import fit_completion_predictor
from graphweld.tasks.job import Job
from graphweld.tasks.predictor import Predictor


def fit_fusion(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """ComplEx, path rules and co-occurrences, ranked by boosted trees and a listwise network."""
    architecture = CompleterArchitecture(embedding_name="complex", mines_rules=True, create_ranker=rankers.FusionRanker)
    return fit_completion_predictor(job, architecture)


def fit_paths(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """Path rules and co-occurrences, ranked by boosted trees."""
    architecture = CompleterArchitecture(embedding_name=None, mines_rules=True, create_ranker=rankers.TreeRanker)
    return fit_completion_predictor(job, architecture)


def fit_elpkg(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """ELPKG: RESCAL, path ranking and path rules, combined by probabilistic soft logic."""
    score_functions = rankers.compute_embedding_scores, rankers.compute_pra_scores
    create_ranker = partial(rankers.PslRanker, score_functions=score_functions)
    architecture = CompleterArchitecture(embedding_name="rescal", mines_rules=True, create_ranker=create_ranker)
    return fit_completion_predictor(job, architecture)


def fit_complex(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """The ComplEx embedding alone."""
    return fit_completion_predictor(job, build_embedding_architecture("complex"))


def fit_rescal(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """The RESCAL embedding alone."""
    return fit_completion_predictor(job, build_embedding_architecture("rescal"))


def fit_transe(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """The TransE embedding alone."""
    return fit_completion_predictor(job, build_embedding_architecture("transe"))


def fit_hole(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """The HolE embedding alone."""
    return fit_completion_predictor(job, build_embedding_architecture("hole"))


def fit_pra(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """The Path Ranking Algorithm: a logistic model over random-walk probabilities."""
    create_ranker = partial(rankers.SingleScoreRanker, score_function=rankers.compute_pra_scores)
    architecture = CompleterArchitecture(embedding_name=None, mines_rules=True, create_ranker=create_ranker)
    return fit_completion_predictor(job, architecture)


def fit_rules(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """The confidence of the best path rule."""
    create_ranker = partial(rankers.SingleScoreRanker, score_function=rankers.compute_rule_scores)
    architecture = CompleterArchitecture(embedding_name=None, mines_rules=True, create_ranker=create_ranker)
    return fit_completion_predictor(job, architecture)


def fit_psl(job: Job[CompleteOptions], **_: Any) -> Predictor:
    """Path rules, combined by probabilistic soft logic."""
    architecture = CompleterArchitecture(embedding_name=None, mines_rules=True, create_ranker=rankers.PslRanker)
    return fit_completion_predictor(job, architecture)


def build_embedding_architecture(embedding_name: str) -> CompleterArchitecture:
    """Return the architecture that ranks by one embedding, and mines no rules."""
    create_ranker = partial(rankers.SingleScoreRanker, score_function=rankers.compute_embedding_scores)
    return CompleterArchitecture(embedding_name=embedding_name, mines_rules=False, create_ranker=create_ranker)
