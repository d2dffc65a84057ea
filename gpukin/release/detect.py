"""From an image and a mask to maps of release, with p from simulated scans that have none."""

from dataclasses import dataclass, replace

import numpy as np

from gpukin.core.arrays import Array, to_host
from gpukin.core.errors import InputError, suggest
from gpukin.engine.task import Progress
from gpukin.models.ntpet import LpNtPET
from gpukin.models.null import Noise, p_from_null, residual_basis
from gpukin.release.ihypr import Denoiser
from gpukin.release.rsd import RSD, Detection
from gpukin.release.striatum import plain_mask

METHODS = {
    "rsd-joint": RSD.joint,
    "rsd-hybrid": RSD.hybrid,
    "rsd-kmeans": RSD.kmeans,
    "lp-ntpet": RSD.lp_ntpet,
}
"""The first is the default."""
_MODEL_ERROR = 0.3
"""The beta, in percent, that a baseline's misfit can fake. A simulated null cannot show it."""
_NULL_VALUES = 40_000
_MOST_SCANS = 40
_FEWEST_SCANS = 10
_LARGE_MASK = 30_000  # voxels
_FEWEST_SCANS_IF_LARGE = 3
_UPTAKE = 3  # minutes: until then a voxel may truly be 0
_EMPTY_FRAME = 0.9  # the share of the mask that is 0 in a frame that was lost


def null_scans(voxels: int) -> int:
    """Return how many simulated scans give a null of about 40,000 values, within limits."""
    fewest = _FEWEST_SCANS if voxels < _LARGE_MASK else _FEWEST_SCANS_IF_LARGE
    return int(np.clip(_NULL_VALUES // voxels, fewest, _MOST_SCANS))


@dataclass(frozen=True)
class Release:
    """The result of `Detector.detect`, for the voxels of the mask in the order of ``image[mask]``.

    Attributes
    ----------
    maps : dict of str to ndarray, shape (voxels,)
        "beta" is the largest fall below the baseline, in percent. "gamma" is the magnitude of the
        release, per minute, and "pOcc" the peak occupancy, in percent. "F" is lp-ntPET's F
        statistic. "p" is the p-value, which is not corrected for the number of voxels.
    curves : ndarray, shape (voxels, frames)
        The curves as they were analysed, after any denoising.
    baseline : ndarray, shape (voxels, frames)
        Each curve as it would have been without the task.
    binding : ndarray, shape (voxels, frames)
        The binding potential BPND in each frame.
    null_p : ndarray, shape (scans, voxels)
        The p-values of each scan of the null, which show how large a cluster arises by chance.
    """

    maps: dict[str, Array]
    curves: Array
    baseline: Array
    binding: Array
    null_p: Array


@dataclass(frozen=True)
class Detector:
    """The whole analysis of a task scan: denoising, detection of release, and p-values.

    Parameters
    ----------
    rsd : RSD
        The model of the scan, and the backend to compute on.
    method : {"rsd-joint", "rsd-hybrid", "rsd-kmeans", "lp-ntpet"}, optional
        How each baseline is predicted. See the methods of `RSD`.
    denoiser : Denoiser, optional
        If given, it is applied to the image and to every scan of the null.

    References
    ----------
    *A generalized framework for in vivo detection of dopamine release using positron emission
    tomography.*
    """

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
        """Map the release in one dynamic image.

        The p-value is that of beta, or with "lp-ntpet" that of `LpNtPET.evidence`. Its null
        distribution comes from a scan at rest if one is given, and otherwise from 3 to 40 simulated
        scans that have the image's own baselines and noise.

        Parameters
        ----------
        image : ndarray, shape (x, y, z, frames)
            The image, or a box of it about the mask. A voxel gets NaN if any of its frames is NaN
            or masked, or if it leaves the field of view.
        mask : ndarray of bool, shape (x, y, z)
            The voxels to analyse, such as the striatum. A masked entry counts as False.
        seed : int, optional
            The seed of the simulated scans.
        rest : (ndarray, RSD), optional
            An image with no task, on the same grid and frames, and an `RSD` that holds its own
            reference curve.
        progress : callable, optional
            Called with 1 after each simulated scan.

        Returns
        -------
        Release
            The maps, curves and baselines of the mask's voxels.
        """
        model = self.rsd.model
        mask = plain_mask(mask)
        image = _without_dropouts(to_host(image), mask, model)
        denoised, regions = self._denoised(image)
        curves = denoised[mask]
        found = METHODS[self.method](self.rsd, curves)
        fit = model.fit(curves, self.rsd.backend)
        observed = self._statistic(curves, found)

        # The null's own values get p-values too, in the same call as the observed ones.
        if rest:
            rest_image, rest_rsd = rest
            at_rest = replace(self, rsd=rest_rsd)
            rest_denoised, _ = at_rest._denoised(to_host(rest_image))
            null = at_rest._statistic(rest_denoised[mask])
            p_values = p_from_null(np.append(observed, null), null)
        else:
            null, levels = self._null(image, mask, denoised, regions, seed, progress)
            all_levels = np.tile(levels, 1 + len(null))
            null_levels = np.tile(levels, len(null))
            p_values = p_from_null(np.append(observed, null), null.ravel(), all_levels, null_levels)
        p_values = p_values.reshape(-1, len(curves))

        if self.method == "lp-ntpet":
            sizes = {"gamma": fit["gamma"], "pOcc": fit["pOcc"], "BPND": model.binding(fit)}
        else:
            sizes = self.rsd.residual_lp_ntpet(curves, found.baseline)
        maps = {
            "beta": found.beta,
            "gamma": sizes["gamma"],
            "F": fit["F"],
            "p": p_values[0],
            "pOcc": sizes["pOcc"],
        }
        return Release(maps, curves, found.baseline, sizes["BPND"], p_values[1:])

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
        denoised: Array,
        regions: Array | None,
        seed: int,
        progress: Progress | None,
    ) -> tuple[Array, Array]:
        """Return the statistic of each simulated scan, and each voxel's level of noise."""
        model = self.rsd.model
        basis = residual_basis(model.frames, model.reference, model.task)
        noise = Noise.of(image[mask], model.weights, basis)
        baseline = np.array(denoised, np.float32)
        if self.method == "lp-ntpet":  # noise left in a baseline would shrink its t statistic
            fall = _MODEL_ERROR / 100 * model.task.predictor(model.frames)
            baseline[mask] = self.rsd.joint(denoised[mask]).baseline * (1 - fall)
            allowance = 0.0
        else:
            baseline[mask] = self.rsd.restored(denoised[mask])
            allowance = _MODEL_ERROR
        # The denoiser mixes in voxels from outside the mask, so then they need noise too.
        noisy = np.ones_like(mask) if self.denoiser else mask
        raw = np.nan_to_num(image[noisy], posinf=0, neginf=0)
        null = []
        for number in range(null_scans(int(mask.sum()))):
            scan = baseline.copy("K")
            scan[noisy] += noise.draw(raw, 1, seed, number)[0]
            scan, _ = self._denoised(scan, regions)
            null.append(self._statistic(scan[mask]))
            if progress:
                progress(1)
        return np.array(null) + allowance, noise.relative_level(image[mask])


def _without_dropouts(image: Array, mask: Array, model: LpNtPET) -> Array:
    """Set to NaN any voxel that leaves the field of view, which would look like release."""
    late = np.flatnonzero(model.frames.start > _UPTAKE)
    zero = image[mask][:, late] == 0
    zero &= ~zero.all(axis=1, keepdims=True)
    empty = zero.mean(axis=0) > _EMPTY_FRAME
    if empty.any():
        frame = late[np.argmax(empty)]
        raise InputError(f"frame {frame + 1} is 0 throughout the mask. Remove it, or repair it.")
    gone = np.zeros_like(mask)
    gone[mask] = (zero[:, 1:] & zero[:, :-1]).any(axis=1)
    return np.where(gone[..., None], np.float32(np.nan), image) if gone.any() else image
