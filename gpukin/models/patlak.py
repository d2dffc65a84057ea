"""Patlak's graphical analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.models.arterial import ArterialModel
from gpukin.models.model import Design
from gpukin.models.scales import LEAST_KI
from gpukin.models.tstar import frames_from, tstar_setting
from gpukin.solvers.linear import Linear


class Patlak(ArterialModel):
    """The Patlak plot, for a tracer that stays trapped. It gives Ki in mL/cm^3/min, and V0.

    Parameters
    ----------
    frames, blood, weights, vb
        See `ArterialModel`. The regression is unweighted, so `weights` only leaves out the
        frames that it sets to 0.
    tstar : float
        The minute from which the plot is straight; see `estimate_tstar`.

    References
    ----------
    Patlak, Blasberg and Fenstermacher 1983, J Cereb Blood Flow Metab 3:1.
    """

    label = "Patlak"
    equation = "Ct / Cp = Ki ∫Cp / Cp + V0"
    axes = ("∫Cp / Cp (min)", "Ct / Cp")
    weighted = False
    tstar: float = tstar_setting()

    @classmethod
    def uses_reference(cls, settings: Mapping[str, Any]) -> bool:
        return False  # it gives no VT to compare

    def fitted_frames(self) -> Array:
        return frames_from(self.frames, self.tstar)

    def design(self) -> Design:
        plasma, used = self.plasma_means, self.weights > 0
        empty = used & (plasma <= 0)
        if empty.any():
            raise InputError(
                f"Patlak divides by plasma, which is not positive in frame {empty.argmax() + 1}."
            )
        # Weighting the curve by 1 / Cp^2 is the unweighted regression of the plot's points.
        weights = np.divide(plasma.max(), plasma, out=np.zeros_like(plasma), where=used) ** 2
        columns = np.column_stack([self.plasma_area, plasma])
        solver = Linear(columns, weights / weights[used].mean(), precision=self.weights)
        # Noise that raises Ki lowers V0. The part of Ki that needs a negative V0 is no real uptake,
        # and must not make its error look small.
        constants = {"mean_x": float(np.mean(self.plasma_area[used] / plasma[used]))}
        scales = {"Ki": f"maximum(abs(Ki - maximum(-V0, 0) / mean_x), {LEAST_KI})"}
        results = {"Ki": "Ki", "V0": "V0"}
        return Design(solver, ("Ki", "V0"), results, constants=constants, scales=scales)

    def plot(self, curve: Array) -> tuple[Array, Array]:
        plasma = np.where(self.plasma_means > 0, self.plasma_means, np.nan)
        return self.plasma_area / plasma, (curve - self.problem.offset) / plasma
