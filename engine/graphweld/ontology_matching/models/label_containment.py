"""Whether one label names a kind of the other: the same head word, and at least its modifiers."""

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.label_similarity import LEVEL_TOLERANCE, SHARED_STEM_SIMILARITY
from graphweld.ontology_matching.models.problem import MatchingProblem

CANDIDATE_COUNT = 20  # broader phrases for each phrase
COMPOUND_SIMILARITY = 0.85  # of "armchair" to its head, "chair"
MIN_COMPOUND_PART_LENGTHS = 3, 4  # of the modifier and of the head
# A fake gun is no gun.
PRIVATIVE_MODIFIERS = frozenset({"fake", "false", "pseudo", "former", "imitation", "artificial", "fictional", "toy"})


class LabelContainment:
    """Compares labels phrase by phrase. `word_similarities` is a symmetric matrix over the vocabulary.

    Words that are less similar than `min_similarity` count as unrelated.
    """

    def __init__(self, problem: MatchingProblem, word_similarities: Matrix, min_similarity: float) -> None:
        vocabulary = problem.labels.vocabulary
        self._phrases = [labels.phrases for labels in problem.labels.labels]
        self._labels = problem.labels.labels
        same_word_mask = word_similarities.data > SHARED_STEM_SIMILARITY + LEVEL_TOLERANCE
        similarities = sparse.replace_data(word_similarities, np.where(same_word_mask, 1, word_similarities.data))
        similarities = sparse.filter_entries(similarities, similarities.data >= min_similarity)
        self._implications = similarities.maximum(_build_compound_matrix(vocabulary)).tocsr()  # narrower × broader word
        self._privative_mask = np.array([word in PRIVATIVE_MODIFIERS for word in vocabulary], np.float32)
        self._term_phrases = []  # terms × phrases, without acronyms
        self._implied_words = []  # phrases × words
        self._inherited_words = []  # terms × the words of their ancestors
        for terms, labels in zip(problem.ontologies, self._labels, strict=True):
            phrases = labels.phrases
            phrase_ids = np.flatnonzero(~labels.acronym_mask[phrases.label_ids])
            shape = len(terms), len(phrases.label_ids)
            term_ids = labels.term_ids[phrases.label_ids[phrase_ids]]
            self._term_phrases.append(sparse.build_incidence_matrix(term_ids, phrase_ids, shape))
            self._implied_words.append((phrases.words @ self._implications).tocsr())
            self._inherited_words.append(terms.strict_ancestors @ (self._term_phrases[-1] @ phrases.words))

    def generate_candidates(self, narrower_side: int) -> Pairs:
        """Return pairs of a term of `narrower_side` and a term with a phrase whose rarest word it has."""
        broader_words = self._phrases[1 - narrower_side].words
        rarity = 1 / sparse.count_per_column(broader_words).clip(1)
        rarest_words = sparse.top_k_per_row(sparse.scale_columns(broader_words, rarity), 1)
        index = sparse.scale_rows(sparse.replace_data(rarest_words, 1), 1 / sparse.sum_rows(broader_words))
        phrase_pairs = sparse.top_k_products(self._implied_words[narrower_side], index.T.tocsr(), CANDIDATE_COUNT)
        term_pairs = (
            self._term_phrases[narrower_side] @ phrase_pairs @ self._term_phrases[1 - narrower_side].T
        ).tocsr()
        return Pairs.from_arrays(sparse.get_row_indices(term_pairs), term_pairs.indices)

    def compute_containment(self, narrower_side: int, pairs: Pairs) -> np.ndarray:
        """Return how far each term `pairs.left`, of `narrower_side`, is a kind of `pairs.right` by their labels.

        That is the mean over a label's phrases of the containment in the best phrase of the broader term, from 0 to 1.
        """
        narrower = self._phrases[narrower_side]
        broader = self._phrases[1 - narrower_side]
        pair_indices, narrower_ids, broader_ids = sparse.cross_row_entries(
            self._term_phrases[narrower_side], self._term_phrases[1 - narrower_side], pairs.left, pairs.right
        )
        scores = sparse.get_entries(
            self._implications, narrower.head_word[narrower_ids], broader.head_word[broader_ids]
        )
        scores = scores * (
            (narrower.words @ self._privative_mask)[narrower_ids] <= (broader.words @ self._privative_mask)[broader_ids]
        )
        pair_indices, narrower_ids, broader_ids, scores = (
            column[scores > 0] for column in (pair_indices, narrower_ids, broader_ids, scores)
        )

        rows, entry_indices = sparse.find_row_entries(broader.words, broader_ids)
        word_ids = broader.words.indices[entry_indices]
        coverage = np.maximum(
            sparse.get_entries(self._implied_words[narrower_side], narrower_ids[rows], word_ids),
            sparse.get_entries(self._inherited_words[narrower_side], pairs.left[pair_indices[rows]], word_ids),
        )
        modifier_mask = word_ids != broader.head_word[broader_ids[rows]]
        np.multiply.at(scores, rows[modifier_mask], coverage[modifier_mask].clip(max=1))

        _, phrase_groups = np.unique(pair_indices.astype(np.int64) << 32 | narrower_ids, return_inverse=True)
        best_indices = sparse.argmax_per_group(phrase_groups, scores)
        label_ids = narrower.label_ids[narrower_ids[best_indices]]
        label_scores = sparse.build_matrix(
            pair_indices[best_indices],
            label_ids,
            scores[best_indices] / np.bincount(narrower.label_ids)[label_ids],
            (pairs.size, len(self._labels[narrower_side].term_ids)),
        )
        return sparse.sum_rows(sparse.top_k_per_row(label_scores, 1))


def _build_compound_matrix(vocabulary: list[str]) -> Matrix:
    """Return compounds × their heads, for the words that consist of two words of `vocabulary` or end in a long one."""
    word_ids = {word: word_id for word_id, word in enumerate(vocabulary)}
    min_modifier_length, min_head_length = MIN_COMPOUND_PART_LENGTHS
    pairs = [
        (word_id, word_ids[word[start:]])
        for word, word_id in word_ids.items()
        for start in range(min_modifier_length, len(word) - min_head_length + 1)
        if word[start:] in word_ids
        and not word.startswith(("non", "anti", "dis", "pseudo"))
        and (len(word) - start > min_head_length or (word[:start] in word_ids and start > min_modifier_length))
    ]
    rows, columns = np.array(pairs, np.int32).reshape(-1, 2).T
    return sparse.build_matrix(rows, columns, COMPOUND_SIMILARITY, (len(vocabulary),) * 2)
