"""Turn the frame means of blood in an image into a finely sampled curve that keeps them."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.blood_curves import extended
from gpukin.forward.weights import per_frame

_SECOND = 1 / 60
_ARRIVED = 0.003  # a frame under this share of the peak holds noise or scatter, not the bolus
_HIGHEST = 2.5  # times the highest mean: a curve that peaks higher has only followed noise
_RISE_POWER = 2  # a bolus rises as a power of time: 1 in Feng's model, 2 or more if dispersed
_FASTEST_RISE = 4 * _SECOND  # to the peak: the heart and the lungs spread any bolus over this
_TIME_SCALE = 30 * _SECOND  # of a bolus; later on the curve's scale is the time since arrival
_ONSETS = 20  # moments of arrival that are tried
_STEP = 0.02  # between samples, as a share of the curve's time scale
_FEWEST_STEPS = 4  # in a frame
_LOPSIDED = 4  # the ratio of two intervals between knots, beyond which one holds a gap
_ITERATIONS = 15
_BEYOND = 2  # minutes after the last frame, which a negative delay brings into the scan


def input_from_frames(frames: Frames, whole_blood: ArrayLike) -> InputFunction:
    """Make an input function from the mean activity of whole blood in each frame of a scan.

    The curve is zero until the tracer arrives, then smooth, and has the given mean over every
    frame. Straight lines between mid-times would instead flatten the bolus, and so bias K1, VB and
    the delay. The curve is negative only in frames whose mean is. It bridges gaps between frames,
    and goes on for two minutes after the last.

    Parameters
    ----------
    frames : Frames
        The timing of the scan, which must begin at the injection.
    whole_blood : array_like, shape (frames,)
        The mean activity of a blood pool, such as the aorta, in each frame.

    Returns
    -------
    InputFunction
        Whole blood, and plasma that equals it.

    Raises
    ------
    InputError
        If the scan misses the uptake, or if fewer than three frames follow the tracer's arrival.
    """
    means = per_frame(frames, whole_blood, "the blood curve")
    if not frames.has_uptake:
        raise InputError(
            f"the first frame starts at {frames.start[0]:g} min, so the blood's bolus is missing."
        )
    first = arrival_frame(means)
    if not means.max() > 0 or len(frames) - first < 3:
        raise InputError("the blood curve has activity in fewer than three frames.")
    earliest = frames.end[first - 1] if first else min(frames.start[0], 0)
    onsets = np.linspace(earliest, frames.end[first], _ONSETS, endpoint=False)
    boluses = (_Bolus(frames, means, first, onset) for onset in onsets)
    bolus = min(boluses, key=lambda one: (one.is_spiky, one.roughness))
    time, values = _continued(frames, means, bolus.grid.time, bolus.kept_values())
    return InputFunction(time, values, values)


def arrival_frame(means: Array) -> int:
    """Return the first frame of the unbroken rise to the peak."""
    peak = int(np.argmax(means))
    empty = np.flatnonzero(means[:peak] < _ARRIVED * means[peak])
    return int(empty[-1]) + 1 if empty.size else 0


class _Grid:
    """Times that include the onset and each frame's edges, and are closest in the bolus."""

    def __init__(self, frames: Frames, onset: float) -> None:
        # Rounding lets frames overlap a little, and leaves slivers between them.
        following = np.append(frames.start[1:], np.inf)
        end = np.where(np.append(frames.gap[1:], 1) > 0, frames.end, following)
        edges = np.unique(np.r_[frames.start, end, onset].round(9))
        self.onset = onset
        steps = np.maximum(np.ceil(np.diff(self.warped(edges)) / _STEP), _FEWEST_STEPS)
        position = np.append(0, np.cumsum(steps))
        self.time: Array = np.interp(np.arange(position[-1] + 1), position, edges)
        self.first = np.searchsorted(self.time, frames.start.round(9))
        self.last = np.searchsorted(self.time, end.round(9))

    def warped(self, time: Array) -> Array:
        """Give a clock on which the bolus and the slow clearance are about equally smooth."""
        return np.log(np.maximum(time - self.onset, 0) + _TIME_SCALE)

    def means(self, values: Array) -> Array:
        """Average over each frame the straight lines between values at the grid's times."""
        pieces = np.append(np.diff(self.time) * (values[1:] + values[:-1]) / 2, 0)
        areas = np.add.reduceat(pieces, np.column_stack([self.first, self.last]).ravel())[::2]
        return np.asarray(areas / (self.time[self.last] - self.time[self.first]))

    def per_sample(self, by_frame: Array) -> Array:
        """Give the samples within each frame that frame's value, and its edges and gaps 0."""
        sample = np.arange(len(self.time))
        frame = np.maximum(np.searchsorted(self.first, sample, side="right") - 1, 0)
        inside = (sample > self.first[frame]) & (sample < self.last[frame])
        return np.where(inside, by_frame[frame], 0)


class _Bolus:
    """A rise from an onset, times the exponential of a spline with one knot in each frame.

    The knots are adjusted until the curve has the frames' means.
    """

    def __init__(self, frames: Frames, means: Array, first: int, onset: float) -> None:
        self.grid = grid = _Grid(frames, onset)
        self._means = means
        since = np.maximum(grid.time - onset, 0)
        rise = (since / (since + _TIME_SCALE)) ** _RISE_POWER
        clock = grid.warped(grid.time)
        knots = grid.means(rise * clock)[first:] / grid.means(rise)[first:]
        target = np.log(_positive(means[first:]))
        heights = target - np.log(grid.means(rise)[first:])
        for _ in range(_ITERATIONS):
            self._values = rise * np.exp(_spline(knots, heights, clock))
            heights += target - np.log(grid.means(self._values)[first:])
        slopes = np.diff(heights) / np.diff(knots)
        self.roughness = np.sum(np.diff(slopes) ** 2 / (knots[2:] - knots[:-2]))
        is_abrupt = since[np.argmax(self._values)] < _FASTEST_RISE
        self.is_spiky = is_abrupt or self._values.max() > _HIGHEST * means.max()

    def kept_values(self) -> Array:
        """Give the curve at the grid's times, with what its means still lack made up."""
        grid, means = self.grid, self._means
        inner = grid.per_sample(np.ones(len(means)))
        # A frame's edges may hold no more than its whole area, or the rest would turn negative.
        edges = self._values * (1 - inner)
        area = np.maximum(means, 0) * (grid.time[grid.last] - grid.time[grid.first])
        steps = np.diff(grid.time)
        edges[grid.first] = np.minimum(edges[grid.first], area / steps[grid.first])
        edges[grid.last] = np.minimum(edges[grid.last], area / steps[grid.last - 1])
        shape = inner * self._values
        shape += grid.per_sample(grid.means(shape) == 0)  # level before the onset
        lacking = means - grid.means(edges)
        lacking = np.where(means < 0, lacking, np.maximum(lacking, 0))
        return np.asarray(edges + shape * grid.per_sample(lacking / grid.means(shape)))


def _positive(means: Array) -> Array:
    """Replace the means that have no logarithm by those of the frames about them."""
    place, has_activity = np.arange(len(means)), means > 0
    return np.asarray(np.interp(place, place[has_activity], means[has_activity]))


def _spline(knots: Array, heights: Array, at: Array) -> Array:
    """Interpolate by cubics whose slopes are local, so that a noisy knot disturbs few others."""
    slopes, widths = np.gradient(heights, knots), np.diff(knots)
    # Beside a gap, the slope between two close knots would carry their noise far into it.
    is_lopsided = np.abs(np.log(widths[1:] / widths[:-1])) > np.log(_LOPSIDED)
    chords = (heights[2:] - heights[:-2]) / (knots[2:] - knots[:-2])
    slopes[1:-1] = np.where(is_lopsided, chords, slopes[1:-1])
    within = np.clip(at, knots[0], knots[-1])
    left = np.clip(np.searchsorted(knots, within) - 1, 0, len(knots) - 2)
    width = widths[left]
    x = (within - knots[left]) / width
    chord = np.diff(heights)[left]
    bow = (1 - x) * (slopes[left] * width - chord) - x * (slopes[left + 1] * width - chord)
    outside = (at - within) * np.where(at < within, slopes[0], slopes[-1])
    return np.asarray(heights[left] + x * chord + x * (1 - x) * bow + outside)


def _continued(frames: Frames, means: Array, time: Array, values: Array) -> tuple[Array, Array]:
    """Add a sample after the scan, at the rate at which the frames' second half falls."""
    _, later = extended(frames.mid, means, frames.mid[-1] + _BEYOND)
    left = later[-1] / means[-1] if means[-1] else 0
    return np.append(time, time[-1] + _BEYOND), np.append(values, left * values[-1])
