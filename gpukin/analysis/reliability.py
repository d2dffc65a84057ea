"""Test-retest metrics from a table of regions' outcomes, or of maps on a common grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, blame
from gpukin.core.progress import Stage, quietly
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.subjects import PARTICIPANT, SESSION, Subjects
from gpukin.io.table import by_column
from gpukin.io.volumes import read_labels, read_map
from gpukin.retest.metrics import METRICS, retest_metrics
from gpukin.retest.pairing import ScanKey, pair_sessions

_REGION = ("name", "region")


@dataclass(frozen=True)
class RegionalReliability:
    """`values` are (2, subjects, regions) for each outcome: the tests, then the retests."""

    values: dict[str, Array]
    table: dict[str, list[Any]]
    subjects: int
    notes: list[str]


@dataclass(frozen=True)
class VoxelReliability:
    """For each outcome, `maps` has a flat mask on the grid, and each metric of its voxels."""

    grid: Image
    maps: dict[str, tuple[Array, dict[str, Array]]]
    subjects: int
    notes: list[str]


def measure_reliability(
    subjects: Subjects,
    sessions: Sequence[str] = (),
    mask: ImageSource | None = None,
    stage: Stage = quietly,
) -> RegionalReliability | VoxelReliability:
    """Pair the scans of a table, and find `retest_metrics` for each region or voxel.

    Parameters
    ----------
    subjects : Subjects
        A row for each participant, session and region, with a column for each outcome; or a row
        for each participant and session, with a column of maps for each outcome.
    sessions : sequence of str
        As for `pair_sessions`.
    mask : path or Image, optional
        The voxels of maps. By default they are those where two subjects have values.
    stage : callable
        Told of the progress.

    Returns
    -------
    RegionalReliability or VoxelReliability
    """
    with blame(subjects.path):
        scans = list(zip(subjects.participants, subjects.sessions, strict=True))
        if subjects.images:
            subjects.require_once(scans, "the same participant and session")
        pairs, notes = pair_sessions(scans, sessions)
        if not subjects.images:
            return _of_regions(subjects, scans, pairs, notes)
    rows = np.array([[scans.index(scan) for scan in pair] for pair in pairs]).T
    grid = Image.of(next(iter(subjects.images.values()))[0])
    voxels = read_labels(mask, grid) > 0 if mask else None
    maps = {
        outcome: _of_maps(outcome, sources, rows, grid, voxels, stage)
        for outcome, sources in subjects.images.items()
    }
    return VoxelReliability(grid, maps, len(pairs), notes)


def _of_regions(
    subjects: Subjects, scans: list[ScanKey], pairs: list[tuple[ScanKey, ScanKey]], notes: list[str]
) -> RegionalReliability:
    table = subjects.table
    regions = table.texts(*_REGION)
    keys = [(*scan, region) for scan, region in zip(scans, regions, strict=True)]
    subjects.require_once(keys, "the same participant, session and name")
    identifiers = {table.require(*names) for names in (PARTICIPANT, SESSION, _REGION)}
    outcomes = [
        one for one in table.columns if one not in identifiers and not table.holds_words(one)
    ]
    if not outcomes:
        raise InputError("there is no column of numbers. Add one for each outcome, such as VT.")

    names, row_of = list(dict.fromkeys(regions)), {key: row for row, key in enumerate(keys)}
    missing = len(keys)  # the row of the NaN that is appended to each column
    rows = [
        [[row_of.get((*scan, name), missing) for name in names] for scan in pair] for pair in pairs
    ]
    values = {one: np.append(table.numbers(one), np.nan)[rows].swapaxes(0, 1) for one in outcomes}
    metrics = {outcome: retest_metrics(*values[outcome]) for outcome in outcomes}
    found: list[dict[str, Any]] = [
        {"name": name, "outcome": outcome}
        | {metric: one[i].item() for metric, one in metrics[outcome].items()}
        for i, name in enumerate(names)
        for outcome in outcomes
    ]
    if lacking := list(dict.fromkeys(row["name"] for row in found if row["n"] < len(pairs))):
        notes = [*notes, f"Some subjects lack a value in {', '.join(lacking[:10])}: see column n."]
    return RegionalReliability(values, by_column(found), len(pairs), notes)


def _of_maps(
    outcome: str,
    sources: list[ImageSource],
    rows: Array,
    grid: Image,
    mask: Array | None,
    stage: Stage,
) -> tuple[Array, dict[str, Array]]:
    """`rows` is (2, subjects): the places among `sources` of the tests and of the retests."""
    progress = stage(f"Reading {outcome}", rows.size)
    if mask is None:
        present = (np.nan_to_num(read_map(sources[row], grid)) != 0 for row in rows[0])
        mask = sum(present, np.zeros(grid.voxels, np.int32)) > 1
    if not mask.any():
        raise InputError(f"no voxel has a value of {outcome} for two subjects. Check the maps.")
    values = np.empty((*rows.shape, np.count_nonzero(mask)), np.float32)
    for index, row in np.ndenumerate(rows):
        values[index] = read_map(sources[row], grid)[mask]
        if progress:
            progress(1)
    values[values == 0] = np.nan  # as other tools fill what they did not fit
    parts = [retest_metrics(*values[..., span]) for span in spans(values.shape[-1], 1 << 15)]
    return mask, {
        name: np.concatenate([one[name] for one in parts], dtype=float) for name in METRICS
    }
