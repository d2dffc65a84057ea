"""Each step against a slow transcription of the paper's equations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.ndimage import gaussian_filter
from scipy.optimize import nnls
from scipy.stats import f as f_distribution

from gpukin import IMRTM, InputError, LpNtPET
from gpukin.engine.backends import get_backend
from gpukin.forward.blocks import Blocks
from gpukin.release import RSD, Denoiser
from gpukin.release.clusters import find_clusters
from gpukin.release.rsd import z_scores
from gpukin.release.striatum import without_edges
from gpukin.solvers.means import means_task
from gpukin.solvers.scaling import scaling_task
from validation import calibration, truth
from validation.truth import TASK_FRAMES as FRAMES
from validation.truth import running_integral

REFERENCE = truth.reference(FRAMES)
MODEL = LpNtPET(FRAMES, REFERENCE, task=(36, 46))
ROOT, BEFORE = np.sqrt(MODEL.weights), FRAMES.end <= 36
seeds = st.integers(0, 10_000)


def over_frames(function):
    return (
        np.array(
            [
                quad(function, a, b, points=[36, 46])[0]
                for a, b in zip(FRAMES.start, FRAMES.end, strict=True)
            ]
        )
        / FRAMES.duration
    )


def integral(curve):
    return running_integral(FRAMES, curve)


def regress(columns, curve, rows=slice(None)):
    found, rss, *_ = np.linalg.lstsq((ROOT * columns).T[rows], (ROOT * curve)[rows])
    return found, rss[0]


def striatum(count=60, level=0.02, seed=0):
    """A third of the voxels release."""
    rng = np.random.default_rng(seed)
    gamma = 0.012 * (np.arange(count) < count // 3)
    curves = truth.with_release(
        FRAMES, rng.uniform(0.8, 1.1, count), rng.uniform(2, 3.5, count), gamma
    )
    return truth.noisy(FRAMES, curves, level, rng)


def slow_lp_ntpet(curve):
    """Equation 1, with gamma >= 0: the coefficients, the best response and F."""
    baseline = [REFERENCE, integral(REFERENCE), -integral(curve)]
    plain, plain_rss = regress(baseline, curve)
    best, rss, index = [*plain, 0], plain_rss, None
    for k, h in enumerate(MODEL.responses):
        found, left = regress([*baseline, -integral(curve * h)], curve)
        if found[3] > 0 and left < rss:
            best, rss, index = found, left, k
    return best, index, (plain_rss - rss) / (rss / (len(FRAMES) - 4))


def slow_imrtm(curve, iterations=200):
    """Equations 3 and 4, with the slope taken off the running integral."""

    def area(values):
        slope = np.append(0, np.diff(values) / np.diff(FRAMES.mid))
        return integral(values) - FRAMES.duration**2 / 12 * slope

    (r1, k2, k2a), _ = regress([REFERENCE, area(REFERENCE), -area(curve)], curve, BEFORE)
    for _ in range(iterations):
        curve = r1 * REFERENCE + k2 * area(REFERENCE) - k2a * area(curve)
    return (r1, k2, k2a), curve


def slow_beta(curve, baseline):
    """Equations 10 and 11."""
    p = MODEL.task.predictor(FRAMES)[~BEFORE]
    return 100 * (1 - curve[~BEFORE] / baseline[~BEFORE]) @ p / (p @ p)


def test_responses_and_the_predictor():
    def h(t, onset=34, peak=43, alpha=4):  # equation 2
        return (
            (t > onset)
            * ((t - onset) / (peak - onset)) ** alpha
            * np.exp(-alpha * (t - peak) / (peak - onset))
        )

    model = LpNtPET(FRAMES, REFERENCE, task=(36, 46), onsets=[-2], peaks=[9], sharpness=[4])
    np.testing.assert_allclose(model.responses[0], over_frames(h), atol=1e-4)

    def p(t):  # equation 12, for two blocks
        return sum(
            quad(lambda u: (t - u) / 10 * np.exp((u - t) / 10), a, min(b, t))[0]
            for a, b in blocks
            if t > a
        )

    blocks = [(36, 40), (50, 53)]
    expected = over_frames(p) / max(map(p, np.linspace(36, 79, 431)))
    np.testing.assert_allclose(Blocks.of(blocks, FRAMES).predictor(FRAMES), expected, atol=2e-4)


@settings(max_examples=10)
@given(seeds)
def test_lp_ntpet(seed):
    tacs = striatum(3, 0.05, seed)
    fit = MODEL.fit(tacs, "numpy")
    for i, curve in enumerate(tacs):
        (r1, k2, k2a, gamma), index, f = slow_lp_ntpet(curve)
        occupancy = 100 * (1 - (k2 / (k2a + gamma) - 1) / (k2 / k2a - 1))
        got = [fit[name][i] for name in ("R1", "k2", "k2a", "gamma", "F", "pOcc")]
        np.testing.assert_allclose(got, [r1, k2, k2a, gamma, f, occupancy], 1e-6, 1e-9)
        if gamma:
            assert fit["peak"][i] == pytest.approx(37 + 14 * index / 16)
            np.testing.assert_allclose(
                MODEL.binding(fit)[i], k2 / (k2a + gamma * MODEL.responses[index]) - 1
            )


def test_lp_ntpet_recovers_release_from_any_library(backend):
    tac = truth.with_release(FRAMES, 1, 3, 0.02)
    own = [over_frames(lambda t, peak=peak: truth.release(t, 36, peak)) for peak in (39, 42, 50)]
    model = LpNtPET(FRAMES, REFERENCE, task=(36, 46), responses=own)
    fit = model.fit(tac, backend)
    assert (fit["response"], fit["gamma"]) == (1, pytest.approx(0.02, rel=0.05))
    np.testing.assert_allclose(model.predict(fit), tac, atol=0.01 * tac.max())


def test_imrtm_is_the_limit_of_the_iteration():
    tac, model = striatum(3)[0], IMRTM(FRAMES, REFERENCE, task_start=36)
    fit = model.fit(tac, "numpy")
    np.testing.assert_allclose(model.predict(fit), slow_imrtm(tac)[1], 1e-7)
    np.testing.assert_allclose(model.iterate(fit, tac, 3), slow_imrtm(tac, 3)[1], 1e-7)


@pytest.mark.parametrize("frames", [FRAMES, truth.FRAMES])
def test_imrtm_gives_the_true_baseline(frames, backend):
    r1, bpnd = np.meshgrid([0.7, 1, 1.2], [0.3, 0.6, 1.5, 2.5, 4])
    model, after = IMRTM(frames, truth.reference(frames), task_start=36), frames.end > 36
    baseline = model.predict(model.fit(truth.with_release(frames, r1, bpnd, 0.02), backend))
    np.testing.assert_allclose(
        baseline[..., after], truth.target(frames, r1, bpnd)[..., after], 0.01
    )


def test_rsd_hybrid(backend):
    tacs = striatum().astype(np.float32).astype(float)
    parameters, modelled = map(np.array, zip(*map(slow_imrtm, tacs), strict=True))
    z = (parameters - parameters.mean(axis=0)) / parameters.std(axis=0)
    p = f_distribution.sf([slow_lp_ntpet(curve)[2] for curve in tacs], 1, len(FRAMES) - 4)
    regressors = np.where(p[:, None] < 0.05, modelled, tacs)  # equation 6
    assert 15 < np.sum(p < 0.05) < 45
    found = RSD(MODEL, backend=backend).hybrid(tacs)
    for j, curve in enumerate(tacs):
        weights = np.exp(-np.sum((z - z[j]) ** 2, axis=1) / 0.5) * (np.arange(len(z)) != j)  # 5
        columns = np.array([weights @ regressors / weights.sum(), REFERENCE])  # 7
        baseline = nnls((ROOT * columns).T[BEFORE], (ROOT * curve)[BEFORE])[0] @ columns  # 8, 9
        np.testing.assert_allclose(found.baseline[j], baseline, 1e-3, 1e-4)
        assert found.beta[j] == pytest.approx(slow_beta(curve, baseline), abs=0.02)


def test_residual_lp_ntpet(backend):
    tacs = striatum()
    rsd = RSD(MODEL, backend=backend)
    baseline = rsd.hybrid(tacs).baseline
    found = rsd.residual_lp_ntpet(tacs, baseline)
    for j in range(15):
        residual = baseline[j] - tacs[j]  # equation 13
        fits = [
            regress([integral(tacs[j] * h), -integral(residual)], residual) for h in MODEL.responses
        ]
        index = min((k for k, fit in enumerate(fits) if fit[0][0] > 0), key=lambda k: fits[k][1])
        gamma = fits[index][0][0]
        (_, k2, k2a), _ = regress(
            [REFERENCE, integral(REFERENCE), -integral(baseline[j])], baseline[j]
        )
        binding = k2 / (k2a + gamma * np.append([0, 1], MODEL.responses[index])) - 1  # 16
        assert found["gamma"][j] == pytest.approx(gamma, rel=1e-3)
        assert found["pOcc"][j] == pytest.approx(
            100 * (1 - binding[1] / binding[0]), rel=1e-3
        )  # 15
        np.testing.assert_allclose(found["BPND"][j], binding[2:], 1e-3)


def test_rsd_kmeans_regresses_on_three_kinds_of_voxel(rng):
    bpnd, gamma = np.repeat([0.8, 2, 4], 20), np.tile(np.arange(20) < 3, 3) * 0.02
    tacs = truth.with_release(FRAMES, 1, bpnd, gamma)
    found, rest = RSD(MODEL).kmeans(tacs), truth.target(FRAMES, 1, bpnd)
    np.testing.assert_allclose(found.baseline[:, 3:], rest[:, 3:], 2e-3)
    np.testing.assert_allclose(found.beta, list(map(slow_beta, tacs, rest)), atol=0.1)


@pytest.mark.parametrize("kind", ["one-tissue", "two-tissue"])
def test_rsd_joint_is_unbiased_and_follows_the_drop(kind, rng):
    (reference, rest), (_, released) = (calibration.clean(FRAMES, kind, on) for on in (False, True))
    rsd = RSD(LpNtPET(FRAMES, reference, task=(36, 46)))
    drop = 100 * np.max(1 - released[:, ~BEFORE] / rest[:, ~BEFORE], axis=1).mean()
    for curves, expected in ((rest, 0), (released, drop)):
        beta = rsd.joint(truth.noisy(FRAMES, np.tile(curves, (30, 1)), 0.02, rng)).beta
        assert beta.mean() == pytest.approx(expected, abs=0.5 + 0.15 * expected)


def test_bad_voxels_and_wild_fits_do_not_spread():
    tacs, rsd = striatum(), RSD(MODEL)
    broken = np.vstack([tacs, np.zeros(33), np.full(33, np.nan)])
    for method in (rsd.hybrid, rsd.kmeans, rsd.joint):
        np.testing.assert_allclose(
            method(broken).beta, [*method(tacs).beta, np.nan, np.nan], atol=1e-3
        )
    values = np.random.default_rng(0).normal(size=(200, 3))
    np.testing.assert_allclose(z_scores(np.vstack([values, [1e5] * 3]))[:-1], z_scores(values))


def test_an_outlier_takes_its_nearest_neighbour(backend):
    features, curves = np.array([[0, 0, 0], [1, 0, 0], [500.0, 0, 0]]), np.eye(3)
    (means,) = get_backend(backend).run(
        means_task(features, curves), np.vstack([features.T, range(3)]), None
    )
    np.testing.assert_allclose(means.T, [[0, 1, 0], [1, 0, 0], [0, 1, 0]], atol=1e-6)


@given(seeds)
def test_scaling_is_nnls(backend, seed):
    rng = np.random.default_rng(seed)
    shared, weights, items = rng.random(7), rng.uniform(0.2, 3, 7), rng.normal(size=(14, 9))
    (found,) = get_backend(backend).run(scaling_task(shared, weights), items, None)
    for got, (curve, own) in zip(found.T, items.T.reshape(9, 2, 7), strict=True):
        np.testing.assert_allclose(
            got, nnls((weights**0.5 * [own, shared]).T, weights**0.5 * curve)[0], 1e-3, 1e-5
        )


@pytest.mark.parametrize("responses", calibration.LIBRARIES)
@pytest.mark.parametrize("level", calibration.LEVELS)
def test_p_is_calibrated(level, responses, compiled):
    assert 0.03 <= calibration.rate("one-tissue", level, responses) <= 0.06
    assert calibration.rate("two-tissue", level, responses) <= 0.06


def test_p_survives_correlated_noise_and_keeps_its_power(compiled):
    assert calibration.rate("one-tissue", 0.05, 17, alter=calibration.correlated) <= 0.06
    assert calibration.rate("one-tissue", 0.02, 17, released=True) > 0.8


def test_ihypr4d(rng):
    labels = rng.integers(0, 3, (7, 6, 5))
    image = np.float32(rng.uniform(5, 9, (3, 8))[labels] + rng.normal(size=(7, 6, 5, 8)))
    sigma = np.array([7.2 / 2, 7.2 / 3, 7.2 / 4, 2]) / 2.35482
    composite = np.array([image[labels == one].mean(axis=0) for one in range(3)])[labels]
    for iterations in (1, 2):
        blurred = (
            gaussian_filter(one, sigma, mode="nearest", truncate=3) for one in (image, composite)
        )
        composite = composite * next(blurred) / next(blurred)
        np.testing.assert_allclose(
            Denoiser((2, 3, 4), iterations=iterations)(image, labels), composite, 1e-4
        )
    image[0, 0, 0, 0] = np.nan
    assert np.isnan(Denoiser((2, 3, 4))(image)).sum() == 1


def test_edges_and_clusters():
    mask = np.zeros((9, 6, 2), bool)
    mask[1:5, 1:5], mask[7, 1, 0], mask[6:9, 4, 1] = True, True, True
    assert np.argwhere(without_edges(mask))[:, :2].min() == 2
    assert without_edges(mask).sum() == 8
    assert np.bincount(find_clusters(mask, 3).ravel())[1:].tolist() == [32, 3]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ((2160, 2760), "outside the scan"),
        ((3, 13), "too few pre-task"),
        ((76, 78), "only 1 frames follow"),
        ((46, 36), "start, end"),
    ],
)
def test_a_task_that_cannot_be_analysed(task, message):
    with pytest.raises(InputError, match=message):
        LpNtPET(FRAMES, REFERENCE, task=task)
