"""Two compartments in series, with k4 or K / k2 given. Twin of kernels/tied.cu."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.delay_grid import DelayGrid
from gpukin.solvers.projection import Point
from gpukin.solvers.secant import Box
from gpukin.solvers.sheet import BY_DELAY, BY_RATE, DELAY_LIMIT, VALUE, Sheet, Unit
from gpukin.solvers.sheet_solver import SheetSolver, separate_errors
from gpukin.solvers.solver import BEYOND_BOUND, Directions, Solution

# k2, k3 and k4 in units of the sheet's shift, which is about the slowest rate that a curve shows.
_STARTS = np.array([[6, 2, 1], [30, 30, 2], [1.5, 0.2, 0.2], [20, 0.4, 0.3], [3, 10, 15]])
_DELAY_STARTS = 2
_TRIAL_STEPS = 10  # from each start
_POINTS = 11  # in the grid that finds a delay to start from
_LEAST_K3 = 0.01  # as a share of the lowest rate. At 0, the two members could have one rate.
_STEP = 1e-20  # imaginary, which gives a derivative with no cancellation


@dataclass
class _Columns:
    """The kernel's struct of this name. Curves lie along the first axis.

    `rate` and `share` are (curves, members, 1 + rates): a value, and then its derivatives.
    """

    rate: Array
    share: Array
    sum: Array
    slopes: Array
    fixed: Array
    unit: Array


class Tied(SheetSolver):
    """The best fit by two compartments in series, with k4 or K / k2 or both held at given values.

    The input enters the first compartment at the rate K and leaves it at k2, and the two exchange
    at k3 and k4. Their sum is two members of the sheet.

    Parameters
    ----------
    sheet : Sheet
        The columns and the weights. Its rates must run from 0 to three times the highest limit.
    limits : (float, float)
        The range of k2 and k4. That of k3 reaches nearly to 0.
    k4, ratio : float, optional
        The values of k4, which may be 0, and of K / k2. With a `ratio` and a fitted fixed column,
        the members' sum is scaled by 1 - fixed.

    Notes
    -----
    The coefficients are those of `Delayed` with two members.
    """

    files = (*SheetSolver.files, "tied.cu")

    def __init__(
        self, sheet: Sheet, limits: tuple[float, float], k4: float | None, ratio: float | None
    ) -> None:
        self._k4, self._ratio = k4, ratio
        self._rates = 3 if k4 is None else 2  # how many are searched
        self._linear = int(ratio is None)
        lowest, highest = limits
        low = sheet.rates.position(lowest * np.array([1, _LEAST_K3, 1])[: self._rates])
        high = sheet.rates.position(np.full(self._rates, highest))
        delay = np.full(int(sheet.has_delay), DELAY_LIMIT)
        box = Box(np.append(low, -delay), np.append(high, delay))
        grid = DelayGrid(sheet, 2, _POINTS, slower=1)
        super().__init__(sheet, grid, box, 2, self._linear, _TRIAL_STEPS)
        self.effort = 15000 if sheet.has_delay else 7000
        self._starts = sheet.rates.position(sheet.rates.shift * _STARTS[:, : self._rates])
        self._delay_starts = _DELAY_STARTS * sheet.has_delay
        given = {"given_k4": k4 or 0, "given_ratio": ratio or 0}
        self.tables = {**self.tables, "starts": self._starts, **given}
        self.switches = {**self.switches, "DELAY_STARTS": self._delay_starts}

    def solve(self, curves: Array) -> Solution:
        unit = self.sheet.unit(curves)
        point = self._search(unit)
        columns = self._columns(unit, point.position)
        solution = self.begin_solution(unit, point)
        per_share = columns.unit * self.sheet.member_scale * unit.length
        multiple = self._multiple(unit, point.amplitude)
        solution.coefficient[1:-1:2] = multiple * per_share * np.maximum(columns.share[..., 0].T, 0)
        solution.coefficient[2:-1:2] = columns.rate[..., 0].T
        if not self._linear and self._k4 != 0:  # the kernel says why
            solution.flag(point.position[:, 1] <= self.box.low[1], Status.AT_BOUND)
        solution.linearise = partial(self._linearise, unit, point, columns, per_share)
        return solution

    def _search(self, curves: Unit) -> Point:
        evaluate = partial(self._evaluate, curves)
        delays = (start[:, 2 : 2 + self.sheet.has_delay] for start in self.grid.starts(curves))
        delay = next(delays)
        starts = (np.hstack([np.tile(rates, (len(delay), 1)), delay]) for rates in self._starts)
        best, *others = (self.trial(evaluate, start) for start in starts)
        for point in others:
            best.improve(point)
        for _ in range(self._delay_starts):
            best.improve(self.trial(evaluate, np.hstack([best.position[:, :-1], next(delays)])))
        return self.box.descend(evaluate, best.position)

    def _terms(self, position: Array) -> tuple[Array, Array]:
        """The members' rates and shares, for positions with the rates along their first axis."""
        k2, k3, k4, *_ = *self.sheet.rates.at(position), self._k4
        total = k2 + k3 + k4
        gap = np.sqrt((k2 - k4) ** 2 + k3 * (total + k2 + k4))
        faster = (total + gap) / 2
        slower = k2 * k4 / faster
        per_gap = (1 if self._ratio is None else self._ratio * k2) / gap
        return np.array([slower, faster]), per_gap * np.array([faster - k2, k2 - slower])

    def _columns(self, curves: Unit, position: Array) -> _Columns:
        sheet, count = self.sheet, len(position)
        delay = position[:, -1] if sheet.has_delay else np.zeros(count)
        stepped = position.T[: self._rates, :, None] + 1j * _STEP * np.eye(self._rates)[:, None]
        rate, share = self._terms(stepped)
        unit = curves.whole * sheet.fixed_scale / sheet.member_scale
        if self._linear:
            unit = np.full(count, sheet.rates.shift)
        weight = _dual(unit[:, None] * share / (rate + sheet.rates.shift))
        place = _dual(np.log(rate + sheet.rates.shift) - sheet.rates.centre) / sheet.rates.radius
        members = np.stack([sheet.member_at(own, delay) for own in place[..., 0].T], axis=2)

        blends = weight.mT @ members[:, VALUE]
        slopes = blends[:, 1:] + (weight[..., :1] * place[..., 1:]).mT @ members[:, BY_RATE]
        if sheet.has_delay:
            slopes = np.hstack([slopes, weight[..., :1].mT @ members[:, BY_DELAY]])
        fixed = sheet.fixed_at(delay)
        if sheet.has_fixed and not self._linear:
            fixed[:, VALUE] -= blends[:, 0] / curves.whole[:, None]
        return _Columns(_dual(rate), _dual(share), blends[:, 0], slopes, fixed, unit)

    def _multiple(self, curves: Unit, amplitude: Array) -> Array:
        """The amplitude of the members' sum."""
        return np.asarray(amplitude[:, 1] if self._linear else 1 - amplitude[:, 0] / curves.whole)

    def _model_slopes(self, curves: Unit, amplitude: Array, columns: _Columns) -> Array:
        slopes = self._multiple(curves, amplitude)[:, None, None] * columns.slopes
        if self.sheet.has_delay:
            slopes[:, -1] += self.with_known(curves, amplitude)[:, :1] * columns.fixed[:, BY_DELAY]
        return np.asarray(slopes)

    def _evaluate(self, every: Unit, index: Array, position: Array) -> Point:
        curves = every[index]
        columns = self._columns(curves, position)
        linear = np.stack([columns.fixed[:, VALUE], columns.sum][: 1 + self._linear], axis=1)
        projection = self.project(curves, linear, 0 if self._linear else columns.sum)
        return projection.point(position, self._model_slopes(curves, projection.amplitude, columns))

    def _linearise(
        self, curves: Unit, point: Point, columns: _Columns, per_share: Array
    ) -> Directions:
        """The kernel's `linearise`, which gives the order of the directions."""
        sheet, first, of_rates = self.sheet, int(self.sheet.has_fixed), -self._rates
        errors = Directions.zeros(np.empty((6, len(curves.z))), self.unknowns)
        slopes = self._model_slopes(curves, point.amplitude, columns).swapaxes(0, 1)
        changes = [columns.fixed[:, VALUE]] * first + [columns.sum] * self._linear
        changes += [*slopes[self._rates :], *slopes[: self._rates]]

        amplitudes = per_share * np.moveaxis(columns.share, 0, -1)
        errors.step[0, :first] = sheet.fixed_scale
        if self._linear:
            errors.step[1:-1:2, first] = amplitudes[:, 0] / curves.length
        elif sheet.has_fixed:
            errors.step[1:-1:2, 0] = -amplitudes[:, 0] * sheet.fixed_scale
        multiple = self._multiple(curves, point.amplitude)
        errors.step[1:-1:2, of_rates:] = multiple * amplitudes[:, 1:] / curves.length
        errors.step[2:-1:2, of_rates:] = np.moveaxis(columns.rate, 0, -1)[:, 1:] / curves.length
        rate = sheet.rate_at(point.position.T[: self._rates])
        beyond = curves.length * rate / (sheet.rates.radius * (rate + sheet.rates.shift))
        bounded = self.box.at_limit(point.position).T[: self._rates]
        errors.least[of_rates:] = np.where(bounded, (BEYOND_BOUND * beyond) ** 2, 0)
        if sheet.has_delay:
            self.linearise_delay(curves, point.position[:, -1], of_rates - 1, errors)
        separate_errors(np.array(changes).mT, errors)
        return errors


def _dual(stepped: Array) -> Array:
    """From (members, curves, rates) at imaginary steps, to (curves, members, 1 + rates)."""
    return np.concatenate([stepped[..., :1].real, stepped.imag / _STEP], axis=-1).swapaxes(0, 1)
