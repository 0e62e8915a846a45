"""Executes SPARQL 1.1 Update through a `StoreEditor`. Oxigraph validates the syntax and evaluates WHERE clauses.

Oxigraph's own update engine cannot be used: it knows neither Graphweld's default graph nor the protected graphs.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.rdf.vocabulary import DEFAULT_SOURCE_GRAPH
from graphweld.store.edits import StoreEditor
from graphweld.store.sparql import QueryDataset, execute_query, resolve_iris
from graphweld.store.sparql_validation import TOKEN_PATTERN, check_complexity, check_syntax, tokenize_sparql
from graphweld.store.update_templates import instantiate_template, parse_template

_ELEMENT_COUNT_BY_DECLARATION = {"PREFIX": 3, "BASE": 2, "VERSION": 2}
_OPERAND_COUNT_BY_KEYWORD = {"CREATE": 1, "CLEAR": 1, "DROP": 1, "ADD": 2, "COPY": 2, "MOVE": 2}
_BLOCK_KEYWORDS = {"INSERT", "DELETE", "DATA", "WHERE"}
_GRAPH_CLAUSES = {"WITH", "USING", "USING NAMED"}
_MAX_EXCERPT_LENGTH = 40


class _OperationText(NamedTuple):
    text: str
    elements: list[str]  # the top-level tokens, in which a whole block in braces is one element


def execute_update(
    editor: StoreEditor, update: str, base_iri: str | None = None, dataset: QueryDataset | None = None
) -> None:
    """Apply the operations of `update` to `editor`, after validating all of them. `dataset` replaces USING.

    Raises InputError for a syntax error, LOAD, SERVICE, or an operation beyond the limits.
    """
    operations = []
    prologue = ""
    first_line = 1
    for text, elements in _split_operations(update):
        check_complexity(tokenize_sparql(text))
        # Each operation is validated separately, because Oxigraph accepts declarations only before the first one.
        check_syntax(f"{prologue}\n{text}", base_iri, is_update=True, first_line=first_line - 1)
        first_line += text.count("\n")
        prologue, elements = _consume_declarations(prologue, elements)
        if elements:
            operations.append(_UpdateOperation(editor, elements, prologue, base_iri, dataset))
    for operation in operations:
        operation.run()


def _split_operations(update: str) -> Iterator[_OperationText]:
    """Split `update` at the semicolons outside braces."""
    elements: list[str] = []
    depth = 0
    operation_start = 0
    element_start = 0
    for token_match in TOKEN_PATTERN.finditer(update):
        token = token_match[0]
        if depth == 0:
            element_start = token_match.start()
        if token == "{":
            depth += 1
        elif token == "}":
            depth -= 1
        if depth != 0 or token.startswith("#"):
            continue
        if token == ";":
            yield _OperationText(update[operation_start:element_start], elements)
            elements = []
            operation_start = token_match.end()
        else:
            elements.append(update[element_start : token_match.end()])
    yield _OperationText(update[operation_start:], elements)


def _consume_declarations(prologue: str, elements: list[str]) -> tuple[str, list[str]]:
    """Return `prologue` with the leading declarations of `elements` appended, and the remaining elements."""
    while elements and (keyword := elements[0].upper()) in _ELEMENT_COUNT_BY_DECLARATION:
        element_count = _ELEMENT_COUNT_BY_DECLARATION[keyword]
        declaration = " " + " ".join(elements[:element_count])
        if keyword == "PREFIX":  # clients repeat their prefixes for each operation, which must not grow the prologue
            prologue = prologue.replace(declaration, "")
        prologue += declaration
        elements = elements[element_count:]
    return prologue, elements


@dataclass(frozen=True)
class _UpdateOperation:
    """One syntactically valid operation. A graph of None denotes the default graph."""

    editor: StoreEditor
    elements: list[str]
    prologue: str
    base_iri: str | None
    protocol_dataset: QueryDataset | None

    def run(self) -> None:
        keyword = self.elements[0].upper()
        if keyword in ("INSERT", "DELETE", "WITH"):
            self._modify_triples()
        else:
            self._manage_graphs(keyword)

    def _manage_graphs(self, keyword: str) -> None:
        """Execute CREATE, CLEAR, DROP, ADD, COPY or MOVE."""
        operands = [element for element in self.elements[1:] if element.upper() not in ("SILENT", "GRAPH", "TO")]
        if len(operands) != _OPERAND_COUNT_BY_KEYWORD.get(keyword):
            raise self._create_spacing_error()
        scope = operands[0].upper()
        if scope in ("ALL", "NAMED"):
            for source_graph in self.editor.list_source_graphs():
                if scope == "ALL" or source_graph != DEFAULT_SOURCE_GRAPH:
                    self.editor.clear(source_graph, keep_graph=keyword == "CLEAR")
            return

        graph = self._resolve_graph(operands[0])
        if graph and (violation := self._find_existence_violation(keyword, graph)):
            if self.elements[1].upper() != "SILENT":
                raise InputError(violation)
        elif keyword == "CREATE":
            self.editor.insert((), graph)
        elif keyword in ("CLEAR", "DROP"):
            self.editor.clear(graph, keep_graph=keyword == "CLEAR")
        else:
            self._transfer_triples(keyword, graph, self._resolve_graph(operands[1]))

    def _find_existence_violation(self, keyword: str, graph: str) -> str | None:
        """Return an error message if `graph` exists for CREATE, or is absent for any other operation."""
        graph_exists = self.editor.contains_graph(graph)
        if keyword == "CREATE":
            return f"<{graph}> exists already." if graph_exists else None
        return None if graph_exists else f"There is no graph <{graph}>."

    def _transfer_triples(self, keyword: str, graph: str | None, target_graph: str | None) -> None:
        """Execute ADD, COPY or MOVE."""
        if graph == target_graph:
            return
        triples = self.editor.read_triples(graph)
        if keyword != "ADD":
            self.editor.clear(target_graph)
        self.editor.insert(triples, target_graph)
        if keyword == "MOVE":
            self.editor.clear(graph, keep_graph=False)

    def _modify_triples(self) -> None:
        """Execute INSERT DATA, DELETE DATA, DELETE WHERE, or DELETE and INSERT with a WHERE clause."""
        block_by_keyword, graphs_by_clause = self._parse_clauses()
        if graphs_by_clause and self.protocol_dataset:
            raise InputError("An update with USING or WITH cannot also have using-graph-uri or using-named-graph-uri.")
        solutions: list[Any] = [None]
        if "WHERE" in block_by_keyword:
            query = f"{self.prologue} SELECT * {block_by_keyword['WHERE']}"
            dataset = self._choose_dataset(graphs_by_clause)
            solutions = list(
                execute_query(self.editor.get_edited_database(), query, base_iri=self.base_iri, dataset=dataset)
            )
        default_graph = graphs_by_clause["WITH"][0].value if "WITH" in graphs_by_clause else None
        for keyword, apply_edit in (("DELETE", self.editor.delete), ("INSERT", self.editor.insert)):
            if keyword in block_by_keyword:
                template = parse_template(block_by_keyword[keyword], self.prologue, self.base_iri)
                for graph, triples in instantiate_template(template, solutions, default_graph).items():
                    apply_edit(triples, graph)

    def _parse_clauses(self) -> tuple[dict[str, str], dict[str, list[ox.NamedNode]]]:
        """Return the block in braces that follows each keyword, and the graphs of the WITH and USING clauses.

        In DELETE WHERE, both keywords have the same block.
        """
        block_by_keyword: dict[str, str] = {}
        graphs_by_clause: dict[str, list[ox.NamedNode]] = defaultdict(list)
        keywords: list[str] = []
        for element in self.elements:
            if element.isalpha():
                keywords.append(element.upper())
                continue
            clause = " ".join(keywords)
            if clause in _GRAPH_CLAUSES:
                graphs_by_clause[clause].append(self._resolve_iri(element))
            elif element.startswith("{") and keywords and _BLOCK_KEYWORDS.issuperset(keywords):
                block_by_keyword |= dict.fromkeys(keywords, element)
            else:
                raise self._create_spacing_error()
            keywords = []
        return block_by_keyword, dict(graphs_by_clause)

    def _choose_dataset(self, graphs_by_clause: dict[str, list[ox.NamedNode]]) -> QueryDataset | None:
        """Return the dataset of the WHERE clause. USING takes precedence over WITH."""
        if "USING" in graphs_by_clause or "USING NAMED" in graphs_by_clause:
            return QueryDataset(graphs_by_clause.get("USING", []), graphs_by_clause.get("USING NAMED", []))
        if "WITH" in graphs_by_clause:
            return QueryDataset(graphs_by_clause["WITH"], None)
        return self.protocol_dataset

    def _resolve_graph(self, token: str) -> str | None:
        return None if token.upper() == "DEFAULT" else self._resolve_iri(token).value

    def _resolve_iri(self, token: str) -> ox.NamedNode:
        return resolve_iris([token], self.prologue, self.base_iri)[0]

    def _create_spacing_error(self) -> InputError:
        """Return the error for keywords without whitespace between them, which only Oxigraph's parser accepts."""
        excerpt = self.elements[0][:_MAX_EXCERPT_LENGTH]
        return InputError(f"Put spaces between the keywords of the operation that starts with {excerpt!r}.")
