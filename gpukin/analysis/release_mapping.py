"""Map release in one subject's striatum: its mask, the detector, and the clusters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from gpukin.analysis.estimation import Computation
from gpukin.analysis.fitting import model_at_rest
from gpukin.analysis.model_building import Recipe, build_model
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.progress import Stage, quietly
from gpukin.core.record import Recorded
from gpukin.core.status import Status
from gpukin.engine.choice import backends_used
from gpukin.forward.filters import smooth
from gpukin.io.nifti import Image
from gpukin.models.ntpet import LpNtPET
from gpukin.models.srtm import SRTM2
from gpukin.release.clusters import Clusters, infer_clusters
from gpukin.release.detect import Detector, Release, null_scans
from gpukin.release.ihypr import Denoiser
from gpukin.release.rsd import RSD
from gpukin.release.striatum import box_around, striatal_mask, without_edges
from gpukin.scan.contents import Scan
from gpukin.scan.references import ByMask, ByName
from gpukin.scan.voxels import Voxels

_MARGIN = 10  # mm about the mask, for the denoising filter
_BPND_SMOOTHING = 3  # mm, before the striatum is sought
_HIGHEST_BPND = 20  # a higher value is a failed fit, and would set the scale of the search
_LEAST_CORE = 0.2  # the share of the mask inside its edge, under which clusters may be missed


@dataclass(frozen=True)
class DetectionPlan:
    """How release is detected. The options of `gpukin release` describe each of these."""

    method: str
    denoise: str
    h2: float
    alpha: float
    min_cluster: int
    edges: str


@dataclass(frozen=True)
class ReleaseFindings:
    """All that the files and the report are made from. Arrays are for the voxels of `mask`."""

    scan: Scan
    grid: Image
    mask: Array
    method: str
    model: LpNtPET
    settings: dict[str, Recorded]
    release: Release
    clusters: Clusters
    backend: str
    notes: list[str]

    def summary(self) -> str:
        count, voxels = len(self.clusters.members), len(self.clusters.number)
        return f"{self.method}: {count} clusters of release in {voxels:,} voxels."

    def cluster_table(self) -> dict[str, list[Any]]:
        """Each cluster's size, its centre in mm, and the medians of its maps."""
        indices = np.unravel_index(np.flatnonzero(self.mask), self.grid.shape, "F")
        places = apply_affine(self.grid.affine, np.transpose(indices))
        members, maps = self.clusters.members, self.release.maps
        table: dict[str, list[Any]] = {
            "index": list(range(1, len(members) + 1)),
            "name": [f"cluster{index + 1}" for index in range(len(members))],
            "voxels": [int(own.sum()) for own in members],
            "volume_mm3": [own.sum() * np.prod(self.grid.voxel_size) for own in members],
        }
        for i, axis in enumerate("xyz"):
            table[axis] = [places[own, i].mean() for own in members]
        for name in ("beta", "gamma", "F", "pOcc"):
            table[name] = [np.median(maps[name][own]) for own in members]
        table["least_p"] = [maps["p"][own].min() for own in members]
        table["as_large_per_null_scan"] = list(self.clusters.as_large_by_chance)
        return table

    def cluster_curves(self) -> dict[str, Array]:
        """By frame: the task's predictor, and each cluster's curve, baseline and BPND(t)."""
        frames, release = self.model.frames, self.release
        columns = {
            "frame_start": 60 * frames.start,
            "frame_end": 60 * frames.end,
            "P": self.model.task.predictor(frames),
        }
        for index, own in enumerate(self.clusters.members, 1):
            columns[f"cluster{index}_measured"] = release.curves[own].mean(axis=0)
            columns[f"cluster{index}_baseline"] = release.baseline[own].mean(axis=0)
            columns[f"cluster{index}_BPND"] = np.median(release.binding[own], axis=0)
        return columns


def map_release(
    scan: Scan,
    striatum: Array | None,
    recipe: Recipe,
    plan: DetectionPlan,
    computation: Computation,
    rest: Scan | None = None,
    stage: Stage = quietly,
) -> ReleaseFindings:
    """Detect release in a scan, and find its clusters.

    Parameters
    ----------
    scan : Scan
        An image with its reference region. It must hold the voxels of `box_about` the striatum.
    striatum : ndarray of bool, optional
        A flat mask. By default it is that of `find_striatum`.
    recipe : Recipe
        The task, and any other settings of `LpNtPET`.
    plan : DetectionPlan
    computation : Computation
    rest : Scan, optional
        A scan with no task as the null. By default the null is simulated.
    stage : callable
        Told of each long step.

    Returns
    -------
    ReleaseFindings
    """
    assert scan.voxels
    if scan.voxels.image.surface:
        raise InputError(f"{scan.path}: release is mapped in a volume, not a surface. Give one.")
    grid, built = scan.voxels.image, build_model(LpNtPET, scan, recipe)
    model, settings = built.model, dict(built.settings)
    assert isinstance(model, LpNtPET)
    reference = _reference_voxels(scan, scan.voxels)
    if striatum is None:
        striatum = find_striatum(scan, recipe, computation.backend) & ~reference
        origin = "from BPND, by k-means and size"
        settings["mask"] = Recorded(f"{striatum.sum():,} voxels", origin=origin)
    elif overlap := np.count_nonzero(striatum & reference):
        raise InputError(
            f"the mask overlaps the reference region in {overlap:,} voxels. Give the striatum "
            "alone as the mask."
        )

    # Boxes are (z, y, x), so that their voxels come in the file's order.
    box, selection = box_about(grid, striatum)
    inside = striatum.reshape(grid.shape[::-1])[box]
    denoiser = Denoiser(grid.voxel_size[::-1]) if plan.denoise != "none" else None
    filter_widths = f"{Denoiser.fwhm:g} mm and {Denoiser.frames:g} frames"
    settings["denoise"] = Recorded(plan.denoise, origin=filter_widths if denoiser else "given")
    rsd, null, scans = RSD(model, plan.h2, computation.backend), None, null_scans(int(inside.sum()))
    settings["null"] = Recorded(scans, "scans", "simulated")
    if rest:
        assert rest.voxels
        rest_rsd = replace(rsd, model=model_at_rest(model, scan, rest, recipe))
        null = _as_box(rest.voxels, selection, inside.shape), rest_rsd
        settings["null"] = Recorded(rest.path.name)
    image, progress = (
        _as_box(scan.voxels, selection, inside.shape),
        stage("Simulating the null", scans),
    )
    with blame(scan.path), backends_used() as backends:
        detector = Detector(rsd, plan.method, denoiser)
        release = detector.detect(image, inside, computation.seed, null, progress)

    slice_axis = 2 - int(np.argmax(np.abs(grid.affine[2, :3])))
    core = (inside if plan.edges == "keep" else without_edges(inside, slice_axis))[inside]
    notes = [*built.notes, *_notes(core, release)]
    if plan.edges == "remove":
        maps = {name: np.where(core, values, np.nan) for name, values in release.maps.items()}
        release = replace(release, maps=maps)
    p, null_p = release.maps["p"], release.null_p
    clusters = infer_clusters(p, null_p, inside, core, plan.alpha, plan.min_cluster)
    backend = "cuda" if "cuda" in backends else backends[-1]
    return ReleaseFindings(
        scan, grid, striatum, plan.method, model, settings, release, clusters, backend, notes
    )


def find_striatum(scan: Scan, recipe: Recipe, backend: str = "auto") -> Array:
    """Find the striatum as the `striatal_mask` of a lightly smoothed SRTM2 map.

    Parameters
    ----------
    scan : Scan
        An image with its reference region.
    recipe : Recipe
        The weights, and any settings of `SRTM2`.
    backend : str

    Returns
    -------
    ndarray of bool
        A flat mask over the image's grid, in the file's order.
    """
    voxels = scan.voxels
    assert voxels
    fit = build_model(SRTM2, scan, recipe).model.fit(voxels.curves, backend)
    bpnd, size = np.zeros(voxels.mask.shape, np.float32), voxels.image.voxel_size[::-1]
    bpnd[voxels.mask] = np.where(fit.status == Status.OK, np.clip(fit["BPND"], 0, _HIGHEST_BPND), 0)
    smoothed = smooth(bpnd.reshape(voxels.image.shape[::-1]), _BPND_SMOOTHING / size)
    with blame(scan.path):
        return striatal_mask(smoothed, size).ravel()


def box_about(grid: Image, mask: Array) -> tuple[tuple[slice, ...], Array]:
    """The box that denoising needs about a flat mask: as slices of (z, y, x), and flat."""
    selection = np.zeros(grid.shape[::-1], bool)
    box = box_around(mask.reshape(selection.shape), _MARGIN / grid.voxel_size[::-1])
    selection[box] = True
    return box, selection.ravel()


def _reference_voxels(scan: Scan, voxels: Voxels) -> Array:
    if scan.reference and isinstance(scan.reference.region, ByMask | ByName):
        return voxels.mask_of(scan.reference.region)
    return np.zeros_like(voxels.mask)


def _as_box(voxels: Voxels, selection: Array, shape: tuple[int, ...]) -> Array:
    image = np.zeros((selection.sum(), voxels.curves.shape[1]), np.float32)
    image[voxels.mask[selection]] = voxels.curves[selection[voxels.mask]]
    image[voxels.lost[selection]] = np.nan  # so that denoising does not spread the fill
    return image.reshape(*shape, -1)


def _notes(core: Array, release: Release) -> list[str]:
    notes = []
    if core.mean() < _LEAST_CORE:
        notes.append(
            f"Only {core.sum()} voxels lie inside the mask's edge, so clusters may be missed. Try "
            "keeping the edges."
        )
    if lost := np.count_nonzero(np.isnan(release.maps["p"])):
        notes.append(f"{lost:,} voxels have no result: they are empty, not finite, or drop to 0.")
    return notes
