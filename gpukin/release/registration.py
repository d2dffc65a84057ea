"""The position of the head in each frame, from the edges in the image.

A small shift d changes a frame by -d . grad(image). The tracer's kinetics change it too, but within
a small patch they change only its level and its contrast. A release can also take more from one
side of a patch than from the other. So each patch of each frame is fitted with those changes to the
mean image, and with the shift that all patches share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpukin.core.arrays import Array
from gpukin.release.patches import POINTS, Patches

_MOST_PATCHES = 200  # the sharpest: more add time but little precision
_FEWEST_PATCHES = 12  # their disagreement gives the errors, and fewer would not show it
_FEWEST_POINTS = 40  # of a patch's 125, that must lie clear of missing voxels
_MISSING_SHARE = 0.02  # of a point's value that may come from missing voxels
_MASK_SHARE = 0.01  # of a point's value: with this much from the mask, its patch may hold a release
_SCATTER = 0.1  # of the highest activity: it adds to the variance of every patch
_ROUNDING = 1e-4  # of the activity: what varies less than this is only rounding
_LARGEST_POSE = 5  # mm: a prior, which keeps a step near 0 along an axis that no edge shows
_TREND_TERMS = 5  # of a polynomial in log time, which follows a patch's contrast but not its noise
_MOST_ITERATIONS = 10
_SETTLED = 0.15  # mm: a step is right to a few percent, so a smaller one can be the last


@dataclass(frozen=True)
class Poses:
    """Each frame's own estimate, as a translation and then a rotation, all in mm.

    `values` is (frames, 6), and `covariances` is (frames, 6, 6). `flatness` is the ratio of each
    frame's level to its contrast. It falls as the tracer binds, and any error that the kinetics
    cause follows it.
    """

    values: Array
    covariances: Array
    flatness: Array

    @property
    def variances(self) -> Array:
        return np.diagonal(self.covariances, axis1=1, axis2=2)


def rigid_design(offsets: Array) -> Array:
    """The displacement of each point by each of the six parameters, as (points, 3, 6).

    `offsets` is (points, 3), from the centre of rotation, in units of the radius at which a
    rotation is measured.
    """
    turning = np.cross(np.eye(3), offsets[:, None]).swapaxes(1, 2)
    return np.concatenate([np.broadcast_to(np.eye(3), turning.shape), turning], axis=2)


def register(
    volumes: list[Array],
    time: Array,
    weights: Array,
    mask: Array,
    voxel_size: Array,
    radius: float,
    path_of: Callable[[Poses], Array],
) -> Poses | None:
    """Align frames with their weighted mean, by Gauss-Newton steps. None if edges are too few.

    Rotations are about the centre of the mask, and are measured at `radius` mm from it. Each
    step starts from the `path_of` the last poses, so that a noisy frame cannot wander off alone.
    """
    mean, missing = _mean_and_missing(volumes, weights)
    patches = _sharpest(Patches.covering(mean.shape, voxel_size), mean, missing, mask)
    if len(patches) < _FEWEST_PATCHES:
        return None
    may_release = _touches(patches, mask)
    design = rigid_design((patches.centres - np.argwhere(mask).mean(axis=0) * voxel_size) / radius)
    # The odd frames less the even ones have the noise of their mean, but none of its edges.
    odd = np.arange(len(weights)) % 2 == 1
    alternating = weights * np.where(odd, 0.5 / weights[odd].sum(), -0.5 / weights[~odd].sum())
    trends = np.linalg.qr(np.vander(np.log(time / np.median(time)), _TREND_TERMS))[0]
    values = np.zeros((len(volumes), 6))
    for _ in range(_MOST_ITERATIONS):
        extremes = np.unique([values[:, :3].argmin(axis=0), values[:, :3].argmax(axis=0)])
        lost = np.max([patches.sample(missing, design @ pose) for pose in values[extremes]], axis=0)
        usable = _usable(lost)
        samples = np.empty((len(patches), len(POINTS), len(volumes)))
        slopes, noise = np.zeros((2, len(patches), len(POINTS), 3))
        for frame, volume in enumerate(volumes):
            found = usable * patches.sample(volume, design @ values[frame], weights[frame] > 0)
            samples[..., frame] = found[..., 0]
            if weights[frame]:
                slopes += weights[frame] * found[..., 1:]
                noise += alternating[frame] * found[..., 1:]
        basis = _kinetic_changes(samples @ weights[:, None], usable, may_release)
        gradient = slopes * _real_share(_without(basis, slopes), _without(basis, noise))
        effects = _without(basis, gradient @ design + _turned(gradient, radius))
        seen = effects.any(axis=(1, 2)) & basis[..., 1].any(axis=1)
        if seen.sum() < _FEWEST_PATCHES:
            return None
        # Sampling moves a patch without turning it, so that part is added to first order.
        turning = _without(basis, _turned(slopes, radius)) @ values.T
        step = _step(samples[seen], turning[seen], basis[seen], effects[seen], weights, trends)
        poses = replace(step, values=values + step.values)
        path = path_of(poses)
        change = path - weights @ path - values
        values += change
        if np.abs(change).max() < _SETTLED:
            break
    return poses


def _mean_and_missing(volumes: list[Array], weights: Array) -> tuple[Array, Array]:
    """The mean image, and True at the border and where a voxel is not finite or is repeatedly 0."""
    mean = np.zeros_like(volumes[0], np.float32)
    zeros = np.zeros_like(mean, np.int16)
    with np.errstate(invalid="ignore"):
        for volume, weight in zip(volumes, weights.tolist(), strict=True):
            mean += weight * volume
            zeros += volume == 0
    missing = np.ones_like(mean, bool)
    missing[1:-1, 1:-1, 1:-1] = (~np.isfinite(mean) | (zeros > 1))[1:-1, 1:-1, 1:-1]
    return mean, missing


def _usable(lost: Array) -> Array:
    """The points that are clear of missing voxels, in the patches that have enough of them."""
    clear = lost < _MISSING_SHARE
    return np.asarray(clear & (clear.sum(axis=1, keepdims=True) >= _FEWEST_POINTS))


def _touches(patches: Patches, mask: Array) -> Array:
    return np.asarray(patches.sample(mask).max(axis=(1, 2)) > _MASK_SHARE)


def _sharpest(patches: Patches, mean: Array, missing: Array, mask: Array) -> Patches:
    """The patches that say most about a shift, for their noise."""
    usable = _usable(patches.sample(missing))
    found = usable * patches.sample(mean, gradient=True).astype(float)
    basis = _kinetic_changes(found[..., :1], usable, _touches(patches, mask))
    level = np.abs(found[..., 0]).max(axis=1)
    variance = level + _SCATTER * (level.max() or 1)
    information = np.sum(_without(basis, found[..., 1:]) ** 2, axis=(1, 2)) / variance
    best = np.argsort(-information)[:_MOST_PATCHES]
    return patches[best[information[best] > 0]]


def _kinetic_changes(template: Array, usable: Array, may_release: Array) -> Array:
    """An orthonormal basis of how each patch can change in a still head, as (patches, points, 5).

    The first two columns are its level and its contrast. The others tilt its activity along each
    axis, and are 0 unless it may hold a release.
    """
    tilts = template * POINTS * may_release[:, None, None]
    columns = np.concatenate([usable, template, tilts], axis=2)
    basis, triangle = np.linalg.qr(columns)
    lengths = np.diagonal(triangle, axis1=1, axis2=2)[:, None]
    is_new = np.abs(lengths) > _ROUNDING * np.linalg.norm(columns, axis=1, keepdims=True)
    return np.asarray(usable * basis * np.sign(lengths) * is_new)


def _turned(gradient: Array, radius: float) -> Array:
    """How each parameter changes a patch by turning it about its own centre."""
    within = rigid_design(POINTS / radius) - rigid_design(0 * POINTS)
    return np.asarray((gradient.swapaxes(0, 1) @ within).swapaxes(0, 1))


def _real_share(gradient: Array, noise: Array) -> Array:
    """The share of each patch's squared gradient, along each axis, that is not noise.

    Noise would pose as information, and so shrink both the steps and their errors.
    """
    total = np.sum(gradient**2, axis=1, keepdims=True)
    real = np.maximum(total - np.sum(noise**2, axis=1, keepdims=True), 0)
    return np.asarray(real / np.where(total > 0, total, 1))


def _step(
    samples: Array, turning: Array, basis: Array, effects: Array, weights: Array, trends: Array
) -> Poses:
    """The poses that are left in samples of shape (patches, points, frames).

    `effects` is (patches, points, 6): how each parameter changes the samples of the mean image.
    `trends` is an orthonormal basis of smooth courses over the frames.
    """
    level, contrast = np.moveaxis(basis[..., :2].swapaxes(1, 2) @ samples @ trends @ trends.T, 1, 0)
    typical = (contrast @ weights)[:, None]
    gain = contrast / np.where(typical > 0, typical, np.inf)
    residuals = _without(basis, samples) + gain[:, None] * turning

    # The variance of a patch in a frame is a factor for the patch times a factor for the frame.
    squares = np.sum(residuals**2, axis=1) / np.count_nonzero(basis[..., :1], axis=1)
    squares += (_ROUNDING * np.abs(samples).mean()) ** 2
    of_frame = np.median(squares / (squares @ weights)[:, None], axis=0)
    variance = np.outer(np.mean(squares / of_frame, axis=1), of_frame)

    scores = -(residuals.swapaxes(1, 2) @ effects) * (gain / variance)[..., None]
    information = np.einsum("pf,pij->fij", gain**2 / variance, effects.swapaxes(1, 2) @ effects)
    inverse = np.linalg.inv(information + np.eye(6) / _LARGEST_POSE**2)
    shares = np.einsum("fij,pfj->pfi", inverse, scores)
    # Noise is correlated within a patch, so the errors come from how the patches disagree. That is
    # noisy in one frame, so it is averaged with the frame's information, scaled to match.
    disagreement = np.einsum("pfi,pfj->fij", shares, shares)
    ratios = np.diagonal(disagreement, axis1=1, axis2=2) / np.diagonal(inverse, axis1=1, axis2=2)
    scale = np.sqrt(np.maximum(np.median(ratios, axis=0), 1))
    covariances = (disagreement + np.outer(scale, scale) * inverse) / 2
    sharpness = np.sum(effects[..., :3] ** 2, axis=(1, 2)) / variance.mean(axis=1)
    flatness = sharpness @ level / np.maximum(sharpness @ contrast, _ROUNDING * sharpness @ level)
    return Poses(shares.sum(axis=0), covariances, flatness)


def _without(basis: Array, columns: Array) -> Array:
    return np.asarray(columns - basis @ (basis.swapaxes(1, 2) @ columns))
