"""The aligners, for the test of the model contract."""

from functools import cache, partial

import numpy as np
import pyoxigraph as ox

from graphweld.alignment.features import build_entity_graph, run_entity_queries
from graphweld.alignment.graph_encoding import encode_graphs
from graphweld.alignment.models.aligner import Aligner
from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.deduplication.deduplicator import Deduplicator
from graphweld.alignment.models.deduplication.pool_deduplicator import PoolDeduplicator
from graphweld.alignment.models.feature_priors import compute_prior_weights
from graphweld.alignment.models.high_effort import HighEffortAligner
from graphweld.alignment.models.incremental import AlignerState, IncrementalAligner, WarmStart
from graphweld.alignment.models.inputs import AlignmentProblem
from graphweld.linkage.models.pairs import PairConstraints, Pairs
from graphweld.ml.contract import ignore_event
from graphweld.store.model_store import ModelStore, TrainingCheckpoint
from tests.ml.model_case import ModelCase
from tests.support import EX, PREFIXES, format_records, generate_graph_pair, generate_people

ENTITY_COUNT = 40
PEOPLE = generate_people(ENTITY_COUNT)
# Both graphs number their entities alike, so the true links are (0, 0), (1, 1) and so on.
SEEDS = Pairs.from_arrays(range(20), range(20))


def build_problem(documents, constraints):
    graphs = []
    for document in documents:
        store = ox.Store()
        store.load(PREFIXES + document, ox.RdfFormat.TURTLE, to_graph=ox.NamedNode(EX))
        graphs.append(build_entity_graph(run_entity_queries(store, EX)))
    encoded = encode_graphs(graphs)
    return AlignmentProblem(encoded.left, encoded.right, encoded.values, constraints)


@cache
def create_alignment_problem():
    left, right = generate_graph_pair(ENTITY_COUNT)
    documents = left + format_records("a", PEOPLE), right + format_records("b", PEOPLE)
    return build_problem(documents, PairConstraints(seeds=SEEDS))


def create_deduplication_problem():
    return build_problem([format_records("a", PEOPLE + PEOPLE[:5])], PairConstraints())


def create_name_embeddings():
    return np.tile(np.random.default_rng(0).standard_normal((ENTITY_COUNT, 8), np.float32), (2, 1))


def create_incremental_aligner():
    """The last five entities of each graph are new."""
    previous_ids = np.arange(ENTITY_COUNT - 5)
    state = AlignerState(
        soft_links=Pairs.from_arrays(previous_ids, previous_ids, 0.99),
        weights=compute_prior_weights((ENTITY_COUNT, ENTITY_COUNT)),
        link_priors=np.array([[2.0, 0.0], [2.0, 0.0]]),
        calibration=Calibration().to_array(),
    )
    changed_mask = np.arange(ENTITY_COUNT) >= len(previous_ids)
    return IncrementalAligner(WarmStart(state, (changed_mask, changed_mask)))


def create_drg_esgcn(left, right):
    from graphweld.alignment.models.neural.drg_esgcn import DualGraphNetwork

    return DualGraphNetwork(left, right, None, (), "cpu", 0)


def create_ntn(left, right):
    from graphweld.alignment.models.neural.ntn import TensorNetwork

    return TensorNetwork(left, right, (), "cpu", 0)


def create_embedding_features(create_network, left, right, *arguments):
    from graphweld.alignment.models.neural.embedding_features import EmbeddingFeatures

    network = create_network(left, right)

    def train_network(seeds):
        network.fit(seeds, lambda stage: TrainingCheckpoint(ModelStore(None), stage, ""), ignore_event)

    return EmbeddingFeatures(network, train_network, SEEDS.keys, False, left, right, *arguments)


def create_neural_aligner(create_network):
    return Aligner(create_features=partial(create_embedding_features, create_network))


def create_pool_deduplicator():
    return PoolDeduplicator(np.arange(len(create_deduplication_problem().left)) % 2 == 0)


MODEL_CASES = {
    "aligner": ModelCase(Aligner, create_alignment_problem),
    "deduplicator": ModelCase(Deduplicator, create_deduplication_problem),
    "pool-deduplicator": ModelCase(create_pool_deduplicator, create_deduplication_problem),
    "aligner-high-effort": ModelCase(
        partial(HighEffortAligner, encode_names=create_name_embeddings), create_alignment_problem
    ),
    "aligner-incremental": ModelCase(create_incremental_aligner, create_alignment_problem),
    "aligner-drg-esgcn": ModelCase(partial(create_neural_aligner, create_drg_esgcn), create_alignment_problem),
    "aligner-ntn": ModelCase(partial(create_neural_aligner, create_ntn), create_alignment_problem),
}
