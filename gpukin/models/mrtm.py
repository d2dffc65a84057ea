"""The multilinear reference tissue models (Ichise et al. 2003)."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.forward.weights import Weights
from gpukin.models.model import AIC
from gpukin.models.reference import ReferenceModel, checked_k2prime
from gpukin.solvers.running import Running


class MRTM(ReferenceModel):
    """Three parameters. Ill-conditioned as BPND nears 0: it suits k2', and MRTM2 suits maps."""

    label = "MRTM1"
    equation = "C = R1 Cr + k2 ∫Cr - k2a ∫C"
    coefficients = ("R1", "k2", "k2a")
    results = {"BPND": "k2 / k2a - 1", "R1": "R1", "k2": "k2", "k2a": "k2a"}
    results |= {"k2prime": "k2 / R1"} | AIC

    def __init__(
        self,
        frames: Frames,
        reference: ArrayLike,
        weights: Weights = "decay",
        *,
        tstar: float | None = None,
    ) -> None:
        super().__init__(frames, reference, weights, tstar)
        running = self._running_integral()
        columns = np.column_stack([self.reference, running.integrate(self.reference)])
        self._solver = Running(columns, self.weights, running)
        self._pose(self._solver, self.reference)

    def _curves(self, fit: Mapping[str, Array]) -> Array:
        return self._solver.curves([fit["R1"], fit["k2"]], fit["k2a"])


class MRTM2(ReferenceModel):
    """MRTM with the reference region's efflux rate k2' fixed, which leaves two parameters."""

    label = "MRTM2"
    equation = "C = R1 (Cr + k2' ∫Cr) - k2a ∫C"
    coefficients = ("R1", "k2a")
    results = {"BPND": "k2 / k2a - 1", "R1": "R1", "k2": "R1 * k2prime", "k2a": "k2a"} | AIC

    def __init__(
        self,
        frames: Frames,
        reference: ArrayLike,
        weights: Weights = "decay",
        *,
        k2prime: float,
        tstar: float | None = None,
    ) -> None:
        super().__init__(frames, reference, weights, tstar)
        self.k2prime = checked_k2prime(k2prime)
        running = self._running_integral()
        column = self.reference + self.k2prime * running.integrate(self.reference)
        self._solver = Running(column[:, None], self.weights, running)
        self._pose(self._solver, self.reference, k2prime=self.k2prime)

    def _curves(self, fit: Mapping[str, Array]) -> Array:
        return self._solver.curves([fit["R1"]], fit["k2a"])
