"""The report of an integration: one self-contained HTML page without scripts."""

from collections import Counter
from collections.abc import Sequence
from importlib import resources
from itertools import groupby
from typing import NamedTuple

import jinja2

from graphweld.evidence import replace_control_characters
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import Statement, Status
from graphweld.store import canonical_iris, merged, provenance, runs, staleness
from graphweld.store.database import Database
from graphweld.store.entity_description import EntityDescriber
from graphweld.store.provenance import Run
from graphweld.store.review import ReviewItem

MAX_LISTED_ROWS = 50
_MAX_LISTED_TERM_CLUSTERS = 4 * MAX_LISTED_ROWS
_HISTOGRAM_BIN_COUNT = 20
# The tasks that the report covers, in the order of their sections.
_TITLE_BY_TASK = {"match": "Terms", "align": "Links", "type": "Types", "complete": "New facts", "relate": "Relations"}

ConflictRow = tuple[str, str, str, str]  # entity, property, value and source


class _HistogramBin(NamedTuple):
    asserted_count: int
    review_count: int


class _StepSummary(NamedTuple):
    """What the report shows of one run."""

    run: Run
    title: str
    asserted: list[Statement]
    review_count: int
    histogram: list[_HistogramBin]

    @property
    def sample(self) -> list[Statement]:
        """A systematic sample of at most MAX_LISTED_ROWS asserted statements."""
        stride = len(self.asserted) // MAX_LISTED_ROWS + 1
        return self.asserted[::stride]


class _ConflictGroup(NamedTuple):
    """The conflicting values of one property of one entity."""

    entity: str
    property: str
    rows: list[ConflictRow]


def render_report(database: Database, conflicts: Sequence[ConflictRow], review_items: list[ReviewItem]) -> str:
    """Render the report of a store that has a merged view. `conflicts` must be ordered by entity and property."""
    store = database.store
    merger = merged.Merger.from_store(store)
    assert merger
    source_by_graph = {source.graph: source for source in provenance.read_sources(store)}
    steps = [
        _summarize_run(database, run)
        for run in provenance.read_runs(store)
        if run.graph in merger.result_graphs and run.task in _TITLE_BY_TASK
    ]
    steps.sort(key=lambda step: list(_TITLE_BY_TASK).index(step.run.task))

    # The members of a cluster are in N-Triples syntax.
    clusters = canonical_iris.group_by_canonical_iri(merged.read_canonical_iris(store))
    matched_terms = {f"<{iri}>" for iri in _collect_matched_terms(steps)}
    term_clusters = [members for members in clusters.values() if not matched_terms.isdisjoint(members)]

    conflict_groups = [
        _ConflictGroup(entity, property_iri, list(rows))
        for (entity, property_iri), rows in groupby(conflicts, key=lambda row: row[:2])
    ]
    conflict_count_by_property = Counter(group.property for group in conflict_groups)
    # A conflict is most informative for a property on which the sources rarely conflict.
    conflict_groups.sort(key=lambda group: conflict_count_by_property[group.property])

    ((triple_count,),) = provenance.select_rows(store, "(COUNT(*) AS ?n)", "?s ?p ?o", database.get_merged_graph())
    describer = EntityDescriber(store)
    return _load_template().render(
        stylesheet=_read_resource_text("style.css"),
        sources=[source_by_graph[graph] for graph in merger.source_graphs],
        steps=steps,
        staleness_notice=staleness.describe_staleness(store),
        triple_count=int(triple_count),
        merged_entity_count=len(clusters) - len(term_clusters),
        term_clusters=[[term[1:-1] for term in members] for members in term_clusters],
        conflict_groups=conflict_groups[:MAX_LISTED_ROWS],
        conflict_count_by_property=conflict_count_by_property,
        review_items=review_items,
        get_label=describer.get_label,
        is_known_iri=describer.is_known_iri,
        max_listed_rows=MAX_LISTED_ROWS,
        max_listed_term_clusters=_MAX_LISTED_TERM_CLUSTERS,
    )


def _summarize_run(database: Database, run: Run) -> _StepSummary:
    statements = runs.read_current_statements(database, run)
    asserted = [statement for statement in statements if statement.status == Status.ASSERTED]
    review_count = len(statements) - len(asserted)
    return _StepSummary(run, _TITLE_BY_TASK[run.task], asserted, review_count, _compute_histogram(statements))


def _compute_histogram(statements: Sequence[Statement]) -> list[_HistogramBin]:
    """Count the asserted statements and the review candidates in confidence bins of equal width."""
    counts = Counter(
        (min(int(statement.confidence * _HISTOGRAM_BIN_COUNT), _HISTOGRAM_BIN_COUNT - 1), statement.status)
        for statement in statements
    )
    return [
        _HistogramBin(counts[bin_index, Status.ASSERTED], counts[bin_index, Status.REVIEW])
        for bin_index in range(_HISTOGRAM_BIN_COUNT)
    ]


def _collect_matched_terms(steps: Sequence[_StepSummary]) -> set[str]:
    """Return the classes and properties that are the subject of an asserted correspondence."""
    correspondences = (statement for step in steps if step.run.task == "match" for statement in step.asserted)
    return {statement.subject for statement in correspondences if statement.predicate != SAME_AS}


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_format_template_value,
    )
    return environment.from_string(_read_resource_text("report.html"))


def _format_template_value(value: object) -> object:
    """Group the digits of an integer and sanitize a string. Markup, a subclass of `str`, must stay as it is."""
    if type(value) is int:
        return f"{value:,}"
    if type(value) is str:
        return replace_control_characters(value)
    return value


def _read_resource_text(file_name: str) -> str:
    return resources.files("graphweld.results").joinpath(file_name).read_text("utf-8")
