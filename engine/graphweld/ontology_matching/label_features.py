"""Encodes the labels and definitions of two ontologies over one vocabulary. The `rank` of a text is a TextRank."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl

from graphweld.features import text
from graphweld.features.ontology import Ontology
from graphweld.features.sparql_frames import encode_ids
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import LabelPhrases, OntologyLabels, TermLabels, TextRank
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching import label_tokenizer
from graphweld.rdf.vocabulary import get_local_name

LABEL_WEIGHT_BY_RANK = 1.0, 0.95, 0.9
ACRONYM_WEIGHT = 0.7  # of a synonym such as "MS", which unrelated terms share
MAX_LABELS_PER_TERM = 30
DEFAULT_LANGUAGE = "en"  # of untagged texts and of IRIs
MIN_SHARED_LANGUAGE_COVERAGE = 0.5  # in both ontologies, for a language to be the main one of both
MIN_USABLE_LANGUAGE_COVERAGE = 0.1  # in the other ontology, for texts in a further language to be kept

_LANGUAGE = pl.col("language").replace("", DEFAULT_LANGUAGE)
_CODE_PREFIX = r"^[A-Z]{1,3}\d+[a-z]?[_.]"  # as in E21_Person
_OPAQUE_IDENTIFIER = r"\d{4}|^\p{L}{0,4}[_-]?\d+$"  # such as GO_0008150 and P31
_ABBREVIATION = r"^\p{Lu}[\p{Lu}\d.-]{1,5}s?$"
_POSSESSIVE = r"(\p{L})(?:['’][sS]|[ (]s)\b"
_IRI_PRIORITY = 2  # after labels in the main language (0) and in other languages (1)


def extract_labels(left: Ontology, right: Ontology) -> OntologyLabels:
    """Select, tokenize and encode the texts of both ontologies."""
    left_coverage = _compute_language_coverage(left)
    right_coverage = _compute_language_coverage(right)
    left_language = _select_main_language(left_coverage, right_coverage)
    right_language = _select_main_language(right_coverage, left_coverage)
    left_texts = _select_texts(left, left_language, right_coverage)
    right_texts = _select_texts(right, right_language, left_coverage)
    left_labels = _normalize_labels(left, left_texts).with_columns(side=0)
    right_labels = _normalize_labels(right, right_texts).with_columns(side=1)

    labels = _tokenize_labels(pl.concat([left_labels, right_labels]))
    scoped_synonym_matches = _match_scoped_synonyms(labels, (len(left.iris), len(right.iris)))
    labels = labels.filter(pl.col("rank") < TextRank.DEFINITION)
    words = pl.concat([labels["words"].explode(), labels["phrases"].explode().explode()])
    vocabulary = words.drop_nulls().unique().sort()
    has_different_scripts = _is_mostly_non_latin(left_labels["text"]) != _is_mostly_non_latin(right_labels["text"])
    return OntologyLabels(
        (_encode_labels(labels.filter(side=0), vocabulary), _encode_labels(labels.filter(side=1), vocabulary)),
        vocabulary.to_list(),
        _restore_original_scripts(vocabulary, labels["text"]),
        text.build_trigram_matrix(vocabulary),
        _encode_definitions(left_texts, right_texts, len(left.iris), len(right.iris)),
        scoped_synonym_matches,
        is_cross_lingual=left_language != right_language or has_different_scripts,
    )


def _compute_language_coverage(ontology: Ontology) -> dict[str, float]:
    """Return the number of terms that each language labels, relative to the most frequent language."""
    term_languages = ontology.texts.filter(rank=TextRank.LABEL.value).select("term", _LANGUAGE).unique()
    term_counts = Counter(term_languages["language"].to_list())
    unlabelled_count = len(ontology.iris) - term_languages["term"].n_unique()
    term_counts[DEFAULT_LANGUAGE] += unlabelled_count + 1
    return {language: count / max(term_counts.values()) for language, count in term_counts.items()}


def _select_main_language(source_coverage: dict[str, float], target_coverage: dict[str, float]) -> str:
    """Return the language that covers both ontologies best, if it covers enough, or else the source's most frequent."""
    shared_coverage = {
        language: min(coverage, target_coverage.get(language, 0)) for language, coverage in source_coverage.items()
    }
    scores = shared_coverage if max(shared_coverage.values()) >= MIN_SHARED_LANGUAGE_COVERAGE else source_coverage
    return max(sorted(scores), key=lambda language: (scores[language], language == DEFAULT_LANGUAGE))


def _select_texts(ontology: Ontology, main_language: str, target_coverage: dict[str, float]) -> pl.DataFrame:
    """Return the texts to compare, with the columns term, rank, text and priority, the preferred ones first.

    A term keeps its texts in `main_language` and in the other ontology's languages, or all if it has none in those.
    """
    target_languages = [name for name, coverage in target_coverage.items() if coverage > MIN_USABLE_LANGUAGE_COVERAGE]
    is_usable = _LANGUAGE.is_in(target_languages) | _LANGUAGE.eq(main_language)
    has_usable_text = is_usable.any().over("term", pl.col("rank") == TextRank.DEFINITION.value)
    texts = ontology.texts.filter(is_usable | ~has_usable_text)
    texts = texts.select("term", "rank", "text", priority=_LANGUAGE.ne(main_language).cast(pl.Int8))
    return pl.concat([texts, _derive_iri_labels(ontology)]).sort("term", "rank", "priority", "text")


def _derive_iri_labels(ontology: Ontology) -> pl.DataFrame:
    """Return the readable local names of the terms, with the columns of `_select_texts`."""
    local_names = pl.Series([get_local_name(iri).rpartition(":")[2] for iri in ontology.iris], dtype=pl.String)
    labels = local_names.str.replace(_CODE_PREFIX, "").to_frame("text").with_row_index("term")
    return labels.filter(~pl.col("text").str.contains(_OPAQUE_IDENTIFIER)).select(
        pl.col("term").cast(pl.Int32),
        rank=pl.lit(TextRank.LABEL.value, pl.Int8),
        text="text",
        priority=pl.lit(_IRI_PRIORITY, pl.Int8),
    )


def _normalize_labels(ontology: Ontology, texts: pl.DataFrame) -> pl.DataFrame:
    """Return each term's distinct labels and synonyms, with the further columns normalized_text, is_property and
    is_acronym.
    """
    labels = texts.filter(pl.col("rank") != TextRank.DEFINITION)
    split_texts = label_tokenizer.split_identifiers(labels["text"])
    is_abbreviation = pl.col("text").str.contains(_ABBREVIATION)
    labels = labels.with_columns(
        text=split_texts,
        normalized_text=_normalize_label_texts(split_texts),
        # Beside a label in the same style, as in a thesaurus in upper case, it is an ordinary word.
        is_acronym=is_abbreviation & ~is_abbreviation.first().over("term") & (pl.col("rank") > TextRank.LABEL),
        is_property=ontology.terms.is_property[labels["term"].to_numpy()],
    )
    labels = labels.filter(pl.col("normalized_text") != "")
    labels = labels.unique(["term", "normalized_text"], keep="first", maintain_order=True)
    return labels.filter(pl.int_range(pl.len()).over("term") < MAX_LABELS_PER_TERM)


def _normalize_label_texts(texts: pl.Series) -> pl.Series:
    return text.normalize_texts(text.encode_symbols(texts.str.replace_all(_POSSESSIVE, "$1")))


def _tokenize_labels(labels: pl.DataFrame) -> pl.DataFrame:
    """Add the columns words, phrases and canonical_form_id. A label with an acronym also gives an expanded synonym."""
    phrase_texts = pl.Series(map(label_tokenizer.split_coordination, labels["text"]), dtype=pl.List(pl.String))
    phrases = labels.select("is_property", text=phrase_texts).with_row_index("label")
    phrases = phrases.filter(pl.col("text").list.len() > 1).explode("text")
    phrases = phrases.with_columns(normalized_text=_normalize_label_texts(phrases["text"]))
    phrases = phrases.filter(pl.col("normalized_text") != "")
    rows = pl.concat(table.select("normalized_text", "is_property") for table in (labels, phrases)).iter_rows()
    all_words = label_tokenizer.split_compounds([label_tokenizer.tokenize_label(*row) for row in rows])
    words_by_row = all_words[: len(labels)]
    phrases_by_row = defaultdict(list)
    for row_index, words in zip(phrases["label"], all_words[len(labels) :], strict=True):
        phrases_by_row[row_index].append(list(words))

    expansions = label_tokenizer.find_acronym_expansions(labels["text"].to_list(), words_by_row)
    expanded_words_by_row = {
        row_index: label_tokenizer.replace_words(words, expansions)
        for row_index, words in enumerate(words_by_row)
        if len(words) > 1 and not expansions.keys().isdisjoint(words)
    }
    expanded_labels = labels[list(expanded_words_by_row)].with_columns(
        pl.col("rank").clip(TextRank.EXACT_SYNONYM.value)
    )
    word_lists = [list(words) for words in (*words_by_row, *expanded_words_by_row.values())]
    phrase_lists = [phrases_by_row.get(row_index, [words]) for row_index, words in enumerate(word_lists)]
    return (
        pl.concat([labels, expanded_labels])
        .with_columns(phrases=pl.Series(phrase_lists, dtype=pl.List(pl.List(pl.String))))
        .with_columns(words=pl.Series(word_lists, dtype=pl.List(pl.String)))
        .with_columns(canonical_form_id=pl.col("words").list.join(" ").rank("dense"))
        .sort("side", "term", "rank", maintain_order=True)
        .unique(["side", "term", "canonical_form_id"], keep="first", maintain_order=True)
    )


def _match_scoped_synonyms(labels: pl.DataFrame, shape: tuple[int, int]) -> dict[TextRank, Matrix]:
    """Return `OntologyLabels.scoped_synonym_matches`."""
    rank = pl.col("rank")
    left, right = (
        labels.filter(~pl.col("is_acronym"), side=side).select("term", "rank", "canonical_form_id") for side in (0, 1)
    )
    is_name = rank < TextRank.DEFINITION

    def match_scope(left_scope: TextRank, right_scope: TextRank) -> Matrix:
        pairs = pl.concat(
            left.filter(left_filter).join(right.filter(right_filter), on="canonical_form_id")
            for left_filter, right_filter in ((rank == left_scope, is_name), (is_name, rank == right_scope))
        )
        return sparse.build_incidence_matrix(pairs["term"].to_numpy(), pairs["term_right"].to_numpy(), shape)

    return {
        TextRank.RELATED_SYNONYM: match_scope(TextRank.RELATED_SYNONYM, TextRank.RELATED_SYNONYM),
        TextRank.BROAD_SYNONYM: match_scope(TextRank.BROAD_SYNONYM, TextRank.NARROW_SYNONYM),
        TextRank.NARROW_SYNONYM: match_scope(TextRank.NARROW_SYNONYM, TextRank.BROAD_SYNONYM),
    }


def _is_mostly_non_latin(texts: pl.Series) -> bool:
    return texts.str.contains(r"[\p{L}--\p{Latin}]").sum() * 2 > len(texts)


def _restore_original_scripts(vocabulary: pl.Series, texts: pl.Series) -> list[str]:
    """Return the transliterated words of `vocabulary` as `texts` write them, which is what the encoder needs."""
    words = texts.str.to_lowercase().str.extract_all(r"\p{L}+").explode().drop_nulls()
    non_ascii_words = words.filter(words.str.contains(r"[^\x00-\x7f]")).unique().sort()
    original_by_lemma = {
        label_tokenizer.lemmatize_word(normalized): original
        for normalized, original in zip(text.normalize_texts(non_ascii_words), non_ascii_words, strict=True)
        if normalized
    }
    return [original_by_lemma.get(word, word) for word in vocabulary]


def _encode_labels(labels: pl.DataFrame, vocabulary: pl.Series) -> TermLabels:
    words, head_word = _encode_word_lists(labels["words"], vocabulary)
    phrases = labels.select("phrases").with_row_index("label").explode("phrases").drop_nulls()
    acronym_mask = labels["is_acronym"].to_numpy()
    return TermLabels(
        term_ids=labels["term"].to_numpy(),
        weight=np.where(acronym_mask, ACRONYM_WEIGHT, np.array(LABEL_WEIGHT_BY_RANK)[labels["rank"].to_numpy()]),
        words=words,
        head_word=head_word,
        canonical_form_id=labels["canonical_form_id"].to_numpy(),
        text=labels["text"].to_list(),
        acronym_mask=acronym_mask,
        phrases=LabelPhrases(
            phrases["label"].to_numpy().astype(np.int32), *_encode_word_lists(phrases["phrases"], vocabulary)
        ),
    )


def _encode_word_lists(word_lists: pl.Series, vocabulary: pl.Series) -> tuple[Matrix, np.ndarray]:
    """Return the incidence matrix of the non-empty `word_lists`, and the id of each one's last word."""
    word_counts = word_lists.list.len().to_numpy()
    word_ids = encode_ids(word_lists.explode().drop_nulls(), vocabulary).to_numpy()
    rows = np.repeat(np.arange(len(word_lists)), word_counts)
    incidence = sparse.build_incidence_matrix(rows, word_ids, (len(word_lists), len(vocabulary)))
    return incidence, word_ids[np.cumsum(word_counts, dtype=np.int64) - 1]


def _encode_definitions(
    left_texts: pl.DataFrame, right_texts: pl.DataFrame, left_term_count: int, right_term_count: int
) -> tuple[Matrix, Matrix]:
    """Return each side's terms × the IDF-weighted words of their definitions. A short definition has a lower norm."""
    left = left_texts.filter(rank=TextRank.DEFINITION.value)
    right = right_texts.filter(rank=TextRank.DEFINITION.value)
    definitions = pl.concat([left["text"], right["text"]])
    definition_words = text.build_word_matrix(definitions, text.normalize_texts(definitions))[0]
    term_ids = np.concatenate([left["term"].to_numpy(), left_term_count + right["term"].to_numpy()])
    term_words = sparse.build_incidence_matrix(
        term_ids[sparse.get_row_indices(definition_words)],
        definition_words.indices,
        (left_term_count + right_term_count, definition_words.shape[1]),
    )
    idf = sparse.compute_idf(sparse.count_per_column(term_words), len(np.unique(term_ids)) + 10)
    vectors = sparse.normalize_rows(sparse.scale_columns(term_words, idf), epsilon=4)
    return vectors[:left_term_count], vectors[left_term_count:]
