"""One model fitted to one scan: all that its files and its report are made from."""

from dataclasses import dataclass

from gpukin.core.fit import Fit
from gpukin.core.status import count_statuses
from gpukin.engine.backends import get_backend
from gpukin.models.model import Model
from gpukin.workflows.building import build_model
from gpukin.workflows.options import FitOptions, Stage
from gpukin.workflows.scan import Scan
from gpukin.workflows.setting import Setting


@dataclass(frozen=True)
class Analysis:
    scan: Scan
    options: FitOptions
    model: Model
    settings: dict[str, Setting]
    voxel_fit: Fit | None
    region_fit: Fit | None

    @property
    def backend(self) -> str:
        backend = get_backend(self.options.backend)
        return f"{backend.name} ({backend.description})"

    @property
    def inputs(self) -> dict[str, str]:
        """File names only: folders can identify people."""
        files = {"mask": self.options.mask, "labels": self.options.labels}
        return {
            "input": self.scan.path.name,
            "sidecar": ", ".join(path.name for path in self.scan.sidecar.paths) or "none",
            **{role: path.name for role, path in files.items() if path},
            **(
                {"blood": blood} if (blood := ", ".join(p.name for p in self.options.blood)) else {}
            ),
        }

    def summary(self) -> list[str]:
        """One line on the statuses of the voxels, and one on the regions."""
        return [
            f"{self.model.label}: {fit.status.size:,} {what}: "
            + ", ".join(f"{n:,} {status.label}" for status, n in count_statuses(fit.status).items())
            for what, fit in (("voxels", self.voxel_fit), ("regions", self.region_fit))
            if fit is not None
        ]


def analyse(kind: type[Model], scan: Scan, options: FitOptions, stage: Stage) -> Analysis:
    model, settings = build_model(kind, scan, options)
    voxel_fit, region_fit = (
        model.fit(part.curves, options.backend, stage("Fitting", len(part.curves)))
        if part
        else None
        for part in (scan.voxels, scan.regions)
    )
    return Analysis(scan, options, model, settings, voxel_fit, region_fit)
