"""The covariance of noise between frames, in few enough parameters for a small mask to give them.

A striatum has too few independent voxels to give each frame's own variance to within 25%. So the
variances are those of counting, times a smooth trend. A share of the noise may have been smoothed
over time, as by a denoiser. In that share, frames k apart have the correlation r^(k^2).
"""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames

_TREND_PRIOR = 1.0  # the standard deviation of each coefficient of the trend in log(variance)
_BOUNDS = [(-4, 4)] * 3 + [(0, 0.98), (0.3, 0.85)]  # of those coefficients, the share and r
_START = 0, 0, 0, 0.1, 0.6
_INDEPENDENT_CURVES = 100  # roughly, in a striatum: it weighs the residuals against the prior
_ITERATIONS = 25
_ODD_FRAME = 3  # times the trend's variance: so noisy a frame keeps its own
_WHITE_SHARES = np.array([0, 0.01, 0.03, 0.1, 0.3, 0.6, 1])


def fit_covariance(frames: Frames, variances: Array, residuals: Array, complement: Array) -> Array:
    """Fit the covariance by restricted maximum likelihood, up to a factor.

    Parameters
    ----------
    frames : Frames
    variances : ndarray, shape (frames,)
        What counting alone would give.
    residuals : ndarray, shape (curves, residuals)
        The curves times `complement`.
    complement : ndarray, shape (frames, residuals)
        Columns that are orthogonal to any signal.
    """
    from scipy.optimize import minimize

    # Curves with over twice the median sum of squares are scaled down, so that few cannot dominate.
    squares = np.sum(residuals**2, axis=1)
    scaled = residuals / np.sqrt(np.maximum(squares, 2 * np.median(squares)))[:, None]
    observed = scaled.T @ scaled
    time = frames.mid / frames.mid[-1] - 0.5
    length = np.log(frames.duration / np.median(frames.duration))
    trends = np.column_stack([time, time**2, length / 2])
    lags = np.abs(np.subtract.outer(*[np.arange(len(frames))] * 2))

    def covariance(parameters: Array) -> Array:
        *trend, share, lag_one = parameters
        deviations = np.sqrt(variances * np.exp(trends @ trend))
        correlation = share * lag_one ** (lags**2) + (1 - share) * (lags == 0)
        return np.asarray(correlation * np.outer(deviations, deviations))

    def cost(parameters: Array) -> float:
        expected = complement.T @ covariance(parameters) @ complement
        penalty = np.sum((parameters[:3] / _TREND_PRIOR) ** 2) / _INDEPENDENT_CURVES
        return float(_deviance(observed, expected) + penalty)

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    fitted = covariance(minimize(cost, _START, bounds=_BOUNDS, options=options).x)

    precision = np.linalg.inv(complement.T @ fitted @ complement)
    surprises = complement @ precision
    information = np.sum(surprises * complement, axis=1)
    used = variances > 0
    ratios = np.sum(surprises @ observed * surprises, axis=1)[used] / information[used]
    ratios /= np.median(ratios)
    extra = np.zeros(len(frames))
    extra[used] = np.where(ratios > _ODD_FRAME, (ratios - 1) / information[used], 0)
    return np.asarray(fitted + np.diag(extra))


def with_white_share(covariance: Array, curve: Array, to_residuals: Array) -> Array:
    """Mix in the share of uncorrelated noise that best explains one curve's residuals.

    A denoiser that smooths each voxel over time may leave the mean of many voxels as it was.
    """
    residuals = curve @ to_residuals
    white = np.diag(np.diag(covariance))
    mixtures = [(1 - share) * covariance + share * white for share in _WHITE_SHARES]
    observed = np.outer(residuals, residuals)
    deviances = [_deviance(observed, to_residuals.T @ one @ to_residuals) for one in mixtures]
    return np.asarray(mixtures[np.argmin(deviances)])


def _deviance(observed: Array, expected: Array) -> float:
    """-2 log(likelihood) of some second moments, at the best multiple of a covariance."""
    level = np.trace(np.linalg.solve(expected, observed)) + np.finfo(float).tiny
    return float(len(expected) * np.log(level) + np.linalg.slogdet(expected)[1])
