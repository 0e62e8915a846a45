"""Link constraints from seeds, identity statements and decisions."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pyoxigraph as ox
import pytest

from graphweld.errors import InputError
from graphweld.evidence import Origin
from graphweld.linkage.constraints import collect_constraints, encode_iri_pairs, summarize_constraints
from graphweld.linkage.models.pairs import Pairs
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import Severity
from graphweld.tasks.job import Job


def build_source(iris, same_pairs=(), distinct_iris=()):
    """Return a minimal `LinkableSource`."""
    statement_schema = {"subject": pl.String, "object": pl.String, "same": pl.Boolean}
    group_schema = {"group": pl.String, "member": pl.String}
    return SimpleNamespace(
        iris=pl.Series(iris),
        linkable_mask=np.ones(len(iris), bool),
        identity_statements=pl.DataFrame([(*pair, True) for pair in same_pairs], statement_schema, orient="row"),
        distinct_groups=pl.DataFrame([("group", iri) for iri in distinct_iris], group_schema, orient="row"),
    )


def build_job(seeds=(), decisions=None):
    return Job(ox.Store(), [], None, list(seeds), decisions or {}, print)


def list_id_pairs(pairs):
    return list(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))


def test_encode_iri_pairs_accepts_either_order_and_marks_unknown_iris():
    iri_pairs = [("a0", "b1"), ("a0", "unknown"), ("b0", "a1")]
    pairs, known_mask = encode_iri_pairs(build_source(["a0", "a1"]), build_source(["b0", "b1"]), iri_pairs)
    assert list_id_pairs(pairs) == [(0, 1), (1, 0)]
    assert known_mask.tolist() == [True, False, True]


def test_encode_iri_pairs_puts_the_lower_id_first_in_deduplication():
    source = build_source(["a0", "a1", "a2"])
    pairs, _ = encode_iri_pairs(source, source, [("a2", "a0"), ("a0", "a1")])
    assert list_id_pairs(pairs) == [(0, 2), (0, 1)]


def test_negative_seed_forbids_both_directions_between_shared_iris():
    job = build_job()
    job.negative_seeds = [("x", "y")]
    constraints = collect_constraints(job, build_source(["x", "y"]), build_source(["w", "x", "y"]), {SAME_AS})
    pairs = Pairs.from_arrays([0, 1, 0, 1], [2, 1, 1, 0])
    assert constraints.pairs.find_cannot_link(pairs).tolist() == [True, True, False, False]


def test_decisions_override_statements_and_statements_override_seeds():
    left = build_source(["a0", "a1", "a2"], same_pairs=[("a1", "b1"), ("a2", "b2")])
    right = build_source(["b0", "b1", "b2"])
    job = build_job([("a0", "b0"), ("a1", "b1"), ("a2", "b2")], {("a2", SAME_AS, "b2"): False})
    constraints = collect_constraints(job, left, right, {SAME_AS})
    pairs = Pairs.from_arrays([0, 1, 2], [0, 1, 2])
    assert [constraints.origins[key] for key in pairs.keys] == [Origin.SEED, Origin.STATED, Origin.REJECTED]
    assert list_id_pairs(constraints.pairs.must_link) == [(1, 1)]
    assert constraints.pairs.find_cannot_link(pairs).tolist() == [False, False, True]


@pytest.mark.parametrize(("left_count", "expected_count"), [(5, 25), (6, 0)])
def test_links_to_a_shared_iri_imply_at_most_25_pairs(left_count, expected_count):
    def build_linked_source(prefix, entity_count):
        iris = [f"{prefix}{index}" for index in range(entity_count)]
        return build_source(iris, same_pairs=[(iri, "external") for iri in iris])

    left = build_linked_source("a", left_count)
    constraints = collect_constraints(build_job(), left, build_linked_source("b", 5), {SAME_AS})
    assert len(constraints.get_keys(Origin.IMPLIED)) == expected_count


def test_members_of_a_distinct_group_cannot_link_unless_accepted():
    source = build_source(["a0", "a1", "a2", "a3"], distinct_iris=["a0", "a1", "a2"])
    job = build_job(decisions={("a0", SAME_AS, "a2"): True})
    constraints = collect_constraints(job, source, source, {SAME_AS})
    pairs = Pairs.from_arrays([0, 2, 0, 1], [1, 0, 3, 1])
    assert constraints.pairs.find_cannot_link(pairs).tolist() == [True, False, False, False]


def test_collect_constraints_rejects_seeds_that_are_all_unknown():
    with pytest.raises(InputError, match=r"None of the 1 seed .* x and y, .* a0 and b0"):
        collect_constraints(build_job([("x", "y")]), build_source(["a0"]), build_source(["b0"]), {SAME_AS})


def test_summary_counts_each_kind_of_constraint():
    left = build_source(["a0", "a1", "a2", "shared"], same_pairs=[("a1", "b1")])
    right = build_source(["b0", "b1", "b2", "shared"])
    job = build_job([("a0", "b0"), ("x", "y")], {("a2", SAME_AS, "b2"): True})
    notes = summarize_constraints(job, collect_constraints(job, left, right, {SAME_AS}), np.zeros(0, np.int64), "link")
    assert notes == [
        "2 seeds: 1 overruled by the evidence, 1 naming an entity that the sources lack (first: x and y).",
        "Used 1 shared IRI, 1 link in the sources, 1 decision.",
    ]
    assert [note.severity for note in notes] == [Severity.INFO, Severity.INFO]
