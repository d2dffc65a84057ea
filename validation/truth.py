"""Curves with known parameters, from an ODE solver that shares no code with the models."""

from functools import cache

import numpy as np
from scipy.integrate import quad, solve_ivp

from gpukin import Frames, InputFunction

K2PRIME = 0.15
HALF_LIFE = 20.36


def schedule(*blocks, start=0.0):
    """Frames from (count, seconds) pairs."""
    duration = np.concatenate([np.full(count, seconds / 60) for count, seconds in blocks])
    return Frames(start + np.cumsum(duration) - duration, duration, HALF_LIFE)


SCHEDULES = {
    14: schedule((2, 60), (2, 120), (4, 240), (6, 600)),
    33: schedule((6, 15), (3, 30), (3, 60), (4, 120), (17, 300)),
    64: schedule((12, 10), (8, 30), (44, 120)),
    90: schedule((90, 60)),
    356: schedule((356, 16)),
}
FRAMES = SCHEDULES[33]
TASK_FRAMES = schedule((4, 60), (3, 120), (3, 300), (20, 120), (1, 240), (2, 300))


def plasma(t):
    """A bolus that arrives at 20 s."""
    t = np.maximum(np.asarray(t) - 1 / 3, 0)
    return (850 * t - 42) * np.exp(-4.1 * t) + 22 * np.exp(-0.12 * t) + 20 * np.exp(-0.015 * t)


def tissue(frames, K1, k2, k3=0.0, k4=0.0, source=plasma, loss=lambda t: (0, 0)):
    """Frame means of two-tissue curves, shaped (*parameters, frames)."""
    K1, k2, k3, k4 = np.broadcast_arrays(K1, k2, k3, k4)
    shape = K1.shape
    K1, k2, k3, k4 = (np.ravel(rate) for rate in (K1, k2, k3, k4))

    def slope(t, state):
        free, bound, _ = state.reshape(3, -1)
        more_k2, less_k3 = loss(t)
        binding = (k3 - less_k3) * free - k4 * bound
        return np.concatenate(
            [K1 * source(t) - (k2 + more_k2) * free - binding, binding, free + bound]
        )

    edges, index = np.unique(np.maximum([frames.start, frames.end], 0), return_inverse=True)
    states = solve_ivp(
        slope, (0, edges[-1]), np.zeros(3 * K1.size), t_eval=edges, rtol=1e-8, atol=1e-9
    ).y
    areas = states[2 * K1.size :, index.reshape(2, -1)]
    return ((areas[:, 1] - areas[:, 0]) / frames.duration).reshape(*shape, len(frames))


def whole_blood(t):
    return plasma(t) * (0.8 + 0.02 * np.asarray(t))


def blood(scale=1.0):
    """Sampled finely enough for straight lines to follow it."""
    time = np.append(np.arange(0, 4, 1 / 120), np.geomspace(4, 130, 200))
    return InputFunction(time, scale * plasma(time), scale * whole_blood(time))


@cache
def _whole_means(frames):
    spans = zip(frames.start, frames.end, strict=True)
    return np.array([quad(whole_blood, *span)[0] for span in spans]) / frames.duration


def measured(frames, *rates, vb=0.05):
    """Tissue with its share of whole blood."""
    return (1 - vb) * tissue(frames, *rates) + vb * _whole_means(frames)


@cache
def reference(frames):
    return tissue(frames, 0.1, K2PRIME)


def target(frames, r1, bpnd):
    return tissue(frames, 0.1 * r1, K2PRIME * r1 / (1 + bpnd))


def release(t, onset=36, peak=42):
    x = np.maximum(t - onset, 0) / (peak - onset)
    return x * np.exp(1 - x)


def with_release(frames, r1, bpnd, gamma):
    """One tissue, whose efflux rises by gamma at the peak."""
    return tissue(
        frames, 0.1 * r1, K2PRIME * r1 / (1 + bpnd), loss=lambda t: (gamma * release(t), 0)
    )


def noisy(frames, curves, level, rng):
    """Gaussian noise whose variance follows decay and duration; `level` is about its share."""
    spread = np.sqrt(2 ** (frames.mid / HALF_LIFE) / frames.duration)
    scale = level * np.mean(curves, axis=-1, keepdims=True) / np.median(spread)
    return curves + scale * spread * rng.standard_normal(np.shape(curves))


def running_integral(frames, curves):
    """Earlier frames and half of the frame itself, for a scan without gaps."""
    areas = curves * frames.duration
    return np.cumsum(areas, axis=-1) - areas / 2
