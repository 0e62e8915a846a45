"""The IRIs of a source's rows, columns and classes. Their shapes are part of the store format.

In every IRI the last segment but one gives its kind, and names and keys are percent-encoded, so no two can collide:

    NAMESPACE column/NAME, NAMESPACE class/NAME, NAMESPACE ref/NAMES
    NAMESPACE row/KEY              a row with a key
    NAMESPACE hash/HASH            a row without one
    NAMESPACE hash/HASH/KEY        a row whose key another row has too
"""

import hashlib
import re
from collections.abc import Container, Iterable
from itertools import count
from urllib.parse import quote

from graphweld.errors import OptionError
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import RESERVED_NAMESPACE

DEFAULT_BASE = "http://graphweld.example/"  # RFC 2606 reserves the domain, so nobody else's IRIs are under it
KEYED_ROW_SEGMENT = "row/"
HASHED_ROW_SEGMENT = "hash/"
KEY_SEPARATOR = ";"  # between the parts of a composite key
HASH_LENGTH = 16
# In the content of a row: between the column name and the value of a cell, and between cells.
NAME_SEPARATOR = "\x1f"
CELL_SEPARATOR = "\x1e"

# Matches what follows a row namespace. One of the two groups is the encoded key, if the row has one.
ROW_PATTERN = f"{KEYED_ROW_SEGMENT}([^/]+)|{HASHED_ROW_SEGMENT}[0-9a-f]{{{HASH_LENGTH}}}(?:/([^/]+))?"

_UNSAFE_CHARACTER = re.compile(r"[^\w.~-]")


def parse_base(text: str) -> str:
    """Return the option `base` with a final slash. Raises InputError unless further segments can be appended to it.

    >>> parse_base("https://data.example.org/id")
    'https://data.example.org/id/'
    """
    try:
        base = parse_iri(text)
    except ValueError as error:
        raise OptionError("base", "an absolute IRI, such as https://example.org/id/", text) from error
    if "#" in base or "?" in base or base.startswith(RESERVED_NAMESPACE):
        raise OptionError("base", f"an IRI without # or ?, and outside {RESERVED_NAMESPACE}", text)
    return base if base.endswith("/") else base + "/"


def encode_segment(name: str) -> str:
    """Percent-encode a name or a key for one segment of an IRI. Letters of any script are kept."""
    return _UNSAFE_CHARACTER.sub(lambda match: quote(match[0], safe="", errors="replace"), name)


def extend_namespace(namespace: str, *names: str) -> str:
    """Append a segment for each of `names`.

    >>> extend_namespace(DEFAULT_BASE, "my shop", "orders")
    'http://graphweld.example/my%20shop/orders/'
    """
    return namespace + "".join(f"{encode_segment(name)}/" for name in names)


def get_column_iri(namespace: str, column_name: str) -> str:
    return f"{namespace}column/{encode_segment(column_name)}"


def get_class_iri(namespace: str, class_name: str) -> str:
    return f"{namespace}class/{encode_segment(class_name)}"


def get_link_iri(namespace: str, column_names: Iterable[str]) -> str:
    """Return the property of a foreign key."""
    return f"{namespace}ref/{KEY_SEPARATOR.join(map(encode_segment, column_names))}"


def is_row_iri(iri: str, row_namespace: str) -> bool:
    """Return whether `iri` has the shape of a row in `row_namespace`."""
    return iri.startswith(row_namespace) and bool(re.fullmatch(ROW_PATTERN, iri.removeprefix(row_namespace)))


def create_hashed_iri(
    row_namespace: str, content: str, encoded_key: str | None, occurrence: int, taken: Container[str]
) -> str:
    """Derive a row's IRI from its `content`, as one that is not in `taken`.

    `content` is the row's sorted, distinct cells. `occurrence` is the number of earlier rows that have the same.
    """
    data = content.encode()
    suffix = "" if encoded_key is None else f"/{encoded_key}"
    salts = (number.to_bytes(8) for number in count(occurrence))
    digests = (hashlib.blake2b(data, digest_size=HASH_LENGTH // 2, salt=salt).hexdigest() for salt in salts)
    iris = (f"{row_namespace}{HASHED_ROW_SEGMENT}{digest}{suffix}" for digest in digests)
    return next(iri for iri in iris if iri not in taken)
