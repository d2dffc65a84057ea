"""Noise like that of a scan's own curves, and p values from a null."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, checked_seed
from gpukin.core.frames import Frames
from gpukin.forward.blocks import Blocks
from gpukin.forward.curve import Curve

_NULL_CURVES = 120_000
_STRATA = 6
_ENOUGH_CURVES = 40  # to learn more about the noise than the weights say


def null_sizes(curves: int) -> tuple[int, int]:
    """How many of the curves to simulate about, and how many times each."""
    count = min(curves, _NULL_CURVES // 60)
    return count, min(_NULL_CURVES // count, 5000)


def residual_basis(frames: Frames, reference: Array, task: Blocks) -> Array:
    """Columns that span any curve with or without release, nearly: what they leave is noise."""
    rates = np.geomspace(0.015, 1, 6)
    convolved = Curve.through_means(frames, reference).convolved(frames, rates)
    return np.column_stack([reference, convolved, convolved[:, 1] * task.predictor(frames)])


@dataclass(frozen=True)
class Noise:
    """The covariance between the fitted frames that all the curves share, up to each one's level.

    The correlation of frames k apart is r^(k^a), which covers filtered noise of both usual kinds.
    """

    root: Array
    """Of the weights."""
    covariance: Array
    """Of the weighted curve."""
    whiten: Array
    """Takes a curve to independent residuals: (frames, fewer)."""

    @classmethod
    def of(cls, curves: Array, weights: Array, basis: Array) -> "Noise":
        root, used = np.sqrt(weights), weights > 0
        if used.sum() < basis.shape[1] + 4:
            raise InputError(f"a null needs {basis.shape[1] + 4} fitted frames, not {used.sum()}.")
        beyond = np.linalg.svd((root[:, None] * basis)[used])[0][:, basis.shape[1] :]
        residuals = (root * curves)[:, used] @ beyond
        residuals = residuals[np.isfinite(residuals).all(axis=1) & residuals.any(axis=1)]
        own = np.eye(used.sum())
        if len(residuals) >= _ENOUGH_CURVES:
            own = _matched(residuals[:: len(residuals) // 20_000 + 1], beyond)
        covariance, whiten = np.zeros((len(root),) * 2), np.zeros((len(root), beyond.shape[1]))
        covariance[np.ix_(used, used)] = own
        whiten[used] = root[used, None] * beyond @ _power(beyond.T @ own @ beyond, -0.5)
        return cls(root, covariance, whiten)

    def plain(self, curves: Array) -> Array:
        """A typical curve's covariance, with the weights taken as right: misfit cannot bend it."""
        spread, count = np.sqrt(np.diag(self.covariance)), len(self.root)
        pairs = spread[1:] * spread[:-1]
        first = min(np.median(np.diag(self.covariance, 1)[pairs > 0] / pairs[pairs > 0]), 0.7)
        shape = first ** (np.subtract.outer(np.arange(count), np.arange(count)) ** 2.0)
        beyond = np.linalg.qr(self.whiten / np.where(self.root > 0, self.root, 1)[:, None])[0]
        weighted = self.root * curves[:: len(curves) // 20_000 + 1]
        left = max(
            np.median(np.sum((weighted @ beyond) ** 2, axis=1)), 1e-12 * np.max(weighted) ** 2
        )
        return np.asarray(shape * left / np.trace(beyond.T @ shape @ beyond))

    def variance(self, curves: Array) -> Array:
        """Each curve's multiple of the covariance."""
        return np.concatenate(
            [np.mean((curves[s] @ self.whiten) ** 2, axis=1) for s in spans(len(curves), 1 << 14)]
        )

    def relative_level(self, curves: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(
                np.sqrt(self.variance(curves)) / np.abs(curves @ self.root.astype(curves.dtype))
            )

    def draw(self, curves: Array, replicates: int, seed: int, first: int = 0) -> Array:
        """Fresh noise for each curve, as (replicates, curves, frames).

        A replicate is one random mixture of every curve's own residuals, so it keeps their
        levels and their correlation in space.
        """
        frames, kept = self.whiten.shape
        random = np.random.Generator(np.random.Philox(checked_seed(seed)).jumped(first))
        colour = _power(self.covariance, 0.5) / np.where(self.root > 0, self.root, np.inf)
        mixtures = random.standard_normal((replicates, kept, frames)) @ (colour / np.sqrt(kept))
        return np.asarray(np.matmul(curves @ self.whiten, mixtures, dtype=np.float32))


def _matched(residuals: Array, beyond: Array) -> Array:
    """The covariance whose residuals have these ones' variances and two first autocorrelations."""
    count = len(beyond)
    apart, maker = np.abs(np.subtract.outer(*[np.arange(count)] * 2)), beyond @ beyond.T
    level = np.sum(residuals**2, axis=1)
    residuals = residuals / np.sqrt(np.maximum(level, 2 * np.median(level)))[:, None]
    seen = beyond @ (residuals.T @ residuals) @ beyond.T

    def lags(covariance: Array) -> Array:
        scale = np.diag(covariance) + 1e-3 * np.trace(covariance) / count
        unit = covariance / np.sqrt(np.outer(scale, scale))
        return np.array([np.trace(unit, k) / np.trace(unit) for k in (1, 2)])

    first, second, variance = 0.0, 0.0, np.ones(count)
    for _ in range(40):
        shape = np.log(second) / np.log(first) if second > 0 else 4
        covariance = first ** (apart ** np.log2(np.clip(shape, 2, 3.9))) * np.sqrt(
            np.outer(variance, variance)
        )
        expected = maker @ covariance @ maker
        ratio = np.diag(seen) / np.diag(expected) * np.trace(expected) / np.trace(seen)
        variance = np.clip(variance * ratio ** (0.7 * np.diag(maker)), 1e-3, 1e3)
        first, second = np.array([first, second]) + 0.7 * (lags(seen) - lags(expected))
        first = float(np.clip(first, 0, 0.92))
        second = float(np.clip(second, first**3.9, first**2))
    return np.asarray(covariance)


def _power(matrix: Array, exponent: float) -> Array:
    levels, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(levels, 1e-9 * levels[-1]) ** exponent @ axes.T)


def p_from_null(
    observed: Array, null: Array, level: Array | None = None, null_level: Array | None = None
) -> Array:
    """The share of the null that is at least as high; of the part with like noise, given levels."""
    kept, p = np.isfinite(null), np.full(len(observed), np.nan, np.float32)
    if kept.sum() < 20:
        raise InputError(f"the null has only {kept.sum()} values, too few for a p under 0.05.")
    stratum, null_stratum = np.zeros(len(observed), int), np.zeros(len(null), int)
    if level is not None and null_level is not None:
        edges = np.nanquantile(null_level[kept], np.arange(1, _STRATA) / _STRATA)
        stratum, null_stratum = np.searchsorted(edges, level), np.searchsorted(edges, null_level)
    for one in range(_STRATA):
        own = kept & (null_stratum == one)
        values = np.sort(null[own if own.sum() >= 1000 else kept])
        chosen = (stratum == one) & np.isfinite(observed)
        p[chosen] = (1 + len(values) - np.searchsorted(values, observed[chosen])) / (
            1 + len(values)
        )
    return p
