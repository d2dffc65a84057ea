"""The timing of a dynamic scan."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array, refuse_masked
from gpukin.core.errors import InputError

MAX_FRAMES = 2000
ROUNDING = 0.1 / 60
"""Times closer than this, in minutes, differ only by how they were written down."""
MAX_ACQUISITION = 12 * 60  # minutes: a longer scan was probably timed in seconds
_LATEST_UPTAKE = 1.5  # minutes: a scan that starts later has missed the tracer's arrival
_TOLERANCE = 1e-9  # minutes: a mid-time that equals a limit but for rounding is inside it


class Frames:
    """The timing of a dynamic scan, in minutes from injection.

    Frames must be in order and must not overlap, but there may be gaps between them. Indexing with
    a slice or an array gives the `Frames` of that selection.

    Parameters
    ----------
    start : array_like, shape (frames,)
        The start of each frame, in minutes from injection.
    duration : array_like, shape (frames,)
        The length of each frame, in minutes.
    half_life : float, optional
        The radionuclide's half-life, in minutes. It sets only the default weights, because curves
        are taken to be decay-corrected.

    Raises
    ------
    InputError
        If a time is masked or not finite, if frames overlap, or if the times cannot be minutes.
    """

    def __init__(
        self, start: ArrayLike, duration: ArrayLike, half_life: float | None = None
    ) -> None:
        refuse_masked(start, "the frame starts", "frame")
        refuse_masked(duration, "the frame durations", "frame")
        refuse_masked(half_life, "the half-life")
        self.start: Array = np.array(start, dtype=float, ndmin=1)
        self.duration: Array = np.array(duration, dtype=float, ndmin=1)
        self.half_life = half_life
        self.start.flags.writeable = False
        self.duration.flags.writeable = False
        self._check_values()
        self._check_order()

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, index: slice | Array) -> "Frames":
        return Frames(self.start[index], self.duration[index], self.half_life)

    def __repr__(self) -> str:
        return f"Frames({len(self)} from {self.start[0]:g} to {self.end[-1]:g} min)"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle through the constructor, so that the copy's arrays are read-only too."""
        return type(self), (self.start, self.duration, self.half_life)

    @property
    def end(self) -> Array:
        """The end of each frame, in minutes from injection."""
        return np.asarray(self.start + self.duration)

    @property
    def mid(self) -> Array:
        """The mid-time of each frame, in minutes from injection."""
        return np.asarray(self.start + self.duration / 2)

    @property
    def gap(self) -> Array:
        """The unmeasured minutes before each frame. The first gap counts from injection."""
        gap = self.start - np.append(0, self.end[:-1])
        return np.where(gap > ROUNDING, gap, 0)

    @property
    def has_uptake(self) -> bool:
        """Whether the scan began soon enough for its curves to be integrated from injection."""
        return bool(self.start[0] <= _LATEST_UPTAKE)

    def within(self, window: tuple[float, float]) -> slice:
        """Find the frames whose mid-time lies in a window.

        Parameters
        ----------
        window : (float, float)
            The start and end of the window, in minutes from injection. Both are included.

        Returns
        -------
        slice
            The frames in the window. An `InputError` is raised if there are none.
        """
        refuse_masked(window, "the window")
        first, last = window
        inside = np.flatnonzero((self.mid >= first - _TOLERANCE) & (self.mid <= last + _TOLERANCE))
        if not inside.size:
            raise InputError(
                f"no frame has its mid-time in the window {first:g} to {last:g} min. "
                f"The scan runs from {self.start[0]:g} to {self.end[-1]:g} min."
            )
        return slice(int(inside[0]), int(inside[-1]) + 1)

    def after(self, tstar: float) -> Array:
        """Find the frames whose mid-time is at or after t*.

        Parameters
        ----------
        tstar : float
            The time t*, in minutes from injection.

        Returns
        -------
        ndarray of bool, shape (frames,)
            True for the frames from t* on.
        """
        refuse_masked(tstar, "t*")
        return np.asarray(self.mid >= tstar - _TOLERANCE)

    def require_uptake(self, model: str) -> None:
        """Raise an `InputError` if the scan began too late to be integrated from injection.

        Parameters
        ----------
        model : str
            The name of the method that needs the uptake, for the message.
        """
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
        invalid = ~np.isfinite(self.end) | (self.duration <= 0)
        if invalid.any():
            frame = np.argmax(invalid)
            raise InputError(f"frame {frame + 1} needs a finite start and a positive duration.")

    def _check_order(self) -> None:
        overlap = self.end[:-1] - self.start[1:]
        out_of_order = (overlap > ROUNDING) | (np.diff(self.start) <= 0)
        if out_of_order.any():
            frame = np.argmax(out_of_order)
            if np.allclose(self.duration[:-1], self.start[1:], rtol=0.02, atol=1 / 60):
                advice = "The durations look like end times: subtract each frame's start."
            else:
                advice = "Check the order of the frames, and that durations are not end times."
            raise InputError(
                f"frame {frame + 1} overlaps frame {frame + 2} by {overlap[frame] * 60:g} s. "
                f"{advice}"
            )
        if self.duration.sum() > MAX_ACQUISITION:
            raise InputError(
                f"the frames last {self.duration.sum():g} min in all. Give times in minutes."
            )
        if self.end[-1] <= 0:
            raise InputError("the scan ends before the injection. Check the injection time.")
