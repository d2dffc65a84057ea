"""What the arterial-input models share: blood volume, and binding potentials from VT."""

from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.core.status import Status
from gpukin.forward.blood_curves import blood_curves
from gpukin.forward.weights import Weights, per_frame
from gpukin.models.model import Model
from gpukin.solvers.solver import Solver

BloodVolume: TypeAlias = float | Literal["fit"] | None
DEFAULT_VB = 0.05


class UndeterminedReference(InputError):
    """The model cannot give the reference region a VT."""


class ArterialModel(Model):
    """A model of C = (1 - VB) Ct + VB Cb, where Cb is whole blood and plasma drives Ct.

    `vb` is a fraction: by default 0.05 if whole blood is known, else 0. With the curve of a
    `reference` region, a model of VT also gives BPP and BPND; with the plasma's `free_fraction`
    as well, BPF.
    """

    fits_vb = False
    vb: float | Literal["fit"]
    vnd: float | None = None
    """The reference region's VT, by this same model."""

    def __init__(
        self,
        frames: Frames,
        blood: InputFunction,
        weights: Weights = "decay",
        *,
        vb: BloodVolume = None,
        reference: ArrayLike | None = None,
        free_fraction: float | None = None,
    ) -> None:
        self._weigh(frames, weights, getattr(self, "tstar", None))
        if not isinstance(blood, InputFunction):
            raise InputError(f"blood must be a gpukin.InputFunction, not {type(blood).__name__}.")
        self.blood, (self._plasma, whole) = blood, blood_curves(blood, frames.end[-1])
        blood.require_peak()
        self.free_fraction = _checked(free_fraction)
        self.vb = self._checked_vb(vb, whole is not None)
        self._whole = whole.frame_means(frames) if whole else np.zeros(len(frames))
        known = 0 if self.vb == "fit" else self.vb
        self._tissue_share = 1 - known
        self._plasma_means = self._tissue_share * self._plasma.frame_means(frames)
        solver, offset = self._solver(), known * self._whole
        self._pose(solver, self._plasma_means, offset)
        if reference is not None:
            self.vnd = self._reference_volume(per_frame(frames, reference, "the reference curve"))
            self.results = (
                {"VT": self.results["VT"], "BPP": "VT - VND", "BPND": "BPP / VND"}
                | ({"BPF": "BPP / fP"} if free_fraction is not None else {})
                | dict(self.results)
            )
            self._pose(solver, self._plasma_means, offset, VND=self.vnd, fP=self.free_fraction)
        elif free_fraction is not None:
            raise InputError("BPF needs a reference region as well as the free fraction.")

    def _solver(self) -> Solver:
        """The design. Inputs that reach the tissue are scaled by `_tissue_share`."""
        raise NotImplementedError

    @cached_property
    def _plasma_area(self) -> Array:
        """The mean over each frame of the running integral, by Simpson's rule."""
        times = np.concatenate([self.frames.start, self.frames.mid, self.frames.end])
        areas = self._plasma.integral(times).reshape(3, -1)
        return np.asarray(self._tissue_share * np.average(areas, axis=0, weights=[1, 4, 1]))

    def _checked_vb(self, vb: BloodVolume, has_whole: bool) -> float | Literal["fit"]:
        if vb is None:
            return DEFAULT_VB if has_whole else 0.0
        if vb != "fit" and (isinstance(vb, str) or not 0 <= vb < 1):
            raise InputError(f"vb must be a fraction from 0 to under 1, or 'fit', not {vb!r}.")
        if vb and not has_whole:
            raise InputError("a blood volume needs the whole-blood curve. Add it, or set vb to 0.")
        if vb == "fit" and not self.fits_vb:
            raise InputError(f"{self.label} holds VB fixed. Give a value, or use 1tc or 2tc.")
        return vb

    def _reference_volume(self, reference: Array) -> float:
        if "VT" not in self.results:
            raise InputError(f"{self.label} gives no VT here, so it has no use for a reference.")
        fit = self.fit(reference, backend="numpy")
        volume, status = float(fit["VT"]), Status(int(fit.status))
        seen = reference @ self.frames.duration / self._plasma_area[-1]
        if not volume > 0 or (status != Status.OK and volume > 5 * seen):
            raise UndeterminedReference(
                f"{self.label} does not determine the reference region's VT: it gives "
                f"{volume:.3g}, with status {status.label}. Use a simpler model, or leave the "
                "reference out."
            )
        return volume


def _checked(free_fraction: float | None) -> float:
    if free_fraction is not None and not 0 < free_fraction <= 1:
        raise InputError(
            f"the free fraction must be over 0 and at most 1, not {free_fraction:g}. "
            "Divide a percentage by 100."
        )
    return free_fraction or 1
