"""The readers for SQLite files and PostgreSQL servers. Their connections are read-only."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import polars as pl

from graphweld.errors import InputError, ParseError
from graphweld.rdf.vocabulary import XSD
from graphweld.runtime import files
from graphweld.runtime.locations import strip_credentials
from graphweld.tables.table import BATCH_ROW_COUNT, DATATYPE_PREFIX, ForeignKey, Table, encode_rows, iter_chunks

_MAX_QUOTED_SQL_LENGTH = 200  # characters of a query in an error message
_CONNECT_TIMEOUT_SECONDS = 10


class _CatalogQueries(NamedTuple):
    """The SQL queries that list a database's schema."""

    columns: str  # rows of (table, column)
    primary_keys: str  # rows of (table, column)
    foreign_keys: str  # rows of (table, key id, parent table, column, parent column), in the order of a key's columns


class _CanonicalDouble(float):
    """A float whose `str` is the canonical form of xsd:double that R2RML prescribes, such as 8.025E1."""

    def __str__(self) -> str:
        mantissa, _, exponent = f"{Decimal(repr(self)).normalize():E}".partition("E")
        if not exponent:  # infinity or NaN
            return repr(self)
        if "." not in mantissa:
            mantissa += ".0"
        return f"{mantissa}E{int(exponent)}"


class SqlDatabase(list[Table], ABC):
    """The list of a database's tables, as a reader returns it, which can also run a query."""

    _CATALOG_QUERIES: ClassVar[_CatalogQueries]

    def __init__(self, label: str) -> None:
        self.label = label
        super().__init__(self._read_catalog())

    def create_query_table(self, sql: str) -> Table:
        """Return the result of a SELECT as a table. Raises ParseError if it fails or has duplicate column names."""
        sql = sql.strip().removesuffix(";")
        with self._open_cursor(sql) as cursor:
            column_names = [description[0] for description in cursor.description or ()]
        for name in column_names:
            if column_names.count(name) > 1:
                cause = f"the query returns two columns called {name}: {sql[:_MAX_QUOTED_SQL_LENGTH]}"
                raise ParseError(self.label, None, cause)
        return self._create_table("query", self.label, sql, column_names)

    @abstractmethod
    def _open_cursor(self, sql: str) -> AbstractContextManager[Any]:
        """Execute `sql` on a new connection, and provide its cursor. Driver errors become ParseError."""

    def _apply_declared_types(self, sql: str, batch: pl.DataFrame) -> pl.DataFrame:
        """Correct the values of a batch of `sql` whose types the driver does not report."""
        return batch

    def _fetch_rows(self, sql: str) -> list[Any]:
        with self._open_cursor(sql) as cursor:
            return list(cursor)

    def _read_catalog(self) -> list[Table]:
        tables: dict[str, Table] = {}
        for name, column_name in self._fetch_rows(self._CATALOG_QUERIES.columns):
            if name not in tables:
                sql = f"SELECT * FROM {_quote_identifier(name)}"
                tables[name] = self._create_table(name, f"{self.label}#{name}", sql, [])
            tables[name].columns.append(column_name)
        for name, column_name in self._fetch_rows(self._CATALOG_QUERIES.primary_keys):
            if name in tables:
                tables[name].primary_key.append(column_name)
        foreign_keys: dict[tuple[str, int], ForeignKey] = {}
        for name, key_id, parent, column, parent_column in self._fetch_rows(self._CATALOG_QUERIES.foreign_keys):
            foreign_key = foreign_keys.setdefault((name, key_id), ForeignKey([], parent, []))
            foreign_key.columns.append(column)
            if parent_column is not None:
                foreign_key.parent_columns.append(parent_column)
        for (name, _), foreign_key in foreign_keys.items():
            if name in tables:
                tables[name].foreign_keys.append(foreign_key)
        return list(tables.values())

    def _create_table(self, name: str, label: str, sql: str, column_names: list[str]) -> Table:
        def iter_batches() -> Iterator[pl.DataFrame]:
            with self._open_cursor(sql) as cursor:
                rows = ([_CanonicalDouble(cell) if type(cell) is float else cell for cell in row] for row in cursor)
                for chunk in iter_chunks(rows):
                    yield self._apply_declared_types(sql, encode_rows(table.columns, chunk))

        table = Table(name, label, column_names, iter_batches, is_part=True)
        return table


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class _TypeConversion(NamedTuple):
    """Values that match `pattern` get the `datatype`, and `replacements` turn them into its lexical form."""

    datatype: str
    pattern: str
    replacements: dict[str, str]


_TIMESTAMP_CONVERSION = _TypeConversion(
    XSD + "dateTime", r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$", {" ": "T"}
)
_CONVERSION_BY_DECLARED_TYPE = {
    "BOOLEAN": _TypeConversion(XSD + "boolean", "^[01]$", {"0": "false", "1": "true"}),
    "DATE": _TypeConversion(XSD + "date", r"^\d{4}-\d\d-\d\d$", {}),
    "DATETIME": _TIMESTAMP_CONVERSION,
    "TIMESTAMP": _TIMESTAMP_CONVERSION,
}
_FIXED_WIDTH_TYPE = re.compile(r"CHAR(?:ACTER)? ?\((\d{1,4})\)")


class SQLite(SqlDatabase):
    """The tables of a SQLite file."""

    _IS_USER_TABLE = "t.type = 'table' AND t.name NOT LIKE 'sqlite_%'"
    _CATALOG_QUERIES = _CatalogQueries(
        columns=f"""SELECT t.name, c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c
            WHERE {_IS_USER_TABLE} AND c.hidden != 1 ORDER BY t.name, c.cid""",
        primary_keys=f"""SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
            WHERE {_IS_USER_TABLE} AND c.pk ORDER BY c.pk""",
        foreign_keys=f"""SELECT t.name, k.id, k."table", k."from", k."to"
            FROM sqlite_master t, pragma_foreign_key_list(t.name) k
            WHERE {_IS_USER_TABLE} ORDER BY t.name, k.id, k.seq""",
    )

    def __init__(self, path: str) -> None:
        files.open_input(path).close()  # reports a missing file in the same way as the other readers
        self._uri = Path(path).absolute().as_uri() + "?mode=ro"
        super().__init__(path)

    @contextmanager
    def _open_cursor(self, sql: str, setup_sql: str = "") -> Iterator[Any]:
        try:
            with closing(sqlite3.connect(self._uri, uri=True, check_same_thread=False)) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO would reach other files
                connection.execute(setup_sql)
                yield connection.execute(sql)
        except sqlite3.Error as error:
            cause = str(error) if sql in self._CATALOG_QUERIES else f"{error}, in: {sql[:_MAX_QUOTED_SQL_LENGTH]}"
            raise ParseError(self.label, None, cause) from error

    def _apply_declared_types(self, sql: str, batch: pl.DataFrame) -> pl.DataFrame:
        """SQLite stores Booleans as integers, and dates and CHAR(n) as plain text, so use the declared column types."""
        type_query = "SELECT upper(type) FROM temp.pragma_table_info('query_result')"
        with self._open_cursor(type_query, f"CREATE TEMP VIEW query_result AS {sql}") as cursor:
            declared_types = [declared_type for (declared_type,) in cursor]
        value_columns = [column for column in batch if not column.name.startswith(DATATYPE_PREFIX)]
        for column, declared_type in zip(value_columns, declared_types, strict=True):
            if width_match := _FIXED_WIDTH_TYPE.fullmatch(declared_type):
                batch = batch.with_columns(column.str.pad_end(int(width_match[1])))
            elif conversion := _CONVERSION_BY_DECLARED_TYPE.get(declared_type):
                datatypes = batch[DATATYPE_PREFIX + column.name]
                valid_mask = column.str.contains(conversion.pattern)
                converted = column.str.replace_many(conversion.replacements) if conversion.replacements else column
                batch = batch.with_columns(
                    converted.zip_with(valid_mask, column),
                    pl.when(valid_mask).then(pl.lit(conversion.datatype)).otherwise(datatypes).alias(datatypes.name),
                )
        return batch


class PostgreSQL(SqlDatabase):
    """The tables in the current schema of a PostgreSQL database."""

    _CONSTRAINT_COLUMNS = """pg_constraint k JOIN pg_class t ON t.oid = k.conrelid AND pg_table_is_visible(t.oid)
        JOIN pg_attribute c ON c.attrelid = t.oid AND c.attnum = ANY (k.conkey)"""
    _CATALOG_QUERIES = _CatalogQueries(
        columns="""SELECT table_name, column_name FROM information_schema.columns NATURAL JOIN information_schema.tables
            WHERE table_schema = current_schema AND table_type = 'BASE TABLE' ORDER BY table_name, ordinal_position""",
        primary_keys=f"SELECT t.relname, c.attname FROM {_CONSTRAINT_COLUMNS} WHERE k.contype = 'p' ORDER BY c.attnum",
        foreign_keys=f"""SELECT t.relname, k.oid, parent.relname, c.attname, parent_column.attname
            FROM {_CONSTRAINT_COLUMNS}
            JOIN pg_class parent ON parent.oid = k.confrelid AND parent.relnamespace = t.relnamespace
            JOIN pg_attribute parent_column ON parent_column.attrelid = parent.oid
                AND parent_column.attnum = k.confkey[array_position(k.conkey, c.attnum)]
            ORDER BY k.conname, array_position(k.conkey, c.attnum)""",
    )

    def __init__(self, url: str) -> None:
        self._url = url
        super().__init__(strip_credentials(url))

    @contextmanager
    def _open_cursor(self, sql: str) -> Iterator[Any]:
        try:
            import psycopg
        except ImportError as error:
            raise InputError("Reading PostgreSQL needs its driver: pip install 'graphweld[postgres]'.") from error
        # The driver's exceptions are not chained, because they may contain the password.
        try:
            with psycopg.connect(self._url, connect_timeout=_CONNECT_TIMEOUT_SECONDS) as connection:
                connection.read_only = True
                # A named cursor is server-side: it streams its rows, and accepts nothing but a single SELECT.
                with connection.cursor("graphweld") as cursor:
                    cursor.itersize = BATCH_ROW_COUNT
                    yield cursor.execute(sql.encode())
        except psycopg.Error as error:
            # The message for a URL that cannot be parsed has no SQLSTATE, and may quote the password.
            is_invalid_url = isinstance(error, psycopg.ProgrammingError) and not error.sqlstate
            cause = "this is not a valid database URL" if is_invalid_url else str(error)
            raise ParseError(self.label, None, cause) from None
