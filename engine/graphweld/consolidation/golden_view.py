"""A temporary copy of a store, whose merged view has only the surviving values.

The losing values are overwritten in the copy's sources, so the view's own maintenance also removes what they entail.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from graphweld.consolidation.fields import get_canonical_property
from graphweld.consolidation.records import PATH_SEPARATOR
from graphweld.consolidation.settlements import SETTLED
from graphweld.consolidation.survivorship import ALL_VALUES
from graphweld.consolidation.tables import TableBuilder
from graphweld.rdf.vocabulary import ACCEPTED_GRAPH
from graphweld.store import provenance, provenance_updates
from graphweld.store.database import MAX_INCREMENTAL_TRIPLES, Change, Database

_SLOT = ["cluster", "field"]
_QUAD = ["subject", "predicate", "object", "source_index"]


@contextmanager
def open_golden_database(builder: TableBuilder, parent_directory: Path | None = None) -> Iterator[Database]:
    """Yield the copy. That of a store on disk is made in `parent_directory`, by default that of temporary files."""
    database = builder.clustering.database
    change = _plan_overwrite(builder)
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        copy = database.create_working_copy(Path(directory)) if database.path else Database()
        with closing(copy):
            if not database.path:
                copy.store.bulk_extend(database.store)
            copy.commit(change)
            yield copy


def _plan_overwrite(builder: TableBuilder) -> Change:
    clustering = builder.clustering
    term = pl.when("is_iri").then("text").otherwise("object").alias("term")
    properties = [get_canonical_property(column, clustering.canonical_terms) for column in clustering.columns]
    values = clustering.values.with_columns(
        term, canonical_property=pl.Series(properties, dtype=pl.String).gather(clustering.values["path"])
    )
    survivors = builder.surviving_values.values.select(*_SLOT, "object", "rule", term)
    is_nested = pl.col("property").str.contains(PATH_SEPARATOR, literal=True)
    losers = values.join(survivors, on=[*_SLOT, "term"], how="anti")

    # Each property that has lost a value gets the surviving ones, unless it has them.
    carriers = losers.sort("record").unique([*_SLOT, "canonical_property"], keep="first").drop("object", "term")
    replacements = carriers.join(survivors.filter(pl.col("rule") != ALL_VALUES), on=_SLOT)
    replacements = replacements.join(values, on=[*_SLOT, "canonical_property", "term"], how="anti")
    replacements = replacements.filter(~is_nested | (pl.col("rule") == SETTLED))

    # A settled value fills a cell for which no record has a value.
    fillers = survivors.join(values, on=_SLOT, how="anti")
    first_columns = [clustering.columns[clustering.entity_fields[field].paths[0]] for field in fillers["field"]]
    fillers = fillers.with_columns(
        property=pl.Series([column.property_path for column in first_columns], dtype=pl.String),
        entity=clustering.records["entity"].gather(fillers["cluster"]),
        source_index=clustering.records["source_index"].gather(fillers["cluster"]),
    ).filter(~is_nested)
    fillers = fillers.with_columns(subject=pl.format("<{}>", "entity"), predicate=pl.format("<{}>", "property"))

    graphs = [source.graph for source in clustering.scope.sources]
    removed_quads = losers.select(_QUAD).rows()
    added_quads = replacements.select(_QUAD).rows() + fillers.select(_QUAD).rows()

    def serialize_quads(quads: list[tuple[str, str, str, int]]) -> str:
        return "".join(f"{' '.join(quad[:3])} <{graphs[quad[3]]}> .\n" for quad in quads)

    changed_triples = [f"{' '.join(quad[:3])} .\n" for quad in removed_quads + added_quads]
    # The view is refreshed if one of its inputs has a new change time. That of a source would make its runs stale.
    new_change_time = provenance.serialize_member_graph(ACCEPTED_GRAPH, provenance.get_current_time())
    return Change(
        sparql_updates=[provenance_updates.delete_description(ACCEPTED_GRAPH)],
        removed_quads=serialize_quads(removed_quads),
        added_quad_blocks=[(serialize_quads(added_quads) + new_change_time).encode()],
        changed_triples="".join(changed_triples) if len(changed_triples) <= MAX_INCREMENTAL_TRIPLES else None,
    )
