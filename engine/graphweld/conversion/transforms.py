"""Value transforms, which mappings apply by name: the plugin contract and the built-in transforms."""

import re
from typing import Protocol

from anyascii import anyascii

from graphweld import plugins


class Transform(Protocol):
    """An entry point of `graphweld.transforms`. It maps one value to another, or to None for a missing value."""

    def __call__(self, text: str, /) -> str | None: ...


def apply_transform(name: str, text: str) -> str | None:
    """Run the transform plugin `name`, and coerce its result to a string. Raises InputError for an unknown name."""
    transform: Transform = plugins.load_plugin("transforms", name)
    transformed = transform(text)
    return None if transformed is None else str(transformed)


def slugify_text(text: str) -> str:
    """Transliterate to lower-case ASCII, and join the alphanumeric runs with hyphens.

    >>> slugify_text("Zoë's Café")
    'zoe-s-cafe'
    """
    return re.sub("[^a-z0-9]+", "-", anyascii(text).lower()).strip("-")


def tidy_whitespace(text: str) -> str:
    """Collapse each run of whitespace to one space, and strip both ends."""
    return " ".join(text.split())
