"""Labels derived from IRIs, for entities that have no label property."""

from urllib.parse import unquote

import polars as pl

# Digits or hexadecimal, a word with a serial number (Q42, person_17, 0abc12), mixed letters and digits, or no letter.
_OPAQUE_ID_PATTERN = (
    r"^([0-9a-fA-F-]*\d[0-9a-fA-F-]*|[A-Za-z_.-]*\d+[A-Za-z]?|[A-Za-z0-9.-]*\d[A-Za-z]+[A-Za-z0-9.-]*|[^\p{L}]*)$"
)
# If a parent namespace has this many times the IRIs, the slash after it is part of a name, as in AC/DC.
_MIN_PARENT_NAMESPACE_RATIO = 100
_MAX_LOCAL_NAME_FREQUENCY = 3  # a local name that more IRIs share, such as /about, is a label of none of them


def derive_labels_from_iris(iris: pl.Series) -> pl.Series:
    """Return the words of each IRI's local name, or null if it is opaque or its namespace mostly holds opaque ids.

    >>> derive_labels_from_iris(pl.Series(["http://a.org/Jules_Verne#this", "http://b.org/Q42"])).to_list()
    ['Jules Verne', None]
    """
    rows = iris.str.replace("(/|#(this|id|me|it|i))$", "").to_frame("iri")
    rows = rows.with_columns(namespace=pl.col("iri").str.extract(r"^(.*[/#]|.*:)"))
    iri_counts = dict(rows["namespace"].value_counts().iter_rows())
    dominant_namespaces = {namespace: _find_dominant_namespace(namespace, iri_counts) for namespace in iri_counts}
    rows = rows.with_columns(pl.col("namespace").replace(dominant_namespaces))
    rows = rows.with_columns(local_name=pl.col("iri").str.strip_prefix(pl.col("namespace")))

    local_name = pl.col("local_name")
    is_readable = local_name.str.contains(_OPAQUE_ID_PATTERN).mean().over("namespace") < 0.5
    is_distinctive = pl.len().over("local_name") <= _MAX_LOCAL_NAME_FREQUENCY
    words = local_name.str.replace_all("_", " ").str.replace_all(r"(\p{Ll}{2})(\p{Lu}\p{Ll})", "$1 $2")
    labels = rows.select(name=pl.when(is_readable & is_distinctive).then(words)).to_series()
    encoded_indices = labels.str.contains("%", literal=True).arg_true()
    if not len(encoded_indices):
        return labels
    return labels.scatter(encoded_indices, [unquote(label) for label in labels.gather(encoded_indices)])


def _find_dominant_namespace(namespace: str, iri_counts: dict[str, int]) -> str:
    prefixes = (namespace[: index + 1] for index, character in enumerate(namespace) if character == "/")
    min_iri_count = _MIN_PARENT_NAMESPACE_RATIO * iri_counts[namespace]
    return next((prefix for prefix in prefixes if iri_counts.get(prefix, 0) >= min_iri_count), namespace)
