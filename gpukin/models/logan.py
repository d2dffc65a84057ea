"""Logan's graphical analysis."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.forward.weights import Weights
from gpukin.models.reference import ReferenceModel, checked_k2prime
from gpukin.solvers.graphical import Graphical


class LoganRef(ReferenceModel):
    """The Logan plot with a reference region (Logan et al. 1996), from `tstar` minutes on.

    The regression is unweighted: `weights` only leaves out the frames that it sets to 0.
    """

    label = "LoganRef"
    equation = "∫C / C = DVR (∫Cr + Cr / k2') / C + intercept"
    coefficients = ("DVR", "intercept", "area")
    results = {"BPND": "DVR - 1", "DVR": "DVR", "intercept": "intercept", "_area": "area"}

    def __init__(
        self,
        frames: Frames,
        reference: ArrayLike,
        weights: Weights = "uniform",
        *,
        k2prime: float,
        tstar: float,
    ) -> None:
        super().__init__(frames, reference, weights, tstar)
        self.k2prime = checked_k2prime(k2prime)
        running = self._running_integral()
        abscissa = running.integrate(self.reference) + self.reference / self.k2prime
        self.plot = Graphical(abscissa, self.weights > 0, running)
        self.weights = self.plot.weights
        self._pose(self.plot, self.reference)

    def _curves(self, fit: Mapping[str, Array]) -> Array:
        return self.plot.curves(fit["DVR"], fit["intercept"], fit["_area"])
