"""The delay between the blood curve and the tissue."""

from functools import lru_cache

import numpy as np

from gpukin.blood.mixture import Mixture, early_frames
from gpukin.core.arrays import AnyArray, Array
from gpukin.core.errors import InputError
from gpukin.core.frames import ROUNDING, Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.weights import Weights, frame_weights
from gpukin.models.mean_curves import mean_curve

LONGEST_DELAY = 1.5  # minutes, in either direction
_ARRIVAL = 1  # minutes: about when a bolus reaches the tissue
_LONGEST_FRAME = 2  # minutes: within a longer one, a delay looks like another K1 or blood volume
_COARSE_POINTS = 37  # delays 5 s apart
_FINE_POINTS = 11
_FINE_HALF_WIDTHS = (5 / 60, 1 / 60)  # minutes about the best delay, in each finer search
_TENTHS_OF_SECONDS = 600  # in a minute
_REMEMBERED = 4  # profiles: every model of a scan, its checks and its report ask for the same one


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


def shows_delay(frames: Frames) -> bool:
    """Whether the scan has frames at the tracer's arrival, which are short enough to time it."""
    at_arrival = np.argmax(frames.end > _ARRIVAL)
    return frames.has_uptake and bool(frames.duration[at_arrival] <= _LONGEST_FRAME + ROUNDING)


def delay_profile(
    frames: Frames, blood: InputFunction, tacs: AnyArray, weights: Weights = "decay"
) -> tuple[Array, Array]:
    """Return the delays tried, ascending, and the relative residual sum of squares of each."""
    frames.require_uptake("fitting the delay")
    values = frame_weights(frames, weights)
    curve = mean_curve(frames, tacs)
    delays, misfit = _profile(frames, blood, tuple(curve), tuple(values))
    return delays.copy(), misfit.copy()


@lru_cache(maxsize=_REMEMBERED)
def _profile(
    frames: Frames, blood: InputFunction, curve: tuple[float, ...], weights: tuple[float, ...]
) -> tuple[Array, Array]:
    early = early_frames(frames, np.array(weights))
    mixture = Mixture(frames[early], blood, np.array(curve)[early], np.array(weights)[early])
    delays = np.linspace(-LONGEST_DELAY, LONGEST_DELAY, _COARSE_POINTS)
    misfit = mixture.misfits(delays)
    for half_width in _FINE_HALF_WIDTHS:
        closer = delays[np.argmin(misfit)] + np.linspace(-half_width, half_width, _FINE_POINTS)
        delays = np.append(delays, closer)
        misfit = np.append(misfit, mixture.misfits(closer))
    order = np.argsort(delays)
    return delays[order], misfit[order]
