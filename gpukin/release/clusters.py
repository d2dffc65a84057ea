"""Clusters of voxels, and how often chance makes them."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array


@dataclass(frozen=True)
class Clusters:
    """The clusters of a map of p, numbered from 1 for the largest.

    Attributes
    ----------
    number : ndarray of int, shape (voxels,)
        Each voxel's cluster, or 0.
    as_large_by_chance : ndarray, shape (clusters,)
        How many clusters at least as large a scan of the null has, on average.
    """

    number: Array
    as_large_by_chance: Array

    @property
    def members(self) -> list[Array]:
        """For each cluster, whether each voxel is in it."""
        return [self.number == index + 1 for index in range(len(self.as_large_by_chance))]


def infer_clusters(
    p: Array, null_p: Array, mask: Array, eligible: Array, alpha: float, smallest: int
) -> Clusters:
    """Find the clusters of a map of p, and compare their sizes with those under the null.

    Parameters
    ----------
    p : ndarray, shape (voxels,)
        For the voxels of the mask, in the order of `volume[mask]`.
    null_p : ndarray, shape (scans, voxels)
        The same for each scan of the null.
    mask : ndarray of bool, shape (x, y, z)
        Where those voxels lie.
    eligible : ndarray of bool, shape (voxels,)
        The voxels that may join a cluster.
    alpha : float
        The p under which they do.
    smallest : int
        The fewest voxels that count as a cluster.

    Returns
    -------
    Clusters
    """

    def numbered(values: Array) -> Array:
        volume = np.zeros_like(mask)
        volume[mask] = eligible & (values < alpha)
        return np.asarray(find_clusters(volume, max(smallest, 1))[mask], np.int32)

    number = numbered(p)
    null_sizes = np.concatenate([np.bincount(numbered(one))[1:] for one in null_p])
    as_large = [np.sum(null_sizes >= size) for size in np.bincount(number)[1:]]
    return Clusters(number, np.array(as_large) / len(null_p))


def find_clusters(mask: Array, smallest: float) -> Array:
    """Number the face-connected pieces of at least so many voxels, from 1 for the largest."""
    from scipy import ndimage

    pieces, _ = ndimage.label(mask)
    sizes = np.bincount(pieces.ravel())[1:]
    rank = 1 + np.argsort(np.argsort(-sizes, kind="stable"))
    return np.asarray(np.append(0, np.where(sizes >= smallest, rank, 0))[pieces])
