"""`gpukin simulate`"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gpukin.analysis.recovery_study import recovery_study
from gpukin.analysis.release_studies import detection_study, magnitude_study
from gpukin.analysis.simulation_file import PHANTOM_PARTS, ScansPart, StudyFile
from gpukin.api.simulation_result import SimulationResult
from gpukin.core.errors import blame
from gpukin.core.progress import Stage, quietly
from gpukin.engine.backends import check_backend
from gpukin.io.staging import require_writable, staged, writing_to
from gpukin.io.table import by_column
from gpukin.study.simulated_dataset import save_scans
from gpukin.study.workers import ClusterOptions, each

_STUDIES = {"recovery": recovery_study, "detection": detection_study, "magnitude": magnitude_study}


def simulate(
    study: str | Path | Mapping[str, Any],
    folder: str | Path,
    options: ClusterOptions = ClusterOptions(),  # noqa: B008
    stage: Stage = quietly,
) -> dict[str, dict[str, list[object]]]:
    """Run a simulation study, and write its tables and its report.

    Parameters
    ----------
    study : str, path or mapping
        The name of a ready study, a TOML file, or the contents of one.
    folder : path
        Where to write.
    options : ClusterOptions, optional
        The backend and the workers. A seed other than 0 replaces the study's own.
    stage : callable, optional
        Told of each long step.

    Returns
    -------
    dict
        Each table by name, as a mapping of columns. A study of `scans` has none.
    """
    folder = Path(folder)
    require_writable(folder)
    check_backend(options.backend)
    file = StudyFile(study) if isinstance(study, Mapping) else StudyFile.open(study)
    if options.seed:
        file = replace(file, tables={**file.tables, "seed": options.seed})
    with blame("the study" if isinstance(study, Mapping) else study):
        if file.kind == "scans":
            part = file.top(ScansPart, *PHANTOM_PARTS)
            phantom = file.phantom(options.backend, whole=True)
            with staged(folder) as hidden, writing_to(folder):
                save_scans(phantom, part.realizations, part.seed, hidden)
            return {}
        rows = _STUDIES[file.kind](file, options.backend, partial(each, options=options), stage)
    tables = {name: by_column(own) for name, own in rows.items()}
    SimulationResult(file.kind, file.tables, tables, options).save(folder, stage)
    return tables


def run_simulate(study: Path, folder: Path, options: ClusterOptions, stage: Stage) -> list[str]:
    simulate(study, folder, options, stage)
    return [f"Results are in {folder}"]
