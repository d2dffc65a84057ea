"""Whole commands, from start to exit."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import Row, process

GPUKIN = (Path(sys.executable).with_name("gpukin"),)
PYTHON = (sys.executable, "-c")
_MAKE = """
import sys, pathlib
from gpukin.simulate.anatomy import brain
from gpukin.simulate.phantom import TYPICAL_FRAMES, Phantom
from gpukin.workflows.saving import save_scans
phantom = Phantom(brain((192, 192, 89)), TYPICAL_FRAMES, noise=0.1)
save_scans(phantom, 1, 0, pathlib.Path(sys.argv[1]))
"""


def run(names):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        process(*PYTHON, _MAKE, folder, runs=1)  # in a process of its own, to keep this one small
        yield from _image(folder, next(folder.rglob("*_pet.nii.gz")), "float32")


def _image(folder, pet, kind):
    """Against a process that only loads the 192 x 192 x 89 x 33 file, in its stored type."""
    load, _ = process(
        *PYTHON, f"import nibabel, numpy; numpy.asarray(nibabel.load('{pet}').dataobj)"
    )
    fit = (
        *GPUKIN,
        "fit",
        "srtm2",
        pet,
        "--reference",
        next(folder.rglob("*reference_mask*")),
        "-o",
        folder,
    )
    for what, options in (
        ("own mask", []),
        ("--mask", ["--mask", next(folder.rglob("*01_dseg.nii.gz"))]),
    ):
        seconds, memory = process(*fit, *options, "--no-report")
        counts = json.loads(next(folder.glob("*BPND_mimap.json")).read_text())["StatusCounts"]
        needed = sum(counts.values()) * (33 + 6) * 4 / 2**20
        note = f"{seconds:.2f} s against {load:.2f} s"
        yield Row(
            f"fit srtm2, {kind} image, {what}", seconds / load, "x nibabel's load", 1, note=note
        )
        yield Row("  its memory beyond data and results", memory - needed, "MB", 500)
    with_report, _ = process(*fit, *options)
    yield Row("  its report", (with_report - seconds) / load, "x nibabel's load")
