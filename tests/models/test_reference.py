"""The reference-tissue models against truth, SciPy and published fits."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.linalg import lstsq
from scipy.optimize import least_squares
from scipy.signal import fftconvolve

import gpukin
from gpukin import Frames, InputError, Status
from tests import cases
from validation import truth
from validation.truth import FRAMES, K2PRIME, running_integral

REFERENCE = truth.reference(FRAMES)
R1, BPND = np.meshgrid([0.6, 1, 1.3], [-0.3, 0.5, 1.5, 4])
seeds = st.integers(0, 10_000)


def uneven(seed):
    return np.random.default_rng(seed).uniform(0.2, 5, 33)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("srtm", 1e-3), ("srtm2", 1e-3), ("mrtm", 0.01), ("mrtm2", 0.01), ("logan-ref", 0.01)],
)
def test_recovers_truth_and_predicts_it(name, tolerance, backend):
    model, tacs = cases.model(name), truth.target(FRAMES, R1, BPND)
    fit, used = model.fit(tacs, backend), model.weights > 0
    np.testing.assert_allclose(1 + fit["BPND"], 1 + BPND, tolerance)
    assert not fit.status.any()
    np.testing.assert_allclose(model.predict(fit)[..., used], tacs[..., used], 0, 0.01 * tacs.max())
    if "R1" in fit:  # the running integral's error on 5-minute frames goes mostly into R1
        np.testing.assert_allclose(fit["R1"], R1, 3 * tolerance)


@given(seeds)
def test_mrtm_is_weighted_least_squares(seed):
    weights, tac = uneven(seed), cases.curves("mrtm", 1, seed=seed)[0].astype(float)
    root = np.sqrt(weights / weights.mean())
    area, own = running_integral(FRAMES, REFERENCE), running_integral(FRAMES, tac)
    (r1, k2, k2a), rss, *_ = lstsq((root * [REFERENCE, area, -own]).T, root * tac)
    fit = gpukin.MRTM(FRAMES, REFERENCE, weights).fit(tac, "numpy")
    expected = [k2 / k2a - 1, r1, k2, k2a, k2 / r1, 33 * np.log(rss / 33) + 6]
    np.testing.assert_allclose(list(fit.values()), expected, 1e-7)

    (r1, k2a), *_ = lstsq((root * [REFERENCE + 0.1 * area, -own]).T, root * tac)
    fit = gpukin.MRTM2(FRAMES, REFERENCE, weights, k2prime=0.1).fit(tac, "numpy")
    np.testing.assert_allclose([fit["BPND"], fit["R1"]], [r1 * 0.1 / k2a - 1, r1], 1e-7)


@given(seeds)
def test_logan_is_an_unweighted_line(seed):
    tac, late = cases.curves("logan-ref", 1, seed=seed)[0].astype(float), FRAMES.mid >= 25
    x = (running_integral(FRAMES, REFERENCE) + REFERENCE / K2PRIME) / tac
    line = np.polyfit(x[late], (running_integral(FRAMES, tac) / tac)[late], 1)
    fit = cases.model("logan-ref", weights=uneven(seed)).fit(tac, "numpy")
    np.testing.assert_allclose([fit["DVR"], fit["intercept"]], line, 1e-7)


@given(seeds, st.booleans())
def test_srtm_matches_a_nonlinear_fit(seed, fixed):
    weights, tac = uneven(seed), cases.curves("srtm", 1, seed=seed)[0].astype(float)
    edges, t = np.append(0, FRAMES.end), np.linspace(0, FRAMES.end[-1], 11_881)
    areas = np.append(0, np.cumsum(REFERENCE * FRAMES.duration))
    smooth = CubicSpline(edges, areas, bc_type=((1, 0), "natural"))(t, 1)

    def residual(x):
        r1, bpnd, k2 = (*x, x[0] * K2PRIME)[:3]
        decay = np.exp(-k2 / (1 + bpnd) * t)
        convolved = (fftconvolve(smooth, decay)[: len(t)] - smooth / 2) * t[1]
        curve = r1 * smooth + (k2 - r1 * k2 / (1 + bpnd)) * convolved
        means = np.diff(np.interp(edges, t, cumulative_trapezoid(curve, t, initial=0)))
        return np.sqrt(weights) * (means / FRAMES.duration - tac)

    best = least_squares(residual, [1, 2, 0.15][: 3 - fixed], xtol=1e-12, ftol=1e-12)
    fit = cases.model("srtm2" if fixed else "srtm", weights=weights).fit(tac, "numpy")
    np.testing.assert_allclose([fit["R1"], fit["BPND"]], best.x[:2], 1e-3)


def test_suvr_is_a_ratio_of_time_averages(backend):
    tacs, inside = cases.curves("suvr", 20), (FRAMES.mid >= 8) & (FRAMES.mid <= 40)
    fit = gpukin.SUVR(FRAMES, REFERENCE, window=(8, 40)).fit(tacs, backend)
    time = FRAMES.duration * inside
    np.testing.assert_allclose(fit["SUVR"], tacs @ time / (REFERENCE @ time), 1e-5)
    np.testing.assert_allclose(fit["SBR"], fit["SUVR"] - 1, 1e-5)


def test_the_reference_itself(backend):
    assert cases.model("mrtm").fit(REFERENCE, backend).status == Status.ILL_CONDITIONED
    assert cases.model("srtm").fit(REFERENCE, backend).undetermined["k2prime"]
    for name in ("srtm", "mrtm2", "srtm2", "logan-ref"):
        fit = cases.model(name).fit(REFERENCE, backend)
        assert fit.status == Status.OK
        assert abs(fit["BPND"]) < 1e-4


def test_srtm2_says_when_washout_is_slower_than_its_range(backend):
    assert cases.model("srtm2").fit(truth.target(FRAMES, 1, 500), backend).status == Status.AT_BOUND


def test_a_gap_is_bridged():
    kept = np.delete(np.arange(33), [20, 21])
    tacs = truth.target(FRAMES, R1, BPND)[..., kept]
    for kind in (gpukin.MRTM2, gpukin.SRTM2):
        fit = kind(FRAMES[kept], REFERENCE[kept], k2prime=K2PRIME).fit(tacs, "numpy")
        np.testing.assert_allclose(1 + fit["BPND"], 1 + BPND, 0.01)


def test_k2prime_and_tstar_from_noisy_voxels():
    tacs = cases.curves("srtm", 20_000, level=0.2)
    assert gpukin.estimate_k2prime(FRAMES, REFERENCE, tacs) == pytest.approx(K2PRIME, rel=0.03)
    two_tissue = truth.tissue(FRAMES, 0.1, K2PRIME, 0.1, 0.03)
    tstar = gpukin.estimate_tstar(FRAMES, REFERENCE, two_tissue, K2PRIME)
    assert 5 < tstar < 60
    with pytest.raises(InputError, match="k2' cannot be estimated"):
        gpukin.estimate_k2prime(FRAMES, REFERENCE, REFERENCE)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Frames([0, 1], [1]), "2 frame starts but 1 durations"),
        (lambda: Frames([0, 1], [1, 0]), "frame 2 needs"),
        (lambda: Frames(FRAMES.start * 60, FRAMES.duration * 60), "in minutes"),
        (lambda: gpukin.SRTM(FRAMES, REFERENCE[1:]), "one per frame"),
        (lambda: gpukin.SRTM(FRAMES, 0 * REFERENCE), "no activity"),
        (lambda: gpukin.SRTM(FRAMES, REFERENCE, "decai"), "Did you mean decay"),
        (lambda: gpukin.SRTM(FRAMES[12:], REFERENCE[12:]), "uptake is missing"),
        (lambda: gpukin.MRTM(FRAMES, REFERENCE, tstar=90), "at least 4 frames"),
        (lambda: gpukin.MRTM(FRAMES, REFERENCE, tstar=1800), "in minutes"),
        (lambda: gpukin.SRTM2(FRAMES, REFERENCE, k2prime=-1), "positive rate"),
        (lambda: cases.model("srtm").fit(np.ones((33, 4))), "frames last"),
        (lambda: cases.model("srtm").fit(REFERENCE, "gpu"), "no backend"),
    ],
)
def test_bad_arguments_name_their_cause(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


@pytest.mark.parametrize("session", ["baseline", "rescan"])
@pytest.mark.parametrize(
    ("name", "summary", "limit"),
    [("mrtm2", np.max, 0.01), ("srtm", np.median, 0.005), ("srtm2", np.median, 0.005)],
)
def test_published_dasb_fits(data, backend, session, name, summary, limit):
    stem = data / "dasb" / f"sub-02_ses-{session}"
    table = np.genfromtxt(f"{stem}_tacs.tsv", names=True, delimiter="\t", deletechars="")
    with open(f"{stem}_published-{name}.tsv") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file, delimiter="\t"))
    frames = Frames(table["frame_start"] / 60, (table["frame_end"] - table["frame_start"]) / 60)
    model = cases.model(
        name,
        frames,
        reference=table["reference"],
        weights="uniform",
        k2prime=float(rows[0].get("k2'", 1)),
    )
    fit = model.fit(np.array([table[row[name.upper()]] for row in rows]), backend)
    published = np.array([float(row["BPnd"]) for row in rows])
    assert len(rows) == 101
    assert summary(np.abs((1 + fit["BPND"]) / (1 + published) - 1)) < limit
