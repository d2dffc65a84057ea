"""Test-retest metrics from a table of outcomes, or of maps on a common grid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, blame
from gpukin.io.names import label, labels_for
from gpukin.io.nifti import Image, write_volume
from gpukin.io.subjects import (
    PARTICIPANT,
    SESSION,
    image_columns,
    pair_sessions,
    participants,
    require_once,
    sessions,
)
from gpukin.io.table import Table, by_column, read_table, write_table
from gpukin.io.volumes import read_labels, read_map
from gpukin.retest.metrics import METRICS, retest_metrics
from gpukin.workflows.options import RunOptions, Stage, option, quietly
from gpukin.workflows.output import Output, output_to

Pairs = list[tuple[tuple[str, str], tuple[str, str]]]


@dataclass(frozen=True)
class RetestOptions(RunOptions):
    session: tuple[str, ...] = option("LABEL", str, "Give twice, if there are more than two.", ())
    mask: Path | None = option("NIFTI", Path, "For maps. Default: where two subjects have values.")


def retest_files(
    path: Path, folder: Path, options: RetestOptions, stage: Stage = quietly
) -> list[str]:
    with blame(path):
        table = read_table(path, *PARTICIPANT)
        scans = list(zip(participants(table), sessions(table), strict=True))
        if maps := image_columns(table, path):
            require_once(table, scans, "the same participant and session")
        pairs, notes = pair_sessions(scans, options.session)
    with output_to(folder, options) as output:
        if maps:
            rows = np.array([[scans.index(scan) for scan in pair] for pair in pairs]).T
            _maps(output, maps, rows, options, stage)
        else:
            with blame(path):
                notes += _regions(output, table, scans, pairs)
        output.describe(
            "retest",
            {name: {"Description": text} for name, text in METRICS.items()} | {"Notes": notes},
        )
    return [*notes, f"{len(pairs)} subjects were paired.", output.last_line]


def _regions(output: Output, table: Table, scans: list[tuple[str, str]], pairs: Pairs) -> list[str]:
    regions = table.texts("name", "region")
    keys = [(*scan, region) for scan, region in zip(scans, regions, strict=True)]
    require_once(table, keys, "the same participant, session and name")
    named = {table.require(*names) for names in (PARTICIPANT, SESSION, ("name", "region"))}
    outcomes = [one for one in table.columns if one not in named and not table.holds_words(one)]
    if not outcomes:
        raise InputError("there is no column of numbers. Add one for each outcome, such as VT.")
    names, row_of = list(dict.fromkeys(regions)), {key: row for row, key in enumerate(keys)}
    rows = np.array(
        [[[row_of.get((*scan, name), -1) for name in names] for scan in pair] for pair in pairs]
    )
    values = {one: np.append(table.numbers(one), np.nan)[rows].swapaxes(0, 1) for one in outcomes}
    found = {outcome: retest_metrics(*values[outcome]) for outcome in outcomes}
    columns = by_column(
        [
            {"name": name, "outcome": outcome}
            | {key: one[i].item() for key, one in found[outcome].items()}
            for i, name in enumerate(names)
            for outcome in outcomes
        ]
    )
    write_table(output.stage / "retest.tsv", columns)

    def render() -> str:
        from gpukin.workflows.retest_report import regions_report

        return regions_report(values, columns)

    output.report("retest", render)
    lacking = [
        name
        for i, name in enumerate(names)
        if any(one["n"][i] < len(pairs) for one in found.values())
    ]
    return [f"Some subjects lack a value in {', '.join(lacking[:10])}: see column n."] * bool(
        lacking
    )


def _maps(
    output: Output, maps: dict[str, list[Path]], rows: Array, options: RetestOptions, stage: Stage
) -> None:
    grid, shown = Image.open(next(iter(maps.values()))[0]), {}
    for outcome, paths in maps.items():
        progress = stage(f"Reading {outcome}", rows.size)
        if options.mask:
            mask = read_labels(options.mask, grid) > 0
        else:
            present = (np.nan_to_num(read_map(paths[row], grid)) != 0 for row in rows[0])
            mask = sum(present, np.zeros(grid.voxels, np.int32)) > 1
        if not mask.any():
            raise InputError(f"no voxel has a value of {outcome} for two subjects. Check the maps.")
        values = np.empty((*rows.shape, np.count_nonzero(mask)), np.float32)
        for index, row in np.ndenumerate(rows):
            values[index] = read_map(paths[row], grid)[mask]
            if progress:
                progress(1)
        values[values == 0] = np.nan  # as other tools fill what they did not fit
        parts = [retest_metrics(*values[..., span]) for span in spans(values.shape[-1], 1 << 15)]
        found = {
            name: np.concatenate([part[name] for part in parts], dtype=float) for name in METRICS
        }
        for name, metric in found.items():
            file = f"retest_meas-{labels_for(maps)[outcome]}_desc-{label(name)}_mimap.nii.gz"
            write_volume(output.stage / file, grid, mask, metric, np.nan)
        shown[outcome] = mask, found

    def render() -> str:
        from gpukin.workflows.retest_report import maps_report

        return maps_report(grid, shown)

    output.report("retest", render)
