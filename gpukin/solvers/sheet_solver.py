"""What the solvers on a sheet share. Twin of kernels/sheet_solution.cuh."""

from typing import ClassVar

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers import secant
from gpukin.solvers.delay_grid import DelayGrid
from gpukin.solvers.projection import Point, Projection
from gpukin.solvers.sheet import DELAY_LIMIT, Sheet, Unit
from gpukin.solvers.solver import BEYOND_BOUND, Directions, Solution, Solver, dots, squares

_TRIAL_GAIN = 1e-3  # a trial ends early if its next step promises under this share of the rss
_LEAST_SQUARES = 1e-12  # as in the kernel


class SheetSolver(Solver):
    """curve = fixed * column + the sum of amplitude * member(rate), all at one delay.

    The coefficients are `fixed` (0 if it is known), each member's amplitude and rate, and the
    delay. The unknowns are a fitted `fixed`, the linear `amplitudes` and the positions in the box.
    """

    files: ClassVar[tuple[str, ...]] = (
        *("sheet.cuh", "projection.cuh", "secant.cuh", "delay_grid.cuh", "sheet_solution.cuh"),
    )
    twin_copies = 32  # each curve has its own rows of knots, and its scores at every delay

    def __init__(
        self,
        sheet: Sheet,
        grid: DelayGrid,
        box: secant.Box,
        members: int,
        amplitudes: int,
        trial_steps: int,
    ) -> None:
        self.sheet, self.grid, self.box = sheet, grid, box
        self.members, self._trial_steps = members, trial_steps
        self.weights = sheet.weights
        self.unknowns = sheet.has_fixed + amplitudes + len(box.low)
        self.require_freedom()
        self.leverage = sheet.leverage if sheet.has_delay else None
        self.tables = {**sheet.tables(), **grid.tables, "low": box.low, "high": box.high}
        self.switches = {
            **sheet.switches,
            **grid.switches,
            **secant.SWITCHES,
            "COEFFICIENTS": 2 + 2 * members,
            "DIRECTIONS": self.unknowns,
            "MEMBERS": members,
            "AMPLITUDES": amplitudes,
            "TRIAL_STEPS": trial_steps,
            "TRIAL_GAIN": _TRIAL_GAIN,
        }

    def curves(self, coefficients: Array) -> Array:
        return self.sheet.curves(coefficients)

    def trial(self, evaluate: secant.Evaluate, start: Array) -> Point:
        """Where a few steps from a start lead."""
        return self.box.descend(evaluate, start, self._trial_steps, _TRIAL_GAIN)

    def project(self, curves: Unit, columns: Array, rigid: Array | float = 0) -> Projection:
        """The best amplitudes of the columns, after a `rigid` part and any known first one."""
        target = curves.z - rigid - self.sheet.known * curves.whole[:, None] * columns[:, 0]
        return Projection(columns, target, curves.whole if self.sheet.has_fixed else None)

    def with_known(self, curves: Unit, amplitude: Array) -> Array:
        """The amplitudes, with that of the fixed column in place even if it is known."""
        fixed = amplitude[:, 0] + self.sheet.known * curves.whole
        return np.column_stack([fixed, amplitude[:, 1:]])

    def begin_solution(self, curves: Unit, point: Point) -> Solution:
        """All of a solution but its members and its errors."""
        coefficient = np.zeros((2 + 2 * self.members, len(curves.z)))
        coefficient[0] = point.amplitude[:, 0] / curves.whole
        if self.sheet.has_delay:
            coefficient[-1] = self.sheet.delay_at(point.position[:, -1])
        solution = Solution(coefficient, curves.whole_rss(point.rss))
        solution.bounded = self.box.at_limit(point.position).any(axis=1) | (coefficient[0] >= 1)
        solution.flag(point.unconverged, Status.NOT_CONVERGED)
        return solution

    def linearise_delay(
        self, curves: Unit, position: Array, place: int, errors: Directions
    ) -> None:
        """The kernel's function of this name, for the direction at that place."""
        errors.step[-1, place] = self.sheet.delay_unit / curves.length
        beyond = (BEYOND_BOUND * curves.length) ** 2
        errors.least[place] = np.where(np.abs(position) >= DELAY_LIMIT, beyond, 0)


def separate_errors(columns: Array, errors: Directions) -> None:
    """The kernel's function of this name, for columns of shape (directions, rank, curves)."""
    for own, column in enumerate(columns):
        for earlier in range(own):
            part = dots(columns[earlier], column) * errors.gain[earlier]
            column -= part * columns[earlier]
            errors.step[:, own] -= part * errors.step[:, earlier]
        errors.gain[own] = 1 / (squares(column) + _LEAST_SQUARES)
