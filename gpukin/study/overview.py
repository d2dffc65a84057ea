"""The group level of the BIDS app: one table, and an overview that points out unusual scans."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukin.analysis.outliers import ScanTable, tabulate_scans
from gpukin.api.result import Result
from gpukin.api.run_options import RunOptions
from gpukin.core.errors import InputError, blame
from gpukin.core.progress import Stage
from gpukin.io.names import labels_of
from gpukin.io.results import ResultFiles
from gpukin.io.sidecar import read_json
from gpukin.io.table import by_column, by_row, read_table
from gpukin.study.jobs import LOGS


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(Result):
    """The results of all the scans that the participant level has finished."""

    regions: list[dict[str, Any]]
    """A row for each scan, model and region."""
    scans: dict[str, ScanTable]
    """For each model and kind of input."""
    failed: list[str]
    options: RunOptions

    @property
    def notes(self) -> list[str]:
        unusual = [
            f"{row['scan']} is unusual in its {row['unusual']} ({row['analysis']})."
            for row in self._scan_rows()
            if row["unusual"]
        ]
        return [*self.failed, *unusual]

    def summary(self) -> list[str]:
        return [f"Gathered {len(self._scan_rows())} results."]

    @property
    def _report_name(self) -> str:
        return "group_report"

    def _render(self, stage: Stage) -> str:
        from gpukin.report.study_page import study_page

        return study_page(self.scans, self.notes)

    def _scan_rows(self) -> list[dict[str, Any]]:
        return [
            {"analysis": kind} | row
            for kind, one in self.scans.items()
            for row in by_row(one.columns)
        ]

    def _files(self) -> ResultFiles:
        files = ResultFiles(tables={"group_scans": by_column(self._scan_rows())})
        if self.regions:
            files.tables["group_kinpar"] = by_column(self.regions)
        return files


def gather_study(
    out: Path, options: RunOptions, choose: Callable[[list[Path]], list[Path]]
) -> StudyResult:
    """Read the logs under `out` that `choose` keeps, and the tables that they list."""
    logs = {path: read_json(path) for path in choose(sorted((out / LOGS).glob("sub-*.json")))}
    if not any("Summary" in log for log in logs.values()):
        raise InputError(f"{out}: it holds no finished scans. Run the participant level first.")
    summaries: dict[str, dict[str, Any]] = defaultdict(dict)
    regions, failed = [], []
    for path, log in logs.items():
        if "Summary" not in log:
            failed.append(f"{path.stem} has no results: {log.get('Error')}")
            continue
        summary, scan = log["Summary"], path.stem.rpartition("_")[0]
        summaries[f"{summary['Model']}, {summary['Input']}"][scan] = summary
        for name in log["Files"]:
            if name.endswith("_kinpar.tsv"):
                regions += _rows(out / name, summary["Input"])
    scans = {kind: tabulate_scans(own) for kind, own in summaries.items()}
    return StudyResult(regions, scans, failed, options)


def _rows(path: Path, source: str) -> list[dict[str, Any]]:
    labels = labels_of(path)
    identity = {
        "participant_id": f"sub-{labels.pop('sub')}",
        "session_id": f"ses-{labels.pop('ses')}" if "ses" in labels else "n/a",
    }
    with blame(path):
        table = read_table(path, "name")
        columns = {
            header: cells if header in ("name", "status") else table.numbers(header)
            for header, cells in table.columns.items()
        }
    return [identity | labels | {"input": source} | row for row in by_row(columns)]
