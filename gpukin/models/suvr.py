"""Uptake ratios."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.forward.weights import Weights
from gpukin.models.reference import ReferenceModel
from gpukin.solvers.linear import Linear


class SUVR(ReferenceModel):
    """The ratio of a curve's mean to the reference's, over a `window` of minutes (default: all).

    Means are over time, so frames count by their duration: `weights` only leaves out those
    that it sets to 0. Frames outside the window are not read.
    """

    label = "SUVR"
    equation = "SUVR = mean(C) / mean(Cr),  SBR = SUVR - 1"
    no_bootstrap = "it fits no curve, so its residuals are kinetics and not noise."
    coefficients = ("SUVR",)
    results = {"SUVR": "SUVR", "SBR": "SUVR - 1"}

    def __init__(
        self,
        frames: Frames,
        reference: ArrayLike,
        weights: Weights = "duration",
        *,
        window: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(frames, reference, weights)
        self._read = slice(None) if window is None else frames.within(window)
        time = np.zeros(len(frames))
        time[self._read] = (frames.duration * (self.weights > 0))[self._read]
        if not time @ self.reference > 0:
            raise InputError("the reference curve has no activity in the window.")
        self._weigh(frames, time)
        column, inverse = self.reference[:, None], (time / (time @ self.reference))[:, None]
        solver = Linear(column[self._read], self.weights[self._read], inverse[self._read])
        self._pose(solver, self.reference)

    def _curves(self, fit: Mapping[str, Array]) -> Array:
        return np.outer(self.reference, fit["SUVR"])
