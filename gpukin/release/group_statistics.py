"""Group statistics of maps, each an array of (subjects, voxels)."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from gpukin.core.arrays import Array, spans

SPARSITY = np.round(np.arange(0, 1, 0.05), 2)
"""Shares of the lowest positive voxels to remove."""


def one_sample(values: Array, permutations: int, seed: int) -> tuple[Array, Array]:
    """T, and p for a mean above 0, corrected over voxels by the largest T under sign flips."""
    count, squares = len(values), np.sum(np.square(values, dtype=float), axis=0)

    def t_of(signs: Array) -> Array:
        mean = signs @ values / count
        return np.asarray(mean / np.sqrt((squares / count - mean**2) / (count - 1)))

    if 2**count <= permutations:
        signs = np.array(list(product([1.0, -1.0], repeat=count)))
    else:
        signs = np.random.Generator(np.random.Philox(seed)).choice(
            [1.0, -1.0], (permutations, count)
        )
        signs[0] = 1
    return _corrected(t_of, signs, values.shape[1], lambda t: t)


def two_samples(first: Array, second: Array, permutations: int, seed: int) -> tuple[Array, Array]:
    """Welch's T of first less second, and its two-sided p, corrected by the largest |T|."""
    values = np.vstack([first, second], dtype=float)
    values -= values.mean(axis=0)
    squares = values**2

    def moments(members: Array, count: int) -> tuple[Array, Array]:
        mean = members @ values / count
        return mean, (members @ squares / count - mean**2) / (count - 1)

    def t_of(members: Array) -> Array:
        (a, a_error), (b, b_error) = moments(members, len(first)), moments(1 - members, len(second))
        return np.asarray((a - b) / np.sqrt(a_error + b_error))

    members = np.tile(np.repeat([1.0, 0], [len(first), len(second)]), (permutations, 1))
    members[1:] = np.random.Generator(np.random.Philox(seed)).permuted(members[1:], axis=1)
    return _corrected(t_of, members, values.shape[1], np.abs)


def _corrected(
    t_of: Callable[[Array], Array], designs: Array, voxels: int, size: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """The first design is the true one."""
    with np.errstate(all="ignore"):
        t = t_of(designs[:1])[0]
        parts = (
            size(t_of(designs[span])) for span in spans(len(designs), max((1 << 22) // voxels, 1))
        )
        largest = np.concatenate(
            [np.max(one, axis=1, where=np.isfinite(one), initial=-np.inf) for one in parts]
        )
    t[~np.isfinite(t)] = np.nan
    beaten = np.searchsorted(np.sort(largest), size(t) - 1e-9 * np.abs(t))
    return t, np.where(np.isnan(t), np.nan, 1 - beaten / len(designs))


def surviving(values: Array) -> Iterator[Array]:
    """At each SPARSITY, which of one map's voxels are left."""
    positive = values > 0
    rank = np.zeros(len(values))
    rank[positive] = 1 + np.argsort(np.argsort(values[positive], kind="stable"))
    return (rank > round(share * positive.sum()) for share in SPARSITY)


def sparse_means(values: Array) -> Array:
    """(subjects, sparsity): the mean of the voxels that are left."""
    return np.array(
        [[one[kept].mean() if kept.any() else np.nan for kept in surviving(one)] for one in values]
    )


def sparse_dice(first: Array, second: Array) -> Array:
    """(subjects, sparsity): the overlap of what is left of each subject's two maps."""
    pairs = (
        zip(surviving(a), surviving(b), strict=True) for a, b in zip(first, second, strict=True)
    )
    return np.array(
        [[2 * np.sum(a & b) / (a.sum() + b.sum() or np.nan) for a, b in one] for one in pairs]
    )
