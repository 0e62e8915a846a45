"""The built-in exporters, and format selection: by file name when writing, and by content when reading."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Protocol

import pyoxigraph as ox

from graphweld import plugins
from graphweld.errors import InputError, ParseError
from graphweld.rdf import parsing
from graphweld.rdf.vocabulary import PROVENANCE_GRAPH, RESERVED_NAMESPACE, SAME_AS
from graphweld.results import delimited, oaei_format, sssom, workbooks
from graphweld.results.mapping_context import MappingContext, StatementFile
from graphweld.results.relations import RELATION_BY_PREDICATE, MappingRelation
from graphweld.runtime import files
from graphweld.statements import Statement, Status
from graphweld.store import export, provenance
from graphweld.store.provenance import Run

if TYPE_CHECKING:
    from graphweld.results.result import Result

MAPPING_FORMATS = ("sssom", "alignment")  # they have no status, and so hold only asserted statements

_COMPOUND_EXTENSIONS = {"sssom": "sssom.tsv", "alignment": "alignment.rdf"}
_SSSOM_FILE_NAME = re.compile(r"(^|\.)sssom(\.tsv)?$")
_ALIGNMENT_FILE_NAME = re.compile(r"\.align(ment)?(\.(rdf|xml))?$")
_SNIFFED_BYTE_COUNT = 65_536


class Exporter(Protocol):
    """An entry point of `graphweld.exporters`, named after a file extension. It writes `result` to a binary file."""

    def __call__(self, result: "Result", file: IO[bytes], /) -> None: ...


def choose_format(path: files.PathLike | None, format: str | None = None) -> str:
    """Return the name of the exporter for `format`, or else for the extension of `path`, or else for TSV.

    Raises InputError if there is no such exporter.
    """
    format_name = format.lower() if format else _infer_format_name(path)
    exporter_names = plugins.list_plugin_names("exporters")
    if format_name in parsing.RDF_FORMATS:  # an RDF syntax may have several extensions, but has one exporter
        for name in exporter_names:
            if parsing.RDF_FORMATS.get(name) == parsing.RDF_FORMATS[format_name]:
                return name
    if format_name not in exporter_names:
        extensions = ", ".join(f".{_COMPOUND_EXTENSIONS.get(name, name)}" for name in exporter_names)
        raise InputError(
            f"Cannot determine a result's format from {format or path}. End the name with one of {extensions}."
        )
    return format_name


def check_status_support(path: files.PathLike | None, format: str | None) -> None:
    """Raise InputError if the format that `choose_format` selects cannot hold review candidates."""
    if (format_name := choose_format(path, format)) in MAPPING_FORMATS:
        raise InputError(f"The format {format_name} holds only asserted statements. For `review`, use tsv or RDF.")


def _infer_format_name(path: files.PathLike | None) -> str:
    if not path:
        return "tsv"
    file_name = files.get_uncompressed_name(path).name.lower()
    if _SSSOM_FILE_NAME.search(file_name):
        return "sssom"
    if _ALIGNMENT_FILE_NAME.search(file_name):
        return "alignment"
    return file_name.rpartition(".")[2]


def serialize_to_nquads(
    statements: Sequence[Statement], run: Run | None, *, use_named_graphs: bool, include_provenance: bool = True
) -> bytes:
    """Serialize the asserted triples and, with `include_provenance`, the reified statements and the run.

    With `use_named_graphs`, they are in the same graphs as in a store. Otherwise the output is also valid N-Triples.
    """
    result_graph = None
    provenance_graph = None
    if use_named_graphs:
        result_graph = run.graph if run else RESERVED_NAMESPACE + "run:result"
        provenance_graph = PROVENANCE_GRAPH
    text = "".join(provenance.serialize_asserted_triples(statements, result_graph))
    if include_provenance:
        text += "".join(provenance.serialize_statements(statements, run, provenance_graph))
        if run:
            text += provenance.serialize_run(run, provenance_graph)
    return text.encode()


def _write_delimited(separator: str, result: "Result", file: IO[bytes]) -> None:
    rows = delimited.iter_statement_rows(result, result.queries, workbooks.escape_formula)
    delimited.write_rows(file, rows, separator)


def _write_rdf_syntax(extension: str, result: "Result", file: IO[bytes]) -> None:
    rdf_format = export.get_rdf_format(extension)
    nquads = serialize_to_nquads(result, result.run, use_named_graphs=rdf_format in export.DATASET_FORMATS)
    export.write_rdf(ox.parse(nquads, ox.RdfFormat.N_QUADS), file, rdf_format)


write_tsv: Exporter = partial(_write_delimited, "\t")
write_csv: Exporter = partial(_write_delimited, ",")
write_ttl: Exporter = partial(_write_rdf_syntax, "ttl")
write_nt: Exporter = partial(_write_rdf_syntax, "nt")
write_nq: Exporter = partial(_write_rdf_syntax, "nq")
write_trig: Exporter = partial(_write_rdf_syntax, "trig")
write_rdf: Exporter = partial(_write_rdf_syntax, "rdf")
write_jsonld: Exporter = partial(_write_rdf_syntax, "jsonld")


def write_xlsx(result: "Result", file: IO[bytes]) -> None:
    workbooks.write_workbook(file, delimited.iter_statement_rows(result, result.queries))


def write_sssom(result: "Result", file: IO[bytes]) -> None:
    mapping_set = sssom.create_mapping_set(result.asserted, result.context, result.run)
    file.write(mapping_set.metadata_block.encode())
    delimited.write_rows(file, mapping_set.rows, "\t")


def write_alignment(result: "Result", file: IO[bytes]) -> None:
    file.write(oaei_format.serialize_alignment(result.asserted, result.context, result.run).encode())


def read_statements(source: Any) -> StatementFile:
    """Read a file in any format that a built-in exporter writes, or an object that `parsing.read_rdf` takes."""
    if not files.is_path(source):
        return _read_rdf_statements(parsing.read_rdf(source))
    extension = files.get_extension(source)
    if extension == "xlsx":
        return delimited.parse_statement_table(_convert_workbook_to_csv(source), source, path=source)
    content = files.read_bytes(source)
    if _is_alignment_format(content):
        from graphweld.rdf.xml import parse_xml

        return oaei_format.read_alignment(parse_xml(content, source), source)
    if extension in parsing.RDF_FORMATS:
        return _read_rdf_statements(parsing.read_rdf(source))
    return delimited.parse_statement_table(files.decode_text(content, source), source, path=source)


def _convert_workbook_to_csv(path: files.PathLike) -> str:
    from graphweld.tables import reading

    table = reading.get_single_table(reading.read_tables(path), path)
    batches = table.iter_batches() if table.iter_batches else ()
    return "".join(batch.write_csv(include_header=batch_index == 0) for batch_index, batch in enumerate(batches))


def _is_alignment_format(content: bytes) -> bool:
    head = content[:_SNIFFED_BYTE_COUNT].decode(json.detect_encoding(content), errors="ignore")
    return bool(re.match(r"\s*<", head) and re.search(r"<(\w+:)?Alignment[\s>]", head))


def _read_rdf_statements(document: parsing.RdfDocument) -> StatementFile:
    """Return the reified statements, and then the remaining mappings with the confidence 1.

    A remaining triple such as owl:differentFrom is a negated equivalence.
    """
    store = ox.Store()
    store.bulk_extend(ox.Quad(*quad.triple) for quad in document.iter_quads())
    try:
        reified_statements = provenance.read_statements(store, None)
    except ValueError as error:
        raise ParseError(document.label, None, f"a statement's confidence or status is invalid: {error}") from error
    # An asserted statement whose triple is absent was deleted deliberately, although its reification remains.
    statements = [
        statement
        for statement in reified_statements
        if statement.status != Status.ASSERTED or ox.Quad(*map(ox.NamedNode, statement.triple)) in store
    ]
    pattern = f"VALUES ?p {{ <{'> <'.join(RELATION_BY_PREDICATE)}> }} ?s ?p ?o FILTER (isIRI(?s) && isIRI(?o))"
    rows = provenance.select_rows(store, "?s ?p ?o", pattern, None)
    mapping_triples = {(subject, predicate, object_) for subject, predicate, object_ in rows}
    negations = []
    for subject, predicate, object_ in sorted(mapping_triples - {item.triple for item in reified_statements}):
        if RELATION_BY_PREDICATE[predicate] is MappingRelation.INCOMPATIBLE:
            negations.append(Statement(subject, SAME_AS, object_, 1.0))
        else:
            statements.append(Statement(subject, predicate, object_, 1.0))
    return StatementFile(statements, MappingContext(list(document.prefixes.items()), negations))
