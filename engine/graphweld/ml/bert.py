"""The forward pass of a BERT sentence encoder with mean pooling, in NumPy.

It is written out here because importing a model library, or even torch, takes longer than a whole task.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from graphweld.errors import ParseError


class BertModel:
    """A model in the format of the transformers library. Raises ParseError if its `model_type` is not bert."""

    def __init__(self, config_path: Path, weights_path: Path) -> None:
        from safetensors import safe_open

        self._config = json.loads(config_path.read_text(encoding="utf-8"))
        model_type = self._config.get("model_type")
        if model_type != "bert":
            raise ParseError(config_path, None, f"an encoder's model_type must be 'bert'; got {model_type!r}")
        weights_file: Any = safe_open(weights_path, "numpy")
        stored_names = {name.removeprefix("bert."): name for name in weights_file.keys()}  # noqa: SIM118
        # This table is most of the file, and few of its rows are needed, so it is read on demand.
        self._token_embeddings = weights_file.get_slice(stored_names.pop("embeddings.word_embeddings.weight"))
        self._weights = {
            name: weights_file.get_tensor(stored_name).astype(np.float32, copy=False)
            for name, stored_name in stored_names.items()
        }

    def embed_texts(self, token_ids: np.ndarray) -> np.ndarray:
        """Map `token_ids` of shape (text_count, token_count), without padding, to unit vectors (text_count, dim)."""
        text_count, token_count = token_ids.shape
        states = self._embed_tokens(token_ids)  # (text_count * token_count, dim)
        for layer_index in range(self._config["num_hidden_layers"]):
            states = self._apply_attention(states, f"encoder.layer.{layer_index}.attention", text_count)
            states = self._apply_feed_forward(states, f"encoder.layer.{layer_index}")
        pooled = states.reshape(text_count, token_count, -1).mean(axis=1)
        return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

    def _embed_tokens(self, token_ids: np.ndarray) -> np.ndarray:
        text_count, token_count = token_ids.shape
        rows = [self._token_embeddings[token_id : token_id + 1] for token_id in token_ids.ravel().tolist()]
        states = np.concatenate(rows).astype(np.float32)
        states += np.tile(self._weights["embeddings.position_embeddings.weight"][:token_count], (text_count, 1))
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        return self._apply_layer_norm(states, "embeddings")

    def _apply_attention(self, states: np.ndarray, prefix: str, text_count: int) -> np.ndarray:
        """Apply multi-head self-attention, with its residual connection."""
        shape_by_head = (text_count, len(states) // text_count, self._config["num_attention_heads"], -1)
        query, key, value = (
            self._apply_linear(states, f"{prefix}.self.{projection}").reshape(shape_by_head).swapaxes(1, 2)
            for projection in ("query", "key", "value")
        )
        attention = softmax(query @ key.swapaxes(2, 3) / query.shape[3] ** 0.5, axis=3)
        context = (attention @ value).swapaxes(1, 2).reshape(states.shape)
        output = self._apply_linear(context, f"{prefix}.output.dense")
        return self._apply_layer_norm(states + output, f"{prefix}.output")

    def _apply_feed_forward(self, states: np.ndarray, prefix: str) -> np.ndarray:
        """Apply the position-wise feed-forward network, with its residual connection."""
        hidden = self._apply_linear(states, f"{prefix}.intermediate.dense")
        # The tanh approximation of GELU.
        hidden *= 0.5 + 0.5 * np.tanh(0.7978846 * (hidden + 0.044715 * hidden * hidden * hidden))
        output = self._apply_linear(hidden, f"{prefix}.output.dense")
        return self._apply_layer_norm(states + output, f"{prefix}.output")

    def _apply_linear(self, states: np.ndarray, prefix: str) -> np.ndarray:
        return states @ self._weights[f"{prefix}.weight"].T + self._weights[f"{prefix}.bias"]

    def _apply_layer_norm(self, states: np.ndarray, prefix: str) -> np.ndarray:
        standard_deviations = np.sqrt(states.var(axis=1, keepdims=True) + self._config["layer_norm_eps"])
        normalized = (states - states.mean(axis=1, keepdims=True)) / standard_deviations
        return normalized * self._weights[f"{prefix}.LayerNorm.weight"] + self._weights[f"{prefix}.LayerNorm.bias"]
