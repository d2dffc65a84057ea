"""The noise in the curves of a mask: in each pooled voxel, and in their mean.

It is learned from residuals, the part of each curve that neither a baseline nor a release can
explain. See `gpukin.models.null`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.models.null import Noise
from gpukin.release.baseline_terms import RATES, USUAL_RATE, Terms
from gpukin.release.frame_covariance import fit_covariance, with_white_share

Pool = Callable[[Array], Array]

LEAST_ACTIVITY = 0.05  # of the peak: the first frames, near 0, still have noise
_FALL_COLUMNS = 4  # that span most of any fall
_FEWEST_RESIDUALS = 4
_DENOISED = 0.15  # a correlation of neighbouring frames that counting cannot give

# No model is exact. These errors are assumed even in a scan without noise.
_VOXEL_ERROR = 0.002  # of the activity
_MEAN_ERROR = 0.0007
_NEGLIGIBLE = 0.01  # of that error's variance in a voxel: less noise is not worth a model
_EARLY_ERROR = 0.02  # of the peak, at injection: it stands for delay and dispersion
_EARLY_DECAY = 2  # minutes

_SMOOTH_FROM = 8  # minutes, after which these exponentials fit any reference curve
_REFERENCE_RATES = 0, 0.02, 0.06, 0.15, 0.35
_MOST_FROM_REFERENCE = 0.75  # of the variance of the mean curve's residuals


def whitener(covariance: Array, used: Array) -> Array:
    """The matrix that takes a curve to independent values of variance 1, from its used frames."""
    lower = np.linalg.cholesky(covariance[used][:, used])
    matrix = np.zeros((len(lower), len(used)))
    matrix[:, used] = np.linalg.inv(lower)
    return matrix


def colouring(covariance: Array) -> Array:
    """The matrix that gives rows of independent values of variance 1 this covariance."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(np.maximum(variances, 0)) @ axes.T)


def unexplained(columns: Array, by: Array) -> Array:
    """What is left of some columns after their regression on others."""
    basis = np.linalg.qr(by)[0]
    return np.asarray(columns - basis @ (basis.T @ columns))


@dataclass(frozen=True)
class MaskNoise:
    """The noise of one scan. Covariances are (frames, frames), in the squared units of the curves.

    Attributes
    ----------
    frames : Noise
        The covariance that all the unpooled curves share, and how to get their residuals.
    shape : ndarray
        The covariance of an unweighted curve whose residuals have a variance of 1.
    pooled_variance : float
        A typical pooled curve's multiple of it.
    early_error : ndarray
        What the model's own error in the first minutes adds to any curve's covariance.
    levels : ndarray, shape (voxels,)
        Each pooled curve's variance, against that of a typical one.
    patterns : ndarray, shape (voxels, residuals)
        Maps of the pooled curves' residuals, scaled to the variances `levels`.
    independent : float
        How many independent voxels those maps hold.
    mean : ndarray
        The covariance of the mask's mean curve, up to a factor.
    mean_error : ndarray
        What the model's own error adds to it.
    above_error : float
        The unpooled curves' variance, as a multiple of the model's error in a voxel.
    """

    frames: Noise
    shape: Array
    pooled_variance: float
    early_error: Array
    levels: Array
    patterns: Array
    independent: float
    mean: Array
    mean_error: Array
    above_error: float

    @classmethod
    def of(cls, terms: Terms, curves: Array, pool: Pool) -> "MaskNoise":
        """Learn the noise of `curves`, and of what `pool` makes of them."""
        model, mean = terms.model, curves.mean(axis=0)
        used = model.weights > 0
        activity = np.maximum(mean, LEAST_ACTIVITY * mean.max())
        weights = model.weights * activity.mean() / activity
        root = np.sqrt(weights)
        signal = _signal_basis(terms, mean, root)
        counting = np.diag(used / np.where(used, weights, 1))
        error_level = np.median((_VOXEL_ERROR * activity[used]) ** 2 * weights[used])

        departures = curves - mean
        complement = _to_residuals(counting, signal, used)
        plain_residuals = departures @ complement
        level = np.median(np.mean(plain_residuals**2, axis=1))
        shape = counting
        if level > _NEGLIGIBLE * error_level:
            fitted = _covariance(model.frames, counting, plain_residuals, complement, pool)
            shape = (level * fitted + error_level * counting) / (level + error_level)
        to_residuals = _to_residuals(shape, signal, used)
        frames = Noise(root, shape * np.outer(root, root), to_residuals)

        residuals = departures @ to_residuals
        errors = pool(np.random.default_rng(0).standard_normal(residuals.shape))
        patterns = pool(residuals) + errors * np.sqrt(error_level / np.mean(errors**2))
        patterns -= patterns.mean(axis=0)
        levels = pool(np.mean(patterns**2, axis=1))
        typical = levels.mean()
        early = np.diag((_EARLY_ERROR * mean.max() * np.exp(-model.frames.mid / _EARLY_DECAY)) ** 2)
        return cls(
            frames=frames,
            shape=shape,
            pooled_variance=typical,
            early_error=early,
            levels=levels / typical,
            patterns=patterns / np.sqrt(typical),
            independent=_independent_rows(patterns / np.sqrt(levels)[:, None]),
            mean=with_white_share(shape, mean, to_residuals),
            mean_error=np.diag((_MEAN_ERROR * activity) ** 2),
            above_error=float(level / error_level),
        )

    @cached_property
    def voxel(self) -> Array:
        """The covariance of a typical pooled curve."""
        return self.pooled_variance * self.shape + self.early_error

    def mean_level(self, curve: Array, signal: Array) -> float:
        """A mean curve's multiple of `mean`, from its residuals beside the columns of `signal`."""
        white, coloured = self._for_mean
        residuals = unexplained(np.column_stack([white @ curve, coloured]), white @ signal)
        return float(np.sum(residuals[:, 0] ** 2) / np.sum(residuals[:, 1:] ** 2))

    @cached_property
    def _for_mean(self) -> tuple[Array, Array]:
        """A whitener that discounts the first minutes, and the root of `mean` after it."""
        rough = self.pooled_variance / self.independent * self.mean
        white = whitener(rough + self.early_error, self.frames.root > 0)
        return white, white @ colouring(self.mean)

    def with_reference(
        self, terms: Terms, mean: Array, transfer: Array, level: float
    ) -> "MaskNoise":
        """Allow for noise in the reference, which every voxel's baseline carries alike.

        `transfer` takes the reference to the baseline of the `mean` curve, whose residuals have
        `level` times the covariance `self.mean`. The reference's share of that is judged from its
        own roughness. It counts for more than the rest, since the convolution makes it slow.
        """
        model = terms.model
        late = (model.frames.start >= _SMOOTH_FROM) & (model.weights > 0)
        freedom = late.sum() - len(_REFERENCE_RATES)
        if freedom < _FEWEST_RESIDUALS or not level > 0:
            return self
        least = LEAST_ACTIVITY * mean.max()
        ratio = np.sqrt(np.maximum(model.reference, least) / np.maximum(mean, least))
        own = self.mean * np.outer(ratio, ratio)
        white = whitener(own, late)
        decays = np.exp(-np.outer(model.frames.mid, _REFERENCE_RATES))
        roughness = np.sum(unexplained(white @ model.reference, white @ decays) ** 2) / freedom

        carried = transfer @ own @ transfer.T
        to_residuals = self.frames.whiten
        seen = np.mean(np.diag(to_residuals.T @ carried @ to_residuals))
        share = min(roughness * seen / level, _MOST_FROM_REFERENCE)
        return replace(self, mean=(1 - share) * self.mean + share * carried / seen)


def _signal_basis(terms: Terms, mean: Array, root: Array) -> Array:
    """Columns that span any baseline, and most of any fall, as far as the frames allow."""
    falls = root[:, None] * terms.falls(mean, RATES[USUAL_RATE])
    falls = unexplained(falls, root[:, None] * terms.spanning)
    falls *= np.exp(terms.shapes.log_prior / 4) / np.linalg.norm(falls, axis=0)
    spare = np.count_nonzero(root) - terms.spanning.shape[1] - _FEWEST_RESIDUALS
    if spare < 1:
        fitted = np.count_nonzero(root)
        raise InputError(f"a null needs {fitted - spare + 1} fitted frames, not {fitted}.")
    count = min(_FALL_COLUMNS, spare, falls.shape[1])
    leading = np.linalg.eigh(falls @ falls.T)[1][:, -count:]
    return np.column_stack([terms.spanning, leading / np.where(root > 0, root, np.inf)[:, None]])


def _covariance(
    frames: Frames, counting: Array, residuals: Array, complement: Array, pool: Pool
) -> Array:
    """The covariance between frames, scaled so that it gives residuals of variance 1.

    Single voxels give it most precisely. But a denoiser treats wide and narrow patterns of noise
    differently, so where frames are correlated it is fitted to the pooled voxels.
    """
    fitted = fit_covariance(frames, np.diag(counting), residuals, complement)
    deviations = np.sqrt(np.diag(fitted))
    if np.trace(fitted, 1) > _DENOISED * (deviations[1:] @ deviations[:-1]):
        fitted = fit_covariance(frames, np.diag(counting), pool(residuals), complement)
    return np.asarray(fitted / np.mean(np.diag(complement.T @ fitted @ complement)))


def _to_residuals(covariance: Array, signal: Array, used: Array) -> Array:
    """The matrix that takes curves to independent residuals of variance 1, free of the signal."""
    white = whitener(covariance, used)
    return np.asarray(white.T @ np.linalg.svd(white @ signal)[0][:, signal.shape[1] :])


def _independent_rows(columns: Array) -> float:
    """Independent columns with n independent rows have correlations of variance 1 / n."""
    correlations = np.corrcoef(columns.T)[np.triu_indices(columns.shape[1], 1)]
    return float(min(1 / np.mean(correlations**2), len(columns)))
