"""Text normalization, and texts as sparse matrices of words and of character trigrams."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
from anyascii import anyascii

from graphweld.features.sparql_frames import encode_ids
from graphweld.ml.sparse import Matrix, build_incidence_matrix
from graphweld.runtime.parallel import run_in_threads, split_range

# The scripts that put no spaces between words, as the content of a character class.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_CHUNK_BYTES = 2**21  # of text for one thread
_ALPHABET = b" 0123456789abcdefghijklmnopqrstuvwxyz"
_ALPHABET_INDEX_BY_BYTE = np.full(256, -1, np.int32)
_ALPHABET_INDEX_BY_BYTE[list(_ALPHABET)] = np.arange(len(_ALPHABET))
# Patterns and their replacements, in order. A short word gets one letter for each symbol, because a spelled-out symbol
# would dominate its similarity to other words: "csharp" is close to "fsharp".
_SYMBOL_REPLACEMENTS = (
    (r"(?i)\b([a-z]{1,3})\+\+", "${1}pp "),
    (r"(?i)\b([a-z]{1,3})\+\B", "${1}p "),
    (r"(?i)\b([a-z])[#♯]\B", "${1}s "),
    (r"(?i)(^|[\s(])([a-z]{1,3})[-−]($|[,;)])", "${1}${2}m${3}"),
    (r"\b\+\+\B", " plus plus "),
    (r"\b\+\B", " plus "),
    # A leading zero keeps a negative number numeric. Inside a text, a dash before a long number is a separator.
    (r"^[-−](\d)", "0${1}"),
    (r"(\p{L} |\()[-−](\d{1,3})\b", "${1}0${2}"),
)


class WordMatrix(NamedTuple):
    incidence: Matrix  # (text_count, word_count)
    numeric_word_mask: np.ndarray  # (word_count,): cardinal, ordinal and Roman numbers
    code_word_mask: np.ndarray  # (word_count,): letters mixed with digits, as in a model number
    vocabulary: pl.Series  # (word_count,)


def normalize_texts(texts: pl.Series) -> pl.Series:
    """Convert to lower-case ASCII words, separated by single spaces. Other scripts are transliterated.

    >>> normalize_texts(pl.Series(["Zoë's  Café"])).to_list()
    ['zoe s cafe']
    """
    non_ascii_indices = texts.str.contains(r"[^\x00-\x7f]").arg_true()
    if len(non_ascii_indices):
        spaced_texts = texts.gather(non_ascii_indices).str.replace_all(f"([{_UNSPACED_SCRIPTS}]+)", " $1 ")
        texts = texts.clone().scatter(non_ascii_indices, [anyascii(text) for text in spaced_texts])
    return texts.str.to_lowercase().str.replace_all("[^a-z0-9]+", " ").str.strip_chars()


def encode_symbols(texts: pl.Series) -> pl.Series:
    """Replace the signs and symbols that carry meaning with letters and digits, which `normalize_texts` preserves.

    >>> normalize_texts(encode_symbols(pl.Series(["C++", "C#", "A-", "Canal+", "-5", "Objective-C"]))).to_list()
    ['cpp', 'cs', 'am', 'canal plus', '05', 'objective c']
    """
    indices = texts.str.contains(r"[+#♯−]|-($|[,;)])|(^|[ (])-\d").arg_true()
    if not len(indices):
        return texts
    encoded_texts = texts.gather(indices)
    for pattern, replacement in _SYMBOL_REPLACEMENTS:
        encoded_texts = encoded_texts.str.replace_all(pattern, replacement)
    return texts.clone().scatter(indices, encoded_texts)


def build_trigram_matrix(normalized_texts: pl.Series) -> Matrix:
    """Return the incidence matrix of texts × character trigrams, whose columns are the same for all inputs.

    Trigrams do not span words, so word order has no effect. They do span digits, so AB-12 is similar to AB12.
    """
    chunks = split_range(len(normalized_texts), int(normalized_texts.str.len_bytes().sum()) // _CHUNK_BYTES)
    matrices = run_in_threads(partial(_build_trigram_chunk, normalized_texts[chunk]) for chunk in chunks)
    return sp.vstack(matrices, format="csr")


def _build_trigram_chunk(normalized_texts: pl.Series) -> Matrix:
    digits_joined = normalized_texts.str.replace_all(r" (\d)", "$1").str.replace_all(r"(\d) ", "$1")
    has_digit = normalized_texts.str.contains(r"\d")
    expanded_texts = pl.when(has_digit).then(normalized_texts + " " + digits_joined).otherwise(normalized_texts)
    padded_lines = pl.select(" " + expanded_texts + " \n").to_series()
    # A space has the index 0, and the newline that ends each text -1.
    characters = _ALPHABET_INDEX_BY_BYTE[np.frombuffer(padded_lines.str.join().item().encode(), np.uint8)]
    first = characters[:-2]
    middle = characters[1:-1]
    last = characters[2:]
    within_word_mask = (first >= 0) & (middle > 0) & (last >= 0)
    text_indices = np.cumsum(characters < 0, dtype=np.int32)[:-2]
    trigram_ids = (first * len(_ALPHABET) + middle) * len(_ALPHABET) + last
    shape = len(normalized_texts), len(_ALPHABET) ** 3
    return build_incidence_matrix(text_indices[within_word_mask], trigram_ids[within_word_mask], shape)


def build_word_matrix(texts: pl.Series, normalized_texts: pl.Series) -> WordMatrix:
    """Tokenize `texts`, over their own sorted vocabulary.

    A code such as KX-FP145 is also one token. In unspaced scripts, the tokens are characters and character bigrams.
    """
    rows = pl.DataFrame({"text": texts, "normalized": normalized_texts}).with_row_index("row")
    text = pl.col("text")
    word = pl.col("word")
    unspaced_rows = rows.filter(text.str.contains(f"[{_UNSPACED_SCRIPTS}]"))
    compounds = _explode_tokens(rows, text.str.to_lowercase().str.extract_all(r"[a-z0-9]+(?:[-./][a-z0-9]+)+"))
    characters = _explode_tokens(unspaced_rows, text.str.extract_all(f"[{_UNSPACED_SCRIPTS}]"))
    tokens = pl.concat(
        [
            _explode_tokens(rows.join(unspaced_rows, on="row", how="anti"), pl.col("normalized").str.split(" ")),
            _explode_tokens(unspaced_rows, text.str.to_lowercase().str.extract_all("[a-z0-9]+")),
            compounds.filter(word.str.contains(r"\d")).with_columns(word.str.replace_all("[-./]", "")),
            characters,
            characters.with_columns(pl.when(pl.col("row") == pl.col("row").shift(-1)).then(word + word.shift(-1))),
        ]
    ).filter(word != "")
    vocabulary = tokens["word"].unique().sort()
    word_ids = encode_ids(tokens["word"], vocabulary).to_numpy()
    incidence = build_incidence_matrix(tokens["row"].to_numpy(), word_ids, (len(texts), len(vocabulary)))
    is_numeric = vocabulary.str.contains(r"^(\d+(st|nd|rd|th)?|x{0,3}(i[vx]|v?i{2,3}|vi))$")
    is_code = vocabulary.str.contains(r"[a-z]\d|\d[a-z]") & (vocabulary.str.len_bytes() > 3) & ~is_numeric
    return WordMatrix(incidence, is_numeric.to_numpy(), is_code.to_numpy(), vocabulary)


def _explode_tokens(rows: pl.DataFrame, token_lists: pl.Expr) -> pl.DataFrame:
    return rows.select("row", word=token_lists).explode("word").drop_nulls()
