"""Splits the labels of terms into normalized words. Stop words, plurals and ordinals are those of English."""

import re
from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from typing import TypeAlias

import polars as pl

from graphweld.ontology_matching.models.word_contrasts import find_acronyms, is_designator

Words: TypeAlias = tuple[str, ...]

MAX_WORDS_PER_LABEL = 20
MAX_ACRONYM_LENGTH = 4

_WORD_BOUNDARIES = r"(\p{Ll})(\p{Lu})", r"(\p{Lu})(\p{Lu}\p{Ll}{2})", r"(\p{L})(\d)"
_COORDINATOR = re.compile(r"[,&/]| (?:and|or) ", re.IGNORECASE)
_NEGATION_HINT = re.compile(r"\b(no[nt]?|without|anti|un|free)\b")
_NEGATION_REPLACEMENTS = (
    (re.compile(r"\bwithout (?:an? |the )?"), "with non"),
    (re.compile(r"\b(?:non|not|no) (?!of\b)(?:an? |the )?(?=[a-z])"), "non"),  # "no of pages" is a number
    (re.compile(r"\b(anti|un) (?=[a-z])"), r"\1"),
    (re.compile(r"\b(?!(?:is|has) )([a-z]+) free\b"), r"non\1"),
)
_STOP_WORDS = frozenset({"a", "an", "the", "and", "has", "have", "had", "is", "are", "was", "be", "been"})
_PREPOSITIONS = frozenset({"of", "for", "in", "on", "at", "to", "by", "with", "from"})
_PREPOSITIONS |= {"de", "du", "des", "del", "di", "da", "der", "von", "van"}  # "of" in other European languages
_CLASSIFIER_NOUNS = frozenset({"type", "subtype", "grade", "stage", "class", "group", "level", "phase", "category"})
_DIGITS_BY_NUMERAL = {
    numeral: str(number)
    for numerals in (
        "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
        "i ii iii iv v vi vii viii ix x xi xii",
    )
    for number, numeral in enumerate(numerals.split(), 1)
}
_SINGULAR_BY_PLURAL_SUFFIX = {"ies": "y", "sses": "ss", "xes": "x", "ches": "ch", "shes": "sh", "ae": "a"}


def split_identifiers(texts: pl.Series) -> pl.Series:
    """Separate the words of camel case and snake case with spaces.

    >>> split_identifiers(pl.Series(["hasPCMember", "has_PC_member"])).to_list()
    ['has PC Member', 'has PC member']
    """
    for boundary in _WORD_BOUNDARIES:
        texts = texts.str.replace_all(boundary, "$1 $2")
    return texts.str.replace_all(r"[_\s]+", " ").str.strip_chars()


@cache
def lemmatize_word(word: str) -> str:
    """Return the singular of a non-empty, lower-case word, or the digits of an ordinal or a Roman numeral."""
    if word[0].isdigit():
        return re.sub(r"(?<=\d)(st|nd|rd|th)$", "", word)
    for plural_suffix, singular_suffix in _SINGULAR_BY_PLURAL_SUFFIX.items():
        if word.endswith(plural_suffix) and len(word) > len(plural_suffix) + 2:
            return word.removesuffix(plural_suffix) + singular_suffix
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        return word[:-1]
    return _DIGITS_BY_NUMERAL.get(word, word)


def tokenize_label(normalized_label: str, is_property: bool) -> Words:
    """Return the lemmas of a label's content words, with the head word last.

    A preposition is kept at the start of a class's label, and at the end of a property's.

    >>> tokenize_label("the chairs of sessions", False), tokenize_label("is author of", True)
    (('session', 'chair'), ('author', 'of'))
    """
    words = _fuse_negations(normalized_label).split()[:MAX_WORDS_PER_LABEL]
    content_words = [
        word for index, word in enumerate(words) if word not in _STOP_WORDS or _is_letter_a(words, index, is_property)
    ]
    words = content_words or words
    for index in range(1, len(words) - 1):
        if words[index] in _PREPOSITIONS:
            words = words[index + 1 :] + words[:index]
            break
    kept_index = len(words) - 1 if is_property else 0
    content_words = [word for index, word in enumerate(words) if word not in _PREPOSITIONS or index == kept_index]
    return _move_designator_first(tuple(map(lemmatize_word, content_words or words)))


def _move_designator_first(words: Words) -> Words:
    """Reorder "hepatitis b" and "diabetes type 2", whose last word is not the head."""
    start = len(words) - 1
    if start < 1 or not is_designator(words[start]):
        return words
    if start > 1 and words[start - 1] in _CLASSIFIER_NOUNS:
        start -= 1
    return words[start:] + words[:start]


def _fuse_negations(normalized_label: str) -> str:
    """Join each negation with the word that it negates.

    >>> _fuse_negations("non hodgkin"), _fuse_negations("sugar free gum"), _fuse_negations("room without a view")
    ('nonhodgkin', 'nonsugar gum', 'room with nonview')
    """
    if _NEGATION_HINT.search(normalized_label):
        for pattern, replacement in _NEGATION_REPLACEMENTS:
            normalized_label = pattern.sub(replacement, normalized_label)
    return normalized_label


def _is_letter_a(words: list[str], index: int, is_property: bool) -> bool:
    """Return whether words[index] is the letter of "vitamin a deficiency", not the article of "writing a review"."""
    if words[index] != "a" or index == len(words) - 1:
        return words[index] == "a"
    previous_word = words[index - 1]
    expects_article = previous_word in _STOP_WORDS or previous_word in _PREPOSITIONS or previous_word.endswith("ing")
    return index > 0 and not is_property and not expects_article


def split_coordination(label: str) -> list[str]:
    """Return the phrases that a label joins. A singular or a participle shares the head of a final plural or noun.

    >>> split_coordination("Beds & Bed Frames"), split_coordination("Sofa and Console Tables")
    (['Beds', 'Bed Frames'], ['Sofa Tables', 'Console Tables'])
    """
    *phrases, last_phrase = [phrase for part in _COORDINATOR.split(label) if (phrase := part.strip())] or [label]
    modifiers, _, head = last_phrase.rpartition(" ")

    def shares_head(phrase: str) -> bool:
        is_modifier = phrase.endswith("ed") or (head.endswith("s") and not phrase.endswith("s"))
        return bool(modifiers) and " " not in phrase and is_modifier

    return [*(f"{phrase} {head}" if shares_head(phrase) else phrase for phrase in phrases), last_phrase]


def split_compounds(labels: list[Words]) -> list[Words]:
    """Split each word that some label writes as two.

    >>> split_compounds([("email",), ("e", "mail", "address")])
    [('e', 'mail'), ('e', 'mail', 'address')]
    """
    parts_by_compound: dict[str, Words] = {
        first + second: (first, second)
        for words in sorted(set(labels))
        for first, second in pairwise(words)
        if (first + second).isalpha()
    }
    return [replace_words(words, parts_by_compound) for words in labels]


def find_acronym_expansions(texts: list[str], labels: list[Words]) -> dict[str, Words]:
    """Map each acronym in `texts` to a phrase of `labels` with its initials, if twice as frequent as any other.

    >>> find_acronym_expansions(["PC member"], [("program", "committee", "chair")])
    {'pc': ('program', 'committee')}
    """
    acronyms = find_acronyms(texts)
    if not acronyms:
        return {}
    phrase_counts_by_acronym: dict[str, Counter[Words]] = defaultdict(Counter)
    for words in sorted(set(labels)):
        initials = "".join(word[0] if len(word) > 3 else " " for word in words)
        for start in range(len(words) - 1):
            for stop in range(start + 2, min(start + MAX_ACRONYM_LENGTH, len(words)) + 1):
                if initials[start:stop] in acronyms:
                    phrase_counts_by_acronym[initials[start:stop]][words[start:stop]] += 1
    expansions = {}
    for acronym, phrase_counts in phrase_counts_by_acronym.items():
        (phrase, count), *competitors = phrase_counts.most_common(2)
        if all(count >= 2 * competitor_count for _, competitor_count in competitors):
            expansions[acronym] = phrase
    return expansions


def replace_words(words: Words, replacements: dict[str, Words]) -> Words:
    return tuple(part for word in words for part in replacements.get(word, (word,)))
