"""The summary of an `align` run, with a diagnosis if it has few links."""

import numpy as np

from graphweld.alignment.context import AlignmentContext
from graphweld.alignment.evidence_formatter import format_path
from graphweld.alignment.models.deduplication.clustering import find_components
from graphweld.alignment.models.link_model import LinkModel
from graphweld.linkage.constraints import summarize_constraints
from graphweld.linkage.models.pairs import Pairs
from graphweld.statements import Note
from graphweld.tasks.summary import describe_review_count, format_count

LOW_LINK_FRACTION = 0.01  # of the smaller source's entities; a result with no more links gets a diagnosis
UNDECIDED_TEXT = (
    "The data cannot tell whether the sources overlap: the most similar pairs are no more frequent than lookalikes "
    "would be. So they wait for review. Accept a few that are right, or give them as --seeds."
)
REFERENCES_TEXT = (
    "Most similar pairs agree only in values that records with other names share, as works by one artist do, so they "
    "are not asserted. graphweld model takes such rows apart; if the pairs are right, give a few as --seeds."
)
WIDE_RANGE = 0.2  # of the expected precision; a wider range gets advice


def summarize_alignment(
    context: AlignmentContext, model: LinkModel, link_mask: np.ndarray, reported_mask: np.ndarray
) -> list[Note]:
    """Return the run's notes, the headline first.

    `reported_mask` marks the model's scored pairs that are in the result: as links if they are in `link_mask`.
    """
    pairs = model.scored_pairs.pairs
    links = pairs.take(link_mask & reported_mask)
    review_candidates = pairs.take(reported_mask & ~link_mask)
    entity_counts = [int(graph.linkable_mask.sum()) for graph in context.graphs]
    lines = [_format_headline(context, links, entity_counts)]
    inferred_links = _select_inferred_links(context, links)
    if inferred_links.size:
        lines.append(_describe_precision(model, inferred_links))
    if links.size:
        lines.append(_describe_overlap(context, model, link_mask, entity_counts))
    if model.has_only_references:
        lines.append(REFERENCES_TEXT)
    elif model.calibration.is_undecided and review_candidates.size:
        lines.append(UNDECIDED_TEXT)
    elif links.size <= LOW_LINK_FRACTION * min(entity_counts):
        lines.append(_diagnose_few_links(context, int(link_mask.sum()), links.size, review_candidates))
        lines += _describe_surrogate_keys(context, model)
    lines += describe_review_count(review_candidates.size)
    lines += summarize_constraints(context.job, context.constraints, pairs.keys[link_mask], "owl:sameAs link")
    if not context.problem.is_deduplication:
        for entity_ids, source in zip((links.left, links.right), context.job.sources, strict=True):
            if multi_link_count := int((np.bincount(entity_ids) > 1).sum()):
                lines.append(
                    f"Several counterparts were found for {multi_link_count:,} of the entities in {source.name}."
                )
    for graph, source in zip(context.graphs, context.job.sources, strict=True):
        if graph.blank_record_count:
            blank_nodes = format_count(graph.blank_record_count, "blank node")
            lines.append(f"Not linked for want of an IRI: {blank_nodes} in {source.name}.")
    lines += context.get_notes()
    return [line if isinstance(line, Note) else Note(line) for line in lines]


def _format_headline(context: AlignmentContext, links: Pairs, entity_counts: list[int]) -> str:
    sources = " and ".join(
        f"{source.name} ({format_count(entity_count, 'entity', 'entities')})"
        for source, entity_count in zip(context.job.sources, entity_counts, strict=True)
    )
    scope = f"within {sources}" if context.problem.is_deduplication else f"between {sources}"
    if not links.size:
        return f"No links {scope}."
    return f"{format_count(links.size, 'link')} {scope}. Their mean confidence is {links.weight.mean():.2f}."


def _select_inferred_links(context: AlignmentContext, links: Pairs) -> Pairs:
    """Leave out the links that the user or a source gave."""
    constraints = context.problem.constraints
    return links.take(~np.isin(links.keys, constraints.seeds.concatenate(constraints.must_link).keys))


def _describe_precision(model: LinkModel, inferred_links: Pairs) -> str:
    lower, upper = model.calibration.estimate_precision_range(inferred_links.weight)
    text = (
        f"Expected precision of the inferred links: {inferred_links.weight.mean():.2f}, "
        f"probably between {np.floor(100 * lower) / 100:.2f} and {np.ceil(100 * upper) / 100:.2f}."
    )
    if upper - lower > WIDE_RANGE:
        text += " A few review decisions narrow that."
    return text


def _describe_overlap(
    context: AlignmentContext, model: LinkModel, link_mask: np.ndarray, entity_counts: list[int]
) -> str:
    """Count the entities that are expected to have a counterpart that can be found, or that are duplicates."""
    pairs = model.scored_pairs.pairs
    if context.problem.is_deduplication:
        cluster_sizes = np.bincount(find_components(pairs.take(link_mask), len(context.left.iris)))
        cluster_sizes = cluster_sizes[cluster_sizes > 1]
        duplicate_fraction = (cluster_sizes - 1).sum() / max(entity_counts[0], 1)
        return (
            f"{format_count(len(cluster_sizes), 'cluster')} of up to {cluster_sizes.max():,} entities: "
            f"{_format_percentage(duplicate_fraction)} of the entities repeat another."
        )
    parts = []
    for side, graph in enumerate(context.graphs):
        probabilities = np.bincount(pairs[side], pairs.weight, len(graph.iris)).clip(max=1)
        fraction = probabilities[graph.linkable_mask].sum() / max(entity_counts[side], 1)
        parts.append(f"{_format_percentage(fraction)} of {context.job.sources[side].name}")
    return f"Estimated overlap: {' and '.join(parts)}."


def _format_percentage(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.1 else f"{fraction:.1%}"


def _describe_surrogate_keys(context: AlignmentContext, model: LinkModel) -> list[str]:
    """Name the withheld keys, if both sources have one, so that a user may have expected them to be compared."""
    names = [
        ", ".join(map(format_path, graph.fields.gather(model.field_selector.get_withheld_fields(side))))
        for side, graph in enumerate(context.graphs)
    ]
    if context.problem.is_deduplication or not all(names):
        return []
    keys = " and ".join(f"{name} of {source.name}" for name, source in zip(names, context.job.sources, strict=True))
    return [f"Ignored as surrogate keys: {keys}. If the sources share them, three --seeds that agree in them show it."]


def _diagnose_few_links(
    context: AlignmentContext, selected_count: int, reported_count: int, review_candidates: Pairs
) -> str:
    """Return the most probable cause. `selected_count` counts the links before any are filtered out."""
    job = context.job
    named_graphs = [(source.name, graph) for source, graph in zip(job.sources, context.graphs, strict=True)]
    for name, graph in named_graphs:
        if not graph.linkable_mask.any():
            if graph.blank_record_count:
                return f"The records of {name} are blank nodes. Give them IRIs to link them."
            return f"{name} describes no entities with an IRI. Classes and properties are not entities."
    shared_iri_count = context.constraints.shared_iri_count
    if shared_iri_count > (1 - LOW_LINK_FRACTION) * min(graph.linkable_mask.sum() for graph in context.graphs):
        return "The sources use the same IRIs for their entities already."
    if selected_count - shared_iri_count > 2 * reported_count:
        return "The other links are outside the classes that were asked for."
    if job.options.threshold > 0.5 and (review_candidates.weight > 0.5).any():
        return f"Few pairs reach the threshold of {job.options.threshold}. Try a lower --threshold."
    remedy = "more known pairs with --seeds" if job.seeds else "a few known pairs with --seeds"
    for name, graph in named_graphs:
        if graph.values.is_empty():
            return f"No entity of {name} has a name or a literal value, and structure needs a start. Give {remedy}."
    if context.problem.is_deduplication:
        return "Its entities are not alike enough to be duplicates. --top-k 1 lists the nearest to each."
    return (
        "Their entities share too few names, values and neighbours, so the sources seem to describe different things. "
        f"If they do overlap, give {remedy}."
    )
