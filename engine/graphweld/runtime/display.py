"""Renders tables for a terminal or a notebook. Cell values are escaped, so they never act as markup."""

import html
from collections.abc import Iterable, Sequence
from typing import IO

from graphweld.evidence import replace_control_characters

REPR_ROW_COUNT = 10  # the rows that the repr of a result shows


def format_text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format the rows as left-aligned columns of plain text.

    >>> print(format_text_table(["name", "year"], [("Emma", 1815), ("Frankenstein", 1818)]))
    name          year
    Emma          1815
    Frankenstein  1818
    """
    text_rows = [[replace_control_characters(str(cell)) for cell in row] for row in (header, *rows)]
    column_widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, column_widths)).rstrip() for row in text_rows)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], file: IO[str]) -> None:
    """Write the rows to `file`, with cells wrapped to fit the terminal's width."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(name), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(Text(replace_control_characters(str(cell))) for cell in row))
    Console(file=file).print(table)


def format_html_table(header: Sequence[str], rows: Iterable[Sequence[object]], caption: Iterable[str] = ()) -> str:
    """Format the rows as an HTML table, preceded by one paragraph for each item of `caption`."""
    paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in caption)
    body = "".join(_format_html_row("td", row) for row in rows)
    return f"{paragraphs}<table>{_format_html_row('th', header)}{body}</table>"


def _format_html_row(cell_tag: str, cells: Sequence[object]) -> str:
    elements = (f'<{cell_tag} style="text-align:left">{html.escape(str(cell))}</{cell_tag}>' for cell in cells)
    return f"<tr>{''.join(elements)}</tr>"
