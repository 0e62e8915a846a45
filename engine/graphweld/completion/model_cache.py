"""Loads a source's model from the model store if it is current, and otherwise trains and saves one."""

import hashlib
import json
import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from graphweld.completion.features import TRIPLE_COLUMNS, Vocabulary, read_decided_facts, read_facts
from graphweld.completion.models.completer import (
    Completer,
    CompleterArchitecture,
    CompleterHyperparameters,
    CompletionData,
)
from graphweld.completion.models.embeddings import EmbeddingHyperparameters
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.completion.ontology_rules import OntologyAxioms, extract_ontology_axioms
from graphweld.completion.options import CompleteOptions
from graphweld.ml.contract import ModelState
from graphweld.statements import Note
from graphweld.store.model_store import TrainingCheckpoint
from graphweld.store.provenance import compute_fingerprint
from graphweld.tasks.job import Job
from graphweld.tasks.summary import format_count

logger = logging.getLogger(__name__)

MIN_TRAINING_TRIPLES = 100
MIN_VALIDATION_TRIPLES = 20
EPOCH_MULTIPLIER_BY_EFFORT = {"normal": 1, "high": 3}

_METADATA_KEY = "words"  # of the stored array that holds UTF-8 JSON, beside the arrays of the completer


@dataclass
class SourceModel:
    """All that `complete` derives from one source."""

    vocabulary: Vocabulary
    graph: TripleIndex
    false_triples: Triples  # those that the source or the validation facts give the confidence 0
    axioms: OntologyAxioms  # not stored, so a model of an earlier version gets those that this one understands
    completer: Completer | None  # None for a graph with fewer than MIN_TRAINING_TRIPLES triples
    validation_digest: str  # of the validation facts that it was trained with; empty if there were none


class ModelCache:
    """Provides the model of one job, and collects `notes` on how it was obtained.

    A job without validation facts uses the stored model, whichever validation facts that was trained with.
    """

    def __init__(self, job: Job[CompleteOptions], architecture: CompleterArchitecture) -> None:
        self.notes: list[Note] = []
        self._job = job
        self._source = job.sources[0]
        self._architecture = architecture
        self._model_name = _compute_model_name(self._source.name, job.options)
        self._input_digest = compute_fingerprint(self._source.version, read_decided_facts(job, accepted=True).rows())
        self._validation_facts: pl.DataFrame | None = job.task_inputs.get("valid")
        self._validation_digest = ""
        if self._validation_facts is not None:
            self._validation_digest = hashlib.sha256(self._validation_facts.write_csv().encode()).hexdigest()
        self._saved_component_count = 0

    def load_or_train(self) -> SourceModel:
        model_store = self._job.model_store
        model = self._load_model()
        if model and model.completer and self._validation_digest in ("", model.validation_digest):
            logger.debug("Using the stored model %s", self._model_name)
            self.notes.append(Note("Used the stored model."))
            self._saved_component_count = model.completer.fitted_component_count
            model_store.cache[self._model_name] = self._input_digest, model
        else:
            if model_store.contains(self._model_name):
                self.notes.append(Note("The stored model was stale, as its facts have changed, and was learned again."))
            del model  # frees a model that was read but has other validation facts
            model = self._train_model()
        self._model = model
        return model

    def save_new_components(self) -> None:
        """Save the model of `load_or_train` again if it has fitted a component since it was last saved."""
        completer = self._model.completer
        if completer and completer.fitted_component_count != self._saved_component_count:
            self._save_model(self._model)

    def _load_model(self) -> SourceModel | None:
        """Return the model for the current input, from memory or else from disk."""
        model_store = self._job.model_store
        cached_digest, cached_model = model_store.cache.get(self._model_name, ("", None))
        if cached_digest == self._input_digest:
            return cached_model
        arrays = model_store.read(self._model_name, self._input_digest)
        return self._decode_model(arrays) if arrays else None

    def _train_model(self) -> SourceModel:
        job = self._job
        job.report_progress("Extracting features")
        facts = read_facts(job.store, self._source.graph, self._source.name)
        vocabulary = Vocabulary.from_facts(facts.filter(pl.col("confidence") > 0), job.store, self._source.graph)
        facts = pl.concat([read_decided_facts(job, accepted=True), facts])
        facts = facts.unique(TRIPLE_COLUMNS, keep="first").sort(*TRIPLE_COLUMNS)
        triples = vocabulary.encode_known_triples(facts.filter(pl.col("confidence") > 0))
        negatives = vocabulary.encode_known_triples(facts.filter(pl.col("confidence") == 0))
        graph = TripleIndex(triples, len(vocabulary.entities), len(vocabulary.relations))
        axioms = extract_ontology_axioms(job.store, self._source.graph, vocabulary)
        if triples.size < MIN_TRAINING_TRIPLES:
            return SourceModel(vocabulary, graph, negatives, axioms, None, self._validation_digest)

        logger.debug("Training the model %s on %d triples", self._model_name, triples.size)
        data = CompletionData(triples, self._encode_validation_facts(vocabulary, graph).concatenate(negatives))
        checkpoint_digest = self._input_digest + self._validation_digest
        checkpoint = TrainingCheckpoint(job.model_store, f"{self._model_name}-unfinished", checkpoint_digest)
        completer = self._create_completer(vocabulary).fit(data, checkpoint, job.report_event)
        if checkpoint.is_resumed:
            self.notes.append(Note("Resumed an interrupted training."))
        model = SourceModel(vocabulary, graph, completer.negative_triples, axioms, completer, self._validation_digest)
        self._save_model(model)
        job.model_store.remove(checkpoint.name)
        return model

    def _encode_validation_facts(self, vocabulary: Vocabulary, graph: TripleIndex) -> Triples:
        """Return the usable validation triples. If too few of them are true, return only the false ones."""
        if self._validation_facts is None:
            return Triples.from_arrays()
        triples = vocabulary.encode_known_triples(self._validation_facts)
        triples = triples.take(~graph.contains(triples))
        if (triples.confidence > 0).sum() < MIN_VALIDATION_TRIPLES:
            problem = f"Fewer than {MIN_VALIDATION_TRIPLES} valid facts are new and join known entities"
            self.notes.append(Note(f"{problem}, so a part of the graph was held out for validation."))
            return triples.take(triples.confidence == 0)
        if unused_count := len(self._validation_facts) - triples.size:
            unused_facts = format_count(unused_count, "valid fact")
            self.notes.append(Note(f"Left out {unused_facts}: in the graph already, or with a term that it lacks."))
        return triples

    def _create_completer(self, vocabulary: Vocabulary) -> Completer:
        options = self._job.options
        embedding = EmbeddingHyperparameters(epoch_multiplier=EPOCH_MULTIPLIER_BY_EFFORT[options.effort])
        return Completer(
            self._architecture,
            len(vocabulary.entities),
            len(vocabulary.relations),
            seed=options.seed,
            device=options.device,
            hyperparameters=CompleterHyperparameters(embedding=embedding),
        )

    def _save_model(self, model: SourceModel) -> None:
        assert model.completer
        metadata = {
            "entities": model.vocabulary.entities.to_list(),
            "relations": model.vocabulary.relations.to_list(),
            "labels": model.vocabulary.labels,
            "checked": model.validation_digest,
        }
        arrays = model.completer.get_state() | {_METADATA_KEY: np.frombuffer(json.dumps(metadata).encode(), np.uint8)}
        self._job.model_store.write(self._model_name, self._input_digest, arrays)
        self._job.model_store.cache[self._model_name] = self._input_digest, model
        self._saved_component_count = model.completer.fitted_component_count

    def _decode_model(self, arrays: ModelState) -> SourceModel:
        metadata = json.loads(arrays.pop(_METADATA_KEY).tobytes())
        vocabulary = Vocabulary(
            entities=pl.Series(metadata["entities"], dtype=pl.String),
            relations=pl.Series(metadata["relations"], dtype=pl.String),
            labels=metadata["labels"],
        )
        completer = self._create_completer(vocabulary).from_state(arrays)
        axioms = extract_ontology_axioms(self._job.store, self._source.graph, vocabulary)
        return SourceModel(
            vocabulary, completer.graph, completer.negative_triples, axioms, completer, metadata["checked"]
        )


def _compute_model_name(source_name: str, options: CompleteOptions) -> str:
    """Derive the name of the model's file, which is part of the store format."""
    identity = [source_name, options.method, options.seed]
    if options.effort != "normal":
        identity.append(options.effort)
    return f"complete-{compute_fingerprint(*identity)[:16]}"
