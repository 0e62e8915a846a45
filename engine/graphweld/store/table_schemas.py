"""What the store records about the tables of a source, so that nothing has to be parsed out of a row's IRI."""

import pyoxigraph as ox

from graphweld.store import provenance
from graphweld.store.provenance import Source, TableSchema

__all__ = ["TableSchema", "read_table_schemas"]


def read_table_schemas(store: ox.Store, source: Source) -> list[TableSchema]:
    """Return the tables of `source` in the order in which they were read. An RDF source has none."""
    rows = provenance.select_rows(store, "?tables", f"<{source.graph}> gw:tables ?tables")
    return [schema for (tables_json,) in rows for schema in provenance.parse_table_schemas(tables_json)]
