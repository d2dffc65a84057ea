"""Noise like that of a scan's own curves, and p values from a null.

The textbook F test of release is not calibrated, least of all where noise is correlated between
frames. So its statistic is compared with that of null curves: baselines plus simulated noise.

The noise is learned from the part of each curve that no signal can explain. Let y be a weighted
curve, whose noise has a covariance v C: the level v is its own, and all curves share C. Let the
columns of N be an orthonormal basis of the complement of every plausible signal. The residuals N'y
are then pure noise, of covariance v N'CN. They have fewer dimensions than there are frames, so they
determine C only within a model of it, which `_fit_covariance` fits.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, checked_seed
from gpukin.core.frames import Frames
from gpukin.forward.blocks import Blocks
from gpukin.forward.curve import Curve

# The size of the null.
_NULL_CURVES = 120_000  # in all: 20,000 in a stratum give a p of 0.05 to within about 0.002
_MIN_REPLICATES = (
    60  # of each curve: curves share a replicate's draw, so many curves do not suffice
)
_MAX_REPLICATES = 5000  # for a few curves: it gives a p of 0.05 to within about 0.003
_MIN_NULL = 20  # the smallest p is 1 / (1 + the null's size), which must be under 0.05
_STRATA = 6  # groups of like noise level, each with its own null: more would each be too small
_MIN_STRATUM = 1000  # null values, of which 50 pass a p of 0.05. With fewer, the whole null is used

_BASIS_RATES = np.geomspace(
    0.015, 1, 6
)  # per minute: from a tight binder's washout to free tracer's
_RELEASE_RATE = 1  # the index of the one nearest to the striatum's washout, 0.035 per minute
_MIN_RESIDUALS = 4  # for each curve: with fewer, its variance is uncertain by more than 70%
_ENOUGH_CURVES = 40  # to learn each frame's variance, to about 20%. Fewer rely on the weights
_MAX_SAMPLE = 20_000  # curves that an estimate of the noise reads: they give a variance to 1%
_BATCH_VALUES = 1 << 21  # in any one temporary array, which is 16 MB however many frames there are

# The fit of the covariance, whose correlation of frames k apart is r^(k^a). These values were
# found by trial, and each comment says what the limit guards against.
_RELAXATION = 0.7  # the share of each correction that is applied, since they interact and overshoot
_ITERATIONS = 40  # enough for the slowest corrections, those of frames that the basis nearly fits
_MAX_CORRELATION = 0.92  # of r: smoother noise is too like a signal to show in the residuals
_LAG_POWERS = 2, 3.9  # the range of 2^a. Above 4, a correlation need not be positive definite
_VARIANCES = 1e-3, 1e3  # times what a frame's weight says: wide, but it keeps C invertible
_OUTLYING_RSS = 2  # times the median: a noisier curve is scaled down, so that a few cannot dominate
_LEAST_VARIANCE = 1e-3  # of the mean: it keeps a frame with almost no noise out of the correlations
_LEAST_EIGENVALUE = 1e-9  # of the largest: well above float64's rounding, and below any real one


def null_sizes(curves: int) -> tuple[int, int]:
    """How many of the curves to simulate about, and how many times each."""
    count = min(curves, _NULL_CURVES // _MIN_REPLICATES)
    return count, min(_NULL_CURVES // count, _MAX_REPLICATES)


def residual_basis(frames: Frames, reference: Array, task: Blocks) -> Array:
    """Columns that span any curve with or without release, nearly: what they leave is noise."""
    convolved = Curve.through_means(frames, reference).convolved(frames, _BASIS_RATES)
    release = convolved[:, _RELEASE_RATE] * task.predictor(frames)
    return np.column_stack([reference, convolved, release])


@dataclass(frozen=True)
class Noise:
    """The covariance between the fitted frames that all the curves share, up to each one's level.

    The correlation of frames k apart is r^(k^a). With a = 1 that is autoregressive noise, and with
    a = 2 it is white noise after a Gaussian filter.
    """

    root: Array
    """The square roots of the weights: (frames,)."""
    covariance: Array
    """C, of the weighted curve: (frames, frames)."""
    whiten: Array
    """Takes a curve to independent residuals of variance v: (frames, residuals).

    It is diag(root) N (N'CN)^(-1/2).
    """

    @classmethod
    def of(cls, curves: Array, weights: Array, basis: Array) -> "Noise":
        """The noise of `curves` (curves, frames), whose signal `basis` (frames, columns) spans."""
        root = np.sqrt(weights)
        used = weights > 0
        columns = basis.shape[1]
        needed = columns + _MIN_RESIDUALS
        if used.sum() < needed:
            raise InputError(f"a null needs {needed} fitted frames, not {used.sum()}.")
        left_vectors = np.linalg.svd((root[:, None] * basis)[used])[0]
        complement = left_vectors[:, columns:]
        residuals = (root * curves)[:, used] @ complement
        residuals = residuals[np.isfinite(residuals).all(axis=1) & residuals.any(axis=1)]
        if len(residuals) >= _ENOUGH_CURVES:
            fitted = _fit_covariance(_sample(residuals), complement)
        else:
            fitted = np.eye(used.sum())

        covariance = np.zeros((len(root), len(root)))
        covariance[np.ix_(used, used)] = fitted
        decorrelate = _power(complement.T @ fitted @ complement, -0.5)
        whiten = np.zeros((len(root), complement.shape[1]))
        whiten[used] = root[used, None] * complement @ decorrelate
        return cls(root, covariance, whiten)

    def variance(self, curves: Array) -> Array:
        """Each curve's level v: its multiple of the covariance."""
        chunks = (curves[span] for span in spans(len(curves), _BATCH_VALUES // len(self.root)))
        return np.concatenate([np.mean((chunk @ self.whiten) ** 2, axis=1) for chunk in chunks])

    def relative_level(self, curves: Array) -> Array:
        """The size of each curve's noise, over the weighted sum of its values."""
        with np.errstate(all="ignore"):
            signal = np.abs(curves @ self.root.astype(curves.dtype))
            return np.asarray(np.sqrt(self.variance(curves)) / signal)

    def draw(self, curves: Array, replicates: int, seed: int, first: int = 0) -> Array:
        """Fresh noise for each curve, as (replicates, curves, frames).

        Take a curve's K whitened residuals e, and a standard normal matrix G of shape (K, frames).
        Then e G / sqrt(K) is white noise of variance mean(e^2), the curve's own level, and C^(1/2)
        gives it the covariance between frames. One G serves all curves in a replicate, so two
        curves' noise is as correlated as their residuals are: the correlation in space is kept.

        Each value of `first` gives an independent stream of the seed.
        """
        return np.concatenate(list(self.batches(curves, replicates, seed, first)))

    def batches(self, curves: Array, replicates: int, seed: int, first: int = 0) -> Iterator[Array]:
        """The replicates of `draw`, as many at a time as fit in a bounded memory."""
        frames, residuals = self.whiten.shape
        random = np.random.Generator(np.random.Philox(checked_seed(seed)).jumped(first))
        colour = _power(self.covariance, 0.5) / np.where(self.root > 0, self.root, np.inf)
        colour /= np.sqrt(residuals)
        whitened = (curves @ self.whiten).astype(np.float32)
        at_once = max(_BATCH_VALUES // (max(len(curves), residuals) * frames), 1)
        for done in range(0, replicates, at_once):
            normal = random.standard_normal((min(at_once, replicates - done), residuals, frames))
            # The product is the same in either order, and the smaller factor is coloured.
            if len(curves) < residuals:
                yield (whitened @ normal @ colour).astype(np.float32)
            else:
                yield whitened @ (normal @ colour).astype(np.float32)


def _fit_covariance(residuals: Array, complement: Array) -> Array:
    """The covariance C that would leave residuals like these, by the method of moments.

    Residuals are not the noise: projecting by P = N N' shrinks variances and correlates frames,
    so they show P C P. A fixed-point iteration corrects each frame's variance, and the correlations
    at lags 1 and 2, until P C P has the values that are observed.
    """
    projection = complement @ complement.T
    lags = _lags(len(complement))
    rss = np.sum(residuals**2, axis=1)
    residuals = residuals / np.sqrt(np.maximum(rss, _OUTLYING_RSS * np.median(rss)))[:, None]
    observed = complement @ (residuals.T @ residuals) @ complement.T

    lag_one = lag_two = 0.0
    variance = np.ones(len(complement))
    lowest, highest = _LAG_POWERS
    for _ in range(_ITERATIONS):
        # lag_two = lag_one^(2^a), which gives a.
        power = np.log(lag_two) / np.log(lag_one) if lag_two > 0 else highest
        exponent = np.log2(np.clip(power, lowest, highest))
        covariance = lag_one ** (lags**exponent) * np.sqrt(np.outer(variance, variance))
        expected = projection @ covariance @ projection

        # The traces take out the overall level. A frame that the basis nearly fits says little of
        # its own noise, so its correction is damped by P's diagonal, which is 1 - leverage.
        ratio = np.diag(observed) / np.diag(expected) * np.trace(expected) / np.trace(observed)
        variance = np.clip(variance * ratio ** (_RELAXATION * np.diag(projection)), *_VARIANCES)
        step = _RELAXATION * (_autocorrelations(observed) - _autocorrelations(expected))
        lag_one = float(np.clip(lag_one + step[0], 0, _MAX_CORRELATION))
        lag_two = float(np.clip(lag_two + step[1], lag_one**highest, lag_one**lowest))
    return np.asarray(covariance)


def _autocorrelations(covariance: Array) -> Array:
    """The mean correlation of frames 1 apart, and of frames 2 apart."""
    variance = np.diag(covariance) + _LEAST_VARIANCE * np.trace(covariance) / len(covariance)
    correlation = covariance / np.sqrt(np.outer(variance, variance))
    return np.array([np.trace(correlation, lag) / np.trace(correlation) for lag in (1, 2)])


def _lags(frames: int) -> Array:
    """How many frames apart each two frames are."""
    index = np.arange(frames)
    return np.asarray(np.abs(index[:, None] - index))


def _sample(rows: Array) -> Array:
    """At most _MAX_SAMPLE evenly spaced rows."""
    return rows[:: len(rows) // _MAX_SAMPLE + 1]


def _power(matrix: Array, exponent: float) -> Array:
    """A power of a covariance matrix. Eigenvalues that rounding left near 0 are raised first."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    eigenvalues = np.maximum(eigenvalues, _LEAST_EIGENVALUE * eigenvalues[-1])
    return np.asarray(eigenvectors * eigenvalues**exponent @ eigenvectors.T)


def p_from_null(
    observed: Array, null: Array, level: Array | None = None, null_level: Array | None = None
) -> Array:
    """For each observed statistic, the share of the null that is at least as high.

    The observed value counts as one of the null, so p is never 0. The null's distribution varies
    with the noise. So, given noise levels, a value is compared only with the null values whose
    level is in the same one of _STRATA equal groups.
    """
    kept = np.isfinite(null)
    if kept.sum() < _MIN_NULL:
        raise InputError(f"the null has only {kept.sum()} values, too few for a p under 0.05.")
    stratum = np.zeros(len(observed), int)
    null_stratum = np.zeros(len(null), int)
    if level is not None and null_level is not None:
        edges = np.nanquantile(null_level[kept], np.arange(1, _STRATA) / _STRATA)
        stratum = np.searchsorted(edges, level)
        null_stratum = np.searchsorted(edges, null_level)

    p = np.full(len(observed), np.nan, np.float32)
    for one in range(_STRATA):
        alike = kept & (null_stratum == one)
        values = np.sort(null[alike if alike.sum() >= _MIN_STRATUM else kept])
        chosen = (stratum == one) & np.isfinite(observed)
        as_high = len(values) - np.searchsorted(values, observed[chosen])
        p[chosen] = (1 + as_high) / (1 + len(values))
    return p
