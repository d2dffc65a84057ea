"""Masks of the striatum."""

import warnings

import numpy as np

from gpukin.core.arrays import Array, bounding_box, refuse_masked, to_host
from gpukin.core.errors import InputError
from gpukin.release.clusters import find_clusters

_SMALLEST_NUCLEUS = 1000  # cubic mm
_BACKGROUND_SHARE = 1 / 8  # of the highest binding: voxels under it are not clustered
_MOST_SAMPLED = 5000  # rows from which k-means finds its centres
_ITERATIONS = 15


def plain_mask(mask: Array) -> Array:
    """Convert a mask to a plain boolean array.

    Parameters
    ----------
    mask : array_like
        Nonzero for the voxels inside. A NaN or masked voxel is outside.

    Returns
    -------
    ndarray of bool, shaped like `mask`
        True for the voxels inside.
    """
    return np.asarray(np.nan_to_num(to_host(mask)) != 0)


def k_means(points: Array, count: int) -> Array:
    """Cluster points by k-means, with the same result on every run.

    Parameters
    ----------
    points : ndarray, shape (points, features)
        The finite, unmasked points. The centres are found from at most 5,000 of them.
    count : int
        The most clusters to form.

    Returns
    -------
    ndarray of int, shape (points,)
        The cluster of each point, numbered from 0.
    """
    from scipy.cluster.vq import kmeans2, vq

    refuse_masked(points, "the points to cluster")
    sample = np.asarray(points[:: len(points) // _MOST_SAMPLED + 1], float)
    distinct = len(np.unique(sample.sum(axis=1)))
    with warnings.catch_warnings(action="ignore"):  # of a cluster that ends empty
        centres, _ = kmeans2(sample, min(count, distinct), _ITERATIONS, minit="++", seed=0)
    return np.asarray(vq(points, centres.astype(points.dtype), check_finite=False)[0])


def striatal_mask(bpnd: Array, voxel_size: Array) -> Array:
    """Find the striatum in a map of binding potential.

    The striatum is the higher of two k-means clusters of the voxels with appreciable binding, in
    connected pieces of 1 mL or more.

    Parameters
    ----------
    bpnd : ndarray, shape (x, y, z)
        The binding potential. NaN and masked voxels are never in the result.
    voxel_size : ndarray, shape (3,)
        The size of a voxel along each axis, in mm.

    Returns
    -------
    ndarray of bool, shape (x, y, z)
        The striatum. An `InputError` is raised if no region qualifies.
    """
    refuse_masked(voxel_size, "the voxel size")
    bpnd = to_host(bpnd)
    fewest_voxels = _SMALLEST_NUCLEUS / np.prod(voxel_size)
    binding = np.isfinite(bpnd) & (bpnd > 0)
    if binding.sum() > 1:
        values = bpnd[binding]
        # The level that one nucleus's worth of voxels exceed is a maximum that ignores outliers.
        top = np.sort(values)[-min(int(fewest_voxels) + 1, len(values))]
        # Without this threshold, k-means would split the rest of the brain, which is far larger.
        binding &= bpnd > top * _BACKGROUND_SHARE
        values = np.minimum(bpnd[binding], top)
        kind = k_means(values[:, None], 2)
        binding[binding] = kind == kind[np.argmax(values)]
    mask = find_clusters(binding, fewest_voxels) > 0
    if not mask.any():
        raise InputError(
            "no region of high binding was found to take as the striatum. Give --mask."
        )
    return np.asarray(mask)


def without_edges(mask: Array, slice_axis: int = 2) -> Array:
    """Erode a mask by one voxel within each slice.

    At a region's edge, partial volume effects can mimic release.

    Parameters
    ----------
    mask : ndarray of bool, shape (x, y, z)
        The region. A masked voxel counts as outside it.
    slice_axis : int, optional
        The axis across the slices, along which nothing is eroded.

    Returns
    -------
    ndarray of bool, shape (x, y, z)
        The region without its in-plane edge.
    """
    from scipy import ndimage

    cross = np.expand_dims(ndimage.generate_binary_structure(2, 1), slice_axis)
    return np.asarray(ndimage.binary_erosion(plain_mask(mask), cross, border_value=1))


def box_around(mask: Array, margin: Array) -> tuple[slice, ...]:
    """Find the bounding box of a mask, with a margin.

    Parameters
    ----------
    mask : ndarray of bool, shape (x, y, z)
        A region of at least one voxel. A masked voxel counts as outside it.
    margin : ndarray, shape (3,)
        The voxels to add on both sides along each axis, which are rounded up.

    Returns
    -------
    tuple of slice
        The box, clipped to the image, for use as ``image[box]``.
    """
    refuse_masked(margin, "the margin")
    inside = plain_mask(mask)
    box, spare = bounding_box(inside), np.ceil(margin).astype(int)
    first = np.maximum([edge.start for edge in box] - spare, 0)
    last = np.minimum([edge.stop for edge in box] + spare, inside.shape)
    return tuple(map(slice, first.tolist(), last.tolist()))
