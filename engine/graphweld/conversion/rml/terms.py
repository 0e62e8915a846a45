"""Vectorized term generation: applies a term map to a batch, and returns a column of terms in N-Triples syntax."""

import re
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from urllib.parse import quote

import polars as pl
import pyoxigraph as ox

from graphweld.conversion.rml.batches import (
    DATATYPE_COLUMN,
    NULL_STRING,
    ROOT_INDEX_COLUMN,
    TEXT_COLUMN,
    Batch,
    list_index_columns,
)
from graphweld.conversion.rml.definitions import LANGUAGE_TAG_PATTERN, LogicalSource, TermMap
from graphweld.conversion.transforms import apply_transform
from graphweld.errors import ParseError
from graphweld.rdf.vocabulary import XSD

# The percent-encoding of every character below U+00A0 that is not unreserved.
_PERCENT_ENCODINGS = {
    character: quote(character, safe="")
    for character in map(chr, range(0xA0))
    if quote(character, safe="") != character
}
# The subset that may not appear anywhere in an IRI in N-Triples.
_FORBIDDEN_CHARACTER_ENCODINGS = {
    character: encoding
    for character, encoding in _PERCENT_ENCODINGS.items()
    if character in '<>"{}|^`\\' or not character.isprintable()
}
_KARMA_REPLACEMENTS = _FORBIDDEN_CHARACTER_ENCODINGS | {" ": "", ",": "_", "`": "_", "'": "_", "[": "%5B", "]": "%5D"}
_LITERAL_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"}
# By term type, the characters from U+00A0 up that a template has to percent-encode.
_UNSAFE_UNICODE_PATTERNS = {
    "IRI": "[\ue000-\uf8ff\ufdd0-\ufdef\ufff0-\uffff\U000e0000-\U0010ffff]",
    "URI": "[^\x00-\x7f]",
}
_SCHEME_PATTERN = r"^[A-Za-z][A-Za-z0-9+.-]*:"
_PREFIX_BEYOND_AUTHORITY = re.compile(_SCHEME_PATTERN + r"(//[^/?#]*[/?#]|[^/])")
_STRAY_DELIMITER_PATTERN = "%(?![0-9A-Fa-f]{2})|#(?=.*#)"  # a % that starts no escape, or any # but the last
_MAX_QUOTED_VALUE_LENGTH = 200  # characters of a value in an error message


class TermConstraint(StrEnum):
    """What a generated value has failed to be."""

    IRI = "IRI"
    ABSOLUTE_IRI = "absolute IRI"  # the value is relative, and there is no base IRI
    LANGUAGE_TAG = "language tag"


class TermGenerator:
    """Generates and caches the terms of one batch.

    An invalid IRI or language tag raises ParseError. With `skip_invalid`, it becomes null instead, and is counted in
    `skipped_counts`.
    """

    def __init__(self, batch: Batch, logical_source: LogicalSource, skip_invalid: bool) -> None:
        self.batch = batch
        self.skipped_counts = Counter[TermConstraint]()
        self._logical_source = logical_source
        self._skip_invalid = skip_invalid
        self._term_cache: dict[tuple[TermMap, str | None], pl.DataFrame] = {}

    def generate_terms(self, term_map: TermMap, base: str | None, column_name: str) -> pl.DataFrame:
        """Return the index columns, and the terms in `column_name`. A missing value gives null."""
        if (term_map, base) not in self._term_cache:
            frame = self._serialize_terms(term_map, base)
            self._term_cache[term_map, base] = frame.select(*list_index_columns(frame), TEXT_COLUMN)
        return self._term_cache[term_map, base].rename({TEXT_COLUMN: column_name})

    def evaluate_expression(self, term_map: TermMap) -> pl.DataFrame:
        """Return the index columns, TEXT_COLUMN and DATATYPE_COLUMN. Only a reference has a natural datatype."""
        if term_map.references and not term_map.is_template:
            frame = self._evaluate_reference(term_map.references[0], term_map.transform)
            if self._logical_source.is_legacy or term_map.transform:
                return frame.with_columns(NULL_STRING.alias(DATATYPE_COLUMN))
            return frame

        value_frames = []
        pieces = []
        for part_index, part in enumerate(term_map.parts):
            if part_index % 2 == 0:
                pieces.append(pl.lit(part))
                continue
            values = self._evaluate_reference(part, term_map.transform)
            encoded = _percent_encode(values[TEXT_COLUMN], term_map.term_type).alias(f"part {part_index}")
            value_frames.append(values.select(*list_index_columns(values), encoded))
            pieces.append(pl.col(encoded.name))
        frame = self.batch.join_frames(value_frames)
        frame = frame.with_columns(pl.concat_str(pieces).alias(TEXT_COLUMN), NULL_STRING.alias(DATATYPE_COLUMN))
        return frame.select(*list_index_columns(frame), TEXT_COLUMN, DATATYPE_COLUMN)

    def _evaluate_reference(self, reference: str, transform_name: str) -> pl.DataFrame:
        frame = self.batch.get_values(reference)
        if self._logical_source.null_values:
            frame = frame.with_columns(frame[TEXT_COLUMN].replace(list(self._logical_source.null_values), None))
        if transform_name:
            frame = frame.with_columns(_map_matching(frame[TEXT_COLUMN], "", partial(apply_transform, transform_name)))
        return frame

    def _serialize_terms(self, term_map: TermMap, base: str | None) -> pl.DataFrame:
        text = pl.col(TEXT_COLUMN)
        if term_map.term_type == "Literal":
            return self._serialize_literals(term_map, base)
        if term_map.term_type == "DefaultGraph":
            return _replace_text(self.batch.root_indices, pl.lit(""))
        if term_map.term_type != "BlankNode":
            return _replace_text(self._generate_iris(term_map, base), pl.concat_str(pl.lit("<"), text, pl.lit(">")))
        if term_map.parts:  # in hexadecimal, any value is a valid label
            return _replace_text(self.evaluate_expression(term_map), "_:b" + text.str.encode("hex"))
        return _replace_text(self.batch.create_blank_node_ids(term_map), f"_:n{term_map.blank_node_label}_" + text)

    def _serialize_literals(self, term_map: TermMap, base: str | None) -> pl.DataFrame:
        frame = self.evaluate_expression(term_map)
        annotation = pl.col(DATATYPE_COLUMN)  # the datatype IRI, or else the language tag
        is_plain = annotation.is_null() | (annotation == XSD + "string")
        suffix = pl.when(is_plain).then(pl.lit("")).otherwise("^^<" + annotation + ">")
        if term_map.language:
            frame = self._join_annotations(frame, self._generate_language_tags(term_map.language))
            suffix = "@" + annotation
        elif term_map.datatype:
            frame = self._join_annotations(frame, self._generate_iris(term_map.datatype, base))
        elif frame[DATATYPE_COLUMN].count() == 0:
            suffix = pl.lit("")
        escaped_text = pl.col(TEXT_COLUMN).str.replace_many(_LITERAL_ESCAPES)
        return _replace_text(frame, pl.concat_str(pl.lit('"'), escaped_text, pl.lit('"'), suffix))

    def _join_annotations(self, literals: pl.DataFrame, annotations: pl.DataFrame) -> pl.DataFrame:
        """Replace the natural datatypes of `literals` with the text of `annotations`."""
        annotations = annotations.drop(DATATYPE_COLUMN).rename({TEXT_COLUMN: DATATYPE_COLUMN})
        return self.batch.join_frames([literals.drop(DATATYPE_COLUMN), annotations])

    def _generate_language_tags(self, term_map: TermMap) -> pl.DataFrame:
        frame = self.evaluate_expression(term_map)
        invalid_mask = ~frame[TEXT_COLUMN].str.contains(LANGUAGE_TAG_PATTERN).fill_null(True)
        return self._reject_invalid_values(frame, invalid_mask, TermConstraint.LANGUAGE_TAG)

    def _generate_iris(self, term_map: TermMap, base: str | None) -> pl.DataFrame:
        """Return validated absolute IRIs, without angle brackets."""
        frame = self.evaluate_expression(term_map)
        text = pl.col(TEXT_COLUMN)
        if term_map.term_type == "KarmaIRI":
            frame = frame.with_columns(_sanitize_karma_iris(frame[TEXT_COLUMN]))
        if base and not re.match(_SCHEME_PATTERN, term_map.parts[0]):
            frame = _replace_text(frame, pl.when(text.str.contains(_SCHEME_PATTERN)).then(text).otherwise(base + text))
        if term_map.term_type in ("UnsafeIRI", "UnsafeURI"):
            return _replace_text(frame, text.str.replace_many(_FORBIDDEN_CHARACTER_ENCODINGS))

        iris = frame[TEXT_COLUMN].drop_nulls()
        if _is_validity_independent_of_values(term_map) and all(map(_is_valid_iri, iris[:1])):
            return frame
        invalid_iris = [iri for iri in iris.unique().to_list() if not _is_valid_iri(iri)]
        lacks_base = not base and not all(re.match(_SCHEME_PATTERN, iri) for iri in invalid_iris)
        constraint = TermConstraint.ABSOLUTE_IRI if lacks_base else TermConstraint.IRI
        return self._reject_invalid_values(frame, frame[TEXT_COLUMN].is_in(invalid_iris).fill_null(False), constraint)

    def _reject_invalid_values(
        self, frame: pl.DataFrame, invalid_mask: pl.Series, constraint: TermConstraint
    ) -> pl.DataFrame:
        if not invalid_mask.any():
            return frame
        if not self._skip_invalid:
            row_index, value = frame.filter(invalid_mask).select(ROOT_INDEX_COLUMN, TEXT_COLUMN).row(0)
            cause = f"in record {row_index + 1}, {value[:_MAX_QUOTED_VALUE_LENGTH]!r} is not a valid {constraint}"
            if constraint == TermConstraint.ABSOLUTE_IRI:
                cause += ", and no `base` is given"
            raise ParseError(self.batch.label, None, f"{cause}. Use `skip_invalid` to omit such values")
        self.skipped_counts[constraint] += int(invalid_mask.sum())
        return _replace_text(frame, pl.when(~invalid_mask).then(TEXT_COLUMN))


def _replace_text(frame: pl.DataFrame, text: pl.Expr) -> pl.DataFrame:
    return frame.with_columns(text.alias(TEXT_COLUMN))


def _map_matching(column: pl.Series, pattern: str, function: Callable[[str], str | None]) -> pl.Series:
    """Apply a Python function, which is slow, only to the values that contain `pattern`."""
    row_indices = column.str.contains(pattern).arg_true()
    if row_indices.is_empty():
        return column
    mapped_values = pl.Series([function(value) for value in column.gather(row_indices)], dtype=pl.String)
    return column.clone().scatter(row_indices, mapped_values)


def _quote_matches(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: quote(match[0]), text)


def _percent_encode(column: pl.Series, term_type: str) -> pl.Series:
    """Return the IRI-safe or URI-safe version of the values of a template. Other term types are not encoded."""
    pattern = _UNSAFE_UNICODE_PATTERNS.get(term_type)
    if pattern is None:
        return column
    return _map_matching(column.str.replace_many(_PERCENT_ENCODINGS), pattern, partial(_quote_matches, pattern))


def _sanitize_karma_iris(column: pl.Series) -> pl.Series:
    iris = column.str.strip_chars().str.replace_many(_KARMA_REPLACEMENTS).replace("", None)
    return _map_matching(iris, "%|#.*#", partial(_quote_matches, _STRAY_DELIMITER_PATTERN))


def _is_validity_independent_of_values(term_map: TermMap) -> bool:
    """Return whether one valid IRI implies that all are valid, as encoded values cannot break a path or a fragment."""
    if "%" in "".join(term_map.parts):
        return False
    if not term_map.references:
        return True
    encodes_values = term_map.is_template and term_map.term_type != "KarmaIRI"
    return encodes_values and bool(_PREFIX_BEYOND_AUTHORITY.match(term_map.parts[0]))


def _is_valid_iri(text: str) -> bool:
    try:
        ox.NamedNode(text)
    except ValueError:
        return False
    return True
