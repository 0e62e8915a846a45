"""The summary of a `relate` run."""

from collections import Counter

import polars as pl

from graphweld.rdf.vocabulary import NONE_OF_THESE
from graphweld.relation_prediction.features import RelationGraph
from graphweld.relation_prediction.prediction import RelationRanking
from graphweld.statements import Note, Statement, Status
from graphweld.tasks.summary import describe_review_count, format_count

MAX_LISTED_RELATIONS = 6
# By field of `MiningLimits`.
_LIMIT_TEMPLATES = {
    "max_edges": "patterns of {} edges",
    "max_patterns": "{:,} patterns for one relation",
    "max_edge_visits": "{:,} visits of edges for one relation",
    "max_matches": "{:,} matches of one pattern",
}


def summarize_ranking(
    ranking: RelationRanking,
    stored_statements: list[Statement],
    pairs: pl.DataFrame,
    graph: RelationGraph,
    source_name: str,
) -> list[Note]:
    """Summarize the `ranking` of `pairs`. `stored_statements` are its assertions and review candidates."""
    get_label = graph.vocabulary.get_label
    asserted_counts = Counter(
        statement.predicate for statement in stored_statements if statement.status == Status.ASSERTED
    )
    headline = f"Named the relation of {asserted_counts.total():,} of {format_count(len(pairs), 'pair')}"
    headline += f" in {source_name}"
    if asserted_counts:
        headline += ": " + _format_list([f"{count:,} {get_label(iri)}" for iri, count in asserted_counts.most_common()])
    notes = [Note(f"{headline}.")]

    encoded_pairs = graph.encode_pairs(pairs)
    unknown_id = graph.typed_graph.unknown_entity_id
    unknown_count = int(((encoded_pairs.head == unknown_id) | (encoded_pairs.tail == unknown_id)).sum())
    none_count = sum(statement.predicate == NONE_OF_THESE for statement in ranking.list_best_statements())
    for pair_count, description in (
        (ranking.stated_pair_count, "with a relation that is stated already"),
        (none_count, "most likely with none of the relations"),
        (unknown_count, "with an entity that the graph lacks"),
    ):
        if pair_count:
            notes.append(Note(f"{format_count(pair_count, 'pair')} {description}."))

    notes += describe_review_count(len(stored_statements) - asserted_counts.total())
    if ranking.rare_relations:
        rare_labels = _format_list([get_label(iri) for iri in ranking.rare_relations])
        notes.append(Note(f"The graph has few examples, or none, of {rare_labels}."))
    for name, value in ranking.reached_limits.items():
        notes.append(Note(f"Mining stopped at its limit of {_LIMIT_TEMPLATES[name].format(value)}."))
    return notes


def _format_list(items: list[str]) -> str:
    text = ", ".join(items[:MAX_LISTED_RELATIONS])
    return f"{text}, …" if len(items) > MAX_LISTED_RELATIONS else text
