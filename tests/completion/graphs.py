"""Synthetic graphs for the tests of `complete`. A fact is a triple of local names in the namespace EX."""

import random

import numpy as np

from graphweld.completion.models.triple_index import Triples
from tests.support import EX

GROUP_SIZE = 10
GROUPED_ENTITY_COUNT = 60


def generate_families(family_count=60):
    """Return every fact of some families with two parents and two children, and a random tenth of those facts."""
    rng = random.Random(0)
    facts = []
    for family in range(family_count):
        parents = f"a{family}", f"b{family}"
        children = f"c{family}", f"d{family}"
        town = f"town{rng.randrange(12)}"
        for relation, (first, second) in (("spouse", parents), ("sibling", children)):
            facts += [(first, relation, second), (second, relation, first)]
        facts += [(parent, "child", child) for parent in parents for child in children]
        facts += [(person, "bornIn", town) for person in parents + children]
    return set(facts), set(rng.sample(facts, len(facts) // 10))


ALL_FACTS, MISSING_FACTS = generate_families()
STATED_FACTS = ALL_FACTS - MISSING_FACTS


def generate_group_triples():
    """Relate each entity to every member of its group by the relation 0. Returns training and held-out triples."""
    group_ids = np.arange(GROUPED_ENTITY_COUNT) // GROUP_SIZE
    heads, tails = np.nonzero(group_ids[:, None] == group_ids)
    triples = Triples.from_arrays(heads, 0, tails)
    training_mask = np.random.default_rng(0).random(triples.size) < 0.8
    return triples.take(training_mask), triples.take(~training_mask)


def format_turtle(facts):
    return "".join(f":{subject} :{predicate} :{object_} .\n" for subject, predicate, object_ in sorted(facts))


def expand_iris(*facts):
    return [tuple(term if term == "?" else EX + term for term in fact) for fact in facts]


def list_facts(statements):
    return [tuple(term.removeprefix(EX) for term in statement.triple) for statement in statements]
