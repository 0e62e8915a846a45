"""Measures the precision of a run from the decisions on a uniform random sample of its asserted statements."""

import hashlib
import heapq
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean

from graphweld.errors import InputError
from graphweld.results.precision import PrecisionSample, compute_precision_interval
from graphweld.store import confidences, runs
from graphweld.store.database import Database
from graphweld.store.provenance import Run
from graphweld.store.review import ReviewItem

_SAMPLED_MESSAGE = "It was drawn at random, to measure the precision."


def draw_precision_sample(database: Database, run: Run, steps: Sequence[Run], size: int) -> PrecisionSample:
    """Sample at most `size` of the statements that `steps` asserted, which are `run` itself or some of its steps.

    The population includes the statements that were rejected after the run, so no decision changes the sample.
    Raises InputError if it is empty.
    """
    run_id_by_node = {}
    asserted_confidences = []
    for run_id, entries in confidences.read_confidences(database.store, steps).items():
        for entry in entries:
            if entry.is_asserted:
                run_id_by_node[entry.node] = run_id
                asserted_confidences.append(entry.confidence)
    if not run_id_by_node:
        raise InputError(f"The run {run.id} asserted nothing, so it has no precision to measure.")

    nodes = _sample_nodes(sorted(run_id_by_node), size)
    statements = list(confidences.read_statements(database.store, nodes))
    decisions = runs.expand_decisions(runs.read_decisions(database))
    # A decision after the first open question may come from the review queue, which prefers errors.
    labels = [decisions[item.triple] for item in takewhile(lambda item: item.triple in decisions, statements)]
    return PrecisionSample(
        run=run.id,
        population=len(run_id_by_node),
        size=len(statements),
        answered=len(labels),
        right=sum(labels),
        precision=fmean(labels) if labels else None,
        interval=compute_precision_interval(sum(labels), len(labels), len(run_id_by_node)),
        predicted_precision=fmean(asserted_confidences),
        questions=[
            ReviewItem(statement, run_id_by_node[node], _SAMPLED_MESSAGE)
            for node, statement in zip(nodes, statements, strict=True)
            if statement.triple not in decisions
        ],
    )


def _sample_nodes(sorted_nodes: list[str], size: int) -> list[str]:
    """Return the first `size` nodes in the order of a keyed hash, so that a larger sample extends a smaller one.

    The key is a digest of the whole population. A later run omits the rejected links and keeps the accepted ones, so
    under a fixed key its sample would start with links that are known to be right.
    """
    key = hashlib.blake2b("\n".join(sorted_nodes).encode()).digest()
    return heapq.nsmallest(size, sorted_nodes, key=lambda node: hashlib.blake2b(node.encode(), key=key).digest())
