"""Applies the triples maps of a logical source to one batch, and serializes the result as N-Quads."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from graphweld.conversion.rml.batches import DATATYPE_COLUMN, TEXT_COLUMN, Batch
from graphweld.conversion.rml.definitions import LogicalSource, PredicateObjectMap, RmlMapping, TermMap, TriplesMap
from graphweld.conversion.rml.terms import TermConstraint, TermGenerator
from graphweld.tables.nested import ROW_INDEX_PREFIX

_DEFAULT_GRAPH_TERMS = ["<http://www.w3.org/ns/r2rml#defaultGraph>", "<http://w3id.org/rml/defaultGraph>"]


class SerializedBatch(NamedTuple):
    nquads: bytes  # complete lines
    triple_count: int
    skipped_counts: Counter[TermConstraint]


class _JoinIndexKey(NamedTuple):
    """Identifies the build side of a join, which several referencing object maps may share."""

    parent_name: str
    key_maps: tuple[TermMap, ...]


class BatchSerializer:
    """Serializes batches independently of each other. Call `index_join_parent` for each join first."""

    def __init__(self, mapping: RmlMapping, base: str | None, skip_invalid: bool) -> None:
        self._mapping = mapping
        self._base = base
        self._skip_invalid = skip_invalid
        self._join_indexes: dict[_JoinIndexKey, pl.DataFrame] = {}

    def index_join_parent(self, predicate_object_map: PredicateObjectMap, parent_batches: Iterable[Batch]) -> None:
        """Store the subjects and join keys of a parent triples map. `parent_batches` are read only if necessary."""
        index_key = _get_join_index_key(predicate_object_map)
        if index_key in self._join_indexes:
            return
        parent = self._mapping.triples_maps[index_key.parent_name]
        frames = []
        for batch in parent_batches:
            # Skipped values are not counted here, but when the parent itself is serialized.
            generator = TermGenerator(batch, parent.logical_source, self._skip_invalid)
            subjects = self._generate_subjects(generator, parent, "object")
            frames.append(_combine_terms(generator, [subjects], index_key.key_maps))
        self._join_indexes[index_key] = pl.concat(frames).unique(maintain_order=True).rechunk()

    def serialize_batch(self, batch: Batch, logical_source: LogicalSource) -> SerializedBatch:
        """Apply every triples map of `logical_source`. This modifies no state, so it may run in parallel."""
        generator = TermGenerator(batch, logical_source, self._skip_invalid)
        line_columns = []
        for triples_map in self._mapping.list_triples_maps(logical_source):
            self._generate_subjects(generator, triples_map, "subject")  # validates them, even if nothing uses them
            for predicate_object_map in triples_map.predicate_object_maps:
                graph_maps: Sequence[TermMap | None] = predicate_object_map.graphs or (None,)
                for graph_map in graph_maps:
                    line_columns.append(self._generate_lines(generator, triples_map, predicate_object_map, graph_map))
        nquads = b"".join(lines.str.join("\n").cast(pl.Binary).item() + b"\n" for lines in line_columns if len(lines))
        return SerializedBatch(nquads, sum(map(len, line_columns)), generator.skipped_counts)

    def _generate_subjects(self, generator: TermGenerator, triples_map: TriplesMap, column_name: str) -> pl.DataFrame:
        return generator.generate_terms(triples_map.subject, triples_map.base or self._base, column_name)

    def _generate_lines(
        self,
        generator: TermGenerator,
        triples_map: TriplesMap,
        predicate_object_map: PredicateObjectMap,
        graph_map: TermMap | None,
    ) -> pl.Series:
        """Return the distinct N-Quads lines of one predicate-object map in one graph. None is the default graph."""
        base = triples_map.base or self._base
        term_map_by_column = {
            "subject": triples_map.subject,
            "predicate": predicate_object_map.predicate,
            "object": predicate_object_map.object,
            "graph": graph_map,
        }
        term_frames = [
            generator.generate_terms(term_map, base, column_name)
            for column_name, term_map in term_map_by_column.items()
            if term_map
        ]
        child_key_maps = [condition.child for condition in predicate_object_map.join_conditions]
        if predicate_object_map.parent_name and not child_key_maps:
            parent = self._mapping.triples_maps[predicate_object_map.parent_name]
            term_frames.append(self._generate_subjects(generator, parent, "object"))
        quads = _combine_terms(generator, term_frames, child_key_maps)
        if child_key_maps:
            join_index = self._join_indexes[_get_join_index_key(predicate_object_map)]
            quads = quads.join(join_index, _list_key_columns(child_key_maps), maintain_order="left")

        terms = [pl.col("subject"), pl.col("predicate"), pl.col("object")]
        if graph_map:
            terms.append(pl.col("graph").replace(_DEFAULT_GRAPH_TERMS, ""))
        line = pl.concat_str(*terms, pl.lit("."), separator=" ").alias("line")
        return quads.with_columns(line)["line"].unique(maintain_order=True)


def _get_join_index_key(predicate_object_map: PredicateObjectMap) -> _JoinIndexKey:
    parent_key_maps = tuple(condition.parent for condition in predicate_object_map.join_conditions)
    return _JoinIndexKey(predicate_object_map.parent_name, parent_key_maps)


def _list_key_columns(key_maps: Sequence[TermMap]) -> list[str]:
    return [f"key {key_index}" for key_index in range(len(key_maps))]


def _combine_terms(
    generator: TermGenerator, term_frames: list[pl.DataFrame], key_maps: Sequence[TermMap]
) -> pl.DataFrame:
    """Combine terms and join keys within each row, and drop the index columns and the incomplete combinations."""
    key_frames = [
        generator.evaluate_expression(key_map).drop(DATATYPE_COLUMN).rename({TEXT_COLUMN: column_name})
        for key_map, column_name in zip(key_maps, _list_key_columns(key_maps), strict=True)
    ]
    combinations = generator.batch.join_frames([*term_frames, *key_frames])
    return combinations.select(pl.exclude(f"^{ROW_INDEX_PREFIX}.*$")).drop_nulls()
