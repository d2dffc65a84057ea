"""Give a scan the input that `--blood-from` or `--population-input` asks for."""

from dataclasses import replace

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.progress import quietly
from gpukin.scan.blood_options import BloodOptions
from gpukin.scan.contents import Scan
from gpukin.scan.derived_blood import BloodPool, DerivedBlood, derive_blood
from gpukin.scan.dropouts import without_dropouts
from gpukin.scan.input_sources import InputSources
from gpukin.scan.references import ByMask, ByName, Region
from gpukin.scan.regions import table_regions
from gpukin.scan.voxels import read_voxels


def with_derived_blood(scan: Scan) -> Scan:
    """The scan with that input, if its options ask for one.

    It comes last, so that the blood's frames of weight 0 are bridged as the tissue's are.
    """
    options = BloodOptions.among(scan.options)
    if not options.derives_input or (scan.blood and not scan.unweighted):
        return scan
    sources = InputSources.read(options, scan.runs, scan.window)
    pool = None
    if region := options.blood_from:
        seen = scan if sources.population else _from_injection(scan, region)
        means = seen.named_curve("--blood-from", region).values
        pool = BloodPool(region.name, seen.frames, means, isinstance(region, ByName | ByMask))
    return replace(scan, blood=derive_blood(sources, pool, scan.frames))


def is_input(scan: Scan, curve: Array) -> bool:
    """Whether a region's curve is the very one that gives the scan its input."""
    pool = scan.blood.pool if isinstance(scan.blood, DerivedBlood) else None
    if pool is None:
        return False
    first = int(np.searchsorted(pool.frames.start, scan.frames.start[0]))
    return bool(np.allclose(curve, pool.means[first : first + len(curve)], atol=0))


def _from_injection(scan: Scan, region: Region) -> Scan:
    """Enough of the scan to give a region's curve in the frames before the window too."""
    if not scan.window.start:
        return scan
    window = slice(0, scan.window.stop)
    region = scan.merges.resolved(region)
    if not isinstance(region, ByName | ByMask):
        return replace(scan, window=window)
    if scan.voxels:
        mask = scan.voxels.mask_of(region)
        voxels = read_voxels(scan.runs, window, mask, None, {}, quietly)
        voxels, regions = replace(voxels, known_regions={region: np.packbits(mask)}), None
    else:
        voxels, regions = None, table_regions(scan.runs, window)
    early = Scan(scan.runs, scan.options, window, voxels, regions, merges=scan.merges)
    return without_dropouts(replace(early, unweighted=scan.unweighted))
