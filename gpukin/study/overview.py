"""The group level of the BIDS app: one table, and an overview that points out unusual scans."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukin.analysis.outliers import ScanTable, tabulate_scans
from gpukin.api.result import Result
from gpukin.api.run_options import RunOptions
from gpukin.core.errors import InputError, blame
from gpukin.core.progress import Stage
from gpukin.io.marks import UNDETERMINED
from gpukin.io.names import labels_of
from gpukin.io.results import ResultFiles
from gpukin.io.sidecar import read_json
from gpukin.io.table import by_column, by_row, read_table
from gpukin.study.logbook import record_paths
from gpukin.study.participants import BidsOptions
from gpukin.study.presence import outdated_results
from gpukin.study.same_settings import compare_settings

_OF_ANALYSIS = ("trc", "space", "res", "pvc", "seg", "hemi", "desc")
"""Scans that differ in these entities hold other regions or quantities, and are not compared."""


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(Result):
    """The results of all the scans that the participant level has finished."""

    regions: list[dict[str, Any]]
    """A row for each scan, model and region."""
    scans: dict[str, ScanTable]
    """For each analysis: a model, and a kind of input."""
    remarks: list[str]
    """On the scans that are left out, and on settings that differ between scans."""
    options: RunOptions

    @property
    def notes(self) -> list[str]:
        unusual = [
            f"{row['scan']} is unusual in its {row['unusual']} ({row['analysis']})."
            for row in self._scan_rows()
            if row["unusual"]
        ]
        return [*self.remarks, *unusual]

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


def gather_study(folder: Path, out: Path, options: BidsOptions) -> StudyResult:
    """Read the logs under `out` of the scans that the study still has, and their tables."""
    logs = {path: read_json(path) for path in record_paths(out)}
    outdated, remarks = outdated_results(logs, folder, options.derivatives)
    finished = {}
    for path in options.chosen(list(logs)):
        if path in outdated:
            remarks.append(f"{path.stem} is left out, as {outdated[path]}.")
        elif "Summary" in logs[path]:
            finished[path] = logs[path]
        else:
            remarks.append(f"{path.stem} has no results: {logs[path].get('Error')}")
    if not finished:
        raise InputError(f"{out}: it holds no finished scans. Run the participant level first.")
    scans = {}
    for analysis, own in _by_analysis(finished).items():
        with blame(f"{out}: {analysis}"):
            remarks += compare_settings(own, out, options.per_scan, analysis)
        scans[analysis] = tabulate_scans({scan: log["Summary"] for scan, log in own.items()})
    return StudyResult(_region_rows(finished, out), scans, remarks, options)


def _by_analysis(logs: Mapping[Path, Any]) -> dict[str, dict[str, Any]]:
    """The logs by the name of their scan, under that of their analysis."""
    by_model = defaultdict(list)
    for path, log in logs.items():
        by_model[f"{log['Summary']['Model']}, {log['Summary']['Input']}"].append(path)
    analyses: dict[str, dict[str, Any]] = defaultdict(dict)
    for model, paths in by_model.items():
        labels = {path: labels_of(path) for path in paths}
        for path in paths:
            if tracer := logs[path].get("Tracer"):
                labels[path]["trc"] = tracer
        varied = [k for k in _OF_ANALYSIS if len({one.get(k) for one in labels.values()}) > 1]
        for path, own in labels.items():
            name = ", ".join([model, *(f"{key}-{own[key]}" for key in varied if key in own)])
            analyses[name][path.stem.rpartition("_")[0]] = logs[path]
    return analyses


def _region_rows(logs: Mapping[Path, Any], out: Path) -> list[dict[str, Any]]:
    """If the name of any table keeps its scan's `desc`, the rows of all tables state theirs."""
    tables = {
        out / name: path
        for path, log in logs.items()
        for name in log["Files"]
        if name.endswith("_kinpar.tsv")
    }
    has_desc = any("desc" in labels_of(table) for table in tables)
    rows = []
    for table, path in tables.items():
        labels = labels_of(table)
        if has_desc:
            labels["desc"] = labels_of(path).get("desc", "n/a")
        rows += _rows(table, labels | {"input": logs[path]["Summary"]["Input"]})
    return rows


def _rows(path: Path, labels: dict[str, str]) -> list[dict[str, Any]]:
    identity = {
        "participant_id": f"sub-{labels.pop('sub')}",
        "session_id": f"ses-{labels.pop('ses')}" if "ses" in labels else "n/a",
    }
    with blame(path):
        table = read_table(path, "name")
        columns = {
            header: cells if header in ("name", "status", UNDETERMINED) else table.numbers(header)
            for header, cells in table.columns.items()
        }
    return [identity | labels | row for row in by_row(columns)]
