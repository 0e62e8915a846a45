"""Resolves the columns and properties that the options `ignore` and `must_agree` name."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.rdf.vocabulary import abbreviate_iri, get_local_name
from graphweld.runtime.suggestions import suggest_similar_names
from graphweld.store.provenance import Source

_FIELD_SEPARATOR = re.compile(r"=(?![^<]*>)")  # an equals sign that is not inside <an IRI>


class PropertySelection(NamedTuple):
    """The properties that one name means."""

    iris_by_source: list[list[str]]  # parallel to the sources

    def format_label(self) -> str:
        """Return the distinct local names, for evidence."""
        return " = ".join(dict.fromkeys(map(get_local_name, chain(*self.iris_by_source))))


def strip_source_prefix(name: str, source_index: int, source_name: str) -> str | None:
    """Return the rest of `name` if it starts with this source's name or 1-based position, and a colon.

    >>> strip_source_prefix("crm:id", 0, "crm"), strip_source_prefix("2:id", 1, "x"), strip_source_prefix("id", 0, "x")
    ('id', 'id', None)
    """
    prefixes = f"{source_name}:", f"{source_index + 1}:"
    return next((name.removeprefix(prefix) for prefix in prefixes if name.startswith(prefix)), None)


class PropertyNames:
    """Looks up `[SOURCE:]NAME`, where NAME is an IRI, a standard prefixed name, or a local name in any letter case."""

    def __init__(self, store: ox.Store, sources: Sequence[Source]) -> None:
        self._store = store
        self._sources = sources

    def resolve_name(self, option_name: str, name: str) -> PropertySelection:
        """Raises InputError, which names the option, unless some source has the property."""
        selection = PropertySelection(self._find_properties(name))
        if any(selection.iris_by_source):
            return selection
        name_by_index = self._split_by_source(name)
        source_names = " or ".join(self._sources[index].name for index in name_by_index)
        known_names = (get_local_name(iri) for index in name_by_index for iri in self._iris_by_source[index])
        suggestions = suggest_similar_names(get_local_name(name).rpartition(":")[2], known_names)
        raise InputError(f"`{option_name}`: {name} is no column or property of {source_names}. {suggestions}.")

    def resolve_field(self, option_name: str, name: str) -> PropertySelection:
        """Resolve a name, or several that `=` joins. Raises InputError unless two sources, or the only one, have it.

        With one name for each source, a source uses the name at its position if it has that. Otherwise it uses all.
        """
        names = [name] if any(self._find_properties(name)) else _FIELD_SEPARATOR.split(name)
        parts = [self.resolve_name(option_name, part.strip()).iris_by_source for part in names]
        iris_by_source = [
            (len(parts) == len(self._sources) and parts[index][index])
            or sorted({*chain(*(part[index] for part in parts))})
            for index in range(len(self._sources))
        ]
        source_names = [source.name for source, iris in zip(self._sources, iris_by_source, strict=True) if iris]
        if len(source_names) < min(2, len(self._sources)):
            raise InputError(
                f"`{option_name}`: only {source_names[0]} has {name}. Write LEFT=RIGHT if the names differ."
            )
        return PropertySelection(iris_by_source)

    @cached_property
    def _iris_by_source(self) -> list[list[str]]:
        from graphweld.features.sparql_frames import run_feature_query  # polars would slow the start of the server

        return [
            sorted(run_feature_query(self._store, source.graph, "properties")["property"].str.strip_chars("<>"))
            for source in self._sources
        ]

    def _split_by_source(self, name: str) -> dict[int, str]:
        """Return the name without its source prefix, by the index of each source to which it applies."""
        names = (strip_source_prefix(name, index, source.name) for index, source in enumerate(self._sources))
        name_by_index = {index: rest for index, rest in enumerate(names) if rest is not None}
        return name_by_index or dict.fromkeys(range(len(self._sources)), name)

    def _find_properties(self, name: str) -> list[list[str]]:
        name_by_index = self._split_by_source(name)
        return [
            [iri for iri in iris if index in name_by_index and _is_name_of(name_by_index[index], iri)]
            for index, iris in enumerate(self._iris_by_source)
        ]


def _is_name_of(name: str, iri: str) -> bool:
    return name in (iri, f"<{iri}>", abbreviate_iri(iri)) or name.casefold() == get_local_name(iri).casefold()
