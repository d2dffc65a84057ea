"""Slices of maps, in neurological orientation, with colour bars."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from nibabel import affines, orientations

from gpukin.core.arrays import Array, bounding_box
from gpukin.io.nifti import Image
from gpukin.report.page import Picture
from gpukin.report.style import WIDTH
from gpukin.scan.head import is_body

ABOUT_SLICES = (
    "The subject's left is on the left. Black is outside the mask or has no estimate. The files "
    "are not clipped, but colours span the 1st to the 99.5th percentile."
)
_SLICES = 5
_TALLEST, _TALLEST_BODY = 2.4, 4.5  # inches
_BINS = 60
_CATEGORY_COLOURS = ("#dfe6ee", "#4c78a8", "#e45756", "#f2b134", "#b279a2", "#54a24b")


class Slicer:
    """Draws the same slices of any map of the voxels in a mask.

    The coronal, the sagittal and one axial slice pass through the highest of `focus`, a value for
    each of those voxels. A body is shown by coronal slices in place of axial ones. A surface comes
    without its mesh, so its maps are drawn as histograms.
    """

    def __init__(self, grid: Image, mask: Array, focus: Array) -> None:
        self._is_surface, self._oriented = grid.surface is not None, grid.oriented
        affine = grid.affine
        turn = orientations.io_orientation(affine)
        self._size = affines.voxel_sizes(affine)[np.argsort(turn[:, 0])]
        inside = mask.reshape(grid.shape[::-1])
        inside = inside[bounding_box(inside)]
        number = np.zeros(inside.shape, np.int32)  # of each voxel among those in the mask, from 1
        number[inside] = np.arange(1, len(focus) + 1, dtype=np.int32)
        volume = orientations.apply_orientation(number.T, turn)
        hot = np.append(False, focus >= percentiles(focus, [99])[0])[volume]
        used = [np.flatnonzero(volume.any(axis=_others(axis))) for axis in range(3)]
        centre = [int(np.argmax(hot.sum(axis=_others(axis)))) for axis in range(3)]

        self.is_body = not self._is_surface and is_body(volume > 0, self._size)
        across = 1 if self.is_body else 2
        places = used[across][np.linspace(0, len(used[across]) - 1, _SLICES + 2).astype(int)[1:-1]]
        places[np.argmin(np.abs(places - centre[across]))] = centre[across]
        cuts = [(across, int(place)) for place in np.unique(places)]
        cuts += [(axis, centre[axis]) for axis in reversed(range(across))]
        self._numbers = volume if self.is_body else None
        self._planes: list[tuple[int, Array]] = []
        for axis, index in cuts:
            plane = np.moveaxis(volume, axis, 0)[index].T
            if min(plane.shape) > 1 or not self._planes:
                self._planes.append((axis, plane.copy()))

    def picture(
        self,
        values: Array,
        label: str,
        caption: str,
        colours: str = "viridis",
        among: Array | slice = slice(None),
        limits: tuple[float, float] | None = None,
    ) -> Picture:
        """Coloured between the limits, or else over the values `among`; about 0 for `RdBu_r`."""
        low, high = limits or colour_range(values[among])
        if colours == "RdBu_r":
            low = -(high := max(high, -low))
        if self._is_surface:
            return Picture.of(_histogram(values[among], (low, high), _BINS, label), caption)
        planes = self._cut(values)
        figure, _ = self._draw(planes, colormaps[colours], low, high, label=label, extend="both")
        return Picture.of(figure, caption)

    def projections(self, values: Array, label: str, caption: str) -> Picture:
        """A body's highest value along each line, from the front and the side. NaN is ignored."""
        assert self._numbers is not None
        padded = np.append(np.float32(np.nan), values)
        front, side = [], []
        for plane in np.moveaxis(self._numbers, 2, 0):
            plane_values = padded[plane]
            front.append(np.fmax.reduce(plane_values, axis=1))
            side.append(np.fmax.reduce(plane_values, axis=0))
        planes = [(1, np.array(front)), (0, np.array(side))]
        low, high = colour_range(planes[0][1])
        figure, _ = self._draw(planes, colormaps["inferno"], low, high, label=label, extend="both")
        return Picture.of(figure, caption)

    def categories(self, codes: Array, names: Mapping[int, str]) -> Figure:
        """`names` has the codes from 0 upwards."""
        if self._is_surface:
            figure = _histogram(codes, (-0.5, len(names) - 0.5), len(names), "")
            figure.axes[0].set_xticks(list(names), labels=list(names.values()))
            return figure
        colours = ListedColormap(_CATEGORY_COLOURS[: len(names)])
        figure, bar = self._draw(self._cut(codes), colours, -0.5, len(names) - 0.5)
        bar.set_ticks(list(names), labels=list(names.values()))
        return figure

    def _cut(self, values: Array) -> list[tuple[int, Array]]:
        """The values in each slice, with the axis that it lies across."""
        return [(axis, np.where(one > 0, values[one - 1], np.nan)) for axis, one in self._planes]

    def _draw(
        self, planes: list[tuple[int, Array]], colours: Any, low: float, high: float, **bar: Any
    ) -> tuple[Figure, Colorbar]:
        extents = np.array([self._size[list(_others(a))] * p.shape[::-1] for a, p in planes])
        margin, widths = 1.2, extents[:, 0] * 1.06
        tallest = _TALLEST_BODY if self.is_body else _TALLEST
        inches = min((WIDTH - margin) / widths.sum(), tallest / max(extents[:, 1].max(), *widths))
        width, height = widths.sum() * inches + margin, max(extents[:, 1].max() * inches, 1.2) + 0.1
        figure = Figure((width, height))
        axes = figure.add_axes(
            (0, 0, 1 - margin / width, 1), facecolor="black", xticks=[], yticks=[]
        )
        colours = colours.with_extremes(bad="black")
        for left, (across, up), (axis, plane) in zip(
            np.cumsum(widths) - widths / 1.03, extents, planes, strict=True
        ):
            picture = axes.imshow(
                plane,
                colours,
                vmin=low,
                vmax=high,
                origin="lower",
                extent=(left, left + across, -up / 2, up / 2),
                interpolation="nearest",
                aspect="auto",
            )
            sides = ("PA" if axis == 0 else "LR") if self._oriented else "??"
            for x, side, align in zip((0, across), sides, ("left", "right"), strict=True):
                axes.text(
                    left + x, 0.46 * height / inches, side, color="w", ha=align, va="top", size=7
                )
        axes.set(xlim=(0, widths.sum()), ylim=(-height / inches / 2, height / inches / 2))
        bar_axes = figure.add_axes((1 - (margin - 0.08) / width, 0.05, 0.12 / width, 0.9))
        return figure, figure.colorbar(picture, cax=bar_axes, **bar)


def _histogram(values: Array, limits: tuple[float, float], bins: int, label: str) -> Figure:
    figure = Figure((WIDTH, 1.8), layout="constrained")
    axes = figure.add_subplot(xlabel=label, ylabel="Vertices")
    axes.hist(values[np.isfinite(values)].astype(float), bins, range=limits)
    return figure


def colour_range(values: Array) -> tuple[float, float]:
    low, high = np.nan_to_num(percentiles(values, [1, 99.5]))
    return float(low), float(high)


def percentiles(values: Array, ranks: list[float]) -> Array:
    finite = values[np.isfinite(values)]
    return np.percentile(finite, ranks) if finite.size else np.full(len(ranks), np.nan)


def _others(axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(3) if other != axis)
