"""Carry the known errors of denoised curves through a model, to its results."""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np

from gpukin.core.arrays import Array, spans, to_host
from gpukin.core.bootstrap import Bootstrap
from gpukin.core.estimates import Fit
from gpukin.core.uncertainty import CurveErrors
from gpukin.engine.choice import Job, choose_backend
from gpukin.engine.task import Progress
from gpukin.models.intervals import check_replicates
from gpukin.models.model import Model
from gpukin.solvers.resampling import Perturbation

_QUANTILE = 1.96  # of the normal distribution: the errors rest on thousands of voxels
_MOST_DEVIATIONS = 2.0
"""A normal SD is 1.48 median absolute deviations. One over this many comes from a few wild
replicates, and would grow without end as more were drawn."""
_CHUNK_VALUES = 1 << 22


def propagate(
    model: Model,
    curves_of: Callable[[Array], Array],
    fit: Fit,
    errors: Iterable[CurveErrors],
    replicates: int,
    seed: int,
    backend: str,
    progress: Progress | None,
) -> Bootstrap:
    """Refit curves with draws of their errors added. `fit` is their own fit.

    `curves_of` gives the curves (frames, curves) with some numbers. A curve that none of the
    `errors` describes gets no standard error.
    """
    check_replicates(replicates)
    count, frames = fit.status.size, len(model.frames)
    names = [name for name in model.results if name not in model.diagnostics]
    error, deviation = np.full((2, len(names), count), np.nan, np.float32)
    failed = np.full(count, replicates, np.int32)
    for (own_model, fitted), part in product(model.fitted_by(fit), errors):
        problem = own_model.replicates_problem
        task = Perturbation(problem, part.draws(replicates, seed)[..., model.frames_read]).task
        chosen = choose_backend(backend, Job([task], count, 4 * count * frames))
        numbers, sizes = part.curves[fitted[part.curves]], part.sizes[:, fitted[part.curves]]
        for span in spans(len(numbers), _CHUNK_VALUES // frames):
            own = numbers[span]
            items = np.vstack([curves_of(own)[model.frames_read], sizes[:, span]])
            sds, mads, failed[own] = map(to_host, chosen.run(task, items, progress))
            for name, sd, mad in zip(problem.formulas.names, sds, mads, strict=True):
                if name in names:
                    row = names.index(name)
                    error[row, own], deviation[row, own] = _without_tails(sd, mad), mad
    spreads = {
        name: model.spread(fit, name, error[row], deviation[row], _QUANTILE)
        for row, name in enumerate(names)
    }
    return Bootstrap(spreads, fit, replicates, failed)


def _without_tails(sd: Array, mad: Array) -> Array:
    """The MAD of a library's discrete results may be 0, and then says nothing."""
    return np.where(mad > 0, np.minimum(sd, _MOST_DEVIATIONS * mad), sd)
