"""Replays the worksheet history of a Karma model, which derives the columns that its mapping refers to."""

import ast
import json
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from itertools import count, zip_longest
from typing import Any

from graphweld import plugins
from graphweld.conversion.karma import evaluator
from graphweld.conversion.karma.evaluator import KarmaLimitError, KarmaRejectionError
from graphweld.conversion.rml.definitions import RmlMapping
from graphweld.conversion.transforms import apply_transform
from graphweld.errors import ParseError, ResourceLimitError
from graphweld.tables import nested
from graphweld.tables.nested import ColumnPath, NestedRow, NestedTable
from graphweld.tables.table import Table, format_value

CommandParameters = dict[str, Any]  # by Karma's parameter names

# A transform's total output may be this multiple of the text that it has read, plus an allowance for each row.
_MAX_OUTPUT_GROWTH = 100
_OUTPUT_ALLOWANCE_PER_ROW = 1000  # characters
_MAX_FAILURE_LENGTH = 100  # characters of an exception in a note
_SELECTED_COLUMN = "\x1fselected"
_NAMED_DELIMITERS = {"space": " ", "tab": "\t"}
_SELECTION_OPERATIONS: dict[str, Callable[[bool, bool], bool]] = {
    "Union": lambda was_selected, matches: was_selected or matches,
    "Intersect": lambda was_selected, matches: was_selected and matches,
    "Subtract": lambda was_selected, matches: was_selected and not matches,
    "Invert": lambda was_selected, _: not was_selected,
}


class Worksheet:
    """Nested rows, which each command modifies in place. Failures of transforms are appended to `notes`."""

    def __init__(self, rows: list[NestedRow], notes: list[str]) -> None:
        self.rows = rows
        self._notes = notes

    def transform_column(self, parameters: CommandParameters) -> None:
        """Compute a new column, or overwrite an existing one, with a Python transform."""
        if parameters.get("targetHNodeId"):
            table_path, column_name = _parse_column(parameters["targetHNodeId"])
        else:
            table_path = _parse_column_path(parameters["hNodeId"])[:-1]
            column_name = parameters["newColumnName"]
        code = parameters["transformationCode"]
        results = self._run_transform(table_path, code, column_name, parameters.get("errorDefaultValue"))
        returns_json = _is_true(parameters.get("isJSONOutput"))
        for row, value in results:
            text = None if value is None else str(value)
            row[column_name] = nested.convert_to_rows(json.loads(text)) if text and returns_json else text

    def add_column(self, parameters: CommandParameters) -> None:
        for row in self._list_rows(_parse_column_path(parameters["hNodeId"])[:-1]):
            row[parameters["newColumnName"]] = parameters.get("defaultValue")

    def rename_column(self, parameters: CommandParameters) -> None:
        table_path, column_name = _parse_column(parameters["hNodeId"])
        for row in self._list_rows(table_path):
            row[parameters["newColumnName"]] = row.pop(column_name, None)

    def split_column(self, parameters: CommandParameters) -> None:
        """Split each cell at a delimiter, into a nested table with the column `Values`."""
        table_path, column_name = _parse_column(parameters["hNodeId"])
        delimiter = _NAMED_DELIMITERS.get(parameters["delimiter"], parameters["delimiter"])
        new_column_name = parameters.get("newColName") or column_name
        for row in self._list_rows(table_path):
            text = _format_cell(row.get(column_name))
            parts = list(text) if delimiter == "character" else text.split(delimiter)
            row[new_column_name] = [{"Values": part.strip()} for part in parts if part.strip()]

    def fold_columns(self, parameters: CommandParameters) -> None:
        """Unpivot columns into a nested table with the columns `names` and `values`."""
        table_path, column_names = _parse_selected_columns(parameters)
        new_column_name = self._generate_column_name(table_path, "fold")
        for row in self._list_rows(table_path):
            folded_rows = []
            for column_name in column_names:
                cell = row.get(column_name)
                folded_cell = [{"nested_1": cell}] if isinstance(cell, list) else cell
                folded_rows.append({"names": column_name, "values": folded_cell})
            row[new_column_name] = folded_rows

    def unfold_column(self, parameters: CommandParameters) -> None:
        """Pivot a nested table: each value of the key column becomes a column with the cells of the value column."""
        table_path, key_column = _parse_column(parameters["keyhNodeId"])
        _, value_column = _parse_column(parameters["valuehNodeId"])

        def get_group_key(row: NestedRow) -> NestedRow:
            return {name: cell for name, cell in row.items() if name not in (key_column, value_column)}

        def merge_group(group_key: NestedRow, rows: list[NestedRow]) -> NestedRow:
            pivoted_cells: NestedRow = {}
            for row in rows:
                column_name = _format_cell(row.get(key_column)).lower().replace("/", "_")
                pivoted_cells.setdefault(column_name, []).append({"Values": row.get(value_column)})
            return group_key | pivoted_cells

        if table_path:
            self._add_grouped_table(table_path, f"Unfold: {table_path[-1]}", get_group_key, merge_group)

    def glue_columns(self, parameters: CommandParameters) -> None:
        """Zip nested tables row by row into one table, whose columns are named after their paths."""
        table_path, column_names = _parse_selected_columns(parameters)
        new_column_name = self._generate_column_name(table_path, "Glue")
        method = parameters.get("ImplMethod")
        if method not in (None, "Longest", "Shortest"):
            raise KarmaRejectionError(f"gluing by {method} is not supported")
        for row in self._list_rows(table_path):
            tables = [_qualify_column_names((*table_path, name), row.get(name)) for name in column_names]
            zipped_rows = zip_longest(*tables, fillvalue={}) if method == "Longest" else zip(*tables, strict=False)
            row[new_column_name] = [
                {name: cell for part in parts for name, cell in part.items()} for parts in zipped_rows
            ]

    def group_rows(self, parameters: CommandParameters) -> None:
        """Group a nested table by some of its columns, into rows with the nested tables `Keys` and `Values`."""
        table_path, key_columns = _parse_selected_columns(parameters)

        def get_group_key(row: NestedRow) -> NestedRow:
            return {name: row.get(name) for name in key_columns}

        def merge_group(group_key: NestedRow, rows: list[NestedRow]) -> NestedRow:
            value_rows = [{name: cell for name, cell in row.items() if name not in group_key} for row in rows]
            return {"Keys": [group_key], "Values": value_rows}

        if table_path:
            new_column_name = self._generate_column_name(table_path[:-1], "GroupBy")
            self._add_grouped_table(table_path, new_column_name, get_group_key, merge_group)

    def select_rows(self, parameters: CommandParameters) -> None:
        """Update the selection with a Python predicate. Selected rows are excluded from the RDF."""
        table_path = _parse_column_path(parameters["hNodeId"])[:-1]
        update_selection = _SELECTION_OPERATIONS[parameters["operation"]]
        is_selected_initially = parameters["operation"] == "Intersect"
        code = parameters.get("pythonCode") or "pass"
        for row, value in self._run_transform(table_path, code, "a selection", _is_true(parameters.get("onError"))):
            row[_SELECTED_COLUMN] = update_selection(row.get(_SELECTED_COLUMN, is_selected_initially), _is_true(value))

    def _list_scopes(self, table_path: ColumnPath) -> list[ChainMap[str, Any]]:
        """Return each row of a table, chained with its ancestor rows."""
        scopes = [ChainMap(row) for row in self.rows]
        for name in table_path:
            scopes = [
                scope.new_child(row)
                for scope in scopes
                if isinstance(scope.maps[0].get(name), list)
                for row in scope[name]
            ]
        return scopes

    def _list_rows(self, table_path: ColumnPath) -> list[Any]:
        return [scope.maps[0] for scope in self._list_scopes(table_path)]

    def _generate_column_name(self, table_path: ColumnPath, stem: str) -> str:
        """Return the first of stem_1, stem_2, ... that the table does not have."""
        rows = self._list_rows(table_path)
        existing_names = rows[0] if rows else ()
        candidates = (f"{stem}_{number}" for number in count(1))
        return next(name for name in candidates if name not in existing_names)

    def _add_grouped_table(
        self,
        table_path: ColumnPath,
        new_column_name: str,
        get_group_key: Callable[[NestedRow], NestedRow],
        merge_group: Callable[[NestedRow, list[NestedRow]], NestedRow],
    ) -> None:
        """Add a sibling of a nested table, with one row for each group of its rows.

        This does not apply to the root table: there, Karma creates another worksheet and leaves this one unchanged.
        """
        for parent_row in self._list_rows(table_path[:-1]):
            groups: dict[str, list[NestedRow]] = {}
            for row in parent_row.get(table_path[-1]) or ():
                groups.setdefault(repr(get_group_key(row)), []).append(row)
            parent_row[new_column_name] = [merge_group(get_group_key(rows[0]), rows) for rows in groups.values()]

    def _run_transform(
        self, table_path: ColumnPath, code: str, target_name: str, default: Any
    ) -> list[tuple[Any, Any]]:
        """Return each row of a table with the value of `code`. As in Karma, a row on which it fails gets `default`."""
        runner = _TransformRunner()
        scopes = self._list_scopes(table_path)
        description = f"the transform of {target_name}"
        try:
            body = evaluator.parse_transform(code, runner.functions)
        except SyntaxError as error:
            self._notes.append(f"{description} is not valid Python ({error.msg}), so it gave its default value")
            body = None
        except KarmaRejectionError as error:
            raise type(error)(f"{description} cannot be run: {error}") from error
        try:
            results = [(scope.maps[0], runner.compute_value(body, scope, default)) for scope in scopes]
        except KarmaLimitError as error:
            raise KarmaLimitError(f"{description} was stopped: {error}") from error
        if runner.failure_count:
            self._notes.append(
                f"{description} gave its default value in {runner.failure_count:,} rows, "
                f"first after {runner.first_failure}"
            )
        return results


class _TransformRunner:
    """Runs one transform on successive rows. It provides Karma's functions, and limits the size of the whole output."""

    def __init__(self) -> None:
        self.functions: dict[str, Callable[..., Any]] = {
            **{name: partial(apply_transform, name) for name in plugins.list_plugin_names("transforms")},
            "getValue": self._get_cell_text,
            "isEmpty": lambda column_name: not self._get_cell_text(column_name),
        }
        self.failure_count = 0
        self.first_failure = ""
        self._scope = ChainMap[str, Any]()
        self._output_budget = evaluator.MAX_VALUE_SIZE  # characters

    def compute_value(self, body: list[ast.stmt] | None, scope: ChainMap[str, Any], default: Any) -> Any:
        """Run `body` on the row `scope`. Returns `default` if it fails, or is None because of a syntax error."""
        self._scope = scope
        try:
            value = default if body is None else evaluator.run_transform(body, self.functions)
            self._output_budget += _OUTPUT_ALLOWANCE_PER_ROW - len(str(value))
        except (*evaluator.CELL_ERRORS, AttributeError) as error:
            self.failure_count += 1
            self.first_failure = self.first_failure or f"{type(error).__name__}: {error}"[:_MAX_FAILURE_LENGTH]
            return default
        if self._output_budget < 0:
            raise KarmaLimitError(f"it generates too much text, over {_MAX_OUTPUT_GROWTH} times what it reads")
        return value

    def _get_cell_text(self, column_name: str) -> str:
        text = _format_cell(self._scope.get(column_name.strip(), self._scope.get(column_name)))
        self._output_budget += _MAX_OUTPUT_GROWTH * len(text)
        return text


_HANDLER_BY_COMMAND = {
    "SubmitPythonTransformation": Worksheet.transform_column,
    "SubmitEditPythonTransformation": Worksheet.transform_column,
    "AddColumn": Worksheet.add_column,
    "RenameColumn": Worksheet.rename_column,
    "SplitByComma": Worksheet.split_column,
    "SplitValues": Worksheet.split_column,
    "Fold": Worksheet.fold_columns,
    "Unfold": Worksheet.unfold_column,
    "Glue": Worksheet.glue_columns,
    "GroupBy": Worksheet.group_rows,
    "OperateSelection": Worksheet.select_rows,
}
_DISPLAY_COMMANDS = ("OrganizeColumns", "RefreshSelection", "SetWorksheetProperties")  # these change no data


def replay_history(table: Table, model: RmlMapping) -> NestedTable:
    """Apply the model's commands to `table`.

    Raises ParseError for an unsupported or malformed command, and ResourceLimitError if a transform exceeds a limit.
    """
    worksheet = Worksheet(nested.read_nested_rows(table), table.notes)
    command_name = "its history"  # the subject of an error that precedes the first command
    try:
        for command in json.loads(model.worksheet_history or "[]", strict=False):
            command_name = command["commandName"].removesuffix("Command")
            _apply_command(worksheet, command_name, command)
    except KarmaLimitError as error:
        raise ResourceLimitError(f"{model.label}: {error}.") from error
    except KarmaRejectionError as error:
        raise ParseError(model.label, None, str(error)) from error
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f"{command_name} is not as Karma writes it ({type(error).__name__}: {error})"
        raise ParseError(model.label, None, cause) from error
    return NestedTable(nested.normalize_rows(_drop_selected_rows(worksheet.rows)))


def _apply_command(worksheet: Worksheet, command_name: str, command: dict[str, Any]) -> None:
    handler = _HANDLER_BY_COMMAND.get(command_name)
    if handler is None:
        if command_name not in _DISPLAY_COMMANDS and "Modeling" not in command.get("tags", ()):
            raise KarmaRejectionError(f"Karma's command {command_name} is not supported")
        return
    handler(worksheet, {parameter["name"]: parameter["value"] for parameter in command["inputParameters"]})
    # A transform without JSON output sets a scalar in every row, which leaves the rows normalized.
    if handler is not Worksheet.transform_column or "JSON" in str(command):
        nested.normalize_rows(worksheet.rows)


def _parse_embedded_json(parameter: Any) -> Any:
    """Karma writes a structured parameter either as JSON or as a string that contains JSON."""
    return json.loads(parameter) if isinstance(parameter, str) else parameter


def _parse_column_path(parameter: Any) -> ColumnPath:
    return tuple(step["columnName"] for step in _parse_embedded_json(parameter))


def _parse_column(parameter: Any) -> tuple[ColumnPath, str]:
    """Return the path of a column's table, and the column's name."""
    path = _parse_column_path(parameter)
    return path[:-1], path[-1]


def _parse_selected_columns(parameters: CommandParameters) -> tuple[ColumnPath, list[str]]:
    """Return the path of a table, and the names of the columns that the user has selected in it."""
    paths = [_parse_column_path(item["value"]) for item in _parse_embedded_json(parameters["values"])]
    return paths[0][:-1], [path[-1] for path in paths]


def _is_true(value: Any) -> bool:
    return str(value).lower() == "true"


def _format_cell(cell: Any) -> str:
    """A nested table has no text."""
    return "" if isinstance(cell, list) else format_value(cell)


def _qualify_column_names(column_path: ColumnPath, cell: Any) -> list[NestedRow]:
    """Return a cell as a table whose column names are paths, joined by underscores. A scalar gives one row."""
    if not isinstance(cell, list):
        return [{"_".join(column_path): cell}]
    return [{"_".join((*column_path, name)): value for name, value in row.items()} for row in cell]


def _drop_selected_rows(rows: list[NestedRow]) -> list[NestedRow]:
    return [
        {
            name: _drop_selected_rows(cell) if isinstance(cell, list) else cell
            for name, cell in row.items()
            if name != _SELECTED_COLUMN
        }
        for row in rows
        if not row.get(_SELECTED_COLUMN)
    ]
