"""Resolves the option `column` of `link`, and the property of its links."""

from typing import NamedTuple

import pyoxigraph as ox

from graphweld.errors import InputError, OptionError
from graphweld.features.property_names import PropertyNames
from graphweld.rdf.vocabulary import get_local_name
from graphweld.reconciliation.options import LinkOptions
from graphweld.store.provenance import Source
from graphweld.store.row_iris import get_column_iri, get_link_iri
from graphweld.store.table_schemas import TableSchema, read_table_schemas


class LinkedColumn(NamedTuple):
    iri: str  # the property from a row to the text of its cell
    link_property: str  # the property from a row to its entity
    schema: TableSchema | None  # None in an RDF source, and for a nested column

    @property
    def name(self) -> str:
        return get_local_name(self.iri)


def resolve_column(store: ox.Store, table: Source, options: LinkOptions) -> LinkedColumn:
    """Look up COLUMN or TABLE.COLUMN, preferring the exact letter case. Raises InputError."""
    if not (requested_name := options.column):
        raise OptionError("column", "the name of a column", requested_name)
    schemas = read_table_schemas(store, table)
    columns = [(schema, name, iri) for schema in schemas for name, iri in schema.columns.items()]
    for normalize in (str, str.casefold):
        matches = {
            iri: (schema, f"{schema.name}.{name}")
            for schema, name, iri in columns
            if normalize(requested_name) in (normalize(name), normalize(f"{schema.name}.{name}"))
        }
        if matches:
            break
    iris = list(matches) or PropertyNames(store, [table]).resolve_name("column", requested_name).iris_by_source[0]
    if len(iris) > 1:
        choices = " or ".join(matches[iri][1] if matches else iri for iri in iris)
        raise InputError(f"`column`: {requested_name} is ambiguous in {table.name}. Write {choices}.")
    link_property = options.property or _get_default_property(table, iris[0], is_table=bool(schemas))
    return LinkedColumn(iris[0], link_property, matches[iris[0]][0] if matches else None)


def _get_default_property(table: Source, column_iri: str, is_table: bool) -> str:
    """Return the property that the direct mapping gives the column if it is a declared foreign key."""
    column_name = get_local_name(column_iri)
    namespace = column_iri.removesuffix(get_column_iri("", column_name))
    if not is_table or namespace == column_iri:
        raise InputError(f"{column_iri} is no column of a table in {table.name}, so `property` must be given.")
    return get_link_iri(namespace, [column_name])
