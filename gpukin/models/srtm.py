"""The simplified reference tissue models (Lammertsma and Hume 1996; Wu and Carson 2002)."""

from collections.abc import Callable
from functools import partial

from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.forward.curve import Curve
from gpukin.forward.weights import Weights
from gpukin.models.model import AIC
from gpukin.models.reference import ReferenceModel, checked_k2prime
from gpukin.solvers.family import Family, Rates
from gpukin.solvers.library import Library


class SRTM(ReferenceModel):
    """Three parameters, as a nonlinear fit would find them, with no starting values."""

    label = "SRTM"
    equation = "C = R1 Cr + (k2 - R1 k2a) Cr ⊗ exp(-k2a t)"
    coefficients = ("R1", "_amplitude", "k2a")
    results = {"BPND": "R1 - 1 + _amplitude / k2a", "R1": "R1", "k2": "_amplitude + R1 * k2a"}
    results |= {"k2a": "k2a", "k2prime": "k2 / R1"} | AIC

    def __init__(self, frames: Frames, reference: ArrayLike, weights: Weights = "decay") -> None:
        super().__init__(frames, reference, weights)
        convolved, rates = _convolutions(self)
        family = Family(convolved, rates, self.weights, fixed=self.reference)
        self._pose(Library(family, nonnegative=False), self.reference)


class SRTM2(ReferenceModel):
    """SRTM with the reference region's efflux rate k2' fixed, which leaves two parameters."""

    label = "SRTM2"
    equation = "C = R1 (Cr + (k2' - k2a) Cr ⊗ exp(-k2a t))"
    coefficients = ("zero", "R1", "k2a")
    results = {"BPND": "k2 / k2a - 1", "R1": "R1", "k2": "R1 * k2prime", "k2a": "k2a"} | AIC

    def __init__(
        self, frames: Frames, reference: ArrayLike, weights: Weights = "decay", *, k2prime: float
    ) -> None:
        super().__init__(frames, reference, weights)
        self.k2prime = checked_k2prime(k2prime)
        convolved, rates = _convolutions(self)
        family = Family(
            lambda k2a: self.reference[:, None] + (self.k2prime - k2a) * convolved(k2a),
            rates,
            self.weights,
        )
        self._pose(Library(family, nonnegative=True), self.reference, k2prime=self.k2prime)


def _convolutions(model: ReferenceModel) -> tuple[Callable[[Array], Array], Rates]:
    """Cr ⊗ exp(-k2a t) as a function of k2a, and the range of k2a."""
    frames = model.frames
    frames.require_uptake(model.label)
    length = max(frames.end[-1], 1)
    curve = Curve.through_means(frames, model.reference)
    return partial(curve.convolved, frames), Rates(0.1 / length, 3, shift=2 / length)
