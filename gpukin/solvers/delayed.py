"""One or two non-negative members, at any rates and any delay. Twin of kernels/delayed.cu."""

from functools import partial
from itertools import islice

import numpy as np

from gpukin.core.arrays import Array
from gpukin.solvers.delay_grid import DelayGrid
from gpukin.solvers.pair_errors import CLOSE, IDLE_RATE
from gpukin.solvers.projection import MIN_SINE_SQUARED, TINY, Point, matvec, vecmat
from gpukin.solvers.secant import Box
from gpukin.solvers.sheet import BY_DELAY, BY_RATE, DELAY_LIMIT, VALUE, Sheet, Unit
from gpukin.solvers.sheet_solver import SheetSolver, separate_errors
from gpukin.solvers.solver import BEYOND_BOUND, Directions, Solution

# The starts from the grid, and the steps that each gets. A sheet of the resolving rank has frames
# so short that its grid seldom misleads, so less is tried.
_THOROUGH, _BRIEF = (3, 3), (2, 2)
_RESOLVING_RANK = 40
_POINTS = 23  # in the grid of one rate
_PAIRED_POINTS = 11  # in the grid of two
_EFFORT = 50  # nanoseconds for each coordinate, and each member or pair of searched rates


class Delayed(SheetSolver):
    """The best fit by one or two members of a sheet, at any rates and any delay in its range.

    It minimises the weighted squares of the residual of ::

        curve = fixed * column(delay) + sum(amplitude * member(rate, delay))

    with every amplitude >= 0 and 0 <= fixed <= 1, by variable projection from several starts.

    Parameters
    ----------
    sheet : Sheet
        The columns and the weights. It must have a range of delays.
    members : int
        1 or 2.
    pinned : bool
        Whether the first of two rates stays at 0. The sheet's rates must then begin at 0.

    Notes
    -----
    The coefficients are `fixed` (0 if it is known), the amplitude and the rate of each member, and
    the delay.
    """

    files = (*SheetSolver.files, "delayed.cu")

    def __init__(self, sheet: Sheet, members: int, pinned: bool = False) -> None:
        self._pinned = int(pinned)
        self._rates = members - pinned  # how many are searched
        if self._rates == 2:
            grid = DelayGrid(sheet, members, _PAIRED_POINTS, slower=_PAIRED_POINTS - 1)
        else:
            grid = DelayGrid(sheet, members, _POINTS, slower=1)
        limits = np.array([*[1] * self._rates, DELAY_LIMIT])
        self._starts, steps = _THOROUGH if sheet.rank < _RESOLVING_RANK else _BRIEF
        super().__init__(sheet, grid, Box(-limits, limits), members, members, steps)
        self._idle = sheet.rates.position(np.array(IDLE_RATE * sheet.rates.shift))
        self._pinned_knots = sheet.knots_at(-1)
        self.effort = _EFFORT * (members + self._rates**2) * sheet.rank
        self.tables = {
            **self.tables,
            "pinned_knots": self._pinned_knots,
            "partners": np.vstack(list(grid.members)),
            "idle_position": self._idle,
        }
        self.switches = {**self.switches, "PINNED": pinned, "STARTS": self._starts, "CLOSE": CLOSE}

    def solve(self, curves: Array) -> Solution:
        unit = self.sheet.unit(curves)
        point = self._search(unit)
        self._arrange(point)
        solution = self.begin_solution(unit, point)
        amplitude, rate = solution.coefficient[1:-1:2], solution.coefficient[2:-1:2]
        rate[self._pinned :] = self.sheet.rate_at(point.position[:, :-1].T)
        amplitude[:] = unit.length * point.amplitude[:, 1:].T * self.sheet.scale_at(rate)
        solution.linearise = partial(self._linearise, unit, point, solution.coefficient)
        return solution

    def _search(self, curves: Unit) -> Point:
        evaluate = partial(self._evaluate, curves, False)
        starts = islice(self.grid.starts(curves), self._starts)
        best, *others = (self.trial(evaluate, start[:, 2 - self._rates :]) for start in starts)
        for point in others:
            best.improve(point)
        if self._rates == 2:
            merged, amplitude = best.position.copy(), best.amplitude[:, 1:]
            share = amplitude[:, 0] / (amplitude.sum(axis=1) + TINY)
            merged[:, 1] += share * (merged[:, 0] - merged[:, 1])
            single = self.trial(partial(self._evaluate, curves, True), merged)
            best.improve(single)
            paired = np.column_stack([self._best_partner(curves, single), single.position[:, 1:]])
            best.improve(self.trial(evaluate, paired))
        return self.box.descend(evaluate, best.position)

    def _columns(self, position: Array, alone: bool = False) -> Array:
        """The fixed column and the members, as (curves, 1 + members, 3, rank)."""
        delay = position[:, -1]
        by_delay = [self.sheet.fixed_at(delay)]
        if self._pinned:
            by_delay.append(self.sheet.along.column_at(self._pinned_knots, delay))
        columns = [np.pad(one, ((0, 0), (0, 1), (0, 0))) for one in by_delay]
        columns += [self.sheet.member_at(own, delay) for own in position.T[:-1]]
        if alone:
            columns[1][:] = 0
        return np.stack(columns, axis=1)

    def _evaluate(self, every: Unit, alone: bool, index: Array, position: Array) -> Point:
        curves, columns = every[index], self._columns(position, alone)
        projection = self.project(curves, columns[:, :, VALUE])
        amplitude = self.with_known(curves, projection.amplitude)
        by_rate = (amplitude[..., None] * columns[:, :, BY_RATE])[:, 1 + self._pinned :]
        by_delay = amplitude[:, None] @ columns[:, :, BY_DELAY]
        return projection.point(position, np.concatenate([by_rate, by_delay], axis=1))

    def _best_partner(self, curves: Unit, single: Point) -> Array:
        """The position of the grid's member that lowers a single member's rss most."""
        columns = self._columns(single.position, alone=True)
        amplitude = self.with_known(curves, single.amplitude)
        residual = curves.z - vecmat(amplitude, columns[:, :, VALUE])
        inside = ~self.box.at_limit(single.position)
        tangents = [
            columns[:, -1, VALUE],
            columns[:, 0, VALUE] * (single.amplitude[:, :1] > 0),
            columns[:, -1, BY_RATE] * inside[:, 1:2],
            vecmat(amplitude, columns[:, :, BY_DELAY]) * inside[:, 2:],
        ]
        rows = np.stack(tangents, axis=1)
        node = np.abs(single.position[:, -1:] - self.grid.delays).argmin(axis=1)
        members = self.grid.members[node]
        gram = rows @ rows.mT + 1e-14 * np.eye(len(tangents))
        members -= np.linalg.solve(gram, rows @ members.mT).mT @ rows
        along = np.maximum(matvec(members, residual), 0)
        explained = along**2 / (np.vecdot(members, members) + MIN_SINE_SQUARED)
        return np.asarray(self.grid.positions[explained.argmax(axis=1)])

    def _arrange(self, point: Point) -> None:
        """Put two members in the order of their rates, and one of amplitude 0 at the idle rate."""
        rates, amplitude = point.position[:, :-1], point.amplitude[:, 1:]
        if self.members == 2:
            is_pinned = (rates[:, -1] <= -1) & (amplitude[:, -1] > 0)
            swapped = is_pinned if self._pinned else rates[:, 1] < rates[:, 0]
            amplitude[swapped] = amplitude[swapped, ::-1]
            rates.sort(axis=1)
        rates[~(amplitude[:, self._pinned :] > 0)] = self._idle

    def _linearise(self, curves: Unit, point: Point, coefficient: Array) -> Directions:
        """The kernel's `linearise`, which gives the order of the directions."""
        sheet, first = self.sheet, int(self.sheet.has_fixed)
        of_delay = first + self.members + 1
        columns = self._columns(point.position)
        errors = Directions.zeros(coefficient, self.unknowns)
        changes = np.zeros((self.unknowns, *curves.z.T.shape))
        changes[: first + self.members] = np.moveaxis(columns[:, 1 - first :, VALUE], 0, -1)
        errors.step[0, :first] = sheet.fixed_scale
        for k in range(self.members):
            amplitude, rate = coefficient[1 + 2 * k : 3 + 2 * k]
            scale = errors.step[1 + 2 * k, first + k] = sheet.scale_at(rate)
            if k < self._pinned:
                continue
            place = of_delay - 1 if k == self.members - 1 else -1
            idle = ~(amplitude > 0)
            changes[place] = np.where(idle, 0, columns[:, 1 + k, BY_RATE].T)
            step = sheet.rates.radius * (rate + sheet.rates.shift) * scale / amplitude
            errors.step[1 + 2 * k, place] = np.where(idle, 0, sheet.rates.radius * scale)
            errors.step[2 + 2 * k, place] = np.where(idle, 1, step)
            unknown = idle | (np.abs(point.position[:, k - self._pinned]) >= 1)
            beyond = BEYOND_BOUND * rate / errors.step[2 + 2 * k, place]
            errors.least[place] = np.where(unknown, beyond**2, 0)
        amplitudes = self.with_known(curves, point.amplitude)
        changes[of_delay] = vecmat(amplitudes, columns[:, :, BY_DELAY]).T
        self.linearise_delay(curves, point.position[:, -1], of_delay, errors)
        separate_errors(changes, errors)

        if self._rates == 2:
            close = np.abs(point.position[:, 1] - point.position[:, 0]) < CLOSE
            close &= (point.amplitude[:, 1:] > 0).all(axis=1)
            apart = BEYOND_BOUND * (coefficient[4] - coefficient[2]) / errors.step[2, -1]
            errors.gain[-1, close] = 0
            errors.least[-1, close] = np.maximum(errors.least[-1], apart**2)[close]
        return errors
