"""The summary of a run of `match`."""

from collections import Counter
from collections.abc import Sequence

from graphweld.features.ontology import Ontology
from graphweld.linkage.models.pairs import Pairs
from graphweld.rdf.vocabulary import abbreviate_iri
from graphweld.statements import Note, Statement, Status
from graphweld.store.provenance import Source
from graphweld.tasks.summary import describe_review_count, format_count

MAX_LISTED_FACTORS = 10


def summarize_matches(
    sources: Sequence[Source], ontologies: tuple[Ontology, Ontology], statements: list[Statement], dropped_count: int
) -> list[Note]:
    """Return the headline, and the notes on the matches that the repair dropped and on the review candidates."""
    predicate_counts = Counter(
        abbreviate_iri(statement.predicate) for statement in statements if statement.status == Status.ASSERTED
    )
    notes = [Note(_format_headline(sources, ontologies, predicate_counts))]
    if dropped_count:
        matches = format_count(dropped_count, "match", "matches")
        notes.append(Note(f"Dropped {matches} that would make a class unsatisfiable."))
    return notes + describe_review_count(len(statements) - predicate_counts.total())


def summarize_scale_factors(ontologies: tuple[Ontology, Ontology], scale_factors: Pairs) -> list[Note]:
    """Return a note for each pair of properties whose numbers differ by a factor, which is the pair's weight."""
    listed = scale_factors.take(slice(MAX_LISTED_FACTORS))
    rows = zip(
        ontologies[0].iris.gather(listed.left), ontologies[1].iris.gather(listed.right), listed.weight, strict=True
    )
    notes = []
    for left_iri, right_iri, factor in rows:
        larger_iri, smaller_iri = (right_iri, left_iri) if abs(factor) >= 1 else (left_iri, right_iri)
        ratio = factor if abs(factor) >= 1 else 1 / factor
        notes.append(
            Note(f"Kept apart: the values of {larger_iri} are {format_factor(ratio)} times those of {smaller_iri}.")
        )
    if unlisted_count := scale_factors.size - listed.size:
        notes.append(Note(f"Kept apart for a constant factor too: {format_count(unlisted_count, 'more pair')}."))
    return notes


def format_factor(factor: float) -> str:
    """Round to four significant digits, without an exponent for the factors of common units.

    >>> format_factor(59.9999), format_factor(1e6)
    ('60', '1,000,000')
    """
    return f"{float(f'{factor:.4g}'):,.12g}"


def _format_headline(
    sources: Sequence[Source], ontologies: tuple[Ontology, Ontology], predicate_counts: Counter[str]
) -> str:
    """Count the asserted matches, or give the reason why there are none."""
    term_counts = [int(ontology.terms.native_mask.sum()) for ontology in ontologies]
    both_sources = " and ".join(
        f"{source.name} ({format_count(term_count, 'term')})"
        for source, term_count in zip(sources, term_counts, strict=True)
    )
    if predicate_counts:
        breakdown = ", ".join(f"{count:,} {predicate}" for predicate, count in predicate_counts.most_common())
        return f"{format_count(predicate_counts.total(), 'match', 'matches')} between {both_sources}: {breakdown}."
    if 0 in term_counts:
        return f"No matches: {sources[term_counts.index(0)].name} has no classes, properties or concepts."
    shared_iri_count = int(ontologies[0].iris.is_in(ontologies[1].iris.implode()).sum())
    if shared_iri_count > min(term_counts) / 2:
        shared_terms = "their terms" if shared_iri_count >= min(term_counts) else f"{shared_iri_count:,} of their terms"
        return f"No matches: {both_sources} use the same IRIs for {shared_terms} already."
    return (
        f"No matches between {both_sources}: their terms share too few names, neighbours and instances. "
        "If they do overlap, give a few known pairs with --seeds."
    )
