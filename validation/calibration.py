"""False positives and power of lp-ntPET's p. `python -m validation.calibration` prints them."""

from functools import cache

import numpy as np

from gpukin import LpNtPET
from validation import truth

LIBRARIES = {
    1: {"peaks": [6]},
    17: {},
    500: {
        "onsets": np.linspace(-5, 5, 10),
        "peaks": np.linspace(1, 15, 17),
        "sharpness": [0.25, 1, 4],
    },
}
LEVELS = (0.02, 0.12)


@cache
def clean(frames, kind, released):
    """A reference and 100 curves. Release takes 15% off the binding potential at its peak."""
    rng = np.random.default_rng(0)
    r1, bpnd, k4 = (
        rng.uniform(0.7, 1.2, 100),
        rng.uniform(1.5, 4, 100),
        rng.uniform(0.06, 0.15, 100),
    )
    if kind == "one-tissue":
        k2 = 0.35 * r1
        gamma = released * (k2 / (1 + 0.85 * bpnd) - k2 / (1 + bpnd))
        rates, loss = (k2 / (1 + bpnd),), lambda t: (gamma * truth.release(t), 0)
    else:
        rates, loss = (
            (0.35 * r1, bpnd * k4, k4),
            lambda t: (0, released * 0.15 * bpnd * k4 * truth.release(t)),
        )
    return truth.tissue(frames, 0.15, 0.35), truth.tissue(frames, 0.15 * r1, *rates, loss=loss)


def rate(kind, level, responses, released=False, frames=truth.TASK_FRAMES, count=30_000, **changes):
    """The share of curves with p under 0.05."""
    reference, curves = clean(frames, kind, released)
    tacs = truth.noisy(frames, np.tile(curves, (count // 100, 1)), level, np.random.default_rng(1))
    tacs = changes.pop("alter", lambda tacs, _: tacs)(tacs, np.tile(curves, (count // 100, 1)))
    model = LpNtPET(frames, reference, task=(36, 46), **LIBRARIES[responses], **changes)
    return np.mean(model.p_values(tacs) < 0.05)


def correlated(tacs, curves):
    """Each frame's noise shared with the next, which correlates them by a half."""
    noise = tacs - curves
    spread = noise.std(axis=0)
    return curves + spread * (noise / spread + np.roll(noise / spread, 1, axis=1)) / 2**0.5


if __name__ == "__main__":
    print("false positives (power):", *(f"{kind} {n}" for kind in ("1T", "2T") for n in LEVELS))
    rows = {f"{n} responses": {"responses": n} for n in LIBRARIES}
    rows["17, frames correlated"] = {"responses": 17, "alter": correlated}
    rows["17, uniform weights"] = {"responses": 17, "weights": "uniform"}
    rows["17, 5-minute frames"] = {"responses": 17, "frames": truth.FRAMES}
    for name, settings in rows.items():
        cells = (
            "{:.1%} ({:.0%})".format(
                *(rate(kind, level, released=on, **settings) for on in (False, True))
            )
            for kind in ("one-tissue", "two-tissue")
            for level in LEVELS
        )
        print(f"| {name}", *cells, sep=" | ", end=" |\n", flush=True)
