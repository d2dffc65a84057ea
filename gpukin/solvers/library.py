"""The best member of a family of columns. Twin of kernels/library.cu."""

import numpy as np
from numpy.polynomial import chebyshev

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.family import Family, FamilySolver
from gpukin.solvers.solver import Solution, batched, dots, insignificant, resolved, squares

_POINTS = 30
_ITERATIONS = 40


class Library(FamilySolver):
    """One member: the best of a `grid` of rates, or without one the best in the whole range."""

    files = ("family.cuh", "library.cu")
    effort = 35

    def __init__(self, family: Family, nonnegative: bool, grid: Array | None = None) -> None:
        super().__init__(family, 2)
        self._nonnegative, self._refine = nonnegative, grid is None
        self._places = np.linspace(-1, 1, _POINTS) if grid is None else family.rates.position(grid)
        self._spacing = np.diff(self._places).max()
        self._grid = family.member_at(self._places)[0].T
        # A sweep that only finds a start can do with the main directions.
        swept = family.rank_for(1e-2) if self._refine else None
        self.tables = family.tables(self.freedom) | {
            "grid": batched(self._grid[:, :swept]).swapaxes(1, 2),
            "numbers": batched(np.arange(len(self._places))),
            "members": np.vstack([*family.member_at(self._places), self._places]).T,
            "spacing": self._spacing,
        }
        self.switches = {
            "COEFFICIENTS": 3,
            "NONNEGATIVE": nonnegative,
            "REFINE": self._refine,
            "ITERATIONS": _ITERATIONS,
        }

    def solve(self, curves: Array) -> Solution:
        family = self.family
        reduced = family.reduce(curves)
        scores = self._grid @ reduced.z
        best = np.argmax(np.maximum(scores, 0 if self._nonnegative else -scores), axis=0)
        position, unsettled = self._places[best], np.zeros(len(best), bool)
        if self._refine:
            sign = 1 if self._nonnegative else np.sign(scores[best, np.arange(len(best))])
            position, unsettled = self._climb(family.slopes @ (sign * reduced.z), position)

        unit, inverse_length, lean = family.member_at(position)
        score = np.maximum(dots(unit, reduced.z), 0 if self._nonnegative else -np.inf)
        fixed = (reduced.fixed - score * lean) * family.inverse_length
        rss = resolved(reduced.outside + squares(reduced.z - score * unit), reduced.total)
        solution = Solution(
            np.array([fixed, score * inverse_length, family.rates.at(position)]), rss
        )
        solution.flag(unsettled, Status.NOT_CONVERGED)
        solution.flag(np.abs(position) > 1 - 1e-9, Status.AT_BOUND)
        solution.flag(insignificant(score**2, rss, self.freedom), Status.ILL_CONDITIONED)
        return solution

    def _climb(self, slope_series: Array, position: Array) -> tuple[Array, Array]:
        """Newton's method on the score's derivative, kept in a bracket by bisection."""
        bend_series = chebyshev.chebder(slope_series)
        low, high = (
            np.maximum(position - self._spacing, -1),
            np.minimum(position + self._spacing, 1),
        )
        active = np.arange(len(position))
        for _ in range(_ITERATIONS):
            here = position[active]
            powers = chebyshev.chebvander(here, len(slope_series) - 1).T
            slope = dots(powers, slope_series[:, active])
            bend = dots(powers[:-1], bend_series[:, active])
            low, high = np.where(slope > 0, here, low), np.where(slope > 0, high, here)
            newton = here - slope / bend
            trusted = (bend < 0) & (newton >= low) & (newton <= high)
            position[active] = np.where(trusted, newton, (low + high) / 2)
            moving = np.abs(position[active] - here) > 1e-7
            active, low, high = active[moving], low[moving], high[moving]
            if not active.size:
                break
        return position, np.isin(np.arange(len(position)), active)
