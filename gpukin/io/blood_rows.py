"""The samples in a column of a blood table, without the rows that are no measurements."""

import numpy as np

from gpukin.blood.samples import Series
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.input_function import ARRIVAL_SHARE
from gpukin.io.table import Table

MOST_FRACTION = 1.1
"""Noise can lift a measured fraction above 1, but not above this."""
_REPLICATES = 0.2  # two measurements of one sample differ by less than this share of the larger
_BACKGROUND = 0.01  # or, where both are only background, by less than this share of the peak
_BRIDGED = 1  # minute: a shorter gap between samples is as good as a line across it
_FIRST_FRACTION = 0.8  # a fraction that leaps from 0 to over this is the parent's


def samples_in(table: Table, clock: str, time: Array, header: str, values: Array) -> Series:
    """The values that are not NaN. A repeated row counts once, and replicates are averaged."""
    rows = np.flatnonzero(~np.isnan(values))
    if not rows.size:
        return Series(time[rows], values[rows])
    if (timeless := rows[~np.isfinite(time[rows])]).size:
        raise InputError(f"{table.at(timeless[0], clock)}: the sample has no time.")
    if (infinite := rows[np.isinf(values[rows])]).size:
        raise InputError(f"{table.at(infinite[0], header)}: the value is infinite.")
    lowest, peak = rows[np.argmin(values[rows])], values[rows].max()
    if values[lowest] < -0.1 * peak:
        raise InputError(
            f"{table.at(lowest, header)}: {values[lowest]:g} is far below zero. Write n/a for a "
            "missing value."
        )
    _, firsts = np.unique(np.column_stack([time[rows], values[rows]]), axis=0, return_index=True)
    rows = rows[np.sort(firsts)]
    step, kept = np.diff(time[rows]), values[rows]
    allowed = np.maximum(_REPLICATES * np.maximum(kept[1:], kept[:-1]), _BACKGROUND * peak)
    misplaced = rows[1:][(step < 0) | ((step == 0) & (np.abs(np.diff(kept)) > allowed))]
    if misplaced.size:
        row = misplaced[0]
        raise InputError(
            f"{table.at(row, clock)}: {table.columns[clock][row]} is not after the sample before "
            "it. Sort the rows by time, and give each time one value."
        )
    times, sample = np.unique(time[rows], return_inverse=True)
    return Series(times, np.bincount(sample, kept) / np.bincount(sample))


def padding(time: Array, activities: list[Array], fractions: list[Array]) -> Array:
    """Which rows only fill the end of the table with zeros, as a spreadsheet's template does.

    Their activities are 0. A fraction alone can truly fall to 0, so its time must go back too.
    """
    measured = np.zeros(len(time), bool)
    for values in activities:
        measured |= np.nan_to_num(values) != 0
    is_zero = np.any([values == 0 for values in activities], axis=0)
    is_later = time > np.fmax.accumulate(np.append(-np.inf, time[:-1]))
    for values in fractions:
        measured |= is_later & ((values > 0) | ((values == 0) & ~is_zero))
        measured |= np.nan_to_num(values) % 1 != 0  # so that an unsorted row is not lost
    if not measured.any():
        return measured
    return np.asarray(np.arange(len(time)) > np.flatnonzero(measured)[-1])


def checked_activities(samples: Series, factor: float) -> Series:
    """Activities times a factor, without the zeros that end them or that stand for brief gaps."""
    time, values = samples.time, samples.values
    if not values.max() > 0:
        raise InputError("it is never above 0. Write n/a where it was not measured.")
    arrival = time[np.argmax(values > ARRIVAL_SHARE * values.max())]
    unmeasured = (values == 0) & (time > arrival)
    kept = samples.where(~unmeasured)
    inside = time[unmeasured & (time < kept.time[-1])]
    following = np.searchsorted(kept.time, inside)
    unbridged = inside[kept.time[following] - kept.time[following - 1] > _BRIDGED]
    if unbridged.size:
        when = "after" if unbridged[0] > time[np.argmax(values)] else "before"
        raise InputError(
            f"it is 0 at {unbridged[0]:.3g} min, {when} the peak. Write n/a where it was not "
            "measured."
        )
    return Series(kept.time, kept.values * factor)


def checked_fractions(samples: Series, is_percent: bool) -> Series:
    """Parent fractions without the zeros that stand for none before there is any activity."""
    values = samples.values
    if is_percent and values.max() > MOST_FRACTION:  # else they are fractions all the same
        values = values / 100
    if not values.max() > 0:
        raise InputError("it is always 0. Write n/a where it was not measured.")
    if values.max() > MOST_FRACTION:
        cause = "so it looks like percent" if values.max() > 2 else "which is well over 1"
        raise InputError(f"it reaches {values.max():g}, {cause}. Give fractions from 0 to 1.")
    first = int(np.argmax(values > 0))
    kept = Series(samples.time[first:], values[first:])
    _refuse_rise(kept.values if values[first] > _FIRST_FRACTION else values)
    _refuse_jumps(kept.time, kept.values)
    return kept


def _refuse_rise(values: Array) -> None:
    third = -(-len(values) // 3)
    if values[-third:].mean() > values[:third].mean() + 0.1 and values[-1] > 0.9 * values.max():
        raise InputError(
            f"it rises from {values[0]:.2g} to {values[-1]:.2g}, so it looks like the metabolites' "
            "fraction. Give the parent's, which falls from 1."
        )


def _refuse_jumps(time: Array, values: Array) -> None:
    zero = (values <= 0) & (np.maximum.accumulate(values[::-1])[::-1] > 0.05)
    zero[1:] |= (values[1:] <= 0) & (values[:-1] > 0.1)
    one = (values == 1) & (np.minimum.accumulate(values) < 0.8) & (time > 5)
    if (jumps := np.flatnonzero(zero | one)).size:
        raise InputError(
            f"it jumps to {values[jumps[0]]:g} at {time[jumps[0]]:.3g} min. Write n/a where it was "
            "not measured."
        )
