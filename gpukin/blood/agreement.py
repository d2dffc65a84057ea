"""How well a blood curve agrees with the tissue that it is supposed to have fed."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from gpukin.blood.mixture import RATES, Mixture, early_frames
from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.weights import frame_weights

LEAST_MISFIT = 0.003
"""The share of a curve by which the noise of good blood samples alone leaves it unexplained."""

_TRAPPED = 1e-4  # per minute: the rate of a compartment that keeps what enters it
_RATES = np.append(_TRAPPED, RATES)
_FINE_RATES = np.append(_TRAPPED, np.geomspace(RATES[0], RATES[-1], 24))
_LOWEST_COUNTS = 0.3  # of the peak: emptier frames err by timing and scatter more than by counts
_NEARBY_DELAYS = np.linspace(-6, 6, 7) / 60  # minutes
_MEDIAN_SECOND_DIFFERENCE = 0.6745 * np.sqrt(6)  # in size, of independent noise whose SD is 1


@dataclass(frozen=True)
class Agreement:
    """The best fit of a tissue curve by its blood, as any non-negative mixture of compartments.

    Each misfit is a weighted root mean square, as a share of that of the curve.

    Attributes
    ----------
    delay : float
        The minutes by which the blood is moved later.
    misfit, noise : float
        The misfit of the first ten minutes, and that which the curve's noise would give.
    whole_misfit, whole_noise : float
        The same for the whole scan.
    count : int
        The number of frames in the first ten minutes.
    """

    delay: float
    misfit: float
    noise: float
    whole_misfit: float
    whole_noise: float
    count: int

    def excess(self, misfit: float) -> float:
        """Say how far a larger early misfit lies beyond this one.

        Parameters
        ----------
        misfit : float
            That of another delay, or of another blood curve.

        Returns
        -------
        float
            The difference as a z-score, given the noise.
        """
        variance = max(self.noise, LEAST_MISFIT) ** 2 / self.count
        return float(np.sqrt(max(misfit**2 - self.misfit**2, 0) / variance))


class Tissue:
    """A tissue curve, against which blood curves are tried.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    curve : ndarray, shape (frames,)
        The decay-corrected mean activity of a large region.
    usable : ndarray of bool, shape (frames,)
        The frames that are fitted. They are weighted for their counts.
    """

    def __init__(self, frames: Frames, curve: Array, usable: Array) -> None:
        self.frames, self._curve = frames[usable], curve[usable]
        counts = np.maximum(self._curve / self._curve.max(), _LOWEST_COUNTS)
        self._weights = frame_weights(self.frames, "decay") / counts
        self._early = early_frames(self.frames, self._weights)

    def decayed(self, half_life: float) -> "Tissue":
        """Let the curve decay from the injection on.

        Its noise decays with it, so misfits can be compared with those of this curve.

        Parameters
        ----------
        half_life : float
            In minutes. A negative one undoes that decay, and so corrects for it.

        Returns
        -------
        Tissue
        """
        left = 0.5 ** (self.frames.mid / half_life)
        other = copy(self)
        other._curve = self._curve * left
        other._weights = self._weights / left**2
        return other

    def early_misfits(self, blood: InputFunction, delays: Array) -> Array:
        """Fit the first ten minutes at each of some delays.

        Parameters
        ----------
        blood : InputFunction
            The arterial input, before any delay.
        delays : ndarray, shape (delays,)
            The minutes by which to move the blood later.

        Returns
        -------
        ndarray, shape (delays,)
            The misfits, as in `Agreement`.
        """
        early = self._early
        mixture = Mixture(self.frames[early], blood, self._curve[early], self._weights[early])
        return np.sqrt(mixture.misfits(delays))

    def agreement(self, blood: InputFunction, delay: float) -> Agreement:
        """Fit the curve, and estimate its noise from how the residuals vary between neighbours.

        Parameters
        ----------
        blood : InputFunction
            The arterial input, before any delay.
        delay : float
            In minutes. The best within 6 s of it is used.

        Returns
        -------
        Agreement
        """
        delays = delay + _NEARBY_DELAYS
        misfits = self.early_misfits(blood, delays)
        best = delays[[np.argmin(misfits)]]
        mixture = Mixture(self.frames, blood, self._curve, self._weights, _RATES)
        residuals = mixture.residuals(best)[0]
        spread = np.median(np.abs(np.diff(residuals, 2))) / _MEDIAN_SECOND_DIFFERENCE
        power = self._weights * self._curve**2
        early_share = power[self._early].sum() / power.sum()
        return Agreement(
            delay=float(best[0]),
            misfit=float(misfits.min()),
            noise=float(spread * np.sqrt(len(self._early) / early_share)),
            whole_misfit=float(np.linalg.norm(residuals)),
            whole_noise=float(spread * np.sqrt(len(residuals))),
            count=len(self._early),
        )

    def whole_misfit(self, blood: InputFunction, delays: Array) -> float:
        """Fit the whole curve by any mixture of compartments.

        Parameters
        ----------
        blood : InputFunction
            The arterial input, before any delay.
        delays : ndarray, shape (delays,)
            The delays to try, in minutes.

        Returns
        -------
        float
            The least misfit, with `LEAST_MISFIT` added in quadrature.
        """
        mixture = Mixture(self.frames, blood, self._curve, self._weights, _RATES)
        return float(np.sqrt(mixture.misfits(delays).min() + LEAST_MISFIT**2))

    def simplest_misfit(self, blood: InputFunction, delays: Array, trapping: bool) -> float:
        """Fit the whole curve by one compartment and whole blood.

        Slow compartments can make up for blood that falls too fast. This fit has none to spare.

        Parameters
        ----------
        blood, delays
            As for `whole_misfit`.
        trapping : bool
            Whether the tracer may also be trapped.

        Returns
        -------
        float
            The least misfit, with `LEAST_MISFIT` added in quadrature.
        """
        mixture = Mixture(self.frames, blood, self._curve, self._weights, _FINE_RATES)
        return float(np.sqrt(mixture.simplest_misfit(delays, trapping) + LEAST_MISFIT**2))


def late_clearance(time: Array, activity: Array) -> float:
    """Fit the rate at which blood falls over the last two thirds of its samples' span.

    Parameters
    ----------
    time, activity : ndarray, shape (samples,)
        The samples, in minutes from injection.

    Returns
    -------
    float
        The exponential rate per minute. It is negative for a rise, and NaN if there are fewer
        than two such samples with activity.
    """
    late = (time >= time[-1] / 3) & (activity > 0)
    if np.count_nonzero(late) < 2:
        return np.nan
    return float(-np.polyfit(time[late], np.log(activity[late]), 1)[0])
