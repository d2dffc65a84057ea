"""Settings estimated once from a whole scan, before a model is built."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpukin.core.arrays import AnyArray, Array, spans, to_host
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.core.status import Status
from gpukin.forward.weights import Weights, per_frame, poisson_weights
from gpukin.models.arterial import BloodVolume
from gpukin.models.graphical import Logan
from gpukin.models.logan import LoganRef
from gpukin.models.model import Model, flatten
from gpukin.models.registry import construct
from gpukin.models.srtm import SRTM

_REGIONS = 200  # fewer curves than this are taken to be regions, whose noise is slight
_LINEARITY = 0.10


def mean_curve(frames: Frames, tacs: AnyArray) -> Array:
    """The mean of the curves that are finite in every frame."""
    curves = to_host(flatten(frames, tacs)[0])
    total, count = np.zeros(len(frames)), 0
    for span in spans(curves.shape[1], 1 << 14):
        chunk = curves[:, span]
        if not (finite := np.isfinite(chunk).all(axis=0)).all():
            chunk = chunk[:, finite]
        total, count = total + chunk.sum(axis=1, dtype=float), count + chunk.shape[1]
    if not count or not total.max() > 0:
        raise InputError("no curve is finite in every frame and has activity.")
    return total / count


def counts_weights(frames: Frames, tacs: AnyArray) -> Array:
    """Weights for Poisson noise: duration x decay / the mean of all the curves."""
    return poisson_weights(frames, mean_curve(frames, tacs))


def high_binding_curve(frames: Frames, tacs: AnyArray) -> Array:
    """The mean of the curves with the most activity in the second half of the scan.

    It takes the top 2% of voxels (at least 20), or the top 10% of fewer than 200 regions.
    Choosing voxels by their own noisy values would lift the curve's tail and bias k2'. So each
    late frame is averaged over the voxels that rank highest in the alternate late frames.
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
    curve[even], curve[odd] = by_odd[even], by_even[odd]
    return curve


def estimate_k2prime(
    frames: Frames,
    reference: ArrayLike,
    tacs: AnyArray,
    weights: Weights = "decay",
    model: Callable[[Frames, ArrayLike, Weights], Model] = SRTM,
) -> float:
    """The reference region's efflux rate, from a three-parameter fit of high-binding tissue.

    `tacs` is one high-binding curve, or all the curves of a scan. `model` is SRTM or MRTM.
    """
    fit = model(frames, reference, weights).fit(high_binding_curve(frames, tacs), backend="numpy")
    k2prime, status = float(fit["k2prime"]), Status(int(fit.status))
    if status != Status.OK or not k2prime > 0:
        raise InputError(
            f"k2' cannot be estimated: the high-binding curve gives k2' {k2prime:.3g}/min and "
            f"BPND {float(fit['BPND']):.3g}, with status {status.label}. Give k2' itself, or a "
            "high-binding region that differs clearly from the reference."
        )
    return k2prime


def estimate_tstar(
    frames: Frames,
    source: ArrayLike | InputFunction,
    tacs: AnyArray,
    k2prime: float | None = None,
    *,
    model: type[Model] | None = None,
    vb: BloodVolume = None,
) -> float:
    """The earliest t* from which every point of a graphical plot is within 10% of its line.

    `source` is the blood, or a reference curve with its `k2prime`. `tacs` is one high-binding
    curve, or all the curves of a scan. The plot is Logan's, unless `model` is Patlak.
    """
    given: dict[str, Any] = {"reference": source, "k2prime": k2prime}
    if arterial := isinstance(source, InputFunction):
        given = {"blood": source, "vb": vb}
    last = tstar_of_last(frames, min(3, len(frames)))
    plotted = construct(
        model or (Logan if arterial else LoganRef), frames=frames, tstar=last, **given
    )
    curve = per_frame(frames, high_binding_curve(frames, tacs), "the high-binding curve")
    if (plot := plotted.plot(curve)) is None:
        raise InputError(f"{plotted.label} has no graphical plot to choose t* from.")
    x, y = plot
    for first in range(len(frames) - 2):
        if np.all(curve[first:] > 0) and np.all(np.isfinite(x[first:])) and np.ptp(x[first:]) > 0:
            line = np.polynomial.Polynomial.fit(x[first:], y[first:], 1)(x[first:])
            if np.all(np.abs(line - y[first:]) <= _LINEARITY * np.abs(y[first:])):
                return float(frames.mid[first])
    raise InputError("t* cannot be estimated: the plot never becomes straight. Give t* itself.")


def tstar_of_last(frames: Frames, count: int) -> float:
    """The t* that selects the last `count` frames."""
    if not 1 <= count <= len(frames):
        raise InputError(f"cannot fit the last {count} frames of a scan with {len(frames)}.")
    return float(frames.mid[-count])
