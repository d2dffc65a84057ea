"""Coefficients that are a fixed linear function of the curve. Twin of kernels/linear.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.solvers.solver import Solution, Solver, orthonormalise, resolved, squares


class Linear(Solver):
    """Weighted least squares on columns that all curves share.

    The equation is ``curve = columns @ coefficients``.

    Parameters
    ----------
    columns : array, shape (frames, coefficients)
        The design matrix.
    weights : array, shape (frames,)
        The frames' weights in the fit. A frame of weight 0 is left out.
    inverse : array, shape (frames, coefficients), optional
        Another linear estimator, in place of least squares: ``coefficients = inverse.T @ curve``.

    Notes
    -----
    The coefficients are in the order of the columns.
    """

    files = ("linear.cu",)

    def __init__(self, columns: Array, weights: Array, inverse: Array | None = None) -> None:
        self.weights = weights
        self.unknowns = columns.shape[1]
        self._columns = columns
        self._root = np.sqrt(weights)[:, None]
        if inverse is None:
            self.require_freedom()
            basis, inverse_r = orthonormalise(self._root * columns)
            inverse = self._root * basis @ inverse_r.T
        self._inverse = inverse
        self.tables = {"inverse": inverse, "columns": columns, "root_weight": self._root[:, 0]}

    def solve(self, curves: Array) -> Solution:
        coefficients = self._inverse.T @ curves
        residual = self._root * (curves - self._columns @ coefficients)
        return Solution(coefficients, resolved(squares(residual), squares(self._root * curves)))

    def curves(self, coefficients: Array) -> Array:
        return np.asarray(self._columns @ coefficients)
