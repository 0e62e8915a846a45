"""A generated gazetteer, and helpers to link tables to it."""

import random
from typing import NamedTuple

import polars as pl
import pyoxigraph as ox

import graphweld
from tests.support import EX, PREFIXES, generate_word

GAZETTEER_TURTLE = """
:france a :Country; rdfs:label "France" . :usa a :Country; rdfs:label "United States"; :iso "US" .
:texas a :State; rdfs:label "Texas"; :country :usa . :illinois a :State; rdfs:label "Illinois"; :country :usa .
:lamar a :County; rdfs:label "Lamar County"; :state :texas .
:sangamon a :County; rdfs:label "Sangamon County"; :state :illinois .
:paris a :City; rdfs:label "Paris"; :country :france . :lyon a :City; rdfs:label "Lyon"; :country :france .
:parisTexas a :City; rdfs:label "Paris"; :county :lamar .
:springfield a :City; rdfs:label "Springfield"; :county :sangamon .
:marseille a :City; rdfs:label "Marseille"; :country :france .
:City rdfs:subClassOf :Settlement .
"""


class Town(NamedTuple):
    id: str
    name: str
    region: str


def build_store(turtle):
    store = ox.Store()
    store.load(PREFIXES + turtle, ox.RdfFormat.TURTLE)
    return store


def build_table(**columns):
    """Return a data frame with `columns`, and with the keys 0, 1, …"""
    return pl.DataFrame(columns).with_row_index("id")


def list_entities(result, row_count):
    """Return the local name of each row's asserted entity, or None."""
    entity_by_row = {int(link.subject.rpartition("/")[2]): link.object.removeprefix(EX) for link in result.asserted}
    assert len(entity_by_row) == len(result.asserted)
    return [entity_by_row.get(row) for row in range(row_count)]


def link_cells(turtle, cells, options=None, **columns):
    """Link the column `place` of `cells`, beside further `columns`, and return `list_entities`."""
    table = build_table(place=cells, **columns)
    return list_entities(graphweld.link(table, build_store(turtle), column="place", **options or {}), len(cells))


def generate_towns(town_count, name_count, seed):
    """Return towns that share `name_count` names. Homonyms are in different regions."""
    rng = random.Random(seed)
    names = [generate_word(rng, 4) for _ in range(name_count)]
    regions = [generate_word(rng, 4) for _ in range(25)]
    pairs = dict.fromkeys((names[index % name_count], rng.choice(regions)) for index in range(town_count))
    towns = [Town(f"town{index}", *pair) for index, pair in enumerate(pairs)]
    return rng.sample(towns, len(towns))


def format_towns(towns):
    return "".join(
        f':{town.id} a :Town; rdfs:label "{town.name}"; :region :{town.region} . '
        f':{town.region} a :Region; rdfs:label "{town.region}" .\n'
        for town in towns
    )
