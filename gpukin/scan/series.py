"""A scan that comes as one 3D image for each frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gpukin.io.names import is_image
from gpukin.io.nifti import Image, ImageSource, image_files
from gpukin.scan.runs import Source


def series_among(
    given: Sequence[ImageSource], sidecars: tuple[Path | Mapping[str, Any], ...]
) -> Source | None:
    """The one scan that a folder of frames, or several frames with a sidecar, stand for.

    Files are put in the natural order of their names, and images from Python stay as they come.
    A folder's sidecar is by default the only JSON file in it, or else is found by its name.
    """
    paths = [one for one in given if isinstance(one, Path)]
    if len(given) == len(paths) == 1 and paths[0].is_dir():
        inside = tuple(paths[0].glob("*.json"))
        return Source(Image.open(paths[0]), sidecars or (inside if len(inside) == 1 else ()))
    if len(given) < 2 or not sidecars or not all(map(is_image, paths)):
        return None
    frames = [Image.of(one) for one in (image_files(paths) if paths == given else given)]
    if all(frame.volumes > 1 for frame in frames):
        return None
    return Source(Image.series(frames), sidecars)
