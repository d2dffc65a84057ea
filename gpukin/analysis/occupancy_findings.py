"""What is found of occupancy, from regions or from maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.io.names import labels_of
from gpukin.io.nifti import Image
from gpukin.io.one_outcome import RegionalOutcome, VoxelOutcome
from gpukin.occupancy.lassen import Lassen
from gpukin.occupancy.ratios import Interval

VOLUME = "VT"
OUTCOMES = (VOLUME, "BPND", "BPP", "BPF")
"""VT gives a Lassen plot, and the binding potentials their fractional change."""
_VAGUE = 50  # percentage points: an interval so wide hardly tells a weak dose from a strong one


@dataclass(frozen=True)
class Plotted:
    """The pairs of values that the figure shows."""

    baseline: Array
    blocked: Array
    used: Array
    what: str
    """What a point is, such as `region`."""


@dataclass(frozen=True)
class OccupancyFindings:
    outcome: str
    table: dict[str, Any]
    """The columns of occupancy.tsv."""
    plotted: Plotted
    notes: list[str]
    overall: Interval | None = None
    """The one occupancy of all the regions or voxels, unless each region has its own."""
    lassen: Lassen | None = None
    regions: dict[str, Any] | None = None
    """For a Lassen plot of regions, each one's values and whether it was used."""
    maps: "OccupancyMaps | None" = None

    def summary(self) -> list[str]:
        if self.overall is None:
            found = self.table["occupancy"][np.isfinite(self.table["occupancy"])]
            return [
                f"Occupancy from {self.outcome} in {len(found)} regions: median "
                f"{np.median(found):.1f}%, from {found.min():.1f} to {found.max():.1f}."
            ]
        lines = [f"Occupancy from {self.outcome}: {self.overall.text('.1f', '%')}."]
        if self.lassen:
            lines.append(f"VND: {self.lassen.vnd.text('.3g', ' mL/cm^3')}.")
        return lines


@dataclass(frozen=True)
class OccupancyMaps:
    """The arrays are flat on the `grid`."""

    grid: Image
    baseline: Array
    used: Array
    occupancy: Interval | None = None
    """Of each voxel, from a binding potential."""


def notes_on_pair(
    baseline: RegionalOutcome | VoxelOutcome, blocked: RegionalOutcome | VoxelOutcome
) -> list[str]:
    """Refuse two inputs that cannot be compared, and note what makes them doubtful."""
    if baseline.outcome and blocked.outcome and baseline.outcome != blocked.outcome:
        raise InputError(
            f"one holds {baseline.outcome} and the other {blocked.outcome}. Give the same outcome "
            "of both scans."
        )
    if np.array_equal(baseline.values, blocked.values, equal_nan=True):
        raise InputError("they hold the same values. Give the baseline, and then the blocked scan.")
    ours, theirs = labels_of(baseline.path), labels_of(blocked.path)
    notes = [
        f"The baseline is of {key}-{ours[key]}, but the blocked scan of {key}-{theirs[key]}."
        for key in ("sub", "trc", "model")
        if key in ours and key in theirs and ours[key] != theirs[key]
    ]
    if (baseline.errors is None) != (blocked.errors is None):
        notes.append("Only one scan has standard errors, so they are not used.")
    return notes


def notes_on_change(occupancy: Interval) -> list[str]:
    """What a reader should know of one occupancy."""
    if occupancy.upper < 0:
        return ["Binding is higher in the blocked scan. Check that the baseline was given first."]
    return []


def notes_on_lassen(lassen: Lassen, plotted: Plotted) -> list[str]:
    """What a reader should know of a line."""
    notes = notes_on_change(lassen.occupancy)
    if not lassen.occupancy.upper - lassen.occupancy.lower < _VAGUE:
        x, y = plotted.baseline[plotted.used], plotted.blocked[plotted.used]
        notes.append(
            "The baseline values differ too little, beside their scatter about the line, to say "
            "much of the occupancy. The plain regression, which such scatter biases towards 100%, "
            f"gives {100 * np.polyfit(x, x - y, 1)[0]:.0f}%."
        )
    if np.isnan(lassen.vnd.value):
        notes.append("VND is undetermined, because the occupancy may be 0.")
    elif lassen.vnd.upper < 0:
        notes.append("VND is negative. Check that each scan's blood is calibrated to its tissue.")
    return notes


def lassen_columns(lassen: Lassen, count: int) -> dict[str, Any]:
    """The one row of a Lassen plot that rests on `count` regions or voxels."""
    return lassen.occupancy.columns("occupancy") | lassen.vnd.columns("VND") | {"n": [count]}
