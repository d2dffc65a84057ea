"""False alarms and detections of the checks on blood: `python -m validation.blood_checks`.

The optional arguments are the number of scans of each kind, and the first seed. A fault spoils a
fit if it moves K1, VT or Ki of the median region by over 10% from what the sound blood gives. A
wrong decay correction of the tissue always counts as spoiling.
"""

import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gpukin as gk
from gpukin.analysis.model_building import Recipe, build_model
from gpukin.models.registry import MODELS
from gpukin.scan.checks import CHECK_NAMES
from gpukin.scan.checks.of_input import BLOOD_CHECKS
from validation.blood_scans import FAULTS, SOUND, TISSUE_FAULTS, simulate
from validation.models import SINGLE

DATA = Path(os.environ.get("GPUKIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
NAMES = {check.name for check in BLOOD_CHECKS}
ARTERIAL = [name for name in SINGLE if MODELS[name].needs_blood]
SPOILED = 0.1


def examined(scan, name, delay="fit", weights=None, **settings):
    """The model, and the checks on blood that it fails."""
    recipe = Recipe({"tstar": 30, **settings}, weights, delay, accept=CHECK_NAMES)
    built = build_model(MODELS[name], scan, recipe)
    accepted = built.settings["accepted"].value.split(", ") if "accepted" in built.settings else []
    return built.model, [check for check in accepted if check in NAMES]


def models_for(kind, simulated):
    if "water" in kind:
        return ["1tc"]
    if kind == "late FDG":
        return ["patlak"]
    return ["2tc", "patlak"] if simulated.is_trapped else ["1tc", "2tc", "logan"]


def outcome(simulated, name, folder, sound=False):
    """The results of each region and the failed checks, or None if the files are refused."""
    tacs, blood = simulated.save(folder, sound)
    try:
        scan = gk.load_scan(tacs, blood=blood)
        model, failed = examined(scan, name, irreversible=simulated.is_trapped)
    except gk.InputError:
        return None, ["refused otherwise"]
    fit = model.fit(scan.curves, backend="numpy")
    return np.array([fit[one] for one in ("VT", "Ki", "K1") if one in model.results]), failed


def rates(kind, seeds, folder):
    """One row of the table: stopped fits among the spoiled ones, and among the others."""
    fits, stopped, causes = Counter(), Counter(), Counter()
    for seed in seeds:
        simulated = simulate(kind, seed)
        for name in models_for(kind, simulated):
            results, failed = outcome(simulated, name, folder)
            is_spoiled = kind in TISSUE_FAULTS or (kind in FAULTS and results is None)
            if results is not None and simulated.blood is not simulated.sound_blood:
                truth, _ = outcome(simulated, name, folder, sound=True)
                if truth is not None:
                    is_spoiled = np.abs(np.median(results / truth - 1, axis=1)).max() > SPOILED
            fits[is_spoiled] += 1
            stopped[is_spoiled] += bool(failed)
            causes.update(failed[:1])
    counts = (f"{stopped[spoiled]}/{fits[spoiled]}" for spoiled in (True, False))
    named = ", ".join(f"{name} {count}" for name, count in causes.items())
    return "{:20} {:>8} {:>10}  {}".format(kind, *counts, named)


def real_scans(data):
    """Each real scan with blood, by name, and its published weights if it has any."""
    for tacs in sorted([*data.glob("mc1/**/*_tacs.tsv"), *data.glob("awkward/*/*_tacs.tsv")]):
        stem = "_".join(tacs.name.split("_")[:2])
        blood, sidecar = (next(data.rglob(f"{stem}_{end}")) for end in ("*blood.tsv", "pet.json"))
        yield stem, gk.load_scan(tacs, blood=blood, sidecar=sidecar), None
    for tacs in sorted(data.glob("pbr28/*_tacs.tsv")):
        stem = tacs.name.removesuffix("_tacs.tsv")
        scan = gk.load_scan(tacs, blood=tacs.with_name(f"{stem}_inputfunction.tsv"))
        weights = np.loadtxt(tacs.with_name(f"{stem}_weights.tsv"), skiprows=1, ndmin=2)[:, -1]
        yield stem, scan, weights


def print_real(data):
    for stem, scan, published in real_scans(data):
        stopped = {}
        for name in ARTERIAL:
            for weights in [None] if published is None else [None, published]:
                for delay in ("fit", 0):
                    for check in examined(scan, name, delay, weights)[1]:
                        stopped.setdefault(f"{check} (delay {delay})", {})[name] = None
        found = "; ".join(f"{check}: {' '.join(names)}" for check, names in stopped.items())
        print(f"{stem:24} {found or 'passes with every model'}")


def print_real_uncorrected(data):
    """How many of the real scans are stopped once their blood is left to decay."""
    found = []
    for _, scan, _ in real_scans(data):
        prepared = scan.blood.prepared
        prepared = replace(prepared, blood=prepared.blood.decayed(scan.frames.half_life))
        spoiled = replace(scan, blood=replace(scan.blood, prepared=prepared))
        found.append("blood-decay" in examined(spoiled, "logan")[1])
    print(f"With their blood left to decay, blood-decay stops {sum(found)} of {len(found)}.")


def main(count=20, first=0):
    print(f"{'Fits stopped':20} {'spoiled':>8} {'unspoiled':>10}  first check to fail")
    with TemporaryDirectory() as folder:
        for kind in (*SOUND, *FAULTS):
            print(rates(kind, range(first, first + count), folder), flush=True)
    if DATA.is_dir():
        print_real(DATA)
        print_real_uncorrected(DATA)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
