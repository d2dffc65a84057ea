"""Shared columns plus the curve's own running integral. Twin of kernels/running.cu."""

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


class Running(Solver):
    """curve = columns @ coefficients - rate * integral(curve), by weighted least squares.

    Gives the columns' coefficients, the rate, and the area before the first fitted frame.
    """

    files = ("quadrature.cuh", "running.cu")

    def __init__(self, columns: Array, weights: Array, quadrature: Quadrature) -> None:
        self.weights, self.unknowns = weights, columns.shape[1] + 1
        self.require_freedom()
        self._quadrature, self._root = quadrature, np.sqrt(weights)[:, None]
        self._columns = columns
        self._basis, self._unmix = orthonormalise(self._root * columns)
        self.switches = {"COEFFICIENTS": self.unknowns + 1, "LATE": quadrature.first > 0}
        self.tables = {
            "basis": self._basis,
            "unmix": self._unmix,
            "root_weight": self._root[:, 0],
            "columns": columns,
            **quadrature.tables,
            "freedom": self.freedom,
        }

    def solve(self, curves: Array) -> Solution:
        along, rest = self._split(curves)
        integral_along, integral = self._split(self._quadrature.integrate(curves))
        spread, overlap = squares(integral), dots(integral, rest)
        rate = np.where(spread > RESOLUTION * squares(integral_along), -overlap / spread, np.nan)
        rss = resolved(squares(rest + rate * integral), squares(along))
        shared = self._unmix @ (along + rate * integral_along)
        solution = Solution(np.vstack([shared, rate, self._quadrature.before @ curves]), rss)
        undetermined = insignificant(-rate * overlap, rss, self.freedom)
        solution.flag((rate <= 0) | undetermined, Status.ILL_CONDITIONED)
        return solution

    def curves(self, coefficients: Array) -> Array:
        return self._quadrature.invert(self._columns @ coefficients[:-2], *coefficients[-2:])

    def _split(self, curves: Array) -> tuple[Array, Array]:
        """Weighted curves as coordinates in the basis, and what is left."""
        weighted = self._root * curves
        along = self._basis.T @ weighted
        return along, weighted - self._basis @ along
