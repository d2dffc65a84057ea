"""How well a model recovers known parameters from noisy curves."""

from collections.abc import Mapping

import numpy as np

from gpukin.core.arrays import Array, library, refuse_masked_parameters, spans, to_host
from gpukin.core.errors import InputError
from gpukin.engine.choice import Job, choose_backend
from gpukin.engine.task import Progress
from gpukin.forward.noise import noisy_curves
from gpukin.models.model import Model
from gpukin.solvers.gaussian import noise_task

_BATCH = 150_000  # not a power of 2, or every frame would fall in the same cache set
_FOR_MEDIAN = 1 << 16  # estimates from which the median is taken
_PATTERNS = 10  # of resampling, over which coverage is averaged


def recover(
    model: Model,
    curve: Array,
    spread: Array,
    truth: Mapping[str, float],
    count: int,
    seed: int = 0,
    backend: str = "auto",
    progress: Progress | None = None,
) -> dict[str, dict[str, float]]:
    """Measure a model's bias and precision, by fitting many noisy copies of one curve.

    The curves are made and fitted in batches, so their number is not limited by memory.

    Parameters
    ----------
    model : Model
        The model to fit.
    curve : ndarray, shape (frames,)
        The noise-free curve. No value may be masked.
    spread : ndarray, shape (frames,)
        The standard deviation of the noise in each frame, such as `frame_noise` gives.
    truth : mapping of str to float
        The true value of each parameter. Names that the model does not estimate are ignored.
    count : int
        The number of noisy copies.
    seed : int, optional
        The seed of the noise.
    backend : str, optional
        Where to compute: "auto", "cuda", "cpu" or "numpy".
    progress : callable, optional
        Called with the number of curves in each finished batch.

    Returns
    -------
    dict of str to dict of str to float
        For each parameter, its "truth", "mean", "median" and "sd" in its own units, and its
        "bias_percent", "median_bias_percent" and "flagged_percent". They cover all finite
        estimates, whatever their status, except that the median is of the first 65,536. A fit is
        flagged if its status is not OK.
    """
    refuse_masked_parameters(curve=curve, spread=spread)
    refuse_masked_parameters(**truth)
    # One choice serves all the batches, whose curves are made and fitted in the same place.
    tasks = [noise_task(curve, spread, 0, 0), model.problem.task]
    backend = choose_backend(backend, Job(tasks, count)).name
    names = [name for name in model.results if name in truth]
    sums = {name: np.zeros(3) for name in names}  # the errors' number, sum and sum of squares
    medians = dict.fromkeys(names, np.nan)
    flagged = 0
    for stream, span in enumerate(spans(count, _BATCH)):
        size = span.stop - span.start
        fit = model.fit(noisy_curves(curve, spread, size, seed, stream, backend), backend)
        xp = library(fit.status)
        flagged += int(xp.count_nonzero(fit.status))
        for name in names:
            errors = fit[name] - np.float32(truth[name])
            total = float(errors.sum())
            if not np.isfinite(total):
                errors = errors[xp.isfinite(errors)]
                total = float(errors.sum())
            if stream == 0 and len(errors):
                medians[name] = float(np.median(to_host(errors[:_FOR_MEDIAN])))
            errors *= errors
            sums[name] += (len(errors), total, float(errors.sum()))
        if progress:
            progress(size)

    statistics = {}
    for name in names:
        n, total, squares = sums[name]
        divisor = truth[name] or np.nan  # a true value of 0 has no relative bias
        with np.errstate(all="ignore"):
            statistics[name] = {
                "truth": truth[name],
                "mean": truth[name] + total / n,
                "median": truth[name] + medians[name],
                "sd": np.sqrt(max(squares - total**2 / n, 0) / (n - 1)),
                "bias_percent": 100 * total / n / divisor,
                "median_bias_percent": 100 * medians[name] / divisor,
                "flagged_percent": 100 * flagged / count,
            }
    return statistics


def coverage(
    model: Model,
    curve: Array,
    spread: Array,
    truth: Mapping[str, float],
    count: int,
    replicates: int,
    seed: int,
    backend: str,
) -> dict[str, float]:
    """Return, for each parameter, the percentage of 95% bootstrap intervals that hold the truth.

    The result is empty if the model refuses to be bootstrapped.
    """
    held: dict[str, float] = {}
    for pattern in range(_PATTERNS):  # each call resamples all its curves alike
        tacs = noisy_curves(curve, spread, max(count // _PATTERNS, 1), seed, pattern, backend)
        try:
            result = model.bootstrap(tacs, replicates, (seed + pattern) % 2**63, backend=backend)
        except InputError:
            return {}
        for name in result.keys() & truth.keys():
            inside = (result[name].lower <= truth[name]) & (result[name].upper >= truth[name])
            held[name] = held.get(name, 0) + 100 * float(inside.mean()) / _PATTERNS
    return held
