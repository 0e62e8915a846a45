"""The review queue: the probable errors, interleaved with the questions that calibrate the confidences of links."""

from collections.abc import Iterator
from itertools import count, islice

from graphweld.pipeline.calibration_questions import CalibrationQuestions, is_calibratable
from graphweld.statements import Triple
from graphweld.store import provenance
from graphweld.store.database import Database
from graphweld.store.review import ReviewItem, ReviewState, defer_competing_items, rank_by_expected_error

# One question in so many calibrates: while a run needs decisions, and afterwards.
INITIAL_CALIBRATION_PERIOD = 2
LATER_CALIBRATION_PERIOD = 6


def build_review_queue(database: Database, limit: int, task: str | None = None) -> list[ReviewItem]:
    """Return at most `limit` undecided statements, of the runs of `task` or of all runs."""
    selected_runs = [run for run in provenance.read_runs(database.store) if task in (None, run.task)]
    state = ReviewState(database.store, selected_runs)
    calibrations = {
        run.id: CalibrationQuestions(database, state, run)
        for run in selected_runs
        if is_calibratable(database, state.confidences[run.id])
    }
    items = _interleave_questions(rank_by_expected_error(state, limit), calibrations, state.decision_count)
    return list(islice(defer_competing_items(items), limit))


def _interleave_questions(
    probable_errors: list[ReviewItem], calibrations: dict[str, CalibrationQuestions], decision_count: int
) -> Iterator[ReviewItem]:
    """Merge the two kinds of question. `calibrations` is by run id.

    Positions count from `decision_count`, so that a client that fetches one question at a time also gets both kinds.
    After the last probable error, only the runs that need decisions have further questions.
    """
    queued_triples: set[Triple] = set()
    remaining_errors = (item for item in probable_errors if item.statement.triple not in queued_triples)

    def select_calibration_question(includes_calibrated_runs: bool) -> ReviewItem | None:
        eligible = [entry for entry in calibrations.values() if includes_calibrated_runs or entry.needs_decisions]
        eligible.sort(key=CalibrationQuestions.compute_best_gain, reverse=True)
        return next(filter(None, (entry.select_question(queued_triples) for entry in eligible)), None)

    for position in count(decision_count):
        item = None
        if position % INITIAL_CALIBRATION_PERIOD == 1:
            has_errors = any(error.statement.triple not in queued_triples for error in reversed(probable_errors))
            item = select_calibration_question(has_errors and position % LATER_CALIBRATION_PERIOD == 1)
        item = item or next(remaining_errors, None) or select_calibration_question(False)
        if item is None:
            return
        queued_triples.add(item.statement.triple)
        if item.run in calibrations:
            calibrations[item.run].record_queued_link(item.statement)
        yield item
