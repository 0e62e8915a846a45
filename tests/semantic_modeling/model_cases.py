"""The case of the column labeler, for `tests/ml/test_contract.py`."""

import polars as pl

from graphweld.semantic_modeling.alignment_graph import AlignmentGraph
from graphweld.semantic_modeling.column_labeling import ColumnLabeler, LabelingProblem
from graphweld.semantic_modeling.columns import ColumnSample
from graphweld.semantic_modeling.features import DomainSchema
from graphweld.semantic_modeling.known_models import KnownModel
from graphweld.semantic_modeling.semantic_model import NodeProperty, SemanticModel
from tests.ml.model_case import ModelCase
from tests.support import EX, generate_people


def sample_people_columns(seed):
    rows = generate_people(30, seed)
    return {name: ColumnSample.from_cells(name, pl.Series([row[name] for row in rows]), "people") for name in rows[0]}


def create_known_model(seed):
    columns = sample_people_columns(seed)
    types = {name: NodeProperty(0, EX + name) for name in columns}
    return KnownModel(SemanticModel([EX + "Person"], [], types), columns)


def create_labeling_problem():
    """With two known models, the labelers' weights are learned."""
    graph = AlignmentGraph(DomainSchema(), [create_known_model(1), create_known_model(2)], "people")
    return LabelingProblem(list(sample_people_columns(0).values()), graph, pinned_types={})


MODEL_CASES = {"column_labeler": ModelCase(ColumnLabeler, create_labeling_problem)}
