"""Compare models and scan lengths in a test-retest study, as Ogden et al. (2007) do."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.retest.metrics import percent_difference, retest_metrics

RANKED = ("PD", "ID", "WSMSS", "ICC", "Var")


@dataclass(frozen=True)
class Comparison:
    """One outcome. `values` and `mad` are (scans, models, lengths, regions); lengths descend."""

    values: Array
    mad: Array
    pairs: Array
    """(2, subjects): the scans that are each subject's test and retest."""

    @cached_property
    def metrics(self) -> dict[str, Array]:
        """Each (models, lengths, regions). TS is time stability: the ratio to the longest scan."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            ratios = self.values / self.values[:, :, :1]
            return retest_metrics(*self.values[self.pairs]) | {
                "ID": np.nanmedian(self.mad, axis=0),
                "TS_mean": np.nanmean(ratios, axis=0),
                "TS_sd": np.nanstd(ratios, axis=0, ddof=1),
            }

    @cached_property
    def stable(self) -> Array:
        """Whether the ratios average 95 to 105%, with a standard deviation under 10%."""
        return np.asarray(
            (np.abs(self.metrics["TS_mean"] - 1) <= 0.05) & (self.metrics["TS_sd"] < 0.1)
        )

    @cached_property
    def shortest_stable(self) -> Array:
        """(models, regions): the index of the last length up to which all are stable, or -1."""
        return np.asarray(np.logical_and.accumulate(self.stable, axis=1).sum(axis=1) - 1)

    @cached_property
    def summary(self) -> dict[str, Array]:
        """Each (models, lengths): medians over regions, and for PD and ID over subjects too."""
        with warnings.catch_warnings(action="ignore"):
            return {name: np.nanmedian(self.metrics[name], axis=-1) for name in RANKED} | {
                "PD": np.nanmedian(percent_difference(*self.values[self.pairs]), axis=(0, 3)),
                "ID": np.nanmedian(self.mad, axis=(0, 3)),
            }

    @cached_property
    def ranks(self) -> dict[str, Array]:
        """Each (models, lengths): 1 for the best model, and NaN for one without that metric."""
        ranks = {}
        for name, values in self.summary.items():
            loss = -values if name == "ICC" else values
            ranks[name] = np.where(np.isnan(loss), np.nan, 1 + (loss[:, None] > loss).sum(axis=1))
        return ranks


def rows_of(axes: dict[str, list[Any]], arrays: dict[str, Array]) -> Iterator[dict[str, Any]]:
    """A row for each cell of arrays whose axes have these names and labels."""
    for cell in product(*map(enumerate, axes.values())):
        index, labels = zip(*cell, strict=True)
        yield dict(zip(axes, labels, strict=True)) | {k: v[index].item() for k, v in arrays.items()}
