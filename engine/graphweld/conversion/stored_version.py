"""The version of a source that a store has, as columns, for comparing it with a new one."""

import json
from functools import cached_property

import polars as pl
import pyoxigraph as ox

from graphweld.conversion.table_content import CELL_SCHEMA
from graphweld.rdf.vocabulary import RDF_TYPE, get_local_name
from graphweld.store.database import Database
from graphweld.store.decisions import iter_record_snapshots
from graphweld.store.provenance import Source
from graphweld.store.quads import has_any_quad
from graphweld.store.row_iris import HASHED_ROW_SEGMENT, ROW_PATTERN
from graphweld.store.sources import LineDifference
from graphweld.store.triple_cache import read_source_triples


class StoredVersion:
    """Reads the triples of `source` on first use. An instance is valid until the store changes."""

    def __init__(self, database: Database, source: Source) -> None:
        self.source = source
        self._database = database
        self._store = database.store

    @cached_property
    def lines(self) -> pl.Series:
        """The triples, as lines of N-Triples."""
        return split_lines(read_source_triples(self._database, self.source))

    def has_instances(self, class_iri: str) -> bool:
        nodes = map(ox.NamedNode, (RDF_TYPE, class_iri, self.source.graph))
        return has_any_quad(self._store.quads_for_pattern(None, *nodes))

    def list_rows(self, row_namespace: str) -> pl.DataFrame:
        """Return row (an index), iri, key (encoded, or null), is_hashed and is_present for the rows of one table.

        Rows that are gone are included if a decision is about them, so that they can get their IRIs back. Of the
        present ones, which come first, those with a decision come first.
        """
        present_iris = self._subjects.filter(self._subjects.str.starts_with(f"<{row_namespace}")).str.strip_chars("<>")
        decided_iris = pl.Series("iri", list(self._snapshot_cells), pl.String)
        rows = pl.concat([present_iris.alias("iri"), decided_iris]).unique().to_frame()
        suffix = pl.col("iri").str.strip_prefix(row_namespace)
        pattern = f"^(?:{ROW_PATTERN})$"
        rows = rows.filter(pl.col("iri").str.starts_with(row_namespace), suffix.str.contains(pattern)).with_columns(
            key=pl.coalesce(suffix.str.extract(pattern, 1), suffix.str.extract(pattern, 2)),
            is_hashed=suffix.str.starts_with(HASHED_ROW_SEGMENT),
            is_present=pl.col("iri").is_in(present_iris.implode()),
        )
        rows = rows.sort(~pl.col("is_present"), ~pl.col("iri").is_in(decided_iris.implode()), "iri")
        return rows.with_columns(row=pl.int_range(pl.len()))

    def read_cells(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the cells of the result of `list_rows`, like `RowSet.cells`."""
        triples = self._triples
        owners = rows.select("row", subject="<" + pl.col("iri") + ">")
        owned_triples = [owners.join(triples, on="subject")]
        visited = owners.clear()
        while len(links := owned_triples[-1].filter(pl.col("object").str.starts_with("_:"))):
            owners = links.select("row", subject="object").unique().join(visited, on=["row", "subject"], how="anti")
            visited = pl.concat([visited, owners])
            owned_triples.append(owners.join(triples, on="subject"))
        literals = pl.concat(owned_triples).filter(pl.col("object").str.starts_with('"'))
        column_names = {term: get_local_name(term[1:-1]) for term in literals["predicate"].unique()}
        cells = literals.select(
            "row",
            column=pl.col("predicate").replace_strict(column_names, return_dtype=pl.String),
            value=_parse_literals(literals["object"]),
        )
        snapshot_cells = [
            (row, *cell)
            for row, iri in rows.filter(~pl.col("is_present")).select("row", "iri").iter_rows()
            for cell in self._snapshot_cells[iri]
        ]
        cells = pl.concat([cells, pl.DataFrame(snapshot_cells, CELL_SCHEMA, orient="row")])
        return cells.filter(pl.col("value") != "").unique(maintain_order=True)

    def compute_difference(self, new_lines: pl.Series) -> LineDifference | None:
        """Return what turns the stored triples into the distinct `new_lines`, or None if few of them are kept."""
        removed_lines = self.lines.to_frame().join(new_lines.to_frame(), on="line", how="anti").to_series()
        if len(removed_lines) > len(self.lines) // 2:
            return None
        added_lines = new_lines.to_frame().join(self.lines.to_frame(), on="line", how="anti").to_series()
        difference = LineDifference(_join_lines(removed_lines), _join_lines(added_lines))
        # Two lines can differ only in their syntax, such as the escape of a tab.
        graph = ox.NamedNode(self.source.graph)
        added_quads = ox.parse(difference.added_lines, ox.RdfFormat.N_TRIPLES)
        is_equivalent = len(added_lines) == len(removed_lines) and all(
            ox.Quad(quad.subject, quad.predicate, quad.object, graph) in self._store for quad in added_quads
        )
        return LineDifference(b"", b"") if is_equivalent else difference

    @cached_property
    def _triples(self) -> pl.DataFrame:
        terms = self.lines.str.strip_suffix(" .").str.splitn(" ", 3)
        return terms.struct.rename_fields(["subject", "predicate", "object"]).struct.unnest()

    @cached_property
    def _subjects(self) -> pl.Series:
        return self._triples["subject"].unique()

    @cached_property
    def _snapshot_cells(self) -> dict[str, list[tuple[str, str]]]:
        return {
            iri: [(value.property_name, value.value) for value in snapshot.values]
            for iri, snapshot in iter_record_snapshots(self._store, self.source.graph)
        }


def split_lines(data: bytes) -> pl.Series:
    """Return the lines of N-Triples that end with a line feed, in a series called line."""
    return pl.Series("line", data.decode().split("\n")[:-1], pl.String)


def _join_lines(lines: pl.Series) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _parse_literals(terms: pl.Series) -> pl.Series:
    """Return the lexical forms of literals in N-Triples syntax, whose escapes here are also those of JSON."""
    texts = terms.str.strip_prefix('"').str.replace(r'"[^"]*$', "")
    escaped_indices = texts.str.contains("\\", literal=True).arg_true()
    if escaped_indices.is_empty():
        return texts
    unescaped = [json.loads(f'"{text}"', strict=False) for text in texts.gather(escaped_indices)]
    return texts.scatter(escaped_indices, unescaped)
