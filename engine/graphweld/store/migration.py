"""The migration of a store from format 1 to format 2. Each step is idempotent, so an interrupted one is repeated.

Format 2 derives no IRI from the location of a file, keeps the paths of files out of the provenance graph, and has a
snapshot of the records of each decision.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import pyoxigraph as ox

from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES
from graphweld.runtime import files
from graphweld.store import decisions, provenance
from graphweld.store.change import Change
from graphweld.store.database import Database
from graphweld.store.format_1_iris import upgrade_source
from graphweld.store.model_store import ModelStore
from graphweld.store.provenance import Source
from graphweld.store.records import RecordReader, RecordStatus
from graphweld.store.renaming import build_renaming
from graphweld.store.row_iris import HASHED_ROW_SEGMENT, is_row_iri

RENAMED_IRIS_FILE = "renamed-iris.tsv"  # in the store; for the user's own files of seeds and gold standards
_MODEL_METADATA_KEY = "words"  # in format 1, the only array of a model that holds IRIs


class Migration:
    """Planning reads `database` and writes nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        store = database.store
        referenced_iris = provenance.list_reified_iris(store)
        upgrades = [upgrade_source(store, source, referenced_iris) for source in provenance.read_sources(store)]
        # An RDF file that links to the rows of a table in its directory does not own their IRIs.
        upgrades.sort(key=lambda upgrade: not upgrade.source.tables)
        self._new_iris: dict[str, str] = {}
        new_iris_by_source = {}
        for source, new_iris in upgrades:
            source_iris = {old: new for old, new in new_iris.items() if source.tables or old not in self._new_iris}
            new_iris_by_source[source.graph] = source_iris
            self._new_iris = source_iris | self._new_iris
        self._sources = [upgrade.source for upgrade in upgrades]
        self.renaming = build_renaming(store, new_iris_by_source, self._sources)

    def modify_store(self, directory: Path) -> None:
        """`directory` is that of the store. Its files come first, since the renaming removes the old IRIs."""
        if self._new_iris:
            with files.open_atomic_writer(directory / RENAMED_IRIS_FILE) as file:
                file.writelines(f"{old}\t{new}\n".encode() for old, new in sorted(self._new_iris.items()))
            self._rename_in_models(ModelStore(directory))
        self._database.commit(self.renaming)
        self._database.commit(_build_snapshot_change(self._database.store, self._sources))

    def _rename_in_models(self, model_store: ModelStore) -> None:
        """A model's digest is the fingerprint of its source's version and of the accepted facts."""
        accepted_facts = [
            triple
            for triple, is_accepted in provenance.read_decisions(self._database.store).items()
            if is_accepted and triple[1] not in EQUIVALENCE_PREDICATES
        ]
        old_facts = [(*triple, 1.0) for triple in accepted_facts]
        new_facts = sorted((*(self._new_iris.get(iri, iri) for iri in triple), 1.0) for triple in accepted_facts)
        for name in model_store.list_names():
            for source in self._sources:
                arrays = model_store.read(name, provenance.compute_fingerprint(source.version, old_facts))
                if arrays and _MODEL_METADATA_KEY in arrays:
                    import numpy as np

                    metadata = _rename_in_json(json.loads(arrays[_MODEL_METADATA_KEY].tobytes()), self._new_iris)
                    arrays[_MODEL_METADATA_KEY] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
                    model_store.write(name, provenance.compute_fingerprint(source.version, new_facts), arrays)


def _rename_in_json(value: object, new_iris: Mapping[str, str]) -> object:
    if isinstance(value, dict):
        return {new_iris.get(key, key): _rename_in_json(item, new_iris) for key, item in value.items()}
    if isinstance(value, list):
        return [_rename_in_json(item, new_iris) for item in value]
    return new_iris.get(value, value) if isinstance(value, str) else value


def _build_snapshot_change(store: ox.Store, sources: list[Source]) -> Change:
    """Give each decision the snapshots of its records, or suspend it if those may not be what the person saw."""
    reader = RecordReader(store)
    builder = decisions.DecisionChangeBuilder(store)
    tables = [(source, table) for source in sources for table in source.tables]
    for decision in decisions.read_stored_decisions(store):
        if decision.is_suspended or any(decision.snapshots):
            continue
        snapshots = tuple(map(reader.take_snapshot, decision.record_iris))
        is_unverified = any(
            snapshot is None
            or (source.loaded > decision.time and iri.startswith(table.row_namespace + HASHED_ROW_SEGMENT))
            for iri, snapshot in zip(decision.record_iris, snapshots, strict=True)
            for source, table in tables
            if is_row_iri(iri, table.row_namespace)
        )
        if is_unverified:
            builder.suspend_decision(decision._replace(status=RecordStatus.UNVERIFIED))
        else:
            builder.describe_decision(decision._replace(snapshots=snapshots))
    return builder.build_change()
