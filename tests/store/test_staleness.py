"""The merged view after a source has changed: its notice, and the links of changed records."""

import warnings
from itertools import product

import pytest

import graphweld
from graphweld import Engine
from graphweld.store import runs, staleness
from tests.server.client import ServerProcess
from tests.store.integration import create_record, insert_sources, select_values, write_integration
from tests.store.support import apply_update
from tests.support import EX

QUERY = f"SELECT * {{ <{EX}b1> ?p ?o }}"
LINKS = [f":b1 owl:sameAs :{name}" for name in ("a1", "a2", "b2")]
MAPPING_QUERY = "SELECT ?old ?new { GRAPH <urn:graphweld:merged:names> { ?old ?p ?new } }"


def create_stale_store(engine):
    insert_sources(engine, a=':a1 :name "Ann"', b=':b1 :name "Ann"')
    write_integration(engine, LINKS[0])
    insert_sources(engine, b=':b1 :salary "100"')


def test_every_answer_from_a_stale_view_warns(tmp_path):
    engine = Engine()
    create_stale_store(engine)
    reads = [
        lambda: engine.query(QUERY, merged=True),
        lambda: engine.query("ASK { GRAPH <urn:graphweld:merged> { ?s ?p ?o } }"),
        lambda: engine.query("ASK FROM <urn:graphweld:merged> FROM <urn:graphweld:accepted> { ?s ?p ?o }"),
        lambda: engine.query(f"SELECT (gw:similarity(<{EX}a1>, <{EX}a1>) AS ?p) {{}}", merged=True),
        lambda: engine.save_query(QUERY, tmp_path / "rows.csv", merged=True),
        lambda: engine.export(tmp_path / "view.nt", merged=True, provenance=False),
    ]
    with warnings.catch_warnings(record=True, action="default") as caught_warnings:
        for read_count, read_view in enumerate(reads, 1):
            read_view()
            assert [warning.category for warning in caught_warnings] == [graphweld.StaleViewWarning] * read_count
    with warnings.catch_warnings(action="error"):
        engine.query(QUERY)
        write_integration(engine, LINKS[0])
        for read_view in reads:
            read_view()


def test_stale_run_that_is_no_step_is_named():
    engine = Engine()
    create_stale_store(engine)
    separate_run = create_record("separate", list(engine.result("step")), ["a", "b"])
    runs.write_runs(engine._database, [separate_run])
    insert_sources(engine, a=':a1 :age "7"')
    assert "integrate again" in staleness.describe_staleness(engine._database.store)
    write_integration(engine, LINKS[0])
    notice = staleness.describe_staleness(engine._database.store)
    assert "integrate again" not in notice
    assert notice.endswith("separately: separate.")


def test_command_export_report_and_server_give_the_notice(tmp_path, run_cli):
    store = tmp_path / "store"
    with Engine(store) as engine:
        create_stale_store(engine)
        notice = staleness.describe_staleness(engine._database.store)
    with warnings.catch_warnings(action="ignore"):
        assert run_cli("query", store, QUERY, "--merged", "--quiet")[1] == f"graphweld: warning: {notice}\n"
    stdout, stderr = run_cli("export", store, "--merged", "--quiet")
    assert notice in stdout
    assert notice in stderr
    run_cli("report", store, "-o", tmp_path / "report.html")
    assert notice in (tmp_path / "report.html").read_text()

    with ServerProcess(store) as server:
        response = server.post_query(QUERY, "/merged/sparql")
        assert len(response.json["results"]["bindings"]) == 2
        assert response.headers["Graphweld-Warning"] == notice
        assert server.send_get("/store", graph="urn:graphweld:merged").headers["Graphweld-Warning"] == notice
        assert "Graphweld-Warning" not in server.post_query(QUERY).headers
        assert server.send_get("/overview").json["warning"] == notice
        assert server.send_get("/entity", iri=EX + "b1").json["warning"] == notice
    assert "stale" not in server.log


@pytest.mark.filterwarnings("ignore::graphweld.StaleViewWarning")
@pytest.mark.parametrize(
    ("new_values", "expected_mapping", "filler_count"),
    [
        (values, mapping, filler_count)
        for (values, mapping), filler_count in product(
            [
                (':name "Zoe"; :size 01.50', ["a2 a1", "b2 a1"]),
                (':name "Ann"; :size 01.50; :age 7', ["a2 a1", "b1 a1", "b2 a1"]),
            ],
            [0, 30],  # the source is replaced, or patched
        )
    ],
)
def test_changed_record_leaves_its_cluster_until_the_next_run(
    engine, write_file, new_values, expected_mapping, filler_count
):
    """The record b1 is the representative, so the other members are connected only through it."""
    filler = "".join(f":filler :value {index} ." for index in range(filler_count))

    def load_values(values):
        engine.load(write_file("b.ttl", f':b1 {values}; :address [ :town "Ely" ] . :b2 :name "Ann" . {filler}'))

    insert_sources(engine, a=':a1 :name "Ann" . :a2 :name "Ann"')
    load_values(':name "Ann"; :size 01.50')
    write_integration(engine, *LINKS)
    assert len(select_values(engine, MAPPING_QUERY)) == 3
    load_values(new_values)
    assert select_values(engine, MAPPING_QUERY) == expected_mapping
    assert not any("contradicts" in item.why for item in engine.review())
    write_integration(engine, *LINKS)
    assert len(select_values(engine, MAPPING_QUERY)) == 3


@pytest.mark.filterwarnings("ignore::graphweld.StaleViewWarning")
def test_deleted_record_is_no_longer_the_canonical_iri(engine):
    insert_sources(engine, a=':a1 :name "Ann" . :a2 :name "Ann"', b=':b1 :name "Ann" . :b2 :name "Ann"')
    write_integration(engine, *LINKS)
    apply_update(engine, "DELETE WHERE { :a1 ?p ?o }")
    assert select_values(engine, MAPPING_QUERY) == ["b1 a2", "b2 a2"]
