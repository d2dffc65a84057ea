"""Fit the solution of a first-order equation to the curve. Twin of kernels/recursion.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.solver import BEYOND_BOUND, Directions, Solution, Solver, resolved

_STARTS = 5  # rates from which the best begins the search
_ITERATIONS = 30
_TOLERANCE = 1e-7  # of a step in log(rate); stricter than float32 allows the kernel


class Recursion(Solver):
    """The solution of a first-order equation that is nearest to the curve, by weighted squares.

    The equation is ::

        model = gain * drive - rate * integral(model)

    Unlike `Running`, it integrates the model, so the curve's noise does not enter the design. Only
    before the first fitted frame is the integral the curve's own.

    Parameters
    ----------
    drive : array, shape (frames,)
        The forcing term, which all curves share.
    weights : array, shape (frames,)
        The frames' weights in the fit. A frame of weight 0 is left out.
    quadrature : Quadrature
        The rule for the running integral. Its `first` is the first fitted frame.
    rates : (float, float)
        The lowest and the highest rate, both positive.

    Notes
    -----
    The coefficients are the gain, the rate, and the curve's integral before the first fitted frame.
    """

    files = ("quadrature.cuh", "recursion.cu")
    unknowns = 2

    def __init__(
        self, drive: Array, weights: Array, quadrature: Quadrature, rates: tuple[float, float]
    ) -> None:
        self.weights = weights
        self._drive = drive[:, None]
        self._quadrature = quadrature
        self.require_freedom()
        self.effort = 10.0 * (len(weights) - quadrature.first)
        self._starts = np.log(np.geomspace(*rates, _STARTS))
        self.switches = {
            "COEFFICIENTS": 3,
            "DIRECTIONS": 2,
            "FIRST": quadrature.first,
            "ITERATIONS": _ITERATIONS,
        }
        self.tables = {
            "drive": drive,
            "weight": weights,
            **quadrature.tables,
            "starts": self._starts,
        }

    def solve(self, curves: Array) -> Solution:
        area = self._quadrature.before @ curves
        sums = [self._evaluate(curves, area, np.full_like(area, one))[1] for one in self._starts]
        position = self._starts[np.argmin(sums, axis=0)]
        lowest, highest = self._starts[[0, -1]]

        # One Gauss-Newton step in log(rate), then secant steps, kept in a bracket by bisection.
        low, high = lowest, highest
        previous_position = position
        previous_negative_gradient = np.full_like(area, np.nan)
        for _ in range(_ITERATIONS):
            trial = self._evaluate(curves, area, position)
            gain, rss, negative_gradient, gauss_newton, length, along_forced = trial
            low = np.where(negative_gradient > 0, position, low)
            high = np.where(negative_gradient > 0, high, position)
            secant = (previous_negative_gradient - negative_gradient) / (
                position - previous_position
            )
            curvature = np.where(secant > 0, secant, gauss_newton)
            step = np.clip(negative_gradient / curvature, -1, 1)
            wanted = np.clip(position + step, lowest, highest)
            following = np.where((wanted >= low) & (wanted <= high), wanted, (low + high) / 2)
            active = np.abs(following - position) > _TOLERANCE
            previous_position = position
            previous_negative_gradient = negative_gradient
            position = np.where(active, following, position)
            if not active.any():
                break
        rss = resolved(rss, self.weights @ curves**2)
        solution = Solution(np.array([gain, np.exp(previous_position), area]), rss)
        solution.bounded = (position <= lowest) | (position >= highest)
        directions = Directions.zeros(solution.coefficient, 2)
        directions.step[0, 0] = 1
        directions.step[:2, 1] = gain - along_forced, solution.coefficient[1]
        directions.gain[:] = 1 / length, 1 / gauss_newton
        directions.least[1] = BEYOND_BOUND**2 * solution.bounded
        solution.linearise = lambda: directions
        solution.flag(active, Status.NOT_CONVERGED)
        return solution

    def curves(self, coefficients: Array) -> Array:
        gain, rate, area = coefficients
        return self._quadrature.invert(self._drive * gain, rate, area)

    def _evaluate(self, curves: Array, area: Array, position: Array) -> list[Array]:
        """The members of the kernel's `struct Trial`, with the squared length of `forced`."""
        invert = self._quadrature.invert
        weights = self.weights
        rate = np.exp(position)
        forced = invert(self._drive.repeat(len(rate), axis=1), rate)
        carried = invert(np.zeros_like(forced), rate, area)
        length = weights @ forced**2
        gain = weights @ (forced * (curves - carried)) / length
        model = gain * forced + carried
        # The model's derivative by log(rate), less what a change of the gain can do.
        change = invert(model, rate)
        along_forced = weights @ (forced * change) / length
        change -= forced * along_forced
        residual = curves - model
        sums = weights @ residual**2, weights @ (change * residual), weights @ change**2
        return [gain, *sums, length, along_forced]
