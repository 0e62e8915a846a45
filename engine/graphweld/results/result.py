"""`Result`, the return type of every task, and the functions that read and evaluate one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, overload

from graphweld import plugins
from graphweld.errors import InputError
from graphweld.evidence import replace_control_characters
from graphweld.rdf.names import ENTITY_NAMESPACE, RELATION_NAMESPACE, encode_name
from graphweld.rdf.owlready import has_attribute
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, PREFIXES, SAME_AS, abbreviate_iri
from graphweld.results import delimited, evaluation, formats
from graphweld.results.explanation import Explanation, find_statement
from graphweld.results.fields import parse_predicate
from graphweld.results.mapping_context import MappingContext, StatementFile
from graphweld.runtime import display, files
from graphweld.statements import Statement, Status, find_connected_components
from graphweld.store.provenance import Run

if TYPE_CHECKING:
    import pandas
    import rdflib

_PREVIEW_COLUMNS = ("subject", "predicate", "object", "confidence", "status")


class Result(Sequence[Statement]):
    """A sequence of statements, each with a confidence and evidence. The best candidate for each query comes first.

    It holds the asserted statements and, with `top_k`, the other candidates. `review` holds the review candidates. If
    the task answered queries, `queries` holds the number of the query that each statement answers.

    `score_pair` scores a pair of entities that has no statement, and `draw_statement` renders a statement as SVG.
    `context` holds the prefixes, labels and negated mappings that SSSOM and the Alignment format add to the statements.
    """

    def __init__(
        self,
        statements: Iterable[Statement],
        *,
        review: Iterable[Statement] = (),
        run: Run | None = None,
        score_pair: Callable[[str, str], Statement] | None = None,
        queries: Sequence[int] | None = None,
        draw_statement: Callable[[Statement], str] | None = None,
        context: MappingContext | None = None,
    ) -> None:
        self._statements = list(statements)
        self.review = list(review)
        self.run = run
        self.queries = queries
        self.context = context or MappingContext()
        self._score_pair = score_pair
        self._draw_statement = draw_statement

    def __len__(self) -> int:
        return len(self._statements)

    def __iter__(self) -> Iterator[Statement]:
        return iter(self._statements)

    @overload
    def __getitem__(self, index: int) -> Statement: ...
    @overload
    def __getitem__(self, index: slice) -> list[Statement]: ...
    def __getitem__(self, index: int | slice) -> Statement | list[Statement]:
        return self._statements[index]

    def __getstate__(self) -> dict[str, Any]:
        """Exclude the callbacks from pickling, because they refer to the fitted model."""
        return self.__dict__ | {"_score_pair": None, "_draw_statement": None}

    @property
    def asserted(self) -> list[Statement]:
        """The statements whose confidence is above the threshold."""
        return [statement for statement in self if statement.status == Status.ASSERTED]

    @property
    def summary(self) -> str:
        """The run's summary notes, one per line. For an empty result, they give the cause and a remedy."""
        if self.run is None:
            return f"Statements: {len(self):,}."
        return "\n".join(map(replace_control_characters, self.run.summary))

    def clusters(self) -> list[list[str]]:
        """Return the connected components of the asserted equivalences, each as a sorted list of IRIs."""
        return find_connected_components(
            (statement.subject, statement.object)
            for statement in self.asserted
            if statement.predicate in EQUIVALENCE_PREDICATES
        )

    def explain(self, a: str, b: str | None = None) -> Explanation:
        """Explain why the IRIs `a` and `b` were linked, or why not. Without `b`, explain the best statement on `a`."""
        statement = find_statement([*self.asserted, *self.review, *self], a, b, self._score_pair)
        return Explanation(statement, self._draw_statement)

    def evaluate(self, gold: Any, *, complete: bool = False) -> evaluation.Scores:
        """Evaluate against a gold standard. Unless it is `complete`, only the entities that it mentions count."""
        gold_result = read_result(gold)
        return evaluation.compute_scores(self, gold_result, complete, gold_result.context.negations)

    def save(self, target: files.PathLike | IO[bytes], format: str | None = None) -> None:
        """Write to a binary file, or atomically to a path. `format` defaults to the path's extension, or to TSV."""
        format_name = formats.choose_format(target if files.is_path(target) else None, format)
        with files.open_output(target) as file:
            exporter: formats.Exporter = plugins.load_plugin("exporters", format_name)
            exporter(self, file)

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return one row for each statement, with the columns of the TSV format."""
        import pandas

        header, *rows = delimited.iter_statement_rows(self, None)
        frame = pandas.DataFrame(rows, columns=list(header)).astype({"confidence": float})
        return frame if self.queries is None else frame.assign(query=self.queries)

    def to_rdflib(self, *, provenance: bool = False) -> "rdflib.Graph":
        """Return the asserted triples and, with `provenance`, each statement's confidence and evidence."""
        import rdflib

        ntriples = formats.serialize_to_nquads(self, self.run, use_named_graphs=False, include_provenance=provenance)
        graph = rdflib.Graph().parse(data=ntriples, format="nt")
        for prefix, namespace in PREFIXES.items():
            graph.bind(prefix, namespace)
        return graph

    def __repr__(self) -> str:
        if not self:
            return self.summary
        return f"{self.summary}\n{display.format_text_table(_PREVIEW_COLUMNS, self._format_preview_rows())}"

    def _repr_html_(self) -> str:
        return display.format_html_table(_PREVIEW_COLUMNS, self._format_preview_rows(), self.summary.splitlines())

    def _format_preview_rows(self) -> list[Sequence[object]]:
        rows: list[Sequence[object]] = [
            (subject, abbreviate_iri(predicate), object_, f"{confidence:.3f}", status)
            for subject, predicate, object_, confidence, _, status in self[: display.REPR_ROW_COUNT]
        ]
        if omitted_count := len(self) - len(rows):
            rows.append((f"and {omitted_count:,} more", "", "", "", ""))
        return rows


def read_result(source: Any) -> Result:
    """Read a file in any format that `Result.save` writes, an rdflib Graph, a DataFrame, or pairs of IRIs."""
    if isinstance(source, Result):
        return source
    statements, context = _read_statement_file(source).remove_negated()
    return Result(statements, context=context)


def _read_statement_file(source: Any) -> StatementFile:
    if has_attribute(source, "to_csv"):
        return delimited.parse_statement_table(source.to_csv(index=False), "the DataFrame")
    if isinstance(source, dict):
        source = list(source.items())
    if isinstance(source, list | tuple | set | Iterator):
        return StatementFile(list(map(_convert_to_statement, source)), MappingContext())
    return formats.read_statements(source)


def evaluate(result: Any, gold: Any, *, complete: bool = False) -> evaluation.Scores:
    """Compute precision, recall, F1, Hits@k and MRR. `result` and `gold` are anything that `read_result` accepts."""
    return read_result(result).evaluate(gold, complete=complete)


def _convert_to_statement(item: Any) -> Statement:
    """Convert a pair of IRIs, which is an owl:sameAs link, or a triple of IRIs or names. The confidence is 1."""
    if isinstance(item, Statement):
        return item
    if not isinstance(item, list | tuple) or len(item) not in (2, 3):
        raise InputError(f"Expected a pair of IRIs or a triple, got {item!r}.")
    if len(item) == 2:
        return Statement(parse_iri(item[0]), SAME_AS, parse_iri(item[1]), 1.0)
    subject, relation, object_ = map(str, item)
    if not (delimited.is_iri_or_unknown(subject) and delimited.is_iri_or_unknown(object_)):
        subject, object_ = (encode_name(name, ENTITY_NAMESPACE) for name in (subject, object_))
        return Statement(subject, encode_name(relation, RELATION_NAMESPACE), object_, 1.0)
    return Statement(*parse_predicate(relation).create_triple(parse_iri(subject), parse_iri(object_)), 1.0)
