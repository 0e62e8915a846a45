"""The summary of the joint linking."""

from collections.abc import Sequence
from statistics import fmean

from graphweld.alignment.features import EntityGraph
from graphweld.alignment.joint.linker import Stage
from graphweld.alignment.options import AlignOptions
from graphweld.statements import Note, Severity, Statement, Status, find_connected_components
from graphweld.tasks.job import Job
from graphweld.tasks.summary import describe_review_count, format_count


def summarize_joint_links(
    job: Job[AlignOptions],
    graphs: Sequence[EntityGraph],
    statements: Sequence[Statement],
    stages: Sequence[Stage],
    changed_count: int | None = None,
) -> list[Note]:
    """Return the run's notes, the headline first. `changed_count` is that of the entities, after an update."""
    links = [statement for statement in statements if statement.status == Status.ASSERTED]
    entity_count = sum(int(graph.linkable_mask.sum()) for graph in graphs)
    *other_names, last_name = (source.name for source in job.sources)
    scope = f"the {format_count(entity_count, 'entity', 'entities')} of {', '.join(other_names)} and {last_name}"
    if links:
        cluster_count = len(find_connected_components((link.subject, link.object) for link in links))
        headline = (
            f"{format_count(len(links), 'link')} in {format_count(cluster_count, 'cluster')} among {scope}. "
            f"Their mean confidence is {fmean(link.confidence for link in links):.2f}."
        )
    else:
        headline = f"No links among {scope}."
    if changed_count is not None:
        headline += f" Updated for {format_count(changed_count, 'changed entity', 'changed entities')}."
    notes = [Note(headline)]
    for stage in stages[:-1]:  # the last one deduplicates, and often rightly finds nothing
        stage_notes = [note if isinstance(note, Note) else Note(note) for note in stage.outcome.summary]
        stage_headline, *details = (note for note in stage_notes if note.severity is not Severity.REVIEW)
        if links and not any(statement.status == Status.ASSERTED for statement in stage.outcome.statements):
            notes.append(Note(" ".join([stage_headline, *details[:1]]), Severity.WARNING))
        elif len(stages) == 2 or not links:
            notes += details
    return [*dict.fromkeys(notes), *describe_review_count(len(statements) - len(links))]
