"""The parts of BIDS file names, and the names of results, after the BEP023 draft."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpukin.core.errors import InputError

ANATOMICAL = "T1w"
"""The space of a subject's anatomy."""
_SUFFIXES = ("pet", "tacs", "blood", "inputfunction", "events")
_IMAGE_ENDINGS = (".nii", ".nii.gz", ".mgz", ".mgh", ".hdr", ".img", ".hdr.gz", ".img.gz", ".gii")
_GIFTI_KIND = re.compile(r"\.(func|label|shape|time)$", re.IGNORECASE)


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(_IMAGE_ENDINGS)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".tsv", ".csv", ".txt")


def stem(path: Path) -> str:
    if path.suffix.lower() == ".gii":
        return _GIFTI_KIND.sub("", path.stem)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted with numbers by their value, so that frame2 comes before frame10."""

    def key(path: Path) -> list[str | int]:
        pieces = re.split(r"(\d+)", str(path))
        return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]

    return sorted(paths, key=key)


def label(text: str) -> str:
    """Only the letters and digits, of any script, with their accents and vowel signs."""
    composed = unicodedata.normalize("NFKC", text)
    return "".join(one for one in composed if unicodedata.category(one)[0] in "LMN") or "x"


def labels_for(names: Iterable[str]) -> dict[str, str]:
    """A label for each name, if that keeps them apart."""
    labels = {name: label(name) for name in names}
    if len({one.casefold() for one in labels.values()}) < len(labels):
        raise InputError(f"the names {', '.join(labels)} must differ in their letters or digits.")
    return labels


def labels_of(path: Path) -> dict[str, str]:
    """The label of each entity in a name, such as {"sub": "01"}."""
    pairs = (part.partition("-") for part in entities(path))
    return {key: value for key, dash, value in pairs if dash}


def is_anatomy(path: Path) -> bool:
    """Whether this is a subject's file in the folder `anat`."""
    return path.absolute().parent.name == "anat" and "sub" in labels_of(path)


def space_of(path: Path) -> str | None:
    """The space that a file's name states. A file of anatomy that states none is in the T1w's."""
    labels = labels_of(path)
    space = labels.get("space") or labels.get("tpl")
    return ANATOMICAL if space == "anat" or (space is None and is_anatomy(path)) else space


def entities(path: Path) -> list[str]:
    """The parts of a name, such as sub-01, without its suffix."""
    parts = stem(path).split("_")
    return parts[:-1] if len(parts) > 1 and parts[-1] in _SUFFIXES else parts


@dataclass(frozen=True)
class ResultNames:
    """The names, without extensions, of one model's results for one input."""

    prefix: str

    @classmethod
    def of(cls, source: Path, model: str, joined: bool = False) -> "ResultNames":
        dropped = ("desc-", "run-") if joined else "desc-"
        kept = [part for part in entities(source) if not part.startswith(dropped)]
        return cls("_".join([*kept, f"model-{model}"]))

    @classmethod
    def of_map(cls, path: Path) -> "ResultNames | None":
        """The names of the results that were saved with this map, if it is named as one of them."""
        prefix, _, rest = stem(path).partition("_meas-")
        return cls(prefix) if rest.endswith("_mimap") else None

    def map(self, parameter: str, statistic: str = "") -> str:
        return f"{self.prefix}_meas-{parameter}{statistic and f'_desc-{statistic}'}_mimap"

    @property
    def failed(self) -> str:
        return f"{self.prefix}_desc-failed_mimap"

    @property
    def status(self) -> str:
        return f"{self.prefix}_desc-status_dseg"

    @property
    def undetermined(self) -> str:
        return f"{self.prefix}_desc-undetermined_mimap"

    @property
    def mask(self) -> str:
        return f"{self.prefix}_desc-head_mask"

    @property
    def table(self) -> str:
        return f"{self.prefix}_kinpar"

    def report(self, of_image: bool) -> str:
        return f"{self.prefix}_desc-{'maps' if of_image else 'regions'}_report"

    def every(self, of_image: bool) -> str:
        """A regular expression for all the names that the results of an image or a table take."""
        names = [re.escape(name) for name in (self.table, self.report(of_image))]
        if of_image:
            maps = r"meas-[^\W_]+(_desc-(se|mad|lower|upper|null))?_mimap"
            marks = "desc-(failed|undetermined)_mimap|desc-(status|clusters)_dseg"
            others = "desc-(clusters|motion)_timeseries|desc-(head|striatum)_mask"
            names.append(f"{re.escape(self.prefix)}_({maps}|{marks}|{others})")
        return "|".join(names)
