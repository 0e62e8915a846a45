"""What the test of the model contract needs to know about one model."""

from collections.abc import Callable
from dataclasses import dataclass

from graphweld.ml.contract import Model


@dataclass(frozen=True)
class ModelCase:
    """Each test package lists its cases as `MODEL_CASES`, by name, in `model_cases.py`."""

    create_model: Callable[[], Model]  # unfitted, with a fixed seed
    create_data: Callable[[], object]  # the argument of `fit`, small enough to fit in about a second
    create_queries: Callable[[object], object] = lambda data: None  # from the data, for `generate_candidates`
