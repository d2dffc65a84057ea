"""Find a step that is too small to show between two frames, from the course of many."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.scan.checks.tissue import FIRST_PASS, Tissue, median

_LEAST = 1.07  # in real scans, no step of even 2% stands out from the noise
_SIGNIFICANT = 6.0  # standard errors
_SIDE = 5  # frames on each side of a step, unless the scan has very many
_SIDES_IN_SCAN = 8
_FEWEST_BESIDE = 2  # frames on each side: one alone may have moved
_FEWEST_FRAMES = 8  # twice the number of terms that are fitted
_ALIKE = 0.15  # of the step: how far a region's own may differ from it, beyond its noise
_DISSENTING = 0.1  # the share of curves that may differ by more


def small_step(tissue: Tissue) -> tuple[int, float] | None:
    """The first frame and the factor of the clearest step by which all the curves are scaled.

    About each frame, the logarithm of the mean curve is fitted as a parabola in the logarithm of
    time, plus a step. A bend, as at a displacement, fits badly and so counts as noise.
    """
    frames, mean = tissue.frames, tissue.mean
    usable = np.flatnonzero((frames.start >= FIRST_PASS) & (mean > 0))
    if len(usable) < _FEWEST_FRAMES or len(tissue.curves) < 2:
        return None
    places = np.arange(_FEWEST_BESIDE, len(usable) - _FEWEST_BESIDE + 1)
    size = min(2 * max(_SIDE, len(usable) // _SIDES_IN_SCAN), len(usable))
    windows = usable[(places - size // 2).clip(0, len(usable) - size)[:, None] + np.arange(size)]
    firsts = usable[places]

    time = np.log(frames.mid[windows] / frames.start[firsts, None])
    time /= np.ptp(time, axis=1, keepdims=True)
    weights = (mean / tissue.counting_noise)[windows]
    design = weights[..., None] * np.stack([time > 0, np.ones_like(time), time, time**2], axis=-1)
    solver = np.linalg.solve(design.swapaxes(1, 2) @ design, design.swapaxes(1, 2))
    steps, errors = _fitted(design, solver, weights * np.log(mean[windows]))

    # Across a gap, the curve may leave its course by the square root of the time.
    gaps = np.log(frames.start[firsts] / frames.end[usable[places - 1]]).clip(0) / 2
    best = int(np.argmax(np.abs(steps) / errors))
    first, step = int(firsts[best]), float(steps[best])
    # So few residuals can be small by chance, so those about the frames nearby count too.
    mended = np.log(mean[windows]) - step * (windows >= first)
    magnification = np.linalg.norm(solver[:, 0], axis=1)
    _, mended_errors = _fitted(design, solver, weights * mended)
    nearby = slice(max(best - size, 0), best + size + 1)
    by_scatter = magnification[best] * median((mended_errors / magnification)[nearby])
    least = max(np.log(_LEAST) + gaps[best], _SIGNIFICANT * max(errors[best], by_scatter))
    if not abs(step) > least:
        return None

    curves = tissue.curves[:, windows[best]]
    curves = curves[curves.min(axis=1) > 0]
    shares = np.log(curves / mean[windows[best]])  # a common factor leaves these smooth
    own, own_errors = _fitted(design[best], solver[best], weights[best] * shares)
    differs = np.abs(own) > _ALIKE * abs(step) + 2 * own_errors
    if len(curves) < 2 or differs.mean() > _DISSENTING:
        return None
    return first, float(np.exp(step))


def _fitted(design: Array, solver: Array, values: Array) -> tuple[Array, Array]:
    """The first term of each least-squares fit, and its standard error."""
    terms = solver @ values[..., None]
    residuals = values - (design @ terms)[..., 0]
    count, term_count = design.shape[-2:]
    variance = np.sum(residuals**2, axis=-1) / (count - term_count)
    return terms[..., 0, 0], np.sqrt(variance * np.sum(solver[..., 0, :] ** 2, axis=-1))
