"""How well a model recovers known parameters from noisy curves."""

from collections.abc import Mapping

import numpy as np

from gpukin.core.arrays import Array, library, spans, to_host
from gpukin.core.errors import InputError
from gpukin.engine.choice import Job, choose_backend
from gpukin.engine.task import Progress
from gpukin.forward.noise import noisy_curves
from gpukin.models.model import Model
from gpukin.solvers.gaussian import noise_task

_BATCH = 150_000  # not a power of 2, or every frame would fall in the same cache set
_FOR_MEDIAN = 1 << 16
_PATTERNS = 10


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
    """Fit `count` noisy copies of a curve, a batch at a time. Statistics for each true parameter.

    They are of all finite estimates, whatever their status. The median is of the first batch.
    """
    # One choice serves all the batches, whose curves are made and fitted in the same place.
    tasks = [noise_task(curve, spread, 0, 0), model.problem.task]
    backend = choose_backend(backend, Job(tasks, count)).name
    names = [name for name in model.results if name in truth]
    sums, medians, flagged = np.zeros((len(names), 3)), {}, 0
    for stream, span in enumerate(spans(count, _BATCH)):
        fit = model.fit(
            noisy_curves(curve, spread, span.stop - span.start, seed, stream, backend), backend
        )
        xp = library(fit.status)
        flagged += int(xp.count_nonzero(fit.status))
        for name, row in zip(names, sums, strict=True):
            errors = fit[name] - np.float32(truth[name])
            if not np.isfinite(total := float(errors.sum())):
                total = float((errors := errors[xp.isfinite(errors)]).sum())
            if not stream:
                medians[name] = (
                    float(np.median(to_host(errors[:_FOR_MEDIAN]))) if len(errors) else np.nan
                )
            errors *= errors
            row += len(errors), total, float(errors.sum())
        if progress:
            progress(span.stop - span.start)
    with np.errstate(all="ignore"):
        return {
            name: {
                "truth": truth[name],
                "mean": truth[name] + total / n,
                "median": truth[name] + medians[name],
                "sd": np.sqrt(max(squares - total**2 / n, 0) / (n - 1)),
                "bias_percent": 100 * total / n / (truth[name] or np.nan),
                "median_bias_percent": 100 * medians[name] / (truth[name] or np.nan),
                "flagged_percent": 100 * flagged / count,
            }
            for name, (n, total, squares) in zip(names, sums, strict=True)
        }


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
    """The percentage of 95% bootstrap intervals that hold the truth, if they are valid."""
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
