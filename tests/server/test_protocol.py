"""Conformance to the SPARQL and Graph Store protocols: the W3C manifests, and unmodified third-party clients."""

import csv
import io
import shutil
import subprocess
from urllib.parse import quote

import pyoxigraph as ox
import pytest
import rdflib
from rdflib.plugins.stores.sparqlstore import SPARQLUpdateStore
from SPARQLWrapper import CSV, JSON, POST, TURTLE, XML, SPARQLWrapper

from tests.server.client import AUTH_HEADERS, TOKEN, ServerProcess
from tests.support import EX, canonicalize_quads

MF = rdflib.Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#")
HT = rdflib.Namespace("http://www.w3.org/2011/http#")
CNT = rdflib.Namespace("http://www.w3.org/2011/content#")
UT = rdflib.Namespace("http://www.w3.org/2009/sparql/tests/test-update#")
SD = rdflib.Namespace("http://www.w3.org/ns/sparql-service-description#")
STATUS_BY_NAME = {"OK": "200", "Created": "201", "NoContent": "204", "NotFound": "404"}
TURTLE_HEADERS = AUTH_HEADERS | {"Content-Type": "text/turtle"}
MANIFEST_HOST = "www.example"


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("empty") / "store", "--allow-host", MANIFEST_HOST) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """The shared server, with an empty store."""
    shared_server.run_update("DROP ALL")
    return shared_server


def read_headers(manifest, message_node):
    headers = manifest.items(manifest.value(message_node, HT.headers))
    return {str(manifest.value(header, HT.fieldName)): str(manifest.value(header, HT.fieldValue)) for header in headers}


def get_status_prefix(status_iri):
    """Return the status code of a name such as OK, or the first digit of a class such as StatusCode4xx."""
    name = status_iri.split("#")[1]
    return STATUS_BY_NAME.get(name) or name[-3]


def assert_expected_response(manifest, expected_node, response):
    status_prefixes = tuple(map(get_status_prefix, manifest.objects(expected_node, MF.expectedStatus)))
    assert str(response.status).startswith(status_prefixes), response
    if (expected_boolean := manifest.value(expected_node, MF.expectedBoolean)) is not None:
        assert response.json["boolean"] is expected_boolean.value
    if expected_format := manifest.value(expected_node, MF.expectedFormat):
        media_type = response.headers["content-type"]
        if str(expected_format) == "RDF":
            list(ox.parse(response.text, ox.RdfFormat.from_media_type(media_type)))
        else:
            result = ox.parse_query_results(response.text, ox.QueryResultsFormat.from_media_type(media_type))
            assert isinstance(result, ox.QueryBoolean if str(expected_format) == "boolean" else ox.QuerySolutions)
    for name, expected_value in read_headers(manifest, expected_node).items():
        assert response.headers[name] == expected_value
    if body_node := manifest.value(expected_node, HT.body):
        expected = canonicalize_quads(str(manifest.value(body_node, CNT.chars)), syntax=ox.RdfFormat.TURTLE)
        assert canonicalize_quads(response.text, syntax=ox.RdfFormat.TURTLE) == expected


def send_manifest_request(server, manifest, request_node, created_location):
    """Send one request. `created_location` is the Location of an earlier response, which the request may refer to."""
    path, _, query_string = manifest.value(request_node, HT.absolutePath).partition("?")
    target = path.replace("/gsp", "/store")
    if query_string:
        target += "?" + query_string.replace("$LOCATION$", quote(created_location))
    body = None
    if body_node := manifest.value(request_node, HT.body):
        body = str(manifest.value(body_node, CNT.chars)).encode(manifest.value(body_node, CNT.characterEncoding))
    headers = AUTH_HEADERS | {"Host": MANIFEST_HOST} | read_headers(manifest, request_node)
    return server.send_request(str(manifest.value(request_node, HT.methodName)), target, body, headers)


def run_manifest_case(server, manifest, case_node, manifest_directory):
    server.run_update("DROP ALL")
    for data_node in manifest.objects(case_node, UT.graphData):
        turtle = (manifest_directory / manifest.value(data_node, UT.graph).split("/")[-1]).read_text()
        graph_iri = manifest.value(data_node, rdflib.RDFS.label)
        assert server.send_request("PUT", "/store", turtle, TURTLE_HEADERS, graph=graph_iri).status == 201
    created_location = ""
    for request_node in manifest.items(manifest.value(manifest.value(case_node, MF.action), HT.requests)):
        response = send_manifest_request(server, manifest, request_node, created_location)
        expected_node = manifest.value(request_node, HT.resp)
        assert_expected_response(manifest, expected_node, response)
        if manifest.value(expected_node, MF.expectedLocation):
            created_location = response.headers["location"]


@pytest.mark.parametrize(
    ("manifest_name", "expected_case_count"),
    [
        ("protocol/manifest", 34),
        ("graph-store-protocol/manifest-direct", 5),
        ("graph-store-protocol/manifest-indirect", 9),
    ],
)
def test_w3c_manifest_passes(manifest_name, expected_case_count, data_directory, server, subtests):
    path = data_directory / "other/w3c-sparql-protocol/sparql/sparql11" / f"{manifest_name}.ttl"
    manifest = rdflib.Graph().parse(path)
    case_nodes = sorted(manifest.subjects(MF.action))
    assert len(case_nodes) == expected_case_count
    for case_node in case_nodes:
        with subtests.test(case_node.split("#")[1]):
            run_manifest_case(server, manifest, case_node, path.parent)


def test_sparqlwrapper_writes_and_reads(server):
    writer = SPARQLWrapper(server.url + "/sparql")
    writer.setCredentials("anyone", TOKEN)
    writer.setMethod(POST)
    writer.setQuery(f'INSERT DATA {{ <{EX}a> <{EX}name> "Zoë" }}')
    writer.query()

    def run_query(query, return_format):
        reader = SPARQLWrapper(server.url + "/sparql", returnFormat=return_format)
        reader.setQuery(query)
        return reader.queryAndConvert()

    select_query = "SELECT ?o { ?s ?p ?o }"
    assert run_query(select_query, XML).getElementsByTagName("literal")[0].firstChild.data == "Zoë"
    assert run_query(select_query, JSON)["results"]["bindings"][0]["o"]["value"] == "Zoë"
    assert run_query(select_query, CSV).decode().split()[1] == "Zoë"
    construct_query = "CONSTRUCT WHERE { ?s ?p ?o }"
    assert len(run_query(construct_query, XML)) == 1
    assert '"Zoë"' in run_query(construct_query, TURTLE).decode()


@pytest.mark.parametrize("graph_iri", [EX + "graph", "urn:x-rdflib:default"])
@pytest.mark.parametrize("autocommit", [True, False])
def test_rdflib_store_writes_and_reads(server, graph_iri, autocommit):
    endpoint = server.url + "/sparql"
    store = SPARQLUpdateStore(endpoint, endpoint, auth=("anyone", TOKEN), autocommit=autocommit)
    graph = rdflib.Graph(store, rdflib.URIRef(graph_iri))
    ex = rdflib.Namespace(EX)
    literal = rdflib.Literal('two\nlines; "LOAD" }', lang="en")
    graph.add((ex.a, ex.comment, literal))
    graph.addN((ex[f"n{index}"], ex.size, rdflib.Literal(index), graph) for index in range(3000))
    graph.remove((ex.n7, None, None))
    graph.update("INSERT { ?s ex:small true } WHERE { ?s ex:size ?n FILTER (?n < 3) }", initNs={"ex": ex})
    graph.commit()
    assert len(graph) == 1 + 2999 + 3
    assert graph.value(ex.a, ex.comment) == literal
    assert sorted(row.s for row in graph.query(f"SELECT ?s {{ ?s <{EX}small> true }}")) == [ex.n0, ex.n1, ex.n2]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_writes_and_reads(server, write_file):
    def run_curl(path, *arguments):
        command = ["curl", "-sS", "--fail", "--noproxy", "*", *arguments, server.url + path]
        return subprocess.check_output(command, text=True)

    token_arguments = "-H", f"Authorization: Bearer {TOKEN}"
    upload_arguments = "-T", write_file("a.ttl", ":a :p 1 ."), "-H", "Content-Type: text/turtle"
    run_curl(f"/store?graph={EX}g", *token_arguments, *upload_arguments)
    run_curl("/store?default", "-u", f":{TOKEN}", "-F", f"file=@{write_file('b.ttl', ':a :p 2 .')}")
    run_curl("/sparql", *token_arguments, "--data-urlencode", f"update=INSERT DATA {{ <{EX}a> <{EX}p> 3 }}")
    query_arguments = "--data-urlencode", "query=SELECT (SUM(?o) AS ?sum) { ?s ?p ?o }"
    assert '"value":"6"' in run_curl("/sparql", *query_arguments)
    assert run_curl("/sparql", "-G", *query_arguments, "-H", "Accept: text/csv").split() == ["sum", "6"]


@pytest.mark.parametrize(
    ("query", "accept_header", "expected_media_type"),
    [
        ("ASK {}", "", "application/sparql-results+json"),
        ("ASK {}", "text/csv;q=0.2, application/sparql-results+xml;q=0.9", "application/sparql-results+xml"),
        ("ASK {}", "text/html, */*;q=0.1", "application/sparql-results+json"),
        ("ASK {}", "TEXT/CSV", "text/csv"),
        ("DESCRIBE <a:b>", "*/*", "text/turtle"),
        ("DESCRIBE <a:b>", "text/turtle;q=0, application/ld+json", "application/ld+json"),
    ],
)
def test_accept_header_selects_the_media_type(shared_server, query, accept_header, expected_media_type):
    response = shared_server.send_get("/sparql", {"Accept": accept_header}, query=query)
    assert response.headers.get_content_type() == expected_media_type


@pytest.mark.parametrize(
    ("query", "accept_header", "expected_status"),
    [("DESCRIBE <a:b>", "text/csv", 406), ("ASK {}", "image/png", 406), ("ASK {}", "a/b/c", 400)],
)
def test_unusable_accept_header_is_rejected(shared_server, query, accept_header, expected_status):
    assert shared_server.send_get("/sparql", {"Accept": accept_header}, query=query).status == expected_status


@pytest.mark.parametrize(("parameters", "expected_cell"), [({}, "=1+1"), ({"spreadsheet": ""}, "'=1+1")])
def test_csv_escapes_formulas_only_for_a_spreadsheet(shared_server, parameters, expected_cell):
    response = shared_server.send_get("/sparql", {"Accept": "text/csv"}, query='SELECT ("=1+1" AS ?x) {}', **parameters)
    assert list(csv.reader(io.StringIO(response.text))) == [["x"], [expected_cell]]


def test_service_description_lists_endpoint_and_functions(shared_server):
    description = rdflib.Graph().parse(shared_server.url + "/sparql")
    assert str(next(description.objects(None, SD.endpoint))) == shared_server.url + "/sparql"
    assert len(list(description.objects(None, SD.extensionFunction))) == 5


@pytest.mark.parametrize(
    ("body", "media_type", "expected_status", "expected_cause"),
    [
        ("<a:b> <a:c> 1 .\n<a:b> <a:c> .", "text/turtle", 400, "line 2"),
        ("<a:b> <a:c> <a:d> <urn:graphweld:provenance> .", "application/n-quads", 400, "named graphs"),
        ("a,b", "text/csv", 415, "text/turtle"),
        ("[" * 500 + "]" * 500, "application/ld+json", 400, "nested deeper"),
        (b"<a:b> <a:c> '\xe9' .", "text/turtle", 400, "not UTF-8"),
    ],
    ids=["syntax", "quads", "format", "depth", "encoding"],
)
def test_invalid_document_replaces_nothing(server, body, media_type, expected_status, expected_cause):
    server.send_request("PUT", "/store/g", "<a:b> <a:c> 0 .", TURTLE_HEADERS)
    response = server.send_request("PUT", "/store/g", body, AUTH_HEADERS | {"Content-Type": media_type})
    assert response.status == expected_status
    assert expected_cause in response.text
    assert server.select_rows("SELECT ?o { ?s ?p ?o }") == [("0",)]
