"""Whether a blood curve and a tissue curve can be in the same units."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.core.input_function import ARRIVAL_SHARE, InputFunction
from gpukin.forward.blood_curves import blood_curves

POSSIBLE_K1 = (4e-4, 3.0)
"""The apparent K1, per minute, beyond which even stated units cannot be right."""
USUAL_K1 = (7e-4, 1.5)
"""The narrower range that is asked of units which are only assumed."""
_EARLY = 3  # minutes: most of what has entered the tissue by then is still in it
_LATEST_ONSET = 1  # minutes: blood that is still empty later on has another clock than the tissue


def apparent_k1(frames: Frames, blood: InputFunction, tissue: Array) -> float:
    """Estimate delivery without a model, as early activity over the plasma's integral.

    A slip between Bq and kBq moves it a thousandfold, far out of `POSSIBLE_K1`. A slip of the
    blood's clock does not, because blood that comes late is integrated for that much longer.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    blood : InputFunction
        The input, supposedly in the tissue's units.
    tissue : ndarray, shape (frames,)
        The curve of well-perfused tissue.

    Returns
    -------
    float
        The rate in mL/cm^3/min, at the first frame whose mid-time is 3 minutes or later.
    """
    plasma, _ = blood_curves(blood, frames.end[-1])
    frame = min(int(np.searchsorted(frames.mid, _EARLY)), len(frames) - 1)
    until = np.minimum(frames.mid + _lateness(blood), max(frames.end[-1], blood.time[-1]))
    return float(tissue[frame] / max(plasma.integral(until)[frame], 1e-300))


def _lateness(blood: InputFunction) -> float:
    """The minutes by which the last sample before the tracer's arrival is later than is usual."""
    blood = blood.anchored()
    arrival = int(np.argmax(blood.plasma > ARRIVAL_SHARE * blood.plasma.max()))
    return max(float(blood.time[max(arrival - 1, 0)]) - _LATEST_ONSET, 0)
