"""The files of one injection: open each as a run, and join them on the injection's clock."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import ROUNDING, Frames
from gpukin.io.inheritance import find_sidecars
from gpukin.io.names import is_image, stem
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.sidecar import Sidecar
from gpukin.io.tacs import TacTable, read_tacs
from gpukin.io.units import conversion
from gpukin.io.volumes import require_same_grid

SAME_TIME = 1.0
"""Times in two files that differ by under this many seconds are the same: some tools round so."""
_SAME_INJECTION = 120  # seconds between two runs' clock times of the injection
_DAY = 86_400


@dataclass(frozen=True)
class Source:
    """An image or a table of curves, with its sidecars if they are not to be found by name."""

    data: ImageSource
    sidecars: tuple[Path | Mapping[str, Any], ...] = ()


@dataclass(frozen=True)
class Run:
    """One file of a scan. An image's voxels have not been read yet."""

    source: Source
    path: Path
    contents: Image | TacTable
    sidecar: Sidecar
    frames: Frames
    decay: Array
    """What to multiply each frame by for it to be decay-corrected to the injection."""
    to_common_units: float = 1

    @classmethod
    def open(cls, source: Source, absolute: bool) -> "Run":
        """`absolute` says that its activity will be compared with that of another file."""
        data = source.data
        contents = (
            read_tacs(data) if isinstance(data, Path) and not is_image(data) else Image.of(data)
        )
        path = data if isinstance(data, Path) else data.path
        can_search = isinstance(data, Path) or data.has_file
        sidecar = Sidecar.read(source.sidecars or (find_sidecars(path) if can_search else []))
        if isinstance(contents, Image):
            frames = _image_frames(contents, sidecar)
        else:
            contents = contents.beside(sidecar.units, path)
            if contents.units:
                sidecar.fields["Units"] = contents.units
            frames = _table_frames(path, contents, sidecar)
        return cls(source, path, contents, sidecar, frames, sidecar.decay_factors(frames, absolute))

    @property
    def factors(self) -> Array:
        """What to multiply each stored frame by."""
        return self.decay * self.to_common_units


def join_runs(runs: Sequence[Run]) -> list[Run]:
    """Check that runs continue one injection, and put them in order and in common units.

    Parameters
    ----------
    runs : sequence of Run
        All images on one grid, or all tables of the same regions.

    Returns
    -------
    list of Run
        From the earliest on, whose units the others are converted to.
    """
    first, *later = sorted(runs, key=lambda run: run.frames.start[0])
    joined = [first]
    for before, run in pairwise([first, *later]):
        if isinstance(run.contents, Image) and isinstance(first.contents, Image):
            require_same_grid(run.contents, first.contents)
        elif not (isinstance(run.contents, TacTable) and isinstance(first.contents, TacTable)):
            raise InputError("runs must be all images or all tables.")
        elif run.contents.names != first.contents.names:
            raise InputError(f"{run.path}: its regions are not those of {first.path}.")
        with blame(run.path):
            start = run.frames.start[0]
            if not follows(before.sidecar, before.frames.end[-1], run.sidecar, start):
                raise InputError(
                    f"it starts {start:g} min after its injection, so it does not continue "
                    f"{before.path}. For runs of one injection, InjectionStart must give that "
                    "same moment from each one's TimeZero."
                )
            factor = conversion(run.sidecar.units, first.sidecar.units)
        joined.append(replace(run, to_common_units=factor))
    return joined


def follows(earlier: Sidecar, its_end: float, later: Sidecar, its_start: float) -> bool:
    """Whether a run starts after another ends, in minutes from what can be the same injection."""
    injections = []
    for sidecar in (earlier, later):
        with suppress(ValueError):
            zero = time.fromisoformat(str(sidecar.fields.get("TimeZero")))
            injections.append(3600 * zero.hour + 60 * zero.minute + zero.second + sidecar.injection)
    if len(injections) == 2:
        apart = (injections[1] - injections[0]) % _DAY  # the clock may have passed midnight
        if min(apart, _DAY - apart) > _SAME_INJECTION:
            return False
    return its_start >= its_end - ROUNDING


def joined_frames(runs: Sequence[Run]) -> Frames:
    """The frames of all the runs."""
    start = np.concatenate([run.frames.start for run in runs])
    duration = np.concatenate([run.frames.duration for run in runs])
    return Frames(start, duration, runs[0].frames.half_life)


def runs_within(runs: Sequence[Run], window: slice) -> Iterator[tuple[Run, slice, slice]]:
    """Each run that has frames in a window of them all, its own such frames, and their places."""
    first = 0
    for run in runs:
        start, stop = max(window.start, first), min(window.stop, first + len(run.frames))
        if start < stop:
            own = slice(start - first, stop - first)
            yield run, own, slice(start - window.start, stop - window.start)
        first += len(run.frames)


def _image_frames(image: Image, sidecar: Sidecar) -> Frames:
    if sidecar.paths:
        return sidecar.image_frames(image.volumes)
    if not image.has_file:
        raise InputError("an image in memory needs its frame times. Give them as `sidecar`.")
    raise InputError(
        f"{image.path}: found no sidecar with its frame times. Put {stem(image.path)}.json "
        "beside it, or give --sidecar."
    )


def _table_frames(path: Path, table: TacTable, sidecar: Sidecar) -> Frames:
    with sidecar.blamed():
        injection, _ = sidecar.injection, sidecar.half_life  # a fault in these is the sidecar's
        listed = sidecar.numbers("FrameTimesStart") if "FrameTimesStart" in sidecar.fields else None
    with blame(path):
        frames = sidecar.frames(table.start, table.duration)
        # Without an injection time the two clocks cannot be confused.
        if injection and listed is not None:
            unlisted = np.abs(table.start[:, None] - listed).min(axis=1, initial=np.inf) > SAME_TIME
            if unlisted.any():
                frame = unlisted.argmax()
                raise InputError(
                    f"frame {frame + 1} starts at {table.start[frame]:g} s, but no frame in "
                    f"{sidecar.paths[-1]} does, so its InjectionStart may not apply. Give both "
                    "in seconds from TimeZero."
                )
        return frames
