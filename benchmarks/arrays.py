"""The solvers' mathematics in plain array operations, on NumPy or CuPy: the baseline to beat.

Each takes a model and the array module, and gives a function from float32 curves (frames, voxels)
to the model's main result.
"""

import numpy as np

from gpukin.forward.curve import Curve
from gpukin.forward.integrals import quadrature


def baseline(name, model, xp):
    """None for a solver that iterates, whose curves would each need their own loop."""
    make = {
        **dict.fromkeys(("mrtm", "mrtm2", "ma1", "lp-ntpet"), _running),
        **dict.fromkeys(("logan", "logan-ref"), _logan),
        **dict.fromkeys(("patlak", "suvr"), _linear),
        **dict.fromkeys(("srtm", "srtm2", "1tc", "1tcni"), _library),
        "2tcni": _pairs,
    }.get(name)
    if make is None:
        return None
    offset = xp.asarray(model.problem.offset[:, None], "f4")
    solve = make(name, model, xp, lambda table: xp.asarray(table, "f4"))
    return lambda curves: solve(curves[model.frames_read] - offset)


def _integrator(model):
    return quadrature(model.frames).integrate(np.eye(len(model.frames)))


def _running(name, model, xp, table):
    root, columns = np.sqrt(model.weights)[:, None], model.problem.solver.tables["columns"]
    solve = np.linalg.pinv(root * columns) * root.T
    beyond, integrate = root * (np.eye(len(root)) - columns @ solve), _integrator(model)
    maps = [table(one) for one in (beyond, beyond @ integrate, solve[-1], solve[-1] @ integrate)]
    responses = [table(beyond @ integrate * h) for h in getattr(model, "responses", [])]

    def fit(curves):
        rest, own, along, own_along = (one @ curves for one in maps)
        spread = (own * own).sum(0)
        rate = -(own * rest).sum(0) / spread
        if not responses:
            ratio = (along + rate * own_along) / rate
            return ratio if name == "ma1" else ratio * getattr(model, "k2prime", 1) - 1
        rest, best, gamma = rest + rate * own, xp.zeros_like(rate), xp.zeros_like(rate)
        for response in responses:
            column = response @ curves
            column -= own * ((column * own).sum(0) / spread)
            overlap = xp.maximum(-(column * rest).sum(0), 0)
            gain = overlap / (column * column).sum(0)
            gamma, best = (
                xp.where(gain * overlap > best, gain, gamma),
                xp.maximum(gain * overlap, best),
            )
        return gamma

    return fit


def _logan(name, model, xp, table):
    late = slice(int(np.argmax(model.weights > 0)), None)
    abscissa, integrate = (
        table(model.problem.solver.tables["abscissa"][late, None]),
        table(_integrator(model)[late]),
    )

    def fit(curves):
        x, y = abscissa / curves[late], integrate @ curves / curves[late]
        x -= x.mean(0)
        return (x * y).sum(0) / (x * x).sum(0) - (name == "logan-ref")

    return fit


def _linear(name, model, xp, table):
    inverse = table(model.problem.solver.tables["inverse"].T)
    return lambda curves: (inverse @ curves)[0]


def _library(name, model, xp, table):
    """A sweep of 128 rates, or of the library's own, with no refinement."""
    rates, root = (
        getattr(model, "rates", np.geomspace(0.005, 0.6, 128)),
        np.sqrt(model.weights)[:, None],
    )
    columns = root * model.problem.solver.curves(np.array([0 * rates, 1 + 0 * rates, rates]))
    fixed = root[:, 0] * model.reference if name == "srtm" else np.zeros(len(root))
    unit = fixed / (fixed @ fixed or 1)
    lean = unit @ columns
    columns -= np.outer(fixed, lean)
    length = np.linalg.norm(columns, axis=0)
    scorer, unit, lean, length, rates = map(
        table, ((root * columns / length).T, root[:, 0] * unit, lean, length, rates)
    )

    def fit(curves):
        scores = scorer @ curves
        best = abs(scores).argmax(0)
        amplitude = scores[best, xp.arange(len(best))] / length[best]
        if name == "srtm":
            return unit @ curves - amplitude * lean[best] - 1 + amplitude / rates[best]
        return amplitude * getattr(model, "k2prime", 1) / rates[best] - (name == "srtm2")

    return fit


def _pairs(name, model, xp, table):
    root, plasma = (
        np.sqrt(model.weights)[:, None],
        Curve.linear(model.blood.time, model.blood.plasma),
    )
    columns = root * (1 - model.vb) * plasma.convolved(model.frames, model.rates)
    length = np.linalg.norm(columns, axis=0)
    i, j = np.triu_indices(len(length), 1)
    cosine = (columns.T @ columns / np.outer(length, length))[i, j, None]
    scorer, c, inverse, volume = map(
        table,
        ((root * columns / length).T, cosine, 1 / (1 - cosine**2), 1 / (length * model.rates)),
    )
    i, j = xp.asarray(i), xp.asarray(j)

    def fit(curves):
        scores = scorer @ curves
        first, second = scores[i], scores[j]
        b = (second - c * first) * inverse
        a = first - c * b
        best = xp.where((a > 0) & (b > 0), a * first + b * second, 0).argmax(0)
        every = xp.arange(len(best))
        return a[best, every] * volume[i[best]] + b[best, every] * volume[j[best]]

    return fit
