"""Left and right, which come from the affine and never from the order of an array."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError

_TOLERANCE = 0.01  # of a voxel's width


def mirror_axis(shape: Sequence[int], affine: Array) -> int:
    """Find the axis whose reversal swaps left and right, on a grid symmetric about x = 0."""
    axis = int(np.argmax(np.abs(affine[0, :3])))
    corners = np.array(list(product(*((0, size - 1) for size in shape))))
    reversed_ = corners.copy()
    reversed_[:, axis] = shape[axis] - 1 - corners[:, axis]
    here = corners @ affine[:3, :3].T + affine[:3, 3]
    there = reversed_ @ affine[:3, :3].T + affine[:3, 3]
    off = np.abs(here * [-1, 1, 1] - there).max()
    if off > _TOLERANCE * abs(affine[0, axis]):
        raise InputError(
            f"the grid is {off:.3g} mm from symmetric about x = 0, so left and right cannot be "
            "swapped. Resample the images onto a symmetric grid."
        )
    return axis


def x_positions(shape: Sequence[int], affine: Array) -> Array:
    """Return the position of each voxel, in mm to the subject's right."""
    return np.asarray(np.tensordot(affine[0, :3], np.indices(tuple(shape)), 1) + affine[0, 3])
