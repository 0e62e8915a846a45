"""`Change`, the unit in which a store is modified."""

from dataclasses import dataclass, field

MAX_INCREMENTAL_TRIPLES = 20_000  # after a larger change, the views are recomputed instead of patched


@dataclass
class Change:
    """An atomic modification of a store, whose parts are applied in the order of the fields. It must be idempotent.

    `changed_triples` lets the views be patched instead of recomputed. If it is not None, it must hold, as N-Triples,
    every triple that the change adds to or removes from a source or a result.
    """

    dropped_graphs: list[str] = field(default_factory=list)  # graph IRIs
    sparql_updates: list[str] = field(default_factory=list)  # SPARQL updates
    removed_quads: str = ""  # N-Quads
    added_quad_blocks: list[bytes] = field(default_factory=list)  # N-Quads, each block of whole lines
    changed_triples: str | None = None
    modifies_sources: bool = False  # if so, decisions are suspended and resumed as a part of the change
