"""The multilinear reference tissue models (Ichise et al. 2003)."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.frames import Frames
from gpukin.forward.weights import Weights
from gpukin.models.model import AIC
from gpukin.models.reference import ReferenceModel, checked_k2prime
from gpukin.solvers.running import Running


class MRTM(ReferenceModel):
    """Three parameters. Ill-conditioned as BPND nears 0: it suits k2', and MRTM2 suits maps."""

    label = "MRTM1"
    equation = "C = R1 Cr + k2 ∫Cr - k2a ∫C"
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
        self.coefficients = ("R1", "k2", "k2a", "_area" if running.first else "zero")
        self._pose(Running(columns, self.weights, running), self.reference)


class MRTM2(ReferenceModel):
    """MRTM with the reference region's efflux rate k2' fixed, which leaves two parameters."""

    label = "MRTM2"
    equation = "C = R1 (Cr + k2' ∫Cr) - k2a ∫C"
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
        self.coefficients = ("R1", "k2a", "_area" if running.first else "zero")
        solver = Running(column[:, None], self.weights, running)
        self._pose(solver, self.reference, k2prime=self.k2prime)
