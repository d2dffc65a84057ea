"""IHYPR4D denoising: new = composite x F(image) / F(composite), with F a 4D Gaussian."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import AnyArray, Array, device_of, library, like, to_host
from gpukin.core.errors import InputError
from gpukin.engine.choice import place
from gpukin.forward.filters import smooth
from gpukin.release.striatum import k_means

_CLUSTERS, _LEVELS = 6, 24
_SECONDS_PER_VALUE = 30e-9  # for SciPy to filter an image once


@dataclass(frozen=True)
class Denoiser:
    """`fwhm` is in mm, and `frames` is the FWHM in time. The defaults are the paper's."""

    voxel_size: ArrayLike
    fwhm: float = 7.2
    frames: float = 2
    iterations: int = 1

    def __call__(
        self, image: AnyArray, labels: Array | None = None, backend: str = "auto"
    ) -> AnyArray:
        """Denoise (x, y, z, frames), in its own array library. Values that are not finite stay.

        The first composite holds the mean curve of each of `labels`, or else of `regions`.
        """
        if not (0 <= self.fwhm <= 50 and 0 <= self.frames <= 20 and 1 <= self.iterations <= 50):
            raise InputError(
                "give a FWHM of 0 to 50 mm and 0 to 20 frames, and 1 to 50 iterations."
            )
        if image.ndim != 4 or (labels is not None and labels.shape != image.shape[:3]):
            raise InputError(
                f"the image must be (x, y, z, frames) on its labels' grid, not {image.shape}."
            )
        labels = self.regions(image) if labels is None else labels
        region = np.unique(to_host(labels).T, return_inverse=True)[1].reshape(labels.T.shape)
        data = place(backend, image, _SECONDS_PER_VALUE * image.size * (1 + self.iterations)).T
        with device_of(data):
            return like(self._iterate(data, like(region, data)).T, image)

    def _iterate(self, data: AnyArray, region: AnyArray) -> AnyArray:
        """Denoise (frames, z, y, x), from the mean curves of the regions, numbered from 0."""
        xp = library(data)
        data = xp.ascontiguousarray(data, np.float32)
        good = xp.isfinite(data).all(axis=0)
        sizes = xp.maximum(xp.bincount(region.ravel(), good.ravel()), 1)
        means = xp.stack(
            [
                xp.bincount(region.ravel(), xp.where(good, frame, 0).ravel()) / sizes
                for frame in data
            ]
        )
        composite = means.astype(np.float32)[:, region]
        filtered = smooth(data if good.all() else xp.where(good, data, composite), self._widths)
        floor = 1e-3 * abs(means).max()
        for _ in range(self.iterations):
            below = smooth(composite, self._widths)
            for new, top, bottom in zip(composite, filtered, below, strict=True):
                # Where the composite is near 0 a ratio is noise, so the difference is added.
                firm = bottom > floor
                new[...] = xp.where(
                    firm, new * (top / xp.where(firm, bottom, 1)), new + top - bottom
                )
        if not good.all():
            composite[:, ~good] = data[:, ~good]
        return composite

    def regions(self, image: AnyArray) -> Array:
        """Clusters of the voxels, by k-means on their lightly smoothed means over four periods.

        Each is split by mean activity, so that the composite is as blurred as the image. A sharper
        one would overshoot at every edge.
        """
        with device_of(image):
            periods = self._periods(image.T)
            points = to_host(smooth(periods, [0, *self._widths[1:] / 2]))
            mean = to_host(periods.mean(axis=0))
        kind = k_means(points.reshape(len(points), -1).T, _CLUSTERS).reshape(points.shape[1:])
        top = np.sort(mean, axis=None)[-min(20, mean.size)]
        return np.asarray(kind * _LEVELS + np.digitize(mean, np.linspace(0, top, _LEVELS)[1:])).T

    def _periods(self, data: AnyArray) -> AnyArray:
        """The means of (frames, z, y, x) over four periods, with holes filled from nearby."""
        xp = library(data)
        edges = np.linspace(0, len(data), min(4, len(data)) + 1).astype(int).tolist()
        periods = xp.stack([data[a:b].mean(axis=0) for a, b in pairwise(edges)])
        if not (good := xp.isfinite(periods)).all():  # a hole would shift the clusters everywhere
            near = [
                smooth(one, [0, 2, 2, 2])
                for one in (xp.where(good, periods, 0), good.astype(np.float32))
            ]
            periods = xp.where(good, periods, near[0] / xp.maximum(near[1], 1e-6))
        return periods

    @property
    def _widths(self) -> Array:
        return np.append(self.frames, self.fwhm / np.asarray(self.voxel_size)[::-1])
