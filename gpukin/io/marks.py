"""The marks of undetermined results in files: a column of names, and a map with a bit for each."""

from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.estimates import Fit
from gpukin.core.status import Status
from gpukin.io.names import ResultNames, labels_of
from gpukin.io.nifti import Image
from gpukin.io.sidecar import read_json
from gpukin.io.volumes import read_map

UNDETERMINED = "undetermined"
"""The header of the column."""
ABOUT_COLUMN = {
    "Description": "The results besides the main outcome that the curve does not determine"
}
_NONE = "none"


def marks_column(fit: Fit) -> list[str]:
    """For each curve, the names of its undetermined results with commas between them."""
    marks = {name: fit.undetermined[name] for name in fit.marked}
    return [
        ",".join(name for name in marks if marks[name][row]) or _NONE
        for row in range(len(fit.status))
    ]


def is_listed(name: str, cells: list[str]) -> Array:
    """Whether each cell of such a column names this result."""
    return np.array([name in cell.replace(",", " ").split() for cell in cells], bool)


def count_marks(fit: Fit) -> dict[str, int]:
    """For each result that has a mark, how many of the fitted curves leave it undetermined."""
    fitted = (fit.status != Status.NO_SIGNAL) & (fit.status != Status.NOT_FINITE)
    return {name: int(np.count_nonzero(fit.undetermined[name] & fitted)) for name in fit.marked}


def marks_values(fit: Fit) -> Array:
    """For each curve, the sum of the bits of its undetermined results."""
    if len(fit.marks) == 1:
        return np.asarray(fit.marks[0])
    dtype = np.int32 if len(fit.marked) < 32 else np.int64
    return np.asarray(sum(byte.astype(dtype) << 8 * place for place, byte in enumerate(fit.marks)))


def about_map(fit: Fit) -> dict[str, Any]:
    """What the sidecar of the map of `marks_values` says of it."""
    return {
        "Description": f"{ABOUT_COLUMN['Description']}, as the sum of their Bits",
        "Bits": {name: 1 << place for place, name in enumerate(fit.marked)},
    }


def status_beside(path: Path) -> Path | None:
    """The map of statuses that a fit saved with this map, if it is still there."""
    names = ResultNames.of_map(path)
    status = names and path.with_name(f"{names.status}.nii.gz")
    return status if status and status.is_file() else None


def read_marks(path: Path, grid: Image) -> Array | None:
    """Which voxels of a saved map are undetermined, if its marks are still beside it."""
    names = ResultNames.of_map(path)
    if not names or not (marks := path.with_name(f"{names.undetermined}.nii.gz")).is_file():
        return None
    sidecar = path.with_name(f"{names.undetermined}.json")
    with blame(marks):
        bits = read_json(sidecar).get("Bits") if sidecar.is_file() else None
        if not isinstance(bits, dict):
            raise InputError(f"it needs the Bits of {sidecar.name}. Restore that, or fit again.")
    if (name := labels_of(path).get("meas")) not in bits:
        return None
    return np.asarray(np.nan_to_num(read_map(marks, grid)).astype(np.int64) & bits[name] != 0)
