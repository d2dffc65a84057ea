"""The bias and the coverage of occupancy on the simulated pairs of `blocking`.

Run `python -m validation.occupancy_recovery [regions] [maps]`.
"""

import sys

import numpy as np

import gpukin
from validation.blocking import (
    DEVELOPMENT_MAPS,
    DEVELOPMENT_REGIONS,
    HELD_OUT_MAPS,
    HELD_OUT_REGIONS,
)

OCCUPANCIES = (0, 30, 70, 100)


def trial(case, occupancy, rng):
    """The error, whether each interval covers, and the error of the plain regression."""
    if hasattr(case, "tables"):
        pair = case.tables(occupancy, rng)
        x, y = (one["VT"] for one in pair)
    else:
        pair = case.images(occupancy, rng)
        x, y = (one.get_fdata()[np.isfinite(one.get_fdata())] for one in pair)
    row = {name: values[0] for name, values in gpukin.estimate_occupancy(*pair).table().items()}
    covers = row["occupancy_lower"] <= occupancy <= row["occupancy_upper"]
    has_vnd = occupancy and np.isfinite(row["VND"])
    covers_vnd = row["VND_lower"] <= case.vnd <= row["VND_upper"] if has_vnd else np.nan
    plain = 100 * np.polyfit(x, x - y, 1)[0]
    return row["occupancy"] - occupancy, covers, covers_vnd, plain - occupancy


def trials(case, occupancies, count, seed=0):
    """The four figures of `trial`, each of shape (occupancies, count)."""
    rng = np.random.default_rng(seed)
    found = [[trial(case, occupancy, rng) for _ in range(count)] for occupancy in occupancies]
    return np.moveaxis(np.array(found, float), -1, 0)


def study(cases, count):
    print("| Case | Worst bias | The same, plain | SD at 70% | Covers occupancy | Covers VND |")
    for name, case in cases.items():
        errors, covers, covers_vnd, plain = trials(case, OCCUPANCIES, count)
        bias, plain_bias = (max(np.nanmean(one, axis=1), key=abs) for one in (errors, plain))
        print(
            f"| {name} | {bias:+.1f} | {plain_bias:+.1f} | {np.nanstd(errors[2]):.1f} |",
            f"{covers.mean():.0%} | {np.nanmean(covers_vnd):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    studies = {
        "regions": (DEVELOPMENT_REGIONS | HELD_OUT_REGIONS, 200),
        "maps": (DEVELOPMENT_MAPS | HELD_OUT_MAPS, 10),
    }
    for kind in sys.argv[1:] or studies:
        study(*studies[kind])
