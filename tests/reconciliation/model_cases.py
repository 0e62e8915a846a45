"""The record lookup and the column linker, for the test of the model contract."""

from functools import partial

import polars as pl
import pyoxigraph as ox

from graphweld.features.text import build_trigram_matrix, normalize_texts
from graphweld.pipeline.runner import TaskRunner
from graphweld.reconciliation.features import extract_catalogue
from graphweld.reconciliation.link_context import load_link_context
from graphweld.reconciliation.models.column_linker import ColumnLinker
from graphweld.reconciliation.models.record_lookup import RecordLookup, RecordQueries
from graphweld.reconciliation.options import LinkOptions
from tests.ml.model_case import ModelCase
from tests.reconciliation.gazetteer import build_store, build_table, format_towns, generate_towns
from tests.support import EX, PREFIXES, format_records, generate_people

PEOPLE = generate_people(40)


def build_catalogue(turtle):
    store = ox.Store()
    store.load(PREFIXES + turtle, ox.RdfFormat.TURTLE, to_graph=ox.NamedNode(EX))
    return extract_catalogue(store, [EX])


def create_records():
    return build_catalogue(format_records("a", PEOPLE)).records


def create_queries(records):
    return RecordQueries(normalize_texts(pl.Series([person["name"][:-1] for person in PEOPLE[:5]])))


def create_link_problem():
    towns = generate_towns(40, 30, seed=0)
    table = build_table(place=[town.name for town in towns], region=[town.region for town in towns])
    runner = TaskRunner.open(None, progress=False)
    arguments = [table, build_store(format_towns(towns[:30]))]
    with runner.open_session() as report_progress:
        sources = runner.source_loader.resolve_distinct_sources(arguments, report_progress)
        return load_link_context(runner.create_job(sources, LinkOptions(column="place"), report_progress)).problem


MODEL_CASES = {
    "record-lookup": ModelCase(partial(RecordLookup, build_trigram_matrix), create_records, create_queries),
    "column-linker": ModelCase(partial(ColumnLinker, build_trigram_matrix), create_link_problem),
}
