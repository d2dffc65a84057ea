"""One model fitted to one scan: all that its files and its report are made from."""

from dataclasses import dataclass, replace

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.bootstrap import Bootstrap
from gpukin.core.estimates import Fit
from gpukin.core.status import count_statuses
from gpukin.engine.backends import get_backend
from gpukin.models.model import Model
from gpukin.models.ntpet import LpNtPET
from gpukin.workflows.building import build_model, load_rest
from gpukin.workflows.options import FitOptions, Stage
from gpukin.workflows.scan import Scan
from gpukin.workflows.setting import Setting


@dataclass(frozen=True)
class Estimates:
    """Those of a scan's voxels, or of its regions."""

    fit: Fit
    bootstrap: Bootstrap | None = None

    @property
    def spreads(self) -> dict[tuple[str, str], Array]:
        """By parameter and statistic."""
        found = dict(self.bootstrap or {})
        return {(name, key): values for name in found for key, values in vars(found[name]).items()}

    def summary(self, what: str) -> str:
        counts = count_statuses(self.fit.status)
        line = f"{self.fit.status.size:,} {what}: " + ", ".join(
            f"{n:,} {s.label}" for s, n in counts.items()
        )
        if self.bootstrap:
            failed = self.bootstrap.failed[np.isfinite(next(iter(self.fit.values())))]
            line += (
                f"; {failed.sum():,} of {failed.size * self.bootstrap.replicates:,} replicates "
                "failed"
            )
        return line


@dataclass(frozen=True)
class Analysis:
    scan: Scan
    options: FitOptions
    model: Model
    settings: dict[str, Setting]
    voxels: Estimates | None
    regions: Estimates | None

    @property
    def backend(self) -> str:
        estimates = self.voxels or self.regions
        assert estimates
        backend = get_backend(estimates.fit.backend)
        return f"{backend.name} ({backend.description})"

    @property
    def inputs(self) -> dict[str, str]:
        """File names only: folders can identify people."""
        files = {"mask": self.options.mask, "labels": self.options.labels}
        return {
            "input": self.scan.path.name,
            **{f"run {i}": path.name for i, path in enumerate(self.scan.later_runs, 2)},
            "sidecar": ", ".join(path.name for path in self.scan.sidecar.paths) or "none",
            **{role: path.name for role, path in files.items() if path},
            **(
                {"blood": blood} if (blood := ", ".join(p.name for p in self.options.blood)) else {}
            ),
        }

    def summary(self) -> list[str]:
        """One line on the statuses of the voxels, and one on the regions."""
        parts = {"voxels": self.voxels, "regions": self.regions}
        return [f"{self.model.label}: {part.summary(what)}" for what, part in parts.items() if part]


def analyse(kind: type[Model], scan: Scan, options: FitOptions, stage: Stage) -> Analysis:
    model, settings = build_model(kind, scan, options)
    voxels, regions = (
        estimate(model, part.curves, options, stage) if part else None
        for part in (scan.voxels, scan.regions)
    )
    if isinstance(model, LpNtPET):
        rest = load_rest(scan, model, options, stage) if options.rest else None
        null = rest[1].evidence(rest[0].curves, options.backend) if rest else None
        settings["null"] = (
            Setting(options.rest.name) if options.rest else Setting("simulated", origin="default")
        )
        if scan.voxels and voxels:
            voxels = _with_p(
                voxels, model.p_values(scan.voxels.curves, options.seed, options.backend, null)
            )
        if scan.regions and regions:  # a rest scan's voxels are no null for the mean of a region
            null = None if scan.voxels else null
            regions = _with_p(
                regions, model.p_values(scan.regions.curves, options.seed, options.backend, null)
            )
    return Analysis(scan, options, model, settings, voxels, regions)


def _with_p(found: Estimates, p: Array) -> Estimates:
    first = {name: found.fit[name] for name in ("gamma", "F")}
    return Estimates(replace(found.fit, estimates={**first, "p": p, **found.fit.estimates}))


def estimate(model: Model, curves: Array, options: FitOptions, stage: Stage) -> Estimates:
    if not options.bootstrap:
        return Estimates(model.fit(curves, options.backend, stage("Fitting", len(curves))))
    result = model.bootstrap(
        curves,
        options.bootstrap,
        options.seed,
        method=options.bootstrap_method,
        backend=options.backend,
        progress=stage("Bootstrapping", len(curves)),
    )
    return Estimates(result.fit, result)
