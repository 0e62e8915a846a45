"""The method plugins of `align`. Each builds an aligner and passes it to `fit_alignment`."""

from dataclasses import replace
from typing import Any

import polars as pl

from graphweld.alignment import neural_training
from graphweld.alignment.context import AlignmentContext, load_context
from graphweld.alignment.incremental import open_state_cache
from graphweld.alignment.joint.task import JointPredictor
from graphweld.alignment.models.aligner import Aligner, LinkMultiplicity
from graphweld.alignment.models.deduplication.deduplicator import Deduplicator
from graphweld.alignment.models.incremental import IncrementalAligner
from graphweld.alignment.options import AlignOptions, Cardinality
from graphweld.alignment.task import fit_alignment
from graphweld.errors import InputError, OptionError, check_choice
from graphweld.ml.contract import ProgressEvent
from graphweld.tasks.job import Job
from graphweld.tasks.predictor import Predictor
from graphweld.tasks.summary import format_count

MULTIPLICITY_BY_CARDINALITY: dict[Cardinality, LinkMultiplicity | None] = {
    "auto": None,
    "one-to-one": LinkMultiplicity(left=False, right=False),
    "one-to-many": LinkMultiplicity(left=True, right=False),
    "many-to-one": LinkMultiplicity(left=False, right=True),
    "many-to-many": LinkMultiplicity(left=True, right=True),
}
# The components that `without` can disable.
DRG_ESGCN_COMPONENTS = (
    *("dual-graph", "screening", "highway", "sampling", "matching", "names"),
    *("anchors", "bootstrapping"),
)
NTN_COMPONENTS = "tensor", "swapping", "anchors", "bootstrapping"


def fit_sparse(job: Job[AlignOptions], **_: Any) -> Predictor:
    """The default method: sparse blocking, and a conditional logit over names, values and neighbours."""
    options = job.options
    if options.without:
        remedy = "Only the methods drg-esgcn and ntn have components to disable."
        raise OptionError("without", f"empty for the method {options.method}", list(options.without), remedy)
    if options.effort == "high":
        _require_device(options)
    if job.upstream_statements is not None:  # a step of `integrate`
        return JointPredictor(job, _create_aligner)
    context = load_context(job)
    keywords = _get_aligner_keywords(job)
    if context.problem.is_deduplication:
        deduplicator = Deduplicator(
            threshold=options.threshold,
            pairs_only=not all(keywords["multiplicity"] or ()),
            seed=options.seed,
            report_event=job.report_event,
        )
        return fit_alignment(context, deduplicator)
    if options.effort == "high":
        return fit_alignment(context, _create_aligner(context))

    state_cache = open_state_cache(context)
    if state_cache and (warm_start := state_cache.load_warm_start()):
        changed_count = sum(int(mask.sum()) for mask in warm_start.changed_masks)
        changed_entities = format_count(changed_count, "changed entity", "changed entities")
        context.add_note(
            f"Updated the stored run incrementally, for {changed_entities}. Run it again for a full alignment."
        )
        return fit_alignment(context, IncrementalAligner(warm_start, **keywords), state_cache)
    return fit_alignment(context, Aligner(**keywords), state_cache)


def fit_drg_esgcn(job: Job[AlignOptions], **_: Any) -> Predictor:
    """DRG+ESGCN: a graph convolutional network over name embeddings, with a dual relation graph."""
    options = job.options
    context = _load_neural_context(job, DRG_ESGCN_COMPONENTS)
    from graphweld.alignment.models.neural.drg_esgcn import DualGraphNetwork

    names = None if "names" in options.without else context.encode_names()
    network = DualGraphNetwork(
        context.problem.left, context.problem.right, names, options.without, options.device, options.seed
    )
    create_features = neural_training.create_feature_factory(context, network, names)
    aligner = Aligner(create_features=create_features, **_get_aligner_keywords(job))
    return fit_alignment(context, aligner, device_used=True)


def fit_ntn(job: Job[AlignOptions], **_: Any) -> Predictor:
    """NtnEA: a joint translation embedding, and a neural tensor network that re-ranks its candidates."""
    options = job.options
    context = _load_neural_context(job, NTN_COMPONENTS)
    left = context.problem.left
    right = context.problem.right
    if not len(left.edges) or not len(right.edges):
        raise InputError(
            f"The method {options.method} needs relations between entities in both sources; got {len(left.edges):,} "
            f"and {len(right.edges):,} edges. Use the default `method`."
        )
    from graphweld.alignment.models.neural.ntn import TensorNetwork

    network = TensorNetwork(left, right, options.without, options.device, options.seed)
    create_features = neural_training.create_feature_factory(context, network)
    aligner = Aligner(create_features=create_features, **_get_aligner_keywords(job))
    return fit_alignment(context, aligner, device_used=True)


def align_instances(job: Job[Any]) -> list[pl.Series]:
    """Return the left and the right IRIs of the links that the default aligner finds, for another task's `job`."""

    def report_event(event: ProgressEvent) -> None:
        job.report_event(event._replace(stage="Aligning the instances", metrics={}))

    options = AlignOptions(device=job.options.device, seed=job.options.seed)
    context = load_context(replace(job, seeds=[], options=options))
    pairs = Aligner(seed=options.seed, report_event=report_event).fit(context.problem).scored_pairs.pairs
    links = pairs.take(pairs.weight > 0.5)
    return [context.left.iris.gather(links.left), context.right.iris.gather(links.right)]


def _create_aligner(context: AlignmentContext) -> Aligner:
    options = context.job.options
    keywords = _get_aligner_keywords(context.job)
    if options.effort != "high":
        return Aligner(**keywords)
    from graphweld.alignment.models.high_effort import HighEffortAligner

    return HighEffortAligner(encode_names=context.encode_names, device=options.device, **keywords)


def _get_aligner_keywords(job: Job[AlignOptions]) -> dict[str, Any]:
    return {
        "multiplicity": MULTIPLICITY_BY_CARDINALITY[job.options.cardinality],
        "seed": job.options.seed,
        "report_event": job.report_event,
    }


def _require_device(options: AlignOptions) -> None:
    """Raise InputError before any work is done, if a GPU is requested and there is none."""
    if options.device == "cuda":
        from graphweld.ml.training import choose_device

        choose_device(options.device)


def _load_neural_context(job: Job[AlignOptions], components: tuple[str, ...]) -> AlignmentContext:
    """Validate the job of a neural method with these `components`, and load a context that has training pairs."""
    for component in job.options.without:
        check_choice("without", component, components)
    _require_device(job.options)
    context = load_context(job)
    neural_training.check_sources(context)
    neural_training.ensure_training_pairs(context, MULTIPLICITY_BY_CARDINALITY[job.options.cardinality])
    return context
