"""Tell from their values whether maps cannot be negative, as gamma, pOcc, F and p cannot.

Such maps have a mean above 0 with no release at all, so they must not be tested against 0. Being
positive is no sign of that, since a strong beta is too. But beta scatters evenly about each voxel's
mean, so it falls below 0 about as far as it rises above twice that mean. A map with a floor at 0
does only the latter.
"""

import numpy as np

from gpukin.core.arrays import Array, bounding_box

_FAINT = 0.25  # of a typical voxel's size: fainter ones are mostly what warping spreads about
_OFTEN = 0.02  # of the values are above twice their mean: with fewer, 0 is too far off to judge
_TRACE = 0.05  # negative values that sum to this share of the excess come from interpolation
_RINGING_WIDTH = 2  # mm: the SD of a Gaussian that cancels the ringing of splines and sincs
_LEAST_WIDTH = 0.7  # the same in voxels, where they are large
_CLIPPED = 0.05  # of the values are exactly 0


def is_clipped(values: Array) -> bool:
    """Whether many of the values are exactly 0 and none is below."""
    return bool(values.min() >= 0 and np.mean(values == 0) >= _CLIPPED)


def has_floor(values: Array, mask: Array | None = None, voxel_size: Array | None = None) -> bool:
    """Judge whether maps are of a measure that is never negative, even if they have been warped.

    Parameters
    ----------
    values : ndarray, shape (subjects, voxels)
        One finite map for each subject, in the order of ``volume[mask]``.
    mask : ndarray of bool, shape (x, y, z), optional
        Where those voxels lie. With it and their size in mm, the negative values that cubic or
        sinc interpolation leaves are seen through.
    voxel_size : ndarray, shape (3,), optional

    Returns
    -------
    bool
    """
    if is_clipped(values) or _is_fraction(_clear(values)) or _is_lopsided(_clear(values)):
        return True
    if mask is None or voxel_size is None or values.min() >= 0:
        return False
    return _is_lopsided(_clear(_without_ringing(values, mask, voxel_size)))


def _clear(values: Array) -> Array:
    """Without the faint voxels."""
    sizes = np.abs(values).mean(axis=0, dtype=float)
    return values[:, sizes > _FAINT * np.average(sizes, weights=sizes)]


def _is_fraction(values: Array) -> bool:
    """Whether they lie from 0 to 1, as p and gamma do. A beta under 1% has negative values too."""
    low, high = np.percentile(values, [2, 95])
    return bool(-_TRACE * high <= low and high <= 1 + _TRACE)


def _is_lopsided(values: Array) -> bool:
    """Whether far less lies below 0 than above twice each voxel's mean."""
    levels = np.abs(values).mean(axis=1, keepdims=True)
    relative = values / np.where(levels > 0, levels, 1)  # subjects may differ in overall size
    excess = np.maximum(relative - 2 * np.maximum(relative.mean(axis=0), 0), 0)
    below = np.maximum(-relative, 0)
    return bool(np.mean(excess > 0) >= _OFTEN and below.sum() <= _TRACE * excess.sum())


def _without_ringing(values: Array, mask: Array, voxel_size: Array) -> Array:
    from scipy.ndimage import gaussian_filter

    inside = mask[bounding_box(mask)]
    widths = np.maximum(_RINGING_WIDTH / voxel_size, _LEAST_WIDTH)
    volume, smoothed = np.zeros(inside.shape, np.float32), []
    for one in values:
        volume[inside] = one
        smoothed.append(gaussian_filter(volume, widths)[inside])
    return np.array(smoothed)
