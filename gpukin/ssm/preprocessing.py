"""From each subject's maps to the voxels that patterns are made of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpukin.core.arrays import Array, refuse_masked, spans, to_host
from gpukin.core.errors import InputError, blame, suggest
from gpukin.core.mirror import Mirror, x_positions
from gpukin.engine.task import spread, thread_count
from gpukin.forward.filters import smooth
from gpukin.release.striatum import box_around
from gpukin.ssm.defaults import FWHM
from gpukin.ssm.symmetry import MIDLINE, symmetric

_CONTROLS = ("hc", "control", "controls", "healthy", "nc", "cn", "normal")
_MOST_MISSING = 0.1  # the share of a mask's voxels that one map may lack
_FEWEST_CONTROLS = 0.8  # the share of the controls that must have a value at a voxel of the mask
_FEWEST_VOXELS = 5
# For a type with no threshold of its own, it is this share of this percentile of the mean.
_DEFAULT_SHARE = 0.3
_DEFAULT_PERCENTILE = 98
_LEAST_WEIGHT = 1e-4  # of known voxels in the smoothing kernel, below which the mask's mean is used


@dataclass(frozen=True)
class ImageType:
    """The way in which the paper treats one kind of map.

    Attributes
    ----------
    threshold : float or None
        The mask holds the voxels where the controls' mean exceeds this. None stands for 30% of that
        mean's 98th percentile.
    lower_side : {"left", "right"} or None
        The side to which a map's lower hemisphere is flipped. With None, the map is flipped
        whenever the SBR is.
    share_of_peak : float
        A pair's patterns leave out the voxels where any of its subjects is under this share of
        their own peak.
    is_binding : bool
        Whether disease can lower the whole map evenly, as it can a map of binding.
    """

    threshold: float | None = None
    lower_side: Literal["left", "right"] | None = None
    share_of_peak: float = 0
    is_binding: bool = True


_TYPES = {"SBR": ImageType(2.5, "right"), "R1": ImageType(0.53, "left", 0.35, False)}


def image_type(name: str) -> ImageType:
    return _TYPES.get(name.upper(), ImageType())


def find_control(groups: Sequence[Any], control: Any = None) -> Any:
    """Return the named group, or else the one whose name says that it holds the controls."""
    if control is None:
        found = [one for one in groups if str(one).lower() in _CONTROLS]
        return found[0] if len(found) == 1 else None
    if control not in groups:
        raise InputError(
            f"there is no group {control!r}. {suggest(str(control), map(str, groups))}"
        )
    return control


class Preparation(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that masks, flips and smooths parametric maps for SSM/PCA.

    All maps must be on one grid. To be flipped, they must be in a space such as MNI's, where x = 0
    lies between the hemispheres; the grid itself need not be symmetric. A volume is an array, or
    anything that `numpy.asarray` loads. NaN and masked voxels are missing: smoothing fills them,
    but a map that is missing or 0 in over 10% of the mask is refused.

    Parameters
    ----------
    affine : ndarray, shape (4, 4)
        The grid's transform from voxel indices to mm, with x toward the subject's right.
    types : sequence of str, optional
        The names of the image types, in the order of each subject's volumes.
    control : optional
        The group of healthy controls. By default it is recognized by a name such as "HC".
    fwhm : float, optional
        The full width at half maximum of the smoothing, in mm.
    thresholds : mapping of str to float, optional
        The level of the controls' mean that defines each type's mask. The defaults are 2.5 for SBR,
        0.53 for R1, and otherwise 30% of the 98th percentile.
    flip : bool, optional
        Whether to flip maps so that SBR's lower side is on the right, and R1's on the left. Other
        types follow SBR. Without flipping, the masks are not mirrored either.

    Attributes
    ----------
    masks_ : dict of str to ndarray of bool, shape (x, y, z)
        The mask of each image type.

    References
    ----------
    *A data-driven SSM/PCA analysis approach for differential diagnosis of parkinsonism using
    11C-PE2I PET.*
    """

    def __init__(
        self,
        affine: Array,
        types: Sequence[str] = ("SBR", "R1"),
        control: Any = None,
        fwhm: float = FWHM,
        thresholds: Mapping[str, float] | None = None,
        flip: bool = True,
    ) -> None:
        self.affine = affine
        self.types = types
        self.control = control
        self.fwhm = fwhm
        self.thresholds = thresholds
        self.flip = flip

    def fit(self, X: Any, y: Any) -> Self:
        """Make each type's mask by thresholding the controls' mean.

        If maps are flipped, the right hemisphere's mask is mirrored to the left.

        Parameters
        ----------
        X : sequence, shape (subjects, types)
            A row for each subject, with a 3D volume for each image type.
        y : array_like, shape (subjects,)
            The group of each subject.

        Returns
        -------
        Preparation
            This transformer, fitted.
        """
        refuse_masked(y, "the groups", "subject")
        refuse_masked(self.affine, "the affine")
        groups = np.unique(y).tolist()
        control = find_control(groups, self.control)
        if control is None:
            raise InputError(f"say which group is the controls': {', '.join(map(str, groups))}.")
        for name in self.thresholds or {}:
            if name not in self.types:
                raise InputError(f"there is no image type {name!r}. {suggest(name, self.types)}")
        controls = np.flatnonzero(np.asarray(y) == control)
        self.masks_ = {}
        for column, name in enumerate(self.types):
            mean = _mean_map(X[row][column] for row in controls)
            self.masks_[name] = self._mask(name, mean)
        return self

    def transform(self, X: Any) -> Array:
        """Mask, flip and smooth each subject's maps.

        Parameters
        ----------
        X : sequence, shape (subjects, types)
            A row for each subject, with a 3D volume for each image type.

        Returns
        -------
        structured ndarray, shape (subjects,)
            A record for each subject. It has a field for each type, which holds the voxels of that
            type's mask as float32.
        """
        check_is_fitted(self)
        fields = [(name, np.float32, (int(mask.sum()),)) for name, mask in self.masks_.items()]
        records = np.empty(len(X), fields)
        steps = {name: _Step(self, name) for name in self.types}
        # SBR goes first, because types with no rule of their own are flipped whenever it is.
        order = sorted(self.types, key=lambda name: image_type(name).lower_side != "right")

        def work(span: slice) -> None:
            sbr_flipped = False
            for name in order:
                source = X[span.start][list(self.types).index(name)]
                volume = _volume(source)
                side = image_type(name).lower_side if self.flip else None
                with blame(getattr(source, "path", f"{name} of subject {span.start + 1}")):
                    voxels, flipped = steps[name](volume, side, sbr_flipped)
                records[name][span] = voxels
                if side == "right":
                    sbr_flipped = flipped

        spread(work, spans(len(X), 1), thread_count(), None)
        return records

    def _mask(self, name: str, mean: Array) -> Array:
        threshold = (self.thresholds or {}).get(name, image_type(name).threshold)
        if threshold is None:
            threshold = _DEFAULT_SHARE * np.percentile(
                np.append(mean[mean > 0], 0), _DEFAULT_PERCENTILE
            )
        mask = (symmetric(mean, self.affine) if self.flip else mean) > threshold
        if mask.sum() < _FEWEST_VOXELS:
            raise InputError(
                f"the controls' mean {name} is over {threshold:g} in only {mask.sum()} voxels: it "
                f"peaks at {mean.max():.3g}. Give a lower threshold for {name}."
            )
        return np.asarray(mask)


def _volume(source: Any) -> Array:
    """Load one map as float32, with NaN at its masked voxels."""
    return np.asarray(to_host(source), np.float32)


def _mean_map(sources: Iterable[Any]) -> Array:
    """Average maps over their finite values, giving 0 where too few of them have one."""
    total: Any = 0
    count: Any = 0
    for source in sources:
        volume = _volume(source)
        total = total + np.nan_to_num(volume, posinf=0, neginf=0)
        count = count + np.isfinite(volume).astype(int)
    covered = count >= _FEWEST_CONTROLS * count.max()
    return np.where(covered, total / np.maximum(count, 1), 0)


class _Step:
    """The preparation of the volumes of one type, within the box of its mask."""

    def __init__(self, owner: Preparation, name: str) -> None:
        mask = owner.masks_[name]
        self._shape = mask.shape
        self._box = box_around(mask, np.zeros(3))
        self._mask = mask[self._box]
        self._widths = owner.fwhm / np.linalg.norm(owner.affine[:3, :3], axis=0)
        self._weight = smooth(self._mask.astype(np.float32), self._widths, "constant")
        if owner.flip:
            self._mirror = Mirror.of(mask.shape, owner.affine)
            self._right = (mask & (x_positions(mask.shape, owner.affine) > MIDLINE))[self._box]

    def __call__(self, volume: Array, lower_side: str | None, flip: bool) -> tuple[Array, bool]:
        """Return the mask's voxels once flipped and smoothed, and whether they were flipped.

        `flip` decides that only if there is no `lower_side`.
        """
        if volume.shape != self._shape:
            raise InputError(f"its shape is {volume.shape}, not {self._shape}.")
        own = volume[self._box]
        values = own[self._mask]
        missing = np.mean(~np.isfinite(values) | (values == 0))
        if missing > _MOST_MISSING:
            raise InputError(
                f"{missing:.0%} of the mask's voxels are NaN or 0. Check that the map covers the "
                "brain, in the common space."
            )
        if not (lower_side or flip):
            return self._smoothed(own), False
        reflected = self._reflected(volume)
        if lower_side:
            right, left = (_finite_mean(one[self._right]) for one in (own, reflected))
            flip = bool(left < right if lower_side == "right" else right < left)
        return self._smoothed(reflected if flip else own), flip

    def _reflected(self, volume: Array) -> Array:
        """Reflect the box, whose opposite voxels may lie just outside it."""
        axis = self._mirror.axis
        rows = volume[(*self._box[:axis], slice(None), *self._box[axis + 1 :])]
        reflected = self._mirror(np.where(np.isfinite(rows), rows, np.nan))
        return reflected[(slice(None),) * axis + (self._box[axis],)]

    def _smoothed(self, volume: Array) -> Array:
        """Average the known voxels of the mask, which also fills the unknown ones."""
        known = self._mask & np.isfinite(volume)
        volume = np.where(known, volume, 0)
        weight = self._weight
        if not np.array_equal(known, self._mask):
            weight = smooth(known.astype(np.float32), self._widths, "constant")
        total = smooth(volume, self._widths, "constant")
        smoothed = np.full_like(volume, volume[known].mean())
        np.divide(total, weight, out=smoothed, where=weight > _LEAST_WEIGHT)
        return np.asarray(smoothed[self._mask])


def _finite_mean(values: Array) -> float:
    return float(values[np.isfinite(values)].mean())
