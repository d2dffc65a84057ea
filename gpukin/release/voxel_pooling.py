"""Averaging each voxel of a mask with its neighbours in that mask."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array, bounding_box
from gpukin.forward.filters import smooth


@dataclass(frozen=True)
class Neighbourhood:
    """Where the voxels of a mask lie, and the FWHM in voxels along each axis to average over."""

    mask: Array
    widths: Array

    @classmethod
    def none(cls, voxels: int) -> "Neighbourhood":
        """For curves whose places are unknown, and which are not averaged."""
        return cls(np.ones((voxels, 1, 1), bool), np.zeros(3))

    def among(self, kept: Array) -> "Neighbourhood":
        """The same for only some of the voxels."""
        mask = self.mask.copy()
        mask[self.mask] = kept
        return Neighbourhood(mask, self.widths)

    def pooled(self, values: Array, share: float = 1) -> Array:
        """Average values of (voxels,) or (voxels, frames), over this share of the widths."""
        mask = self.mask[bounding_box(self.mask)]
        volume = np.zeros(mask.shape)

        def total(column: Array) -> Array:
            volume[mask] = column
            return np.asarray(smooth(volume, share * self.widths, "constant")[mask])

        totals = np.array([total(column) for column in values.reshape(len(values), -1).T])
        return np.ascontiguousarray((totals / total(np.ones(len(values)))).T).reshape(values.shape)
