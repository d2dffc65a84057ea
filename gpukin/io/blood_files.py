"""Blood tables: PET-BIDS recordings, processed input functions, and PMOD's."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.blood.samples import Recording, Series
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.input_function import MAX_SAMPLES
from gpukin.io.inheritance import find_all_blood_sidecars, find_blood_sidecars
from gpukin.io.sidecar import Sidecar
from gpukin.io.table import Table, read_table, unit_in
from gpukin.io.units import conversion, in_becquerels, in_seconds

_TIME = ("time", "sample-time")
_COLUMNS = {
    "plasma": ("plasma_radioactivity", "plasma"),
    "whole_blood": ("whole_blood_radioactivity", "whole_blood"),
    "parent_fraction": ("metabolite_parent_fraction", "parent_fraction"),
    "parent_plasma": ("AIF",),
}


@dataclass(frozen=True)
class BloodFile:
    recording: Recording
    sidecar: Sidecar
    has_units: bool
    promises_fraction: bool
    """Whether it says that a parent fraction was measured."""


def read_blood(
    path: Path, injection: float, units: str | None, stated: str | None = None
) -> BloodFile:
    """With times from the `injection`, given in seconds, and activities in `units`.

    `stated` replaces the file's own unit of activity.
    """
    with blame(path):
        table = read_table(path, *_TIME)
    sidecar = Sidecar.read(find_blood_sidecars(path))

    def unit_of(header: str) -> str | None:
        return unit_in(header) or sidecar.column_units(header)

    with blame(path):
        if len(table.lines) > MAX_SAMPLES:
            raise InputError(f"it has {len(table.lines):,} rows; the limit is {MAX_SAMPLES:,}.")
        clock = table.require(*_TIME)
        time = (table.numbers(clock) * in_seconds(unit_of(clock)) - injection) / 60
        headers = {name: table.find(*names) for name, names in _COLUMNS.items()}
        if header := table.find("parent"):  # PMOD's name for either: its unit tells which
            headers[
                "parent_plasma" if in_becquerels(unit_of(header) or "") else "parent_fraction"
            ] = header
        found, has_units = {}, True
        for name, header in headers.items():
            if header and (series := _series(table, clock, time, header)):
                with blame(f"column {header}"):
                    if name == "parent_fraction":
                        values = series.values / (100 if unit_of(header) == "%" else 1)
                        _check_fractions(series.time, values)
                    else:
                        values = series.values * conversion(stated or unit_of(header), units)
                        _check_activities(series.time, values)
                        has_units &= bool(stated or unit_of(header))
                found[name] = Series(series.time, values)
        if not found:
            wanted = ", ".join(names[0] for names in _COLUMNS.values())
            raise InputError(f"it has no values in any column named {wanted}.")
    promised = sidecar.fields.get("MetaboliteAvail", bool(headers["parent_fraction"])) is True
    return BloodFile(Recording(**found), sidecar, has_units, promised)


def usual_blood_units(path: Path) -> str | None:
    """The unit of activity that most other blood files of its data set state, if two or more do."""
    others = find_all_blood_sidecars(path)
    stated = [Sidecar.read([one]).column_units("plasma_radioactivity") for one in others]
    for unit, count in Counter(filter(None, stated)).most_common(1):
        return unit if count >= max(2, len(others) / 2) else None
    return None


def _series(table: Table, clock: str, time: Array, header: str) -> Series:
    values = table.numbers(header)
    rows = np.flatnonzero(~np.isnan(values))
    for row in rows[~np.isfinite(time[rows])]:
        raise InputError(f"{table.at(row, clock)}: the sample has no time.")
    for row in rows[np.isinf(values[rows])]:
        raise InputError(f"{table.at(row, header)}: the value is infinite.")
    for row in rows[1:][np.diff(time[rows]) <= 0]:
        raise InputError(
            f"{table.at(row, clock)}: {table.columns[clock][row]} is not after the sample before "
            "it. Sort the rows by time, and average repeated samples."
        )
    if rows.size and values[rows].min() < -0.1 * values[rows].max():
        row = rows[np.argmin(values[rows])]
        raise InputError(
            f"{table.at(row, header)}: {values[row]:g} is far below zero. Write n/a for a "
            "missing value."
        )
    return Series(time[rows], values[rows])


def _check_activities(time: Array, values: Array) -> None:
    if not values.max() > 0:
        raise InputError("it is never above 0. Write n/a where it was not measured.")
    lone = (values == 0) & (np.diff(time, prepend=time[0]) > 0.5)
    for at in time[lone & (time > time[np.argmax(values)])]:
        raise InputError(
            f"it is 0 at {at:.3g} min, after the peak. Write n/a where it was not measured."
        )


def _check_fractions(time: Array, values: Array) -> None:
    if values.max() > 1.1:
        cause = "so it looks like percent" if values.max() > 2 else "which is well over 1"
        raise InputError(f"it reaches {values.max():g}, {cause}. Give fractions from 0 to 1.")
    third = -(-len(values) // 3)
    if values[-third:].mean() > values[:third].mean() + 0.1 and values[-1] > 0.9 * values.max():
        raise InputError(
            f"it rises from {values[0]:.2g} to {values[-1]:.2g}, so it looks like the metabolites' "
            "fraction. Give the parent's, which falls from 1."
        )
    zero = (values <= 0) & (np.maximum.accumulate(values[::-1])[::-1] > 0.05)
    zero[1:] |= (values[1:] <= 0) & (values[:-1] > 0.1)
    one = (values == 1) & (np.minimum.accumulate(values) < 0.8) & (time > 5)
    for at, value in zip(time[zero | one], values[zero | one], strict=True):
        raise InputError(
            f"it jumps to {value:g} at {at:.3g} min. Write n/a where it was not measured."
        )
    if not values.max() > 0:
        raise InputError("it is always 0. Write n/a where it was not measured.")
