"""Functions of time fitted to blood samples. Each method gives a function of minutes.

The functions are bound methods or partials, never closures, so that they can be pickled.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from gpukin.blood.samples import Series
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError

Shape: TypeAlias = Callable[[Array], Array]

# The three exponentials' rates are sought as natural logarithms of rates per minute.
_LOG_RATE_STARTS = np.linspace(-6, 2.5, 9)
_LOG_RATE_BOUNDS = (-12, 4)
_LOWEST_COUNTS = 1e-3  # of the peak, so that an empty sample does not take all the weight
_LONGEST_SPAN = 1  # minutes: samples that are further apart than this all weigh alike
_SHORTEST_RISE = 1e-3  # minutes
_MOST_AREA_MISSED = 0.1  # VT and Ki are off by about the share of the input's area that is missed


def from_one(samples: Series) -> Shape:
    """Interpolate linearly from 1 at the injection, and stay level after the last sample."""
    after = samples.where(samples.time > 0)
    return Series(np.append(0, after.time), np.append(1, after.values)).at


def from_zero(samples: Series) -> Shape:
    """Interpolate linearly, from 0 at the injection unless there is a sample by then."""
    if samples.time[0] <= 0:
        return samples.at
    return Series(np.append(0, samples.time), np.append(0, samples.values)).at


def interpolated(samples: Series) -> Shape:
    """Interpolate linearly, and stay level beyond the ends."""
    return samples.at


def hill(samples: Series) -> Shape:
    """Fit 1 - fall t^power / (t^power + half^power), with the fall between 0 and 1."""
    starts = product([0.8], [1, 2.5], [3, 30])  # of fall, power and half
    bounds = ([0, 0.1, 0.01], [1, 10, 1e4])
    return partial(_hill, _least_squares(_hill, samples, starts, bounds))


def _hill(parameters: Array, time: Array) -> Array:
    fall, power, half = parameters
    t = np.maximum(time, 0)
    return np.asarray(1 - fall * t**power / (t**power + half**power))


def damped_biexponential(samples: Series) -> Shape:
    """Fit t^power (a exp(-fast t) + b exp(-slow t)), which allows a low start, capped at 1."""
    starts = product([0.01, 0.3], [0.6], [0.03, 0.2], [0.3], [0.005])  # of power, a, fast, b, slow
    bounds = ([0.0] * 5, [2.0, 10, 5, 10, 1])
    return partial(_capped_biexponential, _least_squares(_biexponential, samples, starts, bounds))


def _biexponential(parameters: Array, time: Array) -> Array:
    power, a, fast, b, slow = parameters
    t = np.maximum(time, 0)
    return np.asarray(t**power * (a * np.exp(-fast * t) + b * np.exp(-slow * t)))


def _capped_biexponential(parameters: Array, time: Array) -> Array:
    return np.asarray(np.minimum(_biexponential(parameters, time), 1))


def constant(samples: Series) -> Shape:
    """Take the median of the samples as the value at all times."""
    return partial(np.full_like, fill_value=np.median(samples.values))


def line(samples: Series) -> Shape:
    """Fit a straight line."""
    _require(samples, 2)
    return np.polynomial.Polynomial.fit(samples.time, samples.values, 1)


def three_exponentials(samples: Series) -> Shape:
    """Fit a straight rise to the highest sample, and then a sum of three decaying exponentials.

    Weights are those of counts, times the span that each sample stands for, so that an autosampler
    does not outvote the tail. The rise starts so as to keep the area of its samples.
    """
    from scipy.optimize import least_squares, nnls

    peak = samples.time[np.argmax(samples.values)]
    after = samples.where(samples.time >= peak)
    _require(after, 6, " from the peak on")
    counts = np.maximum(after.values / after.values[0], _LOWEST_COUNTS)
    root = np.sqrt(np.minimum(np.gradient(after.time), _LONGEST_SPAN) / counts)

    def solve(log_rates: Array) -> tuple[Array, Array]:
        columns = root[:, None] * np.exp(-np.outer(after.time - peak, np.exp(log_rates)))
        target = root * after.values / after.values[0]
        amplitudes = nnls(columns, target)[0]
        return amplitudes * after.values[0], columns @ amplitudes - target

    starts = map(np.array, combinations(_LOG_RATE_STARTS, 3))
    start = min(starts, key=lambda one: np.linalg.norm(solve(one)[1]))
    log_rates = least_squares(lambda one: solve(one)[1], start, bounds=_LOG_RATE_BOUNDS).x
    amplitudes = solve(log_rates)[0]
    before = np.union1d(min(0, peak), samples.time[samples.time <= peak])
    width = 2 * np.trapezoid(from_zero(samples)(before), before) / amplitudes.sum()
    width = np.clip(width, _SHORTEST_RISE, max(peak, _SHORTEST_RISE))
    shape = partial(_rise_and_decay, peak, width, np.exp(log_rates), amplitudes)
    _require_same_area(samples, shape)
    return shape


def _require_same_area(samples: Series, shape: Shape) -> None:
    """Refuse a fit whose running integral strays from that of its samples."""
    widths = np.diff(samples.time)
    misfit = shape(samples.time) - samples.values
    strayed = np.cumsum(widths * (misfit[1:] + misfit[:-1]) / 2)
    share = np.abs(strayed).max() / np.trapezoid(samples.values, samples.time)
    if share > _MOST_AREA_MISSED:
        raise InputError(
            f"a rise and three exponentials miss the samples by {share:.0%} of their area, as "
            "they suit only a fast bolus. Interpolate."
        )


def _rise_and_decay(
    peak: float, width: float, rates: Array, amplitudes: Array, time: Array
) -> Array:
    decays = np.exp(-np.outer(np.maximum(time - peak, 0), rates))
    rise = np.clip(1 + (time - peak) / width, 0, 1)
    return np.asarray(decays @ amplitudes * rise)


PARENT_FITS = {"interpolate": from_one, "biexponential": damped_biexponential, "hill": hill}
RATIO_FITS = {"interpolate": interpolated, "constant": constant, "linear": line}
INPUT_FITS = {"interpolate": from_zero, "exponentials": three_exponentials}


def _least_squares(
    form: Callable[..., Array],
    samples: Series,
    starts: Iterable[tuple[float, ...]],
    bounds: tuple[list[float], list[float]],
) -> Array:
    """Fit `form(parameters, time)` from each start, and return the best parameters."""
    from scipy.optimize import least_squares

    after = samples.where(samples.time > 0)
    _require(after, len(bounds[0]), " after the injection")
    fits = (
        least_squares(lambda x: form(x, after.time) - after.values, start, bounds=bounds)
        for start in starts
    )
    best = min(fits, key=lambda fit: fit.cost)
    return np.asarray(best.x)


def _require(samples: Series, count: int, when: str = "") -> None:
    if len(samples) < count:
        raise InputError(
            f"this fit needs {count} samples{when}, but there are {len(samples)}. Interpolate."
        )
