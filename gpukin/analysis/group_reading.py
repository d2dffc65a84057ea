"""Read subjects' maps, at the voxels that all of them cover."""

from dataclasses import dataclass

import numpy as np

from gpukin.analysis.group_columns import NEVER_NEGATIVE, Column
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.mirror import mirror_axis
from gpukin.core.progress import Stage
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.volumes import read_labels, read_map
from gpukin.io.zero_fill import Zeros

_MOSTLY_ZERO = 0.5  # of the voxels: if a typical map has so many zeros, they are its values
_SOME_ZERO = 0.05  # and so are this many, if most voxels are 0 in some map and none is negative


@dataclass(frozen=True)
class Stacks:
    """By column, the maps and any null means, as (subjects, voxels of the flat `mask`)."""

    grid: Image
    mask: Array
    values: dict[str, Array]
    null_means: dict[str, Array]
    filled: int
    """How many voxels were left out as zero fill."""


def read_stacks(
    columns: dict[str, Column], flips: list[bool], given: ImageSource | None, stage: Stage
) -> Stacks:
    """Each map is read again, so that only the voxels of the mask are ever held for all."""
    grid = Image.of(next(iter(columns.values())).maps[0])
    progress = stage("Reading", len(columns) * len(flips))
    with blame(grid.path):
        axis = mirror_axis(grid.shape, grid.affine) if any(flips) else 0

    def read(source: ImageSource, flip: bool) -> Array:
        volume = read_map(source, grid).reshape(grid.shape, order="F")
        return np.ravel(np.flip(volume, axis) if flip else volume, order="F")

    def stack(sources: list[ImageSource]) -> Array:
        return np.array([one[mask] for one in map(read, sources, flips)])

    mask = read_labels(given, grid) > 0 if given else np.ones(grid.voxels, bool)
    ever_nonzero, filled = np.zeros_like(mask), np.zeros_like(mask)
    for column in columns.values():
        live, always = np.zeros_like(mask), np.ones_like(mask)
        counts, is_signed = [], False
        for one in map(read, column.maps, flips):
            finite = np.isfinite(one)
            has_value = finite & (one != 0)
            mask &= finite
            live |= has_value
            always &= one != 0
            is_signed |= bool(np.any(one < 0))
            counts.append(np.count_nonzero(has_value))
            if progress:
                progress(1)
        for one in map(read, column.null_means, flips):
            mask &= np.isfinite(one)
        ever_nonzero |= live
        shares = np.divide(counts, max(int(live.sum()), 1))
        sparse = column.measure in NEVER_NEGATIVE or _has_true_zeros(
            shares, always[live], is_signed
        )
        for subject in np.flatnonzero((shares > 0) & (shares < 1)):
            fill = _fill_of(read(column.maps[subject], flips[subject]), live, grid, sparse)
            if column.null_means:  # where that has a value, the voxel was measured
                fill = fill[read(column.null_means[subject], flips[subject])[fill] == 0]
            filled[fill] = True
    filled &= mask
    mask &= ever_nonzero & ~filled
    if not mask.any():
        raise InputError("no voxel has a value in every map. Check that they share a space.")
    values = {name: stack(column.maps) for name, column in columns.items()}
    nulls = {name: stack(one.null_means) for name, one in columns.items() if one.null_means}
    return Stacks(grid, mask, values, nulls, int(filled.sum()))


def _has_true_zeros(shares: Array, always: Array, is_signed: bool) -> bool:
    """Whether zeros are too widespread to be fill.

    Of the voxels that have a value in any map, `shares` has the share in each map, and `always`
    says which are 0 in none.
    """
    typical = 1 - np.median(shares)
    is_everywhere = always.size and np.mean(~always) > _MOSTLY_ZERO
    return bool(
        typical > _MOSTLY_ZERO or (typical > _SOME_ZERO and is_everywhere and not is_signed)
    )


def _fill_of(values: Array, live: Array, grid: Image, has_true_zeros: bool) -> Array:
    """The indices of a map's zero fill. It may reach the edge through voxels that are NaN."""
    finite = np.isfinite(values)
    zeros = Zeros(~finite | (values == 0), live & finite, grid.shape)
    return zeros.filled_slices() if has_true_zeros else zeros.fill()
