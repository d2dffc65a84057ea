"""A task's blocks, and the responses that they are expected to evoke."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import ROUNDING, Frames

_FEWEST_BEFORE, _FEWEST_AFTER = 6, 3
_PAUSE = 2.0  # minutes: a block that follows sooner starts no new release
_BREADTH = 10.0  # minutes: L of the paper's equation 12


def gamma_variate(time: Array, peak: Array | float, sharpness: Array | float) -> Array:
    """0 until time 0, and 1 at its `peak`."""
    x = np.maximum(time / peak, 0)
    return np.asarray((x * np.exp(1 - x)) ** sharpness)


@dataclass(frozen=True)
class Blocks:
    """When a task was done: rows of start and end, in minutes from injection."""

    times: Array

    @classmethod
    def of(cls, task: "ArrayLike | Blocks", frames: Frames) -> "Blocks":
        """From one (start, end) or several, which must leave frames before and after the start."""
        times = task.times if isinstance(task, Blocks) else np.array(task, float, ndmin=2)
        if (
            times.ndim != 2
            or times.shape[1] != 2
            or not times.size
            or not np.all(np.diff(times) > 0)
        ):
            raise InputError(f"a task must be (start, end) in minutes, or several, not {task!r}.")
        if times.min() < frames.start[0] or times[:, 0].max() >= frames.end[-1]:
            raise InputError(
                f"the task, from {times.min():g} to {times.max():g} min, lies outside the scan, "
                f"which runs from {frames.start[0]:g} to {frames.end[-1]:g} min. Give minutes."
            )
        blocks = cls(times[np.argsort(times[:, 0])])
        if (after := len(frames) - frames_before(frames, blocks.start)) < _FEWEST_AFTER:
            raise InputError(
                f"only {after} frames follow the task's start at {blocks.start:g} min; "
                f"{_FEWEST_AFTER} are needed."
            )
        return blocks

    @property
    def start(self) -> float:
        return float(self.times[0, 0])

    def release(self, time: Array, peak: float, sharpness: float = 1) -> Array:
        """h(t): a gamma variate from the start of each bout of blocks, at most 1."""
        ended = np.maximum.accumulate(self.times[:, 1])
        starts = self.times[np.append(True, self.times[1:, 0] > ended[:-1] + _PAUSE), 0]

        def total(t: Array) -> Array:
            return np.asarray(gamma_variate(t[..., None] - starts, peak, sharpness).sum(axis=-1))

        return total(time) / float(total(starts[:, None] + np.linspace(0, peak, 21)).max())

    def predictor(self, frames: Frames) -> Array:
        """P(t): the blocks convolved with (t / L) exp(-t / L), scaled to a maximum of 1."""

        def total(t: Array) -> Array:
            x = np.maximum(t[..., None, None] - self.times, 0) / _BREADTH
            return np.asarray(np.diff((1 + x) * np.exp(-x)).sum(axis=(-1, -2)))

        highest = total(np.linspace(self.start, self.times.max() + _BREADTH, 400)).max()
        return np.asarray(frame_means(frames, total) / highest)


def frames_before(frames: Frames, start: float) -> int:
    """How many frames end by the task's start, if that is enough to learn a baseline from."""
    count = int(np.count_nonzero(frames.end <= start + ROUNDING))
    if count < _FEWEST_BEFORE:
        raise InputError(
            f"only {count} frames end by the task's start at {start:g} min: too few pre-task "
            f"frames for a baseline, which needs {_FEWEST_BEFORE}."
        )
    return count


def frame_means(frames: Frames, function: Callable[[Array], Array]) -> Array:
    return np.asarray(
        function(frames.start + np.outer(np.arange(0.5, 40) / 40, frames.duration)).mean(0)
    )
