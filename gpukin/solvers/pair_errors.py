"""The directions of error of a fit by two members. Twin of kernels/pair_errors.cuh."""

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array
from gpukin.solvers.family import Family
from gpukin.solvers.solver import BEYOND_BOUND, Directions, dots, squares

# As in the kernel, which says what each is for.
_LEAST_SQUARES = 1e-9
CLOSE = 0.2
_ORDER = (0, 2, 3, 1)

_KEPT = 6  # of a member's coordinates: the others hardly narrow an error
IDLE_RATE = 0.5  # as a share of the rates' shift: a slow rate that the curve can just show


class Tangents:
    """The members of a family and their derivatives. If `pinned`, the first rate is known."""

    def __init__(self, family: Family, pinned: bool = False) -> None:
        self._family = family
        self._pinned = pinned
        kept = family.series[:, :_KEPT], family.slopes[:, :_KEPT]
        self.series = np.hstack([*kept, family.scales, family.trends[:, :2]])
        """Of the kernel's tangents, as (terms, values)."""
        self._idle = family.rates.position(np.array([IDLE_RATE * family.rates.shift]))

    @property
    def tables(self) -> dict[str, ArrayLike]:
        """The members of `struct Idle`."""
        rate = self._family.rates.at(self._idle)
        return {"idle_tangent": self.at(self._idle)[0], "idle_rate": rate[0]}

    def at(self, position: Array) -> Array:
        """The tangent at each position, along a last axis."""
        return np.asarray(chebyshev.chebvander(position, len(self.series) - 1) @ self.series)

    def linearise(self, position: Array, coefficient: Array) -> Directions:
        """The kernel's `linearise_pair`, which also moves an idle term's rate in `coefficient`."""
        held = np.array([[self._pinned], [False]])
        idle = ~(coefficient[1::2] > 0) & ~held
        position = np.where(idle, self._idle, np.where(held, -1, position))
        coefficient[2::2][idle] = self._family.rates.at(self._idle)
        directions = self._family.linearise_terms(position, coefficient)
        step, gain = directions.step, directions.gain
        kept = min(_KEPT, self._family.series.shape[1])
        columns = self.at(position)[..., : 2 * kept].mT.reshape(4, kept, position.shape[1])
        for of_rate, still in zip((1, 3), idle | held, strict=True):
            step[:, of_rate, still] = 0
            directions.least[of_rate, still] = 0
            columns[of_rate][:, still] = 0

        for place, own in enumerate(_ORDER):
            for earlier in _ORDER[:place]:
                part = dots(columns[earlier], columns[own]) * gain[earlier]
                columns[own] -= part * columns[earlier]
                step[:, own] -= part * step[:, earlier]
            gain[own] = 1 / (squares(columns[own]) + _LEAST_SQUARES)

        close = (np.abs(position[1] - position[0]) < CLOSE) & ~(idle | held).any(axis=0)
        apart = BEYOND_BOUND * (coefficient[4] - coefficient[2]) / step[2, 1]
        gain[1, close] = 0
        directions.least[1, close] = np.maximum(directions.least[1], apart**2)[close]
        return directions
