"""Blood tables: PET-BIDS recordings, processed input functions, and PMOD's."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpukin.blood.samples import Recording, Series
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.input_function import MAX_SAMPLES
from gpukin.io.blood_columns import Column, known_columns, parent_candidates, unit_of, venous_rows
from gpukin.io.blood_rows import (
    checked_activities,
    checked_fractions,
    padding,
    samples_in,
)
from gpukin.io.inheritance import find_all_blood_sidecars, find_blood_sidecars
from gpukin.io.sidecar import Sidecar
from gpukin.io.table import Table, read_table
from gpukin.io.units import conversion, in_seconds, is_activity, is_suv

_TIME = ("time", "sample-time")
_WANTED = "plasma_radioactivity, whole_blood_radioactivity, metabolite_parent_fraction or AIF"


@dataclass(frozen=True)
class BloodFile:
    """The samples of one file, and what it states about them."""

    path: Path
    recording: Recording
    """The samples that are not said to be venous."""
    venous: Recording
    sidecar: Sidecar
    units: str | None
    """The unit that its activities are now in, if it states one."""
    has_units: bool
    """Whether it states the unit of every activity."""
    promises_fraction: bool
    """Whether it says that a parent fraction was measured."""
    parent_candidates: dict[str, str]
    """The columns that were not read but may hold a correction for metabolites, and why."""

    def states(self, key: str) -> bool | None:
        """A true-or-false field of its sidecar, however it is spelt, or None if there is none."""
        return _flag(self.sidecar, key)


def read_blood(
    path: Path, injection: float, units: str | None, stated: str | None = None
) -> BloodFile:
    """With times from the `injection`, given in seconds, and activities in `units`.

    `stated` replaces the file's own unit of activity. Activities keep the first unit that the
    file states if `units` is None, or if only one of the two is an SUV.
    """
    with blame(path):
        table = read_table(path, *_TIME)
    sidecar = Sidecar.read(find_blood_sidecars(path))
    with blame(path):
        if len(table.lines) > MAX_SAMPLES:
            raise InputError(f"it has {len(table.lines):,} rows; the limit is {MAX_SAMPLES:,}.")
        clock = table.require(*_TIME)
        time = (table.numbers(clock) * in_seconds(unit_of(clock, sidecar)) - injection) / 60
        columns = known_columns(table, sidecar)
        values = _without_padding(table, time, columns)
        own_units = {
            column: stated or column.unit
            for column in values
            if column.quantity != "parent_fraction"
        }
        units = _common_unit(next(filter(None, own_units.values()), None), units)
        factors = _factors(own_units, units)
        is_venous = venous_rows(path, table, sidecar, columns)
        in_artery = {one: np.where(is_venous[one], np.nan, values[one]) for one in values}
        in_vein = {one: np.where(is_venous[one], values[one], np.nan) for one in values}
        arterial = _series(table, clock, time, in_artery, factors)
        venous = _series(table, clock, time, in_vein, factors)
        read = {clock, *(column.header for column in columns)}
        others = [header for header in table.columns if header not in read]
        if not (arterial or venous):
            rest = f" Its other columns are {', '.join(others)}." if others else ""
            raise InputError(f"it has no values in any column named {_WANTED}.{rest}")
    promised = _flag(sidecar, "MetaboliteAvail")
    if promised is None:
        promised = any(column.quantity == "parent_fraction" for column in columns)
    return BloodFile(
        path=path,
        recording=Recording(**arterial),
        venous=Recording(**venous),
        sidecar=sidecar,
        units=units,
        has_units=all(own_units.values()),
        promises_fraction=promised,
        parent_candidates=parent_candidates(table, sidecar, others),
    )


def usual_blood_units(path: Path) -> str | None:
    """The unit of activity that most other blood files of its data set state, if two or more do."""
    others = find_all_blood_sidecars(path)
    stated = [Sidecar.read([one]).column_units("plasma_radioactivity") for one in others]
    for unit, count in Counter(filter(None, stated)).most_common(1):
        return unit if count >= max(2, len(others) / 2) else None
    return None


def _flag(sidecar: Sidecar, key: str) -> bool | None:
    text = str(sidecar.fields.get(key)).strip("[]'").lower()  # R writes a list of one value
    return {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}.get(text)


def _without_padding(table: Table, time: Array, columns: list[Column]) -> dict[Column, Array]:
    """The numbers of each column that has any, with NaN in the rows of zeros that end the table."""
    values = {column: table.numbers(column.header) for column in columns}
    fractions = [one for column, one in values.items() if column.quantity == "parent_fraction"]
    activities = [one for column, one in values.items() if column.quantity != "parent_fraction"]
    is_padding = padding(time, activities, fractions)
    return {
        column: np.where(is_padding, np.nan, numbers)
        for column, numbers in values.items()
        if not np.isnan(numbers).all()
    }


def _common_unit(own: str | None, wanted: str | None) -> str | None:
    """The unit to convert to. Only the dose and the body's size could convert to or from SUV."""
    if not own or not wanted:
        return own
    differ_in_kind = is_activity(own) and is_activity(wanted) and is_suv(own) != is_suv(wanted)
    return own if differ_in_kind else wanted


def _factors(own_units: dict[Column, str | None], units: str | None) -> dict[Column, float]:
    factors = {}
    for column, unit in own_units.items():
        with blame(f"column {column.header}"):
            factors[column] = conversion(unit, units)
    return factors


def _series(
    table: Table, clock: str, time: Array, values: dict[Column, Array], factors: dict[Column, float]
) -> dict[str, Series]:
    """The checked samples of the columns that have any, by the quantity that each holds."""
    found = {}
    for column, numbers in values.items():
        if not (samples := samples_in(table, clock, time, column.header, numbers)):
            continue
        with blame(f"column {column.header}"):
            if column.quantity in found:
                raise InputError("an earlier column holds the same thing. Keep one.")
            if column.quantity == "parent_fraction":
                found[column.quantity] = checked_fractions(samples, column.is_percent)
            else:
                found[column.quantity] = checked_activities(samples, factors[column])
    return found
