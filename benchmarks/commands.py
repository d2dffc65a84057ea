"""Whole commands, from start to exit."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import Row, process

GPUKIN = (Path(sys.executable).with_name("gpukin"),)
PYTHON = (sys.executable, "-c")
_MAKE = """
import sys, pathlib, nibabel as nib, numpy as np
from gpukin.simulate.phantom import simulate_phantom
from gpukin.workflows.demo import save_phantom
folder, phantom = pathlib.Path(sys.argv[1]), simulate_phantom((192, 192, 89))
save_phantom(phantom, folder)
for name, mask in (("mask", phantom.labels > 0), ("reference", phantom.labels == 6)):
    nib.save(nib.Nifti1Image(np.uint8(mask), phantom.affine), folder / f"{name}.nii.gz")
"""


def run(names):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        process(*PYTHON, _MAKE, folder, runs=1)  # in a process of its own, to keep this one small
        yield from _image(folder, folder / "sub-demo_pet.nii.gz", "float32")


def _image(folder, pet, kind):
    """Against a process that only loads the 192 x 192 x 89 x 33 file, in its stored type."""
    load, _ = process(
        *PYTHON, f"import nibabel, numpy; numpy.asarray(nibabel.load('{pet}').dataobj)"
    )
    fit = (*GPUKIN, "fit", "srtm2", pet, "--reference", folder / "reference.nii.gz", "-o", folder)
    for what, options in (("own mask", []), ("--mask", ["--mask", folder / "mask.nii.gz"])):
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
