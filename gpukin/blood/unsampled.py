"""What blood may have done where it was not sampled."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from gpukin.blood.agreement import Tissue
from gpukin.blood.samples import Series
from gpukin.core.arrays import Array
from gpukin.core.frames import ROUNDING
from gpukin.core.input_function import ARRIVAL_SHARE, InputFunction

_LONGEST_STEP = 35 / 60  # minutes between samples that still follow a bolus
_BOLUS_OVER = 5  # minutes: a bolus has peaked by then
_NEAR_PEAK = 0.65  # of the peak
_LARGE_CHANGE = 0.25  # of the peak

# A bolus that is put into a gap rises in a straight line, and then falls exponentially.
_ONSETS = (0, 0.25, 0.5, 0.75)  # as shares of the gap, if nothing had arrived before it
_RISE = 10 / 60  # minutes
_HEIGHTS = (1, 1.15, 1.4, 2, 3)  # over the higher of the samples on either side
_MOMENTUM = 20 / 60  # minutes for which plasma may go on rising as it last did
_FALLS = (15 / 60, 40 / 60)  # time constants, in minutes
_POINTS = 40  # in a gap
_COARSE_DELAYS = np.linspace(-36, 36, 13) / 60  # minutes
_FINE_DELAYS = np.linspace(-3, 3, 7) / 60

# The logarithm of a parent fraction goes on as a - b t^power / power. A power of 1 is an
# exponential fall, one near 0 a power law, and a negative one levels off.
_POWERS = np.linspace(-1, 1, 20)
_LATE_SHARE = 1 / 3  # of the last sample's time, from which on samples show the tail's course
_LEAST_ASSAY_ERROR = 0.02  # as a share of the fraction
_PLAUSIBLE_ERRORS = 2


@dataclass(frozen=True)
class Gap:
    """A stretch without samples, in which the plasma's rise or peak lies.

    Attributes
    ----------
    start, end : float
        The times of the samples on either side, in minutes. The first may be the injection.
    before, after : float
        Their activities, as shares of the highest sample.
    """

    start: float
    end: float
    before: float
    after: float

    def hides_arrival(self, minutes: float, share: float) -> bool:
        """Say whether the tracer arrived unseen.

        Parameters
        ----------
        minutes : float
            The length that the gap must exceed.
        share : float
            The share of the peak that the sample after it must exceed.

        Returns
        -------
        bool
        """
        is_long = self.end - self.start > minutes + ROUNDING
        return is_long and self.before <= ARRIVAL_SHARE and self.after > share


@dataclass(frozen=True)
class Completion:
    """An input function with a gap filled in, and its best fit to the tissue.

    Attributes
    ----------
    blood : InputFunction
        Before any delay.
    delay : float
        In minutes.
    misfit : float
        That of the first ten minutes, as in `Agreement`.
    """

    blood: InputFunction
    delay: float
    misfit: float


def bolus_gap(samples: Series) -> Gap | None:
    """Find where samples of plasma miss the rise or the peak.

    That is a step of over 35 s in the first 5 minutes, while the curve rises or is still near its
    peak. The curve must change by a quarter of the peak across it, or enter it rising steeply.

    Parameters
    ----------
    samples : Series
        The measured plasma.

    Returns
    -------
    Gap or None
        The step that leaves most area in doubt, if there is one.
    """
    anchored = InputFunction(samples.time, samples.values).anchored()
    time, plasma = anchored.time, anchored.plasma
    peak = int(np.argmax(plasma))
    share = plasma / plasma[peak]
    step, change = np.diff(time), np.abs(np.diff(share))
    index = np.arange(len(step))
    is_bolus = (index < peak) | (share[:-1] > _NEAR_PEAK)
    is_steep = change > _LARGE_CHANGE
    # A peak can also hide between two samples that are alike, if the curve was rising steeply.
    was_rising = np.append(False, np.diff(share)[:-1] / step[:-1] * _LONGEST_STEP > _LARGE_CHANGE)
    is_gap = (step > _LONGEST_STEP) & (time[:-1] < _BOLUS_OVER) & is_bolus & (is_steep | was_rising)
    if not is_gap.any():
        return None
    first = int(np.argmax(is_gap * step * np.maximum(share[:-1], share[1:])))
    start, end = time[first : first + 2].tolist()
    return Gap(start, end, *share[first : first + 2].tolist())


def fillings(blood: InputFunction, gap: Gap) -> list[InputFunction]:
    """Fill a gap with boluses of various onsets, heights and widths.

    Parameters
    ----------
    blood : InputFunction
        The input, which bridges the gap in some way.
    gap : Gap
        From `bolus_gap`.

    Returns
    -------
    list of InputFunction
        The inputs. In each, whole blood keeps its ratio to plasma.
    """
    blood = blood.anchored()
    plasma = Series(blood.time, blood.plasma)
    first, last = plasma.at(np.array([gap.start, gap.end]))
    inside = np.linspace(gap.start, gap.end, _POINTS)[1:-1]
    has_arrived = gap.before > ARRIVAL_SHARE
    if max(gap.before, gap.after) < 1:  # the peak was sampled
        highest = 1.0
    elif gap.before > gap.after:
        highest = max(2 - plasma.at(np.array(gap.start - _MOMENTUM)) / first, 1)
    else:
        highest = np.inf
    heights = np.minimum(_HEIGHTS, highest)
    courses = []
    for share, height, fall in product((0,) if has_arrived else _ONSETS, heights, _FALLS):
        onset = gap.start + share * (gap.end - gap.start)
        crest = onset + min(_RISE, (gap.end - onset) / 2)
        top = height * max(first, last)
        if top == first:
            crest = onset
        rising = np.interp(inside, [onset, crest], [first, top])
        left = np.expm1((gap.end - inside) / fall) / np.expm1((gap.end - crest) / fall)
        courses.append(np.where(inside < crest, rising, last + (top - last) * left))
    return [_filled(blood, gap, inside, course) for course in np.unique(courses, axis=0)]


def _filled(blood: InputFunction, gap: Gap, inside: Array, course: Array) -> InputFunction:
    kept = (blood.time <= gap.start) | (blood.time >= gap.end)
    place = np.count_nonzero(blood.time <= gap.start)
    time = np.insert(blood.time[kept], place, inside)
    plasma = np.insert(blood.plasma[kept], place, course)
    if blood.whole_blood is None:
        return InputFunction(time, plasma)
    ratio = blood.whole_blood[kept][place] / plasma[place + len(inside)]
    return InputFunction(time, plasma, np.insert(blood.whole_blood[kept], place, ratio * course))


def fitted(tissue: Tissue, blood: InputFunction, delay: float) -> Completion:
    """Find the delay at which an input fits the tissue best.

    Parameters
    ----------
    tissue : Tissue
        The scan's mean curve.
    blood : InputFunction
        One of `fillings`, or the input as it was sampled.
    delay : float
        In minutes. The search reaches about 40 s from it.

    Returns
    -------
    Completion
    """
    for offsets in (_COARSE_DELAYS, _FINE_DELAYS):
        misfits = tissue.early_misfits(blood, delay + offsets)
        delay += float(offsets[np.argmin(misfits)])
    return Completion(blood, delay, float(misfits.min()))


def parent_tails(fractions: Series, time: Array) -> tuple[Array, Array]:
    """Continue a parent fraction as low and as high as its last samples allow.

    The courses range from an exponential fall to one that levels off. Those that fit the samples
    of the last two thirds within two standard errors of the best are plausible.

    Parameters
    ----------
    fractions : Series
        The measured parent fraction.
    time : ndarray
        The minutes at which it is wanted.

    Returns
    -------
    low, high : ndarray, shaped like `time`
        The fraction over its value at the last sample. It is 1 until that sample.
    """
    measured = fractions.where((fractions.time > 0) & (fractions.values > 0))
    last = measured.time[-1]
    later = np.maximum(time / last, 1)
    if len(measured) < 3:  # too few to show a bend, so the fraction may go on as it has done
        times, values = np.append(0, measured.time)[-2:], np.append(1, measured.values)[-2:]
        rate = max(np.log(values[0] / values[1]), 0) / (times[1] - times[0])
        return np.exp(-rate * last * (later - 1)), np.ones_like(later)
    late = measured.where(measured.time >= min(_LATE_SHARE * last, measured.time[-3]))
    clocks = (late.time / last) ** _POWERS[:, None] / _POWERS[:, None]
    clocks -= clocks.mean(axis=1, keepdims=True)
    logs = np.log(late.values) - np.log(late.values).mean()
    slopes = np.minimum(clocks @ logs / np.sum(clocks**2, axis=1), 0)
    misfits = np.sum((logs - slopes[:, None] * clocks) ** 2, axis=1)
    variance = max(misfits.min() / max(len(late) - 3, 1), _LEAST_ASSAY_ERROR**2)
    plausible = misfits <= misfits.min() + _PLAUSIBLE_ERRORS**2 * variance
    powers = _POWERS[plausible, None]
    tails = np.exp(slopes[plausible, None] * (later**powers - 1) / powers)
    return tails.min(axis=0), tails.max(axis=0)
