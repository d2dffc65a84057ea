"""Patlak's graphical analysis, against plasma or against a reference region."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.models.arterial import ArterialModel
from gpukin.models.model import Design, Model
from gpukin.models.plot_weights import weighted_setting
from gpukin.models.reference import ReferenceModel
from gpukin.models.scales import LEAST_KI
from gpukin.models.tstar import frames_from, tstar_setting
from gpukin.solvers.linear import Linear


class Patlak(ArterialModel):
    """The Patlak plot, for a tracer that stays trapped. It gives Ki in mL/cm^3/min, and V0.

    Parameters
    ----------
    frames, blood, weights, vb
        See `ArterialModel`.
    tstar : float
        The minute from which the plot is straight; see `estimate_tstar`.
    weighted : bool
        Whether to fit the curve by its `weights`, which weights each point of the plot by those
        times the square of the input. By default the points count equally, and `weights` only
        leaves out the frames that it sets to 0.

    References
    ----------
    Patlak, Blasberg and Fenstermacher 1983, J Cereb Blood Flow Metab 3:1.
    """

    label = "Patlak"
    equation = "Ct / Cp = Ki ∫Cp / Cp + V0"
    axes = ("∫Cp / Cp (min)", "Ct / Cp")
    tstar: float = tstar_setting()
    weighted: bool = weighted_setting()

    @classmethod
    def uses_reference(cls, settings: Mapping[str, Any]) -> bool:
        return False  # it gives no VT to compare

    def fitted_frames(self) -> Array:
        return frames_from(self.frames, self.tstar)

    def design(self) -> Design:
        return _design(self, "Ki", "plasma", self.plasma_means, self.plasma_area)

    def plot(self, curve: Array) -> tuple[Array, Array]:
        return _points(self.plasma_means, self.plasma_area, curve - self.problem.offset)


class PatlakRef(ReferenceModel):
    """The Patlak plot against a region that traps no tracer. It gives Kref per minute, and V0.

    Kref is Ki over the reference region's distribution volume.

    Parameters
    ----------
    frames, reference, weights
        See `ReferenceModel`. The reference is integrated, so the scan must hold the uptake.
    tstar, weighted
        See `Patlak`.

    References
    ----------
    Patlak and Blasberg 1985, J Cereb Blood Flow Metab 5:584.
    """

    label = "PatlakRef"
    equation = "C / Cr = Kref ∫Cr / Cr + V0"
    axes = ("∫Cr / Cr (min)", "C / Cr")
    earliest_tstar = 0.25  # the plot starts near 1 and rises little, so its bend is within 10%
    tstar: float = tstar_setting()
    weighted: bool = weighted_setting()

    def fitted_frames(self) -> Array:
        return frames_from(self.frames, self.tstar)

    def design(self) -> Design:
        return _design(self, "Kref", "the reference curve", self.reference, self._area())

    def plot(self, curve: Array) -> tuple[Array, Array]:
        return _points(self.reference, self._area(), curve)

    def _area(self) -> Array:
        return self.running_integral().integrate(self.reference)


def _design(model: Model, slope: str, source: str, means: Array, area: Array) -> Design:
    """The line `curve = slope * area + V0 * means`, for the input that `source` names."""
    used = model.weights > 0
    empty = used & (means <= 0)
    if empty.any():
        raise InputError(
            f"{model.label} divides by {source}, which is not positive in frame "
            f"{empty.argmax() + 1}."
        )
    columns = np.column_stack([area, means])
    if model.weighted:
        solver = Linear(columns, model.weights)
    else:
        # Weighting the curve by 1 / input^2 is the unweighted regression of the plot's points.
        weights = np.divide(means.max(), means, out=np.zeros_like(means), where=used) ** 2
        solver = Linear(columns, weights / weights[used].mean(), precision=model.weights)
    # Noise that raises the slope lowers V0. The part of the slope that needs a negative V0 is no
    # real uptake, and must not make its error look small.
    constants = {"mean_x": float(np.mean(area[used] / means[used]))}
    scales = {slope: f"maximum(abs({slope} - maximum(-V0, 0) / mean_x), {LEAST_KI})"}
    results = {slope: slope, "V0": "V0"}
    return Design(solver, (slope, "V0"), results, constants=constants, scales=scales)


def _points(means: Array, area: Array, curve: Array) -> tuple[Array, Array]:
    positive = np.where(means > 0, means, np.nan)
    return area / positive, curve / positive
