"""The multilinear reference tissue models."""

from dataclasses import replace

import numpy as np

from gpukin.core.arrays import Array
from gpukin.models.k2prime import k2prime_setting
from gpukin.models.model import AIC, Design
from gpukin.models.reference import ReferenceModel
from gpukin.models.tstar import frames_from, tstar_setting
from gpukin.solvers.running import Running

RESULTS = {"BPND": "k2 / k2a - 1", "R1": "R1", "k2": "k2", "k2a": "k2a", "k2prime": "k2 / R1"} | AIC
_DELIVERY = ("R1", "k2")


def _without_delivery(design: Design) -> Design:
    """After a t*, R1 and k2 take up whatever the model misses before it, and lose their meaning."""
    hidden = {name: f"_{name}" for name in _DELIVERY if name in design.coefficients}
    return replace(
        design,
        coefficients=[hidden.get(name, name) for name in design.coefficients],
        results={name: one for name, one in design.results.items() if name not in _DELIVERY},
        terms={name: hidden.get(name, design.results[name]) for name in _DELIVERY},
    )


class MRTM(ReferenceModel):
    """The multilinear reference tissue model, with three parameters.

    It gives BPND and R1, and k2, k2a and k2prime per minute. Its rates are undetermined as BPND
    nears 0, so it suits estimating k2', and `MRTM2` suits maps.

    Parameters
    ----------
    frames, reference, weights
        See `ReferenceModel`.
    tstar : float, optional
        Fit only the frames whose mid-time is at or after this minute. R1 and k2 need the early
        frames, so they are then not given.

    References
    ----------
    Ichise et al. 2003, J Cereb Blood Flow Metab 23:1096.
    """

    label = "MRTM1"
    default_denoise = "adaptive"
    equation = "C = R1 Cr + k2 ∫Cr - k2a ∫C"
    tstar: float | None = tstar_setting(optional=True)

    def fitted_frames(self) -> Array:
        return frames_from(self.frames, self.tstar)

    def design(self) -> Design:
        running = self.running_integral()
        columns = np.column_stack([self.reference, running.integrate(self.reference)])
        coefficients = ("R1", "k2", "k2a", "_area" if running.first else "zero")
        design = Design(Running(columns, self.weights, running), coefficients, RESULTS)
        return design if self.fitted_frames().all() else _without_delivery(design)


class MRTM2(ReferenceModel):
    """MRTM with the reference region's efflux rate fixed, which leaves two parameters.

    It gives BPND and R1, and k2 and k2a per minute.

    Parameters
    ----------
    frames, reference, weights
        See `ReferenceModel`.
    k2prime : float
        The reference region's efflux rate, per minute; see `estimate_k2prime`.
    tstar : float, optional
        Fit only the frames whose mid-time is at or after this minute. R1 and k2 need the early
        frames, so they are then not given.

    References
    ----------
    Ichise et al. 2003, J Cereb Blood Flow Metab 23:1096.
    """

    label = "MRTM2"
    equation = "C = R1 (Cr + k2' ∫Cr) - k2a ∫C"
    k2prime: float = k2prime_setting(MRTM)
    tstar: float | None = tstar_setting(optional=True)

    def fitted_frames(self) -> Array:
        return frames_from(self.frames, self.tstar)

    def design(self) -> Design:
        running = self.running_integral()
        column = self.reference + self.k2prime * running.integrate(self.reference)
        design = Design(
            Running(column[:, None], self.weights, running),
            ("R1", "k2a", "_area" if running.first else "zero"),
            {"BPND": "k2 / k2a - 1", "R1": "R1", "k2": "R1 * k2prime", "k2a": "k2a"} | AIC,
            constants={"k2prime": self.k2prime},
        )
        return design if self.fitted_frames().all() else _without_delivery(design)
