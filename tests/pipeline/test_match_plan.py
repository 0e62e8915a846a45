from graphweld.pipeline.match_plan import MatchPlan
from graphweld.rdf.vocabulary import OWL
from graphweld.statements import Statement
from graphweld.store.provenance import TableSchema


def list_matched_pairs(column_lists):
    """Follow the plan with a matcher that pairs equal column names."""
    schemas = [
        TableSchema("t", f"a:{index}", ["id"], {name: f"a:{index}/{name}" for name in ("id", *names)})
        for index, names in enumerate(column_lists)
    ]
    plan = MatchPlan([[schema] for schema in schemas])
    pairs = []
    for earlier, later in plan.iter_pairs():
        pairs.append((earlier, later))
        shared_names = set(column_lists[earlier]) & set(column_lists[later])
        predicate = OWL + "equivalentProperty"
        plan.add_matches(
            later, [Statement(f"a:{earlier}/{name}", predicate, f"a:{later}/{name}", 0.9) for name in shared_names]
        )
    return pairs


def test_tables_with_the_same_columns_are_matched_only_with_the_first():
    assert list_matched_pairs(["ab"] * 20) == [(0, index) for index in range(1, 20)]


def test_column_that_the_first_source_lacks_is_matched_with_the_source_that_has_it():
    pairs = list_matched_pairs(["a", "ab", "ac", "ad", "ae", "ad"])
    assert [earlier for earlier, later in pairs if later == 5] == [0, 3]


def test_pair_count_is_linear_for_rdf_sources():
    assert len(list(MatchPlan([[]] * 4).iter_pairs())) == 6
    assert len(list(MatchPlan([[]] * 40).iter_pairs())) == 3 * 40 - 6
