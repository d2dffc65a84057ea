"""NIfTI images, read and written in slabs so that no whole 4D array is ever held.

Voxels are in the file's order, x fastest. A selection is a flat boolean array in that order.
"""

import math
import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib

from gpukin.core.arrays import Array, spans, to_host
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import MAX_FRAMES
from gpukin.core.options import file_in
from gpukin.io.names import is_image
from gpukin.io.text import require_file

MAX_VOXELS = 1 << 29
_SLAB = 1 << 19  # voxels: a slab stays in cache between inflating and gathering
_BEST_GZIP_RATIO = 1032
_SPATIAL_UNIT_BITS = 0b111
_DAMAGE: tuple[Any, ...] = (EOFError, zlib.error, isal_zlib.error, igzip.BadGzipFile)


@dataclass(frozen=True)
class Image:
    """An image whose header has been read and checked. Its voxels are in a file, or in memory."""

    path: Path
    nifti: Any
    has_file: bool = True
    """If not, `path` only names it in messages and results."""

    @classmethod
    def of(cls, source: Any) -> "Image":
        """From a path or a nibabel image."""
        if isinstance(source, Image):
            return source
        if isinstance(source, str | os.PathLike):
            return cls.open(Path(source))
        if not isinstance(source, nib.spatialimages.SpatialImage) or source.affine is None:
            raise InputError(f"give a path, or a nibabel image with an affine, not {source!r:.60}.")
        is_nifti = isinstance(source, nib.Nifti1Image)
        stored = getattr(source.dataobj, "file_like", None)
        name: str | None
        if is_nifti and isinstance(stored, str) and is_image(Path(stored)):
            name, voxels = stored, source.dataobj
        else:
            name, voxels = source.get_filename(), to_host(np.asanyarray(source.dataobj))
        # A new image brings its header up to date with its affine.
        kind: Any = type(source) if is_nifti else nib.Nifti1Image
        nifti = kind(voxels, source.affine, source.header if is_nifti else None)
        image = cls(Path(name or "image.nii"), nifti, has_file=bool(name))
        with _reading(image.path):
            image._check()
        return image

    @classmethod
    def open(cls, path: Path) -> "Image":
        with _reading(path):
            require_file(path)
            if not is_image(path):
                raise InputError("an image must be NIfTI, named .nii or .nii.gz.")
            try:
                image = cls(path, nib.load(path))
            except (
                nib.filebasedimages.ImageFileError,
                nib.spatialimages.HeaderDataError,
                ValueError,
            ) as error:
                raise InputError(f"this is not a readable NIfTI image ({error}).") from error
            image._check()
            return image

    @classmethod
    def blank(cls, shape: tuple[int, ...], affine: Array, path: Path = Path()) -> "Image":
        """A grid with no file behind it. `path` names it in messages."""
        return cls(path, nib.Nifti1Image(np.broadcast_to(np.uint8(0), shape), affine), False)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def in_memory(self) -> bool:
        return isinstance(self.nifti.dataobj, np.ndarray)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one volume: always three sizes."""
        return (*map(int, self.nifti.shape), 1, 1)[:3]

    @property
    def voxels(self) -> int:
        return math.prod(self.shape)

    @property
    def volumes(self) -> int:
        return math.prod(map(int, self.nifti.shape[3:]))

    @property
    def affine(self) -> Array:
        return np.asarray(self.nifti.affine)

    @property
    def voxel_size(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def compressed(self) -> bool:
        return not self.in_memory and self.path.suffix.lower() == ".gz"

    @property
    def stored_bytes(self) -> int:
        return int(self.voxels * self.volumes * self.nifti.dataobj.dtype.itemsize)

    def slabs(self, plain: IO[bytes] | None = None) -> Iterator[tuple[int, slice, Array]]:
        """Each volume's number, a span of its voxels, and their values as stored.

        `plain` is an earlier copy of the stored values to read instead. The next slab is
        inflated while the caller works on this one.
        """
        if self.in_memory:
            volumes = self.nifti.dataobj.reshape(*self.shape, self.volumes)
            for volume in range(self.volumes):
                yield volume, slice(0, self.voxels), volumes[..., volume].ravel(order="F")
            return
        dtype = self.nifti.dataobj.dtype
        opener: Callable[..., Any] = igzip.open if self.compressed else open
        with _reading(self.path), plain or opener(self.path, "rb") as file:
            file.seek(0 if plain else self.nifti.dataobj.offset)
            sizes = [(v, span) for v in range(self.volumes) for span in spans(self.voxels, _SLAB)]
            lengths = [(span.stop - span.start) * dtype.itemsize for _, span in sizes]
            with ThreadPoolExecutor(1) as pool:
                ahead = pool.submit(file.read, lengths[0])
                # The last read is for the end of the stream, where gzip checks its CRC.
                for (volume, span), length, then in zip(
                    sizes, lengths, [*lengths[1:], 1], strict=True
                ):
                    data, ahead = ahead.result(), pool.submit(file.read, then)
                    if len(data) < length:
                        raise EOFError(f"it ends in volume {volume + 1} of {self.volumes}")
                    yield volume, span, np.frombuffer(data, dtype)
                ahead.result()

    def scaled(self, stored: Array) -> Array:
        """Stored values with the header's scale factor applied."""
        if self.in_memory:
            return stored
        slope, intercept = float(self.nifti.dataobj.slope), float(self.nifti.dataobj.inter)
        return stored if (slope, intercept) == (1, 0) else stored * slope + intercept

    def _check(self) -> None:
        sizes, dtype = self.nifti.shape, self.nifti.dataobj.dtype
        if not isinstance(self.nifti, nib.Nifti1Image) or dtype.kind not in "fiu":
            raise InputError(f"it must hold a volume of real numbers, not {dtype}.")
        if min(sizes, default=0) < 1 or sum(size > 1 for size in sizes[3:]) > 1:
            raise InputError(
                f"its shape is {sizes}, but it must be (x, y, z) or (x, y, z, frames)."
            )
        ratio = _BEST_GZIP_RATIO if self.compressed else 1
        if not self.in_memory and self.stored_bytes > ratio * self.path.stat().st_size:
            raise EOFError(
                f"its header claims {self.stored_bytes / 1e9:.3g} GB, more than it holds"
            )
        if self.voxels > MAX_VOXELS or self.volumes > MAX_FRAMES:
            raise InputError(
                f"its shape is {sizes}; the limits are {MAX_VOXELS:,} voxels "
                f"and {MAX_FRAMES} frames."
            )
        if not np.all(np.isfinite(self.affine)) or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise InputError("its affine does not describe a grid. Repair the header.")


ImageSource: TypeAlias = Path | Image
"""An image that is not opened until it is needed, or one that came from Python."""


def image_source(given: Any, folder: Path) -> ImageSource:
    """Read an option that takes the path of an image, or a nibabel image."""
    return file_in(folder, given) if isinstance(given, str | os.PathLike) else Image.of(given)


def write_volume(path: Path, like: Image, selection: Array, values: Array, outside: float) -> None:
    """Write the selected voxels' values as a .nii.gz on another image's grid.

    `values` is (voxels,), or (volumes, voxels).
    """
    header = _header_for(like, values)
    with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
        header.write_to(file)
        for volume in np.atleast_2d(values):
            first = 0
            for span in spans(like.voxels, _SLAB):
                slab = np.full(span.stop - span.start, outside, header.get_data_dtype())
                count = int(np.count_nonzero(selection[span]))
                with np.errstate(over="ignore"):
                    slab[selection[span]] = volume[first : first + count]
                file.write(slab.data)
                first += count


def volume_image(like: Image, selection: Array, values: Array, outside: float) -> Any:
    """The nibabel image that `write_volume` would write, for `values` of shape (voxels,)."""
    header = _header_for(like, values)
    flat = np.full(like.voxels, outside, header.get_data_dtype())
    with np.errstate(over="ignore"):
        flat[selection] = values
    return type(like.nifti)(flat.reshape(like.shape, order="F"), like.affine, header)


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
    header["xyzt_units"] = source["xyzt_units"] & _SPATIAL_UNIT_BITS
    return header


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with blame(path):
        try:
            yield
        except _DAMAGE as error:
            raise InputError(
                f"the file is truncated or damaged ({error}). Copy it again."
            ) from error
