"""What the neural methods of `align` share: their limits, pseudo-seeds and training checkpoints."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from graphweld.alignment.context import AlignmentContext
from graphweld.alignment.models.aligner import Aligner, FeatureFactory, LinkMultiplicity
from graphweld.errors import InputError, ResourceLimitError
from graphweld.evidence import Origin
from graphweld.linkage.models.pairs import Pairs
from graphweld.store.model_store import TrainingCheckpoint
from graphweld.store.provenance import compute_fingerprint
from graphweld.tasks.summary import format_count

if TYPE_CHECKING:
    from graphweld.alignment.models.neural.embedding_features import EmbeddingAligner

MAX_ENTITY_COUNT = 200_000  # of one source, because the nearest neighbour search compares all pairs
MIN_SEED_COUNT = 50  # with fewer, pseudo-seeds are added
MIN_PSEUDO_SEED_PROBABILITY = 0.99


def check_sources(context: AlignmentContext) -> None:
    """Raise InputError unless there are two sources, each with at most MAX_ENTITY_COUNT entities."""
    method = context.job.options.method
    if context.problem.is_deduplication:
        raise InputError(
            f"The method {method} needs two sources; got one. The default `method` finds the duplicates in one source."
        )
    entity_count = max(len(context.problem.left), len(context.problem.right))
    if entity_count > MAX_ENTITY_COUNT:
        raise ResourceLimitError(
            f"The method {method} takes at most {MAX_ENTITY_COUNT:,} entities in a source; got {entity_count:,}. "
            "Use the default `method`."
        )


def ensure_training_pairs(context: AlignmentContext, multiplicity: LinkMultiplicity | None) -> None:
    """Add pseudo-seeds to `context` if it has few training pairs. Raises InputError if it still has none."""
    if _get_training_pairs(context).size < MIN_SEED_COUNT:
        _add_pseudo_seeds(context, multiplicity)
    if not _get_training_pairs(context).size:
        raise InputError(
            f"The method {context.job.options.method} has no pairs to learn from. Give known pairs with `seeds`."
        )


def create_feature_factory(
    context: AlignmentContext, network: "EmbeddingAligner", name_embeddings: np.ndarray | None = None
) -> FeatureFactory:
    """Return the factory of features that train `network`, which takes `name_embeddings` as its input."""
    from graphweld.alignment.models.neural.embedding_features import EmbeddingFeatures

    train_network = partial(_train_network, context, network, name_embeddings)
    uses_bootstrapping = "bootstrapping" not in context.job.options.without
    return partial(EmbeddingFeatures, network, train_network, _get_training_pairs(context).keys, uses_bootstrapping)


def _get_training_pairs(context: AlignmentContext) -> Pairs:
    constraints = context.problem.constraints
    return constraints.seeds.concatenate(constraints.must_link)


def _add_pseudo_seeds(context: AlignmentContext, multiplicity: LinkMultiplicity | None) -> None:
    """Add the default aligner's most probable links to the seeds."""
    job = context.job
    aligner = Aligner(
        multiplicity=multiplicity,
        seed=job.options.seed,
        report_event=lambda _: job.report_progress("Finding pairs to start from"),
    )
    pairs = aligner.fit(context.problem).scored_pairs.pairs
    origins = context.constraints.origins
    pseudo_seeds = pairs.take((pairs.weight > MIN_PSEUDO_SEED_PROBABILITY) & ~np.isin(pairs.keys, list(origins)))
    origins.update(dict.fromkeys(pseudo_seeds.keys.tolist(), Origin.PSEUDO_SEED))
    constraints = context.problem.constraints
    constraints = replace(constraints, seeds=constraints.seeds.concatenate(pseudo_seeds))
    context.problem = replace(context.problem, constraints=constraints)
    context.add_note(
        f"With {'few' if job.seeds else 'no'} seeds, it started from the default aligner's "
        f"{format_count(pseudo_seeds.size, 'most confident pair')}."
    )


def _train_network(
    context: AlignmentContext, network: "EmbeddingAligner", name_embeddings: np.ndarray | None, seeds: Pairs
) -> None:
    """Fit `network` to `seeds`, resuming from the model store's checkpoints if they are of the same inputs."""
    job = context.job
    options = job.options
    model_name = f"align-{compute_fingerprint([source.name for source in job.sources], options.method)}"
    input_fingerprint = compute_fingerprint(
        [source.version for source in job.sources],
        seeds.keys.tolist(),
        list(options.without),
        options.seed,
        None if name_embeddings is None else float(name_embeddings.sum()),
    )
    checkpoints: list[TrainingCheckpoint] = []

    def open_checkpoint(stage: str) -> TrainingCheckpoint:
        checkpoints.append(TrainingCheckpoint(job.model_store, f"{model_name}-{stage}", input_fingerprint))
        return checkpoints[-1]

    network.fit(seeds, open_checkpoint, job.report_event)
    if any(checkpoint.is_resumed for checkpoint in checkpoints):
        context.add_note("Resumed the training from the stored checkpoint.")
