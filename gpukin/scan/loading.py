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
from gpukin.io.tacs import TacTable
from gpukin.io.volumes import read_labels
from gpukin.scan.blood_options import BloodOptions
from gpukin.scan.contents import Scan
from gpukin.scan.labels import Labels
from gpukin.scan.load_options import LoadOptions, ScanOptions
from gpukin.scan.references import ByMask, ByName, ByTable, Region
from gpukin.scan.regions import Regions
from gpukin.scan.runs import Run, Source, join_runs, joined_frames
from gpukin.scan.scan_blood import ScanBlood
from gpukin.scan.series import series_among
from gpukin.scan.voxels import Voxels, read_voxels


def load_scan(
    source: Any,
    *,
    labels: Any = None,
    mask: Any = None,
    blood: Any = None,
    sidecar: Any = None,
    window: tuple[float, float] | None = None,
    blood_units: str | None = None,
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
    blood : path or list of paths, optional
        The files of blood samples.
    sidecar : path or mapping, or a list of them, optional
        The PET-BIDS fields, of which `FrameTimesStart` and `FrameDuration` are needed, in
        seconds. By default they are found by the BIDS name of the source's file.
    window : (float, float), optional
        Keep only the frames whose mid-time lies between these minutes from injection.
    blood_units : str, optional
        The blood's unit of activity, in place of what its files state.
    dispersion : float, optional
        The time constant of the sampler's dispersion in seconds, which is then undone.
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
        **{"blood": blood, "blood_units": blood_units, "dispersion": dispersion},
        **{"parent_fit": parent_fit, "ratio_fit": ratio_fit, "input_fit": input_fit},
    }
    options = LoadOptions.parse(given)
    return read_scan(sources_of(source, options), options)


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
    """As `load_scan`, for options that have been read.

    The voxels of `regions` are read in the same pass, as they will be asked for. A flat
    `selection` of an image's voxels takes the place of the options' mask.
    """
    runs = _open_runs(sources, options)
    frames = joined_frames(runs)
    with blame("--window"):
        window = frames.within(options.window) if options.window else slice(0, len(frames))
    blood = _read_blood(runs, options, window)
    for region in regions:
        if isinstance(region, ByTable):
            region.curve(runs)
    if isinstance(runs[0].contents, Image):
        voxels = _read_image(runs, window, options, regions, stage, selection)
        scan = Scan(runs, options, window, voxels, voxels.regions())
    else:
        scan = Scan(runs, options, window, None, _read_tables(runs, window, options))
    return _with_blood(scan, blood)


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
    if selection is None and ScanOptions.among(options) == ScanOptions.among(scan.options):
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
    if not options.blood:
        return None
    frames = joined_frames(runs)[window]
    return ScanBlood.read(BloodOptions.among(options), runs[0].sidecar, frames)


def _with_blood(scan: Scan, blood: ScanBlood | None) -> Scan:
    if blood is None:
        return scan
    return replace(scan, blood=blood.in_units_of(scan.frames, scan.high_binding))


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
    parts = []
    for run in runs:
        assert isinstance(run.contents, TacTable)
        names = run.contents.names
        parts.append(run.contents.curves * run.factors)
    return Regions(names, np.hstack(parts)[:, window])
