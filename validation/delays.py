"""A delay for each curve: its search, its intervals, and KMAP's fits of real curves.

Run `python -m validation.delays`, or name some of the parts kmap, intervals and search.
"""

import os
import sys
from pathlib import Path

import numpy as np

import gpukin
from validation.delayed_tissues import BOLUSES, SCHEDULES, Scan, noisy, tissues

DATA = Path(os.environ.get("GPUKIN_DATA", "../shared/data")) / "total-body"
LEVELS = (0.01, 0.03, 0.1)
SEARCHED = {"1tc": 18, "2tc irreversible": 54, "2tc": 18}
"""The curves of each schedule."""
KMAP = {  # from the data's README: its parameters, and the RMS of its residual
    ("hour", "grey-matter", "2tc"): ({"K1": 0.138, "k2": 0.221, "k3": 0.123}, 4.8, 194),
    ("hour", "grey-matter", "2tc irreversible"): ({"K1": 0.125, "k2": 0.143, "k3": 0.07}, 5, 481),
    ("short", "white-matter", "1tc"): ({"K1": 0.0039, "k2": 0.021}, 6.7, 68),
}


def model(name, frames, blood, **settings):
    settings = {"vb": "fit", "delay": "each"} | settings
    if name == "1tc":
        return gpukin.OneTissue(frames, blood, **settings)
    return gpukin.TwoTissue(frames, blood, irreversible="irreversible" in name, **settings)


def influx(rates):
    return rates["K1"] * rates["k3"] / (rates["k2"] + rates["k3"])


def excess(name, scan, level, count, rng, starts=8):
    """Each noisy curve's residual sum over SciPy's, which starts from the truth and at random."""
    true = tissues(name, count, rng)
    curves = noisy(scan.frames, scan.curves(true), level, rng)
    ours = model(name, scan.frames, scan.blood)
    squares = (ours.predict(ours.fit(curves)) - curves) ** 2 @ ours.weights
    for index, curve in enumerate(curves):
        drawn = tissues(name, starts, rng) | {"delay": np.linspace(-6, 46, starts)}
        tried = {key: np.append(true[key][index], values) for key, values in drawn.items()}
        yield squares[index] / scan.least_squares(curve, ours.weights, tried)[0] - 1


def search():
    rng = np.random.default_rng(2)
    for name, count in SEARCHED.items():
        found = [
            one
            for schedule in SCHEDULES
            for bolus in BOLUSES
            for level in LEVELS
            for one in excess(name, Scan.of(schedule, bolus), level, count // 9, rng)
        ]
        missed = np.sort([one for one in found if not one <= 0.005])
        print(f"{name}: {len(found) - len(missed)} of {len(found)} within 0.5%; others {missed}")


def intervals():
    print("Coverage of 95% intervals, among determined results, and the share that is determined")
    for schedule in ("29 frames, from 10 s", "66 frames, from 2 s"):
        scan, rng = Scan.of(schedule, "sharp"), np.random.default_rng(3)
        true = tissues("2tc irreversible", 1000, rng)
        curves = noisy(scan.frames, scan.curves(true), 0.02, rng)
        found = model("2tc irreversible", scan.frames, scan.blood).bootstrap(curves, 100)
        true["Ki"] = influx(true)
        for name in ("Ki", "K1", "VB", "delay"):
            known = ~found.fit.undetermined[name]
            covered = (found[name].lower <= true[name]) & (true[name] <= found[name].upper)
            print(f"{schedule:22} {name:6} {covered[known].mean():6.1%} {known.mean():6.1%}")


def real_fit(file, region, name, straight=False):
    """The fit of a real curve and its RMS residual. KMAP joins mid-times by `straight` lines."""
    table = np.genfromtxt(DATA / f"{file}_tacs.tsv", names=True, deletechars="")
    start, end = table["frame_start"] / 60, table["frame_end"] / 60
    frames, whole = gpukin.Frames(start, end - start), table["blood"]
    blood = gpukin.input_from_frames(frames, whole)
    if straight:
        blood = gpukin.InputFunction(frames.mid, whole, whole)
    one = model(name, frames, blood, weights="uniform")
    fit = one.fit(table[region])
    return fit, np.sqrt(np.mean((one.predict(fit) - table[region]) ** 2))


def kmap():
    for case, (rates, delay, rms) in KMAP.items():
        rows = {"KMAP": (rates | {"delay": delay}, rms)}
        rows |= {"gpukin": real_fit(*case), "straight lines": real_fit(*case, straight=True)}
        for label, (fit, residual) in rows.items():
            shown = {name: float(fit[name]) for name in (*rates, "delay")}
            shown |= {"Ki": influx(shown)} if "k3" in shown else {}
            cells = ", ".join(f"{name} {value:.4g}" for name, value in shown.items())
            print(f"{case[1]}, {case[2]}, {label}: {cells}, RMS {residual:.0f}")


if __name__ == "__main__":
    for part in (kmap, intervals, search):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
