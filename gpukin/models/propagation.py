"""Carry the known errors of denoised curves through a model, to its results."""

from collections.abc import Iterable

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
_CHUNK_VALUES = 1 << 24


def propagate(
    model: Model,
    curves: Array,
    fit: Fit,
    errors: Iterable[CurveErrors],
    replicates: int,
    seed: int,
    backend: str,
    progress: Progress | None,
) -> Bootstrap:
    """Refit curves (voxels, frames) with draws of their errors added. `fit` is their own fit.

    A curve that none of the `errors` describes gets no standard error.
    """
    check_replicates(replicates)
    problem, count = model.replicates_problem, len(curves)
    names = problem.formulas.names
    error, deviation = np.full((2, len(names), count), np.nan, np.float32)
    failed = np.full(count, replicates, np.int32)
    for part in errors:
        task = Perturbation(problem, part.draws(replicates, seed)[..., model.frames_read]).task
        chosen = choose_backend(backend, Job([task], count, curves.nbytes))
        sizes = part.sizes
        for span in spans(len(part.curves), _CHUNK_VALUES // curves.shape[1]):
            own = part.curves[span]
            items = np.vstack([curves.T[model.frames_read].take(own, axis=1), sizes[:, span]])
            outputs = map(to_host, chosen.run(task, items, progress))
            error[:, own], deviation[:, own], failed[own] = outputs
    spreads = {
        name: model.spread(fit, name, error[row], deviation[row], _QUANTILE)
        for row, name in enumerate(names)
    }
    return Bootstrap(spreads, fit, replicates, failed)
