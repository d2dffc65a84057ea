"""One or two non-negative members, at any rates. Twin of kernels/descent.cu, which explains it.

Here curves lie along the first axis, so that each step is a batch of small matrix products.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.polynomial import chebyshev

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.family import Family, FamilySolver
from gpukin.solvers.pair import Grid
from gpukin.solvers.solver import Solution, insignificant, resolved

_POINTS = 24
_ITERATIONS = 60


@dataclass
class _Point:
    """Arrays of (curves,), (curves, members) or (curves, members, members)."""

    position: Array
    size: Array
    fixed: Array
    held: Array
    rss: Array
    downhill: Array
    gauss: Array
    hessian: Array
    unsettled: Array

    def keep(self, index: Array, other: "_Point", chosen: Array) -> None:
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(other, field.name)[chosen]


class Descent(FamilySolver):
    """The fixed column's multiple stays in 0 to 1. If `pinned`, one rate stays at 0."""

    files = ("family.cuh", "pairs.cuh", "descent.cu")

    def __init__(self, family: Family, members: int, pinned: bool = False) -> None:
        super().__init__(family, 2 * members - pinned)
        self._members, self._pinned = members, pinned
        self.effort = 1400 if members == 2 else 300
        self._grid = Grid(family, np.linspace(-1, 1, _POINTS), pinned)
        values = np.column_stack([family.series, family.scales[:, 1]])
        self._series = [np.pad(chebyshev.chebder(values, n), ((0, n), (0, 0))) for n in range(3)]
        own = [series[:, : None if family.has_fixed else -1] for series in self._series]
        self.tables = family.tables(self.freedom) | self._grid.tables
        self.tables |= {"values": own[0], "firsts": own[1], "seconds": own[2].T}
        self.switches = {
            "COEFFICIENTS": 1 + 2 * members,
            "MEMBERS": members,
            "FIXED": family.has_fixed,
            "PINNED": pinned,
            "ITERATIONS": _ITERATIONS,
        }

    def solve(self, curves: Array) -> Solution:
        family, reduced = self.family, self.family.reduce(np.nan_to_num(curves, posinf=0, neginf=0))
        length = np.sqrt(np.where(reduced.total > 0, reduced.total, 1))
        ceiling = np.full(len(length), 1 / (family.inverse_length or np.inf))
        scaled = (np.vstack([reduced.z, reduced.fixed, ceiling]) / length).T
        starts = [self._grid.best_pair(reduced)[0].T] if self._members == 2 else []
        point = self._search(scaled, starts)

        rss = resolved(reduced.outside + reduced.total * np.minimum(point.rss, 1), reduced.total)
        rate = np.maximum(family.rates.at(point.position), 0)
        rate[:, : self._pinned] = 0
        amplitude = length[:, None] * point.size
        amplitude *= family.member_at(point.position.ravel())[1].reshape(rate.shape)
        members = np.stack([amplitude, rate], axis=-1).reshape(len(rss), -1).T
        solution = Solution(np.vstack([point.fixed * length * family.inverse_length, members]), rss)

        free = slice(self._pinned, None)
        curvature = np.diagonal(point.gauss, axis1=1, axis2=2)
        if self._members == 2 and not self._pinned:
            curvature = curvature - point.gauss[:, 0, 1:] ** 2 / (curvature[:, ::-1] + 1e-30)
        distance = rate / (family.rates.radius * (rate + family.rates.shift))
        explains = reduced.total * (curvature * distance**2)[:, free].min(axis=1)
        unsure = insignificant(np.minimum(explains, reduced.total - rss), rss, self.freedom)
        bounded = (np.abs(point.position[:, free]) >= 1).any(1) | (amplitude <= 0).any(1)
        solution.flag(unsure, Status.ILL_CONDITIONED)
        solution.flag(bounded | point.held, Status.AT_BOUND)
        solution.flag(point.unsettled, Status.NOT_CONVERGED)
        return solution

    def _search(self, curves: Array, starts: list[Array]) -> _Point:
        start = self._grid.places[np.argmax(curves[:, :-2] @ self._grid.members, axis=1)]
        single = self._descend(curves, start[:, None])
        if self._members == 1:
            return single
        partner = -np.ones(len(curves)) if self._pinned else self._best_partner(curves, single)
        slot = np.where(self._pinned & (single.position <= -1), [1, 0], [0, 1])
        best = replace(
            single,
            position=single.position.repeat(2, axis=1),
            size=single.size * slot,
            downhill=single.downhill * slot,
            gauss=single.gauss * [[0, 0], [0, 1]],
            hessian=single.hessian * [[0, 0], [0, 1]],
        )
        for start in [*starts, np.sort(np.column_stack([single.position, partner]))]:
            pair = self._descend(curves, start)
            better = pair.rss < best.rss - 4e-7 * np.sqrt(np.minimum(best.rss, 1)) - 1e-13
            best.keep(better, pair, better)
        return best

    def _descend(self, curves: Array, start: Array) -> _Point:
        point = self._evaluate(curves, start)
        active, reach = np.flatnonzero(np.isfinite(point.rss)), np.full(len(curves), 1.5)
        for _ in range(_ITERATIONS):
            step = self._newton_step(point, active, reach[active])
            moving = (
                np.sum(step * point.downhill[active], axis=1) > 1e-10 * point.rss[active] + 1e-20
            )
            active, step = active[moving], step[moving]
            if not active.size:
                break
            trial = self._evaluate(curves[active], np.clip(point.position[active] + step, -1, 1))
            better = trial.rss < point.rss[active]
            point.keep(active[better], trial, better)
            shorter = 0.4 * np.linalg.norm(step, axis=1)
            reach[active] = np.where(better, np.minimum(3 * reach[active], 3), shorter)
        point.unsettled[active] = True
        return point

    def _newton_step(self, point: _Point, index: Array, reach: Array) -> Array:
        position, downhill = point.position[index], point.downhill[index]
        moves = (np.abs(position) < 1) | (position * downhill <= 0)
        moves[:, :-1] &= not self._pinned
        downhill, identity = downhill * moves, np.eye(position.shape[1])
        hessian = np.where(moves[:, :, None] & moves[:, None], point.hessian[index], identity)
        levels, axes = np.linalg.eigh(hessian)
        damping = np.linalg.norm(downhill, axis=1) / reach + np.maximum(-levels[:, 0], 0)
        along = np.einsum("nki,nk->ni", axes, downhill) / (levels + damping[:, None] + 1e-300)
        return np.asarray(np.einsum("nki,ni->nk", axes, along))

    def _evaluate(self, curves: Array, position: Array) -> _Point:
        columns, slopes, bends = self._members_at(position)
        free = _inverse_gram(columns[..., :-1]) @ columns[..., :-1] @ curves[:, :-2, None]
        wanted = curves[:, -2] - np.sum(free[..., 0] * columns[..., -1], axis=1)
        fixed = np.clip(wanted, 0, curves[:, -1])
        held = (fixed != wanted) & self.family.has_fixed
        for vectors in (columns, slopes):
            vectors[..., -1] *= held[:, None]
        target = np.column_stack([curves[:, :-2], held * (curves[:, -2] - fixed)])[:, None]

        inverse = _inverse_gram(columns)
        size = (inverse @ columns @ target.mT)[..., 0]
        residual = target - size[:, None] @ columns
        slopes = size[..., None] * (slopes - slopes @ columns.mT @ inverse @ columns)
        gauss = slopes @ slopes.mT
        bend = -size[..., None] * (bends @ residual.mT) * np.eye(position.shape[1])
        allowed = (size > 0).all(axis=1) & (inverse[:, -1, -1] < 1e6)
        rss = np.where(allowed, np.sum(residual[:, 0] ** 2, axis=1), np.inf)
        downhill, size = (slopes @ residual.mT)[..., 0], size * allowed[:, None]
        return _Point(position, size, fixed, held, rss, downhill, gauss, gauss + bend, held & False)

    def _best_partner(self, curves: Array, single: _Point) -> Array:
        column, slope, _ = self._members_at(single.position)
        mask = np.column_stack([np.ones_like(curves[:, :-2]), single.held])[:, None]
        room = mask * np.concatenate([column, slope * (np.abs(single.position) < 1)[..., None]], 1)
        target = mask * np.column_stack([curves[:, :-2], curves[:, -2] - single.fixed])[:, None]
        members = mask * np.vstack([self._grid.members, self._grid.leans]).T
        members -= members @ room.mT @ _inverse_gram(room) @ room
        along = np.maximum((members @ target.mT)[..., 0], 0)
        helps = along**2 / (np.sum(members**2, axis=2) + 1e-6)
        return np.asarray(self._grid.places[np.argmax(helps, axis=1)])

    def _members_at(self, position: Array) -> list[Array]:
        """Coordinates and lean (curves, members, rank + 1), and their first two derivatives."""
        powers = chebyshev.chebvander(position, len(self._series[0]) - 1)
        return [powers @ series for series in self._series]


def _inverse_gram(rows: Array) -> Array:
    return np.linalg.inv(rows @ rows.mT + 1e-14 * np.eye(rows.shape[1]))
