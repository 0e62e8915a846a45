"""Rewrites a SPARQL query so that the IRIs of every source denote their canonical IRIs in the merged view."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle, takewhile
from typing import Any

import pyoxigraph as ox

from graphweld.rdf.vocabulary import GW, MERGED_GRAPH, PREFIXES
from graphweld.store.sparql_validation import CLOSING_BRACKETS, OPENING_BRACKETS, QUERY_KEYWORDS, TOKEN_PATTERN

_ABSOLUTE_IRI = re.compile(r"<[A-Za-z][\w+.-]*:[^\\]*>")
_MANTISSA = re.compile(r"[\d.]+[eE]")
_VARIABLE_SIGILS = ("?", "$")
_VALUES_PUNCTUATION = frozenset("()+-.@^")


class MergedViewQuery:
    """A query, whose default graph is the merged view if `has_merged_default_graph`.

    Its patterns may also read the view in a GRAPH clause. Every other graph has the sources' own IRIs.
    """

    def __init__(self, text: str, base_iri: str | None, has_merged_default_graph: bool) -> None:
        self._text = text
        self._matches = [match for match in TOKEN_PATTERN.finditer(text) if not match[0].startswith("#")]
        self._tokens = [match[0] for match in self._matches]
        self._keywords = [token.upper() for token in self._tokens]
        prologue_length = len(list(takewhile(lambda keyword: keyword not in QUERY_KEYWORDS, self._keywords)))
        self._resolve_iri = _create_iri_resolver(" ".join(self._tokens[:prologue_length]), base_iri)
        self._closing_indices = _match_brackets(self._tokens)
        self._is_in_view = [has_merged_default_graph] * len(self._tokens)  # whether a token's active graph is the view
        self._preserved_indices = set(range(prologue_length))
        self._source_variables: set[str] = set()  # those of patterns on any other graph than the view
        self._read_graph_clauses()

    @property
    def reads_view(self) -> bool:
        return any(self._is_in_view)

    def rewrite_iris(self, get_canonical_term: Callable[[str], str]) -> str:
        """Return the text with canonical IRIs. `get_canonical_term` maps terms in N-Triples syntax.

        These are preserved: literals, graph names, a CONSTRUCT template, the arguments of the gw: functions, patterns
        on other graphs, and the values and expressions that constrain the variables of such patterns.
        """
        self._preserve_constants()
        parts = []
        position = 0
        for index, match in enumerate(self._matches):
            if not self._is_in_view[index] or index in self._preserved_indices:
                continue
            term = self._resolve_iri(match[0])
            if term and (canonical_term := get_canonical_term(term)) != term:
                parts += [self._text[position : match.start()], canonical_term]
                position = match.end()
        return "".join([*parts, self._text[position:]])

    def _read_graph_clauses(self) -> None:
        for index in self._find_keyword("GRAPH"):
            is_view = self._resolve_iri(self._get_token(index + 1)) == f"<{MERGED_GRAPH}>"
            self._preserved_indices.add(index + 1)
            for inner_index in self._get_group(index + 2):
                self._is_in_view[inner_index] = is_view
            if not is_view:
                self._source_variables.update(self._list_variables(self._get_group(index + 2)))

    def _preserve_constants(self) -> None:
        preserved_indices = self._preserved_indices
        for index, token in enumerate(self._tokens):
            keyword = self._keywords[index]
            next_token = self._get_token(index + 1)
            if keyword in ("FROM", "NAMED") or (token == "^" and self._get_token(index - 1) == "^"):
                preserved_indices.add(index + 1)
            elif keyword == "CONSTRUCT":
                preserved_indices.update(self._get_group(index + 1))
            elif keyword == "VALUES":
                preserved_indices.update(self._iter_source_values(index + 1))
            elif keyword in ("FILTER", "BIND"):
                expression = self._get_group(index + 1 if next_token == "(" else index + 2)
                is_pattern = "EXISTS" in self._keywords[index : expression.stop]
                if not is_pattern and self._source_variables.intersection(self._list_variables(expression)):
                    preserved_indices.update(expression)
            elif next_token == "(" and (self._resolve_iri(token) or "").startswith(f"<{GW}"):
                preserved_indices.update(self._get_group(index + 1))

    def _iter_source_values(self, header_index: int) -> Iterator[int]:
        """Yield the indices of a VALUES clause's tokens that are in the column of one of `_source_variables`."""
        header = self._get_group(header_index) or range(header_index, header_index + 1)
        variables = self._list_variables(header)
        if self._source_variables.isdisjoint(variables):
            return
        value_indices = filter(self._is_value_start, self._get_group(header.stop)[1:-1])
        for variable, index in zip(cycle(variables), value_indices):
            if variable in self._source_variables:
                yield index

    def _is_value_start(self, index: int) -> bool:
        """Return whether a token of a VALUES block is neither punctuation nor the continuation of a literal."""
        token = self._tokens[index]
        previous_token = self._tokens[index - 1]
        is_exponent = previous_token == "+" and _MANTISSA.fullmatch(self._get_token(index - 2))
        return token not in _VALUES_PUNCTUATION and previous_token not in ("@", "^") and not is_exponent

    def _find_keyword(self, keyword: str) -> list[int]:
        return [index for index, token in enumerate(self._keywords) if token == keyword]

    def _get_token(self, index: int) -> str:
        return self._tokens[index] if 0 <= index < len(self._tokens) else ""

    def _get_group(self, index: int) -> range:
        """Return the indices from an opening bracket at `index` to its closing one, or none for any other token."""
        return range(index, self._closing_indices.get(index, index - 1) + 1)

    def _list_variables(self, indices: range) -> list[str]:
        return [token[1:] for token in map(self._get_token, indices) if token.startswith(_VARIABLE_SIGILS)]


def _match_brackets(tokens: list[str]) -> dict[int, int]:
    """Return the index of the closing bracket for that of each opening one."""
    closing_indices = {}
    opening_indices = []
    for index, token in enumerate(tokens):
        if token in OPENING_BRACKETS:
            opening_indices.append(index)
        elif token in CLOSING_BRACKETS and opening_indices:
            closing_indices[opening_indices.pop()] = index
    return closing_indices


def _create_iri_resolver(prologue: str, base_iri: str | None) -> Callable[[str], str | None]:
    """Return a function from a token to its IRI in N-Triples syntax, or to None if the token is no valid IRI."""
    empty_store = ox.Store()

    @cache
    def resolve_iri(token: str) -> str | None:
        prefix, colon, local_name = token.partition(":")
        is_iri_reference = token.startswith("<") and token.endswith(">")
        is_prefixed_name = bool(colon) and not token.startswith(("<", '"', "'", "_:"))
        try:
            if _ABSOLUTE_IRI.fullmatch(token):
                return str(ox.NamedNode(token[1:-1]))
            if is_prefixed_name and local_name:  # one query for each prefix suffices
                namespace = resolve_iri(f"{prefix}:")
                return namespace and str(ox.NamedNode(namespace[1:-1] + local_name.replace("\\", "")))
            if is_iri_reference or is_prefixed_name:
                query = f"{prologue} SELECT ?iri {{ VALUES ?iri {{ {token} }} }}"
                solutions: Any = empty_store.query(query, base_iri=base_iri, prefixes=PREFIXES)
                return str(next(solutions)[0])
        except (SyntaxError, ValueError):  # such as `<?b&&?c>`, which is two comparisons
            pass
        return None

    return resolve_iri
