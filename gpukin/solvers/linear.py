"""Coefficients that are a fixed linear function of the curve. Twin of kernels/linear.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.solvers.solver import Directions, Solution, Solver, orthonormalise, resolved, squares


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
        Its residuals need not be noise, so its results are taken to have no error.
    precision : array, shape (frames,), optional
        The frames' inverse variances up to a factor, if `weights` are not those. It affects only
        the errors by which results are judged.

    Notes
    -----
    The coefficients are in the order of the columns.
    """

    files = ("linear.cu",)

    def __init__(
        self,
        columns: Array,
        weights: Array,
        inverse: Array | None = None,
        precision: Array | None = None,
    ) -> None:
        self.weights = weights
        self.unknowns = columns.shape[1]
        self._columns = columns
        self._root = np.sqrt(weights)[:, None]
        self._steps = np.zeros((self.unknowns, 1))
        if inverse is None:
            self.require_freedom()
            self.switches = {"DIRECTIONS": self.unknowns}
            basis, self._steps = orthonormalise(self._root * columns)
            inverse = self._root * basis @ self._steps.T
            if precision is not None:
                self._steps = self._steps @ self._spread(basis, precision)
        self._inverse = inverse
        self.tables = {
            "inverse": inverse,
            "columns": columns,
            "root_weight": self._root[:, 0],
            "steps": self._steps.T,
        }

    def solve(self, curves: Array) -> Solution:
        coefficients = self._inverse.T @ curves
        residual = self._root * (curves - self._columns @ coefficients)
        solution = Solution(coefficients, resolved(squares(residual), squares(self._root * curves)))
        gain = np.ones((self._steps.shape[1], 1))
        solution.linearise = lambda: Directions(self._steps[..., None], gain, 0 * gain)
        return solution

    def curves(self, coefficients: Array) -> Array:
        return np.asarray(self._columns @ coefficients)

    def _spread(self, basis: Array, precision: Array) -> Array:
        """A root of the covariance of a curve's coordinates, per unit of rss / freedom."""
        variance = np.divide(
            self.weights, precision, out=np.zeros(len(basis)), where=self.weights > 0
        )
        expected = variance @ (1 - squares(basis.T)) / self.freedom
        return np.linalg.cholesky(basis.T * (variance / expected) @ basis)
