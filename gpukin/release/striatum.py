"""Masks of the striatum."""

import warnings

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.release.clusters import find_clusters

_SMALLEST_NUCLEUS = 1000  # cubic mm


def k_means(points: Array, count: int) -> Array:
    """Each row's cluster, the same on every run. The centres come from at most 5,000 rows."""
    from scipy.cluster.vq import kmeans2, vq

    sample = np.asarray(points[:: len(points) // 5000 + 1], float)
    distinct = len(np.unique(sample.sum(axis=1)))
    with warnings.catch_warnings(action="ignore"):  # of a cluster that ends empty
        centres, _ = kmeans2(sample, min(count, distinct), 15, minit="++", seed=0)
    return np.asarray(vq(points, centres.astype(points.dtype), check_finite=False)[0])


def striatal_mask(bpnd: Array, voxel_size: Array) -> Array:
    """The higher of two k-means clusters of the binding voxels, in pieces of 1 mL or more."""
    binding = np.isfinite(bpnd) & (bpnd > 0)
    if binding.sum() > 1:
        values = bpnd[binding]
        top = np.sort(values)[-min(int(_SMALLEST_NUCLEUS / np.prod(voxel_size)) + 1, len(values))]
        binding &= bpnd > top / 8  # or the rest of the brain, far larger, would be split instead
        values = np.minimum(bpnd[binding], top)
        kind = k_means(values[:, None], 2)
        binding[binding] = kind == kind[np.argmax(values)]
    mask = find_clusters(binding, _SMALLEST_NUCLEUS / np.prod(voxel_size)) > 0
    if not mask.any():
        raise InputError(
            "no region of high binding was found to take as the striatum. Give --mask."
        )
    return np.asarray(mask)


def without_edges(mask: Array, slice_axis: int = 2) -> Array:
    """Less the voxels on its edge within each slice, where partial volume poses as release."""
    from scipy import ndimage

    cross = np.expand_dims(ndimage.generate_binary_structure(2, 1), slice_axis)
    return np.asarray(ndimage.binary_erosion(mask, cross, border_value=1))


def box_around(mask: Array, margin: Array) -> tuple[slice, ...]:
    """With so many voxels to spare along each axis."""
    index, spare = np.argwhere(mask), np.ceil(margin).astype(int)
    first, last = (
        np.maximum(index.min(0) - spare, 0),
        np.minimum(index.max(0) + spare + 1, mask.shape),
    )
    return tuple(map(slice, first.tolist(), last.tolist()))
