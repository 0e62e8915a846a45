import pytest

from graphweld import Engine, InputError
from tests.support import LIBRARY, LIBRARY_NS, SHOP, SHOP_NS


def read_both_views(engine):
    return [sorted(engine.query("SELECT * { ?s ?p ?o }", merged=merged).format_rows()) for merged in (True, False)]


def test_decisions_update_the_merged_view_and_can_be_retracted(store_copy):
    with Engine(store_copy) as engine:
        expected_views = read_both_views(engine)
        engine.reject(SHOP_NS + "206", LIBRARY_NS + "b6")  # the stock list's Emma is still linked to both
        assert engine.query(f"ASK {{ <{SHOP_NS}206> ?p 'Emma' . <{LIBRARY_NS}b6> ?p 'Emma' }}", merged=True)
        assert any("contradicts" in item.why for item in engine.review(2, task="align"))
        engine.accept(LIBRARY_NS + "p3", SHOP_NS + "103")  # this displaces two links
        birth_dates = engine.query(f"SELECT ?d {{ <{LIBRARY_NS}p3> <http://schema.org/birthDate> ?d }}", merged=True)
        assert birth_dates.format_rows() == [["27/07/1824"]]
        engine.retract(LIBRARY_NS + "b6", SHOP_NS + "206")
        engine.retract(LIBRARY_NS + "p3", SHOP_NS + "103")
        assert read_both_views(engine) == expected_views
        with pytest.raises(InputError, match="no decision"):
            engine.retract(LIBRARY_NS + "p3", SHOP_NS + "103")


def test_retracted_decision_is_removed_from_the_run_that_repeated_it(engine):
    engine.load(LIBRARY)
    engine.load(SHOP)
    engine.accept(LIBRARY_NS + "p8", SHOP_NS + "108")
    engine.align(LIBRARY, SHOP)
    engine.retract(LIBRARY_NS + "p8", SHOP_NS + "108")
    assert not engine.query(f"ASK {{ <{LIBRARY_NS}p8> owl:sameAs ?o }}")
    assert len(engine.result()) == 14
