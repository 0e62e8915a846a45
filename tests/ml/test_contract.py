"""Every model satisfies `graphweld.ml.contract`."""

import dataclasses
import inspect
import io
import pkgutil
from importlib import import_module

import numpy as np
import pytest

import graphweld
from graphweld.ml.contract import Model, StoredModel
from tests.support import ROOT

TOP_K = 3
MODEL_CASES = {
    name: case
    for path in sorted(ROOT.glob("tests/*/model_cases.py"))
    for name, case in import_module(f"tests.{path.parent.name}.model_cases").MODEL_CASES.items()
}


@dataclasses.dataclass
class FittedCase:
    name: str
    model: Model
    candidates: object
    probabilities: np.ndarray


def fit_case(name):
    case = MODEL_CASES[name]
    data = case.create_data()
    model = case.create_model()
    assert model.fit(data) is model
    candidates = model.generate_candidates(case.create_queries(data), TOP_K)
    return FittedCase(name, model, candidates, model.score(candidates))


def list_subclasses(base_class):
    return {cls for direct in base_class.__subclasses__() for cls in (direct, *list_subclasses(direct))}


@pytest.fixture(scope="module", params=MODEL_CASES)
def fitted(request):
    return fit_case(request.param)


def test_every_model_class_has_a_case():
    for module in pkgutil.walk_packages(graphweld.__path__, "graphweld."):
        if ".models." in module.name:
            import_module(module.name)
    expected = {cls for cls in list_subclasses(Model) if not inspect.isabstract(cls)}
    actual = {type(case.create_model()) for case in MODEL_CASES.values()}
    assert expected
    assert actual == expected


def test_hyperparameters_are_a_frozen_dataclass(fitted):
    hyperparameters = fitted.model.hyperparameters
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(hyperparameters, dataclasses.fields(hyperparameters)[0].name, None)


def test_scores_are_probabilities(fitted):
    assert fitted.probabilities.shape == (fitted.candidates.size,)
    assert fitted.probabilities.min() >= 0
    assert fitted.probabilities.max() <= 1
    assert fitted.probabilities.min() < fitted.probabilities.max()


def test_scores_follow_the_order_of_the_candidates(fitted):
    order = np.random.default_rng(0).permutation(fitted.candidates.size)
    actual = fitted.model.score(fitted.candidates.take(order))
    np.testing.assert_allclose(actual, fitted.probabilities[order], atol=1e-5)


def test_fitting_is_deterministic(fitted):
    np.testing.assert_array_equal(fit_case(fitted.name).probabilities, fitted.probabilities)


def test_explanation_covers_each_candidate(fitted):
    candidates = fitted.candidates.take(slice(5))
    assert fitted.model.explain(candidates).size == candidates.size


def test_empty_input_gives_empty_output(fitted):
    no_candidates = fitted.candidates.take(slice(0))
    assert fitted.model.score(no_candidates).shape == (0,)
    assert fitted.model.explain(no_candidates).size == 0


@pytest.mark.parametrize(
    "fitted",
    [name for name, case in MODEL_CASES.items() if isinstance(case.create_model(), StoredModel)],
    indirect=True,
)
def test_state_round_trip_preserves_scores(fitted):
    file = io.BytesIO()
    np.savez(file, **fitted.model.get_state())
    file.seek(0)
    restored = MODEL_CASES[fitted.name].create_model().from_state(dict(np.load(file, allow_pickle=False)))
    np.testing.assert_array_equal(restored.score(fitted.candidates), fitted.probabilities)
