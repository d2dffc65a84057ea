"""PETPrep's table of confounds, which says how far it moved each frame."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.io.names import labels_of
from gpukin.io.table import read_table

_ENDING = "desc-confounds_timeseries.tsv"
POSE_COLUMNS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")  # mm, and radians
_OF_ACQUISITION = ("sub", "ses", "task", "acq", "trc", "rec", "run")
"""The entities that a scan shares with its table. Its space and resolution do not matter."""
_HEAD_RADIUS = 50  # mm, at which a rotation counts as a displacement (Power et al., 2012)


@dataclass(frozen=True)
class Confounds:
    """The realignment of a scan.

    PETPrep's image is already realigned, so these describe motion that was removed. To shift the
    image by them would put that motion back, and to regress them out of each voxel would remove any
    release that began when the head moved. But what a realignment leaves, by falling short or
    through a mismatched attenuation map, tends to follow their course. So they are the `suspects`
    of `estimate_motion`, which corrects only what the image still shows. They also belong in a
    report, because no shift undoes the mismatch of attenuation after a large movement.

    Attributes
    ----------
    path : Path
        The table.
    parameters : ndarray, shape (frames, 6)
        The translations in mm, and then the rotations in radians.
    """

    path: Path
    parameters: Array

    @property
    def displacement(self) -> Array:
        """About how far each frame was moved, against the first, in mm."""
        return np.asarray(np.linalg.norm(self._in_mm - self._in_mm[0], axis=1))

    @property
    def framewise_displacement(self) -> Array:
        """The summed change of the parameters from the frame before, in mm, as PETPrep has it."""
        return np.asarray(np.abs(np.diff(self._in_mm, axis=0, prepend=self._in_mm[:1])).sum(axis=1))

    @property
    def _in_mm(self) -> Array:
        return np.asarray(self.parameters * np.repeat([1, _HEAD_RADIUS], 3))


def find_confounds(scan: Path) -> Path | None:
    """The `*_desc-confounds_timeseries.tsv` beside a scan that is of the same acquisition."""
    own = _acquisition(scan)
    tables = sorted(scan.absolute().parent.glob(f"*{_ENDING}"))
    return next((table for table in tables if own and _acquisition(table) == own), None)


def read_confounds(path: Path, frames: int) -> Confounds:
    """Read the realignment of a scan that has this many frames.

    A frame with n/a, which was not realigned, takes the values of the nearest frames that were.
    """
    with blame(path):
        table = read_table(path, *POSE_COLUMNS)
        if len(table.lines) != frames:
            raise InputError(
                f"it has {len(table.lines)} rows, but the scan has {frames} frames. Give the table "
                "of this scan, with a row for each frame."
            )
        columns = []
        for header in map(table.require, POSE_COLUMNS):
            values = table.numbers(header)
            known = np.flatnonzero(np.isfinite(values))
            if not known.size:
                raise InputError(f"column {header} has no numbers. Give a realigned scan's table.")
            columns.append(np.interp(np.arange(frames), known, values[known]))
    return Confounds(path, np.column_stack(columns))


def _acquisition(path: Path) -> dict[str, str]:
    return {key: value for key, value in labels_of(path).items() if key in _OF_ACQUISITION}
