"""The results of SPARQL queries: as Python objects, as files and as displayed tables."""

from itertools import chain
from typing import IO, TYPE_CHECKING, Any

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.rdf.parsing import RDF_FORMATS
from graphweld.rdf.vocabulary import XSD, abbreviate_iri
from graphweld.results import delimited, workbooks
from graphweld.runtime import display
from graphweld.store import export

if TYPE_CHECKING:
    import pandas

_RESULTS_FORMATS = {
    "tsv": ox.QueryResultsFormat.TSV,
    "csv": ox.QueryResultsFormat.CSV,
    "json": ox.QueryResultsFormat.JSON,
    "srj": ox.QueryResultsFormat.JSON,
    "xml": ox.QueryResultsFormat.XML,
    "srx": ox.QueryResultsFormat.XML,
}
_NUMBER_TYPE_BY_DATATYPE = {XSD + "integer": int, XSD + "decimal": float, XSD + "double": float, XSD + "float": float}
_MAX_SPREADSHEET_NUMBER = 1e15  # a spreadsheet keeps 15 significant digits


class SolutionRows(list[ox.QuerySolution]):
    """The rows of a SELECT. `row["name"]` and `row[0]` give a pyoxigraph term, or None for an unbound variable."""

    def __init__(self, solutions: ox.QuerySolutions) -> None:
        self.variables = [variable.value for variable in solutions.variables]
        super().__init__(solutions)

    def to_dataframe(self) -> "pandas.DataFrame":
        """Convert numbers and Booleans to their Python types, and all other terms to strings."""
        import pandas

        return pandas.DataFrame([list(map(_convert_to_python, row)) for row in self], columns=self.variables)

    def format_rows(self, limit: int | None = None) -> list[list[str]]:
        """Format the first `limit` rows for display, with abbreviated IRIs."""
        return [list(map(_abbreviate_term, row)) for row in self[:limit]]

    def __repr__(self) -> str:
        table = display.format_text_table(self.variables, self.format_rows(display.REPR_ROW_COUNT))
        return f"Rows: {len(self):,}.\n{table}"

    def _repr_html_(self) -> str:
        preview_rows = self.format_rows(display.REPR_ROW_COUNT)
        return display.format_html_table(self.variables, preview_rows, [f"Rows: {len(self):,}."])


def materialize_result(query_result: Any) -> SolutionRows | bool | list[ox.Triple]:
    """Consume a lazy Oxigraph result, which keeps the store locked and must not be passed to another thread."""
    if isinstance(query_result, ox.QuerySolutions):
        return SolutionRows(query_result)
    if isinstance(query_result, ox.QueryTriples):
        return list(query_result)
    return bool(query_result)


def write_query_result(query_result: Any, file: IO[bytes], format: str | None) -> None:
    """Write an Oxigraph result. The default `format` is Turtle for triples, and TSV otherwise."""
    if isinstance(query_result, ox.QueryTriples):
        if format and format not in RDF_FORMATS:
            raise InputError(f"CONSTRUCT and DESCRIBE give RDF, not {format}. Use ttl, nt, rdf or jsonld.")
        export.write_rdf(query_result, file, RDF_FORMATS[format or "ttl"])
    elif format in ("csv", "xlsx") and isinstance(query_result, ox.QuerySolutions):
        _write_spreadsheet(query_result, file, format)
    elif format and format not in _RESULTS_FORMATS:
        raise InputError(f"SELECT and ASK give a table, not {format}. Use tsv, csv, xlsx, json or xml.")
    else:
        query_result.serialize(file, _RESULTS_FORMATS[format or "tsv"])


def _write_spreadsheet(solutions: ox.QuerySolutions, file: IO[bytes], format: str) -> None:
    """Write CSV or a workbook in which no value is interpreted as a formula."""
    header = [variable.value for variable in solutions.variables]
    if format == "xlsx":
        cell_rows = (list(map(_convert_to_cell, solution)) for solution in solutions)
        workbooks.write_workbook(file, chain([header], cell_rows))
    else:
        text_rows = ([workbooks.escape_formula(_format_term(term)) for term in solution] for solution in solutions)
        delimited.write_rows(file, chain([header], text_rows), ",", "\r\n")


def _format_term(term: Any) -> str:
    """Return an IRI without brackets, a literal's lexical form, or the empty string for an unbound variable."""
    return term.value if isinstance(term, ox.Literal | ox.NamedNode) else str(term or "")


def _abbreviate_term(term: Any) -> str:
    return abbreviate_iri(term.value) if isinstance(term, ox.NamedNode) else _format_term(term)


def _convert_to_python(term: Any) -> Any:
    if term is None:
        return None
    if not isinstance(term, ox.Literal):
        return _format_term(term)
    if term.datatype.value == XSD + "boolean":
        return term.value == "true"
    try:
        return _NUMBER_TYPE_BY_DATATYPE.get(term.datatype.value, str)(term.value)
    except ValueError:  # an ill-typed literal
        return term.value


def _convert_to_cell(term: Any) -> Any:
    value = _convert_to_python(term)
    if isinstance(value, int | float) and abs(value) < _MAX_SPREADSHEET_NUMBER:
        return value
    return _format_term(term) or None
