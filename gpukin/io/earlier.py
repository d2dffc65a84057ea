"""What an output folder already holds: results that a run supersedes, and those it must not."""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.io.names import stem
from gpukin.io.sidecar import read_json

_END = 1 << 20  # bytes
CHECKSUMS = "InputChecksums"
_SAMPLED = 100_003  # values tell two inputs apart. It is prime, so it follows no axis of an image


@dataclass(frozen=True)
class Origin:
    """The input that results came from."""

    name: str
    path: Path | None
    """Its file, unless it was only in memory."""
    values: Array

    @cached_property
    def _of_values(self) -> str:
        chosen = np.linspace(0, self.values.size - 1, min(self.values.size, _SAMPLED)).astype(int)
        return _digest(self.values.flat[chosen].astype(float).tobytes())

    def checksums(self, folder: Path) -> dict[str, str]:
        """Of its values, and of its place as seen from the results. Neither reveals a folder."""
        found = {"Values": self._of_values}
        if self.path:
            path, start = self.path.resolve(), folder.resolve()
            place = os.path.relpath(path, start) if path.drive == start.drive else path
            found["Place"] = _digest(os.fsencode(place))
        return found

    def rival_in(self, sidecar: Path) -> str | None:
        """The other input that a sidecar describes, if it does.

        The same values under the same name are the same input, moved. Other values in the same
        place are the same input, corrected.
        """
        fields = read_json(sidecar) if sidecar.is_file() else {}
        name = fields.get("Inputs", {}).get("input", self.name)
        if name != self.name:
            return str(name)
        earlier = fields.get(CHECKSUMS)
        if earlier and earlier.items().isdisjoint(self.checksums(sidecar.parent).items()):
            return f"another {name}"
        return None


@dataclass(frozen=True)
class Claim:
    """The names that one kind of result may take in a folder, under any of its options."""

    names: str
    """A regular expression for those names, without their extensions."""
    origin: Origin | None = None
    inputs: Collection[Path] = ()
    """The files that were read. One may be an earlier result, such as a mask, and it stays."""

    def protect_others(self, folder: Path, made: Collection[str]) -> None:
        """Refuse to let files of the names just `made` replace an input, or another's results."""
        read = {one.resolve() for one in self.inputs}
        for name in sorted(made):
            if (folder / name).resolve() in read:
                raise InputError(
                    f"{folder / name}: a result would replace this input. Choose another output "
                    "folder."
                )
            if self.origin and (rival := self._rival(folder / name)):
                raise InputError(
                    f"{folder / name}: these are results of {rival}, which those of "
                    f"{self.origin.name} would replace. Give each an output folder of its own."
                )

    def stale(self, folder: Path, made: Collection[str]) -> list[Path]:
        """The files of an earlier run on the same input that are not among those just `made`."""
        read = {stem(one) for one in self.inputs if one.resolve().parent == folder.resolve()}
        claimed = re.compile(rf"({self.names})\.(nii\.gz|gii|tsv|json|html)")
        return [
            path
            for path in folder.iterdir()
            if claimed.fullmatch(path.name) and path.is_file()
            if not (path.name in made or stem(path) in read or self._rival(path))
        ]

    def _rival(self, path: Path) -> str | None:
        sidecar = path.with_name(f"{stem(path)}.json")
        return self.origin.rival_in(sidecar) if self.origin else None


def file_mark(path: Path) -> str:
    """A checksum of a file's size and of both its ends, which is quick for a large image too."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(_END)
        file.seek(max(size - _END, len(start)))
        return _digest(b"%d %b%b" % (size, start, file.read()))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
