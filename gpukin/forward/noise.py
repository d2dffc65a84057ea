"""Frame noise, drawn where the backend computes."""

import numpy as np

from gpukin.core.arrays import AnyArray, Array, refuse_masked_parameters, to_host
from gpukin.core.errors import InputError, checked_seed
from gpukin.core.frames import Frames
from gpukin.engine.choice import Job, choose_backend
from gpukin.forward.weights import frame_weights
from gpukin.solvers.gaussian import MAX_ITEMS, MAX_STREAMS, noise_task

# A noise level is stated for a frame of this length at this time, both in minutes.
_STANDARD_DURATION = 5
_STANDARD_TIME = 30
_LOWEST_ACTIVITY = 0.02  # of the typical activity, so that an empty frame still has noise


def frame_noise(frames: Frames, curves: Array, level: float, typical: float | None = None) -> Array:
    """Compute the standard deviation of counting noise in each frame.

    The variance is proportional to the activity and to the decay correction, and inversely
    proportional to the frame's duration.

    Parameters
    ----------
    frames : Frames
        The timing of the scan.
    curves : ndarray, shape (..., frames)
        Noise-free, decay-corrected curves. No value may be masked.
    level : float
        The coefficient of variation of the `typical` activity, in a frame of 5 minutes at 30
        minutes after injection. For example, 0.03 is 3%.
    typical : float, optional
        The activity that `level` refers to. The default is the curves' mean over time.

    Returns
    -------
    ndarray, shaped like `curves`
        The standard deviations, in the units of the curves.
    """
    refuse_masked_parameters(curves=curves, level=level, typical=typical)
    curves = to_host(curves)
    weights = frame_weights(frames, "decay")
    half_lives = (_STANDARD_TIME - frames.mid[0]) / (frames.half_life or np.inf)
    standard_weight = _STANDARD_DURATION * 0.5**half_lives
    if not typical:
        typical = float(np.mean(curves @ frames.duration) / frames.duration.sum())
    activity = np.maximum(curves, _LOWEST_ACTIVITY * typical)
    return np.asarray(level * np.sqrt(activity * typical * standard_weight / weights))


def noise_level(frames: Frames, mean: Array, spread: Array) -> float:
    """The `level` at which `frame_noise` of a mean curve best matches a measured spread.

    Only the frames with a spread that is not NaN count, each by its duration. A scan that ends
    too early to have a standard frame gives their spread over its mean activity.
    """
    known = np.isfinite(spread)
    typical = np.average(mean, weights=frames.duration)
    if not typical > 0:
        return np.nan
    unit = frame_noise(frames, mean, 1.0)[known] if frames.end[-1] > _STANDARD_TIME else typical
    ratios = spread[known] / unit
    return float(np.average(ratios, weights=frames.duration[known]))


def noisy_curves(
    curve: Array, spread: Array, count: int, seed: int, stream: int = 0, backend: str = "auto"
) -> AnyArray:
    """Draw copies of one curve, each with independent Gaussian noise.

    Parameters
    ----------
    curve : ndarray, shape (frames,)
        The noise-free curve. No value may be masked.
    spread : ndarray, shape (frames,)
        The standard deviation in each frame, such as `frame_noise` gives.
    count : int
        The number of copies.
    seed : int
        The seed of the random numbers.
    stream : int, optional
        Which of the seed's independent streams to draw from.
    backend : str, optional
        Where to compute: "auto", "cuda", "cpu" or "numpy".

    Returns
    -------
    array, shape (count, frames)
        The noisy curves. The "cuda" backend leaves them on the GPU, as a CuPy array.

    References
    ----------
    Salmon JK, Moraes MA, Dror RO, Shaw DE (2011). Parallel random numbers: as easy as 1, 2, 3.
    Proceedings of SC11.
    """
    if not (0 <= count <= MAX_ITEMS and 0 <= stream < MAX_STREAMS):
        raise InputError(f"a seed has {MAX_STREAMS:,} streams of {MAX_ITEMS:,} curves.")
    refuse_masked_parameters(curve=curve, spread=spread)
    task = noise_task(to_host(curve), to_host(spread), checked_seed(seed), stream)
    chosen = choose_backend(backend, Job([task], count, moved_bytes=4 * count * len(curve)))
    numbers = chosen.place(np.arange(count, dtype=np.float32)[None])
    (curves,) = chosen.run(task, numbers, None)
    return curves.T
