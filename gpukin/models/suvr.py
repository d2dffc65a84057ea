"""Uptake ratios."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.models.model import Design, Model, ScanFacts, setting
from gpukin.models.reference import ReferenceModel
from gpukin.solvers.linear import Linear


def _whole_of_late_scan(kind: type[Model], scan: ScanFacts, arguments: Mapping[str, Any]) -> None:
    """A late or static scan is averaged whole. A mean that included the uptake means nothing."""
    if scan.frames.has_uptake and len(scan.frames) > 1:
        raise InputError(
            f"{kind.label} of a dynamic scan needs --window START:END, in minutes. If this is a "
            "late scan that is timed from its own start, set InjectionStart in its sidecar."
        )


def require_dynamic(kind: type[Model], frames: Frames) -> None:
    """Refuse a static scan, unless the model is a mean over time."""
    if len(frames) == 1 and not issubclass(kind, WindowMean):
        raise InputError(
            f"it is a static scan, of one frame, and {kind.label} needs a dynamic one. Use suvr "
            "or suv, or give all the scan's frames."
        )


class WindowMean(Model):
    """A curve's mean over a window of time, relative to that of another curve."""

    default_weights = "duration"
    no_bootstrap = "it fits no curve, so its residuals are kinetics and not noise."
    window: tuple[float, float] | None = setting(
        "The minutes to average.", default=None, unit="min", estimate=_whole_of_late_scan
    )

    def ratio_to(self, curve: Array) -> tuple[Linear, slice]:
        """The solver whose one coefficient is that ratio, and the frames that it reads."""
        read = slice(None) if self.window is None else self.frames.within(self.window)
        time = (self.frames.duration * (self.weights > 0))[read]
        if not time.any():
            raise InputError("every frame in the window has a weight of 0.")
        area = time @ curve[read]
        if not area > 0:
            raise InputError("the reference curve has no activity in the window.")
        return Linear(curve[read, None], time / time[time > 0].mean(), time[:, None] / area), read


class SUVR(WindowMean, ReferenceModel):
    """The ratio of a curve's mean over time to the reference region's. It gives SUVR and SBR.

    Parameters
    ----------
    frames, reference, weights
        See `ReferenceModel`. Frames count by their duration, so `weights` only leaves out those
        that it sets to 0.
    window : (float, float), optional
        Average the frames whose mid-time lies between these minutes, and read no others. By
        default all are averaged.
    """

    label = "SUVR"
    equation = "SUVR = mean(C) / mean(Cr),  SBR = SUVR - 1"

    def design(self) -> Design:
        solver, read = self.ratio_to(self.reference)
        return Design(solver, ("SUVR",), {"SUVR": "SUVR", "SBR": "SUVR - 1"}, frames=read)

    def curves_of(self, estimates: Mapping[str, Array]) -> Array:
        return np.outer(self.reference, estimates["SUVR"])
