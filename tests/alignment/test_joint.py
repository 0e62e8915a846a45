"""The linking step of `integrate`: several sources, the duplicates within them, constraints and updates."""

import random
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld import Engine
from graphweld.alignment.joint.clusters import EntityClusters
from graphweld.alignment.models.aligner import Aligner
from graphweld.evidence import Origin
from graphweld.linkage.models.pairs import PairConstraints
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import Statement, find_connected_components
from tests.alignment.records import add_typo, generate_contacts, get_clustered_ids
from tests.support import EX, format_records, generate_people

CONTACTS = generate_contacts(160)


def create_frame(source_name, records_by_index):
    """A row's key is its source's name, a hyphen and the index of its person."""
    return pl.DataFrame([{"id": f"{source_name}-{index}"} | record for index, record in records_by_index.items()])


def link_frames(engine, frames_by_name, **options):
    for name, frame in frames_by_name.items():
        engine.load(frame, name=name)
    return engine.integrate(*frames_by_name, **{"steps": "align", "ignore": "id"} | options)


def sample_frames(source_count, contacts=CONTACTS, row_count=60):
    rng = random.Random(source_count)
    return {
        f"s{source_index}": create_frame(
            f"s{source_index}", {index: contacts[index] for index in rng.sample(range(len(contacts)), row_count)}
        )
        for source_index in range(source_count)
    }


def list_expected_clusters(frames_by_name):
    keys_by_person = defaultdict(set)
    for frame in frames_by_name.values():
        for key in frame["id"]:
            keys_by_person[key.split("-")[1]].add(key)
    return {frozenset(keys) for keys in keys_by_person.values() if len(keys) > 1}


def find_iri(engine, key):
    return engine.query(f'SELECT ?row {{ ?row ?column "{key}" }}')[0]["row"].value


def test_seven_sources_are_clustered_with_six_alignments(monkeypatch):
    fitted_aligners = []
    fit = Aligner.fit
    monkeypatch.setattr(Aligner, "fit", lambda self, data: fitted_aligners.append(self) or fit(self, data))
    frames = sample_frames(7, row_count=110)
    engine = Engine()
    result = link_frames(engine, frames)
    expected = list_expected_clusters(frames)
    assert get_clustered_ids(result) == expected
    assert len(fitted_aligners) == 6

    asserted_pairs = {frozenset((link.subject, link.object)) for link in result}
    first, *others = max(result.clusters(), key=len)
    indirect_member = next(iri for iri in others if frozenset((first, iri)) not in asserted_pairs)
    assert engine.explain(first, indirect_member).statement.confidence > 0.9
    unrelated_iri = next(cluster[0] for cluster in result.clusters() if first not in cluster)
    assert engine.explain(first, unrelated_iri).statement.confidence < 0.01


def test_columns_with_different_names_are_pooled():
    frames = sample_frames(4)
    frames = {
        name: frame.rename({column: f"{column[::-1]}{name}" for column in frame.columns[1:]})
        for name, frame in frames.items()
    }
    assert get_clustered_ids(link_frames(Engine(), frames)) == list_expected_clusters(frames)


def test_duplicates_without_a_counterpart_are_merged():
    rng = random.Random(0)
    duplicates = {
        f"{index}-copy": CONTACTS[index] | {"street": add_typo(CONTACTS[index]["street"], rng)} for index in range(12)
    }
    frames = {
        "crm": create_frame("crm", dict(enumerate(CONTACTS[:100])) | duplicates),
        "shop": create_frame("shop", dict(enumerate(CONTACTS[6:], 6))),
    }
    assert get_clustered_ids(link_frames(Engine(), frames)) == list_expected_clusters(frames)


def test_similar_records_that_two_sources_distinguish_are_not_merged():
    """Twins differ only in their date of birth, so each table alone would take them for duplicates."""
    twins = [contact | {"born": f"1920-01-{index + 10}"} for index, contact in enumerate(CONTACTS[:15])]
    frames = {name: create_frame(name, dict(enumerate(CONTACTS + twins))) for name in ("crm", "shop")}
    engine = Engine()
    assert get_clustered_ids(link_frames(engine, frames)) == list_expected_clusters(frames)
    assert len(engine.align("crm", ignore="id")) == len(twins)


def test_no_chain_of_links_joins_records_that_must_agree():
    frames = {
        name: create_frame(name, {index: CONTACTS[index] | {"tier": "gold"} for index in range(50)}) for name in "abc"
    }
    is_first = pl.col("id").str.ends_with("-0")
    frames["b"] = frames["b"].with_columns(tier=pl.when(~is_first).then("tier"))
    frames["c"] = frames["c"].with_columns(tier=pl.when(is_first).then(pl.lit("silver")).otherwise("tier"))
    clusters = get_clustered_ids(link_frames(Engine(), frames, must_agree="tier"))
    assert clusters == list_expected_clusters(frames) - {frozenset({"a-0", "b-0", "c-0"})} | {frozenset({"a-0", "b-0"})}


def test_decisions_on_any_member_bind_its_cluster():
    frames = {name: create_frame(name, dict(enumerate(CONTACTS[:50]))) for name in "ab"}
    frames["c"] = create_frame("c", dict(enumerate(CONTACTS[:49])) | {150: CONTACTS[150]})
    engine = Engine()
    link_frames(engine, frames)
    accepted_pair = find_iri(engine, "b-49"), find_iri(engine, "c-150")
    engine.accept(*accepted_pair)
    engine.reject(find_iri(engine, "b-1"), find_iri(engine, "c-1"))
    result = link_frames(engine, frames)
    assert {frozenset({"a-49", "b-49", "c-150"}), frozenset({"a-1", "b-1"})} <= get_clustered_ids(result)
    assert [(link.subject, link.object) for link in result if link.origin is Origin.ACCEPTED] == [accepted_pair]
    engine.retract(*accepted_pair)
    assert frozenset({"a-49", "b-49"}) in get_clustered_ids(engine.result())


def test_shared_iris_join_the_clusters_of_different_stages(write_file):
    people = generate_people(40)
    names, phones = ([{key: person[key]} for person in people] for key in ("name", "phone"))
    documents = {
        "first.ttl": format_records("a", names),
        "second.ttl": format_records("shared", names),
        "third.ttl": format_records("shared", phones),
        "fourth.ttl": format_records("d", people),
    }
    result = Engine().integrate(*(write_file(*item) for item in documents.items()), steps="align")
    expected = [[f"{EX}{prefix}{index}" for prefix in ("a", "d", "shared")] for index in range(40)]
    assert result.clusters() == sorted(expected)


def test_small_change_updates_the_links_and_keeps_the_matches():
    contacts = generate_contacts(2400)
    frames = sample_frames(3, contacts[:2390], 1700)
    engine = Engine()
    link_frames(engine, frames, steps=["match", "align"], encoder="none")
    rng = random.Random(0)
    for name, frame in frames.items():
        records = {row.pop("id").split("-")[1]: row for row in frame[5:].iter_rows(named=True)}
        edited_key, reused_key, *_ = records
        records[edited_key]["street"] = add_typo(records[edited_key]["street"], rng)
        records[f"{2390 + int(name[1])}"] = contacts[2390 + int(name[1])]
        records["2399"] = contacts[2399]  # new in all sources at once
        del records[reused_key]
        frames[name] = create_frame(name, records)
    result = link_frames(engine, frames, steps=["match", "align"], encoder="none")
    assert "Updated for 27 changed entities" in result.summary
    assert result.summary.count("match (unchanged)") == 2
    assert not any(run.stale for run in engine.runs())
    links = engine.query("SELECT ?a ?b { ?a owl:sameAs ?b }")
    clusters = find_connected_components((row["a"].value, row["b"].value) for row in links)
    actual = {frozenset(iri.rpartition("/")[2] for iri in cluster) for cluster in clusters}
    assert actual == list_expected_clusters(frames)


@pytest.mark.parametrize("empty_name", ["s0", "s2"])
def test_source_without_rows_is_skipped(empty_name):
    frames = sample_frames(3)
    frames[empty_name] = frames[empty_name].clear()
    assert get_clustered_ids(link_frames(Engine(), frames)) == list_expected_clusters(frames)


@given(st.lists(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=5), max_size=4))
def test_links_connect_exactly_the_clusters_and_never_a_forbidden_pair(stages):
    def find_cannot_link(pairs):
        return pairs.left + pairs.right == 11

    iris = pl.Series([f"a:{index:02}" for index in range(12)])
    clusters = EntityClusters(iris, PairConstraints(find_cannot_link=find_cannot_link, constraint_ids=np.arange(12)))
    for id_pairs in stages:
        pairs = clusters.find_representative_pairs((iris[left], iris[right]) for left, right in id_pairs)
        statements = [Statement(left, SAME_AS, right, 0.9) for left, right in dict.fromkeys(pairs) if left < right]
        clusters.add_cluster_statements(statements, clusters.cluster_ids)
    components = find_connected_components((link.subject, link.object) for link in clusters.links)
    representatives = {iri: component[0] for component in components for iri in component}
    assert clusters.find_representatives(iris).to_list() == [representatives.get(iri, iri) for iri in iris]
    assert (clusters.cluster_ids != clusters.cluster_ids[::-1]).all()
