"""The arterial input of a scan."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError

MAX_SAMPLES = 100_000


class InputFunction:
    """Metabolite-corrected plasma, and whole blood if known, at minutes from injection.

    Activities are decay-corrected and in the units of the tissue curves. Samples are joined by
    straight lines, from zero at the injection if the first comes later.
    """

    def __init__(
        self, time: ArrayLike, plasma: ArrayLike, whole_blood: ArrayLike | None = None
    ) -> None:
        self.time = _samples("time", time, np.size(time))
        self.plasma = _samples("plasma", plasma, len(self.time))
        self.whole_blood = None
        if whole_blood is not None:
            self.whole_blood = _samples("whole_blood", whole_blood, len(self.time))
        if not 3 <= len(self.time) <= MAX_SAMPLES:
            raise InputError(f"there are {len(self.time)} samples; give 3 to {MAX_SAMPLES:,}.")
        for sample in np.flatnonzero(np.diff(self.time) <= 0):
            raise InputError(f"times must ascend, but sample {sample + 2} is not after the last.")
        if not np.trapezoid(self.plasma, self.time) > 0:
            raise InputError("the plasma curve has no activity: its area is not positive.")

    def __repr__(self) -> str:
        return f"InputFunction({len(self.time)} samples to {self.time[-1]:g} min)"

    def delayed(self, minutes: float) -> "InputFunction":
        """The same curves, later by a positive delay."""
        anchored = self.anchored()
        return InputFunction(anchored.time + minutes, anchored.plasma, anchored.whole_blood)

    def anchored(self) -> "InputFunction":
        """With a first sample of zero at the injection, unless it has one by then."""
        if self.time[0] <= 0 or not self.plasma[0]:
            return self
        whole = None if self.whole_blood is None else np.append(0, self.whole_blood)
        return InputFunction(np.append(0, self.time), np.append(0, self.plasma), whole)

    def require_peak(self) -> None:
        """Refuse samples that begin too late to integrate from the injection."""
        arrival = int(np.argmax(self.plasma > 0.1 * self.plasma.max()))
        first, share = self.time[arrival], self.plasma[arrival] / self.plasma.max()
        unseen = first - (self.time[arrival - 1] if arrival else 0)
        if (unseen > (1.25 if arrival else 0.75) and share > 0.95) or (unseen > 2 and share > 0.5):
            raise InputError(
                f"plasma is first seen at {first:.3g} min, already near its highest, so "
                "the peak is missing. Add the early samples, such as the autosampler's file."
            )


def _samples(name: str, values: ArrayLike, count: int) -> Array:
    array = np.array(values, dtype=float)
    if array.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), one per sample, not {array.shape}.")
    for sample in np.flatnonzero(~np.isfinite(array)):
        raise InputError(f"{name} must be finite, but sample {sample + 1} is {array[sample]}.")
    array.flags.writeable = False
    return array
