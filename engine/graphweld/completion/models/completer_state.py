"""What a `Completer` has learned, and the file format of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from graphweld.completion.models.embeddings import Embedding
from graphweld.completion.models.rule_mining import PathRules
from graphweld.completion.models.triple_index import Triples
from graphweld.ml.contract import ModelState

# An array is stored under the key "group/column". These maps give the stored name of each field, and never change.
_GROUP_BY_TRIPLES_FIELD = {
    "triples": "facts",
    "training_triples": "taught",
    "held_out_triples": "hidden",
    "negative_triples": "false",
}
_RULES_GROUP = "rules"
_EMBEDDING_GROUP = "embedding"
_TRAINING_EMBEDDING_GROUP = "first embedding"  # omitted if it is the same embedding
_TRIPLE_COLUMN_BY_FIELD = {"head": "start", "relation": "role", "tail": "end", "confidence": "truth"}
_RULE_COLUMN_BY_FIELD = {"offsets": "first", "paths": "paths", "confidences": "confidence", "pra_weights": "weight"}
_EMBEDDING_COLUMN_BY_FIELD = {"entity_vectors": "entities", "relation_vectors": "roles"}


class Component(StrEnum):
    """The parts of a model that are fitted on first use. The values are the names of their stored groups."""

    RANKER = "ranker"
    TRIPLE_CLASSIFIER = "judge"
    DISCOVERY_CALIBRATION = "proposal odds"  # a model of version 0.5 or earlier has "odds", which is not read
    EVEN_FOLD_ERROR_CLASSIFIER = "doubt 0"
    ODD_FOLD_ERROR_CLASSIFIER = "doubt 1"


@dataclass
class CompleterState:
    triples: Triples  # the whole graph
    training_triples: Triples  # the graph without `held_out_triples`
    held_out_triples: Triples  # true triples that neither the rules nor `training_embedding` were trained on
    negative_triples: Triples  # known to be false
    rules: PathRules
    embedding: Embedding | None  # trained on `triples`
    training_embedding: Embedding | None  # trained on `training_triples`
    components: dict[str, ModelState] = field(default_factory=dict)  # those fitted so far, by `Component`

    def to_arrays(self) -> ModelState:
        groups = {
            group: _encode_fields(getattr(self, field_name), _TRIPLE_COLUMN_BY_FIELD)
            for field_name, group in _GROUP_BY_TRIPLES_FIELD.items()
        }
        groups[_RULES_GROUP] = _encode_fields(self.rules, _RULE_COLUMN_BY_FIELD)
        if self.embedding:
            groups[_EMBEDDING_GROUP] = _encode_fields(self.embedding, _EMBEDDING_COLUMN_BY_FIELD)
        if self.training_embedding is not self.embedding:
            groups[_TRAINING_EMBEDDING_GROUP] = _encode_fields(self.training_embedding, _EMBEDDING_COLUMN_BY_FIELD)
        groups |= self.components
        return {f"{group}/{column}": array for group, columns in groups.items() for column, array in columns.items()}

    @classmethod
    def from_arrays(cls, arrays: ModelState, embedding_name: str | None) -> "CompleterState":
        groups: dict[str, ModelState] = {}
        for key, array in arrays.items():
            group, _, column = key.partition("/")
            groups.setdefault(group, {})[column] = array

        def pop_embedding(group: str) -> Embedding | None:
            if embedding_name is None or group not in groups:
                return None
            return Embedding(embedding_name, **_decode_fields(groups.pop(group), _EMBEDDING_COLUMN_BY_FIELD))

        triples_by_field = {
            field_name: Triples(**_decode_fields(groups.pop(group), _TRIPLE_COLUMN_BY_FIELD))
            for field_name, group in _GROUP_BY_TRIPLES_FIELD.items()
        }
        rules = PathRules(**_decode_fields(groups.pop(_RULES_GROUP), _RULE_COLUMN_BY_FIELD))
        embedding = pop_embedding(_EMBEDDING_GROUP)
        training_embedding = pop_embedding(_TRAINING_EMBEDDING_GROUP) or embedding
        return cls(
            **triples_by_field,
            rules=rules,
            embedding=embedding,
            training_embedding=training_embedding,
            components=groups,
        )


def _encode_fields(record: Any, column_by_field: Mapping[str, str]) -> ModelState:
    return {column: getattr(record, field_name) for field_name, column in column_by_field.items()}


def _decode_fields(columns: ModelState, column_by_field: Mapping[str, str]) -> dict[str, np.ndarray]:
    return {field_name: columns[column] for field_name, column in column_by_field.items()}
