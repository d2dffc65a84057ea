"""Fit one model to the voxels and the regions of one scan."""

from dataclasses import dataclass, replace

import numpy as np

from gpukin.analysis.model_building import Recipe, build_model
from gpukin.core.arrays import Array
from gpukin.core.bootstrap import Bootstrap
from gpukin.core.errors import InputError
from gpukin.core.estimates import Fit
from gpukin.core.progress import Stage, quietly
from gpukin.core.record import Recorded
from gpukin.core.status import Status, count_statuses
from gpukin.engine.backends import get_backend
from gpukin.io.marks import UNDETERMINED, count_marks, marks_column
from gpukin.io.volumes import require_same_grid
from gpukin.models.intervals import METHODS
from gpukin.models.model import Model
from gpukin.models.ntpet import LpNtPET
from gpukin.scan.contents import Scan


@dataclass(frozen=True)
class Computation:
    """Where to compute, and whether and how to bootstrap."""

    backend: str = "auto"
    seed: int = 0
    replicates: int = 0
    method: str = METHODS[0]


@dataclass(frozen=True)
class Estimates:
    """The estimates of a scan's voxels, or of its regions."""

    fit: Fit
    bootstrap: Bootstrap | None = None

    @property
    def spreads(self) -> dict[tuple[str, str], Array]:
        """Each statistic of the bootstrap, by the names of its parameter and of itself."""
        return {
            (name, statistic): values
            for name, spread in (self.bootstrap or {}).items()
            for statistic, values in vars(spread).items()
        }

    def columns(self) -> dict[str, list[object]]:
        """A table with a row for each curve."""
        columns: dict[str, list[object]] = {name: list(values) for name, values in self.fit.items()}
        columns["status"] = [Status(code).label for code in self.fit.status]
        columns[UNDETERMINED] = list(marks_column(self.fit))
        columns |= {"_".join(key): list(values) for key, values in self.spreads.items()}
        if self.bootstrap:
            columns["failed_replicates"] = self.bootstrap.failed.tolist()
        return columns

    def summary(self, what: str) -> str:
        """How many of the curves have each status, and leave each other result undetermined."""
        counts = count_statuses(self.fit.status)
        statuses = ", ".join(f"{count:,} {status.label}" for status, count in counts.items())
        line = f"{self.fit.status.size:,} {what}: {statuses}"
        if self.bootstrap:
            main = next(iter(self.fit.values()))
            failed = self.bootstrap.failed[np.isfinite(main)]
            total = failed.size * self.bootstrap.replicates
            line += f"; {failed.sum():,} of {total:,} replicates failed"
        if marks := [f"{name} in {n:,}" for name, n in count_marks(self.fit).items() if n]:
            line += f"; undetermined: {', '.join(marks)}"
        return line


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

    def summary(self) -> list[str]:
        """One line on the statuses of the voxels, and one on the regions."""
        parts = {"voxels": self.voxels, "regions": self.regions}
        return [f"{self.model.label}: {part.summary(what)}" for what, part in parts.items() if part]

    def table(self) -> dict[str, list[object]]:
        """The regions' estimates, by column."""
        assert self.scan.regions
        assert self.regions
        return {"name": list(self.scan.regions.names), **self.regions.columns()}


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
        The backend and the bootstrap.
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
    voxels = estimate(model, scan.voxels.curves, computation, stage) if scan.voxels else None
    regions = estimate(model, scan.regions.curves, computation, stage) if scan.regions else None
    if computation.replicates:
        how = f"{computation.method}; the input curve and other settings are held fixed"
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
    return FitFindings(scan, model, settings, built.weights, voxels, regions, backend, built.notes)


def estimate(model: Model, curves: Array, computation: Computation, stage: Stage) -> Estimates:
    """Fit the curves, and bootstrap them if there are to be any replicates."""
    if not computation.replicates:
        return Estimates(model.fit(curves, computation.backend, stage("Fitting", len(curves))))
    result = model.bootstrap(
        curves,
        computation.replicates,
        computation.seed,
        method=computation.method,
        backend=computation.backend,
        progress=stage("Bootstrapping", len(curves)),
    )
    return Estimates(result.fit, result)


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
