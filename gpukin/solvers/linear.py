"""Coefficients that are a fixed linear function of the curve. Twin of kernels/linear.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.solvers.solver import Solution, Solver, orthonormalise, resolved, squares


class Linear(Solver):
    """curve = columns @ coefficients, by weighted least squares unless `inverse` says how.

    `columns` and `inverse` are (frames, coefficients).
    """

    files = ("linear.cu",)

    def __init__(self, columns: Array, weights: Array, inverse: Array | None = None) -> None:
        self.weights, self.unknowns = weights, columns.shape[1]
        self._columns, self._root = columns, np.sqrt(weights)[:, None]
        if inverse is None:
            self.require_freedom()
            basis, unmix = orthonormalise(self._root * columns)
            inverse = self._root * basis @ unmix.T
        self._inverse = inverse
        self.tables = {"inverse": inverse, "columns": columns, "root_weight": self._root[:, 0]}

    def solve(self, curves: Array) -> Solution:
        coefficients = self._inverse.T @ curves
        residual = self._root * (curves - self._columns @ coefficients)
        return Solution(coefficients, resolved(squares(residual), squares(self._root * curves)))

    def curves(self, coefficients: Array) -> Array:
        return np.asarray(self._columns @ coefficients)
