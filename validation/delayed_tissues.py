"""Tissues with delays of their own, and a many-start SciPy fit. Neither uses the models' code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares
from scipy.signal import lfilter

from gpukin import Frames, InputFunction
from validation import truth

FLUORINE = 109.77


def _schedule(*blocks):
    frames = truth.schedule(*blocks)
    return Frames(frames.start, frames.duration, FLUORINE)


SCHEDULES = {
    "29 frames, from 10 s": _schedule((6, 10), (2, 30), (6, 60), (5, 120), (4, 180), (6, 300)),
    "33 frames, from 15 s": truth.FRAMES,
    "42 frames, from 5 s": _schedule((18, 5), (6, 15), (4, 30), (5, 120), (9, 300)),
    "66 frames, from 2 s": _schedule((30, 2), (12, 10), (6, 30), (12, 120), (6, 300)),
    "120 frames, from 1 s": _schedule((60, 1), (30, 2), (6, 10), (6, 30), (12, 120), (6, 300)),
}
MODELS = {
    "1tc": ("K1", "k2"),
    "2tc irreversible": ("K1", "k2", "k3"),
    "2tc": ("K1", "k2", "k3", "k4"),
}

_EARLY, _FINE, _COARSE = (
    4,
    0.1 / 60,
    1.5 / 60,
)  # minutes: until when the grid is fine, and its steps
_EARLY_TIME = _FINE * np.arange(round(_EARLY / _FINE) + 1)
_LATE_TIME = _EARLY + _COARSE * np.arange(1, round(100 / _COARSE))
TIME = np.append(_EARLY_TIME, _LATE_TIME)


def _gamma(t, start, width, order):
    x = np.maximum(t - start / 60, 0) / (width / 60)
    return x**order * np.exp(order * (1 - x))


def _tail(t, start):
    x = np.maximum(t - start / 60, 0)
    return (1 - np.exp(-((4 * x) ** 2))) * (14 * np.exp(-0.3 * x) + 16 * np.exp(-0.014 * x))


BOLUSES = {
    "sharp": lambda t: 230 * _gamma(t, 12, 8, 3) + 18 * _gamma(t, 32, 16, 4) + _tail(t, 14),
    "usual": truth.plasma,
    "slow": lambda t: 75 * _gamma(t, 10, 28, 2) + _tail(t, 20),
}


@dataclass(frozen=True, eq=False)
class Scan:
    """A schedule and an input, which is given at `TIME`. Plasma is whole blood."""

    frames: Frames
    values: np.ndarray

    @classmethod
    def of(cls, schedule, bolus):
        return cls(SCHEDULES[schedule], BOLUSES[bolus](TIME))

    @property
    def blood(self):
        return InputFunction(TIME, self.values, self.values)

    @cached_property
    def _area(self):
        return cumulative_trapezoid(self.values, TIME, initial=0)

    def _means(self, area, delay):
        edges = np.array([self.frames.start, self.frames.end]) - delay / 60
        return np.diff(np.interp(edges, TIME, area), axis=0)[0] / self.frames.duration

    def _convolved(self, rate):
        """The solution of y' = input - rate y, by the trapezoidal rule."""
        parts, first = [np.zeros(1)], 0
        for step, count in (_FINE, len(_EARLY_TIME) - 1), (_COARSE, len(_LATE_TIME)):
            kept = (1 - rate * step / 2) / (1 + rate * step / 2)
            gained = np.diff(self._area[first : first + count + 1]) / (1 + rate * step / 2)
            parts.append(lfilter([1], [1, -kept], gained, zi=[kept * parts[-1][-1]])[0])
            first += count
        return np.concatenate(parts)

    def curve(self, K1, k2, k3=0.0, k4=0.0, VB=0.0, delay=0.0):
        """Frame means of two tissues and their blood, `delay` seconds after the input."""
        total = k2 + k3 + k4
        root = np.sqrt(max(total**2 - 4 * k2 * k4, 1e-18))
        slow, fast = (total - root) / 2, (total + root) / 2
        share = (k3 + k4 - slow) / root
        tissue = (1 - share) * self._convolved(fast)
        if share:
            tissue += share * (self._convolved(slow) if k4 else self._area)
        area = (1 - VB) * K1 * cumulative_trapezoid(tissue, TIME, initial=0) + VB * self._area
        return self._means(area, delay)

    def curves(self, tissues):
        rows = zip(*tissues.values(), strict=True)
        return np.array([self.curve(**dict(zip(tissues, row, strict=True))) for row in rows])

    def least_squares(self, curve, weights, starts, rates=dict):
        """The least residual sum from any of the starts, and its parameters.

        `rates` turns the fitted parameters into the arguments of `curve`.
        """
        names = list(starts)
        low, high = np.transpose([_BOUNDS[name] for name in names])

        def residual(values):
            fitted = self.curve(**rates(**dict(zip(names, values, strict=True))))
            return np.sqrt(weights) * (fitted - curve)

        fits = [
            least_squares(
                residual, np.clip(start, low, high), bounds=(low, high), x_scale="jac", max_nfev=60
            )
            for start in np.transpose(list(starts.values()))
        ]
        best = min(fits, key=lambda fit: fit.cost)
        return 2 * best.cost, dict(zip(names, best.x, strict=True))


_BOUNDS = {
    "K1": (0, 10),
    "k2": (1e-4, 3),
    "k3": (0, 3),
    "k4": (1e-4, 3),
    "VB": (0, 1),
    "delay": (-10, 50),
}


def tissues(model, count, rng, delays=(0, 35)):
    """Parameters from resting muscle's to the myocardium's, each uniform in its logarithm."""
    ranges = {
        "K1": (0.02, 0.8),
        "k2": (0.1, 1.2),
        "k3": (0.01, 0.15),
        "k4": (0.01, 0.08),
        "VB": (0.01, 0.25),
    }
    if model == "1tc":
        ranges["k2"] = (0.03, 1.2)
    drawn = {
        name: np.exp(rng.uniform(*np.log(ranges[name]), count)) for name in (*MODELS[model], "VB")
    }
    return drawn | {"delay": rng.uniform(*delays, count)}


def noisy(frames, curves, level, rng):
    """Noise that follows each curve's own counts; `level` is its share in the last frame."""
    variance = (
        (curves + 0.05 * curves[:, -1:]) * 2 ** (frames.mid / frames.half_life) / frames.duration
    )
    spread = level * curves[:, -1:] * np.sqrt(np.abs(variance / variance[:, -1:]))
    return curves + spread * rng.standard_normal(curves.shape)
