"""Any array of curves as a matrix, and the mean curves that describe a whole scan."""

from typing import Literal

import numpy as np

from gpukin.core.arrays import AnyArray, Array, device_of, masked_as_nan, spans, to_host
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.forward.weights import poisson_weights

_REGIONS = 200  # fewer curves than this are taken to be regions, whose noise is slight


def flatten(frames: Frames, tacs: AnyArray) -> tuple[AnyArray, tuple[int, ...], Literal["C", "F"]]:
    """Curves as (frames, curves), a view where possible, with the shape and order to restore."""
    tacs = masked_as_nan(tacs)
    if tacs.dtype.kind not in "fiu":
        raise InputError(f"curves must hold real numbers, not {tacs.dtype}.")
    if tacs.ndim == 0 or tacs.shape[-1] != len(frames):
        raise InputError(
            f"curves must have shape (..., {len(frames)}), with frames last, not {tacs.shape}."
        )
    order: Literal["C", "F"] = "F" if tacs.ndim > 2 and tacs.strides[0] < tacs.strides[-2] else "C"
    with device_of(tacs):  # a reshape may copy
        curves = tacs.reshape((tacs.size // len(frames), len(frames)), order=order).T
    return curves, tacs.shape[:-1], order


def mean_curve(frames: Frames, tacs: AnyArray) -> Array:
    """The mean of the curves, of shape (..., frames), that are finite in every frame."""
    curves = to_host(flatten(frames, tacs)[0])
    total, count = np.zeros(len(frames)), 0
    for span in spans(curves.shape[1], 1 << 14):
        chunk = curves[:, span]
        finite = np.isfinite(chunk).all(axis=0)
        if not finite.all():
            chunk = chunk[:, finite]
        total += chunk.sum(axis=1, dtype=float)
        count += chunk.shape[1]
    if not count or not total.max() > 0:
        raise InputError("no curve is finite in every frame and has activity.")
    return total / count


def counts_weights(frames: Frames, tacs: AnyArray) -> Array:
    """Weight the frames for Poisson noise: duration x decay / the mean of all the curves.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    tacs : array, shape (..., frames)
        All the curves of the scan.

    Returns
    -------
    ndarray, shape (frames,)
        Weights to pass to a model.
    """
    return poisson_weights(frames, mean_curve(frames, tacs))


def high_binding_curve(frames: Frames, tacs: AnyArray) -> Array:
    """Average the curves with the most activity in the second half of the scan.

    It takes the top 2% of voxels (at least 20), or the top 10% of fewer than 200 regions.
    Choosing voxels by their own noisy values would lift the curve's tail and bias k2'. So each
    late frame is averaged over the voxels that rank highest in the alternate late frames.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    tacs : array, shape (..., frames)
        All the curves of the scan.

    Returns
    -------
    ndarray, shape (frames,)
        The mean curve, in the units of `tacs`.
    """
    curves = to_host(flatten(frames, tacs)[0])
    with np.errstate(invalid="ignore", over="ignore"):
        finite = np.isfinite(curves.sum(axis=0))
    late = np.flatnonzero(frames.after(min(frames.end[-1] / 2, frames.mid[-2:][0])))

    def mean_of_top(ranking: Array, count: int) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            uptake = sum(float(frames.duration[frame]) * curves[frame] for frame in ranking)
        top = np.argpartition(np.where(finite, -uptake, np.inf), count - 1)[:count]
        return mean_curve(frames, curves[:, np.sort(top)].T)

    count = int(finite.sum())
    if count < _REGIONS or len(late) < 2:
        return mean_of_top(late, max(count // 10, 1))
    even, odd = late[::2], late[1::2]
    by_even, by_odd = (mean_of_top(half, max(count // 50, 20)) for half in (even, odd))
    curve: Array = (by_even + by_odd) / 2
    curve[even] = by_odd[even]
    curve[odd] = by_even[odd]
    return curve
