"""Features from codes, such as model numbers, which tell apart products whose descriptions are nearly the same."""

import numpy as np
import polars as pl

from graphweld.alignment.models.inputs import MatrixPair, ValueArrays
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ml.value_kind import ValueKind

MIN_CODE_LENGTH = 5
MAX_SUFFIX_LENGTH = 3  # that one source may append to a code, as for a colour or a region
MIN_SHARED_CODE_COSINE = 0.3  # below it, the codes of two entities conflict


class CodeFeatures:
    """`words` are the entities' TF-IDF vectors of words."""

    def __init__(self, words: MatrixPair, values: ValueArrays) -> None:
        is_long = values.vocabulary.str.len_bytes().to_numpy() >= MIN_CODE_LENGTH
        is_measured = (
            sparse.count_per_column(values.words[np.isin(values.kind, (ValueKind.DATE, ValueKind.COORDINATES))]) > 0
        )
        identifier_mask = is_long & (values.code_word_mask | values.numeric_word_mask) & ~is_measured
        self._codes = [sparse.normalize_rows(sparse.keep_columns(matrix, values.code_word_mask)) for matrix in words]
        identifiers = [sparse.replace_data(sparse.keep_columns(matrix, identifier_mask), 1) for matrix in words]
        prefixes = _build_prefix_matrix(values.vocabulary, identifier_mask)
        self._identifiers = identifiers
        self._extended = []
        for side, matrix in enumerate(identifiers):
            extended = sparse.replace_data(matrix @ prefixes, 1)
            # An identifier is as specific as it is rare in each source.
            counts = sparse.count_per_column(extended) * sparse.count_per_column(identifiers[1 - side])
            self._extended.append(sparse.scale_columns(extended, 1 / counts.clip(1)))

    def compute_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        specificity = np.maximum(
            sparse.compute_row_dot_products(self._identifiers[0], self._extended[1], pairs.left, pairs.right),
            sparse.compute_row_dot_products(self._extended[0], self._identifiers[1], pairs.left, pairs.right),
        ).clip(max=1)
        left_codes, right_codes = self._codes
        both_have_codes = (np.diff(left_codes.indptr)[pairs.left] > 0) & (np.diff(right_codes.indptr)[pairs.right] > 0)
        cosines = sparse.compute_row_dot_products(left_codes, right_codes, pairs.left, pairs.right)
        return {
            "code_match": specificity,
            "code_conflict": ((cosines < MIN_SHARED_CODE_COSINE) & both_have_codes) * (1 - specificity),
        }


def _build_prefix_matrix(vocabulary: pl.Series, word_mask: np.ndarray) -> Matrix:
    """Return words × words, which maps each word in `word_mask` to itself, and to those that lack its last letters."""
    words = pl.DataFrame({"word": vocabulary}).with_row_index("id").filter(word_mask)
    word = pl.col("word")
    prefixes = pl.concat(
        words.filter(word.str.contains(f"[a-z][a-z0-9]{{{length - 1}}}$")).with_columns(word.str.head(-length))
        for length in range(1, MAX_SUFFIX_LENGTH + 1)
    )
    entries = pl.concat([words, prefixes]).join(words, on="word")
    return sparse.build_incidence_matrix(
        entries["id"].to_numpy(), entries["id_right"].to_numpy(), (len(vocabulary),) * 2
    )
