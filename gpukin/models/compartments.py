"""One- and two-tissue compartment models, with their rates refined or taken from a library."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from gpukin.core.arrays import AnyArray, Array, like, to_host
from gpukin.core.errors import InputError
from gpukin.core.estimates import Fit
from gpukin.models.arterial import EARLIEST_DELAY, LATEST_DELAY, ArterialModel
from gpukin.models.model import AIC, Design, setting
from gpukin.solvers.delayed import Delayed
from gpukin.solvers.descent import Descent
from gpukin.solvers.family import Family, Rates
from gpukin.solvers.library import Library
from gpukin.solvers.pair import MAX_POINTS, Pair
from gpukin.solvers.sheet import Sheet, SheetSolver
from gpukin.solvers.solver import Solver

SLOWEST, FASTEST = 1e-4, 3.0
"""The range of the rates theta, per minute."""
_EDGE_DECIMALS = 10  # of a minute: delayed frames' edges that differ by rounding are computed once

_ONE = {"VT": "K1 / k2", "K1": "phi", "k2": "k2"}
_TWO = {
    "VT": "phi1 / _theta1 + phi2 / _theta2",
    "K1": "phi1 + phi2",
    "k2": "(phi1 * _theta1 + phi2 * _theta2) / K1",
    "k3": "phi1 / K1 * phi2 / K1 * (_theta1 - _theta2) * (_theta1 - _theta2) / k2",
    "k4": "if_positive(k3, _theta1 * _theta2 / k2)",  # undefined where nothing binds
}
_TRAPPED = {
    "Ki": "phi1",
    "K1": "phi1 + phi2",
    "k2": "_theta2 * phi2 / K1",
    "k3": "_theta2 * Ki / K1",
}
_ONE_TERM = [("phi", "k2")]
_TWO_TERMS = [("phi1", "_theta1"), ("phi2", "_theta2")]


class CompartmentModel(ArterialModel):
    """A model in which Ct is a sum of terms phi Cp ⊗ exp(-theta t)."""

    def convolved(self, rates: Array) -> Array:
        """Cp ⊗ exp(-theta t) for each rate, as columns of shape (frames, rates)."""
        return np.asarray(self.tissue_share * self.plasma.convolved(self.frames, rates))

    def family(self, low: float, high: float = FASTEST) -> Family:
        """Those columns for every rate in a range, beside whole blood if VB is fitted."""
        fixed = self.whole_blood if self.vb == "fit" else None
        return Family(self.convolved, self._rates(low, high), self.weights, fixed)

    def sheet(self, low: float) -> Sheet:
        """Those columns and whole blood for every rate from `low`, and for every delay if fitted."""
        self._known_part = 0.0  # whole blood moves with the delay, so the solver takes it off
        delays = (EARLIEST_DELAY, LATEST_DELAY) if self.delay else None
        known = None if self.vb == "fit" else self.vb
        rates = self._rates(low, FASTEST)
        return Sheet(self._delayed_tissue, self._delayed_blood, rates, delays, self.weights, known)

    def search(self, low: float, terms: int, pinned: bool = False) -> Solver:
        """The solver for so many terms at rates from `low`. If `pinned`, the first rate is 0."""
        if self.delay:
            return Delayed(self.sheet(low), terms, pinned)
        family = self.family(low)
        if terms == 1 and not family.has_fixed:
            return Library(family, nonnegative=True)
        return Descent(family, terms, pinned)

    def design_of(
        self, solver: Solver, names: list[tuple[str, str]], results: dict[str, str]
    ) -> Design:
        """Name each term's amplitude and rate. A fitted VB takes its share out of each phi."""
        fits_vb = self.vb == "fit"
        coefficients, terms = ["VB" if fits_vb else "zero"], {}
        for phi, theta in names:
            coefficients += [f"_{phi}", theta]
            terms[phi] = f"_{phi} / (1 - VB)" if fits_vb else f"_{phi}"
        if fits_vb:
            results = results | {"VB": "VB"}
        if isinstance(solver, SheetSolver):
            coefficients.append("_delay" if self.delay else "no_delay")
        constants = {}
        if self.delay:
            results = results | {"delay": "_delay + delay_offset"}
            constants["delay_offset"] = self.delay_offset
        # With one term missing, k2 is that of both tissues together.
        scales = {"k2": "if_positive(phi1 * phi2, k2)"} if "k4" in results else {}
        return Design(solver, coefficients, results | AIC, terms, constants, scales=scales)

    def _rates(self, low: float, high: float) -> Rates:
        return Rates(low, high, shift=2 / max(self.frames.end[-1], 1))

    def _earlier_frames(self, delays: Array) -> tuple[Array, Array]:
        """The start and the end of every frame, on the blood's clock, at each delay in seconds."""
        edges = np.array([self.frames.start, self.frames.end])[:, None] - delays[:, None] / 60
        start, end = np.round(edges, _EDGE_DECIMALS).reshape(2, -1)
        return start, end

    def _delayed_tissue(self, delays: Array, rates: Array) -> Array:
        means = self.plasma.convolved_means(*self._earlier_frames(delays), rates)
        return np.asarray(self.tissue_share * means.reshape(len(delays), -1, len(rates)))

    def _delayed_blood(self, delays: Array) -> Array:
        if self._whole is None:
            return np.zeros((len(delays), len(self.frames)))
        return self._whole.means(*self._earlier_frames(delays)).reshape(len(delays), -1)


class OneTissue(CompartmentModel):
    """The one-tissue compartment model, as a nonlinear fit would find it with no starting values.

    It gives VT in mL/cm^3, K1 in mL/cm^3/min, k2 per minute, and VB if that is fitted.

    Parameters
    ----------
    frames, blood, weights, vb, reference, free_fraction
        See `ArterialModel`.

    References
    ----------
    Ogden et al. 2007, J Cereb Blood Flow Metab 27:205.
    """

    label = "1TCM"
    equation = "Ct = K1 Cp ⊗ exp(-k2 t)"
    fits_vb = True
    fits_delay = True

    def design(self) -> Design:
        return self.design_of(self.search(SLOWEST, 1), _ONE_TERM, _ONE)


class TwoTissue(CompartmentModel):
    """The two-tissue compartment model, as a nonlinear fit would find it with no starting values.

    It gives VT in mL/cm^3, K1 in mL/cm^3/min, k2 to k4 per minute, and VB if that is fitted.

    Parameters
    ----------
    frames, blood, weights, vb, reference, free_fraction
        See `ArterialModel`.
    irreversible : bool
        Hold k4 at 0. It then gives Ki, in mL/cm^3/min, in place of VT.

    References
    ----------
    Ogden et al. 2007, J Cereb Blood Flow Metab 27:205.
    """

    label = "2TCM"
    default_denoise = "adaptive"
    equation = "Ct = Cp ⊗ (φ1 exp(-θ1 t) + φ2 exp(-θ2 t))"
    fits_vb = True
    fits_delay = True
    irreversible: bool = setting("2tc with k4 = 0, for Ki.", default=False)

    def __post_init__(self) -> None:
        if self.irreversible:
            self.label = f"{self.label}irreversible"
            self.equation = "Ct = Ki ∫Cp + φ Cp ⊗ exp(-(k2 + k3) t)"
        super().__post_init__()

    @classmethod
    def uses_reference(cls, settings: Mapping[str, Any]) -> bool:
        return not settings.get("irreversible")  # it then gives no VT to compare

    def design(self) -> Design:
        if self.irreversible:
            return self.design_of(self.search(0, 2, pinned=True), _TWO_TERMS, _TRAPPED)
        return self.design_of(self.search(SLOWEST, 2), _TWO_TERMS, _TWO)


def _checked_rates(rates: AnyArray) -> Array | None:
    if rates is None:
        return None
    values = np.unique(to_host(rates).astype(float))
    if not (2 <= len(values) <= MAX_POINTS and 0 < values[0] < values[-1] <= 60):
        raise InputError(f"rates must be 2 to {MAX_POINTS} values over 0 and up to 60 per min.")
    return values


class LibraryModel(CompartmentModel):
    """A compartment model whose rates theta come from a fixed library."""

    library_size: ClassVar[int] = 35
    rates: AnyArray = setting(
        "The library's rates, per minute. Default: log-spaced from 0.5 / (scan length) to 3.",
        default=None,
        unit="1/min",
        check=_checked_rates,
        kind=list[float],
        metavar="A,B",
    )

    def _read_input(self) -> None:
        super()._read_input()
        if self.rates is None:
            self.rates = np.geomspace(0.5 / max(self.frames.end[-1], 1), FASTEST, self.library_size)


class OneTissueLibrary(LibraryModel):
    """The non-iterative one-tissue model: the best single function of a library.

    It gives VT in mL/cm^3, K1 in mL/cm^3/min, and k2 per minute.

    Parameters
    ----------
    frames, blood, weights, vb, reference, free_fraction
        See `ArterialModel`.
    rates : array, optional
        Up to 48 values of k2, per minute. By default there are 35, log-spaced from
        0.5 / (scan length) to 3.

    References
    ----------
    Ogden et al. 2007, J Cereb Blood Flow Metab 27:205.
    """

    label = "1TCNI"
    equation = OneTissue.equation

    def design(self) -> Design:
        family = self.family(self.rates[0], self.rates[-1])
        return self.design_of(Library(family, nonnegative=True, grid=self.rates), _ONE_TERM, _ONE)

    def standard_error(self, fit: Fit, name: str, resampled: AnyArray) -> AnyArray:
        """It includes the error of rounding k2 to the library, which replicates may all share."""
        columns = np.sqrt(self.weights)[:, None] * self.convolved(self.rates)
        step = np.gradient(np.log(self.rates))
        # A faster function is smaller, and K1 makes up for that. VT is K1 / k2.
        in_k1 = -np.gradient(np.log(np.linalg.norm(columns, axis=0)))
        moved = {"k2": step, "K1": in_k1}.get(name, step - in_k1)
        share = like(np.interp(to_host(fit["k2"]), self.rates, moved), resampled)
        scale = fit[name]
        if name.startswith("BP") and self.vnd:
            scale = fit["VT"] / {"BPP": 1, "BPND": self.vnd, "BPF": self.free_fraction}[name]
        variance = resampled**2 + (share * scale) ** 2 / 12  # that of a uniform error
        return (variance**0.5).astype(resampled.dtype)


class TwoTissueLibrary(LibraryModel):
    """The non-iterative two-tissue model: the best non-negative pair of functions of a library.

    It gives VT in mL/cm^3, K1 in mL/cm^3/min, and k2 to k4 per minute.

    Parameters
    ----------
    frames, blood, weights, vb, reference, free_fraction
        See `ArterialModel`.
    rates : array, optional
        Up to 48 values of theta, per minute. By default there are 35, log-spaced from
        0.5 / (scan length) to 3.

    References
    ----------
    Ogden et al. 2007, J Cereb Blood Flow Metab 27:205.
    """

    label = "2TCNI"
    default_denoise = "adaptive"
    equation = TwoTissue.equation

    def design(self) -> Design:
        family = self.family(self.rates[0], self.rates[-1])
        return self.design_of(Pair(family, self.rates), _TWO_TERMS, _TWO)
