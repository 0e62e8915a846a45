"""Stored runs with given confidences, for tests that must not depend on an aligner."""

import pyoxigraph as ox

from graphweld import Engine, Statement
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import Status
from graphweld.store import provenance, runs
from tests.support import EX, PREFIXES


def make_links(confidences):
    """Return links from a0 to b0 and so on. Those with a confidence up to 0.5 are review candidates."""
    return [
        Statement(f"{EX}a{index}", SAME_AS, f"{EX}b{index}", confidence, status=get_status(confidence))
        for index, confidence in enumerate(confidences)
    ]


def get_status(confidence):
    return Status.ASSERTED if confidence > 0.5 else Status.REVIEW


def store_run(engine, statements):
    """Store `statements` as the run align-1, in place of an earlier one."""
    now = provenance.get_current_time()
    run = provenance.Run("align-1", "align", "given", ("entities",), {}, now, now)
    runs.write_runs(engine._database, [runs.RunRecord(run, statements, seeds=[], sources=[])])


def create_engine_with_run(statements):
    source = ox.Store()
    source.load(
        PREFIXES + "".join(f"<{item.subject}> :p <{item.object}> ." for item in statements), ox.RdfFormat.TURTLE
    )
    engine = Engine(progress=False)
    engine.load(source, name="entities")
    store_run(engine, statements)
    return engine


def decide_items(engine, items, is_true):
    """Accept the items whose statement satisfies `is_true`, and reject the others."""
    for statement, _, _ in items:
        record_decision = engine.accept if is_true(statement) else engine.reject
        record_decision(statement.subject, statement.object)
