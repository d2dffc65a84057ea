"""Fit one model to the voxels and the regions of one scan."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpukin.analysis.estimation import Computation, Estimates, estimate
from gpukin.analysis.filtering import FilteredImage, filter_image
from gpukin.analysis.map_regions import map_statistics
from gpukin.analysis.misfit import describe_misfit
from gpukin.analysis.model_building import Recipe, build_model
from gpukin.analysis.voxel_fits import estimate_voxels
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.progress import Stage, quietly
from gpukin.core.record import Recorded
from gpukin.engine.backends import get_backend
from gpukin.io.volumes import require_same_grid
from gpukin.models.model import Model
from gpukin.models.ntpet import LpNtPET
from gpukin.scan.contents import Scan


@dataclass(frozen=True)
class FitFindings:
    """One model fitted to one scan: all that its files and its report are made from."""

    scan: Scan
    model: Model
    settings: dict[str, Recorded]
    weights: Array
    """The frames' weights before the model chose among the frames."""
    voxels: Estimates | None
    regions: Estimates | None
    backend: str
    """Its name, and what it ran on."""
    notes: list[str]
    filtered: FilteredImage | None = None
    """For an image, the curves to which its voxels were fitted."""

    def summary(self) -> list[str]:
        """One line on the statuses of the voxels, and one on the regions."""
        parts = {"voxels": self.voxels, "regions": self.regions}
        return [f"{self.model.label}: {part.summary(what)}" for what, part in parts.items() if part]

    def table(self) -> dict[str, list[object]]:
        """The fits of the regions' mean curves, and then their statistics in the maps."""
        assert self.scan.regions
        assert self.regions
        in_maps = {"_".join(key): list(values) for key, values in self.map_statistics.items()}
        return {"name": list(self.scan.regions.names), **self.regions.columns(), **in_maps}

    @cached_property
    def map_statistics(self) -> dict[tuple[str, str], Array]:
        """Each region's mean, SD and count in each map, by parameter and statistic."""
        if not (self.voxels and self.regions):
            return {}
        names = [name for name in self.voxels.fit if name not in self.model.diagnostics]
        return map_statistics(self.scan, self.voxels.fit, names)


def fit_model(
    kind: type[Model],
    scan: Scan,
    recipe: Recipe,
    computation: Computation,
    rest: Scan | None = None,
    stage: Stage = quietly,
) -> FitFindings:
    """Build a model for a scan, and fit each of its voxels and regions.

    Parameters
    ----------
    kind, scan, recipe
        As for `build_model`.
    computation : Computation
        The backend, the bootstrap and the filters.
    rest : Scan, optional
        For lp-ntPET, a scan with no task as the null. By default the null is simulated.
    stage : callable
        Told of each long step.

    Returns
    -------
    FitFindings
    """
    built = build_model(kind, scan, recipe)
    model, settings = built.model, dict(built.settings)
    notes, filtered, voxels = list(built.notes), None, None
    if scan.voxels:
        filtered = filter_image(scan, kind, computation.filters, computation.backend, stage)
        voxels = estimate_voxels(model, scan, filtered, computation, stage)
        misfit, on_misfit = describe_misfit(model, scan)
        settings |= filtered.settings | misfit
        notes += filtered.notes + on_misfit
    elif computation.filters.are_asked:
        notes.append("A table's curves are neither denoised nor smoothed.")
    regions = estimate(model, scan.regions.curves, computation, stage) if scan.regions else None
    if computation.replicates:
        how = computation.method
        if filtered and filtered.measured_noise:
            how = f"draws of each voxel's error after denoising; {how} for regions"
        how += "; the input curve and other settings are held fixed"
        settings["bootstrap"] = Recorded(computation.replicates, "replicates", how)
    if isinstance(model, LpNtPET):
        null, settings["null"] = None, Recorded("simulated", origin="default")
        if rest:
            null = model_at_rest(model, scan, rest, recipe).evidence(
                rest.curves, computation.backend
            )
            settings["null"] = Recorded(rest.path.name)
        if scan.voxels and voxels:
            voxels = _with_p(model, voxels, scan.voxels.curves, null, computation)
            null = None  # a rest scan's voxels are no null for the mean of a region
        if scan.regions and regions:
            regions = _with_p(model, regions, scan.regions.curves, null, computation)
    main = voxels or regions
    assert main
    backend = f"{main.fit.backend} ({get_backend(main.fit.backend).description})"
    return FitFindings(
        scan, model, settings, built.weights, voxels, regions, backend, notes, filtered
    )


def model_at_rest(model: LpNtPET, scan: Scan, rest: Scan, recipe: Recipe) -> LpNtPET:
    """The same model for a scan without the task, on that scan's own reference curve."""
    if scan.voxels and rest.voxels:
        require_same_grid(rest.voxels.image, scan.voxels.image)
    is_as_long = len(rest.frames) == len(scan.frames)
    if not (is_as_long and np.allclose(rest.frames.mid, scan.frames.mid, atol=0.5)):
        raise InputError(f"{rest.path}: its frames must be those of {scan.path}.")
    its_model = build_model(type(model), rest, recipe).model
    assert isinstance(its_model, LpNtPET)
    return its_model


def _with_p(
    model: LpNtPET, found: Estimates, curves: Array, null: Array | None, computation: Computation
) -> Estimates:
    p = model.p_values(curves, computation.seed, computation.backend, null)
    first = {"gamma": found.fit["gamma"], "F": found.fit["F"], "p": p}
    return Estimates(replace(found.fit, estimates={**first, **found.fit.estimates}))
