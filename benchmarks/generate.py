"""Writes two overlapping graphs of synthetic people, works, companies and towns, and their gold links.

Each graph lacks a tenth of the other's entities. They share no IRI and no property. Names and words follow Zipf's
law at every size, so a larger pair has more entities with equal names. Towns and companies are hubs, and some works
have abstracts of up to 3,000 characters. Each graph drops values and edges, and has its own typing errors, initials,
name order and date format.
"""

import argparse
import csv
from collections.abc import Iterator
from datetime import date
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

PERSON, WORK, COMPANY, TOWN = range(4)  # class indices
FIRST_NAMES, LAST_NAMES, TEXT_WORDS, TOWN_NAMES = range(4)  # lexicon indices
CLASS_PROPORTIONS = 0.55, 0.35, 0.07, 0.03
RIGHT_TERM_NAMES = {
    "Person": "Human",
    "Work": "Publication",
    "Company": "Organisation",
    "Town": "Settlement",
    "born": "dateOfBirth",
    "livesIn": "residence",
    "worksFor": "employer",
    "author": "creator",
    "year": "issued",
    "abstract": "summary",
    "seat": "headquarters",
    "code": "registration",
    "population": "inhabitants",
}
NAMESPACES = "http://left.example/", "http://right.example/"
RDFS_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
OMITTED_ENTITY_RATE = 0.1 / 1.1  # for each side, so that it lacks a tenth of the other's entities
MISSING_VALUE_RATE = 0.15
TYPO_RATE = 0.12
INITIAL_RATE = 0.1
WRONG_DATE_RATE = 0.03
ABSTRACT_RATE = 0.02
SYLLABLES = [
    onset + vowel + coda
    for onset in [*"bcdfghjklmnprstvwz", "ch", "st", "br", "tr", "gr", "sh", "pl", ""]
    for vowel in [*"aeiou", "ou", "ei", "ia"]
    for coda in ("", "", "n", "r", "l", "s", "t", "m")
]
Facts = list[tuple[str, str | int | date]]  # an integer is the id of another entity


class Entity(NamedTuple):
    class_name: str
    label: str
    facts: Facts


@cache
def generate_word(rank: int, lexicon: int) -> str:
    """Return the word with this frequency rank. Frequent words are shorter."""
    word_hash = (rank * 2_654_435_761 + lexicon * 97_531) % 4_294_967_291
    syllable_count = 1 + (rank > 30 or lexicon in (FIRST_NAMES, LAST_NAMES)) + (rank > 20_000)
    return "".join(SYLLABLES[word_hash // len(SYLLABLES) ** index % len(SYLLABLES)] for index in range(syllable_count))


class GroundTruth:
    """The entities without noise. The ids of each class are consecutive, from its entry in `class_offsets`."""

    def __init__(self, entity_count: int, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        class_sizes = (
            max(round(entity_count * proportion / (1 - OMITTED_ENTITY_RATE)), 2) for proportion in CLASS_PROPORTIONS
        )
        self.class_offsets = np.cumsum([0, *class_sizes])

    def _get_class_size(self, class_index: int) -> int:
        return self.class_offsets[class_index + 1] - self.class_offsets[class_index]

    def _sample_rank(self, shift: float, rank_count: int) -> int:
        """Sample a rank below `rank_count`, with a probability proportional to 1 / (rank + shift)."""
        return int(shift * (rank_count / shift + 1) ** self.rng.random() - shift)

    def _sample_words(self, lexicon: int, word_count: int, shift: float, rank_count: int) -> str:
        return " ".join(generate_word(self._sample_rank(shift, rank_count), lexicon) for _ in range(word_count))

    def _sample_entity_id(self, class_index: int, shift: float) -> int:
        return int(self.class_offsets[class_index]) + self._sample_rank(shift, self._get_class_size(class_index))

    def generate_entities(self) -> Iterator[Entity]:
        sample_integer = self.rng.integers
        for _ in range(self._get_class_size(PERSON)):
            first_name = self._sample_words(FIRST_NAMES, 1, 10, 5000)
            last_name = self._sample_words(LAST_NAMES, 1, 50, 500_000)
            facts: Facts = [
                ("born", date.fromordinal(sample_integer(693_600, 731_000))),
                ("livesIn", self._sample_entity_id(TOWN, 5)),
                ("worksFor", self._sample_entity_id(COMPANY, 20)),
            ]
            yield Entity("Person", f"{first_name} {last_name}".title(), facts)
        for _ in range(self._get_class_size(WORK)):
            facts = [("year", str(sample_integer(1950, 2025)))]
            for _ in range(sample_integer(1, 4)):
                facts.append(("author", self._sample_entity_id(PERSON, self._get_class_size(PERSON) / 20)))
            if self.rng.random() < ABSTRACT_RATE:
                facts.append(("abstract", self._sample_words(TEXT_WORDS, sample_integer(50, 450), 2, 200_000)))
            yield Entity("Work", self._sample_words(TEXT_WORDS, sample_integer(2, 8), 2, 200_000).capitalize(), facts)
        for _ in range(self._get_class_size(COMPANY)):
            founders = self._sample_words(LAST_NAMES, sample_integer(1, 3), 50, 500_000).title()
            legal_form = ("Ltd", "Group", "Inc", "and Sons")[sample_integer(4)]
            facts = [("seat", self._sample_entity_id(TOWN, 5)), ("code", f"HR-{sample_integer(10**7):07}")]
            yield Entity("Company", f"{founders} {legal_form}", facts)
        for _ in range(self._get_class_size(TOWN)):
            label = self._sample_words(TOWN_NAMES, 1, 500, 500_000).title()
            yield Entity("Town", label, [("population", str(100 + self._sample_rank(500, 10**7)))])


class NoisySource:
    """One graph's version of the entities that `included_mask` selects. `side` is 0 for the left, 1 for the right."""

    def __init__(self, side: int, included_mask: np.ndarray, seed: int) -> None:
        self.included_mask = included_mask
        self._is_right = side == 1
        self._namespace = NAMESPACES[side]
        self._rng = np.random.default_rng([seed, side + 1])
        self._local_ids = self._rng.permutation(len(included_mask))

    def get_entity_iri(self, entity_id: int) -> str:
        return f"{self._namespace}id/{self._local_ids[entity_id]}"

    def _get_term_iri(self, name: str) -> str:
        return f"{self._namespace}terms/{RIGHT_TERM_NAMES[name] if self._is_right else name}"

    def _corrupt_label(self, entity: Entity) -> str:
        typo_draw, initial_draw, position_draw, letter_draw = self._rng.random(4).tolist()
        label = entity.label
        if entity.class_name == "Person":
            first_name, last_name = label.split()
            if initial_draw < INITIAL_RATE:
                first_name = first_name[0] + "."
            label = f"{last_name}, {first_name}" if self._is_right else f"{first_name} {last_name}"
        if typo_draw < TYPO_RATE:  # an insertion, a substitution or a deletion
            position = int(position_draw * len(label))
            inserted = chr(ord("a") + int(letter_draw * 26)) if typo_draw < TYPO_RATE * 0.7 else ""
            deleted_count = int(typo_draw > TYPO_RATE * 0.3)
            label = label[:position] + inserted + label[position + deleted_count :]
        return label

    def format_triples(self, entity_id: int, entity: Entity) -> Iterator[str]:
        subject = f"<{self.get_entity_iri(entity_id)}>"
        yield f"{subject} <{RDF_TYPE}> <{self._get_term_iri(entity.class_name)}> .\n"
        yield f'{subject} <{RDFS_LABEL}> "{self._corrupt_label(entity)}" .\n'
        for (property_name, value), noise_draw in zip(entity.facts, self._rng.random(len(entity.facts)), strict=True):
            if noise_draw < MISSING_VALUE_RATE or (isinstance(value, int) and not self.included_mask[value]):
                continue
            if isinstance(value, date):
                error_days = int(self._rng.integers(1, 400))
                if noise_draw > 1 - WRONG_DATE_RATE:
                    value = date.fromordinal(value.toordinal() + error_days)
                value = f"{value:%d.%m.%Y}" if self._is_right else value.isoformat()
            term = f"<{self.get_entity_iri(value)}>" if isinstance(value, int) else f'"{value}"'
            yield f"{subject} <{self._get_term_iri(property_name)}> {term} .\n"


def write_dataset(directory: Path, entity_count: int, seed: int = 0) -> None:
    """Write left.nt and right.nt with about `entity_count` entities each, gold.tsv, and unmatched.tsv."""
    directory.mkdir(parents=True, exist_ok=True)
    truth = GroundTruth(entity_count, seed)
    sampling_keys = truth.rng.random(truth.class_offsets[-1])
    left = NoisySource(0, sampling_keys > OMITTED_ENTITY_RATE, seed)
    right = NoisySource(1, sampling_keys < 1 - OMITTED_ENTITY_RATE, seed)
    with open(directory / "left.nt", "w") as left_file, open(directory / "right.nt", "w") as right_file:
        for entity_id, entity in enumerate(truth.generate_entities()):
            for source, file in ((left, left_file), (right, right_file)):
                if source.included_mask[entity_id]:
                    file.writelines(source.format_triples(entity_id, entity))
    shared_mask = left.included_mask & right.included_mask
    gold_rows = [(left.get_entity_iri(index), right.get_entity_iri(index)) for index in np.flatnonzero(shared_mask)]
    unmatched_rows = [
        (source.get_entity_iri(index),)
        for source in (left, right)
        for index in np.flatnonzero(source.included_mask & ~shared_mask)
    ]
    tables = {"gold.tsv": [("subject", "object"), *gold_rows], "unmatched.tsv": [("entity",), *unmatched_rows]}
    for name, rows in tables.items():
        with open(directory / name, "w", newline="") as file:
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("entity_count", type=int, help="entities in each graph")
    parser.add_argument("--seed", type=int, default=0)
    write_dataset(**vars(parser.parse_args()))
