"""A running integral as weights on a curve's values. Twin of kernels/quadrature.cuh."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array


@dataclass(frozen=True)
class Quadrature:
    """A rule for a curve's running integral, as weights on its values.

    The integral at frame f is ::

        sum(carried[:f] * curve[:f]) + lag[f] * curve[f - 1] + own[f] * curve[f]

    `gpukin.forward.integrals.quadrature` gives the rule for a scan's frames.

    Parameters
    ----------
    own : array, shape (frames,)
        A value's weight in the integral at its own frame.
    carried : array, shape (frames,)
        Its weight at every later frame.
    lag : array, shape (frames,)
        The previous value's further weight, at each frame alone. It corrects for the slope.
    first : int
        The first fitted frame.
    """

    own: Array
    carried: Array
    lag: Array
    first: int = 0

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
            if frame == self.first:
                carried = area
            known = carried
            if self.lag[frame]:
                known = carried + self.lag[frame] * curves[frame - 1]
            curves[frame] = (row - rate * known) / (1 + rate * self.own[frame])
            carried = carried + self.carried[frame] * curves[frame]
        return curves
