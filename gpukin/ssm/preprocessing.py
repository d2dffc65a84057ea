"""From each subject's maps to the voxels that patterns are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, blame, suggest
from gpukin.core.mirror import mirror_axis, x_positions
from gpukin.engine.task import spread, thread_count
from gpukin.forward.filters import smooth
from gpukin.release.striatum import box_around

_CONTROLS = ("hc", "control", "controls", "healthy", "nc", "cn", "normal")
_MOST_MISSING = 0.1


@dataclass(frozen=True)
class ImageType:
    """How the paper treats a kind of map."""

    threshold: float | None = None
    """Of the controls' mean, for the mask. None: 30% of its 98th percentile."""
    lower_side: Literal["left", "right"] | None = None
    """Where to put its lower side. None: it is flipped whenever the SBR is."""
    share_of_peak: float = 0
    """A pair's patterns leave out voxels where one of its subjects is under this share."""


_TYPES = {"SBR": ImageType(2.5, "right"), "R1": ImageType(0.53, "left", 0.35)}


def image_type(name: str) -> ImageType:
    return _TYPES.get(name.upper(), ImageType())


def find_control(groups: Sequence[Any], control: Any = None) -> Any:
    """The named group, or the one whose name says that it is the controls'."""
    if control is not None and control not in groups:
        raise InputError(
            f"there is no group {control!r}. {suggest(str(control), map(str, groups))}"
        )
    found = (
        [control]
        if control is not None
        else [one for one in groups if str(one).lower() in _CONTROLS]
    )
    return found[0] if len(found) == 1 else None


class Preparation(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Masks, flips and smooths maps on a grid that is symmetric about x = 0.

    X has a row for each subject, with a volume for each of `types`: an array, or anything that
    `np.asarray` loads. The result is a record for each subject, with a field for each type.
    Masks are the controls' mean, thresholded in the right hemisphere and mirrored.
    """

    def __init__(
        self,
        affine: Array,
        types: Sequence[str] = ("SBR", "R1"),
        control: Any = None,
        fwhm: float = 6,
        thresholds: Mapping[str, float] | None = None,
        flip: bool = True,
    ) -> None:
        self.affine, self.types, self.control = affine, types, control
        self.fwhm, self.thresholds, self.flip = fwhm, thresholds, flip

    def fit(self, X: Any, y: Any) -> Self:
        groups = np.unique(y).tolist()
        if (control := find_control(groups, self.control)) is None:
            raise InputError(f"say which group is the controls': {', '.join(map(str, groups))}.")
        for name in set(self.thresholds or {}) - set(self.types):
            raise InputError(f"there is no image type {name!r}. {suggest(name, self.types)}")
        self.masks_ = {}
        for column, name in enumerate(self.types):
            total: Any = 0
            count: Any = 0
            for row in np.flatnonzero(np.asarray(y) == control):
                volume = np.asarray(X[row][column], np.float32)
                total, count = (
                    total + np.nan_to_num(volume, posinf=0, neginf=0),
                    count + np.isfinite(volume),
                )
            self.masks_[name] = self._mask(
                name, np.where(count >= 0.8 * count.max(), total / np.maximum(count, 1), 0)
            )
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        sizes = [(name, np.float32, (int(mask.sum()),)) for name, mask in self.masks_.items()]
        records, steps = np.empty(len(X), sizes), {name: _Step(self, name) for name in self.types}
        order = sorted(self.types, key=lambda name: image_type(name).lower_side != "right")

        def work(span: slice) -> None:
            flipped = False
            for name in order:
                source = X[span.start][list(self.types).index(name)]
                volume, side = np.asarray(source, np.float32), image_type(name).lower_side
                with blame(getattr(source, "path", f"{name} of subject {span.start + 1}")):
                    records[name][span], flip = steps[name](
                        volume, side if self.flip else None, flipped
                    )
                flipped = flip if side == "right" else flipped

        spread(work, spans(len(X), 1), thread_count(), None)
        return records

    def _mask(self, name: str, mean: Array) -> Array:
        threshold = (self.thresholds or {}).get(name, image_type(name).threshold)
        if threshold is None:
            threshold = 0.3 * np.percentile(np.append(mean[mean > 0], 0), 98)
        axis = mirror_axis(mean.shape, self.affine)
        right = (mean > threshold) & (x_positions(mean.shape, self.affine) > -1e-3)
        if right.sum() < 5:
            raise InputError(
                f"the controls' mean {name} is over {threshold:g} in only {right.sum()} voxels: it "
                f"peaks at {mean.max():.3g}. Give a lower threshold for {name}."
            )
        return np.asarray(right | np.flip(right, axis))


class _Step:
    """Prepares the volumes of one type, within the box of its mask."""

    def __init__(self, owner: Preparation, name: str) -> None:
        mask = owner.masks_[name]
        self._shape, self._box = mask.shape, box_around(mask, np.zeros(3))
        self._mask, self._axis = mask[self._box], mirror_axis(mask.shape, owner.affine)
        self._side = np.sign(x_positions(mask.shape, owner.affine).round(3))[mask]
        self._widths = owner.fwhm / np.linalg.norm(owner.affine[:3, :3], axis=0)
        self._weight = smooth(self._mask.astype(np.float32), self._widths, "constant")

    def __call__(self, volume: Array, lower_side: str | None, flip: bool) -> tuple[Array, bool]:
        """Smoothing averages the known voxels of the mask, which also fills the unknown ones."""
        if volume.shape != self._shape:
            raise InputError(f"its shape is {volume.shape}, not {self._shape}.")
        volume = volume[self._box]
        known = self._mask & np.isfinite(volume)
        if (missing := 1 - np.count_nonzero(volume[known]) / self._mask.sum()) > _MOST_MISSING:
            raise InputError(
                f"{missing:.0%} of the mask's voxels are NaN or 0. Check that the map covers the "
                "brain, in the common space."
            )
        volume = np.where(known, volume, 0)
        if lower_side:
            values, there = volume[self._mask], known[self._mask]
            left, right = (values[there & (self._side == side)].mean() for side in (-1, 1))
            flip = bool(left < right if lower_side == "right" else right < left)
        weight = (
            self._weight
            if known.sum() == len(self._side)
            else smooth(known.astype(np.float32), self._widths, "constant")
        )
        smoothed = np.full_like(volume, volume[known].mean())
        np.divide(
            smooth(volume, self._widths, "constant"), weight, out=smoothed, where=weight > 1e-4
        )
        return (np.flip(smoothed, self._axis) if flip else smoothed)[self._mask], flip
