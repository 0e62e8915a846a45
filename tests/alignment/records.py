"""Generated people and works for the tests of `align` on tables."""

import itertools
import random

from tests.support import generate_word


def generate_contacts(count, seed=0):
    """Return people whose given names, surnames and towns repeat, as real ones do, but whose full names do not."""
    vocabulary_rng = random.Random(0)
    given_names, surnames, towns = (
        sorted({generate_word(vocabulary_rng) for _ in range(size)}) for size in (120, 250, 40)
    )
    rng = random.Random(seed)
    return [
        {
            "first_name": given_name,
            "surname": surname,
            "born": generate_date(rng),
            "street": f"{rng.randint(1, 99)} {generate_word(rng)} Road",
            "town": rng.choice(towns),
            "phone": f"07{rng.randint(100, 999)} {rng.randint(100_000, 999_999)}",
        }
        for given_name, surname in rng.sample(list(itertools.product(given_names, surnames)), count)
    ]


def generate_date(rng):
    return f"{rng.randint(1930, 2010)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def generate_papers(count, seed=0):
    """Return papers, some of which revise a recent one: the same authors, a like title and another year."""
    rng = random.Random(seed)
    words = [generate_word(rng).lower() for _ in range(400)]
    authors = [f"{generate_word(rng, 2)} {generate_word(rng)}" for _ in range(count)]
    papers = []
    for _ in range(count):
        title_words = rng.sample(words, 8)
        paper_authors = rng.sample(authors, 3)
        if papers and rng.random() < 0.3:
            original = rng.choice(papers[-20:])
            word_count = min(1 + int(rng.expovariate(0.5)), 7)
            author_count = rng.randint(1, 3)
            title_words[:word_count] = original["title"].split()[:word_count]
            paper_authors[:author_count] = original["authors"].split(", ")[:author_count]
        papers.append(
            {"title": " ".join(title_words), "authors": ", ".join(paper_authors), "year": rng.randint(1990, 2020)}
        )
    return papers


def add_typo(text, rng):
    """Double one letter."""
    index = rng.choice([index for index, character in enumerate(text) if character.islower()])
    return text[: index + 1] + text[index:]


def assign_ids(records, seed):
    """Return the records with opaque ids, and those ids."""
    rng = random.Random(f"ids {seed}")
    ids = [f"{rng.getrandbits(48):012x}" for _ in records]
    return [{"id": record_id} | record for record_id, record in zip(ids, records, strict=True)], ids


def get_linked_ids(result):
    """Return the asserted pairs, by the last segments of their IRIs."""
    return {(link.subject.rpartition("/")[2], link.object.rpartition("/")[2]) for link in result.asserted}


def get_clustered_ids(result):
    return {frozenset(iri.rpartition("/")[2] for iri in cluster) for cluster in result.clusters()}
