"""How often bootstrap intervals hold the truth. `python -m validation.coverage` prints it."""

import numpy as np

from gpukin.models.registry import MODELS
from validation import models, truth
from validation.models import SINGLE
from validation.truth import FRAMES

LEVELS = (0.03, 0.1)
WEIGHTS = {"right": "decay", "wrong": "duration"}
"""The noise follows decay and duration. Leaving decay out is wrong by up to 29 times."""


def true_curve(name):
    if name == "patlak-ref":  # the line is straight only in the limit, so it is its own truth
        curve = truth.tissue(FRAMES, 0.1, truth.K2PRIME, 0.02)
        return curve, "Kref", float(models.model(name).fit(curve, "numpy")["Kref"])
    if not models.is_arterial(name):
        return truth.target(FRAMES, 1.1, 2), "BPND", 2
    if name.startswith("patlak"):
        return truth.measured(FRAMES, 0.1, 0.25, 0.05), "Ki", 0.1 / 6
    if name.startswith(("2tc", "basis")):
        return truth.measured(FRAMES, 0.3, 0.2, 0.08, 0.05), "VT", 3.9
    return truth.measured(FRAMES, 0.4, 0.04), "VT", 10


def measure(name, level, weights, count=2000, method="wild", backend="auto"):
    """The share of intervals that cover, and the typical standard error over the true spread."""
    curve, key, value = true_curve(name)
    model, covered, errors, estimates = models.model(name, weights=weights), [], [], []
    for seed in range(10):  # one pattern serves all the curves of a call
        tacs = np.tile(curve, (count // 10, 1))
        tacs = truth.noisy(FRAMES, tacs, level, np.random.default_rng(seed))
        result = model.bootstrap(tacs, 200, seed, method=method, backend=backend)
        covered.append((result[key].lower <= value) & (value <= result[key].upper))
        errors.append(result[key].se)
        estimates.append(result.fit[key])
    return np.mean(covered), np.median(errors) / np.std(estimates)


if __name__ == "__main__":
    import sys

    print("coverage, and SE over the true spread:", *(f"{n} {w}" for n in LEVELS for w in WEIGHTS))
    for name in sys.argv[1:] or (name for name in SINGLE if not MODELS[name].no_bootstrap):
        for method in ("wild", "residual"):
            count = 400 if name == "basis-pursuit" else 4000
            found = [measure(name, n, w, count, method) for n in LEVELS for w in WEIGHTS.values()]
            cells = (f"{100 * share:.1f}% ({ratio:.2f})" for share, ratio in found)
            print(f"| {name} | {method}", *cells, sep=" | ", end=" |\n", flush=True)
