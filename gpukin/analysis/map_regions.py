"""Each region's mean, standard deviation and count of voxels in a fit's maps."""

from collections.abc import Iterable

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.estimates import Fit
from gpukin.core.status import Status
from gpukin.scan.contents import Scan

_LEAST_SHARE = 0.8  # of a region's voxels with a signal


def map_statistics(scan: Scan, fit: Fit, names: Iterable[str]) -> dict[tuple[str, str], Array]:
    """A value for each of the scan's regions, by parameter and statistic.

    A voxel counts if its status is ok and it determines the parameter. Those that do are the
    easier ones, so a region in which too few count has no mean and no SD.
    """
    voxels = scan.voxels
    assert voxels
    assert voxels.labels
    numbers = np.array([0, *voxels.labels.names])
    place = np.searchsorted(numbers, voxels.labels.values[voxels.mask])
    merged = [voxels.mask_of(region)[voxels.mask] for region in scan.merges.regions]
    has_signal = ~np.isin(fit.status, (Status.NO_SIGNAL, Status.NOT_FINITE))
    sizes = np.bincount(place[has_signal], minlength=len(numbers))[1:]
    sizes = np.append(sizes, [np.count_nonzero(inside & has_signal) for inside in merged])
    statistics = {}
    for name in names:
        counted = fit.determines(name)
        values = fit[name][counted].astype(float)
        rows = [_moments(values, place[counted], len(numbers))]
        rows += [_moments(values, inside[counted], 2) for inside in merged]
        mean, sd, count = np.hstack(rows)
        mean, sd = np.where(count >= _LEAST_SHARE * sizes, [mean, sd], np.nan)
        statistics[name, "voxelmean"] = mean.astype(fit[name].dtype)
        statistics[name, "voxelsd"] = sd.astype(fit[name].dtype)
        statistics[name, "voxelcount"] = count.astype(int)
    return statistics


def _moments(values: Array, groups: Array, size: int) -> Array:
    """The mean, SD and count of each group but group 0."""
    groups = groups.astype(np.intp, copy=False)
    count = np.bincount(groups, minlength=size)
    with np.errstate(invalid="ignore"):
        mean = np.bincount(groups, values, size) / count
        squares = np.bincount(groups, (values - mean[groups]) ** 2, size)
        sd = np.sqrt(squares / np.maximum(count - 1, 0))
    return np.array([mean, sd, count])[:, 1:]
