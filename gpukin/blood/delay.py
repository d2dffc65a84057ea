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

LONGEST_DELAY = 1.5  # minutes, in either direction
_EARLY = 10  # minutes: later frames know nothing of the delay
_FEWEST_FRAMES = 8
_RATES = np.geomspace(0.005, 2, 14)  # per minute, of the compartments that may be mixed
_COARSE_POINTS = 37  # delays 5 s apart
_FINE_POINTS = 11
_FINE_HALF_WIDTHS = (5 / 60, 1 / 60)  # minutes about the best delay, in each finer search
_TENTHS_OF_SECONDS = 600  # in a minute


def estimate_delay(
    frames: Frames, blood: InputFunction, tacs: AnyArray, weights: Weights = "decay"
) -> float:
    """Estimate the delay between the blood samples and the tracer's arrival in the tissue.

    The delay is the one that best fits the first ten minutes of the mean of `tacs`, as any
    non-negative mixture of tissue compartments and whole blood. It therefore does not depend on the
    model that is fitted afterwards.

    Parameters
    ----------
    frames : Frames
        The timing of the scan, which must begin at the injection.
    blood : InputFunction
        The arterial input.
    tacs : array, shape (..., frames)
        One time-activity curve or many. Curves with a NaN or masked frame are left out.
    weights : str or array_like, optional
        The frame weights: "decay", "duration", "uniform", or one value per frame.

    Returns
    -------
    float
        The minutes by which to move the blood later, to the nearest 0.1 s. Pass it to
        `InputFunction.delayed`.

    Raises
    ------
    InputError
        If the best delay is 90 s or more in either direction.
    """
    delays, misfit = delay_profile(frames, blood, tacs, weights)
    best = float(delays[np.argmin(misfit)])
    if abs(best) > LONGEST_DELAY - 0.01:
        raise InputError(
            f"the delay cannot be fitted: the best is {best * 60:.0f} s or beyond. Check that "
            "blood and frames count from the same time, or give the delay itself."
        )
    return round(best * _TENTHS_OF_SECONDS) / _TENTHS_OF_SECONDS


def delay_profile(
    frames: Frames, blood: InputFunction, tacs: AnyArray, weights: Weights = "decay"
) -> tuple[Array, Array]:
    """Return the delays tried, ascending, and the relative residual sum of squares of each."""
    frames.require_uptake("fitting the delay")
    values = frame_weights(frames, weights)
    early = np.flatnonzero(values > 0)
    early = early[: max(np.count_nonzero(frames.mid[early] < _EARLY), _FEWEST_FRAMES)]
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

    delays = np.linspace(-LONGEST_DELAY, LONGEST_DELAY, _COARSE_POINTS)
    misfit = misfits(delays)
    for half_width in _FINE_HALF_WIDTHS:
        closer = delays[np.argmin(misfit)] + np.linspace(-half_width, half_width, _FINE_POINTS)
        delays = np.append(delays, closer)
        misfit = np.append(misfit, misfits(closer))
    order = np.argsort(delays)
    return delays[order], misfit[order]


def _columns(frames: Frames, plasma: Curve, whole: Curve | None, delays: Array) -> Array:
    """Build the design matrix of each delay, as (delays, frames, columns).

    The columns are the compartments, whole blood, and the column of zeros that ActiveSet needs.
    """
    start = (frames.start - delays[:, None]).ravel()
    end = (frames.end - delays[:, None]).ravel()
    compartments = plasma.convolved_means(start, end, _RATES)
    vascular = (whole or plasma).means(start, end)
    columns = np.column_stack([compartments, vascular, np.zeros_like(vascular)])
    return columns.reshape(len(delays), len(frames), -1)
