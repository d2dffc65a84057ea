"""The scan that a function was given: a loaded one, or its files, read as its options say."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpukin.api.fit_options import ModelOptions
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.core.options import Option, paths_in, read_options
from gpukin.core.progress import Stage
from gpukin.io.earlier import Claim, Origin
from gpukin.io.names import ResultNames
from gpukin.io.nifti import Image
from gpukin.io.volumes import require_same_grid
from gpukin.scan.contents import Scan
from gpukin.scan.dropouts import without_dropouts
from gpukin.scan.image_input import with_derived_blood
from gpukin.scan.load_options import LoadOptions
from gpukin.scan.loading import read_scan, read_small_files, reread_scan, sources_of
from gpukin.scan.references import ByMask, ByName
from gpukin.scan.runs import Source, joined_frames


def read_keywords(
    declared: Mapping[str, Option], keywords: Mapping[str, Any], given: Any
) -> dict[str, Any]:
    """The keywords' typed values, over those that `given` was loaded with, if it is a Scan."""
    loaded = given.options.values() if isinstance(given, Scan) else {}
    inherited = {name: value for name, value in loaded.items() if name in declared}
    return inherited | read_options(declared, keywords)


def scan_for(
    given: Any, options: ModelOptions, stage: Stage, selection: Array | None = None
) -> Scan:
    """The scan as the options have it, with the curves of their regions.

    `given` is a Scan, a list of Sources, or what `load_scan` takes.
    """
    loading, regions = LoadOptions.among(options), options.named_regions
    if isinstance(given, Scan):
        scan = reread_scan(given, loading, regions, stage, selection)
    else:
        scan = read_scan(_sources(given, loading), loading, regions, stage, selection)
    weights = options.weights_for(scan.all_frames)
    if isinstance(weights, np.ndarray) and not weights.all():
        scan = scan.with_unweighted(weights == 0)
    elif scan.unweighted:
        scan = replace(scan, unweighted=())
    return with_derived_blood(without_dropouts(options.with_regions(scan)))


def check_small_files(given: Any, options: ModelOptions) -> None:
    """Refuse what `scan_for` would, as far as that shows without reading any voxels."""
    if isinstance(given, Scan):
        frames = given.all_frames
    else:
        loading = LoadOptions.among(options)
        runs, *_ = read_small_files(_sources(given, loading), loading, options.named_regions)
        frames = joined_frames(runs)
    options.weights_for(frames)


def rest_for(scan: Scan, options: ModelOptions, stage: Stage) -> Scan | None:
    """The same voxels or regions of the options' rest scan, if they have one."""
    if options.rest is None:
        return None
    if not isinstance(options.reference, ByMask | ByName):
        raise InputError(
            "--rest needs its own reference curve: give --reference as a mask or a name."
        )
    source = options.rest if isinstance(options.rest, Source) else Source(options.rest)
    if scan.voxels:
        require_same_grid(Image.of(source.data), scan.voxels.image)
    selection = scan.voxels.mask if scan.voxels else None
    return scan_for([source], replace(options, sidecar=()), stage, selection)


def _sources(given: Any, options: LoadOptions) -> Sequence[Source]:
    if isinstance(given, list) and given and isinstance(given[0], Source):
        return given
    return sources_of(given, options)


def claim_of(scan: Scan, names: ResultNames, options: ModelOptions) -> Claim:
    """The names that a scan's results may take in a folder, and what shows that they are its."""
    contents = scan.runs[0].contents
    if isinstance(contents, Image) and not contents.has_file:
        origin = Origin(scan.path.name, None, contents.nifti.dataobj)
    else:
        origin = Origin(scan.path.name, scan.path, scan.curves)
    inputs = list(paths_in([options, scan.options]))
    return Claim(names.every(of_image=scan.voxels is not None), origin, inputs)
