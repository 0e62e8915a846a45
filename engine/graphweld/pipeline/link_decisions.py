"""Finds the predicate of a decision on a row and an entity that no run has stored a statement about."""

from contextlib import suppress

from graphweld.errors import InputError
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.reconciliation.columns import resolve_column
from graphweld.reconciliation.options import LinkOptions
from graphweld.statements import Triple
from graphweld.store import provenance
from graphweld.store.database import Database
from graphweld.store.sources import mentions_iri


def resolve_unstored_triple(database: Database, first_iri: str, second_iri: str) -> Triple:
    """Use the property of the run of `link` between the sources of the two IRIs, or else owl:sameAs.

    Raises InputError if the runs on those sources have several predicates.
    """
    source_by_name = {source.name: source for source in provenance.read_sources(database.store)}

    def is_in_source(iri: str, source_name: str) -> bool:
        return source_name in source_by_name and mentions_iri(database, source_by_name[source_name], iri)

    triples = set()
    for run in provenance.read_runs(database.store):
        if run.task == "link":
            for row, entity in ((first_iri, second_iri), (second_iri, first_iri)):
                if is_in_source(row, run.inputs[0]) and is_in_source(entity, run.inputs[-1]):
                    options = LinkOptions.from_settings(run.settings)
                    with suppress(InputError):  # the table has lost the column since
                        column = resolve_column(database.store, source_by_name[run.inputs[0]], options)
                        triples.add((row, column.link_property, entity))
                    break
        elif run.task == "align" and all(
            any(is_in_source(iri, name) for name in run.inputs) for iri in (first_iri, second_iri)
        ):
            triples.add((first_iri, SAME_AS, second_iri))
    if len(triples) > 1:
        predicates = " or ".join(sorted(predicate for _, predicate, _ in triples))
        raise InputError(f"Several runs link {first_iri} and {second_iri}. Give the `predicate`: {predicates}.")
    return next(iter(triples), (first_iri, SAME_AS, second_iri))
