"""Write an analysis as maps, a table and their sidecars."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError
from gpukin.core.estimates import Fit
from gpukin.core.status import Status, count_statuses
from gpukin.engine.task import spread, thread_count
from gpukin.io.names import ResultNames
from gpukin.io.nifti import write_volume
from gpukin.io.sidecar import read_json, write_json
from gpukin.io.table import write_table
from gpukin.models.registry import PARAMETERS
from gpukin.workflows.analysis import Analysis, Estimates
from gpukin.workflows.options import Stage
from gpukin.workflows.output import SOFTWARE
from gpukin.workflows.scan import Regions, Voxels

_STATISTICS = {
    "se": "Bootstrap standard error",
    "mad": "Median absolute deviation of the replicates",
    "lower": "Lower end of the 95% interval",
    "upper": "Upper end of the 95% interval",
}


def write_results(folder: Path, names: ResultNames, analysis: Analysis, stage: Stage) -> None:
    scan = analysis.scan
    if scan.voxels and analysis.voxels:
        _write_maps(folder, names, analysis, scan.voxels, analysis.voxels, stage)
    if scan.regions and (found := analysis.regions):
        write_table(folder / f"{names.table}.tsv", region_columns(scan.regions, found))
        about = {name: describe(name) for name in found.fit}
        about |= {"_".join(key): describe(*key) for key in found.spreads}
        write_json(folder / f"{names.table}.json", about | _provenance(analysis, found.fit))


def region_columns(regions: Regions, found: Estimates) -> dict[str, list[object]]:
    return {
        "name": list(regions.names),
        **{name: list(values) for name, values in found.fit.items()},
        "status": [Status(code).label for code in found.fit.status],
        **{"_".join(key): list(values) for key, values in found.spreads.items()},
        **({"failed_replicates": found.bootstrap.failed.tolist()} if found.bootstrap else {}),
    }


def protect_others(folder: Path, stage: Path, source: Path) -> None:
    """Refuse to replace results that came from a different input with the same entities."""
    for sidecar in (folder / new.name for new in stage.glob("*.json")):
        if sidecar.is_file():
            earlier = read_json(sidecar).get("Inputs", {}).get("input", source.name)
            if earlier != source.name:
                raise InputError(
                    f"{sidecar}: these are results of {earlier}, which those of {source.name} "
                    "would replace. Fit each into a folder of its own."
                )


def _write_maps(
    folder: Path,
    names: ResultNames,
    analysis: Analysis,
    voxels: Voxels,
    found: Estimates,
    stage: Stage,
) -> None:
    fit = found.fit
    volumes: list[tuple[str, Array, float, Mapping[str, object]]] = [
        (names.map(name), values, np.nan, describe(name)) for name, values in fit.items()
    ]
    volumes += [(names.map(*key), v, np.nan, describe(*key)) for key, v in found.spreads.items()]
    if found.bootstrap:
        volumes.append(
            (names.failed, found.bootstrap.failed, 0, {"Description": "Failed replicates"})
        )
    volumes.append((names.status, fit.status, Status.OUTSIDE_MASK, {"Description": "Status"}))
    if voxels.made_mask:
        volumes.append((names.mask, np.ones_like(fit.status), 0, {"Description": "Head mask"}))
    provenance = _provenance(analysis, fit)

    def write(span: slice) -> None:
        name, values, outside, about = volumes[span.start]
        write_volume(folder / f"{name}.nii.gz", voxels.image, voxels.mask, values, outside)
        write_json(folder / f"{name}.json", {**about, **provenance})

    spread(write, spans(len(volumes), 1), thread_count(), stage("Writing", len(volumes)))
    lookup: dict[str, list[object]] = {
        "index": [status.value for status in Status],
        "name": [status.label for status in Status],
        "description": [status.meaning for status in Status],
    }
    write_table(folder / f"{names.status}.tsv", lookup)


def describe(parameter: str, statistic: str = "") -> dict[str, str]:
    meaning, unit = PARAMETERS[parameter]
    return {
        "Description": f"{_STATISTICS[statistic]} of {parameter}" if statistic else meaning,
        "Units": unit,
    }


def _provenance(analysis: Analysis, fit: Fit) -> dict[str, object]:
    model, settings = analysis.model, analysis.settings
    return {
        "ModelName": model.label,
        "ModelEquation": model.equation,
        **SOFTWARE,
        "Backend": fit.backend,
        "Seed": analysis.options.seed,
        "Inputs": analysis.inputs,
        "Settings": {name: setting.value for name, setting in settings.items()},
        "SettingUnits": {name: setting.unit for name, setting in settings.items() if setting.unit},
        "SettingOrigins": {name: setting.origin for name, setting in settings.items()},
        "StatusCounts": {status.label: n for status, n in count_statuses(fit.status).items()},
        "Notes": analysis.scan.notes,
        "RadionuclideHalfLife": model.frames.half_life and round(model.frames.half_life * 60, 6),
        "InjectionStart": 0,
        "FrameTimesStart": np.round(model.frames.start * 60, 6).tolist(),
        "FrameDuration": np.round(model.frames.duration * 60, 6).tolist(),
        "FrameWeights": model.weights.tolist(),
    }
