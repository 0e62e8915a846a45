"""The link prediction model of one graph: an optional embedding, optional path rules, and a ranker over both."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import expit

from graphweld.completion.models.boosted_classifier import BoostedClassifier, sample_early_stopping_mask
from graphweld.completion.models.candidate_features import BASE_CANDIDATE_COUNT, CandidateTable, FeatureExtractor
from graphweld.completion.models.candidates import CandidateTriples, TripleSupport
from graphweld.completion.models.completer_state import CompleterState, Component
from graphweld.completion.models.embeddings import Embedding, EmbeddingHyperparameters
from graphweld.completion.models.negative_sampling import corrupt_triples
from graphweld.completion.models.rankers import Ranker, RankerFactory, RankerHyperparameters
from graphweld.completion.models.rule_mining import PathRules, RuleMiningHyperparameters, mine_rules
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml.contract import EventCallback, ModelState, ProgressEvent, StoredModel, ignore_event

if TYPE_CHECKING:
    from graphweld.ml.training import CheckpointStorage


@dataclass(frozen=True, kw_only=True)
class CompleterArchitecture:
    """The parts that a method combines."""

    embedding_name: str | None  # a key of SCORING_FUNCTIONS
    mines_rules: bool
    create_ranker: RankerFactory


@dataclass(frozen=True)
class CompleterHyperparameters:
    held_out_fraction: float = 0.1  # without validation triples; trades the ranker's examples against the rules'
    max_held_out_count: int = 15_000  # bounds that loss, and the ranker's training time, in a large graph
    held_out_repeats: int = 3  # in the embedding's last epoch, to make up for the epochs that lacked these triples
    max_classifier_examples: int = 15_000  # of each class; bounds the time of the feature extraction
    min_negative_ratio: float = 0.25  # with fewer known false triples per true one, negatives are sampled instead
    embedding: EmbeddingHyperparameters = field(default_factory=EmbeddingHyperparameters)
    rule_mining: RuleMiningHyperparameters = field(default_factory=RuleMiningHyperparameters)
    ranker: RankerHyperparameters = field(default_factory=RankerHyperparameters)


class CompletionData(NamedTuple):
    """Both batches are oriented forward, and have no triple in common."""

    triples: Triples
    validation_triples: Triples  # true ones to hold out, and false ones with the confidence 0; may be empty


class _DiscardedCheckpoint:
    """The `CheckpointStorage` of a training that cannot be resumed."""

    def read(self) -> None:
        return None

    def write(self, arrays: ModelState) -> None:
        """Discard `arrays`."""


class Completer(StoredModel[CompletionData, Triples, CandidateTriples, TripleSupport]):
    """Ranks the answers to queries, and classifies complete triples.

    `fit` trains the embedding and mines the rules. Each `Component` is fitted on first use, since most jobs need only
    one. The components learn from held-out triples, with the features of `training_extractor`, which has not seen them.
    Predictions use `extractor`, which sees the whole graph.
    """

    def __init__(
        self,
        architecture: CompleterArchitecture,
        entity_count: int,
        relation_count: int,
        *,
        seed: int = 0,
        device: str = "cpu",
        hyperparameters: CompleterHyperparameters | None = None,
    ) -> None:
        self.architecture = architecture
        self.hyperparameters = hyperparameters or CompleterHyperparameters()
        self.seed = seed
        self._entity_count = entity_count
        self._relation_count = relation_count
        self._device = device

    def fit(
        self,
        data: CompletionData,
        checkpoint: "CheckpointStorage | None" = None,
        report_event: EventCallback = ignore_event,
    ) -> Self:
        """Learn from `data`. The other arguments are not retained, because a cached model outlives its job."""
        validation = data.validation_triples
        training_triples = data.triples
        held_out = validation.take(validation.confidence > 0)
        is_split = not held_out.size
        if is_split:
            training_triples, held_out = self._split_triples(data.triples)
        training_graph = self._build_index(training_triples)

        training_embedding = None
        embedding = None
        if self.architecture.embedding_name:
            training_embedding, embedding = self._train_embeddings(
                training_graph, held_out, is_split, checkpoint or _DiscardedCheckpoint(), report_event
            )
        report_event(ProgressEvent("Mining rules"))
        if self.architecture.mines_rules:
            rules = mine_rules(training_graph, self.hyperparameters.rule_mining, self.seed)
        else:
            rules = PathRules.create_empty(training_graph.directed_relation_count)
        negatives = validation.take(validation.confidence == 0)
        self._set_state(
            CompleterState(data.triples, training_triples, held_out, negatives, rules, embedding, training_embedding)
        )
        return self

    def generate_candidates(self, queries: Triples, top_k: int) -> CandidateTriples:
        """Return the `top_k` best new answers to each of `queries`, by query and then by descending probability."""
        return self.rank_answers(queries, top_k, self.extractor)

    def score(self, candidates: CandidateTriples) -> np.ndarray:
        """Return the probability of each triple, given prior odds of 1 and whatever query it answers."""
        features = self.extractor.extract_triple_features(candidates.triples.orient_forward())
        state = self.get_or_fit_component(Component.TRIPLE_CLASSIFIER, self._fit_triple_classifier)
        return expit(BoostedClassifier(self.seed).from_state(state).predict_log_odds(features))

    def explain(self, candidates: CandidateTriples) -> TripleSupport:
        """Compute the support of each triple, as the answer to the query for its tail."""
        return TripleSupport.from_features(self.extractor.extract_tail_features(candidates.triples))

    def get_state(self) -> ModelState:
        return self._state.to_arrays()

    def from_state(self, state: ModelState) -> Self:
        self._set_state(CompleterState.from_arrays(state, self.architecture.embedding_name))
        return self

    @property
    def graph(self) -> TripleIndex:
        return self.extractor.graph

    @property
    def fitted_component_count(self) -> int:
        return len(self._state.components)

    @property
    def negative_triples(self) -> Triples:
        return self._state.negative_triples

    def index_held_out_triples(self) -> TripleIndex:
        return self._build_index(self._state.held_out_triples)

    def get_or_fit_component(self, component: Component, fit_component: Callable[[], ModelState]) -> ModelState:
        """Return the state of `component`. On first use, `fit_component` produces it, for `get_state` too."""
        if component not in self._state.components:
            self._state.components[component] = fit_component()
        return self._state.components[component]

    def rank_answers(self, queries: Triples, top_k: int, extractor: FeatureExtractor) -> CandidateTriples:
        """Like `generate_candidates`, on the graph of `extractor`."""
        ranker = self._get_ranker()  # a cluster's workers receive the closure below, which must not refer to `self`

        def select_best_answers(table: CandidateTable) -> list[np.ndarray]:
            log_odds = np.where(table.candidate_mask, ranker.predict_log_odds(table), -np.inf)
            best_slots = np.argsort(-log_odds, axis=1, kind="stable")[:, :top_k]
            columns = table.candidate_ids, expit(log_odds), *TripleSupport.from_features(table.features)
            return [np.take_along_axis(column, best_slots, 1) for column in columns]

        batches = extractor.map_tables(queries, select_best_answers, max(BASE_CANDIDATE_COUNT, top_k))
        if not batches:
            return CandidateTriples.from_triples(Triples.from_arrays())
        answer_ids, probabilities, *support_columns = map(np.concatenate, zip(*batches, strict=True))
        answer_mask = answer_ids >= 0
        query_indices = np.nonzero(answer_mask)[0]
        triples = queries.take(query_indices)._replace(tail=answer_ids[answer_mask])
        support = TripleSupport(*support_columns).take(answer_mask)
        return CandidateTriples(triples, query_indices, probabilities[answer_mask], support)

    def _build_index(self, triples: Triples) -> TripleIndex:
        return TripleIndex(triples, self._entity_count, self._relation_count)

    def _split_triples(self, triples: Triples) -> tuple[Triples, Triples]:
        """Return the training triples and the held-out ones."""
        config = self.hyperparameters
        held_out_count = min(config.held_out_fraction * triples.size, config.max_held_out_count)
        held_out_mask = np.random.default_rng(self.seed).permutation(triples.size) < held_out_count
        return triples.take(~held_out_mask), triples.take(held_out_mask)

    def _train_embeddings(
        self,
        training_graph: TripleIndex,
        held_out: Triples,
        is_split: bool,
        checkpoint: "CheckpointStorage",
        report_event: EventCallback,
    ) -> tuple[Embedding, Embedding]:
        """Return the embeddings of the training graph and of the whole graph, which are one unless `is_split`."""
        from graphweld.completion.models.embedding_trainer import EmbeddingTrainer

        assert self.architecture.embedding_name
        trainer = EmbeddingTrainer(
            self.architecture.embedding_name, training_graph, self._device, self.seed, self.hyperparameters.embedding
        )
        trainer.fit(held_out, checkpoint, report_event)
        training_embedding = trainer.copy_embedding()
        if not is_split:
            return training_embedding, training_embedding
        held_out_edges = [held_out, held_out.invert()] * self.hyperparameters.held_out_repeats
        trainer.train_epoch(training_graph.edges.concatenate(*held_out_edges), 0)
        return training_embedding, trainer.copy_embedding()

    def _set_state(self, state: CompleterState) -> None:
        graph = self._build_index(state.triples)
        if state.training_triples.size < state.triples.size:
            training_graph = self._build_index(state.training_triples)
            known = graph
        else:  # the held-out triples are validation triples, which are known but outside the graph
            training_graph = graph
            known = self._build_index(state.triples.concatenate(state.held_out_triples))
        self._state = state
        self._ranker: Ranker | None = None
        self.training_extractor = FeatureExtractor(training_graph, state.training_embedding, state.rules)
        self.extractor = FeatureExtractor(graph, state.embedding, state.rules, excluded=known)

    def _create_ranker(self) -> Ranker:
        return self.architecture.create_ranker(self.graph, self.seed, self.hyperparameters.ranker)

    def _get_ranker(self) -> Ranker:
        if self._ranker is None:
            state = self.get_or_fit_component(Component.RANKER, self._fit_ranker)
            self._ranker = self._create_ranker().from_state(state)
        return self._ranker

    def _fit_ranker(self) -> ModelState:
        """Fit to the distinct queries, in both directions, that the held-out triples answer."""
        ranker = self._create_ranker()
        held_out = self.index_held_out_triples()
        queries = held_out.edges._replace(tail=np.full_like(held_out.edges.tail, -1))
        _, distinct_indices = np.unique(held_out.compute_keys(queries), return_index=True)
        sample = np.random.default_rng(self.seed).permutation(len(distinct_indices))[: ranker.max_training_queries]
        table = self.training_extractor.build_table(queries.take(distinct_indices[sample]))
        labels = held_out.contains(table.to_triples()).reshape(table.candidate_ids.shape)
        return ranker.fit(table, labels).get_state()

    def _fit_triple_classifier(self) -> ModelState:
        """Fit to the held-out triples and to negatives, with equal total weight for the two classes."""
        config = self.hyperparameters
        rng = np.random.default_rng(self.seed)
        held_out = self._state.held_out_triples
        positives = held_out.take(rng.permutation(held_out.size)[: config.max_classifier_examples])
        negatives = self._state.negative_triples.take(slice(config.max_classifier_examples))
        if negatives.size < config.min_negative_ratio * positives.size:
            negatives = corrupt_triples(positives, self.training_extractor.graph, rng)
            negatives = negatives.take(~self.extractor.excluded.contains(negatives))
        examples = positives.concatenate(negatives)
        sample_weights = np.repeat([1, positives.size / max(negatives.size, 1)], [positives.size, negatives.size])
        early_stopping_mask = sample_early_stopping_mask(examples.size, rng)
        features = self.training_extractor.extract_triple_features(examples)
        classifier = BoostedClassifier(self.seed).fit(
            features, examples.confidence, sample_weights, early_stopping_mask
        )
        return classifier.get_state()
