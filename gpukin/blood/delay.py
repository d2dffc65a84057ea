"""The delay between the blood curve and the tissue."""

import numpy as np

from gpukin.core.arrays import AnyArray, Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.blood_curves import blood_curves
from gpukin.forward.curve import Curve
from gpukin.forward.weights import Weights, frame_weights
from gpukin.models.mean_curves import mean_curve
from gpukin.solvers.sparse import ActiveSet

LONGEST_DELAY = 1.5
_EARLY = 10  # minutes: later frames know nothing of the delay
_RATES = np.geomspace(0.005, 2, 14)


def estimate_delay(
    frames: Frames, blood: InputFunction, tacs: AnyArray, weights: Weights = "decay"
) -> float:
    """The minutes by which to move the blood curve later: pass it to `blood.delayed`.

    It best fits the first ten minutes of the mean of `tacs`, as any non-negative mixture of
    tissue compartments and whole blood. So it does not depend on the model fitted afterwards.
    """
    delays, misfit = delay_profile(frames, blood, tacs, weights)
    best = float(delays[np.argmin(misfit)])
    if abs(best) > LONGEST_DELAY - 0.01:
        raise InputError(
            f"the delay cannot be fitted: the best is {best * 60:.0f} s or beyond. Check that "
            "blood and frames count from the same time, or give the delay itself."
        )
    return round(best * 600) / 600


def delay_profile(
    frames: Frames, blood: InputFunction, tacs: AnyArray, weights: Weights = "decay"
) -> tuple[Array, Array]:
    """Ascending delays, closer together near the best, and the share of squares left at each."""
    frames.require_uptake("fitting the delay")
    values = frame_weights(frames, weights)
    early = np.flatnonzero(values > 0)
    early = early[: max(np.count_nonzero(frames.mid[early] < _EARLY), 8)]
    root = np.sqrt(values[early])
    target = root * mean_curve(frames, tacs)[early]
    plasma, whole = blood_curves(blood, frames.end[early[-1]])

    def misfits(delays: Array) -> Array:
        columns = root[:, None] * _columns(frames[early], plasma, whole, delays)
        columns /= np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
        active = ActiveSet(columns.mT @ columns, target @ columns)
        active.settle(np.zeros(len(delays)))
        fit = np.take_along_axis(columns, active.column[:, None], axis=2) @ active.x[..., None]
        return np.asarray(np.sum((fit[..., 0] - target) ** 2, axis=1) / (target @ target))

    delays = np.linspace(-LONGEST_DELAY, LONGEST_DELAY, 37)
    misfit = misfits(delays)
    for reach in (5 / 60, 1 / 60):
        closer = delays[np.argmin(misfit)] + np.linspace(-reach, reach, 11)
        delays, misfit = np.append(delays, closer), np.append(misfit, misfits(closer))
    order = np.argsort(delays)
    return delays[order], misfit[order]


def _columns(frames: Frames, plasma: Curve, whole: Curve | None, delays: Array) -> Array:
    """(delays, frames, columns): compartments, blood, and the zeros that ActiveSet needs."""
    start, end = ((edge - delays[:, None]).ravel() for edge in (frames.start, frames.end))
    vessel = (whole or plasma).means(start, end)
    columns = np.column_stack([plasma.convolved_means(start, end, _RATES), vessel, 0 * vessel])
    return columns.reshape(len(delays), len(frames), -1)
