"""How well an input from frame means serves, and how often the checks stop such scans.

Run `python -m validation.blood_in_frames`.
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from gpukin import InputError, InputFunction, TwoTissue, fit_scan, input_from_frames
from validation.delayed_tissues import BOLUSES, SCHEDULES, TIME, Scan, noisy, tissues

ARRIVALS = np.arange(-6, 9, 2.5)  # seconds by which each bolus is moved against the frames
NOISE = (0, 0.01, 0.05)  # of a region's last frame


def scans(frames, bolus):
    return [Scan(frames, bolus(TIME - seconds / 60)) for seconds in ARRIVALS]


def blood_means(scan):
    return scan.curve(K1=0, k2=1, VB=1)


def straight_lines(frames, means):
    return InputFunction(frames.mid, means, means)


def errors(scan, make_input, rng):
    """Of Ki, K1 and VB in percent, and of the delay in seconds, for 30 noise-free tissues."""
    true = tissues("2tc irreversible", 30, rng)
    true["Ki"] = true["K1"] * true["k3"] / (true["k2"] + true["k3"])
    curves = scan.curves({name: one for name, one in true.items() if name != "Ki"})
    blood = make_input(scan.frames, blood_means(scan))
    fit = TwoTissue(scan.frames, blood, vb="fit", irreversible=True, delay="each").fit(curves)
    shares = [100 * (fit[name] / true[name] - 1) for name in ("Ki", "K1", "VB")]
    return np.nan_to_num(np.abs([*shares, fit["delay"] - true["delay"]]), nan=1000)


def accuracy():
    print("| Frames | Input | " + " | ".join(BOLUSES) + " |")
    for name, frames in SCHEDULES.items():
        for make_input in (input_from_frames, straight_lines):
            rng, cells = np.random.default_rng(0), []
            for bolus in BOLUSES.values():
                found = np.hstack([errors(one, make_input, rng) for one in scans(frames, bolus)])
                cells.append(", ".join(f"{one:.1f}" for one in np.percentile(found, 90, axis=1)))
            print(f"| {name} | {make_input.__name__} | " + " | ".join(cells) + " |", flush=True)


def verdict(path, frames, curves, column):
    """The check that stops Patlak if this column of a table is given as the blood."""
    header = "\t".join(["frame_start", "frame_end", *(f"c{i}" for i in range(len(curves)))])
    rows = np.vstack([60 * frames.start, 60 * frames.end, curves]).T
    np.savetxt(path, rows, delimiter="\t", header=header, comments="")
    sidecar = {"TracerRadionuclide": "F18"}
    try:
        fit_scan(
            "patlak", path, sidecar=sidecar, blood_from=f"c{column}", tstar=20, backend="numpy"
        )
    except InputError as error:
        return str(error).partition("the check ")[2].partition(" ")[0] or str(error)
    return "passes"


def checks(folder):
    rng, counts = np.random.default_rng(1), {"blood": Counter(), "tissue": Counter()}
    for frames in SCHEDULES.values():
        for scan in (one for bolus in BOLUSES.values() for one in scans(frames, bolus)):
            organs = scan.curves(tissues("2tc irreversible", rng.choice([1, 3, 10]), rng))
            curves = noisy(frames, np.vstack([blood_means(scan), organs]), rng.choice(NOISE), rng)
            for column, kind in enumerate(counts):
                counts[kind][verdict(folder / "tacs.tsv", frames, curves, column)] += 1
    for kind, count in counts.items():
        print(f"The input from {kind}: {dict(count)}")


if __name__ == "__main__":
    accuracy()
    with tempfile.TemporaryDirectory() as folder:
        checks(Path(folder))
