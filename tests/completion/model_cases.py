"""The completer with each kind of ranker, for the test of the model contract."""

from functools import partial

from graphweld.completion.methods import build_embedding_architecture
from graphweld.completion.models import rankers
from graphweld.completion.models.completer import (
    Completer,
    CompleterArchitecture,
    CompleterHyperparameters,
    CompletionData,
)
from graphweld.completion.models.embeddings import EmbeddingHyperparameters
from graphweld.completion.models.triple_index import Triples
from tests.completion.graphs import GROUPED_ENTITY_COUNT, generate_group_triples
from tests.ml.model_case import ModelCase

SHORT_TRAINING = CompleterHyperparameters(embedding=EmbeddingHyperparameters(min_epochs=2, max_epochs=2))


def create_data_without_validation():
    training_triples, _ = generate_group_triples()
    return CompletionData(training_triples, Triples.from_arrays())


def create_data_with_validation():
    return CompletionData(*generate_group_triples())


def create_queries(data):
    """Query every third entity, in alternating directions."""
    heads = range(0, GROUPED_ENTITY_COUNT, 3)
    return Triples.from_arrays(heads, [head % 2 for head in heads])


def create_case(architecture, create_data=create_data_without_validation):
    create_model = partial(Completer, architecture, GROUPED_ENTITY_COUNT, 1, hyperparameters=SHORT_TRAINING)
    return ModelCase(create_model, create_data, create_queries)


MODEL_CASES = {
    "completer-fusion": create_case(
        CompleterArchitecture(embedding_name="complex", mines_rules=True, create_ranker=rankers.FusionRanker)
    ),
    "completer-paths": create_case(
        CompleterArchitecture(embedding_name=None, mines_rules=True, create_ranker=rankers.TreeRanker),
        create_data_with_validation,
    ),
    "completer-psl": create_case(
        CompleterArchitecture(embedding_name=None, mines_rules=True, create_ranker=rankers.PslRanker)
    ),
    "completer-transe": create_case(build_embedding_architecture("transe"), create_data_with_validation),
}
