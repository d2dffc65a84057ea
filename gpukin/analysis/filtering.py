"""Denoise and smooth a scan's voxels, before a model is fitted to them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.progress import Stage, quietly
from gpukin.core.record import Recorded
from gpukin.models.model import Model
from gpukin.scan.contents import Scan
from gpukin.scan.voxels import Voxels

if TYPE_CHECKING:  # a fit that filters nothing does not load the filters
    from gpukin.denoising.denoised_curves import DenoisedCurves

DENOISERS = ("adaptive", "ihypr4d", "none")
WIDEST_SMOOTHING = 50
"""The largest FWHM, in mm."""
_NO_NEIGHBOURS = "a surface comes without its mesh, so its vertices have no neighbours"


@dataclass(frozen=True)
class Filters:
    """What the user has asked to be done to an image."""

    denoise: str | None = None
    """One of `DENOISERS`. The default is the model's."""
    smooth: float = 0
    """The FWHM of a Gaussian in mm, which is applied after that."""

    @property
    def are_asked(self) -> bool:
        return bool(self.smooth) or self.denoise not in (None, "none")

    def method_for(self, kind: type[Model]) -> str:
        return self.denoise or kind.default_denoise


@dataclass(frozen=True)
class FilteredImage:
    """The curves to which a scan's voxels are fitted, and how they were made."""

    curves: "Array | DenoisedCurves"
    """(frames, voxels)"""
    method: str
    settings: dict[str, Recorded]
    notes: list[str]
    is_changed: bool = False
    """Whether they differ from the measured curves."""
    measured_noise: "DenoisedCurves | None" = None
    """What adaptive denoising found, if it removed anything."""

    def take(self, numbers: Array) -> Array:
        """The curves (frames, voxels) of the voxels with these rising numbers."""
        if isinstance(self.curves, np.ndarray):
            return self.curves.take(numbers, axis=1)
        return np.asarray(self.curves.take(numbers))

    def whole(self) -> Array:
        """All the curves (frames, voxels)."""
        return self.curves if isinstance(self.curves, np.ndarray) else self.curves.whole()


def filter_image(
    scan: Scan, kind: type[Model], filters: Filters, backend: str, stage: Stage = quietly
) -> FilteredImage:
    """Filter the voxels of a scan as asked, or else as is the default for this kind of model."""
    voxels, method = scan.voxels, filters.method_for(kind)
    assert voxels
    origin = "given" if filters.denoise else "default"
    found = FilteredImage(voxels.curves.T, method, {"denoise": Recorded(method, origin=origin)}, [])
    if voxels.image.surface and (filters.smooth or method == "ihypr4d"):
        raise InputError(f"{scan.path}: {_NO_NEIGHBOURS}. Leave out --smooth and --denoise.")
    if method == "adaptive":
        found = _with_adaptive(found, scan, denoise_scan(scan, backend, stage))
    elif method == "ihypr4d":
        found = replace(found, curves=_ihypr4d(voxels, backend, stage), is_changed=True)
    if filters.smooth:
        from gpukin.denoising.fixed_filters import smooth_curves

        fwhm = filters.smooth / voxels.image.voxel_size[::-1]
        progress = stage("Smoothing", len(voxels.curves))
        curves = smooth_curves(found.whole(), voxels.volume, fwhm, backend, progress)
        settings = found.settings | {"smooth": Recorded(filters.smooth, "mm")}
        found = replace(found, curves=curves, settings=settings, is_changed=True)
    return found


def denoise_scan(scan: Scan, backend: str, stage: Stage) -> "DenoisedCurves":
    """Adaptive denoising of a scan's voxels. It skips frames of weight 0."""
    from gpukin.denoising.adaptive import denoise_curves
    from gpukin.denoising.denoised_curves import DenoisedCurves

    assert scan.voxels
    curves = scan.voxels.curves.T
    if scan.voxels.image.surface:
        return DenoisedCurves(curves, (), _NO_NEIGHBOURS)
    usable = ~np.isin(np.arange(scan.window.start, scan.window.stop), scan.unweighted)
    progress = stage("Denoising", curves.shape[1])
    return denoise_curves(curves, scan.voxels.volume, scan.frames, usable, backend, progress)


def _with_adaptive(plain: FilteredImage, scan: Scan, denoised: "DenoisedCurves") -> FilteredImage:
    from gpukin.forward.noise import noise_level

    record = plain.settings["denoise"]
    if denoised.note:
        record = replace(record, origin=f"{record.origin}; nothing was removed")
        return replace(plain, settings={"denoise": record}, notes=[denoised.summary])
    how = "measured; a voxel's SD over the mean activity"
    level = noise_level(scan.frames, denoised.largest.mean, denoised.noise)
    settings = {"denoise": record, "noise": Recorded(round(100 * level, 1), "%", how)}
    return FilteredImage(denoised, plain.method, settings, [], True, denoised)


def _ihypr4d(voxels: Voxels, backend: str, stage: Stage) -> Array:
    from gpukin.denoising.fixed_filters import filter_as_image
    from gpukin.release.ihypr import Denoiser

    denoiser = partial(Denoiser(voxels.image.voxel_size), backend=backend)
    progress = stage("Denoising", len(voxels.curves))
    return filter_as_image(denoiser, voxels.curves.T, voxels.volume, progress)
