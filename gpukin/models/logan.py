"""Logan's graphical analysis, and the models that fit its equation with less bias."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpukin.core.arrays import Array
from gpukin.models.arterial import ArterialModel
from gpukin.models.compartments import FASTEST, SLOWEST
from gpukin.models.k2prime import k2prime_setting
from gpukin.models.model import AIC, Design, Model
from gpukin.models.mrtm import MRTM
from gpukin.models.plot_weights import weighted_setting
from gpukin.models.reference import ReferenceModel
from gpukin.models.tstar import frames_from, tstar_setting
from gpukin.solvers.graphical import Graphical, points
from gpukin.solvers.recursion import Recursion
from gpukin.solvers.running import Running


def _line(model: Model, abscissa: Array) -> Graphical:
    weights = model.weights if model.weighted else model.weights > 0
    return Graphical(abscissa, weights, model.running_integral())


class LoganRef(ReferenceModel):
    """The Logan plot with a reference region. It gives BPND, DVR, and the intercept in minutes.

    Parameters
    ----------
    frames, reference, weights
        See `ReferenceModel`.
    k2prime : float
        The reference region's efflux rate, per minute; see `estimate_k2prime`.
    tstar : float
        The minute from which the plot is straight; see `estimate_tstar`.
    weighted : bool
        See `Logan`.

    References
    ----------
    Logan et al. 1996, J Cereb Blood Flow Metab 16:834.
    """

    label = "LoganRef"
    default_denoise = "adaptive"
    equation = "∫C / C = DVR (∫Cr + Cr / k2') / C + intercept"
    default_weights = "uniform"
    k2prime: float = k2prime_setting(MRTM)
    tstar: float = tstar_setting()
    weighted: bool = weighted_setting()

    @classmethod
    def weights_with(cls, settings: Mapping[str, Any]) -> str:
        return Model.default_weights if settings.get("weighted") else cls.default_weights

    def fitted_frames(self) -> Array:
        return frames_from(self.frames, self.tstar)

    def design(self) -> Design:
        solver = _line(self, self._abscissa())
        results = {"BPND": "DVR - 1", "DVR": "DVR", "intercept": "intercept"}
        return Design(solver, ("DVR", "intercept", "_area"), results)

    def plot(self, curve: Array) -> tuple[Array, Array]:
        return points(self._abscissa(), self.running_integral(), curve)

    def _abscissa(self) -> Array:
        area: Array = self.running_integral().integrate(self.reference)
        area += self.reference / self.k2prime
        return area


class LoganModel(ArterialModel):
    """A model of the frames from t* on, where Logan's plot against plasma is straight."""

    default_denoise = "adaptive"
    tstar: float = tstar_setting()

    def fitted_frames(self) -> Array:
        return frames_from(self.frames, self.tstar)

    def plot(self, curve: Array) -> tuple[Array, Array]:
        return points(self.plasma_area, self.running_integral(), curve - self.problem.offset)


class Logan(LoganModel):
    """The Logan plot. It gives VT in mL/cm^3, which noise biases low, and the intercept in minutes.

    Parameters
    ----------
    frames, blood, weights, vb, reference, free_fraction
        See `ArterialModel`.
    tstar : float
        The minute from which the plot is straight; see `estimate_tstar`.
    weighted : bool
        Whether each point of the plot counts by its frame's weight. By default the points count
        equally, and `weights` only leaves out the frames that it sets to 0.

    References
    ----------
    Logan et al. 1990, J Cereb Blood Flow Metab 10:740.
    """

    label = "Logan"
    equation = "∫Ct / Ct = VT ∫Cp / Ct + intercept"
    weighted: bool = weighted_setting()

    def design(self) -> Design:
        solver = _line(self, self.plasma_area)
        return Design(solver, ("VT", "intercept", "_area"), {"VT": "VT", "intercept": "intercept"})


class MA1(LoganModel):
    """The Logan equation as a multilinear regression. It gives VT in mL/cm^3, and the intercept.

    Parameters
    ----------
    frames, blood, weights, vb, reference, free_fraction
        See `ArterialModel`.
    tstar : float
        The minute from which the Logan plot is straight; see `estimate_tstar`.

    References
    ----------
    Ichise et al. 2002, J Cereb Blood Flow Metab 22:1271.
    """

    label = "MA1"
    equation = "Ct = (∫Ct - VT ∫Cp) / intercept"

    def design(self) -> Design:
        solver = Running(self.plasma_area[:, None], self.weights, self.running_integral())
        results = {"VT": "_gain / _rate", "intercept": "-1 / _rate"}
        return Design(solver, ("_gain", "_rate", "_area"), results | AIC)


class LEGA(MA1):
    """Likelihood estimation in graphical analysis: the nearest curve on a straight Logan plot.

    It gives VT in mL/cm^3, without the bias of `Logan`, and the intercept in minutes.

    Parameters
    ----------
    frames, blood, weights, vb, reference, free_fraction
        See `ArterialModel`.
    tstar : float
        The minute from which the Logan plot is straight; see `estimate_tstar`.

    References
    ----------
    Ogden 2003, Statistics in Medicine 22:3557.
    """

    label = "LEGA"
    equation = "Ct = (∫Ct - VT ∫Cp) / intercept,  with the model's own Ct from t* on"
    no_bootstrap = (
        "it models only a few late frames, too few residuals to resample. Use ma1 or 1tc."
    )

    def design(self) -> Design:
        rates = SLOWEST, FASTEST
        solver = Recursion(self.plasma_area, self.weights, self.running_integral(), rates)
        return replace(super().design(), solver=solver)
