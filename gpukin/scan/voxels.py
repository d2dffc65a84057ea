"""An image's voxels in memory, and reading them from the runs of a scan."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import blame
from gpukin.core.progress import Stage, quietly
from gpukin.io.dynamic import read_curves, summed
from gpukin.io.nifti import Image
from gpukin.scan.head import head_mask
from gpukin.scan.labels import Labels
from gpukin.scan.references import ByMask, ByName
from gpukin.scan.regions import Regions, pooled_means
from gpukin.scan.runs import Run, runs_within


@dataclass(frozen=True)
class Voxels:
    """The curves of an image's voxels.

    Masks are flat boolean arrays over the whole grid, in the file's order, with x fastest.

    Attributes
    ----------
    image : Image
        The grid.
    mask : ndarray of bool
        The voxels to fit.
    curves : ndarray of float32, shape (voxels in the mask, frames)
        Decay-corrected activity, in the scan's units.
    made_mask : bool
        Whether gpukin made the mask, as the head.
    labels : Labels or None
        The label image, if one was given.
    """

    image: Image
    mask: Array
    curves: Array
    made_mask: bool
    labels: Labels | None
    outer_mask: Array
    """Voxels that are not fitted, but belong to a region. Regions are averaged whole."""
    outer_curves: Array
    known_regions: Mapping[ByMask | ByName, Array]
    """The masks of the regions that were named when the image was read."""

    def mask_of(self, region: ByMask | ByName) -> Array:
        """The voxels of a region."""
        if region in self.known_regions:
            return self.known_regions[region]
        return region.voxels(self.image, self.labels)

    def mean_over(self, mask: Array, runs: Sequence[Run], window: slice) -> Array:
        """The mean curve of any voxels. Those that are not in memory are read from the runs."""
        parts = [(self.curves, self.mask), (self.outer_curves, self.outer_mask)]
        unread = mask & ~(self.mask | self.outer_mask)
        if unread.any():
            parts.append((_read(runs, window, [unread], quietly)[0], unread))
        curves, inside = [one for one, _ in parts], [mask[held] for _, held in parts]
        return np.asarray(pooled_means(curves, inside, np.array([1]))[0])

    def regions(self) -> Regions | None:
        """The mean curve of each label."""
        if self.labels is None:
            return None
        labels = [self.labels.values[held] for held in (self.mask, self.outer_mask)]
        means = pooled_means(
            [self.curves, self.outer_curves], labels, np.array([*self.labels.names])
        )
        return Regions(list(self.labels.names.values()), means)

    def cropped(self, frames: slice) -> "Voxels":
        """With only these frames."""
        return replace(
            self, curves=self.curves[:, frames], outer_curves=self.outer_curves[:, frames]
        )


def read_voxels(
    runs: Sequence[Run],
    window: slice,
    mask: Array | None,
    labels: Labels | None,
    known_regions: Mapping[ByMask | ByName, Array],
    stage: Stage,
) -> Voxels:
    """Read the voxels of the mask, or else of the head; and those of the labels and regions."""
    run, own, _ = next(runs_within(runs, window))
    image = run.contents
    assert isinstance(image, Image)
    made_mask, inflated = mask is None, None
    with ExitStack() as stack:
        if mask is None:
            weights = np.zeros(image.volumes)
            weights[own] = (run.factors * run.frames.duration)[own] / run.frames.duration[own].sum()
            progress = stage("Finding the head", image.voxels * image.volumes)
            mean, inflated = stack.enter_context(summed(image, weights, progress))
            with blame(image.path):
                mask = head_mask(mean).ravel(order="F")
        outer_mask = np.zeros_like(mask) if labels is None else labels.values > 0
        for region in known_regions.values():
            outer_mask |= region
        outer_mask &= ~mask
        curves, outer_curves = _read(runs, window, [mask, outer_mask], stage, inflated)
    return Voxels(image, mask, curves, made_mask, labels, outer_mask, outer_curves, known_regions)


def _read(
    runs: Sequence[Run],
    window: slice,
    masks: list[Array],
    stage: Stage,
    inflated: IO[bytes] | None = None,
) -> list[Array]:
    """The corrected curves (voxels, frames) of each mask. `inflated` is a copy of the first run."""
    frames = window.stop - window.start
    arrays = [np.empty((frames, np.count_nonzero(mask)), np.float32) for mask in masks]
    wanted = [i for i, array in enumerate(arrays) if array.size]
    for run, own, places in runs_within(runs, window):
        image = run.contents
        assert isinstance(image, Image)
        parts = [arrays[i][places] for i in wanted]
        progress = stage("Reading", image.voxels * image.volumes)
        read_curves(image, own, [masks[i] for i in wanted], progress, inflated, out=parts)
        inflated = None
        if np.any(run.factors[own] != 1):
            for part in parts:
                part *= run.factors[own, None].astype(np.float32)
    return [array.T for array in arrays]
