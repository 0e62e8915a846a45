"""Paths, generated data and assertion helpers that the tests share."""

import io
import random
from pathlib import Path

import pyoxigraph as ox

import graphweld

ROOT = Path(__file__).parent.parent
LIBRARY = ROOT / "examples" / "library.ttl"
SHOP = ROOT / "examples" / "shop.ttl"
STOCK = ROOT / "examples" / "stock.csv"
GOLD = ROOT / "examples" / "gold.tsv"
EX = "http://example.org/"
LIBRARY_NS = EX + "library/"
SHOP_NS = EX + "shop/"
TABLE_NS = "http://graphweld.example/"  # the default base
PREFIXES = (
    f"@prefix : <{EX}> . @prefix owl: <http://www.w3.org/2002/07/owl#> . "
    "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> . "
    "@prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . "
)


def get_asserted_pairs(result):
    """Return the subjects and objects of a result's asserted statements, without the namespace EX."""
    return {(statement.subject.removeprefix(EX), statement.object.removeprefix(EX)) for statement in result.asserted}


def make_diagonal_pairs(indices):
    return {(f"a{index}", f"b{index}") for index in indices}


def make_seed_pairs(indices):
    return [(f"{EX}a{index}", f"{EX}b{index}") for index in indices]


def count_matches(engine, pattern="?s ?p ?o"):
    return int(engine.query(f"SELECT (COUNT(*) AS ?count) {{ {pattern} }}")[0]["count"].value)


def generate_word(rng, syllables=3):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(syllables)).title()


def generate_people(size, seed=0):
    rng = random.Random(seed)
    towns = [generate_word(rng) for _ in range(12)]
    return [
        {
            "name": f"{generate_word(rng, 2)} {generate_word(rng)}",
            "born": f"{rng.randint(1900, 2000)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
            "town": rng.choice(towns),
            "phone": f"0{rng.randrange(10**8, 10**9)}",
        }
        for _ in range(size)
    ]


def format_records(prefix, rows, start=0):
    """Return Turtle with one entity for each dictionary of `rows`. A value of None is omitted."""
    return "".join(
        f':{prefix}{index} {"rdfs:label" if key == "name" else ":" + key} "{value}" .\n'
        for index, row in enumerate(rows, start)
        for key, value in row.items()
        if value is not None
    )


def generate_graph_pair(size, seed=0, keep=0.9):
    """Return two graphs without literals and with different relations. Each has the proportion `keep` of the edges."""
    rng = random.Random(seed)
    edges = [(head, rng.randrange(6), rng.randrange(size)) for head in range(size) for _ in range(4)]
    return [
        "".join(
            f":{side}{head} :{side}-relation-{relation} :{side}{tail} .\n"
            for head, relation, tail in edges
            if rng.random() < keep
        )
        for side in "ab"
    ]


def canonicalize_quads(text, base=None, syntax=ox.RdfFormat.N_QUADS):
    """Return a set of quads that is equal for two datasets that differ only in their blank node labels."""
    dataset = ox.Dataset(ox.parse(text, syntax, base_iri=base, lenient=True))
    dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
    return set(map(str, dataset))


def convert_to_bytes(table, mapping, **options):
    output = io.BytesIO()
    graphweld.convert(table, mapping=mapping, output=output, **options)
    return output.getvalue()
