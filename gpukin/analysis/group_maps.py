"""Group statistics of subjects' maps on a common grid."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.mirror import mirror_axis
from gpukin.core.progress import Stage, quietly
from gpukin.io.names import labels_for
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.subjects import Subjects
from gpukin.io.table import Table, by_column
from gpukin.io.volumes import read_labels, read_map
from gpukin.io.zero_fill import Zeros
from gpukin.release.group_statistics import (
    SPARSITY,
    one_sample,
    sparse_dice,
    sparse_means,
    two_samples,
)

ABOUT_P = "p is corrected over voxels: one-sided for a group, and two-sided for a difference."
_TRUE, _FALSE = ("true", "yes", "1"), ("false", "no", "0", "", "n/a")
_FEWEST = 3
_HAS_TRUE_ZEROS = re.compile("gamma|pocc|γ", re.IGNORECASE)  # noqa: RUF001
"""In the name of a column or a file: a measure of release, which is 0 where there is none."""
_MOSTLY_ZERO = 0.5  # of the voxels: if a typical map has so many zeros, they are its values


@dataclass(frozen=True)
class GroupFindings:
    """The tests of one or more groups. Maps are arrays for the voxels of the flat `mask`."""

    grid: Image
    mask: Array
    participants: list[str]
    members: dict[str, Array]
    """Whether each participant is in each group."""
    flipped: int
    tests: dict[tuple[str, str], dict[str, Array]]
    """By group or difference, and by column of maps: `t`, `p`, and for a group its `mean`."""
    labels: dict[str, str]
    """What stands for each group, difference and column in the name of a file."""
    curves: dict[str, Array]
    """Each measure against sparsity, as (participants, sparsities)."""
    curve_summary: dict[str, list[Any]]
    notes: list[str]

    def summary(self) -> list[str]:
        return [
            f"{name}, {column}: {np.sum(maps['p'] < 0.05):,} of {len(maps['p']):,} voxels have a "
            "corrected p under 0.05."
            for (name, column), maps in self.tests.items()
        ]

    def curve_table(self) -> dict[str, list[Any]]:
        """A row for each participant and sparsity."""
        rows = []
        for i, participant in enumerate(self.participants):
            group = next(name for name, own in self.members.items() if own[i])
            for j, share in enumerate(SPARSITY):
                measures = {name: values[i, j] for name, values in self.curves.items()}
                rows.append(
                    {"participant_id": participant, "group": group, "sparsity": share} | measures
                )
        return by_column(rows)


def analyse_groups(
    subjects: Subjects,
    mask: ImageSource | None,
    permutations: int,
    seed: int,
    stage: Stage = quietly,
) -> GroupFindings:
    """Test each group's maps against 0, and two groups against each other.

    Parameters
    ----------
    subjects : Subjects
        A row for each participant, with optional `group` and `flip`, and columns of maps.
    mask : path or Image, optional
        The voxels to test. Those that are NaN or zero fill in any map are left out.
    permutations, seed : int
        For the correction over voxels.
    stage : callable
        Told of the progress.

    Returns
    -------
    GroupFindings
    """
    with blame(subjects.path):
        subjects.require_once(subjects.participants, "the same participant")
        notes = subjects.name_unused("group", "flip")
        members = _members(subjects.table)
        if not subjects.images:
            raise InputError("no column names images. Add one for each task or condition.")
        flips = _flips(subjects.table)
        labels = labels_for(members) | labels_for(subjects.images)
    grid, voxels, values, filled = _read(subjects.images, flips, mask, stage)

    tests = {}
    for column, maps in values.items():
        for name, own in members.items():
            t, p = one_sample(maps[own], permutations, seed)
            tests[name, column] = {"t": t, "p": p, "mean": maps[own].mean(axis=0)}
        if len(members) == 2:
            first, second = (maps[own] for own in members.values())
            t, p = two_samples(first, second, permutations, seed)
            difference = " - ".join(members)
            tests[difference, column] = {"t": t, "p": p}
            labels[difference] = "Minus".join(labels[name] for name in members)

    curves = {f"mean {column}": sparse_means(maps) for column, maps in values.items()}
    if len(values) > 1:
        one, other = list(values)[:2]
        curves[f"Dice {one} and {other}"] = sparse_dice(values[one], values[other])
    summary = [
        {"measure": name} | row
        for name, curve in curves.items()
        for row in _curve_summary(curve, members, permutations, seed)
    ]
    note = f"{filled:,} voxels are not tested: some maps fill them with 0, outside a field of view."
    return GroupFindings(
        grid,
        voxels,
        subjects.participants,
        members,
        sum(flips),
        tests,
        labels,
        curves,
        by_column(summary),
        [*notes, note] if filled else notes,
    )


def _members(table: Table) -> dict[str, Array]:
    groups = np.array(table.texts("group") if table.find("group") else ["all"] * len(table.lines))
    members = {str(name): groups == name for name in dict.fromkeys(groups)}
    for name, own in members.items():
        if own.sum() < _FEWEST:
            raise InputError(f"group {name} has under {_FEWEST} subjects, too few for a T map.")
    return members


def _flips(table: Table) -> list[bool]:
    header = table.find("flip")
    if header is None:
        return [False] * len(table.lines)
    for row, cell in enumerate(table.columns[header]):
        if cell.lower() not in _TRUE + _FALSE:
            raise InputError(f"{table.at(row, header)}: write true or false, not {cell!r}.")
    return [cell.lower() in _TRUE for cell in table.columns[header]]


def _read(
    columns: dict[str, list[ImageSource]],
    flips: list[bool],
    given: ImageSource | None,
    stage: Stage,
) -> tuple[Image, Array, dict[str, Array], int]:
    """The grid, the mask, each column's maps as (subjects, voxels), and how many voxels are fill.

    Each map is read again, so that only the voxels of the mask are ever held for all.
    """
    grid = Image.of(next(iter(columns.values()))[0])
    progress = stage("Reading", len(columns) * len(flips))
    with blame(grid.path):
        axis = mirror_axis(grid.shape, grid.affine) if any(flips) else 0

    def read(source: ImageSource, flip: bool) -> Array:
        volume = read_map(source, grid).reshape(grid.shape, order="F")
        return np.ravel(np.flip(volume, axis) if flip else volume, order="F")

    mask = read_labels(given, grid) > 0 if given else np.ones(grid.voxels, bool)
    ever_nonzero, filled = np.zeros_like(mask), np.zeros_like(mask)
    for name, sources in columns.items():
        live, counts = np.zeros_like(mask), []
        for one in map(read, sources, flips):
            finite = np.isfinite(one)
            has_value = finite & (one != 0)
            mask &= finite
            live |= has_value
            counts.append(np.count_nonzero(has_value))
            if progress:
                progress(1)
        ever_nonzero |= live
        shares = np.divide(counts, max(int(live.sum()), 1))
        sparse = _has_true_zeros(name, sources, shares)
        for source, flip, share in zip(sources, flips, shares, strict=True):
            if 0 < share < 1:
                filled[_fill_of(read(source, flip), live, grid, sparse)] = True
    filled &= mask
    mask &= ever_nonzero & ~filled
    if not mask.any():
        raise InputError("no voxel has a value in every map. Check that they share a space.")
    values = {
        name: np.array([one[mask] for one in map(read, sources, flips)])
        for name, sources in columns.items()
    }
    return grid, mask, values, int(filled.sum())


def _has_true_zeros(column: str, sources: list[ImageSource], shares: Array) -> bool:
    """`shares` has, for each map, its share of the voxels that have a value in any."""
    names = " ".join([column, *(source.name for source in sources)])
    return bool(_HAS_TRUE_ZEROS.search(names) or np.median(shares) < 1 - _MOSTLY_ZERO)


def _fill_of(values: Array, live: Array, grid: Image, has_true_zeros: bool) -> Array:
    """The indices of a map's zero fill. It may reach the edge through voxels that are NaN."""
    finite = np.isfinite(values)
    zeros = Zeros(~finite | (values == 0), live & finite, grid.shape)
    return zeros.filled_slices() if has_true_zeros else zeros.fill()


def _curve_summary(
    curves: Array, members: dict[str, Array], permutations: int, seed: int
) -> list[dict[str, Any]]:
    """Each group's mean and its error at each sparsity; and p between two, corrected over those."""
    complete = np.isfinite(curves).all(axis=1)
    groups = {name: curves[own & complete] for name, own in members.items()}
    groups = {name: values for name, values in groups.items() if len(values) > 1}
    columns: dict[str, Array] = {"sparsity": SPARSITY}
    for name, values in groups.items():
        columns[f"mean_{name}"] = values.mean(axis=0)
        columns[f"se_{name}"] = values.std(axis=0, ddof=1) / len(values) ** 0.5
    if len(members) == len(groups) == 2:
        first, second = groups.values()
        columns["t"], columns["p"] = two_samples(first, second, permutations, seed)
    return [{name: values[i] for name, values in columns.items()} for i in range(len(SPARSITY))]
