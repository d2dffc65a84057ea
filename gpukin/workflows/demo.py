"""Simulate a scan, save it as PET-BIDS, and fit it as a user would."""

from pathlib import Path

from gpukin.io.staging import staged, writing_to
from gpukin.simulate.anatomy import REGIONS, brain
from gpukin.simulate.phantom import TYPICAL_FRAMES, Phantom
from gpukin.workflows.fit import fit_files
from gpukin.workflows.options import FitOptions, RunOptions, Stage, quietly
from gpukin.workflows.saving import save_scans


def run_demo(folder: Path, run: RunOptions, stage: Stage = quietly) -> list[str]:
    phantom = Phantom(brain((64, 72, 52)), TYPICAL_FRAMES, noise=0.08, backend=run.backend)
    with staged(folder / "scan") as hidden, writing_to(folder):
        save_scans(phantom, 1, run.seed, hidden)
    scan = folder / "scan/sub-01/pet/sub-01_pet.nii.gz"
    labels = folder / "scan/derivatives/truth/sub-01/pet/sub-01_dseg.nii.gz"
    truth = ", ".join(f"{region.name} {region.BPND:g}" for region in REGIONS)
    return [
        f"Simulated {scan}. True BPND, before the scanner's blur: {truth}.",
        *fit_files(
            "srtm2",
            [scan],
            folder,
            FitOptions(labels=labels, reference="Cerebellum", **vars(run)),
            stage,
        ),
    ]
