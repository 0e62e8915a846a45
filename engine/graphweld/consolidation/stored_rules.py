"""The survivorship rules of a store, which hold until a run is given others."""

import json

import pyoxigraph as ox

from graphweld.rdf.vocabulary import GW, PROVENANCE_GRAPH, RESERVED_NAMESPACE
from graphweld.store import provenance, provenance_updates
from graphweld.store.database import Change, Database
from graphweld.store.quads import serialize_properties
from graphweld.tasks.survivorship_options import SurvivorshipRules, parse_survivorship

_RULES_IRI = RESERVED_NAMESPACE + "survivorship"  # part of the store format


def read_stored_rules(store: ox.Store) -> SurvivorshipRules:
    """Return the stored rules, or the defaults if there are none."""
    rows = provenance.select_rows(store, "?settings", f"<{_RULES_IRI}> gw:survivorship ?settings")
    return parse_survivorship(json.loads(rows[0][0]) if rows else {}, "The store")


def write_rules(database: Database, rules: SurvivorshipRules) -> None:
    settings = json.loads(json.dumps(rules.settings, default=dict))
    description = serialize_properties(_RULES_IRI, PROVENANCE_GRAPH, (GW + "survivorship", settings))
    change = Change(
        sparql_updates=[provenance_updates.delete_description(_RULES_IRI)],
        added_quad_blocks=[description.encode()],
        changed_triples="",
    )
    database.commit(change)
