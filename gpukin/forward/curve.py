"""Continuous curves, with exact integrals and exact convolutions with exponentials."""

from dataclasses import dataclass
from math import factorial

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.forward.integrals import gap_shares


@dataclass(frozen=True)
class Curve:
    """A piecewise quadratic, zero before its first knot. The last piece continues past the end."""

    knots: Array
    pieces: Array
    """(3, knots - 1): coefficients of 1, s and s^2, where s is the time since the piece began."""

    @classmethod
    def linear(cls, time: Array, values: Array) -> "Curve":
        """Straight lines between samples."""
        slopes = np.diff(values) / np.diff(time)
        return cls(time, np.array([values[:-1], slopes, np.zeros_like(slopes)]))

    @classmethod
    def through_means(cls, frames: Frames, values: Array) -> "Curve":
        """The smooth curve from zero whose mean over each frame is the measured value.

        It is the derivative of a cubic spline through the cumulative integral. Straight lines
        between mid-times would lose area on long frames, and bias every convolution.
        """
        share, has_gap = gap_shares(frames), frames.gap > 0
        bridged = share * values + (1 - share) * np.append(0, values[:-1])
        keep = np.column_stack([has_gap, np.ones_like(has_gap)])
        means = np.column_stack([bridged, values])[keep]
        starts = np.column_stack([frames.start - frames.gap, frames.start])[keep]
        knots = np.append(starts, frames.end[-1])
        width = np.diff(knots)

        # Unknown: the values at the knots. Slopes match inside, and the last piece is straight.
        system = np.diag(np.r_[1, 2 * (width[:-1] + width[1:]), 1])
        system += np.diag(np.r_[width[1:], 1], -1) + np.diag(np.r_[0, width[:-1]], 1)
        inner = 3 * (width[1:] * means[:-1] + width[:-1] * means[1:])
        at_knots = np.linalg.solve(system, np.r_[0, inner, 2 * means[-1]])
        left, right = at_knots[:-1], at_knots[1:]
        bulge = 3 * (left + right - 2 * means)
        return cls(knots, np.array([left, (right - left - bulge) / width, bulge / width**2]))

    def integral(self, times: Array) -> Array:
        """From the beginning to each time."""
        split = self._split_at(times)
        width = np.diff(split.knots)
        areas = sum(split.pieces[k] * width ** (k + 1) / (k + 1) for k in range(3))
        return np.asarray(np.append(0, np.cumsum(areas))[np.searchsorted(split.knots, times)])

    def frame_means(self, frames: Frames) -> Array:
        return self.means(frames.start, frames.end)

    def means(self, start: Array, end: Array) -> Array:
        at_start, at_end = np.split(self.integral(np.append(start, end)), 2)
        return np.asarray((at_end - at_start) / (end - start))

    def convolved(self, frames: Frames, rates: Array) -> Array:
        """Frame means of the convolution with exp(-rate t), as (frames, rates), for rates > 0."""
        return self.convolved_means(frames.start, frames.end, rates)

    def convolved_means(self, start: Array, end: Array, rates: Array) -> Array:
        edges, index = np.unique(np.append(start, end), return_inverse=True)
        at_start, at_end = np.split(self._convolved_at(edges, rates)[index], 2)
        # The convolution y obeys y' = curve - rate * y, and so does its mean over a frame.
        rise = (at_end - at_start) / (end - start)[:, None]
        return np.asarray((self.means(start, end)[:, None] - rise) / rates)

    def _convolved_at(self, times: Array, rates: Array) -> Array:
        """At ascending times. Each piece's yield is decayed to the next time, then carried on."""
        split = self._split_at(times)
        count = np.searchsorted(split.knots, times[-1])
        ends, width = split.knots[1 : count + 1], np.diff(split.knots)[:count, None]
        moments = _moments(width * rates)
        yields = sum(
            split.pieces[k, :count, None] * width ** (k + 1) * moments[k] for k in range(3)
        )
        owner = np.searchsorted(times, ends)
        values = np.zeros((len(times), len(rates)))
        np.add.at(values, owner, yields * np.exp(-np.outer(times[owner] - ends, rates)))
        for step, decay in enumerate(np.exp(-np.outer(np.diff(times), rates))):
            values[step + 1] += decay * values[step]
        return values

    def _split_at(self, times: Array) -> "Curve":
        """The same curve with a knot at each of these times as well."""
        knots = np.union1d(self.knots, times)
        piece = np.searchsorted(self.knots[:-1], knots[:-1], side="right") - 1
        a, b, c = self.pieces[:, piece] * (piece >= 0)
        s = knots[:-1] - self.knots[piece]
        return Curve(knots, np.array([a + s * (b + s * c), b + 2 * c * s, c]))


def _moments(x: Array) -> tuple[Array, Array, Array]:
    """The integrals of u^k exp(-x (1 - u)) over u from 0 to 1, for k = 0, 1 and 2."""
    small = x < 0.1  # where the closed forms cancel
    big = np.where(small, 1, x)
    zeroth = -np.expm1(-big) / big
    first = (1 - zeroth) / big
    series = np.polyval([2 / factorial(n + 3) for n in range(8, -1, -1)], -np.where(small, x, 0))
    second = np.where(small, series, (1 - 2 * first) / big)
    first = np.where(small, (1 - x * second) / 2, first)
    return np.where(small, 1 - x * first, zeroth), first, second
