"""Denoised curves, held as a few amounts for each voxel and made whole only when asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpukin.core.arrays import AnyArray, Array, like, spans
from gpukin.core.uncertainty import CurveErrors
from gpukin.denoising.components import Components
from gpukin.denoising.tiles import CHUNK, columns_of, index_of


@dataclass(frozen=True)
class Part:
    """The voxels that were denoised together."""

    components: Components
    amounts: AnyArray
    """(components, voxels)"""
    errors: CurveErrors
    """It has the voxels' numbers, as `curves`."""
    mean: Array
    """Their mean curve."""


@dataclass(frozen=True, eq=False)
class DenoisedCurves:
    """The curves (frames, voxels) of a mask. A voxel or a frame that no part has is as measured."""

    measured: AnyArray
    parts: tuple[Part, ...]
    note: str
    """Why there is no part, if there is none."""

    @property
    def largest(self) -> Part:
        return max(self.parts, key=lambda part: len(part.errors.curves))

    @property
    def noise(self) -> Array:
        """The standard deviation of a typical voxel of the largest part, or NaN, in each frame."""
        noise = np.full(len(self.measured), np.nan)
        if self.parts:
            noise[self.largest.components.frames] = self.largest.components.noise
        return noise

    @property
    def summary(self) -> str:
        """A sentence on why nothing was removed."""
        return f"The image was not denoised, as {self.note}."

    def take(self, numbers: Array) -> AnyArray:
        """The curves (frames, voxels) of the voxels with these rising numbers."""
        curves = columns_of(self.measured, numbers).copy(order="C")
        owners = self._owners[numbers]
        for owner in np.flatnonzero(np.bincount(owners)[1:]):
            part, where = self.parts[owner], np.flatnonzero(owners == owner + 1)
            places = np.searchsorted(part.errors.curves, numbers[where].astype(np.int32))
            amounts = columns_of(part.amounts, places)
            smooth = like(part.components.synthesis, amounts) @ amounts
            index = index_of(where, curves)
            for frame, values in zip(part.components.frames.tolist(), smooth, strict=True):
                curves[frame, index] = values
        return curves

    def whole(self) -> AnyArray:
        """All the curves, as a new array."""
        curves = self.measured.copy()
        for span in spans(curves.shape[1], CHUNK):
            curves[:, span] = self.take(np.arange(span.start, span.stop))
        return curves

    @cached_property
    def _owners(self) -> Array:
        """The part of each voxel, counted from 1."""
        owners = np.zeros(self.measured.shape[1], np.min_scalar_type(len(self.parts)))
        for number, part in enumerate(self.parts, 1):
            owners[part.errors.curves] = number
        return owners
