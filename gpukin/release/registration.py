"""The position of the head in each frame, from the edges in the image.

A small shift d changes a frame by -d . grad(image). The tracer's kinetics and a release change it
too, but within a small patch they change only its level and its contrast. So each patch of each
frame is fitted with a level, a multiple of the mean image, and the shift that all patches share.
"""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array
from gpukin.release.patches import SPACING, Patches

_MOST_PATCHES = 200  # the sharpest: more add time but little precision
_FEWEST_PATCHES = 12  # their disagreement gives the errors, and fewer would not show it
_FEWEST_POINTS = 40  # of a patch's 125, that must lie clear of missing voxels
_MISSING_SHARE = 0.02  # of a point's value that may come from missing voxels
_SCATTER = 0.1  # of the highest activity: it adds to the variance of every patch
_ROUNDING = 1e-4  # of the mean activity: the noise that is assumed in an image that has none
_LARGEST_POSE = 20  # mm: a prior, which keeps a pose near 0 along an axis that no edge shows
_MOST_ITERATIONS = 12
_SETTLED = 0.5  # standard errors: a smaller step is the last


@dataclass(frozen=True)
class Poses:
    """Each frame's own estimate, as a translation and then a rotation, all in mm.

    `values` and their `variances` are (frames, 6). `flatness` is the ratio of each frame's level to
    its contrast. It falls as the tracer binds, and any error that the kinetics cause follows it.
    """

    values: Array
    variances: Array
    flatness: Array


def rigid_design(offsets: Array) -> Array:
    """The displacement of each point by each of the six parameters, as (points, 3, 6).

    `offsets` is (points, 3), from the centre of rotation, in units of the radius at which a
    rotation is measured.
    """
    turning = np.cross(np.eye(3), offsets[:, None]).swapaxes(1, 2)
    return np.concatenate([np.broadcast_to(np.eye(3), turning.shape), turning], axis=2)


def register(
    volumes: list[Array], weights: Array, voxel_size: Array, centre: Array, radius: float
) -> Poses | None:
    """Align frames with their weighted mean, by Gauss-Newton steps. None if edges are too few."""
    mean, missing = _mean_and_missing(volumes, weights)
    patches = _sharpest(Patches.covering(mean.shape, voxel_size), mean, missing)
    if len(patches.centres) < _FEWEST_PATCHES:
        return None
    design = rigid_design((patches.centres - centre) / radius)
    values = np.zeros((len(volumes), 6))
    for _ in range(_MOST_ITERATIONS):
        samples = [
            patches.sample(volume, design @ pose)
            for volume, pose in zip(volumes, values, strict=True)
        ]
        extremes = values[np.r_[values[:, :3].argmin(axis=0), values[:, :3].argmax(axis=0)]]
        lost = np.max([patches.sample(missing, design @ pose) for pose in extremes], axis=0)
        step = _step(np.stack(samples, axis=-1), lost < _MISSING_SHARE, weights, design)
        if step is None:
            return None
        change = step.values - weights @ step.values
        values += change
        if np.all(change**2 < _SETTLED**2 * step.variances):
            break
    assert step
    return Poses(values, step.variances, step.flatness)


def _mean_and_missing(volumes: list[Array], weights: Array) -> tuple[Array, Array]:
    """The mean image, and 1 at the border and where a voxel is not finite or is 0 repeatedly."""
    mean = np.zeros_like(volumes[0], np.float32)
    zeros = np.zeros_like(mean, np.int16)
    with np.errstate(invalid="ignore"):
        for volume, weight in zip(volumes, weights.tolist(), strict=True):
            mean += weight * volume
            zeros += volume == 0
    missing = np.ones_like(mean)
    missing[1:-1, 1:-1, 1:-1] = (~np.isfinite(mean) | (zeros > 1))[1:-1, 1:-1, 1:-1]
    return mean, missing


def _sharpest(patches: Patches, mean: Array, missing: Array) -> Patches:
    """The patches that say most about a shift, for their noise."""
    usable = patches.sample(missing) < _MISSING_SHARE
    enough = usable.sum(axis=(1, 2, 3)) >= _FEWEST_POINTS
    if not enough.any():
        return patches[enough]
    template = patches[enough].sample(mean).astype(float)
    _, gradient = _columns(template, usable[enough])
    level = np.abs(template).mean(axis=(1, 2, 3))
    information = np.sum(gradient**2, axis=(1, 2)) / (level + _SCATTER * level.max())
    return patches[enough][np.argsort(-information)[:_MOST_PATCHES]]


def _columns(template: Array, usable: Array) -> tuple[Array, Array]:
    """Each patch's orthonormal level and contrast, and what they leave of its gradient.

    They are (patches, points, 2) and (patches, points, 3), and are 0 at points that are not usable.
    """
    shape = (len(template), -1, 1)
    gradient = _slopes(template, usable)
    kept = usable.reshape(shape) & np.isfinite(gradient).all(axis=2, keepdims=True)
    gradient = np.where(kept, gradient, 0)
    level = _normalized(kept.astype(float))
    contrast = _normalized(_without(level, kept * template.reshape(shape)))
    basis = np.concatenate([level, contrast], axis=2)
    return basis, _without(basis, gradient)


def _step(samples: Array, usable: Array, weights: Array, design: Array) -> Poses | None:
    """The poses that are left in samples of shape (patches, x, y, z, frames)."""
    samples = samples.astype(float)
    basis, gradient = _columns(samples @ weights, usable)
    gradient *= _reliability(gradient, samples, usable, basis, weights)
    seen = gradient.any(axis=(1, 2))
    if seen.sum() < _FEWEST_PATCHES:
        return None
    basis, gradient = basis[seen], gradient[seen] @ design[seen]
    kept = basis[..., :1] > 0
    samples = kept * samples[seen].reshape(len(basis), -1, len(weights))
    level, contrast = np.moveaxis(basis.swapaxes(1, 2) @ samples, 1, 0)
    gain = contrast / np.maximum(contrast @ weights, np.finfo(float).tiny)[:, None]
    residuals = _without(basis, samples)

    # The variance of a patch in a frame is a factor for the patch times a factor for the frame.
    squares = np.sum(residuals**2, axis=1) / kept.sum(axis=1)
    squares += (_ROUNDING * np.abs(samples).mean()) ** 2
    of_frame = np.median(squares / (squares @ weights)[:, None], axis=0)
    variance = np.outer(np.mean(squares / of_frame, axis=1), of_frame)

    scores = -(residuals.swapaxes(1, 2) @ gradient) * (gain / variance)[..., None]
    information = np.einsum("pf,pij->fij", gain**2 / variance, gradient.swapaxes(1, 2) @ gradient)
    inverse = np.linalg.inv(information + np.eye(6) / _LARGEST_POSE**2)
    shares = np.einsum("fij,pfj->pfi", inverse, scores)
    # Noise is correlated within a patch, so the errors come from how the patches disagree. They are
    # no less than what the frame's information gives, on the scale of the other frames.
    disagreement = np.sum(shares**2, axis=0)
    expected = np.diagonal(inverse, axis1=1, axis2=2)
    scale = np.maximum(np.median(disagreement / expected, axis=0), 1)
    variances = np.maximum(disagreement, scale * expected)
    sharpness = np.sum(gradient[..., :3] ** 2, axis=(1, 2)) / variance.mean(axis=1)
    return Poses(shares.sum(axis=0), variances, sharpness @ level / (sharpness @ contrast))


def _reliability(
    gradient: Array, samples: Array, usable: Array, basis: Array, weights: Array
) -> Array:
    """The share of each patch's squared gradient, along each axis, that is not noise.

    Noise would pose as information, and so shrink both the steps and their errors. The odd frames
    less the even ones have the noise of their mean, but none of its edges.
    """
    odd = np.arange(len(weights)) % 2 == 1
    difference = weights * np.where(odd, 0.5 / weights[odd].sum(), -0.5 / weights[~odd].sum())
    slopes = np.nan_to_num(_slopes(samples @ difference, usable)) * (basis[..., :1] > 0)
    noise = np.sum(_without(basis, slopes) ** 2, axis=1, keepdims=True)
    total = np.sum(gradient**2, axis=1, keepdims=True)
    return np.asarray(np.maximum(total - noise, 0) / np.where(total > 0, total, 1))


def _slopes(patches: Array, usable: Array) -> Array:
    """The gradient, as (patches, points, 3). It is NaN beside a point that is not usable."""
    slopes = np.gradient(np.where(usable, patches, np.nan), SPACING, axis=(1, 2, 3))
    return np.stack(slopes, axis=-1).reshape(len(patches), -1, 3)


def _normalized(columns: Array) -> Array:
    length = np.linalg.norm(columns, axis=1, keepdims=True)
    return np.asarray(columns / np.where(length > 0, length, 1))


def _without(basis: Array, columns: Array) -> Array:
    return np.asarray(columns - basis @ (basis.swapaxes(1, 2) @ columns))
