"""`gpukin demo`: simulate a scan, save it as PET-BIDS, and fit it as a user would."""

from pathlib import Path

from gpukin.api.fit_options import FitOptions
from gpukin.api.run_options import RunOptions
from gpukin.core.progress import Stage
from gpukin.io.staging import staged, writing_to
from gpukin.simulate.anatomy import REGIONS, brain
from gpukin.simulate.phantom import TYPICAL_FRAMES, Phantom
from gpukin.study.simulated_dataset import save_scans
from gpukin.workflows.fit import run_fit


def run_demo(folder: Path, options: RunOptions, stage: Stage) -> list[str]:
    phantom = Phantom(brain((64, 72, 52)), TYPICAL_FRAMES, noise=0.08, backend=options.backend)
    with staged(folder / "scan") as hidden, writing_to(folder):
        save_scans(phantom, 1, options.seed, hidden)
    scan = folder / "scan/sub-01/pet/sub-01_pet.nii.gz"
    labels = folder / "scan/derivatives/truth/sub-01/pet/sub-01_dseg.nii.gz"
    fit = FitOptions.parse({"labels": labels, "reference": "Cerebellum", **options.values()})
    truth = ", ".join(f"{region.name} {region.BPND:g}" for region in REGIONS)
    return [
        f"Simulated {scan}. True BPND, before the scanner's blur: {truth}.",
        *run_fit("srtm2", [scan], folder, fit, stage),
    ]
