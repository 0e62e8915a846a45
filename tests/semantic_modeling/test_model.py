import json
import random
from xml.etree import ElementTree

import pytest

import graphweld
from tests.support import EX, ROOT, count_matches, generate_people, generate_word

BOOKS = ROOT / "examples/books.csv"
PUBLISHING = ROOT / "examples/publishing.ttl"


def format_types(proposal):
    """Return the semantic type of each modelled column as Class.property."""
    model = proposal.model
    return {
        column_name: f"{proposal.label(model.classes[node])}.{proposal.label(property_iri)}"
        for column_name, (node, property_iri) in model.types.items()
    }


def format_links(proposal):
    """Return the set of links, each as "Class property Class"."""
    classes = proposal.model.classes
    return {
        " ".join(map(proposal.label, (classes[link.source], link.property_iri, classes[link.target])))
        for link in proposal.model.links
    }


def test_model_derives_an_executable_mapping_from_an_ontology(engine, tmp_path):
    proposal = engine.model(BOOKS, ontology=PUBLISHING)
    types = format_types(proposal)
    assert types["title"] == "Book.title"
    assert types["author date of birth"] == "Writer.dateOfBirth"
    assert "shelf" not in types
    assert format_links(proposal) == {"Book hasAuthor Writer", "Book hasPublisher Publisher"}
    assert "author date of birth" in ElementTree.fromstring(proposal.to_svg()).itertext()

    proposal.save(tmp_path / "map.ttl")
    engine.convert(mapping=tmp_path / "map.ttl")
    assert engine.query(f"ASK {{ <{EX}Book/B04> ?p 'Emma' ; ?by [ ?name 'Jane Austen' ; ?born '1775-12-16' ] }}")
    assert count_matches(engine, f"?s a <{EX}publishing#Publisher>") == 5  # one book has no publisher


def test_model_uses_schema_org(data_directory):
    proposal = graphweld.model(BOOKS, ontology=data_directory / "other/ordinary-files/schemaorg.ttl")
    assert format_types(proposal)["author date of birth"] == "Person.birthDate"
    assert "Book author Person" in format_links(proposal)


def test_model_adds_intermediate_nodes(write_file):
    ontology = """:title rdfs:domain :Painting . :madeIn rdfs:domain :Painting ; rdfs:range :Production .
        :by rdfs:domain :Production ; rdfs:range :Agent . :surname rdfs:domain :Agent ."""
    table_path = write_file("t.csv", "Title,Surname\nIrises,Gogh\n")
    proposal = graphweld.model(table_path, ontology=write_file("o.ttl", ontology))
    assert format_links(proposal) == {"Painting madeIn Production", "Production by Agent"}


def test_model_applies_pins_and_learns_from_the_saved_mapping(run_cli, write_file, tmp_path):
    def write_people_table(file_name, header, seed):
        lines = [header, *(",".join(row.values()) for row in generate_people(40, seed))]
        return write_file(file_name, "\n".join(lines) + "\n")

    axioms = "".join(f":{name} rdfs:domain :Person . " for name in ("name", "born", "town", "phone"))
    ontology_path = write_file("o.ttl", axioms)
    pinned_table_path = write_people_table("a.csv", "q,r,s,t", seed=1)
    pins = [f"--pin={pin}" for pin in ("q=Person.name", "r=Person.born", "s=none", f"t={EX}Person {EX}mobile")]
    stdout, _ = run_cli("model", pinned_table_path, "--ontology", ontology_path, *pins, "-o", tmp_path / "a.ttl")
    assert ["born", "r", "1.00"] in [line.split() for line in stdout.splitlines()]

    proposal = graphweld.model(write_people_table("b.csv", "w,x,y,z", seed=2), ontology=ontology_path, known=tmp_path)
    assert format_types(proposal) == {"w": "Person.name", "x": "Person.born", "z": "Person.mobile"}

    _, stderr = run_cli("model", pinned_table_path, "--ontology", ontology_path, "--pin", "q=Persn.name", status=1)
    assert "nearest are: Person" in stderr


@pytest.mark.parametrize("relation", ["bornIn", "livesIn"])
def test_model_infers_types_and_link_properties_from_the_store(write_file, relation):
    rng = random.Random(0)
    town_names = [generate_word(rng) for _ in range(30)]
    turtle = ""
    table_lines = ["who,where"]
    for index, person in enumerate(generate_people(200)):
        birth_town, home_town = rng.sample(range(30), 2)
        turtle += f':p{index} a :Person ; :name "{person["name"]}" ; :school :s{birth_town} ; :firm :f{home_town} . '
        turtle += f":s{birth_town} :in :t{birth_town} . :f{home_town} :in :t{home_town} . "
        turtle += f':t{birth_town} a :Town ; :called "{town_names[birth_town]}" .\n'
        if index < 30:
            table_lines.append(f"{person['name']},{town_names[birth_town if relation == 'bornIn' else home_town]}")
        else:
            turtle += f":p{index} :bornIn :t{birth_town} ; :livesIn :t{home_town} .\n"
    with graphweld.Engine(progress=False) as engine:
        engine.load(write_file("g.ttl", turtle))
        proposal = engine.model(write_file("t.csv", "\n".join(table_lines)))
    assert format_types(proposal) == {"who": "Person.name", "where": "Town.called"}
    assert format_links(proposal) == {f"Person {relation} Town"}
    assert max(proposal.relations[proposal.model.links[0]].values()) > 0.8


def test_mapping_of_nested_records_keeps_values_with_their_records(engine, write_file, tmp_path):
    records = [
        {
            "date of birth": f"{birth_year}-01-01",
            "books": [{"title": "Poems", "year": publication_year}, {"title": f"Letters {publication_year}"}],
        }
        for birth_year, publication_year in ((1770, 1801), (1870, 1902))
    ]
    pins = {"date of birth": "Writer.dateOfBirth", "books.title": "Book.title", "books.year": f"Book {EX}year"}
    engine.model(write_file("t.json", json.dumps(records)), ontology=PUBLISHING, pins=pins).save(tmp_path / "map.ttl")
    engine.convert(mapping=tmp_path / "map.ttl")
    rows = engine.query(f"SELECT ?year ?born {{ ?b <{EX}year> ?year ; ?by [ <{EX}publishing#dateOfBirth> ?born ] }}")
    assert sorted(rows.format_rows()) == [["1801", "1770-01-01"], ["1902", "1870-01-01"]]
    assert count_matches(engine, f"?s a <{EX}publishing#Book>") == 4


def test_model_learns_from_karma_mappings(unpack_dataset, tmp_path):
    dataset_directory = unpack_dataset("museum-29-karma")
    for name in ("s01-cb.csv", "s28-wildlife-art.csv"):
        (tmp_path / name).write_bytes((dataset_directory / "sources" / name).read_bytes())
        (tmp_path / f"{name}.ttl").write_bytes((dataset_directory / f"edm/models-r2rml/{name}-model.ttl").read_bytes())
    proposal = graphweld.model(dataset_directory / "sources/s02-dma.csv", known=tmp_path)
    assert format_types(proposal)["Object Title"] == "CulturalHeritageObject.title"
    assert "CulturalHeritageObject creator Person" in format_links(proposal)
