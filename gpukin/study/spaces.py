"""Tell from names and headers whether an image of a study lies in the space of a scan."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.io.names import labels_of

ANATOMICAL = "T1w"
_SAME_EDGE = 0.5  # mm: two acquisitions' fields of view never agree so closely by chance


def is_anatomy(path: Path) -> bool:
    return path.parent.name == "anat"


def space_of(path: Path) -> str | None:
    """The space that a file's name states. In `anat`, a file that states none is in the T1w's."""
    return labels_of(path).get("space", ANATOMICAL if is_anatomy(path) else None)


def shares_space(image: Path, scan: Path) -> bool:
    """Whether the names show one space.

    A file that names no space is in that of its acquisition. It counts as registered to the
    anatomy only if it has the other file's field of view.
    """
    spaces = {space_of(image), space_of(scan)}
    if len(spaces) == 1:
        return True
    if spaces != {None, ANATOMICAL} or image.parent.name == "pet":
        return False
    first, second = _field_of_view(image), _field_of_view(scan)
    return bool(np.all(np.abs(first - second) <= _SAME_EDGE))


def _field_of_view(path: Path) -> Array:
    """Its least and greatest coordinates on each axis, or NaN if its header cannot be read."""
    import nibabel

    try:
        image: Any = nibabel.load(path)
    except (OSError, EOFError, nibabel.filebasedimages.ImageFileError):
        return np.full((2, 3), np.nan)
    edges = [(-0.5, size - 0.5) for size in (*image.shape, 1, 1)[:3]]
    corners = nibabel.affines.apply_affine(image.affine, list(product(*edges)))
    return np.array([corners.min(axis=0), corners.max(axis=0)])
