"""Check that labels from another grid lie on the scan's head."""

from collections.abc import Callable

import numpy as np

from gpukin.core.arrays import Array, bounding_box
from gpukin.core.errors import InputError
from gpukin.io.nifti import Image
from gpukin.io.regridding import nearest_voxels
from gpukin.io.volumes import stored_labels, why_resampled

_ON_HEAD = 0.7
"""The least share of the average label that lies on the head. Each label counts alike, because a
segmentation may have a few large ones for the skull and the neck, which the scan need not show."""
_ON_HEAD_IF_DESCRIBED = 0.4  # the same where the labels describe the scan, which shows their place
_SAMPLE = 200_000  # voxels
_POINTS = 8000  # at which the labels are compared with the scan
_MARGIN = 0.1  # of the head's extent: the space about it in which points also lie
_CLIPPED = 80  # the percentile of the head above which activity counts alike, so no hot spot pulls
_TOLERANCE = 1 / 30  # of the head's width, about 4 mm in an adult; and never less than a voxel
_STEPS, _MOST_MOVES = (2, 1, 0.5), 4  # of the search for a shift, in units of that tolerance
_BETTER = 0.8  # a shift is clearly better if it leaves under this share of the unexplained variance
_DESCRIBES = 0.35
"""Labels describe the scan if they leave under this share of its variance unexplained. A mask of
one region does not, and may well explain more where it does not belong."""


def checked_on_head(image: Image, scan: Image, mean: Array, head: Array) -> str:
    """Refuse a resampled mask or label image that is out of place, or else give a note.

    `mean` is the scan's mean over time, and `head` is its flat mask.
    """
    labels = stored_labels(image)
    labelled = np.flatnonzero(labels)
    labelled = labelled[:: len(labelled) // _SAMPLE + 1]
    indices = np.array(np.unravel_index(labelled, image.shape, order="F"))
    on_head = np.append(head, False)[nearest_voxels(indices, image, scan)]
    _, region = np.unique(labels[labelled], return_inverse=True)
    share = np.mean(np.bincount(region, on_head) / np.bincount(region))
    shift, before, after = _best_shift(labels, image, scan, np.ravel(mean, order="F"), head)
    if share < (_ON_HEAD_IF_DESCRIBED if before < _DESCRIBES else _ON_HEAD):
        raise _misaligned(image, f"only {share:.0%} of it lies on the head in {scan.path}")
    if shift and after < min(_BETTER * before, _DESCRIBES):
        evidence = f"it lies on the head in {scan.path} clearly better once moved by {shift:.2g} mm"
        raise _misaligned(image, evidence)
    return (
        f"{image.name} was resampled onto the scan's grid by nearest neighbour, as "
        f"{why_resampled(image, scan)}; {share:.0%} of it lies on the head."
    )


def _misaligned(image: Image, evidence: str) -> InputError:
    return InputError(
        f"{image.path}: {evidence}, so they do not seem to be aligned. Register it to the scan, "
        "and resample it onto that grid."
    )


def _best_shift(
    labels: Array, image: Image, scan: Image, mean: Array, head: Array
) -> tuple[float, float, float]:
    """How far to move the labels, and the share of variance left unexplained before and after.

    The length is in mm, and is 0 if it is within the tolerance.
    Each label, and the background, may have any activity. So ventricles, skull and air count.
    """
    points = _points_about(head.reshape(scan.shape, order="F"))
    voxels = np.ravel_multi_index(tuple(points), scan.shape, order="F")
    activity = np.nan_to_num(mean[voxels]).astype(float)
    if head[voxels].any():
        activity = np.clip(activity, 0, np.percentile(activity[head[voxels]], _CLIPPED))
    if not np.ptp(activity):
        return 0, 1, 1
    activity -= activity.mean()
    activity /= np.linalg.norm(activity)

    def unexplained(shift: Array) -> float:
        nearest = nearest_voxels(points + (shift / scan.voxel_size)[:, None], scan, image)
        _, region = np.unique(np.where(nearest < 0, 0, labels[nearest]), return_inverse=True)
        return float(1 - np.sum(np.bincount(region, activity) ** 2 / np.bincount(region)))

    width = np.cbrt(np.count_nonzero(head) * scan.voxel_size.prod())
    tolerance = max(_TOLERANCE * width, scan.voxel_size.max())
    shift, least = _descended(unexplained, tolerance * np.array(_STEPS))
    length = float(np.linalg.norm(shift))
    return length if length > tolerance else 0, unexplained(np.zeros(3)), least


def _points_about(head: Array) -> Array:
    """The indices (3, points) of a fixed sample of the voxels in a box about the head."""
    rng, points = np.random.default_rng(0), []
    for edge, size in zip(bounding_box(head), head.shape, strict=True):
        low, high = edge.start, edge.stop - 1
        margin = int(np.ceil(_MARGIN * (high - low)))
        first, last = max(low - margin, 0), min(high + margin, size - 1)
        points.append(rng.integers(first, last, _POINTS, endpoint=True))
    return np.array(points)


def _descended(cost: Callable[[Array], float], steps: Array) -> tuple[Array, float]:
    """A shift of low cost, and that cost, from ever smaller steps along the axes."""
    shift = np.zeros(3)
    least = cost(shift)
    for step in steps:
        for _ in range(_MOST_MOVES):
            trials = shift + step * np.vstack([np.eye(3), -np.eye(3)])
            costs = [cost(trial) for trial in trials]
            if min(costs) >= least:
                break
            shift, least = trials[np.argmin(costs)], min(costs)
    return shift, least
