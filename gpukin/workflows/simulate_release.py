"""The detection and magnitude studies: the release detectors on phantom scans."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpukin.core.errors import InputError
from gpukin.release.detect import METHODS
from gpukin.simulate.phantom import EXTENTS
from gpukin.simulate.sensitivity import RATES, core_of, sensitivities, statistics
from gpukin.workflows.cluster import ClusterOptions, each
from gpukin.workflows.options import Stage
from gpukin.workflows.study_file import (
    PHANTOM_PARTS,
    DetectionPart,
    StudyFile,
    Tables,
)

_BATCH = 25  # scans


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


def detection_study(file: StudyFile, options: ClusterOptions, stage: Stage) -> Tables:
    part, phantom = (
        file.top(DetectionPart, *PHANTOM_PARTS),
        file.phantom(options.backend, whole=False),
    )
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


def magnitude_study(file: StudyFile, options: ClusterOptions, stage: Stage) -> Tables:
    part, phantom = (
        file.top(DetectionPart, *PHANTOM_PARTS),
        file.phantom(options.backend, whole=False),
    )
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
