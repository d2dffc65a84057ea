"""Maps of dopamine release from one subject's image."""

from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.status import Status
from gpukin.engine.backends import check_backend
from gpukin.engine.choice import backends_used
from gpukin.forward.filters import smooth
from gpukin.io.names import ResultNames, is_image
from gpukin.io.nifti import Image, write_volume
from gpukin.io.table import write_table
from gpukin.io.volumes import read_labels
from gpukin.models.ntpet import LpNtPET
from gpukin.models.srtm import SRTM2
from gpukin.release.clusters import find_clusters
from gpukin.release.detect import METHODS, Detector, Release, null_scans
from gpukin.release.ihypr import Denoiser
from gpukin.release.rsd import RSD
from gpukin.release.striatum import box_around, striatal_mask, without_edges
from gpukin.workflows.building import build_model, load_rest
from gpukin.workflows.loading import load_scan
from gpukin.workflows.options import (
    FitOptions,
    Stage,
    TaskOptions,
    number,
    one_of,
    option,
    quietly,
    whole,
)
from gpukin.workflows.output import output_to
from gpukin.workflows.results import describe, protect_others
from gpukin.workflows.scan import Scan, Voxels
from gpukin.workflows.setting import Setting

_MARGIN = 10  # mm about the mask, for the denoising filter
_LABELS = {
    "rsd-joint": "RSDJoint",
    "rsd-hybrid": "RSDHybrid",
    "rsd-kmeans": "RSDkmeans",
    "lp-ntpet": "lpntPETRelease",
}


@dataclass(frozen=True)
class ReleaseOptions(TaskOptions):
    method: str = option(
        "NAME",
        one_of(*METHODS),
        f"{', '.join(METHODS)}; the first is the default.",
        next(iter(METHODS)),
    )
    denoise: str = option(
        "NAME", one_of("ihypr4d", "none"), "ihypr4d (default) or none.", "ihypr4d"
    )
    h2: float = option("H2", number, "Of rsd-hybrid's non-local means. Default: 0.5.", 0.5)
    alpha: float = option(
        "P", number, "The p under which voxels form clusters. Default: 0.05.", 0.05
    )
    min_cluster: int = option("VOXELS", whole, "The smallest cluster to list. Default: 20.", 20)
    edges: str = option(
        "NAME",
        one_of("unclustered", "remove", "keep"),
        "The mask's in-plane edge: unclustered (default), remove it from the maps too, or keep.",
        "unclustered",
    )


@dataclass(frozen=True)
class Findings:
    """All that the files and the report are made from. Arrays are for the voxels of `mask`."""

    scan: Scan
    grid: Image
    mask: Array
    model: LpNtPET
    settings: dict[str, Setting]
    release: Release
    cluster: Array
    clusters: dict[str, list[Any]]


def release_files(
    source: Path, folder: Path, options: ReleaseOptions, stage: Stage = quietly
) -> list[str]:
    if not is_image(source) or not options.reference:
        raise InputError("release needs a 4D NIfTI image, and --reference.")
    if not 0 < options.alpha < 1:
        raise InputError(f"--alpha must be between 0 and 1, not {options.alpha:g}.")
    check_backend(options.backend)
    names = ResultNames.of(source, _LABELS[options.method])
    with output_to(folder, options) as output:
        with backends_used() as backends:
            found = _find(source, options, stage)
        about = {
            "Inputs": {"input": source.name},
            "Settings": {name: one.value for name, one in found.settings.items()},
            "Backend": "cuda" if "cuda" in backends else backends[-1],
            "Notes": found.scan.notes,
        }
        volumes = {
            names.map(k): (values, np.nan, describe(k)) for k, values in found.release.maps.items()
        }
        volumes[f"{names.prefix}_desc-clusters_dseg"] = (
            found.cluster,
            0,
            {"Description": "Clusters of release"},
        )
        if not options.mask:
            volumes[f"{names.prefix}_desc-striatum_mask"] = (
                np.ones_like(found.cluster),
                0,
                {"Description": "Striatum"},
            )
        for name, (values, outside, meaning) in volumes.items():
            write_volume(output.stage / f"{name}.nii.gz", found.grid, found.mask, values, outside)
            output.describe(name, meaning | about)
        write_table(output.stage / f"{names.prefix}_desc-clusters_dseg.tsv", found.clusters)
        write_table(
            output.stage / f"{names.prefix}_desc-clusters_timeseries.tsv", _timeseries(found)
        )
        protect_others(folder, output.stage, source)
        count = len(found.clusters["index"])
        summary = f"{options.method}: {count} clusters of release in {len(found.cluster):,} voxels."

        def render() -> str:
            from gpukin.workflows.release_report import release_report

            return release_report(found, summary)

        output.report(names.report(of_image=True), render)
    return [
        *found.scan.notes,
        *(f"{k}: {v}" for k, v in found.settings.items()),
        summary,
        output.last_line,
    ]


def _find(source: Path, options: ReleaseOptions, stage: Stage) -> Findings:
    grid = Image.open(source)
    shared = FitOptions(**{one.name: getattr(options, one.name) for one in fields(TaskOptions)})
    mask = read_labels(options.mask, grid) > 0 if options.mask else None
    scan = load_scan(source, shared, stage, None if mask is None else _box(grid, mask)[1])
    assert scan.voxels
    model, settings = build_model(LpNtPET, scan, shared)
    assert isinstance(model, LpNtPET)
    reference = scan.voxels.named.get("--reference", np.False_)
    if mask is None:
        mask = _striatum(scan, scan.voxels, shared) & ~reference
        settings["mask"] = Setting(
            f"{mask.sum():,} voxels", origin="from BPND, by k-means and size"
        )
    elif overlap := np.count_nonzero(mask & reference):
        raise InputError(
            f"{options.mask}: the mask overlaps the reference region in {overlap:,} voxels. Give "
            "the striatum alone as --mask."
        )

    # Boxes are (z, y, x), so that their voxels come in the file's order.
    box, selection = _box(grid, mask)
    inside = mask.reshape(grid.shape[::-1])[box]
    crop = partial(_cropped, selection=selection, shape=inside.shape)
    denoiser = Denoiser(grid.voxel_size[::-1]) if options.denoise != "none" else None
    rsd, rest = RSD(model, options.h2, options.backend), None
    if options.rest:
        other, its_model = load_rest(scan, model, shared, stage)
        assert other.voxels
        rest = crop(other.voxels), replace(rsd, model=its_model)
    scans = null_scans(int(inside.sum()))
    settings["denoise"] = Setting(
        options.denoise, origin="7.2 mm and 2 frames" if denoiser else "given"
    )
    settings["null"] = (
        Setting(options.rest.name) if options.rest else Setting(scans, "scans", "simulated")
    )
    with blame(source):
        detector = Detector(rsd, options.method, denoiser)
        release = detector.detect(
            crop(scan.voxels), inside, options.seed, rest, stage("Simulating the null", scans)
        )

    slice_axis = 2 - int(np.argmax(np.abs(grid.affine[2, :3])))
    core = (inside if options.edges == "keep" else without_edges(inside, slice_axis))[inside]
    if core.mean() < 0.2:
        scan.notes.append(
            f"Only {core.sum()} voxels lie inside the mask's edge, so clusters may be missed. Try "
            "--edges keep."
        )
    if lost := np.count_nonzero(np.isnan(release.maps["p"])):
        scan.notes.append(
            f"{lost:,} voxels have no result: they are empty, not finite, or drop to 0."
        )
    if options.edges == "remove":
        release = replace(
            release, maps={k: np.where(core, v, np.nan) for k, v in release.maps.items()}
        )

    def clusters_of(p: Array) -> Array:
        volume = np.zeros_like(inside)
        volume[inside] = core & (p < options.alpha)
        return np.asarray(find_clusters(volume, max(options.min_cluster, 1))[inside], np.int32)

    cluster = clusters_of(release.maps["p"])
    by_chance = np.concatenate([np.bincount(clusters_of(p))[1:] for p in release.null_p])
    table = _cluster_table(grid, mask, release, cluster, by_chance)
    return Findings(scan, grid, mask, model, settings, release, cluster, table)


def _box(grid: Image, mask: Array) -> tuple[tuple[slice, ...], Array]:
    """The box about a flat mask: as slices of (z, y, x), and as a flat selection."""
    selection = np.zeros(grid.shape[::-1], bool)
    selection[box := box_around(mask.reshape(selection.shape), _MARGIN / grid.voxel_size[::-1])] = (
        True
    )
    return box, selection.ravel()


def _cropped(voxels: Voxels, selection: Array, shape: tuple[int, ...]) -> Array:
    image = np.zeros((selection.sum(), voxels.curves.shape[1]), np.float32)
    image[voxels.mask[selection]] = voxels.curves[selection[voxels.mask]]
    return image.reshape(*shape, -1)


def _striatum(scan: Scan, voxels: Voxels, options: FitOptions) -> Array:
    fit = build_model(SRTM2, scan, options)[0].fit(voxels.curves, options.backend)
    bpnd, size = np.zeros(voxels.mask.shape, np.float32), voxels.image.voxel_size[::-1]
    bpnd[voxels.mask] = np.where(fit.status == Status.OK, np.clip(fit["BPND"], 0, 20), 0)
    with blame(scan.path):
        return striatal_mask(smooth(bpnd.reshape(voxels.image.shape[::-1]), 3 / size), size).ravel()


def _cluster_table(
    grid: Image, mask: Array, release: Release, cluster: Array, by_chance: Array
) -> dict[str, list[Any]]:
    places = apply_affine(
        grid.affine, np.transpose(np.unravel_index(np.flatnonzero(mask), grid.shape, "F"))
    )
    members, maps = [cluster == index for index in range(1, cluster.max() + 1)], release.maps
    return {
        "index": list(range(1, len(members) + 1)),
        "name": [f"cluster{index + 1}" for index in range(len(members))],
        "voxels": [int(own.sum()) for own in members],
        "volume_mm3": [own.sum() * np.prod(grid.voxel_size) for own in members],
        **{axis: [places[own, i].mean() for own in members] for i, axis in enumerate("xyz")},
        **{
            name: [np.median(maps[name][own]) for own in members]
            for name in ("beta", "gamma", "F", "pOcc")
        },
        "least_p": [maps["p"][own].min() for own in members],
        "as_large_per_null_scan": [
            np.sum(by_chance >= own.sum()) / len(release.null_p) for own in members
        ],
    }


def _timeseries(found: Findings) -> dict[str, Array]:
    frames, release = found.model.frames, found.release
    columns = {
        "frame_start": 60 * frames.start,
        "frame_end": 60 * frames.end,
        "P": found.model.task.predictor(frames),
    }
    for index, name in zip(found.clusters["index"], found.clusters["name"], strict=True):
        own = found.cluster == index
        columns[f"{name}_measured"] = release.curves[own].mean(axis=0)
        columns[f"{name}_baseline"] = release.baseline[own].mean(axis=0)
        columns[f"{name}_BPND"] = np.median(release.binding[own], axis=0)
    return columns
