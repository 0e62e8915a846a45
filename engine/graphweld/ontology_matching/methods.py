"""The built-in methods of `match`."""

from collections.abc import Collection
from typing import Any

from graphweld.errors import check_choice
from graphweld.ontology_matching import wordnet
from graphweld.ontology_matching.models.etr import COLUMNS_BY_GROUP, EtrMatcher
from graphweld.ontology_matching.models.evidence_matcher import EvidenceMatcher
from graphweld.ontology_matching.models.matcher import PRIOR_GROUP
from graphweld.ontology_matching.options import MatchOptions
from graphweld.ontology_matching.task import fit_matcher
from graphweld.statements import Note
from graphweld.tasks.job import Job
from graphweld.tasks.predictor import Predictor

OPTIONAL_EVIDENCE_GROUPS = sorted(set(EvidenceMatcher.feature_groups) - {PRIOR_GROUP, "deprecation"})
OPTIONAL_ETR_GROUPS = list(COLUMNS_BY_GROUP)


def fit_evidence(job: Job[MatchOptions], **_: Any) -> Predictor:
    """Match by a weighted sum of label, structure and instance features."""
    disabled_groups = job.options.without
    check_disabled_groups(disabled_groups, OPTIONAL_EVIDENCE_GROUPS)
    return fit_matcher(job, EvidenceMatcher(disabled_groups), use_instances="instances" not in disabled_groups)


def fit_etr(job: Job[MatchOptions], **_: Any) -> Predictor:
    """Match by the method of "Recognizing Entity Types via Properties"."""
    options = job.options
    check_disabled_groups(options.without, OPTIONAL_ETR_GROUPS)
    matcher, notes = create_etr_matcher(options.classifier, options.without, options.seed)
    return fit_matcher(job, matcher, always_encode="embedding" not in options.without, method_notes=notes)


def create_etr_matcher(
    classifier_name: str, disabled_groups: Collection[str], seed: int
) -> tuple[EtrMatcher, list[Note]]:
    """Return an unfitted matcher, and a note for the summary if WordNet is enabled but not installed."""
    wu_palmer = None
    notes = []
    if "wordnet" not in disabled_groups:
        wu_palmer = wordnet.load_wu_palmer_similarity()
        if wu_palmer is None:
            directory = wordnet.get_wordnet_directory()
            text = f"Wu-Palmer similarity was left out: {directory} holds no WordNet. WNSEARCHDIR can name one."
            notes.append(Note(text))
    return EtrMatcher(classifier_name, disabled_groups, wu_palmer, seed), notes


def check_disabled_groups(disabled_groups: Collection[str], optional_groups: Collection[str]) -> None:
    """Raise OptionError unless each value of the option `without` is one of the method's `optional_groups`."""
    for group in disabled_groups:
        check_choice("without", group, optional_groups)
