"""Compare models on the test-retest study under a folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukin.api.comparison_result import (
    CompareOptions,
    ComparisonResult,
    compare_with,
    replicates_option,
)
from gpukin.api.fit_options import FitOptions
from gpukin.core.errors import InputError
from gpukin.core.progress import Stage, quietly
from gpukin.io.names import labels_of
from gpukin.retest.pairing import ScanKey
from gpukin.scan.runs import Source
from gpukin.study.layout import open_study
from gpukin.study.scan_files import StudyOptions, files_of_scan


@dataclass(frozen=True)
class StudyCompareOptions(StudyOptions, CompareOptions):
    """The options of `gpukin compare`."""

    bootstrap: int = replicates_option()  # or StudyOptions would bring that of `fit`


def compare_study(folder: str | os.PathLike[str], **options: Any) -> ComparisonResult:
    """Compare models and scan lengths on every scan under a folder, as `gpukin compare` does.

    Parameters
    ----------
    folder : path
        It holds tables of curves with BIDS names; or images, if `labels` is given.
    **options
        The options of `gpukin compare`, given as for `fit_scan`.

    Returns
    -------
    ComparisonResult
    """
    return compare_folder(Path(folder), StudyCompareOptions.parse(options))


def compare_folder(
    folder: Path, options: StudyCompareOptions, stage: Stage = quietly
) -> ComparisonResult:
    """As `compare_study`, for options that have been read."""
    needs_blood = any(kind.needs_blood for kind in options.kinds.values())
    study = open_study(folder, options.derivatives)
    scans = _by_session(study.scans(images=bool(options.labels)))

    def scan_and_options(key: ScanKey) -> tuple[list[Source], FitOptions]:
        return files_of_scan([scans[key]], study, options, needs_blood)

    return compare_with(list(scans), scan_and_options, options, stage)


def _by_session(paths: list[Path]) -> dict[ScanKey, Path]:
    """A study without sessions is paired by its runs."""
    scans: dict[ScanKey, Path] = {}
    for path in paths:
        labels = labels_of(path)
        session = f"ses-{labels['ses']}" if "ses" in labels else f"run-{labels.get('run', 1)}"
        key = f"sub-{labels['sub']}", session
        if scans.setdefault(key, path) != path:
            raise InputError(
                f"{scans[key]} and {path} are duplicates: both are {' '.join(key)}. Keep one."
            )
    if not scans:
        raise InputError("found no tables of curves. To compare on images, give --labels.")
    return scans
