"""Averaging each voxel of a mask with its neighbours in that mask."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array
from gpukin.forward.filters import smooth
from gpukin.release.striatum import box_around


@dataclass(frozen=True)
class Neighbourhood:
    """Where the voxels of a mask lie, and the size of a voxel along each axis, in mm."""

    mask: Array
    voxel_size: Array

    def pooled(self, values: Array, fwhm: float) -> Array:
        """Take Gaussian means, `fwhm` mm wide, of values that are (voxels,) or (voxels, frames)."""
        mask = self.mask[box_around(self.mask, np.zeros(3))]
        columns = np.column_stack([np.ones(len(values)), values])
        volumes = np.zeros((columns.shape[1], *mask.shape))
        volumes[:, mask] = columns.T
        weight, *totals = smooth(volumes, [0, *fwhm / self.voxel_size], "constant")[:, mask]
        return np.asarray(np.transpose(totals / weight).reshape(values.shape))
