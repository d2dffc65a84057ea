"""Small scans on disk, and the command line run on them."""

import csv
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from gpukin.cli.main import main
from validation import truth

AFFINE = np.array([[2.0, 0, 0, -7], [0, 2, 0, -6], [0, 0, 3, -9], [0, 0, 0, 1]])
SHAPE = (8, 7, 6)


def run(*arguments):
    """The exit code, and what went to each stream."""
    out, errors = StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(errors), pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, out.getvalue(), errors.getvalue()


def gpukin(*arguments):
    """Runs a command that must succeed, and gives what it printed."""
    code, out, errors = run(*arguments)
    assert code == 0, errors
    return out


def refused(*arguments):
    """Runs a command that must stop with one message and no output, and gives the message."""
    code, out, errors = run(*arguments)
    assert (code, out, errors.count("Error: ")) == (1, "", 1), errors
    if "-o" in arguments:
        assert not Path(arguments[arguments.index("-o") + 1]).exists()
    return errors


def save_image(path, values, affine=AFFINE):
    nib.save(nib.Nifti1Image(values, affine), path)
    return path


def load_image(path):
    return np.asanyarray(nib.load(path).dataobj)


def save_table(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def load_table(path):
    with Path(path).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return {name: [row[name] for row in rows] for name in rows[0]}


def numbers(cells):
    return np.array([np.nan if cell == "n/a" else float(cell) for cell in cells])


def save_tacs(path, frames, curves, shift=0):
    timing = {"frame_start": frames.start * 60 + shift, "frame_end": frames.end * 60 + shift}
    return save_table(path, timing | curves)


def save_sidecar(path, frames, **changes):
    fields = {
        "TracerRadionuclide": "C11",
        "Units": "Bq/mL",
        "FrameTimesStart": (frames.start * 60).tolist(),
        "FrameDuration": (frames.duration * 60).tolist(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(fields | changes))
    return path


def only(folder, pattern):
    (path,) = Path(folder).rglob(pattern)
    return path


@dataclass
class Study:
    """A noise-free scan: label 1 is the reference, 2 and 3 have BPND 1 and 3, and 0 is empty."""

    folder: Path
    frames: object = truth.FRAMES

    def __post_init__(self):
        self.labels = np.zeros(SHAPE, np.int16)
        self.labels[1:7, 1:6, 1:5] = 1
        self.labels[3:7, 1:6, 1:5] = 2
        self.labels[5:7, 1:4, 1:3] = 3
        self.bpnd = np.array([np.nan, 0, 1, 3])[self.labels]
        self.curves = 1000 * truth.target(
            self.frames, np.array([0.0, 1, 0.9, 1.2]), np.r_[0, 0, 1, 3]
        )
        self.curves[0] = 0
        self.activity = self.curves[self.labels].astype(np.float32)
        self.pet = save_image(self.folder / "sub-01_pet.nii.gz", self.activity)
        self.sidecar = save_sidecar(self.folder / "sub-01_pet.json", self.frames)
        self.reference = save_image(self.folder / "ref.nii.gz", np.uint8(self.labels == 1))
        self.dseg = save_image(self.folder / "dseg.nii.gz", self.labels)
        self.regions = dict(zip(("Cerebellum", "Cortex", "Putamen"), self.curves[1:], strict=True))
        self.tacs = save_tacs(self.folder / "sub-01_tacs.tsv", self.frames, self.regions)
        self.runs = 0

    def command(self, *options, model="srtm2", source=None):
        self.runs += 1
        self.out = self.folder / f"out{self.runs}"
        default = ["--reference", self.reference if source is None else "Cerebellum"]
        return ["fit", model, source or self.pet, "-o", self.out, "--no-report", *default, *options]

    def fit(self, *options, **named):
        """BPND as a map or, for a table, as a column."""
        self.said = gpukin(*self.command(*options, **named))
        if "source" in named:
            return numbers(load_table(only(self.out, "*_kinpar.tsv"))["BPND"])
        return load_image(only(self.out, "*meas-BPND_mimap.nii.gz"))

    def refused(self, *options, **named):
        return refused(*self.command(*options, **named))
