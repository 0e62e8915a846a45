"""`integrate`: its steps, the merged view, conflicts and the report."""

import pytest
from lxml import html

import graphweld
from graphweld import Engine, InputError
from graphweld.statements import Severity
from tests.support import (
    EX,
    LIBRARY,
    LIBRARY_NS,
    ROOT,
    SHOP,
    SHOP_NS,
    STOCK,
    TABLE_NS,
    count_matches,
    format_records,
    generate_people,
)

TERMS_NS = LIBRARY_NS + "terms#"


def select_rows(engine, query, merged=True):
    return sorted(map(tuple, engine.query(query, merged=merged).format_rows()))


def test_merged_view_answers_from_all_sources(store_copy):
    with Engine(store_copy) as engine:
        expected_books = [*(f"{LIBRARY_NS}b{number}" for number in range(1, 9)), f"{TABLE_NS}stock/row/S7"]
        assert [
            book for (book,) in select_rows(engine, f"SELECT ?book {{ ?book a <{TERMS_NS}Book> }}")
        ] == expected_books
        join_query = f"""SELECT ?born ?copies {{ [] rdfs:label "Le Comte de Monte-Cristo";
            <{TABLE_NS}stock/column/copies> ?copies; <{TERMS_NS}author>/<http://schema.org/birthDate> ?born }}"""
        assert select_rows(engine, join_query) == [("24/07/1802", "2")]
        assert not engine.query("ASK { ?s ?p ?o FILTER REGEX(STR(?p), '#sameAs|schema.org/name') }", merged=True)
        assert engine.query("ASK { ?s <http://schema.org/name> ?o }")
        stated_count = sum(source.triples for source in engine.sources())
        assert count_matches(engine) == stated_count + sum(run.asserted for run in engine.runs())


def test_conflicts_keep_each_value_with_its_source(store_copy, run_cli):
    book = LIBRARY_NS + "b2"
    year = TERMS_NS + "year"
    with Engine(store_copy) as engine:
        assert [conflict for conflict in engine.conflicts() if conflict.property == year] == [
            (book, year, "1872", "library"),
            (book, year, "1872", "shop"),
            (book, year, "1873", "stock"),
        ]
        assert set(select_rows(engine, f"SELECT ?year {{ <{book}> <{year}> ?year }}")) == {("1872",), ("1873",)}
    assert f"{book}\t{year}\t1873\tstock" in run_cli("conflicts", store_copy)[0]


def test_conflicts_ignore_formatting_translations_and_multivalued_properties(write_file):
    left = write_file(
        "a.ttl", ':x :born "1802-07-24"; :name "Verne, Jules"; :motto "yes"@en; :tag "a", "b"; :size 1; :in :y .'
    )
    right = write_file(
        "b.ttl", ':x :born "24 July 1802"; :name "Jules Verne"; :motto "oui"@fr; :tag "c", "d"; :size -1; :in :z .'
    )
    engine = Engine()
    engine.integrate(left, right, steps=())
    expected = [("in", EX + "y"), ("in", EX + "z"), ("size", "1"), ("size", "-1")]
    assert [(conflict.property.removeprefix(EX), conflict.value) for conflict in engine.conflicts()] == expected


def test_integrate_skips_unchanged_steps(store_copy, write_file):
    with Engine(store_copy) as engine:

        def list_recomputed_runs(*sources, **options):
            end_times = {run.id: run.ended for run in engine.runs()}
            engine.integrate(*sources, encoder="none", **options)
            return [(run.task, len(run.inputs)) for run in engine.runs() if end_times.get(run.id) != run.ended]

        assert list_recomputed_runs(LIBRARY, SHOP, STOCK) == []
        engine.load(write_file("stock.csv", STOCK.read_text() + "S8,Persuasion,1817,John Murray,1\n"), name="stock")
        expected = [("align", 3), ("complete", 3), ("integrate", 3), *[("match", 2)] * 3, ("type", 3)]
        assert sorted(list_recomputed_runs("library", "shop", "stock")) == expected
        assert list_recomputed_runs("shop", "library", steps=["align"]) == [("align", 2), ("integrate", 2)]
        assert engine.query(f"ASK {{ <{SHOP_NS}101> <http://schema.org/name> 'Shelley, Mary' }}", merged=True)
        assert not any(len(run.inputs) == 3 for run in engine.runs())


def test_summary_shows_a_warning_of_a_new_and_of_a_reused_step(write_file):
    labels_by_language = {"en": ["Hotel", "house", "tree", "river"], "de": ["Hotel", "Wolke", "Baum", "Fluss"]}
    sources = [
        write_file(
            f"{language}.ttl",
            "".join(
                f':{language}{index} a owl:Class; rdfs:label "{label}"@{language} .'
                for index, label in enumerate(labels)
            ),
        )
        for language, labels in labels_by_language.items()
    ]
    engine = Engine()
    for expected_label in ("match: 1 match", "match (unchanged): 1 match"):
        (note,) = engine.integrate(*sources, steps="match", encoder="none").run.summary
        assert note.startswith(expected_label)
        assert "different languages" in note
        assert note.severity is Severity.WARNING


def test_undo_removes_the_steps_and_the_merged_view(store_copy):
    with Engine(store_copy) as engine:
        assert len(engine.result()) == sum(run.asserted for run in engine.runs())
        engine.undo()
        assert engine.runs() == []
        assert len(engine._database.get_named_graphs()) == 4
        with pytest.raises(InputError, match="no merged view"):
            engine.query("ASK {}", merged=True)


def test_each_step_uses_the_previous_ones(write_file):
    """Only the links can match the birthdays, and provide training labels for the classes of the table's other rows."""
    people = generate_people(120)
    types = [f":a{index} a :{'Farmer' if index % 2 else 'Pilot'} .\n" for index in range(100)]
    graph = write_file("graph.ttl", format_records("a", people[:100]) + "".join(types))
    lines = (
        f"{index},{person['name']},{person['born']},{',x' if index % 2 else 'x,'}\n"
        for index, person in enumerate(people)
    )
    table = write_file("table.csv", "id,name,birthday,licence,field\n" + "".join(lines))
    engine = Engine()
    result = engine.integrate(graph, table, encoder="none")
    assert (EX + "born", f"{TABLE_NS}{table.stem}/column/birthday") in {(item.subject, item.object) for item in result}
    assert select_rows(engine, f"SELECT (COUNT(*) AS ?n) {{ ?s a <{EX}Farmer> }}") == [("60",)]
    assert "Confidence" in str(engine.explain(f"{TABLE_NS}{table.stem}/row/101", EX + "Pilot"))

    exported = table.with_name("merged.ttl")
    engine.export(exported, merged=True)
    second_engine = Engine()
    stated_farmers = f"GRAPH <{second_engine.load(exported).graph}> {{ ?s a <{EX}Farmer> }}"
    assert count_matches(second_engine, stated_farmers) == 50, "an inferred type was reloaded as a stated one"


def test_matched_label_property_tells_the_aligner_what_a_row_describes():
    """A row has its book's title and its author's name and birth date. Only the match says which is its label."""
    result = Engine().integrate(SHOP, ROOT / "examples/books.csv", encoder="none", steps=["match", "align"])
    actual = {link.subject.removeprefix(SHOP_NS) for link in result if link.predicate.endswith("sameAs")}
    assert actual == {"201", "202", "204", "206", "207"}


def test_command_writes_the_merged_view_to_stdout(run_cli, tmp_path):
    stdout, stderr = run_cli("integrate", LIBRARY, SHOP, "--steps", "align", "--report", tmp_path / "r.html")
    assert "14 links" in stderr
    assert "Лев Толстой" in stdout
    assert SHOP_NS + "105" not in stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((SHOP, "--steps", "algin"), "--steps must be one of"),
        ((LIBRARY,), "two or more"),
        ((SHOP, "-o", "a.xlsx"), "RDF format"),
        ((SHOP, "--report", SHOP), "one of the inputs"),
    ],
)
def test_command_rejects_invalid_arguments(run_cli, arguments, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert expected in run_cli("integrate", LIBRARY, *arguments, status=1)[1]


def test_report_is_self_contained_and_escapes_text(write_file, tmp_path):
    first_person, *other_people = generate_people(30)
    markup = "<script>alert(1)</script> {{ 7*7 }} <img src=//a.example/x>"
    sources = [
        write_file(f"<{side}>.ttl", format_records(side, [first_person | {"town": side + markup}, *other_people]))
        for side in "ab"
    ]
    graphweld.integrate(*sources, report=tmp_path / "report.html", encoder="none")
    page = html.parse(tmp_path / "report.html").getroot()
    assert not page.xpath("//script | //img | //link | //*[@src or @href]")
    assert "a" + markup in page.text_content()
    assert "30entities merged" in page.text_content()
    assert page.xpath("//svg//rect[@class='asserted']")
