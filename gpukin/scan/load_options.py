"""The options that say how a scan is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gpukin.blood import shapes
from gpukin.core.options import Options, file_in, option
from gpukin.io.nifti import ImageSource, image_source


def _sidecars(given: Any, folder: Path) -> tuple[Path | Mapping[str, Any], ...]:
    several = given if isinstance(given, list | tuple) else [given]
    return tuple(one if isinstance(one, Mapping) else file_in(folder, one) for one in several)


def _blood_fit(about: str, methods: Mapping[str, Any]) -> Any:
    kind = Literal[tuple(methods)]  # type: ignore[valid-type]
    return option(about, "NAME", "interpolate", kind=kind, serves="blood")


@dataclass(frozen=True)
class ScanOptions(Options):
    """Which frames and voxels of a scan are read."""

    sidecar: tuple[Path | Mapping[str, Any], ...] = option(
        "The frame times. Default: found by the scan's BIDS name.",
        "JSON",
        (),
        read=_sidecars,
        repeats=True,
    )
    mask: ImageSource | None = option(
        "Voxels to fit. Default: made from the data.", "NIFTI", read=image_source
    )
    labels: ImageSource | None = option(
        "A label image, whose regions are fitted or named.", "DSEG", read=image_source
    )
    window: tuple[float, float] | None = option("Use only these minutes.", "A:B")


@dataclass(frozen=True)
class BloodOptions(Options):
    """How blood files become an input function."""

    blood: tuple[Path, ...] = option(
        "Blood samples; repeat to merge.", "FILE", (), repeats=True, serves="blood"
    )
    blood_units: str | None = option("In place of what the files state.", "UNIT", serves="blood")
    dispersion: float = option("Undo the sampler's dispersion.", "SECONDS", 0, serves="blood")
    parent_fit: str = _blood_fit("The fit of the parent fraction.", shapes.PARENT_FITS)
    ratio_fit: str = _blood_fit("The fit of plasma over whole blood.", shapes.RATIO_FITS)
    input_fit: str = _blood_fit("The fit of parent in plasma.", shapes.INPUT_FITS)


@dataclass(frozen=True)
class LoadOptions(BloodOptions, ScanOptions):
    """All the options of `load_scan`."""
