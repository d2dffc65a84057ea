"""Clusters of voxels, and how often chance makes them."""

from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array

FORMING_P = 0.01
"""The p under which voxels join a cluster."""


@dataclass(frozen=True)
class Clusters:
    """The significant clusters of a map of p, numbered from 1 for the largest.

    Attributes
    ----------
    number : ndarray of int, shape (voxels,)
        Each voxel's cluster, or 0.
    corrected_p : ndarray, shape (clusters,)
        The chance that a scan without release has as strong a cluster anywhere in the mask.
    least_unlisted_p : float
        The same for the strongest cluster that is not significant, or 1 if there is none.
    """

    number: Array
    corrected_p: Array
    least_unlisted_p: float

    @property
    def members(self) -> list[Array]:
        """For each cluster, whether each voxel is in it."""
        return [self.number == index + 1 for index in range(len(self.corrected_p))]


def infer_clusters(
    p: Array,
    null_p: Array,
    mask: Array,
    eligible: Array,
    alpha: float,
    smallest: int = 1,
    forming: float = FORMING_P,
) -> Clusters:
    """Find the clusters of a map of p that chance would seldom make anywhere in the mask.

    A cluster is a set of face-connected voxels with p under `forming`. Its strength is the sum of
    the squares by which their normal scores exceed that threshold, so both a small, deep release
    and a wide, shallow one count. It is compared with the strongest cluster of each null scan.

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
        The corrected p under which a cluster is kept.
    smallest : int, optional
        The fewest voxels that count as a cluster.
    forming : float, optional
        The p under which voxels join one.

    Returns
    -------
    Clusters
    """
    from scipy.special import ndtri

    mask = mask[np.ix_(*(np.arange(one.min(), one.max() + 1) for one in np.nonzero(mask)))]

    def numbers_and_strengths(values: Array) -> tuple[Array, Array]:
        joins = eligible & (values < forming)
        number = np.zeros(len(values), np.int32)
        if joins.any():
            volume = np.zeros_like(mask)
            volume[mask] = joins
            number[:] = find_clusters(volume, max(smallest, 1))[mask]
        excess = ndtri(forming) - ndtri(values[joins])
        return number, np.bincount(number[joins], excess**2)[1:]

    number, strengths = numbers_and_strengths(p)
    strongest = np.array([numbers_and_strengths(one)[1].max(initial=0) for one in null_p])
    corrected = (1 + np.sum(strongest >= strengths[:, None], axis=1)) / (1 + len(strongest))
    kept = corrected < alpha
    renumbered = np.append(0, kept * np.cumsum(kept)).astype(np.int32)
    return Clusters(renumbered[number], corrected[kept], float(corrected[~kept].min(initial=1)))


def find_clusters(mask: Array, smallest: float) -> Array:
    """Number the face-connected pieces of at least so many voxels, from 1 for the largest."""
    from scipy import ndimage

    pieces, _ = ndimage.label(mask)
    sizes = np.bincount(pieces.ravel())[1:]
    rank = 1 + np.argsort(np.argsort(-sizes, kind="stable"))
    return np.asarray(np.append(0, np.where(sizes >= smallest, rank, 0))[pieces])
