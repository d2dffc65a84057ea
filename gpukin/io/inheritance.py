"""Find the sidecars and other files that apply to a file by BIDS inheritance.

A derivative's folders need not mirror those of its raw data set, so the raw files are looked for
by the subject and the session in its name.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpukin.core.errors import InputError
from gpukin.io.names import entities, labels_of, stem
from gpukin.io.sidecar import read_json

_DESCRIPTION = "dataset_description.json"
_RAW_FOLDERS = ("rawdata", "sourcedata/raw")
"""Where BIDS suggests that a project, or a derivative, keeps its raw data set."""


def find_sidecars(path: Path, raw: Path | None = None) -> list[Path]:
    """The JSON files that describe a scan, the most specific last.

    They are each `*_pet.json` whose entities are all among the scan's, in its folder and up to
    the root of its data set, and the file of its own name. For a derivative, the raw data set's
    come first: preprocessing drops the injection time and the radionuclide.
    """
    timing = path.with_name(f"{stem(path)}.sif")
    found = [timing] * timing.is_file() + _ending_with_own(path, inherited(path, "pet.json", raw))
    if not found and len(origins := _possible_origins(path, raw)) > 1:
        raise InputError(
            f"{path}: its name does not say whether its sidecar is "
            f"{' or '.join(one.name for one in origins)}. Add the entities that tell those apart "
            "to its name, or give --sidecar."
        )
    return found


def find_blood_sidecars(path: Path) -> list[Path]:
    return _ending_with_own(
        path, inherited(path, "blood.json") if stem(path).endswith("_blood") else []
    )


def find_all_blood_sidecars(path: Path) -> list[Path]:
    """Those of the other scans in a blood file's data set, for the same kind of recording."""
    ending = f"{stem(path).rpartition('_recording-')[2]}.json"
    found = _root(path.absolute().parent).glob("sub-*/**/*_blood.json")
    return sorted(one for one in found if one.name.endswith(ending) and one.stem != stem(path))


def inherited(path: Path, ending: str, raw: Path | None = None) -> list[Path]:
    """The files with this ending that apply to another by BIDS inheritance, the nearest last."""
    labels = full_labels(path, raw)
    own = {*entities(path), *(f"{key}-{value}" for key, value in labels.items())}
    return [
        candidate
        for folder in _inheriting_folders(path.absolute().parent, labels, raw)
        for candidate in sorted(folder.glob(f"*{ending}"), key=lambda p: (len(entities(p)), p))
        if candidate.name == ending or set(entities(candidate)) <= own
    ]


def full_labels(path: Path, raw: Path | None = None) -> dict[str, str]:
    """A file's labels, with any that it left out of the name of its only possible raw scan."""
    origins = _possible_origins(path, raw)
    return (labels_of(origins[0]) if len(origins) == 1 else {}) | labels_of(path)


def find_raw_data_set(folder: Path) -> Path | None:
    """The raw data set, if the folder is part of a derivative that shows where that is."""
    for candidate in _raw_candidates(folder.absolute()):
        with suppress(OSError):
            if any(candidate.glob("sub-*")) or any(candidate.glob("*pet.json")):
                return candidate
    return None


def _raw_candidates(folder: Path) -> Iterator[Path]:
    root = _root(folder)
    description = _description(root)
    for above in (folder, *folder.parents):
        if above.name == "derivatives":
            yield above.parent
            yield from (above.parent / name for name in _RAW_FOLDERS)
        if above == root and description.get("DatasetType") == "raw":
            return
    links = description.get("DatasetLinks")
    if isinstance(links, dict) and isinstance(links.get("raw"), str):
        yield root / links["raw"].removeprefix("file://")
    if description.get("DatasetType") == "derivative":
        yield from (root / name for name in _RAW_FOLDERS)


def _description(root: Path) -> dict[str, Any]:
    with suppress(InputError, OSError):
        return read_json(root / _DESCRIPTION)
    return {}


def _possible_origins(path: Path, raw: Path | None) -> list[Path]:
    """The sidecars of the subject's raw scans that a derivative's name does not contradict."""
    own, folder = labels_of(path), path.absolute().parent
    raw = raw.absolute() if raw else find_raw_data_set(folder)
    if raw is None or "sub" not in own:
        return []
    subject = raw / f"sub-{own['sub']}"
    if folder.is_relative_to(subject):
        return []
    sidecars = [*subject.glob("pet/sub-*_pet.json"), *subject.glob("ses-*/pet/sub-*_pet.json")]
    fitting = [
        sidecar
        for sidecar in sorted(sidecars)
        if all(own.get(key, value) == value for key, value in labels_of(sidecar).items())
    ]
    return [one for one in fitting if labels_of(one).items() <= own.items()] or fitting


def _ending_with_own(path: Path, sidecars: list[Path]) -> list[Path]:
    own = path.absolute().with_name(f"{stem(path)}.json")
    return [one for one in sidecars if one != own] + [own] * own.is_file()


def _root(folder: Path) -> Path:
    lineage = [folder, *folder.parents[:3]]  # root/sub/ses/pet is as deep as BIDS goes
    return next((one for one in lineage if (one / _DESCRIPTION).is_file()), folder)


def _inheriting_folders(folder: Path, labels: dict[str, str], raw: Path | None) -> list[Path]:
    """Those of the raw data set, and then those from the file's own root down to it."""
    root = _root(folder)
    raw = raw.absolute() if raw else find_raw_data_set(folder) or root
    parts = folder.relative_to(root).parts
    own = [Path(*parts[:depth]) for depth in range(len(parts) + 1)]
    standard = [Path()]
    if "sub" in labels:
        subject = Path(f"sub-{labels['sub']}")
        standard += [subject, subject / "pet"]
        if "ses" in labels:
            session = subject / f"ses-{labels['ses']}"
            standard += [session, session / "pet"]
    folders = [*(raw / one for one in standard + own), *(root / one for one in own)]
    return list(dict.fromkeys(folders))
