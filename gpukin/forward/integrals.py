"""Integrals of measured curves, whose values are means over frames."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.solvers.quadrature import Quadrature


def gap_shares(frames: Frames) -> Array:
    """Return the share of each frame's value in the mean over the gap before it.

    A gap is bridged by the line between the values at the mid-times on either side, or from zero
    at injection. The rest of the mean comes from the previous frame.
    """
    lead = np.append(0, frames.duration[:-1] / 2)
    return np.asarray((lead + frames.gap / 2) / (lead + frames.gap + frames.duration / 2))


def quadrature(frames: Frames, sloped: bool = False) -> Quadrature:
    """Build the running integral: earlier frames, gaps, and half of the frame itself.

    That is too much by duration^2 / 12 times the curve's slope, which `sloped` takes off again.
    """
    share = gap_shares(frames)
    own = frames.gap * share + frames.duration / 2
    following = np.append((frames.gap * (1 - share))[1:], 0)
    lag = np.zeros(len(frames))
    if sloped:
        lag[1:] = frames.duration[1:] ** 2 / 12 / np.diff(frames.mid)
    return Quadrature(own - lag, own + frames.duration / 2 + following, lag)
