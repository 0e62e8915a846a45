"""Applies the option `key` to a task's sources."""

from collections.abc import Sequence

from graphweld.errors import InputError
from graphweld.features.property_names import strip_source_prefix
from graphweld.runtime.suggestions import suggest_similar_names
from graphweld.store.provenance import Source


class KeySelector:
    """Matches `names`, each `[SOURCE:]COLUMN`, with the columns of each table, and records which of them matched."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._matched_names: set[str] = set()
        self._column_names: set[str] = set()

    def select_columns(self, source_index: int, source_names: Sequence[str], column_names: list[str]) -> list[str]:
        """Return the key columns among `column_names`. Those named for this source replace those named for all."""
        self._column_names.update(column_names)
        source_columns: set[str] = set()
        general_columns: set[str] = set()
        for name in self._names:
            stripped_names = (strip_source_prefix(name, source_index, source_name) for source_name in source_names)
            source_column = next((stripped for stripped in stripped_names if stripped is not None), None)
            requested = name if source_column is None else source_column
            matches = [column for column in column_names if column.casefold() == requested.casefold()]
            if matches:
                self._matched_names.add(name)
                selected_columns = general_columns if source_column is None else source_columns
                selected_columns.add(requested if requested in matches else matches[0])
        return [column for column in column_names if column in (source_columns or general_columns)]

    def check_stored_source(self, source_index: int, source: Source) -> None:
        """Raise InputError if `source` is a table with a key column, but was loaded with another key."""
        for table in source.tables:
            key_columns = self.select_columns(source_index, [source.name], list(table.columns))
            if key_columns and set(key_columns) != set(table.key_columns):
                stored_key = " and ".join(table.key_columns) or "their content"
                raise InputError(
                    f"`key`: the stored rows of {source.name} are named by {stored_key}. To name them by "
                    f"{' and '.join(key_columns)}, give the table's file in place of the source's name."
                )

    def check_all_matched(self) -> None:
        """Raise InputError if one of the names matched no column."""
        for name in self._names:
            if name not in self._matched_names:
                suggestions = suggest_similar_names(name.rpartition(":")[2], self._column_names)
                raise InputError(f"`key`: {name} is no column of a table among the sources. {suggestions}.")
