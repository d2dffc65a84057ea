"""A straight line through transformed points of the curve. Twin of kernels/graphical.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.solver import RESOLUTION, Solution, Solver, dots, squares


class Graphical(Solver):
    """The unweighted regression of integral(curve) / curve on abscissa / curve, where `used`.

    Gives the slope, the intercept, and the integral carried into the first point.
    """

    files = ("graphical.cu",)
    unknowns = 2

    def __init__(self, abscissa: Array, used: Array, quadrature: Quadrature) -> None:
        self.weights = used.astype(float)
        self.require_freedom()
        self._abscissa, self._used, self._quadrature = abscissa, used, quadrature
        self._before = quadrature.carried * (np.cumsum(used) == 0)
        self.switches = {"COEFFICIENTS": 3}
        self.tables = {
            "abscissa": abscissa,
            "used": used,
            "own": quadrature.own,
            "carried": quadrature.carried,
            "before": self._before,
            "points": used.sum(),
        }

    def points(self, curves: Array) -> tuple[Array, Array]:
        """x and y of every frame, for curves of shape (frames, curves)."""
        return self._abscissa[:, None] / curves, self._quadrature.integrate(curves) / curves

    def curves(self, slope: Array, intercept: Array, area: Array) -> Array:
        """The curves on the line: from the start, and again from `area` at its first point."""
        drive = np.outer(self._abscissa, -slope / intercept)
        return self._quadrature.invert(drive, -1 / intercept, int(np.argmax(self._used)), area)

    def solve(self, curves: Array) -> Solution:
        x, y = (axis[self._used] for axis in self.points(curves))
        mean_x, mean_y = x.mean(axis=0), y.mean(axis=0)
        spread = squares(x - mean_x)
        slope = dots(x - mean_x, y - mean_y) / spread
        slope[~(spread > RESOLUTION * mean_x**2)] = np.nan
        coefficients = np.array([slope, mean_y - slope * mean_x, self._before @ curves])
        solution = Solution(coefficients, np.zeros_like(slope))
        solution.flag(curves[self._used].min(axis=0) <= 0, Status.ILL_CONDITIONED)
        return solution
