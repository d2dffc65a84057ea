"""A running integral as weights on a curve's values. Twin of kernels/quadrature.cuh."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array


@dataclass(frozen=True)
class Quadrature:
    """The integral at frame f is own[f] * curve[f] plus carried[j] * curve[j] for every j < f."""

    own: Array
    carried: Array
    lag: Array
    """The previous value's further weight, at each frame alone."""
    first: int = 0
    """The first fitted frame."""

    @property
    def before(self) -> Array:
        """Weights for the integral carried into the first fitted frame."""
        return np.where(np.arange(len(self.own)) < self.first, self.carried, 0)

    @property
    def tables(self) -> dict[str, Array]:
        return {"own": self.own, "carried": self.carried, "lag": self.lag, "before": self.before}

    def integrate(self, curves: Array) -> Array:
        """The running integral of curves with frames along the first axis."""
        running = np.cumsum(self.carried * curves.T, axis=-1)
        running += (self.own - self.carried) * curves.T
        if self.lag.any():
            running[..., 1:] += self.lag[1:] * curves.T[..., :-1]
        return np.asarray(running.T)

    def invert(self, drive: Array, rate: Array, area: Array | float = 0) -> Array:
        """The curves that satisfy curve = drive - rate * integral(curve), by forward substitution.

        `drive` and `rate` are (frames, curves) and (curves,).
        The integral carried into the first fitted frame is `area`.
        """
        curves = np.empty_like(drive)
        carried: Array | float = 0.0
        for frame, row in enumerate(drive):
            carried = area if frame == self.first else carried
            known = carried + self.lag[frame] * curves[frame - 1] if self.lag[frame] else carried
            curves[frame] = (row - rate * known) / (1 + rate * self.own[frame])
            carried = carried + self.carried[frame] * curves[frame]
        return curves
