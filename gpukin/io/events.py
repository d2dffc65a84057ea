"""BIDS events files."""

from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame, suggest
from gpukin.io.table import read_table, unit_in
from gpukin.io.units import in_seconds

_NOT_TASK = ("rest", "baseline", "fixation", "off", "pause", "break")


def read_blocks(path: Path, trial_types: tuple[str, ...]) -> Array:
    """Rows of start and end, in minutes from the first stored frame."""
    with blame(path):
        table = read_table(path, "onset")
        onset, duration = (
            table.numbers(header) * in_seconds(unit_in(header))
            for header in map(table.require, ("onset", "duration"))
        )
        kinds = table.columns.get(table.find("trial_type") or "", [""] * len(onset))
        tasks = sorted({kind for kind in kinds if kind.lower() not in _NOT_TASK})
        for missing in set(trial_types) - set(kinds):
            raise InputError(f"no event has the trial_type {missing!r}. {suggest(missing, kinds)}")
        if not trial_types and len(tasks) != 1:
            raise InputError(
                f"its trial types are {', '.join(sorted(set(kinds)))}. Name those of the task with "
                "--trial-type."
            )
        chosen = np.isin(kinds, trial_types or tasks)
        for row in np.flatnonzero(chosen & ~(np.isfinite(onset + duration) & (duration > 0))):
            raise InputError(
                f"line {table.lines[row]}: a block needs an onset and a positive duration."
            )
        return np.column_stack([onset, onset + duration])[chosen] / 60
