"""Summaries of a group's maps: curves against sparsity, and histograms."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.mirror import x_positions
from gpukin.io.nifti import Image
from gpukin.io.table import by_column, by_row
from gpukin.release.group_statistics import SPARSITY, sparse_dice, sparse_means, two_samples

_BINS = 50
_HISTOGRAM_RANGE = (0.5, 99.5)  # percentiles, so that a few wild voxels do not set the bins
_MIDLINE = 0.01  # mm: a voxel this near x = 0 is in neither hemisphere
_SMALLEST_SIDE = 0.2  # of the voxels: with fewer on one side, x = 0 is not between the striata


@dataclass(frozen=True)
class Curves:
    """Each measure against sparsity, as (participants, sparsities), and the groups' summary."""

    values: dict[str, Array]
    summary: dict[str, list[Any]]

    def table(self, participants: list[str], members: dict[str, Array]) -> dict[str, list[Any]]:
        """A row for each participant and sparsity."""
        rows = []
        for i, participant in enumerate(participants):
            group = next(name for name, own in members.items() if own[i])
            for j, share in enumerate(SPARSITY):
                measures = {name: values[i, j] for name, values in self.values.items()}
                rows.append(
                    {"participant_id": participant, "group": group, "sparsity": share} | measures
                )
        return by_column(rows)


def curves_of(maps: dict[str, Array], overlap: Sequence[str], where: str = "") -> dict[str, Array]:
    """The mean of each column's highest voxels, and the Dice overlap of the first two named."""
    curves = {f"mean {column}{where}": sparse_means(values) for column, values in maps.items()}
    if len(overlap) > 1:
        one, other = overlap[:2]
        curves[f"Dice {one} and {other}{where}"] = sparse_dice(maps[one], maps[other])
    return curves


def hemispheres_of(grid: Image, mask: Array) -> dict[str, Array]:
    """Which of the mask's voxels lie on each side. It is empty if the affine cannot tell."""
    if grid.surface is not None or not grid.oriented:
        return {}
    x = x_positions(grid.shape, grid.affine).ravel(order="F")[mask]
    sides = {"left": x < -_MIDLINE, "right": x > _MIDLINE}
    return sides if min(side.mean() for side in sides.values()) >= _SMALLEST_SIDE else {}


def summarised(
    curves: dict[str, Array],
    members: dict[str, Array],
    covariates: Array,
    permutations: int,
    seed: int,
) -> Curves:
    """Each group's mean and its error at each sparsity; and p between two, corrected over those."""
    rows = []
    for measure, values in curves.items():
        complete = np.isfinite(values).all(axis=1)
        groups = {name: own & complete for name, own in members.items()}
        groups = {name: own for name, own in groups.items() if own.sum() > 1}
        columns: dict[str, Array] = {"sparsity": SPARSITY}
        for name, own in groups.items():
            columns[f"mean_{name}"] = values[own].mean(axis=0)
            columns[f"se_{name}"] = values[own].std(axis=0, ddof=1) / own.sum() ** 0.5
        if len(members) == len(groups) == 2:
            first, second = groups.values()
            design = np.vstack([covariates[first], covariates[second]])
            with suppress(InputError):  # too few subjects have this curve to fit the covariates
                columns["t"], columns["p"] = two_samples(
                    values[first], values[second], permutations, seed, design
                )
        rows += [{"measure": measure} | row for row in by_row(columns)]
    return Curves(curves, by_column(rows))


def histograms_of(maps: dict[str, Array], members: dict[str, Array]) -> dict[str, list[Any]]:
    """The share of each group's voxel values that falls in each bin, for each column."""
    rows = []
    for column, values in maps.items():
        limits = np.percentile(values, _HISTOGRAM_RANGE)
        for group, own in members.items():
            counts, edges = np.histogram(values[own].astype(float), _BINS, tuple(limits))
            bins = {"from": edges[:-1], "to": edges[1:], "share": counts / values[own].size}
            rows += [{"column": column, "group": group} | row for row in by_row(bins)]
    return by_column(rows)
