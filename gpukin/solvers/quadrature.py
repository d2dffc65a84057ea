"""A running integral as weights on the values of a curve."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array


@dataclass(frozen=True)
class Quadrature:
    """The integral at frame f is own[f] * curve[f] plus carried[j] * curve[j] for every j < f."""

    own: Array
    carried: Array

    def integrate(self, curves: Array) -> Array:
        """The running integral of curves with frames along the first axis."""
        running = np.cumsum(self.carried * curves.T, axis=-1)
        return np.asarray((running + (self.own - self.carried) * curves.T).T)

    def invert(self, drive: Array, rate: Array, first: int = 0, area: Array | float = 0) -> Array:
        """The curves that satisfy curve = drive - rate * integral(curve), by forward substitution.

        `drive` is (frames, curves). At frame `first`, the integral carried in is reset to `area`.
        """
        curves = np.empty_like(drive)
        carried: Array | float = 0.0
        for frame, row in enumerate(drive):
            carried = area if frame == first else carried
            curves[frame] = (row - rate * carried) / (1 + rate * self.own[frame])
            carried = carried + self.carried[frame] * curves[frame]
        return curves
