"""A total-body image of 344 x 344 x 640 x 33, 10 GB as float32, under a cap on memory."""

import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from benchmarks import cases
from benchmarks.commands import GPUKIN
from benchmarks.timing import Row, process
from gpukin.io.sidecar import write_json
from gpukin.io.table import write_table

_SHAPE = (344, 344, 640)


def run(names):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        process(sys.executable, "-m", "benchmarks.large", folder, runs=1)
        voxels = int(_body().sum()) * _SHAPE[2]
        inputs = ("--reference", folder / "reference.tsv", "--mask", folder / "mask.nii.gz")
        fit = (*GPUKIN, "fit", "srtm2", folder / "body.nii.gz", *inputs, "-o", folder)
        for method, copies in (("none", 1), ("adaptive", 2)):
            needed = voxels * (copies * 33 + 6) * 4 / 2**20
            capped = ("sh", "-c", f'ulimit -d {int(needed + 1000) << 10}; exec "$@"', "sh")
            seconds, memory = process(*capped, *fit, "--denoise", method, "--no-report", runs=1)
            note = f"{needed:,.0f} MB of data and results; {seconds:.0f} s for {voxels:,} voxels"
            what = f"fit srtm2 --denoise {method}: memory beyond data and results"
            yield Row(what, memory - needed, "MB", 500, note=note)


def _body():
    x, y = np.ogrid[-172:172, -172:172]
    return (x / 95) ** 2 + (y / 60) ** 2 < 1


if __name__ == "__main__":
    folder, frames, body = Path(sys.argv[1]), cases.frames_of(33), _body()
    mask = nib.Nifti1Image(
        np.broadcast_to(np.uint8(body)[..., None], _SHAPE), np.diag([2.0, 2, 2, 1])
    )
    nib.save(mask, folder / "mask.nii.gz")
    header = mask.header.copy()
    header.set_data_shape((*_SHAPE, 33))
    header.set_data_dtype("f4")
    with igzip.open(folder / "body.nii.gz", "wb", 1) as file:
        header.write_to(file)
        curves, random = cases.curves("srtm2", frames, int(body.sum())), np.random.default_rng(0)
        for values in curves.T:
            plane = np.zeros(body.shape, "f4", order="F")
            for _ in range(_SHAPE[2]):
                plane[body] = values * (1 + 0.1 * random.standard_normal(len(values), "f4"))
                file.write(plane.tobytes("F"))
    start, end = 60 * frames.start, 60 * frames.end
    write_json(
        folder / "body.json", {"FrameTimesStart": list(start), "FrameDuration": list(end - start)}
    )
    write_table(
        folder / "reference.tsv",
        {
            "frame_start": start,
            "frame_end": end,
            "reference": cases.model("srtm2", frames).reference,
        },
    )
