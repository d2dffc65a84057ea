"""Clusters of voxels."""

import numpy as np

from gpukin.core.arrays import Array


def find_clusters(mask: Array, smallest: float) -> Array:
    """Numbers the face-connected pieces of at least so many voxels, from 1 for the largest."""
    from scipy import ndimage

    pieces, _ = ndimage.label(mask)
    sizes = np.bincount(pieces.ravel())[1:]
    rank = 1 + np.argsort(np.argsort(-sizes, kind="stable"))
    return np.asarray(np.append(0, np.where(sizes >= smallest, rank, 0))[pieces])
