"""Left and right, which come from the affine and never from the order of an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError

_TOLERANCE = 0.01  # of a voxel's width
_MOST_TILT = 0.05  # of a voxel's width, across the whole grid


@dataclass(frozen=True)
class Mirror:
    """The reflection about x = 0, which need not be at a voxel's centre or the grid's middle.

    Index `i` along `axis` is reflected to index `total - i`, which may lie between two voxels.
    """

    axis: int
    total: float

    @classmethod
    def of(cls, shape: Sequence[int], affine: Array) -> Self:
        """Find the reflection of a grid that has an axis from left to right."""
        axis = int(np.argmax(np.abs(affine[0, :3])))
        step = affine[0, axis]
        x_across = np.delete(np.abs(affine[0, :3]) * shape, axis).sum()
        others_along = np.abs(affine[1:3, axis]).sum() * shape[axis]
        if max(x_across, others_along) > _MOST_TILT * abs(step):
            raise InputError(
                "the grid is oblique, so left and right cannot be swapped. Resample the images "
                "onto a standard grid."
            )
        total = -2 * affine[0, 3] / step
        return cls(axis, round(total) if abs(total - round(total)) < _TOLERANCE else total)

    def __call__(self, volume: Array) -> Array:
        """Reflect a volume of floats, giving NaN where the grid has no opposite voxel.

        Between voxels it interpolates by a cubic, as a line would blur the reflected maps alone.
        Beside NaN it takes the mean of those of the two nearest voxels that have a value.
        """
        whole, part = divmod(self.total, 1)
        if not part:
            return self._reversed(volume, int(whole))
        before, first, second, after = (
            self._reversed(volume, int(whole) + i) for i in range(-1, 3)
        )
        line = (1 - part) * first + part * second
        curvature = (2 - part) * (before - 2 * first + second) + (1 + part) * (
            first - 2 * second + after
        )
        cubic = line - part * (1 - part) / 6 * curvature
        nearest = (np.fmin(first, second) + np.fmax(first, second)) / 2
        return np.asarray(np.where(np.isnan(cubic), nearest, cubic), volume.dtype)

    def _reversed(self, volume: Array, total: int) -> Array:
        """The volume with index `total - i` at index `i`."""
        size = volume.shape[self.axis]
        inside = slice(max(total - size + 1, 0), max(total + 1, 0))
        span = (slice(None),) * self.axis + (inside,)
        reflected = np.full_like(volume, np.nan)
        reflected[span] = np.flip(volume[span], self.axis)
        return reflected


def mirror_axis(shape: Sequence[int], affine: Array) -> int:
    """Find the axis whose reversal swaps left and right, on a grid symmetric about x = 0."""
    mirror = Mirror.of(shape, affine)
    axis = mirror.axis
    if off := abs((mirror.total - (shape[axis] - 1)) * affine[0, axis]):
        raise InputError(
            f"the grid is {off:.3g} mm from symmetric about x = 0, so left and right cannot be "
            "swapped. Resample the images onto a symmetric grid."
        )
    return axis


def x_positions(shape: Sequence[int], affine: Array) -> Array:
    """Return the position of each voxel, in mm to the subject's right."""
    return np.asarray(np.tensordot(affine[0, :3], np.indices(tuple(shape)), 1) + affine[0, 3])
