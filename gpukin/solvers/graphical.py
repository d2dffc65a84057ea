"""A straight line through transformed points of the curve. Twin of kernels/graphical.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.solver import RESOLUTION, Solution, Solver, dots, squares


def points(abscissa: Array, quadrature: Quadrature, curves: Array) -> tuple[Array, Array]:
    """x and y of every frame, for curves with frames along the first axis."""
    with np.errstate(all="ignore"):
        return (abscissa / curves.T).T, quadrature.integrate(curves) / curves


class Graphical(Solver):
    """The unweighted regression of integral(curve) / curve on abscissa / curve, where `used`.

    Gives the slope, the intercept, and the integral carried into the first point.
    """

    files = ("quadrature.cuh", "graphical.cu")
    unknowns = 2

    def __init__(self, abscissa: Array, used: Array, quadrature: Quadrature) -> None:
        self.weights = used.astype(float)
        self.require_freedom()
        self._abscissa, self._used, self._quadrature = abscissa, used, quadrature
        self.switches = {"COEFFICIENTS": 3}
        self.tables = {
            "abscissa": abscissa,
            "used": used,
            **quadrature.tables,
            "points": used.sum(),
        }

    def curves(self, coefficients: Array) -> Array:
        slope, intercept, area = coefficients
        drive = np.outer(self._abscissa, -slope / intercept)
        return self._quadrature.invert(drive, -1 / intercept, area)

    def solve(self, curves: Array) -> Solution:
        x, y = (axis[self._used] for axis in points(self._abscissa, self._quadrature, curves))
        mean_x, mean_y = x.mean(axis=0), y.mean(axis=0)
        spread = squares(x - mean_x)
        slope = dots(x - mean_x, y - mean_y) / spread
        slope[~(spread > RESOLUTION * mean_x**2)] = np.nan
        coefficients = np.array([slope, mean_y - slope * mean_x, self._quadrature.before @ curves])
        solution = Solution(coefficients, np.zeros_like(slope))
        solution.flag(curves[self._used].min(axis=0) <= 0, Status.ILL_CONDITIONED)
        return solution
