"""Tables of regional time-activity curves, and of frame weights."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.io.table import read_table, unit_in
from gpukin.io.units import in_becquerels, in_seconds

_START = ("frame_start", "FrameTimesStart", "start", "time")
_END = ("frame_end", "FrameTimesEnd", "end")
_DURATION = ("frame_duration",)


@dataclass(frozen=True)
class TacTable:
    """Curves (regions, frames), with frame times in seconds as the file has them."""

    start: Array
    duration: Array
    names: list[str]
    curves: Array
    units: str | None


def read_tacs(path: Path) -> TacTable:
    with blame(path):
        table = read_table(path, *_START)
        first, stop = table.require(*_START), table.require(*_END, *_DURATION)
        units = unit_in(stop)  # PMOD states the activity's unit there
        units = units if units and in_becquerels(units) else None
        start = table.numbers(first, complete=True) * in_seconds(unit_in(first))
        duration = table.numbers(stop, complete=True)
        duration *= in_seconds((None if units else unit_in(stop)) or unit_in(first))
        duration -= start if table.find(*_END) else 0
        timing = {table.find(name) for name in (*_START, *_END, *_DURATION)}
        names = [
            name for name in table.columns if name not in timing and not table.holds_words(name)
        ]
        if not names:
            raise InputError("there are frame times but no curves. Add a column for each region.")
        return TacTable(
            start, duration, names, np.array([table.numbers(name) for name in names]), units
        )


def read_weights(path: Path) -> Array:
    with blame(path):
        table = read_table(path, "weight", "weights")
        return table.numbers(table.require("weight", "weights"), complete=True)
