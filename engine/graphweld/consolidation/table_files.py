"""`EntityTable`, and its file formats. This module imports polars only where a table is written."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from graphweld.errors import InputError, check_choice
from graphweld.results import workbooks
from graphweld.runtime import display, files

if TYPE_CHECKING:
    import pandas
    import polars as pl

OUTPUT_NAMES = "clusters", "entities", "lineage"  # the tables that are keywords of `align` and `integrate`
TABLE_FORMATS = "csv", "tsv", "xlsx", "parquet"
Target = files.PathLike | IO[bytes]


class EntityTable:
    """A table about clusters or golden records. Iterating gives a dictionary for each row.

    Every value of a source is a string, as the source wrote it, and an empty cell is None. `notes` are warnings,
    and `staleness_notice` is one if a source has changed since the links were inferred.
    """

    def __init__(self, frame: "pl.DataFrame", notes: Sequence[str] = (), staleness_notice: str | None = None) -> None:
        self._frame = frame
        self.notes = list(notes)
        self.staleness_notice = staleness_notice

    @property
    def columns(self) -> list[str]:
        return self._frame.columns

    def __len__(self) -> int:
        return len(self._frame)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._frame.iter_rows(named=True)

    def to_polars(self) -> "pl.DataFrame":
        return self._frame.clone()

    def to_dataframe(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self._frame.to_dict(as_series=False))

    def save(self, target: Target, format: str | None = None) -> None:
        """Write to a binary file, or atomically to a path. `format` defaults to the path's extension, or to TSV."""
        format_name = choose_table_format(target, format)
        with files.open_output(target) as file:
            if format_name == "parquet":
                self._frame.write_parquet(file)
            elif format_name == "xlsx":
                workbooks.write_workbook(file, [self.columns, *self._frame.iter_rows()])
            else:
                file.write(_serialize_delimited(self._frame, "," if format_name == "csv" else "\t").encode())

    def list_warnings(self) -> list[str]:
        return [self.staleness_notice, *self.notes] if self.staleness_notice else self.notes

    def format_rows(self, max_count: int) -> list[list[object]]:
        """Return the first rows for display, with an empty string for an empty cell."""
        return [["" if cell is None else cell for cell in row] for row in self._frame.head(max_count).iter_rows()]

    def __repr__(self) -> str:
        table = display.format_text_table(self.columns, self.format_rows(display.REPR_ROW_COUNT))
        return "\n".join([*self._list_captions(), table])

    def _repr_html_(self) -> str:
        return display.format_html_table(self.columns, self.format_rows(display.REPR_ROW_COUNT), self._list_captions())

    def _list_captions(self) -> list[str]:
        return [f"Rows: {len(self):,}.", *self.list_warnings()]


def _serialize_delimited(frame: "pl.DataFrame", separator: str) -> str:
    import polars as pl

    header = pl.DataFrame({str(index): [name] for index, name in enumerate(frame.columns)})
    body = pl.DataFrame({str(index): column.cast(pl.String) for index, column in enumerate(frame)})
    cell = pl.all()
    is_formula = cell.str.contains(workbooks.FORMULA_PATTERN) & ~cell.str.contains(workbooks.NUMBER_PATTERN)
    escaped = pl.concat([header, body]).select(pl.when(~is_formula).then(cell).otherwise("'" + cell))
    return escaped.write_csv(include_header=False, separator=separator)


def choose_table_format(target: Target | None, format: str | None = None) -> str:
    """Return `format`, or else the extension of a path, or else tsv. Raises InputError if that is no table format."""
    if format:
        check_choice("format", format.lower(), TABLE_FORMATS)
        return format.lower()
    extension = files.get_extension(target) if files.is_path(target) else "tsv"
    if extension not in TABLE_FORMATS:
        raise InputError(
            f"Cannot determine a table's format from {target}. End the name with .csv, .tsv, .xlsx or .parquet."
        )
    return extension


def check_distinct_outputs(targets: Iterable[Any]) -> None:
    """Raise InputError if two of the paths among `targets` name one file."""
    resolved_paths = set()
    for path in filter(files.is_path, targets):
        if Path(path).resolve() in resolved_paths and (os.path.isfile(path) or not os.path.exists(path)):
            raise InputError(f"{path} is named for two outputs. Give each a file of its own.")
        resolved_paths.add(Path(path).resolve())


def save_tables(tables: Mapping[str, EntityTable], targets: Mapping[str, Target]) -> None:
    """Write each table to the target with its name. No path is replaced unless all tables could be serialized."""
    with ExitStack() as stack:
        for name, table in tables.items():
            table.save(stack.enter_context(files.open_output(targets[name])), choose_table_format(targets[name]))
