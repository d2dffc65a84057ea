"""Group statistics of maps, each an array of (subjects, voxels)."""

from collections.abc import Iterator

import numpy as np

from gpukin.core.arrays import Array, to_host
from gpukin.core.errors import InputError
from gpukin.release.permutation import Arrangements, Contrast, corrected_p, independent_residuals

SPARSITY = np.round(np.arange(0, 1, 0.05), 2)
"""Shares of the lowest positive voxels to remove."""
_LEAST_NULL = 0.01  # of a subject's average null mean: a smaller one is too uncertain to divide by


def one_sample(
    values: Array, permutations: int, seed: int, covariates: Array | None = None
) -> tuple[Array, Array]:
    """Test at each voxel whether the mean over subjects is above zero.

    The p-values are corrected for the family-wise error over voxels, by the distribution of the
    largest t when the signs of subjects' maps are flipped.

    Parameters
    ----------
    values : ndarray, shape (subjects, voxels)
        One map for each subject, whose mean is 0 if there is no effect. A map that is never
        negative, such as gamma, must first have its null mean subtracted.
    permutations : int
        The number of sign flips to draw. If no more than this exist, all are used.
    seed : int
        The seed of the random flips.
    covariates : ndarray, shape (subjects, columns), optional
        Numbers whose linear effects are allowed for. The mean is then that of a subject with the
        average covariates. p is the larger of Freedman and Lane's, which allows for subjects'
        unequal noise, and Huh and Jhun's, which allows for there being few subjects.

    Returns
    -------
    t, p : ndarray, shape (voxels,)
        The t statistic and its corrected, one-sided p-value. Both are NaN at a voxel that is NaN or
        masked in any subject, or that has no variance.

    References
    ----------
    Nichols TE, Holmes AP (2002). Nonparametric permutation tests for functional neuroimaging: a
    primer with examples. Hum Brain Mapp.
    """
    values = np.asarray(to_host(values), float)
    covariates, ones = _standardised(covariates, len(values)), np.ones(len(values))
    t, p = _flipped(values, ones, covariates, permutations, seed)
    if not covariates.size:
        return t, p
    rotation = independent_residuals(covariates)
    nothing = np.empty((len(rotation), 0))
    _, rotated_p = _flipped(rotation @ values, rotation @ ones, nothing, permutations, seed)
    return t, np.maximum(p, rotated_p)


def _flipped(
    values: Array, tested: Array, nuisance: Array, permutations: int, seed: int
) -> tuple[Array, Array]:
    contrast = Contrast(tested, nuisance, np.zeros(len(values), int))
    flips = Arrangements.flips(len(values), permutations, seed)
    return _tested(contrast, values, [flips], two_sided=False)


def paired(
    task: Array,
    rest: Array,
    permutations: int,
    seed: int,
    covariates: Array | None = None,
    null_difference: Array | None = None,
) -> tuple[Array, Array]:
    """Test at each voxel whether subjects' task maps are above their rest maps.

    Parameters
    ----------
    task, rest : ndarray, shape (subjects, voxels)
        Two maps of one measure for each subject. They may be never negative.
    permutations, seed, covariates
        As for `one_sample`.
    null_difference : ndarray, shape (subjects, voxels), optional
        The null mean of each task map minus that of its rest map. A noisier scan has a larger
        gamma, pOcc or F, so p is then the larger of those with and without this subtracted.

    Returns
    -------
    t, p : ndarray, shape (voxels,)
        As `one_sample` gives them for task minus rest.
    """
    change = np.subtract(to_host(task), to_host(rest), dtype=float)
    t, p = one_sample(change, permutations, seed, covariates)
    if null_difference is None:
        return t, p
    _, beyond_null = one_sample(change - to_host(null_difference), permutations, seed, covariates)
    return t, np.maximum(p, beyond_null)


def two_samples(
    first: Array,
    second: Array,
    permutations: int,
    seed: int,
    covariates: Array | None = None,
    null_means: Array | None = None,
) -> tuple[Array, Array]:
    """Test at each voxel whether the means of two groups differ.

    The p-values are corrected for the family-wise error over voxels, by the distribution of the
    largest absolute t. Permuting subjects allows for skewed maps but not for unequal variances,
    and flipping the signs of their residuals does the reverse. So p is the larger of the two.

    Parameters
    ----------
    first, second : ndarray, shape (subjects, voxels)
        One map for each subject of each group. The groups may differ in size.
    permutations : int
        The number of permutations, and of sign flips, including the true arrangement.
    seed : int
        The seed of the random permutations.
    covariates : ndarray, shape (subjects of both groups, columns), optional
        Numbers whose linear effects are allowed for, by Freedman and Lane's method.
    null_means : ndarray, shape (subjects of both groups, voxels), optional
        For maps that are never negative, their means with no release. Noise raises such a map, and
        lowers its ratio to the null mean. So a difference then counts only as far as the maps and
        those ratios both show it, and the higher group is above its own null means.

    Returns
    -------
    t, p : ndarray, shape (voxels,)
        Welch's t of `first` minus `second`, and its corrected, two-sided p-value. Both are NaN at a
        voxel that is NaN or masked in any subject, or that has no variance.

    References
    ----------
    Nichols TE, Holmes AP (2002). Nonparametric permutation tests for functional neuroimaging: a
    primer with examples. Hum Brain Mapp.
    """
    values = np.vstack([to_host(first), to_host(second)], dtype=float)
    count = len(values)
    in_second = np.repeat([0, 1], [len(first), len(second)])
    covariates = _standardised(covariates, count)
    contrast = Contrast(1.0 - in_second, np.column_stack([np.ones(count), covariates]), in_second)
    schemes = [
        Arrangements.shuffles(count, permutations, seed),
        Arrangements.flips(count, permutations, seed),
    ]
    t, p = _tested(contrast, values, schemes, two_sided=True)
    if null_means is None:
        return t, p
    null_means = to_host(null_means)
    least = _LEAST_NULL * np.nanmean(null_means, axis=1, keepdims=True)
    ratios = values / np.maximum(null_means, least)
    ratio_t, ratio_p = _tested(contrast, ratios, schemes[:1], two_sided=True)
    p = np.maximum(p, np.where(t * ratio_t > 0, ratio_p, 1))
    for own, is_higher in ((in_second == 0, t > 0), (in_second == 1, t < 0)):
        _, own_p = one_sample(values[own] - null_means[own], permutations, seed, covariates[own])
        p = np.where(is_higher, np.fmax(p, own_p), p)
    return t, p


def _standardised(covariates: Array | None, subjects: int) -> Array:
    """The columns that vary, with a mean of 0 and an SD of 1."""
    if covariates is None:
        return np.empty((subjects, 0))
    columns = np.asarray(to_host(covariates), float)
    columns = columns[:, None] if columns.ndim == 1 else columns
    if len(columns) != subjects or not np.isfinite(columns).all():
        raise InputError(f"covariates need a row of numbers for each of the {subjects} subjects.")
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return np.asarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def _tested(
    contrast: Contrast, values: Array, schemes: list[Arrangements], two_sided: bool
) -> tuple[Array, Array]:
    """Return t, and the largest of the corrected p-values that the schemes give."""
    complete = np.isfinite(values).all(axis=0)
    t = np.full(values.shape[1], np.nan)
    t[complete] = contrast.t(values[:, complete])
    if np.isnan(t).all():
        return t, t.copy()
    residuals = contrast.without_nuisance(values[:, np.isfinite(t)])
    sizes = np.abs(t) if two_sided else t
    p = [corrected_p(sizes, contrast.maxima(residuals, one, two_sided)) for one in schemes]
    return t, np.max(p, axis=0)


def surviving(values: Array) -> Iterator[Array]:
    """Threshold one map at each of the sparsities 0, 0.05, ..., 0.95.

    A sparsity is the share of the positive voxels that is removed, from the lowest up.

    Parameters
    ----------
    values : ndarray, shape (voxels,)
        The map. Voxels that are not positive, or are NaN or masked, never survive.

    Returns
    -------
    iterator of ndarray of bool, shape (voxels,)
        The voxels that are left at each value of `SPARSITY`.
    """
    values = to_host(values)
    positive = values > 0
    rank = np.zeros(len(values))
    rank[positive] = 1 + np.argsort(np.argsort(values[positive], kind="stable"))
    return (rank > round(share * positive.sum()) for share in SPARSITY)


def sparse_means(values: Array) -> Array:
    """Average each subject's highest positive voxels, at each sparsity.

    Parameters
    ----------
    values : ndarray, shape (subjects, voxels)
        One map for each subject. NaN and masked voxels are left out.

    Returns
    -------
    ndarray, shape (subjects, sparsities)
        The mean of the voxels that `surviving` leaves, or NaN if it leaves none.

    References
    ----------
    *A generalized framework for in vivo detection of dopamine release using positron emission
    tomography.*
    """
    means = []
    for one in to_host(values):
        means.append([one[kept].mean() if kept.any() else np.nan for kept in surviving(one)])
    return np.array(means)


def sparse_dice(first: Array, second: Array) -> Array:
    """Measure the overlap of each subject's two maps, at each sparsity.

    Parameters
    ----------
    first, second : ndarray, shape (subjects, voxels)
        Two maps for each subject, such as those of two tasks. NaN and masked voxels are left out.

    Returns
    -------
    ndarray, shape (subjects, sparsities)
        The Dice coefficient of the voxels that `surviving` leaves, or NaN if it leaves none.

    References
    ----------
    *A generalized framework for in vivo detection of dopamine release using positron emission
    tomography.*
    """
    overlaps = []
    for first_map, second_map in zip(first, second, strict=True):
        pairs = zip(surviving(first_map), surviving(second_map), strict=True)
        overlaps.append([_dice(a, b) for a, b in pairs])
    return np.array(overlaps)


def _dice(first: Array, second: Array) -> float:
    total = first.sum() + second.sum()
    if total == 0:
        return np.nan
    return float(2 * np.sum(first & second) / total)
