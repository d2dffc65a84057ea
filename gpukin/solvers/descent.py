"""One or two non-negative members, at any rates. Twin of kernels/descent.cu.

That file derives the gradient, the Hessian and the damping. Here curves lie along the first axis,
so that each step is a batch of small matrix products.
"""

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.family import Family, FamilySolver
from gpukin.solvers.pair import Grid
from gpukin.solvers.pair_errors import Tangents
from gpukin.solvers.solver import Solution, resolved

_POINTS = 24  # in the grid from which a search starts
_ITERATIONS = 60

# As in the kernel, which says what each is for.
_FIRST_RADIUS = 1.5
_LARGEST_RADIUS = 3
_GROWTH = 3
_SHRINKAGE = 0.4
_MIN_SINE_SQUARED = 1e-6

# A search ends when a step promises less than this share of the rss, plus this amount. In float64
# that can be far stricter than the kernel's rule, so the twin shows the kernel's error.
_RELATIVE_TOLERANCE = 1e-10
_ABSOLUTE_TOLERANCE = 1e-20
_RIDGE = 1e-14  # keeps the Gram matrix of two equal members invertible


@dataclass
class _Point:
    """The fit at given positions; see the kernel's `struct Point`.

    Arrays are (curves,), (curves, members) or (curves, members, members).
    """

    position: Array
    amplitude: Array
    fixed: Array
    fixed_at_bound: Array
    rss: Array
    negative_gradient: Array
    hessian: Array
    unconverged: Array

    def keep(self, index: Array, other: "_Point", chosen: Array) -> None:
        """Overwrite the curves at `index` with the `chosen` ones of `other`."""
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(other, field.name)[chosen]


class Descent(FamilySolver):
    """The best fit by one or two members of a family, at any rates in its range.

    It minimises the weighted squares of the residual of ::

        curve = fixed * column + sum(amplitude * member(rate))

    with every amplitude >= 0 and 0 <= fixed <= 1, by variable projection and damped Newton steps.

    Parameters
    ----------
    family : Family
        The members, the weights, and the fixed column if there is one.
    members : int
        1 or 2.
    pinned : bool
        Whether the first of two rates stays at 0. The family's rates must then begin at 0.

    Notes
    -----
    The coefficients are `fixed` (0 if there is no such column), and then the amplitude and the rate
    of each member. Where a second member does not improve the fit, one amplitude is 0.
    """

    files = ("family.cuh", "pairs.cuh", "pair_errors.cuh", "descent.cu")

    def __init__(self, family: Family, members: int, pinned: bool = False) -> None:
        self._first_free = 1 if pinned else 0  # the first member whose rate is searched
        super().__init__(family, members, self._first_free)
        self._members = members
        self._pinned = pinned
        self.effort = 1400 if members == 2 else 300
        self._grid = Grid(family, np.linspace(-1, 1, _POINTS), pinned)
        self._tangents = Tangents(family, pinned)

        # Series of a member's coordinates and fixed component, and of their first two derivatives.
        values = np.column_stack([family.series, family.scales[:, 1]])
        self._series = [np.pad(chebyshev.chebder(values, n), ((0, n), (0, 0))) for n in range(3)]
        needed = slice(None) if family.has_fixed else slice(-1)
        self.tables = {
            **family.tables(),
            **self._tangents.tables,
            **self._grid.tables,
            "tangents": self._tangents.series,
            "values": self._series[0][:, needed],
            "first_derivatives": self._series[1][:, needed],
            "second_derivatives": self._series[2][:, needed].T,
        }
        self.switches = {
            **self.switches,
            "MEMBERS": members,
            "FIXED": family.has_fixed,
            "PINNED": pinned,
            "ITERATIONS": _ITERATIONS,
        }

    def solve(self, curves: Array) -> Solution:
        family = self.family
        reduced = family.reduce(np.nan_to_num(curves, posinf=0, neginf=0))
        length = np.sqrt(np.where(reduced.total > 0, reduced.total, 1))
        fixed_limit = np.full(len(length), 1 / family.inverse_length if family.has_fixed else 0.0)
        # The search takes a row for each curve, as the kernel's `struct Scaled`.
        scaled = (np.vstack([reduced.z, reduced.fixed, fixed_limit]) / length).T
        starts = [self._grid.best_pair(reduced)[0].T] if self._members == 2 else []
        point = self._search(scaled, starts)

        rss = resolved(reduced.outside + reduced.total * np.minimum(point.rss, 1), reduced.total)
        rate = np.maximum(family.rates.at(point.position), 0)
        if self._pinned:
            rate[:, 0] = 0
        _, inverse_lengths, _ = family.member_at(point.position.ravel())
        amplitude = length[:, None] * point.amplitude * inverse_lengths.reshape(rate.shape)
        members = np.stack([amplitude, rate], axis=-1).reshape(len(rss), -1).T
        solution = Solution(np.vstack([point.fixed * length * family.inverse_length, members]), rss)

        solution.bounded = np.abs(point.position[:, self._first_free :]).max(axis=1) >= 1
        solution.flag(point.unconverged, Status.NOT_CONVERGED)
        linearise = self._tangents.linearise if self._members == 2 else family.linearise_terms
        solution.linearise = partial(linearise, point.position.T, solution.coefficient)
        return solution

    def _search(self, curves: Array, starts: list[Array]) -> _Point:
        """The best single member, or a pair if that is better by more than float32's rounding."""
        start = self._grid.positions[np.argmax(curves[:, :-2] @ self._grid.members, axis=1)]
        single = self._descend(curves, start[:, None])
        if self._members == 1:
            return single
        partner = -np.ones(len(curves)) if self._pinned else self._best_partner(curves, single)
        best = self._as_pair(single)
        for start in [*starts, np.sort(np.column_stack([single.position, partner]))]:
            pair = self._descend(curves, start)
            # The margin is the kernel's `rounding`.
            better = pair.rss < best.rss - 4e-7 * np.sqrt(np.minimum(best.rss, 1)) - 1e-13
            best.keep(better, pair, better)
        return best

    def _as_pair(self, single: _Point) -> _Point:
        """A single member as the second of a pair, or as the first if it is at the pinned rate."""
        is_pinned = self._pinned & (single.position <= -1)
        in_use = np.hstack([is_pinned, ~is_pinned])
        padding = ((0, 0), (1, 0), (1, 0))
        return replace(
            single,
            position=single.position.repeat(2, axis=1),
            amplitude=single.amplitude * in_use,
            negative_gradient=single.negative_gradient * in_use,
            hessian=np.pad(single.hessian, padding),
        )

    def _descend(self, curves: Array, start: Array) -> _Point:
        """The local minimum from each start."""
        point = self._evaluate(curves, start)
        active = np.flatnonzero(np.isfinite(point.rss))
        trust_radius = np.full(len(curves), _FIRST_RADIUS)
        for _ in range(_ITERATIONS):
            step = self._newton_step(point, active, trust_radius[active])
            predicted_fall = np.sum(step * point.negative_gradient[active], axis=1)
            moving = predicted_fall > _RELATIVE_TOLERANCE * point.rss[active] + _ABSOLUTE_TOLERANCE
            active, step = active[moving], step[moving]
            if not active.size:
                break
            trial = self._evaluate(curves[active], np.clip(point.position[active] + step, -1, 1))
            better = trial.rss < point.rss[active]
            point.keep(active[better], trial, better)
            grown = np.minimum(_GROWTH * trust_radius[active], _LARGEST_RADIUS)
            shrunk = _SHRINKAGE * np.linalg.norm(step, axis=1)
            trust_radius[active] = np.where(better, grown, shrunk)
        point.unconverged[active] = True
        return point

    def _newton_step(self, point: _Point, index: Array, trust_radius: Array) -> Array:
        """Solves (hessian + damping I) step = -gradient, in the Hessian's eigenvectors."""
        position = point.position[index]
        g = point.negative_gradient[index]
        # A position that is pushed against its bound gets a row of the identity, and so no step.
        moves = (np.abs(position) < 1) | (position * g <= 0)
        if self._pinned:
            moves[:, :-1] = False
        g = g * moves
        both_move = moves[:, :, None] & moves[:, None]
        hessian = np.where(both_move, point.hessian[index], np.eye(position.shape[1]))

        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        damping = np.linalg.norm(g, axis=1) / trust_radius + np.maximum(-eigenvalues[:, 0], 0)
        damped = eigenvalues + damping[:, None] + 1e-300  # so that g = 0 gives a step of 0
        along = np.einsum("nki,nk->ni", eigenvectors, g) / damped
        return np.asarray(np.einsum("nki,ni->nk", eigenvectors, along))

    def _evaluate(self, curves: Array, position: Array) -> _Point:
        """The best amplitudes at these positions, the rss, and its derivatives."""
        z, fixed_coordinate, fixed_limit = curves[:, :-2], curves[:, -2], curves[:, -1]
        columns, slopes, curvatures = self._members_at(position)

        # While its coefficient is free, the fixed column fits the last coordinate exactly. At a
        # bound, what it leaves of that coordinate is one more row to fit.
        free = _inverse_gram(columns[..., :-1]) @ columns[..., :-1] @ z[..., None]
        unbounded = fixed_coordinate - np.sum(free[..., 0] * columns[..., -1], axis=1)
        fixed = np.clip(unbounded, 0, fixed_limit)
        at_bound = (fixed != unbounded) & self.family.has_fixed
        columns[~at_bound, :, -1] = 0
        slopes[~at_bound, :, -1] = 0
        target = np.column_stack([z, np.where(at_bound, fixed_coordinate - fixed, 0)])[:, None]

        inverse = _inverse_gram(columns)
        amplitude = (inverse @ columns @ target.mT)[..., 0]
        residual = target - amplitude[:, None] @ columns
        jacobian = amplitude[..., None] * (slopes - slopes @ columns.mT @ inverse @ columns)
        gauss_newton = jacobian @ jacobian.mT
        identity = np.eye(position.shape[1])
        second_order = -amplitude[..., None] * (curvatures @ residual.mT) * identity
        feasible = (amplitude > 0).all(axis=1) & (inverse[:, -1, -1] < 1 / _MIN_SINE_SQUARED)
        return _Point(
            position=position,
            amplitude=amplitude * feasible[:, None],
            fixed=fixed,
            fixed_at_bound=at_bound,
            rss=np.where(feasible, np.sum(residual[:, 0] ** 2, axis=1), np.inf),
            negative_gradient=(jacobian @ residual.mT)[..., 0],
            hessian=gauss_newton + second_order,
            unconverged=np.zeros(len(curves), bool),
        )

    def _best_partner(self, curves: Array, single: _Point) -> Array:
        """The position of the grid's member that lowers a single member's rss most.

        The single member may shift as well, so its slope is projected out with it.
        """
        z, fixed_coordinate = curves[:, :-2], curves[:, -2]
        column, slope, _ = self._members_at(single.position)
        slope[np.abs(single.position) >= 1] = 0
        in_use = np.column_stack([np.ones_like(z), single.fixed_at_bound])[:, None]
        tangent = in_use * np.concatenate([column, slope], axis=1)
        target = in_use * np.column_stack([z, fixed_coordinate - single.fixed])[:, None]
        members = in_use * np.vstack([self._grid.members, self._grid.fixed_components]).T
        members -= members @ tangent.mT @ _inverse_gram(tangent) @ tangent
        along = np.maximum((members @ target.mT)[..., 0], 0)
        explained = along**2 / (np.sum(members**2, axis=2) + _MIN_SINE_SQUARED)
        return np.asarray(self._grid.positions[np.argmax(explained, axis=1)])

    def _members_at(self, position: Array) -> list[Array]:
        """Members, and their first two derivatives, each as (curves, members, rank + 1).

        The last coordinate is the fixed component.
        """
        polynomials = chebyshev.chebvander(position, len(self._series[0]) - 1)
        return [polynomials @ series for series in self._series]


def _inverse_gram(rows: Array) -> Array:
    return np.linalg.inv(rows @ rows.mT + _RIDGE * np.eye(rows.shape[1]))
