"""The status speaks for the main outcome, and each other result has its own mark."""

import pickle

import numpy as np
import pytest

from gpukin import InputError, Status
from gpukin.models.model import Design
from gpukin.models.reference import ReferenceModel
from gpukin.solvers import judgement
from gpukin.solvers.linear import Linear
from tests import cases
from validation import statuses, truth
from validation.truth import FRAMES

_INTEGRATING = ("mrtm", "ma1", "lega")
"""Their errors leave out the noise in the curve's own integral, and so are rougher."""


@pytest.mark.parametrize(
    ("name", "tracer"),
    [
        ("2tc", "slow two-tissue"),
        ("2tcni", "slow one-tissue"),
        ("2tc irreversible", "fast trapping"),
        ("ma1", "slow one-tissue"),
        ("lega", "slow one-tissue"),
        ("logan", "slow two-tissue"),
        ("mrtm", "high binding"),
        ("srtm", "no binding"),
        ("srtm2", "high binding"),
    ],
)
def test_good_outcomes_are_ok_and_wild_ones_are_not(name, tracer):
    model = cases.model(name)
    assert statuses.trial(model, tracer, 0.01)[1].mean() > 0.7
    ratio, ok = statuses.trial(model, tracer, 0.3)
    wild = statuses.is_wild(ratio)
    assert wild.sum() >= 20
    assert np.count_nonzero(wild & ok) <= 2


@pytest.mark.parametrize(
    "name",
    ["srtm", "srtm2", "1tc vb", "2tc", "2tc irreversible vb", "patlak", *_INTEGRATING],
)
def test_a_mark_turns_where_the_true_error_is_a_third(name, rng):
    """The estimates' own scatter at a low noise tells at which variance each result must turn."""
    model, clean = cases.model(name), cases.curves(name, 1, level=0)[0]
    precision = cases.model("1tc").weights
    scale = precision[model.weights > 0].mean()
    noise = 1e-3 * clean.mean() * rng.standard_normal((500, 33)) / np.sqrt(precision)
    fits, exact = model.fit(clean + noise, "numpy"), model.fit(clean, "numpy")
    variance = (1e-3 * clean.mean()) ** 2 / scale
    if name == "patlak":  # its weights are not the noise's, so this is what its residuals show
        residuals = clean + noise - model.predict(fits) - (clean - model.predict(exact))
        variance = np.mean(residuals**2 @ model.weights) / model.problem.solver.freedom
    margin = 2.5 if name in _INTEGRATING else 1.4
    widening = 1 + 4 / model.problem.solver.freedom
    for key in [next(iter(exact)), *exact.marked]:
        limit = judgement.OTHER_ERROR if key in exact.marked else judgement.MAIN_ERROR
        size = abs(exact[key] + (key == "BPND"))
        turning = variance * (limit * size / fits[key].std()) ** 2 / widening
        assert not model.fit(clean, "numpy", least_variance=turning / margin).undetermined[key], key
        assert model.fit(clean, "numpy", least_variance=turning * margin).undetermined[key], key


@pytest.mark.parametrize("name", cases.NAMES)
def test_least_variance_moves_no_estimate_and_compiles_nothing(name, backend):
    model, tacs = cases.model(name), cases.curves(name, 20, level=0.002)
    plain, floored = model.fit(tacs, backend), model.fit(tacs, backend, least_variance=1e8)
    assert np.mean(plain.status == Status.OK) > 0.7
    assert name in ("suvr", "suv") or not np.any(floored.status == Status.OK)
    for key in plain:
        np.testing.assert_array_equal(floored[key], plain[key])
    assert model.problem.task_with(1e8).kernel == model.problem.task.kernel


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_least_variance_must_be_a_variance(value):
    with pytest.raises(InputError, match="least_variance"):
        cases.model("srtm").fit(truth.reference(FRAMES), least_variance=value)


def test_one_tissue_in_2tc_has_a_sound_vt_and_no_k3(backend, rng):
    tacs = truth.noisy(FRAMES, np.tile(truth.measured(FRAMES, 0.3, 0.1), (200, 1)), 0.02, rng)
    fit = cases.model("2tc").fit(tacs, backend)
    single = fit.select(fit["k3"] == 0)
    assert single.status.size > 20
    assert np.all(single.status == Status.OK)
    assert all(single.undetermined[key].all() for key in ("k2", "k3", "k4"))
    assert not single.undetermined["K1"].any()
    assert fit["VT"][fit.status == Status.OK] == pytest.approx(3, rel=0.2)
    assert fit.undetermined["k3"].mean() > 0.97


def test_a_ki_of_zero_is_ok(backend, rng):
    tacs = truth.noisy(FRAMES, np.tile(truth.measured(FRAMES, 0.1, 0.3), (50, 1)), 0.01, rng)
    fit = cases.model("2tc irreversible").fit(tacs, backend)
    assert np.all(fit.status == Status.OK)
    assert fit.undetermined["k3"].mean() > 0.9


def test_no_binding_potential_is_determined_without_the_reference():
    curve = truth.measured(FRAMES, 0.3, 0.02)
    for k2, is_determined in ((0.1, True), (0.004, False)):
        model = cases.model("1tcni", reference=truth.measured(FRAMES, 0.01, k2))
        fit = model.fit(curve, "numpy")
        assert fit.status == Status.OK
        assert fit.undetermined["BPND"] == fit.undetermined["BPP"] != is_determined


class _Derived(ReferenceModel):
    """A user's model, with more results than one byte marks, and every function of a formula."""

    label = "Derived"
    equation = "C = a Cr"

    def design(self):
        results = {f"power{n}": f"exp({n} * log(a))" for n in (1, 2, 3, 4, 5, 6, 7, 12, 16)}
        results |= {"root": "sqrt(abs(-a))", "held": "maximum(a, 5)"}
        return Design(Linear(self.reference[:, None], self.weights), ["a"], results)


def test_a_users_model_is_judged_and_its_marks_travel(backend):
    reference = truth.reference(FRAMES)
    model = _Derived(FRAMES, reference)
    # The relative error of a is then 5% and 50%, and that of its n-th power n times as much.
    variance = 0.05**2 * (model.weights @ reference**2)
    fit = model.fit(np.outer([1, 0.1], reference), backend, least_variance=variance)
    assert fit.status.tolist() == [Status.OK, Status.ILL_CONDITIONED]
    first, second = (pickle.loads(pickle.dumps(fit)).select(row).undetermined for row in (0, 1))
    assert [key for key in fit if first[key]] == ["power7", "power12", "power16"]
    assert [key for key in fit if not second[key]] == ["root", "held"]
