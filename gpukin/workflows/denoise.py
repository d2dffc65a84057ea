"""Denoise a dynamic image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.core.errors import InputError
from gpukin.engine.backends import check_backend
from gpukin.io.dynamic import read_curves
from gpukin.io.names import entities, find_sidecars
from gpukin.io.nifti import Image, write_volume
from gpukin.io.sidecar import Sidecar
from gpukin.io.volumes import read_labels
from gpukin.release.ihypr import Denoiser
from gpukin.workflows.options import RunOptions, Stage, number, option, quietly, whole
from gpukin.workflows.output import output_to

_MAX_VALUES = 1 << 30
_CARRIED = (
    "Frame",
    "Injection",
    "Tracer",
    "Radionuclide",
    "ImageDecay",
    "Units",
    "TimeZero",
    "ScanStart",
)


@dataclass(frozen=True)
class DenoiseOptions(RunOptions):
    labels: Path | None = option(
        "DSEG", Path, "Regions for the first composite. Default: clusters."
    )
    fwhm: float = option("MM", number, "Of the filter in space. Default: 7.2.", Denoiser.fwhm)
    fwhm_frames: float = option(
        "FRAMES", number, "Of the filter in time. Default: 2.", Denoiser.frames
    )
    iterations: int = option("N", whole, "Default: 1.", Denoiser.iterations)


def denoise_file(
    source: Path, folder: Path, options: DenoiseOptions, stage: Stage = quietly
) -> list[str]:
    image = Image.open(source)
    if image.volumes < 2 or image.voxels * image.volumes > _MAX_VALUES:
        raise InputError(f"{source}: denoising needs a 4D image of at most {_MAX_VALUES:,} values.")
    name = "_".join(
        [*(part for part in entities(source) if not part.startswith("desc-")), "desc-denoised_pet"]
    )
    if (folder / f"{name}.nii.gz").resolve() == source.resolve():
        raise InputError(f"{source}: the result would replace it. Choose another output folder.")
    check_backend(options.backend)
    labels = (
        read_labels(options.labels, image).reshape(image.shape, order="F")
        if options.labels
        else None
    )
    fields, everything = Sidecar.read(find_sidecars(source)).fields, np.ones(image.voxels, bool)
    denoiser = Denoiser(image.voxel_size, options.fwhm, options.fwhm_frames, options.iterations)
    with output_to(folder, options) as output:
        (values,) = read_curves(
            image, slice(None), [everything], stage("Reading", image.voxels * image.volumes)
        )
        result = denoiser(values.reshape(-1, *image.shape[::-1]).T, labels, options.backend)
        write_volume(
            output.stage / f"{name}.nii.gz",
            image,
            everything,
            result.T.reshape(values.shape),
            np.nan,
        )
        output.describe(
            name, {key: value for key, value in fields.items() if key.startswith(_CARRIED)}
        )
    return [f"Wrote {folder / name}.nii.gz"]
