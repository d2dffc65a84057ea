"""One outcome of one scan, by region or by voxel, with what its fit says of each value."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.status import Status
from gpukin.io.marks import UNDETERMINED, is_listed, read_marks, status_beside
from gpukin.io.names import ResultNames, labels_of, stem
from gpukin.io.nifti import Image
from gpukin.io.outcome_table import REGION, read_statuses
from gpukin.io.sidecar import read_json
from gpukin.io.table import Table, canonical, read_table
from gpukin.io.volumes import read_map

MERGED = "MergedRegions"
"""The field of a table's sidecar that lists the regions which were merged from its others."""


@dataclass(frozen=True)
class RegionalOutcome:
    """`path` names it in messages. The lists and arrays have an entry for each region."""

    path: Path
    outcome: str
    names: list[str]
    values: Array
    errors: Array | None
    flagged: Array
    """Whether the fit is not ok, or leaves this outcome undetermined."""
    merged: Collection[str] = ()

    @classmethod
    def read(cls, path: Path, outcomes: Sequence[str]) -> "RegionalOutcome":
        """From a file, with the first of these outcomes that it has."""
        with blame(path):
            table = read_table(path, *REGION)
        sidecar = path.with_name(f"{stem(path)}.json")
        merged = read_json(sidecar).get(MERGED) if sidecar.is_file() else None
        return cls.of(path, table, outcomes, merged if isinstance(merged, list) else ())

    @classmethod
    def of(
        cls, path: Path, table: Table, outcomes: Sequence[str], merged: Collection[str] = ()
    ) -> "RegionalOutcome":
        with blame(path):
            names, header = table.texts(*REGION), table.require(*outcomes)
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(
                    f"it has several rows for {repeated[0]}. Give the table of one fit of one scan."
                )
            outcome = next(one for one in outcomes if canonical(one) == canonical(header))
            flagged = read_statuses(table) != Status.OK
            if marks := table.find(UNDETERMINED):
                flagged |= is_listed(outcome, table.columns[marks])
            errors = table.numbers(found) if (found := table.find(f"{outcome}_se")) else None
            return cls(path, outcome, names, table.numbers(header), errors, flagged, merged)


@dataclass(frozen=True)
class VoxelOutcome:
    """The arrays are flat on the `grid`. `outcome` is None if nothing says what the map holds."""

    path: Path
    outcome: str | None
    grid: Image
    values: Array
    errors: Array | None = None
    flagged: Array | None = None

    @classmethod
    def read(cls, image: Image, grid: Image) -> "VoxelOutcome":
        """With the statuses, marks and standard errors that a fit saved beside it."""
        path, labels = image.path, labels_of(image.path)
        outcome, names = labels.get("meas"), ResultNames.of_map(path)
        if names and labels.get("desc") in ("se", "mad", "lower", "upper"):
            raise InputError(f"{path}: it is a statistic of the bootstrap. Give the map itself.")
        values, errors, flagged = read_map(image, grid), None, None
        if status := status_beside(path):
            flagged = np.nan_to_num(read_map(status, grid)) != Status.OK
            if (marked := read_marks(path, grid)) is not None:
                flagged |= marked
        beside = names and outcome and path.with_name(f"{names.map(outcome, 'se')}.nii.gz")
        if beside and beside.is_file():
            errors = read_map(beside, grid)
        return cls(path, outcome, grid, values, errors, flagged)
