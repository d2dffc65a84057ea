"""Shared columns plus the curve's own running integral. Twin of kernels/running.cuh."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.solver import (
    RESOLUTION,
    Solution,
    Solver,
    dots,
    insignificant,
    orthonormalise,
    resolved,
    squares,
)


@dataclass
class Regression:
    """See the struct of the same name."""

    along: Array
    integral_along: Array
    integral: Array
    residual: Array
    rate: Array
    explained: Array
    rss: Array


class Running(Solver):
    """curve = columns @ coefficients - rate * integral(curve), by weighted least squares.

    Gives the columns' coefficients, the rate, and the area before the first fitted frame.
    Columns of None stand for none.
    """

    files: ClassVar[tuple[str, ...]] = ("quadrature.cuh", "running.cuh", "running.cu")
    _more_unknowns = 1

    def __init__(self, columns: Array | None, weights: Array, quadrature: Quadrature) -> None:
        self.weights, self.unknowns = weights, self._more_unknowns
        self._quadrature, self._root = quadrature, np.sqrt(weights)[:, None]
        self.unknowns += 0 if columns is None else columns.shape[1]
        self.require_freedom()
        self._columns = self._basis = np.zeros_like(self._root)
        self._unmix = np.zeros((1, 1))
        if columns is not None:
            self._columns, (self._basis, self._unmix) = (
                columns,
                orthonormalise(self._root * columns),
            )
        self.switches = {
            "COEFFICIENTS": len(self._unmix) + 2,
            "FIRST": quadrature.first,
            "LAGGED": bool(quadrature.lag.any()),
        }
        self.tables = {
            "basis": self._basis,
            "unmix": self._unmix,
            "columns": self._columns,
            **quadrature.tables,
            "root_weight": self._root[:, 0],
            "freedom": self.freedom,
        }

    def solve(self, curves: Array) -> Solution:
        return self._report(self._regress(curves), self._quadrature.before @ curves)

    def curves(self, coefficients: Array) -> Array:
        return self._quadrature.invert(self._columns @ coefficients[:-2], *coefficients[-2:])

    def _regress(self, curves: Array) -> Regression:
        along, rest = self._split(curves)
        integral_along, integral = self._split(self._quadrature.integrate(curves))
        spread, overlap = squares(integral), dots(integral, rest)
        rate = np.where(spread > RESOLUTION * squares(integral_along), -overlap / spread, np.nan)
        rest += rate * integral
        rss = resolved(squares(rest), squares(along))
        return Regression(along, integral_along, integral, rest, rate, -rate * overlap, rss)

    def _report(self, fit: Regression, *more: Array) -> Solution:
        shared = self._unmix @ (fit.along + fit.rate * fit.integral_along)
        solution = Solution(np.vstack([shared, fit.rate, *more]), fit.rss)
        undetermined = insignificant(fit.explained, fit.rss, self.freedom)
        solution.flag((fit.rate <= 0) | undetermined, Status.ILL_CONDITIONED)
        return solution

    def _split(self, curves: Array) -> tuple[Array, Array]:
        """Weighted curves as coordinates in the basis, and what is left."""
        weighted = self._root * curves
        along = self._basis.T @ weighted
        return along, weighted - self._basis @ along
