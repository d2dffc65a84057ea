"""A task's blocks, and the responses that they are expected to evoke."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array, refuse_masked, to_host
from gpukin.core.errors import InputError
from gpukin.core.frames import ROUNDING, Frames

_FEWEST_BEFORE = 6  # frames that end by the task's start
_FEWEST_AFTER = 3  # frames that follow it
_POINTS_PER_FRAME = 40  # for the midpoint rule
_POINTS_TO_PEAK = 21  # at which the maximum of a release is sought
_POINTS_IN_TASK = 400  # at which the maximum of the predictor is sought
_PAUSE = 2.0  # minutes: a block that follows sooner starts no new release
_TIME_CONSTANT = 10.0  # minutes: L of the paper's equation 12


def gamma_variate(time: Array, peak: Array | float, sharpness: Array | float) -> Array:
    """Evaluate a gamma variate that is 0 until time 0, and rises to 1 at the time `peak`."""
    x = np.maximum(time / peak, 0)
    return np.asarray((x * np.exp(1 - x)) ** sharpness)


@dataclass(frozen=True)
class Blocks:
    """The blocks of time during which a task was performed.

    Build one with `Blocks.of`, which checks the times against the scan.

    Attributes
    ----------
    times : ndarray, shape (blocks, 2)
        The start and end of each block, in minutes from injection. None may be masked.

    References
    ----------
    *A generalized framework for in vivo detection of dopamine release using positron emission
    tomography.*
    """

    times: Array

    def __post_init__(self) -> None:
        refuse_masked(self.times, "the task's times")
        object.__setattr__(self, "times", np.array(to_host(self.times), float, ndmin=2))

    @classmethod
    def of(cls, task: "ArrayLike | Blocks", frames: Frames) -> "Blocks":
        """Check a task's times against a scan, and sort its blocks.

        Parameters
        ----------
        task : array_like or Blocks
            One (start, end) pair or several, in minutes from injection.
        frames : Frames
            The timing of the scan. Six frames must end by the task's start, and three must follow
            it.

        Returns
        -------
        Blocks
            The blocks, in order of their starts.
        """
        refuse_masked(task, "the task's times")
        times = task.times if isinstance(task, Blocks) else np.array(task, float, ndmin=2)
        are_pairs = times.ndim == 2 and times.shape[1] == 2 and times.size > 0
        if not are_pairs or not np.all(np.diff(times) > 0):
            raise InputError(f"a task must be (start, end) in minutes, or several, not {task!r}.")
        if times.min() < frames.start[0] or times[:, 0].max() >= frames.end[-1]:
            raise InputError(
                f"the task, from {times.min():g} to {times.max():g} min, lies outside the scan, "
                f"which runs from {frames.start[0]:g} to {frames.end[-1]:g} min. Give minutes."
            )
        blocks = cls(times[np.argsort(times[:, 0])])
        after = len(frames) - frames_before(frames, blocks.start)
        if after < _FEWEST_AFTER:
            raise InputError(
                f"only {after} frames follow the task's start at {blocks.start:g} min; "
                f"{_FEWEST_AFTER} are needed."
            )
        return blocks

    @property
    def start(self) -> float:
        """The start of the first block, in minutes from injection."""
        return float(self.times[0, 0])

    @property
    def bouts(self) -> Array:
        """The start and end of each run of blocks that has no pause of more than 2 minutes."""
        ended = np.maximum.accumulate(self.times[:, 1])
        follows_pause = np.append(True, self.times[1:, 0] > ended[:-1] + _PAUSE)
        return np.column_stack([self.times[follows_pause, 0], ended[np.roll(follows_pause, -1)]])

    def release(self, time: Array, peak: float, sharpness: float = 1) -> Array:
        """Evaluate h(t), the time course of the release that the task evokes.

        Each block starts a gamma variate, unless it follows an earlier block within 2 minutes.

        Parameters
        ----------
        time : ndarray
            The times at which to evaluate it, in minutes from injection.
        peak : float
            The minutes from a block's start to the maximum of its gamma variate.
        sharpness : float, optional
            The exponent of the gamma variate. A higher one gives a briefer release.

        Returns
        -------
        ndarray, shaped like `time`
            The sum of the gamma variates, scaled to a maximum of 1.
        """
        starts = self.bouts[:, 0]

        def total(t: Array) -> Array:
            return np.asarray(gamma_variate(t[..., None] - starts, peak, sharpness).sum(axis=-1))

        rising = starts[:, None] + np.linspace(0, peak, _POINTS_TO_PEAK)
        return total(time) / float(total(rising).max())

    def predictor(self, frames: Frames) -> Array:
        """Compute P(t), the expected shape of a curve's fall below its baseline.

        It is the blocks convolved with (t / L) exp(-t / L), where L is 10 minutes.

        Parameters
        ----------
        frames : Frames
            The timing of the scan.

        Returns
        -------
        ndarray, shape (frames,)
            The mean over each frame of P(t), which is scaled to a maximum of 1.
        """

        def total(t: Array) -> Array:
            x = np.maximum(t[..., None, None] - self.times, 0) / _TIME_CONSTANT
            return np.asarray(np.diff((1 + x) * np.exp(-x)).sum(axis=(-1, -2)))

        during = np.linspace(self.start, self.times.max() + _TIME_CONSTANT, _POINTS_IN_TASK)
        highest = total(during).max()
        return np.asarray(frame_means(frames, total) / highest)


def frames_before(frames: Frames, start: float) -> int:
    """Count the frames that end by the task's start, and refuse too few for a baseline."""
    count = int(np.count_nonzero(frames.end <= start + ROUNDING))
    if count < _FEWEST_BEFORE:
        raise InputError(
            f"only {count} frames end by the task's start at {start:g} min: too few pre-task "
            f"frames for a baseline, which needs {_FEWEST_BEFORE}."
        )
    return count


def frame_means(frames: Frames, function: Callable[[Array], Array]) -> Array:
    """Average a function of time over each frame, by the midpoint rule."""
    fractions = np.arange(0.5, _POINTS_PER_FRAME) / _POINTS_PER_FRAME
    times = frames.start + np.outer(fractions, frames.duration)
    return np.asarray(function(times).mean(axis=0))
