"""Find the results whose scans have been deleted from their study."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gpukin.core.errors import InputError
from gpukin.io.names import stem
from gpukin.study.layout import Study, without_run


def deleted_scans(
    logs: Mapping[Path, Mapping[str, Any]], folder: Path, derivatives: Path | None
) -> tuple[set[Path], list[str]]:
    """The logs whose scan is no longer in the study, and a note if that cannot be told.

    A log says where its scan was found. The scan of an old log, which does not, may be in the
    study's folder or in any of its derivatives.
    """

    @cache
    def scans_in(place: Path | None) -> list[Path]:
        if place is None or not place.is_dir():
            return []
        study = Study([place])
        return study.scans(images=True) + study.scans(images=False)

    @cache
    def names_in(*places: Path | None) -> set[str]:
        scans = [scan for place in places for scan in scans_in(place)]
        return {*map(stem, scans), *map(without_run, scans)}

    anywhere = folder, derivatives, *folder.glob("derivatives/*")
    deleted = set()
    for path, log in logs.items():
        if "Runs" in log:
            wanted = {stem(Path(run)) for run in log["Runs"]}
            present = names_in(folder / log["FoundIn"], derivatives)
        else:
            wanted, present = {path.stem.rpartition("_")[0]}, names_in(*anywhere)
        if not wanted <= present:
            deleted.add(path)
    if len(deleted) < len(logs) or not logs:
        return deleted, []
    cause = f"{folder}: it holds none of the scans that were fitted"
    if any("Runs" in log for log in logs.values()):
        raise InputError(f"{cause}. Give the study's own folder, and --derivatives if they moved.")
    return set(), [f"{cause}, so all results are gathered, even if a scan has been deleted."]
