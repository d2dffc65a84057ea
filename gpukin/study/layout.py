"""Find a study's scans, and the files that go with each, by their BIDS names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpukin.core.errors import InputError
from gpukin.io.names import is_image, labels_of, stem

_OF_SCAN = ("sub", "ses", "task", "trc", "acq", "rec", "run", "space", "res", "pvc")
"""The entities that tell scans and their grids apart. Others tell files of one scan apart."""
_SKIPPED = ("derivatives", "sourcedata", "code", "anat", "figures", "log")


@dataclass(frozen=True)
class Study:
    """The files under some folders, of which earlier ones take precedence."""

    folders: Sequence[Path]

    def scans(self, images: bool) -> list[Path]:
        """The dynamic images, or the tables of many regions' curves, in the first folder."""
        found = (path for path in self._files if self._files[path] == 0)
        if images:
            return [path for path in found if is_image(path) and stem(path).endswith("_pet")]
        tables = [path for path in found if path.name.endswith("_tacs.tsv")]
        return [path for path in tables if "label" not in labels_of(path)]

    def blood(self, scan: Path) -> list[Path]:
        """A processed input function if there is one, else each recording."""
        processed = self.companion(scan, "inputfunction")
        recordings = [p for p in self._applying(scan) if p.name.endswith("_blood.tsv")]
        return [processed] if processed else self._nearest(recordings)

    def companion(self, scan: Path, parts: str) -> Path | None:
        """The image or table of a scan whose name has these parts, such as `desc-brain_mask`.

        A table is preferred for a table of curves. For an image, it is the other way round.
        """
        wanted = set(parts.lower().split("_"))
        found = [
            p
            for p in self._applying(scan)
            if p != scan and wanted <= set(stem(p).lower().split("_"))
        ]
        on_grid = [p for p in found if is_image(scan) and is_image(p) and _grid(p) == _grid(scan)]
        found = self._nearest(on_grid or [p for p in found if not is_image(p)])
        found = [p for p in found if "pvc" in labels_of(p)] or found
        if len(found) > 1:
            raise InputError(
                f"{scan}: {parts} could be {' or '.join(p.name for p in found)}. Give more of its "
                "name."
            )
        return found[0] if found else None

    def _nearest(self, paths: list[Path]) -> list[Path]:
        """Those of the first folder that has any."""
        first = min(map(self._files.__getitem__, paths), default=0)
        return [path for path in paths if self._files[path] == first]

    def _applying(self, scan: Path) -> list[Path]:
        own = labels_of(scan)
        return [
            path
            for path, labels in self._by_subject[own["sub"]]
            if all(own.get(key) == labels[key] for key in _OF_SCAN if key in labels)
        ]

    @cached_property
    def _by_subject(self) -> dict[str, list[tuple[Path, dict[str, str]]]]:
        found = defaultdict(list)
        for path in self._files:
            labels = labels_of(path)
            found[labels["sub"]].append((path, labels))
        return found

    @cached_property
    def _files(self) -> dict[Path, int]:
        """With the number of each one's folder."""
        for folder in self.folders:
            if not folder.is_dir():
                raise InputError(f"{folder}: there is no such folder. Check the path.")
        return {path: i for i, folder in enumerate(self.folders) for path in sorted(_walk(folder))}


def _grid(path: Path) -> list[str | None]:
    return [labels_of(path).get(key) for key in ("space", "res")]


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    for entry in os.scandir(folder):
        if entry.name.startswith("sub-") and entry.name.endswith((".nii", ".nii.gz", ".tsv")):
            yield Path(entry.path)
        elif depth < 4 and entry.is_dir() and entry.name not in _SKIPPED and entry.name[0] != ".":
            yield from _walk(Path(entry.path), depth + 1)


def open_study(folder: Path, derivatives: Path | None) -> Study:
    """Scans come from `derivatives`, else the folder, else its one derivative that has any."""
    if derivatives:
        return Study([derivatives, folder])
    inside = [one for one in sorted(folder.glob("derivatives/*")) if one.is_dir()]
    for candidates in ([Study([folder])], [Study([one, folder]) for one in inside]):
        found = [study for study in candidates if study.scans(True) or study.scans(False)]
        if len(found) > 1:
            names = " and ".join(str(study.folders[0]) for study in found)
            raise InputError(f"both {names} hold scans. Choose one with --derivatives.")
        if found:
            return found[0]
    raise InputError(f"{folder}: found no file named sub-*_pet.nii.gz, _pet.nii or _tacs.tsv.")
