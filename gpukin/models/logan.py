"""Logan's graphical analysis."""

from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.forward.weights import Weights
from gpukin.models.reference import ReferenceModel, checked_k2prime
from gpukin.solvers.graphical import Graphical, points


class LoganRef(ReferenceModel):
    """The Logan plot with a reference region (Logan et al. 1996), from `tstar` minutes on.

    The regression is unweighted: `weights` only leaves out the frames that it sets to 0.
    """

    label = "LoganRef"
    equation = "∫C / C = DVR (∫Cr + Cr / k2') / C + intercept"
    weighted = False
    coefficients = ("DVR", "intercept", "_area")
    results = {"BPND": "DVR - 1", "DVR": "DVR", "intercept": "intercept"}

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
        self._abscissa = running.integrate(self.reference) + self.reference / self.k2prime
        self._pose(Graphical(self._abscissa, self.weights > 0, running), self.reference)

    def plot(self, curve: Array) -> tuple[Array, Array]:
        return points(self._abscissa, self._running_integral(), curve)
