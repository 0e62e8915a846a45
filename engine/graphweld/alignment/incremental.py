"""Lets `align` update its stored run when few entities of a large source have changed.

A run caches its aligner's state in the model store, with a content hash of each entity.
"""

import logging
from importlib.metadata import version

import numpy as np
import polars as pl

from graphweld.alignment.context import AlignmentContext
from graphweld.alignment.features import compute_entity_hashes
from graphweld.alignment.models.feature_priors import FEATURE_PRIORS
from graphweld.alignment.models.incremental import AlignerState, WarmStart
from graphweld.features.sparql_frames import encode_ids
from graphweld.linkage.models.pairs import Pairs
from graphweld.store.provenance import compute_fingerprint
from graphweld.tasks.job import RunIdentity

logger = logging.getLogger(__name__)

MIN_ENTITY_COUNT = 5000  # of all sources; a full run on fewer is fast
MAX_DRIFT = 0.05  # the fraction of either source's entities that may have changed since the last full run
# Drift is relative to at most this many entities for each link: if there are few links, a few changes may be what lets
# them propagate.
MAX_ENTITIES_PER_LINK = 4
REMOVED = -1  # the current id of an entity that no longer exists

# The keys of the cached .npz file, which are a stored format.
_LINK_KEYS = {"left": "left", "right": "right", "weight": "chance"}  # by field of Pairs
_PARAMETER_KEYS = {"weights": "weights", "link_priors": "appetites", "calibration": "calibration"}  # of AlignerState
_IRI_HASH_KEYS = "ids 0", "ids 1"
_CONTENT_HASH_KEYS = "marks 0", "marks 1"
_DRIFT_KEY = "drift"


class AlignerStateCache:
    """Reads the state of the previous run, and writes that of this one. Sides are numbered 0 (left) and 1 (right)."""

    def __init__(self, context: AlignmentContext, run_identity: RunIdentity) -> None:
        self._model_store = context.job.model_store
        self._run_identity = run_identity
        self._iri_hashes = [context.left.iris.hash(), context.right.iris.hash()]
        self._content_hashes = [compute_entity_hashes(context.left), compute_entity_hashes(context.right)]
        self._add_constraint_hashes(context)
        # A change to any of these can affect every entity.
        self._input_fingerprint = compute_fingerprint(
            version("graphweld"),
            list(FEATURE_PRIORS),
            [sorted(graph.subclass_pairs) for graph in context.graphs],
            [sorted(graph.distinct_groups["member"]) for graph in context.graphs],
        )
        self._drift = np.zeros(2)

    def load_warm_start(self) -> WarmStart | None:
        """Return the previous run's state, or None if there is none or too many entities have changed."""
        previous_run = self._run_identity.previous_run
        if not previous_run:
            return None
        arrays = self._model_store.read_cached(
            self._run_identity.id, f"{self._input_fingerprint} {previous_run.started}"
        )
        if not arrays:
            return None
        id_maps = [
            encode_ids(pl.Series(arrays[key]), iri_hashes).fill_null(REMOVED).to_numpy()
            for key, iri_hashes in zip(_IRI_HASH_KEYS, self._iri_hashes, strict=True)
        ]
        links = Pairs(**{field: arrays[key] for field, key in _LINK_KEYS.items()})
        links = Pairs.from_arrays(id_maps[0][links.left], id_maps[1][links.right], links.weight)
        intact_mask = (links.left != REMOVED) & (links.right != REMOVED)
        broken_links = links.take(~intact_mask)
        max_entity_count = MAX_ENTITIES_PER_LINK * int((links.weight > 0.5).sum())

        changed_masks = []
        drift = arrays[_DRIFT_KEY].copy()
        for side, id_map in enumerate(id_maps):
            changed_mask = self._find_changed_entities(side, id_map, arrays[_CONTENT_HASH_KEYS[side]])
            changed_mask[broken_links[side][broken_links[side] != REMOVED]] = True  # its counterpart was removed
            changed_masks.append(changed_mask)
            change_count = changed_mask.sum() + (id_map == REMOVED).sum()
            drift[side] += change_count / (min(len(changed_mask), max_entity_count) + 1)
        if drift.max() > MAX_DRIFT:
            logger.debug("Aligning from scratch: the drift %s exceeds %s", drift, MAX_DRIFT)
            return None

        self._drift = drift
        left_mask, right_mask = changed_masks
        parameters = {field: arrays[key] for field, key in _PARAMETER_KEYS.items()}
        return WarmStart(AlignerState(links.take(intact_mask), **parameters), (left_mask, right_mask))

    def save_state(self, state: AlignerState) -> None:
        arrays = {key: getattr(state.soft_links, field) for field, key in _LINK_KEYS.items()}
        arrays |= {key: getattr(state, field) for field, key in _PARAMETER_KEYS.items()}
        for side in (0, 1):
            arrays[_IRI_HASH_KEYS[side]] = self._iri_hashes[side].to_numpy()
            arrays[_CONTENT_HASH_KEYS[side]] = self._content_hashes[side]
        arrays[_DRIFT_KEY] = self._drift
        digest = f"{self._input_fingerprint} {self._run_identity.started}"
        self._model_store.write_cached(self._run_identity.id, digest, arrays)

    def _add_constraint_hashes(self, context: AlignmentContext) -> None:
        """Make an entity's content hash depend on the seeds, statements and decisions that involve it."""
        origins = context.constraints.origins
        pairs = Pairs.from_keys(np.array(list(origins), np.int64))
        origin_hashes = pl.Series(list(origins.values()), dtype=pl.String).hash().to_numpy()
        for side, opposite_side in ((0, 1), (1, 0)):
            counterpart_hashes = self._iri_hashes[opposite_side].to_numpy()[pairs[opposite_side]]
            np.add.at(self._content_hashes[side], pairs[side], counterpart_hashes ^ origin_hashes)

    def _find_changed_entities(self, side: int, id_map: np.ndarray, previous_hashes: np.ndarray) -> np.ndarray:
        """Mask the entities that are new or have a different hash. `id_map` maps previous ids to current ones."""
        content_hashes = self._content_hashes[side]
        retained_mask = id_map != REMOVED
        retained_ids = id_map[retained_mask]
        changed_mask = np.ones(len(content_hashes), bool)
        changed_mask[retained_ids] = content_hashes[retained_ids] != previous_hashes[retained_mask]
        return changed_mask


def open_state_cache(context: AlignmentContext) -> AlignerStateCache | None:
    """Return the job's cache, or None if its run is not stored or its sources are small."""
    run_identity = context.job.run_identity
    if run_identity and sum(len(graph.iris) for graph in context.graphs) >= MIN_ENTITY_COUNT:
        return AlignerStateCache(context, run_identity)
    return None
