"""Selects the links of a run whose review says most about the calibration of its confidences."""

from collections.abc import Container, Iterator
from itertools import islice

import numpy as np
from scipy.special import logit

from graphweld.evidence import Origin
from graphweld.ml.calibration_design import CalibrationDesign
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import MAX_INFERRED_CONFIDENCE, Statement, Triple
from graphweld.store import confidences, provenance, runs, sources
from graphweld.store.confidences import StoredConfidence
from graphweld.store.database import Database
from graphweld.store.provenance import Run
from graphweld.store.review import ReviewItem, ReviewState

MIN_LINK_COUNT = 20  # a smaller run takes fewer decisions to review in full than to calibrate
TARGET_DECISION_COUNT = 30  # determines a slope and an intercept to about a tenth in probability
BIN_WIDTH = 0.5  # in log-odds. The links of one bin are interchangeable as design points.


class CalibrationQuestions:
    """The undecided links of one run, and the design that selects among them.

    A link is selected by its confidence alone, so its decision is an unbiased label for that confidence.
    """

    def __init__(self, database: Database, state: ReviewState, run: Run) -> None:
        self.run = run
        self._database = database
        self._state = state
        self._decision_count = self._count_decisions()
        decided_links = self._read_decided_links()
        self._design = CalibrationDesign(
            _compute_log_odds([link.confidence for link in decided_links]),
            np.array([state.decisions[link.triple] for link in decided_links], bool),
        )
        self._links_by_bin = self._bin_links(state.confidences[run.id])

    @property
    def needs_decisions(self) -> bool:
        """Whether the run has fewer than `TARGET_DECISION_COUNT` decisions, counting those that are queued."""
        return self._decision_count < TARGET_DECISION_COUNT

    def record_queued_link(self, link: Statement) -> None:
        """Anticipate the decision on `link`, whichever criterion has queued it."""
        self._decision_count += 1
        self._design.add_point(_compute_log_odds(link.confidence).item())

    def compute_best_gain(self) -> float:
        """Return the information that the next question is expected to add."""
        return float(self._compute_gains().max(initial=0))

    def select_question(self, queued_triples: Container[Triple]) -> ReviewItem | None:
        """Return a link from the most informative bin that has one left, or None."""
        while self._links_by_bin:
            bin_index = list(self._links_by_bin)[self._compute_gains().argmax()]
            for link in self._links_by_bin[bin_index]:
                if link.triple not in queued_triples:
                    why = f"It calibrates the run: it tests whether a confidence near {link.confidence:g} holds."
                    return ReviewItem(link, self.run.id, why)
            del self._links_by_bin[bin_index]
        return None

    def _compute_gains(self) -> np.ndarray:
        return self._design.compute_gains(BIN_WIDTH * np.array(list(self._links_by_bin)))

    def _bin_links(self, entries: list[StoredConfidence]) -> dict[int, Iterator[Statement]]:
        """Return lazy iterators over the open links, by the ascending index of their bin."""
        bin_indices = np.rint(_compute_log_odds([entry.confidence for entry in entries]) / BIN_WIDTH).astype(int)
        return {
            bin_index: self._iter_open_links(entries, np.flatnonzero(bin_indices == bin_index))
            for bin_index in np.unique(bin_indices).tolist()
        }

    def _iter_open_links(self, entries: list[StoredConfidence], indices: np.ndarray) -> Iterator[Statement]:
        """Yield in the order of the nodes, which are hashes."""
        nodes = sorted(entries[index].node for index in indices.tolist() if entries[index].confidence < 1)
        for link in confidences.read_statements(self._database.store, nodes):
            if _is_inferred_link(link) and self._state.is_open(self.run, link):
                yield link

    def _read_decided_links(self) -> list[Statement]:
        """Return the links that were decided after the run. Its confidences already reflect earlier decisions."""
        nodes = (provenance.get_statement_iri(self.run.id, triple) for triple in self._state.decisions)
        return list(filter(_is_inferred_link, confidences.read_statements(self._database.store, nodes)))

    def _count_decisions(self) -> int:
        """Count the decisions on links between the run's sources, up to `TARGET_DECISION_COUNT`."""
        run_sources = [source for source in self._state.sources if source.name in self.run.inputs]

        def is_mentioned(iri: str) -> bool:
            return any(sources.mentions_iri(self._database, source, iri) for source in run_sources)

        decided_pairs = (
            (subject, object_)
            for subject, predicate, object_ in runs.read_decisions(self._database)
            if predicate == SAME_AS and is_mentioned(subject) and is_mentioned(object_)
        )
        return len(list(islice(decided_pairs, TARGET_DECISION_COUNT)))


def is_calibratable(database: Database, entries: list[StoredConfidence]) -> bool:
    """Return whether `entries`, those of one run, are at least `MIN_LINK_COUNT` owl:sameAs links."""
    if len(entries) < MIN_LINK_COUNT:
        return False
    (statement,) = confidences.read_statements(database.store, [min(entries).node])
    return statement.predicate == SAME_AS


def _is_inferred_link(statement: Statement) -> bool:
    """Return False if a seed, a source or a decision has raised the confidence, which is then not the model's."""
    return statement.predicate == SAME_AS and statement.origin in (None, Origin.PSEUDO_SEED)


def _compute_log_odds(confidence: float | list[float]) -> np.ndarray:
    return logit(np.clip(confidence, 1 - MAX_INFERRED_CONFIDENCE, MAX_INFERRED_CONFIDENCE))
