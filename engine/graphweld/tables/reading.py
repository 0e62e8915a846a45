"""Selects and runs the reader plugin for a source, by file extension or URL scheme."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from graphweld import plugins
from graphweld.errors import InputError, ParseError
from graphweld.runtime import files
from graphweld.runtime.locations import is_url, split_location, strip_credentials
from graphweld.tables import documents
from graphweld.tables.table import Table

logger = logging.getLogger(__name__)


class Reader(Protocol):
    """An entry point of `graphweld.readers`, named after a file extension or a URL scheme.

    It returns the records at `location` as dictionaries, which may be nested, or else a list of tables.
    """

    def __call__(self, location: str, /) -> Iterable[dict[str, Any]] | list[Table]: ...


def read_tables(source: Any, fallback_reader_name: str | None = None) -> list[Table]:
    """Return the tables of a path, a URL or a data frame. `FILE#NAME` selects one sheet or table.

    `fallback_reader_name` is used if no reader is registered for the extension or the scheme.
    """
    if not files.is_path(source):
        if not hasattr(source, "columns"):
            raise InputError(f"Expected a table's path or URL, or a DataFrame; got {type(source).__name__}.")
        return [documents.read_frame(source)]
    location, table_name = split_location(source)
    reader: Reader = plugins.load_plugin("readers", _select_reader_name(location, fallback_reader_name))
    reader_output = reader(location)
    tables: list[Any]
    if isinstance(reader_output, list) and all(isinstance(item, Table) for item in reader_output):
        tables = reader_output  # not copied, because it may be a SqlDatabase
    else:
        tables = [Table(Path(location).stem, location, tree=list(reader_output))]
    logger.debug("Opened the tables %s", [table.name for table in tables])
    if table_name is None:
        return tables
    return [get_table_by_name(tables, table_name, get_location_iri(location))]


def get_location_iri(source: Any) -> str:
    """Return the IRI of a file or a server, without credentials and without `#NAME`."""
    location = split_location(source).location
    return strip_credentials(location) if is_url(location) else Path(os.path.abspath(location)).as_uri()


def get_table_by_name(tables: list[Table], name: str, source_label: str) -> Table:
    """Raises ParseError, which lists the available names, if no table is called `name`."""
    for table in tables:
        if table.name == name:
            return table
    raise ParseError(source_label, None, f"there is no table or sheet {name}. It has: {_format_names(tables)}")


def get_single_table(tables: list[Table], source: Any) -> Table:
    """Raises ParseError unless `tables`, which were read from `source`, are exactly one."""
    if len(tables) != 1:
        source_label = get_location_iri(source) if is_url(source) else source
        cause = f"expected one table or sheet, but it has: {_format_names(tables)}. Name one after a #"
        raise ParseError(source_label, None, cause)
    return tables[0]


def _select_reader_name(location: str, fallback_reader_name: str | None) -> str:
    reader_names = plugins.list_plugin_names("readers")
    format_name = location.partition(":")[0].lower() if is_url(location) else files.get_extension(location)
    if format_name in reader_names:
        return format_name
    if fallback_reader_name:
        return fallback_reader_name
    if not is_url(location) or format_name in ("http", "https"):
        files.open_input(location).close()  # raises the more specific error for a missing file or a web address
    cause = f"no reader takes {format_name or 'a file without an extension'}. There are: {', '.join(reader_names)}"
    raise ParseError(strip_credentials(location) if is_url(location) else location, None, cause)


def _format_names(tables: list[Table]) -> str:
    return ", ".join(table.name for table in tables) or "none"
