"""Bridge the dropouts and spikes that the user has given weight 0, since they enter integrals."""

from dataclasses import replace

from gpukin.core.arrays import Array
from gpukin.scan.checks.jumps import find_jumps, undone
from gpukin.scan.checks.tissue import Tissue
from gpukin.scan.contents import Scan


def without_dropouts(scan: Scan) -> Scan:
    """The scan with lines in place of the frames of weight 0 in which all its curves jump."""
    tissue = Tissue.of(scan) if scan.unweighted else None
    if tissue is None:
        return scan
    first = scan.window.start
    jumps = [
        jump
        for jump in find_jumps(tissue)
        if not jump.lasting and all(first + frame in scan.unweighted for frame in jump.frames)
    ]
    if not jumps:
        return scan

    def bridged(curves: Array) -> Array:
        return undone(jumps, scan.frames, curves)

    voxels, regions = scan.voxels, scan.regions
    if voxels:
        curves, outer_curves = bridged(voxels.curves), bridged(voxels.outer_curves)
        voxels = replace(voxels, curves=curves, outer_curves=outer_curves)
    reference, high_binding = (
        named and replace(named, values=bridged(named.values))
        for named in (scan.reference, scan.named_high_binding)
    )
    filled = tuple(first + frame for jump in jumps for frame in jump.frames)
    return replace(
        scan,
        voxels=voxels,
        regions=regions and replace(regions, curves=bridged(regions.curves)),
        reference=reference,
        named_high_binding=high_binding,
        bridged_frames=scan.bridged_frames + filled,
    )
