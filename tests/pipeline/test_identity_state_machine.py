"""Whatever happens to two tables between runs, a decision joins or separates only the records that it was about."""

import tempfile
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from graphweld import Engine
from graphweld.evidence import Origin
from graphweld.rdf.vocabulary import ACCEPTED_GRAPH
from graphweld.store import runs
from tests.pipeline.versions import get_iris_by_value, is_linked, write_table
from tests.support import generate_people

# The members of a household share their surname, town and phone, so only the name tells which person a row is.
HOUSEHOLDS = generate_people(4, seed=2)
FIRST_NAMES = ["Olga", "Ben", "Farah"]
POPULATION = {
    name: household | {"name": name, "born": f"{1950 + 10 * member_index + household_index}-05-17"}
    for household_index, household in enumerate(HOUSEHOLDS)
    for member_index, first_name in enumerate(FIRST_NAMES)
    for name in [f"{first_name} {household['name'].split()[1]}"]
}
SOURCE_NAMES = ("left", "right")
MAX_RUN_COUNT = 2  # in one example, since a run takes as long as twenty loads
SOURCES = st.sampled_from(SOURCE_NAMES)
INDICES = st.integers(0, 3)  # few, so that the rules often meet at the same rows


class IdentityMachine(RuleBasedStateMachine):
    """`decisions` holds, for each pair of IRIs, the two names that they had when it was decided, and the verdict."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.engine = Engine(progress=False)
        self.numbers = count(100)
        self.paths = {name: Path(self.directory.name, f"{name}.csv") for name in SOURCE_NAMES}
        self.rows = {}
        self.last_rows = {}  # by source and name, to restore a deleted row
        self.iris = {name: {} for name in SOURCE_NAMES}
        self.decisions = {}
        self.run_count = 0

    def teardown(self):
        self.engine.close()
        self.directory.cleanup()

    @initialize(keyed_sources=st.sets(SOURCES), is_accepted=st.booleans())
    def load_tables(self, keyed_sources, is_accepted):
        self.keyed_sources = keyed_sources
        for source in SOURCE_NAMES:
            self.rows[source] = [{"id": str(key), **person} for key, person in enumerate(POPULATION.values())][:8]
            self.reload_table(source)
        self.decide_pair(0, 0, is_accepted)
        self.decide_pair(1, 2, not is_accepted)
        self.run_align()

    def reload_table(self, source, **options):
        """A keyless row keeps its IRI, and the IRI of one that is gone goes to nobody else."""
        rows = self.rows[source]
        self.last_rows |= {(source, row["name"]): row for row in rows}
        if source not in self.keyed_sources:
            rows = [{name: value for name, value in row.items() if name != "id"} for row in rows]
        assert self.engine.load(write_table(self.paths[source], rows), **options).name == source
        old_iris = self.iris[source]
        self.iris[source] = get_iris_by_value(self.engine, source)
        assert len(set(self.iris[source].values())) == len(rows)
        for name, iri in self.iris[source].items():
            if name in old_iris and source not in self.keyed_sources:
                assert iri == old_iris[name]
            elif source not in self.keyed_sources:
                assert iri not in old_iris.values()

    def create_absent_row(self, source, index):
        absent_names = [name for name in POPULATION if name not in self.iris[source]]
        name = absent_names[index % len(absent_names)]
        return self.last_rows.get((source, name)) or {"id": str(next(self.numbers)), **POPULATION[name]}

    @rule(source=SOURCES, index=INDICES, column_name=st.sampled_from(["town", "phone", "born"]))
    def edit_cell(self, source, index, column_name):
        number = next(self.numbers)
        value = {"town": f"Town {number}", "phone": f"0555000{number}", "born": f"1{number}-01-01"}[column_name]
        self.rows[source][index] = self.rows[source][index] | {column_name: value}
        self.reload_table(source)

    @rule(source=SOURCES, index=INDICES, person_index=INDICES)
    def insert_row(self, source, index, person_index):
        if len(self.rows[source]) < len(POPULATION):
            self.rows[source].insert(index, self.create_absent_row(source, person_index))
            self.reload_table(source)

    @rule(source=SOURCES, index=INDICES)
    def delete_row(self, source, index):
        if len(self.rows[source]) > 5:
            del self.rows[source][index]
            self.reload_table(source)

    @rule(source=SOURCES, index=INDICES, person_index=INDICES)
    def reuse_key(self, source, index, person_index):
        if len(self.rows[source]) < len(POPULATION):
            key = self.rows[source][index]["id"]
            self.rows[source][index] = self.create_absent_row(source, person_index) | {"id": key}
            self.reload_table(source)

    @rule(source=SOURCES, index=INDICES, other_index=st.none() | INDICES)
    def repeat_or_empty_key(self, source, index, other_index):
        rows = self.rows[source]
        rows[index] = rows[index] | {"id": None if other_index is None else rows[other_index]["id"]}
        self.reload_table(source)

    @rule(source=SOURCES, random=st.randoms(use_true_random=False), is_renumbered=st.booleans())
    def reorder_rows(self, source, random, is_renumbered):
        random.shuffle(self.rows[source])
        if is_renumbered:
            self.rows[source] = [row | {"id": str(key)} for key, row in enumerate(self.rows[source])]
        self.reload_table(source)

    @rule(source=SOURCES, is_name_given=st.booleans())
    def rename_file(self, source, is_name_given):
        self.paths[source].unlink()
        self.paths[source] = Path(self.directory.name, str(next(self.numbers)), "export.csv")
        expected_iris = self.iris[source]
        self.reload_table(source, name=source if is_name_given else None)
        assert self.iris[source] == expected_iris

    @rule(left_index=INDICES, right_index=INDICES, is_accepted=st.booleans())
    def decide_pair(self, left_index, right_index, is_accepted):
        names = self.rows["left"][left_index]["name"], self.rows["right"][right_index]["name"]
        pair = self.iris["left"][names[0]], self.iris["right"][names[1]]
        (self.engine.accept if is_accepted else self.engine.reject)(*pair)
        self.decisions[pair] = names, is_accepted

    @precondition(lambda self: self.decisions)
    @rule(index=INDICES)
    def retract_decision(self, index):
        pair = list(self.decisions)[index % len(self.decisions)]
        self.engine.retract(*pair)
        del self.decisions[pair]

    @precondition(lambda self: self.run_count < MAX_RUN_COUNT and any(run.stale for run in self.engine.runs()))
    @rule()
    def run_align(self):
        self.run_count += 1
        self.engine.align("left", "right")

    def get_current_names(self, pair):
        names_by_iri = {iri: name for iris in self.iris.values() for name, iri in iris.items()}
        return tuple(map(names_by_iri.get, pair))

    @invariant()
    def check_decisions(self):
        """A decision has an effect exactly if both IRIs hold the people that they held."""
        expected = {
            pair: is_accepted
            for pair, (names, is_accepted) in self.decisions.items()
            if self.get_current_names(pair) == names
        }
        listed = {(item.subject, item.object): item.is_suspended for item in self.engine.decisions()}
        assert listed == {pair: pair not in expected for pair in self.decisions}
        seen_by_runs = runs.read_decisions(self.engine._database)
        assert {(subject, object_): verdict for (subject, _, object_), verdict in seen_by_runs.items()} == expected
        for pair, is_accepted in expected.items():
            assert is_linked(self.engine, *pair) == is_accepted

        accepted_pairs = {pair for pair, is_accepted in expected.items() if is_accepted}
        rows = self.engine.query(f"SELECT ?a ?b {{ GRAPH <{ACCEPTED_GRAPH}> {{ ?a ?p ?b }} }}")
        assert {(left.value, right.value) for left, right in rows} == accepted_pairs
        for run in self.engine.runs():
            certain_links = (link for link in self.engine.result(run) if link.origin is Origin.ACCEPTED)
            assert {(link.subject, link.object) for link in certain_links} <= accepted_pairs


TestIdentityMachine = IdentityMachine.TestCase
TestIdentityMachine.settings = settings(
    max_examples=10,
    stateful_step_count=25,
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
