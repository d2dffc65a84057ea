"""The result of a simulation study."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpukin.api.result import Result
from gpukin.api.run_options import RunOptions
from gpukin.core.progress import Stage
from gpukin.io.results import ResultFiles


@dataclass(frozen=True, eq=False, repr=False)
class SimulationResult(Result):
    """The tables of a recovery, detection or magnitude study, and the study's own settings."""

    kind: str
    study: Mapping[str, Any]
    tables: dict[str, dict[str, list[object]]]
    options: RunOptions

    @property
    def notes(self) -> list[str]:
        return []

    def summary(self) -> list[str]:
        return [f"A {self.kind} study of simulated data."]

    @property
    def _report_name(self) -> str:
        return self.kind

    def _render(self, stage: Stage) -> str:
        from gpukin.report.simulation_page import simulation_page

        return simulation_page(self.kind, self.tables, self.study)

    def _files(self) -> ResultFiles:
        sidecar = self._described({"Study": self.study})
        return ResultFiles(tables=dict(self.tables), sidecars={self.kind: sidecar})
