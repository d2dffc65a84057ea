"""A generous mask of the head, from the time-averaged image."""

import numpy as np

from gpukin.core.arrays import Array, to_host
from gpukin.core.errors import InputError

_SHARE, _PERCENTILE = 0.1, 98
_SAMPLE = 200_000  # voxels: enough for that percentile


def head_mask(mean: Array) -> Array:
    """Find the head in a time-averaged image.

    It is the voxels above a tenth of the 98th percentile of the positive ones, without lone
    specks and with holes filled.

    Parameters
    ----------
    mean : ndarray, shape (x, y, z)
        The image's mean over time, in any unit.

    Returns
    -------
    ndarray of bool, shape (x, y, z)
    """
    mean = to_host(mean)
    positive = mean[mean > 0]
    if not positive.size:
        raise InputError("no voxel has any activity. Check that it is the right file.")
    threshold = _SHARE * np.percentile(positive[:: positive.size // _SAMPLE + 1], _PERCENTILE)
    core = mean > threshold
    in_bright_neighbourhood = _neighbourhood_sum(mean) > 27 * threshold
    core &= _neighbourhood_sum(in_bright_neighbourhood)
    if not core.any():
        raise InputError("no head was found in it. Give --mask.")
    enclosed = np.ones_like(core)
    for axis in np.flatnonzero(np.array(core.shape) > 2):
        enclosed &= _between(core, int(axis))
    return np.asarray(core | enclosed)


def _neighbourhood_sum(volume: Array) -> Array:
    """Over 3 x 3 x 3 voxels, which dilates a mask. SciPy's filters take longer to import."""
    for axis in range(volume.ndim):
        source = np.moveaxis(volume, axis, 0)
        total = source.copy(order="K")
        total[1:] += source[:-1]
        total[:-1] += source[1:]
        total[0] += source[0]
        total[-1] += source[-1]
        volume = np.moveaxis(total, 0, axis)
    return volume


def _between(core: Array, axis: int) -> Array:
    """Whether a voxel has some of the core on both sides along an axis."""
    before, after = (np.moveaxis(core.copy(order="K"), axis, 0) for _ in range(2))
    for step in range(1, len(before)):
        before[step] |= before[step - 1]
        after[-step - 1] |= after[-step]
    return np.moveaxis(before & after, 0, axis)
