"""A smooth family of columns, compressed for searching. Twin of kernels/family.cuh."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.solvers.solver import Solver, orthonormalise, squares

_NODES = chebyshev.chebpts1(80)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_ACCURACY = 5e-6  # of each term of a unit member's series
_SPAN_ACCURACY = 3e-5  # what is left out of the span moves an estimate by this share of its error
_LEADING = 4
_ROUND = 4  # sizes are rounded up to this, so that similar scans share a compiled kernel


@dataclass(frozen=True)
class Rates:
    """Maps rates from `low` to `high` onto positions from -1 to 1, as log(rate + shift).

    Rates far below 1 / (length of the curve) all look alike. A shift of about that size stops
    them from taking up most of the range, and so shortens the series.
    """

    low: float
    high: float
    shift: float

    @property
    def centre(self) -> float:
        return float(np.log((self.high + self.shift) * (self.low + self.shift)) / 2)

    @property
    def radius(self) -> float:
        return float(np.log((self.high + self.shift) / (self.low + self.shift)) / 2)

    def at(self, position: Array) -> Array:
        return np.asarray(np.exp(self.centre + self.radius * position) - self.shift)

    def position(self, rate: Array) -> Array:
        return np.clip((np.log(rate + self.shift) - self.centre) / self.radius, -1, 1)


@dataclass(frozen=True)
class Reduced:
    """Curves in the family's coordinates; see the struct of the same name."""

    fixed: Array
    z: Array
    outside: Array
    total: Array


class Family:
    """The columns `members(rates)`, of shape (frames, rates), under given weights.

    Every curve may also hold any multiple of a `fixed` column.
    """

    def __init__(
        self,
        members: Callable[[Array], Array],
        rates: Rates,
        weights: Array,
        fixed: Array | None = None,
    ) -> None:
        self.rates, self.weights = rates, weights
        self.has_fixed = fixed is not None
        self._root = np.sqrt(weights)
        self._fixed = np.zeros(len(weights)) if fixed is None else fixed
        self._direction, self.inverse_length = np.zeros(len(weights)), 0.0
        if fixed is not None:
            direction, unmix = orthonormalise((self._root * fixed)[:, None])
            self._direction, self.inverse_length = direction[:, 0], float(unmix[0, 0])
        self._exact = members(rates.at(_NODES))
        self._compress(self._root[:, None] * self._exact)

    def curves(self, coefficients: Array) -> Array:
        """For `fixed`, then each member's amplitude and rate; to near float64 accuracy."""
        curves = np.outer(self._fixed, coefficients[0])
        for amplitude, rate in zip(coefficients[1::2], coefficients[2::2], strict=True):
            powers = _powers(self.rates.position(rate), len(_NODES))
            curves += amplitude * (self._interpolant.T @ powers)
        return curves

    def reduce(self, curves: Array) -> Reduced:
        weighted = self._root[:, None] * curves
        fixed, z, total = self._direction @ weighted, self._span.T @ weighted, squares(weighted)
        return Reduced(fixed, z, total - fixed**2 - squares(z), total)

    def member_at(self, position: Array) -> tuple[Array, Array, Array]:
        """Members' unit coordinates (rank, positions), 1 / length, and lean."""
        powers = _powers(position, len(self.series))
        log_length, lean = self.scales.T @ powers
        return self.series.T @ powers, np.exp(-log_length), lean

    def tables(self, freedom: int) -> dict[str, ArrayLike]:
        """The members of `struct Family`."""
        basis = np.column_stack([self._direction, self._span])
        return {
            "leading": basis[:, :_LEADING],
            "minor": basis[:, _LEADING:],
            "series": self.series,
            "slopes": self.slopes.T,
            "scales": self.scales,
            "root_weight": self._root,
            "inverse_length": self.inverse_length,
            "centre": self.rates.centre,
            "radius": self.rates.radius,
            "shift": self.rates.shift,
            "freedom": freedom,
        }

    def rank_for(self, accuracy: float) -> int:
        """How many of the first coordinates give every unit member to this accuracy."""
        return int(np.count_nonzero(self._beyond > accuracy))

    @cached_property
    def _interpolant(self) -> Array:
        return np.asarray(_TO_SERIES @ self._exact.T)

    def _compress(self, weighted: Array) -> None:
        along = self._direction @ weighted
        free = weighted - np.outer(self._direction, along)
        length = np.sqrt(squares(free))
        if not np.all(length > 1e-6 * np.abs(along)):
            raise InputError(
                "the input curve is zero or too plain, in the fitted frames, to fit with."
            )
        directions = np.linalg.svd(free / length, full_matrices=False)[0]
        coordinates = directions.T @ (free / length)
        self._beyond = np.sqrt(np.cumsum(coordinates[::-1] ** 2, axis=0)[::-1].max(axis=1))

        needed = self.rank_for(_SPAN_ACCURACY)
        rank = max(needed + needed % 2, _LEADING)
        self._span = np.pad(directions[:, :needed], ((0, 0), (0, rank - needed)))
        values = np.vstack([self._span.T @ (free / length), np.log(length), along / length])
        series = _TO_SERIES @ values.T
        sizes = np.abs(series) / np.maximum(np.abs(series[0]), 1)
        terms = np.flatnonzero(sizes.max(axis=1) > _ACCURACY)[-1] + 1
        if terms > len(_NODES) - _ROUND:
            raise InputError("the input curve is too irregular to fit with. Check its values.")
        series = series[: terms + -terms % _ROUND]
        self.series, self.scales = series[:, :rank], series[:, rank:]
        self.slopes = np.pad(chebyshev.chebder(self.series), ((0, 1), (0, 0)))


class FamilySolver(Solver):
    """curve = fixed * column + the sum of amplitude * member(rate), by weighted least squares.

    Gives fixed, then each member's amplitude and rate.
    """

    def __init__(self, family: Family, unknowns: int) -> None:
        self.family, self.weights = family, family.weights
        self.unknowns = unknowns + family.has_fixed
        self.require_freedom()

    def curves(self, coefficients: Array) -> Array:
        return self.family.curves(coefficients)


def _powers(position: Array, terms: int) -> Array:
    """Chebyshev polynomials, as (terms, positions)."""
    return np.asarray(chebyshev.chebvander(position, terms - 1).T)
