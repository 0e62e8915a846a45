"""The summary of a run of `link`."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from graphweld.rdf.vocabulary import abbreviate_iri, get_local_name
from graphweld.reconciliation.explanation import CellExplainer
from graphweld.reconciliation.link_context import LinkContext
from graphweld.reconciliation.models.column_linker import ColumnLinker
from graphweld.statements import Note, Severity, Statement, Status
from graphweld.tasks.summary import describe_review_count, format_count

EXAMPLE_COUNT = 3
MAX_EXAMPLE_LENGTH = 40  # characters


def summarize_links(context: LinkContext, linker: ColumnLinker, statements: list[Statement]) -> list[Note]:
    links = [statement for statement in statements if statement.status == Status.ASSERTED]
    mentions = context.cells.mentions
    linked_rows = {link.subject for link in links}
    rows = format_count(mentions["row"].n_unique(), "cell")
    entities = format_count(len({link.object for link in links}), "entity", "entities")
    link_property = abbreviate_iri(context.column.link_property)
    notes = [Note(f"Linked {len(linked_rows):,} of {rows} of {context.column.name} to {entities}, by {link_property}.")]
    if skipped_count := context.cells.skipped_row_count:
        notes.append(Note(f"Skipped {format_count(skipped_count, 'row')} with an empty cell or a placeholder."))
    notes += _describe_names(context)
    explainer = CellExplainer(context, linker)
    fields = [explainer.format_field(column, paths[0]) for column, paths in linker.paths_by_column.items()]
    if fields:
        notes.append(Note(f"Context: {', '.join(fields)}."))

    pairs = linker.scored.pairs
    match_probabilities = np.bincount(pairs.left, pairs.weight, len(linker.record_mentions))[linker.mention_records]
    unlinked = mentions.with_columns(is_ambiguous=match_probabilities > max(context.job.options.threshold, 0.5))
    unlinked = unlinked.filter(~pl.col("row").is_in(list(linked_rows)))
    if len(ambiguous := unlinked.filter("is_ambiguous")):
        remedy = "Add a column that tells them apart, or give --class."
        notes.append(Note(f"Several entities fit {_describe_cells(ambiguous)}. {remedy}"))
    if len(unmatched := unlinked.filter(~pl.col("is_ambiguous"))):
        notes.append(Note(f"No match for {_describe_cells(unmatched)}."))
    return notes + describe_review_count(len(statements) - len(links))


def _describe_names(context: LinkContext) -> Iterable[Note]:
    def format_properties(property_ids: list[int]) -> str:
        return ", ".join(map(get_local_name, context.catalogue.iris.gather(property_ids)))

    graph_name = context.job.sources[-1].name
    selected, declined = context.name_properties
    if selected:
        yield Note(f"Looked the cells up in {format_properties(selected)} of {graph_name}.")
    if declined:
        yield Note(
            f"Cells occur in {format_properties(declined)} of {graph_name}, which seems not to name its entities. "
            "If it does, give it as --name-property."
        )
    if context.problem.reference.names.is_empty():
        remedy = "Give the property that holds the names as --name-property."
        yield Note(f"No entity of {graph_name} has a name. {remedy}", Severity.WARNING)


def _describe_cells(mentions: pl.DataFrame) -> str:
    """Count `mentions`, and quote the most frequent texts."""
    counts = mentions.group_by("text").len().sort(-pl.col("len").cast(pl.Int64), "text")
    examples = ", ".join(f'"{text[:MAX_EXAMPLE_LENGTH]}"' for text in counts["text"].head(EXAMPLE_COUNT))
    return f"{format_count(len(mentions), 'cell')}: {examples}{', …' if len(counts) > EXAMPLE_COUNT else ''}"
