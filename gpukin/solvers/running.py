"""Shared columns plus the curve's own running integral. Twin of kernels/running.cuh."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from gpukin.core.arrays import Array
from gpukin.solvers.quadrature import Quadrature
from gpukin.solvers.solver import (
    RESOLUTION,
    Directions,
    Solution,
    Solver,
    dots,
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
    rss: Array
    added: tuple[Array, Array, Array] | None = None
    """A further column's parts along the integral and the basis, and the squares of the rest."""


class Running(Solver):
    """Weighted least squares on shared columns and the curve's own running integral.

    The equation is ::

        curve = columns @ coefficients - rate * integral(curve)

    The columns are projected out of the curve and of its integral, which leaves a fit of the rate.

    Parameters
    ----------
    columns : array, shape (frames, columns), or None
        The part of the design that all curves share. None acts as one column of zeros.
    weights : array, shape (frames,)
        The frames' weights in the fit. A frame of weight 0 is left out.
    quadrature : Quadrature
        The rule for the running integral. Its `first` is the first fitted frame.

    Notes
    -----
    The coefficients are one for each column, the rate, and the curve's integral before the first
    fitted frame.
    """

    files: ClassVar[tuple[str, ...]] = ("quadrature.cuh", "running.cuh", "running.cu")
    _more_unknowns = 1  # besides the columns' coefficients

    def __init__(self, columns: Array | None, weights: Array, quadrature: Quadrature) -> None:
        self.weights = weights
        self.unknowns = self._more_unknowns + (0 if columns is None else columns.shape[1])
        self.require_freedom()
        self._quadrature = quadrature
        self._root = np.sqrt(weights)[:, None]
        if columns is None:  # a kernel's arrays cannot be empty
            self._columns = self._basis = np.zeros_like(self._root)
            self._inverse_r = np.zeros((1, 1))
        else:
            self._columns = columns
            self._basis, self._inverse_r = orthonormalise(self._root * columns)
        self.switches = {
            "COEFFICIENTS": len(self._inverse_r) + 2,
            "DIRECTIONS": len(self._inverse_r) + self._more_unknowns,
            "FIRST": quadrature.first,
            "LAGGED": bool(quadrature.lag.any()),
        }
        self.tables = {
            "basis": self._basis,
            "inverse_r": self._inverse_r,
            "columns": self._columns,
            **quadrature.tables,
            "root_weight": self._root[:, 0],
            "freedom": self.freedom,
        }

    def solve(self, curves: Array) -> Solution:
        return self._report(self._regress(curves), self._quadrature.before @ curves)

    def curves(self, coefficients: Array) -> Array:
        rate, area = coefficients[-2:]
        return self._quadrature.invert(self._columns @ coefficients[:-2], rate, area)

    def _regress(self, curves: Array) -> Regression:
        along, residual = self._split(curves)
        integral_along, integral = self._split(self._quadrature.integrate(curves))
        integral_squares = squares(integral)
        overlap = dots(integral, residual)
        regular = integral_squares > RESOLUTION * squares(integral_along)
        rate = np.where(regular, -overlap / integral_squares, np.nan)
        residual += rate * integral
        rss = resolved(squares(residual), squares(along))
        return Regression(along, integral_along, integral, residual, rate, rss)

    def _report(self, fit: Regression, *more: Array) -> Solution:
        shared = self._inverse_r @ (fit.along + fit.rate * fit.integral_along)
        solution = Solution(np.vstack([shared, fit.rate, *more]), fit.rss)
        solution.linearise = partial(self._directions, fit, solution.coefficient)
        return solution

    def _directions(self, fit: Regression, coefficient: Array) -> Directions:
        """One for each column of the basis, one for the rate, and one for any further column."""
        rate = len(self._inverse_r)
        directions = Directions.zeros(coefficient, rate + self._more_unknowns)
        step, gain = directions.step, directions.gain
        step[:rate, :rate] = self._inverse_r[..., None]
        gain[:rate] = 1
        step[:rate, rate] = self._inverse_r @ fit.integral_along
        step[rate, rate] = 1
        gain[rate] = 1 / squares(fit.integral)
        if fit.added:
            share, along, orthogonal_squares = fit.added
            step[:rate, -1] = self._inverse_r @ along
            step[:, -1] -= share * step[:, rate]
            step[rate + 1, -1] = 1
            gain[-1] = 1 / orthogonal_squares
        return directions

    def _split(self, curves: Array) -> tuple[Array, Array]:
        """Weighted curves as coordinates in the basis, and what is left."""
        weighted = self._root * curves
        along = self._basis.T @ weighted
        return along, weighted - self._basis @ along
