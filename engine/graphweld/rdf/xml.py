"""XML input: parsing in any encoding, OWL syntaxes, and the repair of errors that strict RDF/XML parsers reject.

Elements are those of lxml, whose tags and attribute names have the form `{namespace}local-name`.
"""

import re
from collections import Counter, deque
from functools import cache
from typing import Any, Literal

import pyoxigraph as ox
from lxml import etree

from graphweld.errors import ParseError
from graphweld.rdf.vocabulary import OWL, RDF

OwlSyntax = Literal["owx", "ofn"]

_OWL_SYNTAX_NAMES = {"owx": "OWL/XML", "ofn": "OWL functional syntax"}
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_RDF_QUALIFIER = f"{{{RDF}}}"
_RDF_ATTRIBUTE_NAMES = {"about", "resource", "ID", "nodeID", "parseType", "datatype", "type"}
# The parts of an error message of py-horned-owl.
_OWL_ERROR_OFFSET = re.compile(r"Byte(?:Position|Span)\((\d+)")
_OWL_ERROR_CAUSE = re.compile(r'ValidityError\("(.*?)",|(positives: \[.*?\])')


def parse_xml(data: bytes, path: object) -> Any:
    """Return the root element of `data`. Raises ParseError, which names `path`, if it is not well-formed.

    Only internal entities are expanded; nothing is fetched.
    """
    parser = etree.XMLParser(resolve_entities="internal", huge_tree=True, remove_comments=True, remove_pis=True)
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        cause = re.sub(r", line \d+, column \d+$", "", error.msg)
        if re.match("Entity .* not defined", cause):
            cause += " in the file itself (external entities are never fetched)"
        raise ParseError(path, error.lineno, cause) from error


def is_owl_xml(root: Any) -> bool:
    """Return whether `root` is that of OWL/XML, as opposed to RDF/XML whose only node is an owl:Ontology."""
    return root.tag == f"{{{OWL}}}Ontology" and not any(name.startswith(_RDF_QUALIFIER) for name in root.attrib)


def convert_owl_to_rdf_xml(text: str, syntax: OwlSyntax, path: object) -> bytes:
    """Convert OWL/XML (`owx`) or functional syntax (`ofn`). Imports become triples, and are not followed."""
    import pyhornedowl

    try:
        return pyhornedowl.open_ontology_from_string(text, syntax).save_to_string("rdf").encode()
    except ValueError as error:
        line = None
        if offset_match := _OWL_ERROR_OFFSET.search(str(error)):
            line = text.encode().count(b"\n", 0, int(offset_match[1])) + 1
        cause = f"not valid {_OWL_SYNTAX_NAMES[syntax]}"
        if cause_match := _OWL_ERROR_CAUSE.search(str(error)):
            cause += f" ({(cause_match[1] or cause_match[2]).replace('positives:', 'expected one of')})"
        raise ParseError(path, line, cause) from error


def repair_rdf_xml(root: Any, base_iri: str) -> list[str]:
    """Repair, in place, the syntax errors whose intended meaning is unambiguous. Returns a note per kind of repair."""
    repairer = _RdfXmlRepairer(root.nsmap.get(None) or (root.base or base_iri).removesuffix("#") + "#")
    # The content of an XML literal is text, even where it has the form of RDF/XML.
    literal_elements = set(
        root.xpath("//*[@rdf:parseType='Literal' or @parseType='Literal']//*", namespaces={"rdf": RDF})
    )
    for element in root.iter("*"):
        if element not in literal_elements:
            repairer.repair_element(element)
    return repairer.list_notes()


class _RdfXmlRepairer:
    """Repairs the elements of one document, in document order, and counts the repairs."""

    def __init__(self, default_namespace: str) -> None:
        self._default_qualifier = f"{{{default_namespace}}}"
        self._declared_ids: set[str] = set()
        self._repair_counts: Counter[str] = Counter()
        self._first_line_by_repair: dict[str, int] = {}

    def repair_element(self, element: Any) -> None:
        if not element.tag.startswith("{"):
            element.tag = self._default_qualifier + element.tag
            self._record_repair(element, "read an element without a namespace as one in the file's own")
        for name, value in element.items():
            if not name.startswith("{"):
                name = self._qualify_attribute(element, name)
            if name == _RDF_QUALIFIER + "ID":
                self._repair_duplicate_id(element, value)
            elif name == _XML_LANG and (language_tag := _repair_language_tag(value)) != value:
                element.set(name, language_tag)
                self._record_repair(element, "rewrote an invalid language tag")

    def list_notes(self) -> list[str]:
        return [
            f"{repair} ({count}×, first on line {self._first_line_by_repair[repair]})"
            for repair, count in self._repair_counts.items()
        ]

    def _qualify_attribute(self, element: Any, local_name: str) -> str:
        """Give a namespace to an attribute that has none, and return its new name."""
        if local_name in _RDF_ATTRIBUTE_NAMES:
            qualified_name = _RDF_QUALIFIER + local_name
            self._record_repair(element, "read an attribute without a namespace as rdf:")
        else:
            qualified_name = self._default_qualifier + local_name
            self._record_repair(element, "read an attribute without a namespace as a property in the file's own")
        element.set(qualified_name, element.attrib.pop(local_name))
        return qualified_name

    def _repair_duplicate_id(self, element: Any, local_id: str) -> None:
        absolute_id = f"{element.base}#{local_id}"
        if absolute_id in self._declared_ids and _is_node_element(element):
            del element.attrib[_RDF_QUALIFIER + "ID"]
            element.set(_RDF_QUALIFIER + "about", "#" + local_id)
            self._record_repair(element, "read a repeated rdf:ID as rdf:about")
        self._declared_ids.add(absolute_id)

    def _record_repair(self, element: Any, repair: str) -> None:
        self._repair_counts[repair] += 1
        self._first_line_by_repair.setdefault(repair, element.sourceline)


def _is_node_element(element: Any) -> bool:
    """Node and property elements alternate in RDF/XML, except that parseType="Resource" omits a node element."""
    ancestors = [ancestor for ancestor in element.iterancestors() if ancestor.tag != _RDF_QUALIFIER + "RDF"]
    omitted_node_count = sum(ancestor.get(_RDF_QUALIFIER + "parseType") == "Resource" for ancestor in ancestors)
    return (len(ancestors) + omitted_node_count) % 2 == 0


@cache
def _repair_language_tag(tag: str) -> str:
    """Return `tag` if it is valid or empty, its hyphenated form if that is, or else a private-use tag.

    >>> _repair_language_tag("en_US"), _repair_language_tag("Old English")
    ('en-US', 'und-x-Old-English')
    """
    for candidate in (tag, tag.strip().replace("_", "-")):
        if not candidate or _is_valid_language_tag(candidate):
            return candidate
    subtags = re.findall("[A-Za-z0-9]{1,8}", tag) or ["invalid"]
    return "-".join(["und", "x", *subtags])


def _is_valid_language_tag(tag: str) -> bool:
    try:
        ox.Literal("", language=tag)
    except ValueError:
        return False
    return True


def find_error_line(root: Any, base_iri: str | None) -> int | None:
    """Return the source line at which Oxigraph rejects this RDF/XML, or None if it does not.

    Oxigraph reports no position for RDF/XML, so the document is parsed again, one tag at a time.
    """
    reader: Any = _TagReader(root)
    try:
        deque(ox.parse(reader, ox.RdfFormat.RDF_XML, base_iri=base_iri), maxlen=0)
    except SyntaxError:
        return reader.line
    return None


class _TagReader:
    """A binary file whose `read` returns at most one tag. `line` is the source line of the latest start tag."""

    def __init__(self, root: Any) -> None:
        self.line: int = root.sourceline
        self._tags = re.finditer(rb"[^>]*>", etree.tostring(root, encoding="utf-8"))
        self._elements = root.iter("*")
        self._buffer = b""

    def read(self, size: int = -1) -> bytes:
        if not self._buffer and (tag := next(self._tags, None)):
            self._buffer = tag[0]
            if re.search(rb"<[^/?!]", self._buffer):
                self.line = next(self._elements).sourceline
        chunk = self._buffer[:size]
        self._buffer = self._buffer[size:]
        return chunk
