"""RSD-joint: a two-tissue baseline fitted together with the fall, and denoised across voxels.

1. A curve is the reference, its convolutions with two fast rates and one slow rate, and the fall
   that release would cause. Only the slow rate is not linear. With s(x) the slow convolution at
   x = log(rate), a voxel whose own x lies d from the mask's has

       a s(x + d) = a s(x) + a d s'(x) + a d^2 s''(x) / 2 + ...

   So s and s' are two columns that serve every voxel, with coefficients a and a d. The third term
   follows from those two, and is subtracted before fitting again.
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

# The search for the mask's slow rate. These values and the next were chosen by trial.
_FIRST_RATE = 0.05  # per minute
_SLOW_RATES = 0.003, 0.17  # its range, which stays under the fast rates
_RATE_ITERATIONS = 6
_MAX_RATE_STEP = 0.7  # in log(rate): about a factor of 2
_RATE_TOLERANCE = 0.01

_SECOND_ORDER_PASSES = 2
_MAX_SHIFT = 1  # of a voxel's log(rate) from the mask's: the series fails far from it
_MIN_AMPLITUDE = 0.25  # as a share of the mean: a smaller one would make its shift mostly noise
_MIN_ACTIVITY = 1e-3  # as a share of the peak: the first frames, near 0, must not be divided by
_OUTLIER = 5  # times the median distance from the mean: such voxels do not shape the prior


def joint_fit(model: LpNtPET, curves: Array) -> tuple[Array, Array, Array]:
    """Fit baselines and falls to the curves of a mask. Curves of NaN stay so.

    Parameters
    ----------
    model : LpNtPET
        Gives the frames, the weights, the reference curve and the task.
    curves : array, shape (curves, frames)

    Returns
    -------
    baseline : array, shape (curves, frames)
        Each curve as it would be with no release.
    beta : array, shape (curves,)
        The largest fall, in percent of the baseline.
    fall : array, shape (curves, frames)
        What release adds to the baseline. It is 0 for a curve of NaN.
    """
    good = np.isfinite(curves[:, 0])
    measured = curves[good]
    mean = measured.mean(axis=0, dtype=float)
    root = np.sqrt(model.weights)
    reference = Curve.through_means(model.frames, model.reference)

    # Gauss-Newton steps move the slow rate until the voxels' mean shift d is 0.
    rate = _FIRST_RATE
    for _ in range(_RATE_ITERATIONS):
        columns, curvature = _design(model, reference, mean, rate)
        estimator = np.linalg.pinv(root[:, None] * columns) * root
        coefficients, second_order = _regress(measured, estimator, curvature)
        amplitude = max(coefficients[:, 0].mean(), 1e-30)  # never a division by 0
        step = np.clip(coefficients[:, 1].mean() / amplitude, -_MAX_RATE_STEP, _MAX_RATE_STEP)
        if abs(step) < _RATE_TOLERANCE:
            break
        rate = float(np.clip(rate * np.exp(step), *_SLOW_RATES))

    # The coefficients are linear in the weighted curve, so their covariance follows from its own.
    basis = residual_basis(model.frames, model.reference, model.task)
    covariance = Noise.of(measured, model.weights, basis).typical_covariance(measured)
    from_weighted = estimator / np.where(root > 0, root, np.inf)
    coefficients -= _expected_noise(coefficients, from_weighted @ covariance @ from_weighted.T)

    baseline = np.full(curves.shape, np.nan)
    baseline[good] = coefficients[:, :-1] @ columns[:, :-1].T + np.outer(second_order, curvature)
    fall = np.zeros_like(baseline)
    fall[good] = np.outer(coefficients[:, -1], columns[:, -1])

    deepest = np.argmin(columns[:, -1] / np.maximum(mean, _MIN_ACTIVITY * mean.max()))
    height = np.where(baseline[good, deepest] > 0, baseline[good, deepest], np.nan)
    beta = np.full(len(curves), np.nan)
    beta[good] = -100 * coefficients[:, -1] * columns[deepest, -1] / height
    return baseline, beta, fall


def _design(model: LpNtPET, reference: Curve, mean: Array, rate: float) -> tuple[Array, Array]:
    """The columns (s, s', the reference, the fast terms, the fall), and the curvature s''."""
    frames = model.frames
    rates = np.append(rate * np.exp([-_STEP, 0, _STEP]), _FAST_RATES)
    below, slow, above, *fast = reference.convolved(frames, rates).T
    slope = (above - below) / (2 * _STEP)
    curvature = (above - 2 * slow + below) / _STEP**2

    # Release h adds -gamma integral(C h) to lp-ntPET's equation. To first order in gamma, the fall
    # per unit of gamma is then -integral(C h) - rate * integral(fall), with the mean curve for C.
    rule = quadrature(frames, sloped=True)
    release = frame_means(frames, lambda time: model.task.release(time, _PEAK))
    fall = rule.invert(-rule.integrate(mean * release)[:, None], np.array([rate]))[:, 0]
    return np.column_stack([slow, slope, model.reference, *fast, fall]), curvature


def _regress(curves: Array, estimator: Array, curvature: Array) -> tuple[Array, Array]:
    """Each curve's coefficients of the columns, and its coefficient a d^2 / 2 of the curvature."""
    first_order = curves @ estimator.T
    coefficients = first_order
    for _ in range(_SECOND_ORDER_PASSES):
        amplitude = np.maximum(coefficients[:, 0], _MIN_AMPLITUDE * coefficients[:, 0].mean())
        shift = np.clip(coefficients[:, 1] / amplitude, -_MAX_SHIFT, _MAX_SHIFT)
        second_order = coefficients[:, 1] * shift / 2
        coefficients = first_order - np.outer(second_order, estimator @ curvature)
    return coefficients, second_order


def _expected_noise(coefficients: Array, covariance: Array) -> Array:
    """The expected noise in each coefficient, given how the baseline's depart from their mean.

    This is an empirical Bayes estimate. Whiten the baseline's departures, z = W (b - mean), so that
    their noise has unit covariance. Across voxels, z has the covariance S of signal plus noise. The
    regression of the noise e in all coefficients, the fall's included, on z is

        E[e | z] = cov(e, z) S^-1 z,  with cov(e, z) = covariance[:, :-1] W'

    Noise alone gives S eigenvalues of 1, so smaller ones are raised to 1.
    """
    baseline = coefficients[:, :-1]
    whiten = np.linalg.inv(np.linalg.cholesky(covariance[:-1, :-1]))
    z = (baseline - baseline.mean(axis=0)) @ whiten.T
    distance = np.linalg.norm(z, axis=1)
    inliers = z[distance <= _OUTLIER * np.median(distance)]
    variances, axes = np.linalg.eigh(inliers.T @ inliers / len(inliers))
    return np.asarray(z @ (axes / np.maximum(variances, 1)) @ axes.T @ whiten @ covariance[:-1])
