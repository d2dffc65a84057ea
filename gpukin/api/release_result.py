"""Map dopamine release in one subject's image."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from gpukin.analysis.release_mapping import DetectionPlan, ReleaseFindings, box_about, map_release
from gpukin.api.fit_options import ModelOptions
from gpukin.api.result import Result, as_columns, pick
from gpukin.api.scan_input import claim_of, read_keywords, rest_for, scan_for
from gpukin.core.errors import InputError
from gpukin.core.options import option
from gpukin.core.progress import Stage, quietly
from gpukin.engine.backends import check_backend
from gpukin.io.earlier import Claim
from gpukin.io.names import ResultNames
from gpukin.io.nifti import Image
from gpukin.io.results import Map, ResultFiles
from gpukin.io.volumes import read_labels
from gpukin.models.model import Model
from gpukin.models.ntpet import LpNtPET
from gpukin.models.registry import describe
from gpukin.release.detect import METHODS, Detector
from gpukin.release.rsd import RSD
from gpukin.scan.contents import Scan

_LABELS = {
    "rsd-joint": "RSDJoint",
    "rsd-hybrid": "RSDHybrid",
    "rsd-kmeans": "RSDkmeans",
    "lp-ntpet": "lpntPETRelease",
}


@dataclass(frozen=True)
class ReleaseOptions(ModelOptions):
    """The options of `gpukin release` and `detect_release`."""

    method: str = option("The detector.", "NAME", Detector.method, kind=Literal[tuple(METHODS)])
    denoise: Literal["ihypr4d", "none"] = option("What is done first.", "NAME", "ihypr4d")
    h2: float = option("The squared width of rsd-hybrid's non-local means.", "H2", RSD.h2)
    alpha: float = option("The p under which voxels form clusters.", "P", 0.05)
    min_cluster: int = option("The smallest cluster to list.", "VOXELS", 20)
    edges: Literal["unclustered", "remove", "keep"] = option(
        "Leave the mask's in-plane edge out of clusters, remove it from the maps too, or keep it.",
        "NAME",
        "unclustered",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.alpha < 1:
            raise InputError(f"--alpha must be between 0 and 1, not {self.alpha:g}.")

    @classmethod
    def offered_models(cls) -> Iterable[type[Model]]:
        return [LpNtPET]


@dataclass(frozen=True, eq=False, repr=False)
class ReleaseResult(Result):
    """Maps and clusters of release in one scan, as `detect_release` gives them."""

    findings: ReleaseFindings
    options: ReleaseOptions

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each setting, whether it was given or estimated."""
        return {name: one.plain for name, one in self.findings.settings.items()}

    @property
    def notes(self) -> list[str]:
        return self.findings.notes

    def summary(self) -> list[str]:
        settings = [f"{name}: {setting}" for name, setting in self.findings.settings.items()]
        return [*settings, self.findings.summary()]

    def image(self, name: str) -> Any:
        """Give one map, on the scan's grid.

        Parameters
        ----------
        name : {"beta", "gamma", "F", "p", "pOcc", "clusters", "mask"}

        Returns
        -------
        nibabel.Nifti1Image
        """
        return pick(self._maps(), name, "map").image()

    def table(self, name: str = "clusters") -> dict[str, Any]:
        """Give a table, as columns that `pandas.DataFrame` takes.

        Parameters
        ----------
        name : {"clusters", "curves"}
            A row for each cluster; or a row for each frame, with each cluster's curves.
        """
        tables = {"clusters": self.findings.cluster_table, "curves": self.findings.cluster_curves}
        return as_columns(pick(tables, name, "table")())

    @property
    def _names(self) -> ResultNames:
        return ResultNames.of(self.findings.scan.path, _LABELS[self.options.method])

    def claim(self) -> Claim:
        return claim_of(self.findings.scan, self._names, self.options)

    @property
    def _report_name(self) -> str:
        return self._names.report(of_image=True)

    def _render(self, stage: Stage) -> str:
        from gpukin.report.release_page import release_page

        return release_page(self.findings)

    def _maps(self) -> dict[str, Map]:
        found, number = self.findings, self.findings.clusters.number
        maps = {name: Map(found.grid, found.mask, one) for name, one in found.release.maps.items()}
        maps["clusters"] = Map(found.grid, found.mask, number, outside=0)
        maps["mask"] = Map(found.grid, found.mask, np.ones_like(number), outside=0)
        return maps

    def _files(self) -> ResultFiles:
        found, names, maps = self.findings, self._names, self._maps()
        clusters = f"{names.prefix}_desc-clusters"
        saved = {name: (names.map(name), describe(name)) for name in found.release.maps}
        saved["clusters"] = f"{clusters}_dseg", {"Description": "Clusters of release"}
        if not self.options.mask:
            saved["mask"] = f"{names.prefix}_desc-striatum_mask", {"Description": "Striatum"}
        provenance = {
            "Inputs": {"input": found.scan.path.name},
            "Settings": self.settings,
            "Backend": found.backend,
            "Notes": self.notes,
        }
        files = ResultFiles()
        for name, (file, about) in saved.items():
            files.maps[file] = maps[name]
            files.sidecars[file] = self._described(about | provenance)
        files.tables[f"{clusters}_dseg"] = found.cluster_table()
        files.tables[f"{clusters}_timeseries"] = found.cluster_curves()
        return files


def detect_release(scan: Any, **options: Any) -> ReleaseResult:
    """Map task-induced dopamine release in the striatum of one scan.

    Parameters
    ----------
    scan : Scan, path or nibabel image
        A 4D image, loaded or not.
    **options
        The options of `gpukin release`, given as for `fit_scan`. `reference` is needed, and so is
        `task` unless the scan has an events file. `mask` is the striatum.

    Returns
    -------
    ReleaseResult
    """
    values = read_keywords(ReleaseOptions.declared(), options, scan)
    return detect_with(scan, ReleaseOptions.of(values))


def detect_with(given: Any, options: ReleaseOptions, stage: Stage = quietly) -> ReleaseResult:
    """As `detect_release`, for options that have been read."""
    if not options.reference:
        raise InputError("release needs --reference.")
    check_backend(options.backend)
    grid = Image.of(given.runs[0].source.data if isinstance(given, Scan) else given)
    striatum = read_labels(options.mask, grid) > 0 if options.mask else None
    box = None if striatum is None else box_about(grid, striatum)[1]
    scan = scan_for(given, options, stage, box)
    recipe, rest = options.recipe(scan, [LpNtPET]), rest_for(scan, options, stage)
    plan = DetectionPlan(**{one.name: getattr(options, one.name) for one in fields(DetectionPlan)})
    findings = map_release(scan, striatum, recipe, plan, options.computation, rest, stage)
    return ReleaseResult(findings, options)
