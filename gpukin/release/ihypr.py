"""IHYPR4D denoising: new = composite x F(image) / F(composite), with F a 4D Gaussian."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import (
    AnyArray,
    Array,
    device_of,
    library,
    like,
    masked_as_nan,
    refuse_masked_parameters,
    to_host,
)
from gpukin.core.errors import InputError
from gpukin.engine.choice import place
from gpukin.forward.filters import smooth
from gpukin.release.striatum import k_means

_PERIODS = 4  # into which the frames are averaged for clustering
_CLUSTERS = 6
_LEVELS = 24  # of mean activity, into which each cluster is split
_OUTLIERS = 20  # so many of the highest voxels do not set the range of those levels
_FILL_WIDTHS = (0, 2, 2, 2)  # FWHM, in periods and voxels, of the mean that fills a missing value
_NEAR_ZERO = 1e-3  # of the composite's maximum
_SECONDS_PER_VALUE = 30e-9  # for SciPy to filter an image once


@dataclass(frozen=True)
class Denoiser:
    """The IHYPR4D denoiser of dynamic images.

    Each iteration multiplies a composite image by F(image) / F(composite), where F is a Gaussian
    filter in space and time. Call the denoiser on an image to apply it. The defaults are those of
    the paper on dopamine release.

    Parameters
    ----------
    voxel_size : array_like, shape (3,)
        The size of a voxel along x, y and z, in mm.
    fwhm : float, optional
        The filter's full width at half maximum in space, in mm.
    frames : float, optional
        The filter's full width at half maximum in time, in frames.
    iterations : int, optional
        The number of iterations. More bring the result closer to the data, noise included.

    References
    ----------
    *A generalized framework for in vivo detection of dopamine release using positron emission
    tomography.*

    Christian BT et al. (2010). Dynamic PET denoising with HYPR processing. J Nucl Med.
    """

    voxel_size: ArrayLike
    fwhm: float = 7.2
    frames: float = 2
    iterations: int = 1

    def __post_init__(self) -> None:
        refuse_masked_parameters(**vars(self))

    def __call__(
        self, image: AnyArray, labels: Array | None = None, backend: str = "auto"
    ) -> AnyArray:
        """Denoise a dynamic image.

        Parameters
        ----------
        image : NumPy or CuPy array, shape (x, y, z, frames)
            The image. A voxel with a NaN, infinite or masked frame is not used, and is returned as
            it is, with NaN for its masked values.
        labels : ndarray, shape (x, y, z), optional
            The regions whose mean curves make the first composite. Masked labels form one region of
            their own. The default is the result of `regions`.
        backend : str, optional
            Where to compute: "auto", "cuda", "cpu" or "numpy".

        Returns
        -------
        array of float32, shape (x, y, z, frames)
            The denoised image, in the units and the array library of `image`.
        """
        if not (0 <= self.fwhm <= 50 and 0 <= self.frames <= 20 and 1 <= self.iterations <= 50):
            raise InputError(
                "give a FWHM of 0 to 50 mm and 0 to 20 frames, and 1 to 50 iterations."
            )
        image = masked_as_nan(image)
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
        finite = xp.isfinite(data).all(axis=0)
        sizes = xp.maximum(xp.bincount(region.ravel(), finite.ravel()), 1)
        sums = [xp.bincount(region.ravel(), xp.where(finite, frame, 0).ravel()) for frame in data]
        means = xp.stack(sums) / sizes
        composite = means.astype(np.float32)[:, region]
        filtered = smooth(data if finite.all() else xp.where(finite, data, composite), self._widths)
        floor = _NEAR_ZERO * abs(means).max()
        for _ in range(self.iterations):
            blurred = smooth(composite, self._widths)
            for frame, numerator, denominator in zip(composite, filtered, blurred, strict=True):
                # Where the composite is near 0 a ratio is noise, so the difference is added.
                above_floor = denominator > floor
                ratio = numerator / xp.where(above_floor, denominator, 1)
                frame[...] = xp.where(above_floor, frame * ratio, frame + numerator - denominator)
        if not finite.all():
            composite[:, ~finite] = data[:, ~finite]
        return composite

    def regions(self, image: AnyArray) -> Array:
        """Divide an image into the regions whose mean curves make the first composite.

        Voxels are clustered by k-means on their lightly smoothed means over four periods. Each
        cluster is then split by mean activity, so that the composite is as blurred as the image. A
        sharper composite would overshoot at every edge.

        Parameters
        ----------
        image : NumPy or CuPy array, shape (x, y, z, frames)
            The image. NaN and masked values are filled from nearby voxels.

        Returns
        -------
        ndarray of int, shape (x, y, z)
            The label of each voxel.
        """
        image = masked_as_nan(image)
        with device_of(image):
            periods = self._periods(image.T)
            points = to_host(smooth(periods, [0, *self._widths[1:] / 2]))
            mean = to_host(periods.mean(axis=0))
        kind = k_means(points.reshape(len(points), -1).T, _CLUSTERS).reshape(points.shape[1:])
        top = np.sort(mean, axis=None)[-min(_OUTLIERS, mean.size)]
        level = np.digitize(mean, np.linspace(0, top, _LEVELS)[1:])
        return np.asarray(kind * _LEVELS + level).T

    def _periods(self, data: AnyArray) -> AnyArray:
        """Average (frames, z, y, x) over four periods, and fill missing values from nearby."""
        xp = library(data)
        edges = np.linspace(0, len(data), min(_PERIODS, len(data)) + 1).astype(int).tolist()
        periods = xp.stack([data[a:b].mean(axis=0) for a, b in pairwise(edges)])
        finite = xp.isfinite(periods)
        if finite.all():
            return periods
        # A hole would shift the clusters everywhere.
        total = smooth(xp.where(finite, periods, 0), _FILL_WIDTHS)
        weight = smooth(finite.astype(np.float32), _FILL_WIDTHS)
        return xp.where(finite, periods, total / xp.maximum(weight, 1e-6))

    @property
    def _widths(self) -> Array:
        """The filter's FWHM in samples, along (frames, z, y, x)."""
        return np.append(self.frames, self.fwhm / np.asarray(self.voxel_size)[::-1])
