"""The choice among blood alone and the compartment models."""

import pickle

import numpy as np
import pytest

from gpukin import ModelChoice, Status, TwoTissue
from validation import truth
from validation.body_phantom import FRAMES

#                    K1   k2    k3    k4
TISSUES = np.array([[0.5, 0.6, 0.0, 0.0], [0.1, 0.14, 0.07, 0.0], [0.1, 0.14, 0.1, 0.02]])
FAST = [0.4, 0.5, 0.2, 0.15]
CURVES = np.vstack(
    [
        1.1 * truth.measured(FRAMES, 0, 1, vb=1),
        truth.measured(FRAMES, *np.vstack([TISSUES, FAST]).T, vb=0.07),
    ]
)


@pytest.fixture(scope="module")
def model():
    return ModelChoice(FRAMES, truth.blood())


def test_each_clean_curve_gets_its_own_model_and_parameters(model, backend):
    fit = model.fit(CURVES, backend)
    assert fit["choice"].tolist() == [0, 1, 2, 3, 3]
    assert np.all(fit.status == Status.OK)
    np.testing.assert_allclose(fit["Ki"], [0, 0, 0.007 / 0.21, 0.01 / 0.24, 0], 0.01)
    np.testing.assert_allclose(fit["K1"], [0, 0.5, 0.1, 0.1, 0.4], 0.01)
    np.testing.assert_allclose(fit["VB"], [1.1, *[0.07] * 4], 0.02)
    np.testing.assert_allclose(fit["k4"], [np.nan, np.nan, 0, 0.02, 0.15], 0.02)
    np.testing.assert_allclose(fit["VT"], [np.nan, 5 / 6, np.nan, 6 / 1.4, 0.8 * 7 / 3], 0.01)
    assert fit.undetermined["VT"].tolist() == [True, False, True, False, False]
    np.testing.assert_allclose(model.predict(fit), CURVES, 0.005, 0.05)


def test_a_noisy_vessel_gets_no_false_influx(model, rng):
    vessels = truth.noisy(FRAMES, np.tile(CURVES[0] / 1.2, (500, 1)), 0.1, rng)
    trapping = TwoTissue(FRAMES, truth.blood(), vb="fit", irreversible=True).fit(vessels)
    fit = model.fit(vessels)
    assert np.mean(trapping["Ki"] > 0.001) > 0.2
    assert np.mean(fit["choice"] == 0) > 0.8
    assert np.mean(fit["Ki"][fit.status == Status.OK] > 0.001) < 0.02


def test_noisy_trapping_keeps_its_influx_and_its_intervals_cover(model, rng):
    curves = truth.noisy(FRAMES, np.tile(CURVES[2], (20, 15, 1)), 0.05, rng)
    result, true = model.bootstrap(curves, 50), 0.007 / 0.21
    assert np.median(result.fit["Ki"]) == pytest.approx(true, rel=0.01)
    assert np.mean((result["Ki"].lower < true) & (true < result["Ki"].upper)) > 0.85
    assert np.all(result["k4"].se[result.fit["choice"] == 2] == 0)


def test_bad_curves_have_no_choice(model):
    fit = pickle.loads(pickle.dumps(model)).fit(np.array([0, np.nan, 1])[:, None] * CURVES[2])
    assert fit.status.tolist() == [Status.NO_SIGNAL, Status.NOT_FINITE, Status.OK]
    assert all(np.isnan(values[:2]).all() for values in fit.values())
    assert model.fit(CURVES[2])["choice"].shape == ()


def test_with_a_fixed_blood_volume_only_tissues_are_candidates():
    fit = ModelChoice(FRAMES, truth.blood(), vb=0.07).fit(CURVES[1:])
    assert fit["choice"].tolist() == [1, 2, 3, 3]
    assert "VB" not in fit


def test_a_vessel_gets_its_own_delay():
    delays = np.array([-6.3, 0, 21.7])
    times = FRAMES.start[:, None] + FRAMES.duration[:, None] * (np.arange(500) + 0.5) / 500
    curves = 0.9 * truth.whole_blood(times - delays[:, None, None] / 60).mean(axis=2)
    model = ModelChoice(FRAMES, truth.blood(), delay="each")
    fit = model.fit(curves)
    assert fit["choice"].tolist() == [0, 0, 0]
    np.testing.assert_allclose(fit["delay"], delays, atol=0.1)
    np.testing.assert_allclose(fit["VB"], 0.9, 0.005)
    np.testing.assert_allclose(model.predict(fit), curves, 0.02, 0.2)


@pytest.mark.parametrize("rates", [(0.15, 0.1, 0.4), (0.1, 0.0, 0.1)])
def test_tissue_that_traps_nearly_all_keeps_its_influx(model, rates, rng):
    curves = truth.noisy(FRAMES, np.tile(truth.measured(FRAMES, *rates), (300, 1)), 0.1, rng)
    ratio = model.fit(curves)["Ki"] / (rates[0] * rates[2] / (rates[1] + rates[2]))
    assert np.mean(np.abs(ratio - 1) < 0.2) > 0.97


def test_one_slow_tissue_is_not_taken_for_trapping(model):
    fit = model.fit(truth.measured(FRAMES, 0.3, 0.01))
    assert (fit["choice"], fit["Ki"]) == (1, 0)
