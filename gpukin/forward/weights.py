"""Frame weights: inverse variances, up to a common factor."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import Array, refuse_masked, to_host
from gpukin.core.errors import InputError, suggest
from gpukin.core.frames import Frames

Weights: TypeAlias = str | ArrayLike
SCHEMES = ("decay", "duration", "uniform")
_LOWEST_COUNTS = 0.01  # of the peak


def frame_weights(frames: Frames, weights: Weights) -> Array:
    """Return the weights of a named scheme, or check and return the given ones."""
    if not isinstance(weights, str):
        values = per_frame(frames, weights, "the weights")
        if np.any(values < 0) or not np.any(values):
            raise InputError("the weights must not be negative, nor all zero.")
        return values
    if weights == "counts":
        raise InputError("counts weights need the scan: pass gpukin.counts_weights(frames, tacs).")
    if weights not in SCHEMES:
        raise InputError(f"there are no weights named {weights!r}. {suggest(weights, SCHEMES)}")
    if weights == "uniform":
        return np.ones(len(frames))
    if weights == "duration" or frames.half_life is None:
        return np.array(frames.duration)
    return np.asarray(frames.duration * 0.5 ** ((frames.mid - frames.mid[0]) / frames.half_life))


def poisson_weights(frames: Frames, mean_curve: Array) -> Array:
    """Divide the decay weights by the activity, floored so that empty frames do not take over."""
    activity = np.maximum(mean_curve, _LOWEST_COUNTS * mean_curve.max())
    return np.asarray(frame_weights(frames, "decay") / activity)


def per_frame(frames: Frames, values: ArrayLike, what: str) -> Array:
    """Return a float64 copy of one finite, unmasked value for each frame, or refuse them."""
    refuse_masked(values, what, "frame")
    try:
        array = np.array(to_host(values), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers ({error}).") from error
    if array.shape != (len(frames),):
        raise InputError(
            f"{what} must have shape ({len(frames)},), one per frame, not {array.shape}."
        )
    finite = np.isfinite(array)
    if not finite.all():
        frame = np.argmin(finite)
        raise InputError(f"{what} must be finite, but frame {frame + 1} is {array[frame]}.")
    return array
