"""Stream a dynamic image into the curves of selected voxels."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import IO

import numpy as np

from gpukin.core.arrays import Array
from gpukin.engine.task import Progress
from gpukin.io.nifti import Image
from gpukin.io.zero_fill import ZeroRecord


def read_curves(
    image: Image,
    frames: slice,
    selections: Sequence[Array],
    progress: Progress | None = None,
    plain: IO[bytes] | None = None,
    out: list[Array] | None = None,
    zeros: ZeroRecord | None = None,
) -> list[Array]:
    """A float32 array (frames, voxels) for each selection: those of `out`, if it is given.

    `zeros` is told where each of those frames is 0, over the whole volume.
    """
    scaled = image.scaled_with_zeros if zeros else image.scaled
    kept = range(image.volumes)[frames]
    arrays = out or [np.empty((len(kept), np.count_nonzero(one)), np.float32) for one in selections]
    filled = np.zeros((image.volumes, len(selections)), int)
    for volume, span, stored in image.slabs(plain):
        if volume in kept:
            if zeros:
                zeros.add(volume - kept.start, stored == image.stored_zero)
            for i, (selection, array) in enumerate(zip(selections, arrays, strict=True)):
                values, first = stored[selection[span]], filled[volume, i]
                with np.errstate(over="ignore", invalid="ignore"):
                    array[volume - kept.start, first : first + len(values)] = scaled(values)
                filled[volume, i] += len(values)
        if progress:
            progress(len(stored))
    return arrays


@contextmanager
def summed(
    image: Image, weights: Array, progress: Progress | None = None
) -> Iterator[tuple[Array, IO[bytes] | None]]:
    """The weighted sum of the volumes, ignoring values that are not finite.

    With it comes an unnamed temporary copy of the inflated data, where there is room for one, so
    that `read_curves` need not inflate the file again.
    """
    room = shutil.disk_usage(tempfile.gettempdir()).free > 4 * image.stored_bytes
    with tempfile.TemporaryFile() if image.compressed and room else nullcontext() as plain:
        total = np.zeros(image.voxels, np.float32)
        for volume, span, stored in image.slabs():
            if plain:
                plain.write(stored.data)
            if weights[volume]:
                with np.errstate(over="ignore", invalid="ignore"):
                    part = np.float32(weights[volume]) * image.scaled(stored)
                    part[~np.isfinite(part)] = 0
                    total[span] += part
            if progress:
                progress(len(stored))
        yield total.reshape(image.shape, order="F"), plain
