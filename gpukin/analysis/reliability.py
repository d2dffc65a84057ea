"""Test-retest metrics from a table of regions' outcomes, or of maps on a common grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, blame
from gpukin.core.progress import Stage, quietly
from gpukin.core.status import Status, count_statuses
from gpukin.io.marks import read_marks, status_beside
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.outcome_table import OutcomeTable
from gpukin.io.subjects import SESSION, Subjects
from gpukin.io.table import by_column, canonical
from gpukin.io.volumes import read_labels, read_map
from gpukin.retest.metrics import METRICS, retest_metrics
from gpukin.retest.pairing import note_on_order, pair_sessions

FLAGGED = {
    "flagged": "Pairs that are left out, as either fit is flagged",
    "flagged_share": "The share of the fits that are not ok or leave this undetermined, 0 to 1",
}
"""The columns that a table of regions has besides the metrics."""
_MOST_NAMED = 10  # regions in one note


@dataclass(frozen=True)
class RegionalReliability:
    """`values` are (2, subjects, regions) for each outcome: the tests, then the retests."""

    values: dict[str, Array]
    table: dict[str, list[Any]]
    subjects: int
    notes: list[str]
    order: str
    """Which way the signed differences go, in words."""


@dataclass(frozen=True)
class VoxelReliability:
    """For each outcome, `maps` has a flat mask on the grid, and each metric of its voxels."""

    grid: Image
    maps: dict[str, tuple[Array, dict[str, Array]]]
    subjects: int
    notes: list[str]
    order: str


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
        for each participant and session, with a column of maps for each outcome. Fits whose
        `status` is not ok are left out, and so is an outcome that is marked as undetermined.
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
        if not subjects.images:
            return _of_regions(OutcomeTable.of(subjects), sessions)
        scans = list(zip(subjects.participants, subjects.sessions, strict=True))
        subjects.require_once(scans, "the same participant and session")
        pairs, notes = pair_sessions(scans, sessions)
        columns = dict(subjects.images)
        status = next((columns.pop(one) for one in [*columns] if canonical(one) == "status"), None)
        if not columns:
            raise InputError("there is no column of maps. Add one for each outcome, such as VT.")
        notes += subjects.name_unused(used=[subjects.table.find(*SESSION)])
    rows = np.array([[scans.index(scan) for scan in pair] for pair in pairs]).T
    grid = Image.of(next(iter(columns.values()))[0])
    voxels = read_labels(mask, grid) > 0 if mask else None
    maps = {}
    for outcome, sources in columns.items():
        inside, values = _read_maps(outcome, sources, rows, grid, voxels, stage)
        beside = [status_beside(_path_of(source)) for source in sources]
        notes += _leave_out_flagged(outcome, values, sources, status or beside, rows, grid, inside)
        maps[outcome] = inside, _metrics_of_voxels(values)
    return VoxelReliability(grid, maps, len(pairs), notes, note_on_order(pairs))


def _of_regions(table: OutcomeTable, sessions: Sequence[str]) -> RegionalReliability:
    pairs, notes = pair_sessions(table.scans, sessions)
    keys = [tuple(region.values()) for region in table.regions]
    regions = dict(zip(keys, table.regions, strict=True))
    row_of = {key: row for row, key in enumerate(zip(table.scans, keys, strict=True))}
    missing = len(keys)  # the row that is appended to each column
    rows = np.array(
        [[[row_of.get((scan, key), missing) for key in regions] for scan in pair] for pair in pairs]
    ).swapaxes(0, 1)
    present = rows != missing
    status = np.append(table.status, Status.OK)[rows]
    flagged = status != Status.OK
    given = {one: np.append(column, np.nan)[rows] for one, column in table.outcomes.items()}
    marked = {
        one: np.append(own, False)[rows] & ~flagged for one, own in table.undetermined.items()
    }
    values = {one: np.where(flagged | marked[one], np.nan, own) for one, own in given.items()}
    metrics = {
        one: retest_metrics(*own) | _count_flagged(flagged | marked[one], present)
        for one, own in values.items()
    }

    analyses = np.array([", ".join(key[:-1]) for key in regions])
    outcomes_of = {}
    for analysis in dict.fromkeys(analyses.tolist()):
        own = analyses == analysis
        outcomes_of[analysis] = [one for one in given if np.isfinite(given[one][..., own]).any()]
        if flagged[..., own].any():
            fits = status[..., own][present[..., own]]
            lost = _count_flagged(flagged, present)["flagged"][own].sum()
            notes.append(_note_on_flagged(analysis, fits, lost))
        if counts := {one: n for one in marked if (n := marked[one][..., own].sum())}:
            notes.append(_note_on_marked(analysis, counts))
    found: list[dict[str, Any]] = [
        region
        | {"outcome": outcome}
        | {name: one[i].item() for name, one in metrics[outcome].items()}
        for i, region in enumerate(regions.values())
        for outcome in outcomes_of[analyses[i]]
    ]
    if not found:
        raise InputError("no paired scan has a value. Check the sessions and the outcomes.")
    incomplete = (row["name"] for row in found if row["n"] + row["flagged"] < len(pairs))
    if lacking := list(dict.fromkeys(incomplete))[:_MOST_NAMED]:
        notes.append(f"Some subjects lack a value in {', '.join(lacking)}: see column n.")
    return RegionalReliability(
        values, by_column(found), len(pairs), [*table.notes, *notes], note_on_order(pairs)
    )


def _count_flagged(flagged: Array, present: Array) -> dict[str, Array]:
    """The columns of FLAGGED, from arrays of shape (2, subjects, regions)."""
    return {
        "flagged": (flagged.any(axis=0) & present.all(axis=0)).sum(axis=0),
        "flagged_share": flagged.sum(axis=(0, 1)) / np.maximum(present.sum(axis=(0, 1)), 1),
    }


def _note_on_marked(analysis: str, counts: dict[str, int]) -> str:
    listed = ", ".join(f"{outcome} in {count}" for outcome, count in counts.items())
    return (
        f"{analysis and f'{analysis}: '}Among the fits that are ok, an outcome is left out where "
        f"it is undetermined ({listed}): see column flagged."
    )


def _note_on_flagged(analysis: str, statuses: Array, pairs: int) -> str:
    flagged = statuses[statuses != Status.OK]
    kinds = ", ".join(f"{count} {one.label}" for one, count in count_statuses(flagged).items())
    return (
        f"{analysis and f'{analysis}: '}{flagged.size} of {statuses.size} fits "
        f"({flagged.size / statuses.size:.1%}) are flagged ({kinds}), which leaves out {pairs} "
        f"{'pair' if pairs == 1 else 'pairs'}: see column flagged."
    )


def _path_of(source: ImageSource) -> Path:
    return source if isinstance(source, Path) else source.path


def _leave_out_flagged(
    outcome: str,
    values: Array,
    sources: Sequence[ImageSource],
    statuses: Sequence[ImageSource | None],
    rows: Array,
    grid: Image,
    mask: Array,
) -> list[str]:
    """Set the flagged and undetermined voxels among `values` to NaN, and note their number."""
    fitted, unknown = np.count_nonzero(np.isfinite(values)), 0
    for index, row in np.ndenumerate(rows):
        if status := statuses[row]:
            values[index][np.nan_to_num(read_map(status, grid)[mask]) != Status.OK] = np.nan
        else:
            unknown += 1
        if (marked := read_marks(_path_of(sources[row]), grid)) is not None:
            values[index][marked[mask]] = np.nan
    notes = []
    if flagged := fitted - np.count_nonzero(np.isfinite(values)):
        notes.append(
            f"{outcome}: {flagged:,} of {fitted:,} fits ({flagged / fitted:.1%}) are flagged, and "
            "their pairs are left out."
        )
    if unknown:
        notes.append(
            f"{outcome}: {unknown} of {rows.size} maps have no map of statuses, so all their "
            "voxels count. A column status can name those maps."
        )
    return notes


def _read_maps(
    outcome: str,
    sources: list[ImageSource],
    rows: Array,
    grid: Image,
    mask: Array | None,
    stage: Stage,
) -> tuple[Array, Array]:
    """The mask, and its voxels' values as (2, subjects, voxels).

    `rows` is (2, subjects): the places among `sources` of the tests and of the retests.
    """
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
    return mask, values


def _metrics_of_voxels(values: Array) -> dict[str, Array]:
    parts = [retest_metrics(*values[..., span]) for span in spans(values.shape[-1], 1 << 15)]
    return {name: np.concatenate([one[name] for one in parts], dtype=float) for name in METRICS}
