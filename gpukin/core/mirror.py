"""Left and right, which come from the affine and never from the order of an array."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError


def mirror_axis(shape: Sequence[int], affine: Array) -> int:
    """The axis to reverse in order to swap left and right, if the grid is symmetric about x = 0."""
    axis = int(np.argmax(np.abs(affine[0, :3])))
    corners = np.array(list(product(*((0, size - 1) for size in shape))))
    reversed_ = corners.copy()
    reversed_[:, axis] = shape[axis] - 1 - corners[:, axis]
    here, there = (one @ affine[:3, :3].T + affine[:3, 3] for one in (corners, reversed_))
    if (off := np.abs(here * [-1, 1, 1] - there).max()) > 0.01 * abs(affine[0, axis]):
        raise InputError(
            f"the grid is {off:.3g} mm from symmetric about x = 0, so left and right cannot be "
            "swapped. Resample the images onto a symmetric grid."
        )
    return axis


def x_positions(shape: Sequence[int], affine: Array) -> Array:
    """Of each voxel, in mm to the subject's right."""
    return np.asarray(np.tensordot(affine[0, :3], np.indices(tuple(shape)), 1) + affine[0, 3])
