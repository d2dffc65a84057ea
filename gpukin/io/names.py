"""BIDS file names: finding an input's sidecars, and naming results after the BEP023 draft."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpukin.core.errors import InputError

_SUFFIXES = ("pet", "tacs", "blood", "inputfunction", "events")


def is_image(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".tsv", ".csv", ".txt")


def stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def label(text: str) -> str:
    """Letters and digits only, as an entity's value must be."""
    return re.sub(r"[^A-Za-z0-9]", "", text) or "x"


def labels_for(names: Iterable[str]) -> dict[str, str]:
    """A label for each name, if that keeps them apart."""
    labels = {name: label(name) for name in names}
    if len({one.lower() for one in labels.values()}) < len(labels):
        raise InputError(f"the names {', '.join(labels)} must differ in their letters or digits.")
    return labels


def labels_of(path: Path) -> dict[str, str]:
    """The label of each entity in a name, such as {"sub": "01"}."""
    pairs = (part.partition("-") for part in entities(path))
    return {key: value for key, dash, value in pairs if dash}


def entities(path: Path) -> list[str]:
    """The parts of a name, such as sub-01, without its suffix."""
    parts = stem(path).split("_")
    return parts[:-1] if len(parts) > 1 and parts[-1] in _SUFFIXES else parts


def find_sidecars(path: Path, raw: Path | None = None) -> list[Path]:
    """The JSON files that describe a scan, the most specific last.

    They are each `*_pet.json` whose entities are all among the scan's, in its folder and up to
    the root of its data set, and the file of its own name. For a derivative, the raw data set's
    come first: preprocessing drops the injection time and the radionuclide.
    """
    timing = path.with_name(f"{stem(path)}.sif")
    return [timing] * timing.is_file() + _ending_with_own(path, inherited(path, "pet.json", raw))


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
    own = set(entities(path))
    return [
        candidate
        for folder in _inheriting_folders(path.absolute().parent, raw)
        for candidate in sorted(folder.glob(f"*{ending}"), key=lambda p: (len(entities(p)), p))
        if candidate.name == ending or set(entities(candidate)) <= own
    ]


def _ending_with_own(path: Path, sidecars: list[Path]) -> list[Path]:
    own = path.absolute().with_name(f"{stem(path)}.json")
    return [one for one in sidecars if one != own] + [own] * own.is_file()


def _root(folder: Path) -> Path:
    lineage = [folder, *folder.parents[:3]]  # root/sub/ses/pet is as deep as BIDS goes
    return next((one for one in lineage if (one / "dataset_description.json").is_file()), folder)


def _inheriting_folders(folder: Path, raw: Path | None) -> list[Path]:
    root = _root(folder)
    raw = (
        raw.absolute() if raw else root.parent.parent if root.parent.name == "derivatives" else root
    )
    roots = dict.fromkeys([raw, root])
    parts = folder.relative_to(root).parts
    return [base.joinpath(*parts[:depth]) for base in roots for depth in range(len(parts) + 1)]


@dataclass(frozen=True)
class ResultNames:
    """The names, without extensions, of one model's results for one input."""

    prefix: str

    @classmethod
    def of(cls, source: Path, model: str, joined: bool = False) -> "ResultNames":
        dropped = ("desc-", "run-") if joined else "desc-"
        kept = [part for part in entities(source) if not part.startswith(dropped)]
        return cls("_".join([*kept, f"model-{model}"]))

    def map(self, parameter: str, statistic: str = "") -> str:
        return f"{self.prefix}_meas-{parameter}{statistic and f'_desc-{statistic}'}_mimap"

    @property
    def failed(self) -> str:
        return f"{self.prefix}_desc-failed_mimap"

    @property
    def status(self) -> str:
        return f"{self.prefix}_desc-status_dseg"

    @property
    def mask(self) -> str:
        return f"{self.prefix}_desc-head_mask"

    @property
    def table(self) -> str:
        return f"{self.prefix}_kinpar"

    def report(self, of_image: bool) -> str:
        return f"{self.prefix}_desc-{'maps' if of_image else 'regions'}_report"
