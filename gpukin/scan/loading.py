"""Read a scan. Its small files are checked before its large ones are read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.progress import Stage, quietly
from gpukin.io.nifti import Image, image_source
from gpukin.io.region_tables import read_volumes
from gpukin.io.volumes import read_labels
from gpukin.scan.blood_options import BloodOptions
from gpukin.scan.contents import Scan
from gpukin.scan.image_input import with_derived_blood
from gpukin.scan.input_sources import InputSources
from gpukin.scan.labels import Labels
from gpukin.scan.load_options import LoadOptions, ScanOptions
from gpukin.scan.merging import ColumnAverager, Merges, with_merged
from gpukin.scan.references import ByMask, ByName, ByTable, Region
from gpukin.scan.regions import Regions, table_regions
from gpukin.scan.runs import Run, Source, join_runs, joined_frames
from gpukin.scan.scan_blood import ScanBlood
from gpukin.scan.series import series_among
from gpukin.scan.voxels import Voxels, read_voxels


def load_scan(
    source: Any,
    *,
    labels: Any = None,
    mask: Any = None,
    regions: Any = None,
    volumes: Any = None,
    blood: Any = None,
    blood_from: Any = None,
    plasma_ratio: float | None = None,
    scale_to_samples: bool | None = None,
    population_input: Any = None,
    sidecar: Any = None,
    window: tuple[float, float] | None = None,
    blood_units: str | None = None,
    blood_decay: str | None = None,
    dispersion: float | None = None,
    parent_fit: str | None = None,
    ratio_fit: str | None = None,
    input_fit: str | None = None,
) -> Scan:
    """Read a dynamic image or a table of curves, with its timing, regions and blood.

    Parameters
    ----------
    source : path or nibabel image, or a list of them
        A 4D image, a table of regional curves, or the runs of one injection.
    labels : path or nibabel image, optional
        A label image, whose regions are averaged. Their names come from the table `NAME.tsv`
        beside its file, and are otherwise the labels' numbers.
    mask : path or nibabel image, optional
        The voxels to fit. By default they are those of the head; see `head_mask`.
    regions : path, optional
        A table that defines merged regions, with the columns `name` and `members`. The members
        are columns of the table of curves, or labels, joined by commas.
    volumes : path, optional
        A table with the columns `name` and `volume`, by which columns of curves are weighted
        when they are merged. By default it is PETPrep's `*_morph.tsv`, found by its BIDS name.
    blood : path or list of paths, optional
        The files of blood samples.
    blood_from : path, nibabel image, str, int or array, optional
        The region whose curve is whole blood: a mask, a label's name or number, a column, or a
        value for each frame. Any `blood` then gives only plasma's ratio and parent fraction.
    plasma_ratio : float, optional
        Plasma over that whole blood. By default it comes from `blood`, or else is 1.
    scale_to_samples : bool, optional
        Scale the curve of `blood_from` to the late samples of whole blood.
    population_input : path, optional
        A table of a population's blood from the injection on, which is scaled to a late scan's.
    sidecar : path or mapping, or a list of them, optional
        The PET-BIDS fields, of which `FrameTimesStart` and `FrameDuration` are needed, in
        seconds. By default they are found by the BIDS name of the source's file.
    window : (float, float), optional
        Keep only the frames whose mid-time lies between these minutes from injection.
    blood_units : str, optional
        The blood's unit of activity, in place of what its files state.
    blood_decay : {"timezero", "injection", "uncorrected"}, optional
        The moment to which the blood is decay-corrected. By default it is `TimeZero`.
    dispersion : float, optional
        The time constant of the sampler's dispersion in seconds, which is then undone. By default
        it is an uncorrected autosampler's `DispersionConstant`.
    parent_fit, ratio_fit, input_fit : str, optional
        How to fit the parent fraction, the ratio of plasma to whole blood, and the input; see
        `prepare_blood`.

    Returns
    -------
    Scan
        The curves, decay-corrected to the injection.

    Raises
    ------
    InputError
        If the files cannot give a trustworthy result. The message names the cause.
    """
    given = {
        **{"labels": labels, "mask": mask, "sidecar": sidecar, "window": window},
        **{"regions": regions, "volumes": volumes, "blood_decay": blood_decay},
        **{"blood": blood, "blood_units": blood_units, "dispersion": dispersion},
        **{"blood_from": blood_from, "plasma_ratio": plasma_ratio},
        **{"scale_to_samples": scale_to_samples, "population_input": population_input},
        **{"parent_fit": parent_fit, "ratio_fit": ratio_fit, "input_fit": input_fit},
    }
    options = LoadOptions.parse(given)
    return with_derived_blood(read_scan(sources_of(source, options), options))


def sources_of(given: Any, options: ScanOptions) -> list[Source]:
    """One file or image, or the runs of one injection, with the sidecars of the options."""
    several = given if isinstance(given, list | tuple) else [given]
    if series := series_among([image_source(one, Path()) for one in several], options.sidecar):
        return [series]
    if not several or (len(several) > 1 and options.sidecar):
        raise InputError("give one scan, or runs that each have their own sidecar beside them.")
    return [Source(image_source(one, Path()), options.sidecar) for one in several]


def read_scan(
    sources: Sequence[Source],
    options: LoadOptions,
    regions: Sequence[Region] = (),
    stage: Stage = quietly,
    selection: Array | None = None,
) -> Scan:
    """As `load_scan`, for options that have been read, but for `with_derived_blood`.

    The voxels of `regions` are read in the same pass, as they will be asked for. A flat
    `selection` of an image's voxels takes the place of the options' mask.
    """
    regions = [*regions, options.blood_from] if options.blood_from else regions
    runs, window, blood, merges = read_small_files(sources, options, regions)
    if isinstance(runs[0].contents, Image):
        resolved = [merges.resolved(region) for region in regions]
        voxels = _read_image(runs, window, options, resolved, stage, selection)
        scan = Scan(runs, options, window, voxels, voxels.regions(), merges=merges)
    else:
        scan = Scan(runs, options, window, None, _read_tables(runs, window, options), merges=merges)
    return _with_blood(_with_merged_regions(scan), blood)


def read_small_files(
    sources: Sequence[Source], options: LoadOptions, regions: Sequence[Region] = ()
) -> tuple[list[Run], slice, ScanBlood | None, Merges]:
    """Read and check all of a scan but its voxels: its runs, window, blood and merged regions."""
    runs = _open_runs(sources, options)
    frames = joined_frames(runs)
    with blame("--window"):
        window = frames.within(options.window) if options.window else slice(0, len(frames))
    blood = _read_blood(runs, options, window)
    for region in regions:
        if isinstance(region, ByTable):
            region.curve(runs)
    if options.volumes:
        read_volumes(options.volumes)
    if options.regions and isinstance(runs[0].contents, Image) and not options.labels:
        raise InputError(f"--regions merges labels, but {runs[0].path} has none. Give --labels.")
    return runs, window, blood, Merges.read(options.regions)


def reread_scan(
    scan: Scan,
    options: LoadOptions,
    regions: Sequence[Region] = (),
    stage: Stage = quietly,
    selection: Array | None = None,
) -> Scan:
    """The scan as `read_scan` gives it with other options. Only what they change is read again."""
    sources = [run.source for run in scan.runs]
    if options.sidecar != scan.options.sidecar:
        sources = sources_of([source.data for source in sources], options)
    is_as_read = selection is None and not scan.bridged_frames
    if is_as_read and ScanOptions.among(options) == ScanOptions.among(scan.options):
        if options == scan.options:
            return scan
        runs = _open_runs(sources, options)
        if all(np.array_equal(a.decay, b.decay) for a, b in zip(runs, scan.runs, strict=True)):
            blood = _read_blood(runs, options, scan.window)
            return _with_blood(replace(scan, options=options, blood=None), blood)
    return read_scan(sources, options, regions, stage, selection)


def _open_runs(sources: Sequence[Source], options: LoadOptions) -> list[Run]:
    absolute = bool(options.blood) or len(sources) > 1
    return join_runs([Run.open(source, absolute) for source in sources])


def _read_blood(runs: list[Run], options: LoadOptions, window: slice) -> ScanBlood | None:
    """The input, if it is all in files. One that needs the scan has only its files checked."""
    options.require_consistent()
    if options.derives_input:
        InputSources.read(BloodOptions.among(options), runs, window)
    if options.derives_input or not options.blood:
        return None
    frames = joined_frames(runs)[window]
    return ScanBlood.read(BloodOptions.among(options), runs[0].sidecar, frames, runs[1:])


def _with_blood(scan: Scan, blood: ScanBlood | None) -> Scan:
    if blood is None:
        return scan
    return replace(scan, blood=blood.in_units_of(scan.frames, _tissue_curve(scan)))


def _tissue_curve(scan: Scan) -> Array:
    """A curve that shows the tissue's scale, though frames that may get weight 0 are missing."""
    if scan.voxels and np.isfinite(scan.curves[0]).all():
        return scan.high_binding
    missing = np.zeros(len(scan.all_frames), bool)
    missing[scan.window] = ~np.isfinite(scan.curves).any(axis=0)
    return (scan.with_unweighted(missing) if missing.any() else scan).high_binding


def _read_image(
    runs: list[Run],
    window: slice,
    options: LoadOptions,
    regions: Sequence[Region],
    stage: Stage,
    mask: Array | None,
) -> Voxels:
    grid = runs[0].contents
    assert isinstance(grid, Image)
    labels = Labels.read(options.labels, grid) if options.labels else None
    known = {one: one.voxels(grid, labels) for one in regions if isinstance(one, ByMask | ByName)}
    if mask is None and options.mask:
        mask = read_labels(options.mask, grid) > 0
    return read_voxels(runs, window, mask, labels, known, stage, options.mask)


def _read_tables(runs: list[Run], window: slice, options: LoadOptions) -> Regions:
    for name, image in (("--mask", options.mask), ("--labels", options.labels)):
        if image:
            raise InputError(
                f"{name} {image.name} is for an image, but {runs[0].path} is a table of curves."
            )
    return table_regions(runs, window)


def _with_merged_regions(scan: Scan) -> Scan:
    if not scan.merges.members:
        return scan
    assert scan.regions
    with blame(f"{scan.path} with {scan.options.regions}"):
        scan.merges.require_new(scan.regions.names)
        if voxels := scan.voxels:
            merged = {
                one.name: (voxels.mean_over(voxels.mask_of(one), scan.runs, scan.window), "")
                for one in scan.merges.regions
            }
        else:
            averager = ColumnAverager(scan.regions, scan.path, scan.options.volumes)
            merged = {one.name: averager.mean(one) for one in scan.merges.regions}
    return replace(scan, regions=with_merged(scan.regions, merged))
