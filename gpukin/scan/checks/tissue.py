"""A few curves that stand for all of a scan's tissue, and the noise that they show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.io.tacs import TacTable
from gpukin.scan.contents import Scan

FIRST_PASS = 3.0
"""Within this many minutes of the injection, a sound curve can rise and fall abruptly."""

_SAMPLED_VALUES = 250_000  # of an image: their mean is far less noisy than any threshold
_SLABS = 12  # the parts of an image that stand for its regions
_FAINT = 0.05  # of the median curve: a fainter one is background
_NEARBY = 12  # the frames whose scatter gives the noise about one frame
_MEDIAN_DEVIATION = 0.6745  # of a unit normal distribution
_LOWEST_COUNTS = 0.05  # of the median frame: random events give even an empty frame some noise


@dataclass(frozen=True)
class Tissue:
    """Finite curves of shape (curves, frames), scaled so that no hot one outweighs the rest."""

    frames: Frames
    curves: Array

    @classmethod
    def of(cls, scan: Scan) -> "Tissue | None":
        """A table's regions, or slabs of an image. It is None if none has any activity."""
        curves = _slab_means(scan.curves) if scan.voxels else scan.curves
        return cls.from_curves(scan.frames, curves)

    @classmethod
    def of_whole(cls, scan: Scan) -> "Tissue | None":
        """As `of`, but with the frames outside the window too, where those are in memory."""
        parts = [
            run.contents.curves * run.factors
            for run in scan.runs
            if isinstance(run.contents, TacTable)
        ]
        if not parts or len(scan.frames) == len(scan.all_frames):
            return cls.of(scan)
        curves = np.hstack(parts)
        measured = np.isfinite(curves).any(axis=0)
        if not measured.any():
            return None
        return cls.from_curves(scan.all_frames[measured], curves[:, measured])

    @classmethod
    def from_curves(cls, frames: Frames, curves: Array) -> "Tissue | None":
        """From curves in any unit, without those that are incomplete or faint."""
        curves = curves[np.isfinite(curves).all(axis=1)]
        level = curves @ frames.duration / frames.duration.sum()
        if not np.any(level > 0):
            return None
        typical = median(level[level > 0])
        active = level > _FAINT * typical
        return cls(frames, curves[active] / np.maximum(level[active, None], typical))

    @cached_property
    def mean(self) -> Array:
        """The mean of the curves."""
        return np.asarray(self.curves.mean(axis=0))

    def noise(self, curves: Array, frame: int, ignored: range | None = None) -> tuple[Array, int]:
        """The standard deviation of curves in one frame, and the number of frames that show it.

        It is the larger of two robust estimates: from the frames nearby, and from all the frames
        on the assumption of counting statistics. The `ignored` frames and the two beside them
        take no part.
        """
        inner = np.arange(1, len(self.frames) - 1)
        clear = np.ones(len(inner), bool)
        if ignored is not None:
            clear = (inner < ignored.start - 1) | (inner > ignored.stop)
        if not clear.any():
            return np.full(curves.shape[:-1], np.inf), 0
        inner = inner[clear]
        scatter = np.abs(departures(self.frames, curves))[..., clear] / _MEDIAN_DEVIATION
        overall = median(scatter / self.counting_noise[inner]) * self.counting_noise[frame]
        nearest = np.argsort(np.abs(inner - frame), kind="stable")[:_NEARBY]
        length = self.frames.duration[inner[nearest]] / self.frames.duration[frame]
        nearby = median(scatter[..., nearest] * np.sqrt(length))
        return np.maximum(overall, nearby), len(inner)

    @cached_property
    def counting_noise(self) -> Array:
        """The noise of each frame, up to a common factor."""
        frames = self.frames
        counts = np.maximum(self.mean, _LOWEST_COUNTS * self.mean.mean(where=self.mean > 0))
        half_lives = (frames.mid - frames.mid[0]) / (frames.half_life or np.inf)
        return np.asarray(np.sqrt(counts * 2 ** np.minimum(half_lives, 50) / frames.duration))


def departures(frames: Frames, curves: Array) -> Array:
    """How far each inner frame lies from the line between its neighbours.

    They are scaled so that, on a straight curve, they have the noise of a single frame.
    """
    mid = frames.mid
    share = (mid[1:-1] - mid[:-2]) / (mid[2:] - mid[:-2])
    line = (1 - share) * curves[..., :-2] + share * curves[..., 2:]
    return np.asarray((curves[..., 1:-1] - line) / np.sqrt(1 + share**2 + (1 - share) ** 2))


def median(values: Array) -> Array:
    """Along the last axis. On arrays this small, it is several times as quick as NumPy's own."""
    ordered, count = np.sort(values), values.shape[-1]
    return np.asarray((ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2)


def _slab_means(voxels: Array) -> Array:
    """The means of evenly spaced voxels, in slabs along the image's last axis."""
    sample = voxels[:: voxels.size // _SAMPLED_VALUES + 1].T.astype(float, order="C")
    finite = np.isfinite(sample).all(axis=0)
    if not finite.all():
        sample = sample[:, finite]
    slabs = min(_SLABS, sample.shape[1])
    if not slabs:
        return sample.T
    return np.array([slab.mean(axis=1) for slab in np.array_split(sample, slabs, axis=1)])
