"""Whole commands, from start to exit."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import Row, process

GPUKIN = (Path(sys.executable).with_name("gpukin"),)
PYTHON = (sys.executable, "-c")
_MAKE = """
import sys, pathlib, shutil, nibabel as nib, numpy as np
from gpukin.forward.kinetics import bolus, two_tissue
from gpukin.io.table import write_table
from gpukin.simulate.anatomy import brain
from gpukin.simulate.phantom import TYPICAL_FRAMES as frames, Phantom
from gpukin.study.simulated_dataset import save_scans
folder = pathlib.Path(sys.argv[1])
save_scans(Phantom(brain((192, 192, 89)), frames, noise=0.1), 1, 0, folder)
scan = folder / "sub-01/pet"
image = nib.load(scan / "sub-01_pet.nii.gz")
image = nib.Nifti1Image(np.asarray(image.dataobj), image.affine, dtype=np.int16)
nib.save(image, scan / "sub-01_desc-int16_pet.nii.gz")
curves = two_tissue(frames, bolus(), 0.2, np.linspace(0.03, 0.3, 100), 0.05, 0.04)
for i in range(1, 43):
    (own := folder / f"tables/sub-{i}/pet").mkdir(parents=True)
    timing = {"frame_start": frames.start * 60, "frame_end": frames.end * 60}
    write_table(own / f"sub-{i}_tacs.tsv", timing | {f"r{k}": c for k, c in enumerate(curves)})
    for end in ("pet.json", "recording-manual_blood.json", "recording-manual_blood.tsv"):
        shutil.copy(scan / f"sub-01_{end}", own / f"sub-{i}_{end}")
"""


_TIME_CHECKS = """
import atexit, pathlib, sys, time
from gpukin.cli.main import main
from gpukin.scan.checks import Examination
record, spent = pathlib.Path(sys.argv.pop(1)), []
def timed(step):
    def run(*arguments):
        began = time.perf_counter()
        step(*arguments)
        spent.append(time.perf_counter() - began)
    return run
Examination.before_building = timed(Examination.before_building)
Examination.after_building = timed(Examination.after_building)
atexit.register(lambda: record.open("a").write(f"{sum(spent)} "))
main()
"""


def _checks(command, seconds):
    """The share of a command that the checks on its scan take."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "seconds")
        process(*PYTHON, _TIME_CHECKS, record, *command[1:], "--no-report")
        spent = min(map(float, record.read_text().split()))
    return Row("  its checks", 100 * spent / seconds, "%", 10, note=f"{1e3 * spent:.0f} ms")


def run(names):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        process(*PYTHON, _MAKE, folder, runs=1)  # in a process of its own, to keep this one small
        yield from _tables(folder / "tables")
        for kind, pet in (("float32", "sub-01_pet"), ("int16", "sub-01_desc-int16_pet")):
            yield from _image(folder, folder / f"sub-01/pet/{pet}.nii.gz", kind)


def _tables(folder):
    """100 regions. The arterial fit includes the delay."""
    numpy, both = (
        process(*PYTHON, f"import {names}", runs=10)[0] for names in ("numpy", "numpy, nibabel")
    )
    scan, unit = folder / "sub-1/pet", "x numpy, nibabel"
    inputs = {"srtm2": ["--reference", "r99"], "2tc": ["--blood", next(scan.glob("*blood.tsv"))]}
    for model, options in inputs.items():
        fit = (
            *GPUKIN,
            "fit",
            model,
            scan / "sub-1_tacs.tsv",
            *options,
            "-o",
            folder.parent / model,
        )
        seconds, _ = process(*fit, "--no-report", runs=10)
        yield Row(f"fit {model}, table", seconds / both, unit, 3, note=f"{seconds:.2f} s")
        yield _checks(fit, seconds)
        cold, _ = process(
            *fit, "--no-report", runs=1, GPUKIN_CACHE=str(folder.parent / model / "cold")
        )
        yield Row("  its first compile", (cold - seconds) / both, unit)
        yield Row("  its report", (process(*fit)[0] - seconds) / both, unit)

        study = (
            (*GPUKIN, "bids", folder),
            ("participant", "--model", model, "--reference", "r99", "--no-report"),
        )
        process(
            *study[0], folder.parent / f"{model}-1", *study[1], "--participant-label", 1, runs=1
        )
        few, _ = process(
            *study[0], folder.parent / f"{model}-2", *study[1], "--participant-label", 1, 2, runs=1
        )
        many, _ = process(*study[0], folder.parent / f"{model}-42", *study[1], runs=1)
        each = (many - few) / 40
        yield Row(
            "  each further scan of a study",
            each / numpy,
            "x import numpy",
            1,
            note=f"{1e3 * each:.0f} ms",
        )


def _image(folder, pet, kind):
    """Against a process that only loads the 192 x 192 x 89 x 33 file, as float32."""
    load, _ = process(*PYTHON, f"import nibabel; nibabel.load('{pet}').get_fdata(dtype='f4')")
    reference, labels = (
        next(folder.rglob(f"*01_{end}.nii.gz")) for end in ("label-reference_mask", "dseg")
    )
    fit = (*GPUKIN, "fit", "srtm2", pet, "--reference", reference, "-o", out := folder / kind)
    unit = "x nibabel's load"
    for what, options in (("own mask", []), ("--mask", ["--mask", labels])):
        seconds, memory = process(*fit, *options, "--no-report")
        counts = json.loads(next(out.glob("*BPND_mimap.json")).read_text())["StatusCounts"]
        needed, note = (
            sum(counts.values()) * (33 + 6) * 4 / 2**20,
            f"{seconds:.2f} s against {load:.2f} s",
        )
        yield Row(f"fit srtm2, {kind} image, {what}", seconds / load, unit, 1, note=note)
        yield Row("  its memory beyond data and results", memory - needed, "MB", 500)
    yield _checks([*fit, *options], seconds)
    yield Row("  its report", (process(*fit, *options, runs=1)[0] - seconds) / load, unit)

    blood = next(pet.parent.glob("*blood.tsv"))
    fit = (*GPUKIN, "fit", "ma1", pet, "--blood", blood, "-o", out, "--no-report")
    seconds, memory = process(*fit)
    counts = json.loads(next(out.glob("*VT_mimap.json")).read_text())["StatusCounts"]
    needed = sum(counts.values()) * (2 * 33 + 6) * 4 / 2**20
    yield Row(
        f"fit ma1, denoised, {kind} image", seconds / load, unit, 1.5, note=f"{seconds:.2f} s"
    )
    yield Row("  its memory beyond twice the data, and results", memory - needed, "MB", 500)
