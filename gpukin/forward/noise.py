"""Frame noise, drawn where the backend computes."""

import numpy as np

from gpukin.core.arrays import AnyArray, Array
from gpukin.core.errors import InputError, checked_seed
from gpukin.core.frames import Frames
from gpukin.engine.choice import Job, choose_backend
from gpukin.forward.weights import frame_weights
from gpukin.solvers.gaussian import MAX_ITEMS, MAX_STREAMS, noise_task


def frame_noise(frames: Frames, curves: Array, level: float, typical: float | None = None) -> Array:
    """The standard deviation of counting noise: its variance is activity x decay / duration.

    It is `level` of a `typical` activity (by default the curves' mean over time) in a frame of
    5 minutes, 30 minutes after injection.
    """
    weights = frame_weights(frames, "decay")
    at_30 = 5 * 0.5 ** ((30 - frames.mid[0]) / (frames.half_life or np.inf))
    typical = typical or float(np.mean(curves @ frames.duration) / frames.duration.sum())
    return np.asarray(
        level * np.sqrt(np.maximum(curves, 0.02 * typical) * typical * at_30 / weights)
    )


def noisy_curves(
    curve: Array, spread: Array, count: int, seed: int, stream: int = 0, backend: str = "auto"
) -> AnyArray:
    """(count, frames) about one curve: a CuPy array from `cuda`. Each `stream` is independent."""
    if not (0 <= count <= MAX_ITEMS and 0 <= stream < MAX_STREAMS):
        raise InputError(f"a seed has {MAX_STREAMS:,} streams of {MAX_ITEMS:,} curves.")
    task = noise_task(curve, spread, checked_seed(seed), stream)
    chosen = choose_backend(backend, Job([task], count, moved_bytes=4 * count * len(curve)))
    return chosen.run(task, chosen.place(np.arange(count, dtype=np.float32)[None]), None)[0].T
