"""The ways to give one region of a scan, such as its reference region."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.options import file_in
from gpukin.io.names import is_image, is_table
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.tacs import read_tacs
from gpukin.io.units import conversion
from gpukin.io.volumes import read_labels
from gpukin.scan.labels import Labels
from gpukin.scan.runs import SAME_TIME, Run


@dataclass(frozen=True)
class ByName:
    """Columns of a table of curves, or labels of an image by name or number, joined by commas."""

    name: str
    parts: tuple[str, ...] = ()
    """If the name is that of a merged region, the names of its members, in the same form."""

    def voxels(self, grid: Image, labels: Labels | None) -> Array:
        """The flat mask of its voxels."""
        if labels is None:
            raise InputError(
                f"there is no file {self.name!r}. Give a mask image or a one-region table, or "
                "name a region of --labels."
            )
        masks = [labels.voxels_named(part) for part in self.parts or (self.name,)]
        return np.asarray(np.logical_or.reduce(masks))


@dataclass(frozen=True)
class ByMask:
    """A binary image on the scan's grid."""

    source: ImageSource

    @property
    def name(self) -> str:
        return self.source.name

    def voxels(self, grid: Image, labels: Labels | None) -> Array:
        """The flat mask of its voxels."""
        image = Image.of(self.source)
        values = read_labels(image, grid)
        if np.ptp(values[values > 0]):
            raise InputError(
                f"{image.path}: it holds several labels, so it is not one region. Give a binary "
                "mask, or pass it as --labels and name the region's labels, joined by commas."
            )
        return np.asarray(values > 0)


@dataclass(frozen=True)
class ByTable:
    """A table with one region's curve; or one for each run, in the order of their times."""

    paths: tuple[Path, ...]

    @property
    def name(self) -> str:
        return self.paths[0].name

    def curve(self, runs: list[Run]) -> Array:
        """Its value in every frame of the runs, corrected as they are."""
        paths = self.paths * len(runs) if len(self.paths) == 1 else self.paths
        return np.concatenate([_read_curve(*pair) for pair in zip(paths, runs, strict=True)])


@dataclass(frozen=True, eq=False)
class ByValues:
    """A curve from Python: decay-corrected, in the scan's units, with a value for every frame."""

    values: Any
    name = "a given curve"


Region: TypeAlias = ByName | ByMask | ByTable | ByValues


def read_region(given: Any, folder: Path) -> Region:
    """Decide, once, what an option such as `--reference` stands for."""
    if path := named_file(given, folder):
        return region_in(path)
    if isinstance(given, str | int | np.integer):
        return ByName(str(given))
    if isinstance(given, float | np.floating) and float(given).is_integer():
        return ByName(str(int(given)))
    if hasattr(given, "affine"):
        return ByMask(Image.of(given))
    if isinstance(given, list | tuple) and all(isinstance(one, str | int) for one in given):
        return ByName(",".join(map(str, given)))
    is_collection = isinstance(given, set) or getattr(given, "ndim", 0) == 1
    if is_collection and all(isinstance(one, str) for one in given):
        return ByName(",".join(sorted(given)))
    return ByValues(given)


def region_in(path: Path) -> Region:
    """The region that a file gives."""
    return ByMask(path) if is_image(path) else ByTable((path,))


def named_file(given: Any, folder: Path) -> Path | None:
    """The file that an option names, or None if it gives a word such as a region's name.

    Text names a file if it ends as an image or a table does. It also does if there is such a file,
    and the text has an extension or starts as a path does. So a file that happens to be called
    `Cerebellum` is not taken for the region; it can be given as `./Cerebellum`.
    """
    if not isinstance(given, str | os.PathLike):
        return None
    path = file_in(folder, given)
    if not isinstance(given, str) or is_image(path) or is_table(path):
        return path
    looks_like_path = path.suffix or given.startswith(".") or Path(given).is_absolute()
    return path if looks_like_path and os.path.isfile(path) else None  # noqa: PTH113


def _read_curve(path: Path, run: Run) -> Array:
    """The curve of a one-region table, whose clock may start at TimeZero or at the injection."""
    table, frames = read_tacs(path), run.frames
    with blame(path):
        if len(table.names) != 1:
            raise InputError(
                f"it must hold one region, but has {len(table.names)}: "
                f"{', '.join(table.names[:8])}. Keep only the column that you mean."
            )
        if len(table.start) != len(frames):
            raise InputError(
                f"it has {len(table.start)} frames but {run.path} has {len(frames)}. "
                "Take the curve from the same scan."
            )
        off_duration = np.abs(table.duration - frames.duration * 60)
        by_clock = [
            np.maximum(np.abs(table.start - zero - frames.start * 60), off_duration)
            for zero in (0, run.sidecar.injection)
        ]
        differs = min(by_clock, key=np.max) > SAME_TIME
        if differs.any():
            frame = differs.argmax()
            raise InputError(
                f"frame {frame + 1} starts at {table.start[frame]:g} s and lasts "
                f"{table.duration[frame]:g} s, which is not as in {run.path}. Take the curve "
                "from the same scan, with times in seconds."
            )
        in_run_units = table.curves[0] * conversion(table.units, run.sidecar.units)
        return np.asarray(in_run_units * run.factors)
