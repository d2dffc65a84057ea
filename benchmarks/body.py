"""The body phantom of 344 x 344 x 640 voxels, from its file to its maps and report."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import GPUKIN
from benchmarks.timing import Row, process

_FRAMES, _RESULTS = 32, 15  # the results include the coefficients that give the fitted curves


def run(names):
    each = {}
    for coarseness in (2, 1):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            process(sys.executable, "-m", "validation.body_phantom", folder, coarseness, runs=1)
            pet, labels = folder / "body_pet.nii.gz", folder / "body_dseg.nii.gz"
            fit = ("fit", "best", pet, "--labels", labels, "--blood-from", "Blood", "-o", folder)
            seconds, memory = process(*GPUKIN, *fit, runs=coarseness)
            sidecar = json.loads(next(folder.glob("*Ki_mimap.json")).read_text())
            voxels = sum(sidecar["StatusCounts"].values())
            needed = voxels * (2 * _FRAMES + _RESULTS) * 4 / 2**20
            note = f"{needed:,.0f} MB of data and results; {seconds:.0f} s for {voxels:,} voxels"
            yield Row(
                "fit best: memory beyond data and results", memory - needed, "MB", 500, note=note
            )
            each[coarseness] = seconds / voxels
    yield Row("  its time for each voxel", each[1] / each[2], "x an eighth of the size", 1.25)
