"""The best non-negative pair of a grid of members. Twin of kernels/pairs.cuh and pair.cu."""

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.family import Family, FamilySolver, Reduced
from gpukin.solvers.solver import Solution, insignificant, resolved, squares

MAX_POINTS = 48
"""A GPU thread holds two values for each in registers."""


class Grid:
    """A family's members at ascending positions. If `pinned`, every pair holds the first."""

    def __init__(self, family: Family, places: Array, pinned: bool = False) -> None:
        self.places, self._has_fixed = places, family.has_fixed
        self.members, self._inverse_lengths, self.leans = family.member_at(places)
        unit = self.members / np.sqrt(squares(self.members))
        self._cosine = (unit.T @ unit)[: 1 if pinned else None]
        sine = np.sqrt(np.triu(np.maximum(1 - self._cosine**2, 0), 1))
        self._cosecant = np.divide(1, sine, out=np.zeros_like(sine), where=sine > 1e-4)
        self.members = unit

    @property
    def tables(self) -> dict[str, ArrayLike]:
        return {
            "across": self.members,
            "members": self.members.T,
            "places": self.places[:, None],
            "inverse_lengths": self._inverse_lengths[:, None],
            "leans": self.leans[:, None],
            "cosine": self._cosine,
            "cosecant": self._cosecant,
        }

    def best_pair(self, curves: Reduced) -> tuple[Array, Array, Array]:
        """Positions and amplitudes, each (2, curves), slower first; and what is explained."""
        scores, every = self.members.T @ curves.z, np.arange(len(curves.total))
        best = np.zeros(len(every))
        index, size = np.zeros((2, len(every)), int), np.zeros((2, len(every)))
        for i, (cosine, cosecant) in enumerate(zip(self._cosine, self._cosecant, strict=True)):
            beyond = cosecant[i:, None] * (scores[i:] - cosine[i:, None] * scores[i])
            b = cosecant[i:, None] * beyond
            a = scores[i] - cosine[i:, None] * b
            allowed = (a > 0) & (b >= 0)
            if self._has_fixed:
                allowed[1:] &= (curves.fixed > self.leans[i] * a + self.leans[i:, None] * b)[1:]
            explained = np.where(allowed, scores[i] ** 2 + beyond**2, 0)
            j = explained.argmax(axis=0)
            better = explained[j, every] > best
            best[better] = explained[j, every][better]
            index[0, better], index[1, better] = i, i + j[better]
            size[:, better] = a[j, every][better], b[j, every][better]
        return self.places[index], size * self._inverse_lengths[index], best


class Pair(FamilySolver):
    """Two members at rates from `grid`, neither with a negative amplitude."""

    files = ("family.cuh", "pairs.cuh", "pair.cu")

    def __init__(self, family: Family, grid: Array) -> None:
        super().__init__(family, 4)
        self._grid = Grid(family, family.rates.position(grid))
        self.effort = 30 + len(grid) ** 2 / 10
        self.tables = family.tables(self.freedom) | self._grid.tables
        self.switches = {"COEFFICIENTS": 5, "FIXED": False}

    def solve(self, curves: Array) -> Solution:
        reduced = self.family.reduce(curves)
        position, amplitude, explained = self._grid.best_pair(reduced)
        rate, rss = (
            self.family.rates.at(position),
            resolved(reduced.total - explained, reduced.total),
        )
        solution = Solution(np.array([0 * rss, amplitude[0], rate[0], amplitude[1], rate[1]]), rss)
        bounded = (np.abs(position) > 1 - 1e-9) | (amplitude <= 0)
        solution.flag(bounded[0] | bounded[1], Status.AT_BOUND)
        solution.flag(insignificant(explained, rss, self.freedom), Status.ILL_CONDITIONED)
        return solution
