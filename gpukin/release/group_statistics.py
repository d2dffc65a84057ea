"""Group statistics of maps, each an array of (subjects, voxels)."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from gpukin.core.arrays import Array, spans, to_host

SPARSITY = np.round(np.arange(0, 1, 0.05), 2)
"""Shares of the lowest positive voxels to remove."""
_VALUES_AT_ONCE = 1 << 22  # permutations times voxels, which bounds the memory used
_TIE = 1e-9  # statistics that differ by this share are equal but for rounding


def one_sample(values: Array, permutations: int, seed: int) -> tuple[Array, Array]:
    """Test at each voxel whether the mean over subjects is above zero.

    The p-values are corrected for the family-wise error over voxels, by the distribution of the
    largest t when the signs of subjects' maps are flipped.

    Parameters
    ----------
    values : ndarray, shape (subjects, voxels)
        One map for each subject.
    permutations : int
        The number of sign flips to draw. If no more than this exist, all are used.
    seed : int
        The seed of the random flips.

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
    values = to_host(values)
    count = len(values)
    squares = np.sum(np.square(values, dtype=float), axis=0)

    def t_of(signs: Array) -> Array:
        mean = signs @ values / count
        return np.asarray(mean / np.sqrt((squares / count - mean**2) / (count - 1)))

    if 2**count <= permutations:
        signs = np.array(list(product([1.0, -1.0], repeat=count)))
    else:
        random = np.random.Generator(np.random.Philox(seed))
        signs = random.choice([1.0, -1.0], (permutations, count))
        signs[0] = 1
    return _corrected(t_of, signs, values.shape[1], lambda t: t)


def two_samples(first: Array, second: Array, permutations: int, seed: int) -> tuple[Array, Array]:
    """Test at each voxel whether the means of two groups differ.

    The p-values are corrected for the family-wise error over voxels, by the distribution of the
    largest absolute t when subjects are permuted between the groups.

    Parameters
    ----------
    first, second : ndarray, shape (subjects, voxels)
        One map for each subject of each group. The groups may differ in size.
    permutations : int
        The number of permutations, including the true grouping.
    seed : int
        The seed of the random permutations.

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
    values -= values.mean(axis=0)
    squares = values**2

    def moments(members: Array, count: int) -> tuple[Array, Array]:
        """Return a group's mean, and the variance of that mean."""
        mean = members @ values / count
        return mean, (members @ squares / count - mean**2) / (count - 1)

    def t_of(members: Array) -> Array:
        first_mean, first_variance = moments(members, len(first))
        second_mean, second_variance = moments(1 - members, len(second))
        return np.asarray((first_mean - second_mean) / np.sqrt(first_variance + second_variance))

    members = np.tile(np.repeat([1.0, 0], [len(first), len(second)]), (permutations, 1))
    members[1:] = np.random.Generator(np.random.Philox(seed)).permuted(members[1:], axis=1)
    return _corrected(t_of, members, values.shape[1], np.abs)


def _corrected(
    t_of: Callable[[Array], Array], designs: Array, voxels: int, size: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return t of the first design, which is the true one, and p from the maxima of all designs."""
    maxima = []
    with np.errstate(all="ignore"):
        t = t_of(designs[:1])[0]
        for span in spans(len(designs), max(_VALUES_AT_ONCE // voxels, 1)):
            sizes = size(t_of(designs[span]))
            maxima.append(np.max(sizes, axis=1, where=np.isfinite(sizes), initial=-np.inf))
    t[~np.isfinite(t)] = np.nan
    smaller = np.searchsorted(np.sort(np.concatenate(maxima)), size(t) - _TIE * np.abs(t))
    return t, np.where(np.isnan(t), np.nan, 1 - smaller / len(designs))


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
