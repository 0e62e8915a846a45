"""Wu and Palmer's similarity of nouns, from a local installation of WordNet."""

import os
from functools import cache
from pathlib import Path

DEFAULT_DIRECTORY = "/usr/share/wordnet"
MAX_SENSES_PER_WORD = 3  # WordNet lists the most frequent senses first
HYPERNYM_POINTERS = b"@", b"@i"  # of a class, and of an instance


class WuPalmerSimilarity:
    """Compares nouns. `index_text` and `synset_data` are the contents of the files index.noun and data.noun."""

    def __init__(self, index_text: str, synset_data: bytes) -> None:
        self._index_entries = dict(line.split(" ", 1) for line in index_text.splitlines() if " " in line)
        self._synset_data = synset_data
        # The caches belong to the instance, so that they are freed with it.
        self._get_ancestors = cache(self._find_ancestors)
        self._get_senses = cache(self._find_senses)
        self._get_depth = cache(self._compute_depth)
        self._get_similarity = cache(self._compute_similarity)

    def __call__(self, first_word: str, second_word: str) -> float:
        """Return 2 · depth(common ancestor) / (depth(first) + depth(second)) for the closest senses, or else 0."""
        return self._get_similarity(first_word, second_word)

    def _compute_similarity(self, first_word: str, second_word: str) -> float:
        if first_word == second_word:
            return 1.0
        similarity = 0.0
        for first_distances in self._get_senses(first_word):
            for second_distances in self._get_senses(second_word):
                for ancestor in first_distances.keys() & second_distances.keys():
                    depth = self._get_depth(ancestor)
                    path_length = first_distances[ancestor] + second_distances[ancestor]
                    similarity = max(similarity, 2 * depth / (2 * depth + path_length))
        return similarity

    def _find_senses(self, word: str) -> list[dict[int, int]]:
        """Return the ancestors of each of the word's most frequent synsets."""
        fields = self._index_entries.get(word, "").split()
        if not fields:
            return []
        synset_count = int(fields[1])
        return [self._get_ancestors(int(offset)) for offset in fields[-synset_count:][:MAX_SENSES_PER_WORD]]

    def _find_ancestors(self, synset_offset: int) -> dict[int, int]:
        """Return the distance from a synset to itself and to each of its hypernyms, by their byte offsets."""
        gloss_offset = self._synset_data.index(b"|", synset_offset)
        fields = self._synset_data[synset_offset:gloss_offset].split()
        parents = [int(fields[index + 1]) for index, field in enumerate(fields) if field in HYPERNYM_POINTERS]
        distances = {synset_offset: 0}
        for parent in parents:
            for ancestor, distance in self._get_ancestors(parent).items():
                distances[ancestor] = min(distance + 1, distances.get(ancestor, distance + 1))
        return distances

    def _compute_depth(self, synset_offset: int) -> int:
        return 1 + max(self._get_ancestors(synset_offset).values())


def get_wordnet_directory() -> Path:
    return Path(os.environ.get("WNSEARCHDIR") or DEFAULT_DIRECTORY)


def load_wu_palmer_similarity() -> WuPalmerSimilarity | None:
    """Read the nouns of WordNet. Returns None if `get_wordnet_directory` does not contain them."""
    index_path = get_wordnet_directory() / "index.noun"
    data_path = get_wordnet_directory() / "data.noun"
    if not (index_path.is_file() and data_path.is_file()):
        return None
    return WuPalmerSimilarity(index_path.read_text(encoding="latin-1"), data_path.read_bytes())
