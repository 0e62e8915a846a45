"""The NumPy encoder against reference vectors, and its cache and errors.

The reference vectors were computed once with transformers 5.27.1, tokenizers 0.23.3 and torch 2.13.0, on the CPU:

    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    inputs = AutoTokenizer.from_pretrained(name)(text, truncation=True, max_length=48, return_tensors="pt")
    states = AutoModel.from_pretrained(name, use_kernels=False).eval()(**inputs).last_hidden_state
    torch.nn.functional.normalize(states.mean(1))[0, :12]
"""

import json
from typing import NamedTuple

import numpy as np
import pytest

from graphweld.errors import OptionError, ParseError
from graphweld.ml import text_encoder
from graphweld.ml.text_encoder import TextEncoder

# The reference uses the exact GELU, and the encoder its tanh approximation. Here they differ by at most 3.8e-4.
GELU_TOLERANCE = 5e-4


class ReferenceVector(NamedTuple):
    text: str
    leading_components: str


REFERENCE_VECTORS = {
    "english": ReferenceVector(
        "The quick brown fox jumps over the lazy dog.",
        "0.01618 -0.00243 -0.03550 0.03065 0.01460 -0.05371 -0.01922 0.01976 -0.00020 -0.09856 0.02809 0.04395",
    ),
    "accented": ReferenceVector(
        "Crème brûlée à São Paulo für Dvořák",
        "0.03879 0.06494 0.00000 0.02953 -0.01940 -0.01281 0.02653 0.02363 -0.02035 0.02894 0.05998 -0.06496",
    ),
    "chinese": ReferenceVector(
        "北京大学图书馆",
        "0.01215 0.05596 -0.06205 0.02618 0.02896 0.01306 -0.02891 -0.02096 0.04857 0.14883 0.04958 -0.00023",
    ),
    "truncated from 122 tokens": ReferenceVector(
        " ".join(f"Chapter {number} describes record linkage." for number in range(1, 16)),
        "0.01644 0.01234 0.02607 -0.00126 -0.01173 -0.00072 -0.01203 -0.03976 -0.02603 -0.01141 0.04911 0.02115",
    ),
}


@pytest.fixture(scope="module")
def vector_by_case(encoder_directory):
    """Encode all texts in one call, so that batching by length and restoring the order are tested too."""
    vectors = TextEncoder(encoder_directory)([reference.text for reference in REFERENCE_VECTORS.values()])
    return dict(zip(REFERENCE_VECTORS, vectors, strict=True))


def copy_encoder(source_directory, target_directory, file_name, content):
    """Link to the files of an encoder, but write `content` in place of `file_name`."""
    for linked_name in set(text_encoder.MODEL_FILES) - {file_name}:
        (target_directory / linked_name).symlink_to(source_directory / linked_name)
    (target_directory / file_name).write_text(content)
    return target_directory


@pytest.mark.parametrize("case", REFERENCE_VECTORS)
def test_vector_equals_the_reference(case, vector_by_case):
    expected = np.array(REFERENCE_VECTORS[case].leading_components.split(), float)
    actual = vector_by_case[case]
    assert actual[: len(expected)] == pytest.approx(expected, abs=GELU_TOLERANCE)
    assert np.linalg.norm(actual) == pytest.approx(1, abs=1e-6)


def test_encoder_works_without_a_writable_cache(encoder_directory, vector_by_case, write_file, monkeypatch):
    monkeypatch.setenv("GRAPHWELD_CACHE", str(write_file("not-a-directory", "")))
    [actual] = TextEncoder(encoder_directory)([REFERENCE_VECTORS["chinese"].text])
    assert actual == pytest.approx(vector_by_case["chinese"], abs=1e-6)


def test_encoder_rejects_a_directory_without_model_files(tmp_path):
    with pytest.raises(OptionError, match=r"`encoder`.*lacks config\.json"):
        TextEncoder(tmp_path)


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("config.json", json.dumps({"model_type": "t5"}), "model_type must be 'bert'; got 't5'"),
        ("model.safetensors", "truncated", "the encoder cannot be read"),
    ],
)
def test_encoder_rejects_invalid_model_files(file_name, content, expected_message, encoder_directory, tmp_path):
    encoder = TextEncoder(copy_encoder(encoder_directory, tmp_path, file_name, content))
    with pytest.raises(ParseError, match=expected_message):
        encoder(["a text that is in no cache"])
