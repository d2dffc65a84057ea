"""RSD-joint: a two-tissue baseline fitted together with the fall, and steadied by other voxels.

1. A curve is the reference, its convolutions with two fast rates and one slow rate, and the fall
   that release would cause. About the mask's own slow rate, that is linear for every voxel.
2. Each voxel's fall then carries noise that is correlated with the noise in its baseline's
   coefficients. Across the mask, real baselines differ in only two or three ways, so in the other
   ways a departure from the mean shows that noise, and its share is taken out of the fall.

Step 2 averages to zero over the mask, so a fall that covers all of it is kept.
"""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.forward.blocks import frame_means
from gpukin.forward.curve import Curve
from gpukin.forward.integrals import quadrature
from gpukin.models.ntpet import LpNtPET
from gpukin.models.null import Noise, residual_basis

_PEAK = 6  # minutes from the task's start to the highest release
_STEP = 0.02  # in log(rate), for derivatives
_FAST_RATES = 0.25, 0.6  # per minute: they stand for a second compartment, and for spill-in
_SLOW_RATES = 0.003, 0.17


def joint_fit(model: LpNtPET, curves: Array) -> tuple[Array, Array, Array]:
    """Each baseline, its largest fall in percent, and the fall itself. Curves of NaN stay so."""
    good = np.isfinite(curves[:, 0])
    mean, root = curves[good].mean(axis=0, dtype=float), np.sqrt(model.weights)
    rate, reference = 0.05, Curve.through_means(model.frames, model.reference)
    for _ in range(6):
        columns, bend = _design(model, reference, mean, rate)
        solve = np.linalg.pinv(root[:, None] * columns) * root
        found = curves[good] @ solve.T
        for _ in range(2):  # voxels far from the mask's rate need the series' next term
            shift = np.clip(found[:, 1] / np.maximum(found[:, 0], found[:, 0].mean() / 4), -1, 1)
            curved = found[:, 1] * shift / 2
            found = curves[good] @ solve.T - np.outer(curved, solve @ bend)
        step = np.clip(found[:, 1].mean() / max(found[:, 0].mean(), 1e-30), -0.7, 0.7)
        if abs(step) < 0.01:
            break
        rate = float(np.clip(rate * np.exp(step), *_SLOW_RATES))

    noise = Noise.of(
        curves[good], model.weights, residual_basis(model.frames, model.reference, model.task)
    )
    weighted, covariance = solve / np.where(root > 0, root, np.inf), noise.plain(curves[good])
    found -= _noise_in(found, weighted @ covariance @ weighted.T)

    baseline, beta = np.full(curves.shape, np.nan), np.full(len(curves), np.nan)
    baseline[good] = found[:, :-1] @ columns[:, :-1].T + np.outer(curved, bend)
    deepest = np.argmin(columns[:, -1] / np.maximum(mean, 1e-3 * mean.max()))
    height = np.where(baseline[good, deepest] > 0, baseline[good, deepest], np.nan)
    beta[good] = -100 * found[:, -1] * columns[deepest, -1] / height
    fall = np.zeros_like(baseline)
    fall[good] = np.outer(found[:, -1], columns[:, -1])
    return baseline, beta, fall


def _design(model: LpNtPET, reference: Curve, mean: Array, rate: float) -> tuple[Array, Array]:
    """Columns: the slow term, its slope in log(rate), the fast ones, the fall. And its bend."""
    frames, rule = model.frames, quadrature(model.frames, sloped=True)
    rates = np.append(rate * np.exp([-_STEP, 0, _STEP]), _FAST_RATES)
    below, slow, above, *fast = reference.convolved(frames, rates).T
    release = frame_means(frames, lambda time: model.task.release(time, _PEAK))
    fall = rule.invert(-rule.integrate(mean * release)[:, None], np.array([rate]))[:, 0]
    columns = np.column_stack([slow, (above - below) / (2 * _STEP), model.reference, *fast, fall])
    return columns, (above - 2 * slow + below) / _STEP**2


def _noise_in(found: Array, covariance: Array) -> Array:
    """The expected noise in each coefficient, given how the baseline's depart from their mean."""
    whiten = np.linalg.inv(np.linalg.cholesky(covariance[:-1, :-1]))
    z = (found[:, :-1] - found[:, :-1].mean(axis=0)) @ whiten.T
    tame = z[(size := np.linalg.norm(z, axis=1)) <= 5 * np.median(size)]
    spreads, axes = np.linalg.eigh(tame.T @ tame / len(tame))
    return np.asarray(z @ (axes / np.maximum(spreads, 1)) @ axes.T @ whiten @ covariance[:-1])
