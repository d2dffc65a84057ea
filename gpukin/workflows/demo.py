"""Simulate a scan, save it as PET-BIDS, and fit it as a user would."""

from pathlib import Path

import nibabel as nib

from gpukin.io.sidecar import write_json
from gpukin.io.staging import staged, writing_to
from gpukin.io.table import write_table
from gpukin.simulate.phantom import REGIONS, Phantom, simulate_phantom
from gpukin.workflows.fit import fit_files
from gpukin.workflows.options import FitOptions, RunOptions, Stage, quietly


def save_phantom(phantom: Phantom, folder: Path) -> tuple[Path, Path]:
    """Gives the paths of the scan and of its labels."""
    scan, labels = "sub-demo_pet", "sub-demo_dseg"
    sidecar = {
        "TracerName": "simulated",
        "TracerRadionuclide": "C11",
        "Units": "Bq/mL",
        "InjectionStart": 0,
        "ImageDecayCorrected": True,
        "FrameTimesStart": (phantom.frames.start * 60).tolist(),
        "FrameDuration": (phantom.frames.duration * 60).tolist(),
    }
    lookup = {"index": range(1, len(REGIONS) + 1), "name": REGIONS}
    with staged(folder) as stage, writing_to(folder):
        for name, data in ((scan, phantom.activity), (labels, phantom.labels)):
            nib.save(nib.Nifti1Image(data, phantom.affine), stage / f"{name}.nii.gz")
        write_json(stage / f"{scan}.json", sidecar)
        write_table(stage / f"{labels}.tsv", lookup)
    return folder / f"{scan}.nii.gz", folder / f"{labels}.nii.gz"


def run_demo(folder: Path, run: RunOptions, stage: Stage = quietly) -> list[str]:
    scan, labels = save_phantom(simulate_phantom(seed=run.seed), folder / "scan")
    options = FitOptions(labels=labels, reference="Cerebellum", **vars(run))
    truth = ", ".join(f"{name} {bpnd:g}" for name, (_, bpnd) in REGIONS.items())
    return [
        f"Simulated {scan}. True BPND, before the scanner's blur: {truth}.",
        *fit_files("srtm2", scan, folder, options, stage),
    ]
