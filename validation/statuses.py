"""What selecting by status keeps, for each model: python -m validation.statuses [MODEL ...]"""

import sys
from functools import cache, partial

import numpy as np

from gpukin import Status
from validation import truth
from validation.models import is_arterial, model

LEVELS = (0.01, 0.03, 0.1, 0.3)
"""A frame's SD over the curve's mean, in a 5-minute frame at 30 minutes."""
SCHEDULES = (14, 33, 64)
TISSUES, REPEATS = 40, 25
TRACERS = {  # the ranges of K1, k2, k3 and k4
    "fast one-tissue": [(0.2, 0.5), (0.08, 0.3), (0, 0), (0, 0)],
    "slow one-tissue": [(0.3, 0.6), (0.012, 0.04), (0, 0), (0, 0)],
    "fast two-tissue": [(0.2, 0.5), (0.15, 0.4), (0.05, 0.2), (0.05, 0.12)],
    "slow two-tissue": [(0.1, 0.2), (0.08, 0.15), (0.04, 0.08), (0.02, 0.04)],
    "fast trapping": [(0.08, 0.15), (0.1, 0.2), (0.04, 0.12), (0, 0)],
    "slow trapping": [(0.04, 0.1), (0.1, 0.25), (0.01, 0.03), (0, 0)],
}
TOO_SLOW = {  # a scan of 90 minutes shows little of their washout
    "one-tissue, too slow": [(0.3, 0.5), (0.005, 0.012), (0, 0), (0, 0)],
    "two-tissue, too slow": [(0.1, 0.2), (0.1, 0.2), (0.03, 0.08), (0.008, 0.02)],
}
BINDING = {"no binding": (0, 0.2), "some binding": (0.5, 3), "high binding": (4, 8)}
NAMES = [
    *("1tc", "1tc vb", "1tcni", "2tc", "2tc vb", "2tcni", "basis-pursuit", "logan", "ma1", "lega"),
    *("patlak", "2tc irreversible", "mrtm", "mrtm2", "srtm", "srtm2", "logan-ref"),
]


def tracers_of(name):
    if not is_arterial(name):
        return list(BINDING)
    if name == "patlak" or "irreversible" in name:
        return [one for one in TRACERS if "trapping" in one]
    return [one for one in TRACERS if ("one-" if name.startswith("1tc") else "tissue") in one]


@cache
def tissues(tracer, frames):
    """Noise-free curves, and the true VT, Ki or 1 + BPND of each."""
    draw = partial(np.random.default_rng(0).uniform, size=TISSUES)
    if tracer in BINDING:
        bpnd = draw(*BINDING[tracer])
        return truth.target(frames, draw(0.7, 1.3), bpnd), 1 + bpnd
    K1, k2, k3, k4 = (draw(*limits) for limits in (TRACERS | TOO_SLOW)[tracer])
    curves = truth.measured(frames, K1, k2, k3, k4)
    if "trapping" in tracer:
        return curves, K1 * k3 / (k2 + k3)
    return curves, K1 / k2 * (1 + k3 / np.where(k3 > 0, k4, 1))


def trial(fitter, tracer, level, seed=0):
    """Each noisy curve's main outcome over the truth, and whether its status is ok."""
    frames = fitter.frames
    clean, true = (np.repeat(one, REPEATS, axis=0) for one in tissues(tracer, frames))
    spread = np.sqrt(2 ** ((frames.mid - 30) / truth.HALF_LIFE) * 5 / frames.duration)
    mean = np.average(clean, axis=1, weights=frames.duration)[:, None]
    noise = np.random.default_rng(seed).standard_normal(clean.shape)
    fit = fitter.fit(clean + level * mean * spread * noise)
    main = next(iter(fit))
    return (fit[main] + (main == "BPND")) / true, fit.status == Status.OK


def is_wild(ratio):
    return ~((ratio > 0.5) & (ratio < 2))


def cell(trials):
    ratio, ok = np.concatenate(trials, axis=1)
    kept = ratio[ok > 0]
    if not kept.size:
        return "0"
    return f"{ok.mean():.0%}, {is_wild(kept).mean():.2%}, {kept.mean() - 1:+z.0%}"


def row(label, name, tracers):
    fitters = [model(name, truth.SCHEDULES[count]) for count in SCHEDULES]
    cases = [(fitter, tracer) for fitter in fitters for tracer in tracers]
    cells = [
        cell([trial(*case, level, seed) for seed, case in enumerate(cases)]) for level in LEVELS
    ]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main(names):
    print("Share ok, share of those that are wild, and the bias of their mean\n")
    print(f"| Model | {' | '.join(f'{level:.0%} noise' for level in LEVELS)} |")
    print("|---" * (1 + len(LEVELS)) + "|")
    for name in names:
        row(f"`{name}`", name, tracers_of(name))
    for name in (one for one in names if one in ("2tc", "basis-pursuit", "logan", "ma1")):
        row(f"`{name}`, too slow", name, TOO_SLOW)


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
