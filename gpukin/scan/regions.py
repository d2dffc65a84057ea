"""A scan's regions: their names and their mean curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpukin.core.arrays import Array, spans, to_host
from gpukin.core.errors import InputError, suggest
from gpukin.io.tacs import TacTable, name_and_unit
from gpukin.scan.runs import Run


@dataclass(frozen=True)
class Regions:
    """Named curves.

    Attributes
    ----------
    names : list of str
    curves : ndarray, shape (regions, frames)
        Decay-corrected means, in the scan's units.
    merged : int
        How many of them, at the end, are merged from the others.
    notes : tuple of str
        What the user should know about how they were read and merged.
    """

    names: list[str]
    curves: Array
    merged: int = 0
    notes: tuple[str, ...] = ()

    @property
    def merged_names(self) -> list[str]:
        """The names of the merged regions."""
        return self.names[len(self.names) - self.merged :]


def table_regions(runs: Sequence[Run], window: slice) -> Regions:
    """The corrected curves of the runs' tables, in the frames of the window."""
    parts: list[Array] = []
    notes: tuple[str, ...] = ()
    for run in runs:
        assert isinstance(run.contents, TacTable)
        names = run.contents.names
        notes += run.contents.notes
        parts.append(run.contents.curves * run.factors)
    return Regions(names, np.hstack(parts)[:, window], notes=notes)


def index_of(name: str, names: Sequence[str]) -> int:
    """The place of a region's name, in whatever case and with any unit, if that leaves no doubt."""
    if name in names:
        return names.index(name)
    spellings = {name.strip().lower(), name_and_unit(name)[0].lower()}
    alike = [i for i, one in enumerate(names) if one.lower() in spellings]
    if len(alike) != 1:
        raise InputError(f"there is no region or file {name!r}. {suggest(name, names)}")
    return alike[0]


def regional_means(curves: Array, labels: Array) -> dict[int, Array]:
    """Average the curves of each labelled region.

    Parameters
    ----------
    curves : ndarray, shape (..., frames)
        The voxels' curves. One that is masked or not finite in any frame is left out.
    labels : ndarray of int, shape (...)
        Each voxel's region. 0 is the background.

    Returns
    -------
    dict of int to ndarray, shape (frames,)
        The mean curve of each label, in ascending order. It is NaN if no voxel is left.
    """
    curves, labels = to_host(curves), np.ma.filled(labels, 0)
    if curves.shape[:-1] != labels.shape:
        raise InputError(f"labels of shape {labels.shape} do not fit curves of {curves.shape}.")
    values = np.unique(labels[labels != 0])
    means = pooled_means([curves.reshape(labels.size, -1)], [labels.ravel()], values)
    return dict(zip(map(int, values), means, strict=True))


def pooled_means(curves: Sequence[Array], labels: Sequence[Array], values: Array) -> Array:
    """As `regional_means`, over several arrays of (voxels, frames), for the ascending `values`."""
    regions, frames = len(values), curves[0].shape[1]
    sums, counts = np.zeros((frames, regions)), np.zeros(regions)
    for array, label in zip(curves, labels, strict=True):
        for span in spans(len(label), 1 << 16):
            inside = np.flatnonzero(label[span])
            chunk = array[span].T.take(inside, axis=1)
            finite = np.isfinite(chunk).all(axis=0)
            # A voxel that is left out goes to one more bin, which is dropped.
            region = np.where(finite, np.searchsorted(values, label[span][inside]), regions)
            counts += np.bincount(region, minlength=regions + 1)[:-1]
            sums += [np.bincount(region, row, regions + 1)[:-1] for row in chunk]
    return np.asarray(sums / np.where(counts, counts, np.nan)).T
