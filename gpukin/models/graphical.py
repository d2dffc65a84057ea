"""Arterial-input models of the frames from t* on, when the tissue follows the plasma."""

from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.weights import Weights
from gpukin.models.arterial import ArterialModel
from gpukin.models.compartments import FASTEST, SLOWEST
from gpukin.models.model import AIC
from gpukin.solvers.graphical import Graphical, points
from gpukin.solvers.linear import Linear
from gpukin.solvers.recursion import Recursion
from gpukin.solvers.running import Running
from gpukin.solvers.solver import Solver


class LateModel(ArterialModel):
    """Fits the frames whose mid-time is at or after `tstar` minutes."""

    def __init__(
        self,
        frames: Frames,
        blood: InputFunction,
        weights: Weights = "decay",
        *,
        tstar: float,
        **shared: Any,
    ) -> None:
        self.tstar = tstar
        super().__init__(frames, blood, weights, **shared)

    def plot(self, curve: Array) -> tuple[Array, Array]:
        return points(self._plasma_area, self._running_integral(), curve - self.problem.offset)


class Logan(LateModel):
    """The Logan plot (Logan et al. 1990). Noise biases its VT low.

    The regression is unweighted: `weights` only leaves out the frames that it sets to 0.
    """

    label = "Logan"
    equation = "∫Ct / Ct = VT ∫Cp / Ct + intercept"
    weighted = False
    coefficients = ("VT", "intercept", "_area")
    results = {"VT": "VT", "intercept": "intercept"}

    def _solver(self) -> Solver:
        return Graphical(self._plasma_area, self.weights > 0, self._running_integral())


class MA1(LateModel):
    """The Logan equation as a multilinear regression (Ichise et al. 2002)."""

    label = "MA1"
    equation = "Ct = (∫Ct - VT ∫Cp) / intercept"
    coefficients = ("_gain", "_rate", "_area")
    results = {"VT": "_gain / _rate", "intercept": "-1 / _rate"} | AIC

    def _solver(self) -> Solver:
        return Running(self._plasma_area[:, None], self.weights, self._running_integral())


class LEGA(MA1):
    """The curve on the Logan line that is nearest to the measured one (Ogden 2003)."""

    label = "LEGA"
    equation = "Ct = (∫Ct - VT ∫Cp) / intercept,  with the model's own Ct from t* on"
    no_bootstrap = (
        "it models only a few late frames, too few residuals to resample. Use ma1 or 1tc."
    )

    def _solver(self) -> Solver:
        rule = self._running_integral()
        return Recursion(self._plasma_area, self.weights, rule, (SLOWEST, FASTEST))


class Patlak(LateModel):
    """The Patlak plot (Patlak et al. 1983), for a tracer that stays trapped.

    The regression is unweighted: `weights` only leaves out the frames that it sets to 0.
    """

    label = "Patlak"
    equation = "Ct / Cp = Ki ∫Cp / Cp + V0"
    axes = ("∫Cp / Cp (min)", "Ct / Cp")
    weighted = False
    coefficients = ("Ki", "V0")
    results = {"Ki": "Ki", "V0": "V0"}

    def plot(self, curve: Array) -> tuple[Array, Array]:
        plasma = np.where(self._plasma_means > 0, self._plasma_means, np.nan)
        return self._plasma_area / plasma, (curve - self.problem.offset) / plasma

    def _solver(self) -> Solver:
        plasma, used = self._plasma_means, self.weights > 0
        for frame in np.flatnonzero(used & (plasma <= 0)):
            raise InputError(
                f"Patlak divides by plasma, which is not positive in frame {frame + 1}."
            )
        weights = np.divide(plasma.max(), plasma, out=np.zeros_like(plasma), where=used) ** 2
        return Linear(np.column_stack([self._plasma_area, plasma]), weights / weights[used].mean())
