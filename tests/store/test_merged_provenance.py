"""An export of the merged view marks what is inferred or entailed, so that it stays so when it is loaded."""

from graphweld import Engine
from tests.store.integration import insert_sources, select_values, write_integration


def test_entailed_triples_are_marked_with_their_confidence(tmp_path):
    engine = Engine()
    insert_sources(
        engine,
        a=':x a :Novel; :title "Emma"@en; :part [ :title "I" ] . :y a :Novel, :Book',
        b=":Book rdfs:subClassOf :Work",
    )
    axioms = [":Novel rdfs:subClassOf :Book", ":title rdfs:subPropertyOf :name", ":part owl:inverseOf :whole"]
    write_integration(engine, *axioms, ":z rdf:type :Novel", confidence=0.8)
    engine.export(tmp_path / "view.ttl", merged=True)

    second_engine = Engine()
    source = second_engine.load(tmp_path / "view.ttl")
    assert source.triples == sum(source.triples for source in engine.sources())
    query = """SELECT ?s ?o ?confidence { GRAPH ?g {
        [] rdf:subject ?s; rdf:predicate rdf:type; rdf:object ?o; gw:confidence ?confidence } }"""
    expected = ["x Book 0.8", "x Work 0.8", "y Work 0.9999", "z Book 0.64", "z Novel 0.8", "z Work 0.64"]
    assert select_values(second_engine, query, merged=False) == expected
    assert select_values(second_engine, "SELECT ?n { ?part :whole/:name ?n; :name 'I' }", merged=False) == ["Emma"]
