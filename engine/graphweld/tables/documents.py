"""The readers for JSON, JSON Lines, XML, Parquet and data frames."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from graphweld.errors import ParseError, ResourceLimitError
from graphweld.rdf.parsing import MAX_NESTING_DEPTH
from graphweld.rdf.vocabulary import XSD
from graphweld.runtime import files
from graphweld.tables.table import (
    BATCH_ROW_COUNT,
    DATATYPE_PREFIX,
    Table,
    encode_column,
    is_xml_element,
    normalize_column_names,
)

_COLUMNAR_BATCH_ROW_COUNT = 5 * BATCH_ROW_COUNT
_JSON_WHITESPACE = re.compile(r"[ \t\n\r]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(path: str) -> list[Table]:
    """Read one JSON document, or a sequence of documents as in JSON Lines."""
    try:
        text = files.read_bytes(path).decode(files.detect_table_encoding(path))
    except UnicodeDecodeError as error:
        raise ParseError(path, None, "it mixes encodings. Save it as UTF-8") from error
    documents = _parse_json_documents(text, path)
    # The decoder combines surrogate pairs, so any surrogate that remains is unpaired.
    if _SURROGATE_ESCAPE.search(text) and _SURROGATE.search(json.dumps(documents, ensure_ascii=False)):
        cause = "an escape from \\ud800 to \\udfff is an unpaired surrogate, which is only half of a character"
        raise ParseError(path, None, cause)
    is_json_lines = files.get_extension(path) in ("jsonl", "ndjson")
    is_single_document = len(documents) == 1 and isinstance(documents[0], dict | list) and not is_json_lines
    return [_create_document_table(path, documents[0] if is_single_document else documents)]


def read_xml(path: str) -> list[Table]:
    """Read an XML document that is not RDF."""
    from graphweld.rdf.xml import parse_xml

    return [_create_document_table(path, parse_xml(files.read_bytes(path), path))]


def read_parquet(path: str) -> list[Table]:
    """Open a local Parquet file, which is read lazily unless it has nested columns."""
    files.open_input(path).close()  # rejects a URL, which polars would fetch
    return [_create_polars_table(files.get_uncompressed_name(path).stem, path, pl.scan_parquet(path, glob=False))]


def read_frame(frame: Any) -> Table:
    """Wrap a polars or pandas data frame. A named pandas index becomes a column."""
    name = "frame"
    label = "the DataFrame"
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _create_polars_table(name, label, frame.lazy())
    frame = frame.reset_index(drop=not any(frame.index.names)).convert_dtypes().astype(object)
    column_names = normalize_column_names(frame.columns)
    cells = frame.where(frame.notna(), None).to_numpy()
    if any(isinstance(cell, list | dict) for cell in cells.flat):
        return Table(name, label, tree=[dict(zip(column_names, row, strict=True)) for row in cells])
    columns = []
    for column_index, column_name in enumerate(column_names):
        columns += encode_column(column_name, cells[:, column_index])
    batch = pl.DataFrame(columns)
    return Table(name, label, column_names, lambda: iter([batch]))


def _parse_json_documents(text: str, path: str) -> list[Any]:
    decoder = json.JSONDecoder(strict=False)
    documents = []
    offset = len(text) - len(text.lstrip())
    try:
        while offset < len(text):
            document, offset = decoder.raw_decode(text, offset)
            documents.append(document)
            if whitespace := _JSON_WHITESPACE.match(text, offset):
                offset = whitespace.end()
    except json.JSONDecodeError as error:
        raise ParseError(path, error.lineno, f"not valid JSON: {error.msg}") from error
    except ValueError as error:  # such as an integer with more digits than Python converts
        raise ParseError(path, None, f"not valid JSON: {error}") from error
    except RecursionError as error:
        raise _create_nesting_error(path) from error
    return documents


def _create_document_table(path: str, tree: Any) -> Table:
    """Raises ResourceLimitError if `tree` is deeper than MAX_NESTING_DEPTH, as it is processed recursively."""
    is_xml = is_xml_element(tree)
    level_nodes = [tree]
    for _ in range(MAX_NESTING_DEPTH):
        children = (child for node in level_nodes for child in (node.values() if isinstance(node, dict) else node))
        level_nodes = [child for child in children if is_xml or isinstance(child, dict | list)]
        if not level_nodes:
            return Table(files.get_uncompressed_name(path).stem, path, tree=tree)
    raise _create_nesting_error(path)


def _create_nesting_error(path: str) -> ResourceLimitError:
    return ResourceLimitError(f"{path}: nested deeper than {MAX_NESTING_DEPTH} levels.")


@contextmanager
def _translate_polars_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise ParseError(label, None, str(error)) from error


def _create_polars_table(name: str, label: str, frame: pl.LazyFrame) -> Table:
    def iter_batches() -> Iterator[pl.DataFrame]:
        with _translate_polars_errors(label):
            row_count = frame.select(pl.len()).collect().item()
        for row_offset in range(0, max(row_count, 1), _COLUMNAR_BATCH_ROW_COUNT):
            with _translate_polars_errors(label):
                batch = frame.slice(row_offset, _COLUMNAR_BATCH_ROW_COUNT).collect()
            yield pl.DataFrame([encoded for column in batch for encoded in _encode_polars_column(column)])

    with _translate_polars_errors(label):
        schema = frame.collect_schema()
        if any(dtype.is_nested() for dtype in schema.dtypes()):
            return Table(name, label, tree=frame.collect().to_dicts())
    return Table(name, label, schema.names(), iter_batches)


def _encode_polars_column(column: pl.Series) -> list[pl.Series]:
    """Like `encode_column`, but vectorized for strings and integers."""
    if column.dtype == pl.String or column.dtype.is_integer():
        datatype = XSD + "integer" if column.dtype.is_integer() else None
        datatypes = pl.repeat(datatype, len(column), dtype=pl.String, eager=True)
        return [column.cast(pl.String), datatypes.alias(DATATYPE_PREFIX + column.name)]
    if column.dtype == pl.Float32:
        column = column.cast(pl.String).cast(pl.Float64)  # a direct cast would turn 0.1 into 0.10000000149011612
    return encode_column(column.name, column)
