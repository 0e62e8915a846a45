"""Resolves the names that users give for classes, properties and entities."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from graphweld.errors import InputError
from graphweld.rdf.vocabulary import get_local_name
from graphweld.runtime.suggestions import suggest_similar_names


class TermResolver:
    """Looks a name up among `iris`: as an IRI, or else as a label, for which a prefix such as foaf: is ignored.

    `kind`, such as "class", names the terms in error messages. `get_label` gives an IRI's label.

    >>> TermResolver(["http://example.org/Book", "http://example.org/Person"], "class").resolve_index("foaf:person")
    1
    """

    def __init__(self, iris: Iterable[str], kind: str, get_label: Callable[[str], str] = get_local_name) -> None:
        self._unread_iris = iris
        self._kind = kind
        self._get_label = get_label

    def resolve_all(self, name: str) -> list[str]:
        """Return the IRIs that `name` may mean, in any letter case. Raises InputError if there is none."""
        name = name.strip("<> ")
        if name in self._index_by_iri:
            return [name]
        if iris := self._iris_by_label.get(name.lower()):  # a label may have a colon, as in "Alien: Covenant"
            return iris
        if "//" not in name and (iris := self._iris_by_label.get(name.rpartition(":")[2].lower())):
            return iris
        suggestions = suggest_similar_names(get_local_name(name), map(self._get_label, self._index_by_iri))
        raise InputError(f"There is no {self._kind} {name}. {suggestions}.")

    def resolve_index(self, name: str) -> int:
        """Return the index of the one IRI that `name` means. Raises InputError if there is none, or several.

        Among labels that differ only in letter case, the exact one is preferred.
        """
        iris = self.resolve_all(name)
        labels = name.strip("<> "), name.strip("<> ").rpartition(":")[2]
        iris = [iri for iri in iris if self._get_label(iri) in labels] or iris
        if len(iris) > 1:
            raise InputError(f"The {self._kind} {name} may mean {iris[0]} or {iris[1]}. Give the full IRI.")
        return self._index_by_iri[iris[0]]

    @cached_property
    def _index_by_iri(self) -> dict[str, int]:
        return {iri: index for index, iri in enumerate(self._unread_iris)}

    @cached_property
    def _iris_by_label(self) -> dict[str, list[str]]:
        iris_by_label = defaultdict(list)
        for iri in self._index_by_iri:
            iris_by_label[self._get_label(iri).lower()].append(iri)
        return iris_by_label
