"""Read an image's voxels, and the mean curves of its regions."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, blame
from gpukin.io.dynamic import read_curves, summed
from gpukin.io.nifti import Image
from gpukin.io.tacs import read_label_names
from gpukin.io.volumes import read_labels
from gpukin.workflows.headmask import head_mask
from gpukin.workflows.options import FitOptions, Stage
from gpukin.workflows.scan import Regions, Scan, Voxels


def read_voxels(
    scan: Scan,
    image: Image,
    factors: Array,
    options: FitOptions,
    masks: Mapping[str, Path],
    named: Mapping[str, str],
    stage: Stage,
    selection: Array | None,
) -> dict[str, Array]:
    """Fill in the scan's voxels and regions. Gives a curve for each mask and named region.

    Regions are averaged whole, also where they reach outside the mask.
    """
    labels = read_labels(options.labels, image) if options.labels else None
    names = {} if labels is None or not options.labels else _label_names(options.labels, labels)
    parts = {option: _read_region(file, image) for option, file in masks.items()}
    for option, name in named.items():
        with blame(option):
            parts[option] = _labelled(name, labels, names)

    with ExitStack() as stack:
        total, plain = image.voxels * image.volumes, None
        if selection is not None:
            mask = selection
        elif options.mask:
            mask = read_labels(options.mask, image) > 0
        else:
            weights = np.zeros(image.volumes)
            weights[scan.window] = factors * scan.frames.duration / scan.frames.duration.sum()
            mean, plain = stack.enter_context(
                summed(image, weights, stage("Finding the head", total))
            )
            with blame(image.path):
                mask = head_mask(mean).ravel(order="F")
        selections = [mask]
        if regions := [*parts.values(), *([] if labels is None else [labels > 0])]:
            selections.append(np.logical_or.reduce(regions) & ~mask)
        arrays = read_curves(image, scan.window, selections, stage("Reading", total), plain)
    if np.any(factors != 1):
        for array in arrays:
            array *= factors[:, None].astype(np.float32)

    def means(volume: Array, values: list[int]) -> Array:
        return _region_means(arrays, [volume[one] for one in selections], np.array(values))

    region = np.empty(0, np.int32)
    if labels is not None:
        region = np.searchsorted([0, *names], labels[mask]).astype(np.int32) - 1
        scan.regions = Regions(list(names.values()), means(labels, list(names)))
    scan.voxels = Voxels(image, mask, arrays[0].T, not options.mask, region, parts)
    return {option: means(part, [1])[0] for option, part in parts.items()}


def _label_names(path: Path, labels: Array) -> dict[int, str]:
    """The name of each label that occurs, in ascending order."""
    lookup = read_label_names(path)
    names = {
        label: lookup.get(label) or str(label) for label in np.unique(labels[labels > 0]).tolist()
    }
    if len(set(names.values())) < len(names):
        return {label: f"{name} ({label})" for label, name in names.items()}
    return names


def _read_region(path: Path, image: Image) -> Array:
    labels = read_labels(path, image)
    if np.ptp(labels[labels > 0]):
        raise InputError(
            f"{path}: it holds several labels, so it is not one region. Give a binary mask, or "
            "pass it as --labels and name the region's labels, joined by commas."
        )
    return np.asarray(labels > 0)


def _labelled(name: str, labels: Array | None, names: Mapping[int, str]) -> Array:
    """The voxels of the labels with these names or numbers, joined by commas."""
    if labels is None:
        raise InputError(
            f"there is no file {name!r}. Give a mask image or a one-region table, or name a "
            "region of --labels."
        )
    known, numbers = Regions(list(names.values()), np.empty(0)), list(names)
    chosen = [
        int(one) if one.isdecimal() and int(one) in names else numbers[known.index(one)]
        for one in ([name] if name in known.names else map(str.strip, name.split(",")))
    ]
    return np.isin(labels, chosen)


def _region_means(arrays: list[Array], labels: list[Array], values: Array) -> Array:
    """(values, frames), over the voxels that are finite in every frame. `values` ascend."""
    sums, counts = np.zeros((len(arrays[0]), len(values))), np.zeros(len(values))
    for array, label in zip(arrays, labels, strict=True):
        for span in spans(len(label), 1 << 16):
            inside = np.flatnonzero(label[span])
            chunk = array[:, span].take(inside, axis=1)
            finite = np.isfinite(chunk).all(axis=0)
            region = np.where(finite, np.searchsorted(values, label[span][inside]), len(values))
            counts += np.bincount(region, minlength=len(values) + 1)[:-1]
            sums += [np.bincount(region, row, len(values) + 1)[:-1] for row in chunk]
    return np.asarray(sums / np.where(counts, counts, np.nan)).T
