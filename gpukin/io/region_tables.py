"""Tables about regions: their volumes, and which of them are merged."""

from pathlib import Path

from gpukin.core.errors import InputError, blame
from gpukin.io.names import labels_of, stem
from gpukin.io.table import read_table

_NAME = ("name", "region", "region_name")
_VOLUME = ("volume-mm3", "volume", "volume-ml", "volume-cm3", "volume-cc", "voxels", "nvoxels")
_MEMBERS = ("members", "member", "parts", "labels", "columns", "regions", "constituent_region")
_OF_ANATOMY = ("sub", "ses", "task", "trc", "acq", "rec", "run", "label", "hemi")
"""A table of volumes that has one of these entities applies only to a scan that has it too."""


def read_volumes(path: Path) -> dict[str, float]:
    """Each region's volume, in any one unit, as PETPrep's `morph` table gives it."""
    with blame(path):
        table = read_table(path, *_NAME)
        names = table.columns[table.require(*_NAME)]
        values = table.numbers(header := table.require(*_VOLUME))
        volumes: dict[str, float] = {}
        for row, (name, volume) in enumerate(zip(names, values.tolist(), strict=True)):
            if volume < 0 or volume == float("inf"):
                raise InputError(f"{table.at(row, header)}: {volume:g} is no volume. Correct it.")
            if volume >= 0 and volumes.setdefault(name, volume) != volume:
                raise InputError(f"{table.at(row, header)}: {name} has two volumes. Keep one.")
        return volumes


def find_volumes(curves: Path) -> list[Path]:
    """The `morph` tables that apply to a table of curves by their names, the nearest first.

    They lie beside it, or in the `anat` folder of its session or of its participant. If some
    name its segmentation, only those apply.
    """
    folder = curves.absolute().parent
    above = [one for one in (folder, *folder.parents[:2]) if one.name.startswith(("sub-", "ses-"))]
    found = [
        path
        for place in (folder, *(one / "anat" for one in above))
        for path in sorted(place.glob("*morph.tsv"))
        if _applies(path, curves)
    ]
    return [path for path in found if _segmentation(path) == _segmentation(curves)] or found


def read_merges(path: Path) -> dict[str, tuple[str, ...]]:
    """The cells that list each merged region's members. A region may take several rows."""
    with blame(path):
        table = read_table(path, *_NAME)
        merges: dict[str, tuple[str, ...]] = {}
        for name, members in zip(table.texts(*_NAME), table.texts(*_MEMBERS), strict=True):
            merges[name] = (*merges.get(name, ()), members)
        return merges


def _applies(volumes: Path, curves: Path) -> bool:
    own, other = labels_of(curves), labels_of(volumes)
    words = {part for part in stem(volumes).split("_")[:-1] if "-" not in part}
    same_scan = all(own.get(key) == other[key] for key in _OF_ANATOMY if key in other)
    same_regions = "seg" not in own or other.get("seg", own["seg"]) == own["seg"]
    return same_scan and same_regions and words <= set(stem(curves).split("_"))


def _segmentation(path: Path) -> tuple[str, str | None]:
    """Its name and hemisphere. PETPrep writes one segmentation as `seg-gtm` or `desc-gtmseg`."""
    labels = labels_of(path)
    name = labels.get("seg") or labels.get("desc", "")
    return name.lower().removesuffix("seg"), labels.get("hemi")
