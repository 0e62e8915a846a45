"""Reading RDF in each syntax, encoding and compression, and rejecting invalid or unsafe input."""

import bz2
import gzip
import lzma
import socket

import pyoxigraph as ox
import pytest
import rdflib

from graphweld import Engine, InputError
from graphweld.runtime import files
from tests.support import EX, count_matches

EXPECTED_TRIPLE = (EX + "a", EX + "p", "Zoë")
N_TRIPLES = f'<{EX}a> <{EX}p> "Zoë" .\n'
RDF_XML = (
    f'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="{EX}">\n'
    f'<rdf:Description rdf:about="{EX}a">\n<e:p>Zoë</e:p></rdf:Description></rdf:RDF>'
)
SERIALIZATION_BY_FILE_NAME = {
    "a.nt": N_TRIPLES.encode(),
    "a.TTL": f'@prefix : <{EX}> . :a :p "Zoë" .'.encode(),
    "a.nq": N_TRIPLES.replace(" .", f" <{EX}g> .").encode(),
    "a.trig": f"<{EX}g> {{ {N_TRIPLES} }}".encode(),
    "a.rdf": RDF_XML.encode(),
    "a.jsonld": f'{{"@id": "{EX}a", "{EX}p": "Zoë"}}'.encode(),
    "bom.ttl": N_TRIPLES.encode("utf-8-sig"),
    "utf-16.ttl": N_TRIPLES.encode("utf-16"),
    "crlf.nt": N_TRIPLES.replace("\n", "\r\n\r\n").encode(),
    "windows-1252.rdf": ('<?xml version="1.0" encoding="windows-1252"?>' + RDF_XML).encode("cp1252"),
    "turtle.owl": N_TRIPLES.encode(),
    "no-extension": RDF_XML.encode(),
    "a.nt.gz": gzip.compress(N_TRIPLES.encode()),
    "a.nt.bz2": bz2.compress(N_TRIPLES.encode()),
    "a.rdf.xz": lzma.compress(RDF_XML.encode()),
}
OWL_XML = f"""<Ontology xmlns="http://www.w3.org/2002/07/owl#" ontologyIRI="{EX}o">
    <SubClassOf><Class IRI="{EX}A"/><Class IRI="{EX}B"/></SubClassOf></Ontology>"""
OWL_FUNCTIONAL = f"Ontology(<{EX}o> SubClassOf(<{EX}A> <{EX}B>))"


def load_triples(source):
    engine = Engine()
    engine.load(source)
    return [tuple(term.value for term in row) for row in engine.query("SELECT ?s ?p ?o { ?s ?p ?o }")]


def format_rdf_xml_with_entity(entity_declarations, entity_name):
    """Return `RDF_XML` with a reference to `entity_name` as its literal."""
    return f"<!DOCTYPE r [{entity_declarations}]>" + RDF_XML.replace("Zoë", f"&{entity_name};")


@pytest.mark.parametrize("file_name", SERIALIZATION_BY_FILE_NAME)
def test_every_serialization_loads_same_triple(file_name, write_file):
    assert load_triples(write_file(file_name, SERIALIZATION_BY_FILE_NAME[file_name])) == [EXPECTED_TRIPLE]


def test_pyoxigraph_store_loads():
    store = ox.Store()
    store.load(N_TRIPLES, ox.RdfFormat.N_TRIPLES)
    assert load_triples(store) == [EXPECTED_TRIPLE]


def test_rdflib_graph_loads():
    assert load_triples(rdflib.Graph().parse(data=N_TRIPLES)) == [EXPECTED_TRIPLE]


@pytest.mark.parametrize("ontology", [OWL_XML, OWL_FUNCTIONAL], ids=["xml", "functional"])
def test_owl_syntax_is_converted_to_triples(ontology, write_file):
    engine = Engine()
    engine.load(write_file("o.owl", ontology))
    assert engine.query(f"ASK {{ <{EX}A> rdfs:subClassOf <{EX}B> }}")


def test_published_files_load(data_directory):
    paths = [path for path in (data_directory / "other/ordinary-files").iterdir() if path.suffix != ".txt"]
    assert len(paths) >= 7
    for path in paths:
        assert Engine().load(path).triples > 10, path


def test_rdf_xml_errors_are_repaired_and_reported(write_file):
    invalid_rdf_xml = RDF_XML.replace("rdf:about", "about").replace("<e:p>", '<e:p xml:lang="en_GB">')
    engine = Engine()
    assert len(engine.load(write_file("a.rdf", invalid_rdf_xml)).notes) == 2
    assert engine.query(f'ASK {{ <{EX}a> ?p "Zoë"@en-gb }}')


INVALID_FILES = {
    "invalid IRI": ("a.nt", N_TRIPLES * 2 + f"<{EX}New York> <{EX}p> 1 .", r"a.nt, line 3: .*New York"),
    "unknown prefix": ("a.trig", "\n:a :p nope:b .", r"a.trig, line 2: .*nope"),
    "encoding": ("a.nt", (N_TRIPLES * 2).encode() + N_TRIPLES.encode("cp1252"), r"line 3: the byte 0xEB is not UTF-8"),
    "unclosed element": ("a.rdf", RDF_XML.replace("</e:p>", ""), r"a.rdf, line 3: .*mismatch"),
    "invalid IRI in XML": ("a.rdf", RDF_XML.replace("org/a", "org/a b"), r"a.rdf, line 2: "),
    "HTML": ("a.xml", '<html lang="en"></html>', "not RDF"),
    "JSON syntax": ("a.jsonld", '{"@id": "urn:a",\n "urn:p": }', r"a.jsonld, line 2: "),
    "JSON depth": ("a.jsonld", '{"urn:p": ' * 500 + "1" + "}" * 500, "nested deeper than 200"),
    "truncated gzip": ("a.nt.gz", gzip.compress(N_TRIPLES.encode() * 99)[:-9], "compressed data is broken"),
}


@pytest.mark.parametrize(("file_name", "content", "expected_message"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_is_reported_and_loads_nothing(file_name, content, expected_message, write_file, engine):
    with pytest.raises(InputError, match=expected_message):
        engine.load(write_file(file_name, content))
    assert not engine.sources()
    assert count_matches(engine, "GRAPH ?g { ?s ?p ?o }") == 0


def test_excessive_decompression_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_EXPANDED_BYTES", 1000)
    with pytest.raises(InputError, match="expands more than"):
        Engine().load(write_file("a.nt.bz2", bz2.compress(b" " * 10**7)))


def test_excessive_entity_expansion_is_rejected(write_file):
    nested_entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    path = write_file("a.rdf", format_rdf_xml_with_entity('<!ENTITY e0 "ha">' + nested_entities, "e10"))
    with pytest.raises(InputError, match="amplification"):
        Engine().load(path)


def test_files_and_queries_open_no_connection(write_file):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/x"
        engine = Engine()
        engine.load(write_file("imports.ttl", f":o a owl:Ontology; owl:imports <{url}> ."))
        content_by_file_name = {
            "context.jsonld": f'{{"@context": "{url}", "name": "x"}}',
            "entity.rdf": format_rdf_xml_with_entity(f'<!ENTITY e SYSTEM "{url}">', "e"),
        }
        for file_name, content in content_by_file_name.items():
            with pytest.raises(InputError, match="never fetched"):
                engine.load(write_file(file_name, content))
        for service_keyword in ("SERVICE ", "SERVICESILENT", "?a ?b 1sErViCe", "#x\nSERVICE#y\n"):
            with pytest.raises(InputError, match="never reach the network"):
                engine.query(f"SELECT * {{ {service_keyword}<{url}> {{ ?s ?p ?o }} }}")
        with pytest.raises(InputError, match="only reads"):
            engine.query(f"LOAD <{url}>")
        with pytest.raises(BlockingIOError):  # no connection is pending
            listener.accept()


def test_external_entity_cannot_read_local_file(write_file):
    secret_path = write_file("secret.txt", "secret")
    path = write_file("a.rdf", format_rdf_xml_with_entity(f'<!ENTITY e SYSTEM "{secret_path.as_uri()}">', "e"))
    with pytest.raises(InputError, match="never fetched"):
        Engine().load(path)
