"""The tables of clusters and entities: their rows, their columns and their files."""

import csv
import io

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphweld
from graphweld import Engine, InputError, ResourceLimitError
from graphweld.consolidation.table_files import EntityTable, save_tables
from graphweld.rdf.vocabulary import OWL
from graphweld.results.workbooks import escape_formula
from graphweld.statements import Statement
from graphweld.store.staleness import StaleViewWarning
from tests.support import EX, ROOT, STOCK

BOOKS = ROOT / "examples" / "books.csv"


def select_columns(table, *columns):
    return [tuple(row[column] for column in columns) for row in table]


def test_clusters_have_a_row_for_each_record_with_its_values(store):
    store.load_tables(a="id,name,zip\n10,Bo,\n9,Ann,01234", b="id,Name,phone\n1,ANN,555\n2,Cy,")
    store.write_links("a/9 b/1")
    clusters = store.engine.clusters()
    assert clusters.columns == ["cluster_id", "entity", "source", "id", "name", "zip", "phone"]
    assert select_columns(clusters, *clusters.columns[2:]) == [
        ("a", "9", "Ann", "01234", None),
        ("b", "1", "ANN", None, "555"),
        ("a", "10", "Bo", None, None),
        ("b", "2", "Cy", None, None),
    ]
    cluster_ids = [row["cluster_id"] for row in clusters]
    assert list(map(cluster_ids.index, cluster_ids)) == [0, 0, 2, 3]


def test_entities_keep_each_surrogate_key_and_merge_a_shared_one(store):
    store.load_tables(a="id,name\n1,Ann\n2,Bo", b="id,name\n7,Ann\n8,Bo")
    store.write_links("a/1 b/7", "a/2 b/8")
    assert store.engine.entities().columns == ["cluster_id", "entity", "record_count", "a.id", "b.id", "name"]
    assert store.get_golden_values("record_count", "a.id", "b.id") == [(2, "1", "7"), (2, "2", "8")]
    store.load_tables(b="id,name\n1,Ann\n2,Bo")
    store.write_links("a/1 b/1", "a/2 b/2")
    assert store.get_golden_values("id") == ["1", "2"]


def test_columns_named_like_fixed_ones_get_the_name_of_their_source(store):
    store.load_tables(a="id,Source,entity,a.entity,^x.*$,*\n1,web,e,f,g,h", b="id,cluster_id\n1,c")
    store.write_links()
    clusters = store.engine.clusters()
    assert clusters.columns[3:] == ["id", "a.Source", "a.entity.2", "a.entity", "^x.*$", "*", "b.cluster_id"]
    assert select_columns(clusters, "source", "a.Source", "a.entity.2", "*")[0] == ("a", "web", "e", "h")
    file = io.BytesIO()
    store.engine.entities(file, "csv")
    assert ",web,e,f,g,h," in file.getvalue().decode()


def test_columns_are_joined_by_asserted_matches_and_by_agreeing_values(store):
    store.load_tables(
        a="id,town,vip,fax\n1,Oslo,y,1\n2,Rome,y,2\n3,Bern,y,3",
        b="id,city,active,tel\n1,OSLO,y,7\n2,Rome,y,8\n3,Linz,y,9",
    )
    fax, tel = (
        source.tables[0].columns[name] for source, name in zip(store.engine.sources(), ("fax", "tel"), strict=True)
    )
    store.write_links(
        "a/1 b/1", "a/2 b/2", "a/3 b/3", statements=[Statement(fax, OWL + "equivalentProperty", tel, 0.9)]
    )
    assert store.engine.clusters().columns[3:] == ["id", "town", "vip", "fax", "active"]


@pytest.mark.parametrize(
    ("titles", "expected"), [("A,B,x,y,z", ["id", "name"]), ("Mr,Ms,Mr,Dr,Ms", ["id", "name", "title"])]
)
def test_label_columns_are_joined_if_some_values_agree(store, titles, expected):
    names = "\n".join(f"{key},{name}" for key, name in enumerate("ABCDE"))
    store.load_tables(
        a=f"id,name\n{names}",
        b="id,title\n" + "\n".join(f"{key},{title}" for key, title in enumerate(titles.split(","))),
    )
    store.write_links(*(f"a/{key} b/{key}" for key in range(5)))
    assert store.engine.clusters().columns[3:] == expected


def test_rejected_match_separates_columns_of_equal_names(store):
    store.load_tables(a="id,price\n1,5", b="id,price\n1,500")
    store.write_links("a/1 b/1")
    store.engine.reject(
        *(source.tables[0].columns["price"] for source in store.engine.sources()), predicate="owl:equivalentProperty"
    )
    assert store.get_golden_values("a.price", "b.price") == [("5", "500")]


def test_rdf_values_are_joined_flattened_and_canonical(store):
    store.load_graphs(
        a=""":Book a owl:Class . :x a :Book, :Gift; :tag "b", "a"; :title "Yes"@en, "Oui"@fr; :by :p; :list ("l" "m");
        :address [ :city "Oslo" ] . :p :name "two\\nlines \\"quoted\\" \\\\ " .""",
        b=':y a :Book; :tag "A", "c"; :title "Yes!"; :by :q . :q :age 5 .',
    )
    store.write_links("x y", "p q")
    person, book = store.engine.entities()
    assert {name: value for name, value in book.items() if value and name != "cluster_id"} == {
        "entity": EX + "x",
        "record_count": 2,
        "type": f"{EX}Book | {EX}Gift",
        "address.city": "Oslo",
        "by": EX + "p",
        "list": "l | m",
        "tag": "a | b | c",
        "title": "Oui | Yes",
    }
    assert (person["name"], person["age"]) == ('two\nlines "quoted" \\ ', "5")
    assert select_columns(store.engine.clusters(), "by")[2:] == [(EX + "p",), (EX + "q",)]


def test_linked_entity_that_is_only_an_object_has_a_row(store):
    store.load_graphs(a=":x :in :paris; :page :elsewhere .", b=":y :in :parigi .")
    store.write_links("paris parigi")
    assert [row["entity"].removeprefix(EX) for row in store.engine.clusters()] == ["paris", "parigi", "x", "y"]


def test_sources_without_values_give_empty_tables(store):
    store.load_graphs(a=":A a owl:Class .", b=":B a owl:Class .")
    store.write_links()
    engine = store.engine
    tables = engine.clusters(), engine.entities(), engine.lineage(), engine.changes(), engine.conflicts()
    assert list(map(len, tables)) == [0] * 5


@pytest.mark.parametrize("is_merged", [True, False])
def test_clusters_follow_decisions_at_once(disk_store, is_merged):
    disk_store.load_tables(a="id,name\n1,Ann\n2,Bo", b="id,name\n1,Ann\n2,Bob")
    disk_store.write_links("a/1 b/1", is_merged=is_merged)
    disk_store.engine.reject(disk_store.get_iri("a/1"), disk_store.get_iri("b/1"))
    disk_store.engine.accept(disk_store.get_iri("a/2"), disk_store.get_iri("b/2"))
    assert disk_store.get_golden_values("name", "record_count") == [("Ann", 1), ("Bo", 2), ("Ann", 1)]


@pytest.mark.parametrize("is_merged", [True, False])
def test_table_of_a_stale_run_warns(store, is_merged):
    store.load_tables(a="id,name\n1,Ann", b="id,name\n1,Ann")
    store.write_links("a/1 b/1", is_merged=is_merged)
    store.load_tables(b="id,name\n1,Ann\n2,Bo")
    with pytest.warns(StaleViewWarning, match="is stale"):
        assert len(store.engine.entities()) == 2


def test_every_format_keeps_text_as_text(store, tmp_path):
    store.load_tables(a='id,zip,=sum,note\n1,00123,=1+1,"a,""b""\tc"\n2,-5,@x,')
    store.write_links(is_merged=False)
    for extension in ("csv", "TSV", "xlsx", "parquet", "csv.gz"):
        store.engine.clusters(tmp_path / f"out.{extension}")
    expected = [("zip", "=sum", "note"), ("00123", "=1+1", 'a,"b"\tc'), ("-5", "@x", None)]
    for extension, delimiter in (("csv", ","), ("TSV", "\t")):
        with open(tmp_path / f"out.{extension}", newline="") as file:
            actual = [row[4:] for row in csv.reader(file, delimiter=delimiter, strict=True)]
        assert actual == [["zip", "'=sum", "note"], ["00123", "'=1+1", 'a,"b"\tc'], ["-5", "'@x", ""]]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(sheet.iter_rows(min_col=5, values_only=True)) == expected
    assert sheet["F2"].data_type == "s"
    assert pl.read_parquet(tmp_path / "out.parquet").select(expected[0]).rows() == expected[1:]
    assert pl.read_csv(tmp_path / "out.csv.gz").height == 2
    assert store.engine.clusters().to_dataframe()["zip"].tolist() == ["00123", "-5"]


@given(st.lists(st.text(" \t\n\r=+-@1.e'\",x", min_size=1), min_size=1, max_size=5))
def test_delimited_cells_round_trip_with_formulas_escaped(texts):
    file = io.BytesIO()
    EntityTable(pl.DataFrame({"id": "1", "text": texts})).save(file, "csv")
    _, *rows = csv.reader(io.StringIO(file.getvalue().decode(), newline=""), strict=True)
    assert [text for _, text in rows] == list(map(escape_formula, texts))


def test_no_file_is_replaced_if_one_table_cannot_be_written(tmp_path):
    targets = {"clusters": tmp_path / "clusters.csv", "entities": tmp_path / "entities.xlsx"}
    targets["clusters"].write_text("last week")
    with pytest.raises(ResourceLimitError):
        save_tables(dict.fromkeys(targets, EntityTable(pl.DataFrame({"text": ["x" * 40_000]}))), targets)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("clusters.csv", "last week")]


@pytest.mark.parametrize("task_name", ["align", "integrate"])
@pytest.mark.parametrize(
    ("file_names", "message"),
    [
        ({"clusters": "out.txt"}, "End the name with .csv"),
        ({"entities": "missing/out.csv"}, "does not exist"),
        ({"entities": "a.csv"}, "is one of the inputs"),
        ({"clusters": "out.csv", "lineage": "out.csv"}, "two outputs"),
    ],
)
def test_outputs_are_checked_before_any_source_is_loaded(write_file, tmp_path, task_name, file_names, message):
    engine = Engine()
    outputs = {name: tmp_path / file_name for name, file_name in file_names.items()}
    with pytest.raises(InputError, match=message):
        getattr(engine, task_name)(write_file("a.csv", "id,name\n1,Ann\n"), STOCK, **outputs)
    assert engine.sources() == []


def test_table_from_a_store_does_not_overwrite_the_file_of_a_source(store):
    store.load_tables(a="id,name\n1,Ann")
    store.write_links()
    with pytest.raises(InputError, match="is one of the inputs"):
        store.engine.entities(store.directory / "a.csv")


def test_store_without_links_names_the_remedy(store):
    with pytest.raises(InputError, match="Run integrate or align"):
        store.engine.clusters()


def test_align_writes_the_same_tables_with_and_without_a_store(run_cli, tmp_path):
    stdout, _ = run_cli("align", BOOKS, STOCK, "--clusters", tmp_path / "c.tsv", "--entities", tmp_path / "e.tsv")
    assert stdout == ""
    result = graphweld.align(BOOKS, STOCK, store=tmp_path / "store")
    assert run_cli("clusters", tmp_path / "store")[0] == (tmp_path / "c.tsv").read_text()
    assert run_cli("entities", tmp_path / "store")[0] == (tmp_path / "e.tsv").read_text()
    clusters = pl.read_csv(tmp_path / "c.tsv", separator="\t").group_by("cluster_id").agg("entity")["entity"].to_list()
    assert sorted(sorted(cluster) for cluster in clusters if len(cluster) > 1) == result.clusters()
    assert len(clusters) == 7


def test_integrate_with_only_tables_prints_no_graph(run_cli, write_file, tmp_path):
    config = write_file("rules.toml", '[survivorship.columns]\ntitle = { sources = ["stock"] }')
    arguments = "integrate", BOOKS, STOCK, "--encoder", "none", "--config", config, "--entities", tmp_path / "e.csv"
    assert run_cli(*arguments)[0] == ""
    assert "Around the World in 80 Days" in pl.read_csv(tmp_path / "e.csv")["title"]
    assert "two outputs" in run_cli(*arguments, "--report", tmp_path / "e.csv", status=1)[1]
