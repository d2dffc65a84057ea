"""Tables of regional time-activity curves, and of frame weights."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.io.bookkeeping import bookkeeping_columns
from gpukin.io.table import Table, read_table, unit_in
from gpukin.io.units import conversion, in_becquerels, in_seconds

_START = (
    *("frame_start", "FrameTimesStart", "frame_time_start", "frame_start_time"),
    *("start", "start_time", "time_start", "t_start"),
)
_TIME = ("time", "times")
_END = (
    *("frame_end", "FrameTimesEnd", "frame_time_end", "frame_end_time"),
    *("end", "end_time", "time_end", "t_end"),
)
_DURATION = ("frame_duration", "frame_dur", "duration", "durations")
_WEIGHT = ("weight", "weights")

_ACTIVITY = r"(?i:[kmuµμ]?bq|suv[a-z]*|%\s?i[da])|[munµμ]Ci|(?i:[munµμ]?ci(?=[\s_./]+(?:ml|cc)))"
_BRACKETED_UNIT = re.compile(rf"(?:{_ACTIVITY}).*|(?i:g/ml|g/cc|k?cps.*|counts.*)")
_TRAILING_UNIT = re.compile(
    rf"(.+?)[\s_.,:-]+({_ACTIVITY})(?:[\s_./]*(?:per[\s_.]*)?((?i:ml|ccm?|cm3|g|l)))?\.?"
)
"""As in `Putamen_kBq_ml`, and in `Putamen.kBq.ml.`, which R makes of `Putamen [kBq/ml]`."""


@dataclass(frozen=True)
class TacTable:
    """Curves (regions, frames), with frame times in seconds as the file has them."""

    start: Array
    duration: Array
    names: list[str]
    curves: Array
    units: str | None
    unitless: tuple[str, ...] = ()
    """The regions whose headers state no unit."""
    notes: tuple[str, ...] = ()

    def beside(self, stated: str | None, path: Path) -> "TacTable":
        """The table, given its sidecar's unit. The headers win, if they all state one."""
        if not (stated and self.units) or _is_same_unit(stated, self.units):
            return self
        if self.unitless:
            raise InputError(
                f"{path}: a header states {self.units} and the sidecar {stated}, so the unit of "
                f"{self.unitless[0]} is unclear. State the unit in every region's header."
            )
        note = f"The curves are in {self.units} as their header states, not the sidecar's {stated}."
        return replace(self, notes=(*self.notes, note))


def read_tacs(path: Path) -> TacTable:
    """Read the regions of a table, in one unit. Its other columns are named in a note."""
    with blame(path):
        table = _without_origin(read_table(path, *_START, *_TIME))
        first, stop = table.require(*_START, *_TIME), table.require(*_END, *_DURATION)
        start, duration = _timing(table, first, stop)
        others = [header for header in table.columns if header not in (first, stop)]
        skipped = bookkeeping_columns(table, others, start, duration)
        headers = [header for header in others if header not in skipped]
        if not headers:
            raise InputError("there are frame times but no curves. Add a column for each region.")

        names, own_units = zip(*map(name_and_unit, headers), strict=True)
        shared = name_and_unit(stop)[1]  # PMOD states the activity's unit there
        units = {header: own or shared for header, own in zip(headers, own_units, strict=True)}
        unit, factors = _common_unit(units)
        return TacTable(
            start,
            duration,
            list(names) if len(set(names)) == len(names) else headers,
            np.array([table.numbers(header) for header in headers]) * factors[:, None],
            unit,
            tuple(header for header in headers if not units[header]),
            _notes_on(skipped, table),
        )


def read_weights(path: Path) -> Array:
    with blame(path):
        table = _without_origin(read_table(path, *_WEIGHT))
        return table.numbers(table.require(*_WEIGHT), complete=True)


def name_and_unit(header: str) -> tuple[str, str | None]:
    """Part a header from its unit of activity. In `Putamen (left)`, all is the name."""
    unit = unit_in(header)
    if unit and (in_becquerels(unit) or _BRACKETED_UNIT.fullmatch(unit)):
        name = header[: header.rindex(unit)].rstrip("[( _")
        return name or header, unit
    if found := _TRAILING_UNIT.fullmatch(header):
        return found[1], "/".join(filter(None, found.groups()[1:]))
    return header, None


def _without_origin(table: Table) -> Table:
    """Without the frame of no duration at time 0, with which kinfitr's tables begin."""
    timing = [table.find(*_START, *_TIME), table.find(*_END, *_DURATION)]
    if len(table.lines) > 1 and all(one and table.numbers(one)[0] == 0 for one in timing):
        return Table({name: cells[1:] for name, cells in table.columns.items()}, table.lines[1:])
    return table


def _timing(table: Table, first: str, stop: str) -> tuple[Array, Array]:
    """The frames' starts and durations in seconds, from these two columns."""
    stop_unit = None if name_and_unit(stop)[1] else unit_in(stop)
    times = table.numbers(first, complete=True) * in_seconds(unit_in(first))
    stops = table.numbers(stop, complete=True) * in_seconds(stop_unit or unit_in(first))
    has_ends = table.find(*_END) is not None
    duration = stops - times if has_ends else stops
    if table.find(*_START):
        return times, duration
    # A column called only "time" may hold mid-times, and then its frames join up only as such.
    whole = 2 * duration if has_ends else duration
    return min((times, duration), (times - whole / 2, whole), key=lambda one: _misfit(*one))


def _misfit(start: Array, duration: Array) -> tuple[int, bool]:
    """How many frames do not start as the last ends, and whether the first is not at time 0."""
    tolerance = np.abs(duration) / 10
    apart = np.abs(start[1:] - start[:-1] - duration[:-1]) > tolerance[1:]
    return int(apart.sum()), bool(abs(start[0]) > tolerance[0])


def _common_unit(units: dict[str, str | None]) -> tuple[str | None, Array]:
    """The first unit that a column states, and the factor that takes each column to it."""
    stated = {header: unit for header, unit in units.items() if unit}
    if not stated:
        return None, np.ones(len(units))
    first, common = next(iter(stated.items()))
    for header, unit in stated.items():
        if _is_same_unit(unit, common):
            continue
        if not (in_becquerels(unit) and in_becquerels(common)):
            raise InputError(
                f"column {header} is in {unit}, which cannot be converted to the {common} of "
                f"column {first}. Give every region in one unit."
            )
        if unitless := [one for one in units if one not in stated]:
            raise InputError(
                f"its columns are in {common} and in {unit}, so the unit of {unitless[0]} is "
                "unclear. State the unit in every region's header."
            )
    return common, np.array([conversion(unit, common) for unit in units.values()])


def _is_same_unit(one: str, other: str) -> bool:
    return (in_becquerels(one) or one.lower()) == (in_becquerels(other) or other.lower())


def _notes_on(skipped: list[str], table: Table) -> tuple[str, ...]:
    if not skipped:
        return ()
    note = f"These columns are not regions, so they are not fitted: {', '.join(skipped)}."
    if table.find(*_WEIGHT):
        note += " The table's weights count only if it is also given as --weights."
    return (note,)
