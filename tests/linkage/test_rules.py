"""The exclusion kernel, against a direct implementation."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from graphweld.evidence import Origin
from graphweld.linkage.models.pairs import Pairs
from graphweld.linkage.rules import ExclusionRule, RuleValues

ENTITY_COUNT = 4
VALUE_ROWS = st.lists(st.tuples(st.integers(0, ENTITY_COUNT - 1), st.sampled_from("fgh"), st.sampled_from("uvw")))


def build_rule_values(rows):
    table = pl.DataFrame(rows, {"row": pl.Int32, "field": pl.String, "value": pl.String}, orient="row")
    return RuleValues(table, np.arange(ENTITY_COUNT))


def collect_values(rows, entity_id, field):
    return {value for *key, value in rows if key == [entity_id, field]}


@given(VALUE_ROWS, VALUE_ROWS)
def test_rule_forbids_pairs_with_a_field_without_a_shared_value(left_rows, right_rows):
    def has_conflict(left_id, right_id, field):
        left_values = collect_values(left_rows, left_id, field)
        right_values = collect_values(right_rows, right_id, field)
        return bool(left_values and right_values and left_values.isdisjoint(right_values))

    id_pairs = list(np.ndindex(ENTITY_COUNT, ENTITY_COUNT))
    expected = [any(has_conflict(*id_pair, field) for field in "fgh") for id_pair in id_pairs]
    rule = ExclusionRule(Origin.DISAGREEMENT, build_rule_values(left_rows), build_rule_values(right_rows))
    assert rule.find_violations(Pairs.from_arrays(*zip(*id_pairs, strict=True))).tolist() == expected
