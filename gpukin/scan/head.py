"""A generous mask of the head, from the time-averaged image."""

import numpy as np

from gpukin.core.arrays import Array, to_host
from gpukin.core.errors import InputError
from gpukin.io.zero_fill import enclosed_along
from gpukin.models.mean_curves import TYPICAL_VOXEL, tissue_level

_SHARE, _PERCENTILE = 0.1, 98
_SAMPLE = 200_000  # voxels: enough for that percentile
_HOT = 3  # times the level of tissue, above which voxels do not count towards that percentile
_APART = 2  # voxels between two whose difference shows the noise


def head_mask(mean: Array, voxel_volume: float = TYPICAL_VOXEL) -> Array:
    """Find the head in a time-averaged image.

    It is the voxels above a tenth of the 98th percentile of the positive ones, without lone
    specks and with holes filled. A bladder or a gland does not count towards that percentile.

    Parameters
    ----------
    mean : ndarray, shape (x, y, z)
        The image's mean over time, in any unit.
    voxel_volume : float, optional
        In cubic millimetres. It tells how many voxels a hot organ can have.

    Returns
    -------
    ndarray of bool, shape (x, y, z)
    """
    mean = to_host(mean)
    positive = mean[mean > 0]
    if not positive.size:
        raise InputError("no voxel has any activity. Check that it is the right file.")
    step = positive.size // _SAMPLE + 1
    sample = positive[::step]
    ceiling = _HOT * tissue_level(sample, _noise(mean), step * voxel_volume)
    threshold = _SHARE * np.percentile(sample[sample <= ceiling], _PERCENTILE)
    core = mean > threshold
    in_bright_neighbourhood = neighbourhood_sum(mean) > 27 * threshold
    core &= neighbourhood_sum(in_bright_neighbourhood)
    if not core.any():
        raise InputError("no head was found in it. Give --mask.")
    enclosed = np.ones_like(core)
    for axis in np.flatnonzero(np.array(core.shape) > 2):
        enclosed &= enclosed_along(core, int(axis))
    return np.asarray(core | enclosed)


def _noise(volume: Array) -> float:
    """About the standard deviation of a typical voxel that is not 0."""
    flat = volume.ravel(order="K")
    step = len(flat) // _SAMPLE + 1
    one, other = flat[:-_APART:step], flat[_APART::step]
    differences = np.abs(one - other)[(one != 0) & (other != 0)]
    differences = differences[np.isfinite(differences)]
    return float(np.median(differences)) if differences.size else 0.0


def neighbourhood_sum(volume: Array) -> Array:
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
