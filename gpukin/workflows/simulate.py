"""Run a simulation study, and write its tables and its report."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.engine.backends import get_backend
from gpukin.forward.kinetics import two_tissue
from gpukin.forward.noise import frame_noise
from gpukin.io.table import by_column, write_table
from gpukin.models.registry import MODELS, arguments_of, construct
from gpukin.release.detect import METHODS
from gpukin.simulate.detection import RATES, core_of, sensitivities, statistics
from gpukin.simulate.phantom import EXTENTS
from gpukin.simulate.recovery import coverage, recover
from gpukin.workflows.cluster import ClusterOptions, each
from gpukin.workflows.options import Stage, quietly
from gpukin.workflows.output import output_to
from gpukin.workflows.saving import save_scans
from gpukin.workflows.study_file import (
    DetectionPart,
    RecoveryPart,
    ScansPart,
    StudyFile,
    TissuePart,
)

Tables = dict[str, list[dict[str, Any]]]
_PHANTOM = ("scan", "phantom", "kinetics", "regions")
_BATCH = 25  # scans


def simulate(
    study: str | Path | Mapping[str, Any],
    folder: str | Path,
    options: ClusterOptions = ClusterOptions(),  # noqa: B008
    stage: Stage = quietly,
) -> dict[str, dict[str, list[object]]]:
    """Run a study: a TOML file, a ready one's name, or the same as a dict. Gives its tables.

    A seed in `options` replaces the study's own.
    """
    get_backend(options.backend)
    file = StudyFile(study) if isinstance(study, Mapping) else StudyFile.open(study)
    if options.seed:
        file = replace(file, tables={**file.tables, "seed": options.seed})
    with (
        output_to(Path(folder), options) as output,
        blame("the study" if isinstance(study, Mapping) else study),
    ):
        if (kind := file.kind) == "scans":
            part = file.top(ScansPart, *_PHANTOM)
            save_scans(
                file.phantom(options.backend, whole=True),
                part.realizations,
                part.seed,
                output.stage,
            )
            return {}
        run = {"recovery": _recovery, "detection": _detection, "magnitude": _magnitude}[kind]
        tables = {name: by_column(rows) for name, rows in run(file, options, stage).items()}
        for name, columns in tables.items():
            write_table(output.stage / f"{name}.tsv", columns)
        output.describe(kind, {"Study": file.tables})

        def render() -> str:
            from gpukin.workflows.simulate_report import study_report

            return study_report(kind, tables, file.tables)

        output.report(kind, render)
    return tables


def simulate_file(study: Path, folder: Path, options: ClusterOptions, stage: Stage) -> list[str]:
    simulate(study, folder, options, stage)
    return [f"Results are in {folder}"]


def _recovery(file: StudyFile, options: ClusterOptions, stage: Stage) -> Tables:
    part = file.top(RecoveryPart, "scan", "tissue")
    end = file.recovery_scan()[0].end[-1]
    if not part.models:
        raise InputError(f"models: list some of {', '.join(MODELS)}.")
    if max(part.lengths or [0]) > end + 1e-6 or 0 < part.replicates < 10:
        raise InputError(
            f"lengths must be at most the scan's {end:g} min, and replicates 0 or from 10."
        )
    cells = list(product(part.models, part.lengths or [float(end)], part.noise or [0.1]))
    work = partial(_recovery_cell, file, part, options.backend)
    return {
        "recovery": [
            row for rows in each(work, cells, options, stage("Fitting", len(cells))) for row in rows
        ]
    }


def _recovery_cell(
    file: StudyFile, part: RecoveryPart, backend: str, cell: tuple[str, float, float]
) -> list[dict[str, Any]]:
    (name, length, level), own, (frames, blood) = (
        cell,
        file.part(TissuePart, "tissue"),
        file.recovery_scan(),
    )
    curve = two_tissue(frames, blood, own.K1, own.k2, own.k3, own.k4, own.vb)
    spread, kept = frame_noise(frames, curve, level), frames.within((0, length))
    reference = two_tissue(frames[kept], blood, own.reference_K1, own.reference_k2, vb=own.vb)
    trapped = own.k3 > 0 and own.k4 == 0
    needs = arguments_of(MODELS[name])
    with blame(f"{name} at {length:g} min"):
        model = construct(
            MODELS[name],
            frames=frames[kept],
            blood=blood,
            reference=None if "blood" in needs else reference,
            vb=own.vb,
            irreversible=trapped,
            k2prime=own.reference_k2,
            tstar=part.tstar if "tstar" in needs and needs["tstar"].default is not None else None,
            window=(part.tstar, length),
            task=(length / 2, length / 2 + 10),
        )
    truth = {
        "K1": own.K1,
        "R1": own.K1 / own.reference_K1,
        "gamma": 0.0,
        "Ki": own.K1 * own.k3 / (own.k2 + own.k3) * trapped,
    }
    if not trapped:
        truth["VT"] = own.K1 / own.k2 * (1 + (own.k3 and own.k3 / own.k4))
        truth["BPND"] = truth["VT"] * own.reference_k2 / own.reference_K1 - 1
        truth["SUVR"] = truth["BPND"] + 1
    shared = model, curve[kept], spread[kept], truth
    found = recover(*shared, part.curves, part.seed, backend)
    held = (
        coverage(*shared, part.coverage_curves, part.replicates, part.seed, backend)
        if part.replicates
        else {}
    )
    labels = {"model": name, "length": length, "noise": level}
    return [
        labels | {"parameter": k} | row | {"coverage_percent": held.get(k, np.nan)}
        for k, row in found.items()
    ]


def _conditions(
    file: StudyFile,
    part: DetectionPart,
    changes: list[dict[str, Any]],
    peaks: dict[str, Any],
    options: ClusterOptions,
    stage: Stage,
) -> list[dict[str, Any]]:
    """The statistics of each condition. Every scan of the study has a realization of its own."""
    count, methods = part.realizations, part.methods or list(METHODS)
    jobs = [
        (change, range(1000 * i + first, 1000 * i + min(first + _BATCH, count)))
        for i, change in enumerate(changes)
        for first in range(0, count, _BATCH)
    ]
    work = partial(_batch, file, methods, part, peaks, options.backend)
    found = list(each(work, jobs, options, stage("Simulating", len(jobs))))
    per = len(jobs) // len(changes)
    return [
        {k: np.vstack([one[k] for one in found[i : i + per]]) for k in found[0]}
        for i in range(0, len(jobs), per)
    ]


def _batch(
    file: StudyFile,
    methods: list[str],
    part: DetectionPart,
    peaks: dict[str, Any],
    backend: str,
    job: tuple[dict[str, Any], range],
) -> dict[str, Any]:
    phantom = replace(file.phantom(backend, whole=False), **job[0])
    return statistics(phantom, methods, job[1], part.seed, part.denoise, **peaks)


def _detection(file: StudyFile, options: ClusterOptions, stage: Stage) -> Tables:
    part, phantom = file.top(DetectionPart, *_PHANTOM), file.phantom(options.backend, whole=False)
    methods, extents = part.methods or list(METHODS), part.extents or list(EXTENTS)[1:]
    rest, *found = _conditions(
        file, part, [{"extent": one} for one in ("none", *extents)], {}, options, stage
    )
    tables: Tables = {"detection": [], "detection_roc": []}
    for extent, one in zip(extents, found, strict=True):
        released = replace(phantom, extent=extent)
        results, voxels = (
            sensitivities(released, one, rest, methods),
            released.released[core_of(released)],
        )
        for (threshold, method), result in results.items():
            labels = {"extent": extent, "threshold": threshold, "method": method}
            row: dict[str, Any] = labels | {
                "sensitivity": result.value,
                "se": result.resampled.std(),
            }
            if hybrid := results.get((threshold, "rsd-hybrid")):
                row |= {
                    "over_hybrid": result.value - hybrid.value,
                    "over_hybrid_se": np.std(result.resampled - hybrid.resampled),
                }
            means = {
                "mean": np.nanmean(one[method][:, voxels]),
                "mean_at_rest": np.nanmean(rest[method][:, voxels]),
            }
            tables["detection"].append(row | means)
            pairs = zip(100 * RATES, result.curve, strict=True)
            tables["detection_roc"] += [
                labels | {"false_positives": x, "sensitivity": y} for x, y in pairs
            ]
    return tables


def _magnitude(file: StudyFile, options: ClusterOptions, stage: Stage) -> Tables:
    part, phantom = file.top(DetectionPart, *_PHANTOM), file.phantom(options.backend, whole=False)
    rises, core = part.rises or [0.0, 100, 200, 300, 400], core_of(phantom)
    if not (voxels := phantom.released[core]).any():
        raise InputError(
            "[phantom]: extent must be localized, mid or full, with voxels inside the edge."
        )
    found = _conditions(
        file,
        part,
        [{"rise": one} for one in rises],
        {"peaks": [phantom.kinetics.peak]},
        options,
        stage,
    )
    rows = []
    for rise, one in zip(rises, found, strict=True):
        drop = replace(phantom, rise=rise).drop[core][voxels].mean()
        for name, values in one.items():
            measure = {"gamma": "lp-ntpet gamma", "lp-ntpet": "lp-ntpet F"}.get(
                name, f"{name} beta"
            )
            own = values[:, voxels]
            spread = {
                "se": np.nanmean(own, axis=1).std() / np.sqrt(max(len(own) - 1, 1)),
                "voxel_sd": np.nanstd(own),
            }
            rows.append(
                {"measure": measure, "rise": rise, "true_drop": drop, "mean": np.nanmean(own)}
                | spread
            )
    return {"magnitude": sorted(rows, key=lambda row: str(row["measure"]))}
