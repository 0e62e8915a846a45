"""Reads a file, a request body or another library's graph into an `RdfDocument` that Oxigraph can parse."""

import hashlib
import json
import logging
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from graphweld.errors import InputError, ParseError, ResourceLimitError
from graphweld.rdf import owlready
from graphweld.runtime import files

logger = logging.getLogger(__name__)

# The keys are file extensions, and also the format names that users give.
RDF_FORMATS = {
    "ttl": ox.RdfFormat.TURTLE,
    "turtle": ox.RdfFormat.TURTLE,
    "n3": ox.RdfFormat.TURTLE,
    "nt": ox.RdfFormat.N_TRIPLES,
    "ntriples": ox.RdfFormat.N_TRIPLES,
    "nq": ox.RdfFormat.N_QUADS,
    "nquads": ox.RdfFormat.N_QUADS,
    "trig": ox.RdfFormat.TRIG,
    "rdf": ox.RdfFormat.RDF_XML,
    "owl": ox.RdfFormat.RDF_XML,
    "xml": ox.RdfFormat.RDF_XML,
    "jsonld": ox.RdfFormat.JSON_LD,
    "json": ox.RdfFormat.JSON_LD,
}
NON_RDF_EXTENSIONS = {"csv", "tsv", "xlsx", "parquet", "zip"}
# Oxigraph's parsing time is quadratic in the depth of JSON, and its stack overflows on deeply nested triple terms.
MAX_NESTING_DEPTH = 200

_HEAD_SIZE = 65536  # the length of the prefix from which a file's syntax is detected
_READ_BLOCK_BYTES = 2**22
_MAX_EXCERPT_LENGTH = 80
_PREFIX_SAMPLE_QUAD_COUNT = 1000  # a prefix that is declared after this many statements is not recorded

_LEADING_COMMENTS = r"\s*(?:#[^\n]*\n\s*)*+"
_XML_START = re.compile(r"\s*(<[?!]|<[\w.:-]+\s+[\w.:-]+\s*=)")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$')
_OWL_FUNCTIONAL_START = re.compile(_LEADING_COMMENTS + r"(Prefix|Ontology)\s*\(")
_OWL_MANCHESTER_START = re.compile(_LEADING_COMMENTS + r"(Prefix|Ontology):\s")
_OBO_START = re.compile(r"\s*(?:![^\n]*\n\s*)*+(format-version:\s*\d|\[(Term|Typedef|Instance)\]\s)")
_OWL_FUNCTIONAL_PREFIX = re.compile(r"Prefix\s*\(\s*([^\s:]*):\s*=\s*<([^>]*)>")
_TURTLE_DIRECTIVE_START = re.compile(_LEADING_COMMENTS + "(?i:@?prefix|@?base)")
_JSON_LD_KEYWORD = re.compile(r'"@(context|graph)"\s*:|"@id"\s*:\s*"(\w+:|_:)')
_NON_TABULAR_XML = re.compile(r"www\.w3\.org/(1999/02/22-rdf|2002/07/owl|1999/xhtml)|<html")

_STRING_LITERAL = r'"""(?:[^"\\]|\\.|"(?!""))*+"""|"(?:[^"\\\n]|\\.)*+"'
# In each of these patterns, group 1 opens a nesting level and group 2 closes one.
_JSON_BRACKETS = r"([\[{])|([\]}])"
_OWL_FUNCTIONAL_BRACKETS = r"<[^>\s]*>|(\()|(\))"
_TRIPLE_TERM_BRACKETS = r"(<<\()|(\)>>)"
_XML_BRACKETS = r"<[^>]*/>|(<)[^/]|(</)"


@dataclass
class RdfDocument:
    """Serialized RDF that has not been parsed yet."""

    label: str  # identifies the document in messages
    data: bytes
    format: ox.RdfFormat
    base_iri: str | None = None  # the base IRI, which is also the document's location
    notes: list[str] = field(default_factory=list)  # what was repaired or omitted while reading
    xml_root: Any = None  # the lxml element of RDF/XML, which has the line numbers of the original file
    prefixes: dict[str, str] = field(default_factory=dict)  # the namespaces that the original declares, by prefix

    @property
    def digest(self) -> str:
        """The SHA-256 of `data`, in hexadecimal."""
        return hashlib.sha256(self.data).hexdigest()

    def iter_quads(self) -> Iterator[ox.Quad]:
        """Yield every quad, with blank nodes that no other document shares. Raises ParseError for a syntax error."""
        return self.parse_quads(rename_blank_nodes=True)

    def parse_quads(self, rename_blank_nodes: bool = False) -> Iterator[ox.Quad]:
        """Yield every quad, by default with the document's blank node labels. Raises ParseError for a syntax error."""
        with self.translate_parse_errors():
            yield from ox.parse(self.data, self.format, base_iri=self.base_iri, rename_blank_nodes=rename_blank_nodes)

    @contextmanager
    def translate_parse_errors(self) -> Iterator[None]:
        """Convert the errors of Oxigraph's parser into ones that name the document, the line and the cause."""
        try:
            yield
        except MemoryError as error:
            if "buffer maximal size" not in str(error):
                raise
            raise ResourceLimitError(f"{self.label}: a single value is longer than the limit of 16 MiB.") from error
        except SyntaxError as error:
            raise self._convert_syntax_error(error) from error

    def _convert_syntax_error(self, error: SyntaxError) -> ParseError:
        cause = re.sub(r"^Parser error (at|between) line .*?: ", "", error.msg)
        if "LoadDocumentCallback" in cause:
            cause = (
                "its @context is a URL, and contexts are never fetched. Embed the context in the file; "
                'for schema.org, "@context": {"@vocab": "http://schema.org/"} is usually sufficient'
            )
        if self.xml_root is not None:
            from graphweld.rdf.xml import find_error_line

            return ParseError(self.label, find_error_line(self.xml_root, self.base_iri), cause)
        if excerpt := self._extract_excerpt(error):
            cause += f", at {excerpt!r}"
        return ParseError(self.label, error.lineno, cause)

    def _extract_excerpt(self, error: SyntaxError) -> str:
        """Return the text at the position of `error`, or "" if it has no position."""
        if not (error.lineno and error.offset):
            return ""
        line = self.data.split(b"\n", error.lineno)[: error.lineno][-1].decode(errors="replace")
        end = error.end_offset - 1 if error.end_offset else None
        return line[error.offset - 1 : end][:_MAX_EXCERPT_LENGTH].strip()


def estimate_triple_count(source: Any) -> int:
    """Count the statements of an uncompressed N-Triples or N-Quads file, which is much faster than loading them.

    Returns 0 for any other source, and for a file that cannot be read.
    """
    if not (files.is_path(source) and Path(source).suffix.lower() in (".nt", ".nq") and os.path.isfile(source)):
        return 0
    try:
        with open(source, "rb") as file:
            return sum(block.count(b" .\n") for block in iter(lambda: file.read(_READ_BLOCK_BYTES), b""))
    except OSError:
        return 0


def is_rdf_file(path: files.PathLike) -> bool:
    """Return whether a .json or .xml file is for the RDF reader, as opposed to a table reader."""
    data = files.read_bytes(path)
    text = data.decode(json.detect_encoding(data), errors="ignore")
    first_character = text.lstrip()[:1]
    if first_character in ("{", "["):
        return bool(_JSON_LD_KEYWORD.search(text))
    return first_character != "<" or bool(_NON_TABULAR_XML.search(text[:_HEAD_SIZE]))


def read_rdf(source: Any) -> RdfDocument:
    """Read a file path, an rdflib Graph or Dataset, a pyoxigraph Store, or an owlready2 Ontology or World.

    Raises InputError for any other type.
    """
    if files.is_path(source):
        document = _read_file(source)
        logger.debug("Read %s as %s (%d bytes)", document.label, document.format, len(document.data))
        return document
    if isinstance(source, ox.Store):
        data = source.dump(format=ox.RdfFormat.N_QUADS) or b""
        return RdfDocument("the pyoxigraph Store", data, ox.RdfFormat.N_QUADS)
    if owlready.is_owlready_source(source):
        return RdfDocument(
            f"the owlready2 {type(source).__name__}",
            owlready.serialize_owlready_source(source),
            ox.RdfFormat.TURTLE,
            prefixes=owlready.list_owlready_prefixes(source),
        )
    import rdflib

    if not isinstance(source, rdflib.Graph):
        raise InputError(
            "A source must be a file path, an rdflib Graph, a pyoxigraph Store, or an owlready2 Ontology or World; "
            f"got {type(source).__name__}."
        )
    label = "the rdflib Graph"
    try:
        text = source.serialize(format="nquads" if source.context_aware else "nt")
    except Exception as error:  # rdflib raises the base class for an invalid IRI
        raise ParseError(label, None, str(error)) from error
    sorted_text = "\n".join(sorted(text.split("\n")))  # so that the digest does not depend on rdflib's order
    prefixes = {prefix: str(namespace) for prefix, namespace in source.namespaces()}
    return RdfDocument(label, sorted_text.encode(), ox.RdfFormat.N_QUADS, prefixes=prefixes)


def read_request_body(data: bytes, rdf_format: ox.RdfFormat, base_iri: str) -> RdfDocument:
    """Read the body of an HTTP request, whose Content-Type has determined `rdf_format`."""
    label = "The request"
    if rdf_format == ox.RdfFormat.RDF_XML:
        return _read_xml(data, label, base_iri)
    text = files.decode_text(data, label)
    if rdf_format == ox.RdfFormat.JSON_LD:
        return _read_json_ld(text, label, base_iri)
    return _read_turtle_family(text, rdf_format, label, base_iri)


def _read_file(path: files.PathLike) -> RdfDocument:
    """Detect the syntax family from the content, because an extension such as `.owl` is used for all of them."""
    data = files.read_bytes(path)
    label = str(path)
    base_iri = Path(os.path.abspath(path)).as_uri()
    extension = files.get_extension(path)
    head = data[:_HEAD_SIZE].decode(json.detect_encoding(data), errors="ignore")
    if _OWL_FUNCTIONAL_START.match(head):
        return _read_owl_functional(files.decode_text(data, label), label, base_iri)
    if _XML_START.match(head):
        return _read_xml(data, label, base_iri)
    if _OWL_MANCHESTER_START.match(head):
        cause = "Manchester syntax is not supported. Convert it to Turtle or RDF/XML, for example with Protégé or ROBOT"
        raise ParseError(label, None, cause)
    if extension == "obo" or _OBO_START.match(head):
        return _read_obo(files.decode_text(data, label), label, base_iri)
    if extension in NON_RDF_EXTENSIONS:
        cause = "not an RDF file. Use Turtle, N-Triples, N-Quads, TriG, RDF/XML, JSON-LD, OWL or OBO"
        raise ParseError(label, None, cause)
    text = files.decode_text(data, label)
    if _JSON_START.match(head):
        return _read_json_ld(text, label, base_iri)
    return _read_turtle_family(text, _choose_turtle_family_format(extension, head), label, base_iri)


def _choose_turtle_family_format(extension: str, head: str) -> ox.RdfFormat:
    rdf_format = RDF_FORMATS.get(extension)
    if rdf_format is None or rdf_format in (ox.RdfFormat.RDF_XML, ox.RdfFormat.JSON_LD):
        return ox.RdfFormat.TRIG  # a superset of Turtle and N-Triples
    if rdf_format == ox.RdfFormat.N_TRIPLES and _TURTLE_DIRECTIVE_START.match(head):
        return ox.RdfFormat.TURTLE
    return rdf_format


def _read_turtle_family(text: str, rdf_format: ox.RdfFormat, label: str, base_iri: str) -> RdfDocument:
    if "<<(" in text:
        _check_nesting_depth(text, _TRIPLE_TERM_BRACKETS, label)
    document = RdfDocument(label, text.encode(), rdf_format, base_iri)
    if rdf_format in (ox.RdfFormat.TURTLE, ox.RdfFormat.TRIG):
        document.prefixes = _read_declared_prefixes(document)
    return document


def _read_obo(text: str, label: str, base_iri: str) -> RdfDocument:
    from graphweld.rdf.obo import translate_obo

    file_stem = files.get_uncompressed_name(label).stem.encode(errors="replace").decode()
    ntriples, prefixes, notes = translate_obo(text, label, file_stem)
    return RdfDocument(label, ntriples, ox.RdfFormat.N_TRIPLES, base_iri, notes, prefixes=prefixes)


def _read_owl_functional(text: str, label: str, base_iri: str) -> RdfDocument:
    from graphweld.rdf import xml

    _check_nesting_depth(text, _OWL_FUNCTIONAL_BRACKETS, label)
    data = xml.convert_owl_to_rdf_xml(text, "ofn", label)
    prefixes = dict(_OWL_FUNCTIONAL_PREFIX.findall(text[:_HEAD_SIZE]))
    return RdfDocument(label, data, ox.RdfFormat.RDF_XML, base_iri, prefixes=prefixes)


def _read_xml(data: bytes, label: str, base_iri: str) -> RdfDocument:
    """Read RDF/XML or OWL/XML."""
    from lxml import etree

    from graphweld.rdf import xml

    root = xml.parse_xml(data, label)
    if xml.is_owl_xml(root):
        text = "\n" * (root.sourceline - 1) + etree.tostring(root, encoding="unicode")  # keeps the line numbers
        _check_nesting_depth(text, _XML_BRACKETS, label)
        data = xml.convert_owl_to_rdf_xml(text, "owx", label)
        prefixes = {element.get("name", ""): element.get("IRI", "") for element in root.iterfind("{*}Prefix")}
        return RdfDocument(label, data, ox.RdfFormat.RDF_XML, base_iri, prefixes=prefixes)
    root_name = etree.QName(root)
    if root_name.namespace in (None, "http://www.w3.org/1999/xhtml"):
        raise ParseError(label, root.sourceline, f"this XML is not RDF: its root is <{root_name.localname}>")
    notes = xml.repair_rdf_xml(root, base_iri)
    data = etree.tostring(root, encoding="utf-8")
    prefixes = {prefix or "": namespace for prefix, namespace in root.nsmap.items()}
    return RdfDocument(label, data, ox.RdfFormat.RDF_XML, base_iri, notes, root, prefixes)


def _read_json_ld(text: str, label: str, base_iri: str) -> RdfDocument:
    """JSON-LD silently drops what is not valid RDF. A second, lenient parse counts those values for a note."""
    _check_nesting_depth(text, _JSON_BRACKETS, label)
    document = RdfDocument(label, text.encode(), ox.RdfFormat.JSON_LD, base_iri)
    valid_predicates = _list_predicates(document, lenient=False)
    all_predicates = _list_predicates(document, lenient=True)
    if dropped_count := len(all_predicates) - len(valid_predicates):
        cause = "an invalid IRI or language tag, or a key that @context does not define"
        if dropped_keys := set(all_predicates) - set(valid_predicates):
            cause += f", such as {min(dropped_keys)!r}"
        if not valid_predicates:
            raise ParseError(label, None, f"this JSON gives no triples: every value has {cause}")
        document.notes.append(f"JSON-LD leaves out {dropped_count:,} values with {cause}")
    document.prefixes = _read_declared_prefixes(document)
    return document


def _read_declared_prefixes(document: RdfDocument) -> dict[str, str]:
    """Return the prefixes of Turtle, TriG or JSON-LD. Oxigraph's bulk loader does not report them."""
    with document.translate_parse_errors():
        parser = ox.parse(document.data, document.format, base_iri=document.base_iri)
        deque(islice(parser, _PREFIX_SAMPLE_QUAD_COUNT), maxlen=0)
        return parser.prefixes


def _list_predicates(document: RdfDocument, lenient: bool) -> list[str]:
    """Return the predicate of every quad."""
    with document.translate_parse_errors():
        quads = ox.parse(document.data, document.format, base_iri=document.base_iri, lenient=lenient)
        return [quad.predicate.value for quad in quads]


def _check_nesting_depth(text: str, bracket_pattern: str, label: str) -> None:
    """Raise ResourceLimitError if brackets outside string literals are nested deeper than `MAX_NESTING_DEPTH`."""
    depth = 0
    for token in re.finditer(f"{_STRING_LITERAL}|{bracket_pattern}", text):
        if token.lastindex == 1:
            depth += 1
        elif token.lastindex == 2:
            depth -= 1
        if depth > MAX_NESTING_DEPTH:
            line = text.count("\n", 0, token.start()) + 1
            raise ResourceLimitError(f"{label}, line {line}: nested deeper than {MAX_NESTING_DEPTH} levels.")
