"""The accuracy of the default aligner on benchmark data, and on perturbed copies of it."""

import gzip
import hashlib
import random
import re

import pytest

from graphweld import align, read_result


def read_triples(task_directory, side):
    return gzip.decompress((task_directory / f"{side}.nt.gz").read_bytes()).decode().split("\n")


@pytest.mark.parametrize(
    ("task", "min_f1"), [("abt-buy", 0.94), ("doremus", 0.93), ("restaurants", 0.98), ("persons-duplicates", 0.85)]
)
def test_f1_is_independent_of_iris_and_triple_order(task, min_f1, data_directory, write_file):
    task_directory = data_directory / "align" / task
    gold = read_result(task_directory / "gold.tsv")
    opaque_iris = {
        iri: f"urn:x:{hashlib.md5(iri.encode()).hexdigest()}" for link in gold for iri in (link.subject, link.object)
    }
    original_paths = []
    perturbed_paths = []
    for side in ("left", "right"):
        triples = read_triples(task_directory, side)
        original_paths.append(write_file(f"{side}.nt", "\n".join(triples)))
        random.Random(0).shuffle(triples)
        perturbed = re.sub("<([^>]*)>", lambda match: f"<{opaque_iris.get(match[1], match[1])}>", "\n".join(triples))
        perturbed_paths.append(write_file(f"{side}2.nt", perturbed))
    original_f1 = align(*original_paths).evaluate(gold).f1
    assert original_f1 > min_f1
    perturbed_gold = [(opaque_iris[link.subject], opaque_iris[link.object]) for link in gold]
    assert align(*perturbed_paths).evaluate(perturbed_gold).f1 == pytest.approx(original_f1, abs=0.012)


@pytest.mark.parametrize("task", ["dblp-acm", "dbp15k-fr-en"])
def test_precision_holds_with_half_of_the_counterparts_removed(task, data_directory, write_file):
    task_directory = data_directory / "align" / task
    gold = read_result(task_directory / "gold.tsv")
    removed_terms = {f"<{link.object}>" for link in gold[::2]}
    triples = [
        triple for triple in read_triples(task_directory, "right") if removed_terms.isdisjoint(triple.split(" ")[:3])
    ]
    scores = align(task_directory / "left.nt.gz", write_file("right.nt", "\n".join(triples))).evaluate(gold)
    assert scores.precision > 0.9
    assert scores.recall > 0.45


@pytest.mark.parametrize(
    ("left_task", "right_task"),
    [("abt-buy", "dblp-acm"), ("restaurants", "persons-duplicates"), ("dblp-acm", "srprs-en-fr")],
)
def test_unrelated_graphs_have_almost_no_links(left_task, right_task, data_directory):
    directory = data_directory / "align"
    result = align(directory / left_task / "left.nt.gz", directory / right_task / "right.nt.gz")
    assert len(result) <= 3
    assert "describe different things" in result.summary


def test_a_clean_graph_has_almost_no_duplicates(data_directory):
    assert len(align(data_directory / "align/srprs-en-fr/left.nt.gz")) < 20
