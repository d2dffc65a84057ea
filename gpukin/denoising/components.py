"""The noise of each frame, and the few curves of which a scan's signal is made."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames

FEWEST_FRAMES = 10
_FEWEST_COMPONENTS, _MOST_COMPONENTS = 5, 12
_NOISE_SHARE = 0.45  # of the components, at least, are left over to measure the noise
_NOISELESS = 1e-3  # of the largest frame's typical value: a frame with less noise has none
_SIGNAL = 2.0  # times the median eigenvalue, above which a component holds signal
_UNEVEN = 30  # the largest ratio among the eigenvalues of noise; signal's fall far faster
_REFINEMENTS = 5
_HOT_PERCENTILE = 95
_WASHOUTS = 8  # rates, from a third of the reciprocal of the scan's length to 1 per minute
_PRIOR_WEIGHT = 1.5  # times the noise: generic kinetics decide only where the data show little


class Unmeasurable(Exception):
    """The noise cannot be measured. The message completes "not denoised, as ..."."""


@dataclass(frozen=True)
class Components:
    """An orthonormal basis of curves, for frames that have been scaled to equal noise.

    The first is the mean curve, and the first `signal` hold all that differs between voxels but
    noise. The others hold only noise, with the scan's own level and correlation in space.
    """

    frames: Array
    """The numbers of the frames that have noise. The others are left as they are."""
    noise: Array
    """The standard deviation of a typical voxel in each of them."""
    basis: Array
    """(frames, components)"""
    signal: int

    @property
    def analysis(self) -> Array:
        """The matrix from a curve to its amount of each component."""
        return np.asarray(self.basis.T / self.noise, np.float32)

    @property
    def synthesis(self) -> Array:
        """The matrix from the amounts of the signal's components back to a curve."""
        return np.asarray(self.noise[:, None] * self.basis[:, : self.signal], np.float32)


def find_components(frames: Frames, usable: Array, voxels: Array, cubes: Array) -> Components:
    """Measure the noise and find the components.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    usable : ndarray of int
        The frames that may be used.
    voxels : ndarray, shape (frames, voxels)
        A sample of the curves.
    cubes : ndarray, shape (frames, cubes)
        The mean curves of small cubes, in which weak components stand out better from the noise.
    """
    voxels = voxels[usable] * outlier_scale(voxels[usable])
    moments = voxels @ voxels.T / voxels.shape[1]
    noisy = _unexplained(moments) > _NOISELESS**2 * np.diag(moments).max()
    if np.count_nonzero(noisy) < FEWEST_FRAMES:
        raise Unmeasurable("the scan has no noise of its own in each frame")
    kept = usable[noisy]
    noise = _frame_noise(moments[np.ix_(noisy, noisy)])
    mean = voxels[noisy].mean(axis=1)
    generic = _generic_kinetics(frames[kept], mean) / noise[:, None]
    basis, signal = _basis(mean / noise, cubes[kept] / noise[:, None], generic)
    return Components(kept, noise, basis, signal)


def outlier_scale(vectors: Array) -> Array:
    """A factor for each column that shortens the longest, so that no hot organ sets a variance."""
    lengths = np.linalg.norm(vectors, axis=0)
    longest = 2 * np.percentile(lengths, _HOT_PERCENTILE) + np.finfo(np.float32).tiny
    return np.asarray(longest / np.maximum(lengths, longest))


def _unexplained(moments: Array) -> Array:
    """The variance of each frame that no combination of the others predicts."""
    ridge = (1e-3 * _NOISELESS) ** 2 * np.diag(moments).max()
    return np.asarray(1 / np.diag(np.linalg.inv(moments + ridge * np.eye(len(moments)))))


def _frame_noise(moments: Array) -> Array:
    """Each frame's standard deviation, by factor analysis: noise is what frames do not share."""
    variance = _unexplained(moments)
    for _ in range(_REFINEMENTS):
        values, vectors = np.linalg.eigh(moments / np.sqrt(np.outer(variance, variance)))
        of_noise = values < _SIGNAL * np.median(values)
        shares = vectors[:, of_noise] ** 2
        variance = variance * (shares @ values[of_noise]) / shares.sum(axis=1)
    if np.median(values) > _UNEVEN * values[len(values) // 8]:
        raise Unmeasurable("its frames are not independent, as after smoothing in time")
    return np.asarray(np.sqrt(variance))


def _generic_kinetics(frames: Frames, mean: Array) -> Array:
    """Curves (frames, curves) that span what a compartment can make of the mean curve."""
    lag = np.maximum(frames.mid[:, None] - frames.mid, 0)
    earlier = np.tri(len(frames)) - np.eye(len(frames)) / 2
    rates = np.geomspace(1 / 3 / frames.end[-1], 1, _WASHOUTS)
    slower = [earlier * np.exp(-rate * lag) @ (mean * frames.duration) for rate in rates]
    return np.column_stack([np.gradient(mean, frames.mid), *slower])


def _basis(mean: Array, cubes: Array, generic: Array) -> tuple[Array, int]:
    """The mean curve, then the cubes' principal components; and how many hold the signal.

    One small lesion does not show among the principal components. So where those are only noise,
    the directions of generic kinetics come first.
    """
    count = len(mean)
    others = np.linalg.svd(mean[:, None])[0][:, 1:]  # every direction orthogonal to the mean
    shapes = others.T @ cubes
    plain, robust = (one @ one.T for one in (shapes, shapes * outlier_scale(shapes)))
    values = np.linalg.eigvalsh(plain)
    chance = (1 + np.sqrt(count / cubes.shape[1])) ** 2  # the largest eigenvalue of pure noise
    found = 1 + int(np.count_nonzero(values > _SIGNAL * chance * np.median(values)))
    most = min(_MOST_COMPONENTS, int((1 - _NOISE_SHARE) * count))
    signal = min(max(found + 1, _FEWEST_COMPONENTS), most)

    generic = others.T @ generic
    directions = np.linalg.svd(generic / np.linalg.norm(generic, axis=0))[0][:, :signal]
    prior = directions / (1 + np.arange(signal) / 3) @ directions.T
    prior *= np.median(values) * (_PRIOR_WEIGHT + 1.5 * (chance - 1))
    vectors = np.linalg.eigh(plain + prior)[1][:, ::-1]
    # The shapes of hot organs and vessels are kept, but those of ordinary tissue lead.
    leading = vectors[:, : signal - 1]
    order = np.linalg.eigh(leading.T @ (robust + prior) @ leading)[1][:, ::-1]
    vectors[:, : signal - 1] = leading @ order
    return np.column_stack([mean / np.linalg.norm(mean), others @ vectors]), signal
