"""Blood measurements as a lab records them, and merging several recordings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array


@dataclass(frozen=True)
class Series:
    """Finite values at ascending minutes from injection."""

    time: Array
    values: Array

    def __len__(self) -> int:
        return len(self.time)

    def at(self, time: Array) -> Array:
        """By straight lines, and level beyond the ends."""
        return np.asarray(np.interp(time, self.time, self.values))

    def where(self, keep: Array) -> "Series":
        return Series(self.time[keep], self.values[keep])

    @property
    def spacing(self) -> float:
        """The usual time between samples."""
        return float(np.median(np.diff(self.time))) if len(self) > 1 else np.inf

    @property
    def is_continuous(self) -> bool:
        """Whether it looks like an autosampler's: many samples, at most 3 s apart."""
        return len(self) > 30 and self.spacing <= 3 / 60

    def undispersed(self, tau: float) -> "Series":
        """Undo a dispersion by exp(-t / tau), tau in minutes: add tau times the slope."""
        time, values = (np.pad(one, 1, "edge") for one in (self.time, self.values))
        slope = (values[2:] - values[:-2]) / (time[2:] - time[:-2])  # this form keeps the area
        return Series(self.time, self.values + tau * slope)


@dataclass(frozen=True)
class Recording:
    """What one file holds. Activities are in the units of the tissue curves."""

    plasma: Series | None = None
    """Total, before the correction for metabolites."""
    whole_blood: Series | None = None
    parent_fraction: Series | None = None
    parent_plasma: Series | None = None
    """Already corrected for metabolites."""


def merge(parts: Sequence[Series | None]) -> Series | None:
    """All the samples, except those within the span of a continuous series or at a time twice."""
    merged: Series | None = None
    covered: list[Array] = []
    for part in sorted(filter(None, parts), key=lambda part: part.spacing):
        new = part
        for first, last in covered:
            new = new.where((new.time < first) | (new.time > last))
        if merged:
            time, index = np.unique(np.append(merged.time, new.time), return_index=True)
            new = Series(time, np.append(merged.values, new.values)[index])
        merged = new
        if part.is_continuous:
            covered.append(part.time[[0, -1]])
    return merged
