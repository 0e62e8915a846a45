"""Compiles the JSONPath and XPath expressions of iterators and references."""

import re
from collections.abc import Callable
from typing import Any

from graphweld.errors import InputError
from graphweld.tables.table import is_xml_element

Selector = Callable[[Any], list[Any]]  # returns the matches of an expression at a context node

# `$.name`, or legacy RML's `name` or `name.name`, which may contain characters that JSONPath forbids.
_MEMBER_PATH = re.compile(r"\$\.([A-Za-z_]\w*)|(?!\$)([^\[\]*]+)")


def compile_jsonpath(expression: str, *, flatten_arrays: bool) -> Selector:
    """Compile RFC 9535 JSONPath, in which `$.` may be omitted. Raises InputError for invalid syntax.

    With `flatten_arrays`, a matched array is replaced by its items, as in legacy RML.
    """
    member_match = _MEMBER_PATH.fullmatch(expression)
    if member_match:
        select_matches = _compile_member_path(member_match[1] or member_match[2])
    else:
        select_matches = _compile_general_jsonpath(expression)
    if not flatten_arrays:
        return select_matches

    def select_flattened(node: Any) -> list[Any]:
        return [item for match in select_matches(node) for item in (match if isinstance(match, list) else [match])]

    return select_flattened


def _compile_member_path(dotted_name: str) -> Selector:
    """A member whose name contains the dots takes precedence over nested members."""
    member_names = dotted_name.split(".")

    def select_member(node: Any) -> list[Any]:
        if isinstance(node, dict) and dotted_name in node:
            return [node[dotted_name]]
        for name in member_names:
            if not isinstance(node, dict) or name not in node:
                return []
            node = node[name]
        return [node]

    return select_member


def _compile_general_jsonpath(expression: str) -> Selector:
    import jsonpath_rfc9535

    try:
        query = jsonpath_rfc9535.compile(expression if expression.startswith("$") else "$." + expression)
    except jsonpath_rfc9535.JSONPathError as error:
        raise InputError(f"{expression} is not valid JSONPath: {error}.") from error
    return lambda node: query.find(node).values()


def compile_xpath_iterator(expression: str, root: Any) -> Selector:
    """Compile an XPath expression that selects elements. Any other match is dropped."""
    query = _compile_xpath(expression, root)

    def select_elements(node: Any) -> list[Any]:
        matches = query(node)
        return [match for match in matches if is_xml_element(match)] if isinstance(matches, list) else []

    return select_elements


def compile_xpath_reference(expression: str, root: Any) -> Selector:
    """Compile an XPath expression that selects values. An element gives its text, and empty text gives None."""
    query = _compile_xpath(expression, root)

    def select_values(node: Any) -> list[Any]:
        matches = query(node)
        if isinstance(matches, list):
            return [("".join(match.itertext()) if is_xml_element(match) else match) or None for match in matches]
        if isinstance(matches, float) and matches.is_integer():  # XPath 1.0 has no integers
            return [int(matches)]
        return [matches]

    return select_values


def _compile_xpath(expression: str, root: Any) -> Any:
    """Compile with the namespace prefixes of the document's `root`. Raises InputError for an invalid expression."""
    from lxml import etree

    namespaces = {prefix: namespace for prefix, namespace in root.nsmap.items() if prefix}
    try:
        query = etree.XPath(expression, namespaces=namespaces, regexp=False, smart_strings=False)
        query(root)  # an unknown prefix or function is only detected by evaluation
    except etree.XPathError as error:
        raise InputError(f"{expression} is not valid XPath: {error}.") from error
    return query
