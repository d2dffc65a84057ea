"""Blood measurements as a lab records them, and merging several recordings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpukin.core.arrays import Array, refuse_masked, to_host

# An autosampler's series has more samples than this, at most this many minutes apart.
_MOST_MANUAL_SAMPLES = 30
_AUTOSAMPLER_SPACING = 3 / 60


@dataclass(frozen=True)
class Series:
    """The samples of one quantity measured in blood.

    Parameters
    ----------
    time : ndarray, shape (samples,)
        The ascending times of the samples, in minutes from injection.
    values : ndarray, shape (samples,)
        The finite value of each sample: an activity concentration, or a fraction.

    Raises
    ------
    InputError
        If a time or a value is masked. Leave a missing sample out of both arrays.
    """

    time: Array
    values: Array

    def __post_init__(self) -> None:
        for name in ("time", "values"):
            samples = getattr(self, name)
            refuse_masked(samples, f"the series' {name}", "sample")
            object.__setattr__(self, name, to_host(samples))

    def __len__(self) -> int:
        return len(self.time)

    def at(self, time: Array) -> Array:
        """Interpolate the samples linearly, holding the first and last values beyond the ends.

        Parameters
        ----------
        time : ndarray
            The times at which to interpolate, in minutes from injection.

        Returns
        -------
        ndarray, shaped like `time`
            The interpolated values.
        """
        return np.asarray(np.interp(to_host(time), self.time, self.values))

    def where(self, keep: Array) -> "Series":
        """Select some of the samples.

        Parameters
        ----------
        keep : ndarray of bool, shape (samples,)
            True for the samples to keep.

        Returns
        -------
        Series
            The selected samples.
        """
        return Series(self.time[keep], self.values[keep])

    @property
    def spacing(self) -> float:
        """The median time between samples in minutes, or infinity if there is only one."""
        return float(np.median(np.diff(self.time))) if len(self) > 1 else np.inf

    @property
    def is_continuous(self) -> bool:
        """Whether it looks like an autosampler's: many samples, at most 3 s apart."""
        return len(self) > _MOST_MANUAL_SAMPLES and self.spacing <= _AUTOSAMPLER_SPACING

    def undispersed(self, tau: float) -> "Series":
        """Correct the samples for a monoexponential dispersion, by adding tau times their slope.

        Parameters
        ----------
        tau : float
            The time constant of the dispersion, in minutes.

        Returns
        -------
        Series
            The corrected samples, at the same times.

        References
        ----------
        Iida H et al. (1986). Error analysis of a quantitative cerebral blood flow measurement using
        H2(15)O autoradiography and positron emission tomography, with respect to the dispersion of
        the input function. J Cereb Blood Flow Metab.
        """
        time = np.pad(self.time, 1, "edge")
        values = np.pad(self.values, 1, "edge")
        slope = (values[2:] - values[:-2]) / (time[2:] - time[:-2])  # this form keeps the area
        return Series(self.time, self.values + tau * slope)


@dataclass(frozen=True)
class Recording:
    """The measurements of one blood recording, such as the manual samples or an autosampler's.

    Activities are decay-corrected, and in the units of the tissue curves.

    Parameters
    ----------
    plasma : Series, optional
        The total activity in plasma, before the correction for metabolites.
    whole_blood : Series, optional
        The activity in whole blood.
    parent_fraction : Series, optional
        The fraction of plasma activity that is unmetabolized tracer, from 0 to 1.
    parent_plasma : Series, optional
        The activity in plasma, already corrected for metabolites. If any recording has this,
        `plasma` and `parent_fraction` are not used.
    """

    plasma: Series | None = None
    whole_blood: Series | None = None
    parent_fraction: Series | None = None
    parent_plasma: Series | None = None

    @property
    def activities(self) -> dict[str, Series]:
        """Those of its series that are activities, by field name."""
        fields = vars(self).items()
        return {name: series for name, series in fields if series and name != "parent_fraction"}

    @property
    def is_continuous(self) -> bool:
        """Whether any of its activities looks like an autosampler's."""
        return any(series.is_continuous for series in self.activities.values())

    def scaled(self, factor: Callable[[Array], Array | float]) -> "Recording":
        """Multiply each activity by a function of its time.

        Parameters
        ----------
        factor : callable
            Takes the times of samples, in minutes from injection, and gives their factors.

        Returns
        -------
        Recording
            The scaled activities, with the same parent fraction.
        """
        changes = {
            name: Series(series.time, series.values * factor(series.time))
            for name, series in self.activities.items()
        }
        return replace(self, **changes)


def merge(parts: Sequence[Series | None]) -> Series | None:
    """Merge series into one, or return None if there are no samples.

    The most densely sampled series has priority. A sample is dropped if its time is already taken,
    or if it lies within the span of a continuous series.
    """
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
