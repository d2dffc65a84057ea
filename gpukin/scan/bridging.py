"""Values for the frames that have weight 0 and were not measured, since they enter integrals."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames

_ALWAYS_SHORT = 0.5
"""Minutes. A curve changes on the scale of the time since injection, so a line can stand for
several frames only if they are shorter than that time, or than this."""


def bridged(frames: Frames, curves: Array, unweighted: Array) -> Array:
    """Fill what curves (curves, frames) lack in the `unweighted` frames, by lines in time.

    A curve that also lacks another frame, or too long a stretch, is left as it is. If no curve
    changes, the result is the array that was given.
    """
    rows = np.flatnonzero(~np.isfinite(curves[:, unweighted]).all(axis=1))
    missing = ~np.isfinite(curves[rows])
    can_fill = ~missing[:, ~unweighted].any(axis=1) & ~missing.all(axis=1)
    rows, missing = rows[can_fill], missing[can_fill]
    if not rows.size:
        return curves
    filled = curves.copy(order="K")
    for pattern in np.unique(missing, axis=0):
        own = rows[(missing == pattern).all(axis=1)]
        if (stretch := _long_stretch(frames, pattern)) is None:
            filled[np.ix_(own, pattern)] = curves[np.ix_(own, ~pattern)] @ _lines(frames, pattern)
        elif len(own) == len(curves):
            raise InputError(
                "the frames from {:g} to {:g} min have no values, which is too long a stretch to "
                "bridge. Fill them in, or leave them out with --window.".format(*stretch)
            )
    return filled


def _long_stretch(frames: Frames, missing: Array) -> tuple[float, float] | None:
    """The first stretch of several missing frames that is too long. None follows the last frame."""
    edges = np.flatnonzero(np.diff(missing, prepend=False, append=False))
    for first, stop in edges.reshape(-1, 2):
        start, end = frames.start[first], frames.end[stop - 1]
        if first + 1 < stop < len(frames) and end - start > max(start, _ALWAYS_SHORT):
            return start, end
    return None


def _lines(frames: Frames, missing: Array) -> Array:
    """The matrix (known, missing) of linear interpolation, from 0 at the injection."""
    known = frames.mid[~missing]
    origin = [0.0] if frames.has_uptake and known[0] > 0 else []
    return np.array(
        [
            np.interp(frames.mid[missing], [*origin, *known], [*origin, *unit])
            for unit in np.eye(len(known))
        ]
    )
