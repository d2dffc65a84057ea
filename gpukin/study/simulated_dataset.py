"""Save simulated scans as a PET-BIDS data set."""

from functools import partial
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array, to_host
from gpukin.forward.blocks import frame_means
from gpukin.io.confounds import POSE_COLUMNS
from gpukin.io.map_writing import write_volume
from gpukin.io.nifti import Image
from gpukin.io.results import describe_data_set
from gpukin.io.sidecar import HALF_LIVES, write_json
from gpukin.io.table import write_table
from gpukin.simulate.phantom import Phantom

_UNKNOWN = """Manufacturer ManufacturersModelName InjectedMass InjectedMassUnits
SpecificRadioactivity SpecificRadioactivityUnits"""


def save_scans(phantom: Phantom, count: int, seed: int, folder: Path) -> None:
    """One subject for each realization. Labels and the truth go to derivatives/truth."""
    anatomy, frames, blood = phantom.anatomy, phantom.frames, phantom.blood
    grid = Image.blank(anatomy.labels.shape, anatomy.affine)

    def save(path: Path, values: Array) -> None:
        flat = values.T.reshape(*values.shape[3:], -1)
        write_volume(path, grid, np.ones(grid.voxels, bool), flat, 0)

    describe_data_set(folder, "Simulated scans", "raw")
    truth = folder / "derivatives" / "truth"
    describe_data_set(truth, "What was simulated", "derivative")
    has_task = phantom.extent != "none" or phantom.flow != 0
    for number in range(count):
        subject = f"sub-{number + 1:02}"
        scan, known = (root / subject / "pet" for root in (folder, truth))
        for one in (scan, known):
            one.mkdir(parents=True)
        name = f"{subject}_task-release" if has_task else subject
        save(scan / f"{name}_pet.nii.gz", to_host(phantom.scan(seed, number)[0]))
        write_json(
            scan / f"{name}_pet.json",
            _sidecar(phantom) | ({"TaskName": "release"} if has_task else {}),
        )
        early = blood.time <= frames.end[-1] + 10
        columns = {"time": 60 * blood.time[early], "plasma_radioactivity": blood.plasma[early]}
        write_table(scan / f"{name}_recording-manual_blood.tsv", columns)
        units = {"time": {"Units": "s"}, "plasma_radioactivity": {"Units": "Bq/mL"}}
        has = {
            "PlasmaAvail": True,
            "WholeBloodAvail": False,
            "MetaboliteAvail": False,
            "DispersionCorrected": True,
        }
        write_json(scan / f"{name}_recording-manual_blood.json", has | units)
        if has_task:
            start, end = 60 * (np.transpose(phantom.task) - frames.start[0])
            write_table(scan / f"{name}_events.tsv", {"onset": start, "duration": end - start})
            save(known / f"{subject}_meas-drop_mimap.nii.gz", phantom.drop)
            save(known / f"{subject}_meas-pOcc_mimap.nii.gz", phantom.occupancy)
            save(known / f"{subject}_label-released_mask.nii.gz", phantom.released.astype(np.uint8))
        write_table(known / f"{subject}_desc-truth_timeseries.tsv", _time_courses(phantom))
        save(known / f"{subject}_dseg.nii.gz", anatomy.labels)
        lookup: dict[str, list[object]] = {
            "index": [one.label for one in anatomy.regions],
            "name": [one.name for one in anatomy.regions],
        }
        write_table(known / f"{subject}_dseg.tsv", lookup)
        save(known / f"{subject}_meas-BPND_mimap.nii.gz", phantom.parameters["BPND"])
        for label, roles in (("striatum", ("target", "control")), ("reference", ("reference",))):
            save(
                known / f"{subject}_label-{label}_mask.nii.gz",
                anatomy.having(*roles).astype(np.uint8),
            )


def _time_courses(phantom: Phantom) -> dict[str, Array]:
    """By frame: dopamine in nM where it is released, and the head's pose in mm and radians."""
    frames, kinetics = phantom.frames, phantom.kinetics
    course = frame_means(frames, partial(kinetics.release, task=phantom.task))
    columns = {
        "frame_start": 60 * frames.start,
        "frame_end": 60 * frames.end,
        "dopamine": kinetics.basal + phantom.rise * phantom.released.any() * course,
    }
    poses = np.hstack([phantom.poses[:, :3], np.radians(phantom.poses[:, 3:])])
    return columns | dict(zip(POSE_COLUMNS, poses.T, strict=True))


def _sidecar(phantom: Phantom) -> dict[str, object]:
    frames = phantom.frames
    nuclide = next((name for name, life in HALF_LIVES.items() if life == frames.half_life), "n/a")
    return dict.fromkeys(_UNKNOWN.split(), "n/a") | {
        "InjectedRadioactivity": 550,
        "InjectedRadioactivityUnits": "MBq",
        "TracerName": "simulated",
        "TracerRadionuclide": nuclide,
        "RadionuclideHalfLife": 60 * (frames.half_life or 0),
        "Units": "Bq/mL",
        "ModeOfAdministration": "bolus",
        "TimeZero": "12:00:00",
        "ScanStart": 0,
        "InjectionStart": 0,
        "FrameTimesStart": np.round(frames.start * 60, 6).tolist(),
        "FrameDuration": np.round(frames.duration * 60, 6).tolist(),
        "AcquisitionMode": "simulated",
        "ImageDecayCorrected": True,
        "ImageDecayCorrectionTime": 0,
        "ReconMethodName": "none",
        "ReconMethodParameterLabels": ["none"],
        "ReconFilterType": "Gaussian",
        "ReconFilterSize": phantom.blur,
        "AttenuationCorrection": "none needed",
    }
