"""Group statistics of maps on a common grid."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.mirror import mirror_axis
from gpukin.io.names import labels_for
from gpukin.io.nifti import Image, write_volume
from gpukin.io.subjects import PARTICIPANT, image_columns, participants, require_once
from gpukin.io.table import Table, by_column, read_table, write_table
from gpukin.io.volumes import read_labels, read_map
from gpukin.release.group_statistics import (
    SPARSITY,
    one_sample,
    sparse_dice,
    sparse_means,
    two_samples,
)
from gpukin.workflows.options import RunOptions, Stage, option, quietly, whole
from gpukin.workflows.output import output_to

_FLIPS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(
    ("false", "no", "0", "", "n/a"), False
)


@dataclass(frozen=True)
class GroupOptions(RunOptions):
    mask: Path | None = option("NIFTI", Path, "Default: where every map has a value.")
    permutations: int = option("N", whole, "Default: 5000.", 5000)


def group_files(
    path: Path, folder: Path, options: GroupOptions, stage: Stage = quietly
) -> list[str]:
    if not 100 <= options.permutations <= 1_000_000:
        raise InputError("--permutations must be 100 to 1,000,000.")
    with blame(path):
        table = read_table(path, *PARTICIPANT)
        require_once(table, people := participants(table), "the same participant")
        groups = np.array(table.texts("group") if table.find("group") else ["all"] * len(people))
        members = {str(name): groups == name for name in dict.fromkeys(groups)}
        for name in (name for name, own in members.items() if own.sum() < 3):
            raise InputError(f"group {name} has under 3 subjects, too few for a T map.")
        if not (columns := image_columns(table, path)):
            raise InputError("no column names NIfTI images. Add one for each task or condition.")
        flips, tags = _flips(table), {**labels_for(members), **labels_for(columns)}
    grid, mask, values = _read(columns, flips, options, stage)

    with output_to(folder, options) as output:
        tests: dict[tuple[str, str], tuple[Array, Array]] = {}
        run = options.permutations, options.seed
        for column, maps in values.items():
            tests |= {(name, column): one_sample(maps[own], *run) for name, own in members.items()}
            if len(members) == 2:
                first, second = (maps[own] for own in members.values())
                tests[contrast := " - ".join(members), column] = two_samples(first, second, *run)
                tags[contrast] = "Minus".join(tags[name] for name in members)
        for (name, column), (t, p) in tests.items():
            mean = {"mean": values[column][members[name]].mean(axis=0)} if name in members else {}
            for statistic, found in ({"t": t, "p": p} | mean).items():
                file = f"group-{tags[name]}_meas-{tags[column]}_stat-{statistic}_statmap.nii.gz"
                write_volume(output.stage / file, grid, mask, found, np.nan)

        curves = {f"mean {column}": sparse_means(maps) for column, maps in values.items()}
        if len(values) > 1:
            curves[f"Dice {' and '.join(list(values)[:2])}"] = sparse_dice(
                *list(values.values())[:2]
            )
        rows = [
            {"participant_id": person, "group": groups[i], "sparsity": share}
            | {k: v[i, j] for k, v in curves.items()}
            for i, person in enumerate(people)
            for j, share in enumerate(SPARSITY)
        ]
        write_table(output.stage / "group_sparsity.tsv", by_column(rows))
        summary = by_column(
            [row for name, one in curves.items() for row in _summary(name, one, members, *run)]
        )
        write_table(output.stage / "group_summary.tsv", summary)
        about = "p is corrected over voxels: one-sided for a group, and two-sided for a difference."
        output.describe(
            "group", {"Description": about, "Voxels": int(mask.sum()), "Flipped": int(sum(flips))}
        )

        def render() -> str:
            from gpukin.workflows.group_report import group_report

            return group_report(grid, mask, tests, curves, members, about)

        output.report("group", render)
        made = {one.name for one in output.stage.iterdir()}
    lines = [
        f"{name}, {column}: {np.sum(p < 0.05):,} of {len(p):,} voxels have a corrected p under "
        "0.05."
        for (name, column), (_, p) in tests.items()
    ]
    stale = [
        one.name for one in sorted(folder.glob("group-*_statmap.nii.gz")) if one.name not in made
    ]
    lines += [f"From an earlier run, and not replaced: {', '.join(stale)}."] * bool(stale)
    return [*lines, output.last_line]


def _flips(table: Table) -> list[bool]:
    cells = table.columns.get(header := table.find("flip") or "", [""] * len(table.lines))
    for row in (row for row, cell in enumerate(cells) if cell.lower() not in _FLIPS):
        raise InputError(f"{table.at(row, header)}: write true or false, not {cells[row]!r}.")
    return [_FLIPS[cell.lower()] for cell in cells]


def _read(
    columns: dict[str, list[Path]], flips: list[bool], options: GroupOptions, stage: Stage
) -> tuple[Image, Array, dict[str, Array]]:
    grid, progress = (
        Image.open(next(iter(columns.values()))[0]),
        stage("Reading", len(columns) * len(flips)),
    )
    with blame(grid.path):
        axis = mirror_axis(grid.shape, grid.affine) if any(flips) else 0
    mask = read_labels(options.mask, grid) > 0 if options.mask else np.ones(grid.voxels, bool)

    def read(path: Path, flip: bool) -> Array:
        volume = read_map(path, grid).reshape(grid.shape, order="F")
        return np.ravel(np.flip(volume, axis) if flip else volume, order="F")

    used = np.zeros_like(mask)
    for paths in columns.values():
        for one in map(read, paths, flips):
            mask &= np.isfinite(one)
            used |= one != 0
            if progress:
                progress(1)
    if not (mask := mask & used).any():
        raise InputError("no voxel has a value in every map. Check that they share a space.")
    return (
        grid,
        mask,
        {
            name: np.array([one[mask] for one in map(read, paths, flips)])
            for name, paths in columns.items()
        },
    )


def _summary(
    name: str, curves: Array, members: dict[str, Array], permutations: int, seed: int
) -> list[dict[str, Any]]:
    """Each group's mean and its error at each sparsity; and p between two, corrected over those."""
    own = {group: curves[mask & np.isfinite(curves).all(axis=1)] for group, mask in members.items()}
    own = {group: values for group, values in own.items() if len(values) > 1}
    columns: dict[str, Array] = {"sparsity": SPARSITY}
    for group, values in own.items():
        columns |= {
            f"mean_{group}": values.mean(0),
            f"se_{group}": values.std(0, ddof=1) / len(values) ** 0.5,
        }
    if len(members) == len(own) == 2:
        first, second = own.values()
        columns["t"], columns["p"] = two_samples(first, second, permutations, seed)
    return [{"measure": name} | {k: v[i] for k, v in columns.items()} for i in range(len(SPARSITY))]
