"""Find a study's scans, and the files that go with each, by their BIDS names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpukin.core.errors import InputError
from gpukin.io.inheritance import find_raw_data_set, full_labels
from gpukin.io.names import entities, is_anatomy, is_image, labels_of, space_of, stem
from gpukin.study.spaces import shares_space

OF_ACQUISITION = ("sub", "ses", "task", "trc", "acq", "rec", "run")
"""The entities that tell acquisitions apart. Others tell the files of one acquisition apart."""
_OF_TABLE = (*OF_ACQUISITION, "space", "res", "pvc")
_OF_IMAGE = (*OF_ACQUISITION, "pvc")
"""Where a table or an image has one of these, it goes only with a scan that has the same."""
_PREFERRED = ("ses", "pvc", "desc", "seg", "hemi", "res")
"""Of several files, the one that shares these with the scan is its own. Earlier ones count more."""
_ABOUT_REGIONS = ("_morph", "_dseg", "_mask")  # tables with a row for each region, not each frame
_SKIPPED = ("derivatives", "sourcedata", "code", "figures", "log")


@dataclass(frozen=True)
class Study:
    """The files under some folders, of which earlier ones take precedence."""

    folders: Sequence[Path]

    @property
    def raw(self) -> Path:
        """The data set whose sidecars the scans inherit."""
        return self.folders[-1]

    def scans(self, images: bool) -> list[Path]:
        """The dynamic images, or the tables of many regions' curves, in the first folder."""
        return [path for path in self._files if self._is_scan(path) and is_image(path) == images]

    def variants(self, scan: Path) -> list[Path]:
        """The other scans, of the same kind, whose names differ from this one's only in `desc`."""
        return [
            path
            for path in self._of_subject(scan)
            if path != scan
            and self._is_scan(path)
            and is_image(path) == is_image(scan)
            and _without_desc(path) == _without_desc(scan)
        ]

    def blood(self, scan: Path) -> list[Path]:
        """A processed input function if there is one, else each recording."""
        if processed := self.table(scan, "inputfunction"):
            return [processed]
        return self.recordings(scan)

    def recordings(self, scan: Path) -> list[Path]:
        """The scan's files of blood samples."""
        return self._nearest([p for p in self._applying(scan) if p.name.endswith("_blood.tsv")])

    def table(self, scan: Path, parts: str) -> Path | None:
        """The scan's table of frames or samples whose name has these parts."""
        named = [p for p in _named(self._applying(scan), parts) if not stem(p).endswith("_blood")]
        tables = [p for p in named if not is_image(p) and not stem(p).endswith(_ABOUT_REGIONS)]
        return self._choose(tables, scan, parts)

    def image(self, scan: Path, parts: str) -> Path | None:
        """The image in the scan's space whose name has these parts, such as `seg-gtm_dseg`.

        One that was made for the scan comes before one of the anatomy.
        """
        own = self._image_among(self._applying(scan), scan, parts)
        return own or self._image_among(self._anatomy(scan, parts), scan, parts)

    def brain_mask(self, scan: Path) -> Path | None:
        """The brain mask that was made for the scan, on its grid."""
        resolution = labels_of(scan).get("res")
        on_grid = [p for p in self._applying(scan) if labels_of(p).get("res") == resolution]
        return self._image_among(on_grid, scan, "desc-brain_mask")

    def region(self, scan: Path, parts: str) -> Path | None:
        """The mask or the curve of one region. A table of curves can take only a curve."""
        if not is_image(scan):
            return self.table(scan, parts)
        own = self._image_among(self._applying(scan), scan, parts)
        return own or self.table(scan, parts) or self.image(scan, parts)

    def why_not(self, scan: Path, parts: str) -> str:
        """Why an image of the subject that has these parts does not go with the scan, if any."""
        for path in filter(is_image, _named(self._of_subject(scan), parts)):
            if not shares_space(path, scan):
                theirs, own = (space_of(one) or "the scanner's" for one in (path, scan))
                return (
                    f"{path.name} is in {theirs} space, and the scan in {own} space. Bring them "
                    "into one space, and name it in both with the entity `space`."
                )
            if is_anatomy(path) and (session := labels_of(path).get("ses")):
                return (
                    f"{path.name} is of another session. If the scan was registered to that "
                    f"anatomy, give ses-{session}_{parts}."
                )
        return ""

    def _image_among(self, files: list[Path], scan: Path, parts: str) -> Path | None:
        images = [p for p in _named(files, parts) if is_image(p) and shares_space(p, scan)]
        return self._choose(images, scan, parts)

    def _choose(self, candidates: list[Path], scan: Path, parts: str) -> Path | None:
        """The scan's own file. One with the `desc` of a variant of the scan is that variant's."""
        if not candidates:
            return None
        own = labels_of(scan)
        of_others = {part for one in self.variants(scan) for part in entities(one)}
        of_others -= {*entities(scan), *parts.split("_")}
        found = self._nearest([p for p in candidates if of_others.isdisjoint(entities(p))])
        for key in _PREFERRED:
            if key in own or key == "res":  # no `res` is a grid too
                found = [p for p in found if labels_of(p).get(key) == own.get(key)] or found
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
        """The other files of the scan's acquisition."""
        own = full_labels(scan, self.raw)
        found = []
        for path, labels in self._of_subject(scan).items():
            keys = _OF_IMAGE if is_image(path) else _OF_TABLE
            agrees = all(own.get(key) == labels[key] for key in keys if key in labels)
            if agrees and path != scan and not is_anatomy(path):
                found.append(path)
        return found

    def _anatomy(self, scan: Path, parts: str) -> list[Path]:
        """The files in `anat` that the scan was registered to. Their `run` or `acq` is the MRI's.

        They are those of its session and of the subject as a whole. Another session's count if
        `parts` names it, or if it is the only one with an anatomy and has no PET of its own.
        """
        files = self._of_subject(scan)
        anatomy = {path: files[path].get("ses") for path in files if is_anatomy(path)}
        sessions = {None, labels_of(scan).get("ses")}
        sessions |= {one for one in anatomy.values() if f"ses-{one}" in parts.split("_")}
        with_scans = {files[path].get("ses") for path in files if self._is_scan(path)}
        if len(set(anatomy.values())) == 1:
            sessions |= set(anatomy.values()) - with_scans
        return [path for path in anatomy if anatomy[path] in sessions]

    def _is_scan(self, path: Path) -> bool:
        if self._files[path] or is_anatomy(path):
            return False
        if is_image(path):
            return stem(path).endswith("_pet")
        return path.name.endswith("_tacs.tsv") and "label" not in labels_of(path)

    def _of_subject(self, scan: Path) -> dict[Path, dict[str, str]]:
        return self._by_subject[labels_of(scan)["sub"]]

    @cached_property
    def _by_subject(self) -> dict[str, dict[Path, dict[str, str]]]:
        found: dict[str, dict[Path, dict[str, str]]] = defaultdict(dict)
        for path in self._files:
            labels = labels_of(path)
            found[labels["sub"]][path] = labels
        return found

    @cached_property
    def _files(self) -> dict[Path, int]:
        """With the number of the first folder that holds each."""
        files: dict[Path, int] = {}
        for number, folder in enumerate(self.folders):
            if not folder.is_dir():
                raise InputError(f"{folder}: there is no such folder. Check the path.")
            for path in sorted(_walk(folder)):
                files.setdefault(path, number)
        return files


def without_run(scan: Path) -> str:
    """The name of a scan whose runs are joined."""
    return "_".join(part for part in stem(scan).split("_") if not part.startswith("run-"))


def _named(paths: Iterable[Path], parts: str) -> list[Path]:
    wanted = set(parts.lower().split("_"))
    return [path for path in paths if wanted <= set(stem(path).lower().split("_"))]


def _without_desc(path: Path) -> set[str]:
    return {part for part in entities(path) if not part.startswith("desc-")}


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    for entry in os.scandir(folder):
        path = Path(entry.path)
        if entry.name.startswith("."):
            continue
        if entry.name.endswith((".nii", ".nii.gz", ".tsv")) and "sub" in labels_of(path):
            yield path
        elif depth < 4 and entry.is_dir() and entry.name not in _SKIPPED:
            yield from _walk(path, depth + 1)


def open_study(folder: Path, derivatives: Path | None) -> Study:
    """Scans come from `derivatives`, else the folder, else its one derivative that has any."""
    raw = find_raw_data_set(folder)
    behind = [folder, raw] if raw else [folder]
    if derivatives:
        return Study([derivatives, *behind])
    inside = [one for one in sorted(folder.glob("derivatives/*")) if one.is_dir()]
    for candidates in ([Study(behind)], [Study([one, *behind]) for one in inside]):
        found = [study for study in candidates if study.scans(True) or study.scans(False)]
        if len(found) > 1:
            names = " and ".join(str(study.folders[0]) for study in found)
            raise InputError(f"both {names} hold scans. Choose one with --derivatives.")
        if found:
            return found[0]
    raise InputError(f"{folder}: found no file named sub-*_pet.nii.gz, _pet.nii or _tacs.tsv.")
