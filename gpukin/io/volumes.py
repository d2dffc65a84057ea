"""Masks, label images and maps, placed on another image's grid."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from nibabel import affines, orientations

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.io.nifti import Image, ImageSource

_OFF_INTEGER = 0.05  # scaled integer storage moves large labels by a few hundredths
_OFF_GRID = 0.01  # of a voxel
_RESAMPLE = "Resample it onto that grid; a mask by nearest-neighbour interpolation."


def read_map(source: ImageSource, grid: Image) -> Array:
    """The values of a 3D image as float32, flat in the order of another on the same grid."""
    image, turn = _open_on(source, grid)
    with np.errstate(over="ignore"):
        values = np.concatenate(
            [image.scaled(stored) for *_, stored in image.slabs()], dtype=np.float32
        )
    return _turned(values, image, turn)


@dataclass(frozen=True)
class MapFile:
    """A map whose header is checked now, and whose volume is read whenever NumPy asks for it."""

    source: ImageSource
    grid: Image

    def __post_init__(self) -> None:
        _open_on(self.source, self.grid)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return read_map(self.source, self.grid).reshape(self.grid.shape, order="F")


def read_labels(source: ImageSource, scan: Image) -> Array:
    """Whole numbers for the scan's voxels, flat in its order; 0 is the background."""
    image, turn = _open_on(source, scan)
    labels = np.zeros(image.voxels, np.uint8)
    for _, span, stored in image.slabs():
        with blame(image.path):
            whole = _whole_numbers(image.scaled(stored))
        labels = labels.astype(
            np.promote_types(labels.dtype, np.min_scalar_type(whole.max())), copy=False
        )
        labels[span] = whole
    if not labels.any():
        raise InputError(
            f"{image.path}: it is empty: every voxel is 0. Check that it is the right file."
        )
    return _turned(labels, image, turn)


def require_same_grid(image: Image, other: Image) -> None:
    with blame(image.path):
        if not np.array_equal(_turn_onto(image, other), [[0, 1], [1, 1], [2, 1]]):
            raise InputError(f"its axes are stored in another order than those of {other.path}.")


def _open_on(source: ImageSource, grid: Image) -> tuple[Image, Array]:
    image = Image.of(source)
    with blame(image.path):
        if image.volumes != 1:
            raise InputError(f"it must be one volume, but has {image.volumes}.")
        return image, _turn_onto(image, grid)


def _turned(flat: Array, image: Image, turn: Array) -> Array:
    volume = flat.reshape(image.shape, order="F")
    return np.ravel(orientations.apply_orientation(volume, turn), order="F")


def _whole_numbers(values: Array) -> Array:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=0)
        fractions = values[np.abs(values - np.rint(values)) > _OFF_INTEGER]
        if fractions.size:
            raise InputError(
                f"it holds {fractions[0]:g}, so it looks interpolated or probabilistic. "
                "Threshold it, or resample it with nearest-neighbour interpolation."
            )
        values = np.rint(values)
    if values.min() < 0 or values.max() >= 2.0**32:
        raise InputError(f"labels must be 0 to 2^32, not {values.min():g} to {values.max():g}.")
    return values.astype(np.uint32)


def _turn_onto(image: Image, scan: Image) -> Array:
    """The flips and swaps of axes that put the image's voxels on the scan's."""
    turn = orientations.io_orientation(np.linalg.inv(scan.affine) @ image.affine)
    shape = tuple(np.array(image.shape)[np.argsort(turn[:, 0])].tolist())
    if shape != scan.shape:
        raise InputError(
            f"its shape is {image.shape}, but that of {scan.path} is {scan.shape}. {_RESAMPLE}"
        )
    affine = image.affine @ orientations.inv_ornt_aff(turn, image.shape)
    corners = np.array(list(product(*((0, size - 1) for size in shape))))
    apart = affines.apply_affine(affine, corners) - affines.apply_affine(scan.affine, corners)
    offset = np.linalg.norm(apart, axis=1).max()
    if offset > _OFF_GRID * affines.voxel_sizes(scan.affine).min():
        raise InputError(
            f"its voxels lie up to {offset:.4g} mm from those of {scan.path}: its affine is "
            f"shifted, mirrored or rotated. {_RESAMPLE}"
        )
    return np.asarray(turn)
