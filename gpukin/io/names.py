"""The parts of BIDS file names, and the names of results, after the BEP023 draft."""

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

    def every(self, of_image: bool) -> str:
        """A regular expression for all the names that the results of an image or a table take."""
        names = [re.escape(name) for name in (self.table, self.report(of_image))]
        if of_image:
            maps = r"meas-[^\W_]+(_desc-(se|mad|lower|upper))?_mimap|desc-failed_mimap"
            others = (
                "desc-(status|clusters)_dseg|desc-clusters_timeseries|desc-(head|striatum)_mask"
            )
            names.append(f"{re.escape(self.prefix)}_({maps}|{others})")
        return "|".join(names)
