"""A precision that was measured on a random sample, with its confidence interval."""

from typing import NamedTuple

from graphweld.store.review import ReviewItem

CONFIDENCE_LEVEL = 0.95


class PrecisionSample(NamedTuple):
    """A uniform random sample of the statements that a run asserted, and what the decisions on it measure."""

    run: str  # the id of the run
    population: int  # the number of statements that it asserted
    size: int  # the number in the sample
    answered: int  # the number that the measurement uses: those before the first of `questions`
    right: int  # the number of those that were accepted
    precision: float | None  # None if `answered` is 0
    interval: tuple[float, float]  # the 95% confidence interval of the population's precision
    predicted_precision: float  # the mean confidence of the population
    questions: list[ReviewItem]  # the sampled statements that have no decision, in the order to answer them

    @property
    def summary(self) -> str:
        """The measurement and the prediction, one sentence per line."""
        lower, upper = self.interval
        lines = [f"Sample: {self.size:,} of the {self.population:,} statements that {self.run} asserted."]
        if self.precision is not None:
            lines.append(
                f"Measured precision: {self.precision:.3f} ({self.right:,} of {self.answered:,}), "
                f"with a {CONFIDENCE_LEVEL:.0%} interval of {lower:.3f} to {upper:.3f}."
            )
        lines.append(f"The confidences predict a precision of {self.predicted_precision:.3f}.")
        if self.questions:
            lines.append(f"Unanswered: {len(self.questions):,}. Only the decisions before the first of them count.")
        return "\n".join(lines)


def compute_precision_interval(right_count: int, sample_size: int, population_size: int) -> tuple[float, float]:
    """Return the Clopper-Pearson interval, narrowed to the values that the unsampled statements can produce.

    >>> [round(bound, 3) for bound in compute_precision_interval(45, 50, 10_000)]
    [0.782, 0.967]
    >>> compute_precision_interval(45, 50, 50)
    (0.9, 0.9)
    """
    if not sample_size:
        return 0.0, 1.0
    from scipy.stats import binomtest  # takes longer to import than most commands take to run

    lower, upper = binomtest(right_count, sample_size).proportion_ci(CONFIDENCE_LEVEL, method="exact")
    max_right_count = right_count + population_size - sample_size
    return max(float(lower), right_count / population_size), min(float(upper), max_right_count / population_size)
