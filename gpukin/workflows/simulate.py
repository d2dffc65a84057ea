"""Run a simulation study, and write its tables and its report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpukin.core.errors import blame
from gpukin.engine.backends import check_backend
from gpukin.io.table import by_column, write_table
from gpukin.workflows.cluster import ClusterOptions
from gpukin.workflows.options import Stage, quietly
from gpukin.workflows.output import output_to
from gpukin.workflows.saving import save_scans
from gpukin.workflows.simulate_recovery import recovery_study
from gpukin.workflows.simulate_release import detection_study, magnitude_study
from gpukin.workflows.study_file import (
    PHANTOM_PARTS,
    ScansPart,
    StudyFile,
)

_STUDIES = {"recovery": recovery_study, "detection": detection_study, "magnitude": magnitude_study}


def simulate(
    study: str | Path | Mapping[str, Any],
    folder: str | Path,
    options: ClusterOptions = ClusterOptions(),  # noqa: B008
    stage: Stage = quietly,
) -> dict[str, dict[str, list[object]]]:
    """Run a study: a TOML file, a ready one's name, or the same as a dict. Gives its tables.

    A seed in `options` replaces the study's own.
    """
    check_backend(options.backend)
    file = StudyFile(study) if isinstance(study, Mapping) else StudyFile.open(study)
    if options.seed:
        file = replace(file, tables={**file.tables, "seed": options.seed})
    with (
        output_to(Path(folder), options) as output,
        blame("the study" if isinstance(study, Mapping) else study),
    ):
        if (kind := file.kind) == "scans":
            part = file.top(ScansPart, *PHANTOM_PARTS)
            save_scans(
                file.phantom(options.backend, whole=True),
                part.realizations,
                part.seed,
                output.stage,
            )
            return {}
        tables = {
            name: by_column(rows) for name, rows in _STUDIES[kind](file, options, stage).items()
        }
        for name, columns in tables.items():
            write_table(output.stage / f"{name}.tsv", columns)
        output.describe(kind, {"Study": file.tables})

        def render() -> str:
            from gpukin.workflows.simulate_report import study_report

            return study_report(kind, tables, file.tables)

        output.report(kind, render)
    return tables


def simulate_file(study: Path, folder: Path, options: ClusterOptions, stage: Stage) -> list[str]:
    simulate(study, folder, options, stage)
    return [f"Results are in {folder}"]
