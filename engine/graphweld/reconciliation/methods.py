"""The method plugin of `link`."""

from typing import Any

from graphweld.features.text import build_trigram_matrix
from graphweld.reconciliation.link_context import load_link_context
from graphweld.reconciliation.models.column_linker import ColumnLinker
from graphweld.reconciliation.options import LinkOptions
from graphweld.reconciliation.task import LinkPredictor
from graphweld.tasks.job import Job
from graphweld.tasks.predictor import Predictor


def fit_lookup(job: Job[LinkOptions], **_: Any) -> Predictor:
    """Look each distinct cell up by name, and learn from the column which context and which classes fit."""
    context = load_link_context(job)
    linker = ColumnLinker(build_trigram_matrix, seed=job.options.seed, report_event=job.report_event)
    return LinkPredictor(context, linker.fit(context.problem))
