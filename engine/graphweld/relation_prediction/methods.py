"""The method plugins of `relate`."""

from typing import Any

from graphweld.relation_prediction.models.boundary_classifier import (
    BoundaryClassifier,
    BoundaryClassifierHyperparameters,
)
from graphweld.relation_prediction.models.profile_classifier import ProfileClassifier, ProfileClassifierHyperparameters
from graphweld.relation_prediction.options import RelateOptions
from graphweld.relation_prediction.task import create_relation_predictor
from graphweld.tasks.job import Job
from graphweld.tasks.predictor import Predictor


def fit_profile(job: Job[RelateOptions], **_: Any) -> Predictor:
    """Classify each pair from its connecting paths, and from the relations, classes and literals of its entities."""
    classifier = ProfileClassifier(ProfileClassifierHyperparameters(), job.options.seed, job.options.device)
    return create_relation_predictor(job, classifier)


def fit_boundary(job: Job[RelateOptions], **_: Any) -> Predictor:
    """Classify each pair from the frequent subgraphs of its boundary graph."""
    options = job.options
    hyperparameters = BoundaryClassifierHyperparameters(
        classifier_name=options.classifier, max_depth=options.depth, max_degree=options.degree
    )
    return create_relation_predictor(job, BoundaryClassifier(hyperparameters, options.seed))
