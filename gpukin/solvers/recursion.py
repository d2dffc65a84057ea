"""Fit the solution of a first-order equation to the curve. Twin of kernels/recursion.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.solver import Solution, Solver, insignificant, resolved

_STARTS = 5
_ITERATIONS = 30


class Recursion(Solver):
    """model = gain * drive - rate * integral(model), nearest to the curve by weighted squares.

    The integral is the curve's own until the first fitted frame. Gives the gain, the rate, which
    lies within `rates`, and that area.
    """

    files = ("quadrature.cuh", "recursion.cu")
    unknowns = 2

    def __init__(
        self, drive: Array, weights: Array, quadrature: Quadrature, rates: tuple[float, float]
    ) -> None:
        self.weights, self._drive, self._quadrature = weights, drive[:, None], quadrature
        self.require_freedom()
        self.effort = 10.0 * (len(weights) - quadrature.first)
        self._starts = np.log(np.geomspace(*rates, _STARTS))
        self.switches = {"COEFFICIENTS": 3, "FIRST": quadrature.first, "ITERATIONS": _ITERATIONS}
        self.tables = {
            "drive": drive,
            "weight": weights,
            **quadrature.tables,
            "starts": self._starts,
            "freedom": self.freedom,
        }

    def solve(self, curves: Array) -> Solution:
        area = self._quadrature.before @ curves
        sums = [self._evaluate(curves, area, np.full_like(area, one))[1] for one in self._starts]
        position = self._starts[np.argmin(sums, axis=0)]
        low, high = lowest, highest = self._starts[[0, -1]]
        before, was = position, np.full_like(area, np.nan)
        for _ in range(_ITERATIONS):
            gain, rss, downhill, gauss = self._evaluate(curves, area, position)
            low, high = (
                np.where(downhill > 0, position, low),
                np.where(downhill > 0, high, position),
            )
            secant = (was - downhill) / (position - before)
            step = np.clip(downhill / np.where(secant > 0, secant, gauss), -1, 1)
            wanted = np.clip(position + step, lowest, highest)
            following = np.where((wanted >= low) & (wanted <= high), wanted, (low + high) / 2)
            active = np.abs(following - position) > 1e-7
            before, was, position = position, downhill, np.where(active, following, position)
            if not active.any():
                break
        rss = resolved(rss, self.weights @ curves**2)
        solution = Solution(np.array([gain, np.exp(before), area]), rss)
        solution.flag(insignificant(gauss, rss, self.freedom), Status.ILL_CONDITIONED)
        solution.flag((position <= lowest) | (position >= highest), Status.AT_BOUND)
        solution.flag(active, Status.NOT_CONVERGED)
        return solution

    def curves(self, coefficients: Array) -> Array:
        gain, rate, area = coefficients
        return self._quadrature.invert(self._drive * gain, rate, area)

    def _evaluate(self, curves: Array, area: Array, position: Array) -> list[Array]:
        """The best gain, its rss, and half of that's slope downhill and of its curvature."""
        invert, rate, weights = self._quadrature.invert, np.exp(position), self.weights
        forced = invert(self._drive + 0 * rate, rate)
        carried = invert(np.zeros_like(forced), rate, area)
        length = weights @ forced**2
        gain = weights @ (forced * (curves - carried)) / length
        model = gain * forced + carried
        change = invert(model, rate)
        change -= forced * (weights @ (forced * change) / length)
        residual = curves - model
        return [gain, weights @ residual**2, weights @ (change * residual), weights @ change**2]
