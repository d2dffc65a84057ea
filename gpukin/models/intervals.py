"""What turns a model's residuals into honest intervals."""

from numbers import Integral

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, checked_seed
from gpukin.core.frames import Frames
from gpukin.forward.integrals import quadrature
from gpukin.forward.weights import frame_weights
from gpukin.solvers.problem import Problem
from gpukin.solvers.resampling import Resampling

MAX_REPLICATES = 10_000
METHODS = ("wild", "residual")
_FEW_FRAMES = 8


def plan(
    problem: Problem,
    frames: Frames,
    input_means: Array,
    weighted: bool,
    replicates: int,
    seed: int,
    method: str,
) -> tuple[Resampling, float]:
    """The resampling, and how many standard errors a 95% interval reaches to each side."""
    solver = problem.solver
    if (fitted := solver.freedom + solver.unknowns) <= _FEW_FRAMES or solver.freedom < 5:
        raise InputError(
            f"{fitted} frames are fitted, whose residuals are too few to resample. A bootstrap "
            f"needs {max(_FEW_FRAMES + 1, solver.unknowns + 5)}: fit more frames."
        )
    if not (isinstance(replicates, Integral) and 10 <= replicates <= MAX_REPLICATES):
        raise InputError(f"replicates must be 10 to {MAX_REPLICATES:,}, not {replicates}.")
    if method not in METHODS:
        raise InputError(f"the bootstrap method must be wild or residual, not {method!r}.")
    pull = _leverage(frames, solver.weights, input_means, solver.unknowns)
    variance = np.ones(len(frames)) if weighted else solver.weights / frame_weights(frames, "decay")
    resampling = Resampling(problem, pull, replicates, checked_seed(seed), method == "wild")
    return resampling, _width(pull, variance, solver.freedom, replicates)


def _leverage(frames: Frames, weights: Array, input_means: Array, unknowns: int) -> Array:
    """How far each frame pulls a fit toward itself, which shrinks its residual.

    It hardly depends on the curve. So it is that of a fit by one compartment for each unknown,
    with rates spread over those that the scan can show.
    """
    rule = quadrature(frames)
    rates = np.geomspace(1.5, 1.5 * 3.5 ** (unknowns - 1), unknowns) / frames.end[-1]
    columns = rule.invert(np.outer(rule.integrate(input_means), np.ones(unknowns)), rates)
    basis = np.linalg.qr(np.sqrt(weights)[:, None] * columns)[0]
    return np.asarray(np.minimum(np.sum(basis**2, axis=1), 0.9))


def _width(leverage: Array, variance: Array, freedom: int, replicates: int) -> float:
    """A quantile of Student's t.

    The standard error rests on the few frames with most leverage and weighted `variance`, so it has
    fewer degrees of freedom than the fit (Satterthwaite's). The replicates' number takes some too.
    """
    from scipy.special import stdtrit

    shares = leverage * variance
    effective = min(shares.sum() ** 2 / np.sum(shares**2 / (1 - leverage)), freedom)
    return float(stdtrit(1 / (1 / effective + 1 / (replicates - 1)), 0.975))
