"""The options that say how blood is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gpukin.blood import shapes
from gpukin.core.options import Options, option


def _blood_fit(about: str, methods: Mapping[str, Any]) -> Any:
    kind = Literal[tuple(methods)]  # type: ignore[valid-type]
    return option(about, "NAME", "interpolate", kind=kind, serves="blood")


@dataclass(frozen=True)
class BloodOptions(Options):
    """How blood files become an input function."""

    blood: tuple[Path, ...] = option(
        "Blood samples; repeat to merge.", "FILE", (), repeats=True, serves="blood"
    )
    blood_units: str | None = option("In place of what the files state.", "UNIT", serves="blood")
    blood_decay: Literal["timezero", "injection", "uncorrected"] = option(
        "The moment to which the blood is decay-corrected.", "WHEN", "timezero", serves="blood"
    )
    dispersion: float | None = option(
        "Undo the sampler's dispersion. Default: its DispersionConstant.", "SECONDS", serves="blood"
    )
    parent_fit: str = _blood_fit("The fit of the parent fraction.", shapes.PARENT_FITS)
    ratio_fit: str = _blood_fit("The fit of plasma over whole blood.", shapes.RATIO_FITS)
    input_fit: str = _blood_fit("The fit of parent in plasma.", shapes.INPUT_FITS)
