"""Parses the DELETE and INSERT templates of SPARQL Update, and instantiates them with solutions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.rdf.vocabulary import PREFIXES, RESERVED_NAMESPACE
from graphweld.store.sparql_validation import TOKEN_PATTERN, check_syntax, may_access_network

_VARIABLE_NAMESPACE = RESERVED_NAMESPACE + "variable:"

# From a solution, and its new blank nodes by template blank node, to a term; or to None if that is unbound or invalid.
_TermBuilder = Callable[[ox.QuerySolution | None, dict[ox.BlankNode, ox.BlankNode]], Any]


def parse_template(block: str, prologue: str, base_iri: str | None) -> list[ox.Quad]:
    """Parse a template in braces. Its variables are encoded as IRIs, so that Oxigraph can parse it as data."""
    update = f"{prologue} INSERT DATA {TOKEN_PATTERN.sub(_encode_variable, block)}"
    if may_access_network(update):
        check_syntax(update, base_iri, is_update=True)
    template_store = ox.Store()
    try:
        template_store.update(update, base_iri=base_iri, prefixes=PREFIXES)
    except SyntaxError as error:  # the only construct that is valid in a template and invalid as data
        raise InputError("A template of the update has a literal as its subject.") from error
    return list(template_store)


def instantiate_template(
    template: list[ox.Quad], solutions: Iterable[ox.QuerySolution | None], default_graph: str | None
) -> dict[str | None, set[ox.Triple]]:
    """Return the triples of `template` for all `solutions`, by graph. None is the solution that binds no variable.

    A triple outside a GRAPH block belongs to `default_graph`. As SPARQL Update specifies, a triple with an unbound
    variable or an invalid term is omitted, and each solution has its own blank nodes.
    """
    triples_by_graph: dict[str | None, set[ox.Triple]] = defaultdict(set)
    builders = [(_compile_term(quad.triple), _compile_term(quad.graph_name)) for quad in template]
    for solution in solutions:
        blank_nodes: dict[ox.BlankNode, ox.BlankNode] = defaultdict(ox.BlankNode)
        for build_triple, build_graph in builders:
            triple = build_triple(solution, blank_nodes)
            graph = build_graph(solution, blank_nodes)
            if triple is None:
                continue
            if isinstance(graph, ox.NamedNode):
                triples_by_graph[graph.value].add(triple)
            elif isinstance(graph, ox.DefaultGraph):
                triples_by_graph[default_graph].add(triple)
    return triples_by_graph


def _encode_variable(token_match: re.Match[str]) -> str:
    token = token_match[0]
    return f"<{_VARIABLE_NAMESPACE}{token[1:]}>" if token.startswith(("?", "$")) else token


def _compile_term(term: Any) -> _TermBuilder:
    if isinstance(term, ox.Triple):
        return _compile_triple(term)
    if isinstance(term, ox.BlankNode):
        return lambda solution, blank_nodes: blank_nodes[term]
    if isinstance(term, ox.NamedNode) and term.value.startswith(_VARIABLE_NAMESPACE):
        variable_name = term.value.removeprefix(_VARIABLE_NAMESPACE)
        return lambda solution, blank_nodes: None if solution is None else solution[variable_name]
    return lambda solution, blank_nodes: term


def _compile_triple(triple: ox.Triple) -> _TermBuilder:
    term_builders = [_compile_term(term) for term in triple]

    def build_triple(
        solution: ox.QuerySolution | None, blank_nodes: dict[ox.BlankNode, ox.BlankNode]
    ) -> ox.Triple | None:
        try:
            return ox.Triple(*(build_term(solution, blank_nodes) for build_term in term_builders))
        except TypeError:  # a term is unbound, or of a kind that its position does not allow
            return None

    return build_triple
