"""The specifics of SSSOM, the Simple Standard for Sharing Ontological Mappings: its columns, CURIEs and metadata.

`results.delimited` reads and writes the rows.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from graphweld.errors import InputError, ParseError
from graphweld.evidence import Origin
from graphweld.rdf.vocabulary import OWL, RDF, RDFS, RESERVED_NAMESPACE, SKOS, XSD
from graphweld.results.curies import CurieCompressor
from graphweld.results.mapping_context import MappingContext
from graphweld.results.relations import NO_TERM_FOUND, SSSOM
from graphweld.results.workbooks import escape_formula
from graphweld.runtime import files
from graphweld.statements import Statement
from graphweld.store.provenance import Run, compute_fingerprint

COLUMN_ALIASES = {"subject_id": "subject", "predicate_id": "predicate", "object_id": "object", "comment": "evidence"}
BUILT_IN_PREFIXES = {
    "linkml": "https://w3id.org/linkml/",
    "owl": OWL,
    "rdf": RDF,
    "rdfs": RDFS,
    "semapv": "https://w3id.org/semapv/vocab/",
    "skos": SKOS,
    "sssom": SSSOM,
    "xsd": XSD,
}
_METADATA_EXTENSIONS = (".yml", ".yaml", ".sssom.yml", ".sssom.yaml")
_STATUS_ENTRY = re.compile(r"\bstatus=(\w+)")


class SssomMappingSet(NamedTuple):
    """The content of an SSSOM file."""

    metadata_block: str  # YAML, with a # before each line
    rows: list[Sequence[object]]  # starting with the header


class _MappingRow(NamedTuple):
    """The field names are the columns, in the order of the specification."""

    subject_id: str
    subject_label: str
    predicate_id: str
    predicate_modifier: str
    object_id: str
    object_label: str
    mapping_justification: str
    confidence: float | str
    comment: str


def create_mapping_set(mappings: Sequence[Statement], context: MappingContext, run: Run | None) -> SssomMappingSet:
    """Convert asserted statements and the negations of `context` to SSSOM. The evidence is the `comment`."""
    import yaml

    compressor = CurieCompressor(BUILT_IN_PREFIXES, context.prefixes)
    statements = [*mappings, *context.negations]
    labels = context.find_labels({iri for statement in statements for iri in (statement.subject, statement.object)})

    def create_row(statement: Statement, is_negation: bool) -> _MappingRow:
        is_curated = is_negation or statement.origin is Origin.ACCEPTED
        justification = "ManualMappingCuration" if is_curated else "CompositeMatching"
        return _MappingRow(
            subject_id=compressor.compress_iri(statement.subject),
            subject_label=_format_label(labels.get(statement.subject, "")),
            predicate_id=compressor.compress_iri(statement.predicate),
            predicate_modifier="Not" if is_negation and NO_TERM_FOUND not in statement.triple else "",
            object_id=compressor.compress_iri(statement.object),
            object_label=_format_label(labels.get(statement.object, "")),
            mapping_justification=compressor.compress_iri(BUILT_IN_PREFIXES["semapv"] + justification),
            confidence="" if is_negation else statement.confidence,
            comment=escape_formula(statement.evidence),
        )

    rows = [create_row(statement, index >= len(mappings)) for index, statement in enumerate(statements)]
    metadata = {
        "curie_map": dict(sorted(compressor.used_prefixes.items())),
        "mapping_set_id": run.graph if run else f"{RESERVED_NAMESPACE}mappings:{compute_fingerprint(rows)}",
        "license": SSSOM + "license/unspecified",
        "mapping_tool": "Graphweld",
    }
    metadata_lines = yaml.safe_dump(metadata, sort_keys=False, width=2**20).splitlines()
    table: list[Sequence[object]] = [_MappingRow._fields, *rows]
    if not any(row.predicate_modifier for row in rows):
        index = _MappingRow._fields.index("predicate_modifier")
        table = [(*row[:index], *row[index + 1 :]) for row in table]
    return SssomMappingSet("".join(f"#{line}\n" for line in metadata_lines), table)


def _format_label(label: str) -> str:
    return escape_formula(" ".join(label.split()))


def is_sssom_header(header_line: str) -> bool:
    return "subject_id" in header_line.lower()


def read_curie_map(preamble_lines: Sequence[str], source_label: object, path: files.PathLike | None) -> dict[str, str]:
    """Return the namespaces by prefix from the `preamble_lines` that start with #, or from the YAML file beside `path`.

    Raises ParseError if that is not YAML.
    """
    # A spreadsheet pads the lines with separators, and quotes some.
    unpadded_lines = (re.sub(r"[\t,;]*[\r\n]*$", "", line) for line in preamble_lines)
    unquoted_lines = (line[1:-1].replace('""', '"') if line.startswith('"#') else line for line in unpadded_lines)
    metadata_block = "".join(line[1:] + "\n" for line in unquoted_lines if line.startswith("#"))
    if "curie_map" in metadata_block:
        return _parse_curie_map(metadata_block, source_label)
    metadata_path = _find_metadata_file(path) if path else None
    return _parse_curie_map(files.read_text(metadata_path), metadata_path) if metadata_path else {}


def _find_metadata_file(path: files.PathLike) -> Path | None:
    stem = files.get_uncompressed_name(path).stem
    candidates = (Path(path).with_name(stem + extension) for extension in _METADATA_EXTENSIONS)
    return next(filter(os.path.isfile, candidates), None)


def _parse_curie_map(text: str, source_label: object) -> dict[str, str]:
    import yaml

    try:
        metadata = yaml.load(text, yaml.BaseLoader) or {}  # all scalars stay strings, as the prefix NO must
        curie_map = dict((metadata.get("curie_map") or {}).items())
    except (yaml.YAMLError, AttributeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = "the SSSOM metadata is not YAML with a curie_map of prefixes and namespaces"
        raise ParseError(source_label, mark.line + 1 if mark else 1, cause) from error
    for prefix, namespace in curie_map.items():
        if not isinstance(namespace, str):
            raise ParseError(source_label, None, f"the namespace of {prefix} in the curie_map is not text")
    return curie_map


def is_negated(record: Mapping[str, str]) -> bool:
    """Tell whether the predicate has the modifier Not, or a reviewer disagrees with the mapping.

    Raises InputError for any other modifier and for an agreement that is no number, since either may be a denial.
    """
    modifier = record.get("predicate_modifier", "")
    if modifier.lower() not in ("", "not"):
        raise InputError(f"the predicate_modifier must be Not or empty; got {modifier!r}")
    agreement = record.get("reviewer_agreement") or "0"
    try:
        return float(agreement.replace("\N{MINUS SIGN}", "-").replace(",", ".").removesuffix("%")) < 0 or bool(modifier)
    except ValueError as error:
        raise InputError(f"the reviewer_agreement {agreement!r} is not a number from -1 to 1") from error


def is_literal_mapping(record: Mapping[str, str]) -> bool:
    """Tell whether one end of the mapping is a text, and not a term."""
    return "rdfs literal" in (record.get("subject_type"), record.get("object_type"))


def find_status(record: Mapping[str, str]) -> str | None:
    """Return the status in the column `other`, where Graphweld stored it up to version 0.5."""
    match = _STATUS_ENTRY.search(record.get("other", ""))
    return match[1] if match else None
