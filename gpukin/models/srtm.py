"""The simplified reference tissue models."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpukin.core.arrays import Array
from gpukin.forward.curve import Curve
from gpukin.models.k2prime import k2prime_setting
from gpukin.models.model import AIC, Design
from gpukin.models.reference import ReferenceModel
from gpukin.solvers.family import Family, Rates
from gpukin.solvers.library import Library


class SRTM(ReferenceModel):
    """The simplified reference tissue model, as a nonlinear fit would find it.

    It needs no starting values. It gives BPND and R1, and k2, k2a and k2prime per minute.

    Parameters
    ----------
    frames, reference, weights
        See `ReferenceModel`.

    References
    ----------
    Lammertsma and Hume 1996, NeuroImage 4:153.
    """

    label = "SRTM"
    default_denoise = "adaptive"
    equation = "C = R1 Cr + (k2 - R1 k2a) Cr ⊗ exp(-k2a t)"

    def design(self) -> Design:
        convolved, rates = _convolutions(self)
        family = Family(convolved, rates, self.weights, fixed=self.reference)
        results = {
            "BPND": "R1 - 1 + _amplitude / k2a",
            "R1": "R1",
            "k2": "_amplitude + R1 * k2a",
            "k2a": "k2a",
            "k2prime": "k2 / R1",
        }
        return Design(
            Library(family, nonnegative=False), ("R1", "_amplitude", "k2a"), results | AIC
        )


class SRTM2(ReferenceModel):
    """SRTM with the reference region's efflux rate fixed, which leaves two parameters.

    It gives BPND and R1, and k2 and k2a per minute.

    Parameters
    ----------
    frames, reference, weights
        See `ReferenceModel`.
    k2prime : float
        The reference region's efflux rate, per minute; see `estimate_k2prime`.

    References
    ----------
    Wu and Carson 2002, J Cereb Blood Flow Metab 22:1440.
    """

    label = "SRTM2"
    equation = "C = R1 (Cr + (k2' - k2a) Cr ⊗ exp(-k2a t))"
    k2prime: float = k2prime_setting(SRTM)

    def design(self) -> Design:
        convolved, rates = _convolutions(self)

        def curve_per_r1(k2a: Array) -> Array:
            return np.asarray(self.reference[:, None] + (self.k2prime - k2a) * convolved(k2a))

        solver = Library(Family(curve_per_r1, rates, self.weights), nonnegative=True)
        results = {"BPND": "k2 / k2a - 1", "R1": "R1", "k2": "R1 * k2prime", "k2a": "k2a"}
        constants = {"k2prime": self.k2prime}
        return Design(solver, ("zero", "R1", "k2a"), results | AIC, constants=constants)


def _convolutions(model: ReferenceModel) -> tuple[Callable[[Array], Array], Rates]:
    """Cr ⊗ exp(-k2a t) as a function of k2a, and the range of k2a."""
    frames = model.frames
    frames.require_uptake(model.label)
    length = max(frames.end[-1], 1)
    curve = Curve.through_means(frames, model.reference)
    return partial(curve.convolved, frames), Rates(0.1 / length, 3, shift=2 / length)
