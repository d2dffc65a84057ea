"""The detection and magnitude studies: the release detectors on phantom scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpukin.analysis.simulation_file import PHANTOM_PARTS, DetectionPart, Share, StudyFile, Tables
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.progress import Stage
from gpukin.models.ntpet import PEAKS
from gpukin.simulate.sensitivity import JOINT_T, RATES, core_of, sensitivities, statistics

_BATCH = 25  # scans in one job
_CONDITION_STRIDE = 1000  # between the first realizations of conditions: the most that one has


@dataclass(frozen=True)
class _Simulator:
    """Simulates and analyses the scans of a study. It is small enough to send to workers."""

    file: StudyFile
    part: DetectionPart
    backend: str
    peaks: Sequence[float] = PEAKS

    def conditions(
        self, changes: list[dict[str, Any]], share: Share, stage: Stage
    ) -> list[dict[str, Array]]:
        """The statistics under each change of the phantom. Every scan has its own realization."""
        jobs = []
        for i, change in enumerate(changes):
            own = range(i * _CONDITION_STRIDE, i * _CONDITION_STRIDE + self.part.realizations)
            jobs += [(change, own[first : first + _BATCH]) for first in range(0, len(own), _BATCH)]
        batches = list(share(self._batch, jobs, stage("Simulating", len(jobs))))
        each = len(jobs) // len(changes)
        return [
            {name: np.vstack([one[name] for one in batches[i : i + each]]) for name in batches[0]}
            for i in range(0, len(jobs), each)
        ]

    def _batch(self, job: tuple[dict[str, Any], range]) -> dict[str, Array]:
        change, realizations = job
        phantom, part = replace(self.file.phantom(self.backend, whole=False), **change), self.part
        return statistics(phantom, part.methods, realizations, part.seed, part.denoise, self.peaks)


def detection_study(file: StudyFile, backend: str, share: Share, stage: Stage) -> Tables:
    """Each method's sensitivity at 5% false positives, and its ROC curve."""
    part = file.top(DetectionPart, *PHANTOM_PARTS)
    phantom = file.phantom(backend, whole=False)
    changes = [{"extent": extent} for extent in ("none", *part.extents)]
    at_rest, *with_release = _Simulator(file, part, backend).conditions(changes, share, stage)
    tables: Tables = {"detection": [], "detection_roc": []}
    for extent, found in zip(part.extents, with_release, strict=True):
        released = replace(phantom, extent=extent)
        results = sensitivities(released, found, at_rest, part.methods)
        voxels = released.released[core_of(released)]
        for (threshold, method), result in results.items():
            labels = {"extent": extent, "threshold": threshold, "method": method}
            row: dict[str, Any] = {"sensitivity": result.value, "se": result.resampled.std()}
            if hybrid := results.get((threshold, "rsd-hybrid")):
                row["over_hybrid"] = result.value - hybrid.value
                row["over_hybrid_se"] = np.std(result.resampled - hybrid.resampled)
            row["mean"] = np.nanmean(found[method][:, voxels])
            row["mean_at_rest"] = np.nanmean(at_rest[method][:, voxels])
            tables["detection"].append(labels | row)
            for rate, sensitivity in zip(100 * RATES, result.curve, strict=True):
                point = {"false_positives": rate, "sensitivity": sensitivity}
                tables["detection_roc"].append(labels | point)
    return tables


def magnitude_study(file: StudyFile, backend: str, share: Share, stage: Stage) -> Tables:
    """Each method's measure of release, against the true fall of the curves."""
    part = file.top(DetectionPart, *PHANTOM_PARTS)
    phantom = file.phantom(backend, whole=False)
    core = core_of(phantom)
    voxels = phantom.released[core]
    if not voxels.any():
        raise InputError(
            "[phantom]: extent must be localized, mid or full, with voxels inside the edge."
        )
    simulator = _Simulator(file, part, backend, [phantom.kinetics.peak])
    conditions = simulator.conditions([{"rise": rise} for rise in part.rises], share, stage)
    measures = {"gamma": "lp-ntpet gamma", "lp-ntpet": "lp-ntpet F"}
    rows = []
    for rise, found in zip(part.rises, conditions, strict=True):
        drop = replace(phantom, rise=rise).drop[core][voxels].mean()
        found.pop(JOINT_T, None)
        for name, values in found.items():
            own = values[:, voxels]
            rows.append(
                {
                    "measure": measures.get(name, f"{name} beta"),
                    "rise": rise,
                    "true_drop": drop,
                    "mean": np.nanmean(own),
                    "se": np.nanmean(own, axis=1).std() / np.sqrt(max(len(own) - 1, 1)),
                    "voxel_sd": np.nanstd(own),
                }
            )
    return {"magnitude": sorted(rows, key=lambda row: str(row["measure"]))}
