"""A delay for each voxel, and a held k4 or K1/k2, against the same model with neither."""

import os
import time
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import cases
from benchmarks.timing import Row
from validation.delayed_tissues import Scan, noisy, tissues
from validation.delays import model

SCHEDULES = ("29 frames, from 10 s", "66 frames, from 2 s")
EACH = {"delay": "each"}
CASES = [
    ("2tc irreversible", "fit", EACH),
    ("2tc irreversible", 0.05, EACH),
    ("2tc", "fit", EACH),
    ("2tc", 0.05, EACH),
    ("1tc", "fit", EACH),
    ("1tc", 0.05, EACH),
    ("2tc", "fit", {"k4": 0.03}),
    ("2tc", "fit", {"vnd": 0.5}),
]
MOST = 6
"""The target for a delay each, in times the fit with one delay."""
KMAP = 197
"""The voxels that KMAP-C fits in a second on a core, by the first of the cases."""


def run(names):
    for schedule in SCHEDULES:
        scan = Scan.of(schedule, "usual")
        for name, vb, settings in (case for case in CASES if case[0].split()[0] in names):
            has_delay = settings is EACH
            build = partial(model, name, scan.frames, scan.blood, vb=vb, delay=None)
            searched, tacs = build(**settings), _voxels(scan, name, latest=35 * has_delay)
            cases.check(searched, tacs, "cpu")
            seconds = _per_voxel(searched, tacs)
            ratio = seconds / _per_voxel(build(), _voxels(scan, name, latest=0))
            note = f"{1 / seconds:,.0f} voxels/s on a core"
            if name == "2tc irreversible" and vb == "fit":
                note += f", which is {1 / seconds / KMAP:,.0f} times KMAP"
            what = f"{name}, VB {vb}, {next(iter(settings))}, {len(scan.frames)} frames"
            yield Row(what, ratio, "times", MOST if has_delay else None, note=note)


def _voxels(scan, name, latest):
    """Noisy curves whose delays reach to so many seconds, in frame-major float32."""
    rng = np.random.default_rng(0)
    clean = scan.curves(tissues(name, 500, rng, delays=(0, latest)))
    return np.asfortranarray(noisy(scan.frames, rng.choice(clean, 40_000), 0.03, rng), np.float32)


def _per_voxel(one, tacs):
    """The least processor time of a few fits on one core."""
    times = []
    with patch.dict(os.environ, GPUKIN_THREADS="1"):
        for _ in range(4):
            began = time.process_time()
            one.fit(tacs, "cpu")
            times.append(time.process_time() - began)
    return min(times) / len(tacs)
