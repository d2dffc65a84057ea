"""Small cubes of an image, sampled wherever the head has moved them."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpukin.core.arrays import Array

_SIDE = 5  # points along each side of a patch
_SPACING = 2.4  # mm between them: a patch spans an edge of a PET image, and seldom two
_STEPS = _SPACING * (np.arange(_SIDE) - _SIDE // 2)
POINTS = np.stack(np.meshgrid(_STEPS, _STEPS, _STEPS, indexing="ij"), axis=-1).reshape(-1, 3)
"""The points of a patch, in mm from its centre."""
_SIGMA = 0.6  # voxels: the narrowest Gaussian that samples between voxels without bias
_LEAST_SIGMA = 1.2  # mm: finer detail is only noise
_REACH = 3  # standard deviations of that Gaussian


@dataclass(frozen=True)
class Patches:
    """Cubes of points, whose `centres` are (patches, 3), in mm from the first voxel."""

    centres: Array
    voxel_size: Array

    @classmethod
    def covering(cls, shape: tuple[int, ...], voxel_size: Array) -> "Patches":
        """Cubes side by side, over a whole image."""
        lengths = (np.array(shape) - 1) * voxel_size
        width = _SIDE * _SPACING
        counts = np.maximum(np.round(lengths / width), 1)
        axes = [width * (np.arange(count) - (count - 1) / 2) for count in counts]
        centres = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
        return cls(centres + lengths / 2, voxel_size)

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: Array) -> "Patches":
        return Patches(self.centres[chosen], self.voxel_size)

    def sample(self, volume: Array, shifts: Array | float = 0, gradient: bool = False) -> Array:
        """Give a volume's smoothed values at the shifted points, as (patches, points, 1).

        `shifts` is (patches, 3), in mm. With `gradient`, the slopes per mm along the three axes
        follow each value. A point beyond the border is read at the border, and a voxel that is not
        finite counts as 0.
        """
        places = ((self.centres + shifts)[..., None] + _STEPS) / self.voxel_size[:, None]
        places = np.clip(places, 0, np.array(volume.shape)[:, None] - 1)
        sigmas = np.maximum(_SIGMA, _LEAST_SIGMA / self.voxel_size)
        widths = np.ceil(np.ptp(_STEPS) / self.voxel_size + 2 * _REACH * sigmas).astype(int)
        widths = np.minimum(widths, volume.shape)
        corners = np.round(places[..., _SIDE // 2] - (widths - 1) / 2).astype(int)
        corners = np.clip(corners, 0, volume.shape - widths)
        windows = sliding_window_view(volume, tuple(widths))[tuple(corners.T)].astype(np.float32)
        windows[~np.isfinite(windows)] = 0
        results = [windows]
        # Each pass takes the first axis of voxels away, and adds an axis of points at the end.
        for axis, width in enumerate(widths):
            voxels = corners[:, axis, None] + np.arange(width)
            distance = (voxels[:, :, None] - places[:, None, axis]).astype(np.float32)
            kernel = np.exp(-0.5 * (distance / float(sigmas[axis])) ** 2)
            kernel /= kernel.sum(axis=1, keepdims=True)
            rows = [one.reshape(len(self), width, -1).swapaxes(1, 2) for one in results]
            results = [one @ kernel for one in rows]
            if gradient:
                distance -= np.sum(distance * kernel, axis=1, keepdims=True)
                slope = kernel * distance / float(sigmas[axis] ** 2 * self.voxel_size[axis])
                results.append(rows[0] @ slope)
        return np.stack(results, axis=-1).reshape(len(self), len(POINTS), -1)
