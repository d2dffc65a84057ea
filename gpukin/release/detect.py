"""From an image and a mask to maps of release, with p from simulated scans that have none."""

from dataclasses import dataclass, replace

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, suggest
from gpukin.engine.task import Progress
from gpukin.models.ntpet import LpNtPET
from gpukin.models.null import Noise, p_from_null, residual_basis
from gpukin.release.ihypr import Denoiser
from gpukin.release.rsd import RSD, Detection

METHODS = {
    "rsd-joint": RSD.joint,
    "rsd-hybrid": RSD.hybrid,
    "rsd-kmeans": RSD.kmeans,
    "lp-ntpet": RSD.lp_ntpet,
}
"""The first is the default."""
_MODEL_ERROR = 0.3
"""The beta, in percent, that a baseline's misfit can fake. A simulated null cannot show it."""


def null_scans(voxels: int) -> int:
    """Enough for a null of about 40,000 values, and for its scans to differ."""
    return int(np.clip(40_000 // voxels, 10 if voxels < 30_000 else 3, 40))


@dataclass(frozen=True)
class Release:
    """For the voxels of the mask, in the order of `image[mask]`."""

    maps: dict[str, Array]
    """beta, gamma, F, p and pOcc."""
    curves: Array
    """As analysed: denoised, if they were."""
    baseline: Array
    binding: Array
    """BPND in each frame."""
    null_p: Array
    """(scans, voxels): p of each scan of the null."""


@dataclass(frozen=True)
class Detector:
    rsd: RSD
    method: str = next(iter(METHODS))
    denoiser: Denoiser | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"there is no method {self.method!r}. {suggest(self.method, METHODS)}")

    def detect(
        self,
        image: Array,
        mask: Array,
        seed: int = 0,
        rest: "tuple[Array, RSD] | None" = None,
        progress: Progress | None = None,
    ) -> Release:
        """`image` is (x, y, z, frames); a box about the mask is enough.

        p is for beta, or with lp-ntpet for its `evidence`. The null is a `rest` image on the
        same grid, with its own reference; or else `null_scans` simulated ones, denoised alike.
        """
        model, backend = self.rsd.model, self.rsd.backend
        image = _without_dropouts(image, mask, model)
        smooth, regions = self._denoised(image)
        curves = smooth[mask]
        found, fit = METHODS[self.method](self.rsd, curves), model.fit(curves, backend)
        observed = self._statistic(curves, found)
        if rest:
            other = replace(self, rsd=rest[1])
            null, levels = other._statistic(other._denoised(rest[0])[0][mask])[None], None
        else:
            null, levels = self._null(image, mask, smooth, regions, seed, progress)
        p, *null_p = p_from_null(
            np.append(observed, null),
            null.ravel(),
            *(
                ()
                if levels is None
                else (np.tile(levels, 1 + len(null)), np.tile(levels, len(null)))
            ),
        ).reshape(-1, len(curves))
        if self.method == "lp-ntpet":
            sizes = {"gamma": fit["gamma"], "pOcc": fit["pOcc"], "BPND": model.binding(fit)}
        else:
            sizes = self.rsd.residual_lp_ntpet(curves, found.baseline)
        maps = {
            "beta": found.beta,
            "gamma": sizes["gamma"],
            "F": fit["F"],
            "p": p,
            "pOcc": sizes["pOcc"],
        }
        return Release(maps, curves, found.baseline, sizes["BPND"], np.array(null_p))

    def _statistic(self, curves: Array, found: Detection | None = None) -> Array:
        if self.method == "lp-ntpet":
            return self.rsd.model.evidence(curves, self.rsd.backend)
        return (found or METHODS[self.method](self.rsd, curves)).beta

    def _denoised(self, image: Array, regions: Array | None = None) -> tuple[Array, Array | None]:
        if not self.denoiser:
            return image, None
        regions = self.denoiser.regions(image) if regions is None else regions
        return self.denoiser(image, regions, self.rsd.backend), regions

    def _null(
        self,
        image: Array,
        mask: Array,
        smooth: Array,
        regions: Array | None,
        seed: int,
        progress: Progress | None,
    ) -> tuple[Array, Array]:
        """The statistic of each simulated scan, and each voxel's level of noise."""
        model = self.rsd.model
        basis = residual_basis(model.frames, model.reference, model.task)
        noise, baseline = Noise.of(image[mask], model.weights, basis), np.array(smooth, np.float32)
        if self.method == "lp-ntpet":  # noise left in a baseline would shrink its t statistic
            fall = _MODEL_ERROR / 100 * model.task.predictor(model.frames)
            baseline[mask], allowance = self.rsd.joint(smooth[mask]).baseline * (1 - fall), 0.0
        else:
            baseline[mask], allowance = self.rsd.restored(smooth[mask]), _MODEL_ERROR
        drawn = np.ones_like(mask) if self.denoiser else mask
        raw, null = np.nan_to_num(image[drawn], posinf=0, neginf=0), []
        for number in range(null_scans(int(mask.sum()))):
            scan = baseline.copy("K")
            scan[drawn] += noise.draw(raw, 1, seed, number)[0]
            null.append(self._statistic(self._denoised(scan, regions)[0][mask]))
            if progress:
                progress(1)
        return np.array(null) + allowance, noise.relative_level(image[mask])


def _without_dropouts(image: Array, mask: Array, model: LpNtPET) -> Array:
    """A voxel that leaves the field of view would pass for release, so it becomes NaN."""
    late = np.flatnonzero(model.frames.start > 3)
    zero = image[mask][:, late] == 0
    zero &= ~zero.all(axis=1, keepdims=True)
    for frame in late[zero.mean(axis=0) > 0.9]:
        raise InputError(f"frame {frame + 1} is 0 throughout the mask. Remove it, or repair it.")
    gone = np.zeros_like(mask)
    gone[mask] = (zero[:, 1:] & zero[:, :-1]).any(axis=1)
    return np.where(gone[..., None], np.float32(np.nan), image) if gone.any() else image
