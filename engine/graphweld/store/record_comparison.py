"""Tells an edit of a record from its replacement by another record.

A value counts by how rare it is, since different records share common values. A replaced name settles the question
alone, because the members of a household, or the variants of a product, share most other values.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

NAME_WEIGHT = 2  # relative to another value of the same frequency
SIMILAR_VALUE_AGREEMENT = 0.75  # of a value with a typing error, or with words added or removed
# The weights of a disagreement in values that routinely change in one record.
QUANTITY_WEIGHT = 0.25  # a number or a timestamp
DATE_WEIGHT = 0.5  # a date other than a birth date
MIN_RELATIVE_WEIGHT = 0.5  # a property is distinctive if it has this fraction of the highest weight in its record
MAX_COMPARED_VALUES = 20  # of one property, for approximate agreement
CHARACTERS_PER_TYPO = 20

# In order of preference. Each must match a whole property name, in lower case and without separators.
_NAME_PATTERNS = [
    re.compile(r"(first|given|fore|christian)names?|fname|vorname|prenom"),
    re.compile(r"(full|display)?name|preflabel|label|fn|nom|nombre|nome"),
    re.compile(r"title|titel|titre|titulo"),
    re.compile(r"(?!last|family|sur|maiden|middle|nick|user|file|street|city|country).+name"),
]
_BIRTH_PATTERN = re.compile(r"birth|born|^dob$", re.IGNORECASE)
_QUANTITY_PATTERN = re.compile(r"[-+]?(\d{1,6}|[\d,]*\.\d+([eE][-+]?\d+)?)|\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_HONORIFIC_MAX_LENGTH = 4  # a title this short, such as Mr or Prof, is no name


class WeightedValue(NamedTuple):
    """One value of a record. The order of the fields is part of the store format."""

    property_name: str  # a column's name, or a property's local name
    value: str
    weight: float  # 1 divided by the number of records that have this value


def measure_agreement(
    old_values: Sequence[WeightedValue], new_values: Mapping[str, Collection[str]], identifier_weight: float = 0
) -> float:
    """Return the weighted fraction of `old_values` that agree with `new_values`, or 0 if it is clearly another record.

    `new_values` are by property name. A missing value is no evidence, and the values of a missing property are looked
    for in the added properties. `identifier_weight` is further agreement, in an identifier that has a meaning.

    >>> old = [WeightedValue("name", "Ann Lee", 1), WeightedValue("phone", "555-0101", 1)]
    >>> round(measure_agreement(old, {"name": ["Ann Lee"], "phone": ["555-0199"]}), 2)
    0.67
    >>> measure_agreement(old, {"name": ["Ben Lee"], "phone": ["555-0101"]})
    0.0
    """
    values_by_property: dict[str, list[WeightedValue]] = defaultdict(list)
    for old_value in old_values:
        values_by_property[old_value.property_name].append(old_value)
    added_values = [value for name, values in new_values.items() if name not in values_by_property for value in values]
    name_property = _find_name_property(values_by_property)
    min_distinctive_weight = MIN_RELATIVE_WEIGHT * max(old_value.weight for old_value in old_values)

    agreement = identifier_weight
    disagreement = 0.0
    has_distinctive_agreement = identifier_weight > 0
    is_name_changed = False
    is_birth_changed = False
    for property_name, values in values_by_property.items():
        candidates = new_values.get(property_name) or added_values
        if not candidates:
            continue
        similarities = [_find_best_similarity(old_value.value, candidates) for old_value in values]
        similarity = sum(similarities) / len(similarities)
        weight = max(old_value.weight for old_value in values)
        if property_name == name_property:
            similarity = max(similarities)
            if not similarity and not any(_share_first_word(old.value, new) for old in values for new in candidates):
                return 0.0
            is_name_changed = similarity < 1
            weight *= NAME_WEIGHT if similarity else 1
        has_distinctive_agreement |= similarity > 0 and weight >= min_distinctive_weight
        agreement += weight * similarity
        if similarity < 1:
            is_birth = bool(_BIRTH_PATTERN.search(property_name))
            is_birth_changed |= is_birth and not similarity
            disagreement += weight * (1 - similarity) * (1 if is_birth else _get_change_weight(values[0].value))
    if not has_distinctive_agreement or (is_name_changed and is_birth_changed):
        return 0.0
    return agreement / (agreement + disagreement)


def list_name_values(values: Iterable[WeightedValue]) -> list[str]:
    """Return the values of the property that holds the record's name, if it has one."""
    values_by_property: dict[str, list[WeightedValue]] = defaultdict(list)
    for value in values:
        values_by_property[value.property_name].append(value)
    return [value.value for value in values_by_property.get(_find_name_property(values_by_property), ())]


def _find_name_property(values_by_property: Mapping[str, Sequence[WeightedValue]]) -> str:
    """Return "" if there is none. Of equally preferred properties, the one with the rarest value is chosen."""
    candidates = [
        (rank, -values[0].weight, name)
        for name, values in values_by_property.items()
        if (rank := _get_name_rank(name)) is not None
        and not (name.lower() == "title" and values[0].weight < 1 and len(values[0].value) <= _HONORIFIC_MAX_LENGTH)
    ]
    return min(candidates)[2] if candidates else ""


@lru_cache(maxsize=1024)
def _get_name_rank(property_name: str) -> int | None:
    compact_name = "".join(_split_words(property_name))
    return next((rank for rank, pattern in enumerate(_NAME_PATTERNS) if pattern.fullmatch(compact_name)), None)


def _get_change_weight(value: str) -> float:
    if _QUANTITY_PATTERN.fullmatch(value):
        return QUANTITY_WEIGHT
    return DATE_WEIGHT if _DATE_PATTERN.fullmatch(value) else 1


def _find_best_similarity(value: str, candidates: Collection[str]) -> float:
    if value in candidates:
        return 1
    return max(_compare_values(value, candidate) for candidate in sorted(candidates)[:MAX_COMPARED_VALUES])


def _compare_values(first: str, second: str) -> float:
    """Ignore letter case, accents, punctuation and the order of words. Different numbers are never a typing error."""
    from rapidfuzz.distance import OSA

    first_words = _split_words(first)
    second_words = _split_words(second)
    first_text = "".join(first_words)
    second_text = "".join(second_words)
    if not (first_text and second_text):
        return 0
    if first_text == second_text or sorted(first_words) == sorted(second_words):
        return 1
    fewer_words, more_words = sorted([set(first_words), set(second_words)], key=len)
    if fewer_words < more_words and any(word.isalpha() for word in fewer_words):
        return SIMILAR_VALUE_AGREEMENT
    length = max(len(first_text), len(second_text))
    max_distance = 0 if length < 4 else 1 + length // CHARACTERS_PER_TYPO
    is_similar = OSA.distance(first_text, second_text, score_cutoff=max_distance) <= max_distance
    return SIMILAR_VALUE_AGREEMENT if is_similar and _list_numbers(first) == _list_numbers(second) else 0


def _share_first_word(first: str, second: str) -> bool:
    """Return whether two names have the same numbers, and similar or abbreviated first words."""
    shorter, longer = sorted(("".join(_split_words(name)[:1]) for name in (first, second)), key=len)
    is_similar = longer.startswith(shorter) or _compare_values(shorter, longer) > 0
    return is_similar and _list_numbers(first) == _list_numbers(second)


def _split_words(text: str) -> list[str]:
    from anyascii import anyascii

    return re.findall(r"[a-z0-9]+", anyascii(text).lower())


def _list_numbers(text: str) -> list[str]:
    return re.findall(r"\d+", text)
