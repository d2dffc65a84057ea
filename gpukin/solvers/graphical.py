"""A straight line through transformed points of the curve. Twin of kernels/graphical.cu."""

from functools import partial

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.solver import RESOLUTION, Directions, Solution, Solver

_DOUBLING_ERROR = 0.5
"""With this, a slope is determined if its double is ruled out by two standard errors."""


def points(abscissa: Array, quadrature: Quadrature, curves: Array) -> tuple[Array, Array]:
    """x and y of every frame, for curves with frames along the first axis."""
    with np.errstate(all="ignore"):
        return (abscissa / curves.T).T, quadrature.integrate(curves) / curves


class Graphical(Solver):
    """The regression line through transformed points of the curve.

    The line is ::

        integral(curve) / curve = slope * abscissa / curve + intercept

    Parameters
    ----------
    abscissa : array, shape (frames,)
        The numerator of x, which all curves share.
    weights : array, shape (frames,)
        The weight of each frame's point. A frame of weight 0 is no point of the line.
    quadrature : Quadrature
        The rule for the running integral. Its `first` is the first fitted frame.

    Notes
    -----
    The coefficients are the slope, the intercept, and the curve's integral before the first fitted
    frame. The `rss` is 0: the line's residuals are not those of the curve. A fit is
    ill-conditioned if its slope or any of its frames is not positive.
    """

    files = ("quadrature.cuh", "graphical.cu")
    unknowns = 2

    def __init__(self, abscissa: Array, weights: Array, quadrature: Quadrature) -> None:
        self.weights = weights = weights.astype(float)
        self.require_freedom()
        self._abscissa = abscissa
        self._used = weights > 0
        self._quadrature = quadrature
        self._mean_abscissa = np.average(abscissa, weights=weights)
        centred = abscissa - self._mean_abscissa
        self._instrument = weights * centred / (np.sqrt(weights @ centred**2) or 1)
        self.switches = {
            "COEFFICIENTS": 3,
            "DIRECTIONS": 1,
            "DOUBLING_ERROR": _DOUBLING_ERROR,
            "WEIGHTED": bool(np.any(weights[self._used] != 1)),
        }
        self.tables = {
            "abscissa": abscissa,
            "weight": weights,
            **quadrature.tables,
            "instrument": self._instrument,
            "total_weight": weights.sum(),
            "inverse_freedom": 1 / self.freedom,
            "inverse_abscissa": 1 / (self._mean_abscissa or 1),
        }

    def curves(self, coefficients: Array) -> Array:
        slope, intercept, area = coefficients
        drive = np.outer(self._abscissa, -slope / intercept)
        return self._quadrature.invert(drive, -1 / intercept, area)

    def solve(self, curves: Array) -> Solution:
        x, y = points(self._abscissa, self._quadrature, curves)
        x, y = x[self._used], y[self._used]
        weights = self.weights[self._used]
        mean_x, mean_y = self._mean(x), self._mean(y)
        xx = weights @ (x - mean_x) ** 2
        slope = weights @ ((x - mean_x) * (y - mean_y)) / xx
        slope[~(xx > RESOLUTION * mean_x**2)] = np.nan
        coefficients = np.array([slope, mean_y - slope * mean_x, self._quadrature.before @ curves])
        solution = Solution(coefficients, np.zeros_like(slope))
        solution.flag((curves[self._used].min(axis=0) <= 0) | (slope <= 0), Status.ILL_CONDITIONED)
        solution.linearise = partial(self._directions, x, y, coefficients)
        return solution

    def _mean(self, values: Array) -> Array:
        return np.asarray(self.weights[self._used] @ values / self.weights.sum())

    def _directions(self, x: Array, y: Array, coefficients: Array) -> Directions:
        """The turning of the line about its centre. The kernel explains its variance."""
        slope, intercept, _ = coefficients
        weights, mean_x = self.weights[self._used], self._mean(x)
        xx = weights @ (x - mean_x) ** 2
        residual = 2 * slope * (x - mean_x) - (y - self._mean(y))
        trend = np.maximum(self._instrument[self._used] @ residual, 0)
        scatter = np.abs(weights @ residual**2 - trend**2) / self.freedom
        directions = Directions.zeros(coefficients, 1)
        directions.step[0] = 1
        directions.step[1] = -mean_x
        directions.gain[0] = (intercept * mean_x / self._mean_abscissa) ** 2 / xx
        directions.least[0] = scatter * (_DOUBLING_ERROR * slope / trend) ** 2
        return directions
