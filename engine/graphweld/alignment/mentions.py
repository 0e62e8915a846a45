"""Handles an IRI that one source describes and the other only mentions, as the object of triples.

Linking the entity to its own mention would use up its one link, although the other source may describe it under another
IRI. So the mention is linked to a proxy: an unlinkable copy of the entity that has only its edges. That link is
evidence for the neighbours of both, and is never reported, because the mention and the proxy have the same alias.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from graphweld.alignment.features import EntityGraph
from graphweld.features.sparql_frames import encode_ids

_ALIAS_PREFIX = "mention of "  # no IRI contains a space


def detach_mentions(left: EntityGraph, right: EntityGraph) -> tuple[list[EntityGraph], int]:
    """Return both graphs with aliases and proxies, and the number of mentioned IRIs. Entities keep their ids."""
    graphs = [left, right]
    mention_count = 0
    for describing_side, mentioning_side in ((0, 1), (1, 0)):
        describing = graphs[describing_side]
        mentioning = graphs[mentioning_side]
        mention_ids = np.flatnonzero(mentioning.linkable_mask & ~mentioning.described_mask)
        entity_ids = encode_ids(mentioning.iris.gather(mention_ids), describing.iris).fill_null(-1).to_numpy()
        described_mask = np.isin(entity_ids, np.flatnonzero(describing.linkable_mask & describing.described_mask))
        if described_mask.any():
            graphs[describing_side] = _append_proxies(describing, entity_ids[described_mask])
            labels = describing.labels.gather(entity_ids[described_mask])
            graphs[mentioning_side] = _rename_mentions(mentioning, mention_ids[described_mask], labels)
            mention_count += int(described_mask.sum())
    return graphs, mention_count


def get_original_iris(graph: EntityGraph) -> pl.Series:
    """Return each entity's IRI in place of its alias. A proxy has the IRI of its entity."""
    return graph.iris.str.strip_prefix(_ALIAS_PREFIX)


def _rename_mentions(graph: EntityGraph, mention_ids: np.ndarray, labels: pl.Series) -> EntityGraph:
    """`mention_ids` are ascending. `labels` name them in evidence."""
    linkable_mask = graph.linkable_mask.copy()
    linkable_mask[mention_ids] = False
    return replace(
        graph,
        iris=graph.iris.clone().scatter(mention_ids, _ALIAS_PREFIX + graph.iris.gather(mention_ids)),
        labels=graph.labels.clone().scatter(mention_ids, labels),
        linkable_mask=linkable_mask,
    )


def _append_proxies(graph: EntityGraph, entity_ids: np.ndarray) -> EntityGraph:
    proxy_count = len(entity_ids)
    proxy_ids = len(graph.iris) + np.arange(proxy_count)
    proxy_edges = [
        graph.edges.with_columns(
            pl.col(end).replace_strict(entity_ids, proxy_ids, default=None, return_dtype=pl.Int32)
        ).drop_nulls()
        for end in ("head", "tail")
    ]
    return replace(
        graph,
        iris=pl.concat([graph.iris, _ALIAS_PREFIX + graph.iris.gather(entity_ids)]),
        labels=pl.concat([graph.labels, graph.labels.gather(entity_ids)]),
        linkable_mask=np.pad(graph.linkable_mask, (0, proxy_count)),
        described_mask=np.pad(graph.described_mask, (0, proxy_count)),
        edges=pl.concat([graph.edges, *proxy_edges]).sort(pl.all()),
    )
