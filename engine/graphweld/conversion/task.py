"""The `convert` task: executes a mapping, and writes the triples to a file or loads them into the store."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyoxigraph as ox

from graphweld.conversion.options import ConvertOptions
from graphweld.conversion.rml.conversion import MappingExecutor, SourceResolver
from graphweld.conversion.rml.mapping import read_mapping
from graphweld.conversion.rml.terms import TermConstraint
from graphweld.errors import InputError
from graphweld.rdf.parsing import RdfDocument
from graphweld.rdf.terms import parse_iri
from graphweld.runtime import files
from graphweld.store import export
from graphweld.store.provenance import Source
from graphweld.tables import reading
from graphweld.tasks.summary import format_count


@dataclass
class ConversionResult:
    """The outcome of `convert`."""

    triples: int  # the number written, which includes duplicates
    notes: list[str]
    source: Source | None = None  # if the triples were loaded into a store


def convert_tables(
    table: Any,
    options: ConvertOptions,
    output: files.PathLike | IO[bytes] | None,
    format: str | None,
    load_document: Callable[[RdfDocument], Source],
) -> ConversionResult:
    """Execute `options.mapping`. The triples are written to `output`, or passed to `load_document` if that is None.

    `table` is the mapping's database or a replacement for one of its files, or None.
    """
    mapping = read_mapping(options.mapping)
    resolver = SourceResolver(mapping, table)
    base = parse_iri(options.base) if options.base else None
    executor = MappingExecutor(mapping, resolver.iter_batches, base, options.skip_invalid)
    for logical_source in mapping.logical_sources:
        resolver.get_table(logical_source)  # fails before any output is written

    generated_format = ox.RdfFormat.N_QUADS if mapping.has_named_graphs else ox.RdfFormat.N_TRIPLES
    output_format = export.get_rdf_format(format or (files.get_extension(output) if files.is_path(output) else "nq"))
    if mapping.has_named_graphs and output_format not in export.DATASET_FORMATS:
        raise InputError(f"{mapping.label} generates named graphs, which only .nq and .trig can hold.")
    if files.is_path(output):
        mapping_path = options.mapping if files.is_path(options.mapping) else None
        files.check_output_path(output, [*resolver.input_paths, mapping_path])

    chunks = executor.generate_nquads()
    source = None
    if output is None:
        named_input = table if files.is_path(table) else options.mapping
        source = load_document(_create_document(b"".join(chunks), generated_format, named_input))
    else:
        with files.open_output(output) as file:
            _write_chunks(chunks, generated_format, file, output_format, mapping.label)
    notes = resolver.collect_notes() + _describe_skipped_values(executor.skipped_counts)
    return ConversionResult(executor.triple_count, notes, source)


def _create_document(content: bytes, rdf_format: ox.RdfFormat, named_input: Any) -> RdfDocument:
    """Name the document after `named_input` if that is a path, so that converting it again replaces the source."""
    if not files.is_path(named_input):
        return RdfDocument("table", content, rdf_format, None)
    location_iri = reading.get_location_iri(named_input)
    return RdfDocument(Path(location_iri).name, content, rdf_format, location_iri + "#converted")


def _write_chunks(
    chunks: Iterator[bytes], chunk_format: ox.RdfFormat, file: IO[bytes], output_format: ox.RdfFormat, label: str
) -> None:
    if output_format in (ox.RdfFormat.N_QUADS, ox.RdfFormat.N_TRIPLES):
        file.writelines(chunks)
    else:
        quads = (quad for chunk in chunks for quad in RdfDocument(label, chunk, chunk_format).parse_quads())
        export.write_rdf(quads, file, output_format)


def _describe_skipped_values(skipped_counts: Counter[TermConstraint]) -> list[str]:
    notes = []
    for constraint, value_count in skipped_counts.items():
        hint = ", and no --base is given" if constraint == TermConstraint.ABSOLUTE_IRI else ""
        notes.append(f"Left out {format_count(value_count, 'value')} as no {constraint}{hint}.")
    return notes
