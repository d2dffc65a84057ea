"""Turn options that describe a whole study into those of one of its scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpukin.core.errors import InputError
from gpukin.forward.weights import SCHEMES
from gpukin.io.names import find_sidecars, is_image
from gpukin.io.study import Study
from gpukin.workflows.options import FitOptions, option


@dataclass(frozen=True)
class StudyOptions(FitOptions):
    derivatives: Path | None = option(
        "DIR", Path, "Take scans from here, such as PETPrep's output."
    )


def options_for(
    scan: Path, study: Study, options: StudyOptions, needs_blood: bool, runs: Sequence[Path] = ()
) -> FitOptions:
    """Each option that can name a file may instead give part of the name of each scan's own."""
    found: dict[str, Any] = {"sidecar": (*find_sidecars(scan, study.folders[-1]), *options.sidecar)}
    for name in ("mask", "labels", "weights", "reference", "high_binding"):
        given = getattr(options, name)
        if name in ("mask", "labels") and not is_image(scan):
            found[name] = None
        elif given and given not in (*SCHEMES, "counts") and not Path(given).is_file():
            own = study.companion(scan, str(given)) or study.companion(scan, f"label-{given}")
            if not own and name in ("mask", "labels", "weights"):
                raise InputError(f"{scan}: found no file for --{name} with {given} in its name.")
            found[name] = type(given)(own or given)
    if is_image(scan) and not options.mask:
        found["mask"] = study.companion(scan, "desc-brain_mask")
    if needs_blood and not options.blood:
        found["blood"] = tuple(next(filter(None, map(study.blood, runs or [scan])), ()))
        if not found["blood"]:
            raise InputError(f"{scan}: found no *_blood.tsv or *_inputfunction.tsv for it.")
    return replace(options, **found)
