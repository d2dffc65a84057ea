"""A delay for each curve, against tissues and fits that share no code with the models."""

from functools import cache

import numpy as np
import pytest

import gpukin
from gpukin import InputError, Status
from gpukin.solvers.resampling import Perturbation
from tests import cases
from validation import delays, truth
from validation.delayed_tissues import Scan, noisy, tissues

TRAPPING = "2tc irreversible"
SCAN = Scan.of("29 frames, from 10 s", "usual")


@cache
def model(name=TRAPPING, **settings):
    return delays.model(name, SCAN.frames, SCAN.blood, **settings)


@pytest.mark.parametrize("vb", ["fit", 0.05, 0])
@pytest.mark.parametrize("name", ["1tc", TRAPPING, "2tc"])
def test_each_curve_gets_its_own_delay(name, vb, rng):
    true = tissues(name, 12, rng, delays=(-8, 48))
    if vb != "fit":
        true["VB"][:] = vb
    curves, one = SCAN.curves(true), model(name, vb=vb)
    fit = one.fit(curves, "numpy")
    np.testing.assert_allclose(fit["delay"], true.pop("delay"), atol=0.05)
    for key in true.keys() & fit.keys():
        np.testing.assert_allclose(fit[key], true[key], rtol=0.01)
    np.testing.assert_allclose(one.predict(fit), curves, atol=3e-4 * curves.max())
    assert one.problem.solver.unknowns == len(true) + (vb == "fit")


def test_whole_blood_is_delayed_as_plasma_is():
    """Here they differ, and the curve comes from the ODE solver on frames that begin earlier."""
    early = gpukin.Frames(truth.FRAMES.start[2:] - 0.3, truth.FRAMES.duration[2:])
    curve = np.append([0, 0], truth.measured(early, 0.3, 0.2, vb=0.2))
    fit = cases.model("1tc", vb=0.2, delay="each", delay_offset=-5).fit(curve, "numpy")
    assert fit["delay"] == pytest.approx(18 - 5, abs=0.05)
    assert fit["K1"] == pytest.approx(0.3, rel=2e-3)


@pytest.mark.parametrize("schedule", ["42 frames, from 5 s", "66 frames, from 2 s"])
def test_trapping_tissues_from_the_frame_means_of_their_input(schedule, rng):
    scan, true = Scan.of(schedule, "usual"), tissues(TRAPPING, 100, rng)
    blood = gpukin.input_from_frames(scan.frames, scan.curve(0, 1, VB=1))
    fit = delays.model(TRAPPING, scan.frames, blood).fit(scan.curves(true), "numpy")
    true["Ki"] = delays.influx(true)
    for name, limit in {"Ki": 0.02, "K1": 0.05, "VB": 0.2}.items():
        assert np.quantile(np.abs(fit[name] / true[name] - 1), 0.9) < limit, name
    assert np.quantile(np.abs(fit["delay"] - true["delay"]), 0.9) < 1.5


def test_noisy_curves_reach_scipys_residual(rng):
    assert max(delays.excess(TRAPPING, SCAN, 0.03, 4, rng, starts=3)) < 0.005


def test_the_kernel_and_its_bootstraps_match_the_twin(compiled, rng):
    one = model()
    tacs = noisy(SCAN.frames, SCAN.curves(tissues(TRAPPING, 300, rng)), 0.02, rng)
    cases.assert_fits_agree(one.fit(tacs, compiled), one.fit(tacs, "numpy"), len(SCAN.frames))
    found, twin = (one.bootstrap(tacs[:40], 10, backend=name) for name in (compiled, "numpy"))
    for name in ("Ki", "VB", "delay"):
        assert np.isclose(found[name].se, twin[name].se, rtol=0.01, atol=1e-6).mean() >= 0.9


def test_intervals_cover_although_the_bolus_leaves_no_residual(rng):
    """A bootstrap that knew no curve's own leverage covered half of these delays."""
    one, true = model(), tissues(TRAPPING, 100, rng)
    curves = SCAN.curves(true)
    curves += 0.002 * curves[:, -1:] * rng.standard_normal(curves.shape) / np.sqrt(one.weights)
    found = one.bootstrap(curves, 20, backend="numpy")
    for name in ("VB", "delay"):
        assert np.mean((found[name].lower < true[name]) & (true[name] < found[name].upper)) > 0.85


def test_known_errors_move_the_delay(rng):
    """An error that is a shift of 0.2 s must give the delay that standard deviation."""
    one, shifts = model(), rng.standard_normal(20)
    curve, later = (SCAN.curve(0.2, 0.3, 0.05, VB=0.1, delay=time) for time in (12, 12.02))
    perturbation = Perturbation(one.replicates_problem, np.outer(shifts, later - curve)[:, None])
    errors, _, _ = perturbation.task.twin(np.append(curve, 10)[:, None])
    found = errors[perturbation.names.index("delay")]
    assert found == pytest.approx(0.2 * shifts.std(ddof=1), rel=0.03)


def test_the_delay_is_marked_where_its_error_passes_a_third_of_its_scale(rng):
    one, clean = model(), SCAN.curve(0.2, 0.3, 0.05, VB=0.1, delay=12)
    noise = 0.01 * rng.standard_normal((300, len(clean))) / np.sqrt(one.weights)
    scatter = one.fit(clean + noise, "numpy")["delay"].std()
    turning = (0.01 * 10 / 3 / scatter) ** 2 / (1 + 4 / one.problem.solver.freedom)
    assert not one.fit(clean, "numpy", least_variance=turning / 1.4).undetermined["delay"]
    assert one.fit(clean, "numpy", least_variance=turning * 1.4).undetermined["delay"]


def test_a_delay_beyond_the_range_is_marked(backend):
    fit = model().fit(SCAN.curve(0.2, 0.3, 0.05, VB=0.1, delay=58), backend)
    assert fit["delay"] == pytest.approx(50)
    assert fit.undetermined["delay"]
    assert fit.undetermined["VB"]


def test_a_vessel_gets_its_delay_and_no_sound_influx(backend, rng):
    vessels = np.array([SCAN.curve(0, 1, VB=1, delay=time) for time in rng.uniform(-5, 40, 60)])
    curves = noisy(SCAN.frames, vessels * np.repeat([1, 1.1, 0.999], 20)[:, None], 0.01, rng)
    fit = model().fit(np.vstack([curves, vessels]), backend)
    assert np.all(fit["VB"] > 0.9)
    assert np.all(np.isfinite(fit["delay"]))
    assert np.all((fit.status != Status.OK) | (fit["Ki"] < 0.002))


@pytest.mark.parametrize("case", list(delays.KMAP))
def test_kmaps_fits_of_real_curves(case, data, monkeypatch):
    monkeypatch.setattr(delays, "DATA", data / "total-body")
    rates, delay, rms = delays.KMAP[case]
    fit, residual = delays.real_fit(*case, straight=True)
    assert residual < 1.01 * rms
    assert fit["delay"] == pytest.approx(delay, abs=0.2)
    assert {name: fit[name] for name in rates} == pytest.approx(rates, rel=0.02)
    if "k3" in rates:
        fit, _ = delays.real_fit(*case)
        assert delays.influx(fit) == pytest.approx(delays.influx(rates), rel=0.03)


def test_what_cannot_have_a_delay_each_is_refused():
    with pytest.raises(InputError, match="Patlak takes one delay for all"):
        cases.model("patlak", delay="each")
    with pytest.raises(InputError, match=r"blood\.delayed"):
        cases.model("1tc", delay=5)
    with pytest.raises(InputError, match="fitting a delay"):
        cases.model("1tc", truth.FRAMES[15:], delay="each")
