"""Reads a job's sources into the input of an aligner. All methods of `align` start here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.declarations import read_declarations
from graphweld.alignment.features import EntityGraph, build_entity_graph, run_entity_queries
from graphweld.alignment.graph_encoding import encode_graphs
from graphweld.alignment.identifiers import unify_identifiers
from graphweld.alignment.mentions import detach_mentions
from graphweld.alignment.models.inputs import AlignmentProblem
from graphweld.alignment.options import AlignOptions
from graphweld.alignment.rules import RuleBuilder
from graphweld.evidence import Origin
from graphweld.features.property_names import PropertyNames
from graphweld.linkage.constraints import IriPair, LinkConstraints, collect_constraints, encode_iri_pairs
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, SAME_AS
from graphweld.runtime.parallel import run_in_threads
from graphweld.statements import Note
from graphweld.tasks.encoder_loader import EncoderLoader
from graphweld.tasks.job import Job


@dataclass
class AlignmentContext:
    """The `problem` of a job, and what is needed to translate an aligner's result into statements."""

    job: Job[AlignOptions]
    graphs: list[EntityGraph]  # one for each source
    constraints: LinkConstraints
    problem: AlignmentProblem
    lexical_forms: tuple[pl.Series, pl.Series]  # of each row of the left and the right `GraphArrays.values`
    encoder_loader: EncoderLoader

    @property
    def left(self) -> EntityGraph:
        return self.graphs[0]

    @property
    def right(self) -> EntityGraph:
        """The same object as `left` in deduplication."""
        return self.graphs[-1]

    def add_note(self, text: str) -> None:
        """Add a line to the end of the run's summary."""
        self.encoder_loader.notes.append(Note(text))

    def get_notes(self) -> list[str]:
        """Return the notes of the method and of the encoder, in the order in which they arose."""
        return list(self.encoder_loader.notes)

    def encode_names(self) -> np.ndarray | None:
        """Embed the names of the left and then the right entities, with zeros for an entity without a name.

        Returns None if there are no names or no encoder.
        """
        labels = pl.concat([self.left.labels, self.right.labels])
        if labels.is_null().all() or not (encoder := self.encoder_loader.encoder):
            return None
        label_embeddings = encoder(labels.drop_nulls().to_list(), self.job.report_event)
        embeddings = np.zeros((len(labels), label_embeddings.shape[1]), np.float32)
        embeddings[labels.is_not_null().to_numpy()] = label_embeddings
        return embeddings


class SourceFeatures(NamedTuple):
    """All that aligning needs from the store."""

    graphs: list[EntityGraph]  # one for each source
    rule_builder: RuleBuilder
    equivalent_terms: list[tuple[str, str]]  # in `integrate`: the matched classes and properties
    encoder_loader: EncoderLoader


def load_context(job: Job[AlignOptions]) -> AlignmentContext:
    """Extract the features and the constraints of `job`. This may release `job.store`."""
    return build_context(job, extract_features(job))


def extract_features(job: Job[AlignOptions]) -> SourceFeatures:
    """Read each of the job's sources. This may release `job.store`."""
    encoder_loader = EncoderLoader(job, job.options.encoder)
    job.report_progress("Extracting features")
    correspondences = [item for item in job.get_upstream_assertions() if item.predicate in EQUIVALENCE_PREDICATES]
    label_properties = [
        iri
        for statement in correspondences
        if statement.origin is Origin.LABEL_PROPERTIES
        for iri in (statement.subject, statement.object)
    ]
    property_names = PropertyNames(job.store, job.sources)
    ignored = [property_names.resolve_name("ignore", name) for name in job.options.ignore]
    must_agree = [property_names.resolve_field("must_agree", name) for name in job.options.must_agree]
    del property_names  # it refers to the store, which may be released
    declarations = read_declarations(job.store, [source.graph for source in job.sources])
    query_results = run_in_threads(partial(run_entity_queries, job.store, source.graph) for source in job.sources)
    job.release_store()

    rule_builder = RuleBuilder(declarations, must_agree)
    build_calls = []
    for side, frames in enumerate(query_results):
        ignored_properties = [iri for selection in ignored for iri in selection.iris_by_source[side]]
        rule_builder.add_source(frames, ignored_properties)
        build_calls.append(partial(build_entity_graph, frames, label_properties, ignored_properties))
    graphs = run_in_threads(build_calls)
    for graph in graphs:
        graph.declaration_hash = declarations.compute_hash()
    equivalent_terms = [(statement.subject, statement.object) for statement in correspondences]
    return SourceFeatures(graphs, rule_builder, equivalent_terms, encoder_loader)


def build_context(job: Job[AlignOptions], features: SourceFeatures, is_stage: bool = False) -> AlignmentContext:
    """Encode the problem of one or two sources. With `is_stage`, the seeds that concern other sources are ignored."""
    graphs, rule_builder, equivalent_terms, encoder_loader = features
    mention_count = 0
    if len(graphs) == 2:
        graphs, mention_count = detach_mentions(*unify_identifiers(*graphs))
    if is_stage:
        job = replace(
            job,
            seeds=_select_joining_pairs(graphs, job.seeds),
            negative_seeds=_select_joining_pairs(graphs, job.negative_seeds),
        )
    constraints = collect_constraints(job, graphs[0], graphs[-1], {SAME_AS}, rules=rule_builder.build_rules(graphs))
    constraints.shared_iri_count += mention_count
    encoded = encode_graphs(graphs, equivalent_terms)
    problem = AlignmentProblem(encoded.left, encoded.right, encoded.values, constraints.pairs)
    return AlignmentContext(job, graphs, constraints, problem, encoded.lexical_forms, encoder_loader)


def _select_joining_pairs(graphs: list[EntityGraph], pairs: Sequence[IriPair]) -> list[IriPair]:
    """Keep the `pairs` of two different IRIs, of which one is in the first of `graphs` and one in the last."""
    pairs = [(first, second) for first, second in pairs if first != second]
    return list(compress(pairs, encode_iri_pairs(graphs[0], graphs[-1], pairs)[1]))
