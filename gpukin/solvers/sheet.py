"""Columns that vary with a rate and a delay, as cubic B-splines. Twin of kernels/sheet.cuh."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError
from gpukin.solvers.family import Rates
from gpukin.solvers.projection import MIN_SINE_SQUARED, TINY
from gpukin.solvers.solver import dots, resolved, squares

DELAY_LIMIT = 5
"""A delay's position runs from minus this to this. One unit of it then changes a curve about as
much as one unit of a rate's position, so a round trust region serves both."""
VALUE, BY_DELAY, BY_RATE = range(3)
"""The places of a column and of its derivatives by position."""

_RATE_CELLS = 28  # which give a member to about 5e-6 of its length
_MEMBER_CELLS = 60  # along the delay
_FIXED_CELLS = 240  # more, since the fixed column is not smoothed by a convolution
_SAMPLES = 3  # of the exact columns, in each cell
_BATCH = 20_000  # frames, over all their delays, for which exact members are held at once
_SPAN_ACCURACY = 3e-5  # as a family's
_LEAST_RANK = 16  # the widest register of a CPU
_ROUND = 4  # the kernel takes this many coordinates at a time


@dataclass(frozen=True)
class Axis:
    """Uniform cubic B-splines from -limit to limit. With no cells, a single constant."""

    cells: int
    limit: float

    @cached_property
    def samples(self) -> Array:
        """The positions at which a function is computed exactly. None is at an end."""
        count = max(_SAMPLES * self.cells, 1)
        return np.asarray(self.limit * ((2 * np.arange(count) + 1) / count - 1))

    def knots(self, values: Array) -> Array:
        """The least-squares spline through values at the samples, along their first axis."""
        first, weights = self.taps(self.samples)
        basis = np.zeros((len(first), self.cells + len(weights[0, 0]) - bool(self.cells)))
        for tap, weight in enumerate(weights[:, 0].T):
            basis[np.arange(len(first)), first + tap] = weight
        return np.tensordot(np.linalg.solve(basis.T @ basis, basis.T), values, 1)

    def taps(self, position: Array) -> tuple[Array, Array]:
        """The first knot that reaches each position, and (positions, 2, taps) of weights.

        The weights are those of the value, and then those of its derivative.
        """
        if not self.cells:
            return np.zeros(len(position), int), np.tile([[1.0], [0]], (len(position), 1, 1))
        density = self.cells / (2 * self.limit)
        place = np.clip((position + self.limit) * density, 0, self.cells)
        cell = np.minimum(np.nan_to_num(place).astype(int), self.cells - 1)
        t = place - cell
        s = 1 - t
        value = [s**3 / 6, 2 / 3 + t**2 * (t / 2 - 1), 2 / 3 + s**2 * (s / 2 - 1), t**3 / 6]
        slope = [-(s**2) / 2, t * (1.5 * t - 2), s * (2 - 1.5 * s), t**2 / 2]
        return cell, np.moveaxis(np.array([value, density * np.array(slope)]), -1, 0)

    def column_at(self, knots: Array, position: Array) -> Array:
        """A spline of rows and its derivative, as (positions, 2, length of a row)."""
        first, weights = self.taps(position)
        return np.asarray(weights @ knots[first[:, None] + np.arange(weights.shape[-1])])


@dataclass(frozen=True)
class Unit:
    """Curves of unit length; see the struct of the same name. `z` is (curves, rank)."""

    z: Array
    length: Array
    outside: Array
    whole: Array

    def __getitem__(self, index: Array) -> "Unit":
        return Unit(self.z[index], self.length[index], self.outside[index], self.whole[index])

    def whole_rss(self, rss: Array) -> Array:
        """The weighted residual sums of the curves themselves."""
        return resolved(self.outside + self.length**2 * rss, self.length**2)


class Sheet:
    """Columns that vary smoothly with a rate and a delay, for `Delayed` and `Tied` to search.

    Those solvers fit ::

        curve = fixed * column(delay) + sum(amplitude * member(rate, delay))

    Parameters
    ----------
    members : callable
        Takes delays and rates, and gives their columns, of shape (delays, frames, rates).
    column : callable
        Takes delays, and gives the fixed column at each, of shape (delays, frames).
    rates : Rates
        The range of the rate.
    delays : (float, float) or None
        The range of the delay. Without one, the delay is 0.
    weights : array, shape (frames,)
        The frames' weights in the fit. A frame of weight 0 is left out.
    known : float or None
        The fixed column's coefficient. Without one, that is fitted, between 0 and 1.

    Raises
    ------
    InputError
        If a column that is fitted is zero.
    """

    def __init__(
        self,
        members: Callable[[Array, Array], Array],
        column: Callable[[Array], Array],
        rates: Rates,
        delays: tuple[float, float] | None,
        weights: Array,
        known: float | None,
    ) -> None:
        self.rates, self.weights = rates, weights
        self.has_fixed, self.known = known is None, known or 0.0
        self.has_delay = delays is not None
        earliest, latest = delays or (-1, 1)
        self.middle_delay = (earliest + latest) / 2
        self.delay_unit = (latest - earliest) / (2 * DELAY_LIMIT)
        self._across = Axis(_RATE_CELLS, 1)
        self.along = Axis(self.has_delay * _MEMBER_CELLS, DELAY_LIMIT)
        self._along_fixed = Axis(self.has_delay * _FIXED_CELLS, DELAY_LIMIT)

        sampled = rates.at(self._across.samples)
        tried = self.delay_at(self.along.samples)
        batches = spans(len(tried), max(_BATCH // len(weights), 1))
        stored = (members(tried[span], sampled) * (sampled + rates.shift) for span in batches)
        by_rate = np.hstack([self._across.knots(np.moveaxis(one, -1, 0)) for one in stored])
        self._frame_members = self.along.knots(by_rate.swapaxes(0, 1))
        exact = column(self.delay_at(self._along_fixed.samples))
        self._frame_fixed = self._along_fixed.knots(exact)
        self._compress()

    def delay_at(self, position: Array) -> Array:
        """The delay at each position."""
        return np.asarray(self.middle_delay + self.delay_unit * position)

    def rate_at(self, position: Array) -> Array:
        """The rate at each position."""
        return np.asarray(np.maximum(self.rates.at(position), 0))

    def scale_at(self, rate: Array) -> Array:
        """The amplitude of the true member that equals the stored one."""
        return np.asarray(self.member_scale * (rate + self.rates.shift))

    def fixed_at(self, delay: Array) -> Array:
        """The stored fixed column and its derivative, as (positions, 2, rank)."""
        return self._along_fixed.column_at(self._fixed, delay)

    def member_at(self, position: Array, delay: Array) -> Array:
        """The stored member and its two derivatives, as (positions, 3, rank)."""
        return self._blend(self._members, position, delay)

    def knots_at(self, position: float) -> Array:
        """The knots, along the delay, of the stored member at one rate."""
        (first,), (weights,) = self._across.taps(np.array([position]))
        return np.asarray(weights[VALUE] @ self._members[:, first : first + weights.shape[1]])

    def unit(self, curves: Array) -> Unit:
        """Curves of shape (frames, curves), in the sheet's coordinates."""
        weighted = np.sqrt(self.weights)[:, None] * np.nan_to_num(curves, posinf=0, neginf=0)
        z = self._basis.T @ weighted
        length = np.sqrt(squares(weighted))
        inverse = 1 / np.where(length > 0, length, 1)
        outside = squares(weighted - self._basis @ z)
        return Unit((z * inverse).T, length, outside, inverse / self.fixed_scale)

    def curves(self, coefficients: Array) -> Array:
        """The curves (frames, curves) of a `SheetSolver`'s coefficients."""
        delay = (coefficients[-1] - self.middle_delay) / self.delay_unit
        share = coefficients[0, :, None] if self.has_fixed else self.known
        curves = share * self._along_fixed.column_at(self._frame_fixed, delay)[:, VALUE]
        for amplitude, rate in zip(coefficients[1:-1:2], coefficients[2:-1:2], strict=True):
            member = self._blend(self._frame_members, self.rates.position(rate), delay)[:, VALUE]
            curves += (amplitude / (rate + self.rates.shift))[:, None] * member
        return np.asarray(curves.T)

    def leverage(self, coefficients: Array) -> Array:
        """The kernel's `leverage_of`, as (frames, curves)."""
        delay = (coefficients[-1] - self.middle_delay) / self.delay_unit
        share = coefficients[0, :, None] if self.has_fixed else self.known
        fixed = self.fixed_at(delay)
        columns = [self.has_fixed * fixed[:, VALUE]]
        by_delay = share / self.fixed_scale * fixed[:, BY_DELAY]
        for amplitude, rate in zip(coefficients[1:-1:2], coefficients[2:-1:2], strict=True):
            member = self.member_at(self.rates.position(rate), delay)
            searched = (amplitude > 0) & (rate > 0)
            columns += [member[:, VALUE], searched[:, None] * member[:, BY_RATE]]
            by_delay += (amplitude / self.scale_at(rate))[:, None] * member[:, BY_DELAY]
        units: list[Array] = []
        for column in (one.T for one in (*columns, by_delay)):
            least = MIN_SINE_SQUARED * squares(column) + TINY
            for earlier in units:
                column -= dots(earlier, column) * earlier
            units.append(column / np.sqrt(squares(column) + least))
        return np.asarray(np.sum((self._basis @ np.array(units)) ** 2, axis=0))

    def tables(self) -> dict[str, ArrayLike]:
        """The members of `struct Sheet`."""
        return {
            "member_knots": self._members.reshape(-1, self.rank),
            "fixed_knots": self._fixed,
            "basis": self._basis,
            "root_weight": np.sqrt(self.weights),
            "centre": self.rates.centre,
            "radius": self.rates.radius,
            "shift": self.rates.shift,
            "middle_delay": self.middle_delay,
            "delay_unit": self.delay_unit,
            "member_scale": self.member_scale,
            "fixed_scale": self.fixed_scale,
            "known": self.known,
        }

    @property
    def switches(self) -> dict[str, float]:
        return {
            "FIXED": self.has_fixed,
            "DELAYED": self.has_delay,
            "DELAY_LIMIT": DELAY_LIMIT,
            "RATE_KNOTS": self._members.shape[1],
        }

    def _blend(self, knots: Array, position: Array, delay: Array) -> Array:
        row, along = self.along.taps(delay)
        place, across = self._across.taps(position)
        rows = row[:, None, None] + np.arange(along.shape[-1])[:, None]
        near = knots[rows, place[:, None, None] + np.arange(across.shape[-1])]
        weights = along[:, [0, 1, 0], :, None] * across[:, [0, 0, 1], None]
        taps = along.shape[-1] * across.shape[-1]
        return np.asarray(weights.reshape(-1, 3, taps) @ near.reshape(-1, taps, knots.shape[-1]))

    def _compress(self) -> None:
        """Find the directions that the weighted columns span, and the knots' coordinates."""
        root = np.sqrt(self.weights)
        members, fixed = root * self._frame_members, root * self._frame_fixed
        member_length, fixed_length = (
            np.linalg.norm(one, axis=-1).max() for one in (members, fixed)
        )
        if not (member_length > 0 and (fixed_length > 0 or not self.has_fixed)):
            raise InputError(
                "the input curve is zero or too plain, in the fitted frames, to fit with."
            )
        self.member_scale = 1 / member_length
        self.fixed_scale = 1 / (fixed_length or 1)
        members, fixed = self.member_scale * members, self.fixed_scale * fixed

        rows = members.reshape(-1, len(root))
        if self.has_fixed or self.known:
            rows = np.vstack([rows, fixed])
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _SPAN_ACCURACY)
        directions = np.linalg.svd(rows, full_matrices=False)[2].T
        # Column k: the squares that each unit row loses if only k directions are kept.
        lost = np.cumsum((rows @ directions)[:, ::-1] ** 2, axis=1)[:, ::-1]
        needed = int(np.count_nonzero(lost.max(axis=0) > _SPAN_ACCURACY**2))
        rank = self.rank = max(needed + -needed % _ROUND, _LEAST_RANK)
        kept = directions[:, :rank] * (root > 0)[:, None]
        self._basis = np.pad(kept, ((0, 0), (0, rank - kept.shape[1])))
        self._members, self._fixed = members @ self._basis, fixed @ self._basis
