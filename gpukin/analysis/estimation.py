"""Fit some curves, with or without a bootstrap."""

from dataclasses import dataclass, field

import numpy as np

from gpukin.analysis.filtering import Filters
from gpukin.core.arrays import Array
from gpukin.core.bootstrap import Bootstrap
from gpukin.core.estimates import Fit
from gpukin.core.progress import Stage
from gpukin.core.status import Status, count_statuses
from gpukin.io.marks import UNDETERMINED, count_marks, marks_column
from gpukin.models.intervals import METHODS
from gpukin.models.model import Model
from gpukin.models.registry import CATEGORIES


@dataclass(frozen=True)
class Computation:
    """Where to compute, whether and how to bootstrap, and how to filter an image first."""

    backend: str = "auto"
    seed: int = 0
    replicates: int = 0
    method: str = METHODS[0]
    filters: Filters = field(default_factory=Filters)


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
        for name in columns.keys() & CATEGORIES.keys():
            codes = self.fit[name]
            columns[name] = [
                "n/a" if np.isnan(one) else CATEGORIES[name][int(one)] for one in codes
            ]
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
        for name in self.fit.keys() & CATEGORIES.keys():
            codes = enumerate(CATEGORIES[name])
            counted = (f"{np.count_nonzero(self.fit[name] == code):,} {one}" for code, one in codes)
            line += f"; {name}: {', '.join(counted)}"
        if marks := [f"{name} in {n:,}" for name, n in count_marks(self.fit).items() if n]:
            line += f"; undetermined: {', '.join(marks)}"
        return line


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
