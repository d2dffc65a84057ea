"""The group level of the BIDS app: one table, and an overview that points out unusual scans."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.io.sidecar import read_json
from gpukin.io.study import labels_of
from gpukin.io.table import by_column, read_table, write_table
from gpukin.workflows.jobs import LOGS
from gpukin.workflows.options import RunOptions
from gpukin.workflows.output import output_to

_FAR = 3.5  # robust standard deviations
_FEWEST = 5
_LEAST_SPREAD = {"flagged (%)": 5, "delay": 3, "tstar": 5}
"""So that a trifle is not unusual in a very even study. Otherwise 5% of the median, and 0.02."""


def gather_study(
    out: Path, options: RunOptions, choose: Callable[[list[Path]], list[Path]]
) -> list[str]:
    logs = {path: read_json(path) for path in choose(sorted((out / LOGS).glob("sub-*.json")))}
    if not any("Summary" in log for log in logs.values()):
        raise InputError(f"{out}: it holds no finished scans. Run the participant level first.")
    failed = [
        f"{path.stem} has no results: {log.get('Error')}"
        for path, log in logs.items()
        if "Summary" not in log
    ]
    kinds: dict[str, dict[str, Any]] = defaultdict(dict)
    rows = []
    for path, log in logs.items():
        if summary := log.get("Summary"):
            kinds[f"{summary['Model']}, {summary['Input']}"][path.stem.rpartition("_")[0]] = summary
            for name in (name for name in log["Files"] if name.endswith("_kinpar.tsv")):
                rows += _rows(out / name, summary["Input"])
    tables = {kind: _compared(scans) for kind, scans in kinds.items()}
    unusual = [
        f"{scan} is unusual in its {why} ({kind})."
        for kind, (table, _) in tables.items()
        for scan, why in zip(table["scan"], table["unusual"], strict=True)
        if why
    ]

    with output_to(out, options) as output:
        if rows:
            write_table(output.stage / "group_kinpar.tsv", by_column(rows))
        scans = [
            {"analysis": kind} | dict(zip(table, row, strict=True))
            for kind, (table, _) in tables.items()
            for row in zip(*table.values(), strict=True)
        ]
        write_table(output.stage / "group_scans.tsv", by_column(scans))

        def render() -> str:
            from gpukin.report import charts
            from gpukin.report.page import Grid, Picture, Section, render

            sections = [
                Section(
                    kind,
                    f"Red is more than {_FAR} robust standard deviations from the median of "
                    f"{_FEWEST} or more scans, or is mostly flagged.",
                    [
                        Picture.of(charts.by_scan(np.array(table[k]), far, k), f"Each scan's {k}.")
                        for k, far in flags.items()
                    ],
                    [Grid.of({"row": range(1, len(table["scan"]) + 1)} | table)],
                )
                for kind, (table, flags) in tables.items()
            ]
            return render(
                "Study overview", [f"{len(scans)} results."], [*failed, *unusual], sections
            )

        output.report("group_report", render)
    return [*failed, *unusual, f"Gathered {len(scans)} results.", output.last_line]


def _rows(path: Path, source: str) -> list[dict[str, Any]]:
    labels = labels_of(path)
    ids = {
        "participant_id": f"sub-{labels.pop('sub')}",
        "session_id": f"ses-{labels.pop('ses')}" if "ses" in labels else "n/a",
    }
    with blame(path):
        table = read_table(path, "name")
        columns = {
            k: v if k in ("name", "status") else table.numbers(k) for k, v in table.columns.items()
        }
    return [
        ids | labels | {"input": source} | dict(zip(columns, row, strict=True))
        for row in zip(*columns.values(), strict=True)
    ]


def _compared(scans: dict[str, dict[str, Any]]) -> tuple[dict[str, Any], dict[str, Array]]:
    """A table of the scans, and for each of its figures which scans are unusual."""
    figures = {
        k: np.array(v, float)
        for k, v in by_column([one["Figures"] for one in scans.values()]).items()
    }
    flags = {}
    for name, values in figures.items():
        known = values[np.isfinite(values)]
        flags[name] = values > 50 if name.startswith("flagged") else np.zeros(len(values), bool)
        if len(known) >= _FEWEST:
            centre = np.median(known)
            least = _LEAST_SPREAD.get(
                name, max(0.05 * abs(centre), 0.02 * name.startswith("median"))
            )
            flags[name] |= np.abs(values - centre) > _FAR * max(
                1.4826 * np.median(np.abs(known - centre)), least
            )
    why = [", ".join(name for name in flags if flags[name][i]) for i in range(len(scans))]
    notes = [" ".join(one["Notes"]) for one in scans.values()]
    return {"scan": list(scans), **figures, "unusual": why, "notes": notes}, flags
