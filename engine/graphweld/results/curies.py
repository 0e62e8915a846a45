"""Compresses IRIs to CURIEs, with the prefixes that the sources declare or else with derived ones."""

import re
from collections.abc import Iterable, Mapping
from itertools import count

from anyascii import anyascii

from graphweld.rdf.vocabulary import OBO

_OBO_TERM = re.compile(re.escape(OBO) + r"([A-Za-z]\w*?)_(?=[^_/#]+$)")
_PREFIX = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_UNUSABLE_PREFIXES = {"http", "https", "urn", "file"}  # a CURIE with one of these would be taken for an IRI
_GENERIC_SEGMENTS = {"id", "ns", "owl", "rdf", "resource", "entity", "ontology", "term", "terms", "www", "org", "com"}


class CurieCompressor:
    """Gives each namespace one prefix. `used_prefixes` holds those of the CURIEs so far, with their namespaces.

    `reserved_prefixes` always keep their meaning. `declared_prefixes` are (prefix, namespace), in order of preference.

    >>> compressor = CurieCompressor({}, [("a", "http://a.org/"), ("a", "http://b.org/")])
    >>> [compressor.compress_iri(iri) for iri in ("http://a.org/x", "http://b.org/x", "http://c.org/zoo#x")]
    ['a:x', 'a2:x', 'zoo:x']
    """

    def __init__(self, reserved_prefixes: Mapping[str, str], declared_prefixes: Iterable[tuple[str, str]]) -> None:
        self.used_prefixes: dict[str, str] = {}
        self._taken_prefixes = {*reserved_prefixes, *_UNUSABLE_PREFIXES}
        self._prefix_by_namespace = {namespace: prefix for prefix, namespace in reserved_prefixes.items()}
        self._declared_prefix_by_namespace: dict[str, str] = {}
        for prefix, namespace in declared_prefixes:
            self._declared_prefix_by_namespace.setdefault(namespace, prefix)
        declared_namespaces = self._declared_prefix_by_namespace.keys() - {""}
        self._declared_lengths = sorted(set(map(len, declared_namespaces)), reverse=True)
        self._suffix_counters: dict[str, count[int]] = {}

    def compress_iri(self, iri: str) -> str:
        namespace, preferred_prefix = self._choose_namespace(iri)
        if namespace not in self._prefix_by_namespace:
            self._prefix_by_namespace[namespace] = self._claim_prefix(preferred_prefix or _derive_prefix(namespace))
        prefix = self._prefix_by_namespace[namespace]
        self.used_prefixes[prefix] = namespace
        return f"{prefix}:{iri.removeprefix(namespace)}"

    def _choose_namespace(self, iri: str) -> tuple[str, str | None]:
        """Return a namespace that leaves a local name, and its preferred prefix if it has one."""
        obo_match = _OBO_TERM.match(iri)
        for length in self._declared_lengths:
            namespace = iri[:length]
            is_too_short = obo_match is not None and length < obo_match.end()
            if length < len(iri) and namespace in self._declared_prefix_by_namespace and not is_too_short:
                return namespace, self._declared_prefix_by_namespace[namespace]
        if obo_match:  # the OBO Foundry's identifiers, such as GO:0005634
            return obo_match[0], obo_match[1]
        last_delimiter_index = max(iri.rfind(delimiter, 0, -1) for delimiter in "/#:")
        return iri[: last_delimiter_index + 1] or iri, None

    def _claim_prefix(self, name: str) -> str:
        """Return `name` as a valid prefix, with a number appended if another namespace has it."""
        stem = re.sub(r"[^\w.-]+", "_", anyascii(name), flags=re.ASCII)
        stem = stem if _PREFIX.fullmatch(stem) else f"ns{stem}"
        prefix = stem
        while prefix in self._taken_prefixes:
            prefix = f"{stem}{next(self._suffix_counters.setdefault(stem, count(2)))}"
        self._taken_prefixes.add(prefix)
        return prefix


def _derive_prefix(namespace: str) -> str:
    """Return the last specific word of the path, or else the first one of the host."""
    host, _, path = re.sub(r"^[\w+.-]+:(//)?", "", namespace).partition("/")
    path_words = [segment.partition(".")[0] for segment in re.split("[/#:]", path)]
    words = [*reversed(path_words), *re.split("[.:#]", host)]
    return next((word for word in words if _PREFIX.fullmatch(word) and word.lower() not in _GENERIC_SEGMENTS), "ns")
