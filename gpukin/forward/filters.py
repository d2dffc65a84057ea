"""Gaussian smoothing, wherever the array lives."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np

from gpukin.core.arrays import AnyArray, Array, device_of, on_device

FWHM_TO_SIGMA = 1 / np.sqrt(8 * np.log(2))


def smooth(array: AnyArray, fwhm: Sequence[float] | Array, mode: str = "nearest") -> AnyArray:
    """Apply a Gaussian filter, through cupyx on a GPU and through SciPy otherwise.

    `fwhm` has a width for each axis, in samples.
    """
    ndimage = import_module("cupyx.scipy.ndimage" if on_device(array) else "scipy.ndimage")
    sigma = tuple(float(width * FWHM_TO_SIGMA) for width in fwhm)
    with device_of(array):
        return ndimage.gaussian_filter(array, sigma, mode=mode, truncate=3)
