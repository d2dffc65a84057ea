"""The results of training a diagnostic classifier, and of applying it. This loads scikit-learn."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.analysis.diagnosis import TrainingFindings
from gpukin.api.result import Result
from gpukin.api.run_options import RunOptions
from gpukin.core.progress import Stage, quietly
from gpukin.io.earlier import Claim
from gpukin.io.names import labels_for
from gpukin.io.results import Map, ResultFiles
from gpukin.io.staging import writing_to
from gpukin.ssm.trained import Prediction, Trained

MODEL_FILE = "model.npz"


@dataclass(frozen=True, eq=False, repr=False)
class TrainingResult(Result):
    """A classifier with its performance in the hold-out."""

    findings: TrainingFindings
    options: RunOptions

    @property
    def notes(self) -> list[str]:
        return self.findings.notes

    def summary(self) -> list[str]:
        return [self.findings.summary()]

    def claim(self) -> Claim:
        return Claim("report|desc-[^_]+_pattern")

    @property
    def _report_name(self) -> str:
        return "report"

    def _render(self, stage: Stage) -> str:
        from gpukin.report.diagnosis_pages import training_page

        return training_page(self.findings)

    def _files(self) -> ResultFiles:
        found, patterns = self.findings, self.findings.patterns()
        metrics = found.main | {
            "groups": found.ensemble.classes_.tolist(),
            "hold_out": found.held_out,
            "models": found.performance,
            "Notes": found.notes,
        }
        maps = {
            f"desc-{label}_pattern": Map(found.grid, *patterns[name])
            for name, label in labels_for(patterns).items()
        }
        return ResultFiles(maps, {"split": found.split}, {"metrics": self._described(metrics)})

    def write(self, hidden: Path, folder: Path, stage: Stage = quietly) -> None:
        with writing_to(folder):
            self.findings.trained.save(hidden / MODEL_FILE)
        super().write(hidden, folder, stage)


@dataclass(frozen=True, eq=False, repr=False)
class PredictionResult(Result):
    """The groups and scores of new subjects. Each has a page, and `report` gives the first's."""

    trained: Trained
    participants: list[str]
    found: Prediction
    options: RunOptions

    @property
    def notes(self) -> list[str]:
        if unusual := ", ".join(np.array(self.participants)[self.found.unusual]):
            return [f"Unlike any training subject, so check their maps and columns: {unusual}."]
        return []

    def summary(self) -> list[str]:
        return [f"Predictions for {len(self.participants)} subjects, for research use only."]

    def claim(self) -> Claim:
        return Claim("|".join(self._page_names()))

    @property
    def _report_name(self) -> str:
        return self._page_names()[0]

    def _render(self, stage: Stage, row: int = 0) -> str:
        from gpukin.report.diagnosis_pages import patient_page

        return patient_page(self.trained, self.found, row, self.participants[row])

    def _page_names(self) -> list[str]:
        labels = labels_for(one.removeprefix("sub-") for one in self.participants)
        return [f"sub-{label}_report" for label in labels.values()]

    def _files(self) -> ResultFiles:
        found, about = self.found, self.trained.about
        table: dict[str, Any] = {"participant_id": self.participants}
        table["predicted"] = found.classes.tolist()
        for name, votes in zip(about["classes"], found.votes.T, strict=True):
            table[f"votes_{name}"] = votes
        for name, scores in zip(about["features"], found.scores.T, strict=True):
            table[f"score_{name.replace(' ', '_')}"] = scores
        table["unusual"] = np.where(found.unusual, "true", "false").tolist()
        members = len(self.trained.arrays["rules"])
        sidecar = self._described({"Description": "For research use only.", "Members": members})
        return ResultFiles(tables={"predictions": table}, sidecars={"predictions": sidecar})

    def write(self, hidden: Path, folder: Path, stage: Stage = quietly) -> None:
        super().write(hidden, folder, stage)
        if self.options.report:
            from gpukin.report.style import styled

            names = self._page_names()
            progress = stage("Drawing the pages", len(names) - 1)
            with writing_to(folder), styled():
                for row, name in enumerate(names[1:], 1):
                    (hidden / f"{name}.html").write_text(self._render(stage, row), encoding="utf-8")
                    if progress:
                        progress(1)
