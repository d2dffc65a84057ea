"""One- and two-tissue compartment models, iterative and from a library (Ogden et al. 2007)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import AnyArray, Array
from gpukin.core.errors import InputError
from gpukin.core.estimates import Fit
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.weights import Weights
from gpukin.models.arterial import ArterialModel
from gpukin.models.model import AIC
from gpukin.solvers.descent import Descent
from gpukin.solvers.family import Family, Rates
from gpukin.solvers.library import Library
from gpukin.solvers.pair import MAX_POINTS, Pair
from gpukin.solvers.solver import Solver

SLOWEST, FASTEST = 1e-4, 3.0
"""The range of the rates theta, per minute."""

_ONE = {"VT": "K1 / k2", "K1": "phi", "k2": "k2"}
_TWO = {
    "VT": "phi1 / _theta1 + phi2 / _theta2",
    "K1": "phi1 + phi2",
    "k2": "(phi1 * _theta1 + phi2 * _theta2) / K1",
    "k3": "phi1 / K1 * phi2 / K1 * (_theta1 - _theta2) * (_theta1 - _theta2) / k2",
    "k4": "_theta1 * _theta2 / k2 * (k3 / k3)",  # undefined where nothing binds
}
_TRAPPED = {
    "Ki": "phi1",
    "K1": "phi1 + phi2",
    "k2": "_theta2 * phi2 / K1",
    "k3": "_theta2 * Ki / K1",
}


class CompartmentModel(ArterialModel):
    """Ct is a sum of terms phi Cp ⊗ exp(-theta t)."""

    def _family(self, low: float, high: float = FASTEST) -> Family:
        def members(rates: Array) -> Array:
            return self._tissue_share * self._plasma.convolved(self.frames, rates)

        rates = Rates(low, high, shift=2 / max(self.frames.end[-1], 1))
        return Family(members, rates, self.weights, self._whole if self.vb == "fit" else None)

    def _name(self, results: dict[str, str], *members: tuple[str, str]) -> None:
        """Name each member's amplitude and rate. A fitted VB takes its share out of each phi."""
        fitted = self.vb == "fit"
        self.coefficients = ["VB" if fitted else "zero"]
        self.terms = {}
        for phi, theta in members:
            self.coefficients += [f"_{phi}", theta]
            self.terms[phi] = f"_{phi} / (1 - VB)" if fitted else f"_{phi}"
        self.results = results | ({"VB": "VB"} if fitted else {}) | AIC


class OneTissue(CompartmentModel):
    """K1 and k2, as a nonlinear fit would find them, with no starting values."""

    label = "1TCM"
    equation = "Ct = K1 Cp ⊗ exp(-k2 t)"
    fits_vb = True

    def _solver(self) -> Solver:
        self._name(_ONE, ("phi", "k2"))
        family = self._family(SLOWEST)
        return Descent(family, 1) if family.has_fixed else Library(family, nonnegative=True)


class TwoTissue(CompartmentModel):
    """K1 to k4, with no starting values; or K1 to k3 and Ki, if `irreversible`."""

    label = "2TCM"
    equation = "Ct = Cp ⊗ (φ1 exp(-θ1 t) + φ2 exp(-θ2 t))"
    fits_vb = True

    def __init__(
        self,
        frames: Frames,
        blood: InputFunction,
        weights: Weights = "decay",
        *,
        irreversible: bool = False,
        **shared: Any,
    ) -> None:
        self.irreversible = irreversible
        if irreversible:
            self.label, self.equation = "2TCMirreversible", "Ct = Ki ∫Cp + φ Cp ⊗ exp(-(k2 + k3) t)"
        super().__init__(frames, blood, weights, **shared)

    def _solver(self) -> Solver:
        self._name(
            _TRAPPED if self.irreversible else _TWO, ("phi1", "_theta1"), ("phi2", "_theta2")
        )
        return Descent(self._family(0 if self.irreversible else SLOWEST), 2, self.irreversible)


class LibraryModel(CompartmentModel):
    """Its theta are those of `rates`: by default log-spaced from 0.5 / (scan length) to 3."""

    _count = 35

    def __init__(
        self,
        frames: Frames,
        blood: InputFunction,
        weights: Weights = "decay",
        *,
        rates: ArrayLike | None = None,
        **shared: Any,
    ) -> None:
        if rates is None:
            rates = np.geomspace(0.5 / max(frames.end[-1], 1), FASTEST, self._count)
        self.rates = np.unique(np.asarray(rates, float))
        if not (2 <= len(self.rates) <= MAX_POINTS and 0 < self.rates[0] < self.rates[-1] <= 60):
            raise InputError(f"rates must be 2 to {MAX_POINTS} values over 0 and up to 60 per min.")
        super().__init__(frames, blood, weights, **shared)


class OneTissueLibrary(LibraryModel):
    """The best single function of the library, by non-negative regression."""

    label = "1TCNI"
    equation = OneTissue.equation

    def _solver(self) -> Solver:
        self._name(_ONE, ("phi", "k2"))
        return Library(self._family(*self.rates[[0, -1]]), nonnegative=True, grid=self.rates)

    def _full_error(self, fit: Fit, name: str, se: AnyArray) -> AnyArray:
        """k2 is rounded to the library, which moves no result by a larger share than k2 itself."""
        scale = fit[name]
        if name.startswith("BP") and self.vnd:
            scale = fit["VT"] / {"BPP": 1, "BPND": self.vnd, "BPF": self.free_fraction}[name]
        step = float(np.diff(np.log(self.rates)).max())
        return (se**2 + (step * scale) ** 2 / 12) ** 0.5


class TwoTissueLibrary(LibraryModel):
    """The best pair of functions of the library, by non-negative regression."""

    label = "2TCNI"
    equation = TwoTissue.equation

    def _solver(self) -> Solver:
        self._name(_TWO, ("phi1", "_theta1"), ("phi2", "_theta2"))
        return Pair(self._family(*self.rates[[0, -1]]), self.rates)
