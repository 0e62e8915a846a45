from urllib.parse import urljoin

import pytest

import graphweld
from tests.support import EX, LIBRARY, ROOT, SHOP

FAMILIES = ROOT / "examples/families.ttl"


@pytest.mark.parametrize(
    ("task_name", "sources", "options", "unlisted_pair"),
    [
        ("align", [LIBRARY, SHOP], {}, ("library/b1", "shop/208")),
        ("match", [LIBRARY, SHOP], {"encoder": "none"}, ("library/terms#Book", "http://schema.org/Person")),
        (
            "type",
            [ROOT / "examples/notes.ttl"],
            {"reference": ROOT / "examples/publishing.ttl", "encoder": "none"},
            ("notes/garnett", "publishing#Book"),
        ),
        ("complete", [FAMILIES], {"method": "paths"}, ("families/IdaFir", "families/NedCedar")),
        ("relate", [FAMILIES], {"pairs": ROOT / "examples/pairs.tsv"}, ("families/SiaAsh", "families/NedCedar")),
    ],
)
def test_result_scores_pairs_without_holding_the_store(task_name, sources, options, unlisted_pair, tmp_path):
    result = getattr(graphweld, task_name)(*sources, store=tmp_path / "store", **options)
    with graphweld.Engine(tmp_path / "store") as engine:
        assert engine.undo().id == result.run.id
    iris = [urljoin(EX, reference) for reference in unlisted_pair]
    statement = result.explain(*iris).statement
    assert {statement.subject, statement.object} == set(iris)
    assert statement not in result
