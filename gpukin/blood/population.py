"""Scale a population's blood curve to a scan that began too late to show its own bolus."""

import numpy as np

from gpukin.blood.samples import Series
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.forward.curve import Curve

_INSTANT = 1e-4  # of a frame, in which the curve steps to that frame's own scale


def frame_ratios(frames: Frames, own: Array, population: Series) -> Array:
    """Divide the scan's own blood in each frame by the population's mean over that frame."""
    usual = Curve.linear(population.time, population.values).frame_means(frames)
    for name, means in (("blood", own), ("population's", usual)):
        if not np.all(means > 0):
            raise InputError(
                f"the {name} curve has no activity at {frames.mid[means.argmin()]:.3g} min."
            )
    return np.asarray(own / usual)


def completed(frames: Frames, own: Array, population: Series) -> tuple[Series, float]:
    """Give the blood from the injection on, and the factor by which the population was scaled.

    Within each frame the curve has the scan's `own` mean. Elsewhere it is the population's, scaled
    to have the same area as the scan's blood over all the frames.
    """
    ratios = frame_ratios(frames, own, population)
    scale = float(own @ frames.duration / (own / ratios @ frames.duration))
    inset = _INSTANT * frames.duration
    first, last = frames.start + inset, frames.end - inset
    time = np.unique(np.r_[population.time, frames.start, first, last, frames.end].round(9))
    frame = np.maximum(np.searchsorted(frames.start, time) - 1, 0)
    is_scanned = np.abs(time - frames.mid[frame]) < (frames.duration - inset)[frame] / 2
    return Series(time, np.where(is_scanned, ratios[frame], scale) * population.at(time)), scale


def drift(frames: Frames, own: Array, population: Series) -> float:
    """Give the factor by which the scan's blood gains on the population's during the frames."""
    if len(frames) < 2:
        return 1.0
    ratios = np.log(frame_ratios(frames, own, population))
    slope = np.polyfit(frames.mid, ratios, 1, w=np.sqrt(frames.duration))[0]
    return float(np.exp(slope * np.ptp(frames.mid)))
