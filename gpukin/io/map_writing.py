"""Write maps on the grid of another image, in slabs."""

from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from gpukin.core.arrays import Array, spans
from gpukin.io.nifti import SLAB, SPATIAL_UNIT_BITS, Image


def write_volume(path: Path, like: Image, selection: Array, values: Array, outside: float) -> None:
    """Write the selected voxels' values on another image's grid, as its `map_suffix` says.

    `values` is (voxels,), or (volumes, voxels).
    """
    if like.surface:
        path.write_bytes(volume_image(like, selection, values, outside).to_bytes())
        return
    header = _header_for(like, values)
    with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
        header.write_to(file)
        for volume in np.atleast_2d(values):
            first = 0
            for span in spans(like.voxels, SLAB):
                slab = np.full(span.stop - span.start, outside, header.get_data_dtype())
                count = int(np.count_nonzero(selection[span]))
                with np.errstate(over="ignore"):
                    slab[selection[span]] = volume[first : first + count]
                file.write(slab.data)
                first += count


def volume_image(like: Image, selection: Array, values: Array, outside: float) -> Any:
    """The nibabel image that `write_volume` would write, for `values` of shape (voxels,)."""
    if like.surface:
        rows = np.full((*np.atleast_2d(values).shape[:1], like.voxels), outside, values.dtype)
        rows[:, selection] = values
        return like.surface.image(rows)
    header = _header_for(like, values)
    flat = np.full(like.voxels, outside, header.get_data_dtype())
    with np.errstate(over="ignore"):
        flat[selection] = values
    return type(like.nifti)(flat.reshape(like.shape, order="F"), like.nifti.affine, header)


def _header_for(like: Image, values: Array) -> Any:
    """Only the geometry is copied from the other header, which may hold a patient's details."""
    source = like.nifti.header
    header = type(source)()
    header.set_data_shape((*like.shape, *values.shape[:-1]))
    header.set_data_dtype(np.float32 if values.dtype.kind == "f" else values.dtype)
    for key in header:
        if key.startswith(("qform", "sform", "quatern", "qoffset", "srow")):
            header[key] = source[key]
    header["pixdim"][:4] = source["pixdim"][:4]
    header["xyzt_units"] = source["xyzt_units"] & SPATIAL_UNIT_BITS
    return header
