"""The summary of a run of `type`."""

from collections import Counter
from collections.abc import Sequence

from graphweld.entity_typing.inputs import TypingInputs
from graphweld.features.node_features import find_typable_nodes
from graphweld.rdf.vocabulary import get_local_name
from graphweld.statements import Note, Statement, Status
from graphweld.store.provenance import Source
from graphweld.tasks.summary import describe_review_count, format_count

LISTED_CLASS_COUNT = 3


def summarize_types(sources: Sequence[Source], inputs: TypingInputs, statements: list[Statement]) -> list[Note]:
    """Return the headline, and the notes on the entities that remain untyped and on the review candidates."""
    asserted = [statement for statement in statements if statement.status == Status.ASSERTED]
    entity_ids = find_typable_nodes(inputs.graph)
    untyped_iris = inputs.graph.nodes.gather(entity_ids[~inputs.problem.typed_mask[entity_ids]]).str.strip_chars("<>")
    untyped_count = int((~untyped_iris.is_in([statement.subject for statement in asserted])).sum())
    if asserted:
        notes = [Note(_format_headline(sources[0], asserted))]
        if untyped_count:
            entities_stay = format_count(untyped_count, "entity stays", "entities stay")
            notes.append(Note(f"{entities_stay} untyped, for lack of evidence."))
    else:
        notes = [Note(f"No types: {_explain_empty_result(sources, inputs, len(entity_ids), untyped_count)}")]
    return notes + describe_review_count(len(statements) - len(asserted))


def _format_headline(source: Source, asserted: list[Statement]) -> str:
    entities = format_count(len({statement.subject for statement in asserted}), "entity", "entities")
    class_counts = Counter(get_local_name(statement.object) for statement in asserted)
    classes = ", ".join(f"{name} ({count:,})" for name, count in class_counts.most_common(LISTED_CLASS_COUNT))
    return f"{format_count(len(asserted), 'type')} for {entities} of {source.name}. Most frequent: {classes}."


def _explain_empty_result(
    sources: Sequence[Source], inputs: TypingInputs, entity_count: int, untyped_count: int
) -> str:
    graph_name = sources[0].name
    if not entity_count:
        return f"{graph_name} describes no entities with an IRI."
    if not inputs.reference.types.nnz and not inputs.reference.terms.domains_and_ranges.nnz:
        return (
            f"{sources[-1].name} has no typed entity, and no property with a domain or range. "
            "Name a graph or an ontology that has with --reference."
        )
    if not untyped_count:
        return f"every entity of {graph_name} has a class, and there is no evidence for a more specific one."
    return f"there is too little evidence for any class. Untyped entities in {graph_name}: {untyped_count:,}."
