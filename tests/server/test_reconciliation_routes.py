"""The Reconciliation API, as OpenRefine uses it and as its JSON schemas specify it."""

import json
import shutil

import jsonschema
import pytest
import referencing
from referencing.jsonschema import DRAFT7

from graphweld import Engine
from tests.server.client import ServerProcess
from tests.support import EX, LIBRARY, LIBRARY_NS, ROOT, SHOP_NS, TABLE_NS

TERMS_NS = LIBRARY_NS + "terms#"


@pytest.fixture(scope="module")
def server(integrated_store, tmp_path_factory):
    with ServerProcess(shutil.copytree(integrated_store, tmp_path_factory.mktemp("served") / "books")) as server:
        yield server


@pytest.fixture(scope="module")
def specification_directory(data_directory):
    return data_directory / "other/reconciliation-api"


@pytest.fixture(scope="module")
def validate_response(specification_directory):
    schemas = {path.stem: json.loads(path.read_text()) for path in specification_directory.glob("schemas/*.json")}
    registry = referencing.Registry().with_resource(schemas["type"]["$id"], DRAFT7.create_resource(schemas["type"]))
    return lambda name, response: jsonschema.Draft7Validator(schemas[name], registry=registry).validate(response.json)


def find_candidates(server, **query):
    return server.post_form("/reconcile", queries=json.dumps({"q": query})).json["q"]["result"]


def get_suggested_ids(server, kind, prefix):
    return [item["id"] for item in server.send_get(f"/reconcile/suggest/{kind}", prefix=prefix).json["result"]]


@pytest.mark.parametrize(
    ("query", "expected_id", "expected_match"),
    [
        ({"query": "jules verne"}, LIBRARY_NS + "p2", True),
        ({"query": "Lev Tolstoy"}, LIBRARY_NS + "p5", True),
        ({"query": "Alexandre Dumas"}, LIBRARY_NS + "p3", False),
        (
            {"query": "Alexandre Dumas", "properties": [{"pid": "birthDate", "v": "1824-07-27"}]},
            LIBRARY_NS + "p4",
            True,
        ),
        ({"query": "Frankenstein", "type": "http://schema.org/Movie"}, SHOP_NS + "208", True),
        ({"query": "Frankenstein", "type": ["Book", "Nothing"]}, LIBRARY_NS + "b1", True),
        (
            {"query": "Frankenstein", "properties": [{"pid": TERMS_NS + "author", "v": {"id": SHOP_NS + "101"}}]},
            LIBRARY_NS + "b1",
            False,
        ),
        ({"query": "Frankenstein", "properties": [{"pid": "year", "v": [1931, "x"]}]}, SHOP_NS + "208", True),
        ({"properties": [{"pid": "id", "v": "S4"}]}, LIBRARY_NS + "b6", True),
        ({"query": "Time Bandits"}, LIBRARY_NS + "b7", False),
    ],
)
def test_query_ranks_the_expected_candidate_first(server, query, expected_id, expected_match):
    best_candidate = find_candidates(server, **query)[0]
    assert best_candidate["id"] == expected_id
    assert best_candidate["match"] == expected_match, best_candidate


@pytest.mark.parametrize(
    "query",
    [
        {"query": ""},
        {"query": "Emma", "type": "Nothing"},
        {"query": "Emma", "type": ["Book", "Person"], "type_strict": "all"},
    ],
)
def test_unsatisfiable_query_has_no_candidates(server, query):
    assert find_candidates(server, **query) == []


def test_limit_bounds_the_candidates(server):
    assert len(find_candidates(server, query="Alexandre Dumas", limit=1)) == 1


def test_oversized_batch_is_rejected(server):
    batch = {index: {"query": "a"} for index in range(1001)}
    assert server.post_form("/reconcile", queries=json.dumps(batch)).status == 413


def test_suggestions_match_a_prefix_a_similar_name_or_an_iri(server):
    expected = [LIBRARY_NS + "b8"]
    assert get_suggested_ids(server, "entity", "MOB") == expected
    assert get_suggested_ids(server, "entity", "Mobby Dik")[:1] == expected
    assert get_suggested_ids(server, "entity", LIBRARY_NS + "b8") == expected
    assert get_suggested_ids(server, "type", "per") == [TERMS_NS + "Person"]
    assert get_suggested_ids(server, "property", "cop") == [f"{TABLE_NS}stock/column/copies"]


def test_preview_shows_escaped_values(server):
    assert "Harper &amp; Brothers" in server.send_get("/reconcile/preview", id=LIBRARY_NS + "b8").text


def test_properties_are_proposed_for_a_type(server):
    properties = server.send_get("/reconcile/properties", type=TERMS_NS + "Book").json["properties"]
    assert "year" in [property_["name"] for property_ in properties]


def test_data_extension_returns_typed_values(server):
    properties = [{"id": "copies"}, {"id": "author"}, {"id": "label", "settings": {"limit": "1"}}, {"id": "nothing"}]
    extension = {"ids": [SHOP_NS + "206", "a:b"], "properties": properties}
    rows = server.post_form("/reconcile", extend=json.dumps(extension)).json["rows"]
    assert rows[SHOP_NS + "206"] == {
        "copies": [{"int": 0}],
        "author": [{"id": LIBRARY_NS + "p6", "name": "Austen, Jane"}],
        "label": [{"str": "Emma"}],
        "nothing": [],
    }
    assert not any(rows["a:b"].values())


def test_index_follows_writes_to_an_empty_store(tmp_path):
    with ServerProcess(tmp_path / "store") as server:
        assert server.send_get("/reconcile").json["defaultTypes"] == []
        assert find_candidates(server, query="Ada") == []
        server.run_update(f"INSERT DATA {{ <{EX}a> rdfs:label '<b>Ada</b>' }}")
        assert find_candidates(server, query="Ada")[0]["name"] == "<b>Ada</b>"
        assert "<b>" not in server.send_get("/reconcile/preview", id=EX + "a").text


def test_link_runs_as_a_task(tmp_path):
    with Engine(tmp_path / "store") as engine:
        engine.load(ROOT / "examples" / "books.csv")
        engine.load(LIBRARY)
    with ServerProcess(tmp_path / "store") as server:
        submission = {"task": "link", "sources": ["books", "library"], "property": EX + "writer"}
        assert server.post_json("/tasks", submission).status == 400
        assert server.run_task(submission | {"column": "author"})["summary"].startswith("Linked 6 of 6 cells")
        assert server.has_match(f"?row <{EX}writer> <{LIBRARY_NS}p3>")


def test_responses_conform_to_the_schemas(server, validate_response):
    validate_response("manifest", server.send_get("/reconcile"))
    validate_response("reconciliation-result-batch", server.send_get("/reconcile", queries='{"q": {"query": "Emma"}}'))
    for kind, plural in (("entity", "entities"), ("type", "types"), ("property", "properties")):
        validate_response(f"suggest-{plural}-response", server.send_get(f"/reconcile/suggest/{kind}", prefix=""))
    proposal = server.send_get("/reconcile/properties", type="Book")
    validate_response("data-extension-property-proposal", proposal)
    extension = {"ids": [f"{LIBRARY_NS}b{index}" for index in range(1, 9)], "properties": proposal.json["properties"]}
    validate_response("data-extension-response", server.post_form("/reconcile", extend=json.dumps(extension)))


@pytest.mark.parametrize(
    ("field_name", "request_schema", "response_schema"),
    [
        ("queries", "reconciliation-query-batch", "reconciliation-result-batch"),
        ("extend", "data-extension-query", "data-extension-response"),
    ],
)
def test_specification_examples_are_accepted_only_if_valid(
    server, specification_directory, validate_response, field_name, request_schema, response_schema
):
    example_paths = list(specification_directory.glob(f"examples/{request_schema}/*/*.json"))
    assert example_paths
    for path in example_paths:
        response = server.post_form("/reconcile", **{field_name: path.read_text()})
        if path.parent.name == "valid":
            validate_response(response_schema, response)
        else:
            assert response.status == 400, path
