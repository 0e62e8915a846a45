"""Sentence embeddings from a BERT encoder, with a cache on disk."""

import hashlib
import logging
import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from graphweld.errors import InputError, OptionError, ParseError
from graphweld.ml.bert import BertModel
from graphweld.ml.contract import EventCallback, ProgressEvent, ignore_event
from graphweld.runtime.parallel import run_in_threads

logger = logging.getLogger(__name__)

DEFAULT_MODEL_NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CONFIG_FILE = "config.json"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"
MODEL_FILES = (CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE)

MAX_TOKENS = 48  # per text, including the special tokens; a longer text is truncated
TOKENS_PER_BATCH = 512
TEXTS_PER_CACHE_WRITE = 4096  # bounds the work that an interruption loses


class EncoderUnavailableError(Exception):
    """The default encoder is not in the Hugging Face cache, and cannot be downloaded. The message gives the cause."""


def fetch_default_encoder(announce_download: Callable[[str], None], allows_download: bool = True) -> Path:
    """Return the default encoder's directory in the Hugging Face cache, downloading the encoder if it is missing.

    `announce_download` is called with the model's name before a download. Raises EncoderUnavailableError if a download
    is needed and either fails or is not allowed.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(DEFAULT_MODEL_NAME, file_name) for file_name in MODEL_FILES]
    if not all(isinstance(path, str) for path in paths):
        if not allows_download:
            raise EncoderUnavailableError("a query never reaches the network")
        announce_download(DEFAULT_MODEL_NAME)
        try:
            paths = [hf_hub_download(DEFAULT_MODEL_NAME, file_name) for file_name in MODEL_FILES]
        except Exception as error:  # the hub's client raises the exceptions of several libraries
            raise EncoderUnavailableError(type(error).__name__) from error
    return Path(str(paths[-1])).parent


class TextEncoder:
    """The encoder whose MODEL_FILES are in `model_directory`. Raises OptionError if one of them is missing.

    The model is loaded only when a text is not in the cache.
    """

    def __init__(self, model_directory: Path) -> None:
        for file_name in MODEL_FILES:
            if not (model_directory / file_name).is_file():
                expected = "auto, none or the directory of an encoder"
                raise OptionError("encoder", expected, str(model_directory), f"It lacks {file_name}.")
        self._model_directory = model_directory
        self._cache = _VectorCache(model_directory / WEIGHTS_FILE)

    def __call__(self, texts: Sequence[str], report_event: EventCallback = ignore_event) -> np.ndarray:
        """Return a float32 unit vector for each of `texts`, of shape (text_count, dim).

        Raises ParseError if the model cannot be loaded.
        """
        distinct_texts = sorted(set(texts))
        vector_by_text = self._cache.read_vectors(distinct_texts)
        uncached_texts = [text for text in distinct_texts if text not in vector_by_text]
        for start in range(0, len(uncached_texts), TEXTS_PER_CACHE_WRITE):
            report_event(ProgressEvent("Encoding the names", start, len(uncached_texts)))
            chunk = uncached_texts[start : start + TEXTS_PER_CACHE_WRITE]
            chunk_vectors = dict(zip(chunk, self._encode_uncached(chunk), strict=True))
            self._cache.write_vectors(chunk_vectors)
            vector_by_text |= chunk_vectors
        return np.array([vector_by_text[text] for text in texts], np.float32)

    @cached_property
    def _tokenizer_and_model(self) -> tuple[Any, BertModel]:
        from tokenizers import Tokenizer, Truncation

        directory = self._model_directory
        try:
            tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILE))
            tokenizer.padding = None
            tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
            return tokenizer.compile(), BertModel(directory / CONFIG_FILE, directory / WEIGHTS_FILE)
        except InputError:
            raise
        except Exception as error:  # tokenizers raises no narrower class
            raise ParseError(directory, None, f"the encoder cannot be read ({error})") from error

    def _encode_uncached(self, texts: list[str]) -> np.ndarray:
        """Run the model on `texts`. A batch holds texts of one length, so that none needs padding."""
        tokenizer, model = self._tokenizer_and_model
        token_ids = [list(tokenizer.encode(text).ids) for text in texts]
        token_counts = np.array([len(text_ids) for text_ids in token_ids])
        batches = []
        for token_count in np.unique(token_counts):
            text_indices = np.flatnonzero(token_counts == token_count)
            batches += np.array_split(text_indices, math.ceil(len(text_indices) * token_count / TOKENS_PER_BATCH))
        batch_vectors = run_in_threads(
            partial(model.embed_texts, np.array([token_ids[index] for index in batch])) for batch in batches
        )
        return np.concatenate(batch_vectors)[np.argsort(np.concatenate(batches))]


class _VectorCache:
    """An SQLite file of vectors by text digest, for one version of a weights file. I/O errors count as cache misses."""

    def __init__(self, weights_path: Path) -> None:
        weights_path = weights_path.resolve()
        status = weights_path.stat()
        model_digest = hashlib.sha256(f"{weights_path} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()
        default_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "graphweld")
        self._path = Path(os.environ.get("GRAPHWELD_CACHE") or default_directory, f"vectors-{model_digest[:16]}.sqlite")

    def read_vectors(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        """Return the vectors of those `texts` that are in the cache."""
        vector_by_text = {}
        try:
            with closing(self._open_connection()) as connection:
                for text in texts:
                    cursor = connection.execute("SELECT vector FROM vectors WHERE text = ?", [_hash_text(text)])
                    if row := cursor.fetchone():
                        vector_by_text[text] = np.frombuffer(row[0], np.float32)
        except (OSError, sqlite3.Error) as error:
            logger.debug("Cannot read the vector cache %s: %s", self._path, error)
        return vector_by_text

    def write_vectors(self, vector_by_text: Mapping[str, np.ndarray]) -> None:
        rows = ((_hash_text(text), vector.tobytes()) for text, vector in vector_by_text.items())
        try:
            with closing(self._open_connection()) as connection, connection:
                connection.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
        except (OSError, sqlite3.Error) as error:
            logger.debug("Cannot write the vector cache %s: %s", self._path, error)

    def _open_connection(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path)
        connection.execute("CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, vector BLOB)")
        return connection


def _hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]
