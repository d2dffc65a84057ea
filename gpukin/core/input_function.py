"""The arterial input of a scan."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array, refuse_masked
from gpukin.core.errors import InputError

MAX_SAMPLES = 100_000
ARRIVAL_SHARE = 0.1
"""The tracer has arrived once the blood's activity passes this share of its peak."""

# The peak is missing if the first sample with activity is already this high a share of the
# maximum, and follows so many unsampled minutes.
_AT_PEAK = 0.95
_GAP_AFTER_INJECTION = 0.75
_GAP_AFTER_SAMPLE = 1.25
_HALF_PEAK = 0.5
_LONG_GAP = 2


class InputFunction:
    """The arterial input of a scan: metabolite-corrected plasma, and whole blood if known.

    Activities are decay-corrected, and in the units of the tissue curves. Samples are joined by
    straight lines, starting from zero at the injection if the first sample comes later.

    Parameters
    ----------
    time : array_like, shape (samples,)
        The ascending times of at least three samples, in minutes from injection.
    plasma : array_like, shape (samples,)
        The activity concentration of the parent tracer in plasma.
    whole_blood : array_like, shape (samples,), optional
        The activity concentration in whole blood, which models use for the blood volume.

    Raises
    ------
    InputError
        If a sample is masked or not finite, if the times do not ascend, or if the plasma has no
        activity. Leave a missing sample out of all the arrays.
    """

    def __init__(
        self, time: ArrayLike, plasma: ArrayLike, whole_blood: ArrayLike | None = None
    ) -> None:
        self.time = _samples("time", time, None)
        self.plasma = _samples("plasma", plasma, len(self.time))
        self.whole_blood = None
        if whole_blood is not None:
            self.whole_blood = _samples("whole_blood", whole_blood, len(self.time))
        if not 3 <= len(self.time) <= MAX_SAMPLES:
            raise InputError(f"there are {len(self.time)} samples; give 3 to {MAX_SAMPLES:,}.")
        out_of_order = np.diff(self.time) <= 0
        if out_of_order.any():
            sample = np.argmax(out_of_order)
            raise InputError(f"times must ascend, but sample {sample + 2} is not after the last.")
        if not np.trapezoid(self.plasma, self.time) > 0:
            raise InputError("the plasma curve has no activity: its area is not positive.")

    def __repr__(self) -> str:
        return f"InputFunction({len(self.time)} samples to {self.time[-1]:g} min)"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle through the constructor, so that the copy's arrays are read-only too."""
        return type(self), (self.time, self.plasma, self.whole_blood)

    def delayed(self, minutes: float) -> "InputFunction":
        """Shift the blood curves in time.

        Parameters
        ----------
        minutes : float
            The delay, such as `estimate_delay` gives. A positive delay moves the curves later.

        Returns
        -------
        InputFunction
            The shifted curves.
        """
        refuse_masked(minutes, "the delay")
        anchored = self.anchored()
        return InputFunction(anchored.time + minutes, anchored.plasma, anchored.whole_blood)

    def decayed(self, half_life: float) -> "InputFunction":
        """Let the blood curves decay from the injection on.

        Parameters
        ----------
        half_life : float
            In minutes. A negative one undoes that decay, and so corrects for it.

        Returns
        -------
        InputFunction
            The scaled curves.
        """
        refuse_masked(half_life, "the half-life")
        left = 0.5 ** (self.time / half_life)
        whole = None if self.whole_blood is None else left * self.whole_blood
        return InputFunction(self.time, left * self.plasma, whole)

    def anchored(self) -> "InputFunction":
        """Add a sample of zero at the injection, if the curves need one to start from.

        Returns
        -------
        InputFunction
            The same curves. They are unchanged if the first sample is at or before the injection,
            or if its plasma activity is already zero.
        """
        if self.time[0] <= 0 or not self.plasma[0]:
            return self
        whole = None if self.whole_blood is None else np.append(0, self.whole_blood)
        return InputFunction(np.append(0, self.time), np.append(0, self.plasma), whole)

    def require_peak(self) -> None:
        """Raise an `InputError` if the samples begin too late to show the plasma's peak."""
        arrival = int(np.argmax(self.plasma > ARRIVAL_SHARE * self.plasma.max()))
        first = self.time[arrival]
        share = self.plasma[arrival] / self.plasma.max()
        if arrival == 0:
            gap = first
            allowed = _GAP_AFTER_INJECTION
        else:
            gap = first - self.time[arrival - 1]
            allowed = _GAP_AFTER_SAMPLE
        if (share > _AT_PEAK and gap > allowed) or (share > _HALF_PEAK and gap > _LONG_GAP):
            raise InputError(
                f"plasma is first seen at {first:.3g} min, already near its highest, so "
                "the peak is missing. Add the early samples, such as the autosampler's file."
            )


class ExaminedInput(InputFunction):
    """An input whose peak is left to the checks on its scan, which know what the model needs."""

    @classmethod
    def of(cls, blood: InputFunction) -> "ExaminedInput":
        """The same samples, which a model will not refuse for a missing peak."""
        return cls(blood.time, blood.plasma, blood.whole_blood)

    def require_peak(self) -> None:
        """Pass, whenever the samples begin."""


def _samples(name: str, values: ArrayLike, count: int | None) -> Array:
    """Return a read-only copy of `count` finite values, or of any number if that is None."""
    refuse_masked(values, name, "sample")
    array = np.array(values, dtype=float)
    if count is None:
        count = array.size
    if array.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), one per sample, not {array.shape}.")
    finite = np.isfinite(array)
    if not finite.all():
        sample = np.argmin(finite)
        raise InputError(f"{name} must be finite, but sample {sample + 1} is {array[sample]}.")
    array.flags.writeable = False
    return array
