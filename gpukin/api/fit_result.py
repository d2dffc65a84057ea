"""Fit a model to a whole scan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpukin.analysis.estimation import Estimates
from gpukin.analysis.fitting import FitFindings, fit_model
from gpukin.analysis.misfit import misfit_map
from gpukin.api.fit_options import FitOptions, applicable
from gpukin.api.result import Result, as_columns, pick
from gpukin.api.scan_input import claim_of, read_keywords, rest_for, scan_for
from gpukin.core.errors import InputError
from gpukin.core.estimates import Fit
from gpukin.core.progress import Stage, quietly
from gpukin.core.status import Status, count_statuses
from gpukin.engine.backends import check_backend
from gpukin.io import marks
from gpukin.io.earlier import Claim
from gpukin.io.names import ResultNames
from gpukin.io.one_outcome import MERGED
from gpukin.io.results import SOFTWARE, Map, ResultFiles
from gpukin.models.model import Model
from gpukin.models.registry import describe, find_model
from gpukin.scan.contents import Scan


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(Result):
    """A model's estimates for one scan, as `fit_scan` gives them."""

    findings: FitFindings
    options: FitOptions
    names: ResultNames | None = None

    @property
    def scan(self) -> Scan:
        """The scan that was fitted."""
        return self.findings.scan

    @property
    def model(self) -> Model:
        """The model with all its settings, which can fit or predict other curves."""
        return self.findings.model

    @property
    def parameters(self) -> list[str]:
        """The names of the results, from the main outcome on."""
        estimates = self.findings.voxels or self.findings.regions
        assert estimates
        return list(estimates.fit)

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each setting, such as `k2prime`, whether it was given or estimated."""
        return {name: one.plain for name, one in self.findings.settings.items()}

    @property
    def origins(self) -> dict[str, str]:
        """Where each of the `settings` came from."""
        return {name: one.origin for name, one in self.findings.settings.items()}

    @property
    def notes(self) -> list[str]:
        return self.findings.notes

    def summary(self) -> list[str]:
        settings = [f"{name}: {setting}" for name, setting in self.findings.settings.items()]
        return [*settings, *self.findings.summary()]

    def image(self, name: str, statistic: str | None = None) -> Any:
        """Give one map, on the scan's grid.

        Parameters
        ----------
        name : str
            One of `parameters`, such as `BPND`; or `status`, `mask`, or `misfit`, which is how
            far the model lies from the measured curves about each voxel, in percent.
        statistic : {"se", "mad", "lower", "upper", "undetermined"}, optional
            In place of the estimate: a statistic of the bootstrap, or a map that is 1 where the
            voxel's curve does not determine this parameter, and else 0.

        Returns
        -------
        nibabel.Nifti1Image
            Estimates are float32, and NaN outside the mask and where there is none. The status is
            a `Status` for each voxel.
        """
        voxels, found = self.scan.voxels, self.findings.voxels
        if not (voxels and found):
            raise InputError(f"{self.scan.path} is a table of curves, so it has no maps.")
        if statistic is None:
            if name == "misfit":
                return self._map(misfit_map(self.model, voxels, found.fit.backend)).image()
            others = {"status": self._status_map(found), "mask": self._mask_map(found)}
            return pick(
                {k: self._map(v) for k, v in found.fit.items()} | others, name, "map"
            ).image()
        if statistic == marks.UNDETERMINED:
            marked = pick(found.fit.undetermined, name, "map")
            return self._map(marked.astype(np.uint8), outside=0).image()
        if not found.bootstrap:
            raise InputError(f"there is no {statistic} without a bootstrap. Give bootstrap=200.")
        spread = pick(found.bootstrap, name, "bootstrap of")
        return self._map(pick(vars(spread), statistic, "statistic")).image()

    def table(self) -> dict[str, Any]:
        """Give the regions' estimates.

        Returns
        -------
        dict
            The columns `name`, each parameter, `status`, `undetermined`, and any statistics of the
            bootstrap. `pandas.DataFrame` takes it as it is.
        """
        if not self.findings.regions:
            raise InputError(f"{self.scan.path} has no regions. Load it with labels.")
        return as_columns(self.findings.table())

    def __repr__(self) -> str:
        return f"<FitResult: {'; '.join(self.findings.summary())}>"

    @property
    def _names(self) -> ResultNames:
        joined = len(self.scan.runs) > 1
        return self.names or ResultNames.of(self.scan.path, self.model.label, joined)

    def claim(self) -> Claim:
        return claim_of(self.scan, self._names, self.options)

    @property
    def _report_name(self) -> str:
        return self._names.report(of_image=self.scan.voxels is not None)

    def _render(self, stage: Stage) -> str:
        from gpukin.report.fit_page import fit_page

        return fit_page(self.findings, stage)

    def _files(self) -> ResultFiles:
        files, names = ResultFiles(), self._names
        if self.findings.voxels:
            self._add_maps(files, self.findings.voxels)
        if found := self.findings.regions:
            about = {name: describe(name) for name in found.fit}
            about |= {"_".join(key): describe(*key) for key in found.spreads}
            about |= {"_".join(key): describe(*key) for key in self.findings.map_statistics}
            about |= {marks.UNDETERMINED: marks.ABOUT_COLUMN}
            files.tables[names.table] = self.findings.table()
            sidecar = about | self._provenance(found.fit)
            if self.scan.regions and self.scan.regions.merged:
                sidecar[MERGED] = self.scan.regions.merged_names
            files.sidecars[names.table] = sidecar
        return files

    def _add_maps(self, files: ResultFiles, found: Estimates) -> None:
        assert self.scan.voxels
        names, provenance = self._names, self._provenance(found.fit)

        def add(name: str, values: Map, about: Mapping[str, str]) -> None:
            files.maps[name] = values
            files.sidecars[name] = {**about, **provenance}

        for name, values in found.fit.items():
            add(names.map(name), self._map(values), describe(name))
        for key, values in found.spreads.items():
            add(names.map(*key), self._map(values), describe(*key))
        if found.bootstrap:
            failed = self._map(found.bootstrap.failed, outside=0)
            add(names.failed, failed, {"Description": "Failed replicates"})
        if self.scan.voxels.made_mask:
            add(names.mask, self._mask_map(found), {"Description": "Head mask"})
        if found.fit.marked:
            marked = self._map(marks.marks_values(found.fit), outside=0)
            add(names.undetermined, marked, marks.about_map(found.fit))
        add(names.status, self._status_map(found), {"Description": "Status"})
        files.tables[names.status] = {
            "index": [status.value for status in Status],
            "name": [status.label for status in Status],
            "description": [status.meaning for status in Status],
        }

    def _map(self, values: Any, outside: float = np.nan) -> Map:
        assert self.scan.voxels
        return Map(self.scan.voxels.image, self.scan.voxels.mask, values, outside)

    def _status_map(self, found: Estimates) -> Map:
        return self._map(found.fit.status, Status.OUTSIDE_MASK)

    def _mask_map(self, found: Estimates) -> Map:
        return self._map(np.ones_like(found.fit.status), outside=0)

    def _provenance(self, fit: Fit) -> dict[str, Any]:
        model, frames, settings = self.model, self.model.frames, self.findings.settings
        return {
            "ModelName": model.label,
            "ModelEquation": model.equation,
            **SOFTWARE,
            "Backend": fit.backend,
            "Seed": self.options.seed,
            "Inputs": self.scan.inputs,
            "Settings": self.settings,
            "SettingUnits": {name: one.unit for name, one in settings.items() if one.unit},
            "SettingOrigins": self.origins,
            "StatusCounts": {status.label: n for status, n in count_statuses(fit.status).items()},
            "UndeterminedCounts": marks.count_marks(fit),
            "Notes": self.notes,
            "RadionuclideHalfLife": frames.half_life and round(frames.half_life * 60, 6),
            "InjectionStart": 0,
            "FrameTimesStart": np.round(frames.start * 60, 6).tolist(),
            "FrameDuration": np.round(frames.duration * 60, 6).tolist(),
            "FrameWeights": model.weights.tolist(),
        }


def fit_scan(model: str | type[Model], scan: Any, **options: Any) -> FitResult:
    """Fit a kinetic model to every voxel and region of a scan.

    Settings that are left out, such as k2', t* and the delay, are estimated from the scan.

    Parameters
    ----------
    model : str or type
        A model's name, such as `srtm2`, or its class.
    scan : Scan, path or nibabel image
        A result of `load_scan`, or anything that it takes as its source.
    **options
        The options of `gpukin fit`, with underscores for hyphens, such as `reference`, `tstar`
        and `bootstrap`. Each takes the command line's text or a Python value. An image may be a
        nibabel image. `reference` and `high_binding` may also be a label's number, a list of
        labels, or an array with a value for each frame. Those that `load_scan` has too take the
        place of the scan's own.

    Returns
    -------
    FitResult

    Raises
    ------
    InputError
        If the scan or an option cannot give a trustworthy result. The message spells an option
        as the command line does.
    """
    kind = find_model(model)
    values = read_keywords(FitOptions.declared(kind), options, scan)
    return fit_with(kind, scan, FitOptions.of(values))


def fit_with(
    kind: type[Model], given: Any, options: FitOptions, stage: Stage = quietly
) -> FitResult:
    """As `fit_scan`, for options that have been read. `given` is as for `scan_for`."""
    options, unused = applicable(kind, options)
    if options.bootstrap and kind.no_bootstrap:
        raise InputError(f"{kind.label} has no valid bootstrap: {kind.no_bootstrap}")
    check_backend(options.backend)
    scan = scan_for(given, options, stage)
    recipe, rest = options.recipe(scan, [kind]), rest_for(scan, options, stage)
    findings = fit_model(kind, scan, recipe, options.computation, rest, stage)
    return FitResult(replace(findings, notes=[*findings.notes, *unused]), options)
