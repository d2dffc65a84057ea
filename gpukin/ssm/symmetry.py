"""The controls' mean map, made symmetric so that one mask fits flipped and unflipped subjects."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.mirror import Mirror, x_positions

MIDLINE = 1e-3  # mm: a voxel this close to x = 0 lies on the midline
_OFF_CENTRE = 4.0  # mm from x = 0: a head that lies further is not in a standard space


def symmetric(mean: Array, affine: Array) -> Array:
    """Mirror the right hemisphere to the left, leaving 0 where a voxel has no opposite."""
    try:
        mirror = Mirror.of(mean.shape, affine)
        _require_centred(mean, affine, mirror)
    except InputError as error:
        raise InputError(f"{error} Or give --no-flip, which needs no symmetry.") from error
    reflected = mirror(mean)
    joined = np.where(x_positions(mean.shape, affine) > -MIDLINE, mean, reflected)
    return np.where(np.isnan(reflected), 0, joined)


def _require_centred(mean: Array, affine: Array, mirror: Mirror) -> None:
    """Refuse a head whose plane of best symmetry is not x = 0."""
    across = tuple(axis for axis in range(3) if axis != mirror.axis)
    profile = np.square(np.maximum(mean, 0)).sum(axis=across)
    overlaps = np.convolve(profile, profile)  # with its reflection, for each `Mirror.total`
    step = affine[0, mirror.axis]
    centre = step * (np.argmax(overlaps) - mirror.total) / 2
    if overlaps.any() and abs(centre) > max(_OFF_CENTRE, abs(step)):
        raise InputError(
            f"the controls' brains are symmetric about x = {centre:.0f} mm, not x = 0, so left and "
            "right cannot be swapped. Normalise the maps to a standard space."
        )
