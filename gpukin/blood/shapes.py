"""Functions of time fitted to blood samples. Each method gives a function of minutes."""

from collections.abc import Callable, Iterable
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from gpukin.blood.samples import Series
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError

Shape: TypeAlias = Callable[[Array], Array]


def from_one(samples: Series) -> Shape:
    """Straight lines from 1 at the injection, level after the last sample."""
    after = samples.where(samples.time > 0)
    return Series(np.append(0, after.time), np.append(1, after.values)).at


def from_zero(samples: Series) -> Shape:
    """Straight lines, from 0 at the injection unless there is a sample by then."""
    if samples.time[0] <= 0:
        return samples.at
    return Series(np.append(0, samples.time), np.append(0, samples.values)).at


def hill(samples: Series) -> Shape:
    """1 - fall t^power / (t^power + half^power), with the fall between 0 and 1."""

    def form(t: Array, fall: float, power: float, half: float) -> Array:
        return np.asarray(1 - fall * t**power / (t**power + half**power))

    starts = product([0.8], [1, 2.5], [3, 30])
    return _least_squares(form, samples, starts, ([0, 0.1, 0.01], [1, 10, 1e4]))


def damped_biexponential(samples: Series) -> Shape:
    """t^power (a exp(-fast t) + b exp(-slow t)), which allows a low start; at most 1."""

    def form(t: Array, power: float, a: float, fast: float, b: float, slow: float) -> Array:
        return np.asarray(t**power * (a * np.exp(-fast * t) + b * np.exp(-slow * t)))

    starts = product([0.01, 0.3], [0.6], [0.03, 0.2], [0.3], [0.005])
    shape = _least_squares(form, samples, starts, ([0] * 5, [2, 10, 5, 10, 1]))
    return lambda time: np.minimum(shape(time), 1)


def constant(samples: Series) -> Shape:
    return lambda time: np.full_like(time, np.median(samples.values))


def line(samples: Series) -> Shape:
    _require(samples, 2)
    return np.polynomial.Polynomial.fit(samples.time, samples.values, 1)


def three_exponentials(samples: Series) -> Shape:
    """A straight rise to the highest sample, then a sum of three decaying exponentials.

    Weights are those of counts. The rise starts so as to keep the area of its samples.
    """
    from scipy.optimize import least_squares, nnls

    peak = samples.time[np.argmax(samples.values)]
    after = samples.where(samples.time >= peak)
    _require(after, 6, " from the peak on")
    root = np.maximum(after.values / after.values[0], 1e-3) ** -0.5

    def solve(log_rates: Array) -> tuple[Array, Array]:
        columns = root[:, None] * np.exp(-np.outer(after.time - peak, np.exp(log_rates)))
        target = root * after.values / after.values[0]
        amplitudes = nnls(columns, target)[0]
        return amplitudes * after.values[0], columns @ amplitudes - target

    starts = map(np.array, combinations(np.linspace(-6, 2.5, 9), 3))
    start = min(starts, key=lambda one: np.linalg.norm(solve(one)[1]))
    log_rates = least_squares(lambda one: solve(one)[1], start, bounds=(-12, 4)).x
    amplitudes = solve(log_rates)[0]
    before = np.union1d(min(0, peak), samples.time[samples.time <= peak])
    width = 2 * np.trapezoid(from_zero(samples)(before), before) / amplitudes.sum()
    width = np.clip(width, 1e-3, max(peak, 1e-3))

    def shape(time: Array) -> Array:
        decays = np.exp(-np.outer(np.maximum(time - peak, 0), np.exp(log_rates)))
        return np.asarray(decays @ amplitudes * np.clip(1 + (time - peak) / width, 0, 1))

    return shape


PARENT_FITS = {"interpolate": from_one, "biexponential": damped_biexponential, "hill": hill}
RATIO_FITS = {"interpolate": lambda samples: samples.at, "constant": constant, "linear": line}
INPUT_FITS = {"interpolate": from_zero, "exponentials": three_exponentials}


def _least_squares(
    form: Callable[..., Array],
    samples: Series,
    starts: Iterable[tuple[float, ...]],
    bounds: tuple[list[float], list[float]],
) -> Shape:
    from scipy.optimize import least_squares

    after = samples.where(samples.time > 0)
    _require(after, len(bounds[0]), " after the injection")
    fits = (
        least_squares(lambda x: form(after.time, *x) - after.values, start, bounds=bounds)
        for start in starts
    )
    best = min(fits, key=lambda fit: fit.cost).x
    return lambda time: form(np.maximum(time, 0), *best)


def _require(samples: Series, count: int, when: str = "") -> None:
    if len(samples) < count:
        raise InputError(
            f"this fit needs {count} samples{when}, but there are {len(samples)}. Interpolate."
        )
