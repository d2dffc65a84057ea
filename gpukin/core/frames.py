"""The timing of a dynamic scan."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError

MAX_FRAMES = 2000
ROUNDING = 0.1 / 60
"""Times closer than this, in minutes, differ only by how they were written down."""
_LATEST_UPTAKE = 1.5
MAX_ACQUISITION = 12 * 60


class Frames:
    """Frame starts and durations, in minutes from injection.

    `half_life`, in minutes, is the radionuclide's. It sets the default weights only: curves
    are taken to be decay-corrected.
    """

    def __init__(
        self, start: ArrayLike, duration: ArrayLike, half_life: float | None = None
    ) -> None:
        self.start: Array = np.array(start, dtype=float, ndmin=1)
        self.duration: Array = np.array(duration, dtype=float, ndmin=1)
        self.half_life = half_life
        self.start.flags.writeable = self.duration.flags.writeable = False
        self._check_values()
        self._check_order()

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, index: slice | Array) -> "Frames":
        return Frames(self.start[index], self.duration[index], self.half_life)

    def __repr__(self) -> str:
        return f"Frames({len(self)} from {self.start[0]:g} to {self.end[-1]:g} min)"

    @property
    def end(self) -> Array:
        return np.asarray(self.start + self.duration)

    @property
    def mid(self) -> Array:
        return np.asarray(self.start + self.duration / 2)

    @property
    def gap(self) -> Array:
        """The unmeasured time before each frame. The first counts from injection."""
        gap = self.start - np.append(0, self.end[:-1])
        return np.where(gap > ROUNDING, gap, 0)

    @property
    def has_uptake(self) -> bool:
        """Whether the scan began soon enough for its curves to be integrated from injection."""
        return bool(self.start[0] <= _LATEST_UPTAKE)

    def within(self, window: tuple[float, float]) -> slice:
        """The frames whose mid-time lies in a window of minutes."""
        first, last = window
        inside = np.flatnonzero((self.mid >= first - 1e-9) & (self.mid <= last + 1e-9))
        if not inside.size:
            raise InputError(
                f"no frame has its mid-time in the window {first:g} to {last:g} min. "
                f"The scan runs from {self.start[0]:g} to {self.end[-1]:g} min."
            )
        return slice(int(inside[0]), int(inside[-1]) + 1)

    def after(self, tstar: float) -> Array:
        """Whether each frame's mid-time is at or after t*."""
        return np.asarray(self.mid >= tstar - 1e-9)

    def require_uptake(self, model: str) -> None:
        if not self.has_uptake:
            raise InputError(
                f"{model} integrates measured curves from injection, but the first frame starts "
                f"at {self.start[0]:g} min and the uptake is missing. Use suvr or patlak."
            )

    def _check_values(self) -> None:
        if self.start.ndim != 1 or self.start.shape != self.duration.shape:
            raise InputError(
                f"there are {self.start.size} frame starts but {self.duration.size} durations."
            )
        if not 1 <= len(self) <= MAX_FRAMES:
            raise InputError(f"there are {len(self)} frames; the limit is 1 to {MAX_FRAMES}.")
        if self.half_life is not None and not 0 < self.half_life < np.inf:
            raise InputError(f"the half-life must be positive, not {self.half_life}.")
        for frame in np.flatnonzero(~np.isfinite(self.end) | (self.duration <= 0)):
            raise InputError(f"frame {frame + 1} needs a finite start and a positive duration.")

    def _check_order(self) -> None:
        overlap = self.end[:-1] - self.start[1:]
        for frame in np.flatnonzero((overlap > ROUNDING) | (np.diff(self.start) <= 0)):
            hold_ends = np.allclose(self.duration[:-1], self.start[1:], rtol=0.02, atol=1 / 60)
            raise InputError(
                f"frame {frame + 1} overlaps frame {frame + 2} by {overlap[frame] * 60:g} s. "
                + (
                    "The durations look like end times: subtract each frame's start."
                    if hold_ends
                    else "Check the order of the frames, and that durations are not end times."
                )
            )
        if self.duration.sum() > MAX_ACQUISITION:
            raise InputError(
                f"the frames last {self.duration.sum():g} min in all. Give times in minutes."
            )
        if self.end[-1] <= 0:
            raise InputError("the scan ends before the injection. Check the injection time.")
