"""Check that labels from another grid lie on the scan's head."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.io.nifti import Image
from gpukin.io.regridding import nearest_voxels
from gpukin.io.volumes import stored_labels, why_resampled

_ON_HEAD = 0.7
"""The least share of the average label that lies on the head. Each label counts alike, because a
segmentation may have a few large ones for the skull and the neck, which the scan need not show."""
_SAMPLE = 200_000  # voxels


def checked_on_head(image: Image, scan: Image, head: Array) -> str:
    """Refuse a resampled mask or label image that misses the flat `head`, or else give a note."""
    labels = stored_labels(image)
    labelled = np.flatnonzero(labels)
    labelled = labelled[:: len(labelled) // _SAMPLE + 1]
    indices = np.array(np.unravel_index(labelled, image.shape, order="F"))
    on_head = np.append(head, False)[nearest_voxels(indices, image, scan)]
    _, region = np.unique(labels[labelled], return_inverse=True)
    share = np.mean(np.bincount(region, on_head) / np.bincount(region))
    if share < _ON_HEAD:
        raise InputError(
            f"{image.path}: only {share:.0%} of it lies on the head in {scan.path}, so they do not "
            "seem to be aligned. Register it to the scan, and resample it onto that grid."
        )
    return (
        f"{image.name} was resampled onto the scan's grid by nearest neighbour, as "
        f"{why_resampled(image, scan)}; {share:.0%} of it lies on the head."
    )
