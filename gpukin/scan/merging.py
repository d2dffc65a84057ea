"""Regions that are made of several others: several columns of a table, or several labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.io.region_tables import find_volumes, read_merges, read_volumes
from gpukin.scan.references import ByName, Region
from gpukin.scan.regions import Regions, index_of


@dataclass(frozen=True)
class Merges:
    """The merged regions of a study, each with the cells that list its members."""

    members: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path | None) -> "Merges":
        return cls(read_merges(path) if path else {})

    @property
    def regions(self) -> list[ByName]:
        return [ByName(name, parts) for name, parts in self.members.items()]

    def resolved(self, region: Region) -> Region:
        """The region, with the members of any merged region that it names."""
        if not isinstance(region, ByName):
            return region
        members = {name.lower(): parts for name, parts in self.members.items()}
        whole = region.name.lower() in members
        names = [region.name] if whole else [one.strip() for one in region.name.split(",")]
        if not any(name.lower() in members for name in names):
            return region
        parts = (part for name in names for part in members.get(name.lower(), (name,)))
        return replace(region, parts=tuple(parts))

    def require_new(self, names: Sequence[str]) -> None:
        """Refuse a merged region that has the name of another region."""
        taken = {name.lower() for name in names}
        for name in self.members:
            if name.lower() in taken:
                raise InputError(f"there is already a region {name}. Rename the merged one.")
            taken.add(name.lower())


@dataclass(frozen=True)
class ColumnAverager:
    """Averages the columns of one table of curves, by their volumes."""

    regions: Regions
    table: Path
    volumes: Path | None
    """The table of volumes that was given. Otherwise it is found by the name of `table`."""

    def mean(self, region: ByName) -> tuple[Array, str]:
        """The curve of one column or of several, and a note on how those were weighted."""
        rows = self.rows(region)
        names, curves = [self.regions.names[row] for row in rows], self.regions.curves[rows]
        if len(rows) == 1:
            return curves[0], ""
        if found := self._volumes_of(names):
            path, volumes = found
            filled = volumes > 0  # an empty region has no curve
            mean = np.average(curves[filled], axis=0, weights=volumes[filled])
            return mean, f"Merged columns are weighted by their volumes in {path.name}."
        note = "No volumes are known, so merged columns count equally. To weight them, give"
        return curves.mean(axis=0), f"{note} --volumes."

    def rows(self, region: ByName) -> list[int]:
        """The places of a region's columns among all."""
        names = self.regions.names
        whole = {name.lower() for name in names}
        listed = [
            one.strip()
            for part in region.parts or (region.name,)
            for one in ([part] if part.lower() in whole else part.split(","))
        ]
        return list(dict.fromkeys(index_of(one, names) for one in listed))

    def _volumes_of(self, names: list[str]) -> tuple[Path, Array] | None:
        """From the nearest table that lists all these regions."""
        found = {}
        for path, known in self._tables.items():
            lacking = [name for name in names if _plain(name) not in known]
            if lacking and self.volumes:
                raise InputError(f"{path} has no volume for {lacking[0]}. Add it.")
            if not lacking:
                found[path] = np.array([known[_plain(name)] for name in names])
        if not found:
            return None
        path, volumes = next(iter(found.items()))
        for other in found:
            if other.parent == path.parent and not np.array_equal(found[other], volumes):
                raise InputError(
                    f"{path} and {other.name} give different volumes. Choose one with --volumes."
                )
        if not volumes.any():
            raise InputError(f"{path}: {', '.join(names)} have no volume. Name other regions.")
        return path, volumes

    @cached_property
    def _tables(self) -> dict[Path, dict[str, float]]:
        paths = [self.volumes] if self.volumes else find_volumes(self.table)
        return {
            path: {_plain(name): volume for name, volume in read_volumes(path).items()}
            for path in paths
        }


def with_merged(regions: Regions, merged: Mapping[str, tuple[Array, str]]) -> Regions:
    """The regions, followed by merged ones, each of which has its curve and its note."""
    if not merged:
        return regions
    curves, notes = zip(*merged.values(), strict=True)
    return Regions(
        [*regions.names, *merged],
        np.vstack([regions.curves, *curves]),
        len(merged),
        (*regions.notes, *filter(None, notes)),
    )


def _plain(name: str) -> str:
    """Tools differ in case, and in whether they join words by hyphens, underscores or dots."""
    return re.sub(r"[\W_]+", "-", name.lower())
