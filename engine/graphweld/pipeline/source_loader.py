"""Turns a task's source arguments into sources in the store."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphweld import plugins
from graphweld.errors import InputError, OptionError
from graphweld.pipeline import source_naming
from graphweld.pipeline.relative_iris import has_file_base, resolve_relative_iris
from graphweld.pipeline.table_keys import KeySelector
from graphweld.rdf import parsing
from graphweld.rdf.owlready import has_attribute
from graphweld.rdf.parsing import RdfDocument
from graphweld.runtime import files
from graphweld.runtime.locations import is_url, split_location
from graphweld.runtime.progress import ProgressCallback
from graphweld.store import provenance, sources
from graphweld.store.database import Database
from graphweld.store.decisions import count_suspended_decisions
from graphweld.store.provenance import Source
from graphweld.store.row_iris import DEFAULT_BASE, extend_namespace, parse_base
from graphweld.tables import triples

if TYPE_CHECKING:
    from graphweld.conversion.table_content import RowSet, TableContent

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadOptions:
    """With `keep_edits`, changes that SPARQL updates have made to a stored version of a source are never lost."""

    name: str | None = None
    key: Sequence[str] = ()
    base: str | None = None
    keep_edits: bool = False

    def __post_init__(self) -> None:
        if self.name is not None and not self.name.strip():
            raise OptionError("name", "a source name that is not empty", self.name)
        object.__setattr__(self, "key", [self.key] if isinstance(self.key, str) else list(self.key))
        object.__setattr__(self, "base", None if self.base is None else parse_base(self.base))


@dataclass
class _PendingSource:
    """What has been read of an argument, and is not stored yet."""

    content: "RdfDocument | TableContent"
    location: str | None
    predecessor: source_naming.Predecessor | None = None
    is_stem_claimed: bool = False  # whether another argument is the source that is named like this one
    requested_keys: "dict[RowSet, list[str]]" = field(default_factory=dict)

    @property
    def stem(self) -> str:
        return source_naming.get_name_stem(self.location, self.content.label)


class SourceLoader:
    """`is_single_use` marks a temporary database, whose source names mean nothing to the user."""

    def __init__(self, database: Database, is_single_use: bool = False) -> None:
        self._database = database
        self._is_single_use = is_single_use

    def load_source(self, source: Any, report_progress: ProgressCallback, name: str | None = None) -> Source:
        """Load RDF, a SPARQL endpoint, or a table through its direct mapping."""
        return next(self.iter_sources([source], report_progress, LoadOptions(name)))

    def load_document(self, document: RdfDocument) -> Source:
        return self._store_source(_PendingSource(document, document.base_iri), LoadOptions())

    def resolve_source(self, source: Any, report_progress: ProgressCallback) -> Source:
        """Load a file, a URL or an object. Any other string is the name of a source in the store.

        It never replaces a source from another location, since the caller may be using that one.
        """
        return self._find_stored_source(source) or self._store_source(
            _read_source(source, report_progress), LoadOptions(keep_edits=True)
        )

    def resolve_distinct_sources(
        self,
        arguments: list[Any],
        report_progress: ProgressCallback,
        key_names: Sequence[str] = (),
        base: str | None = None,
    ) -> list[Source]:
        """Resolve each of `arguments`. A source that is named twice is returned once.

        `key_names` and `base` are the options `key` and `base`.
        """
        options = LoadOptions(key=key_names, base=base, keep_edits=True)
        resolved = self.iter_sources(arguments, report_progress, options, accepts_names=True)
        return list({source.name: source for source in resolved}.values())

    def iter_sources(
        self,
        arguments: Sequence[Any],
        report_progress: ProgressCallback,
        options: LoadOptions,
        accepts_names: bool = False,
    ) -> Iterator[Source]:
        """Load each of `arguments` atomically, and yield it. With `accepts_names`, one may name a stored source.

        No argument is taken for a new version of another. An unknown `key` changes no source.
        """
        claimed_names = {source.name for source in self._list_sources() if _is_among(source, arguments)}

        def read_argument(argument: Any) -> _PendingSource:
            pending = _read_source(argument, report_progress)
            pending.is_stem_claimed = pending.stem in claimed_names
            if not (options.name or self._find_same_source(pending)):
                pending.predecessor = self._find_predecessor(pending, claimed_names)
                claimed_names.update([pending.predecessor.source.name] if pending.predecessor else [])
            return pending

        pending_tables: dict[int, _PendingSource] = {}
        if options.key:
            selector = KeySelector(options.key)
            for index, argument in enumerate(arguments):
                if accepts_names and (stored_source := self._find_stored_source(argument)):
                    selector.check_stored_source(index, stored_source)
                elif not (_is_endpoint(argument) or triples.is_triple_table(argument)) and _is_table(argument):
                    pending_tables[index] = read_argument(argument)
                    self._select_keys(pending_tables[index], partial(selector.select_columns, index), options)
            selector.check_all_matched()
        for index, argument in enumerate(arguments):
            source = self._find_stored_source(argument) if accepts_names else None
            if source is None:
                pending = pending_tables.pop(index) if index in pending_tables else read_argument(argument)
                source = self._store_source(pending, options)
            elif options.base:
                source = self._rebase_source(source, options.base)
            claimed_names.add(source.name)
            yield source

    def _list_sources(self) -> list[Source]:
        return provenance.read_sources(self._database.store)

    def _select_keys(
        self, pending: _PendingSource, select_columns: Callable[[list[str], list[str]], list[str]], options: LoadOptions
    ) -> None:
        assert not isinstance(pending.content, RdfDocument)
        source_names = [self._choose_name(pending, options), pending.stem]
        for row_set in pending.content.row_sets:
            pending.requested_keys[row_set] = select_columns(source_names, row_set.column_names)

    def _find_same_source(self, pending: _PendingSource) -> Source | None:
        """Return the stored source with the same location, or for a Python object, with the same content."""
        for source in reversed(self._list_sources()):
            digests = {source.digest, *(table.digest for table in source.tables)}
            if source.location == pending.location and (pending.location or pending.content.digest in digests):
                return source
        return None

    def _find_predecessor(self, pending: _PendingSource, claimed_names: set[str]) -> source_naming.Predecessor | None:
        store = self._database.store
        content = pending.content

        def measure_overlap(source: Source, is_exact: bool) -> float:
            if isinstance(content, RdfDocument):
                document = resolve_relative_iris(content, source)
                return source_naming.measure_triple_overlap(store, source, document)
            from graphweld.pipeline.table_loading import measure_row_overlap

            return measure_row_overlap(self._database, source, content, is_exact)

        is_table = not isinstance(content, RdfDocument)
        candidates = [
            source
            for source in self._list_sources()
            if source.name not in claimed_names and source.base and bool(source.tables) == is_table
        ]
        return (
            source_naming.find_predecessor(store, pending.location, candidates, measure_overlap) if candidates else None
        )

    def _choose_name(self, pending: _PendingSource, options: LoadOptions) -> str:
        if options.name:
            return options.name
        if same_source := self._find_same_source(pending):
            return same_source.name
        if pending.predecessor and pending.predecessor.is_certain:
            return pending.predecessor.source.name
        return source_naming.choose_new_name(pending.stem, {source.name for source in self._list_sources()})

    def _store_source(self, pending: _PendingSource, options: LoadOptions) -> Source:
        content = pending.content
        name = self._choose_name(pending, options)
        stored_sources = self._list_sources()
        stored_source = next((source for source in stored_sources if source.name == name), None)
        bases = [source.base for source in (*stored_sources, stored_source) if source and source.base]
        base = options.base or (bases[-1] if bases else DEFAULT_BASE)
        source = Source(
            name=name,
            location=pending.location,
            digest=content.digest,
            triples=0,
            loaded=provenance.get_current_time(),
            graph=stored_source.graph if stored_source else "",
            base=base,
        )
        if isinstance(content, RdfDocument):
            source = self._store_rdf(content, source, stored_source, options.keep_edits)
        else:
            from graphweld.pipeline.table_loading import TableLoader

            self._check_namespace(name, base)
            if stored_source and stored_source.tables:
                self._rebase_source(stored_source, base)
            loader = TableLoader(self._database, content, source, pending.requested_keys)
            source = loader.load_tables(options.keep_edits)
        logger.debug("Loaded the source %s with %d triples", source.name, source.triples)
        return replace(source, notes=(*source.notes, *self._describe_identity(pending, source, stored_source, options)))

    def _store_rdf(self, document: RdfDocument, source: Source, stored: Source | None, keep_edits: bool) -> Source:
        source = replace(source, base=source.base if has_file_base(document) else None)
        document = resolve_relative_iris(document, source)
        source = replace(source, digest=document.digest, notes=tuple(document.notes), prefixes=document.prefixes)
        if stored:
            if (stored.digest, stored.base) == (source.digest, source.base) and (keep_edits or not stored.edited):
                return sources.keep_triples(self._database, stored, source)
            if keep_edits:
                sources.check_unedited(stored, document.label)
        sources.require_document_memory(self._database, document)
        return sources.store_document(self._database, document, source, is_new=stored is None)

    def _rebase_source(self, source: Source, base: str) -> Source:
        if not source.tables or source.base == base:
            return source
        from graphweld.pipeline.table_loading import rebase_tables

        self._check_namespace(source.name, base)
        return rebase_tables(self._database, source, base)

    def _check_namespace(self, name: str, base: str) -> None:
        """Raise InputError if the tables of a source with this `name` and `base` could share an IRI with others."""
        namespace = extend_namespace(base, name)
        for source in self._list_sources():
            if source.name != name and source.tables and source.base:
                shorter, longer = sorted([namespace, extend_namespace(source.base, source.name)], key=len)
                if longer.startswith(shorter):
                    raise InputError(
                        f"With the `base` {base}, the sources {name} and {source.name} would both have IRIs under "
                        f"{shorter}. Give another `base`."
                    )

    def _describe_identity(
        self, pending: _PendingSource, source: Source, stored_source: Source | None, options: LoadOptions
    ) -> Iterator[str]:
        """Yield the notes on which stored source was replaced or not, and on suspended decisions."""
        has_taken_stem = not (stored_source or options.name or source.name == pending.stem)
        if pending.predecessor and stored_source:
            yield (
                f"it has most of the content of the source {source.name}, and replaces that as its new version. "
                "To keep both, load each with its own --name"
            )
        elif pending.predecessor or (has_taken_stem and pending.location and not pending.is_stem_claimed):
            other_name = pending.predecessor.source.name if pending.predecessor else pending.stem
            yield (
                f"it is a new source, so no decision on {other_name} applies to it. "
                f"If it is a new version of that one, load it with --name {other_name}"
            )
        if suspended_count := count_suspended_decisions(self._database.store, source):
            yield (
                f"decisions that are suspended, as their records are gone or replaced: {suspended_count:,}. "
                "graphweld decisions lists them"
            )

    def _find_stored_source(self, source: Any) -> Source | None:
        """Return None if `source` is to be loaded. Raises InputError if it can only be a name, and is unknown."""
        name = source.graph if isinstance(source, Source) else source
        is_file = isinstance(source, str) and os.path.isfile(split_location(source).location)
        if isinstance(name, str) and not is_file:
            if stored_source := sources.find_source(self._database, name):
                return stored_source
            stored_names = [stored.name for stored in provenance.read_sources(self._database.store)]
            may_be_name = bool(stored_names) and not (self._is_single_use or is_url(name) or os.path.exists(name))
            if isinstance(source, Source) or may_be_name:
                raise InputError(
                    f"{name} is neither a file nor a source in the store, which has: {', '.join(stored_names)}."
                )
        return None


def _read_source(source: Any, report_progress: ProgressCallback) -> _PendingSource:
    is_local_path = files.is_path(source) and "://" not in str(source)  # a URL may hold a password
    report_progress(f"Loading {source if is_local_path else 'a source'}")
    if _is_endpoint(source):
        from graphweld.rdf.endpoint_client import download_endpoint

        document = download_endpoint(source, report_progress)
    elif triples.is_triple_table(source):
        document = triples.read_triple_table(source)
    elif _is_table(source):
        from graphweld.conversion.table_content import TableContent

        content = TableContent(source)
        return _PendingSource(content, content.location)
    else:
        document = parsing.read_rdf(source)
    return _PendingSource(document, document.base_iri)


def _is_among(source: Source, arguments: Sequence[Any]) -> bool:
    """Return whether one of `arguments` is the stored `source`, its name or its file."""
    file_iri = (source.location or "").partition("#")[0]
    for argument in arguments:
        if isinstance(argument, Source):
            argument = argument.graph
        if files.is_path(argument) and (
            argument in (source.name, source.graph)
            or Path(os.path.abspath(split_location(argument).location)).as_uri() == file_iri
        ):
            return True
    return False


def _is_endpoint(source: Any) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def _is_table(source: Any) -> bool:
    if not files.is_path(source):
        return has_attribute(source, "columns")
    location = split_location(source).location
    if is_url(location):
        return True
    extension = files.get_extension(location)
    if extension in parsing.RDF_FORMATS:
        return extension in ("json", "xml") and not parsing.is_rdf_file(location)
    return extension in plugins.list_plugin_names("readers")
