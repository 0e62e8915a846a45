"""Builds the input of a matcher from two ontologies: their labels, embeddings and linked instances."""

from typing import Any

import numpy as np
import polars as pl

from graphweld.features import literals, text
from graphweld.features.ontology import Ontology
from graphweld.features.sparql_frames import encode_ids
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.value_kind import ValueKind
from graphweld.ontology_matching.label_features import extract_labels
from graphweld.ontology_matching.models.instance_features import InstanceArrays, InstanceFeatures
from graphweld.ontology_matching.models.label_similarity import find_exact_label_matches
from graphweld.ontology_matching.models.problem import MatchingProblem
from graphweld.ontology_matching.models.structure_features import StructureFeatures
from graphweld.statements import Note, Severity
from graphweld.tasks.encoder_loader import EncoderLoader
from graphweld.tasks.job import Job

MAX_ENCODED_WORD_COUNT = 1500  # within one language; with more, encoding takes longer than all other steps
# The encoder adds little if this proportion of the smaller ontology matches by exact label or by structural signature.
SUFFICIENT_OVERLAP = 0.75
SUPERCLASS_WEIGHT = 0.5  # of an inferred type, relative to a stated one


class ProblemBuilder:
    """Builds matching problems with the encoder that `encoder_choice` names: auto, none or a directory."""

    def __init__(self, job: Job[Any], encoder_choice: str) -> None:
        self._report_progress = job.report_progress
        self._encoder_loader = EncoderLoader(job, encoder_choice)
        self._language_notes: list[Note] = []

    def list_notes(self) -> list[str]:
        """Return the warnings about the encoder, for the summary."""
        return [*self._encoder_loader.notes, *self._language_notes]

    def build_problem(self, left: Ontology, right: Ontology, always_encode: bool = False) -> MatchingProblem:
        """Return a problem without constraints or instance features.

        Words are encoded where that is likely to help, and whole labels across languages. `always_encode` encodes both.
        """
        labels = extract_labels(left, right)
        instance_counts = [sparse.count_per_column(ontology.types) for ontology in (left, right)]
        problem = MatchingProblem((left.terms, right.terms), labels, instance_counts=instance_counts)
        loader = self._encoder_loader
        needs_encoder = always_encode or loader.explicit_encoder or _benefits_from_encoder(problem)
        # `loader.encoder` comes last, because it may start a download.
        if needs_encoder and labels.vocabulary and (encode := loader.encoder):
            self._report_progress("Encoding the names")
            problem.word_vectors = encode(labels.original_words)
            if (always_encode or labels.is_cross_lingual) and all(side.text for side in labels.labels):
                problem.label_vectors = [encode([label.lower() for label in side.text]) for side in labels.labels]
        elif labels.is_cross_lingual and loader.choice == "none":
            message = "The names are in different languages. Without the encoder, few of them can match."
            self._language_notes.append(Note(message, Severity.WARNING))
        return problem


def _benefits_from_encoder(problem: MatchingProblem) -> bool:
    if problem.labels.is_cross_lingual:
        return True
    if len(problem.labels.vocabulary) > MAX_ENCODED_WORD_COUNT:
        return False
    min_term_count = min(terms.native_mask.sum() for terms in problem.ontologies)
    exact_match_count = len(np.unique(find_exact_label_matches(problem.ontologies, problem.labels.labels).left))
    return (
        exact_match_count < SUFFICIENT_OVERLAP * min_term_count
        and StructureFeatures(*problem.ontologies).signature_overlap < SUFFICIENT_OVERLAP
    )


def link_instances(job: Job[Any], left: Ontology, right: Ontology) -> Pairs:
    """Return the pairs of equal nodes, and of those that an earlier step of `integrate` or else the aligner links."""
    if job.upstream_statements is None:
        from graphweld.alignment.methods import align_instances  # a slow import, and most ontologies have no instances

        left_iris, right_iris = align_instances(job)
    else:
        left_iris, right_iris = _list_upstream_links(job)
    links = pl.DataFrame({"left": "<" + left_iris + ">", "right": "<" + right_iris + ">"})
    links = pl.concat([links, pl.DataFrame({"left": left.nodes, "right": left.nodes})])
    ids = pl.DataFrame([encode_ids(links["left"], left.nodes), encode_ids(links["right"], right.nodes)])
    return Pairs.from_arrays(*ids.drop_nulls().unique(maintain_order=True).get_columns())


def _list_upstream_links(job: Job[Any]) -> list[pl.Series]:
    """Return the left and the right IRIs of the upstream assertions, in both directions."""
    assertions = job.get_upstream_assertions()
    iri_pairs = [(statement.subject, statement.object) for statement in assertions]
    iri_pairs += [(statement.object, statement.subject) for statement in assertions]
    return pl.DataFrame(iri_pairs, {"left": pl.String, "right": pl.String}, orient="row").get_columns()


def build_instance_features(left: Ontology, right: Ontology, links: Pairs) -> InstanceFeatures:
    """`links` is the result of `link_instances`."""
    left_values = _normalize_values(left)
    right_values = _normalize_values(right)
    distinct_values = pl.concat([left_values["value"], right_values["value"]]).unique().sort()

    def encode_instances(ontology: Ontology, values: pl.DataFrame) -> InstanceArrays:
        inferred_types = sparse.replace_data(ontology.types @ ontology.terms.ancestors, SUPERCLASS_WEIGHT)
        edges = ontology.facts.drop_nulls("end").select("node", "term", "end")
        encoded_values = values.select("node", "term", encode_ids(values["value"], distinct_values))
        return InstanceArrays(
            types=inferred_types.maximum(ontology.types).tocsr(),
            strict_ancestors=ontology.terms.strict_ancestors,
            edges=edges.to_numpy().astype(np.int64),
            values=encoded_values.to_numpy().astype(np.int64),
            numbers=values["number"].to_numpy(),
        )

    return InstanceFeatures(encode_instances(left, left_values), encode_instances(right, right_values), links)


def _normalize_values(ontology: Ontology) -> pl.DataFrame:
    """Return the columns node, term, value (a form that is independent of the source) and number (or NaN)."""
    facts = ontology.facts.drop_nulls("value")
    unquoted = pl.col("value").str.strip_prefix('"').str.strip_suffix('"')
    values = literals.parse_literals(facts.select("node", "term", path=pl.col("term").cast(pl.String), text=unquoted))
    values = values.with_columns(value=text.normalize_texts(values["canonical_form"]))
    number = pl.when(pl.col("kind") == ValueKind.NUMBER.value).then("x").otherwise(np.nan)
    return values.select("node", "term", "value", number=number).filter(pl.col("value") != "")
